"""Gathers what the checks find about each tensor."""

from dataclasses import dataclass, field

import numpy as np

from armnnc.builder.draft import Note
from armnnc.verification.findings import Failed, Finding, Measured, Passed, Unjudged, UnreachedClamp
from armnnc.verification.judges.figures import Gap, Tally, classes_of
from armnnc.verification.judges.tolerance import Mode
from armnnc.verification.pairing.pairs import Pair, Pairing
from armnnc.verification.results import NOT_JUDGED, Status, TensorResult

_PLOTTED = 200


def _points(gap: Gap) -> list[list[float]]:
    stride = max(1, gap.want.size // _PLOTTED)
    points = np.column_stack([gap.real(side.ravel()[::stride][:_PLOTTED]) for side in (gap.want, gap.got)])
    return list(points[np.isfinite(points).all(1)].tolist())


@dataclass(eq=False)
class Entry:
    pair: Pair
    tallies: dict[Mode, Tally]
    passes: set[Passed] = field(default_factory=set)
    # The first failure in each mode.
    failures: dict[Mode, Failed] = field(default_factory=dict)
    doubts: list[Unjudged] = field(default_factory=list)
    unreached_limits: list[float] = field(default_factory=list)
    points: list[list[float]] = field(default_factory=list)

    @property
    def status(self) -> Status:
        """One failure outweighs all else, and one doubt all passes."""
        if self.failures:
            return "failed"
        return "passed" if self.passes and not self.doubts else "not judged"

    @property
    def problem(self) -> str:
        return next((self.failures[mode].problem for mode in Mode if mode in self.failures), "")

    @property
    def why_unjudged(self) -> str:
        return self.doubts[0].reason if self.doubts else "the source gave it no finite value"

    def result(self) -> TensorResult:
        pair, value = self.pair, self.pair.value
        allowances = {each.allowance for each in self.passes}
        allowances |= {each.allowance for each in self.failures.values() if each.allowance}
        return TensorResult(
            name=pair.key,
            node=pair.node.location if pair.node else "",
            layer=value.producer.kind if value.producer else "",
            shape=list(value.shape),
            data_type=value.data_type.name,
            output=pair.output,
            passed=self.status != "failed",
            problem=self.problem,
            tolerance=NOT_JUDGED + self.why_unjudged
            if self.status == "not judged"
            else ", or ".join(sorted(allowances)),
            local=self.tallies[Mode.LOCAL].figures(),
            accumulated=self.tallies[Mode.END_TO_END].figures(),
            points=self.points,
            status=self.status,
        )


class Ledger:
    def __init__(self, pairing: Pairing) -> None:
        self.entries: dict[Pair, Entry] = {}
        for pair in pairing:
            classes = classes_of(pairing.network, pair.value) if pair.is_output else 0
            self.entries[pair] = Entry(pair, {mode: Tally(classes) for mode in Mode})
        self.notes: list[Note] = []

    def add(self, pair: Pair, finding: Finding) -> None:
        entry = self.entries[pair]
        match finding:
            case Passed():
                entry.passes.add(finding)
            case Failed():
                entry.failures.setdefault(finding.mode, finding)
            case Unjudged():
                entry.doubts.append(finding)
            case Measured(mode, gap):
                entry.tallies[mode].add(gap)
                if mode is Mode.END_TO_END and pair.is_output and not entry.points:
                    entry.points = _points(gap)
            case UnreachedClamp(limit):
                entry.unreached_limits.append(limit)
            case Note():
                self.notes.append(finding)

    @property
    def has_failure(self) -> bool:
        return any(entry.failures for entry in self.entries.values())

    def compared(self) -> list[Entry]:
        """Those of the tensors that both sides gave, in running order."""
        return [entry for entry in self.entries.values() if entry.tallies[Mode.LOCAL].samples or entry.failures]

    def samples(self, mode: Mode) -> int:
        return max((entry.tallies[mode].samples for entry in self.entries.values()), default=0)
