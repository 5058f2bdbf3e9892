"""Runs a narrow file on real numbers: with its own weights and ranges, but rounding no tensor.

Fed the source's tensors, such a run differs from the source only by the rounding of the constants. `Allowances`
says how much that can be, given the file's scales.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from armnnc import network as nn
from armnnc.errors import NetworkError
from armnnc.network import DataType, Layer, Network, Tensor, TensorInfo, Trait, Value
from armnnc.network.graph import blaming
from armnnc.network.tensor import Array
from armnnc.quantizer.running import DraftRunner
from armnnc.reference.evaluate import evaluate
from armnnc.reference.numbers import decode, encode

# A weight's rounding error is even over one step. This many standard deviations of their sum are never reached.
_DEVIATIONS = 7
# For sums of no more terms, the worst case is the tighter bound.
_FEW_TERMS = 16


def real_info(value: Value) -> TensorInfo:
    return TensorInfo(value.shape) if value.info.is_scaled or value.data_type is DataType.Float16 else value.info


def as_real(value: Value, stored: Array) -> Array:
    return stored if real_info(value) is value.info else decode(value.info, stored)


def as_stored(value: Value, real: Array) -> Array:
    if real_info(value) is value.info:
        return real.astype(value.data_type.dtype, copy=False)
    return encode(value.info, np.nan_to_num(real) if value.info.is_scaled else real)


def saturated(value: Value, real: Array) -> Array:
    if not (value.info.is_scaled and value.data_type.is_quantized):
        return real
    limits = np.iinfo(value.data_type.dtype)
    return real.clip(*decode(value.info.with_shape([2]), np.array([limits.min, limits.max])))


def _check_bias_scale(layer: Layer) -> None:
    """CpuRef goes by the stated scale, and the accelerated back ends by the product."""
    x, weights, bias = (value.quantization for value in layer.inputs)
    if x and weights and bias and not np.allclose(bias.scales, np.multiply(weights.scales, x.scale), 1e-4, 0):
        raise NetworkError("the scale of its bias is not that of its input times that of its weights")


class UnroundedRunner(DraftRunner):
    def __init__(self, network: Network) -> None:
        super().__init__(network)
        for layer in network.layers:
            if Trait.WEIGHTED in layer.traits and len(layer.inputs) == 3:
                with blaming(layer):
                    _check_bias_scale(layer)

    def operands(self, layer: Layer, *given: Mapping[Value, Array]) -> list[Array]:
        arrays = zip(layer.inputs, super().operands(layer, *given))
        return [as_real(value, array) if value.is_constant else array for value, array in arrays]

    def compute(self, layer: Layer, *given: Mapping[Value, Array]) -> list[Array]:
        results = self.unsaturated(layer, self.operands(layer, *given))
        return [saturated(value, array) for value, array in zip(layer.outputs, results)]

    @staticmethod
    def unsaturated(layer: Layer, operands: list[Array]) -> list[Array]:
        descriptor, given, made = layer.descriptor, layer.inputs[0].quantization, layer.outputs[0].quantization
        if isinstance(descriptor, nn.PadDescriptor) and made:
            descriptor = replace(descriptor, pad_value=(descriptor.pad_value - made.offset) * made.scale)
        tensors = [Tensor(real_info(value), array) for value, array in zip(layer.inputs, operands)]
        with blaming(layer):
            results = evaluate(descriptor, tensors, [real_info(value) for value in layer.outputs])
        if layer.traits & (Trait.MOVES_DATA | Trait.SELECTS) and given and made and given != made:
            # These copy the stored numbers, whatever scale their output states.
            return [(results[0] / np.float32(given.scale) + (given.offset - made.offset)) * np.float32(made.scale)]
        return results


class Allowances:
    """How far each element may be from the source's. None stands for no further than floats are."""

    def __init__(self, corrections: Mapping[str, float]) -> None:
        self._corrections = corrections

    def of(
        self, layer: Layer, operands: list[Array], results: list[Array], known: Mapping[Value, Array]
    ) -> Sequence[Array | None]:
        """For each output. `known` has the allowances of the tensors before; `results` are yet to be saturated."""
        given = [known.get(value) for value in layer.inputs]
        if Trait.WEIGHTED in layer.traits and layer.inputs[1].is_constant:
            return [self._weighted(layer, operands, given[0])]
        for position, value in enumerate(layer.inputs):
            if value.is_constant and value.quantization and value.info.is_scaled:
                given[position] = np.broadcast_to(value.quantization.broadcast_scales(value.rank) / 2, value.shape)
        carried = _carried(layer, operands, results, given)
        pad, steps = layer.descriptor, layer.outputs[0].quantization
        if (
            isinstance(pad, nn.PadDescriptor)
            and steps
            and layer.output.info.is_scaled
            and pad.pad_value != steps.offset
        ):
            return [np.full(layer.output.shape, steps.scale / 2, np.float32) + (carried[0] if carried else 0)]
        return carried or [None] * len(results)

    def _weighted(self, layer: Layer, operands: list[Array], carried: Array | None) -> Array | None:
        (x, weights, *bias), stored = operands, layer.inputs[1]

        def summed(data: Array, factors: Array) -> Array:
            arrays = [data, np.broadcast_to(factors, weights.shape), *map(np.zeros_like, bias)]
            return UnroundedRunner.unsaturated(layer, [array.astype(np.float32) for array in arrays])[0]

        terms = [] if carried is None else [summed(carried, np.abs(weights))]
        if stored.quantization and stored.info.is_scaled:
            steps = stored.quantization.broadcast_scales(stored.rank)
            largest = np.float32(steps.max())  # squares of steps could underflow
            if weights.size <= _FEW_TERMS * weights.shape[layer.descriptor.channel_axis]:
                terms.append(summed(np.abs(x), steps / 2))
            else:
                terms.append(_DEVIATIONS * largest * np.sqrt(summed(np.square(x), np.square(steps / largest) / 12)))
                # Weights that were rounded to 0 may all have had one sign.
                terms.append(summed(np.abs(x), (weights == 0) * steps / 2))
            terms += [np.array(value.quantization.scales) for value in layer.inputs[2:] if value.quantization]
            terms.append(np.array(self._corrections.get(layer.name, 0)))
        return np.asarray(sum(terms), np.float32) if terms else None


def _carried(layer: Layer, operands: list[Array], results: list[Array], given: list[Array | None]) -> list[Array]:
    """What the layer makes of its operands' allowances, if any, found by moving the operands to their limits."""
    loose = {slot: each for slot, each in enumerate(given) if each is not None and operands[slot].dtype.kind == "f"}
    if not loose:
        return []
    mixes = Trait.REDUCES in layer.traits and not isinstance(layer.descriptor, nn.MeanDescriptor)
    corners = product((1, -1), repeat=len(loose)) if len(loose) <= 2 else ([1] * len(loose), [-1] * len(loose))
    rng, spreads = np.random.default_rng(0), [np.zeros(result.shape, np.float32) for result in results]
    for signs in corners:
        moved = list(operands)
        for sign, (slot, allowance) in zip(signs, loose.items()):
            turns = rng.choice(np.array([-1, 1], np.float32), allowance.shape) if mixes and signs[0] < 0 else sign
            moved[slot] = operands[slot] + turns * allowance
        for spread, result, other in zip(spreads, results, UnroundedRunner.unsaturated(layer, moved)):
            np.fmax(spread, np.abs(other.astype(np.float32) - result), out=spread)
    # Where elements mix, no corner need be the worst for a given one.
    return [np.full_like(spread, 2 * spread.max()) for spread in spreads] if mixes else spreads
