"""Operators that move elements."""

from math import prod
from typing import Literal

import numpy as np

from armnnc.builder import Builder, blocks, gathering
from armnnc.builder.emitter import BOOL, F32
from armnnc.builder.lengths import Size, ceiled, larger, smaller
from armnnc.builder.movement import PadMode
from armnnc.builder.padded import scalar, sizes_of, with_sizes
from armnnc.network import Value
from armnnc.network.shapes import normalize_axis, require
from armnnc.parsers.onnx.context import Context, note_runtime_behaviour, onnx_op
from armnnc.parsers.operands import length_along, reshaped, squeezed_sizes
from armnnc.parsers.registry import Ints, Lengths
from armnnc.parsers.traits import OpTrait, at_least


@onnx_op("Reshape", since=5, traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def reshape(b: Builder, x: Value, shape: Lengths, *, allowzero: int = 0) -> Value:
    require(allowzero or 0 not in shape[x.rank :], f"its target copies a dimension that shape {list(x.shape)} lacks")
    return reshaped(
        b, x, [sizes_of(x)[axis] if size == 0 and not allowzero else size for axis, size in enumerate(shape)]
    )


@onnx_op("Flatten", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def flatten(b: Builder, x: Value, *, axis: int = 1) -> Value:
    require(-x.rank <= axis <= x.rank, f"axis {axis} is outside a tensor of rank {x.rank}")
    return b.reshape(x, (prod(sizes_of(x)[:axis]), prod(sizes_of(x)[axis:])))


@onnx_op("Squeeze", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def squeeze_by_attribute(b: Builder, x: Value, *, axes: Ints | None = None) -> Value:
    return squeeze(b, x, axes)


@onnx_op("Squeeze", since=13, traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def squeeze(b: Builder, x: Value, axes: Ints | None = None) -> Value:
    return b.reshape(x, squeezed_sizes(x, axes))


@onnx_op("Unsqueeze", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def unsqueeze_by_attribute(b: Builder, x: Value, *, axes: Ints) -> Value:
    return b.expand_dims(x, axes)


@onnx_op("Unsqueeze", since=13, traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def unsqueeze(b: Builder, x: Value, axes: Ints) -> Value:
    return b.expand_dims(x, axes)


@onnx_op("Transpose", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def transpose(b: Builder, x: Value, *, perm: Ints | None = None) -> Value:
    return b.transpose(x, range(x.rank)[::-1] if perm is None else perm)


@onnx_op("Concat", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def concat(b: Builder, *parts: Value, axis: int) -> Value:
    alike = len({part.quantization for part in parts}) == 1
    return b.concat([part if alike else b.restate(part, None) for part in parts], axis)


@onnx_op("Split", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def split_by_attribute(b: Builder, x: Value, *, node: Context, axis: int = 0, split: Ints = ()) -> list[Value]:
    return b.split(x, axis, split or node.output_count)


@onnx_op("Split", since=13, traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def split(
    b: Builder, x: Value, sizes: Lengths = (), *, node: Context, axis: int = 0, num_outputs: int = 0
) -> list[Value]:
    if sizes:
        return b.split(x, axis, sizes)
    # The last parts take what is left.
    total, count = length_along(x, axis), node.output_count
    each = ceiled(b, total, count)
    return b.split(x, axis, [smaller(b, each, larger(b, total - part * each, 0)) for part in range(count)])


@onnx_op("Slice", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def slice_by_attributes(b: Builder, x: Value, *, starts: Ints, ends: Ints, axes: Ints | None = None) -> Value:
    return slice_(b, x, starts, ends, axes)


@onnx_op("Slice", since=10, traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def slice_(
    b: Builder, x: Value, starts: Lengths, ends: Lengths, axes: Ints | None = None, steps: Ints | None = None
) -> Value:
    parts = {}
    listed, steps = axes or range(len(starts)), steps or (1,) * len(starts)
    require(len(listed) == len(starts) == len(ends) == len(steps), "starts, ends, axes and steps differ in length")
    require(all(steps), "a step is 0")
    for axis, start, end, step in zip(listed, starts, ends, steps):
        if step < 0 and end in (2**31 - 1, 2**63 - 1):
            note_runtime_behaviour(b, "takes the largest integer for the start of the axis when it steps backwards")
            end = -(2**63)
        # Unlike Python, ONNX moves a start before the first element onto it when stepping backwards.
        start = larger(b, start, length_along(x, axis) * -1) if step < 0 else start
        parts[normalize_axis(axis, x.rank)] = np.s_[start:end:step]
    return b.slices(x, parts)


@onnx_op("Expand", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def expand(b: Builder, x: Value, shape: Lengths) -> Value:
    return b.broadcast_to(x, shape)


@onnx_op("Tile", since=6, traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def tile(b: Builder, x: Value, repeats: Lengths) -> Value:
    return b.tile(x, repeats)


@onnx_op("Pad", traits=OpTrait.OPEN_LENGTHS, since=2)
def pad_by_attributes(b: Builder, x: Value, *, pads: Ints, mode: PadMode = "constant", value: float = 0.0) -> Value:
    return pad(b, x, pads, b.constant(value, x.data_type), mode=mode)


@onnx_op("Pad", since=11, traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def pad(
    b: Builder,
    x: Value,
    pads: Lengths,
    value: Value | None = None,
    axes: Ints | None = None,
    *,
    mode: PadMode = "constant",
) -> Value:
    require(value is None or value.size <= 1, "the value must be a single number")
    listed = range(x.rank) if axes is None else [normalize_axis(axis, x.rank) for axis in axes]
    require(len(pads) == 2 * len(listed), f"{len(pads)} pads do not fit {len(listed)} axes")
    by_axis = dict(zip(listed, zip(pads, pads[len(listed) :])))
    pairs = [by_axis.get(axis, (0, 0)) for axis in range(x.rank)]
    if mode == "constant" and value and not value.is_constant:
        inside = b.pad(b.full(sizes_of(x), True, BOOL), pairs)
        return b.select(inside, b.pad(b.restate(x, None), pairs), b.reshape(b.restate(value, None), ()))
    fill = value.data.item() if value and value.size and mode == "constant" else 0
    return b.pad(x, pairs, mode, (fill - x.quantization.offset) * x.quantization.scale if x.quantization else fill)


@onnx_op("Trilu", "com.microsoft.Trilu", traits=OpTrait.OPEN_LENGTHS, ranks=(at_least(2),))
def trilu(b: Builder, x: Value, k: Size = 0, *, upper: int = 1) -> Value:
    rows, columns = x.shape[-2:]
    b.charge(8 * rows * columns)
    diagonals = b.constant(np.arange(columns) - np.arange(rows)[:, None], F32)
    first = scalar(b, k, F32)
    kept = b.greater_equal(diagonals, first) if upper else b.less_equal(diagonals, first)
    return b.select(with_sizes(b, kept, sizes_of(x)[-2:]), x, 0)


@onnx_op("DepthToSpace", traits=OpTrait.STORED | OpTrait.PER_ITEM)
def depth_to_space(b: Builder, x: Value, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Value:
    if mode == "CRD":
        x = _regrouped(b, x, x.shape[1] // blocksize**2)
    return b.channels_first(blocks.depth_to_space(b, b.channels_last(x), blocksize))


@onnx_op("SpaceToDepth", traits=OpTrait.STORED | OpTrait.PER_ITEM)
def space_to_depth(b: Builder, x: Value, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Value:
    result = b.channels_first(blocks.space_to_depth(b, b.channels_last(x), blocksize))
    return _regrouped(b, result, blocksize**2) if mode == "CRD" else result


def _regrouped(b: Builder, x: Value, groups: int) -> Value:
    """Channels [groups, members] become [members, groups]."""
    batch, _, *spatial = x.shape
    return b.reshape(b.transpose(b.reshape(x, (batch, groups, -1, *spatial)), (0, 2, 1, 3, 4)), x.shape)


@onnx_op("ReverseSequence", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS, ranks=(at_least(2), 1))
def reverse_sequence(b: Builder, x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    require({batch_axis, time_axis} == {0, 1}, "batch_axis and time_axis must be 0 and 1, in either order")
    return gathering.reverse_prefixes(b, x, lengths, batch_axis, time_axis)
