"""Puts the account of a narrow file's accuracy into the report, and holds it against --min-snr."""

from armnnc.reports.report import Remark, Report
from armnnc.target.swallowing import SWALLOWS
from armnnc.verification.accuracy.results import Accuracy


def _ratios(report: Report) -> dict[str, float]:
    """In decibels, for each output that has any error."""
    if report.accuracy:
        found = {output.name: output.snr_db for output in report.accuracy.outputs}
    else:
        found = {each.output: each.accumulated.snr_db for each in report.tensors if each.output and each.accumulated}
    return {name: ratio for name, ratio in found.items() if ratio is not None}


def _without_repeats(notes: list[Remark]) -> list[Remark]:
    """The scales and the samples may both show that an output swallows channels."""
    firsts: dict[tuple[str, str], Remark] = {}
    for note in notes:
        firsts.setdefault((note.kind, note.text.partition(SWALLOWS)[0]), note)
    return list(firsts.values())


def record_accuracy(report: Report, accuracy: Accuracy | None, min_snr: float | None) -> None:
    report.accuracy, report.notes = accuracy, _without_repeats(report.notes)
    if accuracy and (warning := accuracy.warning()):
        advice = "try more varied --data, with the model's --mean and --std, or let --min-snr return layers to float"
        report.notes.append(Remark("warning", f"{warning}; {advice}" if report.options["int8"] else warning))
    if min_snr is None or report.verdict == "failed":
        return
    if not report.tensors:
        report.verdict, report.reason = "failed", f"--min-snr could not be checked: {report.reason}"
    ratios = _ratios(report)
    if ratios and (least := min(ratios.values())) < min_snr:
        name = min(ratios, key=ratios.__getitem__)
        report.verdict = "failed"
        report.reason = (
            f"output {name!r} reaches a signal-to-noise ratio of {least:.1f} dB, not the {min_snr:g} asked for"
        )
