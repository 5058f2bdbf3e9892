"""Merges chains of constant Mul and Add, and repeated clamps, and folds such chains into the weights that read them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import ActivationFunction, BinaryOperation, Layer, Network, Trait, Value
from armnnc.network.tensor import Array
from armnnc.passes.matching import before_reshape, clamp_bounds, weighs_last_axis
from armnnc.passes.rewriter import Rewriter

# Larger shifts may cancel, as in (x - 1000) * 0.1, or be there to round. Larger scales make signs and masks.
_MAX_SHIFT = 8
_MAX_SCALE = 1e4
_MAX_CONSTANT_SIZE = 1 << 20


class Affine(NamedTuple):
    """x * scale + shift."""

    x: Value
    scale: Array
    shift: Array

    @property
    def is_moderate(self) -> bool:
        return bool(np.abs(self.scale).max() <= _MAX_SCALE and np.abs(self.shift).max() <= _MAX_SHIFT)

    @property
    def layer_count(self) -> int:
        count = int((self.scale != 1).any()) + int(self.shift.any())
        return min(count, 1) if self.scale.size == self.shift.size == 1 else count

    @property
    def is_per_channel(self) -> bool:
        return all(array.size == (array.shape or (1,))[-1] for array in (self.scale, self.shift))


def affine_form(value: Value) -> Affine | None:
    """If one float32 layer makes the value from another of its shape, and constants."""
    descriptor = value.made_by
    if value.data_type is not F32 or value.is_pinned:
        return None
    if isinstance(descriptor, nn.ActivationDescriptor) and descriptor.function is ActivationFunction.Linear:
        return Affine(value.operands[0], np.array(descriptor.a, float), np.array(descriptor.b, float))
    if not isinstance(descriptor, nn.ElementwiseBinaryDescriptor):
        return None
    constant_first = value.operands[0].is_constant
    x, other = value.operands[::-1] if constant_first else value.operands
    if x.is_constant or not other.is_constant or x.shape != value.shape or other.size > _MAX_CONSTANT_SIZE:
        return None
    numbers, one, zero = other.data.astype(float), np.ones(()), np.zeros(())
    match descriptor.operation:
        case BinaryOperation.Add:
            return Affine(x, one, numbers)
        case BinaryOperation.Sub:
            return Affine(x, -one, numbers) if constant_first else Affine(x, one, -numbers)
        case BinaryOperation.Mul:
            return Affine(x, numbers, zero)
        case BinaryOperation.Div if not constant_first and numbers.all():
            return Affine(x, 1 / numbers, zero)
    return None


def _decides(layer: Layer) -> bool:
    """Whether the last bit of an input can change its result by a whole unit."""
    if isinstance(layer.descriptor, nn.QuantizeDescriptor):
        return layer.output.quantization is None
    if isinstance(layer.descriptor, nn.ActivationDescriptor):
        return layer.descriptor.function is ActivationFunction.Linear and abs(layer.descriptor.a) > _MAX_SCALE
    is_cast = isinstance(layer.descriptor, nn.CastDescriptor) and not layer.output.data_type.is_float
    return is_cast or Trait.DISCONTINUOUS in layer.traits


def _needed_exactly(network: Network) -> set[Value]:
    """What a Floor, a comparison or the like depends on, back to the last sum of products."""
    found: set[Value] = set()
    for layer in reversed(network.layers):
        if _decides(layer) or (Trait.MULTIPLIES not in layer.traits and not found.isdisjoint(layer.outputs)):
            found.update(layer.inputs)
    return found


def _has_foldable_weights(layer: Layer) -> bool:
    """Padding would be shifted too."""
    return weighs_last_axis(layer) and not any(map(any, getattr(layer.descriptor, "pads", ())))


def _read_only_by_weights(network: Network) -> set[Value]:
    readers = network.readers()
    found: set[Value] = set()

    def absorbs(reader: Layer | None, value: Value) -> bool:
        if reader is None:
            return False
        if isinstance(reader.descriptor, nn.ReshapeDescriptor):
            return not reader.pinned and reader.output in found and reader.output.shape[-1:] == value.shape[-1:]
        # Weights that another layer reads too would be stored twice.
        return _has_foldable_weights(reader) and len(readers[reader.inputs[1]]) == 1

    for layer in reversed(network.layers):
        value = layer.outputs[0]
        if all(absorbs(reader, value) for reader in readers[value]):
            found.add(value)
    return found


def has_affine_work(draft: Draft) -> bool:
    def is_link(value: Value) -> bool:
        return bool(clamp_bounds(value) or affine_form(value))

    def continues(layer: Layer) -> bool:
        if Trait.WEIGHTED in layer.traits:
            return affine_form(before_reshape(layer.inputs[0])) is not None
        return is_link(layer.outputs[0]) and any(map(is_link, layer.inputs))

    return any(map(continues, draft.network.layers))


class MergeAffine(Rewriter):
    def __init__(self, old: Draft) -> None:
        super().__init__(old)
        self._uses = old.network.uses()
        self._exact = _needed_exactly(old.network)
        self._absorbed = _read_only_by_weights(old.network)
        # By the old value at each chain's end: the whole chain, and how many layers the new draft spends on it.
        self._chains: dict[Value, tuple[Affine, int]] = {}

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        value, x = layer.outputs[0], layer.inputs[0]
        if (bounds := clamp_bounds(value)) and self._uses[x] == 1 and (merged := self._clamped(inputs[0], *bounds)):
            return merged
        if Trait.WEIGHTED in layer.traits and (source := before_reshape(x)) in self._absorbed:
            if source in self._chains and (chain := self._chains[source][0]).is_per_channel:
                return self._folded(layer, chain)
        elif value not in self._exact and (step := affine_form(value)) and step.is_moderate:
            return self._chained(layer, step) or self.keep(layer, inputs)
        return self.keep(layer, inputs)

    def _clamped(self, x: Value, low: float, high: float) -> Value | None:
        if not (earlier := clamp_bounds(x)) or x.data_type is not F32 or x.is_pinned:
            return None
        return self.b.clamp(x.operands[0], *np.clip(earlier, low, high).tolist())

    def _chained(self, layer: Layer, step: Affine) -> Value | None:
        self._chains[layer.output] = step, 1
        earlier = step.x.producer
        if step.x not in self._chains or self._uses[step.x] > 1 or not earlier:
            return None
        first, spent = self._chains[step.x]
        chain = Affine(first.x, first.scale * step.scale, first.shift * step.scale + step.shift)
        largest = max(array.size for array in (first.scale, first.shift, step.scale, step.shift))
        inflates = max(chain.scale.size, chain.shift.size) > largest
        if inflates or not chain.is_moderate or earlier.in_float16 != layer.in_float16:
            return None
        self._chains[layer.output] = chain, min(chain.layer_count, spent + 1)
        if chain.layer_count > spent:
            return None
        b, x = self.b, self.new[chain.x]
        if chain.scale.size == chain.shift.size == 1:
            return b.linear(x, chain.scale.item(), chain.shift.item())
        return b.add(b.mul(x, chain.scale), chain.shift)

    def _folded(self, layer: Layer, chain: Affine) -> Value:
        b, (x, weights, *bias) = self.b, layer.inputs
        scale, shift = (np.broadcast_to(array.ravel(), x.shape[-1]).astype(np.float32) for array in chain[1:])
        units = weights.shape[0]
        if shift.any():
            moved = (weights.data @ shift).reshape(units, -1).sum(1)
            bias = [b.constant(moved + bias[0].data.ravel() if bias else moved)]
        scaled = b.derived(weights.info, lambda: weights.data * scale, weights) if (scale != 1).any() else weights
        descriptor = replace(layer.descriptor, bias_enabled=bool(bias))
        return b.emit(descriptor, b.reshape(self.new[chain.x], x.shape), scaled, *bias)
