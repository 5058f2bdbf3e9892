"""The parent's side of the worker process. One idle worker is kept for the next conversion."""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from armnnc.files import map_file
from armnnc.network.tensor import Array

RUNTIME_NAMES = {"tflite": "LiteRT", "onnx": "ONNX Runtime"}


class CannotRunError(Exception):
    """The check could not be made. That is never a pass."""


class SourceProcess:
    def __init__(self) -> None:
        self.owner = os.getpid()
        self._runtime = ""
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "armnnc.verification.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        )

    def restart_if_dead(self) -> bool:
        if is_dead := self._process.poll() is not None:
            self.close()
            self._start()
        return is_dead

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError, ValueError):
            self._process.communicate()

    def send(self, method: str, *arguments: Any) -> None:
        """Does not wait, so that the worker gets on while the parent does."""
        assert self._process.stdin
        with suppress(OSError, ValueError):  # a dead worker shows when the answer is read
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()

    def warm_up(self, source_format: str) -> None:
        self._runtime = RUNTIME_NAMES[source_format]
        self.send("warm_up", source_format)

    def answer(self, doing: str) -> Any:
        """The answer to the last request."""
        assert self._process.stdout
        try:
            error, result = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise CannotRunError(f"{self._runtime} crashed while trying to {doing} the source ({cause})") from None
        if error is not None:
            raise CannotRunError(f"{self._runtime} cannot {doing} the source: {' '.join(error.split())[:400]}")
        return result

    def run(self, sample: dict[str, Array]) -> dict[str, Array]:
        """The tensors are views of a mapped file, which is gone once they are."""
        with tempfile.NamedTemporaryFile(prefix="armnnc-") as file:
            self.send("run", sample, file.name)
            places = self.answer("run")
            content = map_file(Path(file.name))
        return {
            key: np.frombuffer(content, dtype, prod(shape), start).reshape(shape)
            for key, (dtype, shape, start) in places.items()
        }


_idle: list[SourceProcess] = []


@atexit.register
def _close_idle() -> None:
    for process in _idle:
        if process.owner == os.getpid():
            process.close()


@contextmanager
def source_process(source_format: str) -> Iterator[SourceProcess]:
    try:
        process: SourceProcess | None = _idle.pop()
    except IndexError:
        process = None
    if not (process and process.owner == os.getpid()):
        process = SourceProcess()
    process.restart_if_dead()
    process.warm_up(source_format)
    try:
        yield process
    except KeyboardInterrupt:
        process.close()
        raise
    finally:
        process.send("unload")
        _idle.append(process)
