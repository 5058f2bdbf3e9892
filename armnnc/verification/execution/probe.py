"""Copies of a network that show its inner tensors as outputs, and may take them as inputs."""

from collections.abc import Collection, Iterable, Mapping

from armnnc import network as nn
from armnnc.network import Binding, Layer, Network, TensorInfo, Value
from armnnc.network.tensor import Array
from armnnc.reference.evaluator import Tensors
from armnnc.target.bindings import overflows_copy

# 20.08's way of binding outputs makes a number of copies that grows with the square of this.
_OUTPUTS_FOR_2008 = 8


class ProbeNetwork:
    """Its outputs are the `shown` values. Whatever reads a value in `fed` reads an input instead.

    One that is `for_device` binds a long vector as a matrix of one row.
    """

    def __init__(
        self, original: Network, shown: Iterable[Value], fed: Collection[Value] = (), *, for_device: bool = False
    ) -> None:
        self.network, self.shown = Network(), list(dict.fromkeys(shown))
        self._for_device = for_device
        given = {
            value: Value(self._bound(value.info)) for value in (*(binding.value for binding in original.inputs), *fed)
        }
        # For each of the original's values, the one that later layers read, and the one that is computed.
        read = {value: self._reshaped(new, value.info) for value, new in given.items()}
        computed = {binding.value: read[binding.value] for binding in original.inputs}
        for layer in original.layers:
            operands = [read.get(value, value) for value in layer.inputs]
            infos = [value.info for value in layer.outputs]
            self.network.layers.append(copy := Layer(layer.descriptor, operands, infos, layer.name, layer.origin))
            for value, new in zip(layer.outputs, copy.outputs):
                computed[value] = new
                read.setdefault(value, new)
        for position, value in enumerate(self.shown):
            self.network.add_output(f"o{position}", self._reshaped(computed.get(value, value), self._bound(value.info)))
        self.network.layers = self.network.live_layers()
        # Arm NN fails when it is fed an input that nothing reads.
        uses = self.network.uses()
        self._taken = {value: new for value, new in given.items() if uses[new]}
        self.network.inputs = [Binding(f"i{at}", at, new) for at, new in enumerate(self._taken.values())]

    def _bound(self, info: TensorInfo) -> TensorInfo:
        return info.with_shape((1, *info.shape)) if self._for_device and overflows_copy(info) else info

    def _reshaped(self, value: Value, info: TensorInfo) -> Value:
        if value.shape == info.shape:
            return value
        return self.network.add_layer(nn.ReshapeDescriptor(info.shape), value, outputs=[info]).output

    def inputs_from(self, arrays: Mapping[Value, Array]) -> Tensors:
        """In the order of its bindings. `arrays` has the original's inputs, and the fed values."""
        return {new: arrays[value].reshape(new.shape) for value, new in self._taken.items()}


def probes_for_2008(original: Network, shown: Iterable[Value], fed: Collection[Value]) -> list[ProbeNetwork]:
    """That release reads output k's type from slot k of its layer, so each comes through a Splitter of k + 1 copies.

    Those take no integers or Booleans, which therefore get a probe each.
    """
    values = list(dict.fromkeys(shown))
    copyable = [value for value in values if value.data_type.is_float or value.data_type.is_quantized]
    groups = [copyable[start : start + _OUTPUTS_FOR_2008] for start in range(0, len(copyable), _OUTPUTS_FOR_2008)]
    groups += [[value] for value in values if value not in copyable]
    probes = [ProbeNetwork(original, group, fed, for_device=True) for group in groups]
    for network in (probe.network for probe in probes):
        for slot, binding in enumerate(network.outputs):
            value = binding.value
            if (value.producer.outputs.index(value) if value.producer else 0) != slot:
                network.outputs[slot] = binding._replace(value=_copy_in_slot(network, value, slot))
    return probes


def _copy_in_slot(network: Network, value: Value, slot: int) -> Value:
    copies = nn.SplitterDescriptor.copies(value.shape, slot + 1)
    return network.add_layer(copies, value, outputs=[value.info] * (slot + 1)).outputs[slot]
