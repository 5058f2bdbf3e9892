"""Lowers the nodes of one graph, and of the subgraphs that they call."""

import logging
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import zip_longest
from typing import Self

import numpy as np
from msgspec import Struct, field

from armnnc.builder import Builder
from armnnc.builder.lengths import UnequalLengthsError
from armnnc.builder.padded import Padded, Sizes, at_its_largest
from armnnc.errors import ArmnncError, InternalError, InvalidModelError, NetworkError, UnsupportedModelError
from armnnc.limits import MAX_SOURCE_RANK, MAX_SUBGRAPH_DEPTH, check_node_count
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.operands import with_equal_lengths
from armnnc.parsers.registry import NotConstantError
from armnnc.parsers.selection import Selection
from armnnc.parsers.source import Graph, Node
from armnnc.parsers.state import State
from armnnc.parsers.traits import OpTrait

_log = logging.getLogger("armnnc.nodes")


def needed_nodes(graph: Graph, wanted: Iterable[str], fed: Iterable[str], *, is_inner: bool = False) -> list[Node]:
    """The nodes between those tensors, in an order in which they can run."""
    fed, makers = set(fed), {key: node for node in graph.nodes for key in node.writes}
    if len(makers) < sum(len(node.writes) for node in graph.nodes):
        key = Counter(key for node in graph.nodes for key in node.writes).most_common(1)[0][0]
        first, second, *_ = (node.location for node in graph.nodes for written in node.writes if written == key)
        raise InvalidModelError(f"the model is damaged: two nodes write the same tensor {key!r}: {first} and {second}")
    needs: dict[int, list[int]] = {}

    def sources(keys: Iterable[str]) -> list[Node]:
        missing = [key for key in keys if key not in fed and key not in makers and not graph.is_given(key)]
        if missing and not is_inner:
            raise InvalidModelError(f"the model is damaged: nothing makes the tensor {missing[0]!r}")
        return [makers[key] for key in keys if key not in fed and key in makers]

    waiting = sources(list(wanted)) + [node for node in graph.nodes if OpTrait.SIDE_EFFECTS in node.traits]
    while waiting:
        if (node := waiting.pop()).position not in needs:
            found = sources(node.reads)
            needs[node.position] = [source.position for source in found]
            waiting += found
    if all(source < position for position, listed in needs.items() for source in listed):
        return [graph.nodes[position] for position in sorted(needs)]
    try:
        return [graph.nodes[position] for position in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        raise InvalidModelError(
            f"the model is damaged: {graph.nodes[error.args[1][0]].location} is on a cycle"
        ) from error


def tensors_read(nodes: Iterable[Node], outputs: Iterable[str]) -> set[str]:
    return {*outputs, *(key for node in nodes for key in node.reads)}


def _is_open(value: Value | None) -> bool:
    return isinstance(value, Padded | Sizes)


class Lowerable(Graph):
    """A graph that can also turn its nodes into layers."""

    @abstractmethod
    def given(self, scope: "Scope", key: str) -> Value: ...

    @abstractmethod
    def check(self, node: Node) -> None:
        """Refuses a node for what shows without its operands."""

    @abstractmethod
    def lower(self, scope: "Scope", node: Node, inputs: list[Value | None]) -> Sequence[Value | None]: ...

    def with_branches(self, conditions: Mapping[str, bool]) -> Self:
        """With each If on one of these conditions replaced by the nodes of the branch that it takes."""
        return self

    def why_malformed(self, node: Node, inputs: list[Value | None]) -> str | None:
        """What the format's own checker has against the node, if it has one."""
        return None

    def placeholder(self, b: Builder, key: str) -> Value | None:
        """A stand-in for the output of a refused node, so that later nodes can be tried too."""
        return None


class Conversion(Struct):
    """What all scopes of one conversion share."""

    b: Builder
    state: State
    selection: Selection
    backend: str | None = None
    # What is known only at run time, and has made a node fail or a length open.
    undecided: list[Value] = field(default_factory=list)
    # How many refused nodes are loops that --max-rows would bound.
    unbounded_loops: int = 0
    # For each cache of --kv-cache that grows in the source: on which axis, and by how many rows.
    cache_growth: dict[str, tuple[int, int]] = field(default_factory=dict)
    nodes_visited: int = 0
    orders: dict[tuple[Graph, tuple[str, ...]], list[Node]] = field(default_factory=dict)
    constants: dict[Hashable, Value] = field(default_factory=dict)


class Scope:
    """The values of one graph's tensors. A subgraph may read those of the scope round it.

    A node need not make an output that is not in `read`.
    """

    def __init__(
        self, conversion: Conversion, graph: Lowerable, read: Collection[str], outer: "Scope | None" = None
    ) -> None:
        self.conversion, self.graph, self.outer, self.b = conversion, graph, outer, conversion.b
        self.read = read
        self.depth: int = outer.depth + 1 if outer else 0
        self.values: dict[str, Value] = {}

    def value(self, key: str) -> Value:
        scope: Scope | None = self
        while scope:
            if key not in scope.values and scope.graph.is_given(key):
                scope.values[key] = scope._as_before(key, scope.graph.given(scope, key))
            if key in scope.values:
                return scope.values[key]
            scope = scope.outer if self.graph.format == "onnx" else None
        raise InvalidModelError(f"the model is damaged: nothing makes the tensor {key!r}")

    def lower(self, node: Node) -> None:
        self.conversion.nodes_visited += 1
        check_node_count(self.conversion.nodes_visited)
        inputs: list[Value | None] = []
        layers_before = len(self.b.draft.network.layers)
        try:
            inputs = [None if key is None else self.value(key) for key in node.inputs]
            with np.errstate(all="ignore"):
                results = self._results(node, inputs)
        except (ArmnncError, MemoryError):
            raise
        except Exception as error:
            if reason := self._why_malformed(node, inputs):
                raise NetworkError(reason) from error
            raise InternalError(error, f"at {node.location}") from error
        _log.debug(
            "%s%s: %d layers", "  " * self.depth, node.location, len(self.b.draft.network.layers) - layers_before
        )
        for position, (key, result) in enumerate(zip_longest(node.outputs, results)):
            if key in self.read:
                if result is None:
                    raise UnsupportedModelError(f"its output {position} is not supported")
                require(result.rank <= MAX_SOURCE_RANK, f"rank {result.rank} exceeds the limit of {MAX_SOURCE_RANK}")
            if key is not None and result:
                self.values.setdefault(key, self._as_before(key, result))

    def _results(self, node: Node, inputs: list[Value | None]) -> list[Value | None]:
        while True:
            try:
                return list(self.graph.lower(self, node, inputs))
            except UnequalLengthsError as error:
                if (agreed := with_equal_lengths(self.b, inputs, *error.sizes)) is None:
                    raise
                inputs = agreed

    def _why_malformed(self, node: Node, inputs: list[Value | None]) -> str | None:
        """The checkers know no open lengths, so a node that has some is tried at its largest sizes."""
        if any(map(_is_open, inputs)):
            inputs = [value and at_its_largest(self.b, value) for value in inputs]
            try:
                self.graph.lower(self, node, inputs)
            except (UnsupportedModelError, NetworkError) as error:
                return str(error)
            except Exception:
                _log.debug("%s fails at its largest sizes too", node.location, exc_info=True)
        return self.graph.why_malformed(node, inputs)

    def _as_before(self, key: str, value: Value) -> Value:
        """A subgraph makes its weights anew in every call, and the file must hold them once."""
        if not (self.outer and value.is_constant and value.size):
            return value
        earlier = self.conversion.constants.setdefault((key, value.info, value.stored), value)
        return earlier if earlier is value or earlier.data.tobytes() == value.data.tobytes() else value

    def call(self, graph: Lowerable, arguments: Sequence[Value | None]) -> list[Value]:
        """Inlines a subgraph or function body."""
        return self._call(graph, arguments, tuple(graph.outputs))

    def call_for(self, node: Node, graph: Lowerable, arguments: Sequence[Value | None]) -> list[Value | None]:
        """As `call`, where the graph's outputs are the node's. Only those that something reads are computed."""
        wanted = {at: inner for at, (key, inner) in enumerate(zip(node.outputs, graph.outputs)) if key in self.read}
        results = dict(zip(wanted, self._call(graph, arguments, tuple(wanted.values()))))
        return [results.get(position) for position in range(len(node.outputs))]

    def _call(self, graph: Lowerable, arguments: Sequence[Value | None], outputs: tuple[str, ...]) -> list[Value]:
        if self.depth >= MAX_SUBGRAPH_DEPTH:
            raise UnsupportedModelError(f"subgraphs are nested more than {MAX_SUBGRAPH_DEPTH} deep")
        require(
            len(arguments) <= len(graph.inputs), f"its subgraph takes {len(graph.inputs)} inputs, not {len(arguments)}"
        )
        if (graph, outputs) not in self.conversion.orders:
            self.conversion.orders[graph, outputs] = needed_nodes(graph, outputs, graph.inputs, is_inner=True)
        nodes = self.conversion.orders[graph, outputs]
        inner = Scope(self.conversion, graph, tensors_read(nodes, outputs), self)
        inner.values = {key: value for key, value in zip(graph.inputs, arguments) if value}
        for node in nodes:
            try:
                inner.lower(node)
            except NotConstantError:
                raise
            except (UnsupportedModelError, NetworkError) as error:
                if str(error).startswith("inside it, "):
                    raise
                raise UnsupportedModelError(f"inside it, {node.location}: {error}") from error
        return [inner.value(key) for key in outputs]
