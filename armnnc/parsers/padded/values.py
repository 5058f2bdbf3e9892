"""The values that exist only while building: padded tensors, and shapes with open lengths in them."""

from collections.abc import Sequence
from math import prod

import numpy as np

from armnnc.builder import Builder, compaction
from armnnc.builder.emitter import F32
from armnnc.network import DataType, TensorInfo, Value
from armnnc.network.tensor import Array
from armnnc.parsers.padded.lengths import Length, Size, computed, highest


class Padded(Value):
    """`padded` has room for the most that `sizes` can be. What lies beyond them may be anything.

    With `holds_positions`, no element is negative, and the padding is 0 or repeats an element that counts.
    With `is_finite`, the padding holds no NaN or infinity, so a product with 0 clears it.
    """

    def __init__(self, padded: Value, sizes: Sequence[Size], holds_positions: bool, is_finite: bool) -> None:
        super().__init__(padded.info)
        self.padded, self.sizes, self.holds_positions = padded, tuple(sizes), holds_positions
        self.is_finite = is_finite or not padded.data_type.is_float


class Sizes(Value):
    """A small tensor of whole numbers, some of which are open lengths."""

    def __init__(self, entries: Array, data_type: DataType) -> None:
        super().__init__(TensorInfo(entries.shape, data_type))
        self.entries = entries


def with_sizes(
    b: Builder, data: Value, sizes: Sequence[Size], holds_positions: bool = False, is_finite: bool = False
) -> Value:
    """The leading part of `data` with those sizes: a plain value, if none is open."""
    data = b.take_ranges(data, [range(highest(size)) for size in sizes])
    is_open = any(isinstance(size, Length) for size in sizes)
    return Padded(data, sizes, holds_positions, is_finite) if is_open else data


def as_sizes(b: Builder, entries: Array | Sequence[Size] | Size, data_type: DataType) -> Value:
    """A constant, if no entry is open."""
    array = np.array(entries, object)
    is_open = any(isinstance(entry, Length) for entry in array.flat)
    return Sizes(array, data_type) if is_open else b.constant(array.astype(data_type.dtype), data_type)


def sizes_of(x: Value) -> tuple[Size, ...]:
    return x.sizes if isinstance(x, Padded) else x.shape


def elements_in(x: Value) -> Size:
    return prod(sizes_of(x))


def holds_positions(x: Value) -> bool:
    return isinstance(x, Padded) and x.holds_positions


def has_finite_padding(x: Value) -> bool:
    return isinstance(x, Padded) and x.is_finite


def open_axes(x: Value) -> dict[int, Length]:
    return {axis: size for axis, size in enumerate(sizes_of(x)) if isinstance(size, Length)}


def at_its_largest(b: Builder, x: Value) -> Value:
    """A plain value in which each open length is at its bound."""
    if isinstance(x, Sizes):
        return b.constant(np.reshape([highest(entry) for entry in x.entries.flat], x.shape), x.data_type)
    return plain(b, x)


def plain(b: Builder, x: Value) -> Value:
    """A value that layers can read."""
    if not isinstance(x, Sizes):
        return x.padded if isinstance(x, Padded) else x
    entries = [b.reshape(computed(b, entry), [1]) for entry in x.entries.flat]
    return b.cast(b.reshape(b.concat(entries, 0), x.shape), x.data_type)


def filled(b: Builder, x: Value, value: float, axes: Sequence[int] | None = None) -> Value:
    """A plain value whose padding on those axes, or on all, holds `value`."""
    data, is_finite = plain(b, x), x.data_type is F32 and has_finite_padding(x)
    for axis, size in open_axes(x).items():
        if axes is None or axis in axes:
            fill = compaction.masked if is_finite else compaction.filled
            data = fill(b, data, computed(b, size), axis, value)
            is_finite = is_finite and np.isfinite(value)
    return data
