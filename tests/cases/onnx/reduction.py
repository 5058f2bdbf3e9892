"""Reductions and normalisation."""

import numpy as np

from tests.cases.onnx.rows import POSITIVE, B, F, H, L, N, case
from tests.cases.weights import W

for name in ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]:
    case(f"Reduce{name}", F(2, 3, 4), [0, -1], keepdims=0, values=POSITIVE)
    case(f"Reduce{name}", F(2, 3), opset=11, values=POSITIVE)
case("ReduceSum", F(2, 3), noop_with_empty_axes=1)
case("ReduceSum", L(2, 3), [1], ranges=[(-9, 9)])
case("ReduceMax", B(5, 2), [1])
case("ArgMax", F(2, 5, 3), axis=1)
case("ArgMin", N(4, 30), axis=-1, keepdims=0, select_last_index=1)
case("CumSum", L(2, 9), 1, ranges=[(-9, 9)])
case("CumSum", F(9, 2), 0, exclusive=1, reverse=1)
case("CumProd", F(2, 5), 1, opset=26)
for name in ("Softmax", "LogSoftmax", "Hardmax"):
    case(name, F(2, 3, 4), axis=1, opset=11)
    case(name, F(2, 3, 4), axis=1)
case("BatchNormalization", F(2, 3, 4), W(3), W(3), W(3), np.abs(W(3)), epsilon=0.01)
case("BatchNormalization", F(2, 3), W(3), W(3), W(3), np.abs(W(3)), opset=9)
case("InstanceNormalization", F(2, 3, 4, 5), W(3), W(3))
case("GroupNormalization", F(2, 4, 3, 3), W(4), W(4), num_groups=2, opset=21)
case("LayerNormalization", F(2, 3, 4), W(3, 4), W(3, 4), axis=1, out=3)
case("LayerNormalization", H(2, 8), W(8).astype(np.float16), values=((-900, 900),))
case("RMSNormalization", F(2, 8), W(8), opset=23)
case("SimplifiedLayerNormalization", F(2, 8), W(8))
case("MeanVarianceNormalization", F(2, 3, 2, 2))
for p in (1, 2):
    case("LpNormalization", F(2, 3), p=p, axis=0)
case("LRN", F(1, 7, 2, 2), size=3, alpha=0.5)
for shape in ((2, 1, 1), (2, 2), (5, 3, 3), (2, 3, 4, 4)):
    case("Det", F(*shape))
