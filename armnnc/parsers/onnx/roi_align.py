"""RoiAlign: the mean of evenly spaced samples in each bin of each box."""

from typing import NamedTuple

import numpy as np

from armnnc.builder import Builder, interpolation, products, reductions
from armnnc.builder.emitter import F32
from armnnc.builder.interpolation import Tap
from armnnc.builder.lengths import fixed
from armnnc.builder.padded import broadcast_sizes, filled, open_axes, sizes_of, with_sizes
from armnnc.errors import UnsupportedModelError
from armnnc.network import ReduceOperation, Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait

# A bin's samples are over half a pixel apart, so a pixel feels four of them. One more allows for rounding.
_SAMPLES_NEAR_A_PIXEL = 5


class _Extent(NamedTuple):
    """Of each box along one axis, in pixels."""

    start: Value
    length: Value


@onnx_op("RoiAlign", traits=OpTrait.OPEN_LENGTHS, since=10, ranks=(4, 2, 1))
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


@onnx_op("RoiAlign", traits=OpTrait.OPEN_LENGTHS, since=16, limits="averages", ranks=(4, 2, 1))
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
    if mode != "avg":
        raise UnsupportedModelError(f"it must average, and its mode is {mode!r}")
    require(min(bins) > 0, "the output's height and width must be positive")
    for size in sizes_of(x):
        fixed(size, "reads boxes from an axis")
    if open_axes(boxes):
        (count,) = broadcast_sizes(b, sizes_of(boxes)[:1], sizes_of(images))
        result = _aligned(b, x, filled(b, boxes, 0), filled(b, images, 0), mode, bins, ratio, scale, centred)
        return with_sizes(b, result, (count, *result.shape[1:]))
    corners, extents = b.linear(boxes, scale, -0.5 if centred else 0), []
    for axis in range(2):
        start, end = (b.reshape(b.pick(corners, 1, at - axis), (-1, 1, 1)) for at in (1, 3))
        extents.append(_Extent(start, b.sub(end, start) if centred else b.maximum(b.sub(end, start), 1.0)))
    if ratio > 0:
        return _by_samples(b, x, extents, images, bins, ratio)
    return _by_weights(b, x, extents, images, bins)


def _is_near(b: Builder, position: Value, size: int) -> Value:
    """1 for a sample that counts, and 0 for one that is over a pixel outside."""
    return b.linear(b.sign(b.abs(b.sub(position, b.clamp(position, -1, size)))), -1, 1)


def _by_samples(b: Builder, x: Value, extents: list[_Extent], images: Value, bins: Ints, ratio: int) -> Value:
    taps = [[Tap(b.reshape(images, (1, -1, 1, 1)))]]
    for axis, ((start, length), size, count) in enumerate(zip(extents, x.shape[2:], bins)):
        b.charge(8 * count * ratio)
        shares = (np.arange(count * ratio) + 0.5) / (count * ratio)
        position = b.with_rank(b.add(start, b.mul(length, shares.reshape((1, -1) if axis else (-1, 1)))), 4)
        found = interpolation.clamped(b, interpolation.linear_taps(b, b.clamp(position, 0, size - 1)), size)
        taps.append([Tap(place, weight and b.mul(weight, _is_near(b, position, size))) for place, weight in found])
    samples = interpolation.sample(b, b.expand_dims(b.channels_last(x), 0), taps)
    by_bin = b.reshape(samples, (-1, bins[0], ratio, bins[1], ratio, x.shape[1]))
    return b.channels_first(reductions.reduce(b, by_bin, ReduceOperation.Mean, (2, 4), keep_dims=False))


def _pixel_weights(b: Builder, extent: _Extent, bins: int, size: int) -> Value:
    """Each pixel's share in each bin, as [boxes, bins, size]. A bin has as many samples as it is pixels wide."""
    b.charge(8 * (bins + size))
    width = b.div(extent.length, bins)
    # Rounded up without trusting the quotient, which the accelerated back ends may put just above a whole number.
    nearest = b.floor(b.add(width, 0.5))
    count = b.add(nearest, b.relu(b.sign(b.sub(extent.length, b.linear(nearest, bins)))))
    spacing = b.div(width, b.maximum(count, 1.0))
    first = b.add(b.add(extent.start, b.mul(width, np.arange(bins)[:, None])), b.linear(spacing, 0.5))
    pixels = b.constant(np.arange(size), F32)
    passed = b.floor(b.div(b.sub(b.sub(pixels, 1.0), first), b.maximum(spacing, 0.5)))
    earliest = b.relu(b.minimum(passed, b.sub(count, 1.0)))
    terms = []
    for step in range(_SAMPLES_NEAR_A_PIXEL):
        number = b.add(earliest, step)
        position = b.add(first, b.mul(number, spacing))
        share = b.relu(b.linear(b.abs(b.sub(b.clamp(position, 0, size - 1), pixels)), -1, 1))
        terms.append(b.mul(b.mul(share, _is_near(b, position, size)), b.clamp(b.sub(count, number), 0, 1)))
    return b.div(b.total(terms), b.maximum(count, 1.0))


def _by_weights(b: Builder, x: Value, extents: list[_Extent], images: Value, bins: Ints) -> Value:
    """The boxes decide the number of samples, but their mean is a weighted sum along the rows and then the columns."""
    batch, channels, height, width = x.shape
    down, across = (_pixel_weights(b, *each) for each in zip(extents, bins, (height, width)))
    if batch > 1:
        is_own = b.equal(b.reshape(b.cast(images, F32), (-1, 1, 1, 1)), np.arange(batch)[:, None])
        down = b.mul(b.expand_dims(down, 2), b.cast(is_own, F32))
    rows = b.reshape(b.move_axis(x, 2, 1), (batch * height, -1))
    strips = b.reshape(products.matmul(b, b.reshape(down, (-1, batch * height)), rows), (-1, bins[0] * channels, width))
    return b.move_axis(
        b.reshape(products.matmul(b, strips, b.move_axis(across, 1, 2)), (-1, bins[0], channels, bins[1])), 2, 1
    )
