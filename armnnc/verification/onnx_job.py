"""Prepares an ONNX model for ONNX Runtime: cut, with static inputs, and with the inner tensors as outputs."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from armnnc.network.tensor import Array
from armnnc.parsers.onnx.graph import OnnxGraph
from armnnc.parsers.source import Node

# A newer IR version only adds element types, and ONNX Runtime refuses one that it has not heard of.
_KNOWN_IR_VERSIONS = range(4, 11)


def onnx_job(
    graph: OnnxGraph, nodes: Sequence[Node], example: Mapping[str, Array], wanted: Sequence[str]
) -> tuple[Any, ...]:
    source, proto = graph.model, onnx.ModelProto()
    proto.CopyFrom(source.proto)
    proto.ir_version = max(_KNOWN_IR_VERSIONS[0], min(proto.ir_version, _KNOWN_IR_VERSIONS[-1]))
    for field in ("node", "input", "output", "value_info"):
        proto.graph.ClearField(field)
    proto.graph.node.extend(node.raw for node in nodes)
    for key, array in example.items():
        proto.graph.input.append(
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        )
    proto.graph.output.extend(map(helper.make_empty_tensor_value_info, wanted))
    # A node that is kept for one output may also make a tensor that is now fed.
    for node in proto.graph.node:
        node.output[:] = [f"{name}/unused" if name in example else name for name in node.output]

    folder = os.path.commonpath([os.path.dirname(path) for path in source.data_files])
    for tensor in source.external_tensors(proto):
        tensor.external_data[0].value = os.path.relpath(source.place_of(tensor)[0], folder)
    return proto.SerializeToString(), folder
