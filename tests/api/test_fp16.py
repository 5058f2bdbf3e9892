"""Whole conversions with --fp16."""

import numpy as np
import pytest

import armnnc
from tests.cases.onnx import CASES
from tests.cases.tflite.rows import W8, window
from tests.cases.weights import W
from tests.support.converting import Converted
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
    x = W(1, 3, 8, 8)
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
