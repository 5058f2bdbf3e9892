"""Keeps a NaN that a select will discard from aborting CpuRef, which asserts that it quantises none."""

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.network import BinaryOperation, Layer, Trait, UnaryOperation, Value
from armnnc.network.graph import ancestors
from armnnc.network.intervals import bounds
from armnnc.network.ranges import may_be_infinite
from armnnc.passes.rewriter import Replacement


def _makes_nan(layer: Layer) -> bool:
    """Of finite numbers, or of a mask that hides a whole row."""
    choice = layer.descriptor.choice
    if isinstance(layer.descriptor, nn.SoftmaxDescriptor | nn.LogSoftmaxDescriptor):
        return may_be_infinite(layer.inputs[0])
    if choice is BinaryOperation.Div:
        return not layer.inputs[1].is_constant and bounds(layer.inputs[1]).has_zero
    if choice is UnaryOperation.Sqrt:
        return bounds(layer.inputs[0]).low < 0
    return Trait.PARTIAL in layer.traits and choice is not UnaryOperation.Exp and bounds(layer.inputs[0]).low <= 0


def _is_mask(value: Value) -> bool:
    """Whether it is a Boolean as a number."""
    while value.made_by_traits & (Trait.UNARY | Trait.MOVES_DATA) and value.data_type.is_float:
        value = value.operands[0]
    return value.data_type is nn.DataType.Boolean


def _selected_side(layer: Layer) -> Value | None:
    """In either form of the builder's `select`."""
    if isinstance(layer.descriptor, nn.PreluDescriptor):
        return layer.inputs[1]
    is_blend = layer.descriptor.choice is BinaryOperation.Mul and _is_mask(layer.inputs[0])
    return layer.inputs[1] if is_blend else None


def _clamped_first(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """On CpuRef, a clamp makes a number of NaN."""
    low, high = bounds(layer.output)
    return b.like(layer.output, layer.descriptor, b.clamp(inputs[0], low, high))


def quantized_nans(draft: Draft) -> dict[Layer, Replacement]:
    layers = draft.network.layers
    if not any(isinstance(layer.descriptor, nn.QuantizeDescriptor) for layer in layers):
        return {}
    discardable = ancestors(filter(None, map(_selected_side, layers)))
    spoiled: set[Value] = set()
    found: dict[Layer, Replacement] = {}
    for layer in layers:
        output = layer.outputs[0]
        if output not in discardable:
            continue
        reads_nan = not spoiled.isdisjoint(layer.inputs)
        if isinstance(layer.descriptor, nn.QuantizeDescriptor) and reads_nan:
            found[layer] = _clamped_first
        elif output.data_type.is_float and (reads_nan or _makes_nan(layer)):
            spoiled.add(output)
    return found
