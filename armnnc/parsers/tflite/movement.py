"""Operators that move elements, and those that make shapes and constants."""

from collections.abc import Sequence

from armnnc.builder import Builder, gathering
from armnnc.builder.lengths import Size, any_open, highest, is_read, lowest
from armnnc.builder.padded import as_sizes, broadcast_sizes, sizes_of
from armnnc.network import Value
from armnnc.network.shapes import S, require
from armnnc.network.tensor import Array
from armnnc.parsers.operands import length_along, reshaped, size_along, squeezed_sizes
from armnnc.parsers.registry import Ints, Lengths, blaming, known, lengths_in
from armnnc.parsers.sequences import LIMITS, evenly_spaced
from armnnc.parsers.tflite.context import Context, tflite_op
from armnnc.parsers.traits import ANY, OpTrait, at_least


def pairs(numbers: Sequence[S]) -> list[tuple[S, S]]:
    require(len(numbers) % 2 == 0, f"paddings and crops are pairs of integers, not {len(numbers)} of them")
    return list(zip(numbers[::2], numbers[1::2]))


@tflite_op("RESHAPE", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def reshape(b: Builder, x: Value, shape: Value | None = None, *, new_shape: Ints | None = None) -> Value:
    """As in TfLite, the second input counts only if it is a vector."""
    if shape and (shape.rank == 1 or new_shape is None):
        target = list(lengths_in(b, shape, "shape"))
    else:
        target = [] if new_shape in (None, (0,)) else list(new_shape or ())
    with blaming({"shape": shape}):
        return reshaped(b, x, target)


@tflite_op("EXPAND_DIMS", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def expand_dims(b: Builder, x: Value, axis: int) -> Value:
    return b.expand_dims(x, axis)


@tflite_op("SQUEEZE", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def squeeze(b: Builder, x: Value, *, squeeze_dims: Ints | None = None) -> Value:
    return b.reshape(x, squeezed_sizes(x, squeeze_dims))


@tflite_op("TRANSPOSE", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def transpose(b: Builder, x: Value, permutation: Ints) -> Value:
    return b.transpose(x, permutation)


@tflite_op("CONCATENATION", traits=OpTrait.OPEN_LENGTHS | OpTrait.BOOLEANS)
def concatenation(b: Builder, *parts: Value, axis: int = 0, fused_activation_function: int = 0) -> Value:
    if fused_activation_function:
        b.draft.note(
            "warning", f"{b.origin.location} has a fused activation, which TfLite ignores, and so does the file"
        )
    return b.concat(parts, axis)


@tflite_op("PACK", traits=OpTrait.OPEN_LENGTHS | OpTrait.BOOLEANS)
def pack(b: Builder, *parts: Value, axis: int = 0, values_count: int = 0) -> Value:
    return b.stack(parts, axis)


@tflite_op("UNPACK", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def unpack(b: Builder, x: Value, *, node: Context, axis: int = 0, num: int = 0) -> list[Value]:
    require(len(node.node.outputs) == size_along(x, axis), f"an axis of {x.shape[axis]} does not give {num} outputs")
    return [b.pick(x, axis, index) for index in range(x.shape[axis])]


@tflite_op("SPLIT", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def split(b: Builder, axis: int, x: Value, *, node: Context, num_splits: int = 0) -> list[Value]:
    return b.split(x, axis, len(node.node.outputs))


@tflite_op("SPLIT_V", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def split_v(b: Builder, x: Value, sizes: Lengths, axis: int, *, num_splits: int = 0) -> list[Value]:
    return b.split(x, axis, [length_along(x, axis) - sum(sizes) - 1 if size == -1 else size for size in sizes])


@tflite_op("SLICE", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS, ranks=(ANY, 1, 1))
def slice_(b: Builder, x: Value, begin: Value, size: Lengths) -> Value:
    require(begin.shape == (len(size),) == (x.rank,), f"begin and size must each list the {x.rank} axes")
    require(not begin.data_type.is_float, "begin must hold integers")
    starts = lengths_in(b, begin, "begin")
    ends = [whole if count == -1 else start + count for start, count, whole in zip(starts, size, sizes_of(x))]
    fits = all(highest(start) >= 0 and lowest(end) <= room for start, end, room in zip(starts, ends, x.shape))
    require(fits, f"the slice does not lie within shape {list(x.shape)}")
    # TfLite does not cut this slice at the ends of the tensor: it fails, or reads beyond them.
    at_offsets = [axis for axis, pair in enumerate(zip(starts, ends)) if any(map(is_read, pair))]
    x = b.slices(x, {axis: slice(starts[axis], ends[axis]) for axis in range(x.rank) if axis not in at_offsets})
    for axis in at_offsets:
        x = b.window(x, axis, starts[axis], ends[axis] - starts[axis])
    return x


@tflite_op("STRIDED_SLICE", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def strided_slice(
    b: Builder,
    x: Value,
    begin: Lengths,
    end: Lengths,
    strides: Ints,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Value:
    parts: dict[int, slice] = {}
    picked: dict[int, Size] = {}
    # For each axis of the result: the axis of `x` that it is, or None for a new one.
    axes: list[int | None] = []

    def keep_whole(count: int) -> None:
        for axis in range(len(parts), len(parts) + count):
            parts[axis] = slice(None)
            axes.append(axis)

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
            axes.append(None)
        else:
            axis, size = len(parts), sizes_of(x)[len(parts)]
            first = None if has(begin_mask, entry) else start
            place = (0 if step > 0 else size - 1) if first is None else first + size if highest(first) < 0 else first
            if has(shrink_axis_mask, entry):
                picked[axis] = first if first is not None and is_read(first) else place
                parts[axis] = slice(None)
            else:
                parts[axis] = slice(first, None if has(end_mask, entry) else stop + place if offset else stop, step)
                axes.append(axis)
    keep_whole(x.rank - len(parts))
    at_once = {axis: slice(at, at + 1) for axis, at in picked.items() if not any_open([at, sizes_of(x)[axis]])}
    x = b.slices(x, parts | at_once)
    for axis in picked.keys() - at_once.keys():
        x = b.expand_dims(b.pick(x, axis, picked[axis]), axis)
    return b.reshape(x, [1 if axis is None else sizes_of(x)[axis] for axis in axes])


@tflite_op("REVERSE_V2", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def reverse(b: Builder, x: Value, axes: Ints) -> Value:
    return b.reverse(x, axes)


@tflite_op("REVERSE_SEQUENCE", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS, ranks=(at_least(2), 1))
def reverse_sequence(b: Builder, x: Value, lengths: Value, *, seq_dim: int = 0, batch_dim: int = 0) -> Value:
    return gathering.reverse_prefixes(b, x, lengths, batch_dim, seq_dim)


@tflite_op("TILE", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def tile(b: Builder, x: Value, multiples: Lengths) -> Value:
    return b.tile(x, multiples)


@tflite_op("BROADCAST_TO", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def broadcast_to(b: Builder, x: Value, shape: Lengths) -> Value:
    return b.broadcast_to(x, shape)


@tflite_op("PAD", "PADV2", traits=OpTrait.STORED | OpTrait.ONE_SCALE | OpTrait.OPEN_LENGTHS, limits="constant value")
def pad(b: Builder, x: Value, paddings: Lengths, value: Value | None = None) -> Value:
    require(value is None or value.size == 1, "the value must be a single number")
    return b.pad(x, pairs(paddings), value=known(b.dequantize(value), "value").item() if value else 0)


@tflite_op("MIRROR_PAD", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def mirror_pad(b: Builder, x: Value, paddings: Lengths, *, mode: int = 0) -> Value:
    return b.pad(x, pairs(paddings), "symmetric" if mode else "reflect")


@tflite_op("SHAPE", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def shape_of(b: Builder, x: Value, *, node: Context, out_type: int = 0) -> Value:
    return as_sizes(b, sizes_of(x), node.output_type())


@tflite_op("RANK", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS)
def rank_of(b: Builder, x: Value, *, node: Context) -> Value:
    return b.constant(x.rank, node.output_type())


@tflite_op("BROADCAST_ARGS")
def broadcast_args(b: Builder, first: Lengths, second: Lengths, *, node: Context) -> Value:
    return as_sizes(b, broadcast_sizes(b, first, second), node.output_type())


@tflite_op("FILL", traits=OpTrait.STORED)
def fill(b: Builder, shape: Lengths, value: Value) -> Value:
    return b.broadcast_to(value, shape)


@tflite_op("RANGE", traits=OpTrait.OPEN_LENGTHS, limits=LIMITS)
def range_(b: Builder, start: Value, limit: Value, delta: Array, *, node: Context) -> Value:
    return evenly_spaced(node.scope, node.node, start, limit, delta)
