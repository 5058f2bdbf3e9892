"""What LiteRT's present schema has, and the tflite package hides or lacks."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import armnnc
from tests.cases.tflite.rows import W8, F
from tools.tflite_maker import Maker, Spec

WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)


def dense(weights=WEIGHTS, **options):
    m = Maker()
    m.output(m.op("FULLY_CONNECTED", m.input(F(1, 4)), weights, None, **options))
    return m


def convert(m, folder):
    (folder / "model.tflite").write_bytes(m.pack())
    report = armnnc.convert(folder / "model.tflite", folder / "model.armnn")
    (result,) = armnnc.run(armnnc.load(folder / "model.armnn"), {0: np.ones((1, 4), np.float32)}).values()
    return report, result


@pytest.mark.parametrize("field", ["deprecatedBuiltinCode", "builtinCode"])
def test_an_operator_code_may_be_in_either_field(field, tmp_path):
    m = dense()
    setattr(m.raw_model.operatorCodes[0], field, 0)
    assert convert(m, tmp_path)[1].tolist() == [[6, 22, 38]]


def with_external_weights(folder, name="weights.bin", length=48, packing=""):
    (folder / "weights.bin").write_bytes(bytes(16) + WEIGHTS.tobytes())
    m = dense(Spec((3, 4)))
    m.raw.tensors[1].externalBuffer = 7
    m.raw_model.externalBufferGroups = [schema.ExternalBufferGroupT(name)]
    m.raw_model.externalBuffers = [schema.ExternalBufferT(7, 0, 16, length, packing)]
    return m


def test_weights_in_a_file_beside_the_model_are_read_and_verified(tmp_path):
    report, result = convert(with_external_weights(tmp_path), tmp_path)
    assert report.verified
    assert result.tolist() == [[6, 22, 38]]


def test_the_file_of_weights_is_not_overwritten(tmp_path):
    (tmp_path / "model.tflite").write_bytes(with_external_weights(tmp_path).pack())
    with pytest.raises(armnnc.OutputError):
        armnnc.convert(tmp_path / "model.tflite", tmp_path / "weights.bin")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "other.bin"}, "'other.bin' of tensor 't1' is missing"),
        ({"name": "../weights.bin"}, "outside the model's folder"),
        ({"length": 99}, "too short"),
        ({"packing": "tiled"}, "packed as 'tiled'"),
    ],
)
def test_external_weights_that_cannot_be_read_are_named(change, message, tmp_path):
    with pytest.raises(armnnc.ArmnncError, match=message):
        convert(with_external_weights(tmp_path, **change), tmp_path)


def test_float8_is_named(tmp_path):
    with pytest.raises(armnnc.UnsupportedModelError, match="no float8_e4m3fn tensors"):
        convert(dense(Spec((3, 4), "float8_e4m3fn", data=np.ones(12, np.uint8))), tmp_path)


def test_a_newer_option_is_named(tmp_path):
    with pytest.raises(armnnc.UnsupportedModelError, match="quant_spec"):
        convert(dense(quant_spec=[1, 2]), tmp_path)


def test_multi_axis_quantisation_is_named(tmp_path):
    m = dense(W8(3, 4))
    stated = m.raw.tensors[1].quantization
    stated.detailsType = schema.QuantizationDetails.MultiAxisQuantization
    stated.details = schema.MultiAxisQuantizationT(0, -1, 0, [0, 1])
    with pytest.raises(armnnc.UnsupportedModelError, match="multi-axis quantisation"):
        convert(m, tmp_path)
