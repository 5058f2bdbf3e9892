"""Verification passes sound files, fails faulty ones, and says where the fault is."""

import json
import weakref
from dataclasses import replace

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.verification.source.process import SourceProcess
from tests.support.command import ONNX, ONNX_INT8, TFLITE, TFLITE_INT8, command, relu_model, saved
from tests.support.oracle import EMULATED, convert_with_arm, runner
from tools.networks import mobilenet_like
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

DEEP = {quantized: mobilenet_like(size=24, widths=[8] * 12, quantized=quantized) for quantized in (False, True)}


def change(**fields):
    def plant(layer):
        layer.descriptor = replace(layer.descriptor, **fields)

    return plant


def reverse_weights(layer):
    weights = layer.inputs[1]
    weights.constant = nn.ConstTensor(weights.info, weights.data[..., ::-1])


def requantize(scale=1.0, shift=0):
    def plant(layer):
        value = layer.output
        value.info = value.info.with_type(
            value.data_type,
            nn.Quantization.per_tensor(value.quantization.scale * scale, value.quantization.offset + shift),
        )

    return plant


def scale_weights(layer):
    weights = layer.inputs[1]
    weights.info = weights.info.with_type(
        weights.data_type, nn.Quantization.per_axis(np.array(weights.quantization.scales) * 1.1, 0)
    )
    weights.constant = nn.ConstTensor(weights.info, weights.data)


FAULTS = {
    "reversed weights": ("pointwise7", "Convolution2d", reverse_weights, (False, True)),
    "padding": ("depthwise5", "DepthwiseConvolution2d", change(pad_left=0, pad_right=2), (False, True)),
    "stride": ("depthwise9", "DepthwiseConvolution2d", change(stride_x=2, pad_right=12), (False, True)),
    "stride that changes the shape": ("depthwise9", "DepthwiseConvolution2d", change(stride_y=2), (False, True)),
    "activation": ("pointwise3", "Activation", change(function=nn.ActivationFunction.Abs), (False,)),
    "quantised activation": ("swish", "Activation", change(function=nn.ActivationFunction.ReLu), (True,)),
    "axis": ("scores", "Softmax", change(axis=0), (False, True)),
    "scale": ("pointwise4", "Convolution2d", requantize(scale=1.02), (True,)),
    "zero point": ("pointwise10", "Convolution2d", requantize(shift=1), (True,)),
    "weight scale": ("pointwise6", "Convolution2d", scale_weights, (True,)),
}


@pytest.mark.parametrize(
    ("fault", "quantized"), [(name, quantized) for name, fault in FAULTS.items() for quantized in fault[3]]
)
def test_a_planted_fault_is_laid_at_its_layer(fault, quantized, tmp_path):
    tensor, kind, plant, _ = FAULTS[fault]
    source, file = saved(tmp_path, DEEP[quantized]), tmp_path / "m.armnn"
    assert armnnc.convert(source, file).verified
    network = armnnc.load(file)
    plant(next(layer for layer in network.layers if layer.name.startswith(f"{tensor} #") and layer.kind == kind))
    armnnc.save(network, file)
    with pytest.raises(armnnc.VerificationError) as caught:
        armnnc.verify(source, file)
    assert caught.value.report.first_divergence == tensor
    assert sum(not each.passed for each in caught.value.report.tensors) <= 2


@pytest.mark.parametrize(("source", "tensor"), [(ONNX, "logits"), (ONNX_INT8, "logits_QuantizeLinear_Output")])
def test_a_fault_is_found_through_layout_changes(source, tensor, tmp_path):
    armnnc.convert(source, file := tmp_path / "m.armnn")
    network = armnnc.load(file)
    reverse_weights([layer for layer in network.layers if len(layer.inputs) == 3][-1])
    armnnc.save(network, file)
    report = json.loads(command("verify", source, file, "--json", status=1).stdout)
    assert (report["verdict"], report["first_divergence"]) == ("failed", tensor)


@pytest.mark.parametrize("spec", [Spec((2, 9)), Spec((2, 9), "int8", 0.05, 0)])
def test_swapped_outputs(spec, tmp_path):
    m = Maker()
    m.output(
        *(
            m.op(name, spec if m.raw.inputs else m.input(spec), out=replace(spec, name=name))
            for name in ("RELU", "HARD_SWISH")
        )
    )
    armnnc.convert(source := saved(tmp_path, m.pack()), file := tmp_path / "m.armnn")
    network = armnnc.load(file)
    first, second = network.outputs
    network.outputs = [first._replace(value=second.value), second._replace(value=first.value)]
    armnnc.save(network, file)
    with pytest.raises(armnnc.VerificationError, match=r"first divergence at output '(RELU|HARD_SWISH)'"):
        armnnc.verify(source, file)


@pytest.mark.parametrize("content", [TFLITE.read_bytes(), DEEP[False], DEEP[True]], ids=["digits", "float", "int8"])
def test_files_from_arms_converter_are_verified_layer_by_layer(content, tmp_path):
    source = saved(tmp_path, content)
    report = armnnc.verify(source, convert_with_arm(source, tmp_path / "arm.armnn"))
    assert len(report.tensors) >= 4


def test_arms_half_pixel_resize_fails_at_the_resize(tmp_path):
    m = Maker()
    resized = m.op(
        "RESIZE_BILINEAR", m.input(Spec((1, 3, 3, 2))), [6, 6], out=Spec(name="resized"), half_pixel_centers=True
    )
    m.output(m.op("TANH", resized))
    source = saved(tmp_path, m.pack(infer_shapes=True))
    assert (
        "'resized' (RESIZE_BILINEAR)"
        in command("verify", source, convert_with_arm(source, tmp_path / "arm.armnn"), status=1).errors
    )


def test_a_mismatch_writes_no_file_unless_it_is_kept(tmp_path):
    m = OnnxMaker()
    source, file = saved(tmp_path, m.pack(m.op("Erf", m.input("x", (99,))))), saved(tmp_path, b"old", "model.armnn")
    command("convert", source, "--atol", 0, "--rtol", 0, "--report", tmp_path / "r.json", status=1)
    assert (file.read_bytes(), armnnc.read_reports(tmp_path / "r.json")[0].verdict) == (b"old", "failed")
    command("convert", source, "--atol", 0, "--rtol", 0, "--keep", status=1)
    assert armnnc.verify(source, file).verified


def test_steps_overrides_the_tolerance(tmp_path):
    armnnc.convert(source := saved(tmp_path, DEEP[True]), file := tmp_path / "m.armnn")
    assert "allowed: exact" in command("verify", source, file, "--steps", 0, status=1).errors


def test_a_check_that_cannot_run_is_never_a_pass(tmp_path):
    m = Maker()
    m.output(m.op("FLOOR", m.input(Spec((2,)))))
    m.raw_model.operatorCodes[0].version = 99
    source = saved(tmp_path, m.pack())
    file = tmp_path / "model.armnn"
    file.write_bytes(b"the last good file")
    for flags in ([], ["--strict"]):
        assert "not verified: LiteRT cannot" in command("convert", source, *flags, status=1).errors
        assert file.read_bytes() == b"the last good file"
    assert "not verified: LiteRT cannot" in command("convert", source, "--no-strict").errors
    command("verify", source, file, status=1)


def test_figures(tmp_path):
    scores = armnnc.convert(TFLITE_INT8, tmp_path / "m.armnn").tensors[-1]
    assert (
        scores.output,
        scores.local.steps <= 1,
        scores.accumulated.top1_agreement,
        scores.accumulated.top5_agreement,
    ) == ("digit", True, 1, 1)
    m = OnnxMaker()
    source = saved(tmp_path, m.pack(m.op("Mul", m.input("x", (2,)), [1.0, 1.0001])))
    armnnc.convert(saved(tmp_path, relu_model("x", (2,), "mul0"), "other"), tmp_path / "m.armnn")
    np.save(tmp_path / "x.npy", np.array([3, -4], "f4"))
    with pytest.raises(armnnc.VerificationError) as caught:
        armnnc.verify(source, tmp_path / "m.armnn", verification=armnnc.VerifyOptions(data=tmp_path / "x.npy"))
    figures = caught.value.report.tensors[0].local
    assert (figures.max_abs_error, figures.max_rel_error, figures.cosine, figures.snr_db) == pytest.approx(
        (4, 1, 0.6, 1.938), abs=1e-3
    )


def test_a_mask_of_the_lowest_float_hides_no_error(tmp_path):
    def masked(shift):
        m = OnnxMaker()
        return saved(tmp_path, m.pack(m.op("Add", m.input("x", (3,)), [shift, -3e38, -3e38])), f"shift{shift}")

    armnnc.convert(masked(0.1), tmp_path / "m.armnn")
    with pytest.raises(armnnc.VerificationError):
        armnnc.verify(masked(0.2), tmp_path / "m.armnn")


def test_generated_inputs_are_valid_ids_and_avoid_nan(tmp_path):
    m = OnnxMaker()
    rows = m.op("Gather", np.arange(12, dtype="f4").reshape(3, 4), m.input("ids", (1, 50), "int64"))
    report = armnnc.convert(
        saved(tmp_path, m.pack(m.op("Relu", m.op("Log", m.op("Mul", rows, m.input("x", (4,))))))), tmp_path / "m.armnn"
    )
    assert report.verified
    assert sum(tensor.local.nan_count for tensor in report.tensors) == 0


def test_an_output_that_ignores_the_inputs_is_pointed_out(tmp_path):
    source = saved(tmp_path, relu_model())
    assert "same for all inputs" in command("convert", source, "--range", "x=-2,-1", "--samples", 3, "--seed", 5).errors
    assert "same for all inputs" not in command("convert", source).errors


@pytest.mark.parametrize(("flavour", "backend"), [("23.08", "CpuRef"), (EMULATED, "CpuAcc")])
def test_a_real_runtime_in_place_of_the_reference_pass(flavour, backend, tmp_path):
    flags = "--runner", runner(flavour), "--backend", backend
    assert f"on Arm NN's {backend}" in command("convert", ONNX, "-o", tmp_path / "m.armnn", *flags).errors
    network = armnnc.load(tmp_path / "m.armnn")
    reverse_weights(next(layer for layer in network.layers if layer.kind == "FullyConnected"))
    armnnc.save(network, tmp_path / "m.armnn")
    command("verify", ONNX, tmp_path / "m.armnn", *flags, status=1)
    command("verify", ONNX, tmp_path / "m.armnn", "--runner", tmp_path / "gone", status=2)


def test_a_samples_tensors_are_let_go_before_the_next(tmp_path, monkeypatch):
    finish_run, tensors, still_held = SourceProcess.finish_run, [], []

    def watched(self):
        still_held.append(sum(tensor() is not None for tensor in tensors))
        found = finish_run(self)
        tensors.extend(map(weakref.ref, found.values()))
        return found

    monkeypatch.setattr(SourceProcess, "finish_run", watched)
    armnnc.convert(ONNX, tmp_path / "model.armnn")
    assert set(still_held) == {0}
