"""Recipes for pooling, resampling and block moves. Tensors are channels-last unless said otherwise."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.movement import Pads
from armnnc.builder.weighted import Weighted, Window
from armnnc.limits import check_unrolled_steps
from armnnc.network import DataLayout, PaddingMethod, PoolingAlgorithm, ResizeMethod, Value
from armnnc.network.shapes import require, with_size
from armnnc.network.tensor import Array
from armnnc.reference.kernels.spatial import source_positions

_RESIZE_FLAGS = ((False, False), (False, True), (True, False))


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
        """Equal up to float32 rounding of the positions."""
        both, signed = np.hstack([self.indices, other.indices]), np.hstack([self.weights, -other.weights])
        gaps = ((both[:, :, None] == both[:, None, :]) * signed[:, None, :]).sum(-1)
        return bool(np.abs(gaps).max() <= 1e-6 + 3e-7 * both.max())


class Spatial(Weighted):
    def pool(
        self,
        x: Value,
        algorithm: PoolingAlgorithm,
        kernel: Sequence[int],
        window: Window,
        *,
        count_pads: bool = False,
        round_up: bool = False,
    ) -> Value:
        """L2 is the root of the mean square. Rounding up adds a last window, whose overhang is not counted."""
        window = window.checked(x.rank - 2)
        require(len(kernel) == x.rank - 2 and min(kernel) > 0, f"a window of {list(kernel)} does not fit {x.info}")
        if x.rank == 3:
            options = {"count_pads": count_pads, "round_up": round_up}
            return self.pick(
                self.pool(self.expand_dims(x, 1), algorithm, (1, *kernel), window.as_2d(), **options), 1, 0
            )
        overhangs = []
        for size, k, stride, (before, after), dilation in zip(x.shape[1:], kernel, *window):
            room = size + before + after - (k - 1) * dilation - 1
            steps = -(-room // stride) if round_up else room // stride
            steps -= round_up and steps * stride >= size + before
            require(steps >= 0, f"a window of {list(kernel)} does not fit {x.info}")
            overhangs.append(steps * stride - room)
        pads = [(before, max(after + extra, 0)) for (before, after), extra in zip(window.pads, overhangs)]
        plain = (
            x.rank <= 5 and max(window.dilations) == 1 and all(0 <= min(p) <= max(p) < k for p, k in zip(pads, kernel))
        )
        counts = count_pads and algorithm is not PoolingAlgorithm.Max and any(map(any, window.pads))
        if not plain or (counts and max(overhangs) > 0):
            return self._pool_by_slices(x, algorithm, kernel, window, overhangs, count_pads)
        fields = window._replace(pads=pads).fields(dilated=False)
        fields |= dict(zip(("pool_width", "pool_height", "pool_depth"), reversed(kernel)))
        kind, layout = (
            (nn.Pooling2dDescriptor, DataLayout.NHWC) if x.rank == 4 else (nn.Pooling3dDescriptor, DataLayout.NDHWC)
        )
        method = PaddingMethod.IgnoreValue if counts else PaddingMethod.Exclude
        return self.emit(kind(algorithm, **fields, padding_method=method, data_layout=layout), x)

    def _pool_by_slices(
        self,
        x: Value,
        algorithm: PoolingAlgorithm,
        kernel: Sequence[int],
        window: Window,
        overhangs: Sequence[int],
        count_pads: bool,
    ) -> Value:
        """One axis at a time, one slice for each position in the window."""
        check_unrolled_steps(sum(kernel))
        largest, data_type = algorithm is PoolingAlgorithm.Max, x.data_type
        quantization = x.quantization
        x = self.cast(self.dequantize(x), nn.DataType.Float32)
        x = self.square(x) if algorithm is PoolingAlgorithm.L2 else x
        for axis, (k, extra, stride, (before, after), dilation) in enumerate(zip(kernel, overhangs, *window), 1):
            size = x.shape[axis]
            span = size + before + after + extra - (k - 1) * dilation
            padded = self.pad_axis(x, axis, before, after + extra, -np.inf if largest else 0)
            slices = [self.slice(padded, axis, at * dilation, at * dilation + span, stride) for at in range(k)]
            x = reduce(self.maximum if largest else self.add, slices)
            if not largest:
                self.charge(8 * k * x.shape[axis])
                read = np.arange(0, span, stride)[:, None] + np.arange(k) * dilation - before
                # With dilations, ONNX's expected values count the overhang too.
                limit = np.inf if max(window.dilations) > 1 else size + after
                counted = (read < limit) if count_pads else (read >= 0) & (read < size)
                x = self.div(x, np.maximum(counted.sum(1), 1).reshape(with_size((1,) * x.rank, axis, -1)))
        x = self.sqrt(x) if algorithm is PoolingAlgorithm.L2 else x
        return self.quantize(x, data_type, quantization) if quantization else self.cast(x, data_type)

    def resample(self, x: Value, taps: dict[int, Taps]) -> Value:
        """Resamples the given axes of a tensor in any layout, with a Resize layer where one reads the same pixels."""
        taps = {axis: each for axis, each in sorted(taps.items()) if not each.keeps(x.shape[axis])}
        if taps and (native := self._resize(x, taps)):
            return native
        for axis, (indices, weights) in taps.items():
            check_unrolled_steps(indices.shape[1])
            terms = []
            for column in np.flatnonzero(weights.any(0)):
                term, weight = self.take(x, indices[:, column], axis), weights[:, column]
                terms.append(
                    term if (weight == 1).all() else self.mul(term, weight.reshape(with_size((1,) * x.rank, axis, -1)))
                )
            x = self.total(terms)
        return x

    def _resize(self, x: Value, taps: dict[int, Taps]) -> Value | None:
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
            read = [
                (source_positions(layer, x.shape[axis], target), x.shape[axis]) for axis, target in zip(axes, targets)
            ]
            native = [Taps.linear(*each) if linear else Taps.nearest(each[0]) for each in read]
            if all(map(Taps.are_like, wanted, native)):
                image = self.channels_last(x) if axes[0] == 2 else x
                result = self.emit(layer, self.expand_dims(image, 1) if x.rank == 3 else image)
                result = self.pick(result, 1, 0) if x.rank == 3 else result
                return self.channels_first(result) if axes[0] == 2 else result
        return None

    def depth_to_space(self, x: Value, block: int) -> Value:
        return self.emit(nn.DepthToSpaceDescriptor(block), x)

    def space_to_depth(self, x: Value, block: int) -> Value:
        return self.emit(nn.SpaceToDepthDescriptor(block), x)

    def space_to_batch(self, x: Value, block: Sequence[int], pads: Pads) -> Value:
        return self._move_blocks(nn.SpaceToBatchNdDescriptor, x, block, pads)

    def batch_to_space(self, x: Value, block: Sequence[int], crops: Pads) -> Value:
        return self._move_blocks(nn.BatchToSpaceNdDescriptor, x, block, crops)

    def _move_blocks(self, kind: Callable[..., nn.Descriptor], x: Value, block: Sequence[int], edges: Pads) -> Value:
        """A single blocked axis becomes the width of an image, as in a 1-D convolution."""
        count = len(block)
        require(count == len(edges) and count in (1, 2) and x.rank > count, "blocks must cover one or two spatial axes")
        require(min(map(min, edges)) >= 0, "paddings and crops must not be negative")
        missing, rest = 2 - count, x.shape[1 + count :]
        image = self.reshape(x, (x.shape[0], *[1] * missing, *x.shape[1 : 1 + count], prod(rest)))
        result = self.emit(kind((*[1] * missing, *block), (*[(0, 0)] * missing, *edges), DataLayout.NHWC), image)
        return self.reshape(result, (result.shape[0], *result.shape[1 + missing : 3], *rest))
