"""From the ledger to a verdict. No other place words one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from armnnc.accuracy.floor import Floor
from armnnc.accuracy.results import Accuracy
from armnnc.builder.draft import Note
from armnnc.errors import NetworkError
from armnnc.network.graph import LayerError
from armnnc.verification.coverage import coverage_of
from armnnc.verification.judges.tolerance import Mode
from armnnc.verification.ledger import Ledger
from armnnc.verification.pairing.dynamic import dynamic_nodes
from armnnc.verification.pairing.pairs import MismatchError, Pairing
from armnnc.verification.results import Coverage, TensorResult

_CLAMPS_NAMED = 3


@dataclass(frozen=True)
class Outcome:
    verdict: Literal["verified", "failed", "not verified"]
    reason: str
    first_divergence: str | None = None
    samples: int = 0
    tensors: list[TensorResult] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    coverage: Coverage | None = None
    accuracy: Accuracy | None = None


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _first_few(items: Sequence[str], count: int) -> str:
    return ", ".join(items[:count]) + (f" (and {len(items) - count} more)" if len(items) > count else "")


def _share_judged(coverage: Coverage) -> str:
    """Rounded down, so that 100% means all."""
    layers = f"{100 * coverage.layers_judged // coverage.layers if coverage.layers else 100}% of the layers"
    macs = f" and {100 * coverage.macs_judged // coverage.macs}% of the multiply-accumulates" if coverage.macs else ""
    inside = coverage.layers_in_subgraphs
    return f"judged {layers}{macs}" + (
        f", but the {inside:,} in branches and loops only by their results" if inside else ""
    )


def _what_was_done(pairing: Pairing, ledger: Ledger, device: str) -> str:
    tensors = _counted(len(ledger.compared()), "tensor")
    how = (f" on {device}" if device else "") + (", allowing for their scales," if pairing.is_requantized else "")
    tried = _counted(ledger.samples(Mode.LOCAL), "frame" if pairing.state else "sample")
    wide = f" and {edges} at the edges" if (edges := ledger.samples(Mode.WIDE)) else ""
    count = ledger.samples(Mode.END_TO_END)
    outputs = f", and the outputs on all {count:,}" if count > ledger.samples(Mode.LOCAL) else ""
    return f"{tensors} compared layer by layer{how} on {tried}{wide}{outputs}"


def conclude(pairing: Pairing, ledger: Ledger, device: str) -> Outcome:
    """On the layers. `device` names the real Arm NN that ran them, if one did."""
    entries = ledger.compared()
    coverage, notes = coverage_of(pairing, entries), list(dict.fromkeys(ledger.notes))
    if clamps := coverage.unreached_clamps:
        text = f"no input reached {_counted(len(clamps), 'clamp')}, so a file that lacks one would pass too"
        notes.append(Note("note", f"{text}: {_first_few(clamps, _CLAMPS_NAMED)}"))
    samples = max(ledger.samples(Mode.LOCAL), ledger.samples(Mode.END_TO_END))
    outcome = Outcome("verified", "", None, samples, [entry.result() for entry in entries], notes, coverage)
    judged = _share_judged(coverage)

    if first := next((entry for entry in entries if entry.status == "failed"), None):
        cause = first.pair.node and pairing.graph.disagreement(first.pair.node)
        reason = f"first divergence at {first.pair.subject}: {first.problem}" + (f" ({cause})" if cause else "")
        return replace(outcome, verdict="failed", reason=f"{reason}; {judged}", first_divergence=first.pair.key)
    if not any(entry.pair.is_output for entry in entries):
        return not_verified("the file has no output that the source has too")
    inner = {pair.key for pair in pairing} - set(pairing.outputs.values())
    if inner and inner.isdisjoint(entry.pair.key for entry in entries):
        return not_verified("only the outputs could be compared: the source runtime shows no inner tensor")
    if coverage.unjudged:
        reason = f"cannot judge {_first_few(coverage.unjudged, 1)}; {judged}"
        return replace(outcome, verdict="not verified", reason=reason)
    return replace(outcome, reason=f"{_what_was_done(pairing, ledger, device)}; {judged}")


def _shortfall(pairing: Pairing, accuracy: Accuracy) -> str:
    floor = f"where it needs {Floor().needs(accuracy.worst.worst)}"
    floor = floor if accuracy.min_snr is None else f"not the {accuracy.min_snr:g} asked for"
    if not pairing.is_narrow:
        return f"{accuracy.warning()}, {floor}"
    advice = "convert without --fp16"
    if pairing.is_requantized:
        advice = "calibrate on more varied --data, with the model's own --mean and --std, or use --fp16 or float"
    if any(each.info.is_scaled for each in pairing.network.outputs):
        advice = f"keep the outputs in float, {advice}"
    return f"{accuracy.warning()}, {floor}; {advice}, or set another floor with --min-snr"


def _doubt(accuracy: Accuracy) -> str:
    figure = accuracy.worst.worst
    found = f"output {accuracy.worst.name!r} has {figure}, where it needs {Floor().needs(figure)}"
    return f"{accuracy.samples} samples cannot show that the file is accurate enough: {found}; give more --data"


def _own_rounding(accuracy: Accuracy) -> Note:
    """The file has been held against the source's float form, so what is left is the source's doing."""
    worst = accuracy.worst
    text = f"the source rounds its activations at run time and the file does not, so output {worst.name!r} has {worst}"
    return Note("warning" if worst.is_poor else "note", f"{text} against it")


def with_accuracy(outcome: Outcome, pairing: Pairing, accuracy: Accuracy, *, is_asked: bool) -> Outcome:
    """A narrow file must also keep the answers, and so must any file if --min-snr `is_asked` for now."""
    if not (outcome.tensors and accuracy.outputs):
        return outcome
    if pairing.is_narrow:
        outcome = replace(outcome, accuracy=accuracy)
    elif dynamic_nodes(pairing) and outcome.verdict == "verified" and accuracy.worst.snr_db is not None:
        outcome = replace(outcome, notes=[*outcome.notes, _own_rounding(accuracy)])
    standing = accuracy.worst.worst.standing
    if outcome.verdict == "failed" or standing == "kept" or not (pairing.is_narrow or is_asked):
        return outcome
    if pairing.is_requantized and accuracy.origin == "generated" and not is_asked:
        if standing == "unsure":
            return outcome
        text = "on generated inputs, which it was not calibrated for; only --data can show what the file loses"
        return replace(outcome, notes=[*outcome.notes, Note("warning", f"{accuracy.warning()} {text}")])
    if standing == "unsure":
        return replace(outcome, verdict="not verified", reason=_doubt(accuracy))
    return replace(outcome, verdict="failed", reason=_shortfall(pairing, accuracy))


def not_verified(cause: object) -> Outcome:
    return Outcome("not verified", str(cause))


def rejected(error: MismatchError | NetworkError, pairing: Pairing | None = None) -> Outcome:
    """For a file that is no conversion of the source, or that Arm NN would not run."""
    if pairing and isinstance(error, LayerError):
        return Outcome("failed", f"Arm NN would not run {error}", pairing.tensor_of(error.layer))
    return Outcome("failed", str(error))


def without_runner(reference: Outcome, cause: object) -> Outcome:
    """The real Arm NN gave no verdict. The reference pass can fail the file in its place, but cannot verify it."""
    if reference.verdict == "failed":
        return replace(reference, notes=[*reference.notes, Note("warning", f"{cause}; the reference pass ran instead")])
    found = "finds no fault" if reference.verdict == "verified" else f"gives no verdict either: {reference.reason}"
    return replace(reference, verdict="not verified", reason=f"{cause}; the reference pass {found}")


def with_required_accuracy(outcome: Outcome) -> Outcome:
    """For --min-snr, which --no-strict does not waive."""
    if outcome.verdict == "failed" or outcome.tensors:
        return outcome
    return replace(outcome, verdict="failed", reason=f"--min-snr could not be checked: {outcome.reason}")


def of_another_graph(outcome: Outcome, name: str) -> Outcome:
    return replace(outcome, reason=f"in {name}: {outcome.reason}")


def with_jobs(outcome: Outcome, others: int, done: str, problem: str) -> Outcome:
    """Of a file whose first graph and so many `others` have passed."""
    if problem:
        return replace(outcome, verdict="failed", reason=problem)
    also = [f"{_counted(others, 'more graph')} likewise"] * bool(others) + [f"{done} from end to end"] * bool(done)
    return replace(outcome, reason="; ".join([outcome.reason, *also]))
