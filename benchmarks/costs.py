"""What a converted file costs, in counts that repeat on any machine. `make bench` runs this too.

For one inference: Arm instructions on one emulated Cortex-A76 core with CpuAcc, those of the busiest of four threads,
and kernel launches with GpuAcc. Then the instructions to load the file on CpuAcc, the kilobytes that the loaded
network keeps resident there, and the file's bytes.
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
from armnnc.target import costs
from benchmarks import threads
from tools import networks


class Counts(NamedTuple):
    instructions: int
    busiest_of_four: int
    launches: int
    loading: int
    resident_kb: int
    file_bytes: int


# A count may exceed its record by this share before the benchmark fails. Resident memory varies from run to run.
SLACK = (0.05, 0.05, 0.05, 0.05, 0.1, 0.05)
# How far the estimates of resident memory and of loading may be off.
ESTIMATE_SLACK = 0.25
MODELS: dict[str, tuple[Callable[[], bytes], Counts]] = {
    "resnet.onnx": (
        lambda: networks.resnet_like([(16, 1), (32, 2), (64, 2)], 64),
        Counts(5_699_040, 1_765_573, 45, 50_984_031, 11_317, 863_664),
    ),
    "mobilenet.tflite": (
        lambda: networks.mobilenet_like(96, [16, 32, 64, 64, 128], quantized=True),
        Counts(2_132_716, 785_114, 18, 44_015_958, 5_713, 37_936),
    ),
    "vit.onnx": (
        lambda: networks.vit_like(2, 128, 96),
        Counts(6_121_315, 2_106_611, 71, 57_165_438, 15_712, 2_506_224),
    ),
    "convnext.onnx": (
        lambda: networks.convnext_like(3, 40, 64),
        Counts(10_842_164, 2_993_413, 54, 47_391_698, 7_192, 199_856),
    ),
    "shufflenet.onnx": (
        lambda: networks.shufflenet_like(3, 48, 64),
        Counts(7_804_832, 3_246_339, 35, 43_289_343, 6_406, 48_544),
    ),
    "bilstm.onnx": (
        lambda: networks.bidirectional_lstm(20, 48),
        Counts(1_627_275, 1_372_198, 328, 89_138_888, 11_677, 237_728),
    ),
    "long_lstm.onnx": (
        lambda: networks.stacked_lstm(400, 32, 2),
        Counts(28_876_815, 24_342_261, 6_929, 1_950_750_843, 22_503, 504_160),
    ),
    "lstm_loop.onnx": (
        lambda: networks.lstm_as_a_loop(100, 64),
        Counts(6_265_345, 6_142_506, 1_705, 366_231_680, 22_695, 229_312),
    ),
    "suppression.onnx": (
        lambda: networks.suppression(2100, 100),
        Counts(27_178_152, 19_892_465, 2_156, 572_307_270, 17_580, 238_336),
    ),
    "dense_int8_weights.onnx": (
        lambda: networks.dense_with_int8_weights(4, 1024),
        Counts(24_085_465, 6_263_379, 8, 84_454_642, 69_652, 4_213_744),
    ),
}
FLAGS = {"suppression.onnx": ("--max-rows", "100")}
# `inspect` overrates the memory of thousands of tiny layers.
_LONG_CHAINS = ("long_lstm.onnx", "lstm_loop.onnx", "suppression.onnx")


def _counts(file: Path) -> Counts:
    on_cpu, on_gpu = (armnnc.profile(file, backend=backend, runs=1) for backend in ("CpuAcc", "GpuAcc"))
    first, later = threads.first_two_runs(file, threads=1)
    return Counts(
        instructions=int(on_cpu.median),
        busiest_of_four=max(threads.first_two_runs(file, threads=4)[1]),
        launches=int(on_gpu.median),
        loading=sum(first) - sum(later),
        resident_kb=on_cpu.network_memory_bytes // 1000,
        file_bytes=file.stat().st_size,
    )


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
            flags = ["--no-verify", "-q", *FLAGS.get(name, ())]
            subprocess.run([*shlex.split(command), "convert", source, "-o", file, *flags], check=True)
            counts = _counts(file)
            for unit, count, record, slack in zip(Counts._fields, counts, records, SLACK):
                row(f"{name}, {unit}", count, record, count <= record * (1 + slack))
            estimates = {"loading": (round(costs.loading(armnnc.load(file))), counts.loading)}
            if name not in _LONG_CHAINS:
                estimates["kb"] = armnnc.inspect(file)["resident_bytes"] // 1000, counts.resident_kb
            for unit, (estimate, count) in estimates.items():
                row(f"{name}, estimated {unit}", estimate, count, abs(estimate - count) <= ESTIMATE_SLACK * count)
    return dearer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--command", help="another armnnc to convert with, such as an earlier release")
    given = parser.parse_args().command
    sys.exit(bool(dearer_models(given) if given else dearer_models()))
