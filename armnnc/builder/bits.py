"""Recipes for operations on the bits of integers, for which Arm NN has only arithmetic.

Up to 16 bits are worked on as floats, in which a product with a power of 2 is exact. An int64 holds an int32 in the
file, so all its higher bits are copies of the sign.
"""

from collections.abc import Callable

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder, gathering, reductions
from armnnc.builder.emitter import BOOL, F32, I32, I64
from armnnc.errors import UnsupportedModelError
from armnnc.network import DataType, Value
from armnnc.network.shapes import broadcast_shape, require, with_size

# Of two tensors of zeros and ones.
Logic = Callable[[Value, Value], Value]
_HALF_WORD = 2**16


def width_of(x: Value) -> int:
    require(x.data_type.dtype.kind in "iu", f"{x.data_type.name} has no bits to work on")
    return 8 * x.data_type.dtype.itemsize


def _is_signed(x: Value) -> bool:
    return x.data_type.dtype.kind == "i"


def _narrowed(b: Builder, x: Value, data_type: DataType) -> Value:
    """Of whole floats that the type holds. An ordinary cast would spend layers on wrapping them round."""
    return b.cast(x, data_type) if x.is_constant else b.emit(nn.CastDescriptor(), x, data_type=data_type)


def _folded(b: Builder, function: np.ufunc, x: Value, y: Value) -> Value | None:
    width_of(x)
    if not (x.is_constant and y.is_constant):
        return None
    return b.derived(x.info.with_shape(broadcast_shape(x.shape, y.shape)), lambda: function(x.data, y.data), x, y)


def fields(b: Builder, x: Value, bits: int, count: int, axis: int = 0) -> Value:
    """The `count` lowest fields of that many bits in whole floats, lowest first, along a new axis."""
    x = b.expand_dims(x, axis)
    places = np.arange(count + 1).reshape(with_size((1,) * x.rank, axis % x.rank, count + 1))
    shifted = b.floor(b.mul(x, 0.5 ** (bits * places)))
    return b.sub(b.slice(shifted, axis, 0, -1), b.linear(b.slice(shifted, axis, 1), 2**bits))


def _bit_by_bit(b: Builder, logic: Logic, x: Value, y: Value, width: int, *, signed: bool) -> Value:
    """Of whole floats."""
    results = logic(fields(b, x, 1, width), fields(b, y, 1, width))
    worths = 2.0 ** np.arange(width)
    worths[-1] *= -1 if signed else 1
    terms = b.mul(results, worths.reshape(width, *(1,) * x.rank))
    return reductions.reduce(b, terms, nn.ReduceOperation.Sum, [0], keep_dims=False)


def _bitwise(b: Builder, logic: Logic, x: Value, y: Value) -> Value:
    x, y = b.aligned(x, y)
    if not x.data_type.is_wide_integer:
        result = _bit_by_bit(b, logic, b.cast(x, F32), b.cast(y, F32), width_of(x), signed=_is_signed(x))
        return _narrowed(b, result, x.data_type)
    words = b.cast(x, I32), b.cast(y, I32)
    x_high, y_high = (b.cast(b.floor_div(word, _HALF_WORD), F32) for word in words)
    x_low, y_low = (b.cast(b.floor_mod(word, _HALF_WORD), F32) for word in words)
    high = _bit_by_bit(b, logic, x_high, y_high, 16, signed=True)
    low = _bit_by_bit(b, logic, x_low, y_low, 16, signed=False)
    # The clamps change no number. They tell the pass for integers that the sum cannot overflow.
    high = b.cast(b.clamp(high, -_HALF_WORD // 2, _HALF_WORD // 2 - 1), I32)
    low = b.cast(b.clamp(low, 0, _HALF_WORD - 1), I32)
    return b.cast(b.add(b.mul(high, _HALF_WORD), low), x.data_type)


def _masked(b: Builder, x: Value, mask: Value) -> Value | None:
    """Where each constant mask is one run of ones, two remainders are enough."""
    if not (mask.is_constant and mask.size and 0 < mask.data.min() <= mask.data.max() < 2**30):
        return None
    ones = mask.data.astype(np.int64)
    lowest = ones & -ones
    above = ones + lowest
    if (above & (above - 1)).any():
        return None
    numbers = x if x.data_type.is_wide_integer else b.cast(x, F32)

    def below(limit: np.ndarray) -> Value:
        if numbers.data_type.is_wide_integer:
            return b.floor_mod(numbers, limit)
        return b.sub(numbers, b.mul(b.floor(b.mul(numbers, 1 / limit)), limit))  # a GPU's division is not exact

    result = b.sub(below(above), below(lowest)) if lowest.max() > 1 else below(above)
    return result if x.data_type.is_wide_integer else _narrowed(b, result, x.data_type)


def bitwise_and(b: Builder, x: Value, y: Value) -> Value:
    x, y = b.aligned(x, y)
    if simple := _folded(b, np.bitwise_and, x, y) or _masked(b, x, y) or _masked(b, y, x):
        return simple
    result = _bitwise(b, b.mul, x, y)
    for mask in (x, y):
        if x.data_type.is_wide_integer and mask.is_constant and mask.data.min(initial=0) == 0:
            return b.clamp(result, 0, mask.data.max(initial=0))  # so that later layers know it to be small
    return result


def bitwise_or(b: Builder, x: Value, y: Value) -> Value:
    return _folded(b, np.bitwise_or, x, y) or _bitwise(b, b.maximum, x, y)


def bitwise_xor(b: Builder, x: Value, y: Value) -> Value:
    return _folded(b, np.bitwise_xor, x, y) or _bitwise(b, b.squared_difference, x, y)


def _look_up(b: Builder, table: np.ndarray, places: Value, data_type: DataType) -> Value:
    """The table has an entry for each number of places from -1 on. Its two ends stand for all beyond them."""
    index = b.add(b.clamp(b.cast(places, I32), -1, len(table) - 2), 1)
    return gathering.gather(b, b.constant(table, data_type), index, 0)


def shift_left(b: Builder, x: Value, places: Value) -> Value:
    """A negative number of places, or the type's width or more, gives 0."""
    if folded := _folded(b, np.left_shift, x, places):
        return folded
    if x.data_type is I64:  # its range shows whether the result fits the file's int32
        powers = b.binary(nn.BinaryOperation.Power, 2, places)
        return b.mul(x, powers)
    factors = np.pad(1 << np.arange(width_of(x)), 1)
    carrier = I32 if x.data_type is I32 else F32
    return b.cast(b.mul(b.cast(x, carrier), _look_up(b, factors, places, carrier)), x.data_type)


def shift_right(b: Builder, x: Value, places: Value) -> Value:
    """It keeps the sign. A negative number of places, or the type's width or more, leaves nothing else."""
    if folded := _folded(b, np.right_shift, x, places):
        return folded
    if not x.data_type.is_wide_integer:
        factors = 0.5 ** np.array([width_of(x), *range(width_of(x) + 1)])
        return _narrowed(b, b.floor(b.mul(b.cast(x, F32), _look_up(b, factors, places, F32))), x.data_type)
    places = b.clamp(places, -1, 31)
    # 2**31 is no int32, and leaves only the sign anyway.
    divisors = _look_up(b, 1 << np.array([0, *range(31), 0]), places, x.data_type)
    only_sign = b.logical_or(b.less(places, 0), b.equal(places, 31))
    return b.select(only_sign, b.clamp(x, -1, 0), b.floor_div(x, divisors))


def reinterpret(b: Builder, x: Value, data_type: DataType) -> Value:
    """The same bytes, lowest first. A narrower type adds a last axis, and a wider one takes that axis away."""
    given, wanted = x.data_type.dtype.itemsize, data_type.dtype.itemsize
    shape = (*x.shape, given // wanted) if given > wanted else x.shape
    if given < wanted:
        require(x.shape[-1:] == (wanted // given,), f"the last axis of {x.info} does not make up a {data_type.name}")
        shape = x.shape[:-1]
    if x.data_type is data_type:
        return x
    if x.is_constant:
        return b.derived(
            nn.TensorInfo(shape, data_type), lambda: x.data.ravel().view(data_type.dtype).reshape(shape), x
        )
    if x.data_type.is_float or data_type.is_float:
        raise UnsupportedModelError("armnnc reinterprets floats only if they are constant")
    if I64 in (x.data_type, data_type):
        raise UnsupportedModelError("it needs all 64 bits, and Arm NN's widest integer is int32")
    if given == wanted or BOOL in (x.data_type, data_type):
        return b.cast(x, data_type)
    if given > wanted:
        worths = 1 << (8 * wanted * np.arange(given // wanted))
        return b.cast(b.floor_div(b.expand_dims(b.cast(x, I32), -1), worths), data_type)
    *lower, top = (b.pick(b.cast(x, I32), -1, index) for index in range(wanted // given))
    base = 2 ** (8 * given)
    total = top if _is_signed(x) else b.sub(b.floor_mod(b.add(top, base // 2), base), base // 2)
    for part in reversed(lower):
        total = b.add(b.mul(total, base), b.floor_mod(part, base) if _is_signed(x) else part)
    return b.cast(total, data_type)
