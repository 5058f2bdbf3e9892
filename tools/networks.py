"""Networks of the usual families, with random weights, at any size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec, constant


class _Weights:
    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)

    def __call__(self, *shape: int, fan_in: float = 200) -> np.ndarray:
        """Uniform, with the variance that keeps a signal's size through a ReLU."""
        return (self._rng.random(shape, np.float32) - np.float32(0.5)) * np.float32((24 / fan_in) ** 0.5)


def mobilenet_like(size: int, widths: Sequence[int], *, quantized: bool) -> bytes:
    """Depthwise and pointwise pairs; the image halves wherever the width grows."""
    m, weights = Maker(), _Weights()

    def tensor(name: str, scale: float = 6 / 255, zero: int = -128, shape: tuple[int, ...] = ()) -> Spec:
        return Spec(shape, "int8", scale, zero, name=name) if quantized else Spec(shape, name=name)

    def layer(operator: str, x: Spec, matrix: np.ndarray, axis: int, out: Spec, **options: Any) -> Spec:
        bias = np.abs(weights(matrix.shape[axis]))
        if not quantized:
            return m.op(operator, x, matrix, bias, out=out, **options)
        peaks = np.abs(matrix).max(tuple(other for other in range(matrix.ndim) if other != axis), keepdims=True)
        scales = peaks.ravel() / 127
        stored = constant(np.rint(matrix / peaks * 127).astype(np.int8), scale=scales, axis=axis)
        steps = scales * np.float32(x.scale)
        return m.op(
            operator, x, stored, constant(np.rint(bias / steps).astype(np.int32), scale=steps), out=out, **options
        )

    def window(stride: int) -> dict[str, int]:
        return {"padding": 0, "stride_h": stride, "stride_w": stride, "fused_activation_function": 3}

    x, channels = m.input(tensor("image", 1 / 128, 0, (1, size, size, 3))), widths[0]
    x = layer("CONV_2D", x, weights(channels, 3, 3, 3, fan_in=9), 0, tensor("stem"), **window(2))
    for index, width in enumerate(widths):
        stride = 1 + (width > channels)
        x = layer(
            "DEPTHWISE_CONV_2D",
            x,
            weights(1, 3, 3, channels, fan_in=9),
            3,
            tensor(f"depthwise{index}"),
            depth_multiplier=1,
            **window(stride),
        )
        x = layer(
            "CONV_2D", x, weights(width, 1, 1, channels, fan_in=channels), 0, tensor(f"pointwise{index}"), **window(1)
        )
        channels = width
    x = m.op("MEAN", m.op("HARD_SWISH", x, out=tensor("swish")), [1, 2], out=tensor("pooled"), keep_dims=True)
    x = layer(
        "CONV_2D",
        x,
        weights(10, 1, 1, channels, fan_in=channels),
        0,
        tensor("logits", 0.1, 0),
        padding=0,
        stride_h=1,
        stride_w=1,
    )
    m.output(
        m.op("SOFTMAX", m.op("RESHAPE", x, [1, 10], out=tensor("row", 0.1, 0)), out=tensor("scores", 1 / 256), beta=1.0)
    )
    return m.pack(infer_shapes=True)


def convolution_stack(layers: int, channels: int, size: int) -> bytes:
    """Float TfLite: 36 * channels^2 bytes of weights a layer."""
    m, weights = Maker(), _Weights()
    x = m.input(Spec((1, size, size, channels), name="image"))
    for index in range(layers):
        kernel = weights(channels, 3, 3, channels, fan_in=9 * channels)
        out = Spec((1, size, size, channels), name="output" if index == layers - 1 else None)
        x = m.op(
            "CONV_2D",
            x,
            kernel,
            weights(channels),
            out=out,
            padding=0,
            stride_h=1,
            stride_w=1,
            fused_activation_function=1,
        )
    m.output(x)
    return m.pack()


def resnet_like(stages: Sequence[tuple[int, int]], size: int) -> bytes:
    """ONNX, with batch normalisation unfolded. Each stage is a width and a number of residual blocks."""
    m, weights = OnnxMaker(), _Weights()

    def convolved(x: str, given: int, width: int, stride: int = 1) -> str:
        x = m.op("Conv", x, weights(width, given, 3, 3, fan_in=18 * given), pads=[1] * 4, strides=[stride] * 2)
        return m.op("BatchNormalization", x, 1 + weights(width), weights(width), weights(width), 1 + weights(width))

    x, channels = m.input("image", (1, 3, size, size)), 3
    for width, blocks in stages:
        x, channels = m.op("Relu", convolved(x, channels, width, 2)), width
        for _ in range(blocks):
            x = m.op("Relu", m.op("Add", x, convolved(m.op("Relu", convolved(x, width, width)), width, width)))
    pooled = m.op("Flatten", m.op("GlobalAveragePool", x))
    return m.pack(m.op("Add", m.op("MatMul", pooled, weights(channels, 10)), weights(10)))


def vit_like(blocks: int, width: int, size: int) -> bytes:
    """ONNX, with 16-pixel patches and heads of 64."""
    m, weights, tokens = OnnxMaker(), _Weights(), (size // 16) ** 2

    def dense(x: str, given: int, units: int) -> str:
        return m.op("Add", m.op("MatMul", x, weights(given, units, fan_in=2 * given)), weights(units))

    def normalized(x: str) -> str:
        return m.op("LayerNormalization", x, 1 + weights(width), weights(width))

    def heads(x: str, order: list[int]) -> str:
        return m.op("Transpose", m.op("Reshape", dense(x, width, width), [1, tokens, -1, 64]), perm=order)

    patches = m.op(
        "Conv", m.input("image", (1, 3, size, size)), weights(width, 3, 16, 16, fan_in=768), strides=[16, 16]
    )
    x = m.op("Transpose", m.op("Reshape", patches, [1, width, tokens]), perm=[0, 2, 1])
    for _ in range(blocks):
        y = normalized(x)
        attention = m.op("Softmax", m.op("Mul", m.op("MatMul", heads(y, [0, 2, 1, 3]), heads(y, [0, 2, 3, 1])), 0.125))
        mixed = m.op("Transpose", m.op("MatMul", attention, heads(y, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = m.op("Add", x, dense(m.op("Reshape", mixed, [1, tokens, width]), width, width))
        x = m.op("Add", x, dense(m.op("Gelu", dense(normalized(x), width, 4 * width)), 4 * width, width))
    return m.pack(dense(m.op("Gather", normalized(x), 0, axis=1), width, 1000))


def convnext_like(blocks: int, width: int, size: int) -> bytes:
    """ONNX, with LayerNorm and GELU spelled out as older exporters write them."""
    m, weights = OnnxMaker(opset=17), _Weights()

    def dense(x: str, given: int, units: int) -> str:
        return m.op("Add", m.op("MatMul", x, weights(given, units, fan_in=2 * given)), weights(units))

    def normalized(x: str) -> str:
        centred = m.op("Sub", x, m.op("ReduceMean", x, axes=[-1]))
        deviation = m.op("Sqrt", m.op("Add", m.op("ReduceMean", m.op("Pow", centred, 2.0), axes=[-1]), 1e-6))
        return m.op("Add", m.op("Mul", m.op("Div", centred, deviation), 1 + weights(width)), weights(width))

    def gelu(x: str) -> str:
        return m.op("Mul", m.op("Mul", x, m.op("Add", m.op("Erf", m.op("Div", x, 2**0.5)), 1.0)), 0.5)

    x = m.op("Conv", m.input("image", (1, 3, size, size)), weights(width, 3, 4, 4, fan_in=48), strides=[4, 4])
    for _ in range(blocks):
        y = m.op("Conv", x, weights(width, 1, 7, 7, fan_in=98), group=width, pads=[3] * 4)
        y = dense(gelu(dense(normalized(m.op("Transpose", y, perm=[0, 2, 3, 1])), width, 4 * width)), 4 * width, width)
        x = m.op("Add", x, m.op("Transpose", y, perm=[0, 3, 1, 2]))
    return m.pack(dense(m.op("Flatten", m.op("GlobalAveragePool", x)), width, 10))


def shufflenet_like(units: int, width: int, size: int) -> bytes:
    """ONNX, with a segmentation head: a transposed convolution and an ArgMax for each pixel."""
    m, weights, half = OnnxMaker(), _Weights(), width // 2

    def pointwise(x: str) -> str:
        return m.op("Relu", m.op("Conv", x, weights(half, half, 1, 1, fan_in=half), weights(half)))

    x = m.op("Conv", m.input("image", (1, 3, size, size)), weights(width, 3, 2, 2, fan_in=12), strides=[2, 2])
    for _ in range(units):
        kept, y = m.op("Split", x, [half, half], axis=1, out=2)
        y = pointwise(m.op("Conv", pointwise(y), weights(half, 1, 3, 3, fan_in=18), group=half, pads=[1] * 4))
        groups = m.op("Reshape", m.op("Concat", kept, y, axis=1), [1, 2, half, size // 2, size // 2])
        x = m.op("Reshape", m.op("Transpose", groups, perm=[0, 2, 1, 3, 4]), [1, width, size // 2, size // 2])
    scores = m.op("ConvTranspose", x, weights(width, 21, 2, 2, fan_in=width), strides=[2, 2])
    return m.pack(m.op("ArgMax", scores, axis=1, keepdims=0))


def bidirectional_lstm(steps: int, units: int) -> bytes:
    """ONNX, on 40 features a step."""
    m, weights = OnnxMaker(), _Weights()
    parameters = weights(2, 4 * units, 40), weights(2, 4 * units, units), weights(2, 8 * units)
    x = m.input("features", (steps, 1, 40))
    return m.pack(m.op("LSTM", x, *parameters, hidden_size=units, direction="bidirectional"))


def stacked_lstm(steps: int, units: int, layers: int) -> bytes:
    """ONNX, on 40 features a step, as PyTorch exports it."""
    m, weights = OnnxMaker(), _Weights()
    x = m.input("features", (steps, 1, 40))
    for given in [40] + [units] * (layers - 1):
        parameters = weights(1, 4 * units, given), weights(1, 4 * units, units), weights(1, 8 * units)
        x = m.op("Squeeze", m.op("LSTM", x, *parameters, hidden_size=units), [1])
    return m.pack(x)


def lstm_as_a_loop(steps: int, units: int) -> bytes:
    """ONNX, with the layers that Keras 3 writes for a step: each copies the whole output to put its own row in."""
    m, weights = OnnxMaker(), _Weights()
    x = m.input("features", (steps, 1, 16))
    from_input, from_hidden, bias = (m.op("Identity", weights(*shape, 4 * units)) for shape in ([16], [units], []))
    hidden = cell = np.zeros((1, units), np.float32)
    outputs = np.zeros((steps, 1, units), np.float32)
    for time in range(steps):
        products = m.op("MatMul", m.op("Gather", x, time), from_input), m.op("MatMul", hidden, from_hidden)
        totals = m.op("Add", m.op("Add", *products), bias)
        admit, forget, candidate, output = m.op("Split", totals, out=4, axis=1, num_outputs=4)
        admitted = m.op("Mul", m.op("Sigmoid", admit), m.op("Tanh", candidate))
        cell = m.op("Add", m.op("Mul", m.op("Sigmoid", forget), cell), admitted)
        hidden = m.op("Mul", m.op("Sigmoid", output), m.op("Tanh", cell))
        before, after = m.op("Slice", outputs, [0], [time]), m.op("Slice", outputs, [time + 1], [steps])
        outputs = m.op("Concat", before, m.op("Unsqueeze", hidden, [0]), after, axis=0)
    return m.pack(outputs)


def suppression(boxes: int, most: int) -> bytes:
    """ONNX: a detector's last step, for one class."""
    m = OnnxMaker()
    given = m.input("boxes", (1, boxes, 4)), m.input("scores", (1, 1, boxes))
    return m.pack(m.op("NonMaxSuppression", *given, [most], np.float32([0.5]), np.float32([0.25])))


def dense_with_int8_weights(layers: int, width: int) -> bytes:
    """ONNX, in float32 on 16 rows, with a scale for each channel of its weights."""
    m, rng = OnnxMaker(), np.random.default_rng(0)
    x = m.input("rows", (16, width))
    for _ in range(layers):
        scales = rng.uniform(1, 2, width) / (127 * width**0.5)
        stored = rng.integers(-127, 128, (width, width), np.int8)
        x = m.op("Relu", m.op("MatMul", x, m.op("DequantizeLinear", stored, scales.astype(np.float32), axis=1)))
    return m.pack(x)


def detector_like(size: int) -> bytes:
    """ONNX, like YOLOv8n's backbone: few weights, and many large activations."""
    m, weights = OnnxMaker(), _Weights()

    def convolved(x: str, given: int, width: int, kernel: int = 3, stride: int = 1) -> str:
        filters = weights(width, given, kernel, kernel, fan_in=given * kernel**2)
        y = m.op("Conv", x, filters, weights(width), pads=[kernel // 2] * 4, strides=[stride] * 2)
        return m.op("Mul", y, m.op("Sigmoid", y))

    x, channels = convolved(m.input("image", (1, 3, size, size)), 3, 16, stride=2), 16
    for width in (32, 64, 128, 256):
        x, channels, half = convolved(x, channels, width, stride=2), width, width // 2
        parts = m.op("Split", convolved(x, width, width, 1), out=2, axis=1, num_outputs=2)
        for _ in range(3):
            parts.append(m.op("Add", parts[-1], convolved(convolved(parts[-1], half, half), half, half)))
        x = convolved(m.op("Concat", *parts, axis=1), half * len(parts), width, 1)
    return m.pack(x)
