"""Copies of a network that show its inner tensors as outputs, and may take them as inputs."""

from collections.abc import Collection, Iterable, Mapping

from armnnc import network as nn
from armnnc.network import Binding, Layer, Network, Value
from armnnc.network.tensor import Array

# 20.08's way of binding outputs makes a number of copies that grows with the square of this.
_OUTPUTS_FOR_2008 = 8


class ProbeNetwork:
    """Its outputs are the `shown` values. Whatever reads a value in `fed` reads an input instead."""

    def __init__(self, original: Network, shown: Iterable[Value], fed: Collection[Value] = ()) -> None:
        self.network, self.shown = Network(), list(dict.fromkeys(shown))
        # For each of the original's values, the one that is computed, and the one that later layers read.
        self.computed = {binding.value: Value(binding.info) for binding in original.inputs}
        self.read = self.computed | {value: Value(value.info) for value in fed}
        given = dict(self.read)
        for layer in original.layers:
            operands = [self.read.get(value, value) for value in layer.inputs]
            infos = [value.info for value in layer.outputs]
            self.network.layers.append(copy := Layer(layer.descriptor, operands, infos, layer.name, layer.origin))
            for value, new in zip(layer.outputs, copy.outputs):
                self.computed[value] = new
                self.read.setdefault(value, new)
        for position, value in enumerate(self.shown):
            self.network.add_output(f"o{position}", self.computed.get(value, value))
        self.network.layers = self.network.live_layers()
        # Arm NN fails when it is fed an input that nothing reads.
        uses = self.network.uses()
        self._taken = [value for value, new in given.items() if uses[new]]
        self.network.inputs = [
            Binding(f"i{position}", position, given[value]) for position, value in enumerate(self._taken)
        ]

    def inputs_from(self, arrays: Mapping[Value, Array]) -> list[Array]:
        """`arrays` has the original's inputs, and the fed values."""
        return [arrays[value] for value in self._taken]


def probes_for_2008(original: Network, shown: Iterable[Value], fed: Collection[Value]) -> list[ProbeNetwork]:
    """That release reads output k's type from slot k of its layer, so each comes through a Splitter of k + 1 copies.

    Those take no integers or Booleans, which therefore get a probe each.
    """
    values = list(dict.fromkeys(shown))
    copyable = [value for value in values if value.data_type.is_float or value.data_type.is_quantized]
    groups = [copyable[start : start + _OUTPUTS_FOR_2008] for start in range(0, len(copyable), _OUTPUTS_FOR_2008)]
    groups += [[value] for value in values if value not in copyable]
    probes = [ProbeNetwork(original, group, fed) for group in groups]
    for network in (probe.network for probe in probes):
        for slot, binding in enumerate(network.outputs):
            value = binding.value
            if (value.producer.outputs.index(value) if value.producer else 0) != slot:
                network.outputs[slot] = binding._replace(value=_copy_in_slot(network, value, slot))
    return probes


def _copy_in_slot(network: Network, value: Value, slot: int) -> Value:
    copies = nn.SplitterDescriptor.copies(value.shape, slot + 1)
    return network.add_layer(copies, value, outputs=[value.info] * (slot + 1)).outputs[slot]
