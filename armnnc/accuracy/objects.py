"""A detector's list of objects, matched by class and overlap. The values say which column is which."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from armnnc.accuracy.readings import CONFIDENT, Reading, View, count_figures, falls_short
from armnnc.accuracy.results import Figure
from armnnc.network import Value
from armnnc.network.tensor import Array

_SAME_OBJECT = 0.5
# Masks and keypoints may follow the box, the score and the class.
_TELLING_COLUMNS = 7


def overlaps_of(box: Array, others: Array) -> Array:
    """Intersection over union."""
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1)
    return np.asarray(np.divide(shared, areas - shared, out=np.zeros_like(shared), where=areas > shared))


def are_corners(boxes: Array) -> bool:
    """The other form is the centre and the size."""
    return bool(np.mean((boxes[:, 2:] >= boxes[:, :2]).all(1)) > 0.95)


def from_centres(boxes: Array) -> Array:
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])


def lists_among(outputs: Sequence[Value]) -> list[Value]:
    """Those that may together be a list of objects: one has a row of four or more for each, and comes first."""
    tables = [
        each for each in outputs if each.rank > 1 and each.shape[-1] >= 4 and each.size == np.prod(each.shape[-2:])
    ]
    if not tables:
        return []
    first = min(tables, key=lambda each: each.shape[-1])
    return [first, *(each for each in outputs if each.size == first.shape[-2] and each is not first)]


def as_table(arrays: Sequence[Array]) -> Array:
    """Of one sample's `lists_among`."""
    first, *others = arrays
    columns = [first.reshape(first.shape[-2:])[:, :_TELLING_COLUMNS], *(each.ravel() for each in others)]
    return np.column_stack(columns).astype(float)


class _Columns(NamedTuple):
    box: list[int]
    are_corners: bool
    score: int | None
    classes: list[int]

    @classmethod
    def of(cls, rows: Array) -> "_Columns | None":
        is_whole = (rows == np.rint(rows)).all(0)
        # The number of the item in its batch may come first.
        start = int(rows.shape[1] > 6 and not rows[:, 0].any())
        others = range(start + 4, rows.shape[1])
        scores = (
            each for each in others if not is_whole[each] and rows[:, each].min() >= 0 and rows[:, each].max() <= 1
        )
        box = list(range(start, start + 4))
        columns = cls(box, are_corners(rows[:, box]), next(scores, None), [each for each in others if is_whole[each]])
        has_sizes = columns.are_corners or (rows[:, box[2:]] >= 0).all()
        return columns if has_sizes and (columns.score is not None or columns.are_corners) else None

    def objects(self, table: Array) -> tuple[Array, Array, Array]:
        """The corners, scores and classes of the rows that are no padding, from the best down."""
        table = table[table[:, self.box].any(1)]
        scores = np.ones(len(table)) if self.score is None else table[:, self.score]
        order = np.argsort(-scores, kind="stable")
        boxes = table[order][:, self.box]
        return boxes if self.are_corners else from_centres(boxes), scores[order], table[order][:, self.classes]


class Objects(Reading):
    """It takes samples `as_table`."""

    def __init__(self) -> None:
        super().__init__()
        self._layout: _Columns | None = None

    def _tally(self, got: Array, want: Array) -> Sequence[Array]:
        # The first samples may be empty.
        for side in (want, got):
            if self._layout is None and (is_listed := side[..., :4].any(2)).any():
                self._layout = _Columns.of(side[is_listed])
        lost, wanted, invented = np.transpose([self._counts(ours, theirs) for ours, theirs in zip(got, want)])
        return lost + invented, wanted, lost

    def _counts(self, got: Array, want: Array) -> tuple[int, int, int]:
        if self._layout is None:
            return 0, 0, 0
        boxes, scores, classes = self._layout.objects(got)
        wanted = self._layout.objects(want)
        # For each object of one side, the score that the other side gives it.
        ours, theirs = np.zeros(len(wanted[0])), np.zeros(len(boxes))
        for index, (box, score, label) in enumerate(zip(*wanted)):
            overlaps = np.where((boxes == box).all(1), 1, overlaps_of(box, boxes))
            overlaps *= (classes == label).all(1) & (theirs == 0)
            if overlaps.max(initial=0) >= _SAME_OBJECT:
                ours[index], theirs[overlaps.argmax()] = scores[overlaps.argmax()], score
        return falls_short(ours, wanted[1]).sum(), (wanted[1] >= CONFIDENT).sum(), falls_short(theirs, scores).sum()

    def figures(self) -> Iterator[Figure]:
        harm, wanted, lost = self._columns
        return count_figures("objects", lost, wanted, harm - lost)

    def view(self, array: Array) -> View:
        if self._layout is None:
            return View()
        boxes, scores, _ = self._layout.objects(array)
        return View(f"objects: {np.count_nonzero(scores >= CONFIDENT)}", boxes[scores >= CONFIDENT])
