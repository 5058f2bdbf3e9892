"""Recipes that resize a tensor, reading at positions that are known now."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.lengths import Size, highest, require_equal
from armnnc.builder.padded import finiteness_of, open_axes, plain, sizes_of, with_sizes
from armnnc.limits import check_unrolled_steps
from armnnc.network import DataLayout, ResizeMethod, Value
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array
from armnnc.reference.kernels.spatial import source_positions

_RESIZE_FLAGS = ((False, False), (False, True), (True, False))
# In pixels. Far along a long axis, the last bit of a position is more than this.
_UNSEEN_SHIFT = 3.5e-5


class Taps(NamedTuple):
    """Output i along an axis is the sum over k of weights[i, k] * input[indices[i, k]]."""

    indices: Array
    weights: Array

    @classmethod
    def nearest(cls, indices: Array) -> "Taps":
        return cls(indices.astype(np.int64)[:, None], np.ones((len(indices), 1)))

    @classmethod
    def linear(cls, positions: Array, size: int) -> "Taps":
        positions = positions.clip(0, size - 1)
        low = np.floor(positions)
        indices = np.stack([low, np.minimum(low + 1, size - 1)], 1).astype(np.int64)
        return cls(indices, np.stack([1 - (positions - low), positions - low], 1))

    def keeps(self, size: int) -> bool:
        return len(self.indices) == size and self.are_like(Taps.nearest(np.arange(size)))

    def are_like(self, other: "Taps") -> bool:
        """Equal up to float32 rounding of the positions, as far as that cannot show in the result."""
        both, signed = np.hstack([self.indices, other.indices]), np.hstack([self.weights, -other.weights])
        gaps = ((both[:, :, None] == both[:, None, :]) * signed[:, None, :]).sum(-1)
        return bool(np.abs(gaps).max() <= min(1e-6 + 3e-7 * both.max(), _UNSEEN_SHIFT))


def resample(b: Builder, x: Value, taps: dict[int, Taps]) -> Value:
    """Resamples the given axes of a tensor in any layout, with a Resize layer where one reads the same pixels."""
    taps = {axis: each for axis, each in sorted(taps.items()) if not each.keeps(x.shape[axis])}
    if taps and (native := _resize(b, x, taps)):
        return native
    for axis, (indices, weights) in taps.items():
        check_unrolled_steps(indices.shape[1])
        terms = []
        for column in np.flatnonzero(weights.any(0)):
            term, weight = b.take(x, indices[:, column], axis), weights[:, column]
            terms.append(
                term if (weight == 1).all() else b.mul(term, weight.reshape(with_size((1,) * x.rank, axis, -1)))
            )
        x = b.total(terms)
    return x


def resample_to(b: Builder, x: Value, taps: dict[int, Taps], targets: Mapping[int, Size]) -> Value:
    """As `resample`, where a length may be open. The taps are those of its room, and must hold for any length."""
    sizes = [targets.get(axis, size) for axis, size in enumerate(sizes_of(x))]
    for axis in taps.keys() & open_axes(x).keys():
        x = b.with_last_repeated(x, axis)
    return with_sizes(b, resample(b, plain(b, x), taps), sizes, finiteness_of(x))


def assume_one_scale(b: Builder, size: Size, target: Size) -> None:
    require_equal(b, size * highest(target), target * highest(size), "resizes, by no one factor, an axis")


def _resize(b: Builder, x: Value, taps: dict[int, Taps]) -> Value | None:
    layouts = {4: ({1, 2}, {2, 3}), 3: ({1}, {2})}.get(x.rank, ())
    axes = next((sorted(axes) for axes in layouts if set(taps) <= axes), None)
    if axes is None or not x.data_type.is_float or any(each.indices.shape[1] > 2 for each in taps.values()):
        return None
    wanted = [taps.get(axis) or Taps.nearest(np.arange(x.shape[axis])) for axis in axes]
    targets = [len(each.indices) for each in wanted]
    linear = any(each.indices.shape[1] == 2 for each in wanted)
    method = ResizeMethod.Bilinear if linear else ResizeMethod.NearestNeighbor
    for corners, centres in _RESIZE_FLAGS:
        layer = nn.ResizeDescriptor(
            targets[0] if x.rank == 4 else 1, targets[-1], method, DataLayout.NHWC, corners, centres
        )
        read = [(source_positions(layer, x.shape[axis], target), x.shape[axis]) for axis, target in zip(axes, targets)]
        native = [Taps.linear(*each) if linear else Taps.nearest(each[0]) for each in read]
        if all(map(Taps.are_like, wanted, native)):
            image = b.channels_last(x) if axes[0] == 2 else x
            result = b.emit(layer, b.expand_dims(image, 1) if x.rank == 3 else image)
            result = b.pick(result, 1, 0) if x.rank == 3 else result
            return b.channels_first(result) if axes[0] == 2 else result
    return None
