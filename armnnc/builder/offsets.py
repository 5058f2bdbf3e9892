"""Integers that a model reads from its tensors at run time, as sizes: offsets, lengths and numbers of rounds.

The arithmetic before such a tensor is followed back, so a slice from `offset` to `offset + 4` is known to have 4 rows.
"""

from contextlib import suppress

import numpy as np

from armnnc.builder import Builder, size_arithmetic
from armnnc.builder.emitter import BOOL, I32
from armnnc.builder.lengths import Length, Size, as_narrowed, highest, is_wide, lowest, read
from armnnc.builder.padded import Sizes
from armnnc.errors import NetworkError
from armnnc.network import Value
from armnnc.network.integer_ranges import INT32
from armnnc.network.intervals import bounds
from armnnc.network.tensor import Array

_MAX_DEPTH = 32


def can_read(value: Value) -> bool:
    return type(value) in (Value, Sizes) and value.size <= size_arithmetic.MAX_ENTRIES and not value.quantization


def entries_in(b: Builder, value: Value, depth: int = _MAX_DEPTH) -> Array:
    """The elements of a tensor that it `can_read`, as sizes. A float that does not follow from integers is None."""
    known = b.assumptions
    if isinstance(value, Sizes) or value.is_constant:
        return size_arithmetic.entries_of(value)
    if value in known.computed:
        return np.array(known.computed[value], object)
    if value not in known.entries:
        followed = _followed(b, value, depth).flat
        entries = [_best_known(b, value, position, entry) for position, entry in enumerate(followed)]
        known.entries[value] = np.array(entries, object).reshape(value.shape)
    return known.entries[value]


def _followed(b: Builder, value: Value, depth: int) -> Array:
    layer = value.producer
    if layer and depth and len(layer.outputs) == 1 and all(map(can_read, layer.inputs)):
        operands = [
            each if each.is_constant else Sizes(entries_in(b, each, depth - 1), each.data_type) for each in layer.inputs
        ]
        with suppress(NetworkError):  # a divisor can be 0
            return size_arithmetic.entries_after(b, layer.descriptor, operands, value.info)
    return np.full(value.shape, None)


def _best_known(b: Builder, value: Value, position: int, followed: Size | None) -> Size | None:
    """The element itself becomes a symbol where it cannot be followed, or has bounds that its terms lack."""
    if value.data_type.is_float or not (followed is None or is_wide(followed)):
        return followed
    low, high = bounds(value, given=b.assumptions.stated).clipped(INT32)
    element = b.cast(b.pick(b.reshape(value, [-1]), 0, position), I32)
    own = as_narrowed(b, read(element, int(np.ceil(low)), int(np.floor(high))))
    return own if followed is None or not is_wide(own) else followed


def whole_number(b: Builder, value: Value) -> Size | None:
    """Of a tensor with one element, if that is known to be whole."""
    entry = entries_in(b, value).item() if can_read(value) else None
    if entry is None or not size_arithmetic.is_whole(entry):
        return None
    return entry if isinstance(entry, Length) else int(entry)


def truth_of(b: Builder, condition: Value) -> bool | None:
    """None if only a run tells."""
    if condition.is_constant:
        return bool(condition.data.all())
    entry = whole_number(b, condition) if condition.data_type is BOOL and condition.size == 1 else None
    return None if entry is None or lowest(entry) != highest(entry) else bool(highest(entry))
