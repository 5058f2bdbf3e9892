"""Kernels that move elements without changing them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from armnnc import network as nn
from armnnc.network import PaddingMode, ScatterNdFunction, Tensor, TensorInfo
from armnnc.network.shapes import inverse_order, require
from armnnc.network.tensor import Array, Shape
from armnnc.reference.numbers import decode, encode
from armnnc.reference.registry import Sees, kernel


def _box(begin: Shape, size: Shape) -> tuple[slice, ...]:
    return tuple(slice(start, start + count) for start, count in zip(begin, size))


@kernel(nn.ReshapeDescriptor, sees=Sees.Stored)
def reshape(layer: nn.ReshapeDescriptor, x: Array) -> Array:
    return x.reshape([-1 if size == 0xFFFFFFFF else size for size in layer.target_shape])


@kernel(nn.TransposeDescriptor, sees=Sees.Stored)
def transpose(layer: nn.TransposeDescriptor, x: Array) -> Array:
    return x.transpose(layer.dim_mappings)


@kernel(nn.PermuteDescriptor, sees=Sees.Stored)
def permute(layer: nn.PermuteDescriptor, x: Array) -> Array:
    return x.transpose(inverse_order(layer.dim_mappings))


@kernel(nn.SliceDescriptor, sees=Sees.Stored)
def box(layer: nn.SliceDescriptor, x: Array) -> Array:
    return x[_box(layer.begin, layer.size)]


@kernel(nn.StridedSliceDescriptor, sees=Sees.Stored)
def strided_slice(layer: nn.StridedSliceDescriptor, x: Array) -> Array:
    index = [
        taken[0]
        if layer.shrink_axis_mask >> axis & 1
        else slice(taken.start, None if taken.stop < 0 else taken.stop, taken.step)
        if taken
        else slice(0)
        for axis, taken in enumerate(layer.ranges(x.shape))
    ]
    return np.atleast_1d(x[tuple(index)])


@kernel(nn.SplitterDescriptor, sees=Sees.Stored)
def split(layer: nn.SplitterDescriptor, x: Array) -> tuple[Array, ...]:
    return tuple(x[_box(begin, size)] for begin, size in zip(layer.origins.view_origins, layer.view_sizes))


@kernel(nn.ConcatDescriptor)
def concat(layer: nn.ConcatDescriptor, *parts: Array) -> Array:
    ends = np.add(layer.view_origins, [part.shape for part in parts])
    whole = np.empty(ends.max(axis=0), np.result_type(*{part.dtype for part in parts}))
    for begin, part in zip(layer.view_origins, parts):
        whole[_box(begin, part.shape)] = part
    return whole


@kernel(nn.StackDescriptor)
def stack(layer: nn.StackDescriptor, *parts: Array) -> Array:
    return np.stack(parts, layer.axis)


@kernel(nn.TileDescriptor)
def tile(layer: nn.TileDescriptor, x: Array) -> Array:
    return np.tile(x, layer.multiples)


@kernel(nn.ReverseV2Descriptor, first_index=1)
def reverse(layer: nn.ReverseV2Descriptor, x: Array, axes: Array) -> Array:
    return np.flip(x, tuple({int(axis) % x.ndim for axis in axes.ravel()}))


@kernel(nn.ChannelShuffleDescriptor)
def channel_shuffle(layer: nn.ChannelShuffleDescriptor, x: Array) -> Array:
    return x.take(np.arange(x.shape[layer.axis]).reshape(layer.num_groups, -1).T.ravel(), layer.axis)


@kernel(nn.PadDescriptor, sees=Sees.Tensors)
def pad(layer: nn.PadDescriptor, outputs: Sequence[TensorInfo], x: Tensor) -> Array:
    (output,) = outputs
    stored = x.data if x.info.quantization == output.quantization else encode(output, decode(x.info, x.data))
    if layer.padding_mode is not PaddingMode.Constant:
        return np.pad(stored, layer.pad_list, "reflect" if layer.padding_mode is PaddingMode.Reflect else "symmetric")
    return np.pad(stored, layer.pad_list, constant_values=np.float32(layer.pad_value).astype(stored.dtype))


@kernel(nn.GatherDescriptor, first_index=1)
def gather(layer: nn.GatherDescriptor, x: Array, indices: Array) -> Any:
    size = x.shape[layer.axis]
    require(((-size <= indices) & (indices < size)).all(), f"an index lies outside an axis of size {size}")
    return x.take(indices, layer.axis)


def _coordinates(x: Array, indices: Array) -> tuple[Array, ...]:
    require(((indices >= 0) & (indices < x.shape[: indices.shape[-1]])).all(), "a coordinate is out of range")
    return tuple(np.moveaxis(indices, -1, 0))


@kernel(nn.GatherNdDescriptor, first_index=1)
def gather_nd(layer: nn.GatherNdDescriptor, x: Array, indices: Array) -> Array:
    return np.atleast_1d(x[_coordinates(x, indices)])


@kernel(nn.ScatterNdDescriptor, sees=Sees.Numbers)
def scatter_nd(layer: nn.ScatterNdDescriptor, x: Array, indices: Array, updates: Array) -> Array:
    combine = {
        ScatterNdFunction.Add: np.add,
        ScatterNdFunction.Sub: np.subtract,
        ScatterNdFunction.Max: np.maximum,
        ScatterNdFunction.Min: np.minimum,
    }
    result = x.copy()
    where = _coordinates(x, indices)
    if layer.function is ScatterNdFunction.Update:
        result[where] = updates
    else:
        combine[layer.function].at(result, where, updates)
    return result


@kernel(nn.ShapeDescriptor, sees=Sees.Stored)
def shape(layer: nn.ShapeDescriptor, x: Array) -> Array:
    return np.array(x.shape)


@kernel(nn.RankDescriptor, sees=Sees.Stored)
def rank(layer: nn.RankDescriptor, x: Array) -> Array:
    return np.array(x.ndim)
