"""Recipes that write at positions held by a tensor. An update replaces what is there, or is reduced with it."""

from math import gcd, prod

import numpy as np

from armnnc.builder import Builder, gathering, reductions
from armnnc.builder.choices import possible_values
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import need
from armnnc.builder.padded import broadcast_sizes, filled, open_axes, plain, sizes_of, with_sizes
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_SCATTER_PAIRS, check_unrolled_steps
from armnnc.network import BinaryOperation, ReduceOperation, Value
from armnnc.network.integer_ranges import INT32
from armnnc.network.shapes import around_axis, normalize_axis, require, with_size
from armnnc.network.tensor import Array

_MAX_WRITERS = 64
# How two values combine, and the value that changes nothing.
_COMBINATIONS = {
    ReduceOperation.Sum: (BinaryOperation.Add, 0),
    ReduceOperation.Prod: (BinaryOperation.Mul, 1),
    ReduceOperation.Max: (BinaryOperation.Maximum, -np.inf),
    ReduceOperation.Min: (BinaryOperation.Minimum, np.inf),
}


def scatter_nd(b: Builder, x: Value, coordinates: Value, updates: Value, reduction: ReduceOperation | None) -> Value:
    depth = coordinates.shape[-1]
    if any(map(open_axes, (x, coordinates, updates))):
        broadcast_sizes(b, sizes_of(updates), (*sizes_of(coordinates)[:-1], *sizes_of(x)[depth:]))
        for size in sizes_of(x)[:depth]:
            need(size)
        # The padding points past the end, where it matches no place.
        places = filled(b, b.cast(coordinates, I32), x.shape[0])
        data = scatter_nd(
            b, plain(b, x), places, filled(b, updates, 0) if reduction is not None else plain(b, updates), reduction
        )
        return with_sizes(b, data, sizes_of(x))
    rows = b.reshape(x, (prod(x.shape[:depth]), -1))
    places = gathering.row_numbers(b, x.shape[:depth], coordinates)
    return b.reshape(scatter_rows(b, rows, places, updates, reduction), x.shape)


def scatter_rows(b: Builder, rows: Value, places: Value, updates: Value, reduction: ReduceOperation | None) -> Value:
    """Writes a row of the updates at each of the places. One whose place is outside the matrix is dropped."""
    places, updates = b.reshape(places, [-1]), b.reshape(updates, (-1, rows.shape[1]))
    require(places.size == updates.shape[0], f"{places.size} indices do not fit {updates.shape[0]} updates")
    if places.is_constant:
        inside = np.flatnonzero((places.data >= 0) & (places.data < rows.shape[0]))
        return _at_known_places(b, rows, places.data[inside], b.take(updates, inside, 0), reduction)
    if reduction is None and (possible := possible_values(b, places)) is not None:
        writers = _writers(possible, rows.shape[0])
        if writers is not None:
            return _among_few_places(b, rows, places, updates, writers)
    rows, updates = b.expand_dims(rows, 0), b.expand_dims(updates, 0)
    return b.pick(scatter_by_matching(b, rows, b.reshape(places, (1, -1, 1)), updates, reduction), 0, 0)


def scatter_elements(
    b: Builder, x: Value, indices: Value, updates: Value, axis: int, reduction: ReduceOperation | None
) -> Value:
    """The inverse of `gather_elements`."""
    axis = normalize_axis(axis, x.rank)
    is_known = indices.is_constant or (reduction is None and possible_values(b, indices) is not None)
    if is_known or with_size(indices.shape, axis, 1) != with_size(x.shape, axis, 1):
        places = b.reshape(gathering.element_positions(b, x, indices, axis), (-1, 1))
        return b.reshape(scatter_nd(b, b.reshape(x, [-1]), places, updates, reduction), x.shape)
    lines, places, updates = (b.reshape(each, around_axis(each.shape, axis)) for each in (x, indices, updates))
    return b.reshape(scatter_by_matching(b, lines, places, updates, reduction), x.shape)


def _at_known_places(
    b: Builder, rows: Value, places: Array, updates: Value, reduction: ReduceOperation | None
) -> Value:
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


def _writers(possible: Array, count: int) -> Array | None:
    """From the places that each update may have: the updates that may reach each of `count` rows, earliest first.

    As [turns, count]. Where a row has fewer, its first turns go to update 0, which any later one overwrites.
    """
    updates = np.broadcast_to(np.arange(possible.shape[1]), possible.shape)
    inside = (possible >= 0) & (possible < count)
    places, updates = np.divmod(
        np.unique(possible[inside].astype(np.int64) * possible.shape[1] + updates[inside]), possible.shape[1]
    )
    from_last = np.searchsorted(places, places, "right") - np.arange(len(places))
    if (turns := from_last.max(initial=0)) > _MAX_WRITERS:
        return None
    writers = np.zeros((turns, count), np.int64)
    writers[turns - from_last, places] = updates
    return writers


def _taken_in_blocks(b: Builder, x: Value, indices: Array) -> Value:
    """Rows of `x`. If equal blocks of the result read their own blocks of `x` alike, one block's indices will do."""
    common = gcd(len(indices), x.shape[0])
    for blocks in (count for count in range(common, 0, -1) if common % count == 0):
        within = indices.reshape(blocks, -1) - np.arange(blocks)[:, None] * (x.shape[0] // blocks)
        if (within == within[0]).all() and within.max() < x.shape[0] // blocks:
            break
    return b.reshape(b.take(b.reshape(x, (blocks, -1, x.shape[1])), within[0], 1), (len(indices), -1))


def _among_few_places(b: Builder, rows: Value, places: Value, updates: Value, writers: Array) -> Value:
    """Each row asks the few updates that may reach it whether they do."""
    own = b.positions((rows.shape[0], 1))
    if len(writers) and rows.is_constant and (rows.data == rows.data.flat[0]).all():
        rows = b.take_ranges(rows, [range(1), range(1)])
    for turn in writers:
        hits = b.equal(_taken_in_blocks(b, b.expand_dims(b.cast(places, I32), 1), turn), own)
        rows = b.select(hits, _taken_in_blocks(b, updates, turn), rows)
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
