"""StableHLO's gather and scatter, which read and write windows of a tensor at the starts that another one holds."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from armnnc.builder import Builder, gathering, scattering
from armnnc.builder.emitter import I32
from armnnc.errors import UnsupportedModelError
from armnnc.network import ReduceOperation, Value
from armnnc.network.shapes import inverse_order, require, with_size
from armnnc.parsers.registry import Ints
from armnnc.parsers.tflite.context import Context, tflite_op
from armnnc.parsers.traits import OpTrait

# By the operators in the subgraph that combines an old element with its update.
_REDUCTIONS: dict[tuple[str, ...], ReduceOperation | None] = {
    (): None,
    ("STABLEHLO_ADD",): ReduceOperation.Sum,
    ("STABLEHLO_MAXIMUM",): ReduceOperation.Max,
    ("STABLEHLO_MINIMUM",): ReduceOperation.Min,
    ("STABLEHLO_MULTIPLY",): ReduceOperation.Prod,
}


class _Windows(NamedTuple):
    """Windows of one shape. Axes that they cover whole come last in `order`, so that they are runs of rows."""

    shape: Sequence[int]
    # The shape in which the windows themselves are laid out.
    batch: Sequence[int]
    order: Sequence[int]
    # For each of the other axes: where each window starts, as a vector.
    starts: dict[int, Value]

    def coordinates(self, b: Builder) -> list[Value]:
        """Of their rows, on each axis that has starts. They broadcast to [windows, *sizes on those axes]."""
        ones = (1,) * (1 + len(self.starts))
        return [
            b.add(b.reshape(start, with_size(ones, 0, -1)), b.positions(with_size(ones, place, self.shape[axis])))
            for place, (axis, start) in enumerate(self.starts.items(), 1)
        ]

    def rows_of(self, b: Builder, x: Value) -> Value:
        return b.reshape(b.transpose(x, self.order), (prod(x.shape[axis] for axis in self.starts), -1))

    def row_numbers(self, b: Builder, x: Value) -> Value:
        sizes = [x.shape[axis] for axis in self.starts]
        return b.total([b.mul(each, prod(sizes[place:])) for place, each in enumerate(self.coordinates(b), 1)])


def _windows(b: Builder, x: Value, indices: Value, vector_axis: int, axes: Ints, shape: Sequence[int]) -> _Windows:
    """Along `vector_axis`, the indices give a start on each of `axes`."""
    require(indices.data_type.is_wide_integer, "the indices must be integers")
    require(0 <= vector_axis <= indices.rank, f"indices of rank {indices.rank} have no axis {vector_axis}")
    vectors = b.expand_dims(indices, -1) if vector_axis == indices.rank else b.move_axis(indices, vector_axis, -1)
    require(_are_axes(axes, x.rank) and len(axes) == vectors.shape[-1] > 0, f"the indices do not fit axes {list(axes)}")
    fits = len(shape) == x.rank and all(0 < size <= whole for size, whole in zip(shape, x.shape))
    require(fits, f"a window of {list(shape)} does not fit shape {list(x.shape)}")
    listed = b.reshape(b.cast(vectors, I32), (-1, len(axes)))
    starts = {
        axis: b.pick(listed, 1, axes.index(axis)) if axis in axes else b.constant([0], I32)
        for axis in range(x.rank)
        if axis in axes or shape[axis] < x.shape[axis]
    }
    return _Windows(shape, vectors.shape[:-1], [*starts, *_others(list(starts), x.rank)], starts)


def _are_axes(axes: Sequence[int], rank: int) -> bool:
    return len(set(axes) & set(range(rank))) == len(axes)


def _others(axes: Sequence[int], rank: int) -> list[int]:
    require(_are_axes(axes, rank), f"{list(axes)} are not axes of a tensor of rank {rank}")
    return [axis for axis in range(rank) if axis not in axes]


@tflite_op("STABLEHLO_GATHER", traits=OpTrait.STORED)
def gather(
    b: Builder,
    x: Value,
    indices: Value,
    *,
    offset_dims: Ints | None,
    collapsed_slice_dims: Ints | None,
    start_index_map: Ints | None,
    index_vector_dim: int,
    slice_sizes: Ints | None,
    indices_are_sorted: bool,
) -> Value:
    """A window that would overhang is moved inside."""
    windows = _windows(b, x, indices, index_vector_dim, start_index_map or (), slice_sizes or ())
    inside = {axis: b.clamp(start, 0, x.shape[axis] - windows.shape[axis]) for axis, start in windows.starts.items()}
    rows = gathering.gather(b, windows.rows_of(b, x), windows._replace(starts=inside).row_numbers(b, x), 0)
    read = b.reshape(rows, (-1, *(windows.shape[axis] for axis in windows.order)))
    read = b.transpose(read, [0, *(1 + axis for axis in inverse_order(windows.order))])
    kept = [windows.shape[axis] for axis in _others(collapsed_slice_dims or (), x.rank)]
    read = b.reshape(read, (*windows.batch, *kept))
    require(len(offset_dims or ()) == len(kept), "offset_dims must list each axis that is not collapsed")
    return b.transpose(read, inverse_order([*_others(offset_dims or (), read.rank), *(offset_dims or ())]))


@tflite_op("STABLEHLO_SCATTER", traits=OpTrait.ON_INTEGERS | OpTrait.BOOLEANS, limits="one input")
def scatter(
    b: Builder,
    x: Value,
    indices: Value,
    updates: Value,
    *,
    node: Context,
    update_window_dims: Ints | None,
    inserted_window_dims: Ints | None,
    scatter_dims_to_operand_dims: Ints | None,
    index_vector_dim: int,
    update_computation_subgraph_index: int,
    indices_are_sorted: bool,
    unique_indices: bool,
) -> Value:
    """An update that falls outside the tensor is dropped."""
    body = tuple(each.operator for each in node.subgraph(update_computation_subgraph_index).nodes)
    if body not in _REDUCTIONS:
        raise UnsupportedModelError(f"its updates are combined by {', '.join(body)}, which LiteRT does not run either")
    window_axes, kept = update_window_dims or (), _others(inserted_window_dims or (), x.rank)
    batch_axes = _others(window_axes, updates.rank)
    require(len(window_axes) == len(kept), "update_window_dims must list each axis that is not inserted")
    sizes = {axis: updates.shape[source] for axis, source in zip(kept, window_axes)}
    shape = [sizes.get(axis, 1) for axis in range(x.rank)]
    windows = _windows(b, x, indices, index_vector_dim, scatter_dims_to_operand_dims or (), shape)
    require([updates.shape[axis] for axis in batch_axes] == list(windows.batch), "the updates do not fit the indices")

    listed = b.reshape(b.transpose(updates, [*batch_axes, *window_axes]), (-1, *shape))
    listed = b.transpose(listed, [0, *(1 + axis for axis in windows.order)])
    near = {axis: b.clamp(start, -shape[axis], x.shape[axis]) for axis, start in windows.starts.items()}
    windows, rows = windows._replace(starts=near), windows.rows_of(b, x)
    places = windows.row_numbers(b, x)
    for axis, coordinate in list(zip(near, windows.coordinates(b)))[1:]:
        # Only on the first axis does a coordinate that is out of range give a row that is out of range.
        places = b.select(b.equal(coordinate, b.clamp(coordinate, 0, x.shape[axis] - 1)), places, -1)
    rows = scattering.scatter_rows(b, rows, places, listed, _REDUCTIONS[body])
    return b.transpose(b.reshape(rows, [x.shape[axis] for axis in windows.order]), inverse_order(windows.order))
