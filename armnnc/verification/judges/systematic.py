"""Finds errors in 8-bit tensors that are small, but biased. Rounding averages out; a fault does not."""

from math import log
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.network import Layer, Value
from armnnc.network.descriptors.layout import is_channels_first
from armnnc.network.tensor import Array
from armnnc.parsers.source import Precision
from armnnc.verification.pairing.regions import Region

# Minus the logarithm of the chance that rounding alone gives such a bias. Channels are many, so each needs more.
_TENSOR_EVIDENCE, _CHANNEL_EVIDENCE = 14.0, 24.0
# In steps. A bias that exceeds what is explained by less than this does not matter.
_NEGLIGIBLE = 0.1
# For the rounding of the multiplier, and of CpuRef's sums in float32.
_WEIGHTED_BASE = 0.03
# Every other result of an addition or an average can be a tie, and kernels break ties differently.
_TIES = 0.75
# Tables, and TfLite's means, can truncate.
_TRUNCATION = 1.2
# The elements taken from each sample, in at least so many rows, and the elements that are judged together.
_ELEMENTS_TAKEN, _LEAST_ROWS_TAKEN, _MOST_ELEMENTS_KEPT = 1 << 14, 64, 1 << 18


class Bias(NamedTuple):
    """The mean error in steps that rounding can explain: one figure, or one for each channel on the last axis."""

    steps: Array

    @property
    def channels(self) -> int:
        return self.steps.size

    def __str__(self) -> str:
        return f"{self.steps.mean() + _NEGLIGIBLE:.2f} steps on average"


def _weighted_bias(layer: Layer) -> Array:
    """The integer sum moves in steps of its weights' common divisor. Only one such step in each step of the output
    can lie close enough to a tie for two kernels to round it differently.
    """
    x, weights, axis = layer.inputs[0], layer.inputs[1], layer.descriptor.channel_axis
    assert x.quantization and weights.quantization and layer.output.quantization
    rows = np.moveaxis(weights.data, axis, 0).reshape(weights.shape[axis], -1)
    # The divisor of a few weights is a multiple of that of all, so it errs on the safe side.
    spaced = rows[:, np.linspace(0, rows.shape[1] - 1, min(rows.shape[1], 64)).astype(np.intp)]
    divisors = np.maximum(np.gcd.reduce(spaced.astype(np.int32) - weights.quantization.offset, axis=1), 1)
    multipliers = x.quantization.scale * np.array(weights.quantization.scales) / layer.output.quantization.scale
    return np.asarray(np.minimum(divisors * multipliers, 0.5) + _WEIGHTED_BASE)


def explained_bias(value: Value, region: Region, *, accelerated: bool) -> Bias | None:
    """None where the source's kernels can be biased by as much as they may err."""
    if not 1 <= region.roundings <= 2 or region.precision > Precision.Tabulated:
        return None
    if region.pixel_drift or region.constant_step:
        return None
    layer = region.product
    if layer and region.products == region.roundings == 1 and nn.Trait.WEIGHTED in layer.traits:
        tensors = layer.inputs[0], layer.inputs[1], layer.output
        is_native = (
            all(each.quantization and each.data_type.is_quantized for each in tensors) and tensors[1].is_constant
        )
        if is_native and layer.output.quantization == value.quantization:
            steps = _weighted_bias(layer)
            channels_last = not is_channels_first(getattr(layer.descriptor, "data_layout", nn.DataLayout.NHWC))
            return Bias(steps if channels_last and value.shape[-1:] == steps.shape else steps.max(keepdims=True))
    if region.precision is Precision.Tabulated or (region.terms > 1 and not layer) or (accelerated and not layer):
        return Bias(np.array([_TRUNCATION]))
    return Bias(np.array([_TIES]))


def _is_significant(mean: float, count: float, explained: float, evidence: float) -> bool:
    """Chernoff's bound for `count` independent errors between -1 and 1, whose true mean is at most `explained`."""
    if mean <= explained + _NEGLIGIBLE:
        return False
    divergence = mean * log(mean / explained)
    if mean < 1:
        divergence += (1 - mean) * log((1 - mean) / (1 - explained))
    return count * divergence > evidence


def judge_bias(want: Array, got: Array, zero_point: int, bias: Bias) -> str:
    """Both are stored 8-bit integers, [rows, channels]. Gives the problem, or nothing.

    Equal inputs round alike, so each level that a channel takes counts once, however often it occurs. The ends of the
    type's range do not count, since saturation hides errors there.
    """
    if np.array_equal(want, got):
        return ""
    channels, lowest = want.shape[1], np.iinfo(want.dtype).min
    unit = 1 if bias.steps.max() < 1 else 2
    cells = (want.astype(np.int32) - lowest + 256 * np.arange(channels)).ravel()
    errors = (got.astype(np.int16) - want).clip(-unit, unit).ravel() / unit
    counts, sums = (np.bincount(cells, by, 256 * channels).reshape(-1, 256)[:, 1:-1] for by in (None, errors))
    means, levels = sums / np.maximum(counts, 1), np.count_nonzero(counts, axis=1)
    explained = bias.steps / unit
    # Channels with the same weights round alike too.
    distinct = list({row.tobytes(): channel for channel, row in enumerate(np.hstack([counts, sums]))}.values())
    outwards = np.sign(np.arange(1, 255) + lowest - zero_point)
    for totals, words in ((means.sum(1), ("high", "low")), (means @ outwards, ("too large", "too small"))):
        tests = [(distinct, _TENSOR_EVIDENCE, "")] if levels.any() else []
        suspects = np.flatnonzero(np.abs(totals) > (explained + _NEGLIGIBLE) * levels) if channels > 1 else ()
        tests += [([int(channel)], _CHANNEL_EVIDENCE, f" in channel {channel}") for channel in suspects]
        for chosen, evidence, where in tests:
            count = int(levels[chosen].sum())
            mean, limit = totals[chosen].sum() / count, explained[chosen] @ levels[chosen] / count
            if _is_significant(abs(mean), count, limit, evidence):
                return (
                    f"{abs(mean) * unit:.2f} steps {words[int(mean < 0)]} on average{where}, "
                    f"where rounding explains {limit * unit:.2f}"
                )
    return ""


class BiasJudge:
    """Gathers rows of one tensor over the samples, since one may hold too few."""

    def __init__(self, bias: Bias, zero_point: int) -> None:
        self.bias, self._zero_point = bias, zero_point
        self._rows: list[tuple[Array, Array]] = []

    def add(self, want: Array, got: Array) -> str:
        """Gives the problem, if the rows so far are enough to show one."""
        channels = self.bias.channels
        want, got = want.reshape(-1, channels), got.reshape(-1, channels)
        count = min(len(want), max(_LEAST_ROWS_TAKEN, _ELEMENTS_TAKEN // channels))
        taken = np.random.default_rng(len(self._rows)).choice(len(want), count, replace=False)
        self._rows.append((want[taken], got[taken]))
        return self.finish() if len(self._rows) * count * channels > _MOST_ELEMENTS_KEPT else ""

    def finish(self) -> str:
        if not self._rows:
            return ""
        want, got = (np.concatenate(side) for side in zip(*self._rows))
        self._rows.clear()
        return judge_bias(want, got, self._zero_point, self.bias)
