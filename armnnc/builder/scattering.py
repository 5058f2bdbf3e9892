"""Recipes that write at positions held by a tensor. An update replaces what is there, or is reduced with it."""

from math import prod

import numpy as np

from armnnc.builder import Builder, gathering, reductions
from armnnc.builder.emitter import F32, I32
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_SCATTER_PAIRS, check_unrolled_steps
from armnnc.network import BinaryOperation, ReduceOperation, Value
from armnnc.network.integer_ranges import INT32
from armnnc.network.shapes import around_axis, normalize_axis, with_size
from armnnc.network.tensor import Array

# How two values combine, and the value that changes nothing.
_COMBINATIONS = {
    ReduceOperation.Sum: (BinaryOperation.Add, 0),
    ReduceOperation.Prod: (BinaryOperation.Mul, 1),
    ReduceOperation.Max: (BinaryOperation.Maximum, -np.inf),
    ReduceOperation.Min: (BinaryOperation.Minimum, np.inf),
}


def scatter_nd(b: Builder, x: Value, coordinates: Value, updates: Value, reduction: ReduceOperation | None) -> Value:
    depth = coordinates.shape[-1]
    rows = b.reshape(x, (prod(x.shape[:depth]), -1))
    updates = b.reshape(updates, (-1, rows.shape[1]))
    places = gathering.row_numbers(b, x.shape[:depth], coordinates)
    if places.is_constant:
        result = _scatter_rows(b, rows, places.data.ravel(), updates, reduction)
    else:
        rows, updates = b.expand_dims(rows, 0), b.expand_dims(updates, 0)
        result = scatter_by_matching(b, rows, b.reshape(places, (1, -1, 1)), updates, reduction)
    return b.reshape(result, x.shape)


def scatter_elements(
    b: Builder, x: Value, indices: Value, updates: Value, axis: int, reduction: ReduceOperation | None
) -> Value:
    """The inverse of `gather_elements`."""
    axis = normalize_axis(axis, x.rank)
    if indices.is_constant or with_size(indices.shape, axis, 1) != with_size(x.shape, axis, 1):
        places = b.reshape(gathering.element_positions(b, x, indices, axis), (-1, 1))
        return b.reshape(scatter_nd(b, b.reshape(x, [-1]), places, updates, reduction), x.shape)
    lines, places, updates = (b.reshape(each, around_axis(each.shape, axis)) for each in (x, indices, updates))
    return b.reshape(scatter_by_matching(b, lines, places, updates, reduction), x.shape)


def _scatter_rows(b: Builder, rows: Value, places: Array, updates: Value, reduction: ReduceOperation | None) -> Value:
    count, waiting = rows.shape[0], np.arange(len(places))
    b.charge(8 * count)
    check_unrolled_steps(1 if reduction is None else int(np.bincount(places).max(initial=0)))
    while waiting.size:
        turn, new = waiting, updates  # of several for one place, only the last one counts
        if reduction is not None:
            turn = waiting[np.unique(places[waiting], return_index=True)[1]]  # one for each place in a round
            there = b.take(rows, places[turn], 0)
            new = b.binary(_COMBINATIONS[reduction][0], there, b.take(updates, turn, 0))
        sources = np.arange(count)
        sources[places[turn]] = count + np.arange(len(turn))
        rows, waiting = b.take(b.concat([rows, new], 0), sources, 0), np.setdiff1d(waiting, turn)
    return rows


def scatter_by_matching(
    b: Builder, x: Value, places: Value, updates: Value, reduction: ReduceOperation | None
) -> Value:
    """Along axis 1 of three, by comparing each update's place with every place. `places` may have width 1."""
    size, count = x.shape[1], updates.shape[1]
    if (pairs := size * (places if reduction is None else updates).size) > MAX_SCATTER_PAIRS:
        raise UnsupportedModelError(
            f"indices known only at run time would take {pairs:,} comparisons; the limit is {MAX_SCATTER_PAIRS:,}"
        )
    everywhere = b.positions((1, size, 1))
    hits = b.equal(b.expand_dims(b.cast(places, I32), 1), b.expand_dims(everywhere, 2))
    if reduction is not None:
        operation, neutral = _COMBINATIONS[reduction]
        carrier = x.data_type if x.data_type.is_wide_integer else F32
        neutral = neutral if carrier is F32 else np.clip(neutral, *INT32)
        landed = b.select(hits, b.expand_dims(b.cast(updates, carrier), 1), neutral)
        reduced = reductions.reduce(b, landed, reduction, [2], keep_dims=False)
        return b.cast(b.binary(operation, b.cast(x, carrier), reduced), x.data_type)
    numbered = b.mul(b.cast(hits, F32), size + np.arange(count).reshape(-1, 1))
    last = reductions.reduce(b, numbered, ReduceOperation.Max, [2], keep_dims=False)
    sources, both = b.cast(b.maximum(last, b.cast(everywhere, F32)), I32), b.concat([x, updates], 1)
    if places.shape[2] == 1:
        return gathering.gather(b, both, b.pick(sources, 2, 0), 1, batch_dims=1)
    return gathering.gather_elements(b, both, sources, 1)
