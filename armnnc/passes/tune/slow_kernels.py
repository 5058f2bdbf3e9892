"""Exchanges layers whose accelerated kernels are slow for others that compute the same.

The figures are Arm instructions on CpuAcc and launches on GpuAcc, measured on networks of one layer.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32, SMALL_BYTES
from armnnc.builder.windows import Window
from armnnc.network import ActivationFunction, BinaryOperation, Layer, UnaryOperation, Value
from armnnc.network.intervals import bounds
from armnnc.network.shapes import with_size
from armnnc.passes.matching import operand_pairs
from armnnc.passes.rewriter import Replacement
from armnnc.passes.tune import subpixel
from armnnc.target import costs

_SQRT, _RSQRT = (nn.ElementwiseUnaryDescriptor(each) for each in (UnaryOperation.Sqrt, UnaryOperation.Rsqrt))
_MAX_POOLED = 1 << 14
_MANY_ROWS = 256
# The instructions from which a layer is worth a launch or two to share it among threads.
_WORTH_THREADS = 200_000


def _is_mean_over_an_image(layer: Layer) -> bool:
    """A quantised pool is slow, and on GpuAcc rounds twice, unless it keeps its input's scale."""
    (x,), mean = layer.inputs, layer.descriptor
    assert isinstance(mean, nn.MeanDescriptor)
    fits = x.rank == 4 and mean.keep_dims and set(mean.axis) == {1, 2} and prod(x.shape[1:3]) <= _MAX_POOLED
    is_byte = x.data_type.dtype.itemsize == 1 and x.quantization is not None
    return fits and (x.data_type is F32 or is_byte) and x.info.with_shape(()) == layer.output.info.with_shape(())


def _average_pool(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    """One launch for two or more, and 0.8 instructions an element for 5.6."""
    _, height, width, _ = inputs[0].shape
    pool = nn.Pooling2dDescriptor(
        nn.PoolingAlgorithm.Average,
        pool_width=width,
        pool_height=height,
        stride_x=1,
        stride_y=1,
        padding_method=nn.PaddingMethod.Exclude,
        data_layout=nn.DataLayout.NHWC,
    )
    return b.like(layer.output, pool, *inputs)


def _is_arg_over_few_channels(layer: Layer) -> bool:
    (x,), arg = layer.inputs, layer.descriptor
    assert isinstance(arg, nn.ArgMinMaxDescriptor)
    is_image = x.rank == 4 and arg.axis in (3, -1) and prod(x.shape[:2]) >= 4 and prod(x.shape[:3]) >= _MANY_ROWS
    transposes = x.data_type.is_float or x.quantization is not None  # CpuRef has no Transpose of integers
    return is_image and transposes and x.shape[0] == 1 and 1 < x.shape[3] <= 256


def _arg_over_planes(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    """Along the last axis, GpuAcc launches once for each row of the image, and CpuAcc takes four times as long."""
    (x,) = inputs
    batch, height, width, channels = inputs[0].shape
    pixels = height * width
    if b.target.counts_instructions and costs.matrix_transpose(pixels, channels) > _WORTH_THREADS:
        added = (costs.in_whole_blocks(pixels) - pixels) * channels
        x = b.pad_axis(b.reshape(x, (1, -1)), 1, 0, added)
    planes = b.transpose(b.reshape(x, (-1, channels)), (1, 0))  # only a Transpose of rank 2 is vectorised
    planes = b.slice(planes, 1, 0, pixels)
    assert isinstance(layer.descriptor, nn.ArgMinMaxDescriptor)
    arg = replace(layer.descriptor, axis=1)
    return b.like(layer.output, arg, b.reshape(planes, (batch, channels, height, width)))


def _pads_few_channels(layer: Layer) -> bool:
    (x,), pad = layer.inputs, layer.descriptor
    assert isinstance(pad, nn.PadDescriptor)
    if pad.padding_mode is not nn.PaddingMode.Constant or x.rank != 4 or any(map(any, pad.pad_list[:-1])):
        return False
    is_small = layer.output.info.num_bytes - x.info.num_bytes <= SMALL_BYTES  # the padding is stored in the file
    return is_small and x.data_type is F32 and not x.is_constant and prod(x.shape[:3]) >= _MANY_ROWS


def _joined_with_padding(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    """80 instructions a pixel for 340."""
    (x,) = inputs
    pad = layer.descriptor_as(nn.PadDescriptor)
    before, after = (b.full(with_size(x.shape, 3, count), pad.pad_value) for count in pad.pad_list[-1])
    return b.concat([before, x, after], 3)


def _has_one_slope(layer: Layer) -> bool:
    x, slope = layer.inputs
    is_plain = x.data_type is F32 and x.shape == layer.output.shape and slope.is_constant
    return is_plain and bool((slope.data == slope.data.flat[0]).all()) and 0 < abs(slope.data.flat[0]) < np.inf


def _leaky_relu(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    """Both back ends fuse it into a convolution."""
    return b.leaky_relu(inputs[0], float(inputs[1].data.flat[0]))


def _is_root_of_positive(value: Value, root: nn.Descriptor) -> bool:
    if value.made_by != root or value.data_type is not F32 or value.is_pinned:
        return False
    return any(operand_pairs(value.operands[0], BinaryOperation.Add)) and bounds(value.operands[0]).low > 0


def _fusable_root(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    """GpuAcc fuses this form into the Add of a normalisation's epsilon, and CpuAcc does not pay for each row."""
    return b.activation(inputs[0], ActivationFunction.Sqrt)


def _multiplies_by_inverse_root(layer: Layer) -> bool:
    return any(_is_root_of_positive(root, _RSQRT) for _, root in operand_pairs(layer.output, BinaryOperation.Mul))


def _divided_by_root(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    x, root = inputs if _is_root_of_positive(layer.inputs[1], _RSQRT) else inputs[::-1]
    return b.div(x, b.activation(root.operands[0], ActivationFunction.Sqrt))


def _is_along_one_row(layer: Layer) -> bool:
    depthwise = layer.descriptor_as(nn.DepthwiseConvolution2dDescriptor)
    x, weights, *_ = layer.inputs
    is_one_row = x.shape[1] == weights.shape[1] == 1 and not any(depthwise.pads[0])
    is_plain = depthwise.data_layout is nn.DataLayout.NHWC and weights.is_constant
    return is_plain and is_one_row and layer.output.shape[2] >= 4 and costs.instructions(layer) > _WORTH_THREADS


def _along_one_column(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    """CpuAcc's threads share out the rows. One thread takes a sixth more so, and the busiest of four under a third."""
    x, weights, *bias = inputs
    depthwise = layer.descriptor_as(nn.DepthwiseConvolution2dDescriptor)
    window = Window((depthwise.stride_x, 1), depthwise.pads[::-1], (depthwise.dilation_x, 1))
    _, _, taps, channels = weights.shape
    column = b.recast(weights, nn.TensorInfo((1, taps, 1, channels), weights.data_type, weights.quantization))
    upright = b.reshape(x, (x.shape[0], -1, 1, x.shape[3]))
    result = b.like(layer.output, replace(depthwise, **window.fields()), upright, column, *bias)
    return b.reshape(result, layer.output.shape)


_EXCHANGES: dict[type[nn.Descriptor], tuple[Callable[[Layer], bool], Replacement]] = {
    nn.MeanDescriptor: (_is_mean_over_an_image, _average_pool),
    nn.ArgMinMaxDescriptor: (_is_arg_over_few_channels, _arg_over_planes),
    nn.PadDescriptor: (_pads_few_channels, _joined_with_padding),
    nn.DepthwiseConvolution2dDescriptor: (_is_along_one_row, _along_one_column),
    nn.PreluDescriptor: (_has_one_slope, _leaky_relu),
    nn.ElementwiseUnaryDescriptor: (lambda layer: _is_root_of_positive(layer.output, _SQRT), _fusable_root),
    nn.ElementwiseBinaryDescriptor: (_multiplies_by_inverse_root, _divided_by_root),
    nn.TransposeConvolution2dDescriptor: (subpixel.fits, subpixel.convolve_and_interleave),
}


def _exchange_for(layer: Layer) -> Replacement | None:
    applies, exchange = _EXCHANGES.get(type(layer.descriptor), (None, None))
    return exchange if applies and not layer.inputs[0].is_constant and applies(layer) else None


def slow_kernels(draft: Draft) -> dict[Layer, Replacement]:
    found = {layer: exchange for layer in draft.network.layers if (exchange := _exchange_for(layer))}
    if draft.target.counts_instructions and draft.target.removes_reshapes:
        return found
    return {layer: exchange for layer, exchange in found.items() if exchange is not _along_one_column}
