"""Recipes for tensors of which only the first rows count. The number of those is a Signed32 scalar."""

from collections.abc import Sequence
from math import isqrt, prod

import numpy as np

from armnnc.builder import Builder, gathering, reductions
from armnnc.builder.emitter import BOOL, F32, I32
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_SELECTED_FROM
from armnnc.network import Value
from armnnc.network.shapes import with_size

_WIDEST, _NARROWEST = 128, 4
_CHEAP_PAIRS = 2**21


def flags_before(b: Builder, count: Value, size: int) -> Value:
    """A float vector that is 1 at the first `count` places and 0 at the others."""
    return b.clamp(b.sub(b.cast(count, F32), places_up_to(b, size)), 0, 1)


def places_up_to(b: Builder, size: int) -> Value:
    return b.remember((places_up_to, size), lambda: b.cast(b.positions((size,)), F32))


def closed_up(b: Builder, x: Value, gaps: Sequence[tuple[Value, Value]], axis: int, size: int) -> Value:
    """`size` rows of `x` without its gaps, each a place in the result and a number of rows. The last row repeats."""
    places = sources = places_up_to(b, size)
    for start, rows in gaps:
        is_after = b.clamp(b.sub(b.add(places, 1), b.cast(start, F32)), 0, 1)
        sources = b.add(sources, b.mul(is_after, b.cast(rows, F32)))
    return gathering.gather(b, x, b.clamp(sources, 0, x.shape[axis] - 1), axis)


def filled(b: Builder, x: Value, count: Value, axis: int, value: float, size: int | None = None) -> Value:
    """`size` rows: the first `count` of `x`, then `value`. It gathers, because the other rows may hold NaN."""
    stored = round(value / x.quantization.scale) + x.quantization.offset if x.quantization else value
    row = b.restate(b.full(with_size(x.shape, axis, 1), stored, x.data_type), x.quantization)
    gap = count, b.constant(x.shape[axis], I32)
    return closed_up(b, b.concat([x, row], axis), [gap], axis, x.shape[axis] if size is None else size)


def masked(b: Builder, x: Value, count: Value, axis: int, value: float) -> Value:
    """As `filled`, for floats whose other rows are finite: by a product, which is much cheaper."""
    flags = b.reshape(flags_before(b, count, x.shape[axis]), with_size((1,) * x.rank, axis, -1))
    return b.add(b.mul(x, flags), b.select(b.greater(flags, 0), 0, value)) if value else b.mul(x, flags)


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
