"""Puts the branch that an If takes in its place, so that each tensor in it is one of the main graph."""

from collections.abc import Iterator, Mapping
from copy import copy

import onnx
from onnx import helper

from armnnc.parsers.onnx.nodes import nested_nodes, operator_of, subgraphs_of, text_of
from armnnc.parsers.onnx.reader import Model


def with_branches(model: Model, conditions: Mapping[str, bool]) -> Model:
    inlined = copy(model)
    inlined.proto = onnx.ModelProto()
    inlined.proto.CopyFrom(model.proto)
    graph = inlined.proto.graph
    taken = set(_defined_in(graph))
    waiting, nodes = list(graph.node)[::-1], []
    while waiting:
        node = waiting.pop()
        if operator_of(node) != "If" or (holds := conditions.get(text_of(node.input[0]))) is None:
            nodes.append(node)
            continue
        branch = helper.get_node_attr_value(node, "then_branch" if holds else "else_branch")
        _rename(branch, taken)
        graph.initializer.extend(branch.initializer)
        graph.value_info.extend([*branch.value_info, *branch.output])
        ends = [
            helper.make_node("Identity", [inner.name], [outer])
            for inner, outer in zip(branch.output, node.output)
            if outer
        ]
        waiting += [*branch.node, *ends][::-1]
    kept = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(kept.node)
    return inlined


def _defined_in(graph: onnx.GraphProto) -> Iterator[str]:
    yield from (each.name for each in (*graph.input, *graph.initializer))
    yield from (name for node in graph.node for name in node.output if name)


def _rename(branch: onnx.GraphProto, taken: set[str]) -> None:
    """Branches may use the names of each other's tensors, and of those that come after them."""
    renamed = {}
    for name in list(_defined_in(branch)):
        renamed[name] = name
        while renamed[name] in taken:
            renamed[name] += "'"
        taken.add(renamed[name])
    nodes = [inner for node in branch.node for inner in nested_nodes(node)]
    for node in nodes:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    for graph in (branch, *(inner for node in nodes for inner in subgraphs_of(node))):
        for each in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
            each.name = renamed.get(each.name, each.name)
