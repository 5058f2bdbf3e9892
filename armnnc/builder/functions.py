"""Recipes for the functions that Arm NN lacks."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Note
from armnnc.builder.emitter import F32
from armnnc.network import ActivationFunction as Function
from armnnc.network import BinaryOperation, Value
from armnnc.network.shapes import broadcast_shape

GELU_NOTE = Note("approximation", "GELU is x times the sigmoid of a rational function, within 1e-6")
ERF_NOTE = Note("approximation", "Erf is a polynomial inside tanh, within 2e-7")
# erf(z) = tanh(z * P(z^2)) on [-4, 4]; constant term first.
_ERF = (1.12837971, 0.102765481, -1.8438372e-4, -6.25719545e-4, 8.97125746e-5, -5.98568832e-6, 1.58960076e-7)
# With u = a x^2 + b, the normal distribution function is sigmoid(x * (u + d / (u^2 + c) + e)). It needs no clamp,
# and is six times as exact as a polynomial of degree 9 that takes two layers more.
_GELU = (0.0393410742, 0.354389235, 0.35426753, -0.275410869, 1.81531207)
# Taylor's series of atan(t) / t in t^2, enough for |t| <= tan(pi/8).
_ATAN = tuple((-1) ** n / (2 * n + 1) for n in range(8))
# What exp(y * log(x)) may be off by, as a share of it.
_POWER_ERROR = 2.0**-18


def softplus(b: Builder, x: Value) -> Value:
    # Arm NN loads its own SoftReLu as Sigmoid.
    return b.add(b.relu(x), log1p(b, b.exp(b.neg(b.abs(x)))))


def log1p(b: Builder, x: Value) -> Value:
    """log(1 + x), less the share that rounding the sum added, so that it stays accurate near 0."""
    total = b.add(x, 1.0)
    near = b.clamp(x, -0.5, 1)
    rounded = b.add(near, 1.0)
    return b.sub(b.log(total), b.div(b.sub(b.sub(rounded, 1.0), near), rounded))


def expm1(b: Builder, x: Value) -> Value:
    """tanh(x/2) * (exp(x) + 1), which does not cancel near 0."""
    return b.mul(b.tanh(b.linear(x, 0.5)), b.add(b.exp(x), 1.0))


def polynomial(b: Builder, x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule; the constant term comes first."""
    result = b.linear(x, coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        result = b.add(b.mul(result, x), coefficient)
    return result


def erf(b: Builder, x: Value) -> Value:
    if not x.is_constant:
        b.draft.note(*ERF_NOTE)
    z = b.clamp(x, -4, 4)
    return b.tanh(b.mul(z, polynomial(b, b.square(z), _ERF)))


def gelu(b: Builder, x: Value, *, by_tanh: bool = False) -> Value:
    """x * sigmoid(x * f(x^2)). On CpuAcc, Sigmoid takes 8 instructions an element, TanH 21, and other layers 2."""
    if by_tanh:
        scale = 2 * math.sqrt(2 / math.pi)
        return b.mul(x, b.sigmoid(b.mul(x, b.linear(b.square(x), 0.044715 * scale, scale))))
    if b.target.loads(nn.ActivationDescriptor(Function.Gelu), [x.info]):
        return b.activation(x, Function.Gelu)
    if not x.is_constant:
        b.draft.note(*GELU_NOTE)
    # GpuAcc fuses each activation into the layer before it, so these ten layers are six launches.
    slope, start, pole, residue, offset = _GELU
    u = b.linear(b.square(x), slope, start)
    correction = b.linear(b.div(residue, b.linear(b.square(u), 1, pole)), 1, offset)
    return b.mul(x, b.sigmoid(b.mul(x, b.add(u, correction))))


def cos(b: Builder, x: Value) -> Value:
    # Adding pi/2 would lose digits on large angles.
    return b.linear(b.square(b.sin(b.linear(x, 0.5))), -2, 1)


def atan(b: Builder, x: Value) -> Value:
    """Halves the angle twice, then sums the series."""
    if not x.is_constant:
        b.draft.note("approximation", "Atan, in Asin, Acos and Atan2 too, is a polynomial, within 1e-6")
    t = b.clamp(x, -1e9, 1e9)
    for _ in range(2):
        t = b.div(t, b.add(b.sqrt(b.add(b.square(t), 1.0)), 1.0))
    return b.mul(t, polynomial(b, b.square(t), [4 * coefficient for coefficient in _ATAN]))


def atan2(b: Builder, y: Value, x: Value) -> Value:
    """The smaller over the larger stays finite, also on the axes."""
    height, width = b.abs(y), b.abs(x)
    near = atan(b, b.div(b.minimum(height, width), b.maximum(b.maximum(height, width), 1e-37)))
    angle = b.select(b.greater(height, width), b.linear(near, -1, math.pi / 2), near)
    # The reciprocal tells -0 from 0.
    x_below, y_below = (b.less(b.add(side, b.div(1.0, side)), 0.0) for side in (x, y))
    angle = b.select(x_below, b.linear(angle, -1, math.pi), angle)
    return b.mul(angle, b.select(y_below, -1.0, 1.0))


def whole_steps(b: Builder, x: Value, scale: float) -> Value:
    """The nearest whole number of steps of that size, as a float."""
    return b.floor(b.linear(x, 1 / scale, 0.5))


def snap(b: Builder, x: Value, data_type: nn.DataType, steps: nn.Quantization) -> Value:
    """`x` as it comes back from a quantised tensor. No accelerated back end quantises to 16 bits."""
    if data_type.dtype.itemsize == 1:
        return b.dequantize(b.quantize(x, data_type, steps))
    limits = np.iinfo(data_type.dtype)
    low, high = ((limit - steps.offset) * steps.scale for limit in (limits.min, limits.max))
    return b.linear(whole_steps(b, b.clamp(b.cast(x, F32), low, high), steps.scale), steps.scale)


def power(b: Builder, x: Value, y: Value) -> Value:
    exponent = float(y.data.flat[0]) if y.is_constant and y.size and (y.data == y.data.flat[0]).all() else None
    if x.is_constant and y.is_constant:
        info = x.info.with_shape(broadcast_shape(x.shape, y.shape))
        return b.derived(info, lambda: np.float_power(x.data, y.data), x, y)
    # The accelerated Power is exp(y * log(x)), which has no answer for a negative base.
    if exponent is not None and exponent.is_integer() and (-64 if x.data_type.is_float else 0) <= exponent <= 64:
        result = _whole_power(b, x, int(abs(exponent)))
        return b.broadcast_to(b.div(1.0, result) if exponent < 0 else result, y.shape)
    if not x.data_type.is_float and y.data_type.is_float:
        # A whole result that comes out a little short must not lose 1 in the cast.
        real = power(b, b.cast(x, F32), y)
        whole = b.round(real)
        is_near = b.less_equal(b.abs(b.sub(real, whole)), b.linear(b.abs(real), _POWER_ERROR))
        halves = b.linear(b.cast(y, F32), 2)
        return b.cast(b.select(b.logical_and(is_near, b.equal(halves, b.floor(halves))), whole, real), x.data_type)
    if not x.data_type.is_float:
        return b.binary(BinaryOperation.Power, x, b.cast(y, x.data_type))
    if exponent in (0.5, -0.5):
        return b.broadcast_to(b.sqrt(x) if exponent > 0 else b.rsqrt(x), y.shape)
    return b.binary(BinaryOperation.Power, x, b.cast(y, F32))


def _whole_power(b: Builder, x: Value, exponent: int) -> Value:
    factors = []
    while exponent:
        if exponent % 2:
            factors.append(x)
        x, exponent = b.square(x), exponent // 2
    return reduce(b.mul, factors) if factors else b.full(x.shape, 1, x.data_type)
