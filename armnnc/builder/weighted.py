"""Recipes for convolutions and matrix products. Tensors are channels-last; weights are [out, *kernel, in]."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

from armnnc import network as nn
from armnnc.builder.movement import Pads
from armnnc.builder.scattering import Scattering
from armnnc.errors import UnsupportedModelError
from armnnc.limits import check_unrolled_steps
from armnnc.network import DataLayout, Value
from armnnc.network.shapes import broadcast_shape, require

_MAX_SLICED_KERNEL = 256


class Window(NamedTuple):
    """How a kernel moves over the spatial axes, outermost first."""

    strides: Sequence[int]
    pads: Pads
    dilations: Sequence[int]

    def checked(self, spatial_rank: int) -> "Window":
        require(all(len(part) == spatial_rank for part in self), f"the window must cover {spatial_rank} spatial axes")
        require(min((*self.strides, *self.dilations), default=0) > 0, "strides and dilations must be positive")
        return self

    def as_2d(self) -> "Window":
        return Window((1, *self.strides), ((0, 0), *self.pads), (1, *self.dilations))

    def fields(self, *, dilated: bool = True) -> dict[str, Any]:
        """The descriptor's fields for it."""
        fields: dict[str, Any] = {}
        sides = (("x", "left", "right"), ("y", "top", "bottom"), ("z", "front", "back"))
        for (axis, first, last), stride, (before, after), dilation in zip(sides, *map(reversed, self)):
            fields |= {f"stride_{axis}": stride, f"pad_{first}": before, f"pad_{last}": after}
            fields |= {f"dilation_{axis}": dilation} if dilated else {}
        return fields


def same_pads(sizes: Sequence[int], kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Pads:
    """The padding that gives ceil(size / stride) outputs, with the odd element at the end."""
    require(min(strides, default=1) > 0, "strides must be positive")
    totals = [
        max(0, (-(-n // s) - 1) * s + (k - 1) * d + 1 - n) for n, k, s, d in zip(sizes, kernel, strides, dilations)
    ]
    return [(total // 2, total - total // 2) for total in totals]


class Weighted(Scattering):
    def dense(self, x: Value, weights: Value, bias: Value | None = None) -> Value:
        """x @ weights.T + bias over the last axis."""
        require(weights.rank == 2 and x.shape[-1:] == weights.shape[1:], f"cannot multiply {x.info} by {weights.info}")
        units = weights.shape[0]
        inside = bias is not None and bias.is_constant and bias.size == units == (bias.shape or (1,))[-1]
        if weights.is_constant and x.size:
            operands = [self.reshape(bias, [units])] if bias and inside else []
            layer = nn.FullyConnectedDescriptor(bias_enabled=inside, transpose_weight_matrix=True)
            rows = self.emit(layer, self.reshape(x, (-1, x.shape[-1])), weights, *operands)
            result = self.reshape(rows, (*x.shape[:-1], units))
        else:
            result, inside = self.matmul(x, self.transpose(weights, (1, 0))), False
        return self.add(result, bias) if bias and not inside else result

    def matmul(self, x: Value, y: Value) -> Value:
        """As numpy.matmul."""
        require(x.rank and y.rank, "scalars have no matrix product")
        left, right = self.with_rank(x, 2), self.expand_dims(y, 1) if y.rank == 1 else y
        batch = broadcast_shape(left.shape[:-2], right.shape[:-2])
        shape = (*batch, *x.shape[-2:-1], *(y.shape[-1:] if y.rank > 1 else ()))
        if not (x.size and y.size):
            return self.full(shape, 0, x.data_type)
        if prod(right.shape[:-2]) == 1:
            right = self.reshape(right, right.shape[-2:])
            if right.is_constant:
                return self.reshape(self.dense(left, self.transpose(right, (1, 0))), shape)
            left = self.reshape(left, (-1, left.shape[-1]))
        else:
            # CpuAcc does not broadcast batch axes.
            left, right = (self.broadcast_to(side, (*batch, 1, 1)) for side in (left, right))
        return self.reshape(self.emit(nn.BatchMatMulDescriptor(), left, right), shape)

    def convolve(self, x: Value, weights: Value, bias: Value | None, window: Window, groups: int = 1) -> Value:
        window = window.checked(x.rank - 2)
        fits = weights.rank == x.rank and groups > 0 and weights.shape[-1] * groups == x.shape[-1]
        require(
            fits and weights.shape[0] % groups == 0,
            f"weights {list(weights.shape)} do not fit {groups} groups of {x.info}",
        )
        if x.rank > 5:
            raise UnsupportedModelError("Arm NN convolves over three spatial axes at most")
        if x.rank == 3:
            result = self.convolve(self.expand_dims(x, 1), self.expand_dims(weights, 1), bias, window.as_2d(), groups)
            return self.pick(result, 1, 0)
        if bias and not bias.is_constant:
            return self.add(self.convolve(x, weights, None, window, groups), self.reshape(bias, [-1]))
        if min(map(min, window.pads)) < 0:
            x = self.pad(x, [(0, 0), *((min(a, 0), min(b, 0)) for a, b in window.pads), (0, 0)])
            window = window._replace(pads=[(max(a, 0), max(b, 0)) for a, b in window.pads])

        biases = [self.reshape(bias, [-1])] if bias else []
        if groups > 1 and not (groups == x.shape[-1] and x.rank == 4):
            parts = zip(self.split(x, -1, groups), *(self.split(value, 0, groups) for value in (weights, *biases)))
            return self.concat([self._convolve(part[0], part[1], part[2:], window) for part in parts], -1)
        if groups > 1:
            return self.depthwise(x, self.transpose(weights, (3, 1, 2, 0)), bias, window)
        return self._convolve(x, weights, biases, window)

    def depthwise(self, x: Value, weights: Value, bias: Value | None, window: Window) -> Value:
        """Weights are [1, height, width, channels * multiplier]."""
        if bias and not bias.is_constant:
            return self.add(self.depthwise(x, weights, None, window), bias)
        layer = nn.DepthwiseConvolution2dDescriptor(
            **window.checked(2).fields(), bias_enabled=bool(bias), data_layout=DataLayout.NHWC
        )
        return self.emit(layer, x, weights, *([self.reshape(bias, [-1])] if bias else []))

    def window_slices(self, x: Value, kernel: Sequence[int], window: Window, fill: float = 0.0) -> list[Value]:
        """For each position in the kernel, what it sees in all windows."""
        check_unrolled_steps(prod(kernel))
        padded = self.pad(x, [(0, 0), *window.pads, (0, 0)], value=fill)
        on_each_axis = [
            [range(at * dilation, size - (k - 1 - at) * dilation, stride) for at in range(k)]
            for size, k, stride, dilation in zip(padded.shape[1:], kernel, window.strides, window.dilations)
        ]
        batch, channels = range(x.shape[0]), range(x.shape[-1])
        return [self.take_ranges(padded, [batch, *ranges, channels]) for ranges in product(*on_each_axis)]

    def _convolve(self, x: Value, weights: Value, biases: Sequence[Value], window: Window) -> Value:
        if not weights.is_constant and prod(weights.shape[1:-1]) <= _MAX_SLICED_KERNEL:
            # The accelerated convolutions need constant weights; a matrix product does not.
            patches = self.concat(self.window_slices(x, weights.shape[1:-1], window), -1)
            return self.dense(patches, self.reshape(weights, (weights.shape[0], -1)), *biases)
        if x.rank == 4:
            flat = nn.Convolution2dDescriptor(**window.fields(), bias_enabled=bool(biases), data_layout=DataLayout.NHWC)
            return self.emit(flat, x, weights, *biases)
        # The accelerated Convolution3d takes no dilation.
        weights = self._dilated(weights, window.dilations)
        solid = nn.Convolution3dDescriptor(**window.fields(dilated=False), bias_enabled=bool(biases))
        return self.emit(solid, x, self.move_axis(weights, 0, -1), *biases)

    def _dilated(self, x: Value, spacings: Sequence[int]) -> Value:
        for axis, spacing in enumerate(spacings, 1):
            x = self.spread(x, axis, spacing)
        return x

    def convolve_transposed(
        self, x: Value, weights: Value, bias: Value | None, window: Window, groups: int = 1
    ) -> Value:
        """Each output size is (in - 1) * stride + dilated kernel - pads; a negative pad adds to the output."""
        window = window.checked(x.rank - 2)
        require(weights.rank == x.rank, f"weights {list(weights.shape)} do not fit {x.info}")
        if x.rank == 3:
            flat = self.expand_dims(x, 1), self.expand_dims(weights, 1)
            return self.pick(self.convolve_transposed(*flat, bias, window.as_2d(), groups), 1, 0)
        kernel = [(size - 1) * dilation + 1 for size, dilation in zip(weights.shape[1:-1], window.dilations)]
        crops_data = any(max(pad) >= size for pad, size in zip(window.pads, kernel))
        if x.rank > 4 or groups > 1 or crops_data or not weights.is_constant:
            pads = [(size - 1 - before, size - 1 - after) for size, (before, after) in zip(kernel, window.pads)]
            flipped = self.reverse(weights, range(1, x.rank - 1))
            plain = Window((1,) * len(kernel), pads, window.dilations)
            return self.convolve(self._dilated(x, window.strides), flipped, bias, plain, groups)
        if bias and not bias.is_constant:
            return self.add(self.convolve_transposed(x, weights, None, window), bias)
        added = [(max(-before, 0), max(-after, 0)) for before, after in window.pads]
        weights = self.pad(self._dilated(weights, window.dilations), [(0, 0), *added, (0, 0)])
        window = window._replace(pads=[(max(before, 0), max(after, 0)) for before, after in window.pads])
        layer = nn.TransposeConvolution2dDescriptor(
            **window.fields(dilated=False), bias_enabled=bool(bias), data_layout=DataLayout.NHWC
        )
        return self.emit(layer, x, weights, *([self.reshape(bias, [-1])] if bias else []))
