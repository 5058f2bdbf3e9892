"""Refuses a model with a double input if rounding that input to float32 can show in the result.

Rounding keeps seven digits, which is all that sums of products need. It shows once the leading digits cancel, as when
one timestamp is taken from another. A stated range lifts the refusal if float32 resolves it.
"""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.errors import Blocker, UnsupportedModelError
from armnnc.network import BinaryOperation, Layer, Trait, UnaryOperation, Value
from armnnc.network.integer_ranges import EXACT_IN_FLOAT
from armnnc.network.tensor import Array

# Where a number of this size cancels, its rounding is over a ten-thousandth of what is left.
_LARGE = EXACT_IN_FLOAT * 1e-4
# No more than the rounding of the weights, so that trained ones do not add up to so little by chance.
_CANCELLED = 2.0**-23
_KEEP_DIGITS = (
    UnaryOperation.Neg,
    UnaryOperation.Abs,
    BinaryOperation.Maximum,
    BinaryOperation.Minimum,
    nn.ActivationFunction.ReLu,
)


class _Raw(NamedTuple):
    """A value that is still as large as the input may be, and the largest constant that has been taken from it."""

    name: str
    cancelled: float = 0.0


def _peak(value: Value) -> float:
    return float(np.abs(value.data).max(initial=0))


def _after(layer: Layer, raw: _Raw) -> _Raw | None:
    """None where the result no longer holds the input's leading digits."""
    operation = layer.descriptor.choice
    constants = [value for value in layer.inputs if value.is_constant]
    if (
        Trait.PLACES in layer.traits
        or operation in _KEEP_DIGITS
        or (operation is BinaryOperation.Add and not constants)
    ):
        return raw
    if isinstance(layer.descriptor, nn.MeanDescriptor | nn.ReduceDescriptor):
        return raw
    if operation is nn.ActivationFunction.Linear and isinstance(line := layer.descriptor, nn.ActivationDescriptor):
        return raw._replace(cancelled=max(raw.cancelled * abs(line.a), -line.b))
    if not constants:
        return None
    if operation is BinaryOperation.Add or operation is BinaryOperation.Sub:
        is_taken = operation is BinaryOperation.Sub or constants[0].data.min() < 0
        return raw._replace(cancelled=max(raw.cancelled, _peak(constants[0]) if is_taken else 0))
    if operation is BinaryOperation.Div and layer.inputs[1].is_constant:
        with np.errstate(divide="ignore"):
            return raw._replace(cancelled=float(raw.cancelled / np.abs(constants[0].data).min()))
    if operation is BinaryOperation.Mul or Trait.WEIGHTED in layer.traits:
        biases = (-float(bias.data.min()) for bias in constants[1:])
        return raw._replace(cancelled=max((raw.cancelled * _peak(constants[0]), *biases)))
    return None


def _takes_differences(weights: Array) -> bool:
    """Whether some unit's weights add up to nothing, so that what its operands have in common cancels."""
    rows = weights.reshape(len(weights), -1).astype(float)
    return bool((np.abs(rows.sum(1)) < _CANCELLED * np.abs(rows).sum(1)).any())


def _needs_last_digits(layer: Layer, raws: dict[Value, _Raw]) -> bool:
    descriptor = layer.descriptor
    operation = layer.descriptor.choice
    if isinstance(descriptor, nn.CastDescriptor):
        return not layer.output.data_type.is_float
    if operation in (BinaryOperation.Sub, BinaryOperation.SqDiff) or isinstance(descriptor, nn.ComparisonDescriptor):
        is_test = isinstance(descriptor, nn.ComparisonDescriptor)
        return all(
            value in raws or (is_test and value.is_constant and _peak(value) > EXACT_IN_FLOAT) for value in layer.inputs
        )
    if isinstance(descriptor, nn.FullyConnectedDescriptor | nn.Convolution2dDescriptor) and layer.inputs[1].is_constant:
        return _takes_differences(layer.inputs[1].data)
    return isinstance(descriptor, nn.FloorDescriptor) or operation is UnaryOperation.Sin


def _doubtful(draft: Draft, inputs: dict[Value, _Raw]) -> Iterator[tuple[str, str]]:
    """Each input whose rounding can show, with the place."""
    raws = {value: raw for value, raw in inputs.items() if draft.is_double.get(value) is not False}
    for layer in draft.network.layers:
        given = [raws[value] for value in layer.inputs if value in raws]
        if given:
            worst = max(given, key=lambda raw: raw.cancelled)
            result = _after(layer, worst)
            if _needs_last_digits(layer, raws) or (result is None and worst.cancelled > _LARGE):
                yield worst.name, layer.origin.location
            elif result and draft.is_double.get(layer.outputs[0]) is not False:
                raws[layer.outputs[0]] = result
            elif result and result.cancelled > _LARGE:
                yield worst.name, layer.origin.location
    for name, _, value in draft.network.outputs:
        if value in raws and raws[value].cancelled > _LARGE:
            yield raws[value].name, f"output {name!r}"


def _is_resolved(low: float, high: float) -> bool:
    peak = max(abs(low), abs(high))
    return peak <= EXACT_IN_FLOAT and peak <= _LARGE * (high - low)


def refuse_rounded_inputs(draft: Draft) -> None:
    stated = {name: draft.network.contract.input(name).stated_range for name in draft.network.record.double_inputs}
    unknown = [name for name, limits in stated.items() if not (limits and _is_resolved(*limits))]
    inputs = {value: _Raw(name) for name, _, value in draft.network.inputs if name in unknown}
    places = dict(reversed(list(_doubtful(draft, inputs)))) if inputs else {}
    if places:
        flags = " ".join(f"--range {shlex.quote(f'{name}=0,{EXACT_IN_FLOAT}')}" for name in places)
        raise UnsupportedModelError(
            [
                Blocker(
                    place,
                    f"on values as large as timestamps, the double input {name!r} needs more digits than float32 has",
                )
                for name, place in places.items()
            ],
            f"Centre such inputs in the application. If float32 holds them well enough, state their range: {flags}",
        )
