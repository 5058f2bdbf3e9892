"""Everything that armnnc raises on purpose. Each error knows the command's exit code for it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple


class ArmnncError(Exception):
    """The base of all errors. `report` holds what was known when the work stopped, if it had begun."""

    exit_code = 1
    report: Any = None


class VerificationError(ArmnncError):
    """The file does not compute what the source computes, or could not be checked where that was demanded."""

    exit_code = 1


class UsageError(ArmnncError, ValueError):
    """An option does not fit the model or the other options."""

    exit_code = 2


class CacheFullError(UsageError):
    """A decoder has read as many tokens as its caches hold."""


class Blocker(NamedTuple):
    """One reason why a model cannot be converted."""

    location: str
    reason: str

    def __str__(self) -> str:
        return f"{self.location}: {self.reason}" if self.location else self.reason


class UnsupportedModelError(ArmnncError):
    """The model is sound, but no .armnn file can compute it. `blockers` lists every cause."""

    exit_code = 3

    def __init__(self, blockers: str | Sequence[Blocker], advice: str = "") -> None:
        self.blockers = (Blocker("", blockers),) if isinstance(blockers, str) else tuple(blockers)
        self.advice = advice
        super().__init__(self.blockers, advice)

    def __str__(self) -> str:
        return "\n".join(filter(None, [*map(str, self.blockers), self.advice]))


class TooLargeError(UnsupportedModelError):
    """At smaller sizes it could be converted."""


class InvalidModelError(ArmnncError):
    """An input file is unreadable, damaged, or not what it should be."""

    exit_code = 4


class OutputError(ArmnncError):
    """A destination cannot be written."""

    exit_code = 4


class ClosedPipeError(OutputError):
    """Whoever was reading the output has had enough. The code is that of a process ended by SIGPIPE."""

    exit_code = 141


class NetworkError(ArmnncError, ValueError):
    """A layer does not fit its inputs, or Arm NN would not run it."""

    exit_code = 3


class InternalError(ArmnncError):
    """A bug in armnnc, and no fault of the model."""

    exit_code = 70

    def __init__(self, cause: BaseException | str, where: str = "") -> None:
        self.what = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
        self.where = where
        super().__init__(self.what, where)

    def __str__(self) -> str:
        return f"internal error of armnnc{' ' if self.where else ''}{self.where}: {self.what}"


@contextmanager
def internal_errors(where: str) -> Iterator[None]:
    """Whatever the block raises by accident becomes an InternalError."""
    try:
        yield
    except (ArmnncError, MemoryError):
        raise
    except Exception as error:
        raise InternalError(error, where) from error
