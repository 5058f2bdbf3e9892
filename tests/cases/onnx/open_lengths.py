"""Layers along an axis whose length depends on the data. The padding holds NaN, and each result is padded with -1."""

import numpy as np

from tests.cases.onnx.rows import graph
from tests.cases.onnx.selection import padded
from tests.cases.weights import W

STEPS = 12
KEPT = [1, 0, 1, 1, 0, 0, 1, 1, 0, 1, 0, 1]


def on_frames(name, build, rank=3, axis=2, opset=20):
    """`build` gets [1, 4, frames], of which 7 of 12 are real."""

    @graph(f"open-{name}", opset, values=(None, KEPT))
    def _(m):
        x, keep = m.input("x", (1, 4, STEPS)), m.input("keep", (STEPS,), "bool")
        frames = m.op("Compress", x, keep, axis=2)
        count = m.op("Shape", frames, start=2)
        # 1 for each real frame, and the root of a negative number beyond them.
        places = m.op("Cast", m.op("Range", 0, m.op("Squeeze", count), 1), to=1)
        poison = m.op(
            "Sqrt", m.op("Sign", m.op("Sub", m.op("Cast", m.op("ReduceSum", m.op("Cast", keep, to=7)), to=1), places))
        )
        result = build(m, m.op("Mul", frames, m.op("Div", poison, poison)))
        return result if axis is None else padded(m, result, 40, rank, axis)


def chain(m, x):
    """After the first convolution, the padding is finite and a product clears it."""
    x = m.op("Conv", x, W(4, 4, 3), W(4), pads=[2, 2], dilations=[2])
    x = m.op("ConvTranspose", m.op("LeakyRelu", x), W(4, 3, 4), W(3), pads=[1, 1], strides=[2])
    halved = m.op("Conv", m.op("Div", m.op("Tanh", x), 3.0), W(2, 3, 3), W(2), pads=[1, 1], strides=[2])
    return m.op("Conv", m.op("Log", m.op("Abs", halved)), W(2, 2, 2), pads=[0, 1])


def attention(m, x):
    rows = m.op("Transpose", x, perm=[0, 2, 1])
    query, key, value = (m.op("Reshape", m.op("MatMul", rows, W(4, 6)), [1, -1, 2, 3]) for _ in range(3))
    scores = m.op("MatMul", m.op("Transpose", query, perm=[0, 2, 1, 3]), m.op("Transpose", key, perm=[0, 2, 3, 1]))
    mixed = m.op("MatMul", m.op("Softmax", scores), m.op("Transpose", value, perm=[0, 2, 1, 3]))
    return m.op("LayerNormalization", m.op("Reshape", m.op("Transpose", mixed, perm=[0, 2, 1, 3]), [1, -1, 6]), W(6))


def standard_attention(m, x):
    rows = m.op("Transpose", x, perm=[0, 2, 1])
    return m.op("Attention", rows, m.op("Sin", rows), m.op("Cos", rows), q_num_heads=2, kv_num_heads=2, is_causal=1)


def recurrent(m, x):
    weights = W(2, 12, 4), W(2, 12, 3), W(2, 24)
    return m.op("LSTM", m.op("Transpose", x, perm=[2, 0, 1]), *weights, hidden_size=3, direction="bidirectional", out=3)


def halves(m, x):
    """The model works out in floats how long a strided convolution's result is."""
    halved = m.op("Conv", x, W(4, 4, 3), strides=[2], pads=[1, 1])
    length = m.op("Cast", m.op("Ceil", m.op("Div", m.op("Cast", m.op("Shape", x, start=2), to=1), 2.0)), to=7)
    return m.op("Add", halved, m.op("Slice", x, [0], length, [2]))


def single(operator, *inputs, **attributes):
    on_frames(operator, lambda m, x: m.op(operator, x, *inputs, **attributes))


on_frames("convolutions", chain)
on_frames("attention", attention, axis=1)
on_frames("Attention", standard_attention, axis=1, opset=23)
on_frames("LSTM", lambda m, x: recurrent(m, x)[0], rank=4, axis=0)
on_frames("LSTM", lambda m, x: recurrent(m, x)[1:], axis=None)
on_frames("Gemm", lambda m, x: m.op("Gemm", *[m.op("Squeeze", x, [0])] * 2, transB=1), axis=None)
on_frames("GlobalAveragePool", lambda m, x: [m.op(f"Global{kind}Pool", x) for kind in ("Average", "Max")], axis=None)
on_frames("GroupNormalization", lambda m, x: m.op("GroupNormalization", x, W(4), W(4), num_groups=2), opset=21)
on_frames("STFT", lambda m, x: m.op("STFT", m.op("Transpose", x, perm=[1, 2, 0]), 2, W(4), 4), rank=4, axis=1)
single("Conv", W(3, 4, 3), W(3), strides=[3], pads=[1, 2])
single("Conv", W(4, 1, 4), group=4, auto_pad="SAME_UPPER")
single("ConvTranspose", W(4, 1, 3), W(4), group=4, strides=[2], pads=[1, 1], output_padding=[1])
single("MaxPool", kernel_shape=[3], pads=[1, 1], strides=[2])
for counts_pads in (0, 1):
    single("AveragePool", kernel_shape=[3], pads=[1, 1], count_include_pad=counts_pads)
for side in ("UPPER", "LOWER"):
    single("Conv", W(2, 4, 3), auto_pad=f"SAME_{side}", strides=[2])
single("AveragePool", kernel_shape=[3], auto_pad="SAME_UPPER", strides=[2])
single("MaxPool", kernel_shape=[2], strides=[2], ceil_mode=1)
single("Slice", [-1], [-99], [2], [-2])
single("Slice", [1], [99], [2], [3])
single("Trilu", upper=0)
single("Resize", None, [1.0, 1.0, 1.5], mode="linear")
single("Pad", [0, 0, -1, 0, 0, -2])
on_frames("ArgMax", lambda m, x: m.op("ArgMax", m.op("Round", x), axis=2, select_last_index=1), axis=None)
on_frames("Split", lambda m, x: m.op("Split", x, axis=2, num_outputs=2, out=2)[1])
on_frames("Einsum", lambda m, x: m.op("Einsum", x, x, x, equation="bct,bdt,bds->bcs"))
on_frames("lengths", halves)
single("InstanceNormalization", W(4), W(4))
single("BatchNormalization", W(4), W(4), W(4), np.abs(W(4)))
single("LogSoftmax")
for axis, reverse in ((1, 1), (2, 0), (2, 1)):
    single("CumSum", axis, reverse=reverse)
for mode in ("nearest", "linear"):
    single("Resize", None, [1.0, 1.0, 3.0], mode=mode)
for mode in ("reflect", "edge"):
    single("Pad", [0, 1, 2, 0, 0, 3], mode=mode)


def at_points(m, x):
    points = m.op("Transpose", m.op("Tanh", m.op("Slice", x, [0], [2], [1])), perm=[0, 2, 1])
    return m.op("GridSample", m.op("Reshape", "x", [1, 2, 4, 6]), m.op("Unsqueeze", points, [1]))


def in_boxes(m, x):
    boxes = m.op("CumSum", m.op("Abs", m.op("Transpose", m.op("Squeeze", x, [0]))), 1)
    images = m.op("Cast", m.op("Greater", m.op("Gather", boxes, 0, axis=1), 1.0), to=7)
    return m.op("RoiAlign", m.op("Reshape", "x", [2, 1, 4, 6]), boxes, images, output_height=2)


on_frames("GridSample", at_points, rank=4, axis=3)
on_frames("RoiAlign", in_boxes, rank=4, axis=0)
