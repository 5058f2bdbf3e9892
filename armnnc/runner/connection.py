"""Exchanges messages with an armnn-run over its standard streams. native/armnn_run.cpp describes them."""

import os
import re
import signal
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from subprocess import PIPE, Popen, TimeoutExpired
from typing import NamedTuple, TypeVar

from armnnc.runner.errors import RunnerError

Part = bytes | bytearray | memoryview
PROTOCOL = "1"
T = TypeVar("T")
_LONGEST_LINE = 1 << 20
_SECONDS_TO_END = 5
_ANSWER = re.compile(rb"(ok|declined|rejected)( \d{1,10})*\n")


class Greeting(NamedTuple):
    """`device` is native, emulated or software; `counts` is what the runner's profile measures."""

    library: str
    device: str
    counts: str
    backends: tuple[str, ...]


class EndedError(RunnerError):
    """The process ended, rather than answer."""


def last_words(text: bytes) -> str:
    lines = [line.strip() for line in text.decode(errors="replace").splitlines() if line.strip()]
    return f": {' / '.join(lines[-3:])[-500:]}" if lines else ""


def how_it_ended(status: int) -> str:
    return f"was killed ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"


class Connection:
    """A running armnn-run. After a RunnerError it is closed."""

    def __init__(self, command: Sequence[str], verb: str, timeout: float) -> None:
        self._name, self._timeout = command[0], timeout
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        try:
            self._process = Popen([*command, verb], stdin=PIPE, stdout=PIPE, stderr=self._log)
        except (OSError, ValueError) as error:
            self._log.close()
            raise RunnerError(f"cannot start {self._name}: {getattr(error, 'strerror', error)}") from error
        assert self._process.stdin is not None and self._process.stdout is not None
        self._requests, self._answers = self._process.stdin, self._process.stdout
        self.greeting = self._in_time(self._greeting)

    def ask(self, word: str, parts: Sequence[Part] = ()) -> tuple[str, list[bytearray]]:
        self._log.truncate(self._log.seek(0))
        return self._in_time(lambda: self._exchange(word, parts))

    def close(self) -> None:
        with suppress(OSError, TimeoutExpired):
            self._requests.close()
            self._process.wait(_SECONDS_TO_END)
        self._process.kill()
        self._process.wait()
        self._answers.close()
        self._log.close()

    def _in_time(self, work: Callable[[], T]) -> T:
        """Pipes have no time limit that works on every system, so a thread does the waiting."""
        outcome: Future[T] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(self._ended() if isinstance(error, OSError | EOFError) else error)

        (thread := threading.Thread(target=attempt, daemon=True)).start()
        try:
            try:
                return outcome.result(min(self._timeout, threading.TIMEOUT_MAX))
            except TimeoutError:
                words = self._last_words()
                raise RunnerError(f"{self._name} gave no answer within {self._timeout:g} s{words}") from None
        except BaseException:
            self._process.kill()
            self._process.wait()
            thread.join(1)
            # A child of the process may still hold the pipes, and a stream in use cannot be closed.
            if not thread.is_alive():
                self.close()
            raise

    def _greeting(self) -> Greeting:
        # A login script may print first.
        while not (line := self._line()).startswith(b"armnn-run protocol "):
            self._log.write(line)
            if self._log.tell() > _LONGEST_LINE:
                raise RunnerError(f"{self._name} prints a great deal, but no greeting; is it armnn-run?")
        if line.endswith(b"\r\n"):
            raise RunnerError(f"{self._name} runs on a terminal, which garbles tensors; leave out ssh's -t")
        protocol, *fields = line.decode(errors="replace").split()[2:] or [""]
        if protocol != PROTOCOL or len(fields) != len(Greeting._fields):
            raise RunnerError(f"{self._name} belongs to another release of armnnc; build it again")
        library, device, counts, backends = fields
        return Greeting(library, device, counts, tuple(sorted(backends.split(","))))

    def _exchange(self, word: str, parts: Sequence[Part]) -> tuple[str, list[bytearray]]:
        self._requests.write(" ".join([word, *(str(len(part)) for part in parts)]).encode() + b"\n")
        self._requests.writelines(parts)
        self._requests.flush()
        if not _ANSWER.fullmatch(header := self._line()):
            raise RunnerError(f"{self._name} gave a garbled answer{last_words(header[:200])}")
        answer, *sizes = header.decode().split()
        results = [bytearray(self._answers.read(int(size))) for size in sizes]
        if list(map(len, results)) != list(map(int, sizes)):
            raise EOFError
        return answer, results

    def _line(self) -> bytes:
        if not (line := self._answers.readline(_LONGEST_LINE)):
            raise EOFError
        return line

    def _ended(self) -> EndedError:
        try:
            how = how_it_ended(self._process.wait(_SECONDS_TO_END))
        except TimeoutExpired:
            how = "closed the connection"
        return EndedError(f"{self._name} {how}{self._last_words()}")

    def _last_words(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 4096))
        return last_words(self._log.read())
