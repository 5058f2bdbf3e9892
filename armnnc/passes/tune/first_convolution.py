"""Has a convolution on few channels, as a network's first is, compute several neighbouring pixels at a time.

CpuAcc spends 110 instructions on collecting each kernel row of each pixel, which for three channels is more than the
products take. A wider kernel with a longer stride shares that, and gives the same elements in the same order.
It costs GpuAcc one launch, for the Reshape. In float the gain is smaller and GpuAcc would lose its direct kernel, so
there it is for CpuAcc alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Value
from armnnc.network.tensor import Array
from armnnc.passes.matching import weighs_last_axis
from armnnc.passes.rewriter import Rewriter
from armnnc.passes.tune.repeated_filters import repeated_bias, repeated_info
from armnnc.target import Target, costs

_MAX_CHANNELS = 8


class _Limits(NamedTuple):
    """What is tried, and the share of the instructions that may be left."""

    min_pixels: int
    min_kernel_rows: int
    worthwhile: float


_WORTH_A_LAUNCH, _FOR_CPU_ACC = _Limits(256, 2, 0.9), _Limits(64, 1, 0.95)


def _instructions_per_pixel(weights: Value, stride: int, pixels: int) -> float:
    filters, height, width, channels = weights.shape
    terms = height * (width + stride * (pixels - 1)) * channels
    in_8_bits = weights.data_type.dtype.itemsize == 1
    return costs.convolution_per_pixel(filters * pixels, height, terms, in_8_bits=in_8_bits) / pixels


def least_per_pixel(layer: Layer) -> float:
    """Of a convolution, at its best number of pixels at a time."""
    stride = layer.descriptor_as(nn.Convolution2dDescriptor).stride_x
    return min(_instructions_per_pixel(layer.inputs[1], stride, count) for count in _counts(layer))


def _counts(layer: Layer) -> list[int]:
    return [count for count in (1, 2, 4) if layer.output.shape[2] % count == 0]


def _pixels_at_a_time(layer: Layer, target: Target) -> int:
    convolution = layer.descriptor
    x = layer.inputs[0]
    output = layer.outputs[0]
    if not (isinstance(convolution, nn.Convolution2dDescriptor) and weighs_last_axis(layer)):
        return 1
    has_the_type = x.data_type.dtype.itemsize == 1 or (x.data_type is F32 and not target.counts_launches)
    is_plain = has_the_type and max(convolution.dilations) == 1
    limits = _WORTH_A_LAUNCH if target.counts_launches else _FOR_CPU_ACC
    _, rows, columns, channels = layer.inputs[1].shape
    is_narrow = channels <= _MAX_CHANNELS and rows >= limits.min_kernel_rows and rows * columns > 1
    if not (is_plain and is_narrow and output.size >= limits.min_pixels * output.shape[3]):
        return 1
    cost = partial(_instructions_per_pixel, layer.inputs[1], convolution.stride_x)
    best = min(_counts(layer), key=cost)
    return best if cost(best) < limits.worthwhile * cost(1) else 1


def narrow_convolutions(draft: Draft) -> dict[Layer, int]:
    """With the pixels that each is to compute at a time. CpuAcc removes no Reshape that leads to an output."""
    if not (draft.target.removes_reshapes and draft.target.counts_instructions):
        return {}
    outputs = {binding.value for binding in draft.network.outputs}
    outputs |= {value.operands[0] for value in outputs if isinstance(value.made_by, nn.ActivationDescriptor)}
    inner = (layer for layer in draft.network.layers if layer.outputs[0] not in outputs)
    return {layer: count for layer in inner if (count := _pixels_at_a_time(layer, draft.target)) > 1}


class WidenConvolutions(Rewriter):
    work: dict[Layer, int]

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if layer in self.work:
            return self.b.reshape(self._widened(layer, inputs, self.work[layer]), layer.output.shape)
        if isinstance(layer.descriptor, nn.ActivationDescriptor) and layer.inputs[0].producer in self.work:
            # Before the Reshape, the back ends still fuse it into the convolution.
            return self.b.reshape(self.b.like(layer.output, layer.descriptor, *inputs[0].operands), layer.output.shape)
        return self.keep(layer, inputs)

    def _widened(self, layer: Layer, inputs: list[Value], pixels: int) -> Value:
        b = self.b
        convolution = layer.descriptor_as(nn.Convolution2dDescriptor)
        x, weights, *bias = inputs
        stride = convolution.stride_x
        filters, height, width, channels = weights.shape
        added = stride * (pixels - 1)

        def shifted() -> Array:
            zero = weights.quantization.offset if weights.quantization else 0
            pads = ([(0, 0), (0, 0), (shift, added - shift), (0, 0)] for shift in range(0, added + 1, stride))
            return np.concatenate([np.pad(weights.data, each, constant_values=zero) for each in pads])

        info = repeated_info(weights, (filters * pixels, height, width + added, channels), pixels)
        wide = b.remember((weights, stride, pixels), lambda: b.derived(info, shifted, weights))
        biases = [repeated_bias(b, each, pixels) for each in bias]
        return self.b.like(layer.output, replace(convolution, stride_x=stride * pixels), x, wide, *biases)
