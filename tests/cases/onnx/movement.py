"""Shapes, movement and indexing."""

import numpy as np

from tests.cases.onnx.rows import B, F, L, case, f32, graph, text
from tests.cases.weights import W

case("Reshape", F(2, 3, 4), [0, -1])
case("Flatten", F(2, 3, 4), axis=-1)
case("Flatten", F(2, 3), axis=0)
case("Squeeze", F(1, 3, 1), axes=[-1], opset=11)
case("Squeeze", F(1, 1))
case("Unsqueeze", F(3), axes=[0, -1], opset=11)
case("Unsqueeze", L(), [0])
case("Transpose", F(1, 2, 3, 4), perm=[0, 2, 3, 1], kinds="Transpose")
case("Transpose", L(2, 3, 4))
case("Concat", F(2, 3), W(2, 1), np.zeros((2, 0), f32), axis=-1)
case("Concat", B(2), B(3), axis=0)
case("Split", F(7, 2), out=3, num_outputs=3)
case("Split", F(2, 5), out=2, axis=1, split=[1, 4], opset=11)
case("Slice", F(4, 5), starts=[1], ends=[99], axes=[1], opset=9)
case("Slice", F(4, 5), [-1, -99], [-(2**63), -(2**63)], [0, 1], [-2, -1])
case("Slice", L(9), [1], [2**63 - 1], [0], [3])
case("Expand", F(3, 1), [2, 1, 4])
case("Expand", B(1, 3), [4, 3])
case("Tile", F(2, 1, 2, 1, 2), [1, 2, 2, 3, 1])
case("Pad", F(2, 3), pads=[0, 1, 1, 0], value=2.0, opset=10)
case("Pad", F(2, 5), [1, -2, 0, 1])
case("Pad", F(2, 3), [1, 1], F(), [-1])
for mode in ("reflect", "edge", "wrap"):
    case("Pad", F(1, 2, 4, 4), [0, 0, 1, 3, 0, 0, 2, 0], mode=mode)
case("Trilu", F(2, 4, 5), 1)
case("Trilu", L(4, 4), -1, upper=0)
for mode in ("DCR", "CRD"):
    case("DepthToSpace", F(1, 8, 2, 3), blocksize=2, mode=mode)
case("SpaceToDepth", F(1, 2, 4, 6), blocksize=2)
case("ReverseSequence", F(4, 3, 2), [4, 1, 2])
case("ReverseSequence", F(2, 5), L(2), batch_axis=0, time_axis=1, values=(None, [3, 5]))
case("Compress", F(3, 2), [False, True, True], axis=0)
case("CenterCropPad", F(5, 4), [3, 7])
case("Shape", F(2, 3, 4), start=1)
case("Size", F(2, 3))
case("EyeLike", F(3, 4), k=1)
case("Gather", W(9, 4), L(2, 5), values=((-9, 8),))
case("Gather", F(3, 4), -1, axis=1, kinds="Slice")
case("Gather", L(5, 2), [[4, 0], [1, 1]])
case("GatherElements", F(3, 4), L(2, 5), axis=1, values=(None, (-4, 3)))
case("GatherND", F(2, 3, 4), L(2, 5, 1), batch_dims=1, values=(None, (-3, 2)))
case("GatherND", B(3, 4), [[0, 1], [2, -1]])
for reduction in ("none", "add", "mul", "max", "min"):
    case("ScatterND", F(4, 3), [[2], [0], [2 if reduction != "none" else -1]], F(3, 3), reduction=reduction)
    places = [3, 0, -1 if reduction != "none" else 1]
    case("ScatterND", F(4, 3), L(3, 1), F(3, 3), reduction=reduction, values=(None, places))
    case("ScatterElements", F(2, 4, 3), L(2, 2, 3), F(2, 2, 3), axis=1, reduction=reduction, values=(None, (-4, 3)))
case("ScatterND", L(2, 3, 2), L(2, 2), L(2, 2), values=(None, [1, 2, 0, 1]))
case("ScatterND", F(3), L(2, 1), F(2), reduction="add", values=(None, [2, 0], [np.inf, 1]))
case("ScatterElements", F(3, 4), L(2, 1), F(2, 1), axis=1, values=(None, (0, 3)))
case("TensorScatter", F(2, 3, 6, 4), F(2, 3, 2, 4), L(2), values=(None, None, [4, 1]), opset=24)
case("TensorScatter", F(2, 5, 4), F(2, 3, 4), L(2), mode="circular", values=(None, None, [4, 1]), opset=24)
case("ScatterElements", F(3, 4), [[1, 3], [0, -1]], F(2, 2), axis=1)
case("Scatter", F(3, 3), [[1, 0, 2]], F(1, 3), opset=10)
case("OneHot", L(2, 3), 4, [0.5, 2.0], axis=0, values=((-4, 4),))
case("TopK", F(3, 9), [4], out=2, largest=0)
case("TopK", F(1, 400), [300], out=2)
case("TopK", F(6, 2), k=2, axis=0, out=2, opset=9)
text(
    "constants",
    """g (float[2,3] x) => (float[2,3] y) {
        s = Shape(x) c = ConstantOfShape<value = float[1] {2.0}>(s)
        zero = Constant<value_float=0.0>() three = Constant<value_float=3.0>() one = Constant<value_float=1.0>()
        r = Range(zero, three, one) m = Mul(c, r) y = Add(x, m) }""",
    kinds="ElementwiseBinary",
)
text(
    "fold-anything",
    "g (float[2] x) => (float[2] y) { m = Constant<value = float[2,2] {1,2,3,4}>() d = Det(m) y = Mul(x, d) }",
)


@graph("rank-7")
def _(m):
    x = m.op(
        "Transpose", m.op("Reshape", m.input("x", (4, 6, 6, 2)), [2, 2, 3, 2, 3, 2, 2]), perm=[5, 0, 3, 6, 1, 4, 2]
    )
    x = m.op("Mul", m.op("Softmax", x, axis=2), W(2, 1, 2, 1, 2, 1, 3))
    return m.op("Reshape", m.op("ReduceSum", m.op("Slice", x, [1], [3], [5]), [1, 4]), [4, -1])


@graph("microsoft-range")
def _(m):
    return m.op("Add", m.input("x", (3,), "int64"), m.op("com.microsoft.Range", 1, 7, 2))


@graph("Optional")
def _(m):
    x = m.input("x", (2, 3))
    wrapped = m.op("Optional", x)
    return m.op("Where", m.op("OptionalHasElement", wrapped), m.op("Neg", m.op("OptionalGetElement", wrapped)), x)
