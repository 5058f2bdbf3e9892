"""A pass replays a draft into a new builder, so there are no use-lists to keep and inference runs again."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.errors import Blocker, InternalError, NetworkError, UnsupportedModelError
from armnnc.network import Binding, Layer, Trait, Value
from armnnc.network.graph import Origin, Readers
from armnnc.passes.marks import prune

# Takes an old layer and its inputs in the new draft, and gives what stands for its output.
Replacement = Callable[[Builder, Layer, list[Value]], Value]


class Rewriter:
    """Copies a draft. Subclasses change what they must. `work` is what the pass's `find` gave."""

    def __init__(self, old: Draft, work: Any = None) -> None:
        self.old = old
        self.work = work
        self.b = Builder(Draft(old.target, notes=dict(old.notes)))
        self.b.draft.network.record = old.network.record
        self.new: dict[Value, Value] = {}

    @cached_property
    def uses(self) -> Counter[Value]:
        """Of the old values."""
        return self.old.network.uses()

    @cached_property
    def readers(self) -> Readers:
        """Of the old values."""
        return self.old.network.readers()

    def run(self) -> Draft:
        draft = self.b.draft
        blockers: dict[Blocker, None] = {}
        for binding in self.old.network.inputs:
            self.new[binding.value] = self.input(binding)
        for layer in self.old.network.layers:
            with self.b.replacing(layer):
                inputs = [self.operand(layer, value) for value in layer.inputs]
                try:
                    result = self.keep(layer, inputs) if layer.pinned else self.rewrite(layer, inputs)
                except (UnsupportedModelError, NetworkError) as error:
                    blockers[Blocker(layer.origin.location, str(error))] = None
                    result = self.b.append(layer.descriptor, inputs, [value.info for value in layer.outputs])
                except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
                    raise InternalError(error, f"in {type(self).__name__}, at {layer.origin.location}") from error
            self.new.update(zip(layer.outputs, (result,) if isinstance(result, Value) else result))
        if blockers:
            raise UnsupportedModelError(list(blockers))
        for binding in self.old.network.outputs:
            maker = binding.value.producer
            with self.b.lowering(maker.origin if maker else Origin(f"output {binding.name!r}", binding.name)):
                draft.network.add_output(binding.name, self.output(binding), binding.id)
        for value, marks in self.old.marks.items():
            for name, view in marks.items():
                draft.mark(self.new[value], name, view)
        return prune(draft)

    def input(self, binding: Binding) -> Value:
        return self.b.draft.network.add_input(binding.name, binding.info, binding.id)

    def operand(self, layer: Layer | None, value: Value) -> Value:
        """What stands for `value` in the new draft. Constants stand for themselves."""
        return self.new.get(value, value)

    def output(self, binding: Binding) -> Value:
        return self.operand(None, binding.value)

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        return self.keep(layer, inputs)

    def keep(self, layer: Layer, inputs: Sequence[Value]) -> Sequence[Value]:
        return copy_layer(self.b, layer, inputs)


def copy_layer(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Sequence[Value]:
    descriptor = layer.descriptor
    infos = [value.info for value in layer.outputs]
    if layer.pinned:
        return [b.pinned(descriptor, inputs, inputs[0].info if Trait.MOVES_DATA in layer.traits else infos[0])]
    if isinstance(descriptor, nn.ReshapeDescriptor):
        return [b.reshape(inputs[0], descriptor.target_shape)]
    if isinstance(descriptor, nn.TransposeDescriptor):
        return [b.transpose(inputs[0], descriptor.dim_mappings)]
    if all(value.is_constant for value in layer.inputs):
        return b.append(descriptor, inputs, infos)  # left unfolded on purpose
    return b.emit_stated(descriptor, inputs, infos)


class ReplaceLayers(Rewriter):
    """For a pass whose `find` already says what to build in each layer's place."""

    work: Mapping[Layer, Replacement]

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        replacement = self.work.get(layer)
        return replacement(self.b, layer, inputs) if replacement else self.keep(layer, inputs)
