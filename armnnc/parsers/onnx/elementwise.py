"""Arithmetic, logic, activations and casts."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Literal

import numpy as np
from onnx import TensorProto

from armnnc import network as nn
from armnnc.builder import Builder, functions
from armnnc.builder.emitter import BOOL
from armnnc.builder.remainders import remainder
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.network.ranges import follows_attention, may_be_nan
from armnnc.network.shapes import require
from armnnc.parsers.doubles import as_double, as_single
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.reader import DATA_TYPES, carrier_type, type_name
from armnnc.parsers.traits import OpTrait
from armnnc.reference.numbers import FLOAT_MAX


def _asin(b: Builder, x: Value) -> Value:
    return b.linear(functions.atan(b, b.div(x, b.add(b.sqrt(b.mul(b.sub(1.0, x), b.add(x, 1.0))), 1.0))), 2)


def _asinh(b: Builder, x: Value) -> Value:
    """Through the reciprocal, since the square overflows from 2e19 on."""
    size = b.abs(x)
    inverse = b.div(1.0, size)
    share = b.div(size, b.add(b.sqrt(b.add(b.square(inverse), 1.0)), inverse))
    return b.mul(b.sign(x), functions.log1p(b, b.add(size, share)))


def softsign(b: Builder, x: Value) -> Value:
    return b.div(x, b.add(b.abs(x), 1.0))


def _is_nan(b: Builder, x: Value) -> Value:
    """PyTorch asks it after each attention's Softmax, whose rows are NaN whole or not at all."""
    if not isinstance(x.made_by, nn.SoftmaxDescriptor):
        return b.not_equal(x, x)
    (scores,) = x.operands
    # Only a NaN among the queries or keys could spoil these, and it would reach the result by other ways too.
    if follows_attention(scores) and not may_be_nan(scores):
        return b.full(x.shape, False, BOOL)
    first = b.slice(x, x.made_by.axis, 0, 1)
    return b.broadcast_to(b.not_equal(first, first), x.shape)


_UNARY: dict[str, Callable[[Builder, Value], Value]] = {
    "Abs": Builder.abs,
    "Acos": lambda b, x: b.linear(functions.atan(b, b.sqrt(b.div(b.sub(1.0, x), b.add(x, 1.0)))), 2),
    "Acosh": lambda b, x: b.log(b.add(x, b.mul(b.sqrt(b.sub(x, 1.0)), b.sqrt(b.add(x, 1.0))))),
    "Asin": _asin,
    "Asinh": _asinh,
    "Atan": functions.atan,
    "Atanh": lambda b, x: b.linear(b.sub(functions.log1p(b, x), functions.log1p(b, b.neg(x))), 0.5),
    "BitwiseNot": lambda b, x: b.sub(~x.data_type.dtype.type(0), x),
    "Ceil": Builder.ceil,
    "Cos": functions.cos,
    "Cosh": lambda b, x: b.linear(b.add(b.exp(x), b.exp(b.neg(x))), 0.5),
    "Erf": functions.erf,
    "Exp": Builder.exp,
    "Floor": Builder.floor,
    "HardSwish": Builder.hard_swish,
    "IsNaN": _is_nan,
    "Log": Builder.log,
    "Mish": lambda b, x: b.mul(x, b.tanh(functions.softplus(b, x))),
    "Neg": Builder.neg,
    "Not": Builder.logical_not,
    "Reciprocal": lambda b, x: b.div(1.0, x),
    "Round": Builder.round,
    "Sigmoid": Builder.sigmoid,
    "Sign": Builder.sign,
    "Sin": Builder.sin,
    "Sinh": lambda b, x: b.linear(b.sub(functions.expm1(b, x), functions.expm1(b, b.neg(x))), 0.5),
    "Softplus": functions.softplus,
    "Softsign": softsign,
    "Sqrt": Builder.sqrt,
    "Tan": lambda b, x: b.div(b.sin(x), functions.cos(b, x)),
    "Tanh": Builder.tanh,
}
_BINARY: dict[str, Callable[[Builder, Value, Value], Value]] = {
    "Add": Builder.add,
    "And": Builder.logical_and,
    "Div": Builder.div,
    "Mul": Builder.mul,
    "Or": Builder.logical_or,
    "PRelu": Builder.prelu,
    "Pow": functions.power,
    "Sub": Builder.sub,
    "Xor": Builder.not_equal,
}
_COMPARISONS: dict[str, Callable[[Builder, Value, Value], Value]] = {
    "Equal": Builder.equal,
    "Greater": Builder.greater,
    "GreaterOrEqual": Builder.greater_equal,
    "Less": Builder.less,
    "LessOrEqual": Builder.less_equal,
}
_VARIADIC = {"Max": Builder.maximum, "Min": Builder.minimum, "Sum": Builder.add}


@onnx_op(*_UNARY, traits=OpTrait.ELEMENTWISE)
def unary(b: Builder, x: Value, *, node: Context) -> Value:
    return _UNARY[node.operator](b, x)


@onnx_op(*_BINARY, traits=OpTrait.ELEMENTWISE)
def binary(b: Builder, x: Value, y: Value, *, node: Context) -> Value:
    return _BINARY[node.operator](b, x, y)


@onnx_op(*_COMPARISONS, traits=OpTrait.ELEMENTWISE | OpTrait.COMPARES)
def compare(b: Builder, x: Value, y: Value, *, node: Context) -> Value:
    return _COMPARISONS[node.operator](b, x, y)


@onnx_op(*_VARIADIC, traits=OpTrait.ELEMENTWISE)
def variadic(b: Builder, *operands: Value, node: Context) -> Value:
    return reduce(lambda x, y: _VARIADIC[node.operator](b, x, y), operands)


@onnx_op("Mean", traits=OpTrait.ELEMENTWISE)
def mean(b: Builder, *terms: Value) -> Value:
    return b.div(b.total(list(terms)), len(terms))


@onnx_op("Mod", traits=OpTrait.ELEMENTWISE)
def mod(b: Builder, x: Value, y: Value, *, node: Context, fmod: int = 0) -> Value:
    if not (fmod or (y.is_constant and np.isfinite(y.data).all())):
        _refuse_infinite_float16(b, node)
    return remainder(b, x, y, floors=not fmod)


@onnx_op("Expm1", "Log1p", traits=OpTrait.ELEMENTWISE, limits="not straight into a float16 output")
def near_zero(b: Builder, x: Value, *, node: Context) -> Value:
    _refuse_infinite_float16(b, node)
    return functions.expm1(b, x) if node.operator == "Expm1" else functions.log1p(b, x)


def _refuse_infinite_float16(b: Builder, node: Context) -> None:
    """For operators whose specification spells out infinite results."""
    if b.in_float16 and node.scope.depth == 0 and node.node.outputs[0] in node.scope.graph.outputs:
        raise UnsupportedModelError(
            "its result may be infinite, which Arm NN cannot write to a float16 output; make the output float32"
        )


@onnx_op("Identity", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def identity(b: Builder, x: Value) -> Value:
    return x


@onnx_op("Dropout", traits=OpTrait.STORED | OpTrait.ELEMENTWISE, limits="inference only")
def dropout(
    b: Builder,
    x: Value,
    given_ratio: Value | None = None,
    training: int = 0,
    *,
    node: Context,
    ratio: float = 0.5,
    seed: int = 0,
) -> list[Value]:
    if training and not (given_ratio and given_ratio.is_constant and not given_ratio.data.any()):
        raise UnsupportedModelError("it drops at random in training mode; export the model in inference mode")
    return [x, b.full(x.shape, True, BOOL)] if node.wants(1) else [x]


@onnx_op(
    "Cast", traits=OpTrait.VERBATIM | OpTrait.ELEMENTWISE, limits="to Arm NN's types; double is computed in float32"
)
def cast(b: Builder, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    if to not in DATA_TYPES and to != TensorProto.DOUBLE:
        raise UnsupportedModelError(f"Arm NN has no {type_name(to)} tensors")
    result = b.cast(x, carrier_type(to))
    return as_double(b, result) if to == TensorProto.DOUBLE else as_single(b, result, x)


@onnx_op("CastLike", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def cast_like(b: Builder, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return b.cast(x, like.data_type)


@onnx_op("Clip", traits=OpTrait.ELEMENTWISE)
def clip_by_attributes(b: Builder, x: Value, *, min: float = -math.inf, max: float = math.inf) -> Value:
    return b.clamp(x, -math.inf if min <= -FLOAT_MAX else min, math.inf if max >= FLOAT_MAX else max)


@onnx_op("Clip", since=11, traits=OpTrait.ELEMENTWISE)
def clip(b: Builder, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    require(all(bound.size == 1 for bound in (low, high) if bound), "each bound must be a single number")
    if all(bound.is_constant for bound in (low, high) if bound):
        return b.clamp(x, low.data.item() if low else -math.inf, high.data.item() if high else math.inf)
    x = b.maximum(x, b.reshape(low, ())) if low else x
    return b.minimum(x, b.reshape(high, ())) if high else x


@onnx_op("Where", traits=OpTrait.ELEMENTWISE)
def where(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    return b.select(condition, x, y)


@onnx_op("IsInf", traits=OpTrait.ELEMENTWISE)
def is_inf(b: Builder, x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    tests = [b.less(x, -FLOAT_MAX)] if detect_negative else []
    tests += [b.greater(x, FLOAT_MAX)] if detect_positive else []
    return reduce(b.logical_or, tests) if tests else b.full(x.shape, False, BOOL)


@onnx_op("Relu", traits=OpTrait.ELEMENTWISE, clamp=(0, math.inf))
def relu(b: Builder, x: Value) -> Value:
    return b.relu(x)


@onnx_op("LeakyRelu", traits=OpTrait.ELEMENTWISE)
def leaky_relu(b: Builder, x: Value, *, alpha: float = 0.01) -> Value:
    return b.leaky_relu(x, alpha)


@onnx_op("Elu", traits=OpTrait.ELEMENTWISE)
def elu(b: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    return b.elu(x, alpha)


@onnx_op("Selu", traits=OpTrait.ELEMENTWISE)
def selu(b: Builder, x: Value, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Value:
    return b.linear(b.elu(x, alpha), gamma)


@onnx_op("Celu", traits=OpTrait.ELEMENTWISE)
def celu(b: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    require(alpha, "alpha is 0")
    scaled = b.linear(x, 1 / alpha)
    if alpha > 0:
        return b.linear(b.elu(scaled), alpha)
    return b.add(b.relu(x), b.minimum(b.linear(functions.expm1(b, scaled), alpha), 0.0))


@onnx_op("HardSigmoid", traits=OpTrait.ELEMENTWISE, clamp=(0, 1))
def hard_sigmoid(b: Builder, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return b.hard_sigmoid(x, alpha, beta)


@onnx_op("ThresholdedRelu", traits=OpTrait.ELEMENTWISE)
def thresholded_relu(b: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    return b.select(b.greater(x, alpha), x, 0.0)


@onnx_op("Gelu", "com.microsoft.Gelu", traits=OpTrait.ELEMENTWISE)
def gelu(b: Builder, x: Value, *, approximate: Literal["none", "tanh"] = "none") -> Value:
    return functions.gelu(b, x, by_tanh=approximate == "tanh")


@onnx_op("Swish", "com.microsoft.QuickGelu", traits=OpTrait.ELEMENTWISE)
def swish(b: Builder, x: Value, *, node: Context, alpha: float | None = None) -> Value:
    default = 1.0 if node.operator == "Swish" else 1.702
    return b.mul(x, b.sigmoid(b.linear(x, default if alpha is None else alpha)))
