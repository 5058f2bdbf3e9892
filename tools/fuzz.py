"""Mutates the samples and feeds them to the three readers: python -m tools.fuzz [--rounds N] [--seed S]

Every outcome must be a result or an ArmnncError. An alarm catches hangs, and a memory cap runaways.
"""

import argparse
import contextlib
import resource
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import numpy as np

import armnnc
from armnnc.api.inspection import inspect_file
from armnnc.parsers.driver import ParseOptions
from armnnc.reports.report import to_json

SAMPLES = Path(__file__).parents[1] / "samples"
EDGE_WORDS = [0, 1, 2, 3, 7, 255, 65535, 2**20, 2**31 - 1, 2**31, 2**32 - 1, 0x7F800000, 0x7FC00000]
HANG_SECONDS, MEMORY_BYTES = 60, 2 << 30


def mutated(content: bytes, rng: np.random.Generator) -> bytes:
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at = int(rng.integers(len(data) or 1))
        match rng.choice(["bit", "byte", "word", "word", "copy", "cut"], p=[0.25, 0.25, 0.2, 0.2, 0.07, 0.03]):
            case "bit" if data:
                data[at] ^= 1 << rng.integers(8)
            case "byte":
                data[at : at + 1] = bytes([rng.choice([0, 1, 2, 3, 5, 9, 127, 128, 255])])
            case "word":
                data[at & ~3 : (at & ~3) + 4] = int(rng.choice(EDGE_WORDS)).to_bytes(4, "little")
            case "copy":
                data[at : at + 8] = content[(start := int(rng.integers(len(content)))) : start + 8]
            case "cut":
                del data[at:]
    return bytes(data)


def exercise(path: Path, reader: str) -> None:
    with contextlib.suppress(armnnc.ArmnncError):
        to_json(inspect_file(path, ParseOptions()))
    if reader != "armnn":
        armnnc.convert(path, path.with_name("out.armnn"), verify=False)
        armnnc.load(path.with_name("out.armnn"))
        return
    network = armnnc.load(path)
    armnnc.check(path)
    if all(end.info.num_bytes < 1 << 20 for end in network.inputs):
        armnnc.run(
            network,
            {
                position: np.zeros(end.info.shape, end.info.data_type.dtype)
                for position, end in enumerate(network.inputs)
            },
        )


def hung(*details: object) -> None:
    raise TimeoutError


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=300, help="for each reader")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGALRM, hung)
    outcomes: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mutant")
        seeds = {
            reader: [sample.read_bytes() for sample in sorted(SAMPLES.glob(f"*.{reader}"))]
            for reader in ("tflite", "onnx")
        }
        seeds["armnn"] = []
        for sample in sorted([*SAMPLES.glob("*.tflite"), *SAMPLES.glob("*.onnx")]):
            armnnc.convert(sample, path, verify=False)
            seeds["armnn"].append(path.read_bytes())
        for reader, contents in seeds.items():
            for turn in range(options.rounds):
                path.unlink()  # the last mutant may still be mapped
                path.write_bytes(mutated(contents[turn % len(contents)], np.random.default_rng([options.seed, turn])))
                signal.alarm(HANG_SECONDS)
                try:
                    exercise(path, reader)
                    outcomes[reader, "accepted"] += 1
                except armnnc.ArmnncError as error:
                    outcomes[reader, "FAULT" if isinstance(error.__cause__, MemoryError) else type(error).__name__] += 1
                except Exception:
                    outcomes[reader, "FAULT"] += 1
                    print(f"{reader}, round {turn}:", traceback.format_exc(-3))
    signal.alarm(0)
    print(*(f"{reader:8}{outcome:24}{count}" for (reader, outcome), count in sorted(outcomes.items())), sep="\n")
    return any(outcome == "FAULT" for _, outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
