"""An int8 or float16 file against its float source: the verdict, and the account of what was lost."""

import json
import xml.etree.ElementTree as ElementTree
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

import armnnc
from armnnc.network import ConstTensor, Quantization, Value
from armnnc.verification.checks import int8_layers
from armnnc.verification.execution.executors import ArmnnExecutor
from tests.quantizer.support import (
    ALL_PLAIN,
    SHAPE,
    Net,
    classifier,
    in_8_bits,
    on,
    quantized,
    samples,
    snr_of_what_varies,
    weighted,
)
from tests.support.command import ONNX, ONNX_INT8, SAMPLES, TFLITE, TFLITE_INT8, command, saved
from tests.support.converting import Converted
from tests.support.oracle import runner

DIGITS = armnnc.VerifyOptions(data=[SAMPLES / "digits.npz"])


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return quantized(tmp_path_factory.mktemp("plain"), classifier())


def test_the_figures_are_those_of_the_file(plain, tmp_path):
    data, session = 3 * samples(12, seed=7), onnxruntime.InferenceSession(plain.source)
    want = np.concatenate([session.run(None, {"x": x[None]})[0] for x in data])
    got = np.concatenate([armnnc.run(plain.file, {"x": x})["scores"] for x in data])
    accuracy = armnnc.verify(plain.source, plain.file, verification=on(tmp_path, data), min_snr=-50).accuracy
    assert (accuracy.origin, accuracy.samples) == ("data", 12)
    assert accuracy.outputs[0].snr_db == pytest.approx(snr_of_what_varies(got, want), abs=0.01)
    assert accuracy.outputs[0].top1_agreement == np.mean(got.argmax(1) == want.argmax(1)) < 1


def test_verify_knows_which_samples_calibration_saw(plain, tmp_path):
    accuracy = armnnc.verify(plain.source, plain.file, verification=on(tmp_path)).accuracy
    assert (accuracy.origin, accuracy.outputs) == ("held_out", plain.report.accuracy.outputs)
    with pytest.raises(armnnc.VerificationError, match="not the 80 asked for"):
        armnnc.verify(plain.source, plain.file, verification=on(tmp_path), min_snr=80)


def change_constant(layer, slot, change=np.asarray, **info):
    old = layer.inputs[slot]
    new = replace(old.info, **info)
    value = Value(new, constant=ConstTensor(new, np.ascontiguousarray(change(old.data), old.data.dtype)))
    layer.inputs = (*layer.inputs[:slot], value, *layer.inputs[slot + 1 :])


def rescale(layer, factor, slots=(1, 2)):
    for slot in slots:
        steps = layer.inputs[slot].quantization
        change_constant(layer, slot, quantization=Quantization.per_axis(np.multiply(steps.scales, factor), steps.axis))


def shift_zero_point(layer):
    steps = layer.output.quantization
    layer.output.info = replace(layer.output.info, quantization=Quantization.per_tensor(steps.scale, steps.offset + 30))


FAULTS = {
    "a mirrored kernel": (1, "clipped", lambda layer: change_constant(layer, 1, lambda data: data[:, ::-1])),
    "two channels swapped": (
        2,
        "mixed",
        lambda layer: change_constant(layer, 1, lambda data: data[[1, 0, *range(2, 16)]]),
    ),
    "weights 5% too large": (3, "wide", lambda layer: rescale(layer, 1.05)),
    "no bias": (4, "scores", lambda layer: change_constant(layer, 2, np.zeros_like)),
    "a lost ReLU": (0, "first", shift_zero_point),
    "a bias at a scale of its own": (2, "mixed", lambda layer: rescale(layer, 1.01, slots=[2])),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_layer_is_no_mere_loss_of_accuracy(plain, tmp_path, fault):
    (position, tensor, plant), network = FAULTS[fault], armnnc.load(plain.file)
    plant(weighted(network)[position])
    armnnc.save(network, tmp_path / "wrong.armnn")
    with pytest.raises(armnnc.VerificationError) as raised:
        armnnc.verify(plain.source, tmp_path / "wrong.armnn", verification=on(tmp_path))
    assert (raised.value.report.verdict, raised.value.report.first_divergence) == ("failed", tensor)


def test_on_the_real_cpu_acc(plain, tmp_path):
    options = on(tmp_path, runner=runner("CpuAcc"))
    report = armnnc.verify(plain.source, plain.file, backend="CpuAcc", verification=options)
    assert "CpuAcc" in report.reason
    assert report.accuracy.outputs[0].snr_db == pytest.approx(plain.report.accuracy.outputs[0].snr_db, abs=3)


@pytest.mark.parametrize(("shift", "verdict"), [(0.002, "verified"), (0.007, "not verified"), (0.02, "failed")])
def test_a_device_may_end_an_int8_loop_only_as_far_off_as_its_rounding_explains(shift, verdict, tmp_path, monkeypatch):
    m, data = Net(), samples(1, (1, 5, 1, 4))[0]
    weights = m.normal(2, 1, 16, 4) / 2
    _, last = m.op("LSTM", m.input("x", data.shape), *weights, hidden_size=4, out=2)
    loop, run_layers = quantized(tmp_path, m.pack(last), data, verify=False), ArmnnExecutor.run_layers

    def shifted(self, inputs, fed):
        for value, x in run_layers(self, inputs, fed):
            yield value, x if value.producer.kind == "Reshape" else x + shift

    monkeypatch.setattr(ArmnnExecutor, "run_layers", shifted)
    # As when the four elements happen to show none of the reference pass's own error.
    monkeypatch.setattr(int8_layers, "_DEVICE_NOISE", 0)
    try:
        report = armnnc.verify(loop.source, loop.file, verification=on(tmp_path, data, runner=runner()))
    except armnnc.VerificationError as error:
        report = error.report
    assert report.verdict == verdict, report.reason
    assert ("from the reference pass" in report.reason) == (verdict != "verified")


@pytest.mark.parametrize(("source", "theirs"), [(ONNX, ONNX_INT8), (TFLITE, TFLITE_INT8)])
def test_a_file_quantised_elsewhere(tmp_path, source, theirs):
    armnnc.convert(theirs, tmp_path / "theirs.armnn", verify=False)
    report = armnnc.verify(source, tmp_path / "theirs.armnn", verification=DIGITS)
    ((output,), accuracy) = report.accuracy.outputs, report.accuracy
    assert 25 < output.snr_db < 50 and output.top1_agreement == 1
    assert "logits" in [layer.tensor for layer in accuracy.costly_layers[:2]]
    assert {"features", "logits"} <= {tensor.name for tensor in report.tensors}


def rounded(m, x, scale):
    return m.op("DequantizeLinear", m.op("QuantizeLinear", x, scale, np.int8(0)), scale, np.int8(0))


def test_any_conversion_warns_of_an_output_that_swallows_its_scores(tmp_path):
    def warnings(step):
        m = Net()
        scores = rounded(m, m.op("Sigmoid", rounded(m, m.input("x", SHAPE), 0.05), out="scores"), 1 / 128)
        found = m.op("Concat", rounded(m, m.input("boxes", SHAPE), step), scores, axis=1)
        return Converted(tmp_path, m.pack(rounded(m, found, step)), verify=False).notes("warning")

    assert "steps of 2.5, which swallows the channels from node 2 'scores'" in warnings(2.5)
    assert not warnings(0.05)


def test_channels_that_only_the_data_shows_to_be_swallowed(tmp_path):
    m = Net()
    model = m.pack(m.conv(m.input("x", SHAPE), 3, 6, 3, rows=np.array([100, 100, 100, 100, 0.01, 0.01])))
    assert in_8_bits(quantized(tmp_path, model).network) == [False], "the search should not round such an output"
    with pytest.raises(armnnc.VerificationError, match=r"in \[:, 4:6, :, :\].* keep the outputs in float"):
        quantized(tmp_path, model, int8_bindings=True)


def test_float16_has_the_same_account(tmp_path):
    accuracy = Converted(tmp_path, classifier(), fp16=True, verification=on(tmp_path)).report.accuracy
    assert 50 < accuracy.outputs[0].snr_db < 90 and accuracy.outputs[0].top1_agreement == 1
    assert sum(layer.share for layer in accuracy.costly_layers) == pytest.approx(1, abs=0.1)
    assert Converted(tmp_path, classifier()).report.accuracy is None
    with pytest.raises(armnnc.VerificationError, match="not the 300 asked for"):
        Converted(tmp_path, classifier(), fp16=True, min_snr=300, verification=on(tmp_path))


def test_the_layers_errors_add_up_to_the_outputs(tmp_path):
    m = Net()
    x = m.relu(m.conv(m.relu(m.conv(m.input("x", SHAPE), 3, 16, 3)), 16, 16, 3))
    accuracy = quantized(tmp_path, m.pack(m.conv(x, 16, 8)), recipe=ALL_PLAIN).report.accuracy
    noise = sum(10 ** (-layer.snr_db / 10) for layer in accuracy.costly_layers)
    assert len(accuracy.costly_layers) == 3
    assert -10 * np.log10(noise) == pytest.approx(accuracy.outputs[0].snr_db, abs=1.5)


def twins():
    """Its output is the small difference between like channels, which 8 bits lose."""
    m = Net()
    weights = np.float32(m.normal(1, 3, 3, 3) + 0.01 * m.normal(8, 3, 3, 3))
    alike = m.op("Conv", m.input("x", SHAPE), weights, out="<twins>")
    return m.pack(m.op("Conv", alike, np.float32([1, -1] * 4).reshape(1, 8, 1, 1), out="y"))


def test_a_file_stays_in_float_rather_than_fail(tmp_path):
    file = quantized(tmp_path, twins())
    assert file.report.verified and "all layers are in float" in file.notes("warning")


def test_a_file_below_the_floor_is_not_written(tmp_path):
    source, file = saved(tmp_path, twins()), saved(tmp_path, b"the last good file", "m.armnn")
    flags = "--int8", "--min-snr", 200, "--data", *on(tmp_path).data
    assert "POOR ACCURACY" in command("convert", source, "-o", file, *flags, status=1).errors
    assert file.read_bytes() == b"the last good file"


def test_the_terminal_and_all_reports_name_the_loss_and_the_layer(tmp_path):
    file = quantized(tmp_path, twins(), recipe=ALL_PLAIN, verify=False)
    paths = {kind: tmp_path / f"report.{kind}" for kind in ("json", "html", "md", "xml")}
    flags = [word for path in paths.values() for word in ("--report", path)]
    shown = command("verify", file.source, file.file, "--data", *on(tmp_path).data, *flags, status=1).errors
    accuracy = json.loads(paths["json"].read_text())["accuracy"]
    figure = f"{accuracy['outputs'][0]['snr_db']:.1f}"
    assert accuracy["costly_layers"][0]["tensor"] == "<twins>" and accuracy["costly_layers"][0]["share"] > 0.8
    assert f"failed: POOR ACCURACY: output 'y' has SNR {figure} dB (" in shown and "where it needs 15 dB" in shown
    assert "--min-snr" in shown and json.loads(paths["json"].read_text())["verdict"] == "failed"
    assert "POOR ACCURACY" in next(ElementTree.parse(paths["xml"]).iter("failure")).get("message")
    assert "costs most: node 0 '<twins>'" in shown and "calibration did not see" in shown
    for text in (paths[kind].read_text() for kind in ("html", "md")):
        assert "POOR ACCURACY" in text and figure in text and "twins" in text and "<twins>" not in text
    assert "The layers that cost most</h2>" in paths["html"].read_text()
    properties = {each.get("name"): each.get("value") for each in ElementTree.parse(paths["xml"]).iter("property")}
    assert f"{float(properties['snr_db.y']):.1f}" == figure and "<twins>" in properties["costly_layer.1"]
    assert armnnc.read_reports(paths["json"])[0].accuracy.outputs[0].is_poor
