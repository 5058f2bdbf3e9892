"""The first convolution of a channels-first image as a product with its patches, for a file that is meant for CpuAcc.

CpuAcc takes 12 instructions an element to put the channels last, and 110 to collect each kernel row of each pixel.
Transposing a matrix and gathering long rows take about 2 an element, and can do both jobs:

    [channels x rows, columns] -> [columns, ...] -> each tap's columns -> back -> each tap's rows -> [pixels, taps]

It takes GpuAcc nine more launches.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32, I32
from armnnc.network import Layer, Value
from armnnc.network.tensor import Array
from armnnc.passes.matching import weighs_last_axis
from armnnc.passes.rewriter import Rewriter
from armnnc.passes.tune.first_convolution import least_per_pixel
from armnnc.target import costs

_CHANNELS_LAST = nn.TransposeDescriptor((0, 2, 3, 1))
_MAX_CHANNELS = 4
_WORTHWHILE = 0.9
# The file holds an index for each gathered row.
_MAX_GATHERED_ROWS = 1 << 15
_ADDED_LAYERS = 8


def _is_cheaper_by_patches(layer: Layer) -> bool:
    image, weights, *_ = layer.inputs
    _, height, width, filters = layer.output.shape
    taps = costs.in_whole_blocks(prod(weights.shape[1:]))
    columns = image.size / image.shape[2] * weights.shape[2] * width
    moved = 2 * image.size + columns + taps * height * width
    by_patches = _ADDED_LAYERS * costs.PER_LAYER + moved * costs.PER_FLOAT_ELEMENT + taps * height * costs.PER_ROW
    in_8_bits = image.data_type is not F32
    by_patches += height * width * costs.convolution_per_pixel(filters, 0, taps, in_8_bits=in_8_bits)
    assert image.producer
    now = costs.instructions(image.producer) + height * width * least_per_pixel(layer)
    return by_patches < _WORTHWHILE * now and taps * height <= _MAX_GATHERED_ROWS


def first_convolutions(draft: Draft) -> set[Layer]:
    if draft.target.counts_launches or not draft.target.removes_reshapes:
        return set()
    uses = draft.network.uses()

    def fits(layer: Layer) -> bool:
        image = layer.inputs[0]
        if not (isinstance(layer.descriptor, nn.Convolution2dDescriptor) and weighs_last_axis(layer)):
            return False
        has_the_type = image.data_type is F32 or image.data_type.dtype.itemsize == 1
        is_one_image = image.shape[0] == 1 and image.shape[3] <= _MAX_CHANNELS
        return image.made_by == _CHANNELS_LAST and uses[image] == 1 and is_one_image and has_the_type

    return {layer for layer in draft.network.layers if fits(layer) and _is_cheaper_by_patches(layer)}


def _rows_of_transposed(b: Builder, matrix: Value, indices: Array, length: int) -> Value:
    rows = b.reshape(b.transpose(matrix, (1, 0)), (-1, length))
    return b.emit(nn.GatherDescriptor(0), rows, b.constant(indices.ravel(), I32))


class MultiplyPatches(Rewriter):
    work: set[Layer]

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if layer not in self.work:
            return self.keep(layer, inputs)
        b = self.b
        image, weights, *bias = inputs
        patches = self._patches(layer, image.operands[0])
        filters, taps = weights.shape[0], patches.shape[-1]
        zero = weights.quantization.offset if weights.quantization else 0

        def flattened() -> Array:
            rows = weights.data.reshape(filters, -1)
            return np.pad(rows, [(0, 0), (0, taps - rows.shape[1])], constant_values=zero)[:, None, None]

        info = nn.TensorInfo((filters, 1, 1, taps), weights.data_type, weights.quantization)
        flat = b.derived(info, flattened, weights)
        pointwise = nn.Convolution2dDescriptor(bias_enabled=bool(bias), data_layout=nn.DataLayout.NHWC)
        return b.like(layer.output, pointwise, patches, flat, *bias)

    def _patches(self, layer: Layer, planes: Value) -> Value:
        """Each matrix is filled up to whole blocks of rows. The last row of the padded image is all zeros."""
        b = self.b
        convolution = layer.descriptor_as(nn.Convolution2dDescriptor)
        _, height, width, _ = layer.output.shape
        _, kernel_rows, kernel_columns, channels = layer.inputs[1].shape
        (top, bottom), sides = convolution.pads
        rows = costs.in_whole_blocks(top + planes.shape[2] + bottom + 1)
        padded = b.pad(planes, [(0, 0), (0, 0), (top, rows - top - planes.shape[2]), sides])

        # Each line is what one column of the kernel sees of one row of the image.
        lines = kernel_columns
        while costs.in_whole_blocks(lines * width) > lines * width:
            lines += 1
        line, x = np.ogrid[:lines, :width]
        seen = np.minimum(line, kernel_columns - 1) * convolution.dilation_x + x * convolution.stride_x
        columns = _rows_of_transposed(b, b.reshape(padded, (channels * rows, -1)), seen, channels * rows)

        down, line, channel, y = np.ogrid[:kernel_rows, :kernel_columns, :channels, :height]
        row = channel * rows + down * convolution.dilation_y + y * convolution.stride_y
        seen = (row * lines + line).reshape(-1, height)
        taps = costs.in_whole_blocks(len(seen))
        seen = np.pad(seen, [(0, taps - len(seen)), (0, 0)], constant_values=(rows - 1) * lines)
        by_tap = b.reshape(_rows_of_transposed(b, columns, seen, width), (taps, -1))
        return b.reshape(b.transpose(by_tap, (1, 0)), (1, height, width, taps))
