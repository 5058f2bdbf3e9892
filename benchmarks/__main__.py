"""Installs armnnc as users do, and prints each ratio beside its goal. The models stay in build/bench."""

import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import Command, measure

ROOT = Path(__file__).parents[1]
WORK = ROOT / "build/bench"
PYTHON, ARMNNC = WORK / "venv/bin/python", WORK / "venv/bin/armnnc"
missed: list[str] = []


def row(work: str, ours: float, baseline: float, unit: str, goal: float | None, *, faster: bool = False) -> None:
    ratio = baseline / ours if faster else ours / baseline
    met = goal is None or (ratio >= goal if faster else ratio <= goal)
    verdict = "" if goal is None else f"goal {'>=' if faster else '<='} {goal:g}x: {'met' if met else 'MISSED'}"
    print(f"{work:58}{ours:9.2f} {unit:3}{baseline:9.2f} {unit:3}{ratio:7.2f}x  {verdict}", flush=True)
    if not met:
        missed.append(work)


def convert(name: str | Path, *flags: str) -> Command:
    return [ARMNNC, "convert", WORK / name, "-o", WORK / f"{Path(name).stem}.armnn", *flags]


def megabytes(name: str) -> float:
    return (WORK / name).stat().st_size / 1e6


def prepare() -> str:
    WORK.mkdir(parents=True, exist_ok=True)
    subprocess.run([sys.executable, "-m", "venv", WORK / "venv"], check=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", ROOT], check=True)
    subprocess.run([sys.executable, "-m", "benchmarks.models", WORK], check=True, cwd=ROOT)
    runner = "from armnnc.runner.building import debian_runner; print(debian_runner())"
    return subprocess.check_output([PYTHON, "-c", runner], text=True).strip()


def large_tflite(arm: str) -> None:
    baseline, plain, verified = measure(
        [arm, "convert", WORK / "100MB.tflite", WORK / "arm.armnn"],
        convert("100MB.tflite", "--no-verify"),
        convert("100MB.tflite"),
    )
    row("100 MB TfLite, --no-verify / Arm's converter", plain.seconds, baseline.seconds, "s", 0.6)
    row("  its peak memory", plain.megabytes, baseline.megabytes, "MB", 0.5)
    row("100 MB TfLite, verified / Arm's converter", verified.seconds, baseline.seconds, "s", 4)


def running(arm: str) -> None:
    measure(convert("mobilenet.tflite"), rounds=1)
    for name, output, goal in (("100MB", "output", 15), ("mobilenet", "scores", None)):
        ours, real = measure(
            [ARMNNC, "run", WORK / f"{name}.armnn", "--data", WORK / f"{name}.npy", "-o", WORK / "out.npz"],
            [arm, "run", WORK / f"{name}.armnn", WORK / name, "-i", "image", "-o", output],
            rounds=3,
        )
        row(f"armnnc run on {name} / CpuRef (times as fast)", ours.seconds, real.seconds, "s", goal, faster=True)


def verifying() -> None:
    verified, run = measure(
        convert("detector.onnx"),
        [ARMNNC, "run", WORK / "detector.armnn", "--data", WORK / "detector.npy", "-o", WORK / "out.npz"],
        rounds=9,
    )
    row("640x640 detector, verified / one armnnc run", verified.seconds, run.seconds, "s", 7)
    row("  their peak memory", verified.megabytes, run.megabytes, "MB", None)


def large_onnx() -> None:
    ours, loading = measure(
        convert("resnet.onnx", "--no-verify"), [PYTHON, "-c", f"import onnx; onnx.load({str(WORK / 'resnet.onnx')!r})"]
    )
    row("100 MB ONNX ResNet, --no-verify / onnx.load", ours.seconds, loading.seconds, "s", 2)
    row("  its peak memory / the file", ours.megabytes, megabytes("resnet.onnx"), "MB", 2.5)
    (verified,) = measure(convert("vit.onnx"), rounds=1, watch_tree=True)
    row(
        f"350 MB ViT, verified in {verified.seconds:.0f} s: both processes' peak / file",
        verified.megabytes,
        megabytes("vit.onnx"),
        "MB",
        5,
    )


def comparing() -> None:
    (ours,) = measure([ARMNNC, "diff", WORK / "100MB.armnn", WORK / "100MB.armnn"], rounds=1)
    row("diff of two 100 MB files: peak memory / one file", ours.megabytes, megabytes("100MB.armnn"), "MB", 4)


def start_up(arm: str) -> None:
    small = ROOT / "samples/digits_int8.tflite"
    ours, imports, native = measure(
        convert(small, "--no-verify"),
        [PYTHON, "-c", "import numpy, tflite, typer, rich"],
        [arm, "convert", ROOT / "samples/digits_float.tflite", WORK / "arm.armnn"],
        rounds=21,
    )
    row("small TfLite, --no-verify / importing the libraries", ours.seconds, imports.seconds, "s", 1.5)
    row("small TfLite, --no-verify / Arm's converter", ours.seconds, native.seconds, "s", None)


def scaling() -> None:
    for what, names in (
        ("5,000 / 500 layers", ("5000.tflite", "500.tflite")),
        ("1 GB / 100 MB of weights", ("1GB.tflite", "100MB.tflite")),
        ("an LSTM of 2,000 / 200 steps", ("2000_steps.onnx", "200_steps.onnx")),
    ):
        large, small = measure(*(convert(name, "--no-verify") for name in names), rounds=3)
        row(what, large.seconds, small.seconds, "s", 12)
        row("  their peak memory", large.megabytes, small.megabytes, "MB", 12)


def main() -> int:
    arm = prepare()
    print(f"{'medians of whole processes':58}{'ours':>9}    {'baseline':>9}    {'ratio':>8}")
    large_tflite(arm)
    running(arm)
    comparing()
    verifying()
    large_onnx()
    start_up(arm)
    scaling()
    # Apart, since a child's peak memory starts at its parent's size.
    costs = subprocess.run([sys.executable, "-m", "benchmarks.costs", "--command", shlex.quote(str(ARMNNC))], cwd=ROOT)
    return bool(missed or costs.returncode)


sys.exit(main())
