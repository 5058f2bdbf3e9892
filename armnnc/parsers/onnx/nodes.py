"""Reads the parts of an ONNX node."""

from typing import Any

import onnx
from onnx import AttributeProto, helper

from armnnc.parsers.onnx.reader import domain_of


def text_of(name: str | bytes) -> str:
    """Protobuf hands a string that is not UTF-8 over as bytes."""
    return name.decode(errors="surrogateescape") if isinstance(name, bytes) else name


def operator_of(node: onnx.NodeProto) -> str:
    return ".".join(filter(None, (domain_of(text_of(node.domain)), text_of(node.op_type))))


def subgraphs_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH]


def nested_nodes(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    found = [node]
    for each in found:
        found += [inner for graph in subgraphs_of(each) for inner in graph.node]
    return found


def captured_names(node: onnx.NodeProto) -> tuple[str, ...]:
    """Names that the node's subgraphs read but do not define."""
    if not subgraphs_of(node):
        return ()
    nodes = nested_nodes(node)
    graphs = [graph for each in nodes for graph in subgraphs_of(each)]
    read = [
        *(name for each in nodes[1:] for name in each.input),
        *(binding.name for graph in graphs for binding in graph.output),
    ]
    defined = {"", *(name for each in nodes[1:] for name in each.output)}
    defined |= {entry.name for graph in graphs for entry in (*graph.input, *graph.initializer)}
    return tuple(text_of(name) for name in dict.fromkeys(read) if name not in defined)


def attribute_value(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, list):
        return tuple(text_of(item) if isinstance(item, bytes) else item for item in value)
    return text_of(value) if isinstance(value, bytes) else value
