"""Recipes for matrix products."""

from math import prod

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.lengths import require_equal
from armnnc.builder.padded import (
    MISMATCH,
    Padding,
    across,
    broadcast_sizes,
    filled,
    finiteness_of,
    open_axes,
    padding_of,
    plain,
    sizes_of,
    with_sizes,
)
from armnnc.network import Value
from armnnc.network.shapes import broadcast_shape, require


def dense(b: Builder, x: Value, weights: Value, bias: Value | None = None) -> Value:
    """x @ weights.T + bias over the last axis."""
    require(weights.rank == 2 and x.shape[-1:] == weights.shape[1:], f"cannot multiply {x.info} by {weights.info}")
    units = weights.shape[0]
    inside = bias is not None and bias.is_constant and bias.size == units == (bias.shape or (1,))[-1]
    if weights.is_constant and x.size:
        operands = [b.reshape(bias, [units])] if bias and inside else []
        layer = nn.FullyConnectedDescriptor(bias_enabled=inside, transpose_weight_matrix=True)

        def on_rows(data: Value) -> Value:
            rows = b.emit(layer, b.reshape(data, (-1, x.shape[-1])), weights, *operands)
            return b.reshape(rows, (*x.shape[:-1], units))

        result = across(b, x, [-1], on_rows, Padding.FINITE)
    else:
        result, inside = matmul(b, x, b.transpose(weights, (1, 0))), False
    return b.add(result, bias) if bias and not inside else result


def pointwise(b: Builder, x: Value, weights: Value, bias: Value | None = None) -> Value:
    """As `dense`, for `x` of rank 4. As a 1x1 convolution it needs no Reshape, each of which is a launch on GpuAcc."""
    parameters = [weights, bias] if bias else [weights]
    if not (x.size and weights.rank == 2 and all(value.is_constant for value in parameters)):
        return dense(b, x, weights, bias)
    layer = nn.Convolution2dDescriptor(bias_enabled=bool(bias), data_layout=nn.DataLayout.NHWC)
    return b.emit(layer, x, b.expand_dims(weights, (1, 2)), *parameters[1:])


def matmul(b: Builder, x: Value, y: Value) -> Value:
    """As numpy.matmul."""
    require(x.rank and y.rank, "scalars have no matrix product")
    if open_axes(x) or open_axes(y):
        return _without_padding(b, x, y)
    left, right = b.with_rank(x, 2), b.expand_dims(y, 1) if y.rank == 1 else y
    batch = broadcast_shape(left.shape[:-2], right.shape[:-2])
    shape = (*batch, *x.shape[-2:-1], *(y.shape[-1:] if y.rank > 1 else ()))
    if not (x.size and y.size):
        return b.full(shape, 0, x.data_type)
    if prod(right.shape[:-2]) == 1:
        right = b.reshape(right, right.shape[-2:])
        if right.is_constant:
            return b.reshape(dense(b, left, b.transpose(right, (1, 0))), shape)
        left = b.reshape(left, (-1, left.shape[-1]))
    else:
        # CpuAcc does not broadcast batch axes.
        left, right = (b.broadcast_to(side, (*batch, 1, 1)) for side in (left, right))
    return b.reshape(b.emit(nn.BatchMatMulDescriptor(), left, right), shape)


def _without_padding(b: Builder, x: Value, y: Value) -> Value:
    left, right = list(sizes_of(x)), list(sizes_of(y))
    inner = x.rank - 1, max(y.rank - 2, 0)
    require_equal(b, left.pop(inner[0]), right.pop(inner[1]), MISMATCH)
    sizes = [*broadcast_sizes(b, left[:-1], right[:-1]), *left[-1:], *right[-1:]]
    # Zeros on one side clear finite padding on the other, so one that has them, or else the smaller, is filled.
    first, _ = sorted(
        (x, y), key=lambda side: (bool(finiteness_of(side)), Padding.ZERO not in padding_of(side), side.size)
    )
    factors = [
        filled(b, side, 0, [axis]) if side is first or not finiteness_of(side) else plain(b, side)
        for side, axis in zip((x, y), inner)
    ]
    return with_sizes(b, matmul(b, *factors), sizes, finiteness_of(x, y))
