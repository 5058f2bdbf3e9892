"""Rounds a layer's constants to 8 bits, and takes the mean error that this makes out of its bias."""

from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.network import ConstTensor, DataType, Layer, Quantization, Tensor, TensorInfo
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array
from armnnc.quantizer.recipe import Recipe
from armnnc.reference.evaluate import evaluate
from armnnc.reference.numbers import encode

_LARGEST_WEIGHT, _INPUT_LEVELS = 127, 255
# Half of what int32 holds, which leaves room for the rounding of weights and bias.
_LARGEST_SUM = 2.0**30
# The back ends scale a sum by a fixed-point multiplier, which must not vanish.
_SMALLEST_MULTIPLIER = 2.0**-26
_STRETCHES = np.linspace(1, 1.25, 33, dtype=np.float32)
_MOST_COLOURS = 4


class RoundedWeights(NamedTuple):
    weights: ConstTensor
    bias: Array
    # The largest change of the bias.
    correction: float


def takes_channel_scales(layer: Layer) -> bool:
    """Whether its weights may have a scale for each output channel, with channels last in input and output."""
    if isinstance(layer.descriptor, nn.FullyConnectedDescriptor):
        return layer.descriptor.transpose_weight_matrix and layer.inputs[0].rank == 2
    return vars(layer.descriptor)["data_layout"] is nn.DataLayout.NHWC


def spanning(low: float, high: float) -> Quantization:
    """The int8 scale and zero point for a range, which is widened to take in 0."""
    low, high = min(low, 0), max(high, 0)
    scale = max((high - low) / 255, 1e-20) if high > low else 1 / 255
    return Quantization.per_tensor(scale, round(-128 - low / scale))


def widened(steps: Quantization, low: float, high: float) -> Quantization:
    """So that its range takes in these."""
    least, most = (steps.scale * (end - steps.offset) for end in (-128, 127))
    return steps if least <= low and high <= most else spanning(min(least, low), max(most, high))


def rounded_constant(data: Array, high: float = 0) -> ConstTensor:
    """With one scale, as elementwise layers and tables need. Its range reaches at least up to `high`."""
    info = TensorInfo(data.shape, DataType.QAsymmS8, spanning(float(data.min()), max(float(data.max()), high)))
    return ConstTensor(info, encode(info, data))


def _has_like_inputs(layer: Layer) -> bool:
    """Whether each sum is over a window of one channel, or of an image."""
    if isinstance(layer.descriptor, nn.DepthwiseConvolution2dDescriptor):
        return True
    return isinstance(layer.descriptor, nn.Convolution2dDescriptor) and layer.inputs[1].shape[-1] <= _MOST_COLOURS


def _best_stretch(rows: Array, scales: Array, correlation: float) -> Array:
    """The scales with the least error in the sums, if any two inputs have that correlation."""

    def variance(stretch: float) -> Array:
        # In steps, since the squares of large weights overflow.
        steps = rows / (stretch * scales)[:, None]
        errors = (np.rint(steps) - steps) * stretch
        return np.asarray((1 - correlation) * np.square(errors).sum(1) + correlation * np.square(errors.sum(1)))

    return np.asarray(_STRETCHES[np.argmin([variance(stretch) for stretch in _STRETCHES], 0)] * scales)


class Weights(NamedTuple):
    """A weighted layer's constants, in real numbers."""

    weights: Array
    bias: Array

    @classmethod
    def of(cls, layer: Layer) -> "Weights":
        """With zeros for a missing bias."""
        weights = layer.inputs[1].data
        zeros = np.zeros(weights.shape[layer.descriptor.channel_axis], np.float32)
        return cls(weights, layer.inputs[2].data if len(layer.inputs) > 2 else zeros)

    def between(self, layer: Layer, incoming: Array | None, outgoing: Array | None) -> "Weights":
        """Those that make the output times `outgoing` from the input times `incoming`, each a factor by channel."""
        if incoming is None and outgoing is None:
            return self
        incoming = np.ones(1, np.float32) if incoming is None else incoming.ravel()
        outgoing = np.ones(1, np.float32) if outgoing is None else outgoing.ravel()
        if isinstance(layer.descriptor, nn.DepthwiseConvolution2dDescriptor):
            weights = self.weights * (outgoing / incoming.repeat(self.weights.shape[-1] // len(incoming)))
        else:
            weights = self.weights / incoming
            weights *= outgoing.reshape(with_size((1,) * weights.ndim, 0, -1))
        return Weights(weights, self.bias * outgoing)


def rounded_weights(
    layer: Layer, real: Weights, steps_around: tuple[float, float], mean_input: Array | None, recipe: Recipe
) -> RoundedWeights:
    """No input can make a sum overflow 32 bits: a channel with a large bias gets a coarser scale.

    `steps_around` are the scales of its input and its output.
    """
    x, weights = layer.inputs[:2]
    input_scale, output_scale = steps_around
    per_channel, axis = takes_channel_scales(layer), layer.descriptor.channel_axis
    rows = np.moveaxis(real.weights, axis, 0).reshape(weights.shape[axis], -1)
    magnitudes = np.abs(rows)
    widest_sums = np.abs(real.bias) / input_scale + 2 * _INPUT_LEVELS * magnitudes.sum(1, np.float64)
    least = np.maximum(widest_sums / _LARGEST_SUM, _SMALLEST_MULTIPLIER * output_scale / input_scale)
    scales = np.maximum(magnitudes.max(1) / _LARGEST_WEIGHT, least).astype(np.float32)
    if per_channel and recipe.correlation and _has_like_inputs(layer):
        scales = _best_stretch(rows, scales, recipe.correlation)
    elif per_channel and rows.shape[1] <= recipe.short_kernel:
        scales = _best_stretch(rows, scales, 0)
    if per_channel:
        info = weights.info.with_type(DataType.QSymmS8, Quantization.per_axis(scales, axis))
    else:
        scales = scales.max(keepdims=True)
        info = weights.info.with_type(DataType.QAsymmS8, Quantization.per_tensor(scales[0]))
    steps = scales.reshape(with_size((1,) * weights.rank, axis, -1))
    counts = real.weights / steps
    np.rint(counts, out=counts)
    stored = ConstTensor(info, counts.astype(np.int8))
    if mean_input is None:
        return RoundedWeights(stored, real.bias, 0)
    counts *= steps
    counts -= real.weights
    (errors,) = evaluate(
        layer.descriptor, [Tensor(x.info, mean_input), Tensor(weights.info, counts)], [layer.output.info]
    )
    shift = errors.reshape(-1, errors.shape[-1]).mean(0)
    return RoundedWeights(stored, real.bias - shift, float(np.abs(shift).max()))


def weighted_sum(layer: Layer, x: Array, rounded: RoundedWeights) -> Array:
    """What the layer makes of `x` with these weights, before its result is rounded."""
    bias = Tensor(TensorInfo(rounded.bias.shape), rounded.bias)
    return evaluate(layer.descriptor, [Tensor(layer.inputs[0].info, x), rounded.weights, bias], [layer.output.info])[0]
