"""What a converted file costs, in counts that repeat on any machine. `make bench` runs this too.

For one inference: Arm instructions on one emulated Cortex-A76 core with CpuAcc, and kernel launches with GpuAcc.
Then the kilobytes that the loaded network keeps resident on CpuAcc, and the file's bytes.
"""

import argparse
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import armnnc
from tools import networks


class Counts(NamedTuple):
    instructions: int
    launches: int
    resident_kb: int
    file_bytes: int


# A count may exceed its record by this share before the benchmark fails. Resident memory varies from run to run.
SLACK = (0.05, 0.05, 0.1, 0.05)
# How far `inspect` may be from the resident memory.
ESTIMATE_SLACK = 0.25
MODELS: dict[str, tuple[Callable[[], bytes], Counts]] = {
    "resnet.onnx": (
        lambda: networks.resnet_like([(16, 1), (32, 2), (64, 2)], 64),
        Counts(5_698_655, 45, 11_247, 863_664),
    ),
    "mobilenet.tflite": (
        lambda: networks.mobilenet_like(96, [16, 32, 64, 64, 128], quantized=True),
        Counts(2_134_614, 18, 5_525, 37_936),
    ),
    "vit.onnx": (lambda: networks.vit_like(2, 128, 96), Counts(9_139_365, 92, 16_056, 2_509_184)),
    "convnext.onnx": (lambda: networks.convnext_like(3, 40, 64), Counts(10_842_891, 54, 7_188, 199_856)),
    "shufflenet.onnx": (lambda: networks.shufflenet_like(3, 48, 64), Counts(7_804_632, 35, 6_332, 48_544)),
    "bilstm.onnx": (lambda: networks.bidirectional_lstm(20, 48), Counts(1_602_326, 329, 11_612, 240_256)),
    "dense_int8_weights.onnx": (
        lambda: networks.dense_with_int8_weights(4, 1024),
        Counts(24_085_465, 8, 69_525, 4_213_744),
    ),
}


def _counts(file: Path) -> Counts:
    on_cpu, on_gpu = (armnnc.profile(file, backend=backend, runs=1) for backend in ("CpuAcc", "GpuAcc"))
    return Counts(int(on_cpu.median), int(on_gpu.median), on_cpu.network_memory_bytes // 1000, file.stat().st_size)


def dearer_models(command: str = f"{shlex.quote(sys.executable)} -m armnnc") -> list[str]:
    """Prints each count beside its record."""
    dearer = []

    def row(what: str, count: int, record: int, is_met: bool) -> None:
        print(f"{what:44}{count:14,}{record:14,}  {'met' if is_met else 'MISSED'}", flush=True)
        if not is_met:
            dearer.append(what)

    print(f"{'':44}{'count':>14}{'record':>14}")
    with tempfile.TemporaryDirectory() as folder:
        for name, (make, records) in MODELS.items():
            source, file = Path(folder, name), Path(folder, "model.armnn")
            source.write_bytes(make())
            subprocess.run([*shlex.split(command), "convert", source, "-o", file, "--no-verify", "-q"], check=True)
            counts = _counts(file)
            for unit, count, record, slack in zip(Counts._fields, counts, records, SLACK):
                row(f"{name}, {unit}", count, record, count <= record * (1 + slack))
            estimate = armnnc.inspect(file)["resident_bytes"] // 1000
            is_close = abs(estimate - counts.resident_kb) <= ESTIMATE_SLACK * counts.resident_kb
            row(f"{name}, estimated kb", estimate, counts.resident_kb, is_close)
    return dearer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--command", help="another armnnc to convert with, such as an earlier release")
    given = parser.parse_args().command
    sys.exit(bool(dearer_models(given) if given else dearer_models()))
