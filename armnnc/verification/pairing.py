"""Finds, from the file alone, which of its values are which tensors of the source."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from armnnc.builder.draft import View
from armnnc.network import Binding, Layer, Network, Value
from armnnc.parsers.bindings import suggestion, unique_names
from armnnc.parsers.scope import needed_nodes
from armnnc.parsers.source import Graph, Node, Precision
from armnnc.parsers.state import STATE_IN, STATE_OUT
from armnnc.passes.marks import read_name

# Arm's converter names a layer, and its helpers, after its subgraph and operator: Conv2D:0:12.
_ARMS_NAME = re.compile(r"[A-Za-z]:(\d+):(\d+)")


class MismatchError(Exception):
    """The file cannot be a conversion of this source."""


class Probe(NamedTuple):
    key: str
    view: View = View()
    output: str | None = None  # the binding's name, for an output


class Region(NamedTuple):
    """How the source gets to a tensor from the compared tensors before it."""

    precision: Precision
    roundings: int


def _keys(graph: Graph, bindings: Sequence[Binding], ends: Sequence[str], role: str) -> dict[str, str]:
    """By binding name. One that is no end of the source's graph is a cut."""
    known = {key: key for key in graph.tensors()} | dict(
        zip(unique_names([graph.port(key).name for key in ends]), ends)
    )
    found: dict[str, str] = {}
    for name, _, _ in bindings:
        repeated = re.sub(r"_\d+$", "", name)
        if name in known or (repeated in known and known[repeated] in found.values()):
            found[name] = known.get(name) or known[repeated]
        elif not name.endswith((STATE_IN, STATE_OUT)):
            raise MismatchError(f"the file's {role} {name!r} is no tensor of the source{suggestion(name, known)}")
    return found


class Pairing:
    """`inputs` and `outputs` give the source's tensor for each binding name; exposed state is not among them."""

    def __init__(self, graph: Graph, network: Network) -> None:
        self.graph = graph
        self.inputs = _keys(graph, network.inputs, graph.inputs, "input")
        self.outputs = _keys(graph, network.outputs, graph.outputs, "output")
        self.nodes = needed_nodes(graph, self.outputs.values(), [*graph.inputs, *self.inputs.values()])
        self.makers = {key: node for node in self.nodes for key in node.writes if key not in self.inputs.values()}
        read = {*self.outputs.values(), *(key for node in self.nodes for key in node.reads)}
        for key in (key for key in graph.inputs if key in read and key not in self.inputs.values()):
            raise MismatchError(f"the source needs the input {key!r}, which the file lacks")
        self.probes: dict[Value, list[Probe]] = defaultdict(list)
        self._read_names(network.live_layers())
        for name, _, value in network.outputs:
            if name in self.outputs:
                others = [probe for probe in self.probes[value] if probe != Probe(self.outputs[name])]
                self.probes[value] = [*others, Probe(self.outputs[name], output=name)]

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
            self.probes[value].append(Probe(key, view))

    def tensor_of(self, layer: Layer) -> str:
        """The source tensor that a layer works towards, or else its own name."""
        named, match = read_name(layer), _ARMS_NAME.search(layer.name)
        nodes = [node for node in self.nodes if match and node.position == int(match[2])]
        return named[0] if named else nodes[0].name if nodes else layer.name

    def regions(self, fed: set[str]) -> dict[str, Region]:
        """For each tensor, if those in `fed` are replaced by the source's own."""
        found: dict[str, Region] = {}
        for node in self.nodes:
            before = [found[key] for key in node.reads if key in found and key not in fed]
            found |= dict.fromkeys(node.writes, self._through(node, before)) if self._varies(node, found) else {}
        return found

    def _varies(self, node: Node, found: dict[str, Region]) -> bool:
        """Nodes that only prepare constants add no error."""
        return (
            any(key in found or key in self.inputs.values() for key in node.reads) or node.operator == "READ_VARIABLE"
        )

    def _through(self, node: Node, before: list[Region]) -> Region:
        precision = max([self.graph.precision(node), *(region.precision for region in before)])
        return Region(precision, self.graph.rounds(node) + max((region.roundings for region in before), default=0))
