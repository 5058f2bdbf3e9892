"""What a TfLite lowering can ask about its node.

A lowering gets real values, and its results are quantised as the model says. With the trait STORED, it gets
the stored elements instead, and its results are relabelled: TfLite's kernels for such operators copy bytes.
With VERBATIM, nothing is converted either way.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from armnnc.builder import Builder
from armnnc.builder.emitter import F32
from armnnc.errors import NetworkError, UnsupportedModelError
from armnnc.network import DataType, Quantization, Value
from armnnc.network.shapes import require
from armnnc.parsers.registry import Registry
from armnnc.parsers.scope import Lowerable, Scope
from armnnc.parsers.source import Node
from armnnc.parsers.tflite.reader import SourceTensor
from armnnc.parsers.tflite.tensors import data_type_of, stated_quantization

tflite_op = Registry()


class Complex(Value):
    """A complex tensor. It exists only while building, and only STORED and VERBATIM lowerings can take it."""

    def __init__(self, real: Value, imaginary: Value) -> None:
        super().__init__(real.info)
        self.real, self.imaginary = real, imaginary


def activated(b: Builder, x: Value, function: int) -> Value:
    """Applies a fused activation, by its number in the schema."""
    bounds = {1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}
    if function == 0:
        return x
    if function in bounds:
        return b.clamp(x, *bounds[function])
    if function == 4:
        return b.tanh(x)
    raise UnsupportedModelError(f"the fused activation {function} is not supported")


def fused(b: Builder, x: Value, function: int) -> Value:
    """As `activated`, for the kernels that can only clamp."""
    if function != 4:
        return activated(b, x, function)
    b.draft.note("warning", f"{b.origin.location} has a fused TANH, which TfLite ignores, and so does the file")
    return x


def stored_as(b: Builder, value: Value, tensor: SourceTensor) -> Value:
    """A real value in the type and quantisation of that tensor."""
    if (data_type := data_type_of(tensor)) is None:
        raise UnsupportedModelError(f"Arm NN has no {tensor.type_name.lower()} tensors")
    quantization = stated_quantization(tensor) if value.data_type is F32 else None
    if quantization and data_type.is_quantized:
        return b.quantize(value, data_type, quantization)
    return b.cast(value, data_type)


class Context(NamedTuple):
    scope: Scope
    node: Node
    tensors: dict[str, SourceTensor]
    subgraph: Callable[[int], Lowerable]

    def input(self, position: int) -> SourceTensor:
        return self._tensor(self.node.inputs, position, "input")

    def output(self, position: int = 0) -> SourceTensor:
        return self._tensor(self.node.outputs, position, "output")

    def _tensor(self, keys: Sequence[str | None], position: int, role: str) -> SourceTensor:
        if position >= len(keys) or (key := keys[position]) is None:
            raise NetworkError(f"its {role} {position} is missing")
        return self.tensors[key]

    def output_type(self, position: int = 0) -> DataType:
        if (data_type := data_type_of(self.output(position))) is None:
            raise UnsupportedModelError(f"Arm NN has no {self.output(position).type_name.lower()} tensors")
        return data_type

    def call(self, subgraph: int, arguments: Sequence[Value]) -> list[Value]:
        return self.scope.call(self.subgraph(subgraph), arguments)

    def results_of(self, subgraph: int, arguments: Sequence[Value]) -> list[Value | None]:
        """For a subgraph whose outputs are the node's."""
        return self.scope.call_for(self.node, self.subgraph(subgraph), arguments)

    def bias(self, bias: Value | None, *factors: int, times: float = 1.0) -> Value | None:
        """An integer bias counts in the product of those inputs' scales, whatever it states itself."""
        if bias is None or bias.data_type.is_float:
            return bias
        b, scales = self.scope.b, np.array([times], np.float32)
        for position in factors:
            factor = self.input(position).scales
            require(1 in (scales.size, factor.size), "only the weights may have a scale for each channel")
            scales = scales * factor
        if not (scales.size and bias.is_constant):
            raise UnsupportedModelError("an integer bias must be constant, and its input and weights quantised")
        require(scales.size in (1, bias.size), f"a bias of {bias.size} does not fit weights with {scales.size} scales")
        quantization = Quantization.per_axis(scales, 0) if scales.size > 1 else Quantization.per_tensor(scales[0])
        return b.dequantize(b.restate(b.reshape(bias, [-1]), quantization))

    def update(self, position: int, value: Value) -> None:
        """Writes a real value to the variable tensor that is this input."""
        key, tensor = self.node.inputs[position] or "", self.input(position)
        if tensor.is_variable:
            b = self.scope.b
            stored = b.reshape(stored_as(b, value, tensor), self.scope.values[key].shape)
            self.scope.values[key] = stored
            self.scope.conversion.state.write(key, stored)
