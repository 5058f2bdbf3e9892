"""How a command starts and ends: its standard streams, its error message and its exit code."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec, module_from_spec
from typing import NoReturn

from armnnc.allocator import keep_freed_memory
from armnnc.cli.debugging import show_traceback
from armnnc.cli.interruption import INTERRUPTED, interrupt_on_stop_signals
from armnnc.cli.terminal import messages
from armnnc.errors import ArmnncError, ClosedPipeError, InternalError, OutputError, UsageError
from armnnc.files import STANDARD_STREAM, PathLike


def _collect_garbage_seldom() -> None:
    """Imports and graphs make many objects and little garbage; collecting so often costs a tenth of a short run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _let_idle_threads_sleep() -> None:
    """By default OpenBLAS's threads spin for a tenth of a second after each product, on cores that others need."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # a power of two, in cycles


def _import_schema_by_need() -> None:
    """The package tflite imports all 190 of its modules, which takes an eighth of a short run. A model needs few."""
    if spec := find_spec("tflite"):
        sys.modules.setdefault("tflite", module_from_spec(spec))


def run_command(command: Callable[[], object], *, failure_code: int | None = None) -> NoReturn:
    """Turns errors into one message and an exit code. `failure_code` replaces the error's own."""
    interrupt_on_stop_signals()
    _collect_garbage_seldom()
    _let_idle_threads_sleep()
    _import_schema_by_need()
    keep_freed_memory()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        command()
    except Exception as cause:
        error = cause if isinstance(cause, ArmnncError) else InternalError(cause)
        if not isinstance(error, ClosedPipeError):
            with suppress(OutputError):
                show_traceback(cause)
                messages().error(error)
        _end(failure_code or error.exit_code)
    except KeyboardInterrupt:
        _end(INTERRUPTED)
    sys.exit(0)


def _end(code: int) -> NoReturn:
    # Python flushes standard output once more on exit, and would complain of a closed pipe or a full disk.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(code)


def refuse_terminal(destination: str) -> None:
    if destination == STANDARD_STREAM and sys.stdout.isatty():
        raise UsageError("binary output would garble the terminal; redirect it, or name a file with -o")


def require_piped(*sources: PathLike) -> None:
    if (count := sources.count(STANDARD_STREAM)) > 1:
        raise UsageError("only one file can come from standard input")
    if count and sys.stdin.isatty():
        raise UsageError("standard input is a terminal; pipe the file in, or name it")
