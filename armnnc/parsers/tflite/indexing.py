"""Operators that read or write at positions held by a tensor."""

from armnnc.builder import Builder
from armnnc.limits import MAX_TOP_K
from armnnc.network import Value
from armnnc.parsers.registry import Ints, known
from armnnc.parsers.tflite.context import tflite_op


@tflite_op("GATHER", stored=True)
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    return b.gather(x, indices, axis, batch_dims + indices.rank if batch_dims < 0 else batch_dims)


@tflite_op("GATHER_ND", stored=True)
def gather_nd(b: Builder, x: Value, indices: Value) -> Value:
    return b.gather_nd(x, indices)


@tflite_op("EMBEDDING_LOOKUP")
def embedding_lookup(b: Builder, ids: Value, table: Value) -> Value:
    return b.gather(table, ids, 0)


@tflite_op("SCATTER_ND", limits="constant indices, unless the target is 24.05")
def scatter_nd(b: Builder, indices: Value, updates: Value, shape: Ints) -> Value:
    return b.scatter_nd(b.full(shape, 0, updates.data_type), indices, updates, b.add)


@tflite_op("DYNAMIC_UPDATE_SLICE", limits="constant start")
def dynamic_update_slice(b: Builder, x: Value, update: Value, start: Value) -> Value:
    starts = [min(max(at, 0), n - size) for at, n, size in zip(known(start, "start").tolist(), x.shape, update.shape)]
    pads = [(at, n - size - at) for at, n, size in zip(starts, x.shape, update.shape)]
    return b.select(b.pad(b.broadcast_to(b.constant(True), update.shape), pads), b.pad(update, pads), x)


@tflite_op("ONE_HOT")
def one_hot(b: Builder, indices: Value, depth: int, on: Value, off: Value, *, axis: int = 0) -> Value:
    return b.one_hot(indices, depth, axis, on, off)


@tflite_op("TOPK_V2", limits=f"k up to {MAX_TOP_K}")
def top_k(b: Builder, x: Value, k: int) -> tuple[Value, Value]:
    return b.top_k(x, k, -1)
