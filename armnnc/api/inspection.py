"""What a model in any of the three formats consists of, as plain data."""

from collections import Counter
from dataclasses import asdict
from enum import Enum
from math import prod
from typing import Any

from armnnc.api.loading import network_in
from armnnc.errors import NetworkError, UnsupportedModelError
from armnnc.files import InputFile, PathLike, opened
from armnnc.network import ConstTensor, Layer, TensorInfo
from armnnc.network.descriptor import Table
from armnnc.parsers.driver import Driver, ParseOptions
from armnnc.parsers.formats import format_of, read_source
from armnnc.reports.report import FORMAT_VERSION, describe_bindings, describe_tensor


def multiply_accumulates(layer: Layer) -> int:
    x, result = layer.inputs[0], layer.outputs[0]
    match layer.kind:
        case "Convolution2d":
            return result.size * prod(layer.inputs[1].shape[1:])
        case "DepthwiseConvolution2d" | "Convolution3d":
            return result.size * prod(layer.inputs[1].shape[:-1])
        case "TransposeConvolution2d":
            return x.size * layer.inputs[1].size // max(x.shape[1 if vars(layer.descriptor)["data_layout"] else -1], 1)
        case "FullyConnected":
            return x.shape[0] * layer.inputs[1].size
        case "BatchMatMul":
            return result.size * x.shape[-2 if vars(layer.descriptor)["transpose_x"] else -1]
    matrices = [tensor for tensor in _embedded(layer.descriptor) if tensor.info.num_dimensions == 2]
    return prod(x.shape[:-1]) * sum(tensor.info.num_elements for tensor in matrices) if "Lstm" in layer.kind else 0


def _embedded(table: Table) -> list[ConstTensor]:
    fields = vars(table).values()
    return [each for each in fields if isinstance(each, ConstTensor)] + [
        t for each in fields if isinstance(each, Table) for t in _embedded(each)
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, Table):
        return {name: _plain(item) for name, item in vars(value).items() if item is not None}
    if isinstance(value, ConstTensor):
        return describe_tensor(value.info)
    return value.name if isinstance(value, Enum) else value


def _inspect_network(file: InputFile) -> dict[str, Any]:
    network = network_in(file)
    tensors = [value.info for value in network.constants()]
    tensors += [tensor.info for layer in network.layers for tensor in _embedded(layer.descriptor)]
    return {
        "format": "armnn",
        "inputs": list(map(asdict, describe_bindings(network.inputs))),
        "outputs": list(map(asdict, describe_bindings(network.outputs))),
        "layers": [
            {
                "name": layer.name,
                "operator": layer.kind,
                "inputs": [describe_tensor(value.info) for value in layer.inputs],
                "outputs": [describe_tensor(value.info) for value in layer.outputs],
                "descriptor": _plain(layer.descriptor),
                "multiply_accumulates": multiply_accumulates(layer),
            }
            for layer in network.layers
        ],
        "weight_bytes": sum(info.num_bytes for info in tensors),
    }


def _inspect_source(file: InputFile, options: ParseOptions, signature: str | None) -> dict[str, Any]:
    """Shapes and counts come from lowering the model as far as that goes, and else from what it declares."""
    graph = read_source(file, signature)
    driver, complete = Driver(graph, options), True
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

    def bindings(keys: list[str]) -> list[dict[str, Any]]:
        return [
            {"position": at, "name": graph.port(key).name, "id": graph.binding_id(key, at)} | tensor(key)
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
            }
            for node in graph.nodes
        ],
        "weight_bytes": graph.weight_bytes(),
    }


def inspect_file(path: PathLike, options: ParseOptions, signature: str | None = None) -> dict[str, Any]:
    with opened(path) as file:
        found = _inspect_network(file) if format_of(file) == "armnn" else _inspect_source(file, options, signature)
    counts = [layer["multiply_accumulates"] for layer in found["layers"]]
    return {
        "format_version": FORMAT_VERSION,
        **found,
        "operator_counts": dict(Counter(layer["operator"] for layer in found["layers"]).most_common()),
        "multiply_accumulates": None if None in counts else sum(counts),
    }
