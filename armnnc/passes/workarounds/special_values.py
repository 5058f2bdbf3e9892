"""Forms of a layer that every back end gets right near zero, below zero, at large numbers and at the infinities."""

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.errors import UnsupportedModelError
from armnnc.network import ActivationFunction, BinaryOperation, Layer, UnaryOperation, Value
from armnnc.network.intervals import bounds
from armnnc.network.shapes import with_size
from armnnc.target.float_faults import LONGEST_PHASE, PERIODS, before_halving, has_floor

_SMALLEST_FLOAT = float(np.finfo(np.float32).smallest_subnormal)
# Times the root of any finite float, or its inverse, this vanishes beside the logarithm.
_NEGLIGIBLE = 1e-30


def with_constant_tensors(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    x = inputs[0]
    match layer.descriptor:
        case nn.ActivationDescriptor(function=ActivationFunction.Linear, a=scale, b=shift):
            return b.add(b.mul(x, scale), shift)
        case nn.PadDescriptor(pad_list=pads, pad_value=fill):
            padded = b.pad(x, pads)
            for axis, pair in enumerate(pads):
                edges = np.pad(np.zeros(x.shape[axis]), pair, constant_values=fill)
                padded = b.add(padded, edges.reshape(with_size((1,) * x.rank, axis, -1)))
            return padded
    raise UnsupportedModelError("one of its parameters is infinite or NaN")


def guarded(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    match layer.descriptor:
        case nn.ElementwiseUnaryDescriptor(operation=UnaryOperation.Log):
            return _log(b, *inputs)
        case nn.ElementwiseUnaryDescriptor(operation=UnaryOperation.Rsqrt):
            return b.div(1.0, b.sqrt(*inputs))
        case nn.ElementwiseBinaryDescriptor(operation=BinaryOperation.SqDiff):
            return b.square(b.sub(*inputs))
        case nn.FloorDescriptor():
            # Beyond this, every float is whole.
            near = b.clamp(inputs[0], -(2.0**23), 2.0**23)
            return b.add(b.floor(near), b.sub(inputs[0], near))
    return _power(b, *inputs)


def log_that_keeps_infinity(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """The line stays below -256, and so below any logarithm, until x is infinite. As first operand, its NaN wins."""
    (x,) = inputs
    line = b.linear(x, 256 / float(np.finfo(x.data_type.dtype).max), -512)
    # A Log of its own, so that the Maximum is its only reader.
    (logarithm,) = b.append(layer.descriptor, inputs, [layer.output.info])
    return b.maximum(line, logarithm)


def square_of_root(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """A product gives the subnormal numbers that the exponential does not."""
    (x,) = inputs

    def exponential(y: Value) -> Value:
        return b.square(b.exp(b.linear(y, 0.5)))

    match layer.descriptor:
        case nn.SoftmaxDescriptor(beta=beta, axis=axis):
            return exponential(b.emit(nn.LogSoftmaxDescriptor(beta, axis), x))
        case nn.ActivationDescriptor():
            return b.mul(exponential(b.minimum(x, 0.0)), b.sigmoid(b.abs(x)))
    return exponential(x)


def sine_of_reduced_phase(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """By Cody and Waite's reduction. The sine and the cosine of one angle share it."""
    (x,) = inputs
    rest = angle = before_halving(x)
    longest = bounds(angle).magnitude
    # An angle that it cannot reduce is left alone, since the other back ends' Sin is right for it.
    can_be_reduced = b.clamp(b.linear(b.abs(angle), -1, LONGEST_PHASE), 0, 1) if longest > LONGEST_PHASE else 1
    corrections = []
    for period in PERIODS:
        if period is PERIODS[-1] or longest > period.length:
            count = b.mul(b.nearest_multiple(rest, 1, 1 / period.length), can_be_reduced)
            rest = b.sub(rest, b.linear(count, period.length))
            corrections.append(b.linear(count, period.excess))
    reduced = b.total([rest, *corrections])
    return b.sin(reduced if angle is x else b.linear(reduced, 0.5))


def _log(b: Builder, x: Value) -> Value:
    """The root is NaN below zero, and it or its inverse is infinite at the two ends.

    It is also never subnormal, and CpuAcc's Log gives -88 for all such numbers.
    """
    root = b.sqrt(x)
    at_the_ends = b.linear(b.sub(root, b.div(1.0, b.abs(root))), _NEGLIGIBLE)
    operand, factor = (x, 1) if has_floor(x.producer) else (root, 2)
    return b.linear(b.add(b.log(b.maximum(operand, _SMALLEST_FLOAT)), at_the_ends), factor)


def _power(b: Builder, x: Value, y: Value) -> Value:
    if y.is_constant and (y.data != np.floor(y.data)).all():
        return b.exp(b.mul(_log(b, x) if bounds(x).low <= 0 else b.log(x), y))
    # Anything to the power of 0 is 1, so the logarithm is kept finite.
    logarithm = b.maximum(b.minimum(_log(b, b.abs(x)), 1e30), -1e30)
    size = b.exp(b.mul(logarithm, y))
    if bounds(x).low >= 0:
        return size
    negative = b.relu(b.neg(b.sign(x)))
    odd = b.sub(y, b.linear(b.floor(b.linear(y, 0.5)), 2))
    nan_for_fractions = b.sqrt(b.mul(negative, b.sub(b.floor(y), y)))
    return b.mul(size, b.add(b.linear(b.mul(negative, odd), -2, 1), nan_for_fractions))
