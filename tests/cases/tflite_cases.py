"""TfLite operators, one row for each form that matters."""

import struct
from dataclasses import replace

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from tests.support.three_ways import Case
from tools.tflite_maker import Maker, Spec, constant

CASES = []
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
rng = np.random.default_rng(0)


def F(*shape):
    return Spec(shape)


def N(*shape, dtype="int32"):
    return Spec(shape, dtype)


def B(*shape):
    return Spec(shape, "bool")


def S8(*shape, scale=0.05, zero=-5):
    return Spec(shape, "int8", scale, zero)


def U8(*shape, scale=0.05, zero=120):
    return Spec(shape, "uint8", scale, zero)


def S16(*shape, scale=2**-12):
    return Spec(shape, "int16", scale, 0)


def W(*shape):
    return rng.normal(0, 0.5, shape).astype(np.float32)


def W8(*shape, scale=0.004, axis=0, dtype="int8", zero=0):
    return constant((rng.integers(-127, 128, shape) + zero).astype(dtype), scale=scale, axis=axis, zero=zero)


def bias(count, x, weights, dtype="int32"):
    return constant(
        rng.integers(-3000, 3000, count).astype(dtype), scale=np.float32(x.scale) * np.float32(weights.scale)
    )


def state(*shape, like=None):
    return replace(like or Spec(), shape=shape, variable=True)


def window(padding=SAME, stride=1, dilation=None, **more):
    dilations = {"dilation_h_factor": dilation, "dilation_w_factor": dilation} if dilation else {}
    return {"padding": padding, "stride_h": stride, "stride_w": stride, **dilations, **more}


def graph(name, **checks):
    """Adds the model that the decorated function builds; it returns the outputs."""

    def add(build):
        def make():
            maker = Maker()
            outputs = build(maker)
            maker.output(*(outputs if isinstance(outputs, list | tuple) else [outputs]))
            return maker.pack()

        if "kinds" in checks:
            checks["kinds"] = frozenset(checks["kinds"].split())
        CASES.append(
            Case(f"tflite-{name}-{sum(case.name.startswith(f'tflite-{name}-') for case in CASES)}", make, **checks)
        )
        return build

    return add


def case(operator, *inputs, **options):
    checks = {key: options.pop(key) for key in ("values", "noise", "steps", "kinds") if key in options}
    fed = [spec for spec in inputs if isinstance(spec, Spec) and spec.data is None and not spec.variable]
    graph(operator, **checks)(lambda maker: [*map(maker.input, fed)] and maker.op(operator, *inputs, **options))


# Elementwise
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
    case(name, S16(40), S16(40, scale=3e-4), out=S16(scale=2e-3), kinds="ElementwiseBinary")
case("ADD", F(), F())
case("ADD", N(4, dtype="int64"), N(4, dtype="int64"))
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

# Shapes and movement
for spec in (F, S8, N):
    case("RESHAPE", spec(2, 6), [3, -1], kinds="")
    case("TRANSPOSE", spec(2, 3, 4, 5), [0, 2, 3, 1])
    case("CONCATENATION", spec(2, 3), spec(2, 4), axis=-1)
    case("PACK", spec(2, 3), spec(2, 3), axis=1, values_count=2)
    case("UNPACK", spec(2, 3, 4), out=[spec(), spec(), spec()], axis=1, num=3)
    case("SPLIT", 1, spec(2, 6), out=[spec(), spec(), spec()], num_splits=3)
    case("SLICE", spec(3, 4, 5), [1, 0, 2], [2, -1, 2])
    case("STRIDED_SLICE", spec(4, 6), [3, -1], [0, 0], [-1, -2], end_mask=2)
    case("PAD", spec(1, 3, 3, 2), [[0, 0], [1, 2], [0, 1], [1, 0]])
    case("MIRROR_PAD", spec(1, 4, 4, 2), [[0, 0], [2, 1], [1, 3], [0, 0]], mode=0)
    case("TILE", spec(2, 3), [2, 3])
    case("REVERSE_V2", spec(2, 3, 4), [1])
    case("GATHER", spec(5, 3), N(2, 4), values=(None, (0, 4)))
    case("DEPTH_TO_SPACE", spec(1, 2, 3, 8), block_size=2)
    case("SPACE_TO_DEPTH", spec(1, 4, 6, 2), block_size=2)
    case("SPACE_TO_BATCH_ND", spec(2, 4, 5, 2), [2, 3], [[0, 2], [1, 0]])
    case("BATCH_TO_SPACE_ND", spec(12, 2, 2, 2), [2, 3], [[0, 1], [1, 0]])
case("RESHAPE", F(1, 6), new_shape=[2, 3])
case("RESHAPE", F(1, 1), np.zeros(0, np.int32))
case("RESHAPE", B(2, 3), [3, 2])
case("EXPAND_DIMS", F(1, 8, 2), -1)
case("SQUEEZE", F(1, 3, 1, 2), squeeze_dims=[-2])
case("SQUEEZE", F(1, 3, 1, 2))
case("TRANSPOSE", F(2, 3, 2, 3, 2), [4, 2, 0, 3, 1])
case("TRANSPOSE", B(2, 3), [1, 0])
case("CONCATENATION", U8(2, 3), U8(2, 4, scale=0.02, zero=3), axis=1, out=U8(scale=0.06))
case("CONCATENATION", F(2, 1, 2, 2, 3), F(1, 1, 2, 2, 3), axis=0)
case("PACK", F(), F(), values_count=2)
case("SPLIT_V", F(2, 7), [1, -1, 2], -1, out=[F(), F(), F()], num_splits=3)
case("SLICE", F(2, 3, 2, 3, 4), [1, 1, 0, 0, 1], [1, 2, 2, 2, 2])
case("STRIDED_SLICE", F(3, 4, 5), [1, 0, -2], [2, 0, 0], [1, 1, 1], shrink_axis_mask=5, ellipsis_mask=2)
case("STRIDED_SLICE", F(3, 4), [0, 1], [0, 3], [1, 1], new_axis_mask=1)
case("STRIDED_SLICE", F(6, 6), [1, 2], [3, 2], [1, 1], offset=True)
case("STRIDED_SLICE", F(2, 3, 2, 3, 4), [0, 2, 0, 0, 3], [2, 0, 2, 3, 0], [1, -1, 1, 2, -2], end_mask=2)
case("STRIDED_SLICE", F(5), [-1], [0], [1], shrink_axis_mask=1)
case("PAD", F(1, 2, 2, 2, 2), [[0, 0], [1, 0], [0, 1], [1, 1], [0, 2]])
case("PADV2", F(2, 3), [[1, 0], [0, 2]], 1.5)
case("PADV2", S8(2, 3), [[1, 0], [0, 2]], constant(np.int8(17), scale=0.05, zero=-5), steps=0)
case("MIRROR_PAD", F(3, 4), [[3, 1], [0, 4]], mode=1)
case("BROADCAST_TO", F(3, 1), [2, 3, 4])
case("FILL", [2, 3], F(), out=F())
case("SHAPE", F(2, 3), out=N(), out_type=2)
case("RANK", F(2, 3), out=N())
case("SPACE_TO_BATCH_ND", F(1, 6, 4), [3], [[0, 0]])
case("BATCH_TO_SPACE_ND", F(3, 2, 4), [3], [[0, 1]])
case("GATHER", F(2, 5, 3), [4, 0, 0], axis=1)
case("GATHER", F(2, 5, 3), N(dtype="int64"), axis=-1, values=(None, (0, 2)))
case("GATHER", F(2, 3, 5, 2), N(2, 4), axis=2, batch_dims=1, values=(None, (0, 4)))
case("GATHER_ND", F(3, 4, 2), N(5, 2), values=(None, (0, 2)))
case("GATHER_ND", S8(3, 4), [[2, 3], [0, 1]])
case("EMBEDDING_LOOKUP", N(4), W(6, 3), out=F(), values=((0, 5),))
case("EMBEDDING_LOOKUP", N(4), W8(6, 3), out=F(), values=((0, 5),))
case("SCATTER_ND", [[1], [3], [1]], F(3, 2), [5, 2], out=F())
case("DYNAMIC_UPDATE_SLICE", F(4, 5), F(2, 2), [1, 9])
case("ONE_HOT", N(2, 3), 4, 2.0, -1.0, out=F(), axis=1, values=((-1, 4),))
case("TOPK_V2", F(2, 9), 3, out=[F(), N()])
case("TOPK_V2", F(5), 4, out=[F(), N()], values=([1, -np.inf, 1, 7, -np.inf],))
case("TOPK_V2", U8(2, 9), 2, out=[U8(), N()])


@graph("RANGE", kinds="ElementwiseBinary")
def _(m):
    shape = m.op("BROADCAST_ARGS", [3, 1], [4], out=N())
    return m.op("ADD", m.input(F(3, 4)), m.op("RESHAPE", m.op("RANGE", 0.0, 6.0, 0.5), shape))


# Reductions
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

# Convolutions, dense layers, pooling, resizing
CHANNEL_SCALES = [0.001, 0.002, 0.003, 0.005]
for options in (window(), window(VALID, 2), window(SAME, 2), window(SAME, 1, 2, fused_activation_function=RELU)):
    case("CONV_2D", F(2, 7, 6, 3), W(4, 3, 2, 3), W(4), **options)
    case("DEPTHWISE_CONV_2D", F(1, 7, 6, 2), W(1, 3, 2, 4), W(4), depth_multiplier=2, **options)
    x, w = S8(1, 7, 6, 3), W8(4, 3, 3, 3, scale=CHANNEL_SCALES)
    case("CONV_2D", x, w, bias(4, x, w), out=S8(zero=-128), **options, kinds="Convolution2d")
    x, w = S8(1, 7, 6, 2), W8(1, 3, 3, 4, scale=CHANNEL_SCALES, axis=3)
    case(
        "DEPTHWISE_CONV_2D",
        x,
        w,
        bias(4, x, w),
        out=S8(zero=-128),
        depth_multiplier=2,
        **options,
        kinds="DepthwiseConvolution2d",
    )
x, w = U8(1, 5, 5, 3), W8(4, 3, 3, 3, dtype="uint8", zero=127)
case(
    "CONV_2D",
    x,
    w,
    bias(4, x, w),
    out=U8(scale=0.1),
    **window(fused_activation_function=RELU6),
    kinds="Convolution2d Activation",
)
x, w = S8(1, 5, 5, 4), W8(4, 3, 3, 2, scale=CHANNEL_SCALES)
case("CONV_2D", x, w, bias(4, x, w), **window(), kinds="Slice Convolution2d Concat")
x, w = S16(1, 5, 5, 3), W8(4, 3, 3, 3, scale=CHANNEL_SCALES)
case("CONV_2D", x, w, bias(4, x, w, "int64"), out=S16(scale=2**-10), **window(), steps=2)
case("CONV_2D", F(1, 5, 5, 4), W(6, 3, 3, 2), W(6), **window(VALID))
case("CONV_2D", F(1, 5, 5, 2), F(3, 2, 2, 2), F(3), **window())
case("CONV_2D", F(1, 5, 5, 2), W8(4, 3, 3, 2, scale=CHANNEL_SCALES), W(4), **window(), noise=0.03)
SOLID = {"stride_d": 1, **window(SAME, 2)}
case("CONV_3D", F(1, 4, 5, 5, 2), W(2, 3, 3, 2, 3), W(3), **SOLID, fused_activation_function=RELU)
case("CONV_3D", F(1, 5, 5, 5, 2), W(2, 2, 2, 2, 3), **window(VALID, 1, 2), stride_d=1, dilation_d_factor=2)
case("CONV_3D_TRANSPOSE", [1, 3, 6, 6, 3], W(2, 3, 3, 3, 2), F(1, 3, 3, 3, 2), out=F(), **SOLID)
for size, kernel, options in (
    (8, 3, window(SAME, 2)),
    (7, 3, window(SAME, 2)),
    (9, 3, window(VALID, 2)),
    (10, 3, window(VALID, 2)),
    (12, 2, window(SAME, 3)),
):
    case("TRANSPOSE_CONV", [1, size, size, 3], W(3, kernel, kernel, 2), F(1, 4, 4, 2), W(3), out=F(), **options)
x, w = S8(1, 4, 4, 2), W8(4, 3, 3, 2, scale=CHANNEL_SCALES)
case("TRANSPOSE_CONV", [1, 8, 8, 4], w, x, bias(4, x, w), out=S8(), **window(SAME, 2), kinds="TransposeConvolution2d")
case(
    "Convolution2DTransposeBias",
    F(1, 4, 4, 2),
    W(3, 2, 2, 2),
    W(3),
    out=F(1, 8, 8, 3),
    custom=struct.pack("<3i", 1, 2, 2),
)
case("FULLY_CONNECTED", F(2, 3, 4), W(5, 12), W(5), fused_activation_function=RELU)
case("FULLY_CONNECTED", F(1, 20, 8), W(2, 8), None, keep_num_dims=True)
case("FULLY_CONNECTED", F(2, 4), F(3, 4), F(3))
case("FULLY_CONNECTED", F(2, 40), W8(4, 40), W(4), noise=0.03, asymmetric_quantize_inputs=True)
case(
    "FULLY_CONNECTED",
    F(2, 64),
    Spec((4, 64), "int4", CHANNEL_SCALES, data=rng.integers(0, 256, 128).astype(np.uint8)),
    W(4),
    noise=0.03,
)
for x, w, kinds in (
    (S8(3, 9), W8(4, 9), "FullyConnected"),
    (S8(3, 9), W8(4, 9, scale=CHANNEL_SCALES), "Convolution2d"),
    (U8(3, 9), W8(4, 9, dtype="uint8", zero=127), "FullyConnected"),
):
    case("FULLY_CONNECTED", x, w, bias(4, x, w), kinds=kinds)
case("FULLY_CONNECTED", S16(3, 9), W8(4, 9), None, out=S16(scale=2**-10), kinds="FullyConnected")
case("BATCH_MATMUL", F(2, 3, 4), F(2, 4, 5))
case("BATCH_MATMUL", F(2, 1, 4, 3), F(3, 5, 4), adj_x=True, adj_y=True)
case("BATCH_MATMUL", F(2, 3, 4), W(4, 5), kinds="FullyConnected")
case("BATCH_MATMUL", F(2, 2, 2, 3, 4), F(2, 1, 2, 4, 2))
case("BATCH_MATMUL", S8(2, 3, 4), S8(2, 4, 5), out=S8(scale=0.5), kinds="BatchMatMul")
for options in (window(SAME, 2), window(VALID, 1), window(SAME, 3, fused_activation_function=RELU6)):
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
        case(name, F(1, 7, 6, 2), filter_height=3, filter_width=2, **options)
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        case(name, S8(1, 7, 6, 2), filter_height=3, filter_width=2, **options)
case("AVERAGE_POOL_2D", F(1, 2, 2, 2), filter_height=5, filter_width=5, **window())
for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
    for flags in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
        case(name, F(1, 4, 14, 2), [7, 23], **flags, kinds="Resize")
        case(name, F(1, 8, 5, 2), [4, 1], **flags)
        case(name, U8(1, 3, 3, 2), [9, 9], **flags, kinds="Resize")
    case(name, S8(1, 3, 3, 2), [6, 6], half_pixel_centers=True, kinds="Resize")
case("RESIZE_NEAREST_NEIGHBOR", F(1, 4, 5, 2), [7, 9], align_corners=True, half_pixel_centers=True)


@graph("dilated-by-blocks", kinds="Convolution2d")
def _(m):
    x = m.op("SPACE_TO_BATCH_ND", m.input(F(1, 7, 7, 2)), [2, 2], [[2, 3], [2, 3]])
    x = m.op("BATCH_TO_SPACE_ND", m.op("CONV_2D", x, W(3, 3, 3, 2), W(3), **window(VALID)), [2, 2], [[0, 1], [0, 1]])
    return m.op("ADD", x, W(3))


@graph("dilated-by-blocks", kinds="DepthwiseConvolution2d")
def _(m):
    x, w = m.input(S8(1, 6, 6, 4)), W8(1, 3, 3, 4, scale=CHANNEL_SCALES, axis=3)
    x = m.op("SPACE_TO_BATCH_ND", x, [2, 2], [[2, 2], [2, 2]])
    x = m.op("DEPTHWISE_CONV_2D", x, w, bias(4, x, w), depth_multiplier=1, **window(VALID))
    return m.op("BATCH_TO_SPACE_ND", x, [2, 2], [[0, 0], [0, 0]])


@graph("mirror-then-convolution")
def _(m):
    x = m.op("MIRROR_PAD", m.input(F(1, 4, 4, 2)), [[0, 0], [1, 1], [1, 1], [0, 0]])
    return m.op("CONV_2D", x, W(2, 3, 3, 2), W(2), **window(VALID))


@graph("pad-then-pool")
def _(m):
    x = m.op("PAD", m.input(F(1, 4, 4, 2)), [[0, 0], [0, 4], [3, 0], [0, 0]])
    return m.op("AVERAGE_POOL_2D", x, filter_height=2, filter_width=2, **window(VALID, 2))


@graph("DENSIFY", kinds="Convolution2d")
def _(m):
    dense = [schema.DimensionMetadataT(denseSize=size) for size in (2, 1, 1)]
    vectors = schema.Int32VectorT([0, 1, 3]), schema.Uint8VectorT([1, 0, 1])
    compressed = schema.DimensionMetadataT(1, 0, 1, vectors[0], 3, vectors[1])
    sparsity = schema.SparsityParametersT(
        [0, 1, 2, 3, 4], [3], [*dense, compressed, schema.DimensionMetadataT(denseSize=2)]
    )
    weights = m.op("DENSIFY", Spec((2, 1, 1, 4), "float16", data=W(6).astype(np.float16), sparsity=sparsity))
    return m.op("CONV_2D", m.input(F(1, 3, 3, 4)), m.op("DEQUANTIZE", weights, out=F()), W(2), **window())


# State
def lstm_inputs(x, *, cifg=False, peephole=False, projection=0, norm=False, weights=W):
    batch, units = 2, 4
    width, gates = projection or units, [not cifg, True, True, True]
    matrices = [weights(units, size) if present else None for size in (x.shape[-1], width) for present in gates]
    peepholes = [weights(units) if peephole and present else None for present in gates[:3]]
    biases = [W(units) if present else None for present in gates]
    projections = [weights(width, units), W(width)] if projection else [None, None]
    norms = [W(units) if present and norm else None for present in gates]
    return [x, *matrices, *peepholes, *biases, *projections, state(batch, width), state(batch, units), *norms]


for form in ({}, {"cifg": True, "peephole": True}, {"projection": 3, "peephole": True}, {"norm": True}):
    case(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        *lstm_inputs(F(2, 3, 5), **form),
        fused_activation_function=TANH,
        cell_clip=0.8,
        proj_clip=0.5,
    )
    case("LSTM", *lstm_inputs(F(2, 5), **form), fused_activation_function=TANH)
case("UNIDIRECTIONAL_SEQUENCE_LSTM", *lstm_inputs(F(3, 2, 5)), fused_activation_function=RELU, time_major=True)
case("UNIDIRECTIONAL_SEQUENCE_LSTM", *lstm_inputs(F(2, 3, 5), weights=W8), fused_activation_function=TANH, noise=0.05)
x, hidden = S8(2, 6, 5, scale=0.02), S8(scale=1 / 128, zero=0)
matrices = [W8(4, size) for size in (5, 4) for _ in range(4)]
case(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    *[x, *matrices, None, None, None, *(bias(4, x, w) for w in matrices[:4]), None, None],
    *[state(2, 4, like=hidden), state(2, 4, like=S16(scale=2**-11)), None, None, None, None],
    out=hidden,
    intermediates=[*(Spec((0,), "float32") for _ in range(4)), replace(hidden, shape=(0,))],
    fused_activation_function=TANH,
    steps=2,
)
case(
    "LSTM",
    F(2, 3),
    F(2, 4),
    W(16, 7),
    W(16),
    F(2, 4),
    out=[F(), F(), F(), F()],
    kernel_type=1,
    fused_activation_function=TANH,
)
case("RNN", F(2, 3), W(4, 3), W(4, 4), W(4), state(2, 4), fused_activation_function=RELU)
case("UNIDIRECTIONAL_SEQUENCE_RNN", F(2, 5, 3), W(4, 3), W(4, 4), W(4), state(2, 4), fused_activation_function=TANH)
case("SVDF", F(2, 3), W(6, 3), W(6, 4), W(3), state(2, 24), rank=2, fused_activation_function=RELU)
case(
    "SVDF",
    *[S8(1, 8), W8(16, 8), constant(rng.integers(-32000, 32000, (16, 4)).astype(np.int16), scale=0.003)],
    *[constant(rng.integers(-(2**31), 2**31, 16).astype(np.int32), scale=6e-7), state(1, 64, like=S16(scale=2e-4))],
    out=S8(scale=11, zero=0),
    rank=1,
    fused_activation_function=RELU,
)


@graph("resource-variable")
def accumulator(m):
    def handle(subgraph):
        return subgraph.op("VAR_HANDLE", out=Spec((), "resource"), shared_name="total")

    index, start = m.subgraph()
    start.op("ASSIGN_VARIABLE", handle(start), [1.0, 2.0, 3.0], out=[])
    m.op("CALL_ONCE", out=[], init_subgraph_index=index)
    total = handle(m)
    result = m.op("ADD", m.input(F(3)), m.op("READ_VARIABLE", total, out=F(3)))
    m.op("ASSIGN_VARIABLE", total, result, out=[])
    return result


# Control flow
def branch(m, operator):
    index, body = m.subgraph()
    body.output(body.op(operator, body.input(F(2, 3)), out=F(2, 3)))
    return index


for condition in (B(1), [False]):

    @graph("IF")
    def _(m, condition=condition):
        given = m.input(condition) if isinstance(condition, Spec) else condition
        branches = {"then_subgraph_index": branch(m, "TANH"), "else_subgraph_index": branch(m, "EXP")}
        return m.op("IF", given, m.input(F(2, 3)), out=F(2, 3), **branches)


@graph("WHILE")
def _(m):
    test_index, test = m.subgraph()
    test.output(test.op("LESS", test.input(N()), 3, out=B()))
    test.input(F(4))
    body_index, body = m.subgraph()
    body.output(body.op("ADD", body.input(N()), 1), body.op("SIN", body.input(F(4)), out=F(4)))
    return m.op(
        "WHILE", 0, m.input(F(4)), out=[N(), F(4)], cond_subgraph_index=test_index, body_subgraph_index=body_index
    )[1]


@graph("STABLEHLO_COMPOSITE")
def _(m):
    return m.op(
        "STABLEHLO_COMPOSITE",
        m.input(F(2, 3)),
        out=F(2, 3),
        name="my.tanh",
        composite_attributes=list(flexbuffers.Dumps({})),
        decomposition_subgraph_index=branch(m, "TANH"),
    )


def detection_options(**changes):
    counts = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2}
    scales = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    return bytes(flexbuffers.Dumps(counts | scales | {"nms_score_threshold": 0.01, "nms_iou_threshold": 0.4} | changes))


ANCHORS = np.array([[y, x, 0.5, 0.5] for y in (0.2, 0.5, 0.8) for x in (0.3, 0.7)], np.float32)
for classes, changes in ((3, {}), (2, {}), (3, {"use_regular_nms": True, "detections_per_class": 2})):
    outputs = [F(), F(), F(), F()]
    case(
        "TFLite_Detection_PostProcess",
        F(1, 6, 4),
        F(1, 6, classes),
        ANCHORS,
        out=outputs,
        custom=detection_options(**changes),
        values=(None, (0, 1)),
    )

# Inputs that reach no output must still be feedable.
for used, unused in ((F, N), (N, F), (S8, B), (B, U8)):

    @graph("unused-input")
    def _(m, used=used, unused=unused):
        m.input(unused(2, 2))
        return m.op("RESHAPE", m.input(used(2, 3)), [6])


# Sound graphs that CpuAcc gets wrong unless they are steered round.
for shape, axis in (((1, 9, 2), 2), ((4, 3), 1), ((2, 3, 4, 5), 1)):

    @graph("device-concat")
    def _(m, shape=shape, axis=axis):
        x = m.input(F(*shape))
        return m.op("CONCATENATION", m.op("SUB", x, W(*shape)), m.op("TANH", x), axis=axis)


for axes in ([1, 2], [0, 2]):

    @graph("device-mean", values=(np.arange(288) % 6 * 40 * (np.arange(288) < 48) - 128,))
    def _(m, axes=axes):
        return m.op("MEAN", m.input(S8(2, 6, 6, 4, zero=-128)), axes, out=S8(scale=0.008, zero=-128))
