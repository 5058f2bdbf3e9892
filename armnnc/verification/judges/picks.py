"""Judges the boxes that a non-maximum suppression picks. Equal scores may come in either order, and change the rest."""

from collections.abc import Sequence

import numpy as np

from armnnc.network.tensor import Array
from armnnc.verification.judges.decisions import Decision
from armnnc.verification.judges.suppression import Suppression, SuppressionRules


def rules_of(decision: Decision) -> SuppressionRules:
    def setting(position: int, default: float) -> float:
        key = decision.node.inputs[position] if position < len(decision.node.inputs) else None
        return float(decision.source[key].item()) if key else default

    tie = 2 * decision.doubt(decision.node.reads[1])
    return SuppressionRules(setting(4, -np.inf), setting(3, 0), tie, decision.margin, sigma=setting(5, 0))


def _corners(decision: Decision, boxes: Array) -> Array:
    first, second = boxes[:, :2], boxes[:, 2:]
    if decision.graph.attributes(decision.node).get("center_point_box"):
        return np.hstack([first - second / 2, first + second / 2])
    return np.hstack([np.minimum(first, second), np.maximum(first, second)])


def _picks_problem(
    suppression: Suppression, picks: Sequence[int], margin: float, *, is_complete: bool, scores: Array | None = None
) -> str:
    """For one class. `scores` are those that the file gives its picks."""
    for turn, pick in enumerate(picks):
        if pick not in range(len(suppression.scores)) or not suppression.left(0)[pick]:
            return f"pick {turn} is a box that the source drops"
        if not suppression.is_among_the_best(pick, 0):
            return f"pick {turn} takes the place of a better box"
        if scores is not None and not np.isclose(scores[turn], suppression.scores[pick, 0], margin, suppression.tie):
            return f"pick {turn} has another score than its box"
        suppression.take(pick, 0)
    if is_complete and suppression.has_more():
        return f"it stops after {len(picks)} boxes, where the source has more"
    return ""


def judge_onnx_picks(decision: Decision) -> str:
    """The file holds as many rows as the model reads, and -1 in those that are left over."""
    node = decision.node
    boxes, scores = (decision.real(key) for key in node.reads[:2])
    most, held = decision.source[node.reads[2]].item(), decision.got[node.writes[0]].reshape(-1, 3)
    rows = held[: np.count_nonzero(held[:, 2] >= 0)]
    groups = rows[:, 0] * scores.shape[1] + rows[:, 1]
    is_in_range = ((rows[:, :2] >= 0) & (rows[:, :2] < scores.shape[:2])).all() and (rows == rows.round()).all()
    if (held[len(rows) :] != -1).any() or not is_in_range or (np.diff(groups) < 0).any():
        return "the picks are not listed by batch and class"
    rules = rules_of(decision)
    for group, (batch, label) in enumerate(np.ndindex(scores.shape[:2])):
        picks = rows[groups == group, 2].astype(int).tolist()
        is_cut_off = len(rows) == len(held) and group >= groups[-1]
        if len(picks) > most:
            return f"it picks {len(picks)} boxes of a class, where the source allows {most}"
        suppression = Suppression(_corners(decision, boxes[batch]), scores[batch, label, :, None], rules)
        is_complete = len(picks) < most and not is_cut_off
        if problem := _picks_problem(suppression, picks, decision.margin, is_complete=is_complete):
            return problem
    return ""


def judge_tflite_picks(decision: Decision) -> str:
    node, got = decision.node, decision.got
    places, *scores, count = node.writes
    if places not in got:
        return "the results differ, and without the picks it cannot be told whether only by ties"
    picks, found = got[places].astype(int).tolist(), int((got if count in got else decision.source)[count].item())
    held = got.get(scores[0]) if scores else None
    if found not in range(len(picks) + 1) or any(picks[found:]) or (held is not None and held[found:].any()):
        return "the count does not fit the picks"
    boxes, given_scores = (decision.real(key) for key in node.reads[:2])
    suppression = Suppression(_corners(decision, boxes), given_scores.reshape(-1, 1), rules_of(decision))
    return _picks_problem(suppression, picks[:found], decision.margin, is_complete=found < len(picks), scores=held)
