"""Computes only the rows that are read, as of a class token or a prompt's last position.

    dense(relu(dense(x)))[:1]   becomes   dense(relu(dense(x[:1])))

The slice moves up as far as the first matrix products whose other rows nothing reads. In a transformer those make the
last block's queries, while its keys and values stay whole.
"""

from collections.abc import Iterator, Sequence
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import Layer, Trait, Value
from armnnc.network.decisions import decides
from armnnc.network.names import Rows, View
from armnnc.network.partition import connected_groups
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Shape
from armnnc.passes.matching import sliced_ranges
from armnnc.passes.rewriter import Rewriter
from armnnc.target import costs
from armnnc.target.core_faults import is_pointwise

# Each new slice is a launch on GpuAcc too, so it must save many times what it costs CpuAcc.
_WORTHWHILE = 8


def _axis_of(rows: Rows, shape: Shape) -> int | None:
    """The axis that the rows lie along. It may be longer than they are many, if a Reshape has merged others in."""
    for axis in range(len(shape)):
        if rows.inner % prod(shape[axis + 1 :]) == 0 and prod(shape[axis:]) % (rows.size * rows.inner) == 0:
            return axis
    return None


def _shape_of(rows: Rows, shape: Shape) -> Shape:
    axis = _axis_of(rows, shape)
    assert axis is not None
    return with_size(shape, axis, shape[axis] // rows.size * len(rows.taken))


def _spanning(indices: Sequence[int]) -> range:
    first = min(indices)
    return range(first, max(indices) + 1, gcd(*(index - first for index in indices)) or 1)


def _picked(layer: Layer) -> tuple[int, Sequence[int]] | None:
    """If it takes some rows of its first input: their axis and their indices."""
    x = layer.inputs[0]
    if ranges := sliced_ranges(layer.outputs[0]):
        axis = min(range(x.rank - 1), key=lambda axis: len(ranges[axis]) / x.shape[axis], default=None)
        return None if axis is None else (axis, ranges[axis])
    if isinstance(layer.descriptor, nn.GatherDescriptor) and layer.descriptor.axis < x.rank - 1:
        indices = layer.inputs[1]
        if indices.is_constant and indices.rank == 1:
            return layer.descriptor.axis, (indices.data % x.shape[layer.descriptor.axis]).tolist()
    return None


def _operand_axes(layer: Layer, axis: int) -> dict[int, int]:
    """By position, the operands that have the rows of this axis of the result, and their own axis for them.

    Empty if a row of the result depends on other rows.
    """
    output = layer.output
    last = output.rank - 1
    everywhere = {at: axis for at, x in enumerate(layer.inputs) if x.rank == output.rank and x.shape[axis] > 1}
    match descriptor := layer.descriptor:
        case _ if layer.traits & (Trait.UNARY | Trait.BINARY):
            return everywhere if all(x.rank == output.rank for x in layer.inputs) else {}
        case nn.TransposeDescriptor():
            return {0: descriptor.dim_mappings[axis]}
        case nn.ConcatDescriptor():
            return everywhere if axis != descriptor.concat_axis else {}
        case nn.BatchMatMulDescriptor(transpose_x=False) if axis < last:
            return {0: axis} if axis == last - 1 else everywhere
        case nn.FullyConnectedDescriptor():
            is_apart = axis < last and layer.inputs[0].rank == 2
        case nn.Convolution2dDescriptor():
            is_apart = axis < last and is_pointwise(layer) and not any(map(any, descriptor.pads))
        case nn.L2NormalizationDescriptor():
            is_apart = axis < last and descriptor.data_layout is nn.DataLayout.NHWC
        case nn.SoftmaxDescriptor() | nn.LogSoftmaxDescriptor():
            is_apart = axis != descriptor.axis % output.rank
        case nn.MeanDescriptor() | nn.ReduceDescriptor():
            is_apart = descriptor.keep_dims
        case _:
            ranges = sliced_ranges(output)
            is_apart = ranges is not None and ranges[axis] == range(layer.inputs[0].shape[axis])
    return {0: axis} if is_apart else {}


def _operand_rows(layer: Layer, rows: Rows) -> dict[int, Rows]:
    """By position, the rows of its operands from which the layer can make these. Other operands are read whole."""
    output = layer.outputs[0]
    are_real = all(x.data_type.is_float or x.quantization for x in (layer.inputs[0], output))
    axis = _axis_of(rows, output.shape)
    if layer.pinned or len(layer.outputs) > 1 or decides(layer) or not are_real or axis is None:
        return {}
    if isinstance(layer.descriptor, nn.ReshapeDescriptor):
        return {0: rows} if _axis_of(rows, layer.inputs[0].shape) is not None else {}
    within_axis = rows.inner // prod(output.shape[axis + 1 :])
    return {
        at: rows._replace(inner=within_axis * prod(layer.inputs[at].shape[own + 1 :]))
        for at, own in _operand_axes(layer, axis).items()
    }


def _union(first: Rows | None, second: Rows | None) -> Rows | None:
    """None stands for all of a tensor."""
    if not (first and second) or first[1:] != second[1:]:
        return None
    taken = _spanning([*first.taken[:2], first.taken[-1], *second.taken[:2], second.taken[-1]])
    return first._replace(taken=taken) if len(taken) < first.size else None


class Narrowed(NamedTuple):
    rows: Rows
    operand_rows: dict[int, Rows]


def _narrowable(draft: Draft) -> dict[Layer, Narrowed]:
    """From last to first, the layers of whose result only some rows are read, and that can leave the others out."""
    read: dict[Value, Rows | None] = dict.fromkeys(binding.value for binding in draft.network.outputs)
    found = {}
    for layer in reversed(draft.network.layers):
        rows = read.get(layer.outputs[0])
        needed = _operand_rows(layer, rows) if rows else {}
        if rows and needed:
            found[layer] = Narrowed(rows, needed)
        elif picked := _picked(layer):
            axis, indices = picked
            shape = layer.inputs[0].shape
            needed = {0: Rows(_spanning(indices), shape[axis], prod(shape[axis + 1 :]))}
        for at, x in enumerate(layer.inputs):
            read[x] = _union(read.get(x, needed.get(at)), needed.get(at))
    return found


def _pays(group: Sequence[Layer], narrowed: dict[Layer, Narrowed]) -> bool:
    saved = 0.0
    slices: dict[Value, float] = {}
    for layer in group:
        rows, operand_rows = narrowed[layer]
        share = len(rows.taken) / rows.size
        saved += (1 - share) * max(costs.instructions(layer) - costs.PER_LAYER, 0)
        for x in (layer.inputs[at] for at in operand_rows):
            if not x.is_constant and x.producer not in narrowed:
                slices[x] = costs.copying(round(share * x.size))
    return saved > _WORTHWHILE * sum(slices.values())


def unread_rows(draft: Draft) -> dict[Layer, Narrowed]:
    """Only from a product on: cheaper layers before it are better left beside the layers that they are fused with."""
    if not any(map(_picked, draft.network.layers)):
        return {}
    found: dict[Layer, Narrowed] = {}
    for layer, narrowed in reversed(_narrowable(draft).items()):
        if Trait.MULTIPLIES in layer.traits or any(x.producer in found for x in layer.inputs):
            found[layer] = narrowed
    groups = connected_groups(list(found), lambda value: value.producer in found)
    return {layer: found[layer] for group in groups if _pays(group, found) for layer in group}


class ComputeReadRows(Rewriter):
    """Each narrowed layer is built beside the whole one, which then has no reader left."""

    work: dict[Layer, Narrowed]

    def __init__(self, old: Draft, work: dict[Layer, Narrowed]) -> None:
        super().__init__(old, work)
        self._parts: dict[Value, Value] = {}
        self._held_whole = {name for value, marks in old.marks.items() if value.producer not in work for name in marks}

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if layer in self.work:
            rows, operand_rows = self.work[layer]
            operands = [
                self._part(old, operand_rows[at]) if at in operand_rows else new
                for at, (old, new) in enumerate(zip(layer.inputs, inputs))
            ]
            self._parts[layer.output] = part = self._rebuilt(layer, operands, rows)
            for name, view in self._views(layer.output, rows):
                self.b.draft.mark(part, name, view)
        elif (maker := layer.inputs[0].producer) and maker in self.work:
            return self._picked_from(layer, self._parts[maker.output], self.work[maker].rows.taken)
        return self.keep(layer, inputs)

    def _views(self, value: Value, rows: Rows) -> Iterator[tuple[str, View]]:
        for name, view in self.old.marks.get(value, {}).items():
            keeps_runs_whole = not view.centring or rows.inner % view.centring.width == 0
            if keeps_runs_whole and not (view.order or view.rows or name in self._held_whole):
                yield name, view._replace(rows=rows)

    def _part(self, value: Value, rows: Rows) -> Value:
        b = self.b
        x = self.operand(None, value)
        shape = _shape_of(rows, value.shape)
        if value.producer in self.work:
            x = self._parts[value]
            held = self.work[value.producer].rows.taken
            rows = Rows(_spanning([held.index(index) for index in rows.taken]), len(held), rows.inner)
        # A quantised layer is one that reads straight from a Dequantize.
        is_dequantized = isinstance(x.made_by, nn.DequantizeDescriptor)
        x = x.operands[0] if is_dequantized else x
        axis = _axis_of(rows, x.shape)
        if axis is None or x.shape[axis] != rows.size:
            x, axis = b.reshape(x, (-1, rows.size, rows.inner)), 1
        part = b.reshape(b.take(x, np.array(rows.taken), axis), shape)
        return b.dequantize(part) if is_dequantized else part

    def _rebuilt(self, layer: Layer, operands: list[Value], rows: Rows) -> Value:
        b = self.b
        x = operands[0]
        shape = _shape_of(rows, layer.output.shape)
        if ranges := sliced_ranges(layer.output):
            axis = _axis_of(rows, layer.output.shape)
            return b.take_ranges(x, [range(x.shape[at]) if at == axis else each for at, each in enumerate(ranges)])
        match descriptor := layer.descriptor:
            case nn.ReshapeDescriptor():
                return b.reshape(x, shape)
            case nn.TransposeDescriptor():
                return b.transpose(x, descriptor.dim_mappings)
            case nn.ConcatDescriptor():
                descriptor = nn.ConcatDescriptor.along(descriptor.concat_axis, [each.shape for each in operands])
        return b.like(layer.output, descriptor, *operands)

    def _picked_from(self, layer: Layer, part: Value, held: range) -> Value:
        picked = _picked(layer)
        assert picked
        axis, indices = picked
        taken = self.b.take(part, [held.index(index) for index in indices], axis)
        ranges = sliced_ranges(layer.output) or list(map(range, taken.shape))
        return self.b.take_ranges(
            taken, [range(len(indices)) if at == axis else each for at, each in enumerate(ranges)]
        )
