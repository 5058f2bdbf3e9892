"""Convolutions and matrix products. Quantised ones arrive decoded, as in CpuRef, so all go through BLAS."""

from math import prod
from typing import Any

import numpy as np

from armnnc import network as nn
from armnnc.network.descriptors.layout import Windowed, is_channels_first
from armnnc.network.tensor import Array
from armnnc.reference.kernels.windows import in_either_layout, padded, windows
from armnnc.reference.registry import kernel

# A band of patches this large stays in the cache. It grows with the weights, which each band reads anew.
_PATCH_ELEMENTS = 1 << 19


def _biased(result: Array, bias: Array | None) -> Array:
    if bias is not None:
        result += bias.ravel()
    return result


def _convolve(layer: Windowed, x: Array, kernel_shape: tuple[int, ...], matrix: Array) -> Array:
    """`matrix` is [kernel positions * input channels, filters]. Patches are gathered a band of rows at a time."""
    view = windows(padded(x, layer.pads), kernel_shape, layer.strides, layer.dilations)
    result = np.empty((*view.shape[: x.ndim - 1], matrix.shape[1]), np.float32)
    band = max(1, max(_PATCH_ELEMENTS, matrix.size) // prod(view.shape[2:]))
    for image in range(len(view)):
        for row in range(0, view.shape[1], band):
            patches = view[image, row : row + band].reshape(-1, len(matrix))
            np.matmul(patches, matrix, out=result[image, row : row + band].reshape(len(patches), -1))
    return result


@kernel(nn.Convolution2dDescriptor)
@in_either_layout
def convolution(layer: nn.Convolution2dDescriptor, x: Array, weights: Array, bias: Array | None = None) -> Array:
    if is_channels_first(layer.data_layout):
        weights = np.moveaxis(weights, 1, -1)
    return _biased(_convolve(layer, x, weights.shape[1:3], weights.reshape(len(weights), -1).T), bias)


@kernel(nn.Convolution3dDescriptor)
@in_either_layout
def convolution_3d(layer: nn.Convolution3dDescriptor, x: Array, weights: Array, bias: Array | None = None) -> Array:
    return _biased(_convolve(layer, x, weights.shape[:3], weights.reshape(-1, weights.shape[-1])), bias)


@kernel(nn.DepthwiseConvolution2dDescriptor)
@in_either_layout
def depthwise(layer: nn.DepthwiseConvolution2dDescriptor, x: Array, weights: Array, bias: Array | None = None) -> Array:
    if (multiplier := weights.shape[3] // x.shape[3]) > 1:
        x = x.repeat(multiplier, axis=3)
    view = windows(padded(x, layer.pads), weights.shape[1:3], layer.strides, layer.dilations)
    return _biased(np.einsum("nhwyxc,yxc->nhwc", view, weights[0]), bias)


@kernel(nn.TransposeConvolution2dDescriptor)
@in_either_layout
def transpose_convolution(
    layer: nn.TransposeConvolution2dDescriptor, x: Array, weights: Array, bias: Array | None = None
) -> Array:
    if is_channels_first(layer.data_layout):
        weights = np.moveaxis(weights, 1, -1)
    batch, height, width, channels = x.shape
    filters, rows, columns, _ = weights.shape
    (step_y, step_x), ((top, bottom), (left, right)) = layer.strides, layer.pads
    span_y, span_x = (height - 1) * step_y + 1, (width - 1) * step_x + 1
    full = np.zeros((batch, span_y + rows - 1, span_x + columns - 1, filters), np.float32)
    pixels = x.reshape(-1, channels)
    for row, column in np.ndindex(rows, columns):
        share = (pixels @ weights[:, row, column].T).reshape(batch, height, width, filters)
        full[:, row : row + span_y : step_y, column : column + span_x : step_x] += share
    cropped = full[:, top : full.shape[1] - bottom, left : full.shape[2] - right]
    return _biased(cropped, bias)


@kernel(nn.FullyConnectedDescriptor)
def fully_connected(layer: nn.FullyConnectedDescriptor, x: Array, weights: Array, bias: Array | None = None) -> Array:
    return _biased(x.reshape(len(x), -1) @ (weights.T if layer.transpose_weight_matrix else weights), bias)


def _adjugate(x: Array) -> Array:
    result = np.empty_like(x)
    for row, column in np.ndindex(x.shape[-2:]):
        minor = np.delete(np.delete(x, row, -2), column, -1)
        result[..., column, row] = (-1) ** (row + column) * np.linalg.det(minor)
    return result


@kernel(nn.BatchMatMulDescriptor)
def batch_matmul(layer: nn.BatchMatMulDescriptor, x: Array, y: Array) -> Any:
    x = x.swapaxes(-1, -2) if layer.transpose_x else _adjugate(x) if layer.adjoint_x else x
    y = y.swapaxes(-1, -2) if layer.transpose_y else _adjugate(y) if layer.adjoint_y else y
    return x @ y
