"""Recognises a file that computes in int8 or float16 where its source computes in float32."""

import re
from collections.abc import Callable, Sequence

from armnnc.network import DataType, Network, Trait
from armnnc.parsers.source import Graph, Node, Precision

# What ONNX Runtime's and TensorFlow's quantisers append to a float tensor's name.
_QUANTIZERS_SUFFIX = re.compile(r"_(?:(?:Quantize|Dequantize)Linear_(?:Output|Input)(?:_\d+)?|quantized|int8)$")


def computes_in_float32(graph: Graph, nodes: Sequence[Node]) -> bool:
    if any(graph.port(key).data_type is DataType.Float16 for key in (*graph.inputs, *graph.outputs)):
        return False
    return not any(graph.rounds(node) or graph.precision(node) is Precision.Half for node in nodes)


def quantizes_float_source(graph: Graph, network: Network) -> bool:
    """Whether the file is the work of a quantiser, ours or another, on this source."""
    if network.record.int8:
        return True
    multiplies_bytes = any(
        Trait.MULTIPLIES in layer.traits and layer.inputs[0].info.is_scaled for layer in network.layers
    )
    return multiplies_bytes and not any(graph.rounds(node) for node in graph.nodes)


def source_names(graph: Graph) -> Callable[[str], str]:
    """Another quantiser has renamed the float tensors. This gives the name that one had."""
    known = {*graph.tensors(), *(graph.port(key).name for key in (*graph.inputs, *graph.outputs))}

    def original(name: str) -> str:
        stem = _QUANTIZERS_SUFFIX.sub("", name)
        return stem if name not in known and stem in known else name

    return original
