"""Recipes for elementwise arithmetic, logic and conversions, with the source formats' semantics."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from armnnc import network as nn
from armnnc.builder.emitter import BOOL, F16, F32, I32
from armnnc.builder.movement import Movement
from armnnc.builder.padded import sizes_of
from armnnc.network import ActivationFunction as Function
from armnnc.network import BinaryOperation, ComparisonOperation, DataType, Quantization, UnaryOperation, Value
from armnnc.network.integer_ranges import EXACT_IN_FLOAT
from armnnc.network.intervals import bounds
from armnnc.network.ranges import is_finite
from armnnc.network.shapes import broadcast_shape, require

Operand = Value | float | np.ndarray | np.generic

_MAX_INSPECTED_BYTES = 1 << 22
_NEUTRAL = {
    BinaryOperation.Add: 0,
    BinaryOperation.Sub: 0,
    BinaryOperation.Mul: 1,
    BinaryOperation.Div: 1,
    BinaryOperation.FloorDiv: 1,
}


def _binary(operation: BinaryOperation) -> Callable[["Arithmetic", Operand, Operand], Value]:
    return lambda self, x, y: self.binary(operation, x, y)


def _comparison(operation: ComparisonOperation) -> Callable[["Arithmetic", Operand, Operand], Value]:
    return lambda self, x, y: self.emit(nn.ComparisonDescriptor(operation), *self.aligned(x, y))


def _unary(operation: UnaryOperation) -> Callable[["Arithmetic", Value], Value]:
    return lambda self, x: self.emit(nn.ElementwiseUnaryDescriptor(operation), x)


def _single_number(x: Value) -> np.float32 | None:
    if not x.is_constant or not x.size or x.info.num_bytes > _MAX_INSPECTED_BYTES:
        return None
    first = np.float32(x.data.flat[0])
    return first if (x.data == first).all() else None


def _before_broadcast(x: Value) -> Value:
    if isinstance(x.made_by, nn.TileDescriptor):
        (source,) = x.operands
        if all(1 in pair for pair in zip(source.shape, x.made_by.multiples)):
            return source
    return x


class Arithmetic(Movement):
    def aligned(self, *operands: Operand) -> list[Value]:
        """Values of one rank; plain numbers take the type of the first value."""
        data_type = next((operand.data_type for operand in operands if isinstance(operand, Value)), F32)
        values = [item if isinstance(item, Value) else self.constant(item, data_type) for item in operands]
        names = {value.data_type.name for value in values}
        require(len(names) == 1, f"the operands have different types ({', '.join(sorted(names))})")
        rank = max(value.rank for value in values)
        return [self.with_rank(value, rank) for value in values]

    def binary(self, operation: BinaryOperation, x: Operand, y: Operand) -> Value:
        x, y = self.aligned(x, y)
        if x.data_type.is_quantized:
            return self.cast(self.binary(operation, self.cast(x, I32), self.cast(y, I32)), x.data_type)
        if y.is_constant and operation in _NEUTRAL and broadcast_shape(x.shape, y.shape) == x.shape:
            neutral = _NEUTRAL[operation]
            if y.size and y.info.num_bytes <= _MAX_INSPECTED_BYTES and (y.data == neutral).all():
                return x
        return self.emit(nn.ElementwiseBinaryDescriptor(operation), x, y)

    add = _binary(BinaryOperation.Add)
    sub = _binary(BinaryOperation.Sub)
    mul = _binary(BinaryOperation.Mul)
    div = _binary(BinaryOperation.Div)
    maximum = _binary(BinaryOperation.Maximum)
    minimum = _binary(BinaryOperation.Minimum)
    squared_difference = _binary(BinaryOperation.SqDiff)

    equal = _comparison(ComparisonOperation.Equal)
    not_equal = _comparison(ComparisonOperation.NotEqual)
    greater = _comparison(ComparisonOperation.Greater)
    greater_equal = _comparison(ComparisonOperation.GreaterOrEqual)
    less = _comparison(ComparisonOperation.Less)
    less_equal = _comparison(ComparisonOperation.LessOrEqual)

    abs = _unary(UnaryOperation.Abs)
    neg = _unary(UnaryOperation.Neg)
    exp = _unary(UnaryOperation.Exp)
    log = _unary(UnaryOperation.Log)
    sin = _unary(UnaryOperation.Sin)
    sqrt = _unary(UnaryOperation.Sqrt)
    rsqrt = _unary(UnaryOperation.Rsqrt)
    logical_not = _unary(UnaryOperation.LogicalNot)

    def logical_and(self, x: Value, y: Value) -> Value:
        return self._logical(nn.LogicalBinaryOperation.LogicalAnd, x, y, neutral=True)

    def logical_or(self, x: Value, y: Value) -> Value:
        return self._logical(nn.LogicalBinaryOperation.LogicalOr, x, y, neutral=False)

    def _logical(self, operation: nn.LogicalBinaryOperation, x: Value, y: Value, *, neutral: bool) -> Value:
        x, y = self.aligned(x, y)
        for known, other in ((x, y), (y, x)):
            if known.is_constant and known.data_type is BOOL and known.size == 1 and sizes_of(other) == known.shape:
                return other if known.data.item() == neutral else known
        return self.emit(nn.LogicalBinaryDescriptor(operation), x, y)

    def total(self, terms: "list[Value]") -> Value:
        return reduce(self.add, terms)

    def square(self, x: Value) -> Value:
        return self.mul(x, x)

    def activation(self, x: Value, function: Function, a: float = 0.0, b: float = 0.0) -> Value:
        return self.emit(nn.ActivationDescriptor(function, a, b), x)

    def linear(self, x: Value, scale: float, shift: float = 0.0) -> Value:
        return x if (scale, shift) == (1, 0) else self.activation(x, Function.Linear, scale, shift)

    def clamp(self, x: Value, low: float = -np.inf, high: float = np.inf) -> Value:
        if not x.data_type.is_float:
            limits = np.iinfo(x.data_type.dtype)
            # In this order, since 24.05 and later turn the other one into an activation that takes no integers.
            x = self.minimum(x, high) if high < limits.max else x
            return self.maximum(x, min(low, high)) if low > limits.min else x
        if high == np.inf:
            return x if low == -np.inf else self.activation(x, Function.ReLu) if low == 0 else self.maximum(x, low)
        return (
            self.minimum(x, high) if low == -np.inf else self.activation(x, Function.BoundedReLu, high, min(low, high))
        )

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
        return self.emit(nn.PreluDescriptor(), self.broadcast_to(x, sizes_of(slope)), slope)

    def floor(self, x: Value) -> Value:
        return self.emit(nn.FloorDescriptor(), x) if x.data_type.is_float else x

    def ceil(self, x: Value) -> Value:
        return self.neg(self.floor(self.neg(x))) if x.data_type.is_float else x  # only CpuRef has Ceil

    def sign(self, x: Value) -> Value:
        if not x.data_type.is_float:
            return self.clamp(x, -1, 1)
        # Twice, so that subnormal numbers reach 1 too.
        return self.clamp(self.linear(self.clamp(self.linear(x, 1e30), -1, 1), 1e30), -1, 1)

    def trunc(self, x: Value) -> Value:
        return self.mul(self.sign(x), self.floor(self.abs(x))) if x.data_type.is_float else x

    def round(self, x: Value) -> Value:
        """Ties go to even. Taking an even number off first makes it hold at any size."""
        if not x.data_type.is_float:
            return x
        even = self.linear(self.floor(self.linear(self.clamp(x, -(2.0**24), 2.0**24), 0.5)), 2)
        return self.add(even, self.nearest_multiple(self.sub(x, even), 1))

    def nearest_multiple(self, x: Value, unit: float, factor: float = 1.0) -> Value:
        """Rounds `x * factor`, of up to 2^22 units, by adding a number at which the floats are a unit apart."""
        shift = 1.5 * 2**23 * unit
        return self.sub(self.linear(x, factor, shift), shift)

    def floor_div(self, x: Value, y: Operand) -> Value:
        x, y = self.aligned(x, y)
        if x.data_type.is_float:
            return self.floor(self.div(x, y))
        # No release that we write for has this layer: the pass for integers chooses a form by their range.
        return self.binary(BinaryOperation.FloorDiv, x, y)

    def floor_mod(self, x: Value, y: Operand) -> Value:
        """The remainder with the divisor's sign. For floats it is exact only by powers of 2: see `remainders`."""
        x, y = self.aligned(x, y)
        if x.is_constant and y.is_constant:
            info = x.info.with_shape(broadcast_shape(x.shape, y.shape))
            return self.derived(info, lambda: np.mod(x.data, y.data), x, y)
        return self.sub(x, self.mul(self.floor_div(x, y), y))

    def cast(self, x: Value, data_type: DataType) -> Value:
        """Converts the stored numbers as C does: floats truncate, and narrow integers wrap."""
        if x.data_type is data_type and x.quantization is None:
            return x
        if x.is_constant:
            return self.recast(x, x.info.with_type(data_type))
        if data_type is BOOL:
            return self.not_equal(self.cast(x, F32) if x.data_type.is_quantized else x, 0)
        if x.data_type is F16 and isinstance(x.made_by, nn.CastDescriptor) and x.operands[0].data_type is F32:
            return self.cast(x.operands[0], data_type)  # float16 layers are built in float32; a pass narrows them
        if data_type.is_quantized and x.data_type is not BOOL:
            limits = np.iinfo(data_type.dtype)
            if x.data_type.is_wide_integer and bounds(x).magnitude > EXACT_IN_FLOAT / 2:
                x = self.floor_mod(x, 2**limits.bits)
            whole = self.trunc(self.cast(x, F32))
            x = self.cast(self.floor_mod(self.sub(whole, limits.min), 2.0**limits.bits), F32)
            x = self.add(x, limits.min) if limits.min else x
        elif F32 not in (x.data_type, data_type) and F16 in (x.data_type, data_type):
            x = self.cast(x, F32)
        return self.emit(nn.CastDescriptor(), x, data_type=data_type)

    def quantize(self, x: Value, data_type: DataType, quantization: Quantization) -> Value:
        require(data_type.is_quantized, f"cannot quantise to {data_type.name}")
        return self.emit(nn.QuantizeDescriptor(), x, data_type=data_type, quantization=quantization)

    def restate(self, x: Value, quantization: Quantization | None) -> Value:
        """The same stored integers under other quantisation."""
        if x.quantization == quantization:
            return x
        if x.is_constant:
            return self.recast(x, x.info.with_type(x.data_type, quantization))
        if quantization is None:
            return self.emit(nn.CastDescriptor(), self.cast(x, F32), data_type=x.data_type)
        real = self.linear(self.sub(self.cast(x, F32), quantization.offset), quantization.scale)
        return self.quantize(real, x.data_type, quantization)

    def select(self, condition: Value, x: Operand, y: Operand) -> Value:
        """`x` where the condition holds and `y` elsewhere, whatever the other one holds there."""
        x, y = self.aligned(x, y)
        shape = broadcast_shape(condition.shape, x.shape, y.shape)
        if condition.is_constant:
            if x.is_constant and y.is_constant:
                return self.derived(
                    x.info.with_shape(shape), lambda: np.where(condition.data, x.data, y.data), condition, x, y
                )
            if condition.data.all() or not condition.data.any():
                return self.broadcast_to(x if condition.data.all() else y, shape)
        return self.broadcast_to(self._selected(_before_broadcast(condition), x, y), shape)

    def _selected(self, condition: Value, x: Value, y: Value) -> Value:
        if x.data_type is BOOL:
            return self.logical_or(self.logical_and(condition, x), self.logical_and(self.logical_not(condition), y))
        if x.data_type.is_quantized:
            return self.cast(self.select(condition, self.cast(x, I32), self.cast(y, I32)), x.data_type)
        mask = self.cast(condition, x.data_type)
        if not x.data_type.is_float:
            return self.add(self.mul(mask, x), self.mul(self.sub(1, mask), y))
        return self._blended(mask, x, y) if is_finite(x) and is_finite(y) else self._switched(mask, x, y)

    def _blended(self, mask: Value, x: Value, y: Value) -> Value:
        """Selects between finite floats, by products with the mask."""
        first, second = (_single_number(side) for side in (x, y))
        if line := self._line_between(mask, first, second):
            return line
        if second == 0:
            return self.mul(mask, x)
        rest = self.mul(self.linear(mask, -1, 1), y)
        return rest if first == 0 else self.add(self.mul(mask, x), rest)

    def _line_between(self, mask: Value, at_one: np.float32 | None, at_zero: np.float32 | None) -> Value | None:
        """If one layer gives both numbers exactly."""
        if at_one is None or at_zero is None:
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            slope = at_one - at_zero
            is_exact = np.isfinite(slope) and slope + at_zero == at_one
        return self.linear(mask, float(slope), float(at_zero)) if is_exact else None

    def _switched(self, mask: Value, x: Value, y: Value) -> Value:
        """Selects between any floats. A product, a Minimum or a Maximum would let a NaN through.

        PReLU is the one arithmetic layer that branches: with a side as its slope, it makes 1 of 1 whatever the slope
        holds, and the negated side of -1. That takes 3 instructions an element on CpuAcc, and a Gather takes 60.
        """
        sign = self.linear(mask, -2, 1)
        opposite = self.linear(mask, 2, -1)
        minus_one = np.float32(-1)
        if factor := self._line_between(mask, minus_one, _single_number(y)):
            return self.mul(self._negated_or_one(sign, x), factor)
        if factor := self._line_between(mask, _single_number(x), minus_one):
            return self.mul(self._negated_or_one(opposite, y), factor)
        sides = self._negated_or_one(sign, x), self._negated_or_one(opposite, y)
        smaller, larger = sorted(sides, key=lambda side: side.size)
        return self.mul(larger, self.mul(smaller, -1))

    def _negated_or_one(self, sign: Value, x: Value) -> Value:
        return self.emit(nn.PreluDescriptor(), *self.aligned(sign, x))

    def positions(self, shape: tuple[int, ...]) -> Value:
        """0, 1, 2, ... in that shape. A large one is a sum computed at run time, to keep the file small."""
        size = int(np.prod(shape))
        if size <= 4096:
            return self.constant(np.arange(size).reshape(shape), I32)
        width = int(size**0.5) + 1
        rows, columns = self.constant(np.arange(width)[:, None] * width, I32), self.constant([np.arange(width)], I32)
        info = nn.TensorInfo((width, width), I32)
        grid = self.append(nn.ElementwiseBinaryDescriptor(BinaryOperation.Add), [rows, columns], [info])[0]
        return self.reshape(self.slice(self.reshape(grid, [-1]), 0, 0, size), shape)
