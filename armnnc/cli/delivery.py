"""The flags for messages and reports, and the delivering of a report."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from armnnc.cli.debugging import is_debugging
from armnnc.cli.summaries import show_report
from armnnc.cli.terminal import messages, results
from armnnc.errors import ArmnncError, UsageError, VerificationError
from armnnc.files import PathLike, StagedFile, make_folder_for, refuse_to_overwrite
from armnnc.options.flags import Group, flag, group
from armnnc.options.text import listed
from armnnc.progress import Progress

if TYPE_CHECKING:
    from armnnc.reports.report import Report


def _files_behind(models: Sequence[str], data: Sequence[PathLike]) -> Iterator[PathLike]:
    from armnnc.api.survey import survey
    from armnnc.samples.folders import data_files

    for model in models:
        yield model
        yield from survey(model).weight_files
    for path in data:
        yield from data_files(path)


def _command_line() -> str:
    """A runner's command may hold a password, so only its program is kept."""
    import subprocess

    from armnnc.runner.command import program_of

    words = ["armnnc"]
    for before, word in zip(sys.argv, sys.argv[1:]):
        if word.startswith("--runner="):
            word = f"--runner={program_of(word.removeprefix('--runner='))}"
        words.append(program_of(word) if before == "--runner" else word)
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


_messages = partial(flag, panel="Messages and reports")


@group
class AsJson(Group):
    as_json: bool = _messages(False, "--json", "Print JSON to standard output.")


@group
class Quiet(Group):
    quiet: bool = _messages(False, "--quiet -q", "Print only errors and warnings.")


@group
class Messages(Quiet, AsJson):
    verbose: bool = _messages(False, "--verbose -v", "Print every note, and every line of a long list.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.quiet and self.verbose:
            raise UsageError("--quiet and --verbose exclude each other")

    @property
    def verbosity(self) -> int:
        return self.verbose - self.quiet


@group
class Delivery(Messages):
    """Where the user wants the report, and how much to be told."""

    paths: Sequence[str] = _messages((), "--report FILE", "Write a report: .json, .html, .md or .xml (JUnit).", listed)

    @property
    def has_documents(self) -> bool:
        return bool(self.paths or self.as_json)

    def check(self, *other_files: str, data: Sequence[PathLike] = ()) -> None:
        """Finds a bad report path before the work, not after it. `data` may name folders."""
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

    def run(self, work: Callable[[Progress], "Report"]) -> None:
        """Does one conversion or verification, and delivers its report whatever the outcome."""
        with self.reporting_errors(), messages().progress(not (self.quiet or is_debugging())) as progress:
            try:
                report = work(progress)
            except VerificationError as error:
                report = error.report
        self.write(report)
        show_report(messages(), report, self.verbosity)
        sys.exit(report.exit_code)
