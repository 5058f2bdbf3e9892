"""What a value can hold at the ends of the floats' range, so that guards are only where they are needed.

`is_finite` is a proof. The `may_be` functions ask what a model makes by design: they follow elementwise layers back
from a value, and take matrix products and convolutions to be finite.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from armnnc.network import (
    ActivationFunction,
    ArgMinMaxDescriptor,
    BatchMatMulDescriptor,
    BinaryOperation,
    Layer,
    Trait,
    UnaryOperation,
    Value,
)
from armnnc.network.graph import ancestors
from armnnc.network.intervals import bounds

# Beside this, float16 rounds a score to half a unit.
LEAST_MASK = 1000
_MAX_TRACED = 64
_MAX_PROOF_DEPTH = 8
_FLOAT_MAX = float(np.finfo(np.float32).max)


def is_finite(x: Value, depth: int = _MAX_PROOF_DEPTH) -> bool:
    """Whether no input at all can make it NaN or infinite."""
    if not x.data_type.is_float:
        return True
    if x.is_constant:
        return bool(np.isfinite(x.data).all())
    if not (x.producer and depth) or x.made_by_traits & (Trait.PARTIAL | Trait.MULTIPLIES):
        return False
    return all(is_finite(operand, depth - 1) for operand in x.operands) and bounds(x).magnitude <= _FLOAT_MAX


def largest_number(layer: Layer) -> float:
    """Among its parameters and float constants. The limits of a clamp put nothing into a result."""
    is_clamp = layer.descriptor.choice is ActivationFunction.BoundedReLu
    parameters = np.array(() if is_clamp else layer.descriptor.real_parameters)
    constants = [value.data for value in layer.inputs if value.is_constant and value.data_type.is_float]
    return float(np.max([np.abs(numbers).max(initial=0) for numbers in (parameters, *constants)]))


def _ancestry(x: Value) -> Iterator[Value]:
    seen = [x]
    for value in seen:
        yield value
        if Trait.MULTIPLIES not in value.made_by_traits and len(seen) < _MAX_TRACED:
            computed = (each for each in value.operands if each.data_type.is_float and not each.is_constant)
            seen += [operand for operand in dict.fromkeys(computed) if operand not in seen]


def _peak(value: Value) -> float:
    """Of the numbers that its layer brings in. An input may hold anything."""
    if value.producer is None:
        return np.nan
    return 0.0 if Trait.MULTIPLIES in value.made_by_traits else largest_number(value.producer)


def _has_pole(value: Value) -> bool:
    choice = value.made_by and value.made_by.choice
    if choice is BinaryOperation.Div:
        return not value.operands[1].is_constant and bounds(value.operands[1]).has_zero
    return choice is UnaryOperation.Log


def may_be_infinite(x: Value) -> bool:
    """For masks, logarithms and quotients. Two masks of the lowest float add up to an infinity."""
    if x.is_constant:
        return not is_finite(x)
    values = list(_ancestry(x))
    peaks = np.array([_peak(value) for value in values])
    return bool(any(map(_has_pole, values)) or not np.isfinite(peaks).all() or (peaks > _FLOAT_MAX / 2).sum() > 1)


def is_masked(x: Value) -> bool:
    """Whether the model puts numbers into it that are far larger than scores."""
    return any(_peak(value) >= LEAST_MASK for value in _ancestry(x))


def follows_attention(x: Value) -> bool:
    """Whether it comes from a product of two computed tensors, as scores do."""
    return any(isinstance(value.made_by, BatchMatMulDescriptor) for value in _ancestry(x))


def is_learned(values: Iterable[Value]) -> bool:
    """Whether a matrix product or a search leads to them, so that they are the model's doing and no setting."""
    layers = (value.made_by for value in ancestors(values))
    return any(
        layer and (Trait.MULTIPLIES in layer.traits or isinstance(layer, ArgMinMaxDescriptor)) for layer in layers
    )


def may_be_nan(x: Value) -> bool:
    if x.is_constant:
        return bool(np.isnan(x.data).any())
    for value in _ancestry(x):
        operation = getattr(value.made_by, "operation", None)
        if Trait.PARTIAL in value.made_by_traits:
            return True
        if operation is BinaryOperation.Div and not value.operands[1].is_constant:
            return True
    return may_be_infinite(x)
