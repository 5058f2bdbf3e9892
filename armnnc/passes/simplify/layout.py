"""Sinks transposes and reshapes through the layers that allow it, until they meet and cancel."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from armnnc import network as nn
from armnnc.network import Descriptor, Layer, Trait, Value
from armnnc.network.shapes import inverse_order, permuted
from armnnc.network.tensor import Shape
from armnnc.passes.matching import before_reshape
from armnnc.passes.rewriter import Rewriter

_ELEMENTWISE = Trait.UNARY | Trait.BINARY
_MAX_PEELED = 3
_SHORT_ROW = 8


def _makes_rows_short(axes: Shape, source: Shape, order: Shape) -> bool:
    """CpuAcc pays for each row, so a normalisation over the last axis is better left after its transpose."""
    return axes == (len(order) - 1,) and source[-1] < _SHORT_ROW <= source[order[-1]]


def _before_transpose(layer: Descriptor, shapes: Sequence[Shape], order: Shape) -> Descriptor | None:
    """The layer as it works on inputs that are yet to be transposed by `order`; `shapes` are theirs."""
    back = inverse_order(order)
    match layer:
        case _ if layer.traits & _ELEMENTWISE:
            return layer
        case nn.ConcatDescriptor():
            return nn.ConcatDescriptor.along(order[layer.concat_axis], shapes)
        case nn.SliceDescriptor():
            return nn.SliceDescriptor(permuted(layer.begin, back), permuted(layer.size, back))
        case nn.StridedSliceDescriptor():
            ranges = {name: permuted(getattr(layer, name), back) for name in ("begin", "end", "stride")}
            end_mask = sum(1 << axis for axis, stop in enumerate(ranges["end"]) if stop < 0)
            return replace(layer, begin=ranges["begin"], end=ranges["end"], stride=ranges["stride"], end_mask=end_mask)
        case nn.PadDescriptor():
            return replace(layer, pad_list=tuple(layer.pad_list[axis] for axis in back))
        case nn.TileDescriptor():
            return nn.TileDescriptor(permuted(layer.multiples, back))
        case nn.MeanDescriptor() | nn.ReduceDescriptor() if not _makes_rows_short(layer.axis, shapes[0], order):
            return replace(layer, axis=tuple(sorted(permuted(order, layer.axis))))
        case nn.GatherDescriptor():
            return replace(layer, axis=order[layer.axis])
        case nn.SoftmaxDescriptor() | nn.LogSoftmaxDescriptor() if order[layer.axis] == len(order) - 1:
            return replace(layer, axis=order[layer.axis])
    return None


def _undoes_for_free(value: Value, order: Shape) -> bool:
    moved = [axis for axis in inverse_order(order) if value.shape[axis] != 1]
    return value.is_constant or moved == sorted(moved) or value.made_by == nn.TransposeDescriptor(order)


def _reshape_before_transpose(source: Shape, order: Shape, target: Shape) -> tuple[Shape, Shape] | None:
    """A reshape of the source, and an order, that give `target`: possible if merged axes are neighbours there."""
    real = [axis for axis, size in enumerate(source) if size != 1]
    waiting = [real.index(axis) for axis in order if source[axis] != 1]
    places = []
    start = -1
    last = -1
    left = 1
    for size in target:
        if left == 1 and size != 1:
            start = last = waiting.pop(0)
            left = source[real[start]]
        while left % size:
            if waiting[0] != last + 1:
                return None
            last = waiting.pop(0)
            left *= source[real[last]]
        left //= size
        places.append(start)
    inner = sorted(range(len(target)), key=places.__getitem__)
    return permuted(target, inner), inverse_order(inner)


def _shape_before_reshape(operand: Value, full: Shape, source: Shape) -> Shape | None:
    """The shape that an operand needs if the layer works on `source` in place of `full`."""
    if operand.shape == full:
        free = operand.is_constant or (
            operand.made_by == nn.ReshapeDescriptor(full) and operand.operands[0].shape == source
        )
        return source if free else None
    varying = [axis for axis, size in enumerate(operand.shape) if size != 1]
    if not operand.is_constant or len(varying) > 1:
        return None
    run = [(full[axis], prod(full[axis + 1 :])) for axis in varying]
    shape = tuple(size if (size, prod(source[axis + 1 :])) in run else 1 for axis, size in enumerate(source))
    return shape if prod(shape) == operand.size else None


def _pad_before_reshape(pad: nn.PadDescriptor, shape: Shape, source: Shape) -> nn.PadDescriptor | None:
    """If the reshape only adds or drops axes of size 1, as round a 1-D convolution, and none of those is padded."""
    real = [(size, pair) for size, pair in zip(shape, pad.pad_list) if size != 1 or any(pair)]
    if pad.padding_mode is not nn.PaddingMode.Constant or [size for size, _ in real] != [n for n in source if n != 1]:
        return None
    pairs = (pair for _, pair in real)
    return replace(pad, pad_list=tuple((0, 0) if size == 1 else next(pairs) for size in source))


class SinkLayoutChanges(Rewriter):
    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        descriptor = layer.descriptor
        x = inputs[0]
        if len(layer.outputs) > 1:
            return self.keep(layer, inputs)
        if isinstance(earlier := x.made_by, nn.TransposeDescriptor):
            source = x.operands[0]
            order = earlier.dim_mappings
            if isinstance(descriptor, nn.ReshapeDescriptor):
                if moved := _reshape_before_transpose(source.shape, order, descriptor.target_shape):
                    return self.b.transpose(self.b.reshape(source, moved[0]), moved[1])
                if shuffled := self._shuffled_channels(source, order, descriptor.target_shape):
                    return self.b.channels_first(shuffled)
            elif isinstance(descriptor, nn.ArgMinMaxDescriptor):
                axis = order[descriptor.axis]
                found = self.b.emit(replace(descriptor, axis=axis), source)
                return self.b.transpose(found, [other - (other > axis) for other in order if other != axis])
        return self._sunk(descriptor, inputs, layer.output, _MAX_PEELED) or self.keep(layer, inputs)

    def _shuffled_channels(self, source: Value, order: Shape, target: Shape) -> Value | None:
        """A channel shuffle swaps the two last axes of a channels-last image, so it need not stop the transpose."""
        if source.rank != 5 or order != (0, 4, 3, 1, 2) or len(target) != 4:
            return None
        batch, height, width, groups, size = source.shape
        if target != (batch, groups * size, height, width):
            return None
        return self.b.reshape(self.b.transpose(source, (0, 1, 2, 4, 3)), (batch, height, width, -1))

    def _sunk(self, descriptor: Descriptor, inputs: list[Value], output: Value, depth: int) -> Value | None:
        b = self.b
        data, indices = (inputs[:1], inputs[1:]) if isinstance(descriptor, nn.GatherDescriptor) else (inputs, [])

        def emit(inner: Descriptor, operands: list[Value]) -> Value:
            deeper = self._sunk(inner, operands, output, depth - 1) if depth else None
            return deeper or self.b.like(output, inner, *operands)

        for value in data:
            if isinstance(value.made_by, nn.TransposeDescriptor):
                order = value.made_by.dim_mappings
                back = inverse_order(order)
                if all(other.rank == value.rank and _undoes_for_free(other, order) for other in data) and (
                    inner := _before_transpose(descriptor, [permuted(other.shape, back) for other in data], order)
                ):
                    return b.transpose(emit(inner, [*(b.transpose(other, back) for other in data), *indices]), order)
        source = before_reshape(data[0])
        if isinstance(descriptor, nn.PadDescriptor) and source.rank == 4 > data[0].rank:
            if pad := _pad_before_reshape(descriptor, data[0].shape, source.shape):
                return b.reshape(self.b.like(output, pad, source), descriptor.infer(data[0].info).shape)
        elif descriptor.traits & _ELEMENTWISE:
            for value in data:
                if (
                    isinstance(value.made_by, nn.ReshapeDescriptor)
                    and not value.is_pinned
                    and 0 < value.operands[0].rank <= 4
                ):
                    shapes = [_shape_before_reshape(other, value.shape, value.operands[0].shape) for other in data]
                    if all(shapes) and value.size == output.size:
                        operands = [b.reshape(other, shape) for other, shape in zip(data, shapes) if shape]
                        return b.reshape(emit(descriptor, operands), value.shape)
        return None
