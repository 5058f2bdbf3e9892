"""What an ONNX graph declares: its nodes, its tensors and their types and scales."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import onnx
from onnx import AttributeProto, TensorProto

from armnnc.errors import InvalidModelError
from armnnc.limits import check_node_count
from armnnc.network import DataType, Quantization
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.onnx.nodes import attribute_value, captured_names, nested_nodes, operator_of, text_of
from armnnc.parsers.onnx.reader import DATA_TYPES, Model, domain_of, type_name
from armnnc.parsers.source import Graph, Node, Port, Precision
from armnnc.parsers.traits import OpTrait

_PLAIN_ATTRIBUTES = [getattr(AttributeProto, name) for name in ("INT", "INTS", "FLOAT", "FLOATS", "STRING", "STRINGS")]


def _runtime_difference(operator: str, attributes: Mapping[str, AttributeProto]) -> str:
    def setting(name: str) -> AttributeProto:
        return attributes.get(name, AttributeProto())

    if operator == "AveragePool" and max(setting("dilations").ints, default=1) > 1:
        if setting("auto_pad").s.startswith(b"SAME"):
            return "they pad for the dilated window, and it for the plain one; state the pads to make them agree"
        if setting("ceil_mode").i and setting("count_include_pad").i:
            return "they count what the last dilated window overhangs, and it does not"
    return ""


class DeclaredGraph(Graph):
    """For a function body, `bound` holds the caller's attributes and `absent` the inputs that it left out."""

    format = "onnx"

    def __init__(
        self,
        model: Model,
        proto: onnx.GraphProto | onnx.FunctionProto,
        opsets: Mapping[str, int],
        bound: Mapping[str, AttributeProto] | None = None,
        absent: Iterable[str] = (),
    ) -> None:
        self.model, self._proto, self._opsets, self._bound = model, proto, opsets, bound or {}
        self._absent = {"", *absent}
        self._initializers: dict[str, onnx.TensorProto | onnx.SparseTensorProto] = {}
        if isinstance(proto, onnx.GraphProto):
            self._initializers |= {text_of(tensor.name): tensor for tensor in proto.initializer}
            self._initializers |= {text_of(tensor.values.name): tensor for tensor in proto.sparse_initializer}
            self.inputs = [
                text_of(binding.name) for binding in proto.input if text_of(binding.name) not in self._initializers
            ]
            self.outputs = [text_of(binding.name) for binding in proto.output]
        else:
            self.inputs, self.outputs = list(map(text_of, proto.input)), list(map(text_of, proto.output))
        check_node_count(len(proto.node))
        self.nodes = [self._node(position, node) for position, node in enumerate(proto.node)]

    def _node(self, position: int, raw: onnx.NodeProto) -> Node:
        inputs, outputs = (
            tuple(None if name in self._absent else text_of(name) for name in names)
            for names in (raw.input, raw.output)
        )
        name = text_of(raw.name) or next(filter(None, outputs), "")
        return Node(
            position,
            name,
            operator_of(raw),
            inputs,
            outputs,
            raw,
            tuple(key for key in captured_names(raw) if key not in self._absent),
            onnx_op.properties_of(operator_of(raw)),
        )

    def tensors(self) -> Iterable[str]:
        return [*self.inputs, *(key for node in self.nodes for key in node.writes)]

    @cached_property
    def _declared(self) -> dict[str, onnx.TypeProto]:
        proto = self._proto
        ends = (*proto.output, *proto.input) if isinstance(proto, onnx.GraphProto) else ()
        return {text_of(entry.name): entry.type for entry in (*proto.value_info, *ends)}

    @cached_property
    def _inferred(self) -> dict[str, onnx.TypeProto]:
        try:
            return {
                text_of(entry.name): entry.type
                for entry in onnx.shape_inference.infer_shapes(self.model.proto).graph.value_info
            }
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            return {}

    def element_type(self, key: str) -> int:
        """As declared, or as ONNX infers it; 0 where neither tells."""
        return int((self._declared.get(key) or self._inferred.get(key) or onnx.TypeProto()).tensor_type.elem_type)

    def port(self, key: str) -> Port:
        declared = self._declared.get(key) or self._inferred.get(key) or onnx.TypeProto()
        if (kind := declared.WhichOneof("value")) not in (None, "tensor_type"):
            return Port(key, (), str(kind).removesuffix("_type"), None)
        tensor = declared.tensor_type
        sizes = (size.dim_value if size.dim_value > 0 else text_of(size.dim_param) for size in tensor.shape.dim)
        shape = tuple(sizes) if tensor.HasField("shape") else None
        data_type = DataType.Float32 if tensor.elem_type == TensorProto.DOUBLE else DATA_TYPES.get(tensor.elem_type)
        quantization = self._quantization_read_with(key) if data_type is not None and data_type.is_quantized else None
        return Port(key, shape, type_name(tensor.elem_type) if tensor.elem_type else "", data_type, quantization)

    def _quantization_at(self, node: Node, position: int) -> Quantization | None:
        """A scale and zero point among the node's inputs, if they are single numbers that the file states."""
        given = [self._stated.get(name) for name in node.inputs[position : position + 2] if name]
        numbers = [self.model.array(tensor) for tensor in given if isinstance(tensor, onnx.TensorProto)]
        if numbers and len(numbers) == len(given) and all(number.size == 1 for number in numbers):
            scale, *zero = (float(number.item()) for number in numbers)
            return (
                Quantization.per_tensor(scale, *map(int, zero)) if 0 < scale < 1e38 and abs(sum(zero)) < 2**31 else None
            )
        return None

    def _quantization_read_with(self, key: str) -> Quantization | None:
        """An ONNX tensor carries no scale; the operator that reads it does."""
        readers = (node for node in self.nodes if OpTrait.DEQUANTIZES in node.traits)
        return next(
            (self._quantization_at(node, node.inputs.index(key) + 1) for node in readers if key in node.inputs), None
        )

    @cached_property
    def _stated(self) -> dict[str, onnx.TensorProto | onnx.SparseTensorProto]:
        constants = (node for node in self.nodes if node.operator == "Constant" and node.writes)
        return self._initializers | {
            node.writes[0]: each.t for node in constants for each in node.raw.attribute if each.name == "value"
        }

    @cached_property
    def _quantizers(self) -> dict[str, Node]:
        return {node.writes[0]: node for node in self.nodes if node.writes and self.rounds(node)}

    def quantization(self, key: str) -> Quantization | None:
        node = self._quantizers.get(key)
        lowering = node and onnx_op.find(node.operator, self._opset(node))
        return self._quantization_at(node, lowering.position_of("scale")) if node and lowering else None

    def rounds(self, node: Node) -> bool:
        return OpTrait.QUANTIZES in node.traits

    def attributes(self, node: Node) -> dict[str, Any]:
        return {
            text_of(each.name): attribute_value(each)
            if each.type in _PLAIN_ATTRIBUTES and not each.ref_attr_name
            else "..."
            for each in node.raw.attribute
        }

    def weight_bytes(self) -> int:
        return sum(
            self.model.array(tensor).nbytes for tensor in self._stated.values() if isinstance(tensor, onnx.TensorProto)
        )

    def data_files(self) -> list[str]:
        return self.model.data_files

    def remarks(self) -> list[str]:
        return self.model.remarks

    def is_given(self, key: str) -> bool:
        return key in self._initializers

    def binding_id(self, key: str, position: int) -> int:
        return position

    def precision(self, node: Node) -> Precision:
        own, *inner = (onnx_op.traits_of(operator_of(each)) for each in nested_nodes(node.raw))
        if any(OpTrait.DYNAMIC in traits for traits in (own, *inner)):
            return Precision.Dynamic
        if any(OpTrait.QUANTIZES in traits for traits in inner):
            return Precision.Accumulated
        interpolates = (
            node.operator in ("Resize", "Upsample") and self.attributes(node).get("mode", "nearest") != "nearest"
        )
        return Precision.Tabulated if interpolates or OpTrait.TABULATED in own else Precision.Plain

    def disagreement(self, node: Node) -> str:
        difference = _runtime_difference(node.operator, self._attributes(node))
        return difference and f"the file follows ONNX's own test cases, which ONNX Runtime fails: {difference}"

    def _attributes(self, node: Node) -> dict[str, AttributeProto]:
        found = {
            text_of(each.name): self._bound.get(each.ref_attr_name) if each.ref_attr_name else each
            for each in node.raw.attribute
        }
        return {name: attribute for name, attribute in found.items() if attribute is not None}

    def _opset(self, node: Node) -> int:
        domain = domain_of(node.raw.domain)
        # tf2onnx uses com.microsoft without importing it, and ONNX Runtime lets that pass.
        if (version := self._opsets.get(domain, 1 if domain else None)) is None:
            raise InvalidModelError(f"the model is damaged: it imports no opset for {node.location}")
        return min(max(version, 0), 2**31 - 1)

    def _local_function(self, node: Node) -> onnx.FunctionProto | None:
        return self.model.functions.get((node.raw.domain, node.raw.op_type, node.raw.overload))
