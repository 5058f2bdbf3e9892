"""Faults that change an answer a little, or only in a corner, are caught; the sound files beside them pass."""

import re
from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto

import armnnc
from armnnc import network as nn
from armnnc.network.record import Record
from armnnc.verification.execution import executors
from tests.cases.tflite.control import ANCHORS, detection_options
from tests.cases.tflite.recurrent import lstm_inputs
from tests.cases.tflite.rows import S8, TANH, W8, B, F, N, bias, state, window
from tests.cases.weights import W
from tests.support.command import TFLITE_INT8, command, saved
from tests.support.oracle import runner
from tests.verification.support import Verified, change, first, one_node, rewrite, scale_weights, unchanged
from tools.networks import mobilenet_like
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

INT8 = mobilenet_like(size=24, widths=[8] * 3, quantized=True)


def shift_bias(steps, channels=slice(None)):
    def plant(network):
        layer = first(network, "Convolution2d", "pointwise1")
        shifted, step = layer.inputs[2].data.copy(), layer.output.quantization.scale
        shifted[channels] += np.rint(steps * step / np.array(layer.inputs[2].quantization.scales)).astype("i4")[
            channels
        ]
        rewrite(layer.inputs[2], shifted)

    return plant


def test_a_bias_that_is_a_step_off_or_less(tmp_path):
    pair = Verified(tmp_path, INT8)
    assert re.search("'pointwise1' .* steps high on average", pair.failure(shift_bias(1)))
    assert "steps low on average" in pair.failure(shift_bias(-0.4))
    assert "in channel 3" in pair.failure(shift_bias(1, 3))
    assert pair.after(shift_bias(0.02)).verified


def test_scores_beside_large_boxes(tmp_path):
    m = OnnxMaker()
    sizes = np.array([640, 640, 640, 640, 1], "f4").reshape(5, 1)
    pair = Verified(tmp_path, m.pack(m.op("Mul", m.input("x", (1, 5, 30)), sizes)))

    def plant(network):
        factors = next(value for value in network.constants() if value.size == 5)
        rewrite(factors, np.where(factors.data == 1, 1.05, factors.data))

    assert "its channel" in pair.failure(plant)


def onnx_dynamic(*, lstm):
    m, weights = OnnxMaker(), np.random.default_rng(0).integers(-127, 128, (1, 20, 16)).astype("i1")
    x, scale, zero = m.input("x", (6, 1, 16)), np.float32([0.003]), np.int8([0])
    if lstm:
        operands = weights[:, :16], weights[:, 16:], *[None] * 5, scale, zero, scale, zero
        return m.pack(m.op("com.microsoft.DynamicQuantizeLSTM", x, *operands, hidden_size=4))
    stored, step, offset = m.op("DynamicQuantizeLinear", x, out=3)
    sums = m.op("Cast", m.op("MatMulInteger", stored, weights[0, :16], offset, zero[0]), to=TensorProto.FLOAT)
    return m.pack(m.op("Mul", sums, m.op("Mul", step, scale[0])))


DYNAMIC = {
    "dense": one_node("FULLY_CONNECTED", F(2, 40), W8(4, 40), W(4), out=F(2, 4)),
    "lstm": one_node(
        "UNIDIRECTIONAL_SEQUENCE_LSTM", *lstm_inputs(F(2, 9, 5), weights=W8), out=F(), fused_activation_function=TANH
    ),
    "onnx dense": onnx_dynamic(lstm=False),
    "onnx lstm": onnx_dynamic(lstm=True),
}


@pytest.mark.parametrize("name", DYNAMIC)
def test_dynamic_range_layers_are_judged_far_below_their_own_noise(name, tmp_path):
    Verified(tmp_path, DYNAMIC[name]).failure(scale_weights(1.002))


def test_each_step_of_an_integer_lstm_is_judged_by_itself(tmp_path):
    x, hidden = S8(1, 12, 5, scale=0.02), S8(1, 12, 4, scale=1 / 128, zero=0)
    matrices = [W8(4, size) for size in (5, 4) for _ in range(4)]
    content = one_node(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        *[x, *matrices, None, None, None, *(bias(4, x, w) for w in matrices[:4]), None, None],
        *[state(1, 4, like=hidden), state(1, 4, like=Spec((), "int16", 2**-11)), None, None, None, None],
        out=hidden,
        intermediates=[*(Spec((0,), "float32") for _ in range(4)), replace(hidden, shape=(0,))],
        fused_activation_function=TANH,
    )
    pair = Verified(tmp_path, content)
    assert sum(tensor.layer == "Quantize" for tensor in pair.report.tensors) == 12

    def plant(network):
        weights = next(value for value in network.constants() if value.size == 16 * 5)
        rewrite(weights, weights.data * 0.6)

    pair.failure(plant)


def quantised_loop(factor, step, turns):
    m, carried = Maker(), S8(1, 300, scale=1 / 128, zero=0)
    test_index, test = m.subgraph()
    test.output(test.op("LESS", test.input(N()), turns, out=B()))
    test.input(replace(carried))
    body_index, body = m.subgraph()
    count, x = body.input(N()), body.input(replace(carried))
    weights = np.random.default_rng(0).integers(-127, 128, (300, 300)).astype("i1")
    dense = Spec(weights.shape, "int8", factor / 1270, data=weights)
    sums = body.op("FULLY_CONNECTED", x, dense, None, out=S8(1, 300, scale=step, zero=0))
    body.output(body.op("ADD", count, 1), body.op("TANH", sums, out=replace(carried)))
    indices = {"cond_subgraph_index": test_index, "body_subgraph_index": body_index}
    m.output(m.op("WHILE", 0, m.input(replace(carried)), out=[N(), replace(carried, name="y")], **indices)[1])
    return m.pack()


def test_rounding_inside_a_loop_is_measured(tmp_path):
    pair = Verified(tmp_path, quantised_loop(1, 0.0125, 3))
    assert "what rounding inside explains" in pair.failure(scale_weights(0.9))


def test_a_loop_that_rounding_throws_off_is_not_verified(tmp_path):
    report = armnnc.convert(saved(tmp_path, quantised_loop(4, 0.1, 30)), tmp_path / "m.armnn", strict=False)
    assert (report.verdict, report.coverage.macs_judged) == ("not verified", 0)
    assert "cannot judge output 'y' of node 0 't2' (WHILE)" in report.reason


def test_a_quantised_file_whose_tensors_cannot_be_paired_is_not_verified(tmp_path):
    def rename(network):
        for layer in network.layers:
            layer.name = layer.name.replace("wise1", "other")

    pair = Verified(tmp_path, INT8)
    assert "judged 100% of the layers and 100% of the multiply-accumulates" in pair.report.reason
    report = pair.after(rename)
    assert report.verdict == "not verified"
    assert "cannot judge tensor 'depthwise2'" in report.reason
    assert report.coverage.layers - report.coverage.layers_judged == 3
    assert report.coverage.macs - report.coverage.macs_judged == 12 * 12 * 8 * (9 + 8 + 9)


def test_an_output_with_no_finite_value_is_not_verified(tmp_path):
    m = OnnxMaker()
    source = saved(tmp_path, m.pack(m.op("Add", m.input("x", (3,)), [np.nan] * 3, out="y")))
    report = armnnc.convert(source, tmp_path / "m.armnn", strict=False)
    assert (report.verdict, "output 'y'" in report.reason, "no finite value" in report.reason) == ("not verified", 1, 1)


@pytest.mark.parametrize("regular", [False, True])
def test_detections(regular, tmp_path):
    options = detection_options(use_regular_nms=regular, max_detections=6)
    scores = Spec((1, 6, 3), "uint8", 1 / 256, 0)
    anchors = Spec(ANCHORS.shape, "uint8", 0.01, 0, data=np.rint(ANCHORS * 100).astype("u1"))
    operands = Spec((1, 6, 4), "uint8", 0.02, 128), scores, anchors
    pair = Verified(
        tmp_path, one_node("TFLite_Detection_PostProcess", *operands, out=[F(), F(), F(), F()], custom=options)
    )
    assert "has 0 detections, the source " in pair.failure(change("DetectionPostProcess", nms_score_threshold=2.0))
    assert "none of the source's candidates" in pair.failure(change("DetectionPostProcess", scale_x=9.0))
    np.savez(tmp_path / "tied.npz", np.full((1, 6, 4), 128, "u1"), np.full((1, 6, 3), 200, "u1"))
    assert pair.after(unchanged, data=tmp_path / "tied.npz").verified
    pair.failure(change("DetectionPostProcess", nms_iou_threshold=0.01), data=tmp_path / "tied.npz")


def two_by_two():
    m, spec = Maker(), S8(2, 9)
    a, b = (m.input(replace(spec, name=name)) for name in "ab")
    inner = m.op("ADD", a, b, out=replace(spec, name="inner"))
    m.output(m.op("MUL", inner, b, out=replace(spec, name="y")), m.op("SUB", inner, a, out=replace(spec, name="z")))
    return m.pack()


def unscale(network):
    value = network.outputs[0].value
    value.info = value.info.with_type(value.data_type, nn.Quantization.per_tensor(1))


INTERFACES = {
    "lacks the output 'z'; if it was cut on purpose, add: --cut-output y": lambda n: n.outputs.pop(),
    "has an extra output 'inner'": lambda n: n.add_output("inner", n.layers[0].output, 7),
    "output 0 is 'z' in the file, 'y' in the source": lambda n: n.outputs.reverse(),
    "input 0 is 'b' in the file, 'a' in the source": lambda n: n.inputs.reverse(),
    "output 'z' has the binding id 9": lambda n: n.outputs.append(n.outputs.pop()._replace(id=9)),
    "input 'b' has the binding id 9": lambda n: n.inputs.append(n.inputs.pop()._replace(id=9)),
    "output 'y' has scale 1, offset 0 in the file": unscale,
}


@pytest.mark.parametrize("message", INTERFACES)
def test_the_interface(message, tmp_path):
    assert message in Verified(tmp_path, two_by_two()).failure(INTERFACES[message])


def test_cuts_are_recorded_or_evident_or_stated(tmp_path):
    def forget(network):
        network.record = Record()

    assert Verified(tmp_path, two_by_two(), cut_outputs=["inner"]).after(forget).verified
    assert Verified(tmp_path, two_by_two(), cut_inputs=["inner"]).after(forget).verified
    pair = Verified(tmp_path, two_by_two(), cut_outputs=["z", "inner"])
    assert "lacks the output 'inner'" in pair.failure(lambda network: network.outputs.pop())
    pair = Verified(tmp_path, two_by_two(), cut_outputs=["z"])
    assert armnnc.verify(pair.source, pair.file).verified
    assert "--cut-output z" in pair.failure(forget)
    command("verify", pair.source, tmp_path / "changed.armnn", "--cut-output", "z")


def test_relu_does_not_pass_for_relu6(tmp_path):
    pair = Verified(tmp_path, one_node("RELU6", F(1, 50), out=F(1, 50)))
    assert pair.report.coverage.unreached_clamps == []
    plant = change("Activation", function=nn.ActivationFunction.ReLu)
    assert "at the edge of its inputs" in pair.failure(plant)
    (clamp,) = pair.after(plant, ranges={0: (-1, 1)}).coverage.unreached_clamps
    assert clamp.endswith("(RELU6) at 6")


def test_a_clamp_that_no_input_reaches_is_named(tmp_path):
    m = OnnxMaker()
    report = Verified(tmp_path, m.pack(m.op("Clip", m.input("x", (50,)), -0.5, 1000.0, out="y"))).report
    assert [note.text for note in report.notes if "clamp" in note.text] == [
        "no input reached 1 clamp, so a file that lacks one would pass too: node 0 'y' (Clip) at 1000"
    ]


def sound_models():
    steps, everything = S8(64, 8, scale=0.0156, zero=22), np.arange(-128, 128, dtype="i1")
    m = Maker()
    leaky = m.op("LEAKY_RELU", m.input(replace(steps)), out=replace(steps), alpha=0.5)
    m.output(m.op("TRANSPOSE", leaky, [0, 1], out=replace(steps)))
    yield "a no-op at an output", m.pack()
    m = Maker()
    m.input(S8(1))
    m.output(m.op("LEAKY_RELU", replace(steps, shape=(256,), data=everything), out=replace(steps, shape=()), alpha=0.5))
    yield "a constant output", m.pack()
    fine, coarse = S8(256, 1, scale=0.00196, zero=-96), S8(1, 256, scale=0.00528, zero=-40)
    yield "a comparison across scales", one_node("EQUAL", fine, coarse, out=B(256, 256))
    yield "a drifting resize", one_node("RESIZE_BILINEAR", S8(1, 37, 37, 2), [100, 100], out=S8(1, 100, 100, 2))
    m = OnnxMaker()
    full = np.full((64, 4), 127, "i1")
    yield "products that saturate 16 bits", m.pack(m.op("MatMulInteger", m.input("x", (2, 64), "uint8"), full))


@pytest.mark.parametrize("content", [pytest.param(content, id=name) for name, content in sound_models()])
def test_no_false_alarm(content, tmp_path):
    assert Verified(tmp_path, content).report.verified


def test_a_long_mean_of_equal_values_is_no_false_alarm(tmp_path):
    m = OnnxMaker()
    np.save(tmp_path / "grey.npy", np.full((1, 1, 224, 224), 100 / 255, "f4"))
    content = m.pack(m.op("GlobalAveragePool", m.input("x", (1, 1, 224, 224))))
    assert Verified(tmp_path, content, verification=armnnc.VerifyOptions(data=tmp_path / "grey.npy")).report.verified


def test_a_wrong_comparison_is_no_tie(tmp_path):
    pair = Verified(tmp_path, one_node("GREATER", S8(64, 1), S8(1, 64), out=B(64, 64)))

    def plant(network):
        layer = first(network, "Comparison")
        layer.inputs = layer.inputs[::-1]

    assert "results differ" in pair.failure(plant)


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc"])
def test_each_layer_is_judged_on_the_real_runtime(backend, tmp_path):
    pair, real = Verified(tmp_path, INT8), {"runner": runner(backend), "backend": backend, "samples": 1}
    report = pair.after(unchanged, **real)
    assert (report.verdict, len(report.tensors)) == ("verified", len(pair.report.tensors))
    assert re.search("'pointwise1' .* steps high on average", pair.failure(shift_bias(1), **real))


@pytest.mark.parametrize("x", [F(1, 6, 6, 2), S8(1, 6, 6, 2, zero=0)], ids=["float", "int8"])
def test_a_fault_of_arm_nns_own_fusion_shows_in_the_true_file(x, tmp_path):
    m = Maker()
    padded = m.op(
        "MIRROR_PAD", m.input(x), [[0, 0], [1, 1], [1, 1], [0, 0]], out=replace(x, shape=(1, 8, 8, 2), name="padded")
    )
    weights = W8(3, 3, 3, 2) if x.scale else W(3, 3, 3, 2)
    biases = bias(3, x, weights) if x.scale else W(3)
    m.output(m.op("CONV_2D", padded, weights, biases, out=replace(x, shape=(1, 6, 6, 3)), **window(1)))

    def plant(network):
        """With a pad value of 0, Arm NN folds the mirroring into the convolution's padding with zeros."""
        convolution, network.layers = network.layers[-1], []
        mirror = nn.PadDescriptor(((0, 0), (1, 1), (1, 1), (0, 0)), 0.0, nn.PaddingMode.Reflect)
        pad = network.add_layer(mirror, network.inputs[0].value, name="padded #out")
        convolution.inputs = pad.output, *convolution.inputs[1:]
        network.layers.append(convolution)

    report = Verified(tmp_path, m.pack()).after(plant, runner=runner())
    assert report.verdict == "failed"
    assert ("the whole file is off" if x.scale else "end to end") in report.reason


def test_a_fault_between_joined_layers_is_laid_at_its_tensor(tmp_path, monkeypatch):
    run_layers = executors.ArmnnExecutor.run_layers

    def with_shared_memory(self, inputs, fed):
        for value, array in run_layers(self, inputs, fed):
            is_spoiled = not fed and value.producer.name.startswith("pointwise1")
            yield value, array[..., ::-1].copy() if is_spoiled else array

    monkeypatch.setattr(executors.ArmnnExecutor, "run_layers", with_shared_memory)
    assert "(CONV_2D): right by itself, but" in Verified(tmp_path, INT8).failure(unchanged, runner=runner())


def test_without_a_probe_the_outputs_alone_verify_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "write_network", lambda network, stream, release: stream.write(b"no file"))
    report = Verified(tmp_path, TFLITE_INT8.read_bytes()).after(unchanged, runner=runner())
    assert (report.verdict, "only the outputs" in report.reason) == ("not verified", True)


def test_probes_suit_the_oldest_release(tmp_path):
    options = armnnc.VerifyOptions(runner=runner(release="20.08"))
    assert Verified(tmp_path, INT8, target="20.08", verification=options).report.verified
