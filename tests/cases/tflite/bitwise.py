"""Operations on the bits of integers."""

import numpy as np

from tests.cases.tflite.rows import S8, B, N, case
from tools.tflite_maker import Spec

WORDS = [-1, -(2**31), 2**31 - 1, 123456789, -65536, 65535]

case("STABLEHLO_AND", B(9), B(9))
case("STABLEHLO_AND", N(40, dtype="int8"), N(40, dtype="int8"), steps=0)
case("STABLEHLO_AND", N(6), N(6), values=([-1, -(2**31), 2**31 - 1, 12345678, -77, 5], [-9, -1, 2**30 + 1, -4, 99, 3]))
case("STABLEHLO_SHIFT_LEFT", N(9), N(9), values=(None, (0, 20)))
case("STABLEHLO_SHIFT_LEFT", N(8, dtype="int8"), np.arange(8, dtype=np.int8), steps=0)
for dtype in ("int8", "uint8", "int16"):
    case("BITWISE_XOR", N(3, 20, dtype=dtype), N(20, dtype=dtype), steps=0)
    case("RIGHT_SHIFT", N(60, dtype=dtype), N(60, dtype=dtype), values=(None, (-2 * (dtype != "uint8"), 18)), steps=0)
case("BITWISE_XOR", S8(20), S8(20), out=S8(), steps=0)
case("BITWISE_XOR", N(6, 1), N(6), values=(WORDS, WORDS))
case("RIGHT_SHIFT", N(6, 1), N(7), values=(WORDS, [-3, 0, 1, 16, 30, 31, 40]))
for given, wanted, shape in (
    ("int8", "uint8", (20,)),
    ("uint8", "int32", (9, 4)),
    ("int8", "int16", (9, 2)),
    ("int16", "int32", (9, 2)),
    ("int16", "uint8", (9,)),
):
    case("BITCAST", N(*shape, dtype=given), out=Spec(dtype=wanted), steps=0)
for wanted in ("int8", "int16"):
    case("BITCAST", N(6), out=Spec(dtype=wanted), values=(WORDS,), steps=0)
