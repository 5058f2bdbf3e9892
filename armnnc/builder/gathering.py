"""Recipes that read at positions held by a tensor."""

from collections.abc import Sequence
from math import prod

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import Size, assume_at_least, need
from armnnc.builder.padded import Padding, as_sizes, filled, open_axes, padding_of, plain, sizes_of, with_sizes
from armnnc.network import Value
from armnnc.network.intervals import bounds
from armnnc.network.shapes import inverse_order, normalize_axis, require, with_size


def _search_behind(indices: Value) -> Value | None:
    """The result of the ArgMax or ArgMin that gives these indices, if one does."""
    while isinstance(indices.made_by, nn.CastDescriptor | nn.ReshapeDescriptor):
        indices = indices.operands[0]
    return indices if isinstance(indices.made_by, nn.ArgMinMaxDescriptor) else None


def _inside(b: Builder, indices: Value, size: int) -> Value:
    """A branch that is not taken may compute any index, and one outside its table fails the whole run."""
    search = _search_behind(indices)
    is_safe = not b.may_be_discarded or (search and bounds(search).high < size)
    return indices if is_safe else b.clamp(indices, 0, size - 1)


def wrapped(b: Builder, indices: Value, size: Size | Sequence[Size]) -> Value:
    """Counts negative indices from the end, which only CpuRef would do by itself.

    With several sizes, the last axis holds coordinates.
    """
    indices = b.cast(indices, I32)
    data = plain(b, indices)
    is_known = data.is_constant and data.data.min(initial=0) >= 0
    if is_known or _search_behind(data) or Padding.POSITIONS in padding_of(indices):
        return indices
    ends = as_sizes(b, size, I32)
    result = b.sub(indices, b.mul(b.clamp(indices, -1, 0), ends))
    # A source with no rows to read from reads none, but the file does.
    return result if ends.is_constant else b.cast(b.relu(b.cast(result, F32)), I32)


def with_safe_padding(b: Builder, indices: Value) -> Value:
    """A plain value whose padding reads a row that is there."""
    if Padding.POSITIONS in padding_of(indices) or plain(b, indices).is_constant:
        return plain(b, indices)
    return filled(b, indices, 0, rows=0)


def _reads(b: Builder, indices: Value, sizes: Sequence[Size]) -> Value:
    """As `with_safe_padding`, for indices into axes of those sizes."""
    data = with_safe_padding(b, indices)
    for size in sizes:
        need(size, int(data.data.max(initial=0)) + 1 if data.is_constant else np.inf)
    return data


def _picked_padding(x: Value) -> Padding:
    return padding_of(x) & ~Padding.ZERO


def gather(b: Builder, x: Value, indices: Value, axis: int, batch_dims: int = 0) -> Value:
    """Indices known only at run time must not be negative."""
    axis = normalize_axis(axis, x.rank)
    if open_axes(x) or open_axes(indices):
        sizes = sizes_of(x)
        if indices.is_constant and indices.size and axis in open_axes(x):
            assume_at_least(b, sizes[axis], max(int(indices.data.max()) + 1, -int(indices.data.min())))
            indices = wrapped(b, indices, sizes[axis])
        data = gather(b, plain(b, x), _reads(b, indices, [sizes[axis]]), axis, batch_dims)
        sizes = (*sizes[:axis], *sizes_of(indices)[batch_dims:], *sizes[axis + 1 :])
        return with_sizes(b, data, sizes, _picked_padding(x))
    shape = (*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])
    if prod(x.shape[:batch_dims]) > 1:
        rows = prod(x.shape[:axis])
        starts = np.arange(rows).reshape(prod(x.shape[:batch_dims]), -1, 1) * x.shape[axis]
        indices = b.add(b.reshape(b.cast(indices, I32), (len(starts), 1, -1)), starts)
        x, axis = b.reshape(x, (rows * x.shape[axis], *x.shape[axis + 1 :])), 0
    if indices.is_constant:
        return b.reshape(b.take(x, indices.data, axis), shape)
    flat = _inside(b, b.reshape(b.cast(indices, I32), [-1]), x.shape[axis])
    return b.reshape(b.emit(nn.GatherDescriptor(axis), x, flat), shape)


def gather_elements(b: Builder, x: Value, indices: Value, axis: int) -> Value:
    """For each position of `indices`, the element of `x` there but at that index along the axis."""
    axis = normalize_axis(axis, x.rank)
    if open_axes(x) or open_axes(indices):
        for size in sizes_of(x):
            need(size)
        data = gather_elements(b, plain(b, x), with_safe_padding(b, indices), axis)
        return with_sizes(b, data, sizes_of(indices))
    return gather(b, b.reshape(x, [-1]), element_positions(b, x, indices, axis), 0)


def element_positions(b: Builder, x: Value, indices: Value, axis: int) -> Value:
    require(indices.rank == x.rank, "the indices must have the data's rank")
    b.charge(8 * indices.size)
    grid = np.indices(with_size(indices.shape, axis, 1), sparse=True)
    starts = np.ravel_multi_index(grid, x.shape)
    return b.add(b.mul(b.cast(indices, I32), prod(x.shape[axis + 1 :])), starts)


def row_numbers(b: Builder, shape: tuple[int, ...], coordinates: Value) -> Value:
    """Coordinates along the last axis, as positions in a row-major array of that shape."""
    coordinates = b.cast(coordinates, I32)
    if coordinates.is_constant:
        require(((coordinates.data >= 0) & (coordinates.data < shape)).all(), "a coordinate is out of range")
    terms = [b.pick(coordinates, -1, axis) for axis in range(len(shape))]
    strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return b.total([term if stride == 1 else b.mul(term, stride) for term, stride in zip(terms, strides)])


def gather_nd(b: Builder, x: Value, coordinates: Value, batch_dims: int = 0) -> Value:
    end = batch_dims + coordinates.shape[-1]
    require(end <= x.rank, "there are more coordinates than axes")
    if open_axes(x) or open_axes(coordinates):
        sizes = sizes_of(x)
        data = gather_nd(b, plain(b, x), _reads(b, coordinates, sizes[batch_dims:end]), batch_dims)
        return with_sizes(b, data, (*sizes_of(coordinates)[:-1], *sizes[end:]), _picked_padding(x))
    rows = b.reshape(x, (*x.shape[:batch_dims], prod(x.shape[batch_dims:end]), *x.shape[end:]))
    return gather(b, rows, row_numbers(b, x.shape[batch_dims:end], coordinates), batch_dims, batch_dims)


def reverse_prefixes(b: Builder, x: Value, lengths: Value, batch_axis: int, time_axis: int) -> Value:
    """Reverses as many steps of each sequence as its length says."""
    batch_axis, time_axis = normalize_axis(batch_axis, x.rank), normalize_axis(time_axis, x.rank)
    require(batch_axis != time_axis, "the batch and the sequence must be on different axes")
    if open_axes(x):
        data = reverse_prefixes(b, plain(b, x), filled(b, lengths, 0), batch_axis, time_axis)
        return with_sizes(b, data, sizes_of(x), padding_of(x))
    order = (batch_axis, time_axis, *(axis for axis in range(x.rank) if axis not in (batch_axis, time_axis)))
    times = b.positions((1, x.shape[time_axis]))
    mirrored = b.sub(b.sub(b.reshape(b.cast(lengths, I32), (-1, 1)), 1), times)
    sources = b.select(b.less(mirrored, 0), times, mirrored)
    return b.transpose(gather(b, b.transpose(x, order), sources, 1, batch_dims=1), inverse_order(order))


def one_hot(b: Builder, indices: Value, depth: int, axis: int, on: Value, off: Value) -> Value:
    """An index outside [0, depth) gives `off` throughout."""
    axis = normalize_axis(axis, indices.rank + 1)
    b.charge(8 * depth)
    classes = np.arange(depth).reshape(with_size((1,) * (indices.rank + 1), axis, depth))
    hot = b.equal(b.expand_dims(b.cast(indices, I32), axis), classes)
    return b.select(hot, b.reshape(on, ()), b.reshape(off, ()))
