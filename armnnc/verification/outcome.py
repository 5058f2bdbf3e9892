"""From the records of all tensors to a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from armnnc.builder.draft import Note
from armnnc.verification.accuracy.results import Accuracy
from armnnc.verification.coverage import coverage_of, share_judged
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.records import Record
from armnnc.verification.results import Coverage, TensorResult

_CLAMPS_NAMED = 3


@dataclass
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


def conclude(
    pairing: Pairing,
    records: Sequence[Record],
    notes: Sequence[Note],
    *,
    where: str,
    samples: int,
    went_wide: bool,
    constant_outputs: Sequence[str],
) -> Outcome:
    """`records` are those of the tensors that both sides gave, in running order."""
    coverage = coverage_of(pairing, records, state_was_read=samples > 1)
    outcome = Outcome("verified", "", None, samples, [record.result() for record in records], [*dict.fromkeys(notes)])
    outcome.coverage = coverage
    for name in constant_outputs:
        text = "was the same for all inputs tried, so its own check shows little; try --data or --range"
        outcome.notes.append(Note("warning", f"output {name!r} {text}"))
    if clamps := coverage.unreached_clamps:
        text = f"no input reached {_counted(len(clamps), 'clamp')}, so a file that lacks one would pass too"
        outcome.notes.append(Note("note", f"{text}: {_first_few(clamps, _CLAMPS_NAMED)}"))

    paired = {probe.key for probes in pairing.probes.values() for probe in probes} - set(pairing.outputs.values())
    if first := next((record for record in records if record.problem), None):
        outcome.verdict, outcome.first_divergence = "failed", first.probe.key
        outcome.reason = f"first divergence at {first.subject}: {first.problem}"
        if first.node and (cause := pairing.graph.disagreement(first.node)):
            outcome.reason += f" ({cause})"
    elif not any(record.is_output for record in records):
        return Outcome("not verified", "the file has no output that the source has too")
    elif paired and paired.isdisjoint(record.probe.key for record in records):
        return Outcome("not verified", "only the outputs could be compared: the source runtime shows no inner tensor")
    elif coverage.unjudged:
        outcome.verdict, outcome.reason = "not verified", f"cannot judge {_first_few(coverage.unjudged, 1)}"
    else:
        tried = _counted(samples, "sample") + (" and a wide one" if went_wide else "")
        outcome.reason = f"{_counted(len(records), 'tensor')} compared {where} on {tried}"
    outcome.reason += f"; {share_judged(coverage)}"
    return outcome
