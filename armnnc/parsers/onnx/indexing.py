"""Operators that read or write at positions held by a tensor."""

from collections.abc import Sequence

from armnnc.builder import Builder, demands, gathering, scattering, sorting
from armnnc.builder.emitter import I32, I64
from armnnc.builder.lengths import Size, highest, room_for
from armnnc.builder.padded import sizes_of
from armnnc.errors import UnsupportedModelError
from armnnc.network import ReduceOperation, Value
from armnnc.network.shapes import around_axis, normalize_axis
from armnnc.parsers.onnx import noise, selection  # noqa: F401 (they register themselves)
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.operands import length_along
from armnnc.parsers.traits import OpTrait, at_least

_REDUCTIONS = {
    "none": None,
    "add": ReduceOperation.Sum,
    "mul": ReduceOperation.Prod,
    "max": ReduceOperation.Max,
    "min": ReduceOperation.Min,
}


def _reduction(name: str) -> ReduceOperation | None:
    if name not in _REDUCTIONS:
        raise UnsupportedModelError(f"the reduction {name!r} is not supported")
    return _REDUCTIONS[name]


def _inside(b: Builder, indices: Value, size: Size | Sequence[Size]) -> Value:
    room = room_for(size) if isinstance(size, Sequence) else highest(size)
    return gathering.wrapped(b, demands.within_table(b, indices, room, from_the_end=True), size)


@onnx_op("Gather", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return gathering.gather(b, x, indices if indices.is_constant else _inside(b, indices, length_along(x, axis)), axis)


@onnx_op("GatherElements", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def gather_elements(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return gathering.gather_elements(b, x, _inside(b, indices, length_along(x, axis)), axis)


@onnx_op("GatherND", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS, ranks=(at_least(1), at_least(1)))
def gather_nd(b: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    sizes = sizes_of(x)[batch_dims : batch_dims + indices.shape[-1]]
    return gathering.gather_nd(b, x, _inside(b, indices, sizes), batch_dims)


@onnx_op("ScatterND", traits=OpTrait.OPEN_LENGTHS, limits="no mean", ranks=(at_least(1), at_least(1)))
def scatter_nd(b: Builder, x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    wrapped = _inside(b, indices, sizes_of(x)[: indices.shape[-1]])
    return scattering.scatter_nd(b, x, wrapped, updates, _reduction(reduction))


@onnx_op("ScatterElements", "Scatter", limits="no mean")
def scatter_elements(
    b: Builder, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    return scattering.scatter_elements(b, x, _inside(b, indices, x.shape[axis]), updates, axis, _reduction(reduction))


@onnx_op("TensorScatter", ranks=(at_least(2),))
def update_cache(
    b: Builder, cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Value:
    axis = normalize_axis(axis, cache.rank)
    lines, new = (b.reshape(value, around_axis(value.shape, axis)) for value in (cache, update))
    first = b.reshape(b.cast(starts, I32), (-1, 1, 1)) if starts else b.full((cache.shape[0], 1, 1), 0, I32)
    places = b.add(first, b.positions((new.shape[1],)))
    places = b.floor_mod(places, lines.shape[1]) if mode == "circular" else places
    for_each_line = b.tile(places, (1, lines.shape[0] // cache.shape[0], 1))
    return b.reshape(
        scattering.scatter_by_matching(b, lines, b.reshape(for_each_line, (*new.shape[:2], 1)), new, None), cache.shape
    )


@onnx_op("OneHot", traits=OpTrait.OPEN_LENGTHS)
def one_hot(b: Builder, indices: Value, depth: int, values: Value, *, axis: int = -1) -> Value:
    off, on = b.split(values, 0, 2)
    return gathering.one_hot(b, gathering.wrapped(b, b.cast(indices, I32), depth), depth, axis, on, off)


@onnx_op(
    "TopK",
    traits=OpTrait.TOP_K | OpTrait.OPEN_LENGTHS,
    limits="k up to 4096 for one row, and at least 1024 for any number",
)
def top_k_by_attribute(b: Builder, x: Value, *, k: int, axis: int = -1) -> tuple[Value, Value]:
    return top_k(b, x, k, axis=axis)


@onnx_op("TopK", since=10, traits=OpTrait.TOP_K | OpTrait.OPEN_LENGTHS)
def top_k(b: Builder, x: Value, k: Size, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Value, Value]:
    values, indices = sorting.top_k(b, x, k, axis, largest=bool(largest))
    return values, b.cast(indices, I64)
