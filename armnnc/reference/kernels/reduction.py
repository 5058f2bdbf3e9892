"""Kernels that reduce or normalise along axes."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armnnc import network as nn
from armnnc.network import ReduceOperation
from armnnc.network.descriptors.layout import is_channels_first
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.reference.numbers import FLOAT_MAX, decode
from armnnc.reference.registry import kernel


def _channel_axis(layout: nn.DataLayout, x: Array) -> int:
    return max(x.ndim - 3, 0) if is_channels_first(layout) else x.ndim - 1


def _spatial_axes(layout: nn.DataLayout) -> tuple[int, int]:
    return (2, 3) if is_channels_first(layout) else (1, 2)


@kernel(nn.ReduceDescriptor)
def reduce(layer: nn.ReduceDescriptor, x: Array) -> Array:
    over: dict[str, Any] = {"axis": tuple(set(layer.axis)) or None, "keepdims": layer.keep_dims}
    floating = x.dtype.kind == "f"
    match layer.operation:
        case ReduceOperation.Sum:
            result = x.sum(**over)
        case ReduceOperation.Prod:
            result = x.prod(**over)
        case ReduceOperation.Max:
            result = np.fmax.reduce(x, initial=-FLOAT_MAX, **over) if floating else x.max(**over)
        case ReduceOperation.Min:
            result = np.fmin.reduce(x, initial=FLOAT_MAX, **over) if floating else x.min(**over)
        case ReduceOperation.Mean:
            # An axis listed twice counts twice in CpuRef's divisor.
            result = x.sum(**over) / np.float32(np.prod([x.shape[axis] for axis in layer.axis] or x.shape))
    return np.atleast_1d(result)


@kernel(nn.MeanDescriptor)
def mean(layer: nn.MeanDescriptor, x: Array) -> Array:
    return reduce(nn.ReduceDescriptor(layer.keep_dims, layer.axis, ReduceOperation.Mean), x)


@kernel(nn.ArgMinMaxDescriptor)
def arg_min_max(layer: nn.ArgMinMaxDescriptor, x: Array) -> Array:
    largest = layer.function is nn.ArgMinMaxFunction.Max
    if x.dtype.kind == "f" and (missing := np.isnan(x)).any():
        # No comparison with NaN holds: in first place it is never beaten, and elsewhere it never wins.
        x = np.where(missing | missing.take([0], layer.axis), -np.inf if largest else np.inf, x)
    return np.atleast_1d(x.argmax(layer.axis) if largest else x.argmin(layer.axis))


def _below_maximum(x: Array, beta: float, axis: int) -> Any:
    return (x - np.fmax.reduce(x, axis, keepdims=True, initial=-FLOAT_MAX)) * np.float32(beta)


@kernel(nn.SoftmaxDescriptor)
def softmax(layer: nn.SoftmaxDescriptor, x: Array) -> Any:
    powers = np.exp(_below_maximum(x, layer.beta, layer.axis))
    return powers / powers.sum(layer.axis, keepdims=True)


@kernel(nn.LogSoftmaxDescriptor)
def log_softmax(layer: nn.LogSoftmaxDescriptor, x: Array) -> Any:
    shifted = _below_maximum(x, layer.beta, layer.axis)
    return shifted - np.log(np.exp(shifted).sum(layer.axis, keepdims=True))


@kernel(nn.BatchNormalizationDescriptor)
def batch_normalization(layer: nn.BatchNormalizationDescriptor, x: Array) -> Any:
    tensors = [tensor for tensor in (layer.mean, layer.variance, layer.beta, layer.gamma) if tensor]
    require(len(tensors) == 4 and x.ndim == 4, "four parameter tensors and an input of rank 4 are needed")
    shape = (-1, 1, 1) if is_channels_first(layer.data_layout) else (-1,)
    average, variance, beta, gamma = (decode(tensor.info, tensor.data).reshape(shape) for tensor in tensors)
    factor = gamma / np.sqrt(variance + np.float32(layer.eps))
    return x * factor + (beta - factor * average)


@kernel(nn.InstanceNormalizationDescriptor)
def instance_normalization(layer: nn.InstanceNormalizationDescriptor, x: Array) -> Any:
    require(x.ndim == 4, "an input of rank 4 is needed")
    axes = _spatial_axes(layer.data_layout)
    centred = x - x.mean(axes, keepdims=True)
    return centred * layer.gamma / np.sqrt(np.square(centred).mean(axes, keepdims=True) + layer.eps) + layer.beta


@kernel(nn.L2NormalizationDescriptor)
def l2_normalization(layer: nn.L2NormalizationDescriptor, x: Array) -> Any:
    squares = np.square(x).sum(_channel_axis(layer.data_layout, x), keepdims=True)
    return x / np.sqrt(np.maximum(squares, np.float32(layer.eps)))


@kernel(nn.NormalizationDescriptor)
def local_response_normalization(layer: nn.NormalizationDescriptor, x: Array) -> Any:
    brightness = layer.norm_method_type is nn.NormalizationAlgorithmMethod.LocalBrightness
    require(brightness and x.ndim == 4, "only LocalBrightness on an input of rank 4 is computed")
    across = layer.norm_channel_type is nn.NormalizationAlgorithmChannel.Across
    squares = np.square(x)
    for axis in (_channel_axis(layer.data_layout, x),) if across else _spatial_axes(layer.data_layout):
        radius = min(layer.norm_size // 2, x.shape[axis])
        padded = np.pad(squares, [(radius, radius) if other == axis else (0, 0) for other in range(4)])
        squares = sliding_window_view(padded, 2 * radius + 1, axis).sum(-1)
    return x * (layer.k + layer.alpha * squares) ** np.float32(-layer.beta)
