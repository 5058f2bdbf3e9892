"""Recipes that reduce, normalise or scan along axes."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder, functions
from armnnc.builder.emitter import BOOL, F32, I32
from armnnc.builder.lengths import highest, lowest, refuse, room_for
from armnnc.builder.padded import Padding, across, filled, finiteness_of, open_axes, plain, scalar, sizes_of, with_sizes
from armnnc.network import ArgMinMaxFunction, DataType, ReduceOperation, Value
from armnnc.network.ranges import may_be_infinite
from armnnc.network.shapes import normalize_axes, normalize_axis, require, with_size
from armnnc.reference.numbers import FLOAT_MAX

_OF_NOTHING = {
    ReduceOperation.Sum: 0.0,
    ReduceOperation.Prod: 1.0,
    ReduceOperation.Mean: np.nan,
    ReduceOperation.Max: -np.inf,
    ReduceOperation.Min: np.inf,
}


def reduce(b: Builder, x: Value, operation: ReduceOperation, axes: Sequence[int], *, keep_dims: bool = True) -> Value:
    """No axes means none, unlike in Arm NN."""
    axes = normalize_axes(axes, x.rank)
    shape = [1 if axis in axes else size for axis, size in enumerate(sizes_of(x)) if keep_dims or axis not in axes]
    if open_axes(x):
        data = b.reshape(_without_padding(b, x, operation, axes), room_for(shape))
        return with_sizes(b, data, shape, finiteness_of(x))
    if not x.size:
        result = _OF_NOTHING[operation]
        require(x.data_type is F32 or np.isfinite(result), "an empty tensor of integers has no mean or extreme")
        return b.full(shape, result, x.data_type)
    if x.data_type.is_quantized:
        return b.cast(reduce(b, b.cast(x, I32), operation, axes, keep_dims=keep_dims), x.data_type)
    if real_axes := tuple(axis for axis in axes if x.shape[axis] > 1):
        is_mean = operation is ReduceOperation.Mean
        layer = nn.MeanDescriptor(real_axes, True) if is_mean else nn.ReduceDescriptor(True, real_axes, operation)
        reduced = b.emit(layer, x)
        if operation in (ReduceOperation.Max, ReduceOperation.Min) and x.data_type is F32 and may_be_infinite(x):
            # Arm NN starts from the lowest float, so a row of nothing but -inf would give that.
            sign, keep = (1, b.minimum) if operation is ReduceOperation.Max else (-1, b.maximum)
            has_number = _exceeds_minus_infinity(b, b.linear(x, sign), real_axes)
            reduced = keep(reduced, b.mul(b.linear(has_number, 2, -1), sign * np.inf))
        x = reduced
    return b.reshape(x, shape)


def _without_padding(b: Builder, x: Value, operation: ReduceOperation, axes: Sequence[int]) -> Value:
    lengths = [size for axis, size in open_axes(x).items() if axis in axes]
    if operation is not ReduceOperation.Mean or not lengths:
        return reduce(b, filled(b, x, _OF_NOTHING[operation], axes), operation, axes)
    if not x.data_type.is_float:
        refuse("takes the mean of integers along an axis")
    result = mean(b, filled(b, x, 0, axes), axes)
    for length in lengths:
        result = b.mul(result, b.div(highest(length), scalar(b, length, x.data_type)))
    return result


def _exceeds_minus_infinity(b: Builder, x: Value, axes: tuple[int, ...]) -> Value:
    """1 if any element along the axes does, and otherwise 0. Halving tells -inf from the lowest float."""
    halved = b.maximum(b.linear(x, 0.5), -FLOAT_MAX)
    peak = b.emit(nn.ReduceDescriptor(True, axes, ReduceOperation.Max), halved)
    return b.clamp(b.add(b.minimum(peak, 0.0), FLOAT_MAX), 0, 1)


def mean(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    return reduce(b, x, ReduceOperation.Mean, axes)


def sum_over(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    return reduce(b, x, ReduceOperation.Sum, axes)


def arg_extreme(
    b: Builder, x: Value, axis: int, *, largest: bool, data_type: DataType = I32, keep_dims: bool = False
) -> Value:
    axis = normalize_axis(axis, x.rank)
    function = ArgMinMaxFunction.Max if largest else ArgMinMaxFunction.Min
    found = b.emit(
        nn.ArgMinMaxDescriptor(function, axis, data_type), filled(b, x, -np.inf if largest else np.inf, [axis])
    )
    sizes = sizes_of(x)
    sizes = with_size(sizes, axis, 1) if keep_dims else sizes[:axis] + sizes[axis + 1 :]
    return with_sizes(b, b.reshape(found, room_for(sizes)), sizes)


def softmax(b: Builder, x: Value, axis: int = -1, beta: float = 1.0) -> Value:
    if beta < 0:
        x, beta = b.neg(x), -beta
    axis = normalize_axis(axis, x.rank)
    if not open_axes(x):
        return b.emit(nn.SoftmaxDescriptor(beta, axis), x)
    if not beta:
        x, beta = b.linear(x, 0), 1.0
    shares = b.emit(nn.SoftmaxDescriptor(beta, axis), filled(b, x, -np.inf, [axis]))
    # A row with nothing but minus infinity gives NaN.
    padding = Padding.ANY if lowest(sizes_of(x)[axis]) < 1 else Padding.ZEROS
    if open_axes(x).keys() != {axis}:
        padding &= Padding.ANY if may_be_infinite(plain(b, x)) else finiteness_of(x)
    return with_sizes(b, shares, sizes_of(x), padding)


def log_softmax(b: Builder, x: Value, axis: int = -1) -> Value:
    axis = normalize_axis(axis, x.rank)
    return with_sizes(b, b.emit(nn.LogSoftmaxDescriptor(1.0, axis), filled(b, x, -np.inf, [axis])), sizes_of(x))


def standardize(b: Builder, x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value, Value]:
    """`x` with mean 0 and variance 1, then the mean and the inverse standard deviation."""
    average = mean(b, x, axes)
    centred = b.sub(x, average)
    inverse = b.rsqrt(b.add(mean(b, b.square(centred), axes), epsilon))
    return b.mul(centred, inverse), average, inverse


def l2_normalize(b: Builder, x: Value, epsilon: float) -> Value:
    """Along the last axis; `epsilon` bounds the sum of squares from below."""
    if open_axes(x):
        return with_sizes(b, l2_normalize(b, filled(b, x, 0, [x.rank - 1]), epsilon), sizes_of(x), finiteness_of(x))
    rows = b.reshape(x, (1, 1, -1, x.shape[-1])) if x.rank != 4 else x
    return b.reshape(b.emit(nn.L2NormalizationDescriptor(nn.DataLayout.NHWC, epsilon), rows), x.shape)


def local_response(b: Builder, x: Value, before: int, after: int, bias: float, alpha: float, beta: float) -> Value:
    """x / (bias + alpha * sum of squares) ** beta, over neighbouring channels on the last axis."""
    if open_axes(x):
        return across(b, x, [-1], lambda data: local_response(b, data, before, after, bias, alpha, beta), Padding.ANY)
    channels = x.shape[-1]
    before, after = min(before, channels - 1), min(after, channels - 1)
    if before == after:
        rows = b.reshape(x, (1, 1, -1, channels)) if x.rank != 4 else x
        layer = nn.NormalizationDescriptor(
            norm_size=2 * before + 1, alpha=alpha, beta=beta, k=bias, data_layout=nn.DataLayout.NHWC
        )
        return b.reshape(b.emit(layer, rows), x.shape)
    squares = b.pad_axis(b.square(x), -1, before, after)
    nearby = b.total([b.slice(squares, -1, at, at + channels) for at in range(before + after + 1)])
    return b.mul(x, functions.power(b, b.linear(nearby, alpha, bias), b.constant(-beta)))


def scan(
    b: Builder,
    x: Value,
    axis: int,
    combine: Callable[[Value, Value], Value],
    start: float,
    exclusive: bool,
    reverse: bool,
) -> Value:
    """Running sums or products, in a logarithmic number of shifts."""
    require(x.data_type is not BOOL, "Booleans cannot be accumulated")
    axis = normalize_axis(axis, x.rank)
    if open_axes(x):
        data = filled(b, x, start, [axis] if reverse else [])
        return with_sizes(b, scan(b, data, axis, combine, start, exclusive, reverse), sizes_of(x))

    def shifted(y: Value, by: int) -> Value:
        filler = b.full(with_size(y.shape, axis, by), start, y.data_type)
        parts = [b.slice(y, axis, by), filler] if reverse else [filler, b.slice(y, axis, 0, -by)]
        return b.concat(parts, axis)

    x = shifted(x, 1) if exclusive and x.size else x
    for power in range(max(x.shape[axis] - 1, 0).bit_length()):
        x = combine(x, shifted(x, 1 << power))
    return x


def sliding(
    b: Builder, x: Value, axis: int, combine: Callable[[Value, Value], Value], size: int, dilation: int = 1
) -> Value:
    """Combines each run of `size` elements along an axis, from runs whose lengths are the powers of 2 in it."""
    count = x.shape[axis] - (size - 1) * dilation
    require(count > 0, f"a window of {size} does not fit an axis of {x.shape[axis]}")
    parts, start = [], 0
    for power in range(size.bit_length()):
        if power:
            half = dilation << (power - 1)
            x = combine(b.slice(x, axis, 0, -half), b.slice(x, axis, half))
        if size >> power & 1:
            parts.append(b.slice(x, axis, start, start + count))
            start += dilation << power
    return functools.reduce(combine, parts)
