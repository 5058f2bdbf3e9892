"""The values that exist only while building: tensors with an open length, and shapes with such lengths in them."""

from collections.abc import Callable, Collection, Sequence
from enum import Flag, auto
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from armnnc import network as nn
from armnnc.builder.emitter import BOOL, F32
from armnnc.builder.lengths import Length, Size, any_open, computed, highest, is_wide, refuse, require_equal, room_for
from armnnc.network import BinaryOperation, DataType, TensorInfo, Trait, Value
from armnnc.network.integer_ranges import EXACT_IN_FLOAT
from armnnc.network.ranges import may_be_infinite
from armnnc.network.shapes import normalize_axes, require, with_size
from armnnc.network.tensor import Array

if TYPE_CHECKING:
    from armnnc.builder.arithmetic import Arithmetic

MISMATCH = "combines an axis of another length with one"


class Padding(Flag):
    """What is known of the elements beyond a tensor's sizes."""

    ANY = 0
    # No NaN and no infinity, so a product with 0 clears them.
    FINITE = auto()
    ZERO = auto()
    # No element at all is negative, and each of these is 0 or repeats one that counts.
    POSITIONS = auto()
    ZEROS = FINITE | ZERO


class Padded(Value):
    """`padded` has room for the most that `sizes` can be, and that room is this value's shape."""

    def __init__(self, padded: Value, sizes: Sequence[Size], padding: Padding) -> None:
        super().__init__(padded.info)
        self.padded = padded
        self.sizes = tuple(sizes)
        # The last part of a concatenation that made it.
        self.newest: Value | None = None
        self.padding = padding if padded.data_type.is_float else padding | Padding.FINITE


class Sizes(Value):
    """A small tensor of numbers, some of which are open lengths."""

    def __init__(self, entries: Array, data_type: DataType) -> None:
        super().__init__(TensorInfo(entries.shape, data_type))
        self.entries = entries


def with_sizes(b: "Arithmetic", data: Value, sizes: Sequence[Size], padding: Padding = Padding.ANY) -> Value:
    """The leading part of `data` with those sizes: a plain value, if none is open."""
    if any(map(is_wide, sizes)):
        refuse("makes an axis")
    data = b.take_ranges(data, [range(size) for size in room_for(sizes)])
    return Padded(data, sizes, padding) if any_open(sizes) and data.size else data


def as_sizes(b: "Arithmetic", entries: Array | Sequence[Size] | Size, data_type: DataType) -> Value:
    """A constant, if no entry is open."""
    array = np.array(entries, object)
    return Sizes(array, data_type) if any_open(array.flat) else b.constant(array.astype(data_type.dtype), data_type)


def sizes_of(x: Value) -> tuple[Size, ...]:
    return x.sizes if isinstance(x, Padded) else x.shape


def open_axes(x: Value) -> dict[int, Length]:
    return {axis: size for axis, size in enumerate(sizes_of(x)) if isinstance(size, Length)}


def padding_of(*values: Value) -> Padding:
    """What holds for all. Where a plain value is put among padding, it counts as finite unless it is a mask."""
    known = ~Padding.ANY
    for value in values:
        if isinstance(value, Padded):
            known &= value.padding
        else:
            known &= Padding.ANY if value.is_constant and may_be_infinite(value) else Padding.FINITE
    return known


def finiteness_of(*values: Value) -> Padding:
    """For sums and products of them."""
    return padding_of(*values) & Padding.FINITE


def plain(b: "Arithmetic", x: Value) -> Value:
    """A value that layers can read."""
    if not isinstance(x, Sizes):
        return x.padded if isinstance(x, Padded) else x
    entries = [b.reshape(scalar(b, entry, x.data_type), [1]) for entry in x.entries.flat]
    return b.reshape(b.concat(entries, 0), x.shape)


def scalar(b: "Arithmetic", entry: Size, data_type: DataType) -> Value:
    return b.cast(computed(b, entry), data_type) if isinstance(entry, Length) else b.constant(entry, data_type)


def at_its_largest(b: "Arithmetic", x: Value) -> Value:
    """A plain value in which each open length is at its bound."""
    if isinstance(x, Sizes):
        return b.constant(np.reshape([highest(entry) for entry in x.entries.flat], x.shape), x.data_type)
    return plain(b, x)


def broadcast_sizes(b: "Arithmetic", *shapes: Sequence[Size]) -> list[Size]:
    result: list[Size] = []
    for sizes in zip_longest(*map(reversed, shapes), fillvalue=1):
        first, *others = [size for size in sizes if size != 1] or [1]
        for other in others:
            require(any_open(sizes) or first == other, f"sizes of {first} and {other} do not broadcast")
            require_equal(b, first, other, MISMATCH)
        result.append(first)
    return result[::-1]


def across(b: "Arithmetic", x: Value, axes: Collection[int], compute: Callable[[Value], Value], kept: Padding) -> Value:
    """For what mixes or resizes only those axes, none of which may be open. It leaves `kept` true of the padding."""
    if not isinstance(x, Padded):
        return compute(x)
    axes = normalize_axes(axes, x.rank)
    if not open_axes(x).keys().isdisjoint(axes):
        refuse("needs a fixed size for an axis")
    result = compute(x.padded)
    sizes = [result.shape[axis] if axis in axes else size for axis, size in enumerate(x.sizes)]
    return with_sizes(b, result, sizes, x.padding & kept)


def elementwise(b: "Arithmetic", result: Value, inputs: Sequence[Value]) -> Value:
    """`result` was computed element by element from the inputs with their padding."""
    padded = [value for value in inputs if isinstance(value, Padded)]
    known = padding_of(*padded)
    is_cast = isinstance(result.made_by, nn.CastDescriptor) and result.operands[0] is padded[0].padded
    if not (result is padded[0].padded or (is_cast and not result.data_type.is_quantized)):
        known &= Padding.FINITE if _keeps_finite(result, inputs) else Padding.ANY
    return with_sizes(b, result, broadcast_sizes(b, *map(sizes_of, inputs)), known)


def _keeps_finite(result: Value, inputs: Sequence[Value]) -> bool:
    """Whether the elementwise layers between the inputs and the result make no NaN or infinity of finite padding."""
    padded = {value.padded for value in inputs if isinstance(value, Padded)}

    @cache
    def reads_padding(value: Value) -> bool:
        return value in padded or (value not in inputs and any(map(reads_padding, value.operands)))

    @cache
    def is_finite(value: Value) -> bool:
        if value in padded or not value.data_type.is_float:
            return True
        if not reads_padding(value):
            return not may_be_infinite(value)
        divides = value.made_by and value.made_by.choice is BinaryOperation.Div and reads_padding(value.operands[1])
        return not (divides or Trait.PARTIAL in value.made_by_traits) and all(map(is_finite, value.operands))

    return is_finite(result)


def places_up_to(b: "Arithmetic", size: int) -> Value:
    return b.remember((places_up_to, size), lambda: b.cast(b.positions((size,)), F32))


def flags_before(b: "Arithmetic", count: Value, size: int) -> Value:
    """A float vector that is 1 at the first `count` places and 0 at the others."""
    return b.clamp(b.sub(b.cast(count, F32), places_up_to(b, size)), 0, 1)


def real_places(b: "Arithmetic", x: Value, axes: Collection[int], rows: float = np.inf) -> Value:
    """Floats that broadcast against `x`: 1 where it is no padding on those axes, and otherwise 0."""
    result = None
    for axis, size in open_axes(x).items():
        if axis in axes:
            flags = flags_before(b, computed(b, size, rows), x.shape[axis])
            flags = b.reshape(flags, with_size((1,) * x.rank, axis, -1))
            result = b.mul(result, flags) if result else flags
    return result or b.full((1,) * x.rank, 1)


def filled(b: "Arithmetic", x: Value, value: float, axes: Collection[int] | None = None, rows: float = np.inf) -> Value:
    """A plain value whose padding on those axes, or on all, holds that real value, or the nearest that the type has."""
    data = plain(b, x)
    axes = range(x.rank) if axes is None else axes
    if not isinstance(x, Padded) or open_axes(x).keys().isdisjoint(axes):
        return data
    if not value and Padding.ZERO in x.padding and not x.quantization:
        return data
    flags = real_places(b, x, axes, rows)
    if x.quantization:
        real = with_sizes(b, b.dequantize(data), x.sizes, Padding.FINITE)
        return b.quantize(filled(b, real, value, axes, rows), x.data_type, x.quantization)
    if x.data_type is not F32 or Padding.FINITE not in x.padding:
        return b.select(b.greater(flags, 0), data, _nearest(x.data_type, value))
    # An infinity swallows finite padding by itself.
    cleared = data if np.isinf(value) else b.mul(data, flags)
    return b.add(cleared, b.select(b.greater(flags, 0), 0, value)) if value else cleared


def _nearest(data_type: DataType, value: float) -> float:
    if data_type is BOOL or data_type.is_float:
        return value > 0 if data_type is BOOL else value
    limits = np.iinfo(data_type.dtype)
    return float(np.clip(value, max(limits.min, -EXACT_IN_FLOAT), min(limits.max, EXACT_IN_FLOAT)))
