"""A transposed convolution as a plain one with a filter for each place in a block, and a DepthToSpace.

CpuAcc's own spreads the input out with zeros and then multiplies those too: a 2x2 kernel of stride 2 takes five
times the instructions, and a 3x3 one 1.4 times.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.windows import Window
from armnnc.network import DataLayout, Layer, Value
from armnnc.network.tensor import Array
from armnnc.passes.tune.repeated_filters import repeated_bias, repeated_info

# The filters are filled up with zeros to one size.
_MAX_ADDED_BYTES = 1 << 20


class Axis(NamedTuple):
    """The plain convolution along one axis."""

    pads: tuple[int, int]
    # By place in the block and tap: the original kernel's tap, or its length where there is none.
    taps: Array


def _axes(layer: Layer) -> list[Axis]:
    descriptor, (x, weights, *_) = layer.descriptor, layer.inputs
    assert isinstance(descriptor, nn.TransposeConvolution2dDescriptor)
    axes = []
    for axis, stride, (before, _) in zip((1, 2), descriptor.strides, descriptor.pads):
        kernel = weights.shape[axis]
        # Output stride * q + place takes input q + offset with tap place + before - stride * offset.
        first = -((kernel - 1 - before) // stride)
        last = (stride - 1 + before) // stride
        taps = np.arange(stride)[:, None] + before - stride * np.arange(first, last + 1)
        pads = -first, layer.output.shape[axis] // stride + last - x.shape[axis]
        axes.append(Axis(pads, np.where((taps >= 0) & (taps < kernel), taps, kernel)))
    return axes


def fits(layer: Layer) -> bool:
    descriptor = layer.descriptor_as(nn.TransposeConvolution2dDescriptor)
    block = descriptor.stride_x
    if descriptor.stride_y != block or block < 2 or descriptor.data_layout is not DataLayout.NHWC:
        return False
    if any(size % block for size in layer.output.shape[1:3]) or not all(v.is_constant for v in layer.inputs[1:]):
        return False
    weights = layer.inputs[1]
    axes = _axes(layer)
    growth = prod(axis.taps.size for axis in axes) / prod(weights.shape[1:3]) - 1
    is_padded_within = all(0 <= min(axis.pads) <= max(axis.pads) < axis.taps.shape[1] for axis in axes)
    return is_padded_within and growth * weights.info.num_bytes <= _MAX_ADDED_BYTES


def convolve_and_interleave(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    x, weights, *bias = inputs
    rows, columns = _axes(layer)
    block = len(rows.taps)
    filters = block**2 * weights.shape[0]

    def arranged() -> Array:
        zero = weights.quantization.offset if weights.quantization else 0
        padded = np.pad(weights.data, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=zero)
        return np.concatenate([padded[:, row][:, :, column] for row in rows.taps for column in columns.taps])

    shape = filters, rows.taps.shape[1], columns.taps.shape[1], x.shape[3]
    operands = [b.derived(repeated_info(weights, shape, block**2), arranged, weights)]
    operands += [repeated_bias(b, each, block**2) for each in bias]
    window = Window((1, 1), (rows.pads, columns.pads), (1, 1))
    plain = nn.Convolution2dDescriptor(**window.fields(), bias_enabled=bool(bias), data_layout=DataLayout.NHWC)
    return b.like(layer.output, nn.DepthToSpaceDescriptor(block), b.like(layer.output, plain, x, *operands))
