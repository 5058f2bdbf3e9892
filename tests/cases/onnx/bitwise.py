"""Operations on the bits of integers."""

import numpy as np
from onnx import TensorProto

from tests.cases.onnx.rows import S8, U8, L, N, case, graph, i8, i32, typed, u8

WORDS = [-1, -(2**31), 2**31 - 1, 123456789, -65536, 65535]
S16 = typed("int16")

for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
    for narrow in (U8, S8, S16):
        case(name, narrow(3, 20), narrow(20), steps=0)
    case(name, N(6, 1), N(6), values=(WORDS, WORDS))
    case(name, L(6), [0x5A5A5A5A], values=(WORDS,))
case("BitwiseAnd", U8(40, 1), u8([15, 0x3C, 0x80]), steps=0)
case("BitwiseAnd", i8(7), S8(40), steps=0)
case("BitwiseAnd", N(6, 1), i32([255, 0xFF00, 2**30 - 1]), values=(WORDS,))

for direction in ("LEFT", "RIGHT"):
    SHIFT = {"direction": direction, "opset": 28, "steps": 0}
    case("BitShift", U8(40), u8(3), direction=direction, steps=0)
    case("BitShift", U8(60), U8(60), **SHIFT, values=(None, (0, 9)))
    case("BitShift", S8(60), S8(60), **SHIFT, values=(None, (-1, 9)))
    case("BitShift", S16(60), S16(60), **SHIFT, values=(None, (-1, 17)))
    case("BitShift", N(6, 1), N(8), **SHIFT, values=(WORDS, [-3, 0, 1, 16, 30, 31, 32, 40]))
case("BitShift", L(6, 1), [0, 7, 31, 63], direction="RIGHT", opset=28, values=([-1, -(2**30), 2**30 + 1, *WORDS[3:]],))
case("BitShift", L(9), L(9), direction="LEFT", opset=28, values=((-999, 999), (0, 20)), ranges=((-999, 999), (0, 20)))

case("BitCast", S8(40), to=TensorProto.UINT8, opset=26, steps=0)
case("BitCast", U8(40), to=TensorProto.INT8, opset=26, steps=0)


@graph("BitCast-of-a-constant", opset=26)
def _(m):
    return m.op("Add", m.input("x", (2,)), m.op("BitCast", np.float32([1.5, -2]).view(i32), to=TensorProto.FLOAT))


@graph("bucket-of-a-hash", values=(WORDS,))
def _(m):
    """What a mask leaves is small, so int64 arithmetic may go on with it."""
    return m.op("Mul", m.op("BitwiseAnd", m.input("x", (6,), "int64"), 0b1010101), 1000)
