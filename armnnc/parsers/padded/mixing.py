"""Operators that mix the positions along an open axis, in either format. The padding gets a value that adds nothing."""

from collections.abc import Sequence

import numpy as np

from armnnc.builder import Builder, compaction, reductions
from armnnc.builder.convolution import Window
from armnnc.builder.emitter import BOOL
from armnnc.network import Value
from armnnc.network.integer_ranges import EXACT_IN_FLOAT
from armnnc.network.shapes import normalize_axis, with_size
from armnnc.network.tensor import UNSCALED
from armnnc.parsers.padded.lengths import Size, computed, divided, floored, highest
from armnnc.parsers.padded.operations import broadcast_sizes, refuse
from armnnc.parsers.padded.rules import Call, Inputs
from armnnc.parsers.padded.values import filled, has_finite_padding, open_axes, plain, sizes_of, with_sizes


def neutralised(b: Builder, x: Value, value: float, axes: Sequence[int]) -> Value:
    """As `filled`, with the nearest value that the type has."""
    if x.data_type is BOOL:
        return filled(b, x, value > 0, axes)
    if not x.data_type.is_float:
        limits, steps = np.iinfo(x.data_type.dtype), x.quantization or UNSCALED
        low, high = ((end - steps.offset) * steps.scale for end in (limits.min, limits.max))
        value = max(min(value, high, EXACT_IN_FLOAT), low, -EXACT_IN_FLOAT)
    return filled(b, x, value, axes)


def zeroed(b: Builder, x: Value, axes: Sequence[int], *, is_pointwise: bool) -> Value:
    """For a convolution, whose result then has finite padding. One that reads a single position needs no more."""
    return plain(b, x) if is_pointwise and has_finite_padding(x) else filled(b, x, 0, axes)


def real_places(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    """1 where `x` is no padding on those axes, and otherwise 0. On the other axes it has size 1."""
    result = b.full([size if axis in axes else 1 for axis, size in enumerate(x.shape)], 1)
    for axis, size in open_axes(x).items():
        if axis in axes:
            flags = compaction.flags_before(b, computed(b, size), x.shape[axis])
            result = b.mul(result, b.reshape(flags, with_size((1,) * x.rank, axis, -1)))
    return b.cast(result, x.data_type) if x.data_type.is_float else result


def _without_padding(b: Builder, mean: Value, x: Value, axes: Sequence[int]) -> Value:
    """From the mean of `x` with zeros for its padding."""
    for size in (size for axis, size in open_axes(x).items() if axis in axes):
        if not mean.data_type.is_float:
            refuse("needs the end of an axis")
        mean = b.mul(mean, b.div(highest(size), b.cast(computed(b, size), mean.data_type)))
    return mean


def reduced(call: Call, axes: Sequence[int], *, keeps: bool, is_mean: bool) -> Inputs:
    b, x = call.b, call[0]
    (result,) = call.ordinary({0: neutralised(b, x, call.node.properties.neutral or 0, axes)})
    assert result
    sizes = [1 if axis in axes else size for axis, size in enumerate(sizes_of(x)) if keeps or axis not in axes]
    return call.sized(sizes, [_without_padding(b, result, x, axes) if is_mean else result])


def standardized(b: Builder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    """A plain value, with mean 0 and variance 1 over its real elements."""

    def mean(y: Value) -> Value:
        return _without_padding(b, reductions.mean(b, y, axes), x, axes)

    zeros = filled(b, x, 0, axes)
    centred = filled(b, with_sizes(b, b.sub(zeros, mean(zeros)), sizes_of(x), is_finite=True), 0, axes)
    return b.mul(centred, b.rsqrt(b.add(mean(b.square(centred)), epsilon)))


def accumulated(call: Call, axis: int, neutral: float) -> Inputs:
    """A running sum or product meets the padding only if it runs backwards."""
    x, axes = call[0], [normalize_axis(axis, call[0].rank)] if call.attributes.get("reverse") else []
    return call.sized(sizes_of(x), call.ordinary({0: neutralised(call.b, x, neutral, axes)}))


def multiplied(call: Call, transposes_first: bool = False, transposes_second: bool = False) -> Inputs:
    """A matrix product of the first two inputs, as numpy.matmul has it."""
    b, x, y = call.b, call[0], call[1]
    x_inner = x.rank - 2 if transposes_first and x.rank > 1 else x.rank - 1
    y_inner = y.rank - 1 if transposes_second or y.rank == 1 else y.rank - 2
    left, right = list(sizes_of(x)), list(sizes_of(y))
    if left.pop(x_inner) != right.pop(y_inner):
        refuse("combines an axis of another length with one")
    sizes = [*broadcast_sizes(left[:-1], right[:-1]), *left[-1:], *right[-1:]]
    sizes = broadcast_sizes(sizes, *map(sizes_of, call.given[2:]))
    return call.sized(sizes, call.ordinary({0: filled(b, x, 0, [x_inner]), 1: filled(b, y, 0, [y_inner])}))


def window_counts(
    b: Builder, sizes: Sequence[Size], rooms: Sequence[int], kernel: Sequence[int], window: Window, *, is_plain: bool
) -> list[Size]:
    """How many windows there are on each axis, given the number at its largest.

    Unless the window `is_plain`, its padding may depend on what the stride leaves over of the size.
    """
    counts = []
    for size, room, k, stride, pads, dilation in zip(sizes, rooms, kernel, *window):
        if (fewer := divided(highest(size) - size, stride)) is not None:
            counts.append(room - fewer)
        elif is_plain:
            counts.append(floored(b, size + sum(pads) - (k - 1) * dilation - 1, stride) + 1)
        else:
            refuse("pads by what its stride leaves over of an axis")
    return counts


def stretched_sizes(sizes: Sequence[Size], rooms: Sequence[int], strides: Sequence[int]) -> list[Size]:
    """Those of a transposed convolution's result, given them at their largest."""
    return [room - (highest(size) - size) * stride for size, room, stride in zip(sizes, rooms, strides)]
