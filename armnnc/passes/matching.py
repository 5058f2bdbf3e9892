"""Questions that several passes ask about how a value is made."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.emitter import F32
from armnnc.network import ActivationFunction, BinaryOperation, Layer, Value
from armnnc.network.graph import Readers


def stored_form(value: Value) -> Value | None:
    """The quantised tensor whose real values these are."""
    return value.operands[0] if isinstance(value.made_by, nn.DequantizeDescriptor) else value.stored


def clamp_bounds(value: Value) -> tuple[float, float] | None:
    match value.made_by:
        case nn.ActivationDescriptor(function=ActivationFunction.ReLu):
            return 0.0, np.inf
        case nn.ActivationDescriptor(function=ActivationFunction.BoundedReLu, a=high, b=low):
            return low, high
    return None


def operand_pairs(value: Value, operation: BinaryOperation) -> Iterator[tuple[Value, Value]]:
    """The operands, if that operation makes the value in float32; in both orders, if the order does not matter."""
    if value.made_by == nn.ElementwiseBinaryDescriptor(operation) and value.data_type is F32 and not value.is_pinned:
        x, y = value.operands
        yield x, y
        if operation in (BinaryOperation.Add, BinaryOperation.Mul):
            yield y, x


def is_reshape(layer: Layer | None) -> bool:
    """One that may be merged with others."""
    return layer is not None and isinstance(layer.descriptor, nn.ReshapeDescriptor) and not layer.pinned


def before_reshape(value: Value) -> Value:
    return value.operands[0] if is_reshape(value.producer) else value


class Cut(NamedTuple):
    source: Value
    axis: int
    taken: range


def sliced_ranges(value: Value) -> list[range] | None:
    """If it is a slice of another value: the indices taken on each axis."""
    match value.made_by:
        case nn.SliceDescriptor(begin=begin, size=size) if not value.is_pinned:
            return [range(start, start + count) for start, count in zip(begin, size)]
        case nn.StridedSliceDescriptor(shrink_axis_mask=0) as strided if not value.is_pinned:
            return strided.ranges(value.operands[0].shape)
    return None


def only_cut(value: Value) -> Cut | None:
    """If it is a slice along a single axis."""
    if not (ranges := sliced_ranges(value)):
        return None
    (source,) = value.operands
    cuts = [Cut(source, axis, taken) for axis, taken in enumerate(ranges) if taken != range(source.shape[axis])]
    return cuts[0] if len(cuts) == 1 else None


def moves_whole_rows(layer: Layer) -> bool:
    """Whether it only puts rows, along the last axis, in other places."""
    x = layer.inputs[0]
    output = layer.outputs[0]
    if layer.pinned or not x.rank or x.shape[-1:] != output.shape[-1:]:
        return False
    match descriptor := layer.descriptor:
        case nn.ReshapeDescriptor() | nn.SliceDescriptor() | nn.TileDescriptor() | nn.ConcatDescriptor():
            return True
        case nn.TransposeDescriptor():
            return descriptor.dim_mappings[-1] == x.rank - 1
        case nn.GatherDescriptor():
            return descriptor.axis % x.rank < x.rank - 1
    ranges = sliced_ranges(output)
    return ranges is not None and ranges[-1] == range(x.shape[-1])


def rows_reach_only(value: Value, readers: Readers, accepts: Callable[[Layer], bool]) -> bool:
    """Whether its rows, however they are moved, go to such layers alone, and are not joined with others."""
    reached = {value}
    joined: set[Value] = set()
    waiting = list(readers[value])
    while waiting:
        reader = waiting.pop()
        if reader is None:
            return False
        if moves_whole_rows(reader):
            joined.update(reader.inputs if isinstance(reader.descriptor, nn.ConcatDescriptor) else ())
            waiting += () if reader.output in reached else readers[reader.output]
            reached.add(reader.output)
        elif not accepts(reader):
            return False
    return joined <= reached


def weighs_last_axis(layer: Layer) -> bool:
    """Whether it has constant weights with its outputs on their first axis, and its input's last axis on their last."""
    descriptor = layer.descriptor
    if layer.pinned or not all(value.is_constant for value in layer.inputs[1:]):
        return False
    if isinstance(descriptor, nn.FullyConnectedDescriptor):
        return descriptor.transpose_weight_matrix and layer.inputs[0].rank == 2
    return type(descriptor) is nn.Convolution2dDescriptor and descriptor.data_layout is nn.DataLayout.NHWC
