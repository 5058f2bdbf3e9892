"""Arithmetic, logic, activations and conversions."""

import numpy as np

from tests.cases.tflite.rows import IN_16_BITS, RELU, RELU6, RELU_N1_TO_1, S8, S16, TANH, U8, W8, B, F, N, case, graph
from tests.cases.weights import W
from tools.tflite_maker import Spec

POSITIVE = ((0.1, 4),)
for name in [
    "ABS",
    "CEIL",
    "COS",
    "ELU",
    "EXP",
    "FLOOR",
    "HARD_SWISH",
    "LOGISTIC",
    "NEG",
    "RELU",
    "RELU6",
    "RELU_0_TO_1",
    "RELU_N1_TO_1",
    "SIN",
    "SQUARE",
    "TANH",
    "ZEROS_LIKE",
]:
    case(name, F(2, 3, 4), values=((-8, 8),))
for name in ("LOG", "RSQRT", "SQRT"):
    case(name, F(2, 5), values=POSITIVE)
case("ROUND", F(8), values=([0.5, 1.5, 2.5, -0.5, -1.5, 0.49999997, 8388609, 3e9],))
case("SIGN", F(5), values=([0, 1e-30, -2, np.inf, -1e-20],))
case("NEG", N(5))
case("ABS", F())
case("RELU", F(2, 1, 3, 2, 2))
case("LEAKY_RELU", F(2, 5), alpha=0.2)
case("GELU", F(200), values=((-8, 8),))
case("GELU", F(200), approximate=True)
case("FAKE_QUANT", F(50), min=-1.1, max=2.0, num_bits=8)
for spec in (S8, U8):
    for name in ("RELU", "RELU6", "RELU_N1_TO_1", "HARD_SWISH"):
        case(name, spec(4, 64), out=spec(scale=0.03), kinds="Activation")
    case("LEAKY_RELU", spec(4, 64), out=spec(scale=0.04), alpha=0.1, kinds="Activation")
    case("LOGISTIC", spec(4, 64), out=spec(scale=1 / 256, zero=-128 * (spec is S8)), kinds="Activation")
    case("TANH", spec(4, 64), out=spec(scale=1 / 128, zero=128 * (spec is U8)), kinds="Activation")
    case("SOFTMAX", spec(4, 10), out=spec(scale=1 / 256, zero=-128 * (spec is S8)), beta=1.0, kinds="Softmax")
    case("GELU", spec(4, 64), out=spec(scale=0.03))
    case("QUANTIZE", F(4, 9), out=spec(), kinds="Quantize")
    case("DEQUANTIZE", spec(4, 9), out=F(), kinds="Dequantize")
case("ABS", S8(99), out=S8(scale=0.03, zero=-128))
case("EXP", S8(99, scale=0.01), out=S8(scale=0.02, zero=-128))
case("RSQRT", S8(99, zero=-128), out=S8(scale=0.01, zero=-128), values=((-120, 127),))
case("LOG_SOFTMAX", S8(3, 10), out=S8(scale=1 / 16, zero=127))
case("TANH", S16(99), out=S16(scale=2**-15), steps=16)
case("LOGISTIC", S16(99), out=S16(scale=2**-15), steps=16)
case("QUANTIZE", S8(99), out=U8(scale=0.07), kinds="Quantize")
case("QUANTIZE", S16(99), out=S8(scale=0.07))
case("QUANTIZE", S16(99), out=Spec((), "int32", 2**-14, 0))
case("QUANTIZE", S16(999, scale=4.9e-4), out=Spec((), "int32", 1.49e-7, 0))
case("QUANTIZE", Spec((99,), "int32", 1e-5, 0), out=S16(), values=((-900_000, 900_000),))

for name in ("ADD", "SUB", "MUL", "DIV"):
    case(name, F(2, 3, 4), F(3, 1), values=(None, (0.5, 2)), fused_activation_function=RELU6)
    case(name, N(2, 3), N(3), values=(None, (1, 4)))
    case(name, F(2, 1, 3, 1, 2), F(1, 4, 1, 2, 1), values=(None, (0.5, 2)))
    case(name, U8(2, 30), U8(2, 30, scale=0.02, zero=0), out=U8(scale=0.1), values=((140, 255), (20, 255)))
for name in ("ADD", "SUB", "MUL"):
    case(
        name,
        S8(1, 4, 4, 8),
        W8(8, scale=0.02),
        out=S8(scale=0.08),
        fused_activation_function=RELU,
        kinds="ElementwiseBinary Activation",
    )
    case(name, S16(40), S16(40, scale=3e-4), out=S16(scale=2e-3), kinds=f"ElementwiseBinary {IN_16_BITS}")
case("ADD", F(), F())
case("ADD", N(4, dtype="int64"), N(4, dtype="int64"), ranges=[(-9, 9)] * 2)
case("ADD", F(2, 3), F(3), fused_activation_function=RELU_N1_TO_1)
case("ADD", F(2, 3), F(3), fused_activation_function=TANH, kinds="ElementwiseBinary")
case("ADD_N", F(2, 3), F(2, 3), W(2, 3))
for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"):
    case(name, F(2, 3), F(3))
    case(name, N(2, 3), N(3))
    case(name, S8(2, 30), S8(2, 30))
for name in ("FLOOR_DIV", "FLOOR_MOD"):
    case(name, F(6), F(6), values=([5.5, -5.5, 5.5, -5.5, 4, 0], [2, 2, -2, -2, 2, 3]))
    case(name, N(6), N(6), values=([7, -7, 7, -7, 4, 0], [2, 2, -2, -2, 2, 3]))
    case(name, N(9), [4])
case("POW", F(2, 3), F(3), values=POSITIVE)
case("POW", F(9), 3.0)
case("POW", F(9), -0.5, values=POSITIVE)
case("PRELU", F(1, 3, 3, 4), W(1, 1, 4))
case("PRELU", S8(1, 3, 3, 4), W8(1, 1, 4), out=S8(scale=0.06), kinds="Prelu")
SPECIAL = [1, 2, 3, np.nan, np.inf, np.inf, 0], [2, 2, 2, 1, np.inf, -np.inf, np.nan]
for name in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"):
    case(name, F(7), F(7), out=B(), values=SPECIAL)
    case(name, N(4, 9), [1], out=B())

    @graph(f"{name}-as-a-mask", values=SPECIAL)
    def _(m, name=name):
        return m.op("CAST", m.op(name, m.input(F(7)), m.input(F(7)), out=B()), out=F())

    @graph(f"{name}-as-a-mask")
    def _(m, name=name):
        return m.op("CAST", m.op(name, m.input(N(9, 9)), m.input(N(9)), out=B()), out=N())


case("GREATER", S8(40), S8(40, scale=0.03), out=B())
case("LOGICAL_NOT", B(2, 5))
case("LOGICAL_AND", B(4, 5), B(5))
case("LOGICAL_OR", B(4, 5), [True, False, True, False, False])
case("SELECT", B(3), F(3, 4), F(3, 4), out=F())
case("SELECT_V2", B(3, 1), F(3, 4), -np.inf, out=F())
case("SELECT_V2", B(4), F(4), F(4), out=F(), values=([1, 0, 1, 0], [1, np.nan, np.inf, 4], [np.nan, 2, 3, -np.inf]))
case("SELECT_V2", B(3, 4), N(3, 4), N(4), out=N())
case("SELECT_V2", B(3, 4), S8(3, 4), S8(4), out=S8())
for given, wanted in map(
    str.split,
    (
        "float32 int32",
        "int32 float32",
        "uint8 float32",
        "bool float32",
        "float32 bool",
        "int32 uint8",
        "int64 int32",
        "int16 int32",
        "bool int32",
        "float32 float16",
    ),
):
    case("CAST", Spec((4, 9), given), out=Spec((), wanted), steps=0)
case("CAST", F(30), out=Spec((), "uint8"), values=((0, 255),), steps=0)
case("ATAN2", F(99), F(99))
case("ATAN2", F(6), F(6), values=([0, 0, 0, 2, -2, -0.0], [0, 3, -3, 0, 0, -1]))
