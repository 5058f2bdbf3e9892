"""The layers whose numbers float16 cannot hold, though ordinary samples may not show it: masks, counts, faint ones."""

from collections.abc import Iterator, Mapping
from math import inf, sqrt

import numpy as np

from armnnc import network as nn
from armnnc.builder.emitter import F32
from armnnc.network import ActivationFunction, BinaryOperation, Layer, Network, Trait, UnaryOperation, Value
from armnnc.network.extents import LARGEST_COUNT, QUIET, Extent, float_counters, ranges_of_counts, running_totals
from armnnc.network.intervals import bounds
from armnnc.network.phases import sums_products
from armnnc.network.ranges import LEAST_MASK, largest_number
from armnnc.reference.numbers import FLOAT16_MAX

Extents = Mapping[Value, Extent]

SMALLEST = float(np.finfo(np.float16).tiny)
HEADROOM = 4
_LOGARITHMIC = (UnaryOperation.Log, UnaryOperation.Rsqrt, BinaryOperation.Power)


def _computed(layer: Layer) -> list[Value]:
    return [value for value in layer.inputs if value.data_type.is_float and not value.is_constant]


def _scores(network: Network) -> set[Value]:
    """The values that reach a Softmax element by element."""
    found: set[Value] = set()
    for layer in reversed(network.layers):
        is_softmax = isinstance(layer.descriptor, nn.SoftmaxDescriptor | nn.LogSoftmaxDescriptor)
        if is_softmax or (Trait.REDUCES not in layer.traits and layer.outputs[0] in found):
            found.update(layer.inputs)
    return found


def masked(network: Network) -> set[Layer]:
    """Those that a very large number reaches element by element, up to the next reduction.

    Even a mask that fits leaves nothing of the scores in a row that it hides whole. An input that is added to
    scores may be such a mask.
    """
    scores = _scores(network)
    fed = {binding.value for binding in network.inputs if binding.value.data_type.is_float}
    reached: set[Value] = set()
    found: set[Layer] = set()
    for layer in network.layers:
        output = layer.outputs[0]
        operands = _computed(layer)
        if not reached.isdisjoint(operands):
            found.add(layer)
        if Trait.REDUCES in layer.traits or output.data_type is not F32:
            continue
        if operands and fed.issuperset(operands):
            fed.add(output)
        adds_input = layer.descriptor.choice is BinaryOperation.Add and output not in fed and fed & set(operands)
        is_large = largest_number(layer) >= (LEAST_MASK if output in scores else FLOAT16_MAX / HEADROOM)
        if layer in found or is_large or (adds_input and output in scores):
            found.add(layer)
            reached.update(layer.outputs)
    return found


def _large_integers(network: Network) -> list[Value]:
    """As floats."""
    casts = [layer for layer in network.layers if isinstance(layer.descriptor, nn.CastDescriptor)]
    casts = [layer for layer in casts if layer.inputs[0].data_type.is_wide_integer]
    if not casts:
        return []
    ranges = ranges_of_counts(network)
    return [layer.output for layer in casts if ranges.possible(layer.inputs[0]).magnitude > LARGEST_COUNT]


def counting(network: Network, extents: Extents) -> set[Layer]:
    """Those that compute with a position or a count while it is still large, or add to a running total."""
    large = {*_large_integers(network), *float_counters(network)}
    found = set(running_totals(network).values())
    for layer in network.layers:
        if not large.isdisjoint(layer.inputs) and not sums_products(layer):
            found.add(layer)
            large.update(value for value in layer.outputs if extents.get(value, Extent()).peak > LARGEST_COUNT)
    return found


def _may_be_faint(value: Value, extents: Extents) -> bool:
    """As a whole, or in places: a power or a probability can be tiny with no cancellation to blur it."""
    return extents.get(value, Extent()).trough < SMALLEST or 0 <= bounds(value).low < SMALLEST


def _magnified(layer: Layer) -> Iterator[tuple[Value, float]]:
    """The operand whose faintest numbers it makes large, if any, and how far down that goes."""
    descriptor = layer.descriptor
    if any(descriptor.choice is each for each in _LOGARITHMIC):
        yield layer.inputs[0], 0.0
    elif descriptor.choice is BinaryOperation.Div:
        yield layer.inputs[1], 0.0
    elif descriptor.choice is UnaryOperation.Sqrt:
        yield layer.inputs[0], SMALLEST**2
    elif isinstance(descriptor, nn.L2NormalizationDescriptor | nn.InstanceNormalizationDescriptor):
        yield layer.inputs[0], sqrt(descriptor.eps)


def _needed_of_operands(layer: Layer, least: float) -> float:
    """The least magnitude that counts in them, given that in the result."""
    constants = [np.abs(value.data) for value in layer.inputs if value.is_constant and value.data_type is F32]
    choice = layer.descriptor.choice
    match layer.descriptor:
        case nn.ActivationDescriptor(function=ActivationFunction.Linear, a=scale, b=shift):
            return max(least, abs(shift)) / abs(scale) if scale else inf
        case nn.ActivationDescriptor(function=ActivationFunction.BoundedReLu, b=floor):
            return max(least, floor)
        case nn.SoftmaxDescriptor() | nn.ActivationDescriptor(function=ActivationFunction.Sigmoid):
            return inf
    if choice is UnaryOperation.Exp or choice is UnaryOperation.Log:
        return inf
    if choice is UnaryOperation.Sqrt:
        return least**2
    if choice is BinaryOperation.Mul or choice is BinaryOperation.SqDiff or Trait.MULTIPLIES in layer.traits:
        return least / (float(constants[0].max()) or 1.0) if constants else sqrt(least)
    if choice is BinaryOperation.Div and layer.inputs[1].is_constant:
        return least * float(constants[0].min())
    is_floor = choice is BinaryOperation.Add or choice is BinaryOperation.Maximum
    return max(least, float(constants[0].min())) if is_floor and constants else least


def vanishing(network: Network, extents: Extents) -> set[Layer]:
    """Those that read or write numbers too faint for float16, which a Log, a division or the like then magnifies.

    An output counts too if it fades faster than the inputs do, as a power spectrum does.
    """
    least: dict[Value, float] = {}

    def need(value: Value, magnitude: float) -> None:
        least[value] = min(magnitude, least.get(value, inf))

    def is_lost(value: Value) -> bool:
        return least.get(value, inf) < SMALLEST and not value.is_constant and _may_be_faint(value, extents)

    for _, _, value in network.outputs:
        peak, trough = extents.get(value, Extent())
        if trough < peak * QUIET**1.5:
            need(value, trough)
    for layer in reversed(network.layers):
        for value, magnitude in _magnified(layer):
            need(value, magnitude)
        output = layer.outputs[0]
        operands = _computed(layer)
        mixes = len(set(operands)) > 1 or Trait.MULTIPLIES in layer.traits
        if output in least and (not mixes or _may_be_faint(output, extents)):
            for value in operands:
                need(value, _needed_of_operands(layer, least[output]))
    return {layer for layer in network.layers if any(map(is_lost, (*_computed(layer), *layer.outputs)))}
