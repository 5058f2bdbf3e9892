"""How much room and how many candidates each non-maximum suppression of a conversion gets.

Exports ask for any number of boxes and slice the result afterwards, but each box takes a round of layers. So such a
model is lowered twice: once with a single round, to learn how many rows are read, and then with that many.
"""

from math import inf

from armnnc.builder import Builder, suppression
from armnnc.builder.emitter import F32
from armnnc.builder.lengths import Count, Length, Size
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.source import Node

_WORTH_A_TRIAL = 10
# Beyond both, exact suppression takes thousands of layers.
_MANY_BOXES, _MANY_ROUNDS = 1024, 50

Place = tuple[str, str]


class Selection:
    """`needed` comes from the trial, and is None during it."""

    def __init__(self, b: Builder, candidates: int | None = None, needed: dict[Place, float] | None = None) -> None:
        self._b, self._candidates, self._needed = b, candidates, needed
        self._tried: dict[Place, list[Count]] = {}

    @property
    def has_trials(self) -> bool:
        return bool(self._tried)

    def _place(self, node: Node) -> Place:
        return self._b.origin.location, node.location

    def is_trial(self, node: Node, most: int) -> bool:
        return self._needed is None and most > _WORTH_A_TRIAL

    def rounds(self, node: Node, most: int) -> int:
        if self.is_trial(node, most):
            self._tried.setdefault(self._place(node), [])
            return 1
        return int(min(most, (self._needed or {}).get(self._place(node), inf)))

    def track(self, node: Node, length: Size) -> Size:
        if isinstance(length, Length) and self._place(node) in self._tried:
            self._tried[self._place(node)] += length.terms
        return length

    def needed(self) -> dict[Place, float]:
        """For each suppression that had its trial, how many of its rows are read."""
        return {
            place: max((max(count.needs, default=0) for count in counts), default=0) or inf
            for place, counts in self._tried.items()
        }

    def suppress(
        self, low: Value, high: Value, scores: Value, rule: suppression.Criteria, rounds: int, real: Value | None = None
    ) -> suppression.Picks:
        b, boxes = self._b, scores.shape[2]
        require(low.data_type is scores.data_type is F32, "the boxes and the scores must be floats")
        kept = min(boxes, self._candidates or boxes)
        if kept < boxes:
            b.draft.network.record = b.draft.network.record.but(max_candidates=kept)
            b.draft.note(
                "approximation",
                f"{b.origin.location} looks at the best {kept:,} of up to {boxes:,} boxes: if more pass the score "
                "threshold, the weakest detections can be missing; without --max-candidates it looks at all",
            )
        elif boxes > _MANY_BOXES and rounds > _MANY_ROUNDS:
            b.draft.note(
                "note",
                f"{b.origin.location} picks up to {rounds:,} of {boxes:,} boxes exactly, so the file is slow "
                f"to load. Ask for fewer detections, or lose the weakest in a crowd with --max-candidates 1024",
            )
        picks = suppression.suppress(b, low, high, scores, rule, min(rounds, kept), kept, real)
        return suppression.Picks(*(b.pad_axis(each, 2, 0, rounds - each.shape[2]) for each in picks))
