"""Operators that read an image at positions that are known only at run time."""

from math import prod

import numpy as np

from armnnc.builder import Builder, convolution, interpolation, reductions
from armnnc.builder.interpolation import Tap
from armnnc.errors import UnsupportedModelError
from armnnc.network import ReduceOperation, Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.onnx.spatial import window_of, window_positions
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import at_least


def _grid_taps(b: Builder, unit: Value, size: int, mode: str, padding: str, corners: bool) -> list[Tap]:
    """`unit` runs from -1 to 1 across the image: between the centres of its corner pixels, or their outer edges."""
    start, span = (0.0, size - 1) if corners else (-0.5, size)

    def inside(position: Value) -> Value:
        if padding == "reflection" and span:
            position = b.linear(b.abs(b.sub(b.floor_mod(b.sub(position, start), 2.0 * span), span)), -1, span + start)
        return b.clamp(position, -3, size + 2) if padding == "zeros" else b.clamp(position, 0, size - 1)

    position = b.linear(unit, span / 2, (size - 1) / 2)
    if mode == "cubic":
        taps = [Tap(inside(place), weight) for place, weight in interpolation.cubic_taps(b, position)]
    else:
        taps = interpolation.linear_taps(b, inside(position)) if mode == "linear" else [Tap(b.round(inside(position)))]
    return [interpolation.zero_outside(b, tap, size) for tap in taps] if padding == "zeros" else _clamped(b, taps, size)


def _clamped(b: Builder, taps: list[Tap], size: int) -> list[Tap]:
    return [Tap(b.clamp(place, 0, size - 1), weight) for place, weight in taps]


@onnx_op("GridSample")
def grid_sample(
    b: Builder, x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    mode = mode.removeprefix("bi")
    if mode not in ("linear", "cubic", "nearest") or padding_mode not in ("zeros", "border", "reflection"):
        raise UnsupportedModelError(f"the mode {mode!r} with padding {padding_mode!r} is not supported")
    batch, channels, *sizes = x.shape
    points = b.reshape(grid, (batch, -1, len(sizes)))
    taps = [
        _grid_taps(b, b.pick(points, -1, -1 - axis), size, mode, padding_mode, bool(align_corners))
        for axis, size in enumerate(sizes)
    ]
    return b.channels_first(b.reshape(interpolation.sample(b, b.channels_last(x), taps), (*grid.shape[:-1], channels)))


@onnx_op("RoiAlign", since=10, ranks=(4, 2, 1))
def roi_align_from_corners(
    b: Builder,
    x: Value,
    boxes: Value,
    images: Value,
    *,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Value:
    return _aligned(b, x, boxes, images, mode, (output_height, output_width), sampling_ratio, spatial_scale, False)


@onnx_op("RoiAlign", since=16, limits="averages, with a sampling_ratio", ranks=(4, 2, 1))
def roi_align(
    b: Builder,
    x: Value,
    boxes: Value,
    images: Value,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Value:
    centred = coordinate_transformation_mode == "half_pixel"
    return _aligned(b, x, boxes, images, mode, (output_height, output_width), sampling_ratio, spatial_scale, centred)


def _aligned(
    b: Builder, x: Value, boxes: Value, images: Value, mode: str, bins: Ints, ratio: int, scale: float, centred: bool
) -> Value:
    if mode != "avg" or ratio < 1:
        raise UnsupportedModelError("it must average, and have a sampling_ratio, or else the data decides its work")
    require(min(bins) > 0, "the output's height and width must be positive")
    corners, taps = b.linear(boxes, scale, -0.5 if centred else 0), []
    for axis, (size, count) in enumerate(zip(x.shape[2:], bins)):
        start, end = (b.reshape(b.pick(corners, 1, at - axis), (1, -1, 1, 1)) for at in (1, 3))
        length = b.sub(end, start) if centred else b.maximum(b.sub(end, start), 1.0)
        b.charge(8 * count * ratio)
        shares = (np.arange(count * ratio) + 0.5) / (count * ratio)
        position = b.add(start, b.mul(length, shares.reshape((1, -1) if axis else (-1, 1))))
        near = b.clamp(position, -1, size)
        counts = b.linear(b.sign(b.abs(b.sub(position, near))), -1, 1)
        found = _clamped(b, interpolation.linear_taps(b, b.clamp(position, 0, size - 1)), size)
        taps.append([Tap(place, weight and b.mul(weight, counts)) for place, weight in found])
    which = Tap(b.reshape(images, (1, -1, 1, 1)))
    samples = interpolation.sample(b, b.expand_dims(b.channels_last(x), 0), [[which], *taps])
    by_bin = b.reshape(samples, (-1, bins[0], ratio, bins[1], ratio, x.shape[1]))
    return b.channels_first(reductions.reduce(b, by_bin, ReduceOperation.Mean, (2, 4), keep_dims=False))


@onnx_op("DeformConv", ranks=(at_least(3), at_least(3)))
def deformed_conv(
    b: Builder,
    x: Value,
    weights: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    (batch, channels, *sizes), kernel, targets = x.shape, weights.shape[2:], offsets.shape[2:]
    require(x.rank == weights.rank == offsets.rank, "the input, weights and offsets differ in rank")
    b.charge(8 * offsets.size)
    regular = window_positions(kernel, targets, window_of(x, kernel, "NOTSET", pads, strides, dilations))
    shifts, taps = b.reshape(offsets, (batch * offset_group, prod(kernel), len(sizes), -1)), []
    for axis, size in enumerate(sizes):
        position = b.clamp(b.add(b.pick(shifts, 2, axis), regular[axis]), -2, size + 1)
        taps.append([interpolation.zero_outside(b, tap, size) for tap in interpolation.linear_taps(b, position)])
    read = interpolation.sample(b, b.channels_last(b.reshape(x, (batch * offset_group, -1, *sizes))), taps)
    read = b.mul(read, b.reshape(mask, (*read.shape[:-1], 1))) if mask else read
    # As an image whose rows are the results and whose columns are the kernel's positions.
    by_group = b.transpose(b.reshape(read, (batch, offset_group, *read.shape[1:])), (0, 3, 2, 1, 4))
    image = b.reshape(by_group, (batch, -1, prod(kernel), channels))
    row = b.reshape(b.channels_last(weights), (weights.shape[0], 1, prod(kernel), -1))
    result = convolution.convolve(b, image, row, bias, window_of(image, row.shape[1:3], "VALID", (), (), ()), group)
    return b.channels_first(b.reshape(result, (batch, *targets, -1)))
