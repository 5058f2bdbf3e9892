"""Stores a matrix once that is both an embedding table and the weights of a dense layer."""

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import Layer, Value
from armnnc.passes.rewriter import Rewriter


def tied_weights(draft: Draft) -> dict[Value, Value]:
    """For each such dense layer's weights, the table. Folding a transpose and its inverse makes them two constants."""

    def constants(kind: type[nn.Descriptor], position: int) -> list[Value]:
        layers = (layer for layer in draft.network.layers if isinstance(layer.descriptor, kind))
        values = dict.fromkeys(layer.inputs[position] for layer in layers)
        return [value for value in values if value.is_constant and value.stored is None]

    return {
        weights: table
        for table in constants(nn.GatherDescriptor, 0)
        for weights in constants(nn.FullyConnectedDescriptor, 1)
        if weights is not table and weights.info == table.info and np.array_equal(weights.data, table.data)
    }


class TieWeights(Rewriter):
    work: dict[Value, Value]

    def operand(self, layer: Layer | None, value: Value) -> Value:
        return self.work.get(value) or super().operand(layer, value)
