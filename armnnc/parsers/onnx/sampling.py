"""GridSample: reads an image at positions that are known only at run time."""

from itertools import product
from math import prod

from armnnc.builder import Builder
from armnnc.builder.emitter import I32
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.parsers.onnx.context import onnx_op

# Whole positions along one axis, each with its weight if it has one.
_Taps = list[tuple[Value, Value | None]]


def _taps(b: Builder, unit: Value, size: int, linear: bool, padding: str, corners: bool) -> _Taps:
    """`unit` runs from -1 to 1 across the image."""
    position = b.linear(unit, (size - corners) / 2, (size - 1) / 2)
    if padding == "reflection" and size > corners:
        span, start = size - corners, 0.0 if corners else -0.5
        position = b.linear(b.abs(b.sub(b.floor_mod(b.sub(position, start), 2.0 * span), span)), -1, span + start)
    position = b.clamp(position, -2, size + 1) if padding == "zeros" else b.clamp(position, 0, size - 1)
    taps: _Taps = [(b.round(position), None)]
    if linear:
        low = b.floor(position)
        share = b.sub(position, low)
        taps = [(low, b.linear(share, -1, 1)), (b.add(low, 1.0), share)]
    clamped: _Taps = []
    for place, weight in taps:
        inside = b.clamp(place, 0, size - 1)
        if padding == "zeros":
            counts = b.relu(b.linear(b.abs(b.sub(place, inside)), -1, 1))
            weight = b.mul(weight, counts) if weight else counts
        clamped.append((inside, weight))
    return clamped


@onnx_op("GridSample", limits="linear and nearest")
def grid_sample(
    b: Builder, x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    if mode not in ("linear", "bilinear", "nearest") or padding_mode not in ("zeros", "border", "reflection"):
        raise UnsupportedModelError(f"the mode {mode!r} with padding {padding_mode!r} is not supported")
    batch, channels, *sizes = x.shape
    rows, points = b.reshape(b.channels_last(x), (batch, -1, channels)), b.reshape(grid, (batch, -1, len(sizes)))
    axes = [
        _taps(b, b.pick(points, -1, -1 - axis), size, mode != "nearest", padding_mode, bool(align_corners))
        for axis, size in enumerate(sizes)
    ]
    terms = []
    for corner in product(*axes):
        offsets = [b.mul(b.cast(place, I32), prod(sizes[axis + 1 :])) for axis, (place, _) in enumerate(corner)]
        term = b.gather(rows, b.total(offsets), 1, batch_dims=1)
        for weight in filter(None, (weight for _, weight in corner)):
            term = b.mul(term, b.expand_dims(weight, -1))
        terms.append(term)
    return b.channels_first(b.reshape(b.total(terms), (*grid.shape[:-1], channels)))
