"""Pooling, resizing, and moves between space and the batch or channel axis."""

import numpy as np

from armnnc import network as nn
from armnnc.network import PaddingMethod, PoolingAlgorithm, ResizeMethod
from armnnc.network.descriptors.spatial import Pools
from armnnc.network.tensor import Array
from armnnc.reference.kernels.windows import in_either_layout, padded, windows
from armnnc.reference.numbers import FLOAT_MAX, round_half_away
from armnnc.reference.registry import Sees, kernel


@kernel(nn.Pooling2dDescriptor, nn.Pooling3dDescriptor)
@in_either_layout
def pool(layer: Pools, x: Array) -> Array:
    largest = layer.pool_type is PoolingAlgorithm.Max
    spatial = x.shape[1:-1]
    sizes = layer.pooled_sizes(x.shape[1:-1])
    pads = []
    area = np.ones(1, np.float32)
    outside = np.zeros(1, bool)
    for axis, (size, count, k, stride, pad) in enumerate(zip(spatial, sizes, layer.kernel, layer.strides, layer.pads)):
        pads.append((pad[0], max(0, (count - 1) * stride + k - size - pad[0])))
        starts = (np.arange(count) * stride - pad[0]).reshape(-1, *[1] * (len(spatial) - axis))
        ends = np.minimum(starts + k, size + pad[1])
        outside = outside | (ends <= 0)
        if layer.padding_method is PaddingMethod.Exclude:
            starts = starts.clip(0, size)
            ends = ends.clip(0, size)
        area = area * (ends - starts).astype(np.float32)

    x = padded(np.square(x) if layer.pool_type is PoolingAlgorithm.L2 else x, pads, -np.inf if largest else 0)
    view = windows(x, layer.kernel, layer.strides, layer.dilations)[(slice(None), *map(slice, sizes))]
    window_axes = tuple(range(-1 - len(spatial), -1))
    result = np.fmax.reduce(view, window_axes, initial=-FLOAT_MAX) if largest else view.sum(window_axes) / area
    result = np.sqrt(result) if layer.pool_type is PoolingAlgorithm.L2 else result
    return np.where(outside, np.float32(0), result) if outside.any() else np.asarray(result)


def source_positions(layer: nn.ResizeDescriptor, size: int, target: int) -> Array:
    """Where CpuRef reads for each output index, in its own float32 arithmetic; whole numbers for nearest."""
    corners = layer.align_corners and target > 1
    scale = np.float32(size - corners) / np.float32(target - corners)
    half = np.float32(0.5 * layer.half_pixel_centers)
    positions = (np.arange(target, dtype=np.float32) + half) * scale
    if layer.method is ResizeMethod.Bilinear:
        return np.asarray(np.clip(positions - half, 0, size - 1))
    return np.asarray(np.minimum(round_half_away(positions) if layer.align_corners else np.floor(positions), size - 1))


@kernel(nn.ResizeDescriptor)
@in_either_layout
def resize(layer: nn.ResizeDescriptor, x: Array) -> Array:
    for axis, target in ((2, layer.target_width), (1, layer.target_height)):
        positions = source_positions(layer, x.shape[axis], target)
        low = positions.astype(np.intp)
        if layer.method is ResizeMethod.NearestNeighbor:
            x = x.take(low, axis)
        else:
            weight = (positions - low.astype(np.float32)).reshape(-1, *[1] * (3 - axis))
            x = weight * x.take(np.minimum(low + 1, x.shape[axis] - 1), axis) + (1 - weight) * x.take(low, axis)
    return x


@kernel(nn.SpaceToDepthDescriptor)
@in_either_layout
def space_to_depth(layer: nn.SpaceToDepthDescriptor, x: Array) -> Array:
    batch, height, width, channels = x.shape
    block = layer.block_size
    blocks = x.reshape(batch, height // block, block, width // block, block, channels).swapaxes(2, 3)
    return blocks.reshape(batch, height // block, width // block, -1)


@kernel(nn.DepthToSpaceDescriptor, sees=Sees.Stored)
@in_either_layout
def depth_to_space(layer: nn.DepthToSpaceDescriptor, x: Array) -> Array:
    batch, height, width, _ = x.shape
    block = layer.block_size
    blocks = x.reshape(batch, height, width, block, block, -1).swapaxes(2, 3)
    return blocks.reshape(batch, height * block, width * block, -1)


@kernel(nn.SpaceToBatchNdDescriptor)
@in_either_layout
def space_to_batch(layer: nn.SpaceToBatchNdDescriptor, x: Array) -> Array:
    x = padded(x, layer.pad_list)
    block = layer.block_shape
    phases = (x[(slice(None), *map(slice, start, [None] * len(block), block))] for start in np.ndindex(block))
    return np.concatenate(list(phases))


@kernel(nn.BatchToSpaceNdDescriptor)
@in_either_layout
def batch_to_space(layer: nn.BatchToSpaceNdDescriptor, x: Array) -> Array:
    block = layer.block_shape
    phases = x.reshape(*block, -1, *x.shape[1:])
    whole = np.empty((phases.shape[len(block)], *np.multiply(x.shape[1:-1], block), x.shape[-1]), x.dtype)
    for start in np.ndindex(block):
        whole[(slice(None), *map(slice, start, [None] * len(block), block))] = phases[start]
    return whole[(slice(None), *(slice(crop[0], size - crop[1]) for crop, size in zip(layer.crops, whole.shape[1:])))]
