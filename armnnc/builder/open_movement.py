"""The builder's basic recipes, for tensors with open lengths. Each refuses where the padding would show."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from math import prod
from typing import Any

import numpy as np

from armnnc.builder import size_arithmetic
from armnnc.builder.arithmetic import Operand
from armnnc.builder.emitter import F32
from armnnc.builder.lengths import (
    Length,
    Size,
    any_open,
    as_narrowed,
    assume_at_least,
    assume_equal,
    computed,
    divided,
    highest,
    is_read,
    is_wide,
    larger,
    lowest,
    refuse,
    require_equal,
    room_for,
    smaller,
)
from armnnc.builder.movement import OpenPads, PadMode
from armnnc.builder.open_slices import CUT, OpenSlices
from armnnc.builder.padded import (
    MISMATCH,
    Padded,
    Padding,
    Sizes,
    across,
    broadcast_sizes,
    elementwise,
    filled,
    open_axes,
    padding_of,
    places_up_to,
    plain,
    sizes_of,
    with_sizes,
)
from armnnc.builder.rooms import with_room
from armnnc.network import DataType, Descriptor, TensorInfo, Trait, Value
from armnnc.network.shapes import normalize_axis, require, with_size

_MOVED = ~Padding.ANY


class Builder(OpenSlices):
    """Emits layers, moves data and does elementwise arithmetic, with open lengths too.

    The `shape` of a padded value is its room, and `sizes_of` tells its sizes.
    """

    def emit_stated(
        self, descriptor: Descriptor, inputs: Sequence[Value], infos: Sequence[TensorInfo]
    ) -> tuple[Value, ...]:
        if not any(isinstance(value, Padded | Sizes) for value in inputs):
            return super().emit_stated(descriptor, inputs, infos)
        if result := size_arithmetic.folded(self, descriptor, inputs, infos[0]):
            return (result,)
        is_padded = any(isinstance(value, Padded) for value in inputs)
        if is_padded and not descriptor.traits & (Trait.UNARY | Trait.BINARY):
            refuse("needs a fixed size for an axis")
        results = super().emit_stated(descriptor, [plain(self, value) for value in inputs], infos)
        return (elementwise(self, results[0], inputs),) if is_padded else results

    def append(self, descriptor: Descriptor, inputs: Sequence[Value], infos: Sequence[TensorInfo]) -> tuple[Value, ...]:
        if any(isinstance(value, Padded | Sizes) for value in inputs):
            refuse("needs a fixed size for an axis")
        return super().append(descriptor, inputs, infos)

    def aligned(self, *operands: Operand) -> list[Value]:
        values = super().aligned(*operands)
        if any(isinstance(value, Padded) for value in values):
            broadcast_sizes(self, *map(sizes_of, values))  # before their rooms are held against each other
        return values

    def select(self, condition: Value, x: Operand, y: Operand) -> Value:
        inputs = [condition, *self.aligned(x, y)]
        if not any(isinstance(value, Padded) for value in inputs):
            return super().select(*inputs)
        broadcast_sizes(self, *map(sizes_of, inputs))
        return elementwise(self, super().select(*(plain(self, value) for value in inputs)), inputs)

    def full(self, shape: Sequence[Size], fill: Any, data_type: DataType = F32) -> Value:
        shape = [with_room(self, size) for size in shape]
        data = super().full(room_for(shape), fill, data_type)
        return with_sizes(self, data, shape, padding_of(data)) if any_open(shape) else data

    def reshape(self, x: Value, sizes: Sequence[Size]) -> Value:
        """An open axis must keep the number of elements before it."""
        if not (isinstance(x, Padded) or any_open(sizes)):
            return super().reshape(x, sizes)
        sizes = list(sizes)
        if -1 in sizes:
            sizes[sizes.index(-1)] = self.left_over(sizes_of(x), [size for size in sizes if size != -1])
        before, after = _round_open_axes(sizes_of(x)), _round_open_axes(sizes)
        if len(before) != len(after) or before[0] != after[0]:
            refuse("interleaves the rows of an axis")
        for pair in zip(before, after):
            require_equal(self, *pair, "interleaves the rows of an axis")
        return with_sizes(self, super().reshape(plain(self, x), room_for(sizes)), sizes, padding_of(x))

    def left_over(self, before: Sequence[Size], given: Sequence[Size]) -> Size:
        """The size that -1 stands for beside the given ones. Equal sizes cancel first, as lengths have no product."""
        common = Counter(before) & Counter(given)
        whole, part = (prod((Counter(sizes) - common).elements()) for sizes in (before, given))
        return divided(self, whole, part, "splits an axis")

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if not isinstance(x, Padded):
            return super().transpose(x, order)
        return with_sizes(self, super().transpose(x.padded, order), [x.sizes[axis] for axis in order], x.padding)

    def take_ranges(self, x: Value, ranges: Sequence[range]) -> Value:
        if not isinstance(x, Padded):
            return super().take_ranges(x, ranges)
        axes = [axis for axis, taken in enumerate(ranges) if taken != range(x.shape[axis])]
        return across(self, x, axes, lambda data: self.take_ranges(data, ranges), _MOVED)

    def take(self, x: Value, indices: Sequence[int] | np.ndarray, axis: int) -> Value:
        if not isinstance(x, Padded):
            return super().take(x, indices, axis)
        axis = normalize_axis(axis, x.rank)
        taken = across(self, x, [axis], lambda data: self.take(data, np.ravel(indices), axis), _MOVED)
        return self.reshape(taken, (*x.sizes[:axis], *np.shape(indices), *x.sizes[axis + 1 :]))

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        parts = [part for part in parts if part.size] or parts
        if len(parts) == 1 or not any(isinstance(part, Padded) for part in parts):
            return super().concat(parts, axis)
        axis = normalize_axis(axis, parts[0].rank)
        for pair in pairwise(with_size(sizes_of(part), axis, 1) for part in parts):
            for sizes in filter(any_open, zip(*pair)):
                require_equal(self, *sizes, "joins an axis of another length to one")
        data = super().concat([plain(self, part) for part in parts], axis)
        total = sum(sizes_of(part)[axis] for part in parts)
        kept = padding_of(*parts)
        if any_open(sizes_of(part)[axis] for part in parts[:-1]):
            data = self._closed_up(data, parts, axis, highest(total))
            kept &= ~Padding.ZERO
        result = with_sizes(self, data, with_size(sizes_of(parts[0]), axis, total), kept)
        if isinstance(result, Padded):
            result.newest = parts[-1]
        return result

    def _closed_up(self, joined: Value, parts: Sequence[Value], axis: int, room: int) -> Value:
        """Without the padding between the parts."""
        places = sources = places_up_to(self, room)
        end: Size = 0
        for part in parts[:-1]:
            size = sizes_of(part)[axis]
            end += size
            if isinstance(size, Length):
                is_after = self.clamp(self.sub(self.add(places, 1), self.cast(computed(self, end), F32)), 0, 1)
                gap = self.cast(computed(self, part.shape[axis] - size), F32)
                sources = self.add(sources, self.mul(is_after, gap))
        return self.read_at(joined, axis, sources)

    def tile(self, x: Value, multiples: Sequence[Size]) -> Value:
        if not (isinstance(x, Padded) or any_open(multiples)):
            return super().tile(x, multiples)
        if any(multiples[axis] != 1 for axis in open_axes(x)):
            refuse("repeats an axis")
        multiples = [with_room(self, times) if is_wide(times) else larger(self, times, 0) for times in multiples]
        sizes = [size * times for size, times in zip(sizes_of(x), multiples)]
        kept = padding_of(x) & (~Padding.ZERO if any_open(multiples) else _MOVED)
        return with_sizes(self, super().tile(plain(self, x), room_for(multiples)), sizes, kept)

    def broadcast_to(self, x: Value, sizes: Sequence[Size]) -> Value:
        if not (isinstance(x, Padded) or any_open(sizes)):
            return super().broadcast_to(x, sizes)
        x = self.with_rank(x, len(sizes))
        sizes = list(sizes)
        for axis in (axis for axis in range(-len(sizes), 0) if is_read(sizes[axis])):
            own = sizes_of(x)[axis]
            if own == 1:
                sizes[axis] = with_room(self, sizes[axis])
            elif own != sizes[axis]:
                assume_equal(self, own, sizes[axis], MISMATCH)
                sizes[axis] = own
        sizes = broadcast_sizes(self, sizes_of(x), sizes)
        return self.tile(x, [wanted if size == 1 else 1 for size, wanted in zip(sizes_of(x), sizes)])

    def pad(self, x: Value, pads: OpenPads, mode: PadMode = "constant", value: float = 0.0) -> Value:
        if not (isinstance(x, Padded) or any(map(any_open, pads))):
            return super().pad(x, pads, mode, value)
        require(len(pads) == x.rank, f"{len(pads)} pairs of pads do not fit shape {list(x.shape)}")
        for amount in filter(is_wide, chain(*pads)):
            assume_at_least(self, amount, 0)
        pads = [(self._amount(before), self._amount(after)) for before, after in pads]
        sizes = sizes_of(x)
        are_open = [any_open([size, *pair]) for size, pair in zip(sizes, pads)]
        static = [(0, 0) if is_open else pair for is_open, pair in zip(are_open, pads)]
        data = super().pad(plain(self, x), static, mode, value)
        sizes = tuple(size if is_open else room for is_open, size, room in zip(are_open, sizes, data.shape))
        x = with_sizes(self, data, sizes, padding_of(x) & (CUT if np.isfinite(value) else Padding.ANY))
        for axis, (before, after) in enumerate(pads):
            if are_open[axis] and (before != 0 or after != 0):
                x = self._cropped(x, axis, before, after)
                added = larger(self, before, 0), larger(self, after, 0)
                x = (
                    self._bordered(x, axis, *added, value)
                    if mode == "constant"
                    else self._extended(x, axis, *added, mode)
                )
        return x

    def _amount(self, amount: Size) -> Size:
        amount = as_narrowed(self, amount)
        return with_room(self, amount) if is_wide(amount) else amount

    def _cropped(self, x: Value, axis: int, before: Size, after: Size) -> Value:
        if min(lowest(before), lowest(after)) >= 0:
            return x
        stop = larger(self, sizes_of(x)[axis] + smaller(self, after, 0), 0)
        return self.slice(x, axis, larger(self, before * -1, 0), stop)

    def _bordered(self, x: Value, axis: int, before: Size, after: Size, value: float) -> Value:
        size = sizes_of(x)[axis]
        room = highest(size + before + after)
        data = filled(self, x, value, [axis], highest(size + after)) if after != 0 else plain(self, x)
        data = self.pad_axis(data, axis, highest(before), max(room - lowest(before) - x.shape[axis], 0), value)
        if isinstance(before, Length):
            skipped = self.cast(computed(self, highest(before) - before), F32)
            data = self.read_at(data, axis, self.add(places_up_to(self, room), skipped))
        is_filled = after != 0 and len(open_axes(x)) <= 1
        kept = (Padding.FINITE if is_filled else padding_of(x) & CUT) if np.isfinite(value) else Padding.ANY
        return with_sizes(self, data, with_size(sizes_of(x), axis, size + before + after), kept)

    def _extended(self, x: Value, axis: int, before: Size, after: Size, mode: PadMode) -> Value:
        """With its own elements."""
        size = sizes_of(x)[axis]
        if mode == "wrap":
            refuse("wraps round an axis")
        total = size + before + after
        places = self.sub(places_up_to(self, highest(total)), self.cast(computed(self, before), F32))
        last = self.cast(computed(self, size - 1), F32)
        if mode != "edge":
            assume_at_least(self, size - larger(self, before, after), 1 if mode == "reflect" else 0)
            # A symmetric border mirrors at the outer side of the last element, and not at its middle.
            half = 0.5 if mode == "symmetric" else 0
            from_start = self.abs(self.linear(places, 1, half))
            end = self.linear(last, 1, 2 * half)
            places = self.linear(self.sub(end, self.abs(self.sub(end, from_start))), 1, -half)
        data = self.read_at(plain(self, x), axis, self.minimum(places, last))
        kept = Padding.FINITE if len(open_axes(x)) <= 1 and lowest(size) > 0 else padding_of(x) & CUT
        return with_sizes(self, data, with_size(sizes_of(x), axis, total), kept)

    def with_last_repeated(self, x: Value, axis: int) -> Value:
        """With the last real element all over the padding of that axis."""
        return self._extended(x, axis, 0, 0, "edge")


def _round_open_axes(sizes: Sequence[Size]) -> list[Size]:
    """The elements before the first open axis, and those from each open axis up to the next."""
    runs: list[Size] = [1]
    for size in sizes:
        if isinstance(size, Length):
            runs.append(size)
        else:
            runs[-1] *= size
    return runs
