"""Interval arithmetic: the least and the greatest number that a layer can give, given those of its operands."""

from collections.abc import Callable, Iterable, Mapping
from math import exp, inf, isnan, sqrt
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.network import ActivationFunction, BinaryOperation, DataType, Layer, Trait, UnaryOperation, Value
from armnnc.network.descriptors.superseded import current_form
from armnnc.network.work import is_outer_product

_LARGEST_EXPONENT = 700
_MAX_DEPTH = 12


class Interval(NamedTuple):
    low: float = -inf
    high: float = inf

    @classmethod
    def around(cls, numbers: Iterable[float]) -> "Interval":
        listed = list(numbers)
        return cls() if any(map(isnan, listed)) else cls(min(listed), max(listed))

    @property
    def magnitude(self) -> float:
        return max(-self.low, self.high)

    @property
    def has_zero(self) -> bool:
        return self.low <= 0 <= self.high

    def plus(self, other: "Interval") -> "Interval":
        return Interval.around([self.low + other.low, self.high + other.high])

    def times(self, other: "Interval") -> "Interval":
        return Interval.around(x * y if x and y else 0.0 for x in self for y in other)

    def scaled(self, factor: float, shift: float = 0.0) -> "Interval":
        return self.times(Interval(factor, factor)).plus(Interval(shift, shift))

    def absolute(self) -> "Interval":
        return Interval(max(self.low, -self.high, 0.0), self.magnitude)

    def clipped(self, limits: "Interval") -> "Interval":
        return self.mapped(lambda end: min(max(end, limits.low), limits.high))

    def mapped(self, rising: Callable[[float], float]) -> "Interval":
        return Interval(float(rising(self.low)), float(rising(self.high)))

    def is_within(self, limits: "Interval") -> bool:
        return limits.low <= self.low and self.high <= limits.high


NOT_NEGATIVE, UNIT = Interval(0, inf), Interval(0, 1)
# Gives an operand's interval. It is asked only for those that matter, since a constant's takes reading it.
Lookup = Callable[[Value], Interval]


class Remainder(NamedTuple):
    dividend: Value
    divisor: Value
    floors: bool


def _operands_if(value: Value, *operations: BinaryOperation) -> tuple[Value, ...]:
    is_made_so = isinstance(value.made_by, nn.ElementwiseBinaryDescriptor) and value.made_by.operation in operations
    return value.operands if is_made_so else ()


def as_remainder(value: Value) -> Remainder | None:
    """If the value is x - x / y * y on integers."""
    if not (value.data_type.is_wide_integer and (difference := _operands_if(value, BinaryOperation.Sub))):
        return None
    x, factors = difference[0], _operands_if(difference[1], BinaryOperation.Mul)
    if not factors:
        return None
    for quotient, y in (factors, factors[::-1]):
        if _operands_if(quotient, BinaryOperation.Div, BinaryOperation.FloorDiv) == (x, y):
            return Remainder(x, y, quotient.made_by == nn.ElementwiseBinaryDescriptor(BinaryOperation.FloorDiv))
    return None


def _selected_sides(value: Value) -> tuple[Value, Value] | None:
    """If the value is mask * x + (1 - mask) * y, as the builder selects."""
    products = [_operands_if(term, BinaryOperation.Mul) for term in _operands_if(value, BinaryOperation.Add)]
    if not (products and all(products)):
        return None
    (mask, x), (opposite, y) = products
    source, inverted = (
        each.operands[0] if isinstance(each.made_by, nn.ReshapeDescriptor) else each for each in (mask, opposite)
    )
    if not (isinstance(source.made_by, nn.CastDescriptor) and source.operands[0].data_type is DataType.Boolean):
        return None
    one, subtracted = _operands_if(inverted, BinaryOperation.Sub) or (inverted, None)
    return (x, y) if subtracted is source and one.is_constant and (one.data == 1).all() else None


def _of_remainder(remainder: Remainder, of: Lookup) -> Interval:
    x, y = of(remainder.dividend), of(remainder.divisor)
    most = max(y.magnitude - 1, 0)
    if remainder.floors and min(x.low, y.low) < 0:
        return Interval(-most if y.low < 0 else 0, most if y.high > 0 else 0)
    return Interval(max(min(x.low, 0), -most), min(max(x.high, 0), most))


def _of_quotient(value: Value, x: Interval, y: Interval) -> Interval:
    if not y.has_zero:
        exact = Interval.around(top / bottom for top in x for bottom in y)
    elif value.data_type.is_float:
        return Interval()
    else:
        exact = Interval(0 if min(x.low, y.low) >= 0 else -x.magnitude, x.magnitude)
    return exact if value.data_type.is_float else Interval(float(np.floor(exact.low)), float(np.trunc(exact.high)))


def _of_binary(value: Value, operation: BinaryOperation, of: Lookup) -> Interval:
    if remainder := as_remainder(value):
        return _of_remainder(remainder, of)
    if sides := _selected_sides(value):
        return Interval.around(end for side in sides for end in of(side))
    first, second = value.operands
    x, y = of(first), of(second)
    match operation:
        case BinaryOperation.Add:
            return x.plus(y)
        case BinaryOperation.Sub:
            return Interval(0, 0) if first is second else x.plus(y.scaled(-1))
        case BinaryOperation.Mul:
            return x.absolute().times(x.absolute()) if first is second else x.times(y)
        case BinaryOperation.Div | BinaryOperation.FloorDiv:
            return _of_quotient(value, x, y)
        case BinaryOperation.Maximum:
            return Interval(max(x.low, y.low), max(x.high, y.high))
        case BinaryOperation.Minimum:
            return Interval(min(x.low, y.low), min(x.high, y.high))
        case BinaryOperation.SqDiff:
            distance = x.plus(y.scaled(-1)).absolute()
            return distance.times(distance)
        case BinaryOperation.Power if not value.data_type.is_float:
            with np.errstate(over="ignore"):
                most = float(np.float_power(max(x.magnitude, 1), max(y.high, 0)))
            return Interval(0 if x.low >= 0 else -most, most)
    return Interval()


def _of_activation(activation: nn.ActivationDescriptor, x: Value, of: Lookup) -> Interval:
    match activation.function:
        case ActivationFunction.Linear:
            return of(x).scaled(activation.a, activation.b)
        case ActivationFunction.BoundedReLu:
            return of(x).clipped(Interval(activation.b, activation.a))
        case ActivationFunction.ReLu:
            return of(x).clipped(NOT_NEGATIVE)
        case ActivationFunction.Sigmoid:
            return UNIT
        case ActivationFunction.TanH:
            return Interval(-1, 1).scaled(activation.a)
        case ActivationFunction.Square:
            return NOT_NEGATIVE
    return Interval()


def _of_unary(operation: UnaryOperation, x: Interval) -> Interval:
    match operation:
        case UnaryOperation.Abs:
            return x.absolute()
        case UnaryOperation.Neg:
            return x.scaled(-1)
        case UnaryOperation.Exp:
            # From 0, since float32 underflows.
            return Interval(0, exp(x.high) if x.high < _LARGEST_EXPONENT else inf)
        case UnaryOperation.Sqrt:
            return x.clipped(NOT_NEGATIVE).mapped(sqrt)
        case UnaryOperation.Sin:
            return Interval(-1, 1)
    return Interval()


def _of_reduction(layer: Layer, operation: nn.ReduceOperation, x: Interval) -> Interval:
    terms = layer.inputs[0].size // max(layer.output.size, 1)
    if operation is nn.ReduceOperation.Sum:
        return x.scaled(terms)
    if operation is not nn.ReduceOperation.Prod:
        return x
    with np.errstate(over="ignore"):
        most = float(np.float_power(x.magnitude, terms))
    return Interval(0 if x.low >= 0 else -most, most)


def _of_products(layer: Layer, of: Lookup) -> Interval:
    x, weights, *bias = layer.inputs
    if not x.data_type.is_float:
        total = of(x).times(of(weights)).scaled(x.shape[-1])
    elif is_outer_product(layer):
        total = Interval.around([*of(x).times(of(weights)), 0.0])  # padding gives 0
    else:
        return NOT_NEGATIVE if all(of(value).low >= 0 for value in layer.inputs) else Interval()
    return total.plus(of(bias[0])) if bias else total


def _of_layer(layer: Layer, of: Lookup) -> Interval:
    x, output = layer.inputs[0], layer.outputs[0]
    match descriptor := current_form(layer.descriptor):
        case nn.ElementwiseBinaryDescriptor():
            return _of_binary(output, descriptor.operation, of)
        case nn.ActivationDescriptor():
            return _of_activation(descriptor, x, of)
        case nn.ElementwiseUnaryDescriptor():
            return _of_unary(descriptor.operation, of(x))
        case nn.ReduceDescriptor():
            return _of_reduction(layer, descriptor.operation, of(x))
        case nn.FloorDescriptor():
            return of(x).mapped(np.floor)
        case nn.CastDescriptor() if x.info.is_scaled:
            return of_type(x.data_type)
        case nn.CastDescriptor():
            return of(x) if output.data_type.is_float else of(x).mapped(np.trunc)
        case nn.MeanDescriptor() | nn.DequantizeDescriptor():
            return of(x)
        case nn.SoftmaxDescriptor():
            return UNIT
        case nn.ArgMinMaxDescriptor():
            return Interval(0, x.shape[descriptor.axis] - 1)
        case nn.ConcatDescriptor():
            return Interval.around(end for part in layer.inputs for end in of(part))
        case nn.PadDescriptor():
            return Interval.around([*of(x), descriptor.pad_value])
    if layer.traits & (Trait.PLACES | Trait.SELECTS):
        return of(x) if Trait.MOVES_DATA in layer.traits else Interval.around([*of(x), 0.0])
    return _of_products(layer, of) if Trait.MULTIPLIES in layer.traits else Interval()


def of_type(data_type: DataType) -> Interval:
    """Of the stored numbers."""
    if data_type.is_float:
        return Interval()
    if data_type is DataType.Boolean:
        return UNIT
    limits = np.iinfo(data_type.dtype)
    return Interval(float(limits.min), float(limits.max))


def interval_of(value: Value, of: Lookup) -> Interval:
    """Of the real values. An integer layer's is that of its true result, which may not fit its type."""
    if value.info.is_per_axis:
        return Interval()
    if value.quantization and value.info.is_scaled:
        steps = value.quantization
        return of_type(value.data_type).scaled(steps.scale, -steps.offset * steps.scale)
    if value.is_constant:
        return Interval.around(map(float, (value.data.min(), value.data.max()))) if value.size else Interval(0, 0)
    if value.producer is None or value.data_type is DataType.Boolean:
        return of_type(value.data_type)
    found = _of_layer(value.producer, of)
    return found if not value.data_type.is_quantized else found.clipped(of_type(value.data_type))


def bounds(value: Value, depth: int = _MAX_DEPTH, given: Mapping[Value, Interval] | None = None) -> Interval:
    """What the last few layers before a value guarantee, whatever the inputs but those that are `given`."""
    seen = dict(given or {})

    def within(each: Value, left: int) -> Interval:
        if each not in seen:
            seen[each] = interval_of(each, lambda operand: within(operand, left - 1) if left else Interval())
        return seen[each]

    return within(value, depth)


def is_bounded_above(value: Value) -> bool:
    return bounds(value).high <= float(np.finfo(np.float32).max)
