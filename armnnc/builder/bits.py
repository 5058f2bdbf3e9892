"""Recipes for operations on the bits of signed integers, for which Arm NN has only arithmetic."""

import numpy as np

from armnnc.builder import Builder, gathering
from armnnc.builder.emitter import I32
from armnnc.network import Value
from armnnc.network.shapes import require


def _width(x: Value) -> int:
    require(x.data_type.dtype.kind in "iu", f"{x.data_type.name} has no bits to work on")
    return min(8 * x.data_type.dtype.itemsize, 32)


def bitwise_and(b: Builder, x: Value, y: Value) -> Value:
    """Bit by bit. Halving leaves -1 of a negative number and 0 of any other, which stands for all the higher bits."""
    width, data_type = _width(x), x.data_type
    x, y = b.cast(x, I32), b.cast(y, I32)
    terms = []
    for bit in range(min(width, 31)):
        halves = b.floor_div(x, 2), b.floor_div(y, 2)
        both = b.mul(b.sub(x, b.mul(halves[0], 2)), b.sub(y, b.mul(halves[1], 2)))
        terms.append(b.mul(b.clamp(both, 0, 1), 2**bit))
        x, y = halves
    return b.cast(b.add(b.total(terms), b.mul(b.mul(x, y), -(2 ** len(terms)))), data_type)


def shift_left(b: Builder, x: Value, places: Value) -> Value:
    """As processors do, it takes the number of places modulo 32."""
    powers = b.constant((1 << np.arange(32)).astype(np.int32))
    factors = gathering.gather(b, powers, b.floor_mod(b.cast(places, I32), 32), 0)
    return b.cast(b.mul(b.cast(x, I32), factors), x.data_type)
