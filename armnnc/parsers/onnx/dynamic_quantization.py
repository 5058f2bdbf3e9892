"""Operators that quantise at run time or multiply integers. All are computed in float."""

from collections.abc import Sequence
from typing import Any

from armnnc import network as nn
from armnnc.builder import Builder, products, reductions
from armnnc.builder.emitter import F32, I32
from armnnc.builder.padded import filled, plain
from armnnc.network import DataType, ReduceOperation, Value
from armnnc.parsers.onnx import spatial
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.recurrent import RANKS, recurrent
from armnnc.parsers.onnx.scales import spread
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import Factors, OpTrait, at_least

_IN_FLOAT = (
    "what the source quantises at run time, or multiplies as integers, is computed in float, with dequantised weights. "
    "The float model, with or without --int8, is the better source"
)


@onnx_op(
    "DynamicQuantizeLinear",
    traits=OpTrait.VERBATIM | OpTrait.DYNAMIC | OpTrait.DYNAMIC_QUANTIZER | OpTrait.OPEN_LENGTHS,
    limits="computed in float",
)
def dynamic_quantize_linear(b: Builder, x: Value) -> tuple[Value, Value, Value]:
    def nearest_byte(real: Value) -> Value:
        return b.emit(nn.QuantizeDescriptor(), real, data_type=DataType.QAsymmU8)

    b.draft.note("float_fallback", _IN_FLOAT)
    flat = b.reshape(filled(b, x, 0), [-1])
    low = b.minimum(reductions.reduce(b, flat, ReduceOperation.Min, [0], keep_dims=False), 0.0)
    span = b.sub(b.maximum(reductions.reduce(b, flat, ReduceOperation.Max, [0], keep_dims=False), 0.0), low)
    scale = b.add(b.div(span, 255.0), b.linear(b.sign(span), -1, 1))  # 1 for a tensor of zeros
    zero = nearest_byte(b.neg(b.div(low, scale)))
    return nearest_byte(b.add(b.div(x, scale), b.cast(zero, F32))), scale, zero


def _centred(b: Builder, x: Value, zero: Value | None, axis: int) -> Value:
    b.draft.note("float_fallback", _IN_FLOAT)
    return b.sub(b.cast(x, F32), spread(b, zero, x, axis, 0)) if zero else b.cast(x, F32)


@onnx_op(
    "MatMulInteger",
    traits=OpTrait.VERBATIM | OpTrait.DYNAMIC | OpTrait.INTEGER_PRODUCT | OpTrait.OPEN_LENGTHS,
    limits="computed in float",
    factors=Factors((0, 2), ((1, 3),)),
)
def integer_matmul(b: Builder, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None) -> Value:
    return b.cast(products.matmul(b, _centred(b, x, x_zero, -2), _centred(b, y, y_zero, -1)), I32)


@onnx_op(
    "ConvInteger",
    traits=OpTrait.VERBATIM | OpTrait.DYNAMIC | OpTrait.INTEGER_PRODUCT | OpTrait.OPEN_LENGTHS,
    limits="computed in float",
    ranks=(at_least(3), at_least(3)),
    factors=Factors((0, 2), ((1, 3),)),
)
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
    sums = spatial.conv(b, *operands, group=group, kernel_shape=kernel_shape, **window)
    # Fast convolution algorithms are not exact, so round before the cast truncates. After quantisation at run time,
    # one count is nothing, and a pass has to find the sums.
    return b.cast(
        sums if isinstance(plain(b, x).made_by, nn.QuantizeDescriptor) and not x.quantization else b.round(sums), I32
    )


@onnx_op(
    "com.microsoft.DynamicQuantizeMatMul",
    traits=OpTrait.VERBATIM | OpTrait.DYNAMIC | OpTrait.OPEN_LENGTHS,
    limits="computed in float",
    factors=Factors(weights=((1, 3),)),
)
def dynamic_matmul(
    b: Builder, x: Value, weights: Value, scale: Value, zero: Value | None = None, bias: Value | None = None
) -> Value:
    product = products.matmul(b, x, b.mul(_centred(b, weights, zero, -1), scale))
    return b.add(product, bias) if bias else product


@onnx_op(
    "com.microsoft.MatMulIntegerToFloat",
    traits=OpTrait.VERBATIM | OpTrait.DYNAMIC | OpTrait.INTEGER_PRODUCT | OpTrait.OPEN_LENGTHS,
    limits="computed in float",
    factors=Factors((0, 4), ((1, 5),)),
)
def integer_matmul_to_float(
    b: Builder,
    x: Value,
    y: Value,
    x_scale: Value,
    y_scale: Value,
    x_zero: Value | None = None,
    y_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    product = b.mul(b.cast(integer_matmul(b, x, y, x_zero, y_zero), F32), b.mul(x_scale, y_scale))
    return b.add(product, bias) if bias else product


@onnx_op(
    "com.microsoft.DynamicQuantizeLSTM",
    traits=OpTrait.DYNAMIC | OpTrait.OPEN_LENGTHS,
    limits="computed in float",
    ranks=RANKS,
    factors=Factors(weights=((1, 9), (2, 11))),
)
def dynamic_lstm(
    b: Builder,
    *inputs: Value | None,
    node: Context,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float = 0.0,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
) -> list[Value]:
    """An LSTM whose two weights are transposed and quantised; their scales and zero points come last."""

    def weights(stored: Value, scale: Value, zero: Value) -> Value:
        shape = (stored.shape[0], 1, -1)
        centred = b.sub(b.cast(stored, F32), b.reshape(b.cast(zero, F32), shape))
        return b.transpose(b.mul(centred, b.reshape(scale, shape)), (0, 2, 1))

    b.draft.note("float_fallback", _IN_FLOAT)
    x, from_input, from_hidden, *parameters = filter(None, (*inputs[:3], *inputs[8:]))
    matrices = weights(from_input, *parameters[:2]), weights(from_hidden, *parameters[2:])
    options: dict[str, Any] = {"activations": activations, "direction": direction, "input_forget": input_forget}
    options |= {"activation_alpha": activation_alpha, "activation_beta": activation_beta, "clip": clip}
    return recurrent(
        b, x, *matrices, *inputs[3:8], node=node._replace(node=node.node._replace(operator="LSTM")), **options
    )
