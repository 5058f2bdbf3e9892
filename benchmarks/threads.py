"""Counts the Arm instructions of each thread of the emulated CpuAcc from outside, so that loading counts too."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

import armnnc
from armnnc.runner.building import debian_runner

# As in the plugin.
_THREADS, _LINE = 64, 8


def _plugin_version() -> int:
    release = re.findall(r"version (\d+)", subprocess.check_output(["qemu-aarch64", "--version"], text=True))[0]
    return 2 if int(release) >= 9 else 1


class Counter(NamedTuple):
    """A command that starts with `environment` counts into `file`."""

    environment: list[str]
    file: Path

    def so_far(self) -> np.ndarray:
        """Each thread's instructions."""
        return np.fromfile(self.file, np.int64)[::_LINE]

    def resident_megabytes(self) -> float:
        """Of the emulator's process."""
        status = Path(f"/proc/{np.fromfile(self.file, np.int64)[1]}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1000


@contextmanager
def counting() -> Iterator[Counter]:
    with tempfile.TemporaryDirectory() as folder:
        plugin, counts = Path(folder, "counter.so"), Path(folder, "counts")
        source = Path(__file__).with_name("thread_counter.c")
        build = ["gcc", "-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={_plugin_version()}", source, "-o", plugin]
        subprocess.run(build, check=True)
        np.zeros((_THREADS, _LINE), np.int64).tofile(counts)
        yield Counter(["env", f"ARMNNC_COUNTS={counts}", f"QEMU_PLUGIN={plugin}"], counts)


@contextmanager
def counted_session(file: Path, threads: int = 1) -> Iterator[tuple[armnnc.Session, Counter]]:
    with counting() as counter:
        runner = shlex.join([*counter.environment, str(debian_runner("CpuAcc"))])
        with armnnc.Session(file, backend="CpuAcc", runner=runner, threads=threads) as session:
            yield session, counter


def first_two_runs(file: Path, threads: int) -> tuple[list[int], list[int]]:
    """Each thread's instructions from the start to the first answer, and from there to the second."""
    inputs = {each.name: np.ones(each.info.shape, each.info.data_type.dtype) for each in armnnc.load(file).inputs}
    with counted_session(file, threads) as (session, counter):
        session.run(inputs)
        first = counter.so_far()
        session.run(inputs)
        return first.tolist(), (counter.so_far() - first).tolist()
