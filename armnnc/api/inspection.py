"""What a model in any of the three formats consists of, as plain data."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from enum import Enum
from typing import Any

from armnnc.api.costs import peak_bytes, summarize
from armnnc.api.loading import network_in
from armnnc.diffing.matching import weights_digest
from armnnc.errors import NetworkError, UnsupportedModelError
from armnnc.files import InputFile, PathLike
from armnnc.network import ConstTensor, TensorInfo, Value
from armnnc.network.contract_text import other_terms
from armnnc.network.descriptor import Table
from armnnc.network.narrow import as_stored
from armnnc.network.work import multiply_accumulates, weights_of
from armnnc.options.model import ParseOptions, SizeOptions
from armnnc.parsers.driver import Driver
from armnnc.parsers.formats import format_of, opened_model, read_source
from armnnc.parsers.source import Graph, Node
from armnnc.reports.report import FORMAT_VERSION, FormatTotals, as_dict, describe_bindings, describe_tensor
from armnnc.streams.graphs import graph_for
from armnnc.target.memory import resident_bytes

_UNKNOWN_TOTALS = {"peak_activation_bytes": None, "number_formats": None}


def _plain(value: Any) -> Any:
    if isinstance(value, Table):
        return {name: _plain(item) for name, item in vars(value).items() if item is not None}
    if isinstance(value, ConstTensor):
        return describe_tensor(value.info)
    return value.name if isinstance(value, Enum) else value


def _inspect_network(file: InputFile, sizes: SizeOptions) -> dict[str, Any]:
    whole = network_in(file)
    _, network = graph_for(whole, sizes.sizes)
    totals = as_dict(summarize(network))
    return {
        "format": "armnn",
        "inputs": list(map(as_dict, describe_bindings(network, "inputs"))),
        "outputs": list(map(as_dict, describe_bindings(network, "outputs"))),
        "terms": other_terms(whole),
        "layers": [
            {
                "name": layer.name,
                "operator": layer.kind,
                "inputs": [describe_tensor(value.info) for value in layer.inputs],
                "outputs": [describe_tensor(value.info) for value in layer.outputs],
                "descriptor": _plain(layer.descriptor),
                "multiply_accumulates": multiply_accumulates(layer),
                "weights_sha256": weights_digest(map(as_stored, weights_of(layer).values())),
            }
            for layer in network.layers
        ],
        **{key: totals[key] for key in ("weight_bytes", "peak_activation_bytes", "number_formats")},
        "resident_bytes": resident_bytes(network, totals["peak_activation_bytes"]),
    }


def _source_totals(graph: Graph, values: Mapping[str, Value], counts: Counter[str]) -> dict[str, Any]:
    """Of the source's own nodes and tensors, as they stand before any pass."""
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for node in graph.nodes:
        operands, results = ([values[key] for key in keys if key in values] for keys in (node.reads, node.writes))
        if operands and results:
            totals[results[0].data_type.name]["layers"] += 1
            totals[operands[0].data_type.name]["multiply_accumulates"] += counts[node.location]
    made = {key for node in graph.nodes if node.reads for key in node.writes}
    for key, value in values.items():
        if not (value.is_constant and key in made):
            kind = "weight_bytes" if value.is_constant else "activation_bytes"
            totals[value.data_type.name][kind] += value.info.num_bytes
    sizes = {key: value.info.num_bytes for key, value in values.items() if not value.is_constant}
    steps = [(*node.reads, *node.writes) for node in graph.nodes]
    return {
        "peak_activation_bytes": peak_bytes(sizes, graph.inputs, steps, graph.outputs),
        "number_formats": {name: as_dict(FormatTotals(**totals[name])) for name in sorted(totals)},
    }


def _inspect_source(file: InputFile, sizes: SizeOptions) -> dict[str, Any]:
    """Shapes and counts come from lowering the model as far as that goes, and else from what it declares."""
    graph = read_source(file, sizes.signature)
    driver, complete = Driver(graph, ParseOptions(**vars(sizes))), True
    try:
        driver.run()
    except (UnsupportedModelError, NetworkError):
        complete = False
    counts: Counter[str] = Counter()
    for layer in driver.scope.b.draft.network.layers:
        counts[layer.origin.location] += multiply_accumulates(layer)

    def tensor(key: str) -> dict[str, Any]:
        if value := driver.scope.values.get(key):
            return describe_tensor(value.info)
        port = graph.port(key)
        known = (
            describe_tensor(
                TensorInfo(
                    (),
                    port.data_type,
                    port.quantization if port.quantization and port.quantization.axis is None else None,
                )
            )
            if port.data_type is not None
            else {}
        )
        return {"type": port.type_name, "quantization": None} | known | {"shape": port.shape}

    def constants(node: Node) -> list[ConstTensor]:
        return [value.constant for key in node.reads if (value := driver.scope.values.get(key)) and value.constant]

    def bindings(keys: list[str]) -> list[dict[str, Any]]:
        return [
            {"position": at, "name": graph.port(key).name, "id": graph.binding_id(key, at)}
            | tensor(key)
            | {"signature_name": graph.port(key).signature_name or None}
            for at, key in enumerate(keys)
        ]

    return {
        "format": graph.format,
        "inputs": [
            end | {"declared_shape": graph.port(key).shape} for end, key in zip(bindings(graph.inputs), graph.inputs)
        ],
        "outputs": bindings(graph.outputs),
        "layers": [
            {
                "name": node.name,
                "operator": node.operator,
                "inputs": [{"name": key} | tensor(key) for key in node.reads],
                "outputs": [{"name": key} | tensor(key) for key in node.writes],
                "descriptor": graph.attributes(node),
                "multiply_accumulates": counts[node.location] if complete or node.location in counts else None,
                "weights_sha256": weights_digest(constants(node)),
            }
            for node in graph.nodes
        ],
        "weight_bytes": graph.weight_bytes(),
        "resident_bytes": None,
        **(_source_totals(graph, driver.scope.values, counts) if complete else _UNKNOWN_TOTALS),
    }


def inspect_file(path: PathLike, sizes: SizeOptions) -> dict[str, Any]:
    with opened_model(path) as file:
        found = _inspect_network(file, sizes) if format_of(file) == "armnn" else _inspect_source(file, sizes)
    counts = [layer["multiply_accumulates"] for layer in found["layers"]]
    return {
        "format_version": FORMAT_VERSION,
        **found,
        "operator_counts": dict(Counter(layer["operator"] for layer in found["layers"]).most_common()),
        "multiply_accumulates": None if None in counts else sum(counts),
    }
