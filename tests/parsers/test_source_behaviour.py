"""What the report says where a source runtime departs from its format, and operators that it cannot run."""

import numpy as np
import pytest

import armnnc
from tests.cases.weights import W
from tests.support.converting import Converted
from tests.support.sources import run_source
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

DILATED = {"kernel_shape": [2, 2], "dilations": [2, 2]}


def onnx_node(operator, shapes, *constants, **attributes):
    m = OnnxMaker()
    inputs = [m.input(f"x{position}", shape) for position, shape in enumerate(shapes)]
    return m.pack(m.op(operator, *inputs, *constants, **attributes))


@pytest.mark.parametrize(
    ("operator", "constants", "unusual", "usual"),
    [
        ("ConvTranspose", [W(1, 1, 1, 1)], {"strides": [2, 2], "auto_pad": "SAME_UPPER"}, {"strides": [2, 2]}),
        ("MaxPool", [], {**DILATED, "auto_pad": "SAME_UPPER"}, {"kernel_shape": [3, 3], "auto_pad": "SAME_UPPER"}),
        ("MaxPool", [], {**DILATED, "auto_pad": "VALID", "ceil_mode": 1}, {**DILATED, "auto_pad": "VALID"}),
    ],
)
def test_following_onnx_runtime_is_noted(operator, constants, unusual, usual, tmp_path):
    def notes(attributes):
        return Converted(tmp_path, onnx_node(operator, [(1, 1, 6, 6)], *constants, **attributes), verify=False).notes(
            "note"
        )

    assert "follows ONNX Runtime" in notes(unusual)
    assert "follows ONNX Runtime" not in notes(usual)


def test_a_failure_is_explained_where_onnxs_cases_overrule_onnx_runtime(tmp_path):
    content = onnx_node("AveragePool", [(1, 1, 6, 6)], **DILATED, auto_pad="SAME_UPPER")
    assert Converted(tmp_path, content, verify=False).shapes == [[1, 1, 6, 6]]
    with pytest.raises(armnnc.VerificationError) as caught:
        Converted(tmp_path, content)
    assert any("follows ONNX's own test cases" in note.text for note in caught.value.report.notes)


@pytest.mark.parametrize(("scale", "is_ignored"), [(0.08, True), (0.05000001, False)])
def test_a_scale_that_tflite_ignores_gets_a_warning_if_it_matters(scale, is_ignored, tmp_path):
    m = Maker()
    m.output(m.op("MAXIMUM", m.input(Spec((9,), "int8", 0.05)), m.input(Spec((9,), "int8", scale))))
    assert ("ignores their scales" in Converted(tmp_path, m.pack(), verify=False).notes("warning")) == is_ignored


@pytest.mark.parametrize("separate", [0, 1])
def test_packed_attention_inputs_give_what_separate_ones_do(separate, tmp_path):
    """ONNX Runtime has the packed forms for GPUs only."""
    parts = list(W(3, 2, 5, 8))
    fed = [*parts[:separate], np.stack([part.reshape(2, 5, 2, 4) for part in parts[separate:]], 3)]
    operator = "com.microsoft.MultiHeadAttention"
    (want,) = run_source(onnx_node(operator, [(2, 5, 8)] * 3, num_heads=2), parts)
    converted = Converted(tmp_path, onnx_node(operator, [each.shape for each in fed], num_heads=2), verify=False)
    np.testing.assert_allclose(converted(*fed)[0], want, atol=1e-6)


def test_block_weights_are_verified_closely_whatever_accuracy_they_permit(tmp_path):
    stored = np.random.default_rng(0).integers(0, 256, (8, 2, 16), np.uint8)
    sizes = {"K": 64, "N": 8, "bits": 4, "block_size": 32, "accuracy_level": 4}
    converted = Converted(tmp_path, onnx_node("com.microsoft.MatMulNBits", [(3, 64)], stored, W(16), **sizes))
    assert converted.report.verified


def test_a_long_float16_cache_is_written_at_the_right_position(tmp_path):
    m = OnnxMaker()
    new, cache = m.input("new", (1, 1, 8), "float16"), m.input("cache", (1, 1, 2100, 8), "float16")
    operands = new, new, new, cache, cache, m.input("last", (1,), "int32"), np.int32(2100)
    outputs = m.op("com.microsoft.GroupQueryAttention", *operands, num_heads=1, kv_num_heads=1, out=3)
    converted = Converted(tmp_path, m.pack(*outputs), verify=False)
    mixed, keys, _ = converted(np.full(8, 4), np.ones((2100, 8)), 2051)
    assert keys[0, 0, 2049:2054, 0].tolist() == [1, 1, 4, 0, 0]
    np.testing.assert_allclose(mixed, 4, atol=0.01)


def test_an_instance_norm_of_single_pixels_gives_its_bias_and_verifies(tmp_path):
    bias = np.linspace(-0.1, 0.1, 32, dtype=np.float32)
    model = Converted(tmp_path, onnx_node("InstanceNormalization", [(1, 32, 1, 1)], np.full(32, 3, "f4"), bias))
    assert model.report.verified
    np.testing.assert_allclose(model(np.arange(32))[0].ravel(), bias, atol=1e-7)
