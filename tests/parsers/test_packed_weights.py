"""DequantizePacked. ONNX Runtime has no kernel for it, so ONNX's reference implementation is the source here."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import armnnc
from tests.support.command import saved
from tests.support.oracle import run_real
from tools.onnx_maker import OnnxMaker

BYTES = {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17}


def blocks(name, count, size):
    """Random bytes, but for scales that are finite."""
    content = np.random.default_rng(0).integers(0, 256, (count, size), np.uint8)
    if name == "mxfp4":
        content[:, 0] = 120 + content[:, 0] // 16
    else:
        content[:, 1:4:2] &= 0b1011_1111
    return content.ravel()


def converted(folder, model):
    armnnc.convert(saved(folder, model.SerializeToString()), folder / "m.armnn", verify=False)
    return folder / "m.armnn"


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuAcc"])
def test_bytes_that_come_at_run_time_are_decoded(backend, tmp_path):
    m = OnnxMaker(29)
    inputs = {name: blocks(name, 40, size) for name, size in BYTES.items()}
    outputs = [
        m.op("DequantizePacked", m.input(name, x.shape, "uint8"), format=f"gguf:{name}", shape=[20, 64])
        for name, x in inputs.items()
    ]
    model = m.model(*outputs)
    real = run_real(converted(tmp_path, model), list(inputs.values()), backend=backend)
    for got, want in zip(real, ReferenceEvaluator(model).run(None, inputs), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.parametrize(("name", "count", "size"), [("q5_1", 16, 24), ("q4_k", 2, 144)])
def test_weights_are_decoded_in_any_format(name, count, size, tmp_path):
    m = OnnxMaker(29)
    weights = m.op("DequantizePacked", blocks(name, count, size), format=f"gguf:{name}", shape=[2, 256])
    model, x = m.model(m.op("MatMul", m.input("x", (1, 2)), weights)), np.float32([[1, 0]])
    (got,) = run_real(converted(tmp_path, model), [x])
    np.testing.assert_allclose(got, ReferenceEvaluator(model).run(None, {"x": x})[0], rtol=1e-6)


def test_larger_blocks_are_refused_at_run_time(tmp_path):
    m = OnnxMaker(29)
    y = m.op("DequantizePacked", m.input("x", (144,), "uint8"), format="gguf:q4_k", shape=[256])
    with pytest.raises(armnnc.UnsupportedModelError, match="only for a constant"):
        converted(tmp_path, m.model(y))
