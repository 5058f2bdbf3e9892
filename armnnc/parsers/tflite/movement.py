"""Operators that move elements, and those that make shapes and constants."""

import numpy as np

from armnnc.builder import Builder, gathering
from armnnc.builder.emitter import I32
from armnnc.network import Value, output_shape_of_reshape, output_shape_of_squeeze
from armnnc.network.shapes import broadcast_shape, require
from armnnc.network.tensor import Array
from armnnc.parsers.operands import size_along
from armnnc.parsers.registry import Ints, known
from armnnc.parsers.sequences import LIMITS, evenly_spaced
from armnnc.parsers.tflite.context import Context, tflite_op
from armnnc.parsers.traits import ANY, OpTrait, at_least


def pairs(table: Array) -> list[tuple[int, int]]:
    fits = table.dtype.kind == "i" and table.size % 2 == 0
    require(fits, f"paddings and crops are pairs of integers, not {table.dtype} {list(table.shape)}")
    return [(before, after) for before, after in table.reshape(-1, 2).tolist()]


@tflite_op("RESHAPE", traits=OpTrait.STORED | OpTrait.REARRANGES, limits="constant shape")
def reshape(b: Builder, x: Value, shape: Value | None = None, *, new_shape: Ints | None = None) -> Value:
    """As in TfLite, the second input counts only if it is a vector."""
    if shape and (shape.rank == 1 or new_shape is None):
        target = known(shape, "shape").ravel().tolist()
    else:
        target = [] if new_shape in (None, (0,)) else list(new_shape or ())
    require(np.isfinite(target).all(), "the shape must be finite")
    return b.reshape(x, output_shape_of_reshape(x.shape, target, allow_zero=True))


@tflite_op("EXPAND_DIMS", traits=OpTrait.STORED | OpTrait.REARRANGES)
def expand_dims(b: Builder, x: Value, axis: int) -> Value:
    return b.expand_dims(x, axis)


@tflite_op("SQUEEZE", traits=OpTrait.STORED | OpTrait.REARRANGES)
def squeeze(b: Builder, x: Value, *, squeeze_dims: Ints | None = None) -> Value:
    return b.reshape(x, output_shape_of_squeeze(x.shape, squeeze_dims))


@tflite_op("TRANSPOSE", traits=OpTrait.STORED)
def transpose(b: Builder, x: Value, permutation: Ints) -> Value:
    return b.transpose(x, permutation)


@tflite_op("CONCATENATION", traits=OpTrait.JOINS | OpTrait.BOOLEANS)
def concatenation(b: Builder, *parts: Value, axis: int = 0, fused_activation_function: int = 0) -> Value:
    if fused_activation_function:
        b.draft.note(
            "warning", f"{b.origin.location} has a fused activation, which TfLite ignores, and so does the file"
        )
    return b.concat(parts, axis)


@tflite_op("PACK", traits=OpTrait.JOINS | OpTrait.BOOLEANS)
def pack(b: Builder, *parts: Value, axis: int = 0, values_count: int = 0) -> Value:
    return b.stack(parts, axis)


@tflite_op("UNPACK", traits=OpTrait.STORED | OpTrait.REARRANGES)
def unpack(b: Builder, x: Value, *, node: Context, axis: int = 0, num: int = 0) -> list[Value]:
    require(len(node.node.outputs) == size_along(x, axis), f"an axis of {x.shape[axis]} does not give {num} outputs")
    return [b.pick(x, axis, index) for index in range(x.shape[axis])]


@tflite_op("SPLIT", traits=OpTrait.STORED)
def split(b: Builder, axis: int, x: Value, *, node: Context, num_splits: int = 0) -> list[Value]:
    return b.split(x, axis, len(node.node.outputs))


@tflite_op("SPLIT_V", traits=OpTrait.STORED)
def split_v(b: Builder, x: Value, sizes: Ints, axis: int, *, num_splits: int = 0) -> list[Value]:
    return b.split(x, axis, [size_along(x, axis) - sum(sizes) - 1 if size == -1 else size for size in sizes])


@tflite_op(
    "SLICE", traits=OpTrait.STORED | OpTrait.REARRANGES, limits="constant begin if a size is -1", ranks=(ANY, 1, 1)
)
def slice_(b: Builder, x: Value, begin: Value, size: Ints) -> Value:
    require(begin.shape == (len(size),) == (x.rank,), f"begin and size must each list the {x.rank} axes")
    require(not begin.data_type.is_float, "begin must hold integers")
    if not begin.is_constant and -1 not in size:
        for axis, count in enumerate(size):
            if count < x.shape[axis]:
                x = gathering.gather(b, x, b.add(b.cast(b.pick(begin, 0, axis), I32), b.positions((count,))), axis)
        return x
    ranges = [
        range(start, limit if count == -1 else start + count)
        for start, count, limit in zip(known(begin, "begin").tolist(), size, x.shape, strict=True)
    ]
    return b.take_ranges(x, ranges)


@tflite_op("STRIDED_SLICE", traits=OpTrait.STORED | OpTrait.REARRANGES)
def strided_slice(
    b: Builder,
    x: Value,
    begin: Ints,
    end: Ints,
    strides: Ints,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Value:
    ranges: list[range] = []
    shape: list[int] = []

    def keep_whole(count: int) -> None:
        whole = x.shape[len(ranges) : len(ranges) + count]
        ranges.extend(map(range, whole))
        shape.extend(whole)

    def has(mask: int, entry: int) -> bool:
        return bool(mask >> entry & 1)

    require(len(begin) == len(end) == len(strides), "begin, end and strides differ in length")
    named = [entry for entry in range(len(begin)) if not has(ellipsis_mask | new_axis_mask, entry)]
    require(len(named) <= x.rank, f"it slices {len(named)} axes of a tensor of rank {x.rank}")
    require(all(strides[entry] for entry in named), "a stride is 0")
    require(sum(has(ellipsis_mask, entry) for entry in range(len(begin))) <= 1, "it has several ellipses")
    for entry, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        if has(ellipsis_mask, entry):
            keep_whole(x.rank - len(named))
        elif has(new_axis_mask, entry):
            shape.append(1)
        else:
            whole = range(x.shape[len(ranges)])
            first = None if has(begin_mask, entry) else start
            if has(shrink_axis_mask, entry):
                ranges.append(whole[first::step][:1])
                continue
            if offset:
                stop += whole[first::step].start
            ranges.append(whole[first : None if has(end_mask, entry) else stop : step])
            shape.append(len(ranges[-1]))
    keep_whole(x.rank - len(ranges))
    return b.reshape(b.take_ranges(x, ranges), shape)


@tflite_op("REVERSE_V2", traits=OpTrait.STORED)
def reverse(b: Builder, x: Value, axes: Ints) -> Value:
    return b.reverse(x, axes)


@tflite_op("REVERSE_SEQUENCE", traits=OpTrait.STORED, ranks=(at_least(2), 1))
def reverse_sequence(b: Builder, x: Value, lengths: Value, *, seq_dim: int = 0, batch_dim: int = 0) -> Value:
    return gathering.reverse_prefixes(b, x, lengths, batch_dim, seq_dim)


@tflite_op("TILE", traits=OpTrait.STORED)
def tile(b: Builder, x: Value, multiples: Ints) -> Value:
    return b.tile(x, multiples)


@tflite_op("BROADCAST_TO", traits=OpTrait.STORED)
def broadcast_to(b: Builder, x: Value, shape: Ints) -> Value:
    return b.broadcast_to(x, shape)


@tflite_op("PAD", "PADV2", traits=OpTrait.STORED | OpTrait.ONE_SCALE, limits="constant value")
def pad(b: Builder, x: Value, paddings: Array, value: Value | None = None) -> Value:
    require(value is None or value.size == 1, "the value must be a single number")
    return b.pad(x, pairs(paddings), value=known(b.dequantize(value), "value").item() if value else 0)


@tflite_op("MIRROR_PAD", traits=OpTrait.STORED)
def mirror_pad(b: Builder, x: Value, paddings: Array, *, mode: int = 0) -> Value:
    return b.pad(x, pairs(paddings), "symmetric" if mode else "reflect")


@tflite_op("SHAPE", traits=OpTrait.VERBATIM)
def shape_of(b: Builder, x: Value, *, node: Context, out_type: int = 0) -> Value:
    return b.constant(x.shape, node.output_type())


@tflite_op("RANK", traits=OpTrait.VERBATIM)
def rank_of(b: Builder, x: Value, *, node: Context) -> Value:
    return b.constant(x.rank, node.output_type())


@tflite_op("BROADCAST_ARGS")
def broadcast_args(b: Builder, first: Ints, second: Ints, *, node: Context) -> Value:
    return b.constant(broadcast_shape(first, second), node.output_type())


@tflite_op("FILL", traits=OpTrait.STORED)
def fill(b: Builder, shape: Ints, value: Value) -> Value:
    return b.broadcast_to(value, shape)


@tflite_op("RANGE", traits=OpTrait.OPEN_LENGTHS, limits=LIMITS)
def range_(b: Builder, start: Array, limit: Value, delta: Array, *, node: Context) -> Value:
    return evenly_spaced(node.scope, node.node, start, limit, delta)
