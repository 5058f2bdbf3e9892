"""What inspect says of memory, number formats and weights."""

import hashlib
import json

import numpy as np
import pytest

import armnnc
from tests.support.command import TFLITE, TFLITE_INT8, command, relu_model, saved
from tools.onnx_maker import OnnxMaker


def test_the_peak_follows_the_tensors_lifetimes(tmp_path):
    """While `wide` is squashed, both of those are held, and so are x for the sum and the early output."""
    m = OnnxMaker()
    x = m.input("x", (1, 10))
    early = m.op("Tanh", x)
    wide = m.op("Sigmoid", m.op("MatMul", early, np.ones((10, 100), "f4")))
    source = saved(tmp_path, m.pack(early, m.op("Sub", m.op("MatMul", wide, np.ones((100, 10), "f4")), x)))
    armnnc.convert(source, tmp_path / "m.armnn", verify=False)
    for file in (source, tmp_path / "m.armnn"):
        found = json.loads(command("inspect", file, "--json").stdout)
        assert found["peak_activation_bytes"] == 4 * (10 + 10 + 100 + 100)
        assert found["number_formats"] == {
            "Float32": {"layers": 5, "multiply_accumulates": 2000, "weight_bytes": 8000, "activation_bytes": 4 * 240}
        }
    text = command("inspect", file).stdout.decode()
    assert ("peak activation bytes: 880" in text, "resident on CpuAcc" in text) == (True, True)


@pytest.mark.parametrize(
    ("operator", "weights", "attributes", "expected"),
    [
        ("Conv", (6, 4, 3, 3), {}, 6 * 3 * 3 * 4 * 9),
        ("Conv", (4, 1, 3, 3), {"group": 4}, 4 * 3 * 3 * 9),
        ("ConvTranspose", (4, 6, 3, 3), {}, 4 * 5 * 5 * 6 * 9),
        ("MatMul", (5, 7), {}, 4 * 5 * 5 * 7),
    ],
)
def test_multiply_accumulates(operator, weights, attributes, expected, tmp_path):
    m = OnnxMaker()
    y = m.op(operator, m.input("x", (1, 4, 5, 5)), np.ones(weights, "f4"), **attributes)
    assert armnnc.inspect(saved(tmp_path, m.pack(y)))["multiply_accumulates"] == expected


def test_totals_by_number_format(tmp_path):
    armnnc.convert(TFLITE_INT8, tmp_path / "m.armnn", verify=False)
    for file in (TFLITE_INT8, tmp_path / "m.armnn"):
        formats = armnnc.inspect(file)["number_formats"]
        assert (formats["QAsymmS8"]["multiply_accumulates"], "Float32" in formats) == (3312, False)
        assert sum(each["weight_bytes"] for each in formats.values()) == armnnc.inspect(file)["weight_bytes"]


def test_the_digest_is_that_of_a_layers_weights_and_bias(tmp_path):
    armnnc.convert(TFLITE, file := tmp_path / "m.armnn", verify=False)
    _, weights, bias = armnnc.load(file).layers[0].inputs
    digest = hashlib.sha256(weights.data.tobytes() + bias.data.tobytes()).hexdigest()
    for model in (TFLITE, file):
        layers = armnnc.inspect(model)["layers"]
        assert (layers[0]["weights_sha256"], layers[-1]["weights_sha256"]) == (digest, None)


def test_memory_is_unknown_until_the_shapes_are(tmp_path):
    source = saved(tmp_path, relu_model(shape=(1, "width")))
    assert "peak activation bytes: unknown" in command("inspect", source).stdout.decode()
    assert armnnc.inspect(source, dims={"width": 5})["peak_activation_bytes"] == 40


def test_the_resident_memory_counts_the_copies_that_each_reader_of_weights_makes(tmp_path):
    def estimate(readers):
        m, weights = OnnxMaker(), np.random.default_rng(0).random((1000, 1000), "f4")
        x, shared = m.input("x", (2, 1000)), m.constant(weights)
        for _ in range(readers):
            x = m.op("MatMul", x, shared)
        armnnc.convert(source := saved(tmp_path, m.pack(x)), tmp_path / "m.armnn", verify=False)
        assert armnnc.inspect(source)["resident_bytes"] is None
        return round(armnnc.inspect(tmp_path / "m.armnn")["resident_bytes"] / 1e6)

    assert (estimate(1), estimate(3)) == (5 + 4 * 4, 5 + 8 * 4)
    assert "about 37 MB resident on CpuAcc" in command("inspect", tmp_path / "m.armnn").stdout.decode()
