"""Recipes for integers that have a scale and a zero point for each block along an axis."""

from typing import NamedTuple

import numpy as np

from armnnc.builder import Builder, gathering
from armnnc.builder.emitter import F32, SMALL_BYTES
from armnnc.builder.padded import Padding, open_axes, sizes_of, with_sizes
from armnnc.network import Value
from armnnc.network.tensor import Array, DeferredTensor


class Blocks(NamedTuple):
    """`scales` and `zeros` have the rank of `stored`. On each axis, `sizes` says how many integers share an entry."""

    stored: Value
    scales: Value
    zeros: Value
    sizes: tuple[int, ...]


class BlockTensor(DeferredTensor):
    """The real values of constant blocks. They are kept, so that a table can stay narrow."""

    def __init__(self, blocks: Blocks) -> None:
        depth = 1 + max(value.constant.depth for value in blocks[:3] if value.constant)
        super().__init__(blocks.stored.info.with_type(F32), self._real, depth)
        self.blocks = blocks

    def _real(self) -> Array:
        stored, scales, zeros, sizes = self.blocks
        real: Array = stored.data.astype(np.float32)
        real -= _for_each_element(zeros.data, stored.shape, sizes)
        real *= _for_each_element(scales.data, stored.shape, sizes)
        return real


def _for_each_element(parameter: Array, shape: tuple[int, ...], sizes: tuple[int, ...]) -> Array:
    for axis, (length, size) in enumerate(zip(shape, sizes)):
        if size > 1 and parameter.shape[axis] > 1:
            parameter = parameter.take(np.arange(length) // size, axis)
    return parameter


def real_constant(b: Builder, blocks: Blocks) -> Value:
    tensor = BlockTensor(blocks)
    if tensor.info.num_bytes <= SMALL_BYTES:
        return b.constant(tensor.data)
    return Value(tensor.info, constant=tensor)


def gather(b: Builder, blocks: Blocks, indices: Value, axis: int) -> Value:
    """The real values at those indices. Only they are dequantised, so the table keeps a byte for each number."""
    stored, scales, zeros, sizes = blocks
    if open_axes(indices):
        shape = (*stored.shape[:axis], *sizes_of(indices), *stored.shape[axis + 1 :])
        return with_sizes(b, gather(b, blocks, gathering.with_safe_padding(b, indices), axis), shape, Padding.FINITE)
    rows = b.reshape(indices, [-1])
    integers = b.cast(gathering.gather(b, stored, rows, axis), F32)
    # Where the blocks fill the last axis, it is split, and an entry broadcasts over its block.
    splits = axis != stored.rank - 1 and sizes[-1] > 1 and stored.shape[-1] % sizes[-1] == 0

    def read(parameter: Value) -> Value:
        if parameter.shape[axis] > 1:
            parameter = gathering.gather(b, parameter, b.floor_div(rows, sizes[axis]), axis)
        parameter = b.cast(parameter, F32)
        for other in range(stored.rank - splits):
            if other != axis and parameter.shape[other] > 1:
                parameter = b.take(parameter, np.arange(stored.shape[other]) // sizes[other], other)
        return b.expand_dims(parameter, -1) if splits else parameter

    grouped = b.reshape(integers, (*integers.shape[:-1], -1, sizes[-1])) if splits else integers
    real = b.mul(b.sub(grouped, read(zeros)), read(scales))
    return b.reshape(real, (*stored.shape[:axis], *indices.shape, *stored.shape[axis + 1 :]))
