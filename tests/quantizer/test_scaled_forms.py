"""The forms that put scales of the file's own around 8-bit layers."""

import numpy as np
import onnxruntime
import pytest

import armnnc
from tests.quantizer.support import SHAPE, UNSCALED, Net, in_8_bits, least_snr, on, quantized, samples, snr, weighted
from tests.quantizer.test_accuracy import change_constant
from tests.support.oracle import runner

SIZES = np.float32(np.geomspace(1, 0.02, 16))
TOKENS = (1, 12, 32)


def between_convolutions(function):
    """The channels differ fiftyfold, and all count alike."""
    m = Net()
    x = function(m, m.conv(m.input("x", SHAPE), 3, 16, 3, rows=8 * SIZES, out="inner"))
    return m.pack(m.conv(x, 16, 16, 3, columns=1 / SIZES, out="y")), samples()


def silu():
    return between_convolutions(lambda m, x: m.op("Mul", x, m.op("Sigmoid", x)))


def hard_swish():
    return between_convolutions(lambda m, x: m.op("HardSwish", x))


def normalized(m, x):
    return m.op("LayerNormalization", x, np.ones(32, np.float32), out="y")


def uneven_rows():
    """The rows differ a thousandfold and the channels thirtyfold, and a norm makes all count alike."""
    m, channels = Net(), np.float32(np.geomspace(1, 30, 32))
    x = m.op("MatMul", m.input("x", TOKENS), m.normal(32, 32) / channels[:, None], out="inner")
    data = samples(shape=TOKENS) * channels * np.float32(np.geomspace(1, 1000, 12))[:, None]
    return m.pack(normalized(m, x)), data


def uneven_table():
    m = Net()
    table = m.normal(3000, 32) * np.float32(np.geomspace(1, 1000, 3000))[:, None]
    x = m.op("Gather", table, m.input("x", (1, 12), "int64"), out="inner")
    return m.pack(m.op("MatMul", normalized(m, x), m.normal(32, 512))), m.rng.integers(3000, size=(24, 12))


FORMS = {
    silu: ["Convolution2d", "ElementwiseBinary", "Activation", "ElementwiseBinary", "Convolution2d"],
    hard_swish: ["Convolution2d", "Dequantize", "ElementwiseBinary", "Activation", "ElementwiseBinary", "Quantize"],
    uneven_rows: ["Activation", "Reduce", "Activation", "ElementwiseBinary", "Quantize", "Convolution2d"],
    uneven_table: ["Gather", "Dequantize", "Gather", "ElementwiseBinary"],
}


@pytest.fixture(scope="module", params=FORMS, ids=lambda make: make.__name__)
def form(request, tmp_path_factory):
    model, data = request.param()
    return request.param, quantized(tmp_path_factory.mktemp("form"), model, data), data


def test_the_search_picks_it_and_it_saves_the_answer(form, tmp_path):
    make, file, _ = form
    kinds = " ".join(kind for kind in file.kinds if kind != "Reshape")
    assert " ".join(FORMS[make]) in kinds and all(in_8_bits(file.network)) and file.report.verified
    assert least_snr(file) > least_snr(quantized(tmp_path, *make(), min_snr=-10, recipe=UNSCALED)) + 10


@pytest.mark.parametrize("backend", ["CpuAcc", "GpuAcc"])
def test_each_layer_of_it_is_right_on_the_real_back_ends(form, tmp_path, backend):
    _, file, data = form
    options = on(tmp_path, data[:1], runner=runner(backend))
    report = armnnc.verify(file.source, file.file, backend=backend, verification=options)
    assert report.verified and report.accuracy.outputs[0].snr_db > least_snr(file) - 4


def test_the_judge_sees_a_wrong_weight_in_it(form, tmp_path):
    make, file, data = form
    network = armnnc.load(file.file)
    if make is not uneven_table:
        change_constant(weighted(network)[0], 1, lambda weights: weights[[1, 0, *range(2, len(weights))]])
    else:
        change_constant(next(each for each in network.layers if each.kind == "Gather"), 0, lambda table: table // 2)
    armnnc.save(network, tmp_path / "wrong.armnn")
    with pytest.raises(armnnc.VerificationError) as raised:
        armnnc.verify(file.source, tmp_path / "wrong.armnn", verification=on(tmp_path, data), min_snr=-50)
    assert raised.value.report.first_divergence == "inner"


def test_rows_far_from_those_of_calibration_keep_their_accuracy(tmp_path):
    model, data = uneven_rows()
    file, x = quantized(tmp_path, model, data), data[:1] * 1000
    x[0, 0] = 0
    (want,) = onnxruntime.InferenceSession(file.source).run(None, {"x": x})
    assert snr(armnnc.run(file.file, {"x": x})["y"], want) > 28
