"""Operators that read an image at positions that are known only at run time."""

from math import prod
from typing import Any

from armnnc.builder import Builder, convolution, interpolation
from armnnc.builder.interpolation import Tap
from armnnc.builder.padded import broadcast_sizes, filled, open_axes, plain, sizes_of, with_sizes
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.onnx.spatial import window_of, window_positions
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait, at_least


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
    return (
        [interpolation.zero_outside(b, tap, size) for tap in taps]
        if padding == "zeros"
        else interpolation.clamped(b, taps, size)
    )


@onnx_op("GridSample", "com.microsoft.GridSample", traits=OpTrait.OPEN_LENGTHS)
def grid_sample(
    b: Builder, x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    mode = mode.removeprefix("bi")
    if mode not in ("linear", "cubic", "nearest") or padding_mode not in ("zeros", "border", "reflection"):
        raise UnsupportedModelError(f"the mode {mode!r} with padding {padding_mode!r} is not supported")
    if open_axes(x) or open_axes(grid):
        items, *targets, _ = sizes_of(grid)
        broadcast_sizes(b, sizes_of(x), (items, *x.shape[1:]))
        options: dict[str, Any] = {"align_corners": align_corners, "mode": mode, "padding_mode": padding_mode}
        return with_sizes(b, grid_sample(b, plain(b, x), filled(b, grid, 0), **options), (items, x.shape[1], *targets))
    batch, channels, *sizes = x.shape
    points = b.reshape(grid, (batch, -1, len(sizes)))
    taps = [
        _grid_taps(b, b.pick(points, -1, -1 - axis), size, mode, padding_mode, bool(align_corners))
        for axis, size in enumerate(sizes)
    ]
    return b.channels_first(b.reshape(interpolation.sample(b, b.channels_last(x), taps), (*grid.shape[:-1], channels)))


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
