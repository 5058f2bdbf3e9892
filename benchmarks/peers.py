"""One inference of each model in a folder: our file on CpuAcc, beside the source on ONNX Runtime or LiteRT.

Both run on one thread of the same emulated core, and the figures are millions of Arm instructions. A manifest.json is
read as by `benchmarks.folder`. The first run fetches Debian's arm64 Python and the two runtimes into armnnc's cache.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

import armnnc
from armnnc.runner import debian
from armnnc.runner.cache import home_of
from armnnc.runner.measuring import cost
from benchmarks.folder import entries_of
from benchmarks.judging import Tensors
from benchmarks.sources import SOURCES
from benchmarks.threads import counting

_PYTHON = "3.13"
_CORTEX_A76 = {
    "processor": 0,
    "Features": "fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp",
    "CPU implementer": "0x41",
    "CPU architecture": 8,
    "CPU variant": "0x4",
    "CPU part": "0xd0b",
    "CPU revision": 1,
}


def _installed() -> Path:
    root = home_of("peers") / "root"
    if (root / "proc/cpuinfo").exists():
        return root
    root.parent.mkdir(parents=True, exist_ok=True)
    if not root.exists():
        debian.unpack(debian.Distribution("trixie", (f"python{_PYTHON}",), (40, 110), "arm64"), root, None, print)
        (root / "lib").symlink_to("usr/lib")
    platforms = [f"--platform=manylinux{each}_aarch64" for each in ("_2_27", "_2_28", "2014")]
    # pip would compare these packages with the host's, which they never meet.
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts"]
    wheels = ["--only-binary=:all:", *platforms, "--python-version", _PYTHON, "onnxruntime", "ai-edge-litert"]
    subprocess.run([*pip, "-t", root / "site", *wheels], check=True)
    # Both pick their kernels by what these files say of the processor, and the emulator would show them the host's.
    files = {f"sys/devices/system/cpu/{name}": "0\n" for name in ("possible", "present", "kernel_max")}
    files["proc/cpuinfo"] = "".join(f"{name}\t: {value}\n" for name, value in _CORTEX_A76.items())
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def peer_instructions(source: Path, runs: Sequence[Tensors]) -> list[int]:
    """For each of the runs, in the source's own runtime."""
    root = _installed()
    settings = [
        f"PYTHONHOME={root}/usr",
        f"PYTHONPATH={root}/site",
        "ORT_DISABLE_TELEMETRY=1",
        "OPENBLAS_NUM_THREADS=1",
    ]
    python = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", root, root / f"usr/bin/python{_PYTHON}"]
    with counting() as counter:
        files = [counter.file.with_name(f"{index}.npz") for index in range(len(runs))]
        for file, inputs in zip(files, runs):
            np.savez(file, **inputs)
        program = Path(__file__).with_name("peer_program.py")
        printed = subprocess.check_output([*counter.environment, *settings, *python, program, source, *files])
    return [int(word) for word in printed.split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="*", metavar="PATTERN", help="for example '*.tflite'")
    given = parser.parse_args()
    ratios = []
    print(f"{'':44}{'ours':>10}{'peer':>10}{'ratio':>8}")
    for entry in (each for each in entries_of(given.folder) if fnmatch(each["file"], given.only)):
        source, shapes = given.folder / entry["file"], entry.get("shapes", {})
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "model.armnn")
            try:
                armnnc.convert(source, file, shapes=shapes, backend="CpuAcc", verify=False)
                ours, _ = cost(file, "CpuAcc")
            except armnnc.ArmnncError as error:
                print(f"{entry['file']:44}not run: {str(error).splitlines()[0]}")
                continue
            sizes = {each.name: each.info.shape for each in armnnc.load(file).inputs}
        dtypes = SOURCES[source.suffix](source, shapes, tuned=False).dtypes
        (theirs,) = peer_instructions(source, [{name: np.ones(sizes[name], dtype) for name, dtype in dtypes.items()}])
        ratios.append(ours / theirs)
        print(f"{entry['file']:44}{ours / 1e6:10.2f}{theirs / 1e6:10.2f}{ratios[-1]:8.2f}", flush=True)
    if not ratios:
        sys.exit("no model was measured")
    print(f"{'geometric mean':64}{statistics.geometric_mean(ratios):8.2f}")


if __name__ == "__main__":
    main()
