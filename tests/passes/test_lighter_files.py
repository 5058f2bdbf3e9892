"""Weights in fewer bytes and fewer copies, and the forms for one back end. Each runs on the real Arm NN."""

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.builder import convolution, gathering, products
from armnnc.builder.emitter import I32
from armnnc.builder.windows import Window
from armnnc.network.narrow import WidenedTensor
from armnnc.passes import Settings, optimize
from armnnc.passes.tune import dense_weights
from armnnc.runner import RunnerOptions
from armnnc.runner.measuring import Profiler
from tests.passes.rewriting import convolved, numbers, rewritten
from tests.passes.support import Sketch, after, variants
from tests.support.converting import Converted
from tests.support.faults import by_the_definitions, complaints, drawn
from tests.support.oracle import run_real, runner
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec, constant

S8, S16, scaled = nn.DataType.QAsymmS8, nn.DataType.QSymmS16, nn.Quantization.per_tensor
BACKENDS = ("CpuRef", "CpuAcc", "GpuAcc")
RNG = np.random.default_rng(0)
COUNTS = RNG.integers(-127, 128, (32, 256)).astype("f4")
SCALES = RNG.uniform(1e-3, 1e-2, (32, 1)).astype("f4")


def finished(draft, tmp_path, inputs=None, backends=BACKENDS, tolerance=1e-5, **settings):
    """The network as it loads from its file, which must give the draft's results."""
    inputs = inputs or drawn(draft.network)
    wanted = by_the_definitions(draft.network, inputs).astype("f8")
    armnnc.save(optimize(draft, Settings(**settings)).network, file := tmp_path / "m.armnn")
    results = [run_real(file, inputs, backend=backend)[0] for backend in backends]
    for got in [*results, *armnnc.run(file, dict(enumerate(inputs))).values()]:
        np.testing.assert_allclose(got, wanted, atol=tolerance * np.abs(wanted).max())
    return armnnc.load(file)


def dense(weights, rows=256, **target):
    b = Sketch(**target)
    return b.giving(products.dense(b, b.input(rows, 256), b.constant(weights), numbers(b, 32)))


@pytest.mark.parametrize(
    ("weights", "stored_as", "layers"),
    [
        ((COUNTS * SCALES).astype("f2").astype("f4"), "Float16", 2),
        (COUNTS * np.float32(0.013), "QAsymmS8", 1),
        ((COUNTS + 100) * np.float32(0.013), "QAsymmS8", 1),
        (COUNTS * SCALES * (np.arange(32) > 0)[:, None].astype("f4"), "QAsymmS8", 2),
        (np.rint(COUNTS / 18) * SCALES, "QAsymmS8", 2),
        ((COUNTS + 100) * SCALES, "Float32", 1),
        (COUNTS * SCALES * np.where(np.arange(COUNTS.size) == 8000, 1.0001, 1).reshape(32, -1), "Float32", 1),
    ],
    ids=["float16", "int8", "uint8", "scales", "int4", "beyond int8", "one weight off"],
)
def test_weights_are_stored_as_narrow_as_is_exact(weights, stored_as, layers, tmp_path):
    network = finished(dense(weights), tmp_path, source_bytes=0)
    formats = armnnc.inspect(tmp_path / "m.armnn")["number_formats"]
    assert max(formats, key=lambda name: formats[name]["weight_bytes"]) == stored_as
    assert len(network.layers) == layers
    assert (tmp_path / "m.armnn").stat().st_size < weights.size * nn.DataType[stored_as].dtype.itemsize + 2000


def test_no_scales_follow_a_layer_if_that_would_slow_the_network():
    assert variants(after("narrow_weights", dense(COUNTS * SCALES, rows=1), source_bytes=0)) == ["FullyConnected"]


@pytest.mark.parametrize("where", ["before", "beside"])
def test_no_constant_is_widened_next_to_a_reduction_which_would_then_abort(where, tmp_path):
    b = Sketch()
    x, total = b.input(256, 2, 2), nn.ReduceDescriptor(True, (1, 2))
    offsets = b.constant(COUNTS[0].reshape(256, 1, 1))
    result = b.maximum(b.emit(total, x), offsets) if where == "before" else b.emit(total, b.maximum(x, offsets))
    draft = b.giving(result if where == "before" else b.add(result, b.emit(total, x)))
    finished(draft, tmp_path, backends=["CpuAcc"], source_bytes=0)


def test_a_narrow_constant_survives_loading_and_saving(tmp_path):
    network = finished(dense(COUNTS), tmp_path, backends=(), source_bytes=0)
    armnnc.save(network, tmp_path / "again.armnn")
    assert (tmp_path / "again.armnn").read_bytes() == (tmp_path / "m.armnn").read_bytes()


def test_shared_narrow_weights_and_biases_of_convolutions_load(tmp_path):
    b = Sketch()
    weights, bias = (b.constant(RNG.normal(size=shape).astype("f2").astype("f4")) for shape in [(128, 1, 1, 4), 128])
    window = Window((1, 1), [(0, 0)] * 2, (1, 1))
    x, y = (convolution.convolve(b, b.input(1, 2, 2, 4), weights, bias, window) for _ in range(2))
    network = finished(b.giving(b.maximum(x, y)), tmp_path, source_bytes=0)
    assert [type(value.constant) for value in network.constants()] == [WidenedTensor] * 3


@pytest.mark.parametrize(("release", "source_bytes"), [("20.08", 0), ("23.08", 40_000)])
def test_weights_stay_wide_for_2008_and_if_the_source_is_as_large(release, source_bytes):
    draft = after("narrow_weights", dense(COUNTS, release=release), source_bytes=source_bytes)
    assert not any(isinstance(value.constant, WidenedTensor) for value in draft.network.constants())


def test_the_user_is_told_of_weights_that_had_to_widen(tmp_path):
    def notes(zero_points):
        m = OnnxMaker()
        stored, scales = RNG.integers(0, 256, (256, 256)).astype("u1"), RNG.uniform(1e-3, 1e-2, 256).astype("f4")
        weights = m.op("DequantizeLinear", stored, scales, zero_points.astype("u1"), axis=1)
        return Converted(tmp_path, m.pack(m.op("MatMul", m.input("x", (64, 256)), weights))).notes("note")

    assert "times the whole source; --int8 would keep them small" in notes(RNG.integers(100, 150, 256))
    assert "whole source" not in notes(np.full(256, 128))


def stored_types(network):
    tensors = (value.constant for value in network.constants())
    return sorted(tensor.narrow.info.data_type.name for tensor in tensors if isinstance(tensor, WidenedTensor))


HALVES = (COUNTS * SCALES).astype("f2").astype("f4")


@pytest.mark.parametrize(("epsilon", "added"), [(1e-5, 0), (np.linspace(1, 2, 32), 1)])
def test_float16_weights_come_with_an_8_bit_constant_so_that_fast_math_narrows_nothing(epsilon, added, tmp_path):
    b = Sketch()
    draft = b.giving(b.maximum(products.dense(b, b.input(2, 256), b.constant(HALVES)), epsilon))
    network = finished(draft, tmp_path, source_bytes=0)
    assert stored_types(network) == ["Float16", "QAsymmS8"]
    assert len(network.layers) == 2 + added
    assert complaints(tmp_path / "m.armnn", "GpuAcc") == []


def test_check_warns_once_of_a_file_that_fast_math_would_narrow(tmp_path):
    b = Sketch()
    x = b.input(2, 256)
    ours = b.giving(*(products.dense(b, x, b.constant(HALVES * factor)) for factor in (1, 2)))
    b = Sketch()
    (weights,) = b.append(nn.DequantizeDescriptor(), [b.constant(HALVES.astype("f2"))], [nn.TensorInfo(HALVES.shape)])
    theirs = b.giving(products.dense(b, b.input(2, 256), weights))
    for draft in (after("narrow_weights", ours, source_bytes=0), theirs):
        armnnc.save(draft.network, tmp_path / "m.armnn")
        warnings = " ".join(complaints(tmp_path / "m.armnn", "GpuAcc"))
        assert warnings.count("fast math computes the whole file in float16") == 1


def test_a_source_with_float16_weights_keeps_its_size(tmp_path):
    m = OnnxMaker()
    model = Converted(tmp_path, m.pack(m.op("MatMul", m.input("x", (1, 32)), m.op("Cast", HALVES.astype("f2"), to=1))))
    assert model.file.stat().st_size < 1.15 * model.source.stat().st_size


def onnx_table(scale_shape, zero_type=None, **attributes):
    m = OnnxMaker(21)
    zeros = RNG.integers(0, 16, scale_shape).astype(zero_type) if zero_type else None
    stored = RNG.integers(0, 16, (2100, 128)).astype(zero_type or "i1")
    table = m.op("DequantizeLinear", stored, RNG.uniform(0.01, 1, scale_shape).astype("f4"), zeros, **attributes)
    return m.pack(m.op("Gather", table, m.input("ids", (3,), "int32")))


def tflite_table():
    m = Maker()
    scales = constant(RNG.uniform(0.01, 1, (2100, 4)).astype("f2"))
    stored = RNG.integers(0, 256, 2100 * 64).astype("u1")
    table = Spec((2100, 128), "int4", data=stored, blocks=(scales, 32))
    m.output(m.op("EMBEDDING_LOOKUP", m.input(Spec((3,), "int32")), table, out=Spec((3, 128))))
    return m.pack()


TABLES = {
    "blocks": lambda: onnx_table((2100, 4), block_size=32),
    "uneven blocks": lambda: onnx_table((2100, 3), "u1", block_size=48),
    "blocks of rows": lambda: onnx_table((66, 128), "u1", axis=0, block_size=32),
    "rows": lambda: onnx_table((2100,), axis=0),
    "rows with zero points": lambda: onnx_table((2100,), "u1", axis=0),
    "columns": lambda: onnx_table((128,)),
    "tflite": tflite_table,
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_with_several_scales_keeps_a_byte_for_each_number(name, tmp_path):
    model = Converted(tmp_path, TABLES[name]())
    assert model.file.stat().st_size < 1.2 * 2100 * 128
    model.assert_gives_the_sources(np.int32([2099, 0, 77]), rtol=0, atol=0)


@pytest.mark.parametrize(("block_size", "bytes_each"), [(512, 1), (32, 4)])
def test_4_bit_weights_stay_narrow_if_a_block_is_a_whole_row(block_size, bytes_each, tmp_path):
    m, blocks = OnnxMaker(), 512 // block_size
    packed = RNG.integers(0, 256, (64, blocks, block_size // 2)).astype("u1")
    scales = RNG.uniform(0.01, 0.1, 64 * blocks).astype("f4")
    sizes = {"K": 512, "N": 64, "bits": 4, "block_size": block_size}
    model = Converted(
        tmp_path, m.pack(m.op("com.microsoft.MatMulNBits", m.input("x", (32, 512)), packed, scales, **sizes))
    )
    assert model.file.stat().st_size // (64 * 512) == bytes_each
    assert ("as float32 in the file" in model.notes("note")) == (bytes_each == 4)


def test_fp16_narrows_an_embedding_table():
    b = Sketch()
    draft = b.giving(gathering.gather(b, numbers(b, 512, 64), b.input(3, data_type=I32), 0))
    draft = after("float16", draft, float16_peaks=lambda _: {})
    assert [value.data_type.name for value in draft.network.constants()] == ["Float16"]


@pytest.mark.parametrize("quantized", [False, True])
def test_dense_weights_are_stored_as_in_by_out(quantized, tmp_path):
    b = Sketch()
    x = b.input(2, 256, data_type=S8, quantization=scaled(0.02, 3)) if quantized else b.input(2, 256)
    weights = b.constant(np.tile(COUNTS, (2, 1)), *((S8, scaled(1e-3)) if quantized else ()))
    draft = b.giving(b.like(x, nn.FullyConnectedDescriptor(transpose_weight_matrix=True), x, weights))
    (layer,) = finished(draft, tmp_path, tolerance=0.01 if quantized else 1e-5).layers
    assert layer.inputs[1].shape == (256, 64)


def test_a_tied_table_is_stored_once_as_in_by_out(tmp_path):
    b = Sketch()
    table = numbers(b, 20_000, 8)
    rows = b.emit(nn.GatherDescriptor(0), table, b.input(1, 2, data_type=I32))
    network = finished(b.giving(products.dense(b, rows, table)), tmp_path, [np.int32([[19_999, 7]])])
    assert [value.shape for value in network.constants()] == [(8, 20_000)]


def test_a_long_recurrence_shares_one_copy_of_its_weights(tmp_path, monkeypatch):
    def recurrence(steps):
        b = Sketch()
        x, weights, bias = b.input(1, 64), numbers(b, 64, 64), numbers(b, 64)
        for _ in range(steps):
            x = b.sigmoid(products.dense(b, x, weights, bias))
        return b.giving(x)

    monkeypatch.setattr(dense_weights, "_MAX_COPIED_BYTES", 100_000)
    assert "BatchMatMul" not in variants(optimize(recurrence(4)))
    network = finished(recurrence(5), tmp_path)
    assert [layer.kind for layer in network.layers].count("BatchMatMul") == 5
    assert len(network.constants()) == 2


@pytest.mark.parametrize(
    ("preferred", "rows", "kind"),
    [("CpuAcc", 256, "BatchMatMul"), ("CpuAcc", 16, "FullyConnected"), (None, 256, "FullyConnected")],
)
def test_many_rows_on_cpu_acc_take_the_product_that_copies_no_weights(preferred, rows, kind):
    b = Sketch(preferred=preferred)
    draft = b.giving(products.dense(b, b.input(rows, 512), numbers(b, 512, 512)))
    assert rewritten("dense_weights", draft) == kind


@pytest.mark.parametrize("zero_point", [0, -300])
def test_only_a_16_bit_output_needs_a_table(zero_point, tmp_path):
    b = Sketch()
    stored = b.transpose(b.quantize(b.input(4, 6), S16, scaled(7e-5, zero_point)), (1, 0))
    stored = b.quantize(b.abs(b.dequantize(stored)), S16, scaled(0.11, zero_point))
    network = finished(b.giving(b.quantize(b.dequantize(stored), S16, scaled(0.011))), tmp_path, tolerance=0)
    assert [value.size for value in network.constants()] == [65536]


@pytest.fixture(scope="module")
def profiler():
    with Profiler(runner("CpuAcc"), RunnerOptions(backends=("CpuAcc",))) as process:
        yield process


def one_channel_depthwise(b):
    window = Window((2, 1), [(1, 1), (2, 1)], (1, 1))
    return convolution.depthwise(b, b.input(1, 19, 18, 1), numbers(b, 1, 7, 6, 8), numbers(b, 8), window)


def one_channel_depthwise_in_int8(b):
    x = b.input(1, 19, 18, 1, data_type=S8, quantization=scaled(0.02, 3))
    steps = nn.Quantization.per_axis([1e-3, 2e-3, 3e-3, 4e-3], 3)
    weights = b.constant(COUNTS[0, :160].reshape(1, 5, 8, 4), nn.DataType.QSymmS8, steps)
    return b.like(x, nn.DepthwiseConvolution2dDescriptor(data_layout=nn.DataLayout.NHWC), x, weights)


def prelu_by_channel(b):
    return b.abs(b.emit(nn.PreluDescriptor(), b.neg(b.input(1, 16, 16, 8)), numbers(b, 1, 1, 1, 8)))


def channels_first_input(b):
    return convolved(b, b.transpose(b.input(1, 8, 16, 64), (0, 2, 3, 1)), 4)


def short_rows_into_an_output(b):
    return b.reshape(b.abs(b.input(1, 16, 16, 2)), (1, 256, 2))


def narrow_float_convolution(b):
    return b.abs(convolved(b, convolved(b, b.input(1, 16, 16, 1), 4, kernel=3, pad=1), 2))


@pytest.mark.parametrize(
    "build",
    [
        one_channel_depthwise,
        one_channel_depthwise_in_int8,
        prelu_by_channel,
        channels_first_input,
        short_rows_into_an_output,
        narrow_float_convolution,
    ],
)
def test_a_form_for_cpu_acc_saves_instructions_and_is_right_everywhere(build, tmp_path, profiler):
    counts = {}
    for preferred, backends in ((None, ()), ("CpuAcc", BACKENDS)):
        b = Sketch(preferred=preferred)
        draft = b.giving(build(b))
        network = finished(draft, tmp_path, backends=backends, tolerance=0.01 if "int8" in build.__name__ else 1e-5)
        counts[preferred] = profiler.measure((tmp_path / "m.armnn").read_bytes(), network, drawn(network)).inferences
    assert counts["CpuAcc"] < counts[None]


@pytest.mark.parametrize(("preferred", "layers"), [(None, 3), ("GpuAcc", 2)])
def test_a_file_for_gpu_acc_gets_no_launch_for_cpu_accs_sake(preferred, layers):
    b = Sketch(preferred=preferred)
    x = b.input(1, 32, 32, 3, data_type=S8, quantization=scaled(0.02))
    weights = b.constant(np.ones((8, 3, 3, 3)), S8, scaled(0.01))
    y = b.like(x, nn.Convolution2dDescriptor(data_layout=nn.DataLayout.NHWC), x, weights)
    assert len(optimize(b.giving(b.dequantize(y))).network.layers) == layers
