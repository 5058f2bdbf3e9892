"""Counts the Arm instructions of each thread of the emulated CpuAcc from outside, so that loading counts too."""

import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import armnnc
from armnnc.runner.building import debian_runner

# As in the plugin.
_THREADS, _LINE = 64, 8


def _plugin_version() -> int:
    release = re.findall(r"version (\d+)", subprocess.check_output(["qemu-aarch64", "--version"], text=True))[0]
    return 2 if int(release) >= 9 else 1


@contextmanager
def counted_session(file: Path, threads: int) -> Iterator[tuple[armnnc.Session, Callable[[], np.ndarray]]]:
    """A Session, and a function that gives each thread's instructions so far."""
    with tempfile.TemporaryDirectory() as folder:
        plugin, counts = Path(folder, "counter.so"), Path(folder, "counts")
        source = Path(__file__).with_name("thread_counter.c")
        build = ["gcc", "-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={_plugin_version()}", source, "-o", plugin]
        subprocess.run(build, check=True)
        np.zeros((_THREADS, _LINE), np.int64).tofile(counts)
        runner = shlex.join(["env", f"ARMNNC_COUNTS={counts}", f"QEMU_PLUGIN={plugin}", str(debian_runner("CpuAcc"))])
        with armnnc.Session(file, backend="CpuAcc", runner=runner, threads=threads) as session:
            yield session, lambda: np.fromfile(counts, np.int64)[::_LINE]


def first_two_runs(file: Path, threads: int) -> tuple[list[int], list[int]]:
    """Each thread's instructions from the start to the first answer, and from there to the second."""
    inputs = {each.name: np.ones(each.info.shape, each.info.data_type.dtype) for each in armnnc.load(file).inputs}
    with counted_session(file, threads) as (session, so_far):
        session.run(inputs)
        first = so_far()
        session.run(inputs)
        return first.tolist(), (so_far() - first).tolist()
