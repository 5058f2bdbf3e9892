"""Ordinary graphs with an unusual detail that a pass must allow for."""

import numpy as np

from tests.cases.onnx.rows import graph, i8, u8
from tests.cases.weights import W

for name, after in (("Squeeze", ()), ("Reshape", (np.zeros(0, np.int64),))):

    @graph(f"dense-then-{name}-to-a-scalar")
    def _(m, name=name, after=after):
        score = m.op(name, m.op("Gemm", m.op("Relu", m.input("x", (1, 4))), W(4, 1), W(1)), *after)
        return m.op("Mul", score, 3.0) if after else score


for bias, zero in ((u8([100, 150]), u8(128)), (i8([-100, 100]), i8(60))):

    @graph("conv-with-an-8-bit-bias", kinds="Transpose Convolution2d")
    def _(m, bias=bias, zero=zero):
        x = m.op("DequantizeLinear", m.input("x", (1, 1, 2, 2), "uint8"), 0.01, u8(128))
        weights = m.op("DequantizeLinear", u8([150, 90]).reshape(2, 1, 1, 1), 0.01, u8(128))
        y = m.op("Conv", x, weights, m.op("DequantizeLinear", bias, 0.006, zero))
        return m.op("QuantizeLinear", y, 0.011, u8(128))


@graph("batch-of-squares-on-the-device")
def _(m):
    x = m.input("x", (3, 1, 4, 2, 2))
    return m.op("MatMul", x, x)


@graph("gram-matrices-on-the-device")
def _(m):
    x = m.op("Relu", m.input("x", (2, 5, 8)))
    return m.op("MatMul", x, m.op("Transpose", x, perm=[0, 2, 1]))
