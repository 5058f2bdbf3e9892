"""Operators that read or write at positions held by a tensor."""

from collections.abc import Callable

import numpy as np

from armnnc.builder import Builder
from armnnc.builder.emitter import I32, I64
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_TOP_K
from armnnc.network import Value
from armnnc.network.shapes import normalize_axis
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.registry import known


def _combination(b: Builder, reduction: str) -> Callable[[Value, Value], Value] | None:
    combinations = {"none": None, "add": b.add, "mul": b.mul, "max": b.maximum, "min": b.minimum}
    if reduction not in combinations:
        raise UnsupportedModelError(f"the reduction {reduction!r} is not supported")
    return combinations[reduction]


@onnx_op("Gather", stored=True)
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return b.gather(x, indices if indices.is_constant else b.wrapped(indices, x.shape[axis]), axis)


@onnx_op("GatherElements", stored=True)
def gather_elements(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return b.gather_elements(x, b.wrapped(indices, x.shape[axis]), axis)


@onnx_op("GatherND", stored=True)
def gather_nd(b: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    sizes = np.array(x.shape[batch_dims : batch_dims + indices.shape[-1]])
    return b.gather_nd(x, b.wrapped(indices, sizes), batch_dims)


@onnx_op("ScatterND", limits="constant indices, unless the target is 24.05")
def scatter_nd(b: Builder, x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    wrapped = b.wrapped(indices, np.array(x.shape[: indices.shape[-1]]))
    return b.scatter_nd(x, wrapped, updates, _combination(b, reduction))


@onnx_op("ScatterElements", "Scatter", limits="constant indices")
def scatter_elements(
    b: Builder, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    places = known(b.element_positions(x, b.wrapped(indices, x.shape[axis]), normalize_axis(axis, x.rank)), "indices")
    flat = b.scatter_rows(b.reshape(x, [-1]), places.ravel(), b.reshape(updates, [-1]), _combination(b, reduction))
    return b.reshape(flat, x.shape)


@onnx_op("OneHot")
def one_hot(b: Builder, indices: Value, depth: int, values: Value, *, axis: int = -1) -> Value:
    off, on = b.split(values, 0, 2)
    return b.one_hot(b.wrapped(b.cast(indices, I32), depth), depth, axis, on, off)


@onnx_op("TopK", limits=f"k up to {MAX_TOP_K}")
def top_k_by_attribute(b: Builder, x: Value, *, k: int, axis: int = -1) -> tuple[Value, Value]:
    return top_k(b, x, k, axis=axis)


@onnx_op("TopK", since=10)
def top_k(b: Builder, x: Value, k: int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Value, Value]:
    values, indices = b.top_k(x, k, axis, largest=bool(largest))
    return values, b.cast(indices, I64)
