"""Tells a malformed node from a bug in its lowering, by ONNX's own rules applied to the actual operands.

It is asked only after a lowering has failed: runtimes accept some nodes that ONNX's checker does not.
"""

from collections.abc import Mapping, Sequence

import onnx
from onnx import AttributeProto, checker, helper, numpy_helper, shape_inference

from armnnc.network import DataType, Value
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.onnx.declared import DeclaredGraph
from armnnc.parsers.onnx.fallback import MAX_DESCRIBED, schema_of, standalone, type_of
from armnnc.parsers.onnx.nodes import subgraphs_of
from armnnc.parsers.onnx.reader import DATA_TYPES
from armnnc.parsers.operands import wrong_rank
from armnnc.parsers.source import Node


def objection(
    graph: DeclaredGraph,
    node: Node,
    attributes: Mapping[str, AttributeProto],
    inputs: Sequence[Value | None],
    version: int,
) -> str | None:
    return (
        wrong_rank(inputs, node.properties.ranks)
        or _against_sizes(node, attributes, inputs)
        or _against_schema(graph, node, attributes, inputs, version)
    )


def _against_sizes(node: Node, attributes: Mapping[str, AttributeProto], inputs: Sequence[Value | None]) -> str | None:
    """More of the specification's rules that ONNX's shape inference leaves out."""
    axis = attributes["axis"].i if "axis" in attributes else 0
    match node.operator, [value.shape for value in inputs if value]:
        case "GatherElements" | "ScatterElements" | "Scatter", [data, indices, *updates]:
            if not -len(data) <= axis < len(data):
                return f"axis {axis} is outside a tensor of rank {len(data)}"
            off_axis = [pair for other, pair in enumerate(zip(indices, data)) if other != axis % len(data)]
            if len(indices) != len(data) or any(count > size for count, size in off_axis):
                return f"indices of shape {list(indices)} do not fit shape {list(data)}"
            if updates and updates[0] != indices:
                return f"updates of shape {list(updates[0])} do not fit indices of shape {list(indices)}"
        case "ScatterND", [data, indices, _] if not 0 < indices[-1] <= len(data):
            return f"{indices[-1]} coordinates do not fit a tensor of rank {len(data)}"
        case "com.microsoft.DynamicQuantizeLSTM", _ if len(inputs) != 12 or not all([*inputs[:3], *inputs[8:]]):
            return "it takes 12 inputs, of which only the fourth to the eighth may be left out"
        case "LSTM" | "GRU" | "RNN" | "com.microsoft.DynamicQuantizeLSTM", [_, (directions, *_), *_]:
            needed = directions * {"RNN": 1, "GRU": 2}.get(node.operator, 3)
            if "activations" in attributes and (count := len(attributes["activations"].strings)) < needed:
                return f"it lists {count} activations, not {needed}"
            if "layout" in attributes and attributes["layout"].i not in (0, 1):
                return "the layout must be 0 or 1"
    return None


def _against_schema(
    graph: DeclaredGraph,
    node: Node,
    attributes: Mapping[str, AttributeProto],
    inputs: Sequence[Value | None],
    version: int,
) -> str | None:
    if (schema := schema_of(node.raw, version)) is None:
        # ONNX does not know ONNX Runtime's operators. None of them computes on Booleans.
        operands = inputs[1:] if node.operator == "com.microsoft.QLinearWhere" else inputs
        has_booleans = any(value and value.data_type is DataType.Boolean for value in operands)
        return "it takes no Boolean operand" if has_booleans and onnx_op.find(node.operator, version) else None
    # A subgraph reads names from outside, so its node cannot be checked alone.
    if subgraphs_of(node.raw):
        return None
    alone = standalone(node.raw, attributes, inputs)
    types, constants = {}, {}
    for name, key, value in zip(alone.input, node.inputs, inputs):
        if key and value:
            types[name] = type_of(value)
            declared = graph.model.carried.get(value) or graph.element_type(key)
            if declared and declared not in DATA_TYPES:  # another type stands in for it while building
                types[name].tensor_type.elem_type = declared
            elif value.is_constant and value.size <= MAX_DESCRIBED:
                constants[name] = numpy_helper.from_array(value.data)
    context = checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {alone.domain: version}
    try:
        checker.check_node(alone, context)
        imports = [helper.make_opsetid(alone.domain, version)]
        shape_inference.infer_node_outputs(schema, alone, types, constants, opset_imports=imports)
    except (checker.ValidationError, shape_inference.InferenceError, ValueError) as error:
        return f"it breaks ONNX's rules: {str(error).splitlines()[0]}"
    return None
