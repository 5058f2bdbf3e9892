"""Source nodes that decide something, so that a tie may fall either way. Each rule gives a problem, or nothing."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from armnnc.network.tensor import Array
from armnnc.parsers.source import Graph, Node
from armnnc.parsers.traits import OpTrait
from armnnc.verification.judges.closeness import Tolerance
from armnnc.verification.judges.figures import peak_of

# TfLite rounds quantised operands to multiples of 1/256, in two steps, before it compares them.
_COMPARISON_RESOLUTION = 1.5 / 256


class Decision(NamedTuple):
    """One node on one sample. All tensors are in the source's layout, by their keys."""

    graph: Graph
    node: Node
    source: Mapping[str, Array]  # its operands and results
    got: Mapping[str, Array]  # the file's results
    # How far the file's own copy of each operand may be from the source's. An operand that is fed is exact.
    tolerances: Mapping[str, Tolerance]
    # How far a float result may be from the source's, as a share of its size.
    margin: float

    def real(self, key: str) -> Array:
        steps, stored = self.graph.quantization(key), self.source[key]
        return (stored.astype(np.float32) - steps.offset) * np.float32(steps.scale) if steps else stored

    def doubt(self, key: str) -> float:
        """The operand's tolerance, in the units of `real`."""
        tolerance, steps, real = self.tolerances[key], self.graph.quantization(key), self.real(key)
        return tolerance.margin(steps.scale if steps else None) + tolerance.rtol * peak_of(real)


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


def judge_position(decision: Decision) -> str:
    scores, key = decision.node.reads[0], decision.node.writes[0]
    got, want = decision.got[key], decision.source[key]
    sign = 1 if OpTrait.FINDS_LARGEST in decision.node.traits else -1
    tied = only_near_ties(got, want, decision.real(scores), sign, 2 * decision.doubt(scores))
    return "" if tied else f"{np.count_nonzero(got != want)} positions differ, and not only among ties"


def judge_label(decision: Decision) -> str | None:
    """The votes of a forest often tie, and then the order in which they are added decides."""
    if len(decision.node.writes) != 2 or not decision.source.keys() >= set(decision.node.writes):
        return None
    key, scores_key = decision.node.writes
    scores, attributes = decision.source[scores_key], decision.graph.attributes(decision.node)
    labels = np.array(attributes.get("classlabels_int64s") or attributes.get("classlabels_ints") or ())
    if key not in decision.got or labels.shape != scores.shape[1:]:
        return None
    if scores_key in decision.got and not np.allclose(decision.got[scores_key], scores, 0, decision.margin):
        return "the scores differ"
    got, want = decision.got[key], decision.source[key]
    ours, theirs = (np.where(side[:, None] == labels, scores, -np.inf).max(1) for side in (got, want))
    tied = (got == want) | np.isclose(ours, theirs, rtol=decision.margin, atol=0)
    return "" if tied.all() else f"{np.count_nonzero(got != want)} labels differ, and not only among ties"


def judge_comparison(decision: Decision) -> str:
    (left, right), key = decision.node.reads, decision.node.writes[0]
    differing = decision.got[key] != decision.source[key]
    doubt = decision.doubt(left) + decision.doubt(right)
    if decision.graph.format == "tflite" and decision.graph.quantization(left):
        doubt += _COMPARISON_RESOLUTION
    try:
        distances = np.abs(decision.real(left).astype(np.float64) - decision.real(right))
        distances = np.broadcast_to(distances, differing.shape)[differing]
    except ValueError:  # ONNX's oldest opsets broadcast in another way
        distances = np.array(np.inf)
    return "" if (distances < doubt).all() else f"{np.count_nonzero(differing)} results differ"


def judge_top_k(decision: Decision) -> str:
    node, attributes = decision.node, decision.graph.attributes(decision.node)
    x, axis = decision.real(node.reads[0]).astype(np.float64), attributes.get("axis", -1)
    values, places = (key or "" for key in node.outputs)
    with np.errstate(invalid="ignore"):
        if values in decision.got:
            # Rounding cannot move the n-th largest value by more than it moves each.
            got, want = decision.got[values].astype(np.float64), decision.source[values]
            allowed = 0 if decision.graph.quantization(values) else decision.doubt(node.reads[0])
            share = decision.margin if want.dtype.kind == "f" else 0
            if not np.allclose(got, want, share, allowed):
                return "the sorted values differ"
        if places in decision.got:
            ours, theirs = (side[places].astype(np.intp) for side in (decision.got, decision.source))
            if ours.min() < 0 or ours.max() >= x.shape[axis] or not np.diff(np.sort(ours, axis), axis=axis).all():
                return "a position is out of range or repeats"
            got, want = (np.take_along_axis(x, side, axis) for side in (ours, theirs))
            if not np.allclose(got, want, rtol=0, atol=2 * decision.doubt(node.reads[0])):
                return f"{np.count_nonzero(ours != theirs)} positions differ, and not only among ties"
    return ""
