"""QDQ pairs and QLinear operators: float layers between Dequantize and Quantize, which a pass makes quantised."""

from collections.abc import Callable
from typing import Any

from onnx import TensorProto

from armnnc.builder import Builder, pooling, products, reductions
from armnnc.builder.emitter import F16, F32
from armnnc.builder.padded import sizes_of
from armnnc.network import PoolingAlgorithm, Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx import matrices, spatial
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.reader import carrier_type
from armnnc.parsers.onnx.scales import TYPE_CODES, real_values, stored_like, stored_values
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import ANY, Factors, OpTrait, at_least

_QLINEAR = OpTrait.VERBATIM | OpTrait.DEQUANTIZES | OpTrait.QUANTIZES
_FACTORS = Factors((0, 2), ((3, 5),))


@onnx_op(
    "DequantizeLinear",
    "com.microsoft.DequantizeLinear",
    traits=OpTrait.VERBATIM | OpTrait.DEQUANTIZES | OpTrait.OPEN_LENGTHS,
)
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
    return b.cast(real_values(b, x, scale, zero, axis, block_size), F16 if is_half else F32)


@onnx_op(
    "QuantizeLinear",
    "com.microsoft.QuantizeLinear",
    traits=OpTrait.VERBATIM | OpTrait.QUANTIZES | OpTrait.OPEN_LENGTHS,
    limits="to integers",
)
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
    code = node.model.carried.get(zero, TYPE_CODES[zero.data_type]) if zero else output_dtype or TensorProto.UINT8
    return stored_values(b, x, scale, zero, code, axis, block_size)


@onnx_op(
    "QLinearConv",
    "com.microsoft.QLinearConv",
    traits=_QLINEAR | OpTrait.OPEN_LENGTHS,
    ranks=(at_least(3), ANY, ANY, at_least(3)),
    factors=_FACTORS,
)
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
    channels_last: int = 0,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    image = real_values(b, x, x_scale, x_zero)
    operands = (
        b.channels_first(image) if channels_last else image,
        real_values(b, weights, weight_scale, weight_zero, 0),
    )
    bias = bias and real_values(b, bias, b.mul(x_scale, weight_scale), None, 0)
    window: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    result = spatial.conv(b, *operands, bias, group=group, kernel_shape=kernel_shape, **window)
    return stored_like(b, b.channels_last(result) if channels_last else result, scale, zero, x)


@onnx_op("QLinearMatMul", traits=_QLINEAR | OpTrait.OPEN_LENGTHS, factors=_FACTORS)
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
    return stored_like(
        b,
        products.matmul(b, real_values(b, x, x_scale, x_zero, -2), real_values(b, y, y_scale, y_zero, -1)),
        scale,
        zero,
        x,
    )


@onnx_op("com.microsoft.QGemm", traits=_QLINEAR | OpTrait.OPEN_LENGTHS, factors=_FACTORS)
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
    operands = real_values(b, x, x_scale, x_zero), real_values(b, y, y_scale, y_zero, 0 if transB else 1)
    bias = bias and real_values(b, bias, b.mul(x_scale, y_scale), None, -1)
    result = b.mul(matrices.gemm(b, *operands, bias, transA=transA, transB=transB), alpha)
    return stored_like(b, result, scale, zero, x) if scale else result


@onnx_op("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul", traits=_QLINEAR | OpTrait.OPEN_LENGTHS)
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
    return stored_like(
        b, combine(real_values(b, x, x_scale, x_zero), real_values(b, y, y_scale, y_zero)), scale, zero, x
    )


@onnx_op("com.microsoft.QLinearConcat", traits=_QLINEAR | OpTrait.OPEN_LENGTHS)
def quantized_concat(b: Builder, scale: Value, zero: Value, *triples: Value, axis: int) -> Value:
    require(triples and len(triples) % 3 == 0, "each part needs a tensor, a scale and a zero point")
    parts = [real_values(b, *triple) for triple in zip(triples[::3], triples[1::3], triples[2::3])]
    return stored_like(b, b.concat(parts, axis), scale, zero, zero)


@onnx_op("com.microsoft.QLinearWhere", traits=_QLINEAR | OpTrait.OPEN_LENGTHS)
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
    return stored_like(
        b, b.select(condition, real_values(b, x, x_scale, x_zero), real_values(b, y, y_scale, y_zero)), scale, zero, x
    )


@onnx_op(
    *(f"com.microsoft.QLinear{name}" for name in ("Sigmoid", "LeakyRelu", "GlobalAveragePool")),
    traits=_QLINEAR | OpTrait.OPEN_LENGTHS,
)
@onnx_op("com.microsoft.QLinearSoftmax", traits=_QLINEAR | OpTrait.TABULATED | OpTrait.OPEN_LENGTHS)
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
    rows = sizes_of(x) if opset >= 13 else (*sizes_of(x)[:axis], -1)
    functions: dict[str, Callable[[Value], Value]] = {
        "Sigmoid": b.sigmoid,
        "LeakyRelu": lambda real: b.leaky_relu(real, alpha),
        "Softmax": lambda real: b.reshape(
            reductions.softmax(b, b.reshape(real, rows), axis if opset >= 13 else -1), sizes_of(x)
        ),
        "GlobalAveragePool": lambda real: reductions.mean(
            b, real, range(1, x.rank - 1) if channels_last else range(2, x.rank)
        ),
    }
    return stored_like(
        b, functions[node.operator.partition("QLinear")[2]](real_values(b, x, x_scale, x_zero)), scale, zero, x
    )


@onnx_op("com.microsoft.QLinearAveragePool", traits=_QLINEAR | OpTrait.OPEN_LENGTHS)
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
    real = real_values(b, x, x_scale, x_zero)
    image = real if channels_last else b.channels_last(real)
    window = spatial.window_of(b.channels_first(image), kernel_shape, auto_pad, pads, strides, ())
    pooled = pooling.pool(
        b,
        image,
        PoolingAlgorithm.Average,
        kernel_shape,
        window,
        count_pads=bool(count_include_pad),
        round_up=bool(ceil_mode),
    )
    return stored_like(b, pooled if channels_last else b.channels_first(pooled), scale, zero, x)
