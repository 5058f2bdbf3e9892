"""Exchanges messages with an armnn-run over its standard streams. native/armnn_run.cpp describes them."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from armnnc.child_process import GRACE_SECONDS, ChildEndedError, ChildProcess, ChildTimeoutError
from armnnc.files import writing_temporary
from armnnc.runner.errors import RunnerError
from armnnc.runner.greeting import OPENING, Greeting

Part = bytes | bytearray | memoryview
T = TypeVar("T")
_LONGEST_LINE = 1 << 20
_LARGEST_PIECE = 1 << 24
_ANSWER = re.compile(rb"(ok|declined|rejected)( \d{1,10})*\n")


# A terminal sends Ctrl-C to all its processes, and the program may catch it and go on. A process group of its own
# would keep ssh from asking for a password.
_OUTLASTS_CTRL_C: dict[str, Any]
if sys.platform == "win32":
    _OUTLASTS_CTRL_C = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _OUTLASTS_CTRL_C = {"preexec_fn": partial(signal.signal, signal.SIGINT, signal.SIG_IGN)}


def _last_lines(text: bytes) -> str:
    lines = [line.strip() for line in text.decode(errors="replace").splitlines() if line.strip()]
    return f": {' / '.join(lines[-3:])[-500:]}" if lines else ""


class Connection:
    """A running armnn-run. After a RunnerError it is closed."""

    def __init__(self, command: Sequence[str], verb: str, timeout: float) -> None:
        self._name, self._timeout = command[0], timeout
        with writing_temporary():
            self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        try:
            self._child = ChildProcess([*command, verb], stderr=self._log, **_OUTLASTS_CTRL_C)
        except (OSError, ValueError) as error:
            self._log.close()
            raise RunnerError(f"cannot start {self._name}: {getattr(error, 'strerror', error)}") from error
        self.greeting = self._in_time(self._greeting)

    def ask(self, word: str, parts: Sequence[Part] = ()) -> tuple[str, list[bytearray]]:
        self._log.truncate(self._log.seek(0))
        return self._in_time(lambda: self._exchange(word, parts))

    def close(self) -> None:
        self._child.close(GRACE_SECONDS)
        self._log.close()

    def _in_time(self, exchange: Callable[[], T]) -> T:
        try:
            try:
                return self._child.in_time(exchange, self._timeout)
            except ChildTimeoutError:
                words = self._last_words()
                raise RunnerError(f"{self._name} gave no answer within {self._timeout:g} s{words}") from None
            except ChildEndedError as error:
                raise RunnerError(f"{self._name} {error}{self._last_words()}") from None
        except BaseException:
            self._log.close()
            raise

    def _greeting(self) -> Greeting:
        # A login script may print first.
        while not (line := self._line()).startswith(OPENING):
            self._log.write(line)
            if self._log.tell() > _LONGEST_LINE:
                raise RunnerError(f"{self._name} prints a great deal, but no greeting; is it armnn-run?")
        return Greeting.of(line, self._name)

    def _exchange(self, word: str, parts: Sequence[Part]) -> tuple[str, list[bytearray]]:
        self._child.requests.write(" ".join([word, *(str(len(part)) for part in parts)]).encode() + b"\n")
        self._child.requests.writelines(parts)
        self._child.requests.flush()
        if not _ANSWER.fullmatch(header := self._line()):
            raise RunnerError(f"{self._name} gave a garbled answer{_last_lines(header[:200])}")
        answer, *sizes = header.decode().split()
        return answer, [self._part(int(size)) for size in sizes]

    def _part(self, size: int) -> bytearray:
        """In pieces, so that a nonsensical size takes no memory."""
        part = bytearray()
        while len(part) < size:
            if not (piece := self._child.answers.read(min(size - len(part), _LARGEST_PIECE))):
                raise EOFError
            part += piece
        return part

    def _line(self) -> bytes:
        if not (line := self._child.answers.readline(_LONGEST_LINE)):
            raise EOFError
        return line

    def _last_words(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 4096))
        return _last_lines(self._log.read())
