"""Folds a layer that reads only shapes, though they have open lengths in them."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from armnnc import network as nn
from armnnc.builder.emitter import F32, I32, I64
from armnnc.builder.lengths import (
    Length,
    Size,
    any_open,
    floored,
    highest,
    is_wide,
    larger,
    lowest,
    smaller,
    symbols_in,
    table_of,
    tabulated,
)
from armnnc.builder.padded import Sizes, as_sizes, scalar
from armnnc.network import BinaryOperation, ConstTensor, DataType, Descriptor, ReduceOperation, TensorInfo, Trait, Value
from armnnc.network.tensor import Array
from armnnc.reference.evaluate import evaluate

if TYPE_CHECKING:
    from armnnc.builder.arithmetic import Arithmetic

MAX_ENTRIES = 64
_COMBINATIONS = {
    ReduceOperation.Max: BinaryOperation.Maximum,
    ReduceOperation.Min: BinaryOperation.Minimum,
    ReduceOperation.Prod: BinaryOperation.Mul,
    ReduceOperation.Sum: BinaryOperation.Add,
}


def entries_of(value: Value) -> Array:
    return value.entries if isinstance(value, Sizes) else value.data.astype(object)


def folded(b: "Arithmetic", descriptor: Descriptor, inputs: Sequence[Value], info: TensorInfo) -> Value | None:
    """None if the layer has to run."""
    if not all(isinstance(each, Sizes) or (each.is_constant and each.size <= MAX_ENTRIES) for each in inputs):
        return None
    if info.data_type.is_quantized or info.num_elements > MAX_ENTRIES:
        return None
    entries = entries_after(b, descriptor, inputs, info)
    return as_sizes(b, entries, info.data_type) if all(entry is not None for entry in entries.flat) else None


def entries_after(b: "Arithmetic", descriptor: Descriptor, inputs: Sequence[Value], info: TensorInfo) -> Array:
    """Of the layer's output. None stands for one that is no size."""
    types = [each.data_type for each in inputs]
    entries: Any = None
    if descriptor.traits & (Trait.UNARY | Trait.BINARY):
        for_one = partial(_entry, b, descriptor, types, info.data_type)
        entries = np.frompyfunc(for_one, len(inputs), 1)(*map(entries_of, inputs))
    elif isinstance(descriptor, nn.ReduceDescriptor) and info.num_elements == 1:
        combination = nn.ElementwiseBinaryDescriptor(_COMBINATIONS[descriptor.operation])
        combine = partial(_entry, b, combination, types * 2, info.data_type)
        entries = reduce(combine, entries_of(inputs[0]).flat)
    elif isinstance(descriptor, nn.ConcatDescriptor):
        entries = _moved(descriptor, inputs, [], info)
    elif Trait.MOVES_DATA in descriptor.traits and all(each.is_constant for each in inputs[1:]):
        entries = _moved(descriptor, inputs[:1], inputs[1:], info)
    return np.full(info.shape, None) if entries is None else np.array(entries, object).reshape(info.shape)


def _moved(descriptor: Descriptor, data: Sequence[Value], settings: Sequence[Value], info: TensorInfo) -> Array:
    """The layer moves the entries' numbers in a list instead."""
    listed: list[Size] = []
    tensors = []
    for value in data:
        numbers = len(listed) + np.arange(value.size).reshape(value.shape)
        tensors.append(ConstTensor(TensorInfo(value.shape, I64), numbers))
        listed += entries_of(value).ravel().tolist()
    tensors += [value.constant for value in settings if value.constant]
    (moved,) = evaluate(descriptor, tensors, [info.with_type(I64)], exact_integers=True)
    return np.array(listed, object)[moved]


def is_whole(entry: Any) -> bool:
    return isinstance(entry.at_full, int) if isinstance(entry, Length) else float(entry).is_integer()


def _entry(b: "Arithmetic", layer: Descriptor, types: list[DataType], result_type: DataType, *operands: Any) -> Any:
    if any(each is None for each in operands) or result_type.is_quantized:
        return None
    if any_open(operands) and all(map(is_whole, operands)):
        whole = [each if isinstance(each, Length) else int(each) for each in operands]
        if (result := _of_whole_numbers(b, layer, result_type, *whole)) is not None:
            return result
    if len(symbols_in(*operands)) > 1 or any(map(is_wide, operands)):
        return None
    table = _evaluated(layer, types, result_type, [table_of(each) for each in operands])
    if not any_open(operands):
        return table.item()
    if not np.isfinite(table).all():
        return None
    has_fraction = bool((table % 1).any())

    def compute() -> Value:
        value = b.emit(layer, *map(partial(scalar, b), operands, types), data_type=result_type)
        return b.cast(value, F32 if has_fraction else I32)

    return tabulated(table.astype(np.float64 if has_fraction else np.int64), operands, compute)


def _evaluated(layer: Descriptor, types: list[DataType], result_type: DataType, tables: Sequence[Array]) -> Array:
    tensors = [ConstTensor(TensorInfo(each.shape, kind), each.astype(kind.dtype)) for each, kind in zip(tables, types)]
    info = TensorInfo((max(map(len, tables)),), result_type)
    return evaluate(layer, tensors, [info], exact_integers=True)[0]


def _of_whole_numbers(b: "Arithmetic", layer: Descriptor, result_type: DataType, x: Size, y: Size = 0) -> Size | None:
    """What needs no table, and so holds with any number of symbols."""
    if isinstance(layer, nn.CastDescriptor | nn.FloorDescriptor):
        return x if result_type in (I32, I64, F32) else None
    if isinstance(layer, nn.ComparisonDescriptor):
        low, high = lowest(x - y), highest(x - y)
        signs = np.arange(np.sign(low), np.sign(high) + 1)
        answers = _evaluated(layer, [I64, I64], result_type, [signs, np.zeros(1)])
        return int(answers[0]) if (answers == answers[0]).all() else None
    if isinstance(layer, nn.LogicalBinaryDescriptor):
        return (smaller if layer.choice is nn.LogicalBinaryOperation.LogicalAnd else larger)(b, x, y)
    if not isinstance(layer, nn.ElementwiseBinaryDescriptor):
        return x * -1 if layer.choice is nn.UnaryOperation.Neg else None
    match layer.choice:
        case BinaryOperation.Add:
            return x + y
        case BinaryOperation.Sub:
            return x - y
        case BinaryOperation.Mul if isinstance(x, int) or isinstance(y, int):
            return x * y
    # The rest goes through float32, which holds no wide number exactly.
    if is_wide(x) or is_wide(y):
        return None
    truncates = layer.choice is BinaryOperation.Div and not result_type.is_float
    if layer.choice is BinaryOperation.FloorDiv or (truncates and lowest(x) >= 0):
        return floored(b, x, y) if isinstance(y, int) and y > 0 else None
    match layer.choice:
        case BinaryOperation.Minimum:
            return smaller(b, x, y)
        case BinaryOperation.Maximum:
            return larger(b, x, y)
    return None
