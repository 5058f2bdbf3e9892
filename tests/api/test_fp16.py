"""Whole conversions with --fp16."""

import numpy as np
import pytest

import armnnc
from armnnc.network import DataType, Trait
from tests.cases.onnx import CASES
from tests.cases.tflite.rows import W8, window
from tests.cases.weights import W
from tests.support.converting import Converted
from tests.support.sources import run_source
from tools.networks import resnet_like
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec, constant

FP16 = {"fp16": True, "verification": armnnc.VerifyOptions(ranges={"": (-1, 1)})}


def test_fp16_halves_the_file_and_keeps_the_bindings(tmp_path):
    content = resnet_like([(32, 1)], 8)
    full = Converted(tmp_path, content).file.stat().st_size
    model = Converted(tmp_path, content, **FP16)
    assert model.file.stat().st_size < 0.56 * 4 / 3 * full  # its 3x3 kernels get a fourth row, of zeros
    assert [binding.type for binding in model.report.inputs + model.report.outputs] == ["Float32"] * 2
    x = W(1, 3, 8, 8).clip(-1, 1)
    np.testing.assert_allclose(model(x)[0], next(iter(armnnc.run(model.file, {0: x}).values())), rtol=1e-2, atol=1e-2)


def test_fp16_keeps_in_float32_what_would_overflow(tmp_path):
    m = OnnxMaker()
    large = m.op("Mul", m.op("Mul", m.input("x", (9,)), 1000.0, out="small"), 1000.0, out="large")
    model = Converted(tmp_path, m.pack(m.op("Add", large, -3e38, out="masked"), large), **FP16)
    types = [layer.output.data_type.name for layer in model.network.layers if layer.kind == "ElementwiseBinary"]
    assert (types, "'large'" in model.notes("float_fallback")) == (["Float16", "Float32", "Float32"], True)


def test_fp16_verifies_a_model_with_an_integer_output(tmp_path):
    m = OnnxMaker()
    model = Converted(tmp_path, m.pack(m.op("ArgMax", m.op("MatMul", m.input("x", (2, 4)), W(4, 3)), axis=1)), **FP16)
    assert model.report.verified and model.report.accuracy


def test_fp16_takes_a_power_that_is_infinite(tmp_path):
    m = OnnxMaker()
    model = Converted(tmp_path, m.pack(m.op("Pow", m.op("Relu", m.input("x", (32,))), -1.5)), **FP16)
    assert model(np.r_[0, [4] * 31])[0][:2] == pytest.approx([np.inf, 0.125])


@pytest.mark.parametrize("name", ["onnx-GatherND-0", "onnx-Loop-0"])
def test_fp16_is_not_put_off_by_generated_inputs_out_of_range(name, tmp_path):
    (case,) = (case for case in CASES if case.name == name)
    assert Converted(tmp_path, case.make(), **FP16).report.verified


def test_fp16_leaves_16_bit_results_their_precision(tmp_path):
    m, x, weights = Maker(), Spec((1, 4, 4, 2), "int16", 2**-15), W8(3, 1, 1, 2, scale=0.004)
    zeros = constant(np.zeros(3, np.int64), scale=x.scale * weights.scale)
    m.output(m.op("CONV_2D", m.input(x), weights, zeros, **window()))
    assert "Float16" not in Converted(tmp_path, m.pack(), **FP16).report.summary.number_formats


def assert_near_the_source(model, *inputs, share=0.01):
    for got, want in zip(model(*inputs), run_source(model.source.read_bytes(), list(inputs)), strict=True):
        assert np.linalg.norm(got.ravel() - want.ravel()) <= share * np.linalg.norm(want)


def narrow_products(model):
    products = (layer for layer in model.network.layers if Trait.MULTIPLIES in layer.traits)
    return [layer.output.data_type is DataType.Float16 for layer in products]


def power(m, x):
    spectrum = m.op("MatMul", x, W(32, 32) / 8)
    return m.op("MatMul", m.op("Mul", spectrum, spectrum), abs(W(32, 8)) / 8)


MAGNIFIERS = {
    "log": lambda m, p: m.op("Log", m.op("Add", p, 1e-10)),
    "clipped log": lambda m, p: m.op("Log", m.op("Max", p, 1e-12)),
    "compression": lambda m, p: m.op("Log", m.op("Add", m.op("Mul", m.op("Mul", p, 3e3), 3e3), 1.0)),
    "root": lambda m, p: m.op("Mul", m.op("Pow", p, 0.3), 100.0),
    "ratio": lambda m, p: m.op("Div", p, m.op("ReduceSum", p, [1])),
    "norm": lambda m, p: m.op("LpNormalization", p),
}


@pytest.mark.parametrize("name", MAGNIFIERS)
def test_fp16_hears_quiet_sound_and_narrows_what_follows(name, tmp_path):
    m = OnnxMaker()
    features = MAGNIFIERS[name](m, power(m, m.input("x", (4, 32))))
    model = Converted(tmp_path, m.pack(m.op("MatMul", features, W(8, 8))), **FP16)
    assert narrow_products(model)[1:] == [False, True]
    for loudness in (1, 1e-3, 1e-4):
        assert_near_the_source(model, W(4, 32) * loudness)


def test_fp16_keeps_a_power_that_is_an_output(tmp_path):
    m = OnnxMaker()
    assert_near_the_source(Converted(tmp_path, m.pack(power(m, m.input("x", (4, 32)))), **FP16), W(4, 32) * 1e-3)


def test_fp16_takes_the_log_of_a_small_share_in_tflite(tmp_path):
    m = Maker()
    scores = m.op("FULLY_CONNECTED", m.input(Spec((1, 4))), np.eye(4, dtype="f4") * 15, W(4))
    m.output(m.op("LOG", m.op("SOFTMAX", scores, beta=1.0)))
    model = Converted(tmp_path, m.pack(), **FP16)
    assert narrow_products(model) == [True]
    assert_near_the_source(model, np.float32([[1, -1, 0, 0.5]]))


def test_fp16_narrows_a_network_before_its_normalisation(tmp_path):
    m = OnnxMaker()
    hidden = m.op("Relu", m.op("Gemm", m.input("x", (2, 16)), W(16, 16), W(16)))
    normal = m.op("LayerNormalization", m.op("MatMul", hidden, W(16, 16)), W(16), epsilon=1e-12)
    assert all(narrow_products(Converted(tmp_path, m.pack(m.op("LpNormalization", normal)), **FP16)))


def rotary(m, x, n):
    return m.op("Mul", x, m.op("Cos", m.op("MatMul", n, np.float32([0.6 ** np.arange(8)]))))


def running_mean(m, x, n):
    return m.op("Div", m.op("Add", m.op("Mul", x, n), x), m.op("Add", n, 1.0))


def distances(m, x, n):
    return m.op("Softmax", m.op("Add", x, m.op("Sub", n, m.op("Transpose", n))))


def rescaled_sum(m, x, n):
    return m.op("Div", m.op("MatMul", m.op("Mul", x, n), W(8, 8)), m.op("Add", m.op("Abs", n), 1.0))


@pytest.mark.parametrize("uses", [rotary, running_mean, distances, rescaled_sum])
def test_fp16_counts_beyond_its_own_integers(uses, tmp_path):
    m = OnnxMaker()
    x, n = m.op("MatMul", m.input("x", (8, 8)), W(8, 8)), m.op("Cast", m.input("n", (8, 1), "int64"), to=1)
    np.savez(tmp_path / "start.npz", x=W(8, 8), n=np.arange(8).reshape(8, 1))
    options = armnnc.VerifyOptions(data=[tmp_path / "start.npz"])
    model = Converted(tmp_path, m.pack(m.op("MatMul", uses(m, x, n), W(8, 8))), fp16=True, verification=options)
    assert narrow_products(model)[-1]
    for start in (2100, 400_000):
        assert_near_the_source(model, W(8, 8), start + np.arange(8).reshape(8, 1))


def test_fp16_takes_no_attention_mask_for_a_count(tmp_path):
    m = OnnxMaker()
    x, keep = m.input("x", (1, 8, 8)), m.op("Cast", m.input("keep", (1, 1, 8), "int64"), to=1)
    scores = m.op(
        "Add", m.op("MatMul", x, m.op("Transpose", x, perm=[0, 2, 1])), m.op("Mul", m.op("Sub", keep, 1.0), 1e9)
    )
    rows = m.op("Mul", m.op("MatMul", m.op("Softmax", scores), x), m.op("Transpose", keep, perm=[0, 2, 1]))
    assert all(narrow_products(Converted(tmp_path, m.pack(m.op("MatMul", rows, W(8, 8))), **FP16)))


def test_fp16_keeps_a_float_counter_counting(tmp_path):
    m = OnnxMaker()
    x, n = m.op("MatMul", m.input("x", (1, 8)), W(8, 8)), m.input("n", (1, 1))
    np.savez(tmp_path / "start.npz", x=W(1, 8), n=np.float32([[3]]))
    content = m.pack(m.op("MatMul", running_mean(m, x, n), W(8, 8)), m.op("Add", n, 1.0))
    model = Converted(tmp_path, content, fp16=True, verification=armnnc.VerifyOptions(data=[tmp_path / "start.npz"]))
    assert narrow_products(model) == [True, True]
    assert_near_the_source(model, W(1, 8), np.float32([[400_000]]))
    assert model(W(1, 8), 4096)[1] == 4097


@pytest.mark.parametrize("fill", [-65504, -1e4, None])
def test_a_float16_source_keeps_the_scores_of_rows_that_are_masked_whole(fill, tmp_path):
    m, hidden = OnnxMaker(), np.arange(6).reshape(6, 1) >= 4 * np.ones(6)
    x = m.op("Cast", m.input("x", (6, 6)), to=10)
    if fill:
        mask = m.op("Where", m.input("hidden", (6, 6), "bool"), np.float16(fill), np.float16(0))
    else:
        mask, hidden = m.input("mask", (6, 6), "float16"), np.float16(hidden * -1e4)
    shares = m.op("Softmax", m.op("Add", m.op("MatMul", x, W(6, 6).astype("f2")), mask))
    model = Converted(tmp_path, m.pack(m.op("Cast", m.op("MatMul", shares, x), to=1)))
    assert all(narrow_products(model))
    assert_near_the_source(model, W(6, 6) * 4, hidden)
