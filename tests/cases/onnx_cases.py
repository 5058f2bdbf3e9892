"""ONNX operators, one row for each form that matters."""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from tests.support.three_ways import Case
from tools.onnx_maker import OnnxMaker

CASES = []
rng = np.random.default_rng(0)
u8, i8, i32, f32 = np.uint8, np.int8, np.int32, np.float32


class Input(NamedTuple):
    shape: tuple
    dtype: str


def typed(dtype):
    return lambda *shape: Input(shape, dtype)


F, H, N, L, B, U8, S8 = map(typed, ["float32", "float16", "int32", "int64", "bool", "uint8", "int8"])


def W(*shape):
    return rng.normal(0, 0.5, shape).astype(f32)


def W8(*shape):
    return rng.integers(-127, 128, shape).astype(i8)


def add(name, make, **checks):
    if "kinds" in checks:
        checks["kinds"] = frozenset(checks["kinds"].split())
    CASES.append(Case(f"onnx-{name}-{sum(case.name.startswith(f'onnx-{name}-') for case in CASES)}", make, **checks))


def graph(name, opset=20, **checks):
    def decorate(build):
        def make():
            maker = OnnxMaker(opset)
            outputs = build(maker)
            return maker.pack(*(outputs if isinstance(outputs, list) else [outputs]))

        add(name, make, **checks)

    return decorate


def case(operator, *inputs, opset=20, **attributes):
    checks = {key: attributes.pop(key) for key in ("values", "noise", "steps", "kinds") if key in attributes}

    @graph(operator.rpartition(".")[2], opset, **checks)
    def _(m):
        names = [m.input(f"x{at}", *given) if isinstance(given, Input) else given for at, given in enumerate(inputs)]
        return m.op(operator, *names, **attributes)


def text(name, body, opset=20, **checks):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    add(name, lambda: onnx.parser.parse_model(header + body).SerializeToString(), **checks)


# Elementwise
POSITIVE, UNIT = ((0.1, 4),), ((-0.99, 0.99),)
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
    case(name, L(2, 5), L(5), values=(None, (1, 4)))
    case(name, U8(30), U8(30), values=(None, (1, 255)), steps=0)
case("Add", H(2, 3), H(3), kinds="ElementwiseBinary")
case("Sum", F(3), F(2, 3), F(1))
case("Mean", F(3), F(3), F(3))
case("Pow", F(9), F(9), values=POSITIVE)
case("Pow", F(9), 2.0)
case("Pow", F(9), -3)
case("Pow", N(9), N(9), values=((1, 9), (0, 4)))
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

# Shapes and movement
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
case("ScatterElements", F(3, 4), [[1, 3], [0, -1]], F(2, 2), axis=1)
case("Scatter", F(3, 3), [[1, 0, 2]], F(1, 3), opset=10)
case("OneHot", L(2, 3), 4, [0.5, 2.0], axis=0, values=((-4, 4),))
case("TopK", F(3, 9), [4], out=2, largest=0)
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


# Reductions and normalisation
for name in ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]:
    case(f"Reduce{name}", F(2, 3, 4), [0, -1], keepdims=0, values=POSITIVE)
    case(f"Reduce{name}", F(2, 3), opset=11, values=POSITIVE)
case("ReduceSum", F(2, 3), noop_with_empty_axes=1)
case("ReduceSum", L(2, 3), [1])
case("ReduceMax", B(5, 2), [1])
case("ArgMax", F(2, 5, 3), axis=1)
case("ArgMin", N(4, 30), axis=-1, keepdims=0, select_last_index=1)
case("CumSum", L(2, 9), 1)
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

# Products, convolutions, pooling, resizing
for left, right in (
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 1, 2, 3), (4, 3, 2)),
    ((2, 2, 2, 2, 3), (2, 1, 3, 2)),
):
    case("MatMul", F(*left), F(*right))
case("MatMul", F(1, 20, 8), W(8, 2), kinds="FullyConnected")
case("MatMul", W(4, 3), F(2, 3, 5))
case("MatMul", N(2, 3), N(3, 2))
case("Gemm", F(3, 2), W(4, 3), W(4), transA=1, transB=1, alpha=0.5, beta=2.0)
case("Gemm", F(2, 3), F(3, 4), F(2, 1))
for equation, shapes in {
    "bij,bjk->bik": [(2, 3, 4), (2, 4, 2)],
    "...ii->...i": [(2, 3, 3)],
    "ij->": [(2, 3)],
    "i,j": [(2,), (3,)],
    "bhqd,bkhd,k->bq": [(2, 2, 3, 4), (2, 5, 2, 4), (5,)],
    "...j,...j": [(2, 1, 3), (1, 4, 3)],
}.items():
    case("Einsum", *(F(*shape) for shape in shapes), equation=equation)
case("Conv", F(1, 3, 7, 6), W(4, 3, 3, 2), W(4), pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2])
case("Conv", F(1, 2, 6, 6), W(2, 2, 2, 2), auto_pad="SAME_LOWER")
case("Conv", F(1, 2, 6, 6), W(2, 2, 3, 3), auto_pad="SAME_UPPER", strides=[2, 2])
case("Conv", F(1, 4, 5, 5), W(6, 2, 3, 3), W(6), group=2, kinds="Transpose Slice Convolution2d Concat")
case("Conv", F(1, 4, 5, 5), W(8, 1, 3, 3), group=4, kinds="Transpose DepthwiseConvolution2d")
case("Conv", F(2, 3, 9), W(4, 3, 3), W(4), pads=[2, 0], dilations=[2])
case("Conv", F(1, 4, 4, 4, 4), W(2, 2, 2, 2, 2), W(2), group=2, pads=[1, 0, 0, 0, 1, 0])
case("Conv", H(1, 2, 4, 4), W(3, 2, 3, 3).astype(np.float16), kinds="Transpose Convolution2d")
case("ConvTranspose", F(1, 2, 3, 3), W(2, 3, 3, 3), W(3), strides=[2, 2], pads=[1, 0, 1, 0], output_padding=[1, 1])
case("ConvTranspose", F(1, 2, 3, 3), W(2, 3, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")
case("ConvTranspose", F(1, 2, 3, 3), W(2, 3, 3, 3), strides=[2, 2], output_shape=[6, 7])
case("ConvTranspose", F(1, 4, 3, 3), W(4, 2, 2, 2), group=2, dilations=[2, 1])
case("ConvTranspose", F(1, 3, 3, 3), W(3, 1, 4, 4), group=3, strides=[2, 2], pads=[1, 1, 1, 1])
case("ConvTranspose", F(1, 2, 5), W(2, 3, 4), strides=[3], dilations=[2])
case("ConvTranspose", F(1, 2, 2, 2, 2), W(2, 1, 2, 2, 2), strides=[2, 1, 2])
for name in ("MaxPool", "AveragePool", "LpPool"):
    case(name, F(1, 2, 7, 6), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1])
    case(name, F(1, 2, 6, 6), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    case(name, F(1, 2, 9), kernel_shape=[3], dilations=[2])
    case(name, F(1, 2, 4, 4, 4), kernel_shape=[2, 2, 2], auto_pad="SAME_UPPER")
case("AveragePool", F(1, 2, 5, 5), kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1)
case(
    "AveragePool",
    F(1, 2, 6, 6),
    kernel_shape=[3, 3],
    strides=[2, 2],
    pads=[1, 1, 1, 1],
    count_include_pad=1,
    ceil_mode=1,
)
case("MaxPool", U8(1, 2, 4, 4), kernel_shape=[2, 2], steps=0)
for name in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
    case(name, F(2, 3, 4, 5))
for transformation in ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric"):
    for mode in ("linear", "cubic"):
        case(
            "Resize", F(1, 2, 4, 6), None, None, [1, 2, 7, 4], mode=mode, coordinate_transformation_mode=transformation
        )
    for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
        case(
            "Resize",
            F(1, 1, 8, 14),
            None,
            None,
            [1, 1, 4, 23],
            nearest_mode=rounding,
            coordinate_transformation_mode=transformation,
        )
case("Resize", F(1, 2, 3, 3), None, [1.0, 1.0, 2.0, 2.0], mode="linear", kinds="Transpose Resize")
case("Resize", F(1, 2, 3, 3), None, [1.0, 1.0, 2.0, 2.0], kinds="Transpose Resize")
case("Resize", F(1, 2, 5), None, [1.0, 1.0, 1.7], mode="linear")
case("Resize", F(1, 1, 9, 9), None, [0.4, 0.6], mode="linear", antialias=1, axes=[2, 3])
case("Resize", F(1, 1, 4, 6), None, None, [5, 5], axes=[2, 3], keep_aspect_ratio_policy="not_larger")
case(
    "Resize",
    F(1, 1, 4, 4),
    [0, 0, 0.2, 0.4, 1, 1, 1.3, 0.9],
    None,
    [1, 1, 5, 3],
    mode="linear",
    coordinate_transformation_mode="tf_crop_and_resize",
    extrapolation_value=9.0,
)
case("Resize", F(1, 1, 5, 5), [1.0, 1.0, 0.6, 1.5], opset=10)
case("Upsample", F(1, 1, 2, 2), [1.0, 1.0, 2.0, 3.0], mode="linear", opset=9)
case("Upsample", F(1, 1, 2, 2), scales=[1.0, 1.0, 2.0, 3.0], opset=7)

for padding in ("zeros", "border", "reflection"):
    case("GridSample", F(2, 3, 4, 5), F(2, 6, 3, 2), padding_mode=padding, values=(None, (-2, 2)))
    case("GridSample", F(1, 2, 4, 5), F(1, 6, 3, 2), padding_mode=padding, mode="nearest", align_corners=1)
case("GridSample", F(1, 2, 3, 3, 4), F(1, 2, 2, 2, 3), values=(None, (-1.2, 1.2)))
case("DFT", F(2, 6, 3, 1), axis=1, onesided=1, opset=17)
case("DFT", F(2, 3, 6, 2), 8, inverse=1)
case("STFT", F(2, 40, 1), 6, W(16))

# Recurrent layers and attention
for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
    outputs, rows = 2 + (name == "LSTM"), 4 * gates
    case(name, F(3, 2, 5), W(1, rows, 5), W(1, rows, 4), hidden_size=4, out=outputs)
    case(
        name,
        F(3, 2, 5),
        W(2, rows, 5),
        W(2, rows, 4),
        W(2, 2 * rows),
        N(2),
        F(2, 2, 4),
        hidden_size=4,
        direction="bidirectional",
        out=outputs,
        values=(None, [3, 2]),
    )
    case(name, F(3, 1, 5), W(1, rows, 5), W(1, rows, 4), hidden_size=4, direction="reverse", clip=0.7, out=outputs)
case("GRU", F(3, 2, 5), W(1, 12, 5), W(1, 12, 4), W(1, 24), hidden_size=4, linear_before_reset=1)
case(
    "LSTM", F(3, 2, 5), W(1, 16, 5), W(1, 16, 4), W(1, 32), None, F(1, 2, 4), F(1, 2, 4), W(1, 12), hidden_size=4, out=3
)
case(
    "LSTM",
    F(3, 2, 5),
    W(1, 16, 5),
    W(1, 16, 4),
    hidden_size=4,
    input_forget=1,
    activations=["HardSigmoid", "Relu", "Softsign"],
    activation_alpha=[0.3],
    activation_beta=[0.4],
)
case("Attention", F(1, 4, 3, 8), F(1, 2, 5, 8), F(1, 2, 5, 8), F(3, 5), opset=23)
case("Attention", F(1, 4, 8), F(1, 4, 8), F(1, 4, 8), q_num_heads=2, kv_num_heads=2, is_causal=1, opset=23)
case("RotaryEmbedding", F(1, 2, 3, 4), W(9, 2), W(9, 2), L(1, 3), opset=23, values=(None, (0, 8)))
for fill in (-np.inf, float(np.finfo(f32).min)):

    @graph("masked-softmax", values=(None, [1, 1, 0, 0, 0, 0]))
    def _(m, fill=fill):
        scores, mask = m.input("scores", (2, 3)), m.op("Cast", m.input("mask", (2, 3), "int64"), to=TensorProto.BOOL)
        weights = m.op("Softmax", m.op("Add", scores, m.op("Where", mask, 0.0, fill)))
        return m.op("Where", m.op("IsNaN", weights), 0.0, weights)


# Control flow and functions
BRANCHES = "then_branch = a () => (float[3] p) { p = Tanh(x) }, else_branch = b () => (float[3] q) { q = Exp(x) }"
text("If", f"g (float[3] x, bool c) => (float[3] y) {{ y = If<{BRANCHES}>(c) }}")
text(
    "If",
    f"g (float[3] x) => (float[3] y) {{ c = Constant<value = bool {{0}}>() y = If<{BRANCHES}>(c) }}",
    kinds="ElementwiseUnary",
)
text(
    "Loop",
    """g (float[2] x) => (float[2] y, float[3,2] all) {
        n = Constant<value_int=3>() t = Constant<value = bool {1}>()
        y, all = Loop<body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w, float[2] s) {
            d = Identity(c) f = Cast<to=1>(i) u = Mul(v, x) w = Add(u, f) s = Neg(w) }>(n, t, x) }""",
)
text(
    "Scan",
    """g (float[2] start, float[2,3] x) => (float[2] y, float[2,3] all) {
        y, all = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[1],
            body = b (float[2] v, float[2] e) => (float[2] w, float[2] s) { w = Add(v, e) s = Tanh(w) }>(start, x) }""",
)
text(
    "local-function",
    """g (float[4] x) => (float[4] y) { y = local.Twice<slope=0.3>(x) }
    <domain: "local", opset_import: ["" : 20]>
    Twice <slope> (a) => (c) { b = LeakyRelu<alpha: float = @slope>(a) c = Add(b, b) }""",
)
text(
    "sequences",
    """g (float[3,2] x) => (float[2,2] y, int64 n) {
        one = Constant<value_int=1>() parts = SplitToSequence<keepdims=0>(x) second = SequenceAt(parts, one)
        empty = SequenceEmpty() a = SequenceInsert(empty, second)
        first = SequenceConstruct(second) b = SequenceInsert(a, second)
        n = SequenceLength(first) y = ConcatFromSequence<axis=1, new_axis=1>(b) }""",
)

# Quantisation
SCALES = np.array([0.001, 0.002, 0.003, 0.005], f32)
case("QuantizeLinear", F(30), 0.03, u8(100), kinds="Quantize")
case("QuantizeLinear", F(2, 4), SCALES * 9, np.array([0, 1, 2, 3], i8))
case("com.microsoft.QuantizeLinear", F(30), 0.03, i8(3))
case("DequantizeLinear", S8(30), 0.03, i8(4), kinds="Dequantize")
case("DequantizeLinear", U8(4, 2), SCALES, np.array([9, 1, 2, 3], u8), axis=0)
case("DequantizeLinear", S8(2, 4), W(2, 2), block_size=2, opset=21)
case("com.microsoft.DequantizeLinear", U8(30), 0.03, u8(4))
X, Y, Z = (0.05, u8(120)), (0.04, u8(130)), (0.1, u8(125))
case(
    "QLinearConv",
    U8(1, 2, 5, 5),
    *X,
    W8(4, 2, 3, 3),
    SCALES,
    np.zeros(4, i8),
    *Z,
    i32([900, -500, 0, 7]),
    pads=[1, 1, 1, 1],
    kinds="Transpose Convolution2d",
)
case("QLinearConv", U8(1, 4, 5), *X, W8(4, 1, 3), 0.004, i8(0), *Z, group=4, kinds="Transpose DepthwiseConvolution2d")
case("QLinearMatMul", U8(2, 3, 5), *X, W8(5, 4), SCALES, np.zeros(4, i8), *Z, kinds="Convolution2d")
case("QLinearMatMul", U8(2, 3, 5), *X, U8(2, 5, 4), *Y, 0.5, u8(128), kinds="BatchMatMul")
case(
    "com.microsoft.QGemm",
    U8(2, 5),
    *X,
    W8(4, 5),
    0.004,
    i8(0),
    i32([9, 99, 999, -999]),
    *Z,
    transB=1,
    kinds="FullyConnected",
)
case("com.microsoft.QLinearConv", U8(1, 2, 3, 3), *X, W8(4, 2, 1, 1), 0.004, i8(0), *Z)
for name in ("Add", "Mul"):
    case(f"com.microsoft.QLinear{name}", U8(2, 9), *X, U8(9), *Y, *Z, kinds="ElementwiseBinary")
case("com.microsoft.QLinearConcat", *Z, U8(2, 3), *X, U8(2, 2), *Y, axis=1, kinds="Quantize Concat")
case("com.microsoft.QLinearWhere", B(9), U8(9), *X, U8(9), *Y, *Z)
case("com.microsoft.QLinearSigmoid", U8(30), *X, 1 / 255, u8(0))
case("com.microsoft.QLinearLeakyRelu", U8(30), *X, *Y, alpha=0.2, kinds="Activation")
graph("QLinearSoftmax")(
    lambda m: m.op("com.microsoft.QLinearSoftmax", m.input("x", (2, 9), "uint8"), *X, 1 / 256, u8(0), axis=-1, opset=13)
)
case("com.microsoft.QLinearGlobalAveragePool", U8(1, 3, 4, 4), *X, *Y, kinds="Mean")
case("com.microsoft.QLinearAveragePool", U8(1, 3, 4, 4), *X, *Y, kernel_shape=[2, 2], kinds="Transpose Pooling2d")
case("DynamicQuantizeLinear", F(3, 9), out=3)
case("MatMulInteger", U8(2, 5), W8(5, 3), u8(120), i8(0))
case("ConvInteger", U8(1, 2, 4, 4), W8(3, 2, 2, 2).view(u8), u8(120), u8(128), pads=[1, 0, 0, 1])

for scales in (f32([0.004, 0.005]), np.abs(W(2, 16)) / 99):
    zeros = np.zeros(scales.shape, i8)
    inputs = F(3, 2, 5), W8(2, 5, 16), W8(2, 4, 16), W(2, 32), None, None, None, None, scales, zeros, scales, zeros
    case("com.microsoft.DynamicQuantizeLSTM", *inputs, hidden_size=4, direction="bidirectional", noise=0.03)
case("Resize", U8(1, 2, 3, 3), None, [1.0, 1.0, 2.0, 2.0], mode="linear")


@graph("masked-softmax-in-float16", values=(None, [1, 1, 0, 0, 0, 0]))
def _(m):
    zero, mask = np.float16(0), m.op("Cast", m.input("mask", (2, 3), "int64"), to=TensorProto.BOOL)
    m.graph.input.insert(0, onnx.helper.make_tensor_value_info("scores", TensorProto.FLOAT16, (2, 3)))
    weights = m.op("Softmax", m.op("Add", "scores", m.op("Where", mask, zero, np.float16(-np.inf))))
    return m.op("Where", m.op("IsNaN", weights), zero, weights)


def requantized(m, x, scale, zero):
    return m.op("DequantizeLinear", m.op("QuantizeLinear", x, scale, zero), scale, zero)


@graph(
    "qdq-block",
    kinds="Quantize Transpose Convolution2d Pooling2d ElementwiseBinary FullyConnected Dequantize",
    noise=0.05,
)
def _(m):
    x = requantized(m, m.input("x", (1, 4, 4, 4)), 0.025, i8(0))
    y = m.op("Conv", x, m.op("DequantizeLinear", W8(4, 4, 3, 3), SCALES, axis=0), W(4), pads=[1, 1, 1, 1])
    y = m.op("BatchNormalization", y, f32([1, -2, 0.5, 1]), W(4), W(4), f32([1, 2, 3, 4]))
    y = requantized(m, m.op("Add", x, requantized(m, m.op("Relu", y), 0.03, i8(-128))), 0.05, i8(-60))
    y = requantized(
        m, m.op("Flatten", requantized(m, m.op("MaxPool", y, kernel_shape=[4, 4]), 0.05, i8(-60))), 0.05, i8(-60)
    )
    y = m.op("Add", m.op("MatMul", y, requantized(m, W(4, 3), 0.01, i8(0))), W(3))
    return requantized(m, y, 0.1, i8(0))


@graph("qdq-16-bit", opset=21)
def _(m):
    return m.op("Relu", requantized(m, m.input("x", (9,)), 1e-4, np.uint16(30000)))


@graph("int4-weights", opset=21, kinds="FullyConnected")
def _(m):
    m.graph.initializer.append(
        TensorProto(name="w", dims=[4, 2], data_type=TensorProto.INT4, raw_data=bytes([0x1F, 0x87, 0x30, 0xA5]))
    )
    return m.op("MatMul", m.input("x", (2, 4)), m.op("DequantizeLinear", "w", np.abs(W(2, 2)), axis=0, block_size=2))


@graph("dynamic-quantisation", noise=0.02)
def _(m):
    stored, scale, zero = m.op("DynamicQuantizeLinear", m.input("x", (3, 16)), out=3)
    product = m.op("Cast", m.op("MatMulInteger", stored, W8(16, 4), zero, i8(0)), to=TensorProto.FLOAT)
    return m.op("Mul", product, m.op("Mul", scale, 0.01))


@graph("sparse-constant")
def _(m):
    sparse = onnx.helper.make_sparse_tensor(
        numpy_helper.from_array(f32([2, 3]), "s"), numpy_helper.from_array(np.array([1, 4])), [2, 3]
    )
    return m.op("Add", m.input("x", (2, 3)), m.op("Constant", sparse_value=sparse))
