"""Finds the few values that each element of a tensor can have, where it follows from the result of an ArgMax.

The indices that a pooling gives are such: each names one of the positions in its own window.
"""

from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.network import ConstTensor, Layer, TensorInfo, Trait, Value
from armnnc.network.tensor import Array
from armnnc.reference.evaluate import evaluate

_MAX_CHOICES = 64
_MAX_LAYERS = 64


class _Choices(NamedTuple):
    # For each element, the flat position of the one result of the ArgMax that it depends on.
    sources: Array
    # The tensor as it is if all those results are 0, if all are 1, and so on.
    outcomes: list[Array]


def _chain(x: Value) -> list[Layer] | None:
    """The layers from the one ArgMax that `x` depends on up to `x`, in an order in which they can run."""
    needs: dict[Layer, list[Layer]] = {}
    waiting = [x]
    while waiting:
        if (layer := waiting.pop().producer) is None or len(needs) > _MAX_LAYERS:
            return None
        if layer not in needs:
            is_search = isinstance(layer.descriptor, nn.ArgMinMaxDescriptor)
            operands = [] if is_search else [value for value in layer.inputs if not value.is_constant]
            needs[layer] = [value.producer for value in operands if value.producer]
            waiting += operands
    first, *others = TopologicalSorter(needs).static_order()
    is_sound = isinstance(first.descriptor, nn.ArgMinMaxDescriptor) and all(needs[layer] for layer in others)
    return [first, *others] if is_sound else None


def _sources_after(layer: Layer, known: dict[Value, _Choices]) -> Array | None:
    """None if an element may depend on several results."""
    shape, sources = layer.outputs[0].shape, [known[value].sources for value in layer.inputs if value in known]
    if isinstance(layer.descriptor, nn.GatherDescriptor):
        return sources[0] if layer.inputs[0].is_constant and layer.inputs[0].rank == 1 else None
    if Trait.MOVES_DATA in layer.traits and len(layer.inputs) == 1:
        info = TensorInfo(sources[0].shape, nn.DataType.Signed32)
        return evaluate(
            layer.descriptor, [ConstTensor(info, sources[0])], [info.with_shape(shape)], exact_integers=True
        )[0]
    if layer.traits & (Trait.UNARY | Trait.BINARY) and all((each == sources[0]).all() for each in sources):
        return np.broadcast_to(sources[0], shape)
    return None


def possible_values(b: Builder, x: Value) -> Array | None:
    """As [choices, *x.shape]; None if they are not known to be few."""
    if (chain := _chain(x)) is None:
        return None
    search, *later = chain
    found, count = search.output, search.inputs[0].size // search.output.size
    if count > _MAX_CHOICES:
        return None
    b.charge(8 * count * x.size)
    positions = np.arange(found.size, dtype=np.int32).reshape(found.shape)
    known = {
        found: _Choices(positions, [np.full(found.shape, choice, found.data_type.dtype) for choice in range(count)])
    }
    for layer in later:
        if (sources := _sources_after(layer, known)) is None:
            return None
        outcomes = []
        for choice in range(count):
            inputs = [
                value.constant or ConstTensor(value.info, known[value].outcomes[choice]) for value in layer.inputs
            ]
            outcomes += evaluate(layer.descriptor, inputs, [layer.output.info], exact_integers=True)
        known[layer.output] = _Choices(sources, outcomes)
    return np.stack(known[x].outcomes)
