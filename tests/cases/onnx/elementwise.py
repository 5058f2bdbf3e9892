"""Arithmetic, logic, activations and casts."""

import numpy as np
from onnx import TensorProto

from tests.cases.onnx.rows import POSITIVE, S8, U8, B, F, H, L, N, case, text
from tests.cases.weights import W

UNIT = ((-0.99, 0.99),)
for name in [
    "Abs",
    "Asinh",
    "Atan",
    "Ceil",
    "Cos",
    "Cosh",
    "Erf",
    "Exp",
    "Floor",
    "HardSwish",
    "Identity",
    "Mish",
    "Neg",
    "Relu",
    "Round",
    "Sigmoid",
    "Sign",
    "Sin",
    "Sinh",
    "Softplus",
    "Softsign",
    "Tanh",
]:
    case(name, F(3, 40), values=((-9, 9),))
for name in ("Acos", "Asin", "Atanh", "Tan"):
    case(name, F(99), values=UNIT)
for name in ("Log", "Reciprocal", "Sqrt"):
    case(name, F(2, 5), values=POSITIVE)
case("Acosh", F(9), values=((1, 9),))
case("Softplus", F(5), values=([-100, -10, 0, 10, 100],))
case("Relu", N(9))
case("Abs", L(9))
case("Relu", H(2, 9), kinds="Activation")
case("Erf", H(2, 9))
case("BitwiseNot", N(9))
case("Not", B(2, 3))
for name, attributes in {
    "LeakyRelu": {"alpha": 0.3},
    "Elu": {"alpha": 2.0},
    "Selu": {},
    "Celu": {"alpha": 2.0},
    "HardSigmoid": {"alpha": 0.3},
    "ThresholdedRelu": {"alpha": 0.5},
    "Gelu": {},
    "Shrink": {"lambd": 1.0, "bias": 0.2},
    "com.microsoft.Gelu": {},
    "com.microsoft.QuickGelu": {},
}.items():
    case(name, F(99), **attributes)
case("Gelu", F(99), approximate="tanh")
case("Swish", F(9), alpha=1.5, opset=24)
case("PRelu", F(1, 3, 2, 2), W(3, 1, 1))
case("Clip", F(9), min=-1.0, opset=10)
case("Clip", F(9), None, 1.0)
case("Clip", F(9), F(), F(), values=(None, [-1], [1]))
case("Clip", L(9), -2, 3)
case("Dropout", F(4), out=2)
for name in ("Add", "Sub", "Mul", "Div", "Max", "Min"):
    case(name, F(2, 1, 3), F(4, 1), values=(None, (0.5, 2)))
    case(name, L(2, 5), L(5), values=(None, (1, 4)), ranges=[(-9, 9)] * 2)
    case(name, U8(30), U8(30), values=(None, (1, 255)), steps=0)
case("Add", H(2, 3), H(3), kinds="ElementwiseBinary")
case("Sum", F(3), F(2, 3), F(1))
case("Mean", F(3), F(3), F(3))
case("Pow", F(9), F(9), values=POSITIVE)
case("Pow", F(9), 2.0)
case("Pow", F(9), -3)
case("Pow", N(6), F(6), values=([1, 2, 3, 4, 7, 5], [4, 5, 6, 0.5, 3, 1.5]), ranges=((1, 9), (0, 6)))
case("Pow", N(9), N(9), values=((1, 9), (0, 4)), ranges=((1, 9), (0, 4)))
for fmod in (0, 1):
    case("Mod", N(4), N(4), fmod=fmod, values=([7, -7, 7, -7], [3, 3, -3, -3]))
case("Mod", F(5), F(5), fmod=1, values=([7.5, -7.5, 7.5, -7.5, 3], [2, 2, -2, -2, np.inf]))
for name in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
    case(name, L(4, 9), L(9))
for name in ("And", "Or", "Xor", "Equal"):
    case(name, B(4, 9), B(9))
SPECIAL = ([1, np.nan, np.inf, -np.inf, -3e38],)
case("IsNaN", F(5), values=SPECIAL)
case("IsInf", F(5), values=SPECIAL)
case("IsInf", F(5), detect_positive=0, values=SPECIAL)
case("Where", B(2, 1), F(2, 3), F(3))
case("Where", B(2, 3), L(2, 3), 7)
case("Where", B(80, 70), F(80, 70), 0.0)
for given, wanted in (
    (F, "INT64"),
    (L, "FLOAT"),
    (F, "BOOL"),
    (B, "INT64"),
    (F, "FLOAT16"),
    (H, "FLOAT"),
    (N, "INT8"),
    (S8, "UINT8"),
    (H, "INT32"),
):
    case("Cast", given(30), to=getattr(TensorProto, wanted), steps=0)
case("CastLike", F(5), N(1))
text(
    "nan-to-zero",
    "g (float[5] x) => (float[5] y) { n = IsNaN(x) z = Constant<value_float=0.0>() y = Where(n, z, x) }",
    values=SPECIAL,
)
text(
    "guarded-root",
    "g (float[9] x) => (float[9] y) { z = Constant<value_float=0.0>() p = "
    "Greater(x, z) r = Sqrt(x) y = Where(p, r, z) }",
)
text("double-inside", "g (float[9] x) => (float[9] y) { d = Cast<to=11>(x) e = Mul(d, d) y = Cast<to=1>(e) }")
