"""Prepares a TfLite model for LiteRT. The file is used as it is, unless it is cut or another subgraph is meant."""

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np

from armnnc.network.tensor import Array
from armnnc.parsers.source import Node
from armnnc.parsers.tflite.graph import TfLiteGraph


def _rewritten(graph: TfLiteGraph, nodes: Sequence[Node], inputs: list[int], outputs: list[int]) -> bytes:
    from ai_edge_litert import schema_py_generated as schema

    content = graph.model.file.content
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data, buffer.offset, buffer.size = np.frombuffer(content, np.uint8, buffer.size, buffer.offset), 0, 0
    main = schema.SubGraphT.InitFromObj(schema.Model.GetRootAs(content).Subgraphs(graph.index))
    main.inputs, main.outputs, main.operators = inputs, outputs, [main.operators[node.position] for node in nodes]
    model.subgraphs[0], model.signatureDefs, model.metadata = main, None, None
    # LiteRT refuses an operator code that it does not know, even an unused one.
    used = {operator.opcodeIndex for subgraph in model.subgraphs for operator in subgraph.operators or ()}
    model.operatorCodes = [
        code if index in used else schema.OperatorCodeT() for index, code in enumerate(model.operatorCodes or ())
    ]
    builder = flatbuffers.Builder(len(content) + 1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def tflite_job(
    graph: TfLiteGraph,
    nodes: Sequence[Node],
    example: Mapping[str, Array],
    outputs: Sequence[str],
    wanted: Sequence[str],
    keep_state: bool,
) -> tuple[Any, ...]:
    def positions(keys: Sequence[str]) -> dict[str, int]:
        return {key: graph.declared[key].position for key in keys}

    inputs = positions(list(example))
    if graph.index == 0 and set(example) == set(graph.inputs) and set(outputs) == set(graph.outputs):
        model: dict[str, Any] = {"model_path": str(graph.model.file.path)}
    else:
        model = {"model_content": _rewritten(graph, nodes, list(inputs.values()), list(positions(outputs).values()))}
    return model, inputs, positions(wanted), keep_state
