"""The quantiser's algorithms, each against a slow and plain way to the same result."""

from itertools import product

import numpy as np
import pytest

from armnnc import network as nn
from armnnc.accuracy.gradients import backpropagate, output_noise
from armnnc.accuracy.readings import Logits
from armnnc.builder import Builder
from armnnc.builder.reductions import l2_normalize, local_response, log_softmax, mean, reduce, softmax
from armnnc.network import Layer, Tensor, TensorInfo, Value
from armnnc.quantizer.clipping import best_range, round_trip, telling_range
from armnnc.quantizer.minimum_cut import MinimumCut
from armnnc.quantizer.recipe import Recipe
from armnnc.quantizer.running import DraftRunner
from armnnc.quantizer.statistics import Extremes, Histogram
from armnnc.quantizer.weights import Weights, rounded_weights, spanning, weighted_sum
from armnnc.reference.evaluate import evaluate

NHWC = {"data_layout": nn.DataLayout.NHWC}
WINDOW = {"stride_x": 2, "stride_y": 1, "pad_left": 1, "pad_bottom": 1, **NHWC}
IMAGE = (1, 5, 6, 4)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def pool(kind):
    size = {"pool_width": 3, "pool_height": 2, "padding_method": nn.PaddingMethod.IgnoreValue}
    return lambda b, x: b.emit(nn.Pooling2dDescriptor(kind, **size, **WINDOW), x)


def with_weights(descriptor, *shape):
    return lambda b, x: b.emit(descriptor, x, b.constant(normal(*shape)))


WEIGHTED = {
    "convolution": with_weights(nn.Convolution2dDescriptor(dilation_y=2, **WINDOW), 3, 2, 3, 4),
    "depthwise": with_weights(nn.DepthwiseConvolution2dDescriptor(**WINDOW), 1, 3, 3, 8),
    "transposed": with_weights(nn.TransposeConvolution2dDescriptor(**WINDOW), 3, 2, 3, 4),
    "dense": lambda b, x: with_weights(nn.FullyConnectedDescriptor(transpose_weight_matrix=True), 7, 4)(
        b, b.reshape(x, (30, 4))
    ),
}
DIFFERENTIABLE = WEIGHTED | {
    "product": lambda b, x: b.emit(nn.BatchMatMulDescriptor(transpose_y=True), x, b.tanh(x)),
    "transposed product": lambda b, x: b.emit(nn.BatchMatMulDescriptor(transpose_x=True), b.sigmoid(x), x),
    "max pool": pool(nn.PoolingAlgorithm.Max),
    "average pool": pool(nn.PoolingAlgorithm.Average),
    "resize": lambda b, x: b.emit(nn.ResizeDescriptor(8, 4, nn.ResizeMethod.Bilinear, **NHWC), x),
    "softmax": lambda b, x: b.add(softmax(b, x, 2, 0.5), log_softmax(b, x)),
    "norm": lambda b, x: b.mul(b.sub(x, mean(b, x, [3])), b.rsqrt(mean(b, b.square(x), [1, 3]))),
    "unit rows": lambda b, x: l2_normalize(b, x, 1e-12),
    "peak": lambda b, x: b.div(x, reduce(b, b.exp(x), nn.ReduceOperation.Max, [2])),
    "functions": lambda b, x: b.maximum(b.hard_swish(x), b.clamp(b.neg(x), 0, 1)),
    "moves": lambda b, x: b.concat([b.tile(b.slice(x, 1, 1, 3), (1, 2, 1, 1)), b.reverse(x, [2])], 1),
    "pad": lambda b, x: b.transpose(b.pad(x, [(0, 0), (1, 0), (0, 2), (0, 0)], value=3), (0, 3, 1, 2)),
}


def traced(make):
    b = Builder()
    x = b.draft.network.add_input("x", TensorInfo(IMAGE))
    b.draft.network.add_output("y", y := make(b, x))
    return DraftRunner(b.draft.network, [y]), x, y


def tensors_of(runner, array):
    runner.run({"x": array}, (tensors := {}).setdefault)
    return tensors


def gradient_of(runner, x, seeds, array):
    return sum(parts.get(x, 0) for _, parts in backpropagate(runner, tensors_of(runner, array), seeds))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_gradient_is_the_slope_along_each_input_element(name):
    (runner, x, y), array, step = traced(DIFFERENTIABLE[name]), normal(*IMAGE, seed=1), 1e-3
    seed = normal(*y.shape, seed=2)
    moves = step * np.eye(array.size, dtype=np.float32).reshape(-1, *IMAGE)
    changes = (runner.run({"x": array + move})[0] - runner.run({"x": array - move})[0] for move in moves)
    slopes = np.reshape([(change * seed).sum() / (2 * step) for change in changes], IMAGE)
    assert gradient_of(runner, x, {y: seed}, array) == pytest.approx(slopes, abs=0.01 * float(np.abs(slopes).max()))


def test_a_layer_without_a_rule_passes_on_a_gradient_of_the_right_strength():
    runner, x, y = traced(lambda b, x: local_response(b, x, 3, 3, 0, 1, 0.5))
    array = 100 * np.sign(normal(*IMAGE))  # its rows are 200 long, and a change along one of 4 directions is lost
    found = gradient_of(runner, x, {y: np.ones(IMAGE, np.float32)}, array)
    assert np.square(found).mean() == pytest.approx(0.75 / 200**2, rel=0.3)


@pytest.mark.parametrize("error", [normal(*IMAGE, seed=3), np.ones(IMAGE, np.float32) * [1, 0, 0, 0]])
def test_the_noise_is_on_average_the_squared_error_at_the_output(error):
    """Also for an error that is the same all over a channel, and so adds up."""
    runner, x, y = traced(lambda b, x: mean(b, b.linear(x, 3), [1, 2]))
    rng, zeros = np.random.default_rng(0), np.zeros(IMAGE, np.float32)
    seeds = np.float32(rng.choice([-1, 1], (8, *y.shape)) * 2**0.5)
    noises = [output_noise(gradient_of(runner, x, {y: seed}, zeros), error) for seed in seeds]
    assert np.mean(noises) == pytest.approx(2 * np.square(runner.run({"x": np.float32(error)})[0]).sum(), rel=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_the_minimum_cut_is_the_cheapest_of_all_sets(seed):
    rng, cut = np.random.default_rng(seed), MinimumCut()
    own = rng.random((7, 2))
    pairs = np.where(rng.random((7, 7)) < 0.3, rng.choice([0.1, 0.4, np.inf], (7, 7)), 0) * 1
    np.fill_diagonal(pairs, 0)
    for node in range(7):
        cut.cost_unless_chosen(node, own[node, 0])
        cut.cost_if_chosen(node, own[node, 1])
        for other in range(7):
            cut.cost_if_only(node, other, pairs[node, other])

    def cost(chosen):
        chosen = np.array(chosen)
        return own[range(7), chosen.astype(int)].sum() + pairs[chosen][:, ~chosen].sum()

    found = cut.solve()
    assert cost([node in found for node in range(7)]) == pytest.approx(min(map(cost, product([False, True], repeat=7))))


@pytest.mark.parametrize("name", WEIGHTED)
def test_factors_on_both_sides_fold_into_the_weights(name):
    runner, _, y = traced(WEIGHTED[name])
    layer, tensors = y.producer, tensors_of(runner, normal(*IMAGE))
    incoming, outgoing = np.exp(normal(4)), np.exp(normal(y.shape[-1], seed=1))
    weights, _ = Weights.of(layer).between(layer, incoming, outgoing)
    operands = zip(layer.inputs, (tensors[layer.inputs[0]] * incoming, weights))
    (got,) = evaluate(layer.descriptor, [Tensor(value.info, array) for value, array in operands], [y.info])
    assert got == pytest.approx(tensors[y] * outgoing, abs=1e-4)


def test_rounded_weights_are_within_half_a_step_and_right_for_the_mean_input():
    x, weights = Value(TensorInfo((1, 200))), Value(TensorInfo((3, 200)))
    layer = Layer(nn.FullyConnectedDescriptor(transpose_weight_matrix=True), [x, weights], [TensorInfo((1, 3))])
    real, usual = Weights(normal(3, 200) * np.float32([[1], [100], [0.01]]), normal(3)), 5 + normal(1, 200, seed=1)
    rounded = rounded_weights(layer, real, (0.1, 0.1), usual, Recipe())
    steps = np.reshape(rounded.weights.info.quantization.scales, (3, 1))
    assert np.abs(rounded.weights.data).max(1).tolist() == [127] * 3
    assert (np.abs(rounded.weights.data * steps - real.weights) <= 0.5001 * steps).all()
    assert weighted_sum(layer, usual, rounded) == pytest.approx(usual @ real.weights.T + real.bias, rel=1e-4)


def test_the_errors_of_a_kernel_on_an_image_nearly_cancel():
    x, weights = Value(TensorInfo((1, 3, 3, 3))), Value(TensorInfo((64, 3, 3, 3)))
    layer = Layer(nn.Convolution2dDescriptor(**NHWC), [x, weights], [TensorInfo((1, 1, 1, 64))])
    real = Weights(normal(*weights.shape), normal(64))
    rounded = rounded_weights(layer, real, (0.1, 0.1), None, Recipe()).weights
    errors = rounded.data - real.weights / rounded.info.quantization.broadcast_scales(4)
    # By chance, the sum of 27 errors has a deviation of 1.5 steps.
    assert np.abs(errors).max() <= 0.5001 and errors.sum((1, 2, 3)).std() < 0.4


@pytest.mark.parametrize(("low", "high"), [(-1, 3), (2, 5), (-7, -6), (0, 0)])
def test_a_range_holds_its_ends_and_an_exact_zero(low, high):
    steps, points = spanning(low, high), np.float32([low, high, 0])
    assert round_trip(points, steps) == pytest.approx(points, abs=0.51 * steps.scale) and -128 <= steps.offset <= 127
    assert round_trip(points, steps)[2] == 0


def test_the_best_range_has_nearly_the_least_error_of_any():
    data = np.random.default_rng(0).laplace(size=30_000).astype(np.float32)
    (histogram := Histogram(data.min(), data.max())).add(data)

    def error(steps):
        return np.square(round_trip(data, steps) - data).sum()

    least = min(error(spanning(low, high)) for low in np.linspace(-13, -5, 17) for high in np.linspace(5, 13, 17))
    value = Value(TensorInfo(data.shape))
    assert error(best_range({value: histogram}, None, {value: 1}, Recipe())) < 1.05 * least


def test_each_tensor_of_a_shared_range_grows_by_itself():
    steady, erratic = Value(TensorInfo((100,))), Value(TensorInfo((100,)))
    histograms = {steady: Histogram(0, 10), erratic: Histogram(0, 1)}
    for histogram in histograms.values():
        histogram.add(np.linspace(0, histogram.high, 100, dtype=np.float32))
    assert 255 * best_range(histograms, None, {steady: 1.1, erratic: 5}, Recipe()).scale == pytest.approx(11, rel=0.07)


@pytest.mark.parametrize(
    ("function", "wanted"),
    [(Builder.hard_swish, (-3, 50)), (Builder.sigmoid, (-7, 7)), (lambda b, x: b.linear(x, 1e-6), (-50, 50))],
)
def test_the_range_that_a_function_tells_apart(function, wanted):
    runner, x, _ = traced(function)
    assert telling_range(x, -50, 50, runner.network.readers(), Recipe()) == pytest.approx(wanted, abs=0.25)


def test_variability_tells_steady_channels_from_those_that_seldom_fire():
    steady, seldom = Extremes(), Extremes()
    for row in np.eye(8, dtype=np.float32):
        steady.add(np.ones((1, 8), np.float32))
        seldom.add(-row[None])
    assert (steady.channel_variability, seldom.channel_variability, seldom.variability) == (1, 8, 1)


def test_the_error_that_margins_bear_changes_about_six_answers_in_a_hundred():
    scores = normal(4000, 2)
    (usual := Logits("top1_agreement", 2)).add(scores, scores)
    bearable = usual.bearable(0.06, 30)
    noisy = scores + np.sqrt(bearable / 2) * normal(4000, 2, seed=1)
    (trial := Logits("top1_agreement", 2)).add(noisy, scores)
    assert np.mean(noisy.argmax(1) != scores.argmax(1)) == pytest.approx(0.06, abs=0.01)
    assert trial.margin_error == pytest.approx(bearable, rel=0.1)


def test_a_dozen_samples_show_the_error_of_margins():
    def measured(seed):
        logits, scores = Logits("top1_agreement", 100), 9 * normal(12, 100, seed=seed)
        logits.add(scores + 0.1 * normal(12, 100, seed=seed + 100), scores)
        return logits.margin_error

    decibels = 10 * np.log10([measured(seed) / (2 * 0.1**2) for seed in range(50)])
    assert abs(decibels.mean()) < 0.4
    assert decibels.std() < 1
