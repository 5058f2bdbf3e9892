"""Where built runners are kept, and which one `--runner auto` takes."""

import os
from collections.abc import Sequence
from pathlib import Path

from armnnc.runner.errors import RunnerError

INSTALLED = "installed"
# Debian's CpuAcc on an arm64 machine, where it needs no emulator.
NATIVE_CPU_ACC = "23.08-CpuAcc-native"


def home_of(name: str) -> Path:
    """The folder of the runner for an installed Arm NN, or for a release and back end such as 23.08-CpuAcc."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "armnnc/runners" / name


def backends_in(home: Path) -> list[str]:
    """The list is written last, so an unfinished build has none."""
    listed = home / "backends"
    return listed.read_text().split() if listed.exists() else []


def built_runner(backends: Sequence[str]) -> Path:
    """Prefers an installed Arm NN, then the quickest of Debian's. It builds and downloads nothing."""
    for home in map(home_of, (INSTALLED, "23.08-CpuRef", NATIVE_CPU_ACC, "23.08-GpuAcc", "23.08-CpuAcc")):
        if set(backends) <= set(backends_in(home)):
            return home / "armnn-run"
    if {"CpuAcc", "GpuAcc"} <= set(backends):
        raise RunnerError("no runner here has both CpuAcc and GpuAcc; only a board's own Arm NN does")
    wanted = next((name for name in backends if name != "CpuRef"), "CpuRef")
    raise RunnerError(f"no runner has been built for {wanted}; run `armnnc runner build --backend {wanted}` once")
