"""Sparse weights, made dense."""

from typing import Any, NamedTuple

import numpy as np
from tflite.DimensionType import DimensionType
from tflite.Int32Vector import Int32Vector
from tflite.Uint8Vector import Uint8Vector
from tflite.Uint16Vector import Uint16Vector

from armnnc.limits import MAX_SOURCE_RANK, check_folded_size
from armnnc.network.tensor import Array, Shape

_VECTORS = {1: Int32Vector, 2: Uint16Vector, 3: Uint8Vector}


class Level(NamedTuple):
    """One dimension in storage order: dense with a size, or compressed with segments and indices."""

    size: int
    segments: Array | None = None
    indices: Array | None = None


class Sparsity(NamedTuple):
    order: list[int]
    block_axes: list[int]
    levels: list[Level]


def _vector(kind: int, table: Any) -> Array:
    vector = _VECTORS[kind]()
    vector.Init(table.Bytes, table.Pos)
    return np.asarray(vector.ValuesAsNumpy() if vector.ValuesLength() else (), np.int64)


def read_sparsity(raw: Any) -> Sparsity | None:
    if raw is None:
        return None
    if max(raw.DimMetadataLength(), raw.TraversalOrderLength(), raw.BlockMapLength()) > MAX_SOURCE_RANK:
        raise ValueError("a sparse tensor has too many dimensions")
    levels = [
        Level(level.DenseSize())
        if level.Format() == DimensionType.DENSE
        else Level(
            0,
            _vector(level.ArraySegmentsType(), level.ArraySegments()),
            _vector(level.ArrayIndicesType(), level.ArrayIndices()),
        )
        for level in map(raw.DimMetadata, range(raw.DimMetadataLength()))
    ]
    order = [raw.TraversalOrder(at) for at in range(raw.TraversalOrderLength())]
    return Sparsity(order, [raw.BlockMap(at) for at in range(raw.BlockMapLength())], levels)


def densify(sparsity: Sparsity, values: Array, shape: Shape) -> Array:
    rank, count = len(shape), 1
    coordinates: list[Array] = []
    for size, segments, indices in sparsity.levels:
        if segments is None or indices is None:
            check_folded_size(8 * count * size)
            repeats, indices = np.full(count, size), np.tile(np.arange(size), count)
        else:
            repeats = np.diff(segments)
            if len(repeats) != count or repeats.sum() != len(indices) or repeats.min(initial=0) < 0:
                raise ValueError("its sparse segments do not fit")
        coordinates = [*(column.repeat(repeats) for column in coordinates), indices]
        count = len(indices)
    by_axis = dict(zip(sparsity.order, coordinates, strict=True))
    for block, axis in enumerate(sparsity.block_axes, rank):
        by_axis[axis] = by_axis[axis] * sparsity.levels[sparsity.order.index(block)].size + by_axis[block]
    dense = np.zeros(shape, values.dtype)
    dense[tuple(by_axis[axis] for axis in range(rank))] = values
    return dense
