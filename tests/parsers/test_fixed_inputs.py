"""Inputs that are fixed at a value, random operators that become inputs, and signature names."""

import json

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

import armnnc
from armnnc import VerifyOptions
from tests.cases.tflite.rows import F
from tests.cli.test_batches import batch
from tests.support.command import saved
from tests.support.converting import Converted
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

VOICE_ACTIVITY = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["" : 20]>
graph (int64 sr, float[1, 8] wave) => (float[1, N] y) {
    wide = Constant <value_int = 16000> ()
    is_wide = Equal(sr, wide)
    y = If(is_wide) <
        then_branch = all () => (float[1, 8] a) { a = Tanh(wave) },
        else_branch = half () => (float[1, 4] z) { z, unused = Split <axis = 1, num_outputs = 2> (wave) }
    >
}""").SerializeToString()


def test_a_branch_on_a_small_input_suggests_fixing_it_and_then_folds(tmp_path):
    with pytest.raises(armnnc.UnsupportedModelError, match="--set sr=VALUE"):
        Converted(tmp_path, VOICE_ACTIVITY)
    for rate, width in (("16000", 8), (8000, 4)):
        model = Converted(tmp_path, VOICE_ACTIVITY, set_inputs={"sr": rate})
        assert [(binding.name, binding.id) for binding in model.report.inputs] == [("wave", 0)]
        assert model.shapes == [[1, width]]
        assert armnnc.verify(model.source, model.file).verified
    np.savez(tmp_path / "saved.npz", sr=8000, wave=np.ones((1, 8)))
    assert armnnc.verify(model.source, model.file, verification=VerifyOptions(data=tmp_path / "saved.npz")).verified


def test_in_a_batch_a_value_goes_to_the_models_with_that_input(tmp_path):
    models = saved(tmp_path, VOICE_ACTIVITY, "voice.onnx"), saved(tmp_path, with_signature(), "sum.tflite")
    reports = batch(tmp_path, *models, "--set", "sr=8000", "--set", "b=2", "--no-verify")
    assert [[binding["name"] for binding in report["inputs"]] for report in reports] == [
        ["wave"],
        ["serving_default_a:0"],
    ]


def test_a_large_input_is_not_suggested(tmp_path):
    m = OnnxMaker()
    x = m.input("x", (40,))
    with pytest.raises(armnnc.UnsupportedModelError, match="depends on input 'x'") as caught:
        Converted(tmp_path, m.pack(m.op("ReduceSum", x, m.op("ArgMax", x))))
    assert "--set" not in caught.value.advice


def shifted(shape=("batch", "n"), dtype="float32"):
    m = OnnxMaker()
    return m.pack(m.op("Add", m.input("x", ("batch", "n")), m.op("Cast", m.input("shift", shape, dtype), to=1)))


@pytest.mark.parametrize(
    "value", ["1,2,3", "[[1, 2, 3]]", " 1 2 3 ", "1.0, +2, 3e0", [1, 2, 3], np.arange(1, 4), "npy"]
)
def test_a_value_may_be_spelled_in_many_ways_and_gives_open_sizes(value, tmp_path):
    np.save(path := tmp_path / "a=b.npy", np.array([[1, 2, 3]], ">f8"))
    given = str(path) if isinstance(value, str) and value == "npy" else value
    model = Converted(tmp_path, shifted(), set_inputs={"shift": given})
    assert model([10, 20, 30])[0].tolist() == [[11, 22, 33]]
    json.dumps(model.report.to_dict())


def test_one_number_fills_an_input(tmp_path):
    model = Converted(tmp_path, shifted(dtype="bool"), set_inputs={"1": "true"}, dims={"n": 2})
    assert model([1, 2])[0].tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("fixed", "error", "words"),
    [
        ({"shfit": 1}, armnnc.UsageError, "did you mean 'shift'"),
        ({"shift": "a,b"}, armnnc.UsageError, "a list of numbers"),
        ({"shift": "[1,[2]]"}, armnnc.UsageError, "a list of numbers"),
        ({"shift": "1,2"}, armnnc.UsageError, r"has shape \[1, 3\], but its value has \[2\]"),
        ({"shift": 0.5}, armnnc.UsageError, "cannot hold"),
        ({"shift": "absent.npy"}, armnnc.InvalidModelError, "cannot read absent.npy"),
    ],
)
def test_a_value_that_does_not_fit_is_named(fixed, error, words, tmp_path):
    with pytest.raises(error, match=words):
        Converted(tmp_path, shifted((1, 3), "int64"), set_inputs=fixed, dims={"n": 3})


@pytest.mark.parametrize(
    ("operator", "attributes", "words"),
    [
        ("RandomNormalLike", {"scale": 0.5}, "mean 0 and standard deviation 0.5"),
        ("RandomNormal", {"shape": [2], "mean": 1.0}, "mean 1 and"),
        ("RandomUniformLike", {"high": 3.0}, "from 0 to 3"),
        ("RandomUniform", {"shape": [2]}, "from 0 to 1"),
    ],
)
def test_a_random_operator_becomes_an_input(operator, attributes, words, tmp_path):
    m = OnnxMaker()
    x = m.input("x", (2,))
    noise = m.op(operator, *([x] if operator.endswith("Like") else []), out="noise", **attributes)
    model = Converted(tmp_path, m.pack(m.op("Sub", x, noise)))
    assert [(binding.name, binding.id) for binding in model.report.inputs] == [("x", 0), ("noise", 1)]
    assert words in model.notes("note")
    assert model([5, 7], [1, 2])[0].tolist() == [4, 5]


@pytest.mark.parametrize("operator", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"])
def test_a_random_tflite_operator_becomes_an_input(operator, tmp_path):
    m = Maker()
    m.output(m.op("SUB", m.input(F(2)), m.op(operator, np.int32([2]), out=Spec((2,), name="noise"))))
    model = Converted(tmp_path, m.pack())
    assert model.report.inputs[1].name == "noise"
    assert model([5, 7], [1, 2])[0].tolist() == [4, 5]


def with_signature():
    """As TensorFlow writes it: the graph's order is not the signature's."""
    m = Maker()
    b, a = (m.input(Spec((1, 2), name=f"serving_default_{name}:0")) for name in "ba")
    m.output(m.op("ADD", a, b, out=Spec((1, 2), name="Call:1")), m.op("SUB", a, b, out=Spec((1, 2), name="Call:0")))
    model = schema.ModelT.InitFromPackedBuf(m.pack(), 0)
    graph = model.subgraphs[0]
    ends = [
        [schema.TensorMapT(name, int(index)) for name, index in zip(names, indices[::-1])]
        for names, indices in ((("a", "b"), graph.inputs), (("difference", "sum"), graph.outputs))
    ]
    model.signatureDefs = [schema.SignatureDefT(*ends, "serving_default", 0)]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def test_signature_names_are_shown_and_accepted_but_the_bindings_stay(tmp_path):
    np.savez(tmp_path / "data.npz", a=[[1, 2]], b=[[3, 5]])
    for verification in (VerifyOptions(data=tmp_path / "data.npz"), VerifyOptions(ranges={"a": (0, 9)})):
        report = Converted(tmp_path, with_signature(), verification=verification).report
    assert [(binding.name, binding.signature_name) for binding in report.inputs + report.outputs] == [
        ("serving_default_b:0", "b"),
        ("serving_default_a:0", "a"),
        ("Call:1", "sum"),
        ("Call:0", "difference"),
    ]
    model = Converted(tmp_path, with_signature(), shapes={"a": (3, 2)}, set_inputs={"b": "1,2"}, cut_outputs=["sum"])
    assert model([[0, 0], [1, 1], [2, 2]])[0].tolist() == [[1, 2], [2, 3], [3, 4]]


def test_bindings_take_the_names_and_order_of_the_signature_on_request(tmp_path):
    usual = Converted(tmp_path, with_signature()).report
    model = Converted(tmp_path, with_signature(), signature_names=True)
    bindings = model.report.inputs + model.report.outputs
    assert [binding.name for binding in bindings] == ["a", "b", "difference", "sum"]
    assert {binding.name: binding.id for binding in bindings} == {
        binding.signature_name: binding.id for binding in usual.inputs + usual.outputs
    }
    assert [output.tolist() for output in model([5, 7], [1, 2])] == [[[4, 5]], [[6, 9]]]
    assert armnnc.verify(model.source, model.file).verified
    assert "no signature" in Converted(tmp_path, shifted(), dims={"n": 1}, signature_names=True).notes("warning")
