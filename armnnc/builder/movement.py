"""Recipes that move elements. They take quantised values as they are."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from armnnc import network as nn
from armnnc.builder.emitter import I32, SMALL_BYTES, Emitter
from armnnc.builder.lengths import Size, highest, room_for
from armnnc.builder.padded import sizes_of
from armnnc.network import PaddingMode, Quantization, Value
from armnnc.network.shapes import (
    broadcast_shape,
    normalize_axis,
    output_shape_of_expand_dims,
    output_shape_of_reshape,
    permuted,
    require,
    with_size,
)
from armnnc.reference.numbers import encode

Pads = Sequence[tuple[int, int]]
OpenPads = Sequence[tuple[Size, Size]]
PadMode = Literal["constant", "reflect", "symmetric", "edge", "wrap"]


class Movement(Emitter):
    """`Builder` sees to open lengths in the basic ones, from which the others are made."""

    def reshape(self, x: Value, sizes: Sequence[Size]) -> Value:
        shape = output_shape_of_reshape(x.shape, room_for(sizes), allow_zero=True)
        if shape != x.shape and isinstance(x.made_by, nn.ReshapeDescriptor) and not x.is_pinned:
            x = x.operands[0]
        return x if shape == x.shape else self.emit(nn.ReshapeDescriptor(shape), x)

    def copy(self, x: Value) -> Value:
        """A copy that neither the passes nor Arm NN's optimiser remove or look through."""
        return self.pinned(nn.SliceDescriptor((0,) * x.rank, x.shape), [x], x.info)

    def expand_dims(self, x: Value, axes: int | Sequence[int]) -> Value:
        return self.reshape(x, output_shape_of_expand_dims(sizes_of(x), axes))

    def with_rank(self, x: Value, rank: int) -> Value:
        """Adds leading axes of size 1."""
        return self.reshape(x, (1,) * (rank - x.rank) + sizes_of(x)) if rank > x.rank else x

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        order = tuple(normalize_axis(axis, x.rank) for axis in order)
        shape = nn.TransposeDescriptor(order).infer(x.info).shape
        if isinstance(earlier := x.made_by, nn.TransposeDescriptor):
            x, order = x.operands[0], permuted(earlier.dim_mappings, order)
        moved = [axis for axis in order if x.shape[axis] != 1]
        return self.reshape(x, shape) if moved == sorted(moved) else self.emit(nn.TransposeDescriptor(order), x)

    def move_axis(self, x: Value, source: int, destination: int) -> Value:
        order = list(range(x.rank))
        order.insert(normalize_axis(destination, x.rank), order.pop(normalize_axis(source, x.rank)))
        return self.transpose(x, order)

    def channels_last(self, x: Value) -> Value:
        return self.move_axis(x, 1, -1)

    def channels_first(self, x: Value) -> Value:
        return self.move_axis(x, -1, 1)

    def take_ranges(self, x: Value, ranges: Sequence[range]) -> Value:
        """The indices of one range on each axis; a range may run backwards."""
        sizes = [len(taken) for taken in ranges]
        if not all(sizes):
            return self.emit(nn.SliceDescriptor((0,) * x.rank, tuple(sizes)), x)
        begin = tuple(taken[0] for taken in ranges)
        steps = tuple(taken.step if len(taken) > 1 else 1 for taken in ranges)
        if set(steps) <= {1}:
            return x if tuple(sizes) == x.shape else self.emit(nn.SliceDescriptor(begin, tuple(sizes)), x)
        end = tuple(taken[-1] + (1 if step > 0 else -1) for taken, step in zip(ranges, steps))
        through_zero = sum(1 << axis for axis, stop in enumerate(end) if stop < 0)
        layer = nn.StridedSliceDescriptor(begin, end, steps, end_mask=through_zero, data_layout=nn.DataLayout.NHWC)
        return self.emit(layer, x)

    def slices(self, x: Value, parts: Mapping[int, slice]) -> Value:
        """As Python slices, on those axes. They count from 0."""
        return self.take_ranges(x, [range(size)[parts.get(axis, np.s_[:])] for axis, size in enumerate(x.shape)])

    def slice(self, x: Value, axis: int, start: Size | None, stop: Size | None = None, step: int = 1) -> Value:
        return self.slices(x, {normalize_axis(axis, x.rank): np.s_[start:stop:step]})

    def pick(self, x: Value, axis: int, index: Size) -> Value:
        """One index of an axis, which is dropped."""
        axis = normalize_axis(axis, x.rank)
        index = normalize_axis(highest(index), x.shape[axis])
        return self.reshape(self.slice(x, axis, index, index + 1), sizes_of(x)[:axis] + sizes_of(x)[axis + 1 :])

    def reverse(self, x: Value, axes: Sequence[int]) -> Value:
        return self.slices(x, {normalize_axis(axis, x.rank): np.s_[::-1] for axis in axes})

    def split(self, x: Value, axis: int, parts: int | Sequence[Size]) -> list[Value]:
        """Slices, never a Splitter: an unused output of one corrupts the others."""
        size = x.shape[normalize_axis(axis, x.rank)]
        require(not isinstance(parts, int) or 0 < parts <= max(size, 1), f"{size} cannot be split {parts} ways")
        sizes = [size // parts] * parts if isinstance(parts, int) else list(room_for(parts))
        require(sum(sizes) == size and min(sizes) >= 0, f"parts of {sizes} do not make up an axis of {size}")
        ends = np.cumsum(sizes).tolist()
        return [self.slice(x, axis, end - count, end) for end, count in zip(ends, sizes)]

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        parts = [part for part in parts if part.size] or parts
        require(len({part.data_type for part in parts}) == 1, "the parts of a concatenation must have one type")
        if len(parts) == 1:
            return parts[0]
        return self.emit(nn.ConcatDescriptor.along(axis, [part.shape for part in parts]), *parts)

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        require(len({part.shape for part in parts}) == 1, "the parts of a stack must have one shape")
        return self.concat([self.expand_dims(part, axis) for part in parts], axis)

    def tile(self, x: Value, multiples: Sequence[Size]) -> Value:
        layer = nn.TileDescriptor(room_for(multiples))
        info = layer.infer(x.info)
        if info.shape == x.shape:
            return x
        if x.is_constant and all(1 in pair for pair in zip(x.shape, multiples)):
            self.charge(info.num_bytes)
            return self.constant(np.broadcast_to(x.data, info.shape), x.data_type, info.quantization)
        if x.is_constant and info.num_bytes > SMALL_BYTES:
            return self.append(layer, [x], [info])[0]  # folding would only inflate the file
        return self.emit(layer, x)

    def broadcast_to(self, x: Value, sizes: Sequence[Size]) -> Value:
        """Broadcasts both ways, as ONNX's Expand does."""
        shape = broadcast_shape(x.shape, room_for(sizes))
        x = self.with_rank(x, len(shape))
        return self.tile(x, [wanted if size == 1 else 1 for size, wanted in zip(x.shape, shape)])

    def take(self, x: Value, indices: Sequence[int] | np.ndarray, axis: int) -> Value:
        """Gathers at indices known now; evenly spaced ones become a slice."""
        axis = normalize_axis(axis, x.rank)
        wanted, size = np.asarray(indices, np.int64), x.shape[axis]
        require(((-size <= wanted) & (wanted < size)).all(), f"an index lies outside an axis of size {size}")
        flat = np.where(wanted < 0, wanted + size, wanted).ravel()
        step = int(flat[1] - flat[0]) if flat.size > 1 else 1
        if flat.size and step and (np.diff(flat) == step).all():
            ranges = [range(n) for n in x.shape]
            ranges[axis] = range(flat[0], flat[-1] + step, step)
            taken = self.take_ranges(x, ranges)
        else:
            taken = self.emit(nn.GatherDescriptor(axis), x, self.constant(flat, I32))
        return self.reshape(taken, (*x.shape[:axis], *wanted.shape, *x.shape[axis + 1 :]))

    def pad(self, x: Value, pads: OpenPads, mode: PadMode = "constant", value: float = 0.0) -> Value:
        """Negative amounts crop. `value` is a real value, whatever the type of `x`."""
        require(len(pads) == x.rank, f"{len(pads)} pairs of pads do not fit shape {list(x.shape)}")
        pairs = list(map(room_for, pads))
        cuts = [(max(-before, 0), max(-after, 0)) for before, after in pairs]
        added = tuple((max(int(before), 0), max(int(after), 0)) for before, after in pairs)

        def cropped(y: Value) -> Value:
            return self.take_ranges(y, [range(first, size - last) for size, (first, last) in zip(y.shape, cuts)])

        if mode == "constant":
            return cropped(self._pad_with(x, added, value) if any(map(any, added)) else x)
        x = cropped(x)
        for axis, pair in enumerate(added):
            size = x.shape[axis]
            widest_mirror = {"reflect": size - 1, "symmetric": size}.get(mode, 0)
            if 0 < max(pair) <= widest_mirror:
                only = tuple(pair if other == axis else (0, 0) for other in range(x.rank))
                # Any value but the neutral one keeps Arm NN from folding this into a convolution as zeros.
                x = self.emit(nn.PadDescriptor(only, 0.5, PaddingMode[mode.capitalize()]), x)
            elif any(pair):
                self.charge(8 * (size + sum(pair)))
                x = self.take(x, np.pad(np.arange(size), pair, mode), axis)
        return x

    def _pad_with(self, x: Value, pads: tuple[tuple[int, int], ...], value: float) -> Value:
        info = nn.PadDescriptor(pads).infer(x.info)
        if not x.size:
            return self.full(info.shape, value, x.data_type)
        if x.data_type.is_wide_integer and float(np.float32(value)) != value:  # the layer holds its value as a float
            self.charge(8 * info.num_elements)
            border = self.constant(np.pad(np.zeros(x.shape, np.int64), pads, constant_values=value), x.data_type)
            return self.emit(nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Add), self._pad_with(x, pads, 0), border)
        stored, steps = x.stored, x.stored.quantization if x.stored else None
        if (
            stored
            and isinstance(steps, Quantization)
            and not value
            and (steps.axis is None or not any(pads[steps.axis]))
        ):
            padded = info.with_type(stored.data_type, steps)
            return self.dequantize(
                self.derived(padded, lambda: np.pad(stored.data, pads, constant_values=steps.offset), stored)
            )
        if x.quantization:
            value = float(encode(x.info.with_shape(()), np.array(value, np.float32)))
        elif x.is_constant:
            return self.derived(info, lambda: np.pad(x.data, pads, constant_values=value), x)
        return self.emit(nn.PadDescriptor(pads, value), x)

    def pad_axis(self, x: Value, axis: int, before: Size, after: Size, value: float = 0.0) -> Value:
        axis = normalize_axis(axis, x.rank)
        return self.pad(x, [(before, after) if other == axis else (0, 0) for other in range(x.rank)], value=value)

    def spread(self, x: Value, axis: int, spacing: int) -> Value:
        """Puts `spacing - 1` zeros between neighbours along an axis."""
        size = sizes_of(x)[axis]
        if 1 in (spacing, size):
            return x
        padded = self.pad_axis(self.expand_dims(x, axis + 1), axis + 1, 0, spacing - 1)
        return self.slice(self.reshape(padded, with_size(sizes_of(x), axis, size * spacing)), axis, 0, 1 - spacing)
