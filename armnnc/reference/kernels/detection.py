"""Box decoding and non-maximum suppression."""

import numpy as np

from armnnc.network import DetectionPostProcessDescriptor
from armnnc.network.tensor import Array
from armnnc.reference.numbers import decode
from armnnc.reference.registry import kernel


def _corners(layer: DetectionPostProcessDescriptor, encoded: Array) -> Array:
    assert layer.anchors
    anchors = decode(layer.anchors.info, layer.anchors.data).reshape(-1, 4)
    scaled = encoded / np.array([layer.scale_y, layer.scale_x, layer.scale_h, layer.scale_w], np.float32)
    centres = scaled[:, :2] * anchors[:, 2:] + anchors[:, :2]
    halves = 0.5 * np.exp(scaled[:, 2:]) * anchors[:, 2:]
    return np.hstack([centres - halves, centres + halves])


def _suppress(layer: DetectionPostProcessDescriptor, boxes: Array, scores: Array, most: int) -> list[int]:
    """The best boxes that overlap no better one."""
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    waiting = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= layer.nms_score_threshold)]
    kept: list[int] = []
    while waiting.size and len(kept) < most:
        best, waiting = waiting[0], waiting[1:]
        kept.append(int(best))
        sides = np.minimum(boxes[best, 2:], boxes[waiting, 2:]) - np.maximum(boxes[best, :2], boxes[waiting, :2])
        shared = sides.clip(0).prod(axis=1)
        waiting = waiting[~(shared / (areas[best] + areas[waiting] - shared) > layer.nms_iou_threshold)]
    return kept


@kernel(DetectionPostProcessDescriptor)
def detect(layer: DetectionPostProcessDescriptor, encoded: Array, with_background: Array) -> tuple[Array, ...]:
    boxes = _corners(layer, encoded[0])
    scores = with_background[0, :, 1:]
    if layer.use_regular_nms:
        found = [
            (box, label)
            for label in range(layer.num_classes)
            for box in _suppress(layer, boxes, scores[:, label], layer.detections_per_class)
        ]
        found = sorted(found, key=lambda pair: -scores[pair])[: layer.max_detections]
    else:
        # With several classes for each box, CpuRef indexes this list by box number all the same.
        ranked = np.argsort(-scores, axis=1, kind="stable")[:, : layer.max_classes_per_detection]
        listed = [(box, int(label)) for box, labels in enumerate(ranked) for label in labels][: len(boxes)]
        best = np.array([scores[pair] for pair in listed])
        found = [listed[index] for index in _suppress(layer, boxes, best, layer.max_detections)]

    room = layer.max_detections * layer.max_classes_per_detection
    table = np.zeros((1, room, 6), np.float32)
    for row, (box, label) in enumerate(found):
        table[0, row] = *boxes[box], label, scores[box, label]
    return table[..., :4], table[..., 4], table[..., 5], np.array([len(found)], np.float32)
