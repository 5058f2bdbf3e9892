"""For each fault: `check` tells of it, the real back end shows it, and its workaround leaves a file that is right."""

from typing import NamedTuple

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.builder import convolution, functions, pooling, products, reductions
from armnnc.builder.emitter import I32
from armnnc.builder.windows import Window
from armnnc.passes import optimize
from armnnc.runner import Runner, RunnerOptions
from tests.passes.support import Sketch, after, variants
from tests.support.faults import by_the_definitions, complaints, drawn, is_right
from tests.support.oracle import run_real, runner

S8, U8 = nn.DataType.QAsymmS8, nn.DataType.QAsymmU8
scaled = nn.Quantization.per_tensor
UNPADDED = Window((1, 1), ((0, 0), (0, 0)), (1, 1))
EDGES = np.array([0, -0.0, 1, -2, 0.5, 3, np.inf, 1e-30], "f4")


class Case(NamedTuple):
    build: object
    backend: str
    told: str
    inputs: tuple = ()
    # Faults of later releases have only been read, not run.
    can_be_shown: bool = True
    steps: int = 1


CASES = {}


def case(*arguments, **keywords):
    return lambda build: CASES.update({build.__name__: Case(build, *arguments, **keywords)})


@case("CpuAcc", "ignore the gaps")
def concat_with_gaps_on_cpu(b):
    return b.concat([b.add(b.input(3, 16), b.input(3, 16)) for _ in range(2)], 1)


@case("GpuAcc", "gaps between batch entries")
def stack_of_rank_3(b):
    return b.stack([b.input(9, 3, 14), b.input(9, 3, 14)], 1)


@case("GpuAcc", "gaps between batch entries")
def directions_of_a_recurrent_layer(b):
    return b.stack([b.stack([b.input(1, 4) for _ in range(3)], 0) for _ in range(2)], 1)


@case("CpuAcc", "both of its inputs")
def gram_matrices(b):
    x = b.input(3, 4, 2)
    return b.emit(nn.BatchMatMulDescriptor(transpose_y=True), x, x)


@case("CpuAcc", "both of its inputs")
def product_of_two_equal_reshapes(b):
    x = b.input(3, 4)
    shaped = nn.TensorInfo((3, 2, 2), x.data_type)
    (left,), (right,) = (b.append(nn.ReshapeDescriptor(shaped.shape), [x], [shaped]) for _ in range(2))
    return b.emit(nn.BatchMatMulDescriptor(), left, right)


@case("GpuAcc", "as if they were unsigned")
def int8_rows_of_two_scales(b):
    x, y = (b.input(2, 3, 8, data_type=S8, quantization=scaled(scale, -9)) for scale in (0.025, 0.04))
    return b.like(x, nn.ConcatDescriptor.along(1, [x.shape, y.shape]), x, y)


@case("CpuAcc", "quantised alike")
def batch_entries_of_two_scales(b):
    x, y = (b.input(1, 2, 3, 8, data_type=S8, quantization=scaled(scale, -9)) for scale in (0.025, 0.04))
    return b.like(x, nn.ConcatDescriptor.along(0, [x.shape, y.shape]), x, y)


@case("CpuAcc", "by way of int32", inputs=(np.array([3e9, -1e20, np.inf, np.nan, -0.3, 7.5, 2**23 + 1, -2], "f4"),))
def floor_of_large_numbers(b):
    return b.floor(b.input(8))


@case("CpuAcc", "by way of int32", inputs=(np.float32([[3e9, -1e20, -0.3, 7.5]]),))
def floor_of_a_large_product(b):
    return b.floor(products.dense(b, b.input(1, 4), b.constant(np.eye(4))))


@case("CpuRef", "SqDiff is infinite", inputs=(np.float32([[1, 2]]), np.float32([[0, 1]])))
def squared_difference_of_a_quotient(b):
    sums, counts = (products.dense(b, b.input(1, 2), b.constant(np.eye(2))) for _ in range(2))
    return b.squared_difference(b.div(sums, counts), 1.0)


@case("GpuAcc", "parameters must be finite")
def infinite_padding(b):
    return b.pad(b.input(3, 4), [(1, 0), (2, 1)], value=-np.inf)


@case("GpuAcc", "parameters must be finite")
def infinite_factor(b):
    return b.linear(b.input(4), np.inf)


@case("GpuAcc", "weights must be constant")
def depthwise_weights_from_an_input(b):
    window = Window((2, 1), ((1, 0), (1, 1)), (1, 2))
    return convolution.depthwise(b, b.input(1, 5, 5, 2), b.input(1, 2, 2, 4), b.constant([1.0, 2, 3, 4]), window)


@case("CpuAcc", "127 steps")
def int8_softmax(b):
    x = b.input(8, 16, data_type=S8, quantization=scaled(0.02))
    return b.emit(nn.SoftmaxDescriptor(1.0, 1), x, data_type=S8, quantization=scaled(1 / 256, -128))


@case("CpuAcc", "127 steps")
def short_int8_softmax_across_rows(b):
    x = b.input(4, 6, data_type=S8, quantization=scaled(0.02))
    return b.emit(nn.SoftmaxDescriptor(1.0, 0), x, data_type=S8, quantization=scaled(1 / 256, -128))


@case("CpuAcc", "truncate", steps=0)
def int8_maximum(b):
    x, y = (b.input(8, 32, data_type=S8, quantization=scaled(0.025, -9)) for _ in range(2))
    return b.like(x, nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Maximum), x, y)


@case("CpuAcc", "truncate", steps=0)
def int8_prelu(b):
    x = b.input(8, 32, data_type=S8, quantization=scaled(0.025, -9))
    return b.like(x, nn.PreluDescriptor(), x, b.constant(np.full((1, 32), 37), S8, scaled(1 / 111)))


@case("CpuAcc", "mean after each axis")
def int8_mean_over_two_axes(b):
    x = b.input(2, 3, 3, 16, data_type=S8, quantization=scaled(0.04))
    return b.emit(nn.MeanDescriptor((1, 2), True), x, data_type=S8, quantization=scaled(0.01))


def quantized_dense(b, bias, output_scale):
    x = b.input(2, 64, data_type=S8, quantization=scaled(0.5, -128))
    weights = b.constant(np.full((2, 64), 101), S8, scaled(2e-9))
    layer = nn.FullyConnectedDescriptor(bias_enabled=True, transpose_weight_matrix=True)
    biases = b.constant([bias, 5], I32, scaled(1e-9))
    return b.emit(layer, x, weights, biases, data_type=S8, quantization=scaled(output_scale))


@case("GpuAcc", "must have 8 bits")
def quantization_to_16_bits(b):
    return b.quantize(b.input(2, 9), nn.DataType.QSymmS16, scaled(7e-5))


@case("CpuAcc", "zero point of a 16-bit tensor")
def zero_point_at_16_bits(b):
    return b.dequantize(b.input(2, 9, data_type=nn.DataType.QSymmS16, quantization=scaled(0.01, -300)))


@case("CpuAcc", "overflow the int32 sum")
def bias_near_the_limit(b):
    return quantized_dense(b, 2**31 - 100, 0.05)


@case("CpuAcc", "overflow the int32 sum")
def bias_that_saturates_the_output(b):
    return quantized_dense(b, 2**31 - 100, 1e-5)


@case("CpuAcc", "1x1 kernel of stride 1")
def padded_pointwise_convolution(b):
    window = UNPADDED._replace(pads=((1, 1), (0, 2)))
    return convolution.convolve(b, b.input(1, 4, 4, 3), b.constant(np.ones((2, 1, 1, 3))), b.constant([1.0, 2]), window)


@case("CpuAcc", "folds the Pad before it in")
def pad_before_a_pointwise_convolution(b):
    padded = b.pad(b.input(1, 4, 4, 3), [(0, 0), (0, 1), (0, 1), (0, 0)])
    return convolution.convolve(b, padded, b.constant(np.ones((2, 1, 1, 3))), None, UNPADDED)


@case("GpuAcc", "only the right or the bottom is padded")
def depthwise_1x1_padded_at_the_end(b):
    window = UNPADDED._replace(pads=((0, 0), (0, 1)))
    return convolution.convolve(b, b.input(1, 4, 5, 3), b.constant(np.ones((6, 1, 1, 1))), None, window, groups=3)


@case("GpuAcc", "of a single row")
def cropped_transposed_convolution_of_a_sequence(b):
    weights, window = b.constant(np.linspace(-1, 1, 18).reshape(2, 3, 3)), Window((3,), ((2, 1),), (1,))
    return convolution.convolve_transposed(b, b.input(1, 8, 3), weights, b.constant([1.0, 2]), window)


@case("GpuAcc", "of a single row")
def cropped_int8_transposed_convolution_of_a_row(b):
    x = b.input(1, 1, 8, 3, data_type=S8, quantization=scaled(0.02, -9))
    weights = b.constant(np.arange(-60, 60, 10).reshape(2, 1, 2, 3), S8, scaled(0.01))
    layer = nn.TransposeConvolution2dDescriptor(pad_right=1, stride_x=2, stride_y=1, data_layout=nn.DataLayout.NHWC)
    return b.emit(layer, x, weights, data_type=S8, quantization=scaled(0.03, 5))


def activation_after_an_int8_depthwise(function):
    def build(b):
        x = b.input(1, 4, 4, 16, data_type=S8, quantization=scaled(0.02))
        weights = b.constant(np.arange(-72, 72).reshape(1, 3, 3, 16), S8, scaled(0.002))
        depthwise = nn.DepthwiseConvolution2dDescriptor(data_layout=nn.DataLayout.NHWC)
        y = b.emit(depthwise, x, weights, data_type=S8, quantization=scaled(0.02, -20))
        return b.like(y, nn.ActivationDescriptor(nn.ActivationFunction[function], 0.2), y)

    return build


for function, backend in (("LeakyReLu", "CpuAcc"), ("HardSwish", "CpuAcc"), ("HardSwish", "GpuAcc")):
    CASES[f"{function}_after_an_int8_depthwise_on_{backend}"] = Case(
        activation_after_an_int8_depthwise(function), backend, "fused into the quantised depthwise layer"
    )


@case("CpuRef", "windows of padding alone")
def two_pads_before_a_pool(b):
    x = b.input(1, 3, 3, 2)
    for _ in range(2):
        x = b.pad(x, [(0, 0), (1, 0), (1, 0), (0, 0)], value=-np.inf)
    window = {"pool_width": 2, "pool_height": 2, "stride_x": 1, "stride_y": 1}
    return b.emit(nn.Pooling2dDescriptor(nn.PoolingAlgorithm.Max, **window, data_layout=nn.DataLayout.NHWC), x)


def pool_padded_at_its_ends(algorithm, image, kernel, *, count_pads=False):
    ones = (1,) * len(image)
    window = Window(ones, tuple((0, size - 1) for size in kernel), ones)
    kind = nn.PoolingAlgorithm[algorithm]
    return lambda b: pooling.pool(b, b.input(2, *image, 3), kind, kernel, window, count_pads=count_pads)


for algorithm, image, counts in (
    ("Max", (3, 4), False),
    ("Average", (1, 4), False),
    ("Average", (3, 3), True),
    ("L2", (3, 3), True),
    ("Max", (2, 2, 2), False),
):
    CASES[f"{algorithm}_with_the_window_of_its_whole_{'x'.join(map(str, image))}_input"] = Case(
        pool_padded_at_its_ends(algorithm, image, image, count_pads=counts), "GpuAcc", "reads past the input"
    )
CASES["average_that_counts_the_padding_after_a_volume"] = Case(
    pool_padded_at_its_ends("Average", (3, 4, 5), (2, 3, 2), count_pads=True), "GpuAcc", "counts as much after"
)


@case("GpuAcc", "then pads with a stored 0")
def pad_before_an_int8_average(b):
    x = b.input(1, 4, 4, 3, data_type=S8, quantization=scaled(0.04, -60))
    padded = b.like(x, nn.PadDescriptor(((0, 0), (1, 1), (1, 1), (0, 0)), -60), x)
    return pooling.pool(b, padded, nn.PoolingAlgorithm.Average, (3, 3), UNPADDED)


@case("GpuAcc", "with a window of the image's size")
def pad_before_a_pool_with_the_window_of_the_whole_image(b):
    padded = b.pad(b.input(2, 3, 4, 3), [(0, 0), (0, 1), (0, 2), (0, 0)])
    return pooling.pool(b, padded, nn.PoolingAlgorithm.Average, (3, 4), UNPADDED)


@case("GpuAcc", "then reads past the image")
def pad_before_a_depthwise_1x1(b):
    padded = b.pad(b.input(2, 4, 4, 3), [(0, 0), (0, 1), (0, 1), (0, 0)])
    window = UNPADDED._replace(strides=(2, 2))
    return convolution.convolve(b, padded, b.constant(np.ones((3, 1, 1, 1))), None, window, groups=3)


@case("CpuAcc", "third axis from the end")
def integer_concat(b):
    return b.concat([b.input(2, 2, 3, 2, data_type=I32), b.input(2, 1, 3, 2, data_type=I32)], 1)


@case("CpuAcc", "Log is finite", inputs=(EDGES,))
def logarithm_at_the_ends(b):
    return b.log(b.input(8))


@case("CpuAcc", "Log is finite", inputs=(np.float32([1e-39, 1e-42, 1e-45, 2e-38]),))
def logarithm_of_subnormal_numbers(b):
    return b.log(b.input(4))


SMALL_SHARES = np.float32([0, -20, -87, -88, -90, -95, -120, -np.inf])


@case("CpuAcc", "under 1e-38", inputs=(SMALL_SHARES,))
def logarithm_of_a_softmax(b):
    return b.log(reductions.softmax(b, b.input(8)))


@case("GpuAcc", "under 1e-38", inputs=(SMALL_SHARES.reshape(4, 2), SMALL_SHARES.reshape(4, 2) * 1.01))
def logarithm_of_an_average_of_softmaxes(b):
    first, second = (reductions.softmax(b, b.input(4, 2), 0) for _ in range(2))
    return b.log(b.transpose(b.linear(b.add(first, second), 0.5), (1, 0)))


@case("CpuAcc", "under 1e-38", inputs=(np.float32([0, 30, -20, -87, -88, -88.5, -120, np.inf]),))
def logarithm_of_a_sigmoid(b):
    return b.log(b.sigmoid(b.input(8)))


@case("CpuAcc", "under 1e-38", inputs=(np.repeat(SMALL_SHARES, 4).reshape(8, 4),))
def logarithm_of_a_sum_of_exponentials(b):
    return b.log(reductions.sum_over(b, b.exp(b.input(8, 4)), [1]))


LONG_PHASES = np.float32([0.5, -300, 4096, 32768, -131000, 1e6, 3e7, 9e7, np.inf, np.nan, -0.0, 1e-30])


@case("CpuAcc", "Sin is off", inputs=(LONG_PHASES,))
def sine_of_a_long_phase(b):
    return b.sin(b.input(12))


@case("CpuAcc", "Log of infinity", inputs=(np.resize(np.float32([np.inf, np.nan, 3.4e38, 0, 7]), 11),))
def logarithm_of_infinity(b):
    return b.log(b.add(b.abs(b.input(11)), 1e-37))


@case("CpuAcc", "Rsqrt of 0 or of infinity", inputs=(np.array([-1, np.inf, 3, 0], "f4"),))
def inverse_root_after_an_epsilon(b):
    return b.rsqrt(b.add(b.input(4), 1.0))


@case("CpuAcc", "Rsqrt of 0", inputs=(np.array([0, 1, 4, 0, 9, 0, 2, 3], "f4"),))
def inverse_root_of_zero(b):
    return b.rsqrt(b.input(8))


@case(
    "CpuAcc",
    "Power is wrong",
    inputs=(np.array([0, 0, -2, -2, -2, 3, 0, 2], "f4"), np.array([0, 0.05, 3, 2, 0.5, -1, 2, 7], "f4")),
)
def power_of_zero_and_below(b):
    return b.binary(nn.BinaryOperation.Power, b.input(8), b.input(8))


@case("CpuRef", "aborts if it is infinite", inputs=(np.array([0, 16], "f4"),))
def infinite_power(b):
    return b.binary(nn.BinaryOperation.Power, b.input(2), -0.75)


@case("CpuRef", "SqDiff is infinite", inputs=(np.array([np.inf, 3], "f4"),))
def infinite_squared_difference(b):
    return b.squared_difference(b.input(2), 1.0)


@case("CpuAcc", "BoundedReLu", can_be_shown=False)
def integer_maximum_then_minimum(b):
    return b.minimum(b.maximum(b.input(8, data_type=I32), -1), 0)


@case("CpuAcc", "BoundedReLu", can_be_shown=False)
def bound_as_the_first_operand(b):
    return b.minimum(b.maximum(0.1, b.input(8)), 0.5)


@case("CpuAcc", "an Add, a Mul and an Add", can_be_shown=False)
def shared_add_mul_add(b):
    y = b.add(b.mul(b.add(b.input(2, 3), b.input(2, 3)), np.array([2, 3, 4])), np.array([1, 2, 3]))
    return b.mul(y, b.sigmoid(y))


@pytest.mark.parametrize("name", CASES)
def test_workaround(name, tmp_path):
    build, backend, told, given, can_be_shown, steps = CASES[name]
    b, naive, mended = Sketch(), tmp_path / "naive.armnn", tmp_path / "mended.armnn"
    draft = b.giving(build(b))
    inputs = list(given) or drawn(draft.network)
    wanted = by_the_definitions(draft.network, inputs)
    armnnc.save(draft.network, naive)
    armnnc.save(after("workarounds", draft).network, mended)
    assert told in " ".join(complaints(naive, backend))
    assert complaints(mended, backend) == []
    assert is_right(mended, backend, inputs, wanted, steps)
    assert is_right(naive, backend, inputs, wanted, steps) != can_be_shown


def test_a_sum_that_cannot_be_rescaled_goes_to_float_and_is_named():
    b = Sketch()
    x = b.input(1, 70_000, data_type=U8, quantization=scaled(1.0))
    weights = b.constant(np.full((1, 70_000), 255), U8, scaled(1.0))
    layer = nn.FullyConnectedDescriptor(transpose_weight_matrix=True)
    draft = after("workarounds", b.giving(b.emit(layer, x, weights, data_type=U8, quantization=scaled(2e7))))
    assert variants(draft) == ["Dequantize", "FullyConnected", "Quantize"]
    assert any("overflow an int32 sum" in note.text for note in draft.notes)


def test_a_logarithm_is_guarded_only_at_the_ends_that_it_can_reach():
    def after_the_add(operand):
        b = Sketch()
        found = variants(after("workarounds", b.giving(b.log(b.add(operand(b, b.input(2, 4)), 1e-6)))))
        return [name.split(".")[1] for name in found[found.index("ElementwiseBinary.Add") + 1 :]]

    assert after_the_add(lambda b, x: b.sigmoid(x)) == ["Log"]
    energy = after_the_add(lambda b, x: products.dense(b, b.square(x), b.constant(np.ones((3, 4)))))
    assert energy == ["Linear", "Log", "Maximum"]


def test_a_softmax_stays_one_layer_if_an_epsilon_comes_before_the_logarithm():
    b = Sketch()
    draft = b.giving(b.log(b.add(reductions.softmax(b, b.input(8)), 1e-8)))
    assert variants(after("workarounds", draft))[0] == "Softmax"


def test_a_phase_is_reduced_only_as_far_as_it_can_be_long():
    def added_layers(phase):
        b = Sketch()
        x = phase(b, b.input(2, 8))
        draft = b.giving(b.sin(x), functions.cos(b, x))
        return len(after("workarounds", draft).network.layers) - len(draft.network.layers)

    def snake(b, x):
        return b.mul(products.dense(b, x, b.constant(np.ones((8, 8)))), np.arange(8.0))

    def rotary(b, x):
        positions = b.cast(b.input(1, 5, data_type=I32), nn.DataType.Float32)
        return products.matmul(b, b.constant([[1.0], [0.1]]), positions)

    assert added_layers(lambda b, x: b.linear(b.tanh(x), 30)) == 0
    assert added_layers(snake) == 0
    assert added_layers(lambda b, x: b.linear(b.tanh(x), 5000)) == 6
    assert added_layers(lambda b, x: b.add(snake(b, x), x)) == 17
    assert added_layers(rotary) == 12


def float16_convolution(b, kernel=(3, 3)):
    weights = b.constant(np.random.default_rng(0).normal(0, 0.1, (16, *kernel, 8)), nn.DataType.Float16)
    window = UNPADDED._replace(pads=[(size // 2, size // 2) for size in kernel])
    return convolution.convolve(b, b.input(1, 8, 8, 8, data_type=nn.DataType.Float16), weights, None, window)


@pytest.mark.parametrize("kernel", [(3, 3), (1, 5)])
def test_a_float16_convolution_stays_finite_under_fast_math(kernel, tmp_path):
    b = Sketch()
    draft = b.giving(float16_convolution(b, kernel))
    inputs = [np.random.default_rng(1).uniform(-15_000, 15_000, (1, 8, 8, 8)).astype("f2")]
    wanted = by_the_definitions(draft.network, inputs).astype("f4")

    def is_close(network, file):
        armnnc.save(network, file)
        with Runner(runner("GpuAcc"), RunnerOptions(backends=("GpuAcc",), fast_math=True)) as process:
            process.load(file.read_bytes())
            return np.abs(process.run(inputs)[0] - wanted).max() < 0.01 * np.abs(wanted).max()

    assert not is_close(draft.network, tmp_path / "naive.armnn")
    assert is_close(after("workarounds", draft).network, tmp_path / "mended.armnn")
    assert "Winograd" in " ".join(complaints(tmp_path / "naive.armnn", "GpuAcc"))
    assert complaints(tmp_path / "mended.armnn", "GpuAcc") == []


def test_a_softmax_whose_clipped_terms_vanish_stays_in_int8():
    b = Sketch()
    x = b.input(1, 1000, data_type=S8, quantization=scaled(0.15))
    assert variants(after("workarounds", b.giving(b.like(x, nn.SoftmaxDescriptor(1.0, 1), x)))) == ["Softmax"]


def test_an_index_is_clamped_in_the_order_that_later_releases_leave_alone():
    b = Sketch()
    draft = optimize(b.giving(b.clamp(b.input(3, data_type=I32), -1, 0)))
    assert variants(draft) == ["ElementwiseBinary.Minimum", "ElementwiseBinary.Maximum"]


@pytest.mark.parametrize("release", ["20.08", "23.08"])
def test_a_transpose_after_a_broadcast_is_separated_for_2008_alone(release):
    b = Sketch(release)
    draft = after("workarounds", b.giving(b.transpose(b.add(b.input(3, 2, 4), b.input(1, 2, 4)), (0, 2, 1))))
    assert ("Reshape" in variants(draft)) == (release == "20.08")


def padded_convolution_after_a_pad(b):
    padded = b.pad(b.input(1, 3, 4, 2), [(0, 0), (0, 1), (1, 1), (0, 0)])
    window = UNPADDED._replace(pads=((1, 1), (1, 1)))
    return convolution.convolve(b, padded, b.constant(np.ones((2, 3, 3, 2))), None, window)


def convolution_after_two_pads(b):
    padded = b.pad(b.pad(b.input(1, 3, 4, 2), [(0, 0), (2, 0), (1, 1), (0, 0)]), [(0, 0), (0, 0), (1, 0), (0, 0)])
    return convolution.convolve(b, padded, b.constant(np.ones((2, 3, 3, 2))), None, UNPADDED)


def like_transposes_beside_and_after_an_activation(b):
    x = b.input(2, 3, 4, 5)
    first = b.transpose(b.sigmoid(x), (0, 2, 3, 1))
    return b.maximum(first, b.transpose(x, (0, 2, 3, 1)))


SPOILED_BY_2008 = [
    padded_convolution_after_a_pad,
    convolution_after_two_pads,
    like_transposes_beside_and_after_an_activation,
]


@pytest.mark.parametrize("build", SPOILED_BY_2008)
def test_what_2008s_optimiser_would_spoil_runs_on_it(build, tmp_path):
    b = Sketch("20.08")
    draft = b.giving(build(b))
    inputs = drawn(draft.network)
    wanted = by_the_definitions(draft.network, inputs)
    armnnc.save(after("names_2008", after("workarounds", draft)).network, tmp_path / "m.armnn", target="20.08")
    np.testing.assert_allclose(run_real(tmp_path / "m.armnn", inputs, "20.08")[0], wanted, atol=1e-5)


def test_a_concat_across_scales_on_the_batch_axis_runs_on_cpu_acc(tmp_path):
    b = Sketch()
    parts = [b.dequantize(b.input(1, 2, 2, 2, data_type=S8, quantization=scaled(scale))) for scale in (0.1, 0.1, 0.3)]
    draft = b.giving(b.quantize(b.concat([parts[0], b.concat(parts[1:], 0)], 0), S8, scaled(0.1)))
    inputs = drawn(draft.network)
    wanted = by_the_definitions(draft.network, inputs)
    armnnc.save(optimize(draft).network, tmp_path / "m.armnn")
    assert is_right(tmp_path / "m.armnn", "CpuAcc", inputs, wanted)
