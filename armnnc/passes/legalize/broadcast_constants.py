"""Stores a constant that repeats along some axes without the repeats, so that folding never inflates the file."""

from collections.abc import Sequence

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import Binding, Layer, Trait, Value
from armnnc.network.shapes import broadcast_shape
from armnnc.passes.rewriter import Rewriter

_WORTHWHILE_BYTES = 4096


def _may_shrink(layer: Layer | None, value: Value) -> bool:
    is_weight = layer is not None and Trait.WEIGHTED in layer.traits
    return value.is_constant and value.info.num_bytes > _WORTHWHILE_BYTES and not is_weight


def has_large_constants(draft: Draft) -> bool:
    reads = ((layer, value) for value, layers in draft.network.readers().items() for layer in layers)
    return draft.target.has(nn.TileDescriptor) and any(_may_shrink(layer, value) for layer, value in reads)


class ShrinkConstants(Rewriter):
    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        shrunk = [self._shrunk(value) if _may_shrink(layer, value) else value for value in inputs]
        broadcasts = Trait.BINARY in layer.traits
        if not (broadcasts and broadcast_shape(*(value.shape for value in shrunk)) == layer.output.shape):
            shrunk = [self._tiled(small, value) for small, value in zip(shrunk, inputs)]
        return self.keep(layer, shrunk)

    def output(self, binding: Binding) -> Value:
        value = super().output(binding)
        return self._tiled(self._shrunk(value), value) if _may_shrink(None, value) else value

    def _shrunk(self, value: Value) -> Value:
        if value not in self.new:
            data = value.data
            for axis in range(data.ndim):
                lines = np.moveaxis(data, axis, 0)
                if len(lines) > 1 and np.array_equal(lines[0], lines[-1]) and (lines == lines[0]).all():
                    data = data.take([0], axis)
            same = data.shape == value.shape
            self.new[value] = value if same else self.b.constant(data, value.data_type, value.quantization)
        return self.new[value]

    def operand(self, layer: Layer | None, value: Value) -> Value:
        return value if value.is_constant else self.new[value]

    def _tiled(self, small: Value, value: Value) -> Value:
        if small is value:
            return value
        multiples = tuple(wanted // size for wanted, size in zip(value.shape, small.shape))
        return self.b.append(nn.TileDescriptor(multiples), [small], [value.info])[0]
