"""Recipes that are exact over all of int32.

On every back end, only Add, Sub, Mul, Maximum, Minimum, Slice and Reshape are; the other layers go through float32.
Mul wraps round. Add and Sub do so on CpuRef, and saturate on CpuAcc and GpuAcc.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

from armnnc.builder import Builder, reductions
from armnnc.builder.emitter import F32
from armnnc.network import BinaryOperation, Value
from armnnc.network.integer_ranges import EXACT_IN_FLOAT
from armnnc.network.shapes import around_axis

INT32_MAX = 2**31 - 1
# The largest float32 that is an int32.
LARGEST_FLOAT = 2.0**31 - 128
# Less than 1 by more than a GPU's division and two roundings can add.
_JUST_UNDER_ONE = 1 - 2.0**-20
# Up to here, half a unit outweighs the rounding of a float quotient.
SMALL_DIVIDEND = 2**21
# Up to here, a quarter of a unit outweighs the error of exp(y * log(x)).
SMALL_POWER = 2**16

Combine = Callable[[Value, Value], Value]


def split(b: Builder, x: Value) -> tuple[Value, Value]:
    """The nearest float, and the small integer that is left."""
    nearest = b.minimum(b.cast(x, F32), LARGEST_FLOAT)
    return nearest, b.sub(x, b.cast(nearest, x.data_type))


def difference(b: Builder, x: Value, y: Value) -> Value:
    """x - y as a float, which cannot overflow, and is exact where it is small."""
    (x_nearest, x_rest), (y_nearest, y_rest) = split(b, x), split(b, y)
    return b.add(b.sub(x_nearest, y_nearest), b.cast(b.sub(x_rest, y_rest), F32))


def wrapping(b: Builder, operation: BinaryOperation, x: Value, y: Value) -> Value:
    """An Add or Sub that wraps round, as the source's does. What saturation has cut off is put on the other end."""
    result = b.binary(operation, x, y)
    # How much of y the result has not taken in, and the way to take it in.
    if operation is BinaryOperation.Add:
        left, forwards, back = b.sub(y, b.sub(result, x)), b.add, b.sub
    else:
        left, forwards, back = b.sub(y, b.sub(x, result)), b.sub, b.add
    side = b.sign(left)
    half_turn = b.mul(side, INT32_MAX)
    return back(forwards(back(result, half_turn), b.sub(left, b.mul(side, 2))), half_turn)


def reduced_by_halves(b: Builder, x: Value, axes: Sequence[int], combine: Combine) -> Value:
    """The axes are kept."""
    for axis in axes:
        odd_ones = []
        while (size := x.shape[axis]) > 1:
            if size % 2:
                odd_ones.append(b.slice(x, axis, -1))
            x = combine(b.slice(x, axis, 0, size // 2), b.slice(x, axis, size // 2, size // 2 * 2))
        for odd_one in odd_ones:
            x = combine(x, odd_one)
    return x


def small_quotient(b: Builder, x: Value, y: Value, *, floors: bool, is_positive: bool) -> Value:
    """For a dividend up to SMALL_DIVIDEND. Half a unit keeps a whole quotient from coming out just below itself."""
    top, bottom = b.cast(x, F32), b.cast(y, F32)
    if is_positive and y.is_constant and y.size == 1:
        return b.cast(b.linear(top, 1 / y.data.item(), 0.5 / y.data.item()), x.data_type)
    nudge = 0.5 if is_positive else b.clamp(bottom if floors else top, -0.5, 0.5)
    quotient = b.div(b.add(top, nudge), bottom)
    return b.cast(b.floor(quotient) if floors and not is_positive else quotient, x.data_type)


def divided(b: Builder, x: Value, y: Value, *, floors: bool) -> tuple[Value, Value]:
    """The quotient and the remainder. Unless it `floors`, the quotient is rounded towards 0.

    A float division gives 20 bits of the quotient, a second one the rest but for a unit, and a comparison that unit.
    All three work on negative numbers, since the lowest int32 has no positive twin.
    """
    x_flip, y_flip = b.mul(b.sign(x), -1), b.mul(b.sign(y), -1)
    rest, divisor = b.mul(x, x_flip), b.mul(y, y_flip)
    inverse = b.div(-_JUST_UNDER_ONE, b.cast(divisor, F32))
    parts = []
    for _ in range(2):
        parts.append(b.cast(b.mul(b.cast(rest, F32), inverse), x.data_type))
        rest = b.add(rest, b.mul(parts[-1], divisor))
    fits_again = b.clamp(b.sub(b.add(divisor, 1), rest), 0, 1)
    quotient = b.mul(b.sub(b.total(parts), fits_again), b.mul(x_flip, b.sign(y)))
    remainder = b.mul(b.sub(rest, b.mul(fits_again, divisor)), x_flip)
    if not floors:
        return quotient, remainder
    is_opposed = b.relu(b.mul(b.sign(remainder), y_flip))
    return b.sub(quotient, is_opposed), b.add(remainder, b.mul(is_opposed, y))


def summed(b: Builder, x: Value, axes: Sequence[int], magnitude: float) -> Value:
    """Of terms up to that magnitude: in float for as long as that is exact, and then by halves."""
    for axis in reversed(axes):
        shape, (outer, size, inner) = x.shape, around_axis(x.shape, axis)
        run = int(min(EXACT_IN_FLOAT // max(magnitude, 1), size))
        if run > 2:
            runs = b.pad_axis(b.reshape(b.cast(x, F32), (outer, size, inner)), 1, 0, -size % run)
            sums = reductions.sum_over(b, b.reshape(runs, (outer, -1, run, inner)), [2])
            x = b.reshape(b.cast(sums, x.data_type), (*shape[:axis], -1, *shape[axis + 1 :]))
        magnitude *= size
        add = b.add if magnitude <= INT32_MAX else partial(wrapping, b, BinaryOperation.Add)
        x = reduced_by_halves(b, x, [axis], add)
    return x


def mean(b: Builder, x: Value, axes: Sequence[int], magnitude: float) -> Value:
    """Rounded towards 0. The quotients and the remainders are summed apart, since the whole sum may overflow."""
    terms = prod(x.shape[axis] for axis in axes)
    count = b.constant(terms, x.data_type)
    if magnitude * terms <= INT32_MAX:
        return divided(b, summed(b, x, axes, magnitude), count, floors=False)[0]
    quotients, remainders = divided(b, x, count, floors=True)
    carried, left = divided(b, summed(b, remainders, axes, terms), count, floors=True)
    floor = b.add(summed(b, quotients, axes, magnitude), carried)
    return b.sub(floor, b.mul(b.clamp(floor, -1, 0), b.clamp(left, 0, 1)))


def small_power(b: Builder, x: Value, y: Value) -> Value:
    """For results up to SMALL_POWER. A whole one may come out just short, and must not truncate to the one below."""
    real = b.binary(BinaryOperation.Power, b.cast(x, F32), b.cast(y, F32))
    return b.cast(b.add(real, b.clamp(real, -0.25, 0.25)), x.data_type)


def power(b: Builder, x: Value, y: Value) -> Value:
    """For results that fit int32: a square of the base for each bit of the exponent."""
    result, square, left = small_power(b, x, b.minimum(y, 0)), x, b.clamp(y, 0, 31)
    for _ in range(5):
        half = small_quotient(b, left, b.constant(2, y.data_type), floors=True, is_positive=True)
        bit = b.sub(left, b.mul(half, 2))
        result = b.mul(result, b.add(b.mul(bit, square), b.sub(1, bit)))
        square, left = b.square(square), half
    return result
