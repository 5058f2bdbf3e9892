"""Gives a leading axis of 1 to the vectors that CpuAcc and GpuAcc would fail to copy in or out."""

from collections.abc import Sequence
from dataclasses import replace

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import BOOL, I64
from armnnc.network import Binding, Layer, Value
from armnnc.passes.matching import before_reshape
from armnnc.passes.rewriter import Rewriter
from armnnc.target.bindings import overflows_copy


def long_vectors(draft: Draft) -> list[Binding]:
    return [binding for binding in draft.network.inputs + draft.network.outputs if overflows_copy(binding.info)]


def bindings_can_be_copied(draft: Draft) -> bool:
    return not long_vectors(draft)


class BindAsRows(Rewriter):
    work: list[Binding]

    def run(self) -> Draft:
        """A padded output's rows move to the second axis."""
        draft, names = super().run(), {binding.name for binding in self.work}
        padded = draft.network.contract.padded
        moved = {name: (axis + 1, count) for name, (axis, count) in padded.items() if name in names}
        draft.network.contract = draft.network.contract.but(padded=padded | moved)
        return draft

    def input(self, binding: Binding) -> Value:
        if binding not in self.work:
            return super().input(binding)
        info = binding.info.with_shape(self._noted_shape("input", binding))
        return self.b.reshape(self.b.draft.network.add_input(binding.name, info, binding.id), binding.value.shape)

    def output(self, binding: Binding) -> Value:
        b = self.b
        value = super().output(binding)
        if binding not in self.work:
            return value
        shape = self._noted_shape("output", binding)
        if value.data_type is I64 and isinstance(arg := value.made_by, nn.ArgMinMaxDescriptor):
            # No Reshape takes Signed64.
            row = b.emit(replace(arg, axis=arg.axis + 1), b.expand_dims(value.operands[0], 0))
            self.new[binding.value] = row
            return row
        return b.reshape(value, shape)

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        x = inputs[0]
        if isinstance(layer.descriptor, nn.CastDescriptor) and x.data_type is BOOL and x.producer:
            # Its trick with the input slot fails after a Reshape.
            source = before_reshape(x)
            return self.b.reshape(self.b.like(layer.output, layer.descriptor, source), layer.output.shape)
        return self.keep(layer, inputs)

    def _noted_shape(self, role: str, binding: Binding) -> tuple[int, int]:
        size = binding.value.size
        self.b.draft.note(
            "note",
            f"{role} {binding.name!r} has shape [1, {size}] in the file, "
            "since CpuAcc and GpuAcc fail to copy a vector of just that length",
        )
        return 1, size
