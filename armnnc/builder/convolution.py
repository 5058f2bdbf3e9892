"""Recipes for convolutions. Tensors are channels-last; weights are [out, *kernel, in]."""

from collections.abc import Sequence
from itertools import product
from math import prod

from armnnc import network as nn
from armnnc.builder import Builder, products
from armnnc.builder.emitter import F32, SMALL_BYTES
from armnnc.builder.lengths import fixed, highest
from armnnc.builder.padded import Padding, filled, finiteness_of, open_axes, sizes_of, with_sizes
from armnnc.builder.windows import Window, slid
from armnnc.errors import UnsupportedModelError
from armnnc.limits import check_unrolled_steps
from armnnc.network import DataLayout, Value
from armnnc.network.shapes import require

_MAX_SLICED_KERNEL = 256


def convolve(b: Builder, x: Value, weights: Value, bias: Value | None, window: Window, groups: int = 1) -> Value:
    window = window.checked(x.rank - 2)
    fits = weights.rank == x.rank and groups > 0 and weights.shape[-1] * groups == x.shape[-1]
    require(
        fits and weights.shape[0] % groups == 0,
        f"weights {list(weights.shape)} do not fit {groups} groups of {x.info}",
    )
    if x.rank > 5:
        raise UnsupportedModelError("Arm NN convolves over three spatial axes at most")
    if open_axes(x):
        kernel = weights.shape[1:-1]
        return slid(b, x, kernel, window, lambda data, each: convolve(b, data, weights, bias, each, groups))
    if x.rank == 3:
        result = convolve(b, b.expand_dims(x, 1), b.expand_dims(weights, 1), bias, window.as_2d(), groups)
        return b.pick(result, 1, 0)
    if bias and not bias.is_constant:
        return b.add(convolve(b, x, weights, None, window, groups), b.reshape(bias, [-1]))
    if min(map(min, window.pads)) < 0:
        x = b.pad(x, [(0, 0), *((min(a, 0), min(b, 0)) for a, b in window.pads), (0, 0)])
        window = window._replace(pads=[(max(a, 0), max(b, 0)) for a, b in window.pads])

    biases = [b.reshape(bias, [-1])] if bias else []
    if groups > 1 and not (groups == x.shape[-1] and x.rank == 4):
        if _is_cheaper_ungrouped(x, weights, window, groups):
            return _convolve(b, x, _block_diagonal(b, weights, groups), biases, window)
        parts = zip(b.split(x, -1, groups), *(b.split(value, 0, groups) for value in (weights, *biases)))
        return b.concat([_convolve(b, part[0], part[1], part[2:], window) for part in parts], -1)
    if groups > 1:
        return depthwise(b, x, b.transpose(weights, (3, 1, 2, 0)), bias, window)
    return _convolve(b, x, weights, biases, window)


def _is_cheaper_ungrouped(x: Value, weights: Value, window: Window, groups: int) -> bool:
    """On CpuAcc, a product with zero takes 0.37 instructions; a group takes 25,000, and 250 more for each pixel."""
    pixels, zeros = prod(x.shape[:-1]) / prod(window.strides), weights.size * (groups - 1)
    is_float = weights.is_constant and weights.stored is None and weights.data_type is F32
    return is_float and 4 * zeros <= SMALL_BYTES and 0.37 * zeros * pixels < (groups - 1) * (25_000 + 250 * pixels)


def _block_diagonal(b: Builder, weights: Value, groups: int) -> Value:
    taken = weights.shape[-1]
    blocks = enumerate(b.split(weights, 0, groups))
    return b.concat([b.pad_axis(block, -1, at * taken, (groups - 1 - at) * taken) for at, block in blocks], 0)


def depthwise(b: Builder, x: Value, weights: Value, bias: Value | None, window: Window) -> Value:
    """Weights are [1, height, width, channels * multiplier]."""
    if open_axes(x):
        kernel = weights.shape[1:3]
        return slid(b, x, kernel, window.checked(2), lambda data, each: depthwise(b, data, weights, bias, each))
    if bias and not bias.is_constant:
        return b.add(depthwise(b, x, weights, None, window), bias)
    layer = nn.DepthwiseConvolution2dDescriptor(
        **window.checked(2).fields(), bias_enabled=bool(bias), data_layout=DataLayout.NHWC
    )
    return b.emit(layer, x, weights, *([b.reshape(bias, [-1])] if bias else []))


def window_slices(b: Builder, x: Value, kernel: Sequence[int], window: Window, fill: float = 0.0) -> list[Value]:
    """For each position in the kernel, what it sees in all windows."""
    check_unrolled_steps(prod(kernel))
    padded = b.pad(x, [(0, 0), *window.pads, (0, 0)], value=fill)
    on_each_axis = [
        [range(at * dilation, size - (k - 1 - at) * dilation, stride) for at in range(k)]
        for size, k, stride, dilation in zip(padded.shape[1:], kernel, window.strides, window.dilations)
    ]
    batch, channels = range(x.shape[0]), range(x.shape[-1])
    return [b.take_ranges(padded, [batch, *ranges, channels]) for ranges in product(*on_each_axis)]


def _convolve(b: Builder, x: Value, weights: Value, biases: Sequence[Value], window: Window) -> Value:
    if not weights.is_constant and prod(weights.shape[1:-1]) <= _MAX_SLICED_KERNEL:
        # The accelerated convolutions need constant weights; a matrix product does not.
        patches = b.concat(window_slices(b, x, weights.shape[1:-1], window), -1)
        return products.dense(b, patches, b.reshape(weights, (weights.shape[0], -1)), *biases)
    if x.rank == 4:
        flat = nn.Convolution2dDescriptor(**window.fields(), bias_enabled=bool(biases), data_layout=DataLayout.NHWC)
        return b.emit(flat, x, weights, *biases)
    # The accelerated Convolution3d takes no dilation.
    weights = _dilated(b, weights, window.dilations)
    solid = nn.Convolution3dDescriptor(**window.fields(dilated=False), bias_enabled=bool(biases))
    return b.emit(solid, x, b.move_axis(weights, 0, -1), *biases)


def _dilated(b: Builder, x: Value, spacings: Sequence[int]) -> Value:
    for axis, spacing in enumerate(spacings, 1):
        x = b.spread(x, axis, spacing)
    return x


def convolve_transposed(
    b: Builder, x: Value, weights: Value, bias: Value | None, window: Window, groups: int = 1
) -> Value:
    """Each output size is (in - 1) * stride + dilated kernel - pads; a negative pad adds to the output."""
    window = window.checked(x.rank - 2)
    require(weights.rank == x.rank, f"weights {list(weights.shape)} do not fit {x.info}")
    if open_axes(x):
        batch, *sizes, channels = sizes_of(x)
        fixed(channels, "takes its channels from an axis")
        result = convolve_transposed(b, filled(b, x, 0, range(1, x.rank - 1)), weights, bias, window, groups)
        rooms = zip(result.shape[1:], sizes, window.strides)
        sizes = [room - (highest(size) - size) * stride for room, size, stride in rooms]
        padding = finiteness_of(x) if 0 in open_axes(x) else Padding.FINITE
        return with_sizes(b, result, [batch, *sizes, result.shape[-1]], padding)
    if x.rank == 3:
        flat = b.expand_dims(x, 1), b.expand_dims(weights, 1)
        return b.pick(convolve_transposed(b, *flat, bias, window.as_2d(), groups), 1, 0)
    kernel = [(size - 1) * dilation + 1 for size, dilation in zip(weights.shape[1:-1], window.dilations)]
    crops_data = any(max(pad) >= size for pad, size in zip(window.pads, kernel))
    if x.rank > 4 or groups > 1 or crops_data or not weights.is_constant:
        pads = [(size - 1 - before, size - 1 - after) for size, (before, after) in zip(kernel, window.pads)]
        flipped = b.reverse(weights, range(1, x.rank - 1))
        plain = Window((1,) * len(kernel), pads, window.dilations)
        return convolve(b, _dilated(b, x, window.strides), flipped, bias, plain, groups)
    if bias and not bias.is_constant:
        return b.add(convolve_transposed(b, x, weights, None, window), bias)
    added = [(max(-before, 0), max(-after, 0)) for before, after in window.pads]
    weights = b.pad(_dilated(b, weights, window.dilations), [(0, 0), *added, (0, 0)])
    window = window._replace(pads=[(max(before, 0), max(after, 0)) for before, after in window.pads])
    layer = nn.TransposeConvolution2dDescriptor(
        **window.fields(dilated=False), bias_enabled=bool(bias), data_layout=DataLayout.NHWC
    )
    return b.emit(layer, x, weights, *([b.reshape(bias, [-1])] if bias else []))
