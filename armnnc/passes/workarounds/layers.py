"""Other ways to compute a layer. They use only ranks and types that are already legal."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod, sqrt

from armnnc import network as nn
from armnnc.builder import Builder, convolution
from armnnc.builder.windows import Window
from armnnc.network import Layer, Value
from armnnc.network.descriptors.layout import is_channels_first, split_shape
from armnnc.network.tensor import Shape


def _same(b: Builder, layer: Layer, inputs: list[Value], descriptor: nn.Descriptor | None = None) -> Value:
    return b.append(descriptor or layer.descriptor, inputs, [layer.output.info])[0]


def after_a_copy(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    return _same(b, layer, [b.copy(inputs[0]), *inputs[1:]])


def after_a_reshape(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """The optimiser does not look through a Reshape, and CpuAcc removes it afterwards."""
    return _same(
        b, layer, [x if x.is_constant else b.pinned(nn.ReshapeDescriptor(x.shape), [x], x.info) for x in inputs]
    )


def swapped(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """Arm NN follows a chain through first operands only. If both are products, a copy ends it."""
    if inputs[0].made_by == inputs[1].made_by:
        return after_a_copy(b, layer, inputs)
    return _same(b, layer, inputs[::-1])


def copying_concat(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    return _same(b, layer, inputs, replace(layer.descriptor, copy_inputs=True))


def concat_of_rows(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    shape = layer.output.shape
    assert isinstance(layer.descriptor, nn.ConcatDescriptor)
    count = prod(shape[: layer.descriptor.concat_axis])
    rows = [b.reshape(x, (count, -1)) for x in inputs]
    descriptor = nn.ConcatDescriptor.along(1, [row.shape for row in rows])
    return b.reshape(b.like(layer.output, descriptor, *rows), shape)


def padded_apart(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    windowed = layer.descriptor
    assert isinstance(windowed, nn.Convolution2dDescriptor | nn.Pooling3dDescriptor)
    unpadded = replace(windowed, pad_left=0, pad_right=0, pad_top=0, pad_bottom=0)
    if isinstance(unpadded, nn.Pooling3dDescriptor):
        return _same(
            b, layer, [_padded_volume(b, inputs[0], windowed.pads)], replace(unpadded, pad_front=0, pad_back=0)
        )
    return _same(b, layer, [b.pad(inputs[0], [(0, 0), *windowed.pads, (0, 0)]), *inputs[1:]], unpadded)


def _padded_volume(b: Builder, x: Value, pads: Sequence[tuple[int, int]]) -> Value:
    """A Pad takes four axes at most."""
    planes = b.pad(b.reshape(x, (-1, *x.shape[2:])), [(0, 0), *pads[1:], (0, 0)])
    stacks = b.pad(b.reshape(planes, (*x.shape[:2], -1)), [(0, 0), pads[0], (0, 0)])
    return b.reshape(stacks, (*stacks.shape[:2], *planes.shape[1:]))


def cropped_apart(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    conv = layer.descriptor_as(nn.TransposeConvolution2dDescriptor)
    whole = b.like(layer.output, replace(conv, pad_left=0, pad_right=0, pad_top=0, pad_bottom=0), *inputs)
    return _same(b, layer, [whole], nn.SliceDescriptor((0, conv.pad_top, conv.pad_left, 0), layer.output.shape))


def convolution_without_winograd(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """Winograd's algorithm takes no dilation, and no kernel with an even side."""
    conv = layer.descriptor_as(nn.Convolution2dDescriptor)
    x, weights, *bias = inputs
    _, (height, width), _ = split_shape(weights.info, conv.data_layout)
    if height == 1:
        return _same(b, layer, inputs, replace(conv, dilation_y=2))
    if width == 1:
        return _same(b, layer, inputs, replace(conv, dilation_x=2))
    rows = 2 if is_channels_first(conv.data_layout) else 1
    taller = b.pad(weights, [(0, 1) if axis == rows else (0, 0) for axis in range(4)])
    return _same(b, layer, [x, taller, *bias], replace(conv, pad_bottom=conv.pad_bottom + 1))


def pool_with_a_wider_window(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """Every window already reaches the right edge, so one more column adds only padding."""
    pool = layer.descriptor
    assert isinstance(pool, nn.Pooling2dDescriptor | nn.Pooling3dDescriptor)
    pooled = _same(b, layer, inputs, replace(pool, pool_width=pool.pool_width + 1, pad_right=pool.pad_right + 1))
    if not pool.counts_padding:
        return pooled
    dilution = (pool.pool_width + 1) / pool.pool_width
    return b.linear(pooled, sqrt(dilution) if pool.pool_type is nn.PoolingAlgorithm.L2 else dilution)


def depthwise_by_slices(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    conv = layer.descriptor_as(nn.DepthwiseConvolution2dDescriptor)
    x, weights, *bias = inputs
    _, height, width, filters = weights.shape
    repeated = b.concat([b.reshape(x, (-1, 1))] * (filters // x.shape[-1]), 1)
    x = b.reshape(repeated, (*x.shape[:-1], filters))
    seen = convolution.window_slices(b, x, (height, width), Window(conv.strides, conv.pads, conv.dilations))
    taps = (b.slice(b.slice(weights, 1, i, i + 1), 2, j, j + 1) for i in range(height) for j in range(width))
    return b.total([*map(b.mul, seen, taps), *bias])


def mean_over_one_axis(
    b: Builder, layer: Layer, inputs: list[Value], transpose: Callable[[Value, Shape], Value] | None = None
) -> Value:
    """A Mean over its axes merged into one, so that a quantised one is rounded only once."""
    assert isinstance(layer.descriptor, nn.MeanDescriptor)
    (x,) = inputs
    axes = layer.descriptor.axis
    later = [axis for axis in range(axes[0], x.rank) if axis not in axes]
    together = (transpose or b.transpose)(x, (*range(axes[0]), *axes, *later))
    rows = b.reshape(together, (prod(x.shape[: axes[0]]), x.size // layer.output.size, -1))
    return b.reshape(b.like(layer.output, nn.MeanDescriptor((1,), True), rows), layer.output.shape)
