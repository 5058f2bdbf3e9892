"""Reductions and normalisations."""

from armnnc.builder import Builder, functions, reductions
from armnnc.builder.lengths import fixed, lowest
from armnnc.builder.padded import open_axes, sizes_of
from armnnc.network import ReduceOperation, Value
from armnnc.parsers.registry import Ints
from armnnc.parsers.tflite import fixed_point
from armnnc.parsers.tflite.context import Context, activated, tflite_op
from armnnc.parsers.tflite.tensors import quantization_of
from armnnc.parsers.traits import OpTrait, at_least
from armnnc.reference.numbers import FLOAT_MAX

_REDUCTIONS = {
    "MEAN": ReduceOperation.Mean,
    "REDUCE_ALL": ReduceOperation.Min,
    "REDUCE_ANY": ReduceOperation.Max,
    "REDUCE_MAX": ReduceOperation.Max,
    "REDUCE_MIN": ReduceOperation.Min,
    "REDUCE_PROD": ReduceOperation.Prod,
    "SUM": ReduceOperation.Sum,
}
# As a share of the terms' range.
_FLOAT_SUM_ERROR = 2.0**-20


@tflite_op("SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", traits=OpTrait.OPEN_LENGTHS)
@tflite_op("REDUCE_ANY", "REDUCE_ALL", traits=OpTrait.BOOLEANS | OpTrait.OPEN_LENGTHS)
def reduce(b: Builder, x: Value, axes: Ints, *, node: Context, keep_dims: bool = False) -> Value:
    operation, axes = _REDUCTIONS[node.node.operator], axes if x.rank else ()
    given, wanted = quantization_of(node.input(0)), quantization_of(node.output())
    if operation in (ReduceOperation.Mean, ReduceOperation.Sum) and given and wanted and x.size and not open_axes(x):
        peak = given.scale * 256 ** node.output_type().dtype.itemsize
        if wanted.scale < _FLOAT_SUM_ERROR * peak:
            # As for the mean of centred data. TfLite sums whole numbers, and float32 can do that exactly too.
            total = reductions.reduce(
                b, functions.whole_steps(b, x, given.scale), ReduceOperation.Sum, axes, keep_dims=keep_dims
            )
            terms = x.size // total.size
            return b.linear(total, given.scale / terms if operation is ReduceOperation.Mean else given.scale)
    result = reductions.reduce(b, x, operation, axes, keep_dims=keep_dims)
    may_be_empty = any(lowest(sizes_of(x)[axis]) < 1 for axis in axes)
    if operation in (ReduceOperation.Max, ReduceOperation.Min) and may_be_empty and x.data_type.is_float:
        return b.clamp(result, -FLOAT_MAX, FLOAT_MAX)  # where TfLite starts from
    if operation is ReduceOperation.Prod and given and wanted and x.size > result.size > 0:
        for size in sizes_of(x):
            fixed(size, "multiplies integers along an axis")
        return b.reshape(fixed_point.stepwise_product(b, x, axes, given.scale, wanted.scale), result.shape)
    return result


@tflite_op("ARG_MAX", traits=OpTrait.FINDS_LARGEST | OpTrait.OPEN_LENGTHS)
@tflite_op("ARG_MIN", traits=OpTrait.FINDS_SMALLEST | OpTrait.OPEN_LENGTHS)
def arg_extreme(b: Builder, x: Value, axis: int, *, node: Context, output_type: int = 0) -> Value:
    return reductions.arg_extreme(b, x, axis, largest=node.node.operator == "ARG_MAX", data_type=node.output_type())


@tflite_op("CUMSUM", traits=OpTrait.OPEN_LENGTHS)
def cumsum(b: Builder, x: Value, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return reductions.scan(b, x, axis, b.add, 0, exclusive, reverse)


@tflite_op("SOFTMAX", traits=OpTrait.TABULATED | OpTrait.OPEN_LENGTHS)
def softmax(b: Builder, x: Value, *, node: Context, beta: float = 0.0) -> Value:
    shares, wanted = reductions.softmax(b, x, -1, beta), quantization_of(node.output())
    if node.output().type_name != "UINT8" or not (wanted and wanted.offset):
        return shares
    b.draft.note(
        "warning", f"{b.origin.location} has a zero point on its output, which TfLite ignores, and so does the file"
    )
    return b.linear(shares, 1, -wanted.offset * wanted.scale)


@tflite_op("LOG_SOFTMAX", traits=OpTrait.TABULATED | OpTrait.OPEN_LENGTHS)
def log_softmax(b: Builder, x: Value) -> Value:
    return reductions.log_softmax(b, x)


@tflite_op("L2_NORMALIZATION", traits=OpTrait.OPEN_LENGTHS, ranks=(at_least(1),))
def l2_normalization(b: Builder, x: Value, *, fused_activation_function: int = 0) -> Value:
    return activated(b, reductions.l2_normalize(b, x, 1e-12), fused_activation_function)


@tflite_op("LOCAL_RESPONSE_NORMALIZATION", traits=OpTrait.OPEN_LENGTHS, ranks=(4,))
def local_response(
    b: Builder, x: Value, *, radius: int = 0, bias: float = 0.0, alpha: float = 0.0, beta: float = 0.0
) -> Value:
    return reductions.local_response(b, x, radius, radius, bias, alpha, beta)
