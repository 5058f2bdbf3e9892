"""Steers round sound graphs that Arm NN's optimiser or CpuAcc would compute wrongly."""

from collections.abc import Sequence

from armnnc import network as nn
from armnnc.backends.hazards import HAZARDS
from armnnc.builder.draft import Draft
from armnnc.network import Layer, ReshapeDescriptor, Value
from armnnc.passes.rewriter import Rewriter


class AvoidTraps(Rewriter):
    def __init__(self, old: Draft) -> None:
        super().__init__(old)
        self._uses = old.network.uses()

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        b, x = self.b, inputs[0]
        if layer.kind not in HAZARDS or not HAZARDS[layer.kind].applies(layer, self._uses):
            return self.keep(layer, inputs)
        match layer.descriptor:
            case nn.ConcatDescriptor():
                # One input behind a Reshape makes CpuAcc copy them all; it removes the Reshape itself.
                smallest = min(inputs, key=lambda value: value.size)
                (inputs[inputs.index(smallest)],) = b.append(
                    ReshapeDescriptor(smallest.shape), [smallest], [smallest.info]
                )
                return self.keep(layer, inputs)
            case nn.MeanDescriptor():
                return self.mean_in_one_go(layer, x, b.transpose)
        return self.keep(layer, [self.identity(x), *inputs[1:]])
