"""Finds the largest elements of a tensor in few layers. Arm NN has nothing that sorts."""

from math import isqrt, log2

import numpy as np

from armnnc.builder import Builder, gathering, integers, reductions
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import Length, Size, as_narrowed, assume_at_least, clipped, highest
from armnnc.builder.padded import filled, open_axes, sizes_of, with_sizes
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_COMPARED_PAIRS, MAX_TOP_K
from armnnc.network import ReduceDescriptor, ReduceOperation, Value
from armnnc.network.integer_ranges import EXACT_IN_FLOAT
from armnnc.network.intervals import bounds
from armnnc.network.shapes import normalize_axis, require, with_size
from armnnc.reference.numbers import FLOAT_MAX

# Up to this k, one search for each result takes fewer layers than ranking.
_SEARCHED_SINGLY = 3
# So many pairs cost less than the layers of a further level would.
_CHEAP_PAIRS = 2**20
_BLOCK, _RUN = 128, 8
# Scaled by the first, the least difference of two floats outweighs any difference of indices scaled by the second.
_KEY_SCALE, _INDEX_SCALE = 2.0**100, 2.0**-75


def top_k(b: Builder, x: Value, k: Size, axis: int, *, largest: bool = True) -> tuple[Value, Value]:
    """Sorted values and their Signed32 indices; equal values come in the order of their indices."""
    axis = normalize_axis(axis, x.rank)
    if open_axes(x) or isinstance(k, Length):
        assume_at_least(b, k, 0)
        assume_at_least(b, sizes_of(x)[axis] - k, 0)
        k = clipped(b, as_narrowed(b, k), 0, x.shape[axis])
        data = filled(b, x, -np.inf if largest else np.inf, [axis])
        values, indices = top_k(b, data, highest(k), axis, largest=largest)
        sizes = with_size(sizes_of(x), axis, k)
        return with_sizes(b, values, sizes), with_sizes(b, indices, sizes)
    require(0 < k <= x.shape[axis], f"k is {k} on an axis of size {x.shape[axis]}")
    lines = b.move_axis(x, axis, -1)
    rows = b.reshape(lines, (-1, x.shape[axis]))
    # Infinities must turn finite to be subtracted. Halving first keeps them apart from the largest floats.
    direction = 0.5 if largest else -0.5
    keys = b.clamp(b.linear(b.cast(rows, F32), direction), -FLOAT_MAX, FLOAT_MAX)
    indices = best_first(b, keys, k)
    if x.data_type.is_wide_integer and bounds(x).magnitude > EXACT_IN_FLOAT:
        indices = _without_rounding(b, b.cast(rows, I32), indices, direction)
    values, indices = (
        b.move_axis(b.reshape(each, (*lines.shape[:-1], k)), -1, axis)
        for each in (pick_in_rows(b, rows, indices), indices)
    )
    return values, indices


def _without_rounding(b: Builder, rows: Value, rough: Value, direction: float) -> Value:
    """Float32 makes ties of large integers. Their distances from the last of a `rough` choice are exact near it."""
    k = rough.shape[1]
    last = pick_in_rows(b, rows, b.slice(rough, 1, -1))
    chosen = best_first(b, b.linear(integers.difference(b, rows, last), direction), k)
    values = pick_in_rows(b, rows, chosen)
    lead = integers.difference(b, b.expand_dims(values, 2), b.expand_dims(values, 1))
    return pick_in_rows(b, chosen, _by_lead(b, b.linear(lead, direction), b.cast(chosen, F32), k))


def pick_in_rows(b: Builder, rows: Value, indices: Value) -> Value:
    """For each row on axis 0, its entries on axis 1 at that row's indices."""
    return gathering.gather(b, rows, indices, 1, batch_dims=1)


def best_first(b: Builder, keys: Value, k: int) -> Value:
    """The positions of the k largest in each row of finite floats."""
    rows, size = keys.shape
    pairs = rows * min(size, 2 * k) ** 2
    if k > _SEARCHED_SINGLY and pairs <= MAX_COMPARED_PAIRS:
        return _by_sorted_blocks(b, keys, k) if _suits_sorted_blocks(size, k) else _by_groups(b, keys, k)
    if k > MAX_TOP_K:
        raise UnsupportedModelError(f"k is {k}, which takes {pairs:,} comparisons; the limit is {MAX_COMPARED_PAIRS:,}")
    places = b.cast(b.positions((1, size)), F32)
    found = [reductions.arg_extreme(b, keys, 1, largest=True, keep_dims=True)]
    while len(found) < k:
        distance = b.abs(b.sub(b.cast(found[-1], F32), places))
        keys = b.minimum(keys, b.mul(b.sub(distance, 0.5), np.inf))
        found.append(reductions.arg_extreme(b, keys, 1, largest=True, keep_dims=True))
    return b.concat(found, 1)


def _by_groups(b: Builder, keys: Value, k: int) -> Value:
    """The best k lie in the k groups of neighbours with the best maxima, so only those need ranking."""
    rows, size = keys.shape
    affordable = isqrt(_CHEAP_PAIRS // rows)
    width = max(2, min(affordable // k, isqrt(size // k) + 1))
    if size <= max(width * k, affordable // 4):
        return _by_rank(b, keys, b.constant(np.arange(size)[None], F32), k)
    groups = b.reshape(b.pad_axis(keys, 1, 0, -size % width, -FLOAT_MAX), (rows, -1, width))
    maxima = b.emit(ReduceDescriptor(True, (2,), ReduceOperation.Max), groups)
    chosen = _by_groups(b, b.reshape(maxima, (rows, -1)), k)
    starts = b.linear(b.cast(b.expand_dims(chosen, 2), F32), width)
    indices = b.reshape(b.add(starts, np.arange(width)), (rows, -1))
    order = _by_rank(b, b.reshape(pick_in_rows(b, groups, chosen), (rows, -1)), indices, k)
    return b.cast(pick_in_rows(b, indices, order), I32)


def _suits_sorted_blocks(size: int, k: int) -> bool:
    """Groups take a level of 2k candidates for each halving, which is dear where k is large."""
    blocks = -(-size // _BLOCK)
    pairs = size * _BLOCK + (size // _RUN) ** 2 + (k + blocks * _RUN) ** 2
    return k >= 4 * _BLOCK and size > 2 * k and pairs < (2 * k) ** 2 * log2(size / k)


def _by_sorted_blocks(b: Builder, keys: Value, k: int) -> Value:
    """Once each block is sorted, all but one of its runs lie wholly among the best k or wholly outside them."""
    rows, size = keys.shape
    blocks = b.reshape(b.pad_axis(keys, 1, 0, -size % _BLOCK, -FLOAT_MAX), (-1, _BLOCK))
    count = blocks.shape[0] // rows
    order = _by_rank(b, blocks, b.constant(np.arange(_BLOCK)[None], F32), _BLOCK)
    indices = b.add(b.cast(order, F32), np.tile(np.arange(count) * _BLOCK, rows)[:, None])
    runs = [b.reshape(each, (rows, -1, _RUN)) for each in (pick_in_rows(b, blocks, order), indices)]
    heads, places = (b.pick(each, 2, 0) for each in runs)
    chosen = _by_rank(b, heads, places, min(k // _RUN + count, heads.shape[1]))
    keys, indices = (b.reshape(pick_in_rows(b, each, chosen), (rows, -1)) for each in runs)
    return b.cast(pick_in_rows(b, indices, _by_rank(b, keys, indices, k)), I32)


def _by_rank(b: Builder, keys: Value, indices: Value, k: int) -> Value:
    return _by_lead(b, b.sub(b.expand_dims(keys, 2), b.expand_dims(keys, 1)), indices, k)


def _by_lead(b: Builder, lead: Value, indices: Value, k: int) -> Value:
    """An element's rank is the number of those that beat it: by a lead over it, or else by a lower index."""
    lead = b.linear(lead, _KEY_SCALE)
    tiny = b.linear(indices, _INDEX_SCALE)
    lead = b.sub(b.add(lead, b.expand_dims(tiny, 1)), b.expand_dims(tiny, 2))
    ranks = b.linear(reductions.sum_over(b, b.clamp(lead, 0, _INDEX_SCALE), [1]), 1 / _INDEX_SCALE)
    return reductions.arg_extreme(b, b.squared_difference(ranks, np.arange(k)[:, None]), 2, largest=False)
