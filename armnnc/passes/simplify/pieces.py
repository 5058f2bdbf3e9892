"""Joins pieces once, where the source joins and cuts them again and again.

A loop that fills an array, as Keras 3's recurrent layers do, copies the whole array in every step.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import Layer, Value
from armnnc.passes.matching import only_cut
from armnnc.passes.rewriter import Rewriter


class Piece(NamedTuple):
    value: Value
    start: int
    stop: int


def _axis(layer: Layer | None) -> int | None:
    """The axis along which the layer only joins or cuts."""
    if layer is None or layer.pinned or layer.inputs[0].quantization != layer.outputs[0].quantization:
        return None
    match layer.descriptor:
        case nn.ConcatDescriptor(concat_axis=axis) if len({value.quantization for value in layer.inputs}) == 1:
            return axis
        case nn.GatherDescriptor(axis=axis) if layer.inputs[1].is_constant and layer.inputs[1].rank == 1:
            return axis
    cut = only_cut(layer.outputs[0])
    return cut.axis if cut and cut.taken.step == 1 else None


def _one_layer_back(piece: Piece, axis: int) -> list[Piece]:
    value, start, stop = piece
    if cut := only_cut(value):
        return [Piece(cut.source, cut.taken.start + start, cut.taken.start + stop)]
    if isinstance(value.made_by, nn.GatherDescriptor):
        source, indices = value.operands
        taken = indices.data[start:stop] % source.shape[axis]
        runs = np.split(taken, np.flatnonzero(np.diff(taken) != 1) + 1)
        return [Piece(source, int(run[0]), int(run[-1]) + 1) for run in runs]
    offsets = accumulate((part.shape[axis] for part in value.operands), initial=0)
    within = (
        Piece(part, max(start - at, 0), min(stop - at, part.shape[axis])) for part, at in zip(value.operands, offsets)
    )
    return [each for each in within if each.start < each.stop]


def _pieces(result: Value, axis: int, inner: set[Value]) -> list[Piece] | None:
    """What it is made of behind the inner values, if joining that takes fewer layers."""
    found: list[Piece] = []
    dissolved: set[Value] = set()
    waiting = _one_layer_back(Piece(result, 0, result.shape[axis]), axis)
    while waiting:
        piece = waiting.pop()
        if piece.value in inner:
            dissolved.add(piece.value)
            waiting += _one_layer_back(piece, axis)
        else:
            found.append(piece)
    slices = sum(not value.is_constant and stop - start < value.shape[axis] for value, start, stop in found)
    return found[::-1] if slices + (len(found) > 1) <= len(dissolved) else None


def rejoined_pieces(draft: Draft) -> dict[Layer, tuple[int, list[Piece]]]:
    """With the axis and the pieces of each layer that is to be built anew."""
    axes = {layer: axis for layer in draft.network.layers if (axis := _axis(layer)) is not None}
    if not any(value.producer in axes for layer in axes for value in layer.inputs):
        return {}
    readers = draft.network.readers()

    def is_inner(layer: Layer) -> bool:
        """Only more of the same reads it, and no part of it twice."""
        value = layer.output
        alike = [reader.output for reader in readers[value] if reader and axes.get(reader) == axes[layer]]
        read = [min(each.size, value.size) for each in alike]
        return len(alike) == len(readers[value]) and sum(read) <= value.size

    inner = {layer.output for layer in axes if is_inner(layer)}
    ends = (layer for layer in axes if layer.output not in inner and not inner.isdisjoint(layer.inputs))
    return {layer: (axes[layer], found) for layer in ends if (found := _pieces(layer.output, axes[layer], inner))}


class JoinOnce(Rewriter):
    work: dict[Layer, tuple[int, list[Piece]]]

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if layer not in self.work:
            return self.keep(layer, inputs)
        axis, pieces = self.work[layer]
        parts = [self.b.slice(self.operand(layer, value), axis, start, stop) for value, start, stop in pieces]
        return self.b.concat(parts, axis)
