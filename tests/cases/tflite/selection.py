"""Suppression, and tensors whose length depends on the data."""

import numpy as np

from tests.cases.onnx.selection import boxes_in
from tests.cases.tflite.control import ANCHORS, detection_options
from tests.cases.tflite.rows import SAME, B, F, N, case, graph, window
from tests.cases.weights import W

f32, i32 = np.float32, np.int32
BOXES = boxes_in(30) + f32([0, 0, 0.1, 0])
ONE_IS_EMPTY = f32([[0, 0, 1, 1], [2, 2, 2, 3], [4, 4, 5, 5]])

for boxes, scores, most, overlap, score in (
    (BOXES, None, 8, 0.3, -np.inf),
    (BOXES, None, 40, 0.2, 1.5),
    (BOXES, None, 4, 0.0, 0.0),
    (f32([[0, 0, 1, 2], [0, 0, 1, 1]]), None, 2, 0.5, -9),
    (ONE_IS_EMPTY, [3, 2, 1], 4, 0.5, 0),
):
    inputs = F(len(boxes), 4), F(len(boxes)), i32(most), f32(overlap), f32(score)
    case("NON_MAX_SUPPRESSION_V4", *inputs, out=[N(most), N()], values=(boxes, scores))

for overlap, score, sigma in ((0.3, 0.5, 0.0), (1.0, 0.4, 0.25), (0.5, -np.inf, 0.1)):
    inputs = F(30, 4), F(30), i32(24), f32(overlap), f32(score), f32(sigma)
    case("NON_MAX_SUPPRESSION_V5", *inputs, out=[N(24), F(24), N()], values=(BOXES, (0, 1)))


def padded(m, x, rows):
    """To that many rows of a matrix."""
    length = m.op("STRIDED_SLICE", m.op("SHAPE", x, out=N(), out_type=2), i32([0]), i32([1]), i32([1]), out=N())
    amounts = m.op("CONCATENATION", i32([0]), m.op("SUB", i32([rows]), length, out=N()), i32([0, 0]), out=N(4))
    return m.op("PADV2", x, m.op("RESHAPE", amounts, i32([2, 2]), out=N(2, 2)), f32(-1), out=F())


@graph("NON_MAX_SUPPRESSION_V4", values=(BOXES,))
def _(m):
    """As tf.image.non_max_suppression is exported: padded, and then sliced by the count."""
    boxes, scores = m.input(F(30, 4)), m.input(F(30))
    picks, count = m.op("NON_MAX_SUPPRESSION_V4", boxes, scores, i32(12), f32(0.3), f32(1.5), out=[N(12), N()])
    kept = m.op("SLICE", picks, i32([0]), m.op("RESHAPE", count, i32([1]), out=N(1)), out=N())
    return padded(m, m.op("MUL", m.op("GATHER", boxes, kept, out=F()), f32(2), out=F()), 12)


@graph("WHERE")
def _(m):
    return padded(m, m.op("CAST", m.op("WHERE", m.input(B(3, 4)), out=N(dtype="int64")), out=F()), 12)


@graph("WHERE")
def _(m):
    """As tf.boolean_mask is exported."""
    x, places = m.input(F(9, 2)), m.op("WHERE", m.input(B(9)), out=N(dtype="int64"))
    rows = m.op("GATHER", x, m.op("SQUEEZE", places, squeeze_dims=[1], out=N(dtype="int64")), out=F())
    left, right = m.op("SPLIT", i32(1), rows, num_splits=2, out=[F(), F()])
    swapped = m.op("CONCATENATION", right, left, axis=1, out=F())
    return padded(m, m.op("CONCATENATION", swapped, m.op("GATHER_ND", x, places, out=F()), out=F()), 18)


case(
    "TFLite_Detection_PostProcess",
    F(1, 6, 4),
    F(1, 6, 4),
    ANCHORS,
    out=[F(), F(), F(), F()],
    custom=detection_options(num_classes=3, max_classes_per_detection=2),
    values=(None, (0, 1)),
)


def on_rows(name, build):
    """`build` gets some of 9 rows of 4, and gives a matrix."""

    @graph(f"open-{name}", values=(None, [1, 0, 1, 1, 0, 0, 1, 1, 0]))
    def _(m):
        x, places = m.input(F(9, 4)), m.op("WHERE", m.input(B(9)), out=N(dtype="int64"))
        return padded(m, build(m, m.op("GATHER_ND", x, places, out=F())), 24)


def attention(m, rows):
    keys = m.op("FULLY_CONNECTED", rows, W(4, 4), W(4))
    return m.op("BATCH_MATMUL", m.op("SOFTMAX", m.op("BATCH_MATMUL", rows, keys, adj_y=True), beta=1.0), rows)


def convolutions(m, rows):
    image = m.op("CONV_2D", m.op("RESHAPE", rows, [1, 1, -1, 4]), W(2, 1, 3, 4), W(2), **window(dilation=1))
    image = m.op("DEPTHWISE_CONV_2D", image, W(1, 1, 2, 2), W(2), depth_multiplier=1, **window(dilation=1))
    shape = m.op("MUL", m.op("SHAPE", image, out=N(4), out_type=2), [1, 1, 2, 1])
    image = m.op("TRANSPOSE_CONV", shape, W(2, 1, 4, 2), image, out=F(), padding=SAME, stride_h=1, stride_w=2)
    return m.op("RESHAPE", image, [-1, 2])


on_rows("attention", attention)
on_rows("convolutions", convolutions)
on_rows("MEAN", lambda m, rows: m.op("SUB", rows, m.op("MEAN", rows, [0], keep_dims=True)))
on_rows("REDUCE_MIN", lambda m, rows: m.op("SUB", rows, m.op("REDUCE_MIN", m.op("EXP", rows), [0])))
on_rows("CUMSUM", lambda m, rows: m.op("CUMSUM", rows, 0, reverse=True))
on_rows("MIRROR_PAD", lambda m, rows: m.op("MIRROR_PAD", rows, [[1, 2], [0, 0]]))


def pools(m, rows):
    image = m.op("RESHAPE", rows, [1, -1, 2, 2])
    image = m.op("CONV_2D", image, W(2, 3, 1, 2), W(2), **window(dilation=1) | {"stride_h": 2})
    sizes = m.op("MUL", m.op("SLICE", m.op("SHAPE", image, out=N(4), out_type=2), [1], [2]), [3, 1])
    image = m.op("RESIZE_BILINEAR", image, sizes, half_pixel_centers=True)
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        image = m.op(name, image, padding=SAME, stride_h=2, stride_w=1, filter_height=3, filter_width=1)
    return m.op("RESHAPE", image, [-1, 4])


on_rows("pools", pools)
on_rows("REVERSE_V2", lambda m, rows: m.op("REVERSE_V2", rows, [0]))
on_rows("MIRROR_PAD", lambda m, rows: m.op("MIRROR_PAD", rows, [[2, 3], [0, 1]], mode=1))
