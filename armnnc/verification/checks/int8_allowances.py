"""How far an unrounded run of an int8 file may be from the source, whose tensors it is fed.

The two then differ only by the rounding of the constants, and the file's scales say how much that can be.
"""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from armnnc import network as nn
from armnnc.errors import NetworkError
from armnnc.network import Layer, Network, Trait, Value
from armnnc.network.descriptors.superseded import current_form
from armnnc.network.graph import before_moves, blaming
from armnnc.network.tensor import Array
from armnnc.reference.evaluator import Tensors
from armnnc.reference.unrounded import UnroundedEvaluator, saturated, unsaturated

# A weight's rounding error is even over one step. This many standard deviations of their sum are never reached.
_DEVIATIONS = 7
# For sums of no more terms, the worst case is the tighter bound.
_FEW_TERMS = 16
# GELU by tanh is x * sigmoid(x * (a * x^2 + b)), with this a and b. It may stand for the exact one, and is so far off.
_GELU_BY_TANH, _GELU_ERROR = (0.0713548, 1.5957691), 4.8e-4


def _check_bias_scale(layer: Layer) -> None:
    """CpuRef goes by the stated scale, and the accelerated back ends by the product."""
    x, weights, bias = (value.quantization for value in layer.inputs)
    if x and weights and bias and not np.allclose(bias.scales, np.multiply(weights.scales, x.scale), 1e-4, 0):
        raise NetworkError("the scale of its bias is not that of its input times that of its weights")


def _ends_gelu_by_tanh(layer: Layer) -> bool:
    def factors(value: Value) -> Sequence[Value]:
        is_product = value.made_by and current_form(value.made_by).choice is nn.BinaryOperation.Mul
        return list(map(before_moves, value.operands)) if is_product else ()

    sigmoid = nn.ActivationDescriptor(nn.ActivationFunction.Sigmoid)
    gates = (each for each in factors(layer.outputs[0]) if each.made_by == sigmoid)
    inner = (each.made_by for gate in gates for each in factors(before_moves(gate.operands[0])))
    return any(
        isinstance(each, nn.ActivationDescriptor) and np.allclose((each.a, each.b), _GELU_BY_TANH) for each in inner
    )


class AllowanceEvaluator(UnroundedEvaluator):
    """While it walks, `allowances` says how far each element may be off. A tensor that is as exact as floats has none.

    `corrections` has, by the name of a layer, the most that its bias was corrected by.
    """

    def __init__(self, network: Network, corrections: Mapping[str, float]) -> None:
        super().__init__(network)
        self._corrections = corrections
        self.allowances: Tensors = {}
        # How far the range has clipped the last layer's results. It may stand for a clamp of the source's.
        self.clipped: Tensors = {}
        for layer in network.layers:
            if Trait.WEIGHTED in layer.traits and len(layer.inputs) == 3:
                with blaming(layer):
                    _check_bias_scale(layer)

    def compute(self, layer: Layer, *given: Mapping[Value, Array]) -> list[Array]:
        operands = self.operands(layer, *given)
        results = unsaturated(layer, operands)
        with np.errstate(all="ignore"):
            limits = self._allowances_of(layer, operands, results)
            self.release(layer, self.allowances)
            self.allowances |= {value: limit for value, limit in zip(layer.outputs, limits) if limit is not None}
            kept = [saturated(value, result) for value, result in zip(layer.outputs, results)]
            self.clipped = {value: np.abs(a - b) for value, a, b in zip(layer.outputs, results, kept) if a is not b}
        return kept

    def _allowances_of(self, layer: Layer, operands: list[Array], results: list[Array]) -> Sequence[Array | None]:
        given = [self.allowances.get(value) for value in layer.inputs]
        if Trait.WEIGHTED in layer.traits and layer.inputs[1].is_constant:
            return [self._weighted(layer, operands, given[0])]
        for position, value in enumerate(layer.inputs):
            if value.is_constant and value.quantization and value.info.is_scaled:
                given[position] = np.broadcast_to(value.quantization.broadcast_scales(value.rank) / 2, value.shape)
        carried = _carried(layer, operands, results, given)
        if _ends_gelu_by_tanh(layer):
            return [np.full(layer.output.shape, _GELU_ERROR, np.float32) + (carried[0] if carried else 0)]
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
            return unsaturated(layer, [array.astype(np.float32) for array in arrays])[0]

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
        for spread, result, other in zip(spreads, results, unsaturated(layer, moved)):
            np.fmax(spread, np.abs(other.astype(np.float32) - result), out=spread)
    # Where elements mix, no corner need be the worst for a given one.
    return [np.full_like(spread, 2 * spread.max()) for spread in spreads] if mixes else spreads
