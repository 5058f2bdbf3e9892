"""Whether a network mixes values along an axis of its inputs, as a recurrence does along time and none along a batch.

The axis has two items. Each element of each tensor gets a bit for every item that it is computed from.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from armnnc import network as nn
from armnnc.network import Binding, Layer, Network, Tensor, TensorInfo, Trait, Value
from armnnc.network.descriptors.layout import Windowed
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array, Shape
from armnnc.reference.evaluate import evaluate

ITEMS = 2
_BOTH = 0b11


def _merged(bits: Array, axes: Iterable[int]) -> Array:
    return np.asarray(np.bitwise_or.reduce(bits, tuple(axes), keepdims=True))


def _compact(bits: Array) -> Array:
    """Of size 1 on each axis along which nothing changes, so that most layers cost next to nothing."""
    for axis in reversed(range(bits.ndim)):
        if (bits == (first := bits.take([0], axis))).all():
            bits = first
    return bits


def _reshaped(bits: Array, shape: Shape, target: Shape) -> Array:
    return np.broadcast_to(bits, shape).reshape(target)


def _placed(layer: Layer, operands: Sequence[Array]) -> Array:
    descriptor = layer.descriptor
    if isinstance(descriptor, nn.ReshapeDescriptor):
        return _reshaped(operands[0], layer.inputs[0].shape, layer.output.shape)
    if isinstance(descriptor, nn.PadDescriptor):
        descriptor = replace(descriptor, pad_value=0.0)
    tensors = [
        Tensor(TensorInfo(value.shape), np.broadcast_to(bits.astype(np.float32), value.shape))
        for value, bits in zip(layer.inputs, operands)
    ]
    return evaluate(descriptor, tensors, [TensorInfo(layer.output.shape)])[0].astype(np.uint8)


def _gathered(layer: Layer, axis: int, data: Array, indices: Array) -> Array:
    table, positions = layer.inputs
    if positions.is_constant:
        return data.take(positions.data if data.shape[axis] > 1 else np.zeros_like(positions.data), axis)
    # Indices that are computed at run time are taken to stay within their own item.
    data = data.take([0], axis) * (data.shape[axis] == 1)
    data = data.reshape(*data.shape[:axis], *(1,) * positions.rank, *data.shape[axis + 1 :])
    own = np.where(indices == _BOTH, 0, indices).astype(np.uint8)
    return np.asarray(data | own.reshape(*(1,) * axis, *own.shape, *(1,) * (table.rank - axis - 1)))


def _window_axes(layer: Layer, window: Windowed) -> list[int]:
    """Those of an NHWC input along which the layer looks at more than one element, or moves one."""
    x, output = layer.inputs[0], layer.output
    spatial = range(1, x.rank - 1)
    moving = [axis for axis, pads in zip(spatial, window.pads) if any(pads) or x.shape[axis] != output.shape[axis]]
    return [*moving, x.rank - 1] if Trait.WEIGHTED in layer.traits else moving


def _multiplied(product: nn.BatchMatMulDescriptor, x: Array, y: Array) -> Array:
    rows = _merged(x.swapaxes(-1, -2) if product.transpose_x else x, [-1])
    columns = _merged(y.swapaxes(-1, -2) if product.transpose_y else y, [-2])
    return np.asarray(rows | columns)


def _followed(layer: Layer, operands: Sequence[Array]) -> Array:
    x, bits, output = layer.inputs[0], operands[0], layer.outputs[0]
    match descriptor := layer.descriptor:
        case nn.GatherDescriptor():
            return _gathered(layer, descriptor.axis % x.rank, *operands)
        case nn.BatchMatMulDescriptor():
            return _multiplied(descriptor, *operands)
        case nn.FullyConnectedDescriptor():
            weights = operands[1] if descriptor.transpose_weight_matrix else operands[1].T
            return np.asarray(_merged(bits, range(1, x.rank)).reshape(-1, 1) | _merged(weights, [1]).T)
        case nn.MeanDescriptor() | nn.ReduceDescriptor() | nn.ArgMinMaxDescriptor():
            merged = _merged(bits, np.atleast_1d(descriptor.axis))
            return merged if output.rank == x.rank else merged.squeeze(descriptor.axis)
        case nn.SoftmaxDescriptor() | nn.LogSoftmaxDescriptor():
            return _merged(bits, [descriptor.axis])
        case nn.L2NormalizationDescriptor() | nn.NormalizationDescriptor():
            return _merged(bits, [-1])
        case nn.ResizeDescriptor():
            return _merged(bits, (axis for axis in range(x.rank) if x.shape[axis] != output.shape[axis]))
        case nn.SpaceToBatchNdDescriptor() | nn.BatchToSpaceNdDescriptor():
            return _placed(layer, operands)
    if isinstance(descriptor, Windowed):
        return _merged(bits, _window_axes(layer, descriptor))
    if Trait.PLACES in layer.traits:
        return _placed(layer, operands)
    if layer.traits & (Trait.UNARY | Trait.BINARY) or x.shape == output.shape:
        return reduce(np.bitwise_or, operands)
    return np.zeros((1,) * output.rank, np.uint8)


def mixed_outputs(
    network: Network, axes: Mapping[str, int], ignored: Collection[str], outputs: Iterable[Binding]
) -> list[Binding]:
    """Those of which an element comes from both items. `ignored` has nodes whose reductions do not count."""
    known: dict[Value, Array] = {}

    def bits_of(value: Value) -> Array:
        return known.get(value, np.zeros((1,) * value.rank, np.uint8))

    for name, _, value in network.inputs:
        if name in axes:
            known[value] = np.array([0b01, 0b10], np.uint8).reshape(with_size((1,) * value.rank, axes[name], ITEMS))
    for layer in network.live_layers():
        is_ignored = Trait.REDUCES in layer.traits and layer.origin.location in ignored
        if not is_ignored and len(layer.outputs) == 1 and any(value in known for value in layer.inputs):
            known[layer.output] = _compact(_followed(layer, list(map(bits_of, layer.inputs))))
    return [each for each in outputs if (bits_of(each.value) == _BOTH).any()]
