"""Prepares an ONNX model for ONNX Runtime: cut, with static inputs, and with the inner tensors as outputs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import onnx
from onnx import helper, numpy_helper

from armnnc.network.tensor import Array
from armnnc.parsers.onnx.graph import OnnxGraph
from armnnc.parsers.onnx.reader import domain_of
from armnnc.parsers.scope import needed_nodes
from armnnc.parsers.source import Node
from armnnc.verification.source.onnx_rewrites import (
    ask_for_full_accuracy,
    avoid_saturation,
    centre_instance_norms,
    clear_sliding_caches,
    compute_in_float,
    expand_attention_masks,
    trim_noise,
)
from armnnc.verification.source.process import SourceProcess

# A newer IR version only adds element types, and ONNX Runtime refuses one that it has not heard of.
_KNOWN_IR_VERSIONS = range(4, 11)
# Every ONNX Runtime that armnnc installs with has these.
_KNOWN_OPSETS = {"": 22, "ai.onnx.ml": 5}
# Its shape inference reads no external data, so tensors that could be shapes or axes go inside the model.
_INLINED_BYTES = 1 << 12


def _domains(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    found = list(nodes)
    for node in found:
        found += [inner for attribute in node.attribute for inner in attribute.g.node]
    return {domain_of(node.domain) for node in found}


def _newest_opset(process: SourceProcess, domain: str, stated: int) -> int:
    """The newest version up to the stated one that the installed ONNX Runtime takes."""
    known = _KNOWN_OPSETS[domain]
    versions = range(min(stated, known + 32), known, -1)
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "trial", ends[0], ends[1])
    trials = [
        helper.make_model(
            graph,
            ir_version=_KNOWN_IR_VERSIONS[-1],
            opset_imports=[helper.make_opsetid(*entry) for entry in {"": 13, domain: version}.items()],
        ).SerializeToString()
        for version in versions
    ]
    position = process.ask("first_loadable", trials)
    return known if position is None else int(versions[position])


def _suit_imports(proto: onnx.ModelProto, process: SourceProcess) -> None:
    """ONNX Runtime refuses an opset that is newer than it, even an unused one.

    Most new versions of an operator only add types. It still refuses a new operator, attribute or input.
    """
    used = {"", *_domains([*proto.graph.node, *(node for function in proto.functions for node in function.node)])}
    newest = cache(partial(_newest_opset, process))
    for imports in (proto.opset_import, *(function.opset_import for function in proto.functions)):
        for entry in list(imports):
            domain = domain_of(entry.domain)
            if domain not in used:
                imports.remove(entry)
            elif entry.version > _KNOWN_OPSETS.get(domain, entry.version):
                entry.version = newest(domain, entry.version)


def onnx_job(
    graph: OnnxGraph,
    nodes: Sequence[Node],
    example: Mapping[str, Array],
    wanted: Sequence[str],
    process: SourceProcess,
    in_float: Sequence[Node],
    padded_noise: Sequence[str],
    *,
    any_length: bool,
) -> tuple[Any, ...]:
    source, proto = graph.model, onnx.ModelProto()
    proto.CopyFrom(source.proto)
    proto.ir_version = max(_KNOWN_IR_VERSIONS[0], min(proto.ir_version, _KNOWN_IR_VERSIONS[-1]))
    for field in ("node", "input", "output", "value_info"):
        proto.graph.ClearField(field)
    shaped = [node for node in graph.nodes if node.reads and not set(padded_noise).isdisjoint(node.writes)]
    models = needed_nodes(graph, (key for node in shaped for key in node.reads), [*graph.inputs, *example])
    proto.graph.node.extend({node.position: node.raw for node in (*nodes, *models)}.values())
    trim_noise(proto, {node.writes[0]: node.reads[0] for node in shaped})
    for key, array in example.items():
        shape = [None] * array.ndim if any_length else array.shape
        proto.graph.input.append(
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
        )
    proto.graph.output.extend(map(helper.make_empty_tensor_value_info, wanted))
    # A node that is kept for one output may also make a tensor that is now fed.
    for node in proto.graph.node:
        node.output[:] = [f"{name}/unused" if name in example else name for name in node.output]
    if in_float:
        compute_in_float(proto, {key for node in in_float for key in node.writes})
    avoid_saturation(proto, graph.element_type)
    centre_instance_norms(proto, graph.element_type)
    ask_for_full_accuracy(proto)
    expand_attention_masks(proto)
    clear_sliding_caches(proto)
    _suit_imports(proto, process)

    folder = os.path.commonpath([os.path.dirname(path) for path in source.data_files])
    for tensor in source.external_tensors(proto):
        path, _, length = source.place_of(tensor)
        if length <= _INLINED_BYTES:
            tensor.CopyFrom(numpy_helper.from_array(source.array(tensor), tensor.name))
        else:
            tensor.external_data[0].value = os.path.relpath(path, folder)
    return proto.SerializeToString(), folder
