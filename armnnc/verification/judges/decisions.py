"""Source nodes that decide something, so that a tie may fall either way. Each has a rule of its own in `RULES`."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from armnnc.network.tensor import Array
from armnnc.parsers.source import Graph, Node
from armnnc.verification.judges.closeness import Tolerance
from armnnc.verification.judges.detections import Candidates, judge_detections
from armnnc.verification.judges.figures import Gap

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
        return tolerance.margin(steps.scale if steps else None) + tolerance.rtol * Gap(real, real).peak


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


def _position(sign: int) -> Callable[[Decision], str]:
    def rule(decision: Decision) -> str:
        scores, key = decision.node.reads[0], decision.node.writes[0]
        got, want = decision.got[key], decision.source[key]
        tied = only_near_ties(got, want, decision.real(scores), sign, 2 * decision.doubt(scores))
        return "" if tied else f"{np.count_nonzero(got != want)} positions differ, and not only among ties"

    return rule


def _comparison(decision: Decision) -> str:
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


def _detections(decision: Decision) -> str:
    want, got = ([side[key] for key in decision.node.writes] for side in (decision.source, decision.got))
    tie = 2 * decision.doubt(decision.node.reads[1])
    return judge_detections(want, got, candidates_of(decision), decision.margin, tie)


_COMPARISONS = (
    *("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
)
# By operator: gives the problem with the node's results, or nothing. It is asked only if they differ.
RULES: dict[str, Callable[[Decision], str]] = {
    **dict.fromkeys(("ARG_MAX", "ArgMax"), _position(1)),
    **dict.fromkeys(("ARG_MIN", "ArgMin"), _position(-1)),
    **dict.fromkeys(_COMPARISONS, _comparison),
    "TFLite_Detection_PostProcess": _detections,
}
