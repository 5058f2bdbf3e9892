"""Finds, from the file alone, which of its values are which tensors of the source."""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field

from armnnc import network as nn
from armnnc.network import Binding, DataType, Layer, Network, Value
from armnnc.network.names import NEW_ROWS, STATE_IN, STATE_OUT, View, read_name
from armnnc.network.tensor import Array, Shape
from armnnc.parsers.bindings import unique_names
from armnnc.parsers.scope import Lowerable, needed_nodes
from armnnc.parsers.source import Graph, Node
from armnnc.parsers.traits import OpTrait
from armnnc.samples.names import suggestion
from armnnc.verification.pairing.departures import Departures, Fit, inner_fit
from armnnc.verification.pairing.narrowing import computes_in_float32, quantizes_float_source, source_names

# Arm's converter names a layer, and its helpers, after its subgraph and operator: Conv2D:0:12.
_ARMS_NAME = re.compile(r"[A-Za-z]\d*:(\d+):(\d+)")


class MismatchError(Exception):
    """The file cannot be a conversion of this source."""


@dataclass(frozen=True, eq=False)
class Pair:
    """A value of the file, and the tensor of the source that it holds."""

    value: Value
    key: str
    node: Node | None  # the one that makes the tensor
    view: View = field(default_factory=View)
    output: str | None = None  # the binding's name, for an output
    is_state: bool = False  # it is what a variable of the source holds after a run
    moment: tuple[int, int] | None = None  # the time axis and an index on it, for one step of a sequence
    fit: Fit | None = None  # for a tensor that the file pads or shortens

    @property
    def is_output(self) -> bool:
        return self.output is not None

    @property
    def subject(self) -> str:
        role = "output" if self.is_output else "state" if self.is_state else "tensor"
        name = f"{role} {self.output or self.key!r}"
        return f"{name} of {self.node.location}" if self.node else name

    def part_of(self, tensor: Array) -> Array:
        if self.fit:
            return self.fit(tensor)
        return self.view.elements_of(tensor) if self.moment is None else tensor.take(self.moment[1], self.moment[0])

    def in_source_layout(self, held: Array, shape: Shape) -> Array:
        return self.view.undo(held).reshape(shape)


def _keys(
    graph: Graph, bindings: Sequence[Binding], bound: Sequence[str], role: str, departures: Departures
) -> dict[str, str]:
    """By binding name. One that is no end of the source's graph is a cut."""
    known = {key: key for key in graph.tensors()} | dict(
        zip(unique_names([graph.port(key).name for key in bound]), bound)
    )
    known |= {name: key for name, key in departures.tensors[role].items() if key in known.values()}
    known |= {name: known.get(name.removesuffix(NEW_ROWS), "") for name in departures.new_rows}
    found: dict[str, str] = {}
    for name, _, _ in (each for each in bindings if each.name not in departures.lengths):
        repeated = re.sub(r"_\d+$", "", name)
        if role == "output" and departures.counts.get(name) in found:
            found[name] = found[departures.counts[name]]
        elif name in known or (repeated in known and known[repeated] in found.values()):
            found[name] = known.get(name) or known[repeated]
        elif not name.endswith((STATE_IN, STATE_OUT)):
            raise MismatchError(f"the file's {role} {name!r} is no tensor of the source{suggestion(name, known)}")
    return found


class Pairing:
    """`inputs` and `outputs` give the source's tensor for each binding name; exposed state is not among them.

    `pairs` is in running order. `state` gives, for each input that takes state, the output that gives it.
    """

    def __init__(self, graph: Lowerable, network: Network) -> None:
        graph = graph.with_branches(network.record.conditions)
        self.is_requantized = quantizes_float_source(graph, network)
        self._in_source: Callable[[str], str] = source_names(graph) if self.is_requantized else str
        network = copy(network)
        network.inputs, network.outputs = (
            [each._replace(name=self._in_source(each.name)) for each in bindings]
            for bindings in (network.inputs, network.outputs)
        )
        self.graph, self.network, self.layers = graph, network, network.live_layers()
        self.departures = departures = Departures(network)
        self.inputs = _keys(graph, network.inputs, graph.inputs, "input", departures)
        self.outputs = _keys(graph, network.outputs, graph.outputs, "output", departures)
        self.state = self._state()
        assumed = [key for key in graph.tensors() if key in (*network.record.empty_outputs, *network.record.conditions)]
        self.nodes = needed_nodes(graph, [*self.outputs.values(), *assumed], [*graph.inputs, *self.inputs.values()])
        self.makers = {key: node for node in self.nodes for key in node.writes if key not in self.inputs.values()}
        self._require_inputs()
        self.has_float16 = any(value.data_type is DataType.Float16 for layer in self.layers for value in layer.outputs)
        # Whether the file is an int8 or float16 form of a float32 source.
        self.is_narrow = self.is_requantized or (self.has_float16 and computes_in_float32(graph, self.nodes))
        self._known = {"", *graph.tensors(), *(binding.name for binding in (*network.inputs, *network.outputs))}
        self._by_position = {node.position: node for node in self.nodes}
        self.pairs: dict[Value, list[Pair]] = {}
        self._pair_named_layers()
        self._pair_outputs()
        for node in self.nodes:
            if OpTrait.RECURRENT in node.traits and node.writes and graph.quantization(node.writes[0]):
                self._pair_moments(node)
        self._pair_variables()
        made = (value for layer in self.layers for value in layer.outputs if value in self.pairs)
        self.pairs = {value: self.pairs[value] for value in (*made, *self.pairs)}

    def __iter__(self) -> Iterator[Pair]:
        return (pair for pairs in self.pairs.values() for pair in pairs)

    def _read_name(self, layer: Layer) -> tuple[str, View | None] | None:
        named = read_name(layer)
        return named and (self._in_source(named[0]), named[1])

    def _state(self) -> dict[Binding, Binding]:
        taken = {
            binding.name.removesuffix(STATE_IN): binding
            for binding in self.network.inputs
            if binding.name not in self.inputs and binding.name not in self.departures.lengths
        }
        given = {
            binding.name.removesuffix(STATE_OUT): binding
            for binding in self.network.outputs
            if binding.name not in self.outputs
        }
        if lonely := sorted(taken.keys() ^ given.keys()):
            raise MismatchError(f"the state {lonely[0]!r} has only one of its input and its output in the file")
        return {taken[name]: given[name] for name in taken}

    def _require_inputs(self) -> None:
        read = {*self.outputs.values(), *(key for node in self.nodes for key in node.reads)}
        for key in self.graph.inputs:
            if key in read and key not in (*self.inputs.values(), *self.departures.fixed):
                raise MismatchError(f"the source needs the input {key!r}, which the file lacks")

    def _add(self, pair: Pair) -> None:
        self.pairs.setdefault(pair.value, []).append(pair)

    def _pair_named_layers(self) -> None:
        last_of_operator: dict[int, Layer] = {}
        for layer in self.layers:
            if named := self._read_name(layer):
                key, view = named
                if view is not None and key in self.makers:
                    node = self.makers[key]
                    self._pair_layer(layer, node, node.writes if len(layer.outputs) > 1 else [key], view)
            elif self.graph.format == "tflite" and (match := _ARMS_NAME.search(layer.name)):
                last_of_operator[int(match[2])] = layer
        for node in self.nodes:
            if (last := last_of_operator.get(node.position)) and len(last.outputs) == len(node.writes):
                self._pair_layer(last, node, node.writes, View())

    def _pair_layer(self, layer: Layer, node: Node, keys: Sequence[str], view: View) -> None:
        for value, key in zip(layer.outputs, keys):
            self._add(Pair(value, key, node, view, fit=inner_fit(self.graph, node, value)))

    def _pair_outputs(self) -> None:
        for name, _, value in self.network.outputs:
            if name in self.outputs:
                key = self.outputs[name]
                self.pairs[value] = [
                    pair
                    for pair in self.pairs.get(value, ())
                    if pair.is_output or pair.fit or (pair.key, pair.view) != (key, View())
                ]
                self._add(Pair(value, key, self.makers.get(key), output=name, fit=self.departures.fits.get(name)))

    def _pair_moments(self, node: Node) -> None:
        """Each step's hidden state is a slice of the output. Fed with it, no step inherits another's rounding."""
        key, axis = node.writes[0], 0 if self.graph.attributes(node).get("time_major") else 1
        whole = [pair.value for pair in self if pair.key == key]
        states = [
            layer.output
            for layer in self.layers
            if isinstance(layer.descriptor, nn.QuantizeDescriptor)
            and self._read_name(layer) == (key, None)
            and layer.output.quantization == self.graph.quantization(key)
        ]
        shape = self.graph.port(key).shape or ()
        if whole and len(shape) == 3 and len(states) == shape[axis] and states[0].size * len(states) == whole[0].size:
            for index, value in enumerate(states):
                self.pairs.setdefault(value, [Pair(value, key, node, moment=(axis, index))])

    def _pair_variables(self) -> None:
        """State that the source keeps in a tensor has that tensor's name."""
        last_reader = {key: node for node in self.nodes for key in node.reads} if self.state else {}
        for name, _, value in self.state.values():
            key = name.removesuffix(STATE_OUT)
            if key in last_reader and self.graph.is_given(key):
                self._add(Pair(value, key, last_reader[key], is_state=True))

    def source_shape(self, binding: Binding) -> Shape:
        """The shape in which the source takes an input. A file has no scalars, and no long vectors."""
        shape, declared = binding.info.shape, self.graph.port(self.inputs[binding.name]).shape
        if (pixels := self.network.contract.frames.get(binding.name)) and pixels.channels_first:
            return (*shape[:-3], shape[-1], *shape[-3:-1])
        has_added_axis = declared is not None and len(declared) == len(shape) - 1 <= 1 and shape[0] == 1
        return shape[1:] if has_added_axis else shape

    def node_of(self, layer: Layer) -> Node | None:
        """The source node that a layer was made for, as far as its name tells."""
        if named := self._read_name(layer):
            return self.makers.get(named[0])
        match = _ARMS_NAME.search(layer.name) if self.graph.format == "tflite" else None
        return self._by_position.get(int(match[2])) if match else None

    def is_foreign(self, layer: Layer) -> bool:
        """Whether nothing ties the layer to the source."""
        if self.node_of(layer) or layer.outputs[0] in self.pairs:
            return False
        named = self._read_name(layer)
        return not named or named[0] not in self._known

    def tensor_of(self, layer: Layer) -> str:
        """The source tensor that a layer works towards, or else its own name."""
        named, node = self._read_name(layer), self.node_of(layer)
        return named[0] if named else node.name if node else layer.name
