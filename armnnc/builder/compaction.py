"""Recipes that find where a tensor is true, so that the data decides the length of their result."""

from collections.abc import Sequence
from math import isqrt, prod

import numpy as np

from armnnc.builder import Builder, gathering, reductions
from armnnc.builder.emitter import BOOL, F32, I32
from armnnc.builder.lengths import counted
from armnnc.builder.padded import Padding, filled, places_up_to, plain, sizes_of, with_sizes
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_SELECTED_FROM
from armnnc.network import DataType, Value
from armnnc.network.shapes import require, with_size

_WIDEST, _NARROWEST = 128, 4
_CHEAP_PAIRS = 2**21


def where_true(b: Builder, flags: Value) -> Value:
    """The flat positions at which Booleans are true. There are as many as the data decides."""
    if flags.is_constant:
        return b.constant(np.flatnonzero(flags.data), I32)
    positions, count = true_positions(b, b.reshape(filled(b, flags, False), [-1]))
    return with_sizes(b, positions, [counted(count, flags.size)], Padding.POSITIONS)


def coordinates_of_true(b: Builder, flags: Value, data_type: DataType, axis: int) -> Value:
    """A matrix with the coordinates of one element along `axis`."""
    if flags.is_constant:
        return b.move_axis(b.constant(np.argwhere(flags.data), data_type), 1, axis)
    require(flags.rank, "a scalar has no coordinates")
    positions = where_true(b, flags)
    data = b.cast(b.stack(unravelled(b, plain(b, positions), flags.shape), axis), data_type)
    return with_sizes(b, data, with_size(sizes_of(positions) * 2, axis, flags.rank), Padding.POSITIONS)


def true_positions(b: Builder, flags: Value) -> tuple[Value, Value]:
    """Where a vector of Booleans, or of float 0s and 1s, is true, and how often. The last such position repeats."""
    size = flags.size
    if size > MAX_SELECTED_FROM:
        raise UnsupportedModelError(f"it selects from {size:,} elements; the limit is {MAX_SELECTED_FROM:,}")
    width = size if size <= _WIDEST else max(_NARROWEST, min(isqrt(size) + 1, _CHEAP_PAIRS // size))
    totals = _running_totals(b, b.cast(flags, F32) if flags.data_type is BOOL else flags, width)
    count = b.slice(totals, 0, size - 1)
    wanted = b.expand_dims(b.minimum(b.add(places_up_to(b, size), 1), count), 1)
    return b.cast(_first_reaching(b, totals, wanted, width), I32), b.reshape(b.cast(count, I32), ())


def unravelled(b: Builder, positions: Value, shape: Sequence[int]) -> list[Value]:
    """Flat positions as coordinates on each axis."""
    rest, coordinates = b.cast(positions, F32), []
    for axis, size in enumerate(shape):
        stride = prod(shape[axis + 1 :])
        if size == 1 or stride == 1:
            coordinates.append(b.full(rest.shape, 0) if size == 1 else rest)
        else:
            # The half keeps a rounded quotient from falling below a whole number.
            coordinates.append(b.floor(b.linear(rest, 1 / stride, 0.5 / stride)))
            rest = b.sub(rest, b.linear(coordinates[-1], stride))
    return coordinates


def _running_totals(b: Builder, x: Value, width: int) -> Value:
    width = min(width, x.size)
    blocks = b.reshape(b.pad_axis(x, 0, 0, -x.size % width), (-1, width, 1))
    triangle = b.remember((_running_totals, width), lambda: b.constant(np.tri(width).T))
    # Not a FullyConnected layer, which float16 and int8 conversions would make inexact.
    inner = b.reshape(reductions.sum_over(b, b.mul(blocks, triangle), [1]), (-1, width))
    if x.size > width:
        sums = b.reshape(b.slice(inner, 1, width - 1), [-1])
        inner = b.add(inner, b.expand_dims(b.sub(_running_totals(b, sums, width), sums), 1))
    return b.slice(b.reshape(inner, [-1]), 0, 0, x.size)


def _first_reaching(b: Builder, totals: Value, wanted: Value, width: int) -> Value:
    """For each of a column of numbers, the first position where the rising totals reach it: by block, then within."""

    def passed(rows: Value) -> Value:
        return b.reshape(reductions.sum_over(b, b.clamp(b.sub(wanted, rows), 0, 1), [1]), [-1])

    if totals.size <= width:
        return passed(b.expand_dims(totals, 0))
    blocks = b.reshape(b.pad_axis(totals, 0, 0, -totals.size % width, wanted.size), (-1, width))
    block = _first_reaching(b, b.reshape(b.slice(blocks, 1, width - 1), [-1]), wanted, width)
    return b.add(b.linear(block, width), passed(gathering.gather(b, blocks, block, 0)))
