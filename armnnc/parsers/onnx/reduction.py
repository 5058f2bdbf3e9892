"""Reductions, running sums and the softmax family."""

from collections.abc import Callable
from math import prod

from armnnc.builder import Builder, gathering, reductions
from armnnc.builder.emitter import F32, I64
from armnnc.builder.lengths import any_open, larger, lowest
from armnnc.builder.padded import as_sizes, scalar, sizes_of
from armnnc.network import ReduceOperation, Value
from armnnc.network.shapes import normalize_axes, normalize_axis
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.operands import length_along, size_along
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait
from armnnc.reference.numbers import FLOAT_MAX


def _log_sum_exp(b: Builder, x: Value, axes: Ints) -> Value:
    """The peak is kept finite, so that a row which is masked whole gives minus infinity and not NaN."""
    peak = b.clamp(reductions.reduce(b, x, ReduceOperation.Max, axes), -FLOAT_MAX, FLOAT_MAX)
    return b.add(b.log(reductions.sum_over(b, b.exp(b.sub(x, peak)), axes)), peak)


def _mean(b: Builder, x: Value, axes: Ints) -> Value:
    """ONNX Runtime gives 0 for no elements, as in a cache that is still empty."""
    sizes = [sizes_of(x)[axis] for axis in axes]
    if not (x.data_type.is_float and any_open(sizes) and min(map(lowest, sizes)) < 1):
        return reductions.mean(b, x, axes)
    result = reductions.sum_over(b, x, axes)
    for size in sizes:
        result = b.div(result, scalar(b, larger(b, size, 1), x.data_type))
    return result


_REDUCTIONS: dict[str, Callable[[Builder, Value, Ints], Value]] = {
    "ReduceL1": lambda b, x, axes: reductions.sum_over(b, b.abs(x), axes),
    "ReduceL2": lambda b, x, axes: b.sqrt(reductions.sum_over(b, b.square(x), axes)),
    "ReduceLogSum": lambda b, x, axes: b.log(reductions.sum_over(b, x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": lambda b, x, axes: reductions.reduce(b, x, ReduceOperation.Max, axes),
    "ReduceMean": _mean,
    "ReduceMin": lambda b, x, axes: reductions.reduce(b, x, ReduceOperation.Min, axes),
    "ReduceProd": lambda b, x, axes: reductions.reduce(b, x, ReduceOperation.Prod, axes),
    "ReduceSum": reductions.sum_over,
    "ReduceSumSquare": lambda b, x, axes: reductions.sum_over(b, b.square(x), axes),
}


def _hardmax(b: Builder, x: Value, axis: int) -> Value:
    return gathering.one_hot(
        b, reductions.arg_extreme(b, x, axis, largest=True), size_along(x, axis), axis, b.constant(1.0), b.constant(0.0)
    )


_SOFTMAXES: dict[str, Callable[[Builder, Value, int], Value]] = {
    "Hardmax": _hardmax,
    "LogSoftmax": reductions.log_softmax,
    "Softmax": reductions.softmax,
}


@onnx_op(*_REDUCTIONS, traits=OpTrait.OPEN_LENGTHS)
def reduce(
    b: Builder,
    x: Value,
    given_axes: Ints = (),
    *,
    node: Context,
    axes: Ints = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    """The axes are an attribute up to opset 17 (12 for ReduceSum), and an input after that."""
    listed = normalize_axes(given_axes or axes or (() if noop_with_empty_axes else range(x.rank)), x.rank)
    result = _REDUCTIONS[node.operator](b, x, listed)
    return (
        result if keepdims else b.reshape(result, [size for axis, size in enumerate(sizes_of(x)) if axis not in listed])
    )


@onnx_op("ArgMax", traits=OpTrait.FINDS_LARGEST | OpTrait.OPEN_LENGTHS)
@onnx_op("ArgMin", traits=OpTrait.FINDS_SMALLEST | OpTrait.OPEN_LENGTHS)
def arg_extreme(
    b: Builder, x: Value, *, node: Context, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Value:
    searched = b.reverse(x, [axis]) if select_last_index else x
    found = reductions.arg_extreme(
        b, searched, axis, largest=node.operator == "ArgMax", data_type=I64, keep_dims=bool(keepdims)
    )
    return b.sub(as_sizes(b, length_along(x, axis) - 1, I64), found) if select_last_index else found


@onnx_op("CumSum", "CumProd", traits=OpTrait.OPEN_LENGTHS)
def accumulate(b: Builder, x: Value, axis: int, *, node: Context, exclusive: int = 0, reverse: int = 0) -> Value:
    combine, start = (b.add, 0) if node.operator == "CumSum" else (b.mul, 1)
    return reductions.scan(b, x, axis, combine, start, bool(exclusive), bool(reverse))


@onnx_op(*_SOFTMAXES, traits=OpTrait.OPEN_LENGTHS)
def softmax_over_flattened(b: Builder, x: Value, *, node: Context, axis: int = 1) -> Value:
    axis = normalize_axis(axis, x.rank)
    rows = x if axis == x.rank - 1 else b.reshape(x, (prod(sizes_of(x)[:axis]), -1))
    return b.reshape(softmax(b, rows, node=node), sizes_of(x))


@onnx_op(*_SOFTMAXES, traits=OpTrait.OPEN_LENGTHS, since=13)
def softmax(b: Builder, x: Value, *, node: Context, axis: int = -1) -> Value:
    return _SOFTMAXES[node.operator](b, b.cast(x, F32), axis)
