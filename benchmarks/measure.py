"""Times whole processes, in turn, and takes medians."""

import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path]
# These pin OpenBLAS to old kernels on some hosts.
_ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def _resident_megabytes(pid: int) -> float:
    """Of a process and its descendants together, mapped files included."""
    try:
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return own + sum(_resident_megabytes(int(child)) for child in children)


def _once(command: Command, watch_tree: bool) -> Cost:
    start, peak = time.perf_counter(), 0.0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=_ENVIRONMENT)
    while not (ended := os.wait4(process.pid, os.WNOHANG if watch_tree else 0))[0]:
        peak = max(peak, _resident_megabytes(process.pid))
        time.sleep(0.02)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Cost(time.perf_counter() - start, max(peak, ended[2].ru_maxrss * 1024 / 1e6))


def measure(*commands: Command, rounds: int = 5, watch_tree: bool = False) -> list[Cost]:
    """`watch_tree` also samples the memory of a process and its children together, which costs some time."""
    runs = [[_once(command, watch_tree) for command in commands] for _ in range(rounds)]
    return [Cost(*map(statistics.median, zip(*costs))) for costs in zip(*runs)]
