"""The remainder of a division, exact for floats as C's fmod is.

x - floor(x / y) * y is not: the product is rounded, so a phase of a million keeps one digit. Here the quotient is taken
off 12 bits at a time, and the divisor in two halves of 12 bits, so that no product and no difference is rounded.
"""

import numpy as np

from armnnc.builder import Builder
from armnnc.network import Value
from armnnc.network.intervals import bounds
from armnnc.network.shapes import broadcast_shape
from armnnc.reference.numbers import FLOAT_MAX

_DIGIT = 2.0**12
# Of the quotient's digits, which hold any quotient up to 2^36.
_PLACES = (_DIGIT**2, _DIGIT, 1.0)


def remainder(b: Builder, x: Value, y: Value, *, floors: bool) -> Value:
    """It has the divisor's sign if the division `floors`, and otherwise the dividend's."""
    x, y = b.aligned(x, y)
    if x.is_constant and y.is_constant:
        info = x.info.with_shape(broadcast_shape(x.shape, y.shape))
        return b.derived(info, lambda: (np.mod if floors else np.fmod)(x.data, y.data), x, y)
    if not x.data_type.is_float or _is_power_of_two(y):
        return b.floor_mod(x, y) if floors else b.sub(x, b.mul(b.trunc(b.div(x, y)), y))
    if floors:
        rest = _nearest_remainder(b, x, y)
        return b.add(rest, b.select(b.less(b.mul(rest, b.sign(y)), 0.0), y, 0.0))
    size = b.abs(y)
    rest = _nearest_remainder(b, b.abs(x), size)
    return b.mul(b.add(rest, b.select(b.less(rest, 0.0), size, 0.0)), b.sign(x))


def _is_power_of_two(y: Value) -> bool:
    return y.is_constant and bool((np.abs(np.frexp(y.data)[0]) == 0.5).all())


def _nearest_remainder(b: Builder, x: Value, y: Value) -> Value:
    """What is left beside the nearest multiple of `y`, with either sign."""
    halves = [half for half in _halves(b, y) if not half.is_constant or half.data.any()]
    dividend = bounds(x).magnitude
    divisor = bounds(y).absolute().low
    for place in _PLACES:
        if place == 1 or dividend > place * divisor:
            digit = b.nearest_multiple(b.div(x, y), place)
            for half in halves:
                x = b.sub(x, b.mul(digit, half))
    return x


def _halves(b: Builder, y: Value) -> tuple[Value, Value]:
    """By Veltkamp's splitting. An infinite divisor goes into any number 0 times, which must not give NaN."""
    limit = FLOAT_MAX / (2 * _DIGIT)
    near = b.clamp(y, -limit, limit)
    spread = b.mul(near, _DIGIT + 1)
    high = b.sub(spread, b.sub(spread, near))
    return high, b.sub(b.clamp(y, -FLOAT_MAX, FLOAT_MAX), high)
