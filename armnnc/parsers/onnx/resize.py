"""Resize and Upsample: works out which pixels each output reads, and leaves the choice of layers to the builder."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from armnnc.builder import Builder, resampling
from armnnc.builder.emitter import F32, I64
from armnnc.builder.lengths import Length, Size, any_open, refuse, room_for
from armnnc.builder.padded import as_sizes, open_axes, sizes_of
from armnnc.builder.resampling import Taps
from armnnc.builder.size_arithmetic import entries_of
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.network.shapes import normalize_axis, require, with_size
from armnnc.network.tensor import Array
from armnnc.parsers.onnx.context import note_runtime_behaviour, onnx_op
from armnnc.parsers.registry import Lengths
from armnnc.parsers.traits import OpTrait

# ONNX Runtime takes a position so near to the middle between two pixels for a tie.
_TIE = 1e-6
# The ways of placing a pixel that do not depend on where the axis ends.
_SAME_AT_ANY_LENGTH = ("asymmetric", "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn")
_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - _TIE),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + _TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _positions(mode: str, size: int, target: int, scale: float, exact: float, region: tuple[float, float]) -> Any:
    """In float32, like ONNX Runtime, so that ties fall the same way. `exact` is the target before rounding."""
    indices, factor = np.arange(target, dtype=np.float32), np.float32(scale)
    match mode:
        case "asymmetric":
            return indices / factor
        case "half_pixel":
            return (indices + 0.5) / factor - 0.5
        case "pytorch_half_pixel":
            return (indices + 0.5) / factor - 0.5 if target > 1 else indices
        case "half_pixel_symmetric":
            offset = np.float32(size / 2) * (1 - np.float32(target) / (factor * np.float32(size)))
            return (offset + (indices.astype(np.float64) + 0.5) / factor - 0.5).astype(np.float32)
        case "tf_half_pixel_for_nn":
            return (indices + 0.5) / factor
        case "align_corners":
            return indices * (size - 1) / np.float32(target - 1) if target > 1 else indices
        case "tf_crop_and_resize":
            start, end = region
            return (start + (indices / (exact - 1) if target > 1 else indices + 0.5) * (end - start)) * (size - 1)
    raise UnsupportedModelError(f"the coordinate_transformation_mode {mode!r} is not supported")


def _filtered(b: Builder, positions: Array, size: int, cubic: float | None, squeeze: float, inside_only: bool) -> Taps:
    """A triangle or cubic filter, stretched by 1 / squeeze against aliasing."""
    reach = math.ceil((1 if cubic is None else 2) / squeeze)
    b.charge(64 * reach * len(positions))
    indices = np.floor(positions).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    t = np.abs(indices - positions[:, None]) * squeeze
    if cubic is None:
        weights = np.maximum(1 - t, 0)
    else:
        weights = np.where(
            t <= 1, ((cubic + 2) * t - (cubic + 3)) * t * t + 1, cubic * (((t - 5) * t + 8) * t - 4) * (t < 2)
        )
    if inside_only:
        weights = weights * ((indices >= 0) & (indices < size))
    total = weights.sum(1, keepdims=True)
    return Taps(indices.clip(0, size - 1), weights / np.where(total == 0, 1, total))


def _open_targets(b: Builder, x: Value, axes: Sequence[int], sizes: Lengths, factors: Array) -> dict[int, Size]:
    given = [sizes_of(x)[axis] for axis in axes]
    for size, target in zip(given, sizes):
        resampling.assume_one_scale(b, size, target)
    scaled = None if sizes else b.cast(b.floor(b.mul(as_sizes(b, given, F32), factors)), I64)
    return dict(zip(axes, entries_of(scaled).tolist() if scaled else sizes))


@onnx_op("Resize", since=11, traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS, limits="constant sizes")
def resize(
    b: Builder,
    x: Value,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Lengths = (),
    *,
    antialias: int = 0,
    axes: tuple[int, ...] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    listed = range(x.rank) if axes is None else [normalize_axis(axis, x.rank) for axis in axes]
    given = np.array([x.shape[axis] for axis in listed])
    require(nearest_mode in ("", *_ROUNDINGS), f"the nearest_mode {nearest_mode!r} is not supported")
    if sizes:
        require(len(sizes) == len(given), "there must be a scale or size for each axis")
        exact = targets = np.array(room_for(sizes))
        factors = targets / given
        if keep_aspect_ratio_policy != "stretch":
            factors = np.full(len(given), {"not_larger": min, "not_smaller": max}[keep_aspect_ratio_policy](factors))
            exact, targets = factors * given, np.floor(factors * given + 0.5)
    else:
        require(scales is not None and scales.shape == given.shape, "there must be a scale or size for each axis")
        factors = np.asarray(scales, np.float32)
        exact = factors * given.astype(np.float32)
        targets = np.floor(exact)
    require(
        mode in ("nearest", "linear", "bilinear", "cubic") and np.isfinite(targets).all() and (targets >= 1).all(),
        f"cannot resize to {targets.tolist()} by {mode!r}",
    )

    lengths: dict[int, Size] = dict(zip(listed, map(int, targets)))
    if open_axes(x) or any_open(sizes):
        lengths = _open_targets(b, x, listed, sizes, factors)
        is_plain = coordinate_transformation_mode in _SAME_AT_ANY_LENGTH and not (antialias or exclude_outside)
        is_changed = any(size != sizes_of(x)[axis] for axis, size in lengths.items() if isinstance(size, Length))
        if (is_changed and not is_plain) or (sizes and keep_aspect_ratio_policy != "stretch"):
            refuse("needs the end of an axis")
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    if (targets == given).all() and not crops:
        if (factors != 1).any():
            note_runtime_behaviour(b, "ignores scales that leave the shape as it is")
        return x
    regions = [(0.0, 1.0)] * len(given)
    if crops and roi is not None and roi.size:
        require(roi.shape == (2 * len(given),) and np.isfinite(roi).all(), "roi must give each axis a start and an end")
        regions = list(zip(roi, roi[len(given) :]))
    taps, inside = {}, np.ones((), bool)
    for axis, size, target, factor, length, region in zip(
        listed, given.tolist(), targets, factors, exact, regions, strict=True
    ):
        if target == size and factor == 1 and not crops:
            continue
        b.charge(64 * int(target))
        positions = _positions(coordinate_transformation_mode, size, int(target), factor, length, region).astype(
            np.float64
        )
        if crops:
            inside = inside & ((positions >= 0) & (positions <= size - 1)).reshape(with_size((1,) * x.rank, axis, -1))
        if mode != "nearest":
            cubic = cubic_coeff_a if mode == "cubic" else None
            taps[axis] = _filtered(b, positions, size, cubic, min(factor, 1) if antialias else 1, bool(exclude_outside))
        else:
            rounding = nearest_mode or ("ceil" if factor < 1 else "floor")
            taps[axis] = Taps.nearest(_ROUNDINGS[rounding](positions).clip(0, size - 1))
    real = b.dequantize(x) if x.quantization else b.cast(x, F32)
    result = b.select(b.constant(inside), resampling.resample_to(b, real, taps, lengths), extrapolation_value)
    return b.quantize(result, x.data_type, x.quantization) if x.quantization else b.cast(result, x.data_type)


@onnx_op("Resize", since=10, traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
@onnx_op("Upsample", since=9, traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def resize_by_scales(b: Builder, x: Value, scales: Array, *, mode: str = "nearest") -> Value:
    """Before opset 11, nearest rounds down when enlarging and up when shrinking."""
    return resize(b, x, None, scales, coordinate_transformation_mode="asymmetric", mode=mode, nearest_mode="")


@onnx_op("Upsample", since=7, traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
def upsample_by_attribute(b: Builder, x: Value, *, scales: tuple[float, ...], mode: str = "nearest") -> Value:
    return resize_by_scales(b, x, np.array(scales), mode=mode)
