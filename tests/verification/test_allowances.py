"""Sound files that miss a plain tolerance pass by an allowance that is derived, and a fault beside it still fails."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto

from armnnc.verification.execution.executors import ArmnnExecutor
from tests.cases.tflite.rows import S8, F
from tests.quantizer.support import Net, on
from tests.support.oracle import runner
from tests.verification.support import Verified, change, first, rewrite, scale_weights, unchanged
from tools.tflite_maker import Maker, Spec


def allowance(report, name):
    return next(tensor.tolerance for tensor in report.tensors if tensor.name == name)


def test_a_float16_softmax_of_large_scores(tmp_path):
    m = Net()
    weights, data = m.normal(8, 8), m.normal(2, 64, 8)
    scores = m.op("MatMul", m.input("x", (1, 64, 8)), 33 + weights - weights.mean(0))
    model = m.pack(m.op("MatMul", m.op("Softmax", scores, out="weights"), m.normal(8, 8)))
    data += 1 - data.mean(-1, keepdims=True)  # so the scores lie near 264, where float16 counts in quarters
    sound = Verified(tmp_path, model, fp16=True, verification=on(tmp_path, data))
    assert "float16's rounding" in allowance(sound.report, "weights")
    assert "'weights'" in sound.failure(change("Softmax", beta=1.3), data=on(tmp_path, data).data)
    lost = sound.failure(unchanged, data=on(tmp_path, data + 15).data)
    assert "float16's rounding leaves it" in lost and "--fp16" in lost


def test_gpu_acc_sums_a_float16_convolution_in_float16(tmp_path, monkeypatch):
    m = Net()
    model = m.pack(m.conv(m.input("x", (1, 12, 32, 32)), 12, 16, 16, strides=[16, 16], pads=[0] * 4, out="y"))
    data = on(tmp_path, m.normal(2, 12, 32, 32))
    sound, real = Verified(tmp_path, model, fp16=True, verification=data), {"backend": "GpuAcc", "data": data.data}
    report = sound.after(unchanged, runner=runner("GpuAcc"), **real)
    assert report.verified and any("float16's rounding" in tensor.tolerance for tensor in report.tensors)
    sound.failure(scale_weights(1.02), runner=runner("GpuAcc"), **real)
    run = ArmnnExecutor.run
    monkeypatch.setattr(ArmnnExecutor, "run", lambda *given: ((value, 1.08 * x) for value, x in run(*given)))
    sound.failure(unchanged, runner=runner("GpuAcc"), **real)


def test_a_dynamic_product_whose_operand_the_file_has_folded_away(tmp_path):
    m = Net()
    gains = np.where(np.arange(64) < 2, 40, 1).astype("f4")
    normal = m.op("LayerNormalization", m.input("x", (1, 4, 64)), gains, np.zeros(64, "f4"))
    stored, step, offset = m.op("DynamicQuantizeLinear", normal, out=3)
    weights = np.int8(m.rng.integers(-127, 128, (64, 256)) / gains[:, None])
    sums = m.op("Cast", m.op("MatMulInteger", stored, weights, offset, np.int8(0)), to=TensorProto.FLOAT)
    sound = Verified(tmp_path, m.pack(m.op("Mul", sums, m.op("Mul", step, np.float32(0.003)), out="y")))
    snr = sound.report.tensors[-1].accumulated.snr_db
    assert snr < 30 and any(f"output 'y' has SNR {snr:.1f} dB" in note.text for note in sound.report.notes)
    sound.failure(scale_weights(1.002))


@pytest.mark.parametrize("real", [False, True])
def test_a_normalisation_of_a_blank_picture(real, tmp_path):
    m = Net()
    features = m.conv(m.input("x", (1, 3, 128, 128)), 3, 4)
    model = m.pack(m.op("InstanceNormalization", features, 1 + m.normal(4) / 4, m.normal(4), out="y"))
    white = on(tmp_path, np.ones((1, 3, 128, 128), "f4"), runner=runner() if real else None)
    sound = Verified(tmp_path, model, verification=white)
    assert "long sums" in allowance(sound.report, "y")

    def plant(network):
        shifts = next(value for value in reversed(list(network.constants())) if value.size == 4)
        rewrite(shifts, shifts.data + 1)

    assert "'y'" in sound.failure(plant, data=white.data)


def test_a_folded_constant_that_is_requantised_to_finer_steps(tmp_path):
    m, coarse, fine = Maker(), Spec((1, 256), "uint8", 0.012, 146), Spec((1, 256), "uint8", 0.004, 135)
    folded = m.op("LEAKY_RELU", replace(coarse, data=np.arange(256, dtype="u1")[None]), out=replace(coarse), alpha=0.3)
    m.output(m.op("CONCATENATION", m.input(replace(fine)), folded, axis=0, out=replace(fine, shape=(2, 256))))
    sound = Verified(tmp_path, m.pack())
    assert sound.report.tensors[-1].local.steps == 3

    def plant(network):
        constant = next(value for value in first(network, "Concat").inputs if value.is_constant)
        rewrite(constant, constant.data.clip(max=249) + 6)

    sound.failure(plant)


def test_a_float_too_large_for_the_source_to_quantise(tmp_path):
    m = Maker()
    product = m.op("REDUCE_PROD", m.input(F(12, 8)), [0], out=F(8))
    m.output(m.op("QUANTIZE", product, out=S8(8, scale=0.002, zero=-96)))
    assert "and 1 at the edges" in Verified(tmp_path, m.pack()).report.reason
