"""Outputs that are decisions, where a tie may fall either way: ArgMax positions and detections."""

from collections.abc import Sequence

import numpy as np

from armnnc.network.tensor import Array

ARG_OPERATORS = {"ARG_MAX": 1, "ArgMax": 1, "ARG_MIN": -1, "ArgMin": -1}
DETECTION = "TFLite_Detection_PostProcess"


def only_near_ties(got: Array, want: Array, scores: Array, sign: int, margin: float) -> bool:
    """Whether each position in `got` scores within `margin` of the source's own choice."""
    scores = sign * scores.astype(np.float64)
    for axis, size in enumerate(scores.shape):
        if scores.size == size * want.size and min(got.min(), want.min()) >= 0 and max(got.max(), want.max()) < size:
            best = scores.max(axis, keepdims=True)
            ours, theirs = (
                np.take_along_axis(scores, side.astype(np.intp).reshape(best.shape), axis) for side in (got, want)
            )
            if np.array_equal(theirs, best):
                return bool((ours >= best - margin).all())
    return False


def _rows(outputs: Sequence[Array]) -> Array:
    boxes, classes, scores, count = outputs
    return np.column_stack([boxes.reshape(-1, 4), classes.ravel(), scores.ravel()])[: max(int(count.item()), 0)]


def same_detections(
    got: Sequence[Array], want: Sequence[Array], candidates: Array, margin: float, share: float
) -> bool:
    """As sets. `candidates` are the real scores before suppression; among equal ones, either may survive.

    `share` of the detections may go unmatched besides.
    """
    ours, theirs = _rows(got), _rows(want)
    close = (np.abs(ours[:, None] - theirs[None]) <= margin * np.maximum(1, np.abs(theirs[None]))).all(-1)
    close &= ours[:, None, 4] == theirs[None, :, 4]
    unmatched = np.concatenate([ours[~close.any(1), 5], theirs[~close.any(0), 5]])
    tied = [score for score in unmatched if np.count_nonzero(np.abs(candidates - score) <= 1e-6) > 1]
    # A tie that falls the other way can also push one detection in or out at the end of the list.
    unexplained = len(unmatched) - 2 * len(tied)
    return bool(unexplained <= share * (len(ours) + len(theirs)))
