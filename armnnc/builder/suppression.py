"""Greedy non-maximum suppression, unrolled: each round picks the best box left and penalises those that it overlaps.

An empty box whose score is the threshold stands before the others, so it is picked once no better one is left.
"""

from typing import NamedTuple

import numpy as np

from armnnc.builder import Builder, gathering, reductions, sorting
from armnnc.builder.emitter import F32, I32
from armnnc.limits import MAX_COMPARED_PAIRS, check_unrolled_steps
from armnnc.network import ReduceDescriptor, ReduceOperation, Value
from armnnc.network.shapes import require

# Scores are held within the first. Penalties for overlapping add up to less than that for having been picked.
_HIGHEST, _OVERLAPPED, _PICKED = 2.0**70, -(2.0**80), -(2.0**95)
# A table of all pairs saves a dozen layers in each round. It pays for few boxes, and for more with many rounds.
_FEW_BOXES, _MANY_ROUNDS, _BOXES_FOR_MANY_ROUNDS = 256, 10, 1025
# With more rounds, sorting the picked boxes afresh takes fewer launches than joining the rounds' results.
_MAX_JOINED = 32


class Criteria(NamedTuple):
    """A box is picked if its score exceeds `score`, and dropped if its IoU with a picked one exceeds `overlap`."""

    overlap: Value
    score: Value | None
    # Soft suppression also lowers scores, by exp(-IoU^2 / (2 sigma)).
    sigma: float = 0.0
    # Whether only its overlap with itself drops a picked box, so that an empty one is picked again and again.
    repeats_empty_boxes: bool = False


class Picks(NamedTuple):
    """Each is [batch, classes, rounds]. `found` is a float 1 or 0, and where it is 0, so is the box."""

    boxes: Value
    found: Value
    scores: Value


def ordered_corners(b: Builder, boxes: Value) -> tuple[Value, Value]:
    """The low and the high corner of boxes that are given by any two opposite ones."""
    first, second = b.split(boxes, -1, 2)
    return b.minimum(first, second), b.maximum(first, second)


def suppress(
    b: Builder,
    low: Value,
    high: Value,
    scores: Value,
    rule: Criteria,
    rounds: int,
    kept: int,
    real: Value | None = None,
) -> Picks:
    """Corners are [batch, boxes, 2] and scores [batch, classes, boxes]; `real` is a float 0 for boxes that are padding.

    Only the `kept` boxes with the best scores in any class take part.
    """
    check_unrolled_steps(rounds)
    thresholds = [each for each in (rule.overlap, rule.score) if each]
    require(all(each.size == 1 and each.data_type is F32 for each in thresholds), "a threshold must be one float")
    alive = b.clamp(scores, -_HIGHEST, _HIGHEST)
    alive = b.add(alive, b.linear(real, -_OVERLAPPED, _OVERLAPPED)) if real else alive
    corners = b.concat([low, high], 2)
    batch, classes, boxes = scores.shape
    if kept >= boxes:
        return _rounds(b, corners, alive, rule, rounds)
    best = b.emit(ReduceDescriptor(True, (1,), ReduceOperation.Max), alive) if classes > 1 else alive
    chosen = sorting.best_first(b, b.reshape(best, (batch, boxes)), kept)
    if classes > 1:  # equal scores of any class must stay in the order of their boxes
        chosen = sorting.pick_in_rows(b, chosen, sorting.best_first(b, b.neg(b.cast(chosen, F32)), kept))
    alive = b.move_axis(sorting.pick_in_rows(b, b.move_axis(alive, 1, 2), chosen), 2, 1)
    picks = _rounds(b, sorting.pick_in_rows(b, corners, chosen), alive, rule, rounds)
    return picks._replace(boxes=b.mul(sorting.pick_in_rows(b, chosen, picks.boxes), b.cast(picks.found, I32)))


def _rounds(b: Builder, corners: Value, scores: Value, rule: Criteria, rounds: int) -> Picks:
    batch, classes, boxes = scores.shape
    threshold = b.clamp(rule.score, -2 * _HIGHEST, _HIGHEST) if rule.score else b.constant(-2 * _HIGHEST)
    first = b.broadcast_to(b.reshape(threshold, ()), (batch, classes, 1))
    alive = start = decayed = b.reshape(b.concat([first, scores], 2), (batch * classes, boxes + 1))
    overlaps = _Overlaps(b, corners, rule, rounds, classes)
    picks, picked_scores = [], []
    for _ in range(rounds):
        picks.append(reductions.arg_extreme(b, alive, 1, largest=True))
        penalty, decay = overlaps.with_boxes(picks[-1])
        if decay:
            picked_scores.append(sorting.pick_in_rows(b, decayed, b.expand_dims(picks[-1], 1)))
            decayed = b.mul(decayed, decay)
            alive = b.minimum(alive, decayed)
        alive = b.add(alive, penalty)
    is_sortable = rounds <= boxes and alive.size * min(boxes, 2 * rounds) <= MAX_COMPARED_PAIRS // 16
    if rounds > _MAX_JOINED and is_sortable and not (rule.repeats_empty_boxes or rule.sigma):
        was_picked = b.clamp(b.linear(alive, 4 / _PICKED, -1), 0, 1)
        order = sorting.best_first(b, b.add(start, b.linear(was_picked, -_OVERLAPPED, _OVERLAPPED)), rounds)
        found, places = sorting.pick_in_rows(b, was_picked, order), b.cast(order, F32)
    else:
        order = b.transpose(b.reshape(b.concat(picks, 0), (rounds, -1)), (1, 0))
        places = b.cast(order, F32)
        found = b.clamp(places, 0, 1)
    values = b.concat(picked_scores, 1) if picked_scores else sorting.pick_in_rows(b, start, order)
    indices = b.cast(b.mul(b.linear(places, 1, -1), found), I32)
    return Picks(*(b.reshape(each, (batch, classes, rounds)) for each in (indices, found, values)))


class _Overlaps:
    """What picking a box does to the scores of all: from a table of all pairs, or worked out when it is picked."""

    def __init__(self, b: Builder, corners: Value, rule: Criteria, rounds: int, classes: int) -> None:
        self._b, self._rule = b, rule
        self._batch, self._size = batch, size = corners.shape[0], corners.shape[1] + 1
        # CpuAcc pays for each row, so the boxes run along the last axis. The copy keeps the passes from undoing that.
        planes = b.copy(b.reshape(b.transpose(b.reshape(corners, (-1, 4)), (1, 0)), (4, batch, 1, -1)))
        corners = b.pad_axis(planes, 3, 1, 0)
        low, high = b.split(corners, 0, 2)
        # Never 0, so that two empty boxes have an IoU of 0 and not NaN.
        area = b.maximum(_area(b, b.sub(high, low)), 1e-36)
        self._all = low, high, area
        # The empty first box has a number that matches none, as it must survive being picked.
        numbers = b.broadcast_to(b.constant(np.r_[-1, 1:size], F32), area.shape)
        self._boxes = b.reshape(b.concat([corners, area, numbers], 0), (6, 1, -1, 1))
        pays = size <= max(rounds * classes, _BOXES_FOR_MANY_ROUNDS if rounds > _MANY_ROUNDS else _FEW_BOXES)
        tabulates = pays and batch * size**2 <= MAX_COMPARED_PAIRS // 2
        self._tables = self._effects(self._boxes) if tabulates else None

    def with_boxes(self, picked: Value) -> tuple[Value, Value | None]:
        """The penalties and the factors for the scores, given one box for each batch and class."""
        b = self._b
        places = b.add(picked, np.repeat(np.arange(self._batch) * self._size, picked.size // self._batch))
        if self._tables:
            penalty, decay = (each and gathering.gather(b, each, places, 0) for each in self._tables)
            assert penalty
            return penalty, decay
        return self._effects(gathering.gather(b, self._boxes, places, 2))

    def _effects(self, boxes: Value) -> tuple[Value, Value | None]:
        b, rule = self._b, self._rule
        low, high, area, number = b.split(b.reshape(boxes, (6, self._batch, -1, 1)), 0, [2, 2, 1, 1])
        lows, highs, areas = self._all
        shared = _area(b, b.relu(b.sub(b.minimum(high, highs), b.maximum(low, lows))))
        iou = b.div(shared, b.sub(b.add(area, areas), shared))
        steep = 2.0**126
        if rule.overlap.is_constant:
            margin = b.linear(iou, -steep, steep * float(np.clip(rule.overlap.data.item(), -1, 2)))
        else:
            margin = b.linear(b.sub(b.reshape(rule.overlap, ()), iou), steep)
        penalty = b.clamp(margin, _OVERLAPPED, 0)
        if not rule.repeats_empty_boxes:
            apart = b.squared_difference(number, np.arange(self._size))
            penalty = b.minimum(penalty, b.linear(apart, -_PICKED, _PICKED))
        decay = b.exp(b.linear(b.square(iou), -0.5 / rule.sigma)) if rule.sigma else None
        return b.reshape(penalty, (-1, self._size)), decay and b.reshape(decay, (-1, self._size))


def _area(b: Builder, sides: Value) -> Value:
    return reductions.reduce(b, sides, ReduceOperation.Prod, [0])
