"""Control flow and detection."""

import numpy as np
from flatbuffers import flexbuffers

from tests.cases.tflite.rows import B, F, N, case, graph
from tools.tflite_maker import Spec


def branch(m, operator):
    index, body = m.subgraph()
    body.output(body.op(operator, body.input(F(2, 3)), out=F(2, 3)))
    return index


for condition in (B(1), [False]):

    @graph("IF")
    def _(m, condition=condition):
        given = m.input(condition) if isinstance(condition, Spec) else condition
        branches = {"then_subgraph_index": branch(m, "TANH"), "else_subgraph_index": branch(m, "EXP")}
        return m.op("IF", given, m.input(F(2, 3)), out=F(2, 3), **branches)


@graph("WHILE")
def _(m):
    test_index, test = m.subgraph()
    test.output(test.op("LESS", test.input(N()), 3, out=B()))
    test.input(F(4))
    body_index, body = m.subgraph()
    body.output(body.op("ADD", body.input(N()), 1), body.op("SIN", body.input(F(4)), out=F(4)))
    return m.op(
        "WHILE", 0, m.input(F(4)), out=[N(), F(4)], cond_subgraph_index=test_index, body_subgraph_index=body_index
    )[1]


@graph("STABLEHLO_COMPOSITE")
def _(m):
    return m.op(
        "STABLEHLO_COMPOSITE",
        m.input(F(2, 3)),
        out=F(2, 3),
        name="my.tanh",
        composite_attributes=list(flexbuffers.Dumps({})),
        decomposition_subgraph_index=branch(m, "TANH"),
    )


def detection_options(**changes):
    counts = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2}
    scales = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    return bytes(flexbuffers.Dumps(counts | scales | {"nms_score_threshold": 0.01, "nms_iou_threshold": 0.4} | changes))


ANCHORS = np.array([[y, x, 0.5, 0.5] for y in (0.2, 0.5, 0.8) for x in (0.3, 0.7)], np.float32)
for classes, changes in ((3, {}), (2, {}), (3, {"use_regular_nms": True, "detections_per_class": 2})):
    outputs = [F(), F(), F(), F()]
    case(
        "TFLite_Detection_PostProcess",
        F(1, 6, 4),
        F(1, 6, classes),
        ANCHORS,
        out=outputs,
        custom=detection_options(**changes),
        values=(None, (0, 1)),
    )
