"""The parent's side of the worker process. One idle worker is kept for the next conversion."""

import atexit
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

from armnnc.network.tensor import Array

# By source format: the runtime's name, its module, and the package that installs it.
RUNTIMES = {
    "tflite": ("LiteRT", "ai_edge_litert", "ai-edge-litert"),
    "onnx": ("ONNX Runtime", "onnxruntime", "onnxruntime"),
}
# For one request: to load a model, or to run one sample.
TIME_LIMIT_SECONDS = 600.0
# The most that Linux gives any user for a pipe.
_BUFFER_BYTES = 1 << 20


class CannotRunError(Exception):
    """The check could not be made. That is never a pass."""


class TimeLimitError(CannotRunError):
    """Other inputs are not worth waiting for."""


def _answer_channel() -> tuple[int, int]:
    """The ends to read and to write. All tensors come through it, and a pipe takes twice as long as a socket pair."""
    if sys.platform == "win32":
        return os.pipe()  # a socket cannot be a standard stream there
    reading, writing = socket.socketpair()
    writing.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
    for end in (reading, writing):
        end.setblocking(True)  # whatever default time-out the calling program has set
    return reading.detach(), writing.detach()


class SourceProcess:
    def __init__(self) -> None:
        self.owner = os.getpid()
        self._format, self._has_model = "", False
        self._start()

    def _start(self) -> None:
        self._is_running = False
        reading, writing = _answer_channel()
        self._answers = os.fdopen(reading, "rb")
        with os.fdopen(writing, "wb") as workers_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "armnnc.verification.source.worker"],
                stdin=subprocess.PIPE,
                stdout=workers_end,
                stderr=subprocess.DEVNULL,
                pipesize=_BUFFER_BYTES,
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
        self._answers.close()

    def send(self, method: str, *arguments: Any) -> None:
        """Does not wait, so that the worker gets on while the parent does."""
        assert self._process.stdin
        with suppress(OSError, ValueError):  # a dead worker shows when the answer is read
            pickle.dump((method, arguments), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()

    def warm_up(self, source_format: str) -> None:
        self._format = source_format
        self.send("warm_up", source_format)

    def require_runtime(self) -> None:
        name, module, package = RUNTIMES[self._format]
        if find_spec(module) is None:
            raise CannotRunError(f"{name}, which runs the source, is not installed (its package is {package})")

    def unload(self) -> None:
        """Waits if a model was loaded, since Windows cannot remove a file that the worker still has open."""
        if self._is_running:
            self.close()
        elif self._has_model:
            self._has_model = False
            with suppress(CannotRunError, ValueError):
                self.ask("unload")

    def ask(self, method: str, *arguments: Any) -> Any:
        if self._is_running:
            self.close()
            self._start()
        self._has_model |= method == "load"
        with self._awaiting("load"):
            self.send(method, *arguments)
            return self._answer("load")

    def begin_run(self, sample: dict[str, Array]) -> None:
        """The parent may do other work before `finish_run`. Any other request in between ends the run."""
        self._is_running = True
        with self._awaiting("run"):
            self.send("run", sample)

    def finish_run(self) -> dict[str, Array]:
        self._is_running = False
        with self._awaiting("run"):
            return {key: self._answer("run") for key in self._answer("run")}

    def _answer(self, doing: str) -> Any:
        error, result = pickle.load(self._answers)
        if error is not None:
            name = RUNTIMES[self._format][0]
            raise CannotRunError(f"{name} cannot {doing} the source: {' '.join(error.split())[:400]}")
        return result

    @contextmanager
    def _awaiting(self, doing: str) -> Iterator[None]:
        """Ends a worker that takes too long, and explains one that has ended."""
        name, overdue = RUNTIMES[self._format][0], threading.Event()

        def give_up() -> None:
            overdue.set()
            self._process.kill()

        timer = threading.Timer(TIME_LIMIT_SECONDS, give_up)
        timer.daemon = True
        timer.start()
        try:
            yield
        except (EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            if overdue.is_set():
                raise TimeLimitError(f"{name} did not {doing} the source in {TIME_LIMIT_SECONDS:g} seconds") from None
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise CannotRunError(f"{name} crashed while trying to {doing} the source ({cause})") from None
        except CannotRunError:
            raise
        except BaseException:
            self.close()  # the next request would get the rest of this answer
            raise
        finally:
            timer.cancel()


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
        process.unload()
        _idle.append(process)
