"""Forms for CpuAcc that must not lose on four threads, and the first convolution."""

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.builder import products, reductions
from armnnc.builder.convolution import Window, convolve, depthwise
from armnnc.passes import optimize
from armnnc.reference.interpreter import Interpreter
from tests.passes.rewriting import S8, numbers, rewritten
from tests.passes.support import Sketch, after, variants
from tests.support.oracle import run_real

STEPS = nn.Quantization.per_tensor(0.1, 5)
IN_8_BITS = {"data_type": S8, "quantization": STEPS}


def stem(b, kernel=(3, 3), strides=(2, 2), pads=((1, 1), (1, 1)), dilations=(1, 1), size=(45, 50), **kind):
    x = b.channels_last(b.input(1, 3, *size, **kind))
    shape = 8, *kernel, 3
    stored = np.random.default_rng(0).integers(-127, 128, shape)
    scales = nn.Quantization.per_axis(np.linspace(0.0005, 0.001, 8), 0)
    weights = b.constant(stored, nn.DataType.QSymmS8, scales) if kind else numbers(b, *shape)
    layer = nn.Convolution2dDescriptor(**Window(strides, pads, dilations).fields(), data_layout=nn.DataLayout.NHWC)
    return b.like(x, layer, x, weights)


@pytest.mark.parametrize(
    "form",
    [{}, IN_8_BITS, {"pads": ((0, 1), (2, 0)), "dilations": (2, 1)}, {"kernel": (4, 2), "strides": (4, 2)}],
)
def test_a_first_convolution_multiplies_gathered_patches(form):
    b = Sketch(preferred="CpuAcc")
    draft = b.giving(stem(b, **form))
    assert rewritten("image_patches", draft).count("Gather") == 2
    transposes = (layer for layer in after("image_patches", draft).network.layers if layer.kind == "Transpose")
    assert [layer.inputs[0].shape[0] % 8 for layer in transposes] == [0, 0, 0]


@pytest.mark.parametrize(("preferred", "kernel"), [(None, 3), ("CpuAcc", 16)])
def test_not_where_launches_count_or_the_kernel_is_wide(preferred, kernel):
    b = Sketch(preferred=preferred)
    draft = b.giving(stem(b, (kernel, kernel), (kernel, kernel)))
    assert variants(after("image_patches", draft)) == ["Transpose", "Convolution2d"]


@pytest.mark.parametrize(("channels", "is_matrix"), [(3, False), (16, True)])
def test_a_matrix_is_transposed_only_in_whole_blocks(channels, is_matrix):
    b = Sketch(preferred="CpuAcc")
    draft = b.giving(b.relu(b.channels_last(b.relu(b.input(1, channels, 32, 32)))))
    assert ("Reshape" in rewritten("cpu_forms", draft)) == is_matrix


def labels(b):
    return reductions.arg_extreme(b, b.relu(b.input(1, 65, 65, 29)), 3, largest=True)


def test_the_pixels_of_a_large_arg_max_are_filled_up():
    b = Sketch()
    assert rewritten("slow_kernels", b.giving(labels(b))) == "ReLu Reshape Pad Reshape Transpose Slice Reshape Max"


def scores(b, length=131, **kind):
    keys = b.copy(b.input(length, 128, **kind))
    keys = b.transpose(b.reshape(keys, (1, length, 2, 64)), (0, 2, 3, 1))
    steps = nn.Quantization.per_tensor(20) if kind else None
    queries = b.input(1, 2, 3, 64, **kind)
    return b.emit(nn.BatchMatMulDescriptor(), queries, keys, data_type=queries.data_type, quantization=steps)


@pytest.mark.parametrize("kind", [{}, IN_8_BITS])
@pytest.mark.parametrize(("length", "between"), [(128, ""), (131, "Transpose Slice ")])
def test_keys_are_gathered_and_transposed_in_whole_blocks(length, between, kind):
    b = Sketch()
    assert (
        rewritten("data_movement", b.giving(scores(b, length, **kind))) == f"Slice Reshape Gather {between}BatchMatMul"
    )


def test_so_are_keys_that_are_dequantised_and_scaled_on_the_way():
    b = Sketch()
    keys = b.transpose(b.reshape(b.copy(b.input(131, 128, **IN_8_BITS)), (1, 131, 2, 64)), (0, 2, 3, 1))
    draft = b.giving(products.matmul(b, b.input(1, 2, 3, 64), b.mul(b.dequantize(keys), numbers(b, 1, 2, 64, 1))))
    assert rewritten("data_movement", draft) == "Slice Reshape Gather Transpose Slice Dequantize Mul BatchMatMul"


def separable(b, length=300):
    x = b.input(1, 1, length, 32)
    for _ in range(2):
        x = depthwise(b, x, numbers(b, 1, 1, 91, 32), numbers(b, 32), Window((1, 1), [(0, 0), (60, 30)], (1, 1)))
        x = b.relu(convolve(b, x, numbers(b, 32, 1, 1, 32), None, Window((1, 1), [(0, 0)] * 2, (1, 1))))
    return x


@pytest.mark.parametrize(("preferred", "length", "rows"), [(None, 300, 300), ("GpuAcc", 300, 1), (None, 20, 1)])
def test_a_long_1d_depthwise_layer_runs_down_a_column(preferred, length, rows):
    b = Sketch(preferred=preferred)
    draft = b.giving(separable(b, length))
    rewritten("slow_kernels", draft)
    layers = optimize(draft).network.layers
    assert [layer.output.shape[1] for layer in layers if layer.kind.startswith("Depthwise")] == [rows] * 2
    assert sum(layer.kind == "Reshape" for layer in layers) <= 2


def test_it_keeps_its_scale_for_each_channel():
    b = Sketch()
    x = b.input(1, 1, 400, 16, **IN_8_BITS)
    scales = nn.Quantization.per_axis(np.linspace(0.001, 0.01, 16), 3)
    weights = b.constant(np.ones((1, 1, 99, 16)), nn.DataType.QSymmS8, scales)
    y = b.like(x, nn.DepthwiseConvolution2dDescriptor(data_layout=nn.DataLayout.NHWC), x, weights)
    assert rewritten("slow_kernels", b.giving(y)) == "Reshape DepthwiseConvolution2d Reshape"


def batched(b, rows):
    return products.matmul(b, b.input(4, rows, 8), b.input(4, 8, 8))


@pytest.mark.parametrize(
    ("build", "preferred", "expected"),
    [
        (lambda b: b.relu(b.reshape(b.input(1, 1024, 1), (1, 1, 1024, 1))), None, "Linear Reshape ReLu"),
        (lambda b: b.reshape(b.relu(b.input(1024, 2)), (-1,)), None, "ReLu Reshape Slice"),
        (lambda b: b.relu(b.reshape(batched(b, 200), (-1, 8))), None, "BatchMatMul Linear Reshape ReLu"),
        (lambda b: b.relu(b.reshape(batched(b, 20), (-1, 8))), None, "BatchMatMul Reshape ReLu"),
        (lambda b: b.relu(b.reshape(batched(b, 20), (-1, 8))), "CpuAcc", "BatchMatMul Linear Reshape ReLu"),
        (lambda b: b.relu(b.reshape(batched(b, 200), (-1, 8))), "GpuAcc", "BatchMatMul Reshape ReLu"),
        (lambda b: b.dequantize(b.reshape(b.input(1024, 8, **IN_8_BITS), (-1, 4))), None, "Slice Reshape Dequantize"),
    ],
)
def test_a_copy_lets_cpu_acc_drop_a_reshape(build, preferred, expected):
    b = Sketch(preferred=preferred)
    assert rewritten("kept_reshapes", b.giving(build(b))) == expected


@pytest.mark.parametrize("backend", ["CpuAcc", "GpuAcc"])
@pytest.mark.parametrize(
    "build",
    [stem, lambda b: stem(b, **IN_8_BITS), labels, scores, lambda b: scores(b, 128, **IN_8_BITS), separable],
    ids=["patches", "8-bit patches", "arg max", "keys", "8-bit keys", "depthwise"],
)
def test_on_the_back_ends(build, backend, tmp_path):
    b = Sketch(preferred="CpuAcc")
    draft = b.giving(build(b))
    rng = np.random.default_rng(0)
    infos = [binding.info for binding in draft.network.inputs]
    inputs = [rng.integers(-99, 99, info.shape).astype(info.data_type.dtype) for info in infos]
    (want,) = Interpreter(draft.network).run(inputs)
    armnnc.save(optimize(draft).network, tmp_path / "m.armnn")
    (got,) = run_real(tmp_path / "m.armnn", inputs, backend=backend)
    atol = 1 if want.dtype == np.int8 else 1e-5 * np.abs(want).max()
    np.testing.assert_allclose(got.astype(float), want.astype(float), atol=atol)
