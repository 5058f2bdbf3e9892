"""How a command ends: its messages, its reports and its exit code."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

from armnnc.allocator import keep_freed_memory
from armnnc.cli.debugging import is_debugging, show_traceback
from armnnc.cli.interruption import INTERRUPTED, interrupt_on_stop_signals
from armnnc.cli.start_up import collect_garbage_seldom, import_tflite_tables_singly
from armnnc.cli.summaries import show_report
from armnnc.cli.terminal import messages, results
from armnnc.errors import ArmnncError, ClosedPipeError, InternalError, OutputError, UsageError, VerificationError
from armnnc.files import STANDARD_STREAM, PathLike, StagedFile, make_folder_for, refuse_to_overwrite

if TYPE_CHECKING:
    from armnnc.reports.report import Report


def run_command(command: Callable[[], object], *, failure_code: int | None = None) -> NoReturn:
    """Turns errors into one message and an exit code. `failure_code` replaces the error's own."""
    interrupt_on_stop_signals()
    collect_garbage_seldom()
    import_tflite_tables_singly()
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


def require_piped(*sources: str) -> None:
    if (count := sources.count(STANDARD_STREAM)) > 1:
        raise UsageError("only one file can come from standard input")
    if count and sys.stdin.isatty():
        raise UsageError("standard input is a terminal; pipe the file in, or name it")


def _files_behind(models: Sequence[str], data: Sequence[PathLike]) -> Iterator[PathLike]:
    from armnnc.api.survey import survey
    from armnnc.samples.files import data_files

    for model in models:
        yield model
        yield from survey(model).weight_files
    for path in data:
        yield from data_files(path)


def _command_line() -> str:
    import subprocess

    words = ["armnnc", *sys.argv[1:]]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


@dataclass(frozen=True)
class Delivery:
    """Where the user wants the report, and how much to be told."""

    paths: Sequence[str]
    as_json: bool
    quiet: bool
    verbose: bool

    @property
    def verbosity(self) -> int:
        return self.verbose - self.quiet

    @property
    def has_documents(self) -> bool:
        return bool(self.paths or self.as_json)

    def check(self, *other_files: str, data: Sequence[PathLike] = ()) -> None:
        """Finds a bad report path before the work, not after it. `data` may name folders."""
        if self.quiet and self.verbose:
            raise UsageError("--quiet and --verbose exclude each other")
        for path in self.paths:
            from armnnc.reports.documents import report_format

            report_format(path)
            refuse_to_overwrite(path, _files_behind(other_files, data))
            if os.path.realpath(path) in map(os.path.realpath, other_files):
                raise UsageError(f"the report and another file are both called {path}")
            make_folder_for(path)
            with StagedFile(path):
                pass  # making it shows that the folder can be written

    def write(self, reports: "Report | Sequence[Report]") -> None:
        if self.has_documents:
            from armnnc.reports.documents import render, write_report

            for report in reports if isinstance(reports, Sequence) else [reports]:
                report.command_line = _command_line()
            for path in self.paths:
                write_report(reports, path)
            if self.as_json:
                results().write(render(reports, ".json"))

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except ArmnncError as error:
            if error.report:
                self.write(error.report)
            raise

    def run(self, work: Callable[[Callable[[str, int, int], None]], "Report"]) -> None:
        """Does one conversion or verification, and delivers its report whatever the outcome."""
        with self.reporting_errors(), messages().progress(not (self.quiet or is_debugging())) as progress:
            try:
                report = work(progress)
            except VerificationError as error:
                report = error.report
        self.write(report)
        show_report(messages(), report, self.verbosity)
        sys.exit(report.exit_code)
