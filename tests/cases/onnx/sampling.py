"""Operators that read or write at positions which the data decides: RoiAlign's own sampling, and unpooling."""

import numpy as np

from tests.cases.onnx.rows import F, L, case, graph
from tests.cases.weights import W

# Ordinary, of whole bins, tiny, without area, reversed, over the edges, and far larger than the image.
BOXES = [
    [1, 2, 13, 9],
    [0, 0, 12, 18],
    [3, 3, 3.4, 3.2],
    [5, 5, 5, 5],
    [9, 9, 2, 4],
    [-5, -4, 19, 25],
    [-90, 1, 170, 60],
]
for opset, mode in ((10, {}), (16, {}), (16, {"coordinate_transformation_mode": "output_half_pixel"})):
    sizes = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    case("RoiAlign", F(2, 3, 9, 8), F(7, 4), L(7), opset=opset, **sizes, **mode, values=(None, BOXES, (0, 1)))
case("RoiAlign", F(1, 2, 9, 8), F(7, 4), L(7), values=(None, BOXES, (0, 0)))

case("MaxUnpool", F(1, 1, 2, 2), L(1, 1, 2, 2), kernel_shape=[2, 2], strides=[2, 2], values=(None, [5, 7, 13, 15]))
for shape, window, stated in (
    ((2, 3, 6, 4), {"kernel_shape": [2, 2], "strides": [2, 2]}, False),
    ((1, 2, 7, 5), {"kernel_shape": [2, 2], "strides": [2, 2]}, True),
    ((1, 2, 7, 7), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}, False),
    ((1, 2, 9), {"kernel_shape": [3], "strides": [3]}, False),
):

    @graph("MaxUnpool")
    def _(m, shape=shape, window=window, stated=stated):
        pooled, indices = m.op("MaxPool", m.input("x", shape), **window, out=2)
        return m.op("MaxUnpool", m.op("Sin", pooled), indices, *[shape] * stated, **window)


def pooled_as_pytorch_does(m, shape):
    """Its indices count within each channel."""
    x = m.input("x", shape)
    pooled, indices = m.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2], out=2)
    firsts = m.op("Slice", m.op("MaxPool", x, kernel_shape=[1, 1], out=2)[1], [0, 0], [1, 1], [2, 3])
    return m.op("Mul", pooled, W(shape[1], 1, 1)), m.op("Sub", indices, firsts)


@graph("unpooling-by-ScatterElements")
def _(m):
    values, indices = (m.op("Reshape", each, [1, 16, -1]) for each in pooled_as_pytorch_does(m, (1, 16, 64, 64)))
    return m.op("ScatterElements", m.op("ConstantOfShape", [1, 16, 64 * 64]), indices, values, axis=2)


@graph("unpooling-by-ScatterND")
def _(m):
    values, indices = pooled_as_pytorch_does(m, (1, 16, 64, 64))
    places = m.op("Reshape", m.op("Add", indices, np.arange(16).reshape(16, 1, 1) * 64 * 64), [-1, 1])
    flat = m.op("ScatterND", m.op("ConstantOfShape", [16 * 64 * 64]), places, m.op("Reshape", values, [-1]))
    return m.op("Reshape", flat, [1, 16, 64, 64])


for mode, rounding, size, target in (
    ("asymmetric", "round_prefer_ceil", 7, 8),
    ("half_pixel", "round_prefer_floor", 14, 19),
    ("half_pixel_symmetric", "floor", 3, 11),
):
    case(
        "Resize",
        F(1, 2, 1, size),
        None,
        None,
        [1, 2, 1, target],
        coordinate_transformation_mode=mode,
        nearest_mode=rounding,
    )
