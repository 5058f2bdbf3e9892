"""Feeds damaged models to armnnc: python -m tools.fuzz [--rounds N] [--seed S] [--cases PATTERN]

The three readers get the samples with damaged bytes, and the lowerings get the operator cases with a damaged
structure. Every outcome must be a result or a refusal: an internal error is a fault. An alarm catches hangs, and a
memory cap runaways.
"""

import argparse
import resource
import signal
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from random import Random

import numpy as np

import armnnc
from armnnc.api.inspection import inspect_file
from armnnc.errors import InternalError
from armnnc.options.model import SizeOptions
from armnnc.reports.report import to_json
from tests.cases import CASES
from tools.mutations import damaged_bytes, damaged_structure

SAMPLES = Path(__file__).parents[1] / "samples"
HANG_SECONDS, MEMORY_BYTES = 60, 2 << 30


def is_fault(error: Exception) -> bool:
    deliberate = isinstance(error, armnnc.ArmnncError) and not isinstance(error, InternalError)
    return not deliberate or isinstance(error.__cause__, MemoryError)


def described(error: BaseException) -> str:
    """The accident behind an error, with the innermost places in armnnc that led to it."""
    while isinstance(error, armnnc.ArmnncError) and error.__cause__:
        error = error.__cause__
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/armnnc/" in frame.filename]
    places = " > ".join(f"{frame.filename.rpartition('/armnnc/')[2]}:{frame.lineno}" for frame in frames[-3:])
    return f"{places}: {type(error).__name__}"


def convert(path: Path, reader: str) -> None:
    armnnc.convert(path, path.with_name("out.armnn"), verify=False)
    armnnc.load(path.with_name("out.armnn"))


def exercise(path: Path, reader: str) -> None:
    try:
        to_json(inspect_file(path, SizeOptions()))
    except armnnc.ArmnncError as error:
        if is_fault(error):
            raise
    if reader != "armnn":
        convert(path, reader)
        return
    network = armnnc.load(path)
    armnnc.check(path)
    if all(binding.info.num_bytes < 1 << 20 for binding in network.inputs):
        armnnc.run(
            network,
            {
                position: np.zeros(binding.info.shape, binding.info.data_type.dtype)
                for position, binding in enumerate(network.inputs)
            },
        )


def hung(*details: object) -> None:
    raise TimeoutError


class Campaign:
    """Counts the outcomes, and prints each fault when it first shows."""

    def __init__(self, path: Path, rounds: range, seed: int) -> None:
        self.path, self.rounds, self.seed = path, rounds, seed
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self._faults: set[str] = set()

    def run(
        self,
        group: str,
        models: dict[str, bytes],
        damage: Callable[[bytes, Random], bytes],
        attempt: Callable[[Path, str], None],
    ) -> None:
        names = list(models)
        for turn in self.rounds:
            name = names[turn % len(names)]
            self.path.unlink(missing_ok=True)  # the last mutant may still be mapped
            self.path.write_bytes(damage(models[name], Random(f"{self.seed} {turn}")))
            signal.alarm(HANG_SECONDS)
            try:
                attempt(self.path, group)
                self.outcomes[group, "accepted"] += 1
            except Exception as error:
                self.outcomes[group, "FAULT" if is_fault(error) else type(error).__name__] += 1
                if is_fault(error) and (fault := described(error)) not in self._faults:
                    self._faults.add(fault)
                    print(f"{name}, round {turn}: {fault}: {str(error).rpartition('Error: ')[2]:.100}", flush=True)
            finally:
                signal.alarm(0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=300, help="for each reader, and five times as many for the cases")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", help="only the operator cases with such names, for example 'onnx-Conv*'")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGALRM, hung)
    with tempfile.TemporaryDirectory() as folder:
        campaign = Campaign(Path(folder, "mutant"), range(options.rounds), options.seed)
        if not options.cases:
            written = {}
            for reader in ("tflite", "onnx"):
                samples = sorted(SAMPLES.glob(f"*.{reader}"))
                campaign.run(reader, {sample.name: sample.read_bytes() for sample in samples}, damaged_bytes, exercise)
                for sample in samples:
                    file = Path(folder, f"{sample.name}.armnn")
                    armnnc.convert(sample, file, verify=False)
                    written[file.name] = file.read_bytes()
            campaign.run("armnn", written, damaged_bytes, exercise)
        cases = {case.name: case.make() for case in CASES if fnmatch(case.name, options.cases or "*")}
        campaign.rounds = range(5 * options.rounds)
        campaign.run("cases", cases, damaged_structure, convert)
    outcomes = sorted(campaign.outcomes.items())
    print(*(f"{group:8}{outcome:24}{count}" for (group, outcome), count in outcomes), sep="\n")
    return any(outcome == "FAULT" for _, outcome in campaign.outcomes)


if __name__ == "__main__":
    sys.exit(main())
