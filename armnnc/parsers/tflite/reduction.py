"""Reductions and normalisations."""

from armnnc.builder import Builder
from armnnc.network import ReduceOperation, Value
from armnnc.parsers.registry import Ints
from armnnc.parsers.tflite.context import Context, activated, tflite_op

_REDUCTIONS = {
    "MEAN": ReduceOperation.Mean,
    "REDUCE_ALL": ReduceOperation.Min,
    "REDUCE_ANY": ReduceOperation.Max,
    "REDUCE_MAX": ReduceOperation.Max,
    "REDUCE_MIN": ReduceOperation.Min,
    "REDUCE_PROD": ReduceOperation.Prod,
    "SUM": ReduceOperation.Sum,
}


@tflite_op(*_REDUCTIONS)
def reduce(b: Builder, x: Value, axes: Ints, *, node: Context, keep_dims: bool = False) -> Value:
    return b.reduce(x, _REDUCTIONS[node.node.operator], axes if x.rank else (), keep_dims=keep_dims)


@tflite_op("ARG_MAX", "ARG_MIN")
def arg_extreme(b: Builder, x: Value, axis: int, *, node: Context, output_type: int = 0) -> Value:
    return b.arg_extreme(x, axis, largest=node.node.operator == "ARG_MAX", data_type=node.output_type())


@tflite_op("CUMSUM")
def cumsum(b: Builder, x: Value, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return b.scan(x, axis, b.add, 0, exclusive, reverse)


@tflite_op("SOFTMAX")
def softmax(b: Builder, x: Value, *, beta: float = 0.0) -> Value:
    return b.softmax(x, -1, beta)


@tflite_op("LOG_SOFTMAX")
def log_softmax(b: Builder, x: Value) -> Value:
    return b.log_softmax(x)


@tflite_op("L2_NORMALIZATION")
def l2_normalization(b: Builder, x: Value, *, fused_activation_function: int = 0) -> Value:
    return activated(b, b.l2_normalize(x, 1e-12), fused_activation_function)


@tflite_op("LOCAL_RESPONSE_NORMALIZATION")
def local_response(
    b: Builder, x: Value, *, radius: int = 0, bias: float = 0.0, alpha: float = 0.0, beta: float = 0.0
) -> Value:
    return b.local_response(x, radius, radius, bias, alpha, beta)
