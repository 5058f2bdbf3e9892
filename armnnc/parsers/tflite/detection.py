"""The post-processing of SSD detectors."""

from flatbuffers import flexbuffers

from armnnc.builder import Builder
from armnnc.errors import UnsupportedModelError
from armnnc.network import DetectionPostProcessDescriptor, Value
from armnnc.network.graph import infer_outputs
from armnnc.parsers.registry import known
from armnnc.parsers.tflite.context import Context, tflite_op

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


@tflite_op(
    "TFLite_Detection_PostProcess", limits="CpuRef only; constant anchors; one class a box unless NMS is regular"
)
def detection_post_process(
    b: Builder, boxes: Value, scores: Value, anchors: Value, *, node: Context
) -> tuple[Value, ...]:
    stated = flexbuffers.GetRoot(node.node.raw.custom_options).AsMap
    options = {key.AsKey: None for key in stated.Keys}
    # Keys with an underscore, and these two, are left over from TensorFlow's graph.
    if unknown := [key for key in options if key not in (*_FIELDS, "T", "Tout") and not key.startswith("_")]:
        raise UnsupportedModelError(f"the option {', '.join(unknown)} is not supported")
    fields = {"detections_per_class": 100} | {
        field: stated[key].Value for key, field in _FIELDS.items() if key in options
    }
    layer = DetectionPostProcessDescriptor(**fields, anchors=b.constant(known(anchors, "anchors")).constant)  # type: ignore[arg-type]
    if min(layer.max_classes_per_detection, layer.num_classes) > 1 and not layer.use_regular_nms:
        raise UnsupportedModelError("Arm NN's fast suppression is wrong for several classes per detection")
    # Arm NN expects exactly four numbers for a box, and a background class.
    inputs = [b.slice(boxes, -1, 0, 4), b.pad_axis(scores, -1, layer.num_classes + 1 - scores.shape[-1], 0)]
    return b.append(layer, inputs, infer_outputs(layer, inputs))
