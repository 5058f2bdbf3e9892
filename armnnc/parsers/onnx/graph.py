"""Lowers the nodes of an ONNX graph, subgraph or function body: by a lowering, by inlining, or by folding."""

from collections.abc import Mapping, Sequence
from typing import Self

import onnx
from onnx import AttributeProto

from armnnc.builder import Builder
from armnnc.builder.emitter import F16, F32
from armnnc.errors import UnsupportedModelError
from armnnc.network import TensorInfo, Value
from armnnc.parsers.onnx import inlining
from armnnc.parsers.onnx.checker import objection
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.declared import DeclaredGraph
from armnnc.parsers.onnx.fallback import fold, function_body, has_function_body, schema_of
from armnnc.parsers.onnx.nodes import attribute_value
from armnnc.parsers.onnx.reader import domain_of
from armnnc.parsers.operands import are_plain, empty_operand
from armnnc.parsers.registry import NOT_CONVERTED
from armnnc.parsers.scope import Lowerable, Scope
from armnnc.parsers.source import Node
from armnnc.parsers.traits import OpTrait

_WHY_NOT = {
    "ai.onnx.ml.ZipMap": "Arm NN has no dictionaries; export the model with options={'zipmap': False}",
}


def _why_not(node: Node) -> str:
    """For an operator that exists, and has neither a lowering nor a function body."""
    if node.operator in onnx_op.lowerings:
        first = min(lowering.since for lowering in onnx_op.lowerings[node.operator])
        return f"armnnc converts this operator only from opset {first} on"
    return _WHY_NOT.get(node.operator, NOT_CONVERTED)


class OnnxGraph(DeclaredGraph, Lowerable):
    def given(self, scope: Scope, key: str) -> Value:
        return self.model.constant(scope.b, self._initializers[key])

    def with_branches(self, conditions: Mapping[str, bool]) -> Self:
        if not conditions:
            return self
        model = inlining.with_branches(self.model, conditions)
        return type(self)(model, model.proto.graph, self._opsets)

    def placeholder(self, b: Builder, key: str) -> Value | None:
        port = self.port(key) if key in self._declared else None
        if (
            port is None
            or port.data_type is None
            or port.shape is None
            or any(isinstance(size, str) for size in port.shape)
        ):
            return None
        return Value(TensorInfo(map(int, port.shape), port.data_type))

    def check(self, node: Node) -> None:
        if self._local_function(node):
            return
        version = self._opset(node)
        if lowering := onnx_op.find(node.operator, version):
            lowering.check_attributes(list(self._attributes(node)))
        elif (schema := schema_of(node.raw, version)) is None and node.raw.domain != "com.microsoft":
            raise UnsupportedModelError("it is a custom operator, or one that this opset lacks")
        elif not (schema and has_function_body(schema)):
            raise UnsupportedModelError(_why_not(node))

    def why_malformed(self, node: Node, inputs: list[Value | None]) -> str | None:
        if not are_plain(inputs):
            return None
        version = self._opset(node)
        return objection(self, node, self._attributes(node), inputs, version) or empty_operand(
            onnx_op.find(node.operator, version), inputs
        )

    def lower(self, scope: Scope, node: Node, inputs: list[Value | None]) -> Sequence[Value | None]:
        attributes = self._attributes(node)
        if function := self._local_function(node):
            defaults = {attribute.name: attribute for attribute in function.attribute_proto}
            return self._inline(scope, node, function, inputs, defaults | attributes, self._opsets)
        try:
            self.check(node)
            return self._lower_standard(scope, node, inputs, attributes)
        except UnsupportedModelError:
            if not node.captured and (folded := fold(scope.b, node.raw, attributes, inputs, self._opset(node))):
                return folded
            raise

    def _lower_standard(
        self, scope: Scope, node: Node, inputs: list[Value | None], attributes: dict[str, AttributeProto]
    ) -> Sequence[Value | None]:
        b, version = scope.b, self._opset(node)
        if (lowering := onnx_op.find(node.operator, version)) is None:
            body, defaults = function_body(node.raw, attributes, inputs, version)
            return self._inline(
                scope, node, body, inputs, defaults | attributes, {**self._opsets, domain_of(node.raw.domain): version}
            )
        if explanation := self.disagreement(node):
            b.draft.note("warning", f"{node.location} may fail verification: {explanation}")
        values = {name: attribute_value(attribute) for name, attribute in attributes.items()}
        context = Context(
            scope, node, self.model, lambda proto: OnnxGraph(self.model, proto, self._opsets, self._bound, self._absent)
        )
        if OpTrait.VERBATIM in lowering.traits:
            return lowering(b, inputs, values, context)
        if OpTrait.STORED not in lowering.traits:
            inputs = [value and b.restate(value, None) for value in inputs]
        if next((value.data_type for value in inputs if value and value.data_type.is_float), None) is not F16:
            return lowering(b, [value and self._widened(b, value) for value in inputs], values, context)
        with b.precision(float16=True):
            results = lowering(b, [value and self._widened(b, value) for value in inputs], values, context)
        return [b.cast(value, F16) if value and value.data_type is F32 else value for value in results]

    @staticmethod
    def _widened(b: Builder, value: Value) -> Value:
        return b.cast(value, F32) if value.data_type is F16 else value

    def _inline(
        self,
        scope: Scope,
        node: Node,
        function: onnx.FunctionProto,
        inputs: list[Value | None],
        attributes: Mapping[str, AttributeProto],
        opsets: Mapping[str, int],
    ) -> list[Value | None]:
        absent = [name for at, name in enumerate(function.input) if at >= len(inputs) or inputs[at] is None]
        own = {domain_of(entry.domain): entry.version for entry in function.opset_import}
        body = OnnxGraph(self.model, function, {**opsets, **own}, attributes, absent)
        made = {*body.inputs, *(key for each in body.nodes for key in each.writes)}
        outputs = tuple(key if inner in made else None for key, inner in zip(node.outputs, body.outputs))
        return scope.call_for(node._replace(outputs=outputs), body, inputs)
