"""The operands of Sin that may be many turns long, and of which every bit then counts.

A position times a frequency is one: the source computes it from the inputs with the same roundings on any machine.
The result of a convolution, as in a Snake activation, is not. Its last bit depends on the order of the sum, so
its sine is no better defined than CpuAcc computes it.
"""

import numpy as np

from armnnc.network import BinaryOperation, Layer, Trait, UnaryOperation, Value
from armnnc.network.intervals import bounds
from armnnc.network.work import is_outer_product

# Up to here, the spacing of the floats is under 1e-5.
SHORT_PHASE = 128
_MAX_DEPTH = 64


def sums_products(layer: Layer) -> bool:
    """An outer product does not, and so is rounded alike everywhere."""
    return Trait.MULTIPLIES in layer.traits and not is_outer_product(layer)


def _is_blurred(x: Value) -> bool:
    """Whether a sum of products has made its last bit uncertain."""
    known: dict[Value, bool] = {}

    def follows_sum(value: Value, depth: int) -> bool:
        if value not in known:
            known[value] = value.producer is not None and depth > 0 and makes_it_so(value.producer, depth - 1)
        return known[value]

    def makes_it_so(layer: Layer, depth: int) -> bool:
        if sums_products(layer):
            return True
        computed = [value for value in layer.inputs if not value.is_constant]
        if layer.descriptor.choice is BinaryOperation.Mul:
            return any(follows_sum(value, depth) for value in computed)
        # What is added to a long phase is lost in its rounding.
        constants = [value.data for value in layer.inputs if value.is_constant and value.data_type.is_float]
        is_near = all(np.abs(data).max() <= SHORT_PHASE for data in constants)
        return is_near and bool(computed) and all(follows_sum(value, depth) for value in computed)

    return follows_sum(x, _MAX_DEPTH)


def takes_long_phase(layer: Layer) -> bool:
    if layer.descriptor.choice is not UnaryOperation.Sin:
        return False
    (x,) = layer.inputs
    return bounds(x).magnitude > SHORT_PHASE and not _is_blurred(x)
