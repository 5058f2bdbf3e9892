"""Convolutions, dense layers, pooling and resizing."""

from collections.abc import Sequence

import numpy as np

from armnnc.builder import Builder, blocks, convolution, pooling, products, resampling
from armnnc.builder.lengths import Size, fixed, require_equal, room_for
from armnnc.builder.padded import MISMATCH, open_axes, sizes_of
from armnnc.builder.resampling import Taps
from armnnc.builder.windows import SameWindow, Window, same_pads
from armnnc.errors import UnsupportedModelError
from armnnc.network import PoolingAlgorithm, Quantization, Value
from armnnc.network.shapes import require
from armnnc.parsers.registry import Ints, Lengths, lengths_in
from armnnc.parsers.tflite.context import Context, activated, fused, tflite_op
from armnnc.parsers.tflite.movement import pairs
from armnnc.parsers.traits import OpTrait, at_least
from armnnc.reference.numbers import round_half_away

_SAME, _VALID = 0, 1
_POOLS = {
    "AVERAGE_POOL_2D": PoolingAlgorithm.Average,
    "L2_POOL_2D": PoolingAlgorithm.L2,
    "MAX_POOL_2D": PoolingAlgorithm.Max,
}


def window_of(padding: int, sizes: Sequence[int], kernel: Sequence[int], strides: Ints, dilations: Ints) -> Window:
    require(padding in (_SAME, _VALID), f"padding {padding} is unknown")
    if padding == _SAME:
        return SameWindow(strides, same_pads(sizes, kernel, strides, dilations), dilations)
    return Window(strides, [(0, 0)] * len(strides), dilations)


def _per_channel(b: Builder, weights: Value, axis: int, node: Context) -> Value:
    """TfLite's kernels apply per-axis scales to the output channels, whatever axis the file states."""
    stored = weights.stored
    if not (stored and stored.quantization and stored.quantization.axis not in (None, axis)):
        return weights
    scales = stored.quantization.scales
    require(len(scales) == weights.shape[axis], "the weights' scales do not run along the output channels")
    b.draft.note(
        "warning",
        f"{node.node.location}: the weights' scales name axis {stored.quantization.axis}, not the "
        "channel axis; they are applied to the channels, as TfLite does",
    )
    return b.dequantize(b.restate(stored, Quantization.per_axis(scales, axis)))


@tflite_op("CONV_2D", traits=OpTrait.WEIGHTED | OpTrait.RESCALES_PRODUCT | OpTrait.OPEN_LENGTHS, ranks=(4, 4, 1))
def conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    node: Context,
    padding: int,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: int,
    quantized_bias_type: int,
) -> Value:
    window = window_of(
        padding, x.shape[1:3], weights.shape[1:3], (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    )
    groups = x.shape[-1] // weights.shape[-1]
    result = convolution.convolve(b, x, _per_channel(b, weights, 0, node), node.bias(bias, 0, 1), window, groups)
    return fused(b, result, fused_activation_function)


@tflite_op(
    "DEPTHWISE_CONV_2D", traits=OpTrait.WEIGHTED | OpTrait.RESCALES_PRODUCT | OpTrait.OPEN_LENGTHS, ranks=(4, 4, 1)
)
def depthwise_conv_2d(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    node: Context,
    padding: int,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: int,
    depth_multiplier: int,
) -> Value:
    window = window_of(
        padding, x.shape[1:3], weights.shape[1:3], (stride_h, stride_w), (dilation_h_factor, dilation_w_factor)
    )
    result = convolution.depthwise(b, x, _per_channel(b, weights, 3, node), node.bias(bias, 0, 1), window)
    return fused(b, result, fused_activation_function)


@tflite_op("CONV_3D", traits=OpTrait.OPEN_LENGTHS, ranks=(5, 5, 1))
@tflite_op("CONV_3D_TRANSPOSE", traits=OpTrait.OPEN_LENGTHS, ranks=(1, 5, 5, 1))
def conv_3d(
    b: Builder,
    *inputs: Value | None,
    node: Context,
    padding: int,
    stride_d: int,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: int,
) -> Value:
    strides, dilations = (stride_d, stride_h, stride_w), (dilation_d_factor, dilation_h_factor, dilation_w_factor)
    given = [value for value in inputs if value]
    require(len(given) >= (2 if node.node.operator == "CONV_3D" else 3), "an input is missing")
    if node.node.operator == "CONV_3D":
        x, weights, *bias = given
        window = window_of(padding, x.shape[1:4], weights.shape[:3], strides, dilations)
        result = convolution.convolve(b, x, b.move_axis(weights, -1, 0), next(iter(bias), None), window)
    else:
        shape, weights, x, *bias = given
        sizes = lengths_in(b, shape, "output_shape")[1:4]
        result = _transposed(
            b, x, b.move_axis(weights, 3, 0), next(iter(bias), None), sizes, padding, strides, dilations
        )
    return fused(b, result, fused_activation_function)


def _transposed(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None,
    sizes: Sequence[Size],
    padding: int,
    strides: Ints,
    dilations: Ints,
) -> Value:
    """The padding is that of the convolution from the output back to the input."""
    kernel = weights.shape[1:-1]
    require(len(sizes) == len(strides), "the output shape does not fit the input's rank")
    window = window_of(padding, room_for(sizes), kernel, strides, dilations)
    full = [(n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(x.shape[1:], strides, kernel, dilations)]
    pads = [(before, whole - size - before) for (before, _), whole, size in zip(window.pads, full, room_for(sizes))]
    result = convolution.convolve_transposed(b, x, weights, bias, window._replace(pads=pads))
    for made, wanted in zip(sizes_of(result)[1:], sizes):
        require_equal(b, made, wanted, MISMATCH)
    return result


@tflite_op(
    "TRANSPOSE_CONV", traits=OpTrait.WEIGHTED | OpTrait.OPEN_LENGTHS, ranks=(1, 4, 4, 1), limits="constant output_shape"
)
def transpose_conv(
    b: Builder,
    output_shape: Lengths,
    weights: Value,
    x: Value,
    bias: Value | None = None,
    *,
    node: Context,
    padding: int,
    stride_h: int,
    stride_w: int,
    fused_activation_function: int,
    quantized_bias_type: int,
) -> Value:
    weights, bias = _per_channel(b, weights, 0, node), node.bias(bias, 2, 1)
    result = _transposed(b, x, weights, bias, output_shape[1:3], padding, (stride_h, stride_w), (1, 1))
    return fused(b, result, fused_activation_function)


@tflite_op(
    "FULLY_CONNECTED",
    traits=OpTrait.WEIGHTED | OpTrait.RESCALES_PRODUCT | OpTrait.OPEN_LENGTHS,
    limits="weights in the default format",
    ranks=(at_least(1), 2),
)
def fully_connected(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    node: Context,
    fused_activation_function: int = 0,
    keep_num_dims: bool = False,
    asymmetric_quantize_inputs: bool = False,
    quantized_bias_type: int = 0,
) -> Value:
    rows = x if open_axes(x) and keep_num_dims else b.reshape(x, (-1, weights.shape[-1]))
    result = activated(
        b, products.dense(b, rows, _per_channel(b, weights, 0, node), node.bias(bias, 0, 1)), fused_activation_function
    )
    return b.reshape(result, (*sizes_of(x)[:-1], weights.shape[0])) if keep_num_dims else result


@tflite_op("BATCH_MATMUL", traits=OpTrait.WEIGHTED | OpTrait.OPEN_LENGTHS)
def batch_matmul(
    b: Builder,
    x: Value,
    y: Value,
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    asymmetric_quantize_inputs: bool = False,
) -> Value:
    return products.matmul(b, b.move_axis(x, -1, -2) if adj_x else x, b.move_axis(y, -1, -2) if adj_y else y)


@tflite_op("AVERAGE_POOL_2D", "MAX_POOL_2D", traits=OpTrait.ONE_SCALE | OpTrait.OPEN_LENGTHS, ranks=(4,))
@tflite_op("L2_POOL_2D", traits=OpTrait.OPEN_LENGTHS, ranks=(4,))
def pool(
    b: Builder,
    x: Value,
    *,
    node: Context,
    padding: int,
    stride_h: int,
    stride_w: int,
    filter_height: int,
    filter_width: int,
    fused_activation_function: int,
) -> Value:
    kernel = filter_height, filter_width
    window = window_of(padding, x.shape[1:3], kernel, (stride_h, stride_w), (1, 1))
    return fused(b, pooling.pool(b, x, _POOLS[node.node.operator], kernel, window), fused_activation_function)


@tflite_op(
    "RESIZE_BILINEAR", traits=OpTrait.TABULATED | OpTrait.ONE_SCALE | OpTrait.OPEN_LENGTHS, limits="constant size"
)
@tflite_op("RESIZE_NEAREST_NEIGHBOR", traits=OpTrait.ONE_SCALE | OpTrait.OPEN_LENGTHS, limits="constant size")
def resize(
    b: Builder,
    x: Value,
    size: Lengths,
    *,
    node: Context,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Value:
    room = room_for(size)
    if x.rank != 4 or len(room) != 2 or min(room) < 1:
        raise UnsupportedModelError(f"cannot resize {x.info} to {list(room)}")
    taps, half = {}, np.float32(0.5 if half_pixel_centers else 0)
    for axis, target in enumerate(room, 1):
        resampling.assume_one_scale(b, sizes_of(x)[axis], size[axis - 1])
        b.charge(64 * target)
        given = x.shape[axis]
        if align_corners and target != given:
            fixed(sizes_of(x)[axis], "needs the end of an axis")
        source_span, target_span = (given - 1, target - 1) if align_corners and target > 1 else (given, target)
        positions = (np.arange(target, dtype=np.float32) + half) * (np.float32(source_span) / np.float32(target_span))
        if node.node.operator == "RESIZE_BILINEAR":
            taps[axis] = Taps.linear(positions - half, given)
        else:
            taps[axis] = Taps.nearest(
                np.minimum(round_half_away(positions) if align_corners else np.floor(positions), given - 1)
            )
    return resampling.resample_to(b, x, taps, dict(enumerate(size, 1)))


@tflite_op("DEPTH_TO_SPACE", traits=OpTrait.STORED | OpTrait.PER_ITEM)
def depth_to_space(b: Builder, x: Value, *, block_size: int) -> Value:
    return blocks.depth_to_space(b, x, block_size)


@tflite_op("SPACE_TO_DEPTH", traits=OpTrait.STORED | OpTrait.PER_ITEM)
def space_to_depth(b: Builder, x: Value, *, block_size: int) -> Value:
    return blocks.space_to_depth(b, x, block_size)


@tflite_op("SPACE_TO_BATCH_ND", traits=OpTrait.STORED)
def space_to_batch(b: Builder, x: Value, block: Ints, paddings: Ints) -> Value:
    return blocks.space_to_batch(b, x, block, pairs(paddings))


@tflite_op("BATCH_TO_SPACE_ND", traits=OpTrait.STORED)
def batch_to_space(b: Builder, x: Value, block: Ints, crops: Ints) -> Value:
    return blocks.batch_to_space(b, x, block, pairs(crops))
