"""Stores and computes the chosen layers in Float16, with Casts to and from the rest."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F16, F32
from armnnc.network import Binding, Layer, Trait, Value
from armnnc.network.graph import Origin
from armnnc.passes.legalize.float16_choice import Peaks, changes_width, narrowable_layers
from armnnc.passes.legalize.float16_ranges import masked
from armnnc.passes.rewriter import Rewriter


def _without_blurred_marks(draft: Draft) -> Draft:
    """ONNX Runtime carries masked float16 scores in float32, as the file does, but shows them rounded.

    What it shows is thus not what the next node reads, and verification must not feed it on.
    """
    carrying = (layer for layer in masked(draft.network) if layer.in_float16 and Trait.REDUCES not in layer.traits)
    blurred = {value for layer in carrying for value in layer.outputs}
    return replace(draft, marks={value: names for value, names in draft.marks.items() if value not in blurred})


class Narrow(Rewriter):
    def __init__(self, old: Draft, peaks: Peaks | None, keep_float32: Collection[Origin]) -> None:
        super().__init__(_without_blurred_marks(old))
        self._chosen = narrowable_layers(old.network, peaks, keep_float32, self.b.draft.note)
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
