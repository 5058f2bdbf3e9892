"""Runs calls in other processes. Unlike in the standard pools, one that dies or hangs loses its own call alone."""

import os
import pickle
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import partial
from typing import NamedTuple, Self, TypeVar

from armnnc.child_process import GRACE_SECONDS, LONGEST_WAIT_SECONDS, ChildEndedError, ChildProcess, ChildTimeoutError
from armnnc.cli.debugging import is_debugging
from armnnc.cli.interruption import INTERRUPTED
from armnnc.files import writing_temporary

T = TypeVar("T")


class Lost(NamedTuple):
    """Stands in for the result of a call that never returned."""

    cause: str


def _cause_of_end(ended: ChildEndedError) -> str:
    if ended.status == INTERRUPTED:
        return "was interrupted"
    if ended.status is not None and ended.status < 0 and -ended.status == signal.SIGKILL:
        return "was killed, as happens when memory runs out"
    return f"crashed: its process {ended}; this is an internal error of armnnc"


class _Worker:
    def __init__(self) -> None:
        with writing_temporary():
            self._folder = tempfile.mkdtemp(prefix="armnnc-")
        self.child = ChildProcess.of_module(
            "armnnc.cli.worker",
            self._folder,
            *(["--debug"] if is_debugging() else []),
            stderr=None if is_debugging() else subprocess.DEVNULL,
            close_fds=os.name == "nt",  # a shell's <(...) names a descriptor that we inherited
        )

    def result_of(self, call: Callable[[], T], time_limit: float) -> T | Lost:
        # Twice, so that the worker's main thread does the imports that unpickling needs.
        self.child.send(pickle.dumps(call))
        try:
            result: T = self.child.in_time(partial(pickle.load, self.child.answers), time_limit, GRACE_SECONDS)
            return result
        except ChildEndedError as ended:
            return Lost(_cause_of_end(ended))
        except ChildTimeoutError:
            return Lost(f"was stopped after {time_limit:g} seconds; --job-timeout allows more")

    def close(self) -> None:
        self.child.close(GRACE_SECONDS)
        shutil.rmtree(self._folder, ignore_errors=True)


class Pool:
    """Up to `size` workers, each started when it is needed. A call may take `time_limit` seconds."""

    def __init__(self, size: int, time_limit: float) -> None:
        self._threads, self._time_limit = ThreadPoolExecutor(size), time_limit
        self._own = threading.local()
        self._workers: list[_Worker] = []
        self._starting, self._is_closed = threading.Lock(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._starting:
            self._is_closed = True
        for worker in self._workers:
            worker.child.ask_to_end()
        for worker in self._workers:
            worker.close()

    def _result_of(self, call: Callable[[], T]) -> T | Lost:
        worker: _Worker | None = getattr(self._own, "worker", None)
        if worker is None or worker.child.has_ended:
            with self._starting:
                if self._is_closed:
                    return Lost("was interrupted")
                worker = self._own.worker = _Worker()
                self._workers.append(worker)
        return worker.result_of(call, self._time_limit)

    def run(self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T | Lost]]:
        """Each call's position and result, as they come."""
        waiting = {self._threads.submit(self._result_of, call): position for position, call in enumerate(calls)}
        while waiting:
            for done in wait(waiting, LONGEST_WAIT_SECONDS, FIRST_COMPLETED).done:
                yield waiting.pop(done), done.result()
