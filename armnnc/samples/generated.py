"""Seeded inputs that keep to a file's contract, and are signed where they may be."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from armnnc import network as nn
from armnnc.errors import UsageError
from armnnc.network import Binding, Network, Value
from armnnc.network.contract import Length, Mask
from armnnc.network.integer_ranges import ORDINARY_MAGNITUDE
from armnnc.network.names import words_in
from armnnc.network.tensor import Array, Shape
from armnnc.options.verification import Range, SampleOptions
from armnnc.reference.numbers import encode
from armnnc.samples.arrays import Sample, Samples, as_stored
from armnnc.samples.guarded import ShapeGuards
from armnnc.samples.names import find_by_name, signature_aliases

# For floats and for integers: what to fall back on where the source rejects its inputs or makes NaN of them.
_NARROWER: list[tuple[Range, Range]] = [((0.05, 1), (1, 8)), ((0.05, 1), (0, 1)), ((1, 2), (1, 1)), ((0.05, 1), (0, 0))]
# The wide sample's floats are so many times larger. A layer that shrinks its input fivefold still reaches 6.
_WIDENING = 32
_TIMESTAMP = 1_700_000_000
# How often a sample that a guard stops is drawn, and how far apart the numbers of those draws lie.
_REDRAWS, _APART = 8, 2**20


def _table_sizes(network: Network) -> dict[Value, int]:
    """For each value that indices are computed from, the shortest axis that they gather from."""
    sizes: dict[Value, int] = {}
    for layer in reversed(network.layers):
        limits = dict.fromkeys(layer.inputs, sizes[layer.outputs[0]]) if layer.outputs[0] in sizes else {}
        if isinstance(layer.descriptor, nn.GatherDescriptor | nn.GatherNdDescriptor):
            limits = {layer.inputs[1]: layer.inputs[0].shape[getattr(layer.descriptor, "axis", 0)]}
        if isinstance(layer.descriptor, nn.ArgMinMaxDescriptor):
            continue
        for value, size in limits.items():
            sizes[value] = min(size, sizes.get(value, size))
    return sizes


def _pattern(rng: "np.random.Generator", shape: Shape, smooth: bool) -> Array:
    """Values in [0, 1). Noise averages out in deep networks, so every other sample is waves."""
    noise = rng.random(shape)
    if not smooth or noise.size < 64:
        return noise
    phase = sum(axis * rng.uniform(0, 20 / size) for axis, size in zip(np.indices(shape, sparse=True), shape))
    return np.asarray(0.4 * (1 + np.sin(phase + rng.uniform(0, 6))) + 0.199 * noise)


def _large_integers(unit: Array, most: float) -> Array:
    """Most are far beyond what float32 holds exactly, and lie so close together that it cannot tell them apart."""
    spread = np.floor(unit * min(most, ORDINARY_MAGNITUDE))
    return np.asarray(np.where(spread % 3 == 0, spread, min(_TIMESTAMP, most - 64) + spread % 64))


def stated_ranges(network: Network, ranges: Mapping[str, Range]) -> dict[str, Range]:
    """By the input's name. A range without a name is that of the only input, or of every float one."""
    names, aliases = [binding.name for binding in network.inputs], signature_aliases(network)
    floats = [name for name, _, value in network.inputs if value.data_type.is_float]
    is_general = "" in ranges and "" not in names and bool(floats)
    found = dict.fromkeys(floats, ranges[""]) if is_general else {}
    for name, limits in ranges.items():
        if name or not is_general:
            found[names[find_by_name(aliases.get(name, name), names, "input")]] = limits
    return found


def ranges_to_try(network: Network, ranges: Mapping[str, Range]) -> dict[str, Range]:
    """Those that the user states now, or did for the conversion."""
    recorded = {name: each.stated_range for name, each in network.contract.inputs.items() if each.stated_range}
    return recorded | stated_ranges(network, ranges)


def mask_to_try(network: Network, binding: Binding) -> Mask | None:
    """An input that has no role but is called a mask is tried as one first."""
    if isinstance(role := network.contract.input(binding.name).role, Mask):
        return role
    data_type = binding.info.data_type
    is_named = data_type.is_wide_integer and bool(words_in(binding.name) & {"mask", "masks"})
    return Mask() if is_named or data_type.dtype.kind == "b" else None


class GeneratedSamples(Samples):
    ATTEMPTS = 1 + len(_NARROWER)

    def __init__(self, network: Network, inputs: Sequence[Binding], options: SampleOptions) -> None:
        self._inputs, self._options, self._sizes = inputs, options, _table_sizes(network)
        self._contract = network.contract
        self._guards = ShapeGuards(network)
        self._stated = ranges_to_try(network, options.ranges)
        masks = ((each.name, mask_to_try(network, each)) for each in inputs)
        self._masks = {name: mask for name, mask in masks if mask}

    def __len__(self) -> int:
        return self._options.samples

    def _make(self, index: int) -> Sample:
        return next(self.attempts(index))

    def attempts(self, index: int) -> Iterator[Sample]:
        """That sample, and then the same within narrower ranges."""
        return (self._let_through(index, attempt) for attempt in range(self.ATTEMPTS))

    def _let_through(self, index: int, attempt: int) -> Sample:
        """Or else the first that was drawn, for which the source may still have an answer."""
        first = self.drawn(index, attempt)
        if not self._guards:
            return first
        rng = np.random.default_rng([self._options.seed, index % 2**32, attempt])
        redrawn = (self.drawn(index + _APART * turn, attempt) for turn in range(1, _REDRAWS))
        narrower = (self.drawn(index, later) for later in range(attempt + 1, self.ATTEMPTS))
        tried = chain([first], redrawn, self._guards.with_full_lengths(first, self._inputs, rng), narrower)
        return next(filter(self._guards.let_through, tried), first)

    def wide_attempts(self) -> Iterator[Sample]:
        if any(map(self._can_widen, self._inputs)):
            drawn = (self.drawn(len(self), attempt, is_wide=True) for attempt in range(self.ATTEMPTS))
            yield from filter(self._guards.let_through, drawn)

    def drawn(self, index: int, attempt: int, *, is_wide: bool = False) -> Sample:
        rng = np.random.default_rng([self._options.seed, index % 2**32])
        smooth, narrower = index % 2 == 1 and not is_wide, _NARROWER[attempt - 1] if attempt else None
        return {
            binding.name: self._drawn(binding, _pattern(rng, binding.info.shape, smooth), narrower, is_wide)
            for binding in self._inputs
        }

    def _can_widen(self, binding: Binding) -> bool:
        own, data_type = self._contract.input(binding.name), binding.value.data_type
        if binding.name in self._stated or isinstance(own.role, Mask):
            return False
        is_index = any(each.reason in ("table", "index", "fit") for each in own.limits)
        return data_type.is_float or (data_type.is_wide_integer and not is_index and own.range[1] >= 2**16)

    def _drawn(self, binding: Binding, unit: Array, narrower: tuple[Range, Range] | None, is_wide: bool) -> Array:
        info, stated = binding.info, self._stated.get(binding.name)
        dtype, own = info.data_type.dtype, self._contract.input(binding.name)
        if isinstance(own.role, Length) and own.role.symbol:
            # Only a full size has the source's inner tensors. A cache may hold any number of rows.
            room = self._contract.rooms[own.role.symbol]
            is_cache = own.role.symbol == self._contract.filled
            return np.asarray(np.ceil(unit * room) if is_cache else np.full(info.shape, room), dtype)
        is_wide = is_wide and self._can_widen(binding)
        mask = self._masks.get(binding.name)
        if mask and not is_wide and (not stated or (own.stated_range is None and isinstance(own.role, Mask))):
            is_seen = np.asarray(unit >= 0.5)
            if is_seen.size > 1:
                is_seen[..., 0] = True  # a sequence keeps at least one token
            return as_stored(binding, np.where(is_seen, float(mask.seen), mask.hidden))
        if dtype.kind == "f" or (info.is_scaled and (stated or narrower)):
            low, high = stated or (narrower[0] if narrower else (-1, 1))
            real = (_WIDENING if is_wide else 1) * (low + unit * (high - low))
            return encode(info, np.asarray(real if stated else real.clip(*own.range), np.float32))
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if stated or narrower:
            low, high = stated or narrower[1]  # type: ignore[index]
        elif info.data_type.is_quantized and not own.limits:
            low, high = limits
        elif is_wide:
            return _large_integers(unit, own.range[1]).astype(dtype)
        else:
            low, high = (0, self._sizes[binding.value] - 1) if binding.value in self._sizes else (-8, 8)
            high = min(high, limits[1], own.range[1])
            low = min(max(low, limits[0], own.range[0]), high)
        low, high = np.ceil(low), np.floor(high)
        if not limits[0] <= low <= high <= limits[1]:
            raise UsageError(
                f"the range of input {binding.name!r} must hold whole numbers from {limits[0]} to {limits[1]}"
            )
        return np.asarray(np.floor(low + unit * (high + 1 - low)).astype(dtype))
