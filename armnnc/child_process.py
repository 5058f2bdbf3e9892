"""A child process that answers requests on its standard streams, within a time limit."""

import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import IO, Any, BinaryIO, Self, TypeVar

T = TypeVar("T")

# How long a child has to end by itself.
GRACE_SECONDS = 5
# The most that Linux gives any user for a pipe.
_BUFFER_BYTES = 1 << 20
# Windows sees Ctrl-C only between waits.
LONGEST_WAIT_SECONDS = 0.5


class ChildTimeoutError(Exception):
    """The child took too long, and has been killed."""


class ChildEndedError(Exception):
    """The child ended rather than answer. `status` is None if it only closed its streams."""

    def __init__(self, status: int | None) -> None:
        if status is None:
            super().__init__("closed the connection")
        else:
            super().__init__(
                f"was killed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
            )
        self.status = status


def _answer_channel() -> tuple[int, int]:
    """The ends to read and to write. Tensors come through it, and a pipe takes twice as long as a socket pair."""
    if sys.platform == "win32":
        return os.pipe()  # a socket cannot be a standard stream there
    reading, writing = socket.socketpair()
    writing.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
    for end in (reading, writing):
        end.setblocking(True)  # whatever default time-out the calling program has set
    return reading.detach(), writing.detach()


class ChildProcess:
    """Write to `requests` and read from `answers` inside `in_time`. `options` are those of subprocess.Popen."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        reading, writing = _answer_channel()
        self.answers = os.fdopen(reading, "rb")
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=writing, pipesize=_BUFFER_BYTES, **options
            )
        except BaseException:
            self.answers.close()
            raise
        finally:
            os.close(writing)
        assert self._process.stdin
        self.requests: IO[bytes] = self._process.stdin
        self.pid = self._process.pid
        self._waiter: threading.Thread | None = None

    @classmethod
    def of_module(cls, module: str, *arguments: str, variables: Mapping[str, str] = {}, **options: Any) -> Self:
        """Runs one of our modules, which finds what this process would import."""
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), **variables}
        return cls([sys.executable, "-P", "-m", module, *arguments], env=environment, **options)

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def send(self, request: object) -> None:
        """To a child that reads `requests_from_parent`. One that has ended shows when its answer is read."""
        with suppress(OSError, ValueError):
            pickle.dump(request, self.requests, pickle.HIGHEST_PROTOCOL)
            self.requests.flush()

    def in_time(self, exchange: Callable[[], T], seconds: float, grace: float = 0) -> T:
        """Any error closes the child, since the next request would get the rest of this answer."""
        outcome: Future[T] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(exchange())
            except (OSError, EOFError, pickle.UnpicklingError):
                outcome.set_exception(ChildEndedError(self._status_within(GRACE_SECONDS)))
            except Exception as error:
                outcome.set_exception(error)

        # Pipes have no time limit that works on every system, so a thread does the waiting.
        self._waiter = threading.Thread(target=attempt, daemon=True)
        self._waiter.start()
        deadline = time.monotonic() + seconds
        try:
            while self._waiter.is_alive():
                if time.monotonic() > deadline:
                    raise ChildTimeoutError
                self._waiter.join(min(seconds, LONGEST_WAIT_SECONDS))
            return outcome.result()
        except BaseException:
            self.close(grace)
            raise

    def _status_within(self, seconds: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None

    def ask_to_end(self) -> None:
        with suppress(OSError):
            self.requests.close()

    def close(self, grace: float = 0) -> None:
        """With some seconds of `grace`, the child is first asked to end by itself."""
        if grace:
            self.ask_to_end()
            self._status_within(grace)
        self._process.kill()
        self._process.wait()
        if self._waiter:
            self._waiter.join(1)
        # A child of the child may still hold the streams, and one that is in use cannot be closed.
        if not (self._waiter and self._waiter.is_alive()):
            self.ask_to_end()
            self.answers.close()


def requests_from_parent(on_end: Callable[[], object]) -> tuple["queue.SimpleQueue[Any]", BinaryIO]:
    """In the child: the requests, and the stream for the answers. A thread calls `on_end` when no more can come."""
    # Copies, since libraries print, and on Windows one that loads waits for a read of standard input.
    stream, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                while True:
                    requests.put(pickle.load(stream))
        finally:
            on_end()

    threading.Thread(target=listen, daemon=True).start()
    return requests, answers
