"""Arm NN drops an input that reaches no output, and then fails when it is fed. This ties such inputs to one."""

from functools import cached_property

from armnnc.builder import gathering
from armnnc.builder.draft import Draft
from armnnc.network import ArgMinMaxDescriptor, Binding, Value
from armnnc.network.graph import without_hidden_outputs
from armnnc.passes.rewriter import Rewriter


def unused_inputs(draft: Draft) -> list[Value]:
    """A plain host gets no guard, and verification runs each graph without them."""
    network = draft.network
    uses = (without_hidden_outputs(network) if network.contract.guards else network).uses()
    return [value for _, _, value in network.inputs if not uses[value]]


def inputs_are_used(draft: Draft) -> bool:
    return not unused_inputs(draft)


class TieUnusedInputs(Rewriter):
    work: list[Value]

    @cached_property
    def _outputs(self) -> list[Binding]:
        return without_hidden_outputs(self.old.network).outputs

    def output(self, binding: Binding) -> Value:
        b = self.b
        result = super().output(binding)
        if binding is not min(self._outputs, key=lambda output: output.value.size):
            return result
        for unused in self.work:
            # The position of the largest of one element is 0, whatever that element holds.
            zero = b.emit(ArgMinMaxDescriptor(axis=0), b.slice(b.reshape(self.new[unused], [-1]), 0, 0, 1))
            if result.data_type.is_wide_integer:
                result = b.reshape(b.add(result, b.cast(zero, result.data_type)), result.shape)
            else:
                result = b.reshape(gathering.gather(b, b.reshape(result, (1, -1)), zero, 0), result.shape)
        return result
