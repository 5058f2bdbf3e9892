"""Whether a model may make zero, NaN or infinities by design, so that guards against them are only where needed.

The search follows elementwise layers back from a value. Matrix products and convolutions count as finite.
"""

from collections.abc import Iterator

import numpy as np

from armnnc.network import BinaryOperation, Trait, UnaryOperation, Value

_MAX_TRACED = 64
_FLOAT_MAX = float(np.finfo(np.float32).max)


def _ancestry(x: Value) -> Iterator[Value]:
    seen = [x]
    for value in seen:
        yield value
        if Trait.MULTIPLIES not in value.made_by_traits and len(seen) < _MAX_TRACED:
            seen += [operand for operand in value.operands if operand.data_type.is_float and operand not in seen]


def _peak(value: Value) -> float:
    """Of a constant. An input may hold anything."""
    if value.is_constant:
        return float(np.abs(value.data).max(initial=0))
    return 0.0 if value.producer else np.nan


def may_be_infinite(x: Value) -> bool:
    """For masks and logarithms. Two masks of the lowest float add up to an infinity."""
    values = list(_ancestry(x))
    peaks = np.array([_peak(value) for value in values])
    takes_log = any(getattr(value.made_by, "operation", None) is UnaryOperation.Log for value in values)
    return bool(takes_log or not np.isfinite(peaks).all() or (peaks > _FLOAT_MAX / 2).sum() > 1)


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
