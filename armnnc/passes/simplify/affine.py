"""Merges chains of constant Mul and Add, and repeated clamps, and folds such chains into the weights that read them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Trait, Value
from armnnc.network.decisions import STEEPEST_SLOPE, leading_to_decisions
from armnnc.network.graph import before_moves
from armnnc.network.tensor import Array
from armnnc.passes.affine_form import Affine, affine_form
from armnnc.passes.matching import clamp_bounds, rows_reach_only, weighs_last_axis
from armnnc.passes.rewriter import Rewriter

# Larger shifts may cancel, as in (x - 1000) * 0.1, or be there to round.
_MAX_SHIFT = 8


def _is_moderate(affine: Affine) -> bool:
    return bool(np.abs(affine.scale).max() <= STEEPEST_SLOPE and np.abs(affine.shift).max() <= _MAX_SHIFT)


def _layer_count(affine: Affine) -> int:
    count = int((affine.scale != 1).any()) + int(affine.shift.any())
    return min(count, 1) if affine.scale.size == affine.shift.size == 1 else count


def _has_foldable_weights(layer: Layer) -> bool:
    """Padding would be shifted too."""
    return weighs_last_axis(layer) and not any(map(any, getattr(layer.descriptor, "pads", ())))


def has_affine_work(draft: Draft) -> bool:
    def is_link(value: Value) -> bool:
        return bool(clamp_bounds(value) or affine_form(value))

    def continues(layer: Layer) -> bool:
        if Trait.WEIGHTED in layer.traits:
            return affine_form(before_moves(layer.inputs[0])) is not None
        return is_link(layer.outputs[0]) and any(map(is_link, layer.inputs))

    return any(map(continues, draft.network.layers))


class MergeAffine(Rewriter):
    def __init__(self, old: Draft, work: object) -> None:
        super().__init__(old, work)
        self._exact = {value for layer in leading_to_decisions(old.network) for value in layer.inputs}
        # By the old value at each chain's end: the whole chain, and how many layers the new draft spends on it.
        self._chains: dict[Value, tuple[Affine, int]] = {}
        # The old values that only weights read: the new value before the chain, moved alike, and the chain's factors.
        self._absorbed: dict[Value, tuple[Value, Array, Array]] = {}

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        value = layer.outputs[0]
        x = layer.inputs[0]
        if (bounds := clamp_bounds(value)) and self.uses[x] == 1 and (merged := self._clamped(inputs[0], *bounds)):
            return merged
        if x in self._absorbed:
            source, *factors = self._absorbed[x]
            if Trait.WEIGHTED in layer.traits:
                return self._folded(layer, source, *factors)
            moved = [self._absorbed[old][0] if old in self._absorbed else new for old, new in zip(layer.inputs, inputs)]
            self._absorbed[value] = self.keep(layer, moved)[0], factors[0], factors[1]
        elif value not in self._exact and (step := affine_form(value)) and _is_moderate(step):
            result = self._chained(layer, step) or self.keep(layer, inputs)
            chain, _ = self._chains[value]
            if rows_reach_only(value, self.readers, self._absorbs) and (found := chain.per_channel(value.shape[-1])):
                self._absorbed[value] = self.new[chain.x], *found
            return result
        return self.keep(layer, inputs)

    def _absorbs(self, reader: Layer) -> bool:
        """Weights that another layer reads too would be stored twice."""
        return _has_foldable_weights(reader) and self.uses[reader.inputs[1]] == 1

    def _clamped(self, x: Value, low: float, high: float) -> Value | None:
        if not (earlier := clamp_bounds(x)) or x.data_type is not F32 or x.is_pinned:
            return None
        return self.b.clamp(x.operands[0], *np.clip(earlier, low, high).tolist())

    def _chained(self, layer: Layer, step: Affine) -> Value | None:
        self._chains[layer.output] = step, 1
        earlier = step.x.producer
        if step.x not in self._chains or self.uses[step.x] > 1 or not earlier:
            return None
        first, spent = self._chains[step.x]
        chain = first.then(step)
        largest = max(array.size for array in (first.scale, first.shift, step.scale, step.shift))
        inflates = max(chain.scale.size, chain.shift.size) > largest
        if inflates or not _is_moderate(chain) or earlier.in_float16 != layer.in_float16:
            return None
        self._chains[layer.output] = chain, min(_layer_count(chain), spent + 1)
        if _layer_count(chain) > spent:
            return None
        b = self.b
        x = self.new[chain.x]
        if chain.scale.size == chain.shift.size == 1:
            return b.linear(x, chain.scale.item(), chain.shift.item())
        return b.add(b.mul(x, chain.scale), chain.shift)

    def _folded(self, layer: Layer, source: Value, scale: Array, shift: Array) -> Value:
        b = self.b
        _, weights, *bias = layer.inputs
        units = weights.shape[0]
        if shift.any():
            moved = (weights.data @ shift).reshape(units, -1).sum(1)
            bias = [b.constant(moved + bias[0].data.ravel() if bias else moved)]
        scaled = b.derived(weights.info, lambda: weights.data * scale, weights) if (scale != 1).any() else weights
        descriptor = replace(layer.descriptor, bias_enabled=bool(bias))
        return b.emit(descriptor, source, scaled, *bias)
