"""Recipes that reduce, normalise or scan along axes."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder, functions
from armnnc.builder.emitter import BOOL, F32, I32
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
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keep_dims or axis not in axes]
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
    found = b.emit(nn.ArgMinMaxDescriptor(function, axis, data_type), x)
    return b.reshape(found, with_size(x.shape, axis, 1) if keep_dims else x.shape[:axis] + x.shape[axis + 1 :])


def softmax(b: Builder, x: Value, axis: int = -1, beta: float = 1.0) -> Value:
    if beta < 0:
        x, beta = b.neg(x), -beta
    return b.emit(nn.SoftmaxDescriptor(beta, normalize_axis(axis, x.rank)), x)


def log_softmax(b: Builder, x: Value, axis: int = -1) -> Value:
    return b.emit(nn.LogSoftmaxDescriptor(1.0, normalize_axis(axis, x.rank)), x)


def standardize(b: Builder, x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value, Value]:
    """`x` with mean 0 and variance 1, then the mean and the inverse standard deviation."""
    average = mean(b, x, axes)
    centred = b.sub(x, average)
    inverse = b.rsqrt(b.add(mean(b, b.square(centred), axes), epsilon))
    return b.mul(centred, inverse), average, inverse


def l2_normalize(b: Builder, x: Value, epsilon: float) -> Value:
    """Along the last axis; `epsilon` bounds the sum of squares from below."""
    rows = b.reshape(x, (1, 1, -1, x.shape[-1])) if x.rank != 4 else x
    return b.reshape(b.emit(nn.L2NormalizationDescriptor(nn.DataLayout.NHWC, epsilon), rows), x.shape)


def local_response(b: Builder, x: Value, before: int, after: int, bias: float, alpha: float, beta: float) -> Value:
    """x / (bias + alpha * sum of squares) ** beta, over neighbouring channels on the last axis."""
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
