"""Speech synthesis: a length that the model predicts, bounded by --max-rows."""

import numpy as np
import pytest

import armnnc
from tests.cases.tflite.rows import F, N
from tests.cases.weights import W
from tests.support.oracle import run_real
from tests.support.sources import run_source
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker

WEIGHTS = W(2, 3), W(2, 2, 8), W(2), W(1, 2, 5)


def synthesiser(*, noisy=False):
    """Three tokens last as many frames as `durations` says, rounded up, and a frame makes four samples."""
    m = OnnxMaker()
    ends = m.op("CumSum", m.op("Ceil", m.op("Abs", m.input("durations", (3,)))), 0)
    frames = m.op("Range", 0, m.op("Cast", m.op("Gather", ends, -1), to=7), 1)
    is_before = m.op("Less", m.op("Cast", frames, to=1), m.op("Unsqueeze", ends, [1]))
    x = m.op("Unsqueeze", m.op("MatMul", WEIGHTS[0], m.op("Cast", is_before, to=1)), [0])
    x = m.op("Add", x, m.op("RandomNormalLike", x)) if noisy else x
    x = m.op("ConvTranspose", x, *WEIGHTS[1:3], strides=[4], pads=[2, 2])
    return m.pack(m.op("Conv", m.op("Tanh", x), WEIGHTS[3], pads=[2, 2], out="wave"))


def convert(content, folder, **options):
    (folder / "source").write_bytes(content)
    return armnnc.convert(folder / "source", folder / "model.armnn", **options)


def test_without_the_flag_the_refusal_names_it(tmp_path):
    with pytest.raises(armnnc.UnsupportedModelError, match="add: --max-rows 500"):
        convert(synthesiser(), tmp_path)


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuAcc"])
def test_the_waveform_is_the_sources_and_then_silence(backend, tmp_path):
    assert convert(synthesiser(), tmp_path, max_rows=10).verified
    for durations, samples in (([0.5, 2.5, 1], 20), ([3, 3, 4], 40)):
        inputs = [np.float32(durations)]
        wave, count = run_real(tmp_path / "model.armnn", inputs, "23.08", backend)
        assert (wave.shape, count.tolist()) == ((1, 1, 40), [samples])
        np.testing.assert_allclose(wave[..., :samples], run_source(synthesiser(), inputs)[0], atol=1e-5)
        assert not wave[..., samples:].any()


def test_noise_of_the_predicted_length_is_an_input_with_the_whole_room(tmp_path):
    assert convert(synthesiser(noisy=True), tmp_path, max_rows=10).verified
    assert armnnc.load(tmp_path / "model.armnn").inputs[1].info.shape == (1, 2, 10)


def test_data_that_needs_more_room_fails_verification(tmp_path):
    np.save(tmp_path / "long.npy", np.float32([4, 4, 4]))
    with pytest.raises(armnnc.VerificationError, match=r"predicts 12 entries .* room for 10: raise --max-rows"):
        convert(synthesiser(), tmp_path, max_rows=10, verification=armnnc.VerifyOptions(data=[tmp_path / "long.npy"]))


def test_a_tflite_range_counts_in_steps(tmp_path):
    m = Maker()
    limit = m.op("CAST", m.op("SUM", m.op("ABS", m.input(F(9))), [0], out=F()), out=N())
    m.output(m.op("RANGE", 1, limit, 3, out=N()))
    assert convert(m.pack(), tmp_path, max_rows=5).verified
    numbers, count = armnnc.run(armnnc.load(tmp_path / "model.armnn"), {0: np.ones(9, np.float32)}).values()
    assert (numbers.tolist(), count.tolist()) == ([1, 4, 7, 0, 0], [3])
