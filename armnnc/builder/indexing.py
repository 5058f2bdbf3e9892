"""Recipes that read at positions held by a tensor."""

from math import prod

import numpy as np

from armnnc import network as nn
from armnnc.builder.emitter import F32, I32
from armnnc.builder.reductions import Reductions
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_TOP_K
from armnnc.network import Value
from armnnc.network.shapes import inverse_order, normalize_axis, require, with_size
from armnnc.network.tensor import Array
from armnnc.reference.numbers import FLOAT_MAX


class Indexing(Reductions):
    def wrapped(self, indices: Value, size: int | Array) -> Value:
        """Counts negative indices from the end, which only CpuRef would do by itself."""
        indices = self.cast(indices, I32)
        source = indices.operands[0] if isinstance(indices.made_by, nn.CastDescriptor) else indices
        source = source.operands[0] if isinstance(source.made_by, nn.ReshapeDescriptor) else source
        if isinstance(source.made_by, nn.ArgMinMaxDescriptor):
            return indices
        return self.sub(indices, self.mul(self.clamp(indices, -1, 0), np.asarray(size)))

    def gather(self, x: Value, indices: Value, axis: int, batch_dims: int = 0) -> Value:
        """Indices known only at run time must not be negative."""
        axis = normalize_axis(axis, x.rank)
        shape = (*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])
        if batch_dims:
            rows = prod(x.shape[:axis])
            starts = np.arange(rows).reshape(prod(x.shape[:batch_dims]), -1, 1) * x.shape[axis]
            indices = self.add(self.reshape(self.cast(indices, I32), (len(starts), 1, -1)), starts)
            x, axis = self.reshape(x, (rows * x.shape[axis], *x.shape[axis + 1 :])), 0
        if indices.is_constant:
            return self.reshape(self.take(x, indices.data, axis), shape)
        return self.reshape(self.emit(nn.GatherDescriptor(axis), x, self.reshape(self.cast(indices, I32), [-1])), shape)

    def gather_elements(self, x: Value, indices: Value, axis: int) -> Value:
        """For each position of `indices`, the element of `x` there but at that index along the axis."""
        axis = normalize_axis(axis, x.rank)
        return self.gather(self.reshape(x, [-1]), self.element_positions(x, indices, axis), 0)

    def element_positions(self, x: Value, indices: Value, axis: int) -> Value:
        require(indices.rank == x.rank, "the indices must have the data's rank")
        self.charge(8 * indices.size)
        grid = np.indices(with_size(indices.shape, axis, 1), sparse=True)
        starts = np.ravel_multi_index(grid, x.shape)
        return self.add(self.mul(self.cast(indices, I32), prod(x.shape[axis + 1 :])), starts)

    def row_numbers(self, shape: tuple[int, ...], coordinates: Value) -> Value:
        """Coordinates along the last axis, as positions in a row-major array of that shape."""
        coordinates = self.cast(coordinates, I32)
        if coordinates.is_constant:
            require(((coordinates.data >= 0) & (coordinates.data < shape)).all(), "a coordinate is out of range")
        terms = [self.pick(coordinates, -1, axis) for axis in range(len(shape))]
        strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return self.total([term if stride == 1 else self.mul(term, stride) for term, stride in zip(terms, strides)])

    def gather_nd(self, x: Value, coordinates: Value, batch_dims: int = 0) -> Value:
        end = batch_dims + coordinates.shape[-1]
        require(end <= x.rank, "there are more coordinates than axes")
        rows = self.reshape(x, (*x.shape[:batch_dims], -1, *x.shape[end:]))
        return self.gather(rows, self.row_numbers(x.shape[batch_dims:end], coordinates), batch_dims, batch_dims)

    def reverse_prefixes(self, x: Value, lengths: Value, batch_axis: int, time_axis: int) -> Value:
        """Reverses as many steps of each sequence as its length says."""
        order = (batch_axis, time_axis, *(axis for axis in range(x.rank) if axis not in (batch_axis, time_axis)))
        times = self.positions((1, x.shape[time_axis]))
        mirrored = self.sub(self.sub(self.reshape(self.cast(lengths, I32), (-1, 1)), 1), times)
        sources = self.select(self.less(mirrored, 0), times, mirrored)
        return self.transpose(self.gather(self.transpose(x, order), sources, 1, batch_dims=1), inverse_order(order))

    def one_hot(self, indices: Value, depth: int, axis: int, on: Value, off: Value) -> Value:
        """An index outside [0, depth) gives `off` throughout."""
        axis = normalize_axis(axis, indices.rank + 1)
        self.charge(8 * depth)
        classes = np.arange(depth).reshape(with_size((1,) * (indices.rank + 1), axis, depth))
        hot = self.equal(self.expand_dims(self.cast(indices, I32), axis), classes)
        return self.select(hot, self.reshape(on, ()), self.reshape(off, ()))

    def top_k(self, x: Value, k: int, axis: int, *, largest: bool = True) -> tuple[Value, Value]:
        """Sorted values and their Signed32 indices; equal values come in the order of their indices."""
        axis = normalize_axis(axis, x.rank)
        require(0 < k <= x.shape[axis], f"k is {k} on an axis of size {x.shape[axis]}")
        if k > MAX_TOP_K:
            raise UnsupportedModelError(
                f"k is {k}; each of the k results takes its own layers, so the limit is {MAX_TOP_K}"
            )
        left = self.maximum(self.cast(x, F32) if largest else self.neg(self.cast(x, F32)), -FLOAT_MAX)
        places = np.arange(x.shape[axis], dtype=np.float32).reshape(with_size((1,) * x.rank, axis, -1))
        found = []
        for _ in range(k):
            found.append(self.arg_extreme(left, axis, largest=True, keep_dims=True))
            distance = self.abs(self.sub(self.cast(found[-1], F32), places))
            left = self.minimum(left, self.mul(self.sub(distance, 0.5), np.inf))
        indices = self.concat(found, axis)
        return self.gather_elements(x, indices, axis), indices
