"""Operators that read or write at positions held by a tensor."""

import numpy as np

from armnnc.builder import Builder, demands, gathering, scattering, sorting
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import Size
from armnnc.errors import UnsupportedModelError
from armnnc.network import ReduceOperation, Value
from armnnc.network.shapes import normalize_axis
from armnnc.network.tensor import Array
from armnnc.parsers.registry import Ints
from armnnc.parsers.tflite import noise, selection  # noqa: F401 (they register themselves)
from armnnc.parsers.tflite.context import Context, tflite_op
from armnnc.parsers.tflite.tensors import quantization_of
from armnnc.parsers.traits import ANY, OpTrait, at_least
from armnnc.reference.numbers import FLOAT_MAX

# With what an empty segment holds.
_SEGMENTS = {
    "UNSORTED_SEGMENT_MAX": (ReduceOperation.Max, -FLOAT_MAX),
    "UNSORTED_SEGMENT_MIN": (ReduceOperation.Min, FLOAT_MAX),
    "UNSORTED_SEGMENT_PROD": (ReduceOperation.Prod, 1.0),
    "UNSORTED_SEGMENT_SUM": (ReduceOperation.Sum, 0.0),
}


@tflite_op("GATHER", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    demands.within_table(b, indices, x.shape[normalize_axis(axis, x.rank)])
    return gathering.gather(b, x, indices, axis, batch_dims + indices.rank if batch_dims < 0 else batch_dims)


@tflite_op("GATHER_ND", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS, ranks=(at_least(1), at_least(1)))
def gather_nd(b: Builder, x: Value, indices: Value) -> Value:
    return gathering.gather_nd(b, x, demands.within_table(b, indices, x.shape[: indices.shape[-1]]))


@tflite_op("EMBEDDING_LOOKUP", traits=OpTrait.ONE_SCALE | OpTrait.OPEN_LENGTHS)
def embedding_lookup(b: Builder, ids: Value, table: Value) -> Value:
    return gathering.gather(b, table, demands.within_table(b, ids, table.shape[0]), 0)


@tflite_op("SCATTER_ND", traits=OpTrait.ON_INTEGERS | OpTrait.ONE_SCALE | OpTrait.BOOLEANS, ranks=(at_least(1), ANY, 1))
def scatter_nd(b: Builder, indices: Value, updates: Value, shape: Ints, *, node: Context) -> Value:
    """Quantised updates are summed as steps from the zero point, and the sum wraps round."""
    zero = steps.offset if (steps := quantization_of(node.output())) else 0
    updates = b.sub(updates, zero) if zero else updates
    return scattering.scatter_nd(b, b.full(shape, zero, updates.data_type), indices, updates, ReduceOperation.Sum)


@tflite_op("SPARSE_TO_DENSE", traits=OpTrait.ONE_SCALE)
def sparse_to_dense(
    b: Builder, indices: Value, shape: Ints, values: Value, default: Value, *, validate_indices: bool = False
) -> Value:
    coordinates = b.reshape(indices, (-1, len(shape)))
    updates = b.broadcast_to(values, coordinates.shape[:1])
    return scattering.scatter_nd(b, b.broadcast_to(b.reshape(default, ()), shape), coordinates, updates, None)


@tflite_op("SEGMENT_SUM", ranks=(at_least(1), 1))
def segment_sum(b: Builder, x: Value, segments: Array) -> Value:
    zeros = b.full((int(segments.max()) + 1, *x.shape[1:]), 0, x.data_type)
    return scattering.scatter_nd(b, zeros, b.constant(segments[:, None]), x, ReduceOperation.Sum)


@tflite_op(*_SEGMENTS, limits="float32")
def unsorted_segments(b: Builder, x: Value, segments: Value, count: int, *, node: Context) -> Value:
    """A negative segment matches none, and is dropped."""
    if x.data_type is not F32:
        raise UnsupportedModelError(f"it must be float32, not {x.data_type.name}")
    (reduction, start), rows = _SEGMENTS[node.node.operator], b.reshape(x, (1, segments.size, -1))
    places, empty = b.reshape(segments, (1, -1, 1)), b.full((1, count, rows.shape[2]), start)
    return b.reshape(
        scattering.scatter_by_matching(b, empty, places, rows, reduction), (count, *x.shape[segments.rank :])
    )


@tflite_op("DYNAMIC_UPDATE_SLICE", traits=OpTrait.ONE_SCALE | OpTrait.BOOLEANS)
def dynamic_update_slice(b: Builder, x: Value, update: Value, start: Value) -> Value:
    """On each axis in turn, the update is put between the old elements before and after it."""
    blocks, firsts = [x], {}
    for axis in (axis for axis in range(x.rank) if update.shape[axis] < x.shape[axis]):
        firsts[axis] = b.clamp(b.cast(b.pick(start, 0, axis), I32), 0, x.shape[axis] - update.shape[axis])
        blocks.append(gathering.gather(b, blocks[-1], b.add(firsts[axis], b.positions((update.shape[axis],))), axis))
    for (axis, first), block in reversed([*zip(firsts.items(), blocks)]):
        old = b.positions((block.shape[axis],))
        new = b.sub(old, first)
        inside = b.equal(new, b.clamp(new, 0, update.shape[axis] - 1))
        update = gathering.gather(b, b.concat([block, update], axis), b.select(inside, b.add(new, old.size), old), axis)
    return update


@tflite_op("MATRIX_DIAG", traits=OpTrait.ON_INTEGERS, ranks=(at_least(1),))
def matrix_diag(b: Builder, diagonal: Value) -> Value:
    return matrix_set_diag(b, b.full((*diagonal.shape, diagonal.shape[-1]), 0, diagonal.data_type), diagonal)


@tflite_op("MATRIX_SET_DIAG", traits=OpTrait.ONE_SCALE, ranks=(at_least(2), at_least(1)))
def matrix_set_diag(b: Builder, x: Value, diagonal: Value) -> Value:
    rows, columns = x.shape[-2:]
    b.charge(rows * columns)
    on_each_row = b.expand_dims(b.pad_axis(diagonal, -1, 0, rows - diagonal.shape[-1]), -1)
    return b.select(b.constant(np.eye(rows, columns, dtype=bool)), on_each_row, x)


@tflite_op("ONE_HOT", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def one_hot(b: Builder, indices: Value, depth: int, on: Value, off: Value, *, axis: int = 0) -> Value:
    return gathering.one_hot(b, indices, depth, axis, b.restate(on, None), b.restate(off, None))


@tflite_op(
    "TOPK_V2",
    traits=OpTrait.ONE_SCALE | OpTrait.TOP_K | OpTrait.OPEN_LENGTHS,
    limits="k up to 4096 for one row, and at least 1024 for any number",
)
def top_k(b: Builder, x: Value, k: Size) -> tuple[Value, Value]:
    return sorting.top_k(b, x, k, -1)
