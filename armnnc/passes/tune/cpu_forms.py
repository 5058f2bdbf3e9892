"""Forms that take CpuAcc fewer instructions and GpuAcc more launches, for a file that is meant for CpuAcc."""

from collections.abc import Sequence
from dataclasses import fields
from math import prod

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import SMALL_BYTES
from armnnc.network import Layer, Quantization, TensorInfo, Value
from armnnc.network.graph import Readers
from armnnc.passes.rewriter import Replacement
from armnnc.passes.tune.kept_reshapes import copy_instructions
from armnnc.target import costs

_WORTHWHILE = 0.9
# On one channel, other depthwise kernels take 4 instructions a product, and a plain convolution 300 or more a pixel.
_FAST_DEPTHWISE_KERNELS, _MANY_PRODUCTS = ((3, 3), (5, 5)), 128
# CpuAcc's PReLU takes 50 instructions for each row, and 2.5 for each element.
_SHORT_ROW, _MANY_ROWS = 128, 256


def _has_one_channel(layer: Layer) -> bool:
    x, *parameters = layer.inputs
    assert isinstance(layer.descriptor, nn.DepthwiseConvolution2dDescriptor)
    is_plain = layer.descriptor.data_layout is nn.DataLayout.NHWC and max(layer.descriptor.dilations) == 1
    weights = parameters[0]
    is_slow = weights.shape[1:3] not in _FAST_DEPTHWISE_KERNELS and weights.size >= _MANY_PRODUCTS
    return is_plain and x.shape[3] == 1 and is_slow and all(value.is_constant for value in parameters)


def _plain_convolution(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    """On one channel, a depthwise convolution is a plain one."""
    x, weights, *bias = inputs
    steps = weights.quantization
    if steps and steps.axis is not None:
        steps = Quantization.per_axis(steps.scales, 0)
    info = TensorInfo((weights.shape[3], *weights.shape[1:3], 1), weights.data_type, steps)
    filters = b.derived(info, lambda: weights.data.swapaxes(0, 3), weights)
    settings = {each.name: getattr(layer.descriptor, each.name) for each in fields(nn.Convolution2dDescriptor)}
    return b.like(layer.output, nn.Convolution2dDescriptor(**settings), x, filters, *bias)


def _has_short_rows(layer: Layer, readers: Readers) -> bool:
    x, slopes = layer.inputs
    if x.rank != 4 or x.shape != layer.output.shape or not slopes.is_constant or slopes.shape != (1, 1, 1, x.shape[3]):
        return False
    is_between_layers = x.producer is not None and None not in readers[layer.output]
    has_many = x.shape[3] <= _SHORT_ROW and prod(x.shape[:3]) >= _MANY_ROWS
    return is_between_layers and has_many and slopes.info.num_bytes * x.shape[2] <= SMALL_BYTES


def _on_image_rows(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    x, slopes = inputs
    repeated = b.constant(np.tile(slopes.data.ravel(), (1, x.shape[2])), slopes.data_type, slopes.quantization)
    rows = b.like(layer.output, layer.descriptor, b.reshape(x, (-1, repeated.size)), repeated)
    return b.reshape(rows, x.shape)


def _as_matrix(layer: Layer) -> tuple[int, int] | None:
    """The rows and columns of its input, if the Transpose only swaps two runs of axes."""
    assert isinstance(layer.descriptor, nn.TransposeDescriptor)
    shape = layer.inputs[0].shape
    order = [axis for axis in layer.descriptor.dim_mappings if shape[axis] > 1]
    ordered = sorted(order)
    split = ordered.index(order[0]) if order else 0
    if not split or order != ordered[split:] + ordered[:split]:
        return None
    return prod(shape[: order[0]]), prod(shape[order[0] :])


def _is_faster_as_a_matrix(layer: Layer, readers: Readers) -> bool:
    (x,) = layer.inputs
    matrix = _as_matrix(layer)
    if x.rank == 2 or not matrix or costs.in_whole_blocks(matrix[0]) > matrix[0]:
        return False
    instructions = costs.matrix_transpose(*matrix)
    # A Reshape of an input, or into an output, needs a copy beside it.
    if not x.producer:
        instructions += copy_instructions(x)
    if None in readers[layer.output]:
        instructions += copy_instructions(layer.output)
    return instructions < _WORTHWHILE * costs.instructions(layer)


def _transposed_matrix(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    """Only a Transpose of rank 2 is vectorised."""
    matrix = _as_matrix(layer)
    assert matrix
    return b.reshape(b.transpose(b.reshape(inputs[0], matrix), (1, 0)), layer.output.shape)


def _form_for(layer: Layer, readers: Readers) -> Replacement | None:
    match layer.descriptor:
        case nn.DepthwiseConvolution2dDescriptor() if _has_one_channel(layer):
            return _plain_convolution
        case nn.PreluDescriptor() if _has_short_rows(layer, readers):
            return _on_image_rows
        case nn.TransposeDescriptor() if _is_faster_as_a_matrix(layer, readers):
            return _transposed_matrix
    return None


def cpu_forms(draft: Draft) -> dict[Layer, Replacement]:
    if draft.target.counts_launches or not draft.target.removes_reshapes:
        return {}
    readers = draft.network.readers()
    computed = (layer for layer in draft.network.layers if not layer.inputs[0].is_constant)
    return {layer: form for layer in computed if (form := _form_for(layer, readers))}
