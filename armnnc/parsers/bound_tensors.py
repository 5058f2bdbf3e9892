"""Which tensors of the source are the file's inputs and outputs, and under which names."""

from collections.abc import Mapping, Sequence
from typing import Any

from armnnc.errors import UsageError
from armnnc.network import Network
from armnnc.network.contract import Picture
from armnnc.network.record import ByBinding
from armnnc.options.model import ParseOptions
from armnnc.parsers.bindings import unique_names
from armnnc.parsers.feedback import usual_pairs
from armnnc.parsers.scope import needed_nodes
from armnnc.parsers.source import Graph
from armnnc.samples.names import find_by_name, suggestion


def find_tensor(graph: Graph, name: str, bound: Sequence[str]) -> str:
    """A tensor by its name, or one of `bound` by its name in the signature or by its position."""
    keys = list(graph.tensors())
    aliases = {alias: key for names in graph.signature() for alias, key in names.items() if key in bound}
    if name in keys or name in aliases:
        return name if name in keys else aliases[name]
    if name.isdecimal() and int(name) < len(bound):
        return bound[int(name)]
    raise UsageError(f"the model has no tensor {name!r}{suggestion(name, [*keys, *aliases])}")


def unique_ids(graph: Graph, keys: Sequence[str]) -> list[int]:
    ids: dict[int, None] = {}
    for position, key in enumerate(keys):
        binding_id = graph.binding_id(key, position)
        while binding_id in ids:  # the same tensor is listed twice
            binding_id += 1
        ids[binding_id] = None
    return list(ids)


def _named(graph: Graph, keys: Sequence[str], signature: Mapping[str, str]) -> dict[str, str]:
    """Those of the signature first, as it names and orders them."""
    pairs = [(alias, key) for alias, key in signature.items() if key in keys]
    pairs += [(graph.port(key).name, key) for key in keys if key not in signature.values()]
    return dict(zip(unique_names([name for name, _ in pairs]), (key for _, key in pairs)))


def _fed_back(graph: Graph, options: ParseOptions, cut: Sequence[str]) -> list[str]:
    """The outputs of state and caches, if a cut keeps none of them."""
    is_bare = options.kv_cache is True
    named = [*options.state, *(options.kv_cache if isinstance(options.kv_cache, Mapping) else ())]
    keys = [
        *(name for name in named if name in graph.outputs),
        *(usual_pairs(graph.inputs, graph.outputs) if is_bare else ()),
    ]
    return keys if set(keys).isdisjoint(cut) else []


class BoundTensors:
    """`inputs` and `outputs` give the tensor for each binding name, and `nodes` lie between them."""

    def __init__(self, graph: Graph, options: ParseOptions) -> None:
        self._graph, self._options = graph, options
        self._cuts = list(dict.fromkeys(find_tensor(graph, name, graph.inputs) for name in options.cut_inputs))
        outputs = [find_tensor(graph, name, graph.outputs) for name in options.cut_outputs] or list(graph.outputs)
        outputs += _fed_back(graph, options, outputs) if options.cut_outputs else []
        inputs = list(dict.fromkeys([*self._cuts, *graph.inputs]))
        self.nodes = needed_nodes(graph, outputs, inputs)
        if options.cut_inputs or options.cut_outputs:
            read = {*outputs, *(key for node in self.nodes for key in node.reads)}
            if unread := [key for key in self._cuts if key not in read]:
                raise UsageError(f"no output depends on the cut input {unread[0]!r}")
            inputs = [key for key in inputs if key in read]
        signature = graph.signature() if options.signature_names else ({}, {})
        self.inputs, self.outputs = _named(graph, inputs, signature[0]), _named(graph, outputs, signature[1])
        self._cut_outputs = outputs

    def by_input(self, given: Mapping[str | int, Any]) -> dict[Any, Any]:
        """An option's values by binding name. It may still name the inputs that a cut has removed."""
        graph, names = self._graph, list(self.inputs)

        def spellings(key: str) -> set[str]:
            return {graph.port(key).name, graph.port(key).signature_name} - {""}

        aliases = {alias: name for name, key in reversed(self.inputs.items()) for alias in spellings(key)}
        gone = {alias for key in graph.inputs if key not in self.inputs.values() for alias in spellings(key)}
        found: dict[str, Any] = {}
        for spelled, value in given.items():
            if spelled in names or spelled not in gone:
                known = spelled if spelled in names else aliases.get(str(spelled), spelled)
                found[names[find_by_name(known, names, "input")]] = value
        return found

    def record(self, network: Network, bound_inputs: Sequence[str]) -> None:
        inputs, (input_aliases, output_aliases) = (
            {name: self.inputs[name] for name in bound_inputs},
            self._graph.signature(),
        )
        bound = {binding.name for binding in network.outputs}
        outputs = {name: key for name, key in self.outputs.items() if name in bound}
        for name, key in inputs.items():
            data_type = self._graph.port(key).data_type
            # An 8-bit input spreads the levels over its range, whatever the metadata says.
            if (scale := self._graph.picture_scale(key)) and data_type is not None and data_type.dtype.itemsize > 1:
                network.contract = network.contract.with_input(name, role=Picture(*scale))
        network.record = network.record.but(
            cut_inputs=self._cuts,
            cut_outputs=self._cut_outputs if self._options.cut_outputs else [],
            tensors=ByBinding(inputs, outputs) if self._options.signature_names else ByBinding(),
            signature_names=ByBinding(_aliases(inputs, input_aliases), _aliases(outputs, output_aliases)),
        )


def _aliases(keys: Mapping[str, str], signature: Mapping[str, str]) -> dict[str, str]:
    """A signature may give one tensor two names."""
    by_key = {key: alias for alias, key in reversed(list(signature.items()))}
    return {name: name if signature.get(name) == key else by_key[key] for name, key in keys.items() if key in by_key}
