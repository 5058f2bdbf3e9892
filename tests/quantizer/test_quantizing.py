"""--int8: what goes into 8 bits, and how exactly."""

import tracemalloc

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import armnnc
from armnnc.accuracy.record import held_out
from armnnc.network import DataType
from armnnc.quantizer.sensitivity import Sensitivity
from armnnc.verification.checks.int8_allowances import AllowanceEvaluator
from tests.quantizer.support import (
    ALL_PLAIN,
    SHAPE,
    UNSCALED,
    Net,
    classifier,
    in_8_bits,
    least_snr,
    on,
    quantized,
    samples,
    snr,
    weighted,
)
from tests.support.command import ONNX_INT8, SAMPLES, TFLITE, TFLITE_INT8, saved
from tests.support.converting import Converted
from tests.support.oracle import run_real, runner


def from_the_source(converted, x):
    return onnxruntime.InferenceSession(converted.source).run(None, {"x": x})


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return quantized(tmp_path_factory.mktemp("plain"), classifier(), recipe=ALL_PLAIN)


def test_all_is_in_8_bits_between_float_bindings(plain):
    assert [kind for kind in plain.kinds if kind.endswith("uantize")] == ["Quantize", "Dequantize"]
    assert {end.info.data_type for end in (*plain.network.inputs, *plain.network.outputs)} == {DataType.Float32}
    assert all(layer.inputs[1].info.is_per_axis for layer in weighted(plain.network))
    assert plain.report.declined == {"CpuAcc": [], "GpuAcc": []}
    activations = [layer.descriptor.variant for layer in plain.network.layers if layer.kind == "Activation"]
    assert activations == ["Activation.Sigmoid"], "the range of a tensor should do the work of its ReLU"


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuAcc"])
def test_it_is_accurate_on_the_real_arm_nn(plain, backend):
    x = samples(1, seed=5)
    assert snr(run_real(plain.file, [x], backend=backend)[0], from_the_source(plain, x)[0]) > 28


def test_a_channel_shuffle_in_8_bits_goes_into_weights(tmp_path):
    m = Net()
    x = m.relu(m.conv(m.input("x", SHAPE), 3, 32, 3))
    kept, worked_on = (m.op("Slice", x, [start], [32], [1], [2]) for start in (0, 1))
    model = m.pack(m.conv(m.op("Concat", kept, m.conv(worked_on, 16, 16), axis=1), 32, 8))
    file = quantized(tmp_path, model, recipe=ALL_PLAIN)
    assert "StridedSlice" not in file.kinds and in_8_bits(file.network) == [True] * 4 and least_snr(file) > 30


def test_an_allowance_passes_through_a_convolution_that_only_picks_channels(tmp_path):
    m = Net()
    x = m.conv(m.input("x", (1, 4, 16, 16)), 4, 16)
    x = m.op("Transpose", m.op("Reshape", x, [1, 2, 8, 16, 16]), perm=[0, 2, 1, 3, 4])
    kept, worked_on = m.op("Split", m.op("Reshape", x, [1, 16, 16, 16]), [8, 8], axis=1, out=2)
    model = m.pack(m.conv(m.op("Concat", kept, m.conv(worked_on, 8, 8), axis=1), 16, 3))
    network = quantized(tmp_path, model, samples(shape=(1, 4, 16, 16)), recipe=ALL_PLAIN).network
    picking = next(layer for layer in weighted(network) if not layer.inputs[1].info.is_scaled)
    x, evaluator = picking.inputs[0], AllowanceEvaluator(network, {})
    evaluator.allowances[x] = np.full(x.shape, 0.25, np.float32)
    evaluator.compute(picking, {x: np.zeros(x.shape, np.float32)})
    np.testing.assert_array_equal(evaluator.allowances[picking.output], 0.25)


def test_a_layer_whose_weights_hold_the_steep_slope_of_a_sign_stays_in_float(tmp_path):
    m = Net()
    model = m.pack(m.conv(m.op("Sign", m.conv(m.input("x", SHAPE), 3, 16, 3)), 16, 8))
    file, x = quantized(tmp_path, model, recipe=ALL_PLAIN, verify=False), samples(1, seed=5)
    assert snr(file(x, backend="CpuAcc")[0], onnxruntime.InferenceSession(model).run(None, {"x": x})[0]) > 30
    assert in_8_bits(file.network) == [False, True]


def test_no_conversion_splits_a_shuffle_though_it_seems_least_noisy_there(tmp_path, monkeypatch):
    monkeypatch.setattr(Sensitivity, "share", lambda _, value, reader: float(value.shape[-1] > 1))
    m = Net()
    # Only the odd channels bear 8 bits.
    x = m.relu(m.conv(m.input("x", (1, 3, 32, 32)), 3, 64, 3, rows=np.tile([1e6, 1], 32)))
    pairs = m.op("Reshape", m.op("Transpose", x, perm=[0, 2, 3, 1]), [-1, 2])
    odd = m.op("Transpose", m.op("Reshape", m.op("Gather", pairs, [1], axis=1), [1, 32, 32, 32]), perm=[0, 3, 1, 2])
    model = m.pack(m.conv(m.relu(m.conv(odd, 32, 64)), 64, 64))
    kinds = quantized(tmp_path, model, samples(shape=(1, 3, 32, 32))).kinds
    assert "Quantize" in kinds and not {"Slice", "Gather"}.intersection(kinds)


def test_the_same_data_give_the_same_bytes(tmp_path):
    assert len({quantized(tmp_path, classifier(), verify=False).file.read_bytes() for _ in range(2)}) == 1


def test_calibration_does_not_see_the_samples_that_judge_it(plain, tmp_path):
    data = samples()
    data[held_out(len(data))] *= 50
    loud = quantized(tmp_path, classifier(), data, min_snr=-90, recipe=ALL_PLAIN)
    assert [layer.output.info for layer in loud.network.layers] == [layer.output.info for layer in plain.network.layers]
    assert (loud.report.accuracy.origin, loud.report.accuracy.samples) == ("held_out", 4)
    assert least_snr(loud) < 10 < least_snr(plain)


@pytest.mark.parametrize(("data", "count"), [(samples(1), 1), (samples(19), 19), (samples(3).repeat(20, 0), 3)])
def test_too_few_samples_are_a_usage_error(tmp_path, data, count):
    with pytest.raises(armnnc.UsageError, match=f"at least 20 different samples.* has {count};"):
        quantized(tmp_path, classifier(), data)


@pytest.mark.parametrize("count", [1, 2])
def test_an_unverified_file_may_have_too_few_samples_to_hold_any_out(tmp_path, count):
    few = quantized(tmp_path, classifier(), samples(count), verify=False)
    assert f"calibration saw only {count} sample" in few.notes("warning")
    accuracy = armnnc.verify(few.source, few.file, verification=on(tmp_path, samples(count))).accuracy
    assert (accuracy.origin, accuracy.samples) == ("calibration", count)


def test_int8_bindings(tmp_path):
    file = quantized(tmp_path, classifier(), int8_bindings=True, recipe=ALL_PLAIN)
    (given,), (made,) = (
        [end.info.quantization for end in ends] for ends in (file.network.inputs, file.network.outputs)
    )
    assert not {"Quantize", "Dequantize"} & set(file.kinds)
    x = samples(1, seed=5)
    (got,) = file(np.clip(np.rint(x / given.scale) + given.offset, -128, 127))
    assert got.dtype == np.int8 and snr((got.astype(int) - made.offset) * made.scale, from_the_source(file, x)[0]) > 28


def uneven_channels(activation):
    m, sizes = Net(), np.geomspace(1, 0.02, 16)
    x = m.conv(m.input("x", SHAPE), 3, 16, 3, rows=sizes)
    x = {
        "Relu": m.relu,
        "Relu6": lambda x: m.op("Clip", x, 0.0, 6.0),
        "PRelu": lambda x: m.op("PRelu", x, m.normal(16, 1, 1) / 4),
    }[activation](x)
    x = m.relu(m.conv(m.op("MaxPool", x, kernel_shape=[2, 2]), 16, 16, 3, group=16, rows=1 / sizes, bias=np.zeros(16)))
    return m.pack(m.conv(x, 16, 8))


@pytest.mark.parametrize("activation", ["Relu", "Relu6", "PRelu"])
def test_equalisation_saves_narrow_channels(tmp_path, activation):
    equalized = quantized(tmp_path, uneven_channels(activation), min_snr=0)
    assert all(in_8_bits(equalized.network)) and "ElementwiseBinary" not in equalized.kinds
    assert (
        least_snr(equalized)
        > least_snr(quantized(tmp_path, uneven_channels(activation), min_snr=0, recipe=UNSCALED)) + 10
    )


def test_cpu_acc_rounds_a_prelu_as_the_reference_pass_does(tmp_path):
    m = Net()
    x = m.op("PRelu", m.conv(m.input("x", SHAPE), 3, 16, 3), np.abs(m.normal(16, 1, 1)) / 4)
    file, x = quantized(tmp_path, m.pack(m.op("Conv", x, np.ones((1, 16, 3, 3), np.float32), out="y"))), samples(1)
    error = run_real(file.file, [x], backend="CpuAcc")[0] - armnnc.run(file.file, {"x": x})["y"]
    assert "Prelu" in file.kinds and abs(error.mean()) < 0.2 * weighted(file.network)[-1].output.quantization.scale


def test_a_range_ignores_what_the_next_function_cannot_tell_apart(tmp_path):
    m = Net()
    x = m.op("Sigmoid", m.conv(m.input("x", SHAPE), 3, 16, 3, rows=30.0))
    file = quantized(tmp_path, m.pack(m.conv(x, 16, 16, 3)))
    assert 255 * weighted(file.network)[0].output.quantization.scale < 16, "its values reach beyond 60 either way"


def test_the_bias_makes_up_for_weights_that_round_to_nothing(tmp_path):
    m, weights = Net(), np.full((4, 64, 1, 1), 0.003, np.float32)
    weights[:, 0] = 1
    model = m.pack(m.op("Conv", m.input("x", (1, 64, 4, 4)), weights))
    file, x = (
        quantized(tmp_path, model, 0.5 + samples(shape=(1, 64, 4, 4)) / 2),
        np.full((1, 64, 4, 4), 0.5, np.float32),
    )
    assert in_8_bits(file.network) == [True]
    assert np.abs(file(x)[0] - (0.5 + 63 * 0.003 * 0.5)).max() < 0.01


def test_no_sum_overflows_with_dead_channels_and_large_biases(tmp_path):
    m, rows = Net(), np.array([1, 1e-9, 0, 1e-30, 1, 1, 1, 1])
    x = m.relu(m.conv(m.input("x", SHAPE), 3, 8, 3, rows=rows, bias=[0, 2, 0, 1, -50, 0, 0, 0]))
    dead = m.relu(m.conv(x, 8, 8, 3, bias=np.full(8, -100)))
    file = quantized(tmp_path, m.pack(m.conv(m.op("Add", x, dead), 8, 8, 3)))
    assert all(in_8_bits(file.network)) and not file.notes("warning")
    for _, weights, bias in (layer.inputs for layer in weighted(file.network)):
        assert (np.abs(bias.data, dtype=float) + 255 * np.abs(weights.data, dtype=float).sum((1, 2, 3)) < 2**31).all()
    x = samples(1, seed=5)
    assert snr(run_real(file.file, [x], backend="CpuAcc")[0], from_the_source(file, x)[0]) > 30


def test_a_normalisation_before_a_convolution_keeps_its_small_factors(tmp_path):
    m, sizes = Net(), np.float32(np.geomspace(1, 0.002, 16))
    x = m.op("MaxPool", m.conv(m.input("x", SHAPE), 3, 16, 3), kernel_shape=[2, 2])
    x = m.op("BatchNormalization", x, np.float32(sizes**0.5), 0.1 * sizes, m.normal(16), np.ones(16, np.float32))
    file = quantized(tmp_path, m.pack(m.conv(m.relu(x), 16, 8, 3, columns=sizes**-0.5)))
    assert "ElementwiseBinary" not in file.kinds and least_snr(file) > 30


def detector():
    """Boxes in pixels and scores from 0 to 1 in one output, as YOLO has them."""
    m = Net()
    x = m.relu(m.conv(m.input("x", SHAPE), 3, 16, 3))
    boxes, scores = m.op("Mul", m.conv(x, 16, 4), 320.0), m.op("Sigmoid", m.conv(x, 16, 3), out="scores")
    return m.pack(m.op("Concat", boxes, scores, axis=1, out="found"))


def test_boxes_and_scores_are_joined_in_float(tmp_path):
    file, x = quantized(tmp_path, detector()), samples(1, seed=5)
    assert all(in_8_bits(file.network)) and "'found' (Concat) stays in float" in file.notes("float_fallback")
    assert np.abs(file(x)[0] - from_the_source(file, x)[0])[:, 4:].max() < 0.03
    assert "swallows" not in file.notes("warning")


def test_an_int8_output_that_swallows_its_scores_fails(tmp_path):
    warnings = quantized(tmp_path, detector(), int8_bindings=True, verify=False).notes("warning")
    assert warnings.count("swallows") == 1 and "output 'found'" in warnings
    with pytest.raises(armnnc.VerificationError, match=r"POOR ACCURACY: output 'found' .* in \[:, 4:7, :, :\]"):
        quantized(tmp_path, detector(), int8_bindings=True)


def test_a_transformer_with_integer_inputs_keeps_its_norm_and_softmax_in_float(tmp_path):
    m = Net()
    x = m.op("Gather", m.normal(600, 32), m.input("ids", (1, 8), "int64"))
    x = m.op("LayerNormalization", x, 1 + m.normal(32) / 4, m.normal(32), out="norm")
    keys, values = (m.op("MatMul", x, m.normal(32, 32) / 12) for _ in range(2))
    mask = m.op("Mul", m.op("Cast", m.op("Equal", m.input("mask", (1, 8), "int64"), 0), to=1), -1e9)
    weights = m.op(
        "Softmax", m.op("Add", m.op("MatMul", x, m.op("Transpose", keys, perm=[0, 2, 1])), mask), out="attention"
    )
    data = {"ids": np.random.default_rng(0).integers(600, size=(48, 8)), "mask": np.tile([1] * 6 + [0] * 2, (48, 1))}
    file = quantized(tmp_path, m.pack(m.op("MatMul", m.op("MatMul", weights, values), m.normal(32, 32))), data)
    assert all(f"'{name}'" in file.notes("float_fallback") for name in ("norm", "attention"))
    assert all(in_8_bits(file.network)) and least_snr(file) > 22
    assert max(value.info.num_bytes for value in file.network.constants()) == 600 * 32


def with_a_fragile_layer(width):
    """Two layers that gain much, and then the difference of two nearly equal channels."""
    m = Net()
    x = m.relu(m.conv(m.relu(m.conv(m.input("x", (1, width, 12, 12)), width, width, 3)), width, width, 3))
    twins = np.float32(m.normal(1, width, 1, 1) + 0.02 * m.normal(2, width, 1, 1))
    return m.pack(m.op("Conv", m.op("Conv", x, twins, out="twins"), np.float32([1, -1]).reshape(1, 2, 1, 1), out="y"))


def test_the_most_sensitive_layers_stay_in_float_and_are_listed(tmp_path):
    file = quantized(tmp_path, with_a_fragile_layer(32), samples(shape=(1, 32, 12, 12)))
    assert in_8_bits(file.network) == [True, True, False, False] and least_snr(file) > 28
    assert "'twins' (Conv) stays in float: 8 bits would cost the outputs more" in file.notes("float_fallback")


def test_min_snr_returns_no_more_layers_to_float_than_it_must(plain, tmp_path):
    assert sum(in_8_bits(quantized(tmp_path, classifier(), min_snr=10).network)) >= 4
    better = quantized(tmp_path, classifier(), min_snr=least_snr(plain) + 4)
    assert least_snr(better) >= least_snr(plain) + 4 and 0 < sum(in_8_bits(better.network)) < 5


@pytest.mark.parametrize(("pattern", "position"), [("wide", 3), ("mi*", 2), ("Gemm", 4)])
def test_keep_float_names_nodes_by_hand(tmp_path, pattern, position):
    file = quantized(tmp_path, classifier(), keep_float=pattern, recipe=ALL_PLAIN)
    assert in_8_bits(file.network) == [each != position for each in range(5)]
    assert "stays in float: --keep-float names it" in file.notes("float_fallback")


def test_a_source_whose_weights_alone_are_quantised(tmp_path):
    m = Net()
    x = m.input("x", (1, 8, 32))
    for _ in range(2):
        stored, scales = m.rng.integers(-127, 128, (32, 32), np.int8), np.float32(m.rng.uniform(1, 3, 32) / 1000)
        x = m.relu(m.op("MatMul", x, m.op("DequantizeLinear", stored, scales, axis=1)))
    file = quantized(tmp_path, m.pack(x), samples(shape=(1, 8, 32)))
    assert in_8_bits(file.network) == [True, True] and least_snr(file) > 30


def test_min_snr_beyond_reach_fails_and_writes_nothing(tmp_path):
    with pytest.raises(armnnc.VerificationError, match="not the 300 asked for") as raised:
        quantized(tmp_path, classifier(), min_snr=300)
    assert raised.value.exit_code == 1 and not (tmp_path / "model.armnn").exists()


def test_a_model_with_nothing_to_quantise_says_so(tmp_path):
    m = Net()
    model = m.pack(m.op("Tanh", m.input("x", SHAPE)), m.op("Identity", m.normal(3)))
    assert "all layers are in float" in quantized(tmp_path, model).notes("warning")


def test_a_tflite_model_for_the_oldest_release(tmp_path):
    options = armnnc.VerifyOptions(data=[SAMPLES / "digits.npz"])
    file = Converted(tmp_path, TFLITE.read_bytes(), int8=True, target="20.08", verification=options, recipe=ALL_PLAIN)
    image = np.load(SAMPLES / "digits.npz")["image"][3].reshape(1, 8, 8, 1)
    assert all(in_8_bits(file.network)) and run_real(file.file, [image], "20.08")[0].argmax() == 3


def test_memory_does_not_grow_with_the_number_of_pictures(tmp_path):
    m = Net()
    source = saved(tmp_path, m.pack(m.conv(m.input("x", (1, 3, 64, 64)), 3, 4, strides=[8, 8])))

    def peak(count):
        (folder := tmp_path / str(count)).mkdir()
        for index in range(count):
            Image.new("RGB", (8, 8), (index, 255 - index, 7)).save(folder / f"{index}.png")
        tracemalloc.start()
        armnnc.convert(
            source,
            tmp_path / "m.armnn",
            int8=True,
            verify=False,
            verification=armnnc.VerifyOptions(data=folder, std=[255]),
        )
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(10) + 10 * 3 * 64 * 64 * 4 > peak(150)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"int8": True, "verification": None}, "--int8 needs --data"),
        ({"int8": True, "fp16": True}, "one of --int8 and --fp16"),
        ({"int8_bindings": True}, "needs --int8"),
        ({"keep_float": "Conv"}, "needs --int8 or --fp16"),
        ({"int8": True, "keep_float": ["no*such"]}, "matches no node"),
        ({"min_snr": 20}, "needs --int8 or --fp16"),
        ({"int8": True, "min_snr": float("nan")}, "finite"),
        ({"int8": True, "min_snr": 20, "verify": False}, "--no-verify"),
    ],
)
def test_options_that_do_not_go_together(tmp_path, options, message):
    with pytest.raises(armnnc.UsageError, match=message):
        Converted(tmp_path, classifier(), **{"verification": on(tmp_path), **options})


@pytest.mark.parametrize("source", [ONNX_INT8, TFLITE_INT8])
def test_a_quantised_source_is_refused(tmp_path, source):
    with pytest.raises(armnnc.UsageError, match="already quantised"):
        quantized(tmp_path, source.read_bytes(), dict(np.load(SAMPLES / "digits.npz")))


@pytest.mark.parametrize("value", [0.001, -3.0, 20.0])
def test_the_range_of_a_padded_tensor_takes_in_the_pad_value(tmp_path, value):
    m = Net()
    x = m.op("Pad", m.relu(m.conv(m.input("x", SHAPE), 3, 16, 3)), [0, 0, 1, 1, 0, 0, 1, 1], value)
    file = quantized(tmp_path, m.pack(m.conv(x, 16, 16, 3)), recipe=ALL_PLAIN, min_snr=0)
    x = samples(1, seed=5)
    assert snr(file(x)[0], from_the_source(file, x)[0]) > 25


def test_a_pad_after_relu6_is_judged_on_its_own(tmp_path):
    m = Net()
    x = m.op("Clip", m.conv(m.input("x", SHAPE), 3, 16, 3), 0.0, 6.0)
    x = m.op("Pad", x, [0, 0, 0, 0, 0, 0, 1, 1], out="padded")
    converted = quantized(tmp_path, m.pack(m.conv(x, 16, 16, 3)))
    assert "padded" in [tensor.name for tensor in converted.report.tensors]


def test_an_int8_file_for_2008_verifies_there(tmp_path):
    m = Net()
    x = m.conv(m.input("x", SHAPE), 3, 16, 3)
    product = m.op("MatMul", m.normal(12, 12), m.op("Add", x, m.conv(x, 16, 16)))
    options = on(tmp_path, runner=runner("20.08"))
    converted = Converted(tmp_path, m.pack(product), int8=True, target="20.08", verification=options)
    assert "Addition" in converted.kinds
    assert in_8_bits(converted.network)[:2] == [True, True]


def test_data_with_nan_is_refused(tmp_path):
    data = samples()
    data[1, 0, 0, 0] = np.nan
    with pytest.raises(armnnc.UsageError, match="input 'x' holds NaN"):
        quantized(tmp_path, classifier(), data)
