"""Gives neighbouring layers that work row by row one shape, so that no Reshape stands between them.

GpuAcc copies the tensor for each Reshape, and once more inside a FullyConnected of one row. A 1x1 convolution has
no such copy, so a dense layer becomes one where its neighbours have rank 4.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import prod

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import DataType, Layer, Trait, Value
from armnnc.network.graph import Readers
from armnnc.network.partition import connected_groups
from armnnc.network.tensor import Shape
from armnnc.passes.matching import is_reshape
from armnnc.passes.rewriter import Rewriter
from armnnc.target.core_faults import is_pointwise


def _is_dense(layer: Layer) -> bool:
    return isinstance(layer.descriptor, nn.FullyConnectedDescriptor)


def _data(layer: Layer) -> list[Value]:
    return [value for value in layer.inputs if not value.is_constant]


def _works_row_by_row(layer: Layer) -> bool:
    """Whether it would do the same if all axes but the last were reshaped."""
    descriptor = layer.descriptor
    x = layer.inputs[0]
    output = layer.outputs[0]
    leading = output.shape[:-1]
    last = output.rank - 1
    if layer.pinned or len(layer.outputs) > 1 or not _data(layer) or not 2 <= output.rank <= 4:
        return False
    reshaped = (x, output) if is_pointwise(layer) else (*layer.inputs, output)
    if any(value.data_type is DataType.Boolean or value.info.is_per_axis for value in reshaped):
        return False
    if is_reshape(layer):
        return 2 <= x.rank <= 4 and x.shape[-1] == output.shape[-1]
    if any(value.shape[:-1] != leading for value in _data(layer)):
        return False
    match descriptor:
        case nn.FullyConnectedDescriptor():
            return descriptor.transpose_weight_matrix and _data(layer) == [x]
        case nn.Convolution2dDescriptor():
            return is_pointwise(layer) and _data(layer) == [x]
        case nn.MeanDescriptor() | nn.ReduceDescriptor():
            return descriptor.axis == (last,)
        case nn.SoftmaxDescriptor() | nn.LogSoftmaxDescriptor():
            return descriptor.axis in (last, -1)
        case nn.L2NormalizationDescriptor():
            return descriptor.data_layout is nn.DataLayout.NHWC
        case nn.SliceDescriptor():
            return True
    fits = all(value.shape[:-1] == leading or prod(value.shape[:-1]) == 1 for value in layer.inputs)
    joins = isinstance(descriptor, nn.ConcatDescriptor) and descriptor.concat_axis == last
    return fits and (joins or bool(layer.traits & (Trait.UNARY | Trait.BINARY)))


def _best_shape(group: Sequence[Layer], readers: Readers) -> Shape | None:
    """The leading axes that need the fewest copies, if those are fewer than now."""
    members = set(group)
    # Where the group meets a layer that is no Reshape, the leading axes there cost a copy unless they are chosen.
    borders: Counter[Shape] = Counter()
    for value in dict.fromkeys(value for layer in group for value in (*_data(layer), layer.output)):
        arrives = value.producer not in members and not is_reshape(value.producer)
        leaves = value.producer in members and any(
            reader not in members and not is_reshape(reader) for reader in readers[value]
        )
        borders[value.shape[:-1]] += arrives or leaves
    dense = list(filter(_is_dense, group))
    rows = prod(group[0].output.shape[:-1])
    flattening = len(dense) if rows == 1 else 0
    # Weights that another kind of layer reads would be stored twice.
    convolves = all(
        all(reader in members and _is_dense(reader) for reader in readers[layer.inputs[1]] if reader) for layer in dense
    )

    # GpuAcc launches an L2Normalization once for each matrix in its input.
    norms = [layer.output for layer in group if isinstance(layer.descriptor, nn.L2NormalizationDescriptor)]

    def copies(shape: Shape) -> int:
        return borders.total() - borders[shape] + (flattening if len(shape) == 1 else 0) + len(norms) * prod(shape[:-1])

    ranks: Shape = (1, 2, 3) if not dense else (1, 3) if convolves else (1,)
    if any(map(is_pointwise, group)):
        ranks = tuple(rank for rank in ranks if rank == 3)
    # On CpuAcc, a small quantised convolution takes 4% more than a FullyConnected, and a float one 10% less.
    own = [] if any(layer.output.quantization for layer in dense) else [(1, 1, rows)]
    best = min((shape for shape in [(rows,), *borders, *own] if len(shape) in ranks), key=copies, default=None)
    now = sum(map(is_reshape, group)) + flattening + sum(prod(value.shape[:-2]) for value in norms)
    return best if best and copies(best) < now else None


def _reshapes_a_depthwise_result(layer: Layer) -> bool:
    return is_reshape(layer) and isinstance(layer.inputs[0].made_by, nn.DepthwiseConvolution2dDescriptor)


def _groups(draft: Draft) -> list[list[Layer]]:
    """A 1x1 convolution holds its group at rank 4, so it joins one only to follow a depthwise layer's shape."""
    layers = [layer for layer in draft.network.layers if _works_row_by_row(layer)]
    following = (group for group in connected_groups(layers) if any(map(_reshapes_a_depthwise_result, group)))
    joining = {layer for group in following for layer in group}
    return connected_groups([layer for layer in layers if layer in joining or not is_pointwise(layer)])


def better_shapes(draft: Draft) -> dict[Layer, Shape]:
    readers = draft.network.readers()
    groups = _groups(draft)
    return {layer: shape for group in groups if (shape := _best_shape(group, readers)) for layer in group}


class ShareRowShapes(Rewriter):
    work: dict[Layer, Shape]

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if layer not in self.work or is_reshape(layer):
            return self.keep(layer, inputs)
        return self.b.reshape(self._with_leading(layer, inputs, self.work[layer]), layer.output.shape)

    def _with_leading(self, layer: Layer, inputs: list[Value], leading: Shape) -> Value:
        b = self.b
        descriptor = layer.descriptor
        last = len(leading)

        def reshaped(value: Value) -> Value:
            return b.reshape(value, (*(leading if prod(value.shape[:-1]) > 1 else (1,) * last), value.shape[-1]))

        if isinstance(descriptor, nn.FullyConnectedDescriptor):
            x, weights, *bias = inputs
            if last == 3:
                descriptor = nn.Convolution2dDescriptor(bias_enabled=bool(bias), data_layout=nn.DataLayout.NHWC)
                weights = b.expand_dims(weights, (1, 2))
            return self.b.like(layer.output, descriptor, reshaped(x), weights, *bias)
        if isinstance(descriptor, nn.Convolution2dDescriptor):
            return b.like(layer.output, descriptor, reshaped(inputs[0]), *inputs[1:])
        operands = [reshaped(value) for value in inputs]
        match descriptor:
            case nn.MeanDescriptor() | nn.ReduceDescriptor():
                descriptor = replace(descriptor, axis=(last,))
            case nn.SoftmaxDescriptor() | nn.LogSoftmaxDescriptor():
                descriptor = replace(descriptor, axis=last)
            case nn.SliceDescriptor(begin=begin, size=size):
                descriptor = nn.SliceDescriptor((*(0,) * last, begin[-1]), (*leading, size[-1]))
            case nn.ConcatDescriptor():
                descriptor = nn.ConcatDescriptor.along(last, [value.shape for value in operands])
        return self.b.like(layer.output, descriptor, *operands)
