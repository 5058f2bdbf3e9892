"""What a graph does with an input before any weights are applied to it."""

from collections.abc import Callable, Iterator

import numpy as np

from armnnc import network as nn
from armnnc.network import Layer, Network, Trait, Value

_ELEMENTWISE = Trait.UNARY | Trait.BINARY


def applies_weights(layer: Layer) -> bool:
    """A running sum is a product with 0s and 1s, and a table of two rows only selects."""
    if isinstance(layer.descriptor, nn.GatherDescriptor):
        table = layer.inputs[0]
        return table.is_constant and table.size > 2 and not table.data_type.is_wide_integer
    if Trait.MULTIPLIES not in layer.traits:
        return False
    weights = layer.inputs[1]
    return not (weights.is_constant and np.isin(weights.data.flat[:64], (0, 1)).all())


def is_pointwise(layer: Layer) -> bool:
    """Whether it only moves elements, or computes each from those in its place."""
    return bool(layer.traits & (_ELEMENTWISE | Trait.PLACES)) or isinstance(layer.descriptor, nn.CastDescriptor)


def readers_after(network: Network, start: Value, passes: Callable[[Layer], bool]) -> Iterator[tuple[Layer, Value]]:
    """In order, each layer that reads `start` or what the layers that `pass` make of it, with the operand."""
    reached = {start}
    for layer in network.layers:
        if operand := next((value for value in layer.inputs if value in reached), None):
            yield layer, operand
            if passes(layer):
                reached.update(layer.outputs)


def inputs_behind(value: Value, passes: Callable[[Layer], bool]) -> set[Value]:
    """Those that reach the value through layers that `pass`."""
    seen, waiting = {value}, [value]
    while waiting:
        if (layer := waiting.pop().producer) and passes(layer):
            waiting += set(layer.inputs) - seen
            seen.update(layer.inputs)
    return {each for each in seen if each.producer is None and not each.is_constant}
