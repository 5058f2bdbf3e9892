"""How large the int32 sum of a quantised convolution or dense layer can get."""

import numpy as np

from armnnc.network import Layer, Value
from armnnc.network.tensor import UNSCALED, Array

INT32_MAX = 2**31 - 1


def largest_count(x: Value) -> int:
    """The largest distance of a stored element from the zero point."""
    limits = np.iinfo(x.data_type.dtype)
    zero = (x.quantization or UNSCALED).offset
    return int(max(limits.max - zero, zero - limits.min))


def weight_rows(layer: Layer) -> Array:
    """The weights less their zero point, with a row for each output channel."""
    weights = layer.inputs[1]
    axis = layer.descriptor.channel_axis
    rows = np.moveaxis(weights.data, axis, 0).reshape(weights.shape[axis], -1)
    return rows.astype(np.int16) - np.int16((weights.quantization or UNSCALED).offset)


def reach(rows: Array, x: Value) -> Array:
    """For each row of weights, the largest magnitude of its sum of products."""
    return np.asarray(np.abs(rows).sum(1, np.int64) * largest_count(x))


def may_overflow(layer: Layer) -> bool:
    x, weights, *bias = layer.inputs
    if x.data_type.dtype.itemsize > 1 or not all(value.is_constant for value in (weights, *bias)):
        return False
    start = np.abs(bias[0].data.astype(np.int64)).ravel() if bias else np.zeros(1, np.int64)
    terms = weights.size // weights.shape[layer.descriptor.channel_axis]
    if start.max() + terms * 255 * 255 <= INT32_MAX:
        return False  # without reading the weights
    return bool((start + reach(weight_rows(layer), x)).max() > INT32_MAX)
