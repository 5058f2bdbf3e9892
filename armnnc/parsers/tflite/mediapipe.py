"""MediaPipe's custom operators. Their options are C structs of ints."""

import struct

import numpy as np

from armnnc.builder import Builder, convolution, gathering, pooling
from armnnc.builder.emitter import F32
from armnnc.builder.windows import Window, same_pads
from armnnc.errors import UnsupportedModelError
from armnnc.network import PoolingAlgorithm, Value
from armnnc.network.shapes import require
from armnnc.parsers.tflite.context import Context, fused, tflite_op
from armnnc.parsers.traits import OpTrait

_SAME = 1
# A position in a window is a float, with this much added so that truncating it is safe.
_MARGIN = 0.1


def _options(node: Context, count: int) -> tuple[int, ...]:
    require(len(node.node.raw.custom_options) >= 4 * count, "its options are missing")
    return struct.unpack_from(f"<{count}i", node.node.raw.custom_options)


@tflite_op("Convolution2DTransposeBias", ranks=(4, 4, 1))
def transpose_conv(b: Builder, x: Value, weights: Value, bias: Value, *, node: Context) -> Value:
    padding, stride_w, stride_h = _options(node, 3)
    strides, pads = (stride_h, stride_w), []
    for size, kernel, stride in zip(x.shape[1:3], weights.shape[1:3], strides):
        require(stride > 0, "strides must be positive")
        total = max(0, kernel - (size - 1) % stride - 1) if padding == _SAME else 0
        pads.append((total // 2, total - total // 2))
    return convolution.convolve_transposed(b, x, weights, bias, Window(strides, pads, (1, 1)))


@tflite_op("MaxPoolingWithArgmax2D", traits=OpTrait.PRIVATE_INDICES, ranks=(4,))
def pool_with_positions(b: Builder, x: Value, *, node: Context) -> tuple[Value, Value]:
    """Positions count along the rows of a window. Of equal maxima, LiteRT takes the first along its columns."""
    padding, stride_w, stride_h, width, height, activation = _options(node, 6)
    kernel, strides = (height, width), (stride_h, stride_w)
    pads = same_pads(x.shape[1:3], kernel, strides, (1, 1)) if padding == _SAME else [(0, 0)] * 2
    window = Window(strides, pads, (1, 1))
    pooled = pooling.pool(b, x, PoolingAlgorithm.Max, kernel, window)
    by_columns = np.arange(height * width).reshape(kernel).T.ravel()
    best = pooling.best_in_windows(b, x, kernel, window, by_columns.tolist())
    return fused(b, pooled, activation), gathering.gather(b, b.constant(by_columns + _MARGIN, F32), best, 0)


@tflite_op("MaxUnpooling2D", limits="windows that do not overlap", ranks=(4, 4))
def unpool(b: Builder, x: Value, positions: Value, *, node: Context) -> Value:
    _, stride_w, stride_h, width, height = _options(node, 5)
    if (stride_h, stride_w) != (height, width):
        raise UnsupportedModelError("its strides must be the sizes of its window")
    require(min(height, width) > 0, "the window's sizes must be positive")
    require(positions.shape == x.shape, f"positions of shape {list(positions.shape)} do not fit {list(x.shape)}")
    batch, rows, columns, channels = x.shape
    b.charge(8 * height * width)
    by_window = batch * rows, 1, columns, 1, channels
    each_position = np.arange(height * width).reshape(height, 1, width, 1)
    is_maximum = b.equal(b.reshape(b.floor(positions), by_window), each_position)
    return b.reshape(b.select(is_maximum, b.reshape(x, by_window), 0), (batch, rows * height, -1, channels))
