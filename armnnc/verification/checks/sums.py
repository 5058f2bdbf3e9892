"""What a long sum loses to rounding, in float32 and in float16."""

from collections.abc import Iterable, Mapping

import numpy as np

from armnnc import network as nn
from armnnc.network import Layer, Network, Value
from armnnc.network.descriptors.layout import is_channels_first
from armnnc.network.tensor import Array
from armnnc.network.work import multiply_accumulates
from armnnc.reference.unrounded import UnroundedEvaluator, as_real, unsaturated
from armnnc.verification.execution.probe import ProbeNetwork
from armnnc.verification.judges.tolerance import loss_in_sum
from armnnc.verification.pairing.regions import summed_terms

# Rounding to float16 moves a number by at most this share of it.
FLOAT16_ROUNDOFF = 2.0**-11


def _largest_loss(layer: Layer, x: Array, result: Array) -> Array:
    """For each element of the result."""
    descriptor, loss = layer.descriptor, loss_in_sum(summed_terms(layer))
    if not isinstance(descriptor, nn.InstanceNormalizationDescriptor):
        return loss * result
    # The mean's error is divided by the deviation, which on a flat channel is only the root of epsilon.
    axes = (2, 3) if is_channels_first(descriptor.data_layout) else (1, 2)
    deviation = np.sqrt(x.var(axes, np.float64, keepdims=True) + descriptor.eps)
    return np.asarray(loss * descriptor.gamma * x.mean(axes, keepdims=True) / deviation, np.float32)


class _WorstSums(UnroundedEvaluator):
    """Each mean, pool and normalisation errs as far as it can, upwards or downwards."""

    def __init__(self, network: Network, sign: int) -> None:
        super().__init__(network)
        self._sign = sign

    def compute(self, layer: Layer, *given: Mapping[Value, Array]) -> list[Array]:
        results = super().compute(layer, *given)
        if summed_terms(layer) > 1 and layer.outputs[0].data_type.is_float:
            return [results[0] + self._sign * _largest_loss(layer, self.operands(layer, *given)[0], results[0])]
        return results


def slack_from_sums(
    network: Network, values: Iterable[Value], inputs: Mapping[Value, Array], fed: Mapping[Value, Array]
) -> dict[Value, Array]:
    """How far float32's sums can move each element of these values."""
    probe = ProbeNetwork(network, values, fed)
    given = {value: as_real(value, array) for value, array in probe.inputs_from({**inputs, **fed}).items()}
    with np.errstate(all="ignore"):
        low, high = (_WorstSums(probe.network, sign).outputs_from(given) for sign in (-1, 1))
        return {value: np.nan_to_num(np.abs(a - b) / 2, posinf=0) for value, a, b in zip(probe.shown, low, high)}


def float16_sum_deviation(layer: Layer, operands: list[Array], result: Array) -> Array:
    """The standard deviation of each element of a product, if it is summed term by term in float16.

    Each addition rounds the sum so far. Over a sum S of terms in any order, whose squares add up to Q, the mean
    square of that is S**2 / 3 + Q / 6.
    """
    terms = multiply_accumulates(layer) / result.size
    squares = [np.square(array, dtype=np.float32) for array in operands[:2]]
    no_bias = [np.zeros(array.shape, np.float32) for array in operands[2:]]
    mean_square = np.square(result, dtype=np.float32) / 3 + unsaturated(layer, squares + no_bias)[0] / 6
    return np.asarray(FLOAT16_ROUNDOFF * np.sqrt(terms * mean_square / 3))
