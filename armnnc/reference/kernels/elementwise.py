"""Kernels that treat each element on its own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armnnc import network as nn
from armnnc.network import ActivationFunction, BinaryOperation, ComparisonOperation, Tensor, TensorInfo, UnaryOperation
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.reference.numbers import encode
from armnnc.reference.registry import Sees, kernel

_ONE = np.float32(1)


def sigmoid(x: Array) -> Any:
    result = np.asarray(np.exp(-x))
    result += _ONE
    return np.divide(_ONE, result, out=result)


def _erf(x: Array) -> Array:
    return np.asarray(np.frompyfunc(math.erf, 1, 1)(x), np.float32)


# fmax, like CpuRef's ReLu, swallows NaN.
_ACTIVATIONS: dict[ActivationFunction, Callable[[Array, float, float], Any]] = {
    ActivationFunction.Sigmoid: lambda x, a, b: sigmoid(x),
    ActivationFunction.TanH: lambda x, a, b: a * np.tanh(b * x),
    ActivationFunction.Linear: lambda x, a, b: a * x + b,
    ActivationFunction.ReLu: lambda x, a, b: np.fmax(x, 0),
    ActivationFunction.BoundedReLu: lambda x, a, b: np.minimum(np.fmax(x, b), a),
    ActivationFunction.SoftReLu: lambda x, a, b: sigmoid(x),  # Arm NN's loader reads it so
    ActivationFunction.LeakyReLu: lambda x, a, b: np.where(x > 0, x, a * x),
    ActivationFunction.Abs: lambda x, a, b: np.abs(x),
    ActivationFunction.Sqrt: lambda x, a, b: np.sqrt(x),
    ActivationFunction.Square: lambda x, a, b: x * x,
    ActivationFunction.Elu: lambda x, a, b: np.where(x >= 0, x, a * (np.exp(x) - 1)),
    ActivationFunction.HardSwish: lambda x, a, b: x * np.clip(x + 3, 0, 6) / 6,
    ActivationFunction.Gelu: lambda x, a, b: x * (0.5 + 0.5 * _erf(x / math.sqrt(2))),
}

_UNARY: dict[UnaryOperation, Callable[[Array], Any]] = {
    UnaryOperation.Abs: np.abs,
    UnaryOperation.Rsqrt: lambda x: 1 / np.sqrt(x),
    UnaryOperation.Sqrt: np.sqrt,
    UnaryOperation.Exp: np.exp,
    UnaryOperation.Neg: np.negative,
    UnaryOperation.LogicalNot: np.logical_not,
    UnaryOperation.Log: np.log,
    UnaryOperation.Sin: np.sin,
    UnaryOperation.Ceil: np.ceil,
}


def _divide(x: Array, y: Array) -> Any:
    if x.dtype.kind == "f":
        return x / y
    require(y.all(), "an integer is divided by zero, which kills Arm NN")
    return (x - np.fmod(x, y)) // y


def _power(x: Array, y: Array) -> Any:
    if x.dtype.kind == "f" or y.min(initial=0) >= 0:
        return x**y
    return np.float_power(x, y).astype(x.dtype)


# Maximum and Minimum keep the first operand unless the second beats it, which matters for NaN.
_BINARY: dict[BinaryOperation, Callable[[Array, Array], Any]] = {
    BinaryOperation.Add: np.add,
    BinaryOperation.Div: _divide,
    BinaryOperation.Maximum: lambda x, y: np.where(x < y, y, x),
    BinaryOperation.Minimum: lambda x, y: np.where(y < x, y, x),
    BinaryOperation.Mul: np.multiply,
    BinaryOperation.Sub: np.subtract,
    BinaryOperation.SqDiff: lambda x, y: np.square(x - y),
    BinaryOperation.Power: _power,
    BinaryOperation.FloorDiv: lambda x, y: np.floor(x / y) if x.dtype.kind == "f" else x // y,
}

_COMPARISONS: dict[ComparisonOperation, Callable[[Array, Array], Any]] = {
    ComparisonOperation.Equal: np.equal,
    ComparisonOperation.Greater: np.greater,
    ComparisonOperation.GreaterOrEqual: np.greater_equal,
    ComparisonOperation.Less: np.less,
    ComparisonOperation.LessOrEqual: np.less_equal,
    ComparisonOperation.NotEqual: np.not_equal,
}


@kernel(nn.ActivationDescriptor)
def activation(layer: nn.ActivationDescriptor, x: Array) -> Any:
    return _ACTIVATIONS[layer.function](x, layer.a, layer.b)


@kernel(nn.ElementwiseUnaryDescriptor)
def unary(layer: nn.ElementwiseUnaryDescriptor, x: Array) -> Any:
    return _UNARY[layer.operation](x)


@kernel(nn.ElementwiseBinaryDescriptor, sees=Sees.Numbers)
def binary(layer: nn.ElementwiseBinaryDescriptor, x: Array, y: Array) -> Any:
    return _BINARY[layer.operation](x, y)


@kernel(nn.ComparisonDescriptor)
def comparison(layer: nn.ComparisonDescriptor, x: Array, y: Array) -> Any:
    return _COMPARISONS[layer.operation](x, y)


@kernel(nn.LogicalBinaryDescriptor, sees=Sees.Stored)
def logical(layer: nn.LogicalBinaryDescriptor, x: Array, y: Array) -> Any:
    return x & y if layer.operation is nn.LogicalBinaryOperation.LogicalAnd else x | y


@kernel(nn.PreluDescriptor)
def prelu(layer: nn.PreluDescriptor, x: Array, slope: Array) -> Any:
    return np.where(x < 0, x * slope, x)


@kernel(nn.FloorDescriptor)
def floor(layer: nn.FloorDescriptor, x: Array) -> Any:
    return np.floor(x)


@kernel(nn.QuantizeDescriptor, nn.DequantizeDescriptor)
def convert(layer: nn.Descriptor, x: Array) -> Array:
    return x.astype(np.float32, copy=False)


@kernel(nn.CastDescriptor, sees=Sees.Tensors)
def cast(layer: nn.CastDescriptor, outputs: Sequence[TensorInfo], x: Tensor) -> Array:
    real = x.data.astype(np.float32)
    if x.info.data_type is nn.DataType.Signed32 and x.info.quantization:
        real *= np.float32(x.info.quantization.scale)
    return encode(outputs[0].with_type(outputs[0].data_type), real)


@kernel(nn.FillDescriptor, sees=Sees.Tensors)
def fill(layer: nn.FillDescriptor, outputs: Sequence[TensorInfo], shape: Tensor) -> Array:
    return encode(outputs[0], np.full(outputs[0].shape, layer.value, np.float32))
