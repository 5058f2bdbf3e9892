"""The post-processing of SSD detectors."""

import math
import struct

import numpy as np

from armnnc.builder import Builder, gathering, reductions, sorting, suppression
from armnnc.builder.emitter import F32
from armnnc.errors import InvalidModelError, UnsupportedModelError
from armnnc.network import DetectionPostProcessDescriptor, ReduceOperation, Value
from armnnc.network.graph import infer_outputs
from armnnc.network.shapes import require
from armnnc.parsers.registry import known
from armnnc.parsers.selection import Selection
from armnnc.parsers.source import Node
from armnnc.parsers.tflite.context import Context, tflite_op
from armnnc.parsers.traits import OpTrait
from armnnc.platforms import ACCELERATED

_FIELDS = {
    "max_detections": "max_detections",
    "max_classes_per_detection": "max_classes_per_detection",
    "detections_per_class": "detections_per_class",
    "use_regular_nms": "use_regular_nms",
    "nms_score_threshold": "nms_score_threshold",
    "nms_iou_threshold": "nms_iou_threshold",
    "num_classes": "num_classes",
    "y_scale": "scale_y",
    "x_scale": "scale_x",
    "h_scale": "scale_h",
    "w_scale": "scale_w",
}
_COUNTS = ("max_detections", "max_classes_per_detection", "detections_per_class", "num_classes")


def _fields(node: Node) -> dict[str, float]:
    from flatbuffers import flexbuffers

    try:
        stated = flexbuffers.GetRoot(node.raw.custom_options).AsMap
        keys = [key.AsKey for key in stated.Keys]
        fields = {field: stated[key].Value for key, field in _FIELDS.items() if key in keys}
    except (ValueError, TypeError, LookupError, RecursionError, struct.error) as error:
        raise InvalidModelError(f"the model is damaged: the options of {node.location} are unreadable") from error
    # Keys with an underscore, and these two, are left over from TensorFlow's graph.
    if unknown := [key for key in keys if key not in (*_FIELDS, "T", "Tout") and not key.startswith("_")]:
        raise UnsupportedModelError(f"the option {', '.join(unknown)} is not supported")
    for field, value in fields.items():
        is_number = isinstance(value, int) or (isinstance(value, float) and field not in _COUNTS)
        fits = is_number and (0 <= value < 2**20 if field in _COUNTS else not math.isnan(value))
        require(fits, f"its option {field} is {value!r:.40}")
    return fields


@tflite_op(
    "TFLite_Detection_PostProcess",
    traits=OpTrait.SUPPRESSES,
    ranks=(3, 3, 2),
    limits="constant anchors; a layer for CpuRef only, unless --backend names another",
)
def detection_post_process(
    b: Builder, boxes: Value, scores: Value, anchors: Value, *, node: Context
) -> tuple[Value, ...]:
    require(boxes.data_type is scores.data_type is anchors.data_type is F32, "its inputs must be floats or quantised")
    fields = {"detections_per_class": 100} | _fields(node.node)
    layer = DetectionPostProcessDescriptor(**fields, anchors=b.constant(known(anchors, "anchors")).constant)  # type: ignore[arg-type]
    conversion = node.scope.conversion
    # Arm NN's fast suppression is wrong for several classes per detection.
    is_wrong = min(layer.max_classes_per_detection, layer.num_classes) > 1 and not layer.use_regular_nms
    if is_wrong or conversion.backend in ACCELERATED:
        return _in_plain_layers(b, layer, boxes, scores, anchors, conversion.selection)
    # Arm NN expects exactly four numbers for a box, and a background class.
    inputs = [b.slice(boxes, -1, 0, 4), b.pad_axis(scores, -1, layer.num_classes + 1 - scores.shape[-1], 0)]
    return b.append(layer, inputs, infer_outputs(layer, inputs))


def _in_plain_layers(
    b: Builder,
    layer: DetectionPostProcessDescriptor,
    encoded: Value,
    scores: Value,
    anchors: Value,
    selection: Selection,
) -> tuple[Value, ...]:
    count = anchors.shape[0]
    require(
        anchors.shape == (count, 4) and encoded.shape[:-1] == scores.shape[:-1] == (1, count) and encoded.shape[2] >= 4,
        "it takes a box and scores for each anchor",
    )
    require(0 <= scores.shape[2] - layer.num_classes <= 1, f"the scores are not for {layer.num_classes} classes")
    require(
        min(layer.max_detections, layer.max_classes_per_detection, layer.detections_per_class, layer.num_classes) > 0,
        "the numbers of detections and classes must be positive",
    )
    low, high = _corners(b, layer, encoded, anchors)
    scores = b.slice(scores, 2, -layer.num_classes)
    # A score that equals the threshold passes. Devices may flush the number just below 0 to 0.
    below = np.nextafter(np.float32(layer.nms_score_threshold or -1e-37), np.float32(-np.inf))
    rule = suppression.Criteria(b.constant(layer.nms_iou_threshold), b.constant(below))
    if layer.use_regular_nms:
        rounds = min(layer.detections_per_class, layer.max_detections, count)
        picks = selection.suppress(low, high, b.move_axis(scores, 2, 1), rule, rounds)
        boxes, labels, best, found = _best_of_all_classes(b, picks, layer.max_detections)
    else:
        peaks = reductions.reduce(b, scores, ReduceOperation.Max, [2])
        picks = selection.suppress(low, high, b.reshape(peaks, (1, 1, -1)), rule, min(layer.max_detections, count))
        boxes, found = (b.reshape(each, (-1, 1)) for each in (picks.boxes, picks.found))
        rows = gathering.gather(b, b.pick(scores, 0, 0), b.reshape(boxes, [-1]), 0)
        best, labels = sorting.top_k(b, rows, min(layer.max_classes_per_detection, layer.num_classes), 1)
    corners = b.broadcast_to(gathering.gather(b, b.pick(b.concat([low, high], 2), 0, 0), boxes, 0), (*best.shape, 4))
    table = b.concat([corners, b.expand_dims(b.cast(labels, F32), 2), b.expand_dims(best, 2)], 2)
    table = b.mul(table, b.expand_dims(found, 2))
    if not layer.use_regular_nms:
        table = b.pad_axis(table, 1, 0, layer.max_classes_per_detection - table.shape[1])
    room = layer.max_detections * layer.max_classes_per_detection
    table = b.pad_axis(b.reshape(table, (1, -1, 6)), 1, 0, room - table.size // 6)
    total = b.reshape(reductions.sum_over(b, found, [0]), [1])
    return b.slice(table, 2, 0, 4), b.pick(table, 2, 4), b.pick(table, 2, 5), total


def _corners(b: Builder, layer: DetectionPostProcessDescriptor, encoded: Value, anchors: Value) -> tuple[Value, Value]:
    places, sides = b.split(anchors, 1, 2)
    shifts = b.div(b.slice(encoded, 2, 0, 2), np.array([layer.scale_y, layer.scale_x]))
    growth = b.div(b.slice(encoded, 2, 2, 4), np.array([layer.scale_h, layer.scale_w]))
    centres, halves = b.add(b.mul(shifts, sides), places), b.linear(b.mul(b.exp(growth), sides), 0.5)
    return b.sub(centres, halves), b.add(centres, halves)


def _best_of_all_classes(b: Builder, picks: suppression.Picks, most: int) -> tuple[Value, Value, Value, Value]:
    """Columns of boxes, classes, scores, and 1 for a detection that is one."""
    boxes, found, scores = (b.reshape(each, [-1]) for each in picks)
    keys = b.add(scores, b.linear(found, 2.0**100, -(2.0**100)))
    order = b.reshape(sorting.best_first(b, b.expand_dims(keys, 0), min(most, keys.size)), (-1, 1))
    labels = b.constant(np.indices(picks.boxes.shape)[1].ravel(), F32)
    boxes, labels, scores, found = (gathering.gather(b, each, order, 0) for each in (boxes, labels, scores, found))
    return boxes, labels, scores, found
