"""Recipes for activations and for the functions that Arm NN lacks."""

import math
from collections.abc import Sequence

import numpy as np

from armnnc import network as nn
from armnnc.builder.arithmetic import Arithmetic
from armnnc.builder.emitter import F32
from armnnc.network import ActivationFunction as Function
from armnnc.network import Value
from armnnc.serializer.releases import VALUES_SINCE

# erf(z) = tanh(z * P(z^2)) on [-4, 4]; constant term first.
_ERF = (1.12837971, 0.102765481, -1.8438372e-4, -6.25719545e-4, 8.97125746e-5, -5.98568832e-6, 1.58960076e-7)
# Taylor's series of atan(t) / t in t^2, enough for |t| <= tan(pi/8).
_ATAN = tuple((-1) ** n / (2 * n + 1) for n in range(8))


class Functions(Arithmetic):
    def relu(self, x: Value) -> Value:
        return self.clamp(x, 0)

    def sigmoid(self, x: Value) -> Value:
        return self.activation(x, Function.Sigmoid)

    def tanh(self, x: Value) -> Value:
        return self.activation(x, Function.TanH, 1, 1)

    def leaky_relu(self, x: Value, slope: float) -> Value:
        return self.activation(x, Function.LeakyReLu, slope)

    def elu(self, x: Value, alpha: float = 1.0) -> Value:
        return self.activation(x, Function.Elu, alpha)

    def hard_swish(self, x: Value) -> Value:
        return self.activation(x, Function.HardSwish)

    def hard_sigmoid(self, x: Value, alpha: float, beta: float) -> Value:
        return self.clamp(self.linear(x, alpha, beta), 0, 1)

    def prelu(self, x: Value, slope: Value) -> Value:
        x, slope = self.aligned(x, slope)
        return self.emit(nn.PreluDescriptor(), self.broadcast_to(x, slope.shape), slope)

    def softplus(self, x: Value) -> Value:
        # Arm NN loads its own SoftReLu as Sigmoid.
        return self.add(self.relu(x), self.log1p(self.exp(self.neg(self.abs(x)))))

    def log1p(self, x: Value) -> Value:
        """log(1 + x), less the share that rounding the sum added, so that it stays accurate near 0."""
        total = self.add(x, 1.0)
        near = self.clamp(x, -0.5, 1)
        rounded = self.add(near, 1.0)
        return self.sub(self.log(total), self.div(self.sub(self.sub(rounded, 1.0), near), rounded))

    def expm1(self, x: Value) -> Value:
        """tanh(x/2) * (exp(x) + 1), which does not cancel near 0."""
        return self.mul(self.tanh(self.linear(x, 0.5)), self.add(self.exp(x), 1.0))

    def polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        """Horner's rule; the constant term comes first."""
        result = self.linear(x, coefficients[-1], coefficients[-2])
        for coefficient in coefficients[-3::-1]:
            result = self.add(self.mul(result, x), coefficient)
        return result

    def erf(self, x: Value) -> Value:
        if not x.is_constant:
            self.draft.note("approximation", "Erf, in GELU too, is a polynomial inside tanh, within 2e-7")
        z = self.clamp(x, -4, 4)
        return self.tanh(self.mul(z, self.polynomial(self.square(z), _ERF)))

    def gelu(self, x: Value, *, by_tanh: bool = False) -> Value:
        if by_tanh:
            scale = math.sqrt(2 / math.pi)
            step = self.tanh(self.mul(x, self.linear(self.square(x), 0.044715 * scale, scale)))
        elif self.draft.release >= VALUES_SINCE["ActivationFunction.Gelu"]:
            return self.activation(x, Function.Gelu)
        else:
            step = self.erf(self.linear(x, math.sqrt(0.5)))
        return self.mul(x, self.linear(step, 0.5, 0.5))

    def cos(self, x: Value) -> Value:
        # Adding pi/2 would lose digits on large angles.
        return self.linear(self.square(self.sin(self.linear(x, 0.5))), -2, 1)

    def atan(self, x: Value) -> Value:
        """Halves the angle twice, then sums the series."""
        if not x.is_constant:
            self.draft.note("approximation", "Atan, in Asin, Acos and Atan2 too, is a polynomial, within 1e-6")
        t = self.clamp(x, -1e9, 1e9)
        for _ in range(2):
            t = self.div(t, self.add(self.sqrt(self.add(self.square(t), 1.0)), 1.0))
        return self.mul(t, self.polynomial(self.square(t), [4 * coefficient for coefficient in _ATAN]))

    def atan2(self, y: Value, x: Value) -> Value:
        """The smaller over the larger stays finite, also on the axes."""
        height, width = self.abs(y), self.abs(x)
        near = self.atan(self.div(self.minimum(height, width), self.maximum(self.maximum(height, width), 1e-37)))
        angle = self.select(self.greater(height, width), self.linear(near, -1, math.pi / 2), near)
        # The reciprocal tells -0 from 0.
        x_below, y_below = (self.less(self.add(side, self.div(1.0, side)), 0.0) for side in (x, y))
        angle = self.select(x_below, self.linear(angle, -1, math.pi), angle)
        return self.mul(angle, self.select(y_below, -1.0, 1.0))

    def whole_steps(self, x: Value, scale: float) -> Value:
        """The nearest whole number of steps of that size, as a float."""
        return self.floor(self.linear(x, 1 / scale, 0.5))

    def snap(self, x: Value, data_type: nn.DataType, steps: nn.Quantization) -> Value:
        """`x` as it comes back from a quantised tensor. No accelerated back end quantises to 16 bits."""
        if data_type.dtype.itemsize == 1:
            return self.dequantize(self.quantize(x, data_type, steps))
        limits = np.iinfo(data_type.dtype)
        counted = self.whole_steps(self.cast(x, F32), steps.scale)
        return self.linear(self.clamp(counted, limits.min - steps.offset, limits.max - steps.offset), steps.scale)
