"""Which layers stay in 8 bits, what the user is told of the others, and quantisation at run time."""

import numpy as np
import pytest
from onnx import TensorProto

from armnnc import network as nn
from armnnc.builder import pooling, products
from armnnc.builder.windows import Window
from armnnc.network.graph import Origin
from tests.passes.rewriting import S8, numbers, rewritten
from tests.passes.support import Sketch, after
from tests.support.converting import Converted
from tools.onnx_maker import OnnxMaker

TWO_STEPS = 2 / 127


def real_input(b, *shape):
    return b.dequantize(b.input(*shape, data_type=S8, quantization=nn.Quantization.per_tensor(0.1, 64)))


def stored(b, x, scale, zero=-128):
    return b.quantize(x, S8, nn.Quantization.per_tensor(scale, zero))


def weights(b, *shape):
    steps = np.random.default_rng(0).integers(-127, 128, shape)
    return b.dequantize(b.constant(steps, S8, nn.Quantization.per_tensor(0.002)))


def test_a_dense_layer_takes_its_relu_into_its_range():
    b = Sketch()
    y = b.relu(products.dense(b, real_input(b, 3, 8), weights(b, 4, 8), numbers(b, 4)))
    assert rewritten("quantization", b.giving(stored(b, y, 0.02)), TWO_STEPS) == "FullyConnected"


@pytest.mark.parametrize(
    ("scale", "expected"),
    [(1 / 256, "Sigmoid"), (1 / 400, "Sigmoid Quantize"), (1 / 900, "Dequantize Sigmoid Quantize")],
)
def test_a_sigmoid_stays_in_8_bits_unless_its_scale_is_much_finer_than_the_fixed_one(scale, expected):
    b = Sketch()
    assert rewritten("quantization", b.giving(stored(b, b.sigmoid(real_input(b, 200)), scale)), TWO_STEPS) == expected


@pytest.mark.parametrize(("scale", "expected"), [(1 / 255, "Sigmoid Mul"), (1 / 300, "Sigmoid Quantize Mul")])
def test_a_silu_is_two_layers_unless_its_sigmoid_saturates(scale, expected):
    b = Sketch()
    x = real_input(b, 200)
    y = b.mul(x, b.dequantize(stored(b, b.sigmoid(x), scale)))
    assert rewritten("quantization", b.giving(stored(b, y, 0.026, -117)), TWO_STEPS) == expected


def test_so_is_one_whose_sigmoid_has_a_short_range_that_it_never_leaves():
    b = Sketch()
    x = b.dequantize(b.input(200, data_type=nn.DataType.QAsymmS8, quantization=nn.Quantization.per_tensor(0.01)))
    y = b.mul(x, b.dequantize(stored(b, b.sigmoid(x), 1 / 326)))
    assert rewritten("quantization", b.giving(stored(b, y, 0.005, -72)), TWO_STEPS) == "Sigmoid Mul"


def test_a_hard_sigmoid_is_a_depthwise_convolution():
    b = Sketch()
    y = stored(b, b.hard_sigmoid(real_input(b, 1, 1, 1, 64), 1 / 6, 0.5), 1 / 255)
    assert rewritten("quantization", b.giving(y), TWO_STEPS) == "DepthwiseConvolution2d"


@pytest.mark.parametrize(("count_pads", "expected"), [(False, "Average"), (True, "Dequantize Average Quantize")])
def test_an_average_over_a_volume_stays_in_8_bits_unless_it_counts_its_padding(count_pads, expected):
    b, window = Sketch(), Window((1, 1, 1), ((1, 1),) * 3, (1, 1, 1))
    x = real_input(b, 1, 3, 4, 5, 2)
    y = pooling.pool(b, x, nn.PoolingAlgorithm.Average, (3, 3, 3), window, count_pads=count_pads)
    assert rewritten("quantization", b.giving(stored(b, y, 0.1, 64)), TWO_STEPS) == expected


def fallbacks(*steps):
    b = Sketch()
    x = real_input(b, 3, 8)
    for position, step in enumerate(steps):
        with b.lowering(Origin(f"node {position}")):
            x = step(b, x)
    return [note.text for note in after("quantization", b.giving(x)).notes]


def test_a_quantised_node_in_float_is_a_fallback():
    assert fallbacks(lambda b, x: b.elu(x), lambda b, x: stored(b, x, 0.1)) == [
        "node 0 is computed in float, between Dequantize and Quantize"
    ]
    assert fallbacks(lambda b, x: products.dense(b, x, weights(b, 4, 8))) == [
        "node 0 is computed in float, since no Quantize follows it"
    ]


def test_what_the_source_has_in_float_is_no_fallback():
    assert fallbacks(lambda b, x: b.elu(x), lambda b, x: b.sin(x), lambda b, x: stored(b, x, 0.1)) == []


@pytest.mark.parametrize(
    ("operator", "shapes", "options", "kinds"),
    [
        ("MatMulInteger", ((2, 3, 16), (16, 4), (4,)), {}, ["FullyConnected"]),
        ("ConvInteger", ((1, 4, 5, 5), (6, 4, 3, 3), ()), {"pads": [1] * 4}, ["Convolution2d"]),
    ],
)
def test_quantisation_at_run_time_is_dropped(operator, shapes, options, kinds, tmp_path):
    m, rng = OnnxMaker(), np.random.default_rng(0)
    steps, scale, zero = m.op("DynamicQuantizeLinear", m.input("x", shapes[0]), out=3)
    sums = m.op(operator, steps, rng.integers(0, 256, shapes[1]).astype("u1"), zero, np.uint8(128), **options)
    scales = m.op("Mul", scale, rng.uniform(0.01, 0.02, shapes[2]).astype("f4"))
    model = Converted(tmp_path, m.pack(m.op("Mul", m.op("Cast", sums, to=TensorProto.FLOAT), scales)))
    assert [kind for kind in model.kinds if kind not in ("Reshape", "Transpose")] == kinds
    assert model.report.verified
    assert "--int8" in model.notes("float_fallback")
