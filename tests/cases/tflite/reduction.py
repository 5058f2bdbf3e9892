"""Reductions and normalisation."""

import numpy as np

from tests.cases.tflite.rows import S8, S16, U8, B, F, N, case, graph
from tests.cases.weights import rng
from tools.tflite_maker import Spec

for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
    case(name, F(2, 3, 4), [0, -1, 0], keep_dims=True)
    case(name, F(2, 3), [0, 1])
    case(name, F(2, 2, 3, 2, 2), [1, 3])
    case(name, N(3, 4), [1])
case("REDUCE_MAX", F(2, 2), [1], values=([-np.inf, -np.inf, 1, -np.inf],))
for spec in (S8, U8):
    case("MEAN", spec(1, 5, 5, 8), [1, 2], out=spec(scale=0.02), kinds="Mean")
    case("MEAN", spec(1, 4, 5, 2, 3), [1, 2, 4], out=spec(scale=0.01))
    case("SUM", spec(3, 8), [1], out=spec(scale=0.3))
    case("REDUCE_MAX", spec(3, 8), [1], kinds="Reduce")
    case("ARG_MAX", spec(3, 8), 1, out=N(), output_type=2, kinds="ArgMinMax")
    case("L2_NORMALIZATION", spec(3, 8), out=spec(scale=1 / 128, zero=128 * (spec is U8)))
case("REDUCE_ANY", B(6, 3), [1])
case("REDUCE_ALL", B(6, 2), [1], keep_dims=True)
case("ARG_MIN", F(2, 3, 4), [0], out=N(dtype="int64"), output_type=4)
case("ARG_MAX", F(5), 0, out=N(dtype="int64"), output_type=4)
case("ARG_MAX", N(2, 2, 2, 3, 2), 3, out=N(), output_type=2)
case("CUMSUM", F(3, 7), 1)
case("CUMSUM", N(5, 2), 0, exclusive=True, reverse=True)
case("SOFTMAX", F(2, 3, 4), beta=0.5)
case("SOFTMAX", F(2, 1, 2, 3, 4), beta=1.0)
case("SOFTMAX", S16(2, 9), out=S16(scale=2**-15), beta=1.0, steps=64)
case("LOG_SOFTMAX", F(2, 5))
case("L2_NORMALIZATION", F(2, 5))
case("LOCAL_RESPONSE_NORMALIZATION", F(1, 2, 2, 7), radius=2, bias=1.5, alpha=0.3, beta=0.6)
# The mean of centred data, as in a second LayerNorm: its steps are finer than float32's rounding of the sum.
CENTRED = [[*row, -sum(row)] for row in rng.integers(-18, 18, (20, 7)).tolist()]
case("MEAN", S8(20, 8, scale=0.0181, zero=0), [1], out=S8(scale=8e-9, zero=3), values=(CENTRED,), steps=0)


for lengths in ([1, 16], [4, 8]):

    @graph("RFFT2D")
    def _(m, lengths=lengths):
        spectrum = m.op("RFFT2D", m.input(F(2, 3, 12)), lengths, out=Spec(dtype="complex64"))
        rows = m.op("RESHAPE", spectrum, [2, -1])
        return [m.op(name, rows, out=F()) for name in ("REAL", "IMAG", "COMPLEX_ABS", "CAST")]
