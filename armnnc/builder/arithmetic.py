"""Recipes for elementwise arithmetic, logic and conversions, with the source formats' semantics."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from armnnc import network as nn
from armnnc.builder.emitter import BOOL, F16, F32, I32
from armnnc.builder.movement import Movement
from armnnc.errors import UnsupportedModelError
from armnnc.network import ActivationFunction as Function
from armnnc.network import BinaryOperation, ComparisonOperation, DataType, Quantization, UnaryOperation, Value
from armnnc.network.integer_ranges import EXACT_IN_FLOAT
from armnnc.network.intervals import bounds
from armnnc.network.ranges import may_be_infinite, may_be_nan
from armnnc.network.shapes import broadcast_shape, require
from armnnc.reference.numbers import FLOAT_MAX

Operand = Value | float | np.ndarray | np.generic

_MAX_INSPECTED_BYTES = 1 << 22
_NEUTRAL = {
    BinaryOperation.Add: 0,
    BinaryOperation.Sub: 0,
    BinaryOperation.Mul: 1,
    BinaryOperation.Div: 1,
    BinaryOperation.FloorDiv: 1,
}


def _binary(operation: BinaryOperation) -> Callable[["Builder", Operand, Operand], Value]:
    return lambda self, x, y: self.binary(operation, x, y)


def _comparison(operation: ComparisonOperation) -> Callable[["Builder", Operand, Operand], Value]:
    return lambda self, x, y: self.emit(nn.ComparisonDescriptor(operation), *self.aligned(x, y))


def _unary(operation: UnaryOperation) -> Callable[["Builder", Value], Value]:
    return lambda self, x: self.emit(nn.ElementwiseUnaryDescriptor(operation), x)


def _single_number(x: Value) -> np.float32 | None:
    if not x.is_constant or not x.size or x.info.num_bytes > _MAX_INSPECTED_BYTES:
        return None
    first = np.float32(x.data.flat[0])
    return first if (x.data == first).all() else None


class Builder(Movement):
    """Emits layers, moves data and does elementwise arithmetic."""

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
        return self.emit(nn.LogicalBinaryDescriptor(nn.LogicalBinaryOperation.LogicalAnd), *self.aligned(x, y))

    def logical_or(self, x: Value, y: Value) -> Value:
        return self.emit(nn.LogicalBinaryDescriptor(nn.LogicalBinaryOperation.LogicalOr), *self.aligned(x, y))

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
        return self.emit(nn.PreluDescriptor(), self.broadcast_to(x, slope.shape), slope)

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
        """Ties go to even. Adding 1.5 * 2^23 rounds; taking an even number off first makes that hold at any size."""
        if not x.data_type.is_float:
            return x
        even = self.linear(self.floor(self.linear(self.clamp(x, -(2.0**24), 2.0**24), 0.5)), 2)
        return self.add(even, self.sub(self.add(self.sub(x, even), 12582912.0), 12582912.0))

    def floor_div(self, x: Value, y: Operand) -> Value:
        x, y = self.aligned(x, y)
        if x.data_type.is_float:
            return self.floor(self.div(x, y))
        # No release that we write for has this layer: the pass for integers chooses a form by their range.
        return self.binary(BinaryOperation.FloorDiv, x, y)

    def floor_mod(self, x: Value, y: Operand) -> Value:
        """The remainder with the divisor's sign."""
        x, y = self.aligned(x, y)
        if x.is_constant and y.is_constant:
            info = x.info.with_shape(broadcast_shape(x.shape, y.shape))
            return self.derived(info, lambda: np.mod(x.data, y.data), x, y)
        if not x.data_type.is_float or (y.is_constant and np.isfinite(y.data).all()):
            return self.sub(x, self.mul(self.floor_div(x, y), y))
        rest = self.truncated_mod(x, y)
        opposed = self.greater(0.0, self.mul(self.sign(rest), self.sign(y)))
        return self.select(opposed, self.add(rest, y), rest)

    def truncated_mod(self, x: Value, y: Value) -> Value:
        """The remainder with the dividend's sign. An infinite divisor goes into it 0 times, which must not give NaN."""
        finite = self.clamp(y, -FLOAT_MAX, FLOAT_MAX) if y.data_type.is_float else y
        return self.sub(x, self.mul(self.trunc(self.div(x, y)), finite))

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
        if x.data_type is BOOL:
            return self.logical_or(self.logical_and(condition, x), self.logical_and(self.logical_not(condition), y))
        if x.data_type.is_quantized:
            return self.cast(self.select(condition, self.cast(x, I32), self.cast(y, I32)), x.data_type)
        mask = self.cast(condition, x.data_type)
        if x.data_type is F32 and (cheap := self._select_number(mask, x, y)):
            return self.broadcast_to(cheap, shape)
        if not x.data_type.is_float or all(side.is_constant and np.isfinite(side.data).all() for side in (x, y)):
            return self.add(self.mul(mask, x), self.mul(self.sub(1, mask), y))
        if any(map(may_be_nan, (x, y))):
            return self._select_by_position(condition, x, y)
        ceiling = self.mul(self.linear(mask, 2, -1), np.inf)
        return self.maximum(self.minimum(x, ceiling), self.minimum(y, self.neg(ceiling)))

    def _select_number(self, mask: Value, x: Value, y: Value) -> Value | None:
        """Where one side is a single number, as in a masked fill, one or two layers of full size are enough."""
        first, second = (_single_number(side) for side in (x, y))
        if first is not None and second is not None and np.isfinite([first, second]).all():
            with np.errstate(over="ignore"):
                return (
                    self.linear(mask, float(first - second), float(second))
                    if first - second + second == first
                    else None
                )
        fill, other = (first, y) if second is None else (second, x)
        if fill is None or np.isnan(fill) or other.is_constant or may_be_nan(other) or may_be_infinite(other):
            return None
        kept = mask if other is x else self.linear(mask, -1, 1)
        if abs(fill) < FLOAT_MAX:
            product = self.mul(other, kept)
            return self.add(product, self.linear(kept, -float(fill), float(fill))) if fill else product
        # Beyond every finite number: the fill where it is wanted, and its opposite elsewhere.
        bound = self.mul(self.linear(kept, -2, 1), fill)
        return self.minimum(other, bound) if fill < 0 else self.maximum(other, bound)

    def _select_by_position(self, condition: Value, x: Value, y: Value) -> Value:
        """Arithmetic would spread a NaN from the side not taken, so this gathers."""
        if x.size + y.size >= 2**31:
            raise UnsupportedModelError("the operands have too many elements to select from")
        chosen = self.select(condition, self.positions(x.shape), self.add(self.positions(y.shape), x.size))
        both = self.concat([self.reshape(x, [-1]), self.reshape(y, [-1])], 0)
        return self.reshape(self.emit(nn.GatherDescriptor(0), both, self.reshape(chosen, [-1])), chosen.shape)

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
