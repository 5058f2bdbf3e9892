"""Rules for sorting and suppression, where equal scores may come in either order and change all that follows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from armnnc.network.tensor import Array
from armnnc.verification.judges.decisions import Decision, candidates_of
from armnnc.verification.judges.detections import overlaps_of

_DETECTION = "TFLite_Detection_PostProcess"
_SUPPRESSIONS = ("NonMaxSuppression", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", _DETECTION)


def _top_k(decision: Decision) -> str:
    node, attributes = decision.node, decision.graph.attributes(decision.node)
    x, axis = decision.real(node.reads[0]).astype(np.float64), attributes.get("axis", -1)
    values, places = (key or "" for key in node.outputs)
    with np.errstate(invalid="ignore"):
        if values in decision.got:
            # Rounding cannot move the n-th largest value by more than it moves each.
            got, want = decision.got[values].astype(np.float64), decision.source[values]
            allowed = 0 if decision.graph.quantization(values) else decision.doubt(node.reads[0])
            if not np.allclose(got, want, decision.margin, allowed):
                return "the sorted values differ"
        if places in decision.got:
            ours, theirs = (side[places].astype(np.intp) for side in (decision.got, decision.source))
            if ours.min() < 0 or ours.max() >= x.shape[axis] or not np.diff(np.sort(ours, axis), axis=axis).all():
                return "a position is out of range or repeats"
            got, want = (np.take_along_axis(x, side, axis) for side in (ours, theirs))
            if not np.allclose(got, want, rtol=0, atol=2 * decision.doubt(node.reads[0])):
                return f"{np.count_nonzero(ours != theirs)} positions differ, and not only among ties"
    return ""


class _Contest(NamedTuple):
    """One image's boxes and their scores in one class. Scores within `tie` are equal, as are IoUs within `margin`."""

    boxes: Array
    scores: Array
    overlap: float
    threshold: float
    sigma: float
    tie: float
    margin: float

    def problem(self, picks: Sequence[int], *, is_complete: bool, scores: Array | None = None) -> str:
        """Replays greedy suppression. At each turn, any of the best boxes that are left may be picked."""
        decayed = ranking = self.scores.astype(np.float64)
        may, must = np.ones(len(ranking), bool), np.ones(len(ranking), bool)
        for turn, pick in enumerate(picks):
            tie = self.tie + (self.margin * abs(ranking).max() if self.sigma else 0)
            if pick not in range(len(may)) or not may[pick] or not ranking[pick] > self.threshold - tie:
                return f"pick {turn} is a box that the source drops"
            if ranking[must].max(initial=-np.inf) > ranking[pick] + tie:
                return f"pick {turn} takes the place of a better box"
            if scores is not None and not np.isclose(scores[turn], decayed[pick], self.margin, tie):
                return f"pick {turn} has another score than its box"
            overlaps = overlaps_of(self.boxes[pick], self.boxes)
            if self.sigma:
                decayed = decayed * np.exp(-0.5 * overlaps**2 / self.sigma)
                ranking = np.minimum(ranking, decayed)
            overlaps[pick] = np.inf
            may &= overlaps <= self.overlap + self.margin
            must &= overlaps <= self.overlap - self.margin if self.overlap else overlaps == 0
        missing = is_complete and (ranking[must] > self.threshold + self.tie).any()
        return f"it stops after {len(picks)} boxes, where the source has more" if missing else ""


def _contest(decision: Decision, boxes: Array, scores: Array) -> _Contest:
    def setting(position: int, default: float) -> float:
        key = decision.node.inputs[position] if position < len(decision.node.inputs) else None
        return float(decision.source[key].item()) if key else default

    if decision.graph.attributes(decision.node).get("center_point_box"):
        corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    else:
        corners = np.hstack([np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])])
    tie = 2 * decision.doubt(decision.node.reads[1]) if scores.size else 0
    return _Contest(corners, scores, setting(3, 0), setting(4, -np.inf), setting(5, 0), tie, decision.margin)


def _onnx_suppression(decision: Decision) -> str:
    """The file holds as many rows as the model reads, and -1 in those that are left over."""
    node = decision.node
    boxes, scores = (decision.real(key) for key in node.reads[:2])
    most, held = decision.source[node.reads[2]].item(), decision.got[node.writes[0]].reshape(-1, 3)
    rows = held[: np.count_nonzero(held[:, 2] >= 0)]
    groups = rows[:, 0] * scores.shape[1] + rows[:, 1]
    is_in_range = ((rows[:, :2] >= 0) & (rows[:, :2] < scores.shape[:2])).all() and (rows == rows.round()).all()
    if (held[len(rows) :] != -1).any() or not is_in_range or (np.diff(groups) < 0).any():
        return "the picks are not listed by batch and class"
    for group, (batch, label) in enumerate(np.ndindex(scores.shape[:2])):
        picks = rows[groups == group, 2].astype(int).tolist()
        is_cut_off = len(rows) == len(held) and group >= groups[-1]
        contest = _contest(decision, boxes[batch], scores[batch, label])
        if len(picks) > most:
            return f"it picks {len(picks)} boxes of a class, where the source allows {most}"
        if problem := contest.problem(picks, is_complete=len(picks) < most and not is_cut_off):
            return problem
    return ""


def _tflite_suppression(decision: Decision) -> str:
    node, got = decision.node, decision.got
    places, *scores, count = node.writes
    if places not in got:
        return "the results differ, and without the picks it cannot be told whether only by ties"
    picks, found = got[places].astype(int).tolist(), int((got if count in got else decision.source)[count].item())
    held = got.get(scores[0]) if scores else None
    if found not in range(len(picks) + 1) or any(picks[found:]) or (held is not None and held[found:].any()):
        return "the count does not fit the picks"
    contest = _contest(decision, *(decision.real(key) for key in node.reads[:2]))
    return contest.problem(picks[:found], is_complete=found < len(picks), scores=held)


# These judge whichever of a node's results the file holds.
RULES: dict[str, Callable[[Decision], str]] = {
    **dict.fromkeys(("TopK", "TOPK_V2"), _top_k),
    "NonMaxSuppression": _onnx_suppression,
    **dict.fromkeys(("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5"), _tflite_suppression),
}


def exceeded_bound(decision: Decision, bound: int | None) -> str:
    """Says so if more boxes pass a suppression's score threshold than the file looks at."""
    node = decision.node
    if bound is None or node.operator not in _SUPPRESSIONS:
        return ""
    scores = decision.real(node.reads[1])
    if node.operator == _DETECTION:
        candidates = candidates_of(decision)
        passing = np.count_nonzero(candidates.scores.max(1) >= candidates.score_threshold)
    else:
        threshold = _contest(decision, np.empty((0, 4)), np.empty(0)).threshold
        passing = (np.array(scores, ndmin=3) > threshold).any(1).sum(1).max()
    if passing <= bound:
        return ""
    return f"; {passing:,} boxes pass the score threshold and the file looks at {bound:,}: raise --max-candidates"
