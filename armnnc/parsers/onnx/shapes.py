"""Operators that make constants and shapes. All of them fold, but for open lengths."""

from math import prod

import numpy as np
import onnx

from armnnc.builder import Builder
from armnnc.builder.emitter import F32, I64
from armnnc.builder.padded import as_sizes, sizes_of
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.reader import carrier_type
from armnnc.parsers.registry import Ints, Lengths
from armnnc.parsers.sequences import LIMITS, evenly_spaced
from armnnc.parsers.traits import OpTrait


@onnx_op("Constant", traits=OpTrait.VERBATIM)
def constant(
    b: Builder,
    *,
    node: Context,
    value: onnx.TensorProto | None = None,
    sparse_value: onnx.SparseTensorProto | None = None,
    value_float: float | None = None,
    value_floats: tuple[float, ...] | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
) -> Value:
    tensors = [node.model.constant(b, tensor) for tensor in (value, sparse_value) if tensor is not None]
    numbers = [(value_float, F32), (value_floats, F32), (value_int, I64), (value_ints, I64)]
    given = tensors + [b.constant(data, data_type) for data, data_type in numbers if data is not None]
    require(len(given) == 1, "exactly one value must be given")
    return given[0]


@onnx_op("ConstantOfShape", traits=OpTrait.VERBATIM)
def constant_of_shape(b: Builder, shape: Lengths, *, node: Context, value: onnx.TensorProto | None = None) -> Value:
    fill = b.constant(0.0) if value is None else node.model.constant(b, value)
    require(fill.size == 1, "the value must be a single number")
    return b.full(shape, fill.data.item(), fill.data_type)


@onnx_op("Shape", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def shape_of(b: Builder, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return as_sizes(b, sizes_of(x)[start:end], I64)


@onnx_op("Size", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def size_of(b: Builder, x: Value) -> Value:
    return as_sizes(b, prod(sizes_of(x)), I64)


@onnx_op("Range", "com.microsoft.Range", traits=OpTrait.OPEN_LENGTHS, limits=LIMITS)
def range_(b: Builder, start: Value, limit: Value, delta: Array, *, node: Context, stash_type: int = 1) -> Value:
    return evenly_spaced(node.scope, node.node, start, limit, delta)


@onnx_op("EyeLike", traits=OpTrait.VERBATIM)
def eye_like(b: Builder, x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    rows, columns = x.shape
    b.charge(8 * x.size)
    return b.constant(np.eye(rows, columns, k), x.data_type if dtype is None else carrier_type(dtype))


@onnx_op("Optional", "OptionalGetElement", traits=OpTrait.VERBATIM, limits="of a tensor that is there")
def optional_tensor(b: Builder, x: Value | None = None, *, type: onnx.TypeProto | None = None) -> Value:
    if x is None:
        raise UnsupportedModelError("an optional value without a tensor is not supported")
    return x


@onnx_op("OptionalHasElement", traits=OpTrait.VERBATIM)
def has_element(b: Builder, x: Value | None = None) -> Value:
    return b.constant(x is not None)
