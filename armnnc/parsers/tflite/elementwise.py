"""Arithmetic, logic, activations and conversions."""

import math
from collections.abc import Callable

import numpy as np

from armnnc.builder import Builder, functions
from armnnc.builder.emitter import F32, I32
from armnnc.builder.remainders import remainder
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.doubles import as_double, as_single
from armnnc.parsers.tflite import fixed_point
from armnnc.parsers.tflite.context import Context, fused, tflite_op
from armnnc.parsers.tflite.tensors import quantization_of, stated_quantization
from armnnc.parsers.traits import OpTrait

_UNARY: dict[str, Callable[[Builder, Value], Value]] = {
    "ABS": Builder.abs,
    "CEIL": Builder.ceil,
    "COS": functions.cos,
    "ELU": Builder.elu,
    "FLOOR": Builder.floor,
    "ROUND": Builder.round,
    "SIGN": Builder.sign,
    "SIN": Builder.sin,
    "SQRT": Builder.sqrt,
    "SQUARE": Builder.square,
}
_TABULATED: dict[str, Callable[[Builder, Value], Value]] = {
    "EXP": Builder.exp,
    "HARD_SWISH": Builder.hard_swish,
    "LOG": Builder.log,
    "LOGISTIC": Builder.sigmoid,
    "RSQRT": Builder.rsqrt,
    "TANH": Builder.tanh,
}
_BINARY: dict[str, Callable[[Builder, Value, Value], Value]] = {
    "ATAN2": functions.atan2,
    "POW": functions.power,
    "SQUARED_DIFFERENCE": Builder.squared_difference,
}
_COMPARISONS: dict[str, Callable[[Builder, Value, Value], Value]] = {
    "EQUAL": Builder.equal,
    "GREATER": Builder.greater,
    "GREATER_EQUAL": Builder.greater_equal,
    "LESS": Builder.less,
    "LESS_EQUAL": Builder.less_equal,
    "NOT_EQUAL": Builder.not_equal,
}
_ARITHMETIC = {"ADD": Builder.add, "DIV": Builder.div, "MUL": Builder.mul, "SUB": Builder.sub}


@tflite_op(*_UNARY, traits=OpTrait.ELEMENTWISE)
def unary(b: Builder, x: Value, *, node: Context) -> Value:
    return _UNARY[node.node.operator](b, x)


@tflite_op(*_TABULATED, traits=OpTrait.TABULATED | OpTrait.ELEMENTWISE)
def tabulated(b: Builder, x: Value, *, node: Context) -> Value:
    if node.node.operator == "LOG" and quantization_of(node.output()):
        x = b.maximum(x, 1e-37)  # TfLite's table gives the lowest value, where a NaN would abort Arm NN
    return _TABULATED[node.node.operator](b, x)


@tflite_op(*_BINARY, traits=OpTrait.ELEMENTWISE)
def binary(b: Builder, x: Value, y: Value, *, node: Context) -> Value:
    return _BINARY[node.node.operator](b, x, y)


@tflite_op(*_COMPARISONS, traits=OpTrait.ELEMENTWISE | OpTrait.COMPARES | OpTrait.BOOLEANS)
def compare(b: Builder, x: Value, y: Value, *, node: Context) -> Value:
    return _COMPARISONS[node.node.operator](b, *fixed_point.as_compared(b, [x, y], [node.input(0), node.input(1)]))


@tflite_op("PRELU", traits=OpTrait.ELEMENTWISE)
def prelu(b: Builder, x: Value, slopes: Value, *, node: Context) -> Value:
    return b.prelu(x, fixed_point.slopes_as_read(b, slopes, node.input(1)))


@tflite_op("LOGICAL_AND", "LOGICAL_OR", traits=OpTrait.ELEMENTWISE | OpTrait.BOOLEANS)
def logical(b: Builder, x: Value, y: Value, *, node: Context) -> Value:
    return b.logical_and(x, y) if node.node.operator == "LOGICAL_AND" else b.logical_or(x, y)


@tflite_op("LOGICAL_NOT", traits=OpTrait.ELEMENTWISE | OpTrait.BOOLEANS)
def logical_not(b: Builder, x: Value) -> Value:
    return b.logical_not(x)


@tflite_op("ZEROS_LIKE", traits=OpTrait.ELEMENTWISE | OpTrait.BOOLEANS)
def zeros_like(b: Builder, x: Value) -> Value:
    return b.full(x.shape, 0, x.data_type)


@tflite_op("RELU", traits=OpTrait.ELEMENTWISE, clamp=(0, math.inf))
@tflite_op("RELU6", traits=OpTrait.ELEMENTWISE, clamp=(0, 6))
@tflite_op("RELU_0_TO_1", traits=OpTrait.ELEMENTWISE, clamp=(0, 1))
@tflite_op("RELU_N1_TO_1", traits=OpTrait.ELEMENTWISE, clamp=(-1, 1))
def relu(b: Builder, x: Value, *, node: Context) -> Value:
    return b.clamp(x, *node.node.properties.clamp)


@tflite_op("NEG", traits=OpTrait.ON_INTEGERS | OpTrait.ELEMENTWISE)
def negate(b: Builder, x: Value) -> Value:
    return b.neg(x)


@tflite_op("FLOOR_DIV", "FLOOR_MOD", traits=OpTrait.ON_INTEGERS | OpTrait.ELEMENTWISE)
def floor_division(b: Builder, x: Value, y: Value, *, node: Context) -> Value:
    return b.floor_div(x, y) if node.node.operator == "FLOOR_DIV" else remainder(b, x, y, floors=True)


@tflite_op("MAXIMUM", "MINIMUM", traits=OpTrait.ONE_SCALE | OpTrait.ELEMENTWISE)
def extreme(b: Builder, x: Value, y: Value, *, node: Context) -> Value:
    return b.maximum(x, y) if node.node.operator == "MAXIMUM" else b.minimum(x, y)


@tflite_op("ADD", "SUB", "DIV", traits=OpTrait.ELEMENTWISE)
@tflite_op("MUL", traits=OpTrait.ELEMENTWISE | OpTrait.RESCALES_PRODUCT)
def arithmetic(
    b: Builder, x: Value, y: Value, *, node: Context, fused_activation_function: int = 0, pot_scale_int16: bool = True
) -> Value:
    return fused(b, _ARITHMETIC[node.node.operator](b, x, y), fused_activation_function)


@tflite_op("QUANTIZE", "DEQUANTIZE", traits=OpTrait.ELEMENTWISE)
def convert(b: Builder, x: Value, *, node: Context) -> Value:
    """The driver dequantises inputs and quantises results. Only here may an int32 input have a scale too."""
    if x.data_type is I32 and (stated := stated_quantization(node.input(0))):
        return b.linear(b.sub(b.cast(x, F32), stated.offset), stated.scale)
    given, wanted = quantization_of(node.input(0)), stated_quantization(node.output())
    if given and wanted and node.output().type_name == "INT32":
        counts = functions.whole_steps(b, x, given.scale)
        return b.add(_rounded_product(b, counts, given.scale / wanted.scale), wanted.offset)
    return x


def _rounded_product(b: Builder, counts: Value, factor: float) -> Value:
    """16-bit counts times TfLite's 31-bit factor, as int32. Float32 is too coarse, so it goes in three parts."""
    bits, exponent = fixed_point.multiplier(factor)
    fraction, whole = math.modf(math.ldexp(bits, exponent - 31))
    coarse = math.floor(fraction * 256) / 256
    exact = b.linear(counts, coarse)
    rest = b.add(b.sub(exact, b.floor(exact)), b.linear(counts, fraction - coarse, 0.5))
    return b.add(b.mul(b.cast(counts, I32), int(whole)), b.cast(b.add(b.floor(exact), b.floor(rest)), I32))


@tflite_op("ADD_N", traits=OpTrait.ELEMENTWISE)
def add_n(b: Builder, *terms: Value) -> Value:
    require(terms, "it has no inputs")
    return b.total(list(terms))


@tflite_op("LEAKY_RELU", traits=OpTrait.ELEMENTWISE)
def leaky_relu(b: Builder, x: Value, *, alpha: float = 0.0) -> Value:
    return b.leaky_relu(x, alpha)


@tflite_op("GELU", traits=OpTrait.TABULATED | OpTrait.ELEMENTWISE)
def gelu(b: Builder, x: Value, *, approximate: bool = False) -> Value:
    return functions.gelu(b, x, by_tanh=approximate)


@tflite_op("CAST", traits=OpTrait.STORED | OpTrait.ELEMENTWISE)
def cast(b: Builder, x: Value, *, node: Context, in_data_type: int = 0, out_data_type: int = 0) -> Value:
    result = b.cast(x, node.output_type())
    return as_double(b, result) if node.output().type_name == "FLOAT64" else as_single(b, result, x)


@tflite_op("DENSIFY", traits=OpTrait.STORED)
def densify(b: Builder, x: Value) -> Value:
    return x  # the reader makes sparse constants dense


@tflite_op("FAKE_QUANT", traits=OpTrait.ELEMENTWISE)
def fake_quant(b: Builder, x: Value, *, min: float, max: float, num_bits: int, narrow_range: bool = False) -> Value:
    require(2 <= num_bits <= 16, f"num_bits is {num_bits}, not 2 to 16")
    require(-math.inf < min < max < math.inf, f"the range from {min} to {max} is impossible")
    low, high = int(narrow_range), 2**num_bits - 1
    scale = (max - min) / (high - low)
    zero = int(np.clip(low - min / scale + 0.5, low, high))
    start = (low - zero) * scale
    clamped = b.clamp(b.cast(x, F32), start, (high - zero) * scale)
    return b.linear(b.floor(b.linear(b.sub(clamped, start), 1 / scale, 0.5)), scale, start)


@tflite_op("SELECT", traits=OpTrait.ONE_SCALE | OpTrait.BOOLEANS | OpTrait.OPEN_LENGTHS)
def select(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    """A condition of rank 1 runs along the first axis."""
    if condition.rank == 1 and x.rank > 1:
        condition = b.reshape(condition, (-1,) + (1,) * (x.rank - 1))
    return b.select(condition, x, y)


@tflite_op("SELECT_V2", traits=OpTrait.ONE_SCALE | OpTrait.ELEMENTWISE | OpTrait.BOOLEANS)
def select_v2(b: Builder, condition: Value, x: Value, y: Value, *, node: Context) -> Value:
    """Among single elements, TfLite leaves the result the shape that the model states."""
    result, stated = b.select(condition, x, y), node.output().shape
    return b.reshape(result, stated) if result.size == math.prod(stated) == 1 else result
