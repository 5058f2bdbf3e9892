"""The floor of accuracy, runners that give no verdict, and integers."""

import json

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from tests.quantizer.support import SHAPE, Net, classifier, on, quantized, samples
from tests.support.command import command, relu_model, saved
from tests.support.oracle import runner
from tests.verification.support import Verified, change, report_of, rewrite, unchanged
from tools.onnx_maker import OnnxMaker


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    return quantized(tmp_path_factory.mktemp("int8"), classifier())


def test_an_int8_file_fails_on_data_that_it_gets_wrong(int8, tmp_path):
    loud = on(tmp_path, 4 * samples(12, seed=7))
    report = report_of(armnnc.verify, int8.source, int8.file, verification=loud)
    assert (report.verdict, report.exit_code, report.first_divergence) == ("failed", 1, None)
    assert report.reason.startswith("POOR ACCURACY") and "--data" in report.reason and "--min-snr" in report.reason
    assert armnnc.verify(int8.source, int8.file, verification=loud, min_snr=-20).verified


def test_an_int8_file_does_not_fail_on_noise_that_it_was_not_calibrated_for(int8):
    loud = armnnc.VerifyOptions(ranges={"x": (-9, 9)})
    report = armnnc.verify(int8.source, int8.file, verification=loud)
    assert report.verified and any("not calibrated for" in note.text for note in report.notes)
    assert report_of(armnnc.verify, int8.source, int8.file, verification=loud, min_snr=15).verdict == "failed"


def test_the_file_remembers_its_floor(tmp_path):
    model = quantized(tmp_path, classifier(), min_snr=-20)
    assert model.network.conversion["min_snr"] == -20
    report = armnnc.verify(model.source, model.file, verification=on(tmp_path, 3 * samples(12, seed=7)))
    assert report.accuracy.min_snr == -20 < report.accuracy.outputs[0].snr_db < 15


def test_a_batch_fails_with_a_model_below_its_floor(tmp_path):
    sources = [saved(tmp_path, classifier(), f"{name}.onnx") for name in "ab"]
    flags = "--fp16", "--range", "-1,1", "--min-snr", 200, "--json"
    done = command("convert", *sources, "--out-dir", tmp_path / "out", *flags, status=1)
    assert [each["verdict"] for each in json.loads(done.stdout)["reports"]] == ["failed"] * 2
    assert not list(tmp_path.rglob("*.armnn"))


@pytest.mark.parametrize("real", [False, True])
def test_an_output_after_a_choice_is_measured_before_it(real, tmp_path):
    m = Net()
    scores = m.op("Flatten", m.conv(m.relu(m.conv(m.input("x", SHAPE), 3, 8, 3)), 8, 4, 3), out="scores")
    _, places = m.op("TopK", scores, [100], out=2)
    model = m.pack(
        m.op("ArgMax", scores, axis=1, out="class"), m.op("Gather", m.normal(576), places, out="picked"), places
    )
    options = on(tmp_path, runner=runner() if real else None)
    report = Verified(tmp_path, model, int8=True, verification=options).report
    best, *others = report.accuracy.outputs
    assert best.top1_agreement is not None and [each.top1_agreement for each in others] == [None, None]
    assert all(each.measured_at and 20 < each.snr_db < 60 for each in report.accuracy.outputs)
    assert next(each for each in report.tensors if each.output == "picked").accumulated.snr_db < 15
    loud = report_of(
        armnnc.verify, report.source.path, report.file.path, verification=on(tmp_path, 4 * samples(6, seed=7))
    )
    assert loud.verdict == "failed" and "which decides it" in str(loud.accuracy.outputs[1].worst)


def test_an_int8_file_warns_of_an_output_that_no_sample_moves(int8, tmp_path):
    report = report_of(armnnc.verify, int8.source, int8.file, verification=on(tmp_path, samples(1).repeat(3, 0)))
    assert any("same for all inputs" in note.text for note in report.notes)


def test_a_runner_that_gives_no_verdict_lets_no_wrong_file_through(tmp_path):
    m = OnnxMaker()
    source = saved(tmp_path, m.pack(m.op("Erf", m.input("x", (99,)))))
    file = saved(tmp_path, b"the last good file", "model.armnn")
    flags = "--runner", "false", "--no-strict"
    shown = command("convert", source, *flags, "--atol", 0, "--rtol", 0, status=1).errors
    assert "failed: first divergence" in shown and "the reference pass ran instead" in shown
    assert file.read_bytes() == b"the last good file"
    shown = command("convert", source, *flags).errors
    assert "not verified" in shown and "the reference pass finds no fault" in shown
    assert armnnc.verify(source, file).verified


def test_a_failure_stands_though_the_source_rejects_a_later_sample(tmp_path):
    m = OnnxMaker()
    model = Verified(tmp_path, m.pack(m.op("Gather", np.arange(4, dtype="f4"), m.input("at", (1,), "int32"))))
    np.save(tmp_path / "at.npy", np.int32([[1], [9]]))

    def plant(network):
        rewrite(next(value for value in network.constants() if value.data_type.is_float), [3, 2, 1, 0])

    model.failure(plant, data=tmp_path / "at.npy")


def test_integers_are_exact_on_the_wide_sample(tmp_path):
    def through_floats(network):
        (x,), (y,) = network.inputs, network.outputs
        network.layers = []
        floats = network.add_layer(nn.CastDescriptor(), x.value, outputs=[nn.TensorInfo(x.info.shape)]).output
        whole = network.add_layer(nn.FloorDescriptor(), floats).output
        network.outputs = [y._replace(value=network.add_layer(nn.CastDescriptor(), whole, outputs=[y.info]).output)]

    m = OnnxMaker()
    model = Verified(tmp_path, m.pack(m.op("Identity", m.input("x", (64,), "int32"))))
    assert "at the edge of its inputs (allowed: exact)" in model.failure(through_floats)


def test_long_vectors_are_verified_on_the_real_cpu_acc(tmp_path):
    m = OnnxMaker()
    model = Verified(tmp_path, m.pack(m.op("Tanh", m.op("Relu", m.input("x", (32768,))))))
    assert [end.shape for end in model.report.inputs + model.report.outputs] == [[1, 32768]] * 2
    assert model.after(unchanged, backend="CpuAcc", runner=runner("CpuAcc"), samples=1).verified
    model.failure(change("Activation", function=nn.ActivationFunction.Abs))


def test_a_long_padded_vector_has_its_rows_on_the_second_axis(tmp_path):
    m = OnnxMaker()
    x = m.input("x", (9,))
    model = Verified(tmp_path, m.pack(m.op("Compress", x, m.op("Greater", x, 0.0), out="y")), max_rows=32768)
    assert model.report.outputs[0].shape == [1, 32768]
    assert armnnc.load(model.file).contract.padded == {"y": (1, "y:count")}


def test_no_other_vector_may_gain_an_axis(tmp_path):
    armnnc.convert(saved(tmp_path, relu_model(shape=(1, 4)), "matrix"), file := tmp_path / "m.armnn")
    assert "has shape [1, 4]" in report_of(armnnc.verify, saved(tmp_path, relu_model(shape=(4,))), file).reason
