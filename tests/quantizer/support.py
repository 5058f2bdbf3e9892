"""Small float models with the faults of real ones, and data to calibrate them on."""

from dataclasses import replace

import numpy as np

import armnnc
from armnnc.network import Trait
from armnnc.quantizer.plan import Choice
from armnnc.quantizer.recipe import Recipe
from tests.support.converting import Converted
from tools.onnx_maker import OnnxMaker

SHAPE = (1, 3, 12, 12)


class Net(OnnxMaker):
    """Seeded layers on channels-first tensors."""

    def __init__(self):
        super().__init__(opset=17)
        self.rng = np.random.default_rng(0)

    def normal(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def conv(self, x, given, made, size=1, *, rows=1.0, columns=1.0, bias=None, group=1, **attributes):
        """`rows` scales the weights of each output channel, and `columns` those of each input channel."""
        weights = self.normal(made, given // group, size, size) / np.sqrt(given // group * size**2)
        weights = np.float32(weights * np.reshape(rows, (-1, 1, 1, 1)) * np.reshape(columns, (1, -1, 1, 1)))
        bias = np.float32(0.1 * self.normal(made) * rows if bias is None else bias)
        return self.op("Conv", x, weights, bias, **{"pads": [size // 2] * 4, "group": group, **attributes})

    def relu(self, x, **name):
        return self.op("Relu", x, **name)


def classifier():
    """With a residual sum, a depthwise convolution, a gate, pooling and a dense layer."""
    m = Net()
    x = m.relu(m.conv(m.input("x", SHAPE), 3, 16, 3), out="first")
    y = m.op("Clip", m.conv(x, 16, 16, 3, group=16), 0.0, 6.0, out="clipped")
    x = m.relu(m.op("Add", x, m.conv(y, 16, 16, out="mixed")), out="sum")
    x = m.conv(m.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 16, 24, 3, out="wide")
    x = m.op("Mul", x, m.op("Sigmoid", x), out="gated")
    x = m.op("Flatten", m.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2]))
    return m.pack(m.op("Gemm", x, m.normal(10, 216) / 5, m.normal(10), transB=1, out="scores"))


def samples(count=24, shape=SHAPE, seed=1):
    return np.random.default_rng(seed).uniform(-1, 1, (count, *shape[1:])).astype(np.float32)


def on(folder, data=None, **options):
    """Verification options with these samples: an array, or arrays by name."""
    np.savez(folder / "data.npz", **(data if isinstance(data, dict) else {"x": samples() if data is None else data}))
    return armnnc.VerifyOptions(data=[folder / "data.npz"], **options)


def quantized(folder, model, data=None, **options):
    return Converted(folder, model, int8=True, verification=on(folder, data), **options)


# Every layer in 8 bits, with no Muls of the file's own; and the same with no factors at all.
ALL_PLAIN = Recipe(choose=lambda calibration: Choice(frozenset(calibration.candidates.layers)))
UNSCALED = replace(ALL_PLAIN, most_octaves=0)


def weighted(network):
    return [layer for layer in network.layers if Trait.WEIGHTED in layer.traits]


def in_8_bits(network):
    return [layer.output.data_type.is_quantized for layer in weighted(network)]


def least_snr(converted):
    return min(output.snr_db for output in converted.report.accuracy.outputs)


def snr(got, want):
    return 10 * np.log10(np.sum(np.square(want, dtype=float)) / np.sum(np.square(got - want, dtype=float)))


def snr_of_what_varies(got, want):
    """With the samples along the first axis."""
    return 10 * np.log10(np.var(want, 0, float, ddof=1).sum() * len(want) / np.sum(np.square(got - want, dtype=float)))
