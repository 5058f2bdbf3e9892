"""Inputs and outputs that Arm NN has no tensors for."""

import numpy as np
import onnx
import pytest

import armnnc
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

MERGED = """<ir_version: 10, opset_import: ["" : 20]>
g (float[1, 2] x, float[1, past] cache, bool later) => (present, memory) {
    present, memory = If (later) <
        then_branch = t () => (a, b) {
            a = Concat <axis = 1> (cache, x)
            b = Constant <value = float[0, 2] {}> ()
        },
        else_branch = e () => (c, d) { c = Neg (x)  d = Abs (x) }>
}"""


def convert(content, folder, **options):
    (folder / "source").write_bytes(content)
    assert armnnc.convert(folder / "source", folder / "model.armnn", **options).verified
    return armnnc.load(folder / "model.armnn")


def merged(folder, later, **sizes):
    network = convert(onnx.parser.parse_model(MERGED).SerializeToString(), folder, set_inputs={"later": later}, **sizes)
    return [binding.name for binding in network.inputs], [binding.name for binding in network.outputs]


@pytest.mark.parametrize("sizes", [{"dims": {"past": 0}}, {"shapes": {"cache": (1, 0)}}])
def test_an_empty_cache_is_no_input(sizes, tmp_path):
    assert merged(tmp_path, 0, **sizes) == (["x"], ["present", "memory"])
    assert merged(tmp_path, 1, **sizes) == (["x"], ["present"])


def test_an_empty_output_is_left_out(tmp_path):
    assert merged(tmp_path, 1, dims={"past": 3}) == (["x", "cache"], ["present"])


def test_verification_checks_that_it_is_empty(tmp_path):
    merged(tmp_path, 1, dims={"past": 3})
    (tmp_path / "source").write_bytes(
        onnx.parser.parse_model(MERGED.replace("[0, 2] {}", "[1] {5}")).SerializeToString()
    )
    with pytest.raises(armnnc.VerificationError, match="lacks the output 'memory', which is not empty"):
        armnnc.verify(tmp_path / "source", tmp_path / "model.armnn")


def on_doubles(build):
    m = OnnxMaker()
    return m.pack(build(m, m.input("t", (1, 2), "float64"), np.float64), infer_shapes=True)


def scaled(mean, deviation):
    return lambda m, t, f: m.op("Div", m.op("Sub", t, f(mean)), f(deviation))


@pytest.mark.parametrize(
    "build",
    [
        lambda m, t, f: m.op("Softmax", m.op("Gemm", t, f([[1, -2], [3, 4]]), f([-0.5, 2]))),
        scaled(5e5, 2e5),
        lambda m, t, f: m.op("Floor", m.op("Cast", t, to=1)),
    ],
)
def test_doubles_become_float32(build, tmp_path):
    network = convert(on_doubles(build), tmp_path)
    assert {binding.info.data_type.name for binding in (*network.inputs, *network.outputs)} == {"Float32"}


def test_so_do_tflites(tmp_path):
    m = Maker()
    single = m.op("CAST", m.input(Spec((3,), "float64")), out=Spec((3,)))
    m.output(m.op("CAST", m.op("SIN", single), out=Spec((3,), "float64")))
    assert convert(m.pack(), tmp_path).outputs[0].info.data_type.name == "Float32"


def interval(m, t, f):
    return m.op("Sub", *m.op("Split", t, axis=1, num_outputs=2, out=2))


@pytest.mark.parametrize(
    "build", [interval, scaled(1.7e9, 86400), scaled(47.6, 1e-4), lambda m, t, f: m.op("Mod", t, f(3600), fmod=1)]
)
def test_a_double_input_whose_leading_digits_cancel_is_refused(build, tmp_path):
    with pytest.raises(armnnc.UnsupportedModelError, match=r"(?s)needs more digits than float32.*--range t="):
        convert(on_doubles(build), tmp_path)


def test_a_range_that_float32_resolves_lifts_the_refusal(tmp_path):
    convert(on_doubles(interval), tmp_path, verification=armnnc.VerifyOptions(ranges={"t": (0, 1000)}))
    with pytest.raises(armnnc.UnsupportedModelError):
        convert(on_doubles(interval), tmp_path, verification=armnnc.VerifyOptions(ranges={"t": (0, 2e9)}))
