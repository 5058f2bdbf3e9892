"""Brings every layer to rank 1 to 4 by merging axes. The reshapes between neighbouring layers cancel."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from math import prod

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.errors import UnsupportedModelError
from armnnc.network import Binding, Descriptor, Layer, Trait, Value
from armnnc.network.shapes import around_axis, with_size
from armnnc.network.tensor import Shape
from armnnc.passes.rewriter import Rewriter
from armnnc.passes.workarounds.layers import mean_over_one_axis

_MAX_RANK = 4
_MAX_BINDING_RANK = 5


def _needs_other_rank(layer: Layer) -> bool:
    mirrors = getattr(layer.descriptor, "padding_mode", nn.PaddingMode.Constant) is not nn.PaddingMode.Constant
    limit = 3 if mirrors else _MAX_RANK  # GpuAcc's
    return not all(1 <= value.rank <= limit for value in layer.inputs + layer.outputs)


def has_other_ranks(draft: Draft) -> bool:
    network = draft.network
    bound = [binding.value for binding in network.inputs + network.outputs]
    return not all(1 <= value.rank <= _MAX_RANK and value.size for value in bound) or any(
        map(_needs_other_rank, network.layers)
    )


def ranks_are_legal(draft: Draft) -> bool:
    for layer in draft.network.layers:
        has_scalars = not all(value.rank for value in layer.inputs + layer.outputs)
        if has_scalars or any(rule.limits_rank for rule in draft.target.broken_rules(layer)):
            return False
    return True


def _bound_shape(role: str, binding: Binding) -> Shape:
    shape = binding.value.shape
    if len(shape) > _MAX_BINDING_RANK or 0 in shape:
        raise UnsupportedModelError(
            f"{role} {binding.name!r} has shape {list(shape)}; Arm NN takes rank "
            f"{_MAX_BINDING_RANK} at most, and no empty tensors"
        )
    return shape or (1,)


class LegalRanks(Rewriter):
    def input(self, binding: Binding) -> Value:
        info = binding.info.with_shape(_bound_shape("input", binding))
        return self.b.reshape(self.b.draft.network.add_input(binding.name, info, binding.id), binding.value.shape)

    def output(self, binding: Binding) -> Value:
        return self.b.reshape(super().output(binding), _bound_shape("output", binding))

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if isinstance(
            layer.descriptor, nn.ReshapeDescriptor | nn.Convolution3dDescriptor | nn.Pooling3dDescriptor
        ) or not _needs_other_rank(layer):
            return self.keep(layer, inputs)
        return self.b.reshape(self._merged(layer, layer.descriptor, inputs), layer.output.shape)

    def _on(self, layer: Layer, descriptor: Descriptor, *operands: tuple[Value, Sequence[int]]) -> Value:
        inputs = [self.b.reshape(value, shape) for value, shape in operands]
        if all(value.is_constant for value in inputs):
            shape = descriptor.infer(*(value.info for value in inputs))
            assert isinstance(shape, nn.TensorInfo)
            return self.b.append(descriptor, inputs, [layer.output.info.with_shape(shape.shape)])[0]
        return self.b.like(layer.output, descriptor, *inputs)

    def _merged(self, layer: Layer, descriptor: Descriptor, inputs: list[Value]) -> Value:
        x = inputs[0]
        match descriptor:
            case nn.CastDescriptor() if x.data_type is nn.DataType.Boolean:
                # Its trick with the input slot fails after a Reshape.
                return self.b.like(
                    layer.output, descriptor, x.operands[0] if isinstance(x.made_by, nn.ReshapeDescriptor) else x
                )
            case _ if Trait.UNARY in descriptor.traits:
                return self._on(layer, descriptor, (x, (-1, *x.shape[-3:])))
            case _ if Trait.BINARY in descriptor.traits:
                return self._broadcast(layer, inputs)
            case nn.TransposeDescriptor():
                return self._transposed(x, descriptor.dim_mappings)
            case nn.MeanDescriptor() if x.quantization:
                return mean_over_one_axis(self.b, layer, inputs, self._transposed)
            case nn.ConcatDescriptor():
                shapes = [around_axis(value.shape, descriptor.concat_axis) for value in inputs]
                return self._on(layer, nn.ConcatDescriptor.along(1, shapes), *zip(inputs, shapes))
            case nn.BatchMatMulDescriptor():
                return self._on(layer, descriptor, *((value, (-1, *value.shape[-2:])) for value in inputs))
            case nn.SoftmaxDescriptor() | nn.LogSoftmaxDescriptor() | nn.ArgMinMaxDescriptor() | nn.GatherDescriptor():
                around = around_axis(x.shape, descriptor.axis)
                others = [(value, value.shape) for value in inputs[1:]]
                return self._on(
                    layer, replace(descriptor, axis=1), (x, around[:2] if around[2] == 1 else around), *others
                )
        shape = x.shape
        for axis in range(x.rank):
            if step := self._for_one_axis(descriptor, axis, around_axis(shape, axis)):
                x = self._on(layer, step, (x, around_axis(shape, axis)))
                shape = with_size(shape, axis, x.shape[1])
        return x

    @staticmethod
    def _for_one_axis(descriptor: Descriptor, axis: int, shape: tuple[int, int, int]) -> Descriptor | None:
        """What the layer does to one axis, on [before, axis, after]; None if nothing."""
        outer, size, inner = shape
        match descriptor:
            case nn.SliceDescriptor(begin=begin, size=sizes):
                return (
                    nn.SliceDescriptor((0, begin[axis], 0), (outer, sizes[axis], inner)) if sizes[axis] < size else None
                )
            case nn.StridedSliceDescriptor():
                start = descriptor.begin[axis]
                end = descriptor.end[axis]
                stride = descriptor.stride[axis]
                step = replace(descriptor, begin=(0, start, 0), end=(outer, end, inner), stride=(1, stride, 1))
                return None if (start, end, stride) == (0, size, 1) else replace(step, end_mask=0b10 if end < 0 else 0)
            case nn.PadDescriptor(pad_list=pads):
                return replace(descriptor, pad_list=((0, 0), pads[axis], (0, 0))) if any(pads[axis]) else None
            case nn.TileDescriptor(multiples=multiples):
                return nn.TileDescriptor((1, multiples[axis], 1)) if multiples[axis] > 1 else None
            case nn.MeanDescriptor() | nn.ReduceDescriptor():
                return replace(descriptor, axis=(1,)) if axis in descriptor.axis else None
        raise UnsupportedModelError(f"Arm NN has no {descriptor.kind} at this rank")

    def _broadcast(self, layer: Layer, inputs: list[Value]) -> Value:
        """Merges neighbouring axes that broadcast alike. If more than four remain, the leading ones are tiled."""
        full = layer.output.shape
        real = [axis for axis, size in enumerate(full) if size != 1]
        runs = [list(run) for _, run in groupby(real, lambda axis: [value.shape[axis] == 1 for value in inputs])]
        if len(runs) > _MAX_RANK:
            runs = [[axis for run in runs[: 1 - _MAX_RANK] for axis in run], *runs[1 - _MAX_RANK :]]
            for position, value in enumerate(inputs):
                for axis in runs[0]:
                    outer, size, inner = around_axis(value.shape, axis)
                    tiled = self._repeated(self.b.reshape(value, (outer, size, inner)), full[axis] // size)
                    inputs[position] = value = self.b.reshape(tiled, with_size(value.shape, axis, full[axis]))
        shapes = [[prod(value.shape[axis] for axis in run) for run in runs] or [1] for value in inputs]
        return self._on(layer, layer.descriptor, *zip(inputs, shapes))

    def _repeated(self, x: Value, times: int) -> Value:
        """Along the middle of three axes. A Tile would round large integers to float32."""
        if times > 1 and x.data_type.is_wide_integer and not x.quantization:
            return self.b.emit(
                nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Add), x, self.b.full((1, times, 1), 0, x.data_type)
            )
        return self.b.tile(x, (1, times, 1))

    def _transposed(self, x: Value, order: Shape) -> Value:
        """Merges axes that stay neighbours; while more than four remain, moves the next one into its place."""
        b = self.b
        real = [axis for axis in range(x.rank) if x.shape[axis] != 1]
        sizes, wanted = [x.shape[axis] for axis in real], [real.index(axis) for axis in order if axis in real]
        while True:
            runs = [[axis for _, axis in run] for _, run in groupby(enumerate(wanted), lambda pair: pair[1] - pair[0])]
            in_source = sorted(runs)
            sizes = [prod(sizes[axis] for axis in run) for run in in_source]
            wanted = [in_source.index(run) for run in runs]
            if len(wanted) <= _MAX_RANK:
                return b.transpose(b.reshape(x, sizes), wanted)
            place = int(wanted[0] == 0)
            axis = wanted[place]
            blocks = prod(sizes[:place]), prod(sizes[place:axis]), sizes[axis], prod(sizes[axis + 1 :])
            x = b.transpose(b.reshape(x, blocks), (0, 2, 1, 3))
            now = [*range(place), axis, *(other for other in range(place, len(sizes)) if other != axis)]
            sizes, wanted = [sizes[other] for other in now], [now.index(other) for other in wanted]
