"""Quantisation in its three styles: QDQ pairs, QLinear operators, and quantisation at run time.

The first two are lowered to float layers between Dequantize and Quantize, which a pass makes quantised layers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.emitter import F16, F32, I32
from armnnc.errors import UnsupportedModelError
from armnnc.network import DataType, PoolingAlgorithm, Quantization, ReduceOperation, Value
from armnnc.network.shapes import normalize_axis, with_size
from armnnc.parsers.onnx import matrices, spatial
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.reader import DATA_TYPES, carrier_type, type_name
from armnnc.parsers.registry import Ints

_RANGES = {
    "uint8": (0, 255),
    "int8": (-128, 127),
    "uint16": (0, 65535),
    "int16": (-32768, 32767),
    "uint4": (0, 15),
    "int4": (-8, 7),
}
_TYPE_CODES = {data_type: code for code, data_type in DATA_TYPES.items()}
_IN_FLOAT = "what the source quantises at run time, or multiplies as integers, is computed in float"


def _steps(x: Value, scale: Value, zero: Value | None, axis: int) -> Quantization | None:
    """The parameters as Arm NN can state them, if it can."""
    if not (scale.is_constant and scale.rank <= 1 and (zero is None or zero.is_constant)):
        return None
    zeros = zero.data.ravel() if zero else np.zeros(1)
    if not (np.isfinite(scale.data).all() and scale.data.min() > 0 and (zeros == zeros[0]).all()):
        return None
    if scale.size == 1:
        return Quantization.per_tensor(scale.data.item(), zeros[0])
    if not x.is_constant or scale.size != x.shape[axis]:
        return None
    return Quantization(Quantization.per_axis(scale.data, 0).scales, int(zeros[0]), normalize_axis(axis, x.rank))


def _spread(b: Builder, parameter: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or zero point as a float that broadcasts against `x`."""
    parameter = b.cast(parameter, F32)
    if parameter.size == 1:
        return b.reshape(parameter, ())
    if block_size:
        return b.take(parameter, np.arange(x.shape[axis]) // block_size, axis)
    return (
        b.reshape(parameter, with_size((1,) * x.rank, normalize_axis(axis, x.rank), -1))
        if parameter.rank == 1
        else parameter
    )


def _real(b: Builder, x: Value, scale: Value, zero: Value | None, axis: int = 1, block_size: int = 0) -> Value:
    storable = x.data_type.is_quantized or (x.data_type is I32 and x.is_constant)
    steps = _steps(x, scale, zero, axis) if storable and not block_size else None
    if steps and steps.axis is not None and steps.offset:
        # Arm NN has no offset beside per-axis scales; uint8 round 128 is the same as symmetric int8.
        centred = x.data.astype(np.int64) - steps.offset
        fits = centred.min() >= -128 and centred.max() <= 127
        x, zero, steps = (
            (b.constant(centred, DataType.QAsymmS8), None, Quantization(steps.scales, 0, steps.axis))
            if fits
            else (x, zero, None)
        )
    if steps:
        return b.dequantize(b.restate(x, steps))
    counted = b.sub(b.cast(x, F32), _spread(b, zero, x, axis, block_size)) if zero else b.cast(x, F32)
    return b.mul(counted, _spread(b, scale, x, axis, block_size))


def _stored(
    b: Builder, x: Value, scale: Value, zero: Value | None, code: int, axis: int = 1, block_size: int = 0
) -> Value:
    if (limits := _RANGES.get(type_name(code))) is None:
        raise UnsupportedModelError(f"Arm NN cannot quantise to {type_name(code)}")
    x, data_type = b.cast(x, F32), carrier_type(code)
    steps = _steps(x, scale, zero, axis) if code in DATA_TYPES and not block_size else None
    if steps and not x.is_constant:
        return b.quantize(x, data_type, steps)
    counted = b.round(b.div(x, _spread(b, scale, x, axis, block_size)))
    return b.cast(
        b.clamp(b.add(counted, _spread(b, zero, x, axis, block_size)) if zero else counted, *limits), data_type
    )


def _like_zero(b: Builder, x: Value, scale: Value, zero: Value | None, otherwise: Value) -> Value:
    return _stored(b, x, scale, zero, _TYPE_CODES[(zero or otherwise).data_type])


@onnx_op("DequantizeLinear", "com.microsoft.DequantizeLinear", verbatim=True)
def dequantize_linear(
    b: Builder,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    is_half = (carrier_type(output_dtype) if output_dtype else scale.data_type) is F16
    return b.cast(_real(b, x, scale, zero, axis, block_size), F16 if is_half else F32)


@onnx_op("QuantizeLinear", "com.microsoft.QuantizeLinear", verbatim=True, limits="to integers")
def quantize_linear(
    b: Builder,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    node: Context,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    code = node.model.carried.get(zero, _TYPE_CODES[zero.data_type]) if zero else output_dtype or TensorProto.UINT8
    return _stored(b, x, scale, zero, code, axis, block_size)


@onnx_op("QLinearConv", "com.microsoft.QLinearConv", verbatim=True)
def quantized_conv(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weights: Value,
    weight_scale: Value,
    weight_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    operands = _real(b, x, x_scale, x_zero), _real(b, weights, weight_scale, weight_zero, 0)
    bias = bias and _real(b, bias, b.mul(x_scale, weight_scale), None, 0)
    window: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    return _like_zero(
        b, spatial.conv(b, *operands, bias, group=group, kernel_shape=kernel_shape, **window), scale, zero, x
    )


@onnx_op("QLinearMatMul", verbatim=True)
def quantized_matmul(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    y: Value,
    y_scale: Value,
    y_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    return _like_zero(b, b.matmul(_real(b, x, x_scale, x_zero, -2), _real(b, y, y_scale, y_zero, -1)), scale, zero, x)


@onnx_op("com.microsoft.QGemm", verbatim=True)
def quantized_gemm(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    y: Value,
    y_scale: Value,
    y_zero: Value,
    bias: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    operands = _real(b, x, x_scale, x_zero), _real(b, y, y_scale, y_zero, 0 if transB else 1)
    bias = bias and _real(b, bias, b.mul(x_scale, y_scale), None, -1)
    result = b.mul(matrices.gemm(b, *operands, bias, transA=transA, transB=transB), alpha)
    return _like_zero(b, result, scale, zero, x) if scale else result


@onnx_op("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul", verbatim=True)
def quantized_binary(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    y: Value,
    y_scale: Value,
    y_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    node: Context,
) -> Value:
    combine = b.add if node.operator.endswith("Add") else b.mul
    return _like_zero(b, combine(_real(b, x, x_scale, x_zero), _real(b, y, y_scale, y_zero)), scale, zero, x)


@onnx_op("com.microsoft.QLinearConcat", verbatim=True)
def quantized_concat(b: Builder, scale: Value, zero: Value, *triples: Value, axis: int) -> Value:
    parts = [_real(b, *triples[start : start + 3]) for start in range(0, len(triples), 3)]  # type: ignore[arg-type]
    return _like_zero(b, b.concat(parts, axis), scale, zero, zero)


@onnx_op("com.microsoft.QLinearWhere", verbatim=True)
def quantized_where(
    b: Builder,
    condition: Value,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    y: Value,
    y_scale: Value,
    y_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    return _like_zero(
        b, b.select(condition, _real(b, x, x_scale, x_zero), _real(b, y, y_scale, y_zero)), scale, zero, x
    )


@onnx_op(
    *(f"com.microsoft.QLinear{name}" for name in ("Sigmoid", "LeakyRelu", "Softmax", "GlobalAveragePool")),
    verbatim=True,
)
def quantized_unary(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    node: Context,
    alpha: float = 0.01,
    axis: int = -1,
    channels_last: int = 0,
    opset: int = 13,
) -> Value:
    rows = x.shape if opset >= 13 else (*x.shape[:axis], -1)
    functions: dict[str, Callable[[Value], Value]] = {
        "Sigmoid": b.sigmoid,
        "LeakyRelu": lambda real: b.leaky_relu(real, alpha),
        "Softmax": lambda real: b.reshape(b.softmax(b.reshape(real, rows), axis if opset >= 13 else -1), x.shape),
        "GlobalAveragePool": lambda real: b.mean(real, range(1, x.rank - 1) if channels_last else range(2, x.rank)),
    }
    return _like_zero(b, functions[node.operator.partition("QLinear")[2]](_real(b, x, x_scale, x_zero)), scale, zero, x)


@onnx_op("com.microsoft.QLinearAveragePool", verbatim=True)
def quantized_average_pool(
    b: Builder,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    real = _real(b, x, x_scale, x_zero)
    image = real if channels_last else b.channels_last(real)
    window = spatial.window_of(b.channels_first(image), kernel_shape, auto_pad, pads, strides, ())
    pooled = b.pool(
        image,
        PoolingAlgorithm.Average,
        kernel_shape,
        window,
        count_pads=bool(count_include_pad),
        round_up=bool(ceil_mode),
    )
    return _like_zero(b, pooled if channels_last else b.channels_first(pooled), scale, zero, x)


@onnx_op("DynamicQuantizeLinear", verbatim=True, limits="computed in float")
def dynamic_quantize_linear(b: Builder, x: Value) -> tuple[Value, Value, Value]:
    def nearest_byte(real: Value) -> Value:
        return b.emit(nn.QuantizeDescriptor(), real, data_type=DataType.QAsymmU8)

    b.draft.note("float_fallback", _IN_FLOAT)
    flat = b.reshape(x, [-1])
    low = b.minimum(b.reduce(flat, ReduceOperation.Min, [0], keep_dims=False), 0.0)
    span = b.sub(b.maximum(b.reduce(flat, ReduceOperation.Max, [0], keep_dims=False), 0.0), low)
    scale = b.add(b.div(span, 255.0), b.linear(b.sign(span), -1, 1))  # 1 for a tensor of zeros
    zero = nearest_byte(b.neg(b.div(low, scale)))
    return nearest_byte(b.add(b.div(x, scale), b.cast(zero, F32))), scale, zero


def _centred(b: Builder, x: Value, zero: Value | None, axis: int) -> Value:
    b.draft.note("float_fallback", _IN_FLOAT)
    return b.sub(b.cast(x, F32), _spread(b, zero, x, axis, 0)) if zero else b.cast(x, F32)


@onnx_op("MatMulInteger", verbatim=True, limits="computed in float")
def integer_matmul(b: Builder, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None) -> Value:
    return b.cast(b.matmul(_centred(b, x, x_zero, -2), _centred(b, y, y_zero, -1)), I32)


@onnx_op("ConvInteger", verbatim=True, limits="computed in float")
def integer_conv(
    b: Builder,
    x: Value,
    weights: Value,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    operands = _centred(b, x, x_zero, 1), _centred(b, weights, weight_zero, 0)
    window: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    # Fast convolution algorithms are not exact, so round before the cast truncates.
    return b.cast(b.round(spatial.conv(b, *operands, group=group, kernel_shape=kernel_shape, **window)), I32)
