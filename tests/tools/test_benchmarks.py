"""The coverage benchmarks must be able to fail."""

import numpy as np
import pytest

import armnnc
from benchmarks.judging import difference, judged
from tests.support.oracle import started
from tools.onnx_maker import OnnxMaker


@pytest.mark.parametrize(
    ("got", "want", "noise", "differs"),
    [
        (np.float32([1, 2.001]), np.float32([1, 2]), 0, False),
        (np.float32([1, 2.01]), np.float32([1, 2]), 0, True),
        (np.float32([1, np.nan]), np.float32([1, 2]), 0.2, True),
        (np.float32([1, 2]), np.float32([1, np.inf]), 0, True),
        (np.int8([9, 50]), np.int8([1, 50]), 0.2, False),
        (np.int8([30, 50]), np.int8([1, 50]), 0.2, True),
        (np.int32([1, 3]), np.int64([1, 2]), 0, True),
        (np.float32([[1, 2]]), np.float32([1, 2]), 0, True),
    ],
)
def test_differences(got, want, noise, differs):
    assert bool(difference(got, want, noise, 0)) == differs


@pytest.mark.parametrize(("result", "kind"), [([0, 2], "right"), ([-1, 2], "WRONG")])
def test_a_file_is_judged_on_the_real_runtime(result, kind, tmp_path):
    m = OnnxMaker()
    (tmp_path / "m.onnx").write_bytes(m.pack(m.op("Relu", m.input("x", (2,)), out="y")))
    armnnc.convert(tmp_path / "m.onnx", tmp_path / "m.armnn", verify=False)
    tensors = {"x": np.float32([-1, 2])}, {"y": np.float32(result)}
    assert judged(started(), tmp_path / "m.armnn", *tensors, {"y": 0}).kind == kind
