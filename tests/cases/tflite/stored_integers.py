"""Kernels that ignore scales or a fused activation, and weights in unusual types."""

import numpy as np

from tests.cases.tflite.rows import RELU, S8, S16, U8, VALID, W8, B, F, N, case, graph, window
from tests.cases.weights import W, rng
from tools.tflite_maker import Spec, constant

OTHER = {"scale": 0.08, "zero": 21}
case("NEG", S8(4, zero=21), values=([-128, -3, 21, 127],), steps=0)
for name in ("FLOOR_DIV", "FLOOR_MOD"):
    case(name, S8(30), S8(30), values=(None, (2, 9)), steps=0)
case("MATRIX_DIAG", U8(3), steps=0)
case("SCATTER_ND", [[1], [3], [1]], S8(3, 2, zero=0), [5, 2], out=S8(zero=0), steps=0)
for name in ("MAXIMUM", "MINIMUM"):
    case(name, S8(30), S8(30, **OTHER))
case("SELECT_V2", B(9), S8(9), S8(9, **OTHER), out=S8())
case("PAD", S8(2, 3), [[1, 0], [0, 2]], out=S8(**OTHER), steps=0)
for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
    case(name, U8(1, 4, 4, 2), out=U8(**OTHER), **window(VALID, filter_height=2, filter_width=2))
for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
    case(name, S8(1, 2, 2, 3), [4, 4], out=S8(**OTHER))
case("TOPK_V2", S8(9), 2, out=[S8(**OTHER), N()])
case("DYNAMIC_UPDATE_SLICE", S8(4, 5), S8(2, 2, **OTHER), [1, 2])
case("EMBEDDING_LOOKUP", N(4), W8(6, 3), out=S8(**OTHER), values=((0, 5),))
case("LOG", S8(99), out=S8(scale=0.03))
case("CONCATENATION", F(2, 3), F(2, 3), axis=1, fused_activation_function=RELU, kinds="Concat")
case("CONCATENATION", B(3), [True, False])


def bfloat16(array):
    return Spec(array.shape, "bfloat16", data=(array.view(np.uint32) >> 16).astype(np.uint16))


def in_blocks(rows, columns, size):
    stored = rng.integers(0, 256, rows * columns // 2).astype(np.uint8)
    scales = constant((np.abs(W(rows, columns // size)) / 8 + 0.01).astype(np.float16))
    return Spec((rows, columns), "int4", data=stored, blocks=(scales, size))


BFLOAT16 = bfloat16(W(3, 4))


@graph("bfloat16-weights", kinds="FullyConnected")
def _(m):
    return m.op("FULLY_CONNECTED", m.input(F(2, 4)), m.op("CAST", BFLOAT16, out=F(3, 4)), None)


case("FULLY_CONNECTED", F(2, 64), in_blocks(4, 64, 32), W(4), noise=0.02, kinds="FullyConnected")
case("EMBEDDING_LOOKUP", N(4), in_blocks(6, 64, 32), out=F(), values=((0, 5),))

case("SOFTMAX", U8(2, 9), out=U8(scale=1 / 256, zero=128), beta=1.0)
for slopes in (np.array([2000, -6000, 32700], np.int16), np.array([20, -60, 127], np.int8)):
    case("PRELU", S16(4, 3, scale=0.001), constant(slopes, scale=0.002))
for terms, scale in ((3, 2**-14), (8, 2**-19)):
    case("REDUCE_PROD", S16(40, terms, scale=2**-15), [1], out=S16(scale=scale), values=((-22000, 22000),))
case("REDUCE_PROD", S8(2, 9, 3, scale=0.02), [0, 2], out=S8(scale=0.01), keep_dims=True)

# Each pair of stored numbers that are near each other, which the kernels compare as multiples of 1/256.
PAIRS = np.arange(256).repeat(9), (np.arange(256)[:, None] + np.arange(-4, 5)).clip(0, 255)
for name in ("EQUAL", "NOT_EQUAL", "LESS", "GREATER_EQUAL"):
    case(name, U8(2304, scale=0.0056, zero=107), U8(2304, scale=0.0061, zero=112), out=B(), values=PAIRS)
case("GREATER", U8(2304, scale=0.001), U8(2304, scale=0.001), out=B(), values=PAIRS)
case("GREATER", U8(256, scale=0.001), constant(np.uint8(130), scale=0.001, zero=120), out=B(), values=(np.arange(256),))
case("LESS", S16(99), S16(99), out=B(), values=((-20, 20),) * 2)
case("LESS", S16(99), S16(99, scale=0.01), out=B())
case("EQUAL", S16(99), S16(99), out=B(), values=((-20, 20),) * 2)
case("SCATTER_ND", [[1], [3], [1]], U8(3, 2), [5, 2], out=U8(), steps=0)
case("SCATTER_ND", N(3, 1), S8(3, 2), [5, 2], out=S8(**OTHER), values=([1, 3, 1],), steps=0)
