"""Holds a 16-bit tensor between float layers as whole numbers in float32.

No accelerated layer quantises to 16 bits. Only an output then needs the workaround, a table of 128 KB for each scale.
"""

from collections.abc import Sequence

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import DataType, Layer, Trait, Value
from armnnc.passes.rewriter import Rewriter

_LIMITS = np.iinfo(np.int16)


def _moves(layer: Layer) -> bool:
    return Trait.MOVES_DATA in layer.traits and not layer.pinned


def inner_int16(draft: Draft) -> set[Value]:
    """Those that come from a Quantize and go to a Dequantize or a Quantize, with only moves between."""
    if not draft.target.has(nn.CastDescriptor):
        return set()  # there the layer stays as it is, for CpuRef
    layers = [layer for layer in draft.network.layers if layer.outputs[0].data_type is DataType.QSymmS16]
    readers = draft.network.readers() if layers else {}
    unstored: set[Value] = set()
    converting = nn.DequantizeDescriptor | nn.QuantizeDescriptor
    for layer in reversed(layers):
        reads_reals = (
            reader and (isinstance(reader.descriptor, converting) or (_moves(reader) and reader.output in unstored))
            for reader in readers[layer.outputs[0]]
        )
        if layer.outputs[0].quantization and all(reads_reals):
            unstored.add(layer.outputs[0])
    found: set[Value] = set()
    for layer in layers:
        rounds = isinstance(layer.descriptor, nn.QuantizeDescriptor)
        if layer.outputs[0] in unstored and (rounds or (_moves(layer) and layer.inputs[0] in found)):
            found.add(layer.output)
    return found


class RoundInFloat(Rewriter):
    work: set[Value]

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        b = self.b
        source = layer.inputs[0]
        output = layer.outputs[0]
        converts = isinstance(layer.descriptor, nn.QuantizeDescriptor | nn.DequantizeDescriptor)
        if not converts:
            return b.emit(layer.descriptor, *inputs) if output in self.work else self.keep(layer, inputs)
        if source not in self.work and output not in self.work:
            return self.keep(layer, inputs)
        if source in self.work and (given := source.quantization):
            real = b.linear(b.linear(inputs[0], 1, -given.offset), given.scale)
        else:
            real = b.cast(b.dequantize(inputs[0]), F32)
        if output in self.work and (wanted := output.quantization):
            halves = b.linear(real, 1 / wanted.scale, wanted.offset + 0.5)
            return b.floor(b.clamp(halves, _LIMITS.min, _LIMITS.max))
        if isinstance(layer.descriptor, nn.DequantizeDescriptor):
            return b.cast(real, output.data_type)
        return self.keep(layer, [real])
