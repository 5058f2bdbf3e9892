"""Judges the list that TfLite's detection post-processing gives, where a tie between scores may fall either way."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armnnc.network.tensor import Array
from armnnc.verification.judges.decisions import Decision
from armnnc.verification.judges.suppression import Suppression, SuppressionRules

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
    most_per_class: int | None = None


def _rows(outputs: Sequence[Array]) -> Array:
    boxes, classes, scores, count = outputs
    return np.column_stack([boxes.reshape(-1, 4), classes.ravel(), scores.ravel()])[: int(count.item())]


def _suppression_problem(rows: Array, candidates: Candidates, margin: float, tie: float) -> str:
    boxes, scores = candidates.boxes, candidates.scores
    # Here a score at the threshold passes.
    threshold = float(np.nextafter(candidates.score_threshold, -np.inf))
    rules = SuppressionRules(
        threshold, candidates.overlap_threshold, tie, _OVERLAP_MARGIN, most_per_class=candidates.most_per_class
    )
    suppression = Suppression(boxes, scores, rules)
    for position, row in enumerate(rows):
        label = int(row[_CLASS]) if row[_CLASS] in range(scores.shape[1]) else None
        close = (np.abs(boxes - row[:4]) <= margin * np.maximum(1, np.abs(boxes))).all(1)
        if label is not None:
            close &= np.abs(scores[:, label] - row[_SCORE]) <= margin * max(1, abs(row[_SCORE]))
        if label is None or not close.any():
            return f"detection {position} is none of the source's candidates"
        if not (left := np.flatnonzero(close & suppression.left(label))).size:
            return f"detection {position} is one that the source suppresses"
        if not suppression.is_among_the_best(left[0], label):
            return f"detection {position} takes the place of a better one"
        suppression.take(left[0], label)
    if len(rows) > candidates.most or (len(rows) < candidates.most and suppression.has_more()):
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


def candidates_of(decision: Decision) -> Candidates:
    from flatbuffers import flexbuffers

    stated = flexbuffers.GetRoot(decision.node.raw.custom_options).AsMap
    options = {key.AsKey: stated[key.AsKey] for key in stated.Keys}
    encoded, scores, anchors = (decision.real(key).astype(np.float64) for key in decision.node.reads)
    shifts = encoded[0, :, :4] / [options[f"{name}_scale"].AsFloat for name in "yxhw"]
    centres, halves = anchors[:, :2] + shifts[:, :2] * anchors[:, 2:], np.exp(shifts[:, 2:]) * anchors[:, 2:] / 2
    per_class = options["detections_per_class"].AsInt if "detections_per_class" in options else 100
    return Candidates(
        np.hstack([centres - halves, centres + halves]),
        scores[0, :, -options["num_classes"].AsInt :],
        float(np.float32(options["nms_score_threshold"].AsFloat)),
        options["nms_iou_threshold"].AsFloat,
        options["max_detections"].AsInt,
        per_class if "use_regular_nms" in options and options["use_regular_nms"].AsBool else None,
    )


def judge_post_processing(decision: Decision) -> str:
    want, got = ([side[key] for key in decision.node.writes] for side in (decision.source, decision.got))
    tie = 2 * decision.doubt(decision.node.reads[1])
    return judge_detections(want, got, candidates_of(decision), decision.margin, tie)
