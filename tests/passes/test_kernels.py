"""The exchange of slow kernels."""

import numpy as np
import pytest

from armnnc import network as nn
from armnnc.builder import reductions
from armnnc.builder.convolution import convolve, convolve_transposed
from armnnc.builder.windows import Window
from tests.passes.rewriting import S8, numbers, rewritten
from tests.passes.support import Sketch


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda b, x: reductions.mean(b, x, [1, 2]), "Average"),
        (lambda b, x: reductions.mean(b, x, [2, 3]), "Mean"),
        (lambda b, x: reductions.arg_extreme(b, b.floor(x), 3, largest=True), "Floor Reshape Transpose Reshape Max"),
        (lambda b, x: b.pad_axis(x, 3, 1, 2, 0.5), "Concat"),
        (lambda b, x: b.pad_axis(x, 3, 0, 200), "Pad"),
        (lambda b, x: b.prelu(x, b.full([5], 0.2)), "LeakyReLu"),
        (lambda b, x: b.prelu(x, numbers(b, 5)), "Prelu"),
        (lambda b, x: reductions.standardize(b, x, [3], 1e-5)[0], "Mean Sub Mul Mean Add Sqrt Div"),
        (lambda b, x: b.mul(x, b.rsqrt(b.add(x, 4.0))), "Add Rsqrt Mul"),
    ],
)
def test_exchanges(build, expected):
    b = Sketch()
    assert rewritten("slow_kernels", b.giving(build(b, b.input(1, 16, 17, 5)))) == expected


@pytest.mark.parametrize(("scale", "expected"), [(0.1, "Average"), (0.05, "Mean")])
def test_a_quantised_mean_is_a_pool_only_at_its_inputs_scale(scale, expected):
    b = Sketch()
    x = b.input(1, 3, 3, 4, data_type=S8, quantization=nn.Quantization.per_tensor(0.1))
    y = b.emit(nn.MeanDescriptor((1, 2), True), x, data_type=S8, quantization=nn.Quantization.per_tensor(scale))
    assert rewritten("slow_kernels", b.giving(y)) == expected


@pytest.mark.parametrize(("stride", "width", "divides"), [(1, 32, True), (2, 32, True), (1, 33, False), (2, 39, True)])
def test_a_stem_computes_neighbouring_pixels_together(stride, width, divides):
    b, steps, rng = Sketch(), nn.Quantization.per_tensor(0.1, 5), np.random.default_rng(0)
    window = Window((stride, stride), [(1, 1), (2, 0)], (1, 1))
    weights = b.constant(rng.integers(-127, 128, (8, 3, 3, 3)), S8, nn.Quantization.per_tensor(0.001, 3))
    x = b.input(1, 32, width, 3, data_type=S8, quantization=steps)
    stem = b.like(x, nn.Convolution2dDescriptor(**window.fields(), data_layout=nn.DataLayout.NHWC), x, weights)
    draft = b.giving(b.dequantize(b.activation(stem, nn.ActivationFunction.ReLu)))
    assert rewritten("first_convolution", draft) == f"Convolution2d ReLu {'Reshape ' * divides}Dequantize"


def test_arithmetic_on_the_pixels_of_an_image_is_done_in_long_rows():
    b = Sketch()
    y = b.sub(b.mul(b.tanh(b.input(1, 128, 128, 3)), 2.0), 1.0)
    assert rewritten("long_rows", b.giving(b.add(y, 1.0))) == "TanH Reshape Mul Sub Reshape Add"


def test_an_interleaved_state_is_transposed_at_both_ends():
    b = Sketch()
    state = b.input(2, 128, 2)
    parts = [b.tanh(b.pick(state, 2, 0)), b.relu(b.pick(state, 2, 1))]
    expected = "Transpose Slice Reshape TanH Slice Reshape ReLu Reshape Reshape Concat Transpose"
    assert rewritten("long_rows", b.giving(b.stack(parts, 2))) == expected


@pytest.mark.parametrize(("channels", "count"), [(8, 1), (256, 2)])
def test_small_groups_are_one_convolution(channels, count):
    b, window = Sketch(), Window((1, 1), [(0, 0)] * 2, (1, 1))
    y = convolve(b, b.input(1, 6, 6, channels), numbers(b, channels, 3, 3, channels // 2), None, window, groups=2)
    assert [layer.kind for layer in b.giving(y).network.layers].count("Convolution2d") == count


@pytest.mark.parametrize(("stride", "kernel"), [(2, 2), (2, 3), (2, 4), (2, 5), (3, 3), (3, 4)])
def test_a_transposed_convolution_is_interleaved_whenever_its_output_is_whole_blocks(stride, kernel):
    for before, after in np.ndindex(2, 2):
        b = Sketch()
        window = Window((stride, stride), [(before, after)] * 2, (1, 1))
        y = convolve_transposed(b, b.input(2, 4, 5, 3), numbers(b, 2, kernel, kernel, 3), numbers(b, 2), window)
        expected = "TransposeConvolution2d" if y.shape[1] % stride else "Convolution2d DepthToSpace"
        assert rewritten("slow_kernels", b.giving(y)) == expected
