"""Finds, from the file alone, which of its values are which tensors of the source."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from armnnc import network as nn
from armnnc.network import Binding, Layer, Network, Value
from armnnc.network.names import View, read_name
from armnnc.network.shapes import inverse_order, permuted
from armnnc.network.tensor import Array, Shape
from armnnc.parsers.bindings import unique_names
from armnnc.parsers.scope import Lowerable, needed_nodes
from armnnc.parsers.source import Graph, Node
from armnnc.parsers.state import STATE_IN, STATE_OUT
from armnnc.samples.names import suggestion
from armnnc.verification.pairing.departures import Departures, Fit, inner_fit

# Arm's converter names a layer, and its helpers, after its subgraph and operator: Conv2D:0:12.
_ARMS_NAME = re.compile(r"[A-Za-z]\d*:(\d+):(\d+)")


class MismatchError(Exception):
    """The file cannot be a conversion of this source."""


class Probe(NamedTuple):
    key: str
    view: View = View()
    output: str | None = None  # the binding's name, for an output
    moment: tuple[int, int] | None = None  # the time axis and an index on it, for one step of a sequence
    fit: Fit | None = None  # for a tensor that the file pads or shortens

    def part_of(self, tensor: Array) -> Array:
        if self.fit:
            return self.fit(tensor)
        return tensor if self.moment is None else tensor.take(self.moment[1], self.moment[0])

    def in_source_layout(self, held: Array, shape: Shape) -> Array:
        if order := self.view.order:
            held = held.reshape(permuted(self.view.shape, order)).transpose(inverse_order(order))
        return held.reshape(shape)


def _keys(
    graph: Graph, bindings: Sequence[Binding], ends: Sequence[str], role: str, departures: Departures
) -> dict[str, str]:
    """By binding name. One that is no end of the source's graph is a cut."""
    known = {key: key for key in graph.tensors()} | dict(
        zip(unique_names([graph.port(key).name for key in ends]), ends)
    )
    known |= {name: key for name, key in departures.tensors[role].items() if key in known.values()}
    found: dict[str, str] = {}
    for name, _, _ in bindings:
        repeated = re.sub(r"_\d+$", "", name)
        if role == "output" and departures.counts.get(name) in found:
            found[name] = found[departures.counts[name]]
        elif name in known or (repeated in known and known[repeated] in found.values()):
            found[name] = known.get(name) or known[repeated]
        elif not name.endswith((STATE_IN, STATE_OUT)):
            raise MismatchError(f"the file's {role} {name!r} is no tensor of the source{suggestion(name, known)}")
    return found


class Pairing:
    """`inputs` and `outputs` give the source's tensor for each binding name; exposed state is not among them."""

    def __init__(self, graph: Lowerable, network: Network) -> None:
        self.graph, self.network, self.layers = graph, network, network.live_layers()
        self.departures = departures = Departures(network)
        self.inputs = _keys(graph, network.inputs, graph.inputs, "input", departures)
        self.outputs = _keys(graph, network.outputs, graph.outputs, "output", departures)
        self.nodes = needed_nodes(graph, self.outputs.values(), [*graph.inputs, *self.inputs.values()])
        self.makers = {key: node for node in self.nodes for key in node.writes if key not in self.inputs.values()}
        read = {*self.outputs.values(), *(key for node in self.nodes for key in node.reads)}
        for key in (
            key for key in graph.inputs if key in read and key not in (*self.inputs.values(), *departures.fixed)
        ):
            raise MismatchError(f"the source needs the input {key!r}, which the file lacks")
        self._known = {"", *graph.tensors(), *(end.name for end in (*network.inputs, *network.outputs))}
        self._by_position = {node.position: node for node in self.nodes}
        self.probes: dict[Value, list[Probe]] = {}
        self._read_names(self.layers)
        for name, _, value in network.outputs:
            if name in self.outputs:
                others = [probe for probe in self.probes.get(value, ()) if probe != Probe(self.outputs[name])]
                self.probes[value] = [*others, Probe(self.outputs[name], output=name, fit=departures.fits.get(name))]
        for node in self.nodes:
            if node.operator == "UNIDIRECTIONAL_SEQUENCE_LSTM" and graph.quantization(node.writes[0]):
                self._pair_moments(node)

    def _read_names(self, layers: list[Layer]) -> None:
        last_of_operator: dict[int, Layer] = {}
        for layer in layers:
            if named := read_name(layer):
                key, view = named
                if view is not None and key in self.makers:
                    keys = self.makers[key].writes if len(layer.outputs) > 1 else [key]
                    self._pair(layer, keys, view)
            elif self.graph.format == "tflite" and (match := _ARMS_NAME.search(layer.name)):
                last_of_operator[int(match[2])] = layer
        for node in self.nodes:
            if (last := last_of_operator.get(node.position)) and len(last.outputs) == len(node.writes):
                self._pair(last, node.writes, View())

    def _pair(self, layer: Layer, keys: Sequence[str], view: View) -> None:
        for value, key in zip(layer.outputs, keys):
            self.probes.setdefault(value, []).append(
                Probe(key, view, fit=inner_fit(self.makers[key], value) if key in self.makers else None)
            )

    def _pair_moments(self, node: Node) -> None:
        """Each step's hidden state is a slice of the output. Fed with it, no step inherits another's rounding."""
        key, axis = node.writes[0], 0 if self.graph.attributes(node).get("time_major") else 1
        whole = [value for value, probes in self.probes.items() if any(probe.key == key for probe in probes)]
        states = [
            layer.output
            for layer in self.layers
            if isinstance(layer.descriptor, nn.QuantizeDescriptor)
            and read_name(layer) == (key, None)
            and layer.output.quantization == self.graph.quantization(key)
        ]
        shape = self.graph.port(key).shape or ()
        if whole and len(shape) == 3 and len(states) == shape[axis] and states[0].size * len(states) == whole[0].size:
            for index, value in enumerate(states):
                self.probes.setdefault(value, [Probe(key, moment=(axis, index))])

    def node_of(self, layer: Layer) -> Node | None:
        """The source node that a layer was made for, as far as its name tells."""
        if named := read_name(layer):
            return self.makers.get(named[0])
        match = _ARMS_NAME.search(layer.name) if self.graph.format == "tflite" else None
        return self._by_position.get(int(match[2])) if match else None

    def is_foreign(self, layer: Layer) -> bool:
        """Whether nothing ties the layer to the source."""
        if self.node_of(layer) or layer.outputs[0] in self.probes:
            return False
        named = read_name(layer)
        return not named or named[0] not in self._known

    def tensor_of(self, layer: Layer) -> str:
        """The source tensor that a layer works towards, or else its own name."""
        named, node = read_name(layer), self.node_of(layer)
        return named[0] if named else node.name if node else layer.name
