"""Stores and computes the chosen layers in Float16, with Casts to and from the rest."""

from collections.abc import Collection, Sequence

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F16, F32
from armnnc.network import Binding, Layer, Value
from armnnc.network.graph import Origin
from armnnc.passes.legalize.float16_choice import Peaks, changes_width, narrowable_layers
from armnnc.passes.rewriter import Rewriter


class Narrow(Rewriter):
    def __init__(self, old: Draft, peaks: Peaks | None, keep_float32: Collection[Origin]) -> None:
        super().__init__(old)
        self._chosen = narrowable_layers(old, peaks, keep_float32)
        self._casts: dict[Value, Value] = {}

    def _as(self, value: Value, data_type: nn.DataType) -> Value:
        if not value.data_type.is_float or value.data_type is data_type:
            return value
        if value not in self._casts:
            self._casts[value] = self.b.cast(value, data_type)
        return self._casts[value]

    def output(self, binding: Binding) -> Value:
        return self._as(super().output(binding), binding.value.data_type)

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if changes_width(layer):
            return inputs[0]
        if layer not in self._chosen:
            return self.keep(layer, [self._as(new, old.data_type) for new, old in zip(inputs, layer.inputs)])
        info = layer.output.info
        narrow = Layer(layer.descriptor, layer.inputs, [info.with_type(F16) if info.data_type is F32 else info])
        return self.keep(narrow, [self._as(value, F16) for value in inputs])
