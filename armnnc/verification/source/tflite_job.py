"""Prepares a TfLite model for LiteRT. The file is used as it is wherever that will do."""

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np

from armnnc.network.tensor import Array
from armnnc.parsers.source import Node
from armnnc.parsers.tflite.context import tflite_op
from armnnc.parsers.tflite.graph import TfLiteGraph
from armnnc.parsers.traits import OpTrait

# With more channels, LiteRT's tuned depthwise kernel for floats never ends.
WIDEST_TUNED_DEPTHWISE = 4832


def _dequantize_weights(model: Any) -> None:
    """Puts a DEQUANTIZE before each integer operand of a float operator, which then quantises nothing at run time."""
    from ai_edge_litert import schema_py_generated as schema

    names = {number: name for name, number in vars(schema.BuiltinOperator).items() if isinstance(number, int)}
    traits = [
        tflite_op.traits_of(names.get(max(code.builtinCode, code.deprecatedBuiltinCode), ""))
        for code in model.operatorCodes
    ]
    integers = schema.TensorType.INT4, schema.TensorType.INT8, schema.TensorType.UINT8
    code = schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.DEQUANTIZE
    model.operatorCodes.append(code)
    for subgraph in model.subgraphs:
        tensors, operators = subgraph.tensors, []
        for operator in subgraph.operators or ():
            is_weighted = OpTrait.WEIGHTED in traits[operator.opcodeIndex]
            if is_weighted and tensors[operator.outputs[0]].type == schema.TensorType.FLOAT32:
                operator.inputs = list(operator.inputs)
                for position, index in enumerate(operator.inputs):
                    if index >= 0 and tensors[index].type in integers:
                        floats, dequantize = schema.TensorT(), schema.OperatorT()
                        floats.shape, floats.type = tensors[index].shape, schema.TensorType.FLOAT32
                        dequantize.opcodeIndex, dequantize.inputs = len(traits), [index]
                        dequantize.outputs, operator.inputs[position] = [len(tensors)], len(tensors)
                        tensors.append(floats)
                        operators.append(dequantize)
            operators.append(operator)
        subgraph.operators = operators


def _move_weights_in(model: Any, graph: TfLiteGraph) -> None:
    """LiteRT's interpreter reads no file beside the model."""
    from ai_edge_litert import schema_py_generated as schema

    for index, subgraph in enumerate(model.subgraphs):
        for tensor, source in zip(subgraph.tensors, graph.model.subgraph(index or graph.index).tensors.values()):
            if source.content.size and model.buffers[tensor.buffer].data is None:
                tensor.buffer, tensor.externalBuffer = len(model.buffers), 0
                model.buffers.append(schema.BufferT(data=source.content))
    model.externalBuffers = model.externalBufferGroups = None


def _rewritten(
    graph: TfLiteGraph, nodes: Sequence[Node], inputs: list[int], outputs: list[int], *, in_float: bool
) -> bytes:
    from ai_edge_litert import schema_py_generated as schema

    content = graph.model.file.content
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data, buffer.offset, buffer.size = np.frombuffer(content, np.uint8, buffer.size, buffer.offset), 0, 0
    main = schema.SubGraphT.InitFromObj(schema.Model.GetRootAs(content).Subgraphs(graph.index))
    main.inputs, main.outputs, main.operators = inputs, outputs, [main.operators[node.position] for node in nodes]
    model.subgraphs[0], model.signatureDefs, model.metadata = main, None, None
    if graph.model.has_external_data:
        _move_weights_in(model, graph)
    if in_float:
        _dequantize_weights(model)
    # LiteRT refuses an operator code that it does not know, even an unused one.
    used = {operator.opcodeIndex for subgraph in model.subgraphs for operator in subgraph.operators or ()}
    model.operatorCodes = [
        code if index in used else schema.OperatorCodeT() for index, code in enumerate(model.operatorCodes or ())
    ]
    builder = flatbuffers.Builder(len(content) + 1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _needs_reference_kernels(graph: TfLiteGraph, nodes: Sequence[Node]) -> bool:
    return any(
        graph.declared[node.writes[0]].type_name == "FLOAT32"
        and max(graph.declared[node.reads[1]].shape, default=0) > WIDEST_TUNED_DEPTHWISE
        for node in nodes
        if node.operator == "DEPTHWISE_CONV_2D"
    )


def tflite_job(
    graph: TfLiteGraph,
    nodes: Sequence[Node],
    example: Mapping[str, Array],
    outputs: Sequence[str],
    wanted: Sequence[str],
    *,
    keep_state: bool,
    in_float: bool,
) -> tuple[Any, ...]:
    def positions(keys: Sequence[str]) -> dict[str, int]:
        return {key: graph.declared[key].position for key in keys}

    inputs = positions(list(example))
    is_whole = graph.index == 0 and set(example) == set(graph.inputs) and set(outputs) == set(graph.outputs)
    if is_whole and not (in_float or graph.model.has_external_data):
        # On Windows, LiteRT opens a path in the ANSI code page.
        file = graph.model.file
        model: dict[str, Any] = (
            {"model_path": str(file.path)} if str(file.path).isascii() else {"model_content": bytes(file.content)}
        )
    else:
        model = {
            "model_content": _rewritten(
                graph, nodes, list(inputs.values()), list(positions(outputs).values()), in_float=in_float
            )
        }
    return model, inputs, positions(wanted), keep_state, _needs_reference_kernels(graph, nodes)
