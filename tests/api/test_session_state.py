"""Recurrent state that an ONNX model leaves to its host."""

import numpy as np
import onnxruntime
import pytest
import soundfile

import armnnc
from tests.cases.weights import W
from tests.support.converting import Converted
from tests.support.oracle import runner
from tools.onnx_maker import OnnxMaker

SOUND = np.random.default_rng(0).uniform(-0.5, 0.5, 4000).astype("f4")


def detector():
    m = OnnxMaker()
    heard = m.op("MatMul", m.input("x", (1, 64)), W(64, 32) / 4)
    state = m.op("Tanh", m.op("Add", heard, m.op("MatMul", m.input("state", (1, 32)), W(32, 32) / 8)), out="stateN")
    return m.pack(m.op("MatMul", state, W(32, 4), out="y"), state)


@pytest.mark.parametrize(("int8", "tolerance"), [(False, 1e-4), (True, 0.1)])
def test_a_recording_alone_verifies_and_calibrates(int8, tolerance, tmp_path):
    soundfile.write(tmp_path / "sound.wav", SOUND, 16000, "FLOAT")
    data = armnnc.VerifyOptions(data=[tmp_path / "sound.wav"], hop=16)
    model = Converted(tmp_path, detector(), state={"stateN": "state"}, int8=int8, verification=data)
    assert int8 or "all 247" in model.report.reason
    source, state = onnxruntime.InferenceSession(model.source), np.zeros((1, 32), "f4")
    with armnnc.Session(model.file, backend="CpuAcc", runner=runner("CpuAcc")) as session:
        for x in SOUND[:640].reshape(-1, 1, 64):
            want, state = source.run(None, {"x": x, "state": state})
            (got,) = session.run({"x": x}).values()
            assert np.linalg.norm(got - want) < tolerance * np.linalg.norm(want)


def test_outputs_that_mirror_inputs_get_a_hint(tmp_path):
    assert "--state stateN=state" in Converted(tmp_path, detector()).notes("note")
    assert "has no effect" in Converted(tmp_path, detector(), expose_state=True).notes("warning")
