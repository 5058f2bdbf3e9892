"""Scales narrow channels up where they are made and down where they are read, so that each uses its 8 bits.

Where the factors go from weights to weights, this is cross-layer equalisation, and costs nothing. A group of tensors
may instead take a range for each channel, as in SmoothQuant. That needs a Mul wherever no weights can take the factors.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from armnnc import network as nn
from armnnc.accuracy.record import STEPS_PER_OCTAVE, factors_of
from armnnc.network import ActivationFunction, Layer, Trait, Value
from armnnc.network.partition import Partition
from armnnc.network.tensor import Array
from armnnc.quantizer.channel_groups import FIXED, Variables, shrunk
from armnnc.quantizer.clipping import telling_range
from armnnc.quantizer.placement import Placement, function_of
from armnnc.quantizer.statistics import Extremes, with_headroom

# For each tensor, the logarithms of its factors in STEPS_PER_OCTAVE, in an array that broadcasts to it.
Exponents = dict[Value, Array]


class Scaling(Enum):
    EQUALIZED = auto()
    PER_CHANNEL = auto()


@dataclass(frozen=True, eq=False)
class ChannelGroup:
    """Tensors that share their factors. The other fields say what Scaling.PER_CHANNEL takes."""

    values: list[Value]
    # Each of these passes through a float Mul.
    multiplied: list[Value]
    # The layers on the other side of such a Mul, which are in float too.
    float_layers: frozenset[Layer]
    # Sigmoids, before which an 8-bit Mul will do: they tell only a narrow range apart.
    gates: frozenset[Layer]


def float_layers_of(groups: Iterable[ChannelGroup]) -> set[Layer]:
    return {layer for group in groups for layer in group.float_layers}


def _fits_8_bits(exponents: Array) -> Array:
    """Whether the inverse of each factor is a whole number of 255ths, to within a percent."""
    steps = 255 / factors_of(exponents)
    return np.asarray(np.abs(np.rint(steps) / steps - 1) < 0.01)


def _undoable(exponents: Array) -> Array:
    """For each, the nearest one at or below it that an 8-bit Mul can undo."""
    every = np.arange(exponents.max() + 1)
    return np.asarray(np.maximum.accumulate(every * _fits_8_bits(every))[exponents])


def _is_sigmoid(layer: Layer | None) -> bool:
    return function_of(layer) is ActivationFunction.Sigmoid


class Equalization:
    """Both ways to scale each group of tensors."""

    def __init__(self, placement: Placement, extremes: Mapping[Value, Extremes]) -> None:
        self._placement, self._extremes = placement, extremes
        self._recipe = recipe = placement.recipe
        self._variables = Variables(placement, with_muls=True)
        self.scaled_inputs = self._variables.scaled_inputs
        self.telling = {
            value: telling_range(
                value, extremes[value].low.min(), extremes[value].high.max(), placement.readers, recipe
            )
            for value in self._variables.ids
        }
        members = self._members()
        self.exponents = {
            Scaling.EQUALIZED: self._equalized(),
            Scaling.PER_CHANNEL: self._per_channel(members) if recipe.ranges_for_channels else {},
        }
        is_scaled = self.exponents[Scaling.EQUALIZED].keys() | self.exponents[Scaling.PER_CHANNEL].keys()
        self.groups = [self._group(values) for values in members if not is_scaled.isdisjoint(values)]

    def factors(self, value: Value, scaling: Scaling | None) -> Array | None:
        exponents = self.exponents[scaling].get(value) if scaling else None
        return None if exponents is None else factors_of(exponents)

    def _members(self) -> list[list[Value]]:
        groups: Partition[Value] = Partition()
        for layer, inputs in self.scaled_inputs.items():
            for value in inputs:
                if Trait.WEIGHTED not in layer.traits and value in self._variables.ids:
                    groups.join(value, layer.output)
        return groups.sets(self._variables.ids)

    def _unscaled_readers(self, value: Value) -> list[Layer]:
        return [
            each for each in self._placement.readers[value] if each and value not in self.scaled_inputs.get(each, ())
        ]

    def _group(self, values: list[Value]) -> ChannelGroup:
        multiplied, float_layers, gates = [], set[Layer | None](), set[Layer]()
        for value in (value for value in values if value in self.exponents[Scaling.PER_CHANNEL]):
            readers = self._unscaled_readers(value)
            if value in self._variables.multiplied:
                multiplied.append(value)
                float_layers.update([value.producer, *readers])
            elif all(_is_sigmoid(each) and each in self._placement.layers for each in readers):
                gates.update(readers)
            else:
                multiplied.append(value)
                float_layers.update(readers)
        candidates = self._placement.with_partners(self._placement.layers.intersection(float_layers))
        return ChannelGroup(values, multiplied, candidates, frozenset(gates))

    def _reach(self, value: Value) -> tuple[Array, Array]:
        """How far each channel reaches below and above 0. One that a ReLU mostly silenced may yet speak up."""
        below, above = -self._extremes[value].low, self._extremes[value].high
        is_rectified = function_of(value.producer) is ActivationFunction.HardSwish
        if value.operands and (is_rectified or self._placement.is_fused(value.operands[0])):
            before = self._extremes[value.operands[0]]
            above = np.maximum(above, self._recipe.silenced_share * (before.high - before.low))
            if isinstance(clamp := value.made_by, nn.ActivationDescriptor) and not is_rectified and clamp.a:
                above = np.minimum(above, clamp.a)
        return below, above

    def _expected(self, value: Value, magnitudes: Array) -> Array:
        return with_headroom(magnitudes, self._extremes[value].channel_variability, self._recipe.quiet_channels)

    def _equalized(self) -> Exponents:
        """No tensor's range widens."""
        variables = Variables(self._placement, with_muls=False)
        room = np.full(variables.count, np.inf)
        for group in self._placement.scale_groups():
            reaches = {value: self._reach(value) for value in group}
            limits = [max(float(reach[side].max()) for reach in reaches.values()) for side in (0, 1)]
            for value, (below, above) in reaches.items():
                if value in variables.ids and not self._placement.copies(value.producer):
                    with np.errstate(all="ignore"):
                        own = np.fmin(limits[0] / np.abs(below), limits[1] / above)
                    headroom = self._extremes[value].channel_variability
                    _limit(room, variables.ids[value], np.fmin(own**self._recipe.equalizing, own / headroom))
        self._limit_by_ceilings(room, variables)
        return _spread(_exponents(room, self._recipe.most_octaves), variables)

    def _per_channel(self, members: list[list[Value]]) -> Exponents:
        variables, placement = self._variables, self._placement
        room, before_gates = np.full(variables.count, np.inf), np.zeros(variables.count, bool)
        for values in members:
            largest = max(value.size for value in values)
            for value in values:
                is_new = value in variables.multiplied or not placement.copies(value.producer)
                if is_new and value.size >= self._recipe.small_share * largest and not placement.is_fused(value):
                    (low, high), (below, above) = self.telling[value], self._reach(value)
                    magnitudes = np.maximum(np.minimum(below, -low), np.minimum(above, high))
                    reach = self._expected(value, magnitudes)
                    _limit(room, variables.ids[value], magnitudes.max() / reach)
                before_gates[variables.ids[value]] |= any(map(_is_sigmoid, placement.readers[value]))
        self._limit_by_ceilings(room, variables)
        exponents = _exponents(room, self._recipe.most_octaves)
        return _spread(np.where(before_gates, _undoable(exponents), exponents), variables)

    def _limit_by_ceilings(self, room: Array, variables: Variables) -> None:
        for layer in self._placement.layers:
            clamp = layer.descriptor
            is_bounded = function_of(layer) is ActivationFunction.BoundedReLu
            if is_bounded and isinstance(clamp, nn.ActivationDescriptor) and layer.output in variables.ids:
                with np.errstate(all="ignore"):
                    own = clamp.a / self._expected(layer.output, self._extremes[layer.output].high)
                _limit(room, variables.ids[layer.output], np.maximum(own, 1))


def _limit(room: Array, ids: Array, own: Array) -> None:
    """Lowers each variable's room to what its channel of one tensor has."""
    ids, own = np.broadcast_arrays(ids, own)
    np.fmin.at(room, ids.ravel(), own.ravel())


def _exponents(factors: Array, most_octaves: int) -> Array:
    octaves = np.log2(np.where(np.isfinite(factors), factors, 1).clip(1))
    octaves[FIXED] = 0
    return np.asarray(np.floor(octaves.clip(0, most_octaves) * STEPS_PER_OCTAVE), int)


def _spread(exponents: Array, variables: Variables) -> Exponents:
    return {value: shrunk(exponents[ids]) for value, ids in variables.ids.items() if exponents[ids].any()}
