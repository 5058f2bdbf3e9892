"""Has an 8-bit convolution on few channels, as a network's first is, compute several neighbouring pixels at a time.

CpuAcc spends 110 instructions on collecting each kernel row of each pixel, which for three channels is more than the
products take. A wider kernel with a longer stride shares that, and gives the same elements in the same order.
It costs GpuAcc one launch, for the Reshape. In float the gain is smaller, and GpuAcc would lose its direct kernel.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import Layer, Value
from armnnc.network.tensor import Array
from armnnc.passes.matching import weighs_last_axis
from armnnc.passes.rewriter import Rewriter
from armnnc.passes.tune.repeated_filters import repeated_bias, repeated_info

_MAX_CHANNELS, _MIN_PIXELS = 8, 256
_PER_KERNEL_ROW = 110
_WORTHWHILE = 0.9


def _instructions_per_pixel(layer: Layer, pixels: int) -> float:
    """As measured on networks of one layer."""
    filters, height, width, channels = layer.inputs[1].shape
    inputs = height * (width + vars(layer.descriptor)["stride_x"] * (pixels - 1)) * channels
    return float(_PER_KERNEL_ROW * height / pixels + filters * (0.13 * inputs + 5))


def _pixels_at_a_time(layer: Layer) -> int:
    convolution, x, output = layer.descriptor, layer.inputs[0], layer.outputs[0]
    if not (isinstance(convolution, nn.Convolution2dDescriptor) and weighs_last_axis(layer)):
        return 1
    is_plain = x.data_type.dtype.itemsize == 1 and max(convolution.dilations) == 1
    is_stem = x.shape[3] <= _MAX_CHANNELS and layer.inputs[1].shape[1] > 1
    if not (is_plain and is_stem and output.size >= _MIN_PIXELS * output.shape[3]):
        return 1
    costs = {count: _instructions_per_pixel(layer, count) for count in (1, 2, 4) if output.shape[2] % count == 0}
    best = min(costs, key=costs.__getitem__)
    return best if costs[best] < _WORTHWHILE * costs[1] else 1


def stems(draft: Draft) -> dict[Layer, int]:
    """CpuAcc removes the Reshape, unless it leads to an output. 20.08's removes none."""
    found = {layer: count for layer in draft.network.layers if (count := _pixels_at_a_time(layer)) > 1}
    if not found or draft.target.is_oldest:
        return {}
    ends = {end.value for end in draft.network.outputs}
    ends |= {value.operands[0] for value in ends if isinstance(value.made_by, nn.ActivationDescriptor)}
    return {layer: count for layer, count in found.items() if layer.output not in ends}


class WidenStems(Rewriter):
    def __init__(self, old: Draft) -> None:
        super().__init__(old)
        self._stems = stems(old)

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if layer in self._stems:
            return self.b.reshape(self._widened(layer, inputs, self._stems[layer]), layer.output.shape)
        if isinstance(layer.descriptor, nn.ActivationDescriptor) and layer.inputs[0].producer in self._stems:
            # Before the Reshape, the back ends still fuse it into the convolution.
            return self.b.reshape(self.b.like(layer.output, layer.descriptor, *inputs[0].operands), layer.output.shape)
        return self.keep(layer, inputs)

    def _widened(self, layer: Layer, inputs: list[Value], pixels: int) -> Value:
        b, convolution, (x, weights, *bias) = self.b, layer.descriptor, inputs
        assert isinstance(convolution, nn.Convolution2dDescriptor)
        stride, (filters, height, width, channels) = convolution.stride_x, weights.shape
        added = stride * (pixels - 1)

        def shifted() -> Array:
            zero = weights.quantization.offset if weights.quantization else 0
            pads = ([(0, 0), (0, 0), (shift, added - shift), (0, 0)] for shift in range(0, added + 1, stride))
            return np.concatenate([np.pad(weights.data, each, constant_values=zero) for each in pads])

        info = repeated_info(weights, (filters * pixels, height, width + added, channels), pixels)
        wide = b.remember((weights, stride, pixels), lambda: b.derived(info, shifted, weights))
        biases = [repeated_bias(b, each, pixels) for each in bias]
        return self.b.like(layer.output, replace(convolution, stride_x=stride * pixels), x, wide, *biases)
