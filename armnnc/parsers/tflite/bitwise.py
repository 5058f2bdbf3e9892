"""Operations on the bits of integers."""

from armnnc.builder import Builder, bits
from armnnc.builder.emitter import BOOL, I32
from armnnc.network import Value
from armnnc.parsers.tflite.context import Context, tflite_op
from armnnc.parsers.traits import OpTrait

_ON_BITS = OpTrait.ELEMENTWISE | OpTrait.ON_INTEGERS


@tflite_op("STABLEHLO_AND", traits=_ON_BITS | OpTrait.BOOLEANS)
def bitwise_and(b: Builder, x: Value, y: Value) -> Value:
    return b.logical_and(x, y) if x.data_type is BOOL else bits.bitwise_and(b, *_alike(b, x, y))


@tflite_op("BITWISE_XOR", traits=_ON_BITS)
def bitwise_xor(b: Builder, x: Value, y: Value) -> Value:
    return bits.bitwise_xor(b, *_alike(b, x, y))


def _alike(b: Builder, x: Value, y: Value) -> tuple[Value, Value]:
    """An operand that has a scale arrives as int32."""
    return (x, y) if x.data_type is y.data_type else (b.cast(x, I32), b.cast(y, I32))


@tflite_op("STABLEHLO_SHIFT_LEFT", traits=_ON_BITS)
def shift_left(b: Builder, x: Value, places: Value) -> Value:
    """As processors do, it takes the number of places modulo 32."""
    return bits.shift_left(b, x, b.cast(b.floor_mod(b.cast(places, I32), 32), places.data_type))


@tflite_op("RIGHT_SHIFT", traits=_ON_BITS)
def shift_right(b: Builder, x: Value, places: Value, *, node: Context) -> Value:
    """It clamps the number of places to those that the type has."""
    last = 8 * node.output_type().dtype.itemsize - 1
    return bits.shift_right(b, x, b.clamp(places, 0, last))


@tflite_op("BITCAST", traits=OpTrait.STORED, limits="floats and int64 only if they are constant")
def bit_cast(b: Builder, x: Value, *, node: Context) -> Value:
    return bits.reinterpret(b, b.restate(x, None), node.output_type())
