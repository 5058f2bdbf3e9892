"""What operators do to padded tensors, whatever the format. Each refuses where the padding would show."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from math import inf, prod
from typing import NoReturn

import numpy as np

from armnnc.builder import Builder, compaction, gathering
from armnnc.builder.emitter import F32, I32
from armnnc.builder.movement import PadMode
from armnnc.errors import UnsupportedModelError
from armnnc.network import DataType, Value
from armnnc.network.shapes import normalize_axis, require, with_size
from armnnc.parsers.padded.lengths import (
    Length,
    Size,
    computed,
    counted,
    divided,
    highest,
    larger,
    lowest,
    need,
    smaller,
)
from armnnc.parsers.padded.values import (
    has_finite_padding,
    holds_positions,
    open_axes,
    plain,
    sizes_of,
    with_sizes,
)


def refuse(what: str) -> NoReturn:
    raise UnsupportedModelError(f"it {what} whose length depends on the data, which Arm NN's static shapes cannot hold")


def replaced(sizes: Sequence[Size], axis: int, size: Size) -> tuple[Size, ...]:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def broadcast_sizes(*shapes: Sequence[Size]) -> list[Size]:
    result: list[Size] = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(stretched := set(sizes) - {1}) > 1:
            refuse("combines an axis of another length with one")
        result.append(stretched.pop() if stretched else 1)
    return result[::-1]


def where_true(b: Builder, flags: Value) -> tuple[Value, Size]:
    """The flat positions at which Booleans are true, and their number."""
    if flags.is_constant:
        found = np.flatnonzero(flags.data)
        return b.constant(found, I32), found.size
    positions, count = compaction.true_positions(b, b.reshape(flags, [-1]))
    return positions, counted(count, flags.size)


def coordinates_of_true(b: Builder, flags: Value, data_type: DataType, axis: int) -> Value:
    """A matrix with the coordinates of one element along `axis`."""
    if flags.is_constant:
        return b.move_axis(b.constant(np.argwhere(flags.data), data_type), 1, axis)
    require(flags.rank, "a scalar has no coordinates")
    positions, count = where_true(b, flags)
    parts = compaction.unravelled(b, positions, flags.shape)
    data = b.cast(b.stack(parts, axis), data_type)
    return with_sizes(b, data, replaced((count, count), axis, flags.rank), holds_positions=True)


def _round_open_axes(sizes: Sequence[Size]) -> list[Size]:
    """The elements before the first open axis, and those from each open axis up to the next."""
    runs: list[Size] = [1]
    for size in sizes:
        if isinstance(size, Length):
            runs.append(size)
        else:
            runs[-1] *= size
    return runs


def _left_over(before: Sequence[Size], given: Sequence[Size]) -> Size:
    """The size that -1 stands for beside the given ones. Equal sizes cancel first, since lengths have no product."""
    common = Counter(before) & Counter(given)
    rest = divided(*(prod((Counter(sizes) - common).elements()) for sizes in (before, given)))
    return refuse("splits an axis") if rest is None else rest


def reshaped(b: Builder, x: Value, target: Sequence[Size]) -> Value:
    """The target may have one -1. An open axis must keep the number of elements before it."""
    sizes = list(target)
    if -1 in sizes:
        sizes[sizes.index(-1)] = _left_over(sizes_of(x), [size for size in sizes if size != -1])
    if _round_open_axes(sizes_of(x)) != _round_open_axes(sizes):
        refuse("interleaves the rows of an axis")
    data = b.reshape(plain(b, x), list(map(highest, sizes)))
    return with_sizes(b, data, sizes, holds_positions(x), has_finite_padding(x))


def broadcast(b: Builder, x: Value, target: Sequence[Size]) -> Value:
    sizes = broadcast_sizes(sizes_of(x), target)
    return with_sizes(b, b.broadcast_to(plain(b, x), list(map(highest, sizes))), sizes, holds_positions(x))


def sliced(b: Builder, x: Value, axis: int, start: Size, stop: Size, step: int = 1) -> Value:
    """Python's x[start:stop:step] on one axis."""
    size, data = sizes_of(x)[axis], plain(b, x)
    if not any(isinstance(each, Length) for each in (size, start, stop)):
        data = b.slice(data, axis, max(highest(start), -highest(size)), highest(stop), step)
        return with_sizes(b, data, replaced(sizes_of(x), axis, data.shape[axis]), holds_positions(x))
    if step != 1:
        refuse("takes steps along an axis")

    def placed(index: Size) -> Size:
        if lowest(index) < 0 <= highest(index):
            refuse("may count from either end of an axis")
        return larger(b, size + index, 0) if highest(index) < 0 else smaller(b, size, index)

    start, stop = placed(start), placed(stop)
    length = smaller(b, larger(b, stop - start, 0), data.shape[axis] - lowest(start))
    if isinstance(start, Length):
        places = b.cast(b.add(b.positions((highest(length),)), computed(b, start)), F32)
        data = gathering.gather(b, data, b.clamp(places, 0, data.shape[axis] - 1), axis)
    else:
        data = b.slice(data, axis, start)
    return with_sizes(b, data, replaced(sizes_of(x), axis, length), holds_positions(x))


def concatenated(b: Builder, parts: Sequence[Value], axis: int, whole: Callable[[], Value]) -> Value:
    """`whole` gives the parts joined with their padding."""
    parts = [part for part in parts if part.size]
    axis = normalize_axis(axis, parts[0].rank)
    if len({replaced(sizes_of(part), axis, 1) for part in parts}) > 1:
        refuse("joins an axis of another length to one")
    total: Size = 0
    gaps = []
    for position, part in enumerate(parts):
        size = sizes_of(part)[axis]
        total += size
        if isinstance(size, Length) and position < len(parts) - 1:
            gaps.append((computed(b, total), computed(b, part.shape[axis] - size)))
    data = compaction.closed_up(b, whole(), gaps, axis, highest(total)) if gaps else whole()
    return with_sizes(b, data, replaced(sizes_of(parts[0]), axis, total), all(map(holds_positions, parts)))


def padded(b: Builder, x: Value, pads: Mapping[int, tuple[Size, Size]], value: float) -> Value:
    """`value` is a real value."""
    data, sizes = plain(b, x), list(sizes_of(x))
    for axis, (before, after) in pads.items():
        size = sizes[axis]
        if isinstance(before, Length) or (before < 0 and isinstance(size, Length)):
            refuse("pads or crops the start of an axis")
        if isinstance(after, Length) or (after and isinstance(size, Length)):
            room = highest(size + after)
            data = compaction.filled(b, data, computed(b, size, room), axis, value, room)
            data = b.pad_axis(data, axis, before, 0, value)
        else:
            data = b.pad_axis(data, axis, before, after, value)
        sizes[axis] = size + after + before
    return with_sizes(b, data, sizes)


def _read_at(b: Builder, x: Value, axis: int, places: Value, size: Size) -> Value:
    """Along an axis of that size. Places beyond either end read the element at that end."""
    last = b.cast(computed(b, size - 1), F32)
    return gathering.gather(b, x, b.relu(b.minimum(places, last)), axis)


def with_last_repeated(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    """A plain value whose padding on those axes repeats the last real element."""
    data = plain(b, x)
    for axis in axes:
        data = _read_at(b, data, axis, compaction.places_up_to(b, x.shape[axis]), sizes_of(x)[axis])
    return data


def extended(b: Builder, x: Value, pads: Mapping[int, tuple[Size, Size]], mode: PadMode) -> Value:
    """Padded with its own elements."""
    data, sizes = plain(b, x), list(sizes_of(x))
    for axis, (before, after) in pads.items():
        size = sizes[axis]
        if isinstance(before, Length) or isinstance(after, Length):
            refuse("mirrors or repeats as many elements as an axis has")
        if not (isinstance(size, Length) and (before or after)):
            data = b.pad(data, [(before, after) if other == axis else (0, 0) for other in range(x.rank)], mode)
        elif mode not in ("reflect", "edge") or min(before, after) < 0:
            refuse("wraps round, or crops, an axis")
        else:
            places = b.sub(compaction.places_up_to(b, highest(size) + before + after), before)
            if mode == "reflect":
                last = b.cast(computed(b, size - 1), F32)
                places = b.sub(last, b.abs(b.sub(last, b.abs(places))))
            data = _read_at(b, data, axis, places, size)
        sizes[axis] = size + before + after
    return with_sizes(b, data, sizes)


def safe_indices(b: Builder, indices: Value, sizes: Sequence[Size]) -> Value:
    """Signed32 indices that are in range even where they are padding, and not negative.

    With several sizes, the last axis holds coordinates.
    """
    data = b.cast(plain(b, indices), I32)
    is_known = data.is_constant and data.data.min(initial=0) >= 0
    for size in sizes:
        need(size, int(data.data.max(initial=0)) + 1 if is_known else inf)
    if is_known or holds_positions(indices):
        return data
    ends = b.concat([b.reshape(computed(b, size), [1]) for size in sizes], 0)
    is_negative = b.cast(b.clamp(b.neg(b.cast(data, F32)), 0, 1), I32)
    data = b.add(data, b.mul(is_negative, ends if len(sizes) > 1 else b.reshape(ends, ())))
    for axis, size in open_axes(indices).items():
        flags = compaction.flags_before(b, computed(b, size, rows=0), data.shape[axis])
        data = b.mul(data, b.reshape(b.cast(flags, I32), with_size((1,) * data.rank, axis, -1)))
    # A source with no rows to read from reads none, but the file does.
    return b.cast(b.relu(b.cast(data, F32)), I32) if any(isinstance(size, Length) for size in sizes) else data


def gathered(b: Builder, x: Value, indices: Value, axis: int) -> Value:
    axis, sizes = normalize_axis(axis, x.rank), sizes_of(x)
    data = gathering.gather(b, plain(b, x), safe_indices(b, indices, [sizes[axis]]), axis)
    return with_sizes(b, data, (*sizes[:axis], *sizes_of(indices), *sizes[axis + 1 :]), holds_positions(x))


def gathered_nd(b: Builder, x: Value, coordinates: Value) -> Value:
    depth, sizes = coordinates.shape[-1], sizes_of(x)
    data = gathering.gather_nd(b, plain(b, x), safe_indices(b, coordinates, sizes[:depth]))
    return with_sizes(b, data, (*sizes_of(coordinates)[:-1], *sizes[depth:]), holds_positions(x))


def selected(b: Builder, condition: Value, first: Value, second: Value) -> Value:
    """One of two tensors of one rank, of which at least one is padded."""
    pairs = list(zip(sizes_of(first), sizes_of(second), strict=True))
    sides = [
        b.pad(side, [(0, max(map(highest, pair)) - size) for pair, size in zip(pairs, side.shape)])
        for side in (plain(b, first), plain(b, second))
    ]
    sizes = [
        pair[0]
        if pair[0] == pair[1]
        else counted(
            b.select(condition, *(computed(b, size, rows=0) for size in pair)),
            max(map(highest, pair)),
            min(map(lowest, pair)),
            sources=pair,
        )
        for pair in pairs
    ]
    positions = all(holds_positions(side) or not side.size for side in (first, second))
    return with_sizes(b, b.select(condition, *sides), sizes, positions)
