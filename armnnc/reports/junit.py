"""The names of the test cases in a JUnit report. GitLab keeps only the first case of a name."""

from collections.abc import Sequence
from itertools import islice

from armnnc.parsers.bindings import unique_names
from armnnc.reports.report import Report
from armnnc.reports.wording import printable


def _wanted(report: Report, is_batch: bool) -> list[str]:
    prefix = f"{report.source.path}: " if is_batch else ""
    return [printable(prefix + name) for name in (report.command, *(tensor.name for tensor in report.tensors))]


def case_names(reports: Sequence[Report]) -> list[list[str]]:
    """For each report: the name of its command's case, and then those of its tensors."""
    wanted = [_wanted(report, len(reports) > 1) for report in reports]
    unique = iter(unique_names([name for names in wanted for name in names], "{name} (repeat {count})"))
    return [list(islice(unique, len(names))) for names in wanted]
