"""Judges a list of detections, where a tie between scores may fall either way."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armnnc.network.tensor import Array

# An overlap this close to the threshold may count as above it or below.
_OVERLAP_MARGIN = 1e-4
_CLASS, _SCORE = 4, 5


class Candidates(NamedTuple):
    """What the source chooses its detections from, and by which rules."""

    boxes: Array  # [box, corner], decoded
    scores: Array  # [box, class]
    score_threshold: float
    overlap_threshold: float
    most: int
    # With a number, each class is suppressed by itself. With None, a box counts for its best class alone.
    most_per_class: int | None = None


def _rows(outputs: Sequence[Array]) -> Array:
    boxes, classes, scores, count = outputs
    return np.column_stack([boxes.reshape(-1, 4), classes.ravel(), scores.ravel()])[: int(count.item())]


def overlaps_of(box: Array, others: Array) -> Array:
    """Intersection over union."""
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1)
    return np.asarray(np.divide(shared, areas - shared, out=np.zeros_like(shared), where=areas > shared))


def _suppression_problem(rows: Array, candidates: Candidates, margin: float, tie: float) -> str:
    """Replays greedy suppression. At each turn, any of the best candidates that are left may be taken."""
    boxes, scores, by_class = candidates.boxes, candidates.scores, candidates.most_per_class is not None
    listed = scores >= candidates.score_threshold - tie
    if not by_class:
        listed &= scores >= scores.max(1, keepdims=True) - tie
    # Candidates that may still be taken, and those that surely must be if no better one is left.
    may, must = listed, listed & (scores >= candidates.score_threshold + tie)
    for position, row in enumerate(rows):
        label = int(row[_CLASS]) if row[_CLASS] in range(scores.shape[1]) else None
        close = (np.abs(boxes - row[:4]) <= margin * np.maximum(1, np.abs(boxes))).all(1)
        if label is not None:
            close &= np.abs(scores[:, label] - row[_SCORE]) <= margin * max(1, abs(row[_SCORE]))
        if label is None or not close.any():
            return f"detection {position} is none of the source's candidates"
        if not (left := np.flatnonzero(close & may[:, label])).size:
            return f"detection {position} is one that the source suppresses"
        if scores[must].max(initial=-np.inf) > scores[left[0], label] + tie:
            return f"detection {position} takes the place of a better one"
        overlaps, rivals = overlaps_of(boxes[left[0]], boxes), label if by_class else slice(None)
        overlaps[left[0]] = np.inf
        may[overlaps > candidates.overlap_threshold + _OVERLAP_MARGIN, rivals] = False
        must[overlaps > candidates.overlap_threshold - _OVERLAP_MARGIN, rivals] = False
        if np.count_nonzero(rows[: position + 1, _CLASS] == label) == candidates.most_per_class:
            may[:, label] = must[:, label] = False
    if len(rows) > candidates.most or (len(rows) < candidates.most and must.any()):
        return "the counts differ"
    return ""


def judge_detections(
    want: Sequence[Array], got: Sequence[Array], candidates: Candidates, margin: float, tie: float = 0.0
) -> str:
    """Each side is boxes, classes, scores and their count. Gives the problem, or nothing.

    A box or score may be off by `margin`. Scores within `tie` of each other count as equal.
    """
    count, theirs = got[3].item(), _rows(want)
    counts = f"the file has {count:g} detections, the source {len(theirs)}"
    if count not in range(got[2].size + 1):
        return counts
    ours = _rows(got)
    if ours.shape == theirs.shape and (np.abs(ours - theirs) <= margin * np.maximum(1, np.abs(theirs)))[:, :4].all():
        same_classes = np.array_equal(ours[:, _CLASS], theirs[:, _CLASS])
        if same_classes and np.allclose(ours[:, _SCORE], theirs[:, _SCORE], margin, margin):
            return ""
    problem = _suppression_problem(ours, candidates, margin, tie)
    return counts if problem and len(ours) != len(theirs) else problem
