"""Sliding windows over channels-last tensors, for convolution and pooling."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from armnnc.limits import MAX_TENSOR_BYTES
from armnnc.network.descriptors.layout import is_channels_first
from armnnc.network.shapes import require
from armnnc.network.tensor import Array, Shape


def in_either_layout(compute: Callable[..., Array]) -> Callable[..., Array]:
    """Lets a kernel written for channels-last tensors serve both layouts."""

    @wraps(compute)
    def adapted(layer: Any, x: Array, *others: Array) -> Array:
        if is_channels_first(layer.data_layout):
            return np.moveaxis(compute(layer, np.moveaxis(x, 1, -1), *others), -1, 1)
        return compute(layer, x, *others)

    return adapted


def padded(x: Array, pads: Sequence[tuple[int, int]], value: float = 0.0) -> Array:
    if not any(map(any, pads)):
        return x
    sizes = [size + sum(pad) for size, pad in zip(x.shape[1:], pads)]
    require(np.prod([x.shape[0], *sizes, x.shape[-1]], dtype=float) * 4 <= MAX_TENSOR_BYTES, "the padding is too large")
    result = np.full((x.shape[0], *sizes, x.shape[-1]), value, x.dtype)
    result[(slice(None), *(slice(before, before + size) for size, (before, _) in zip(x.shape[1:], pads)))] = x
    return result


def windows(x: Array, kernel: Shape, strides: Shape, dilations: Shape) -> Array:
    """A view [batch, *positions, *kernel, channels]."""
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations)]
    view = sliding_window_view(x, spans, tuple(range(1, x.ndim - 1)))
    every = slice(None)
    view = view[(every, *(slice(None, None, s) for s in strides), every, *(slice(None, None, d) for d in dilations))]
    return np.moveaxis(view, x.ndim - 1, -1)
