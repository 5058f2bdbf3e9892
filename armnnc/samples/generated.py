"""Seeded inputs that are signed where they may be, and valid as token ids, masks and indices."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from armnnc import network as nn
from armnnc.errors import UsageError
from armnnc.network import Binding, Network, Value
from armnnc.network.conversion import ConversionRecord
from armnnc.network.integer_ranges import ORDINARY_MAGNITUDE, IntegerRanges, input_ranges
from armnnc.network.tensor import Array, Shape
from armnnc.options.verification import Range, SampleOptions
from armnnc.reference.numbers import encode
from armnnc.samples.arrays import Sample, Samples
from armnnc.samples.names import find_by_name, signature_aliases

# For floats and for integers: what to fall back on where the source rejects its inputs or makes NaN of them.
_NARROWER: list[tuple[Range, Range]] = [((0.05, 1), (1, 8)), ((0.05, 1), (0, 1)), ((1, 2), (1, 1)), ((0.05, 1), (0, 0))]
# The wide sample's floats are so many times larger. A layer that shrinks its input fivefold still reaches 6.
_WIDENING = 32
_TIMESTAMP = 1_700_000_000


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


def _free_integers(network: Network) -> set[Value]:
    """The inputs that are neither indices, nor masks, nor lengths, and so may hold ids or timestamps."""
    integers = [binding.value for binding in network.inputs if binding.value.data_type.is_wide_integer]
    if not integers:
        return set()
    return set(filter(IntegerRanges(network, input_ranges(network)).is_free, integers))


def _pattern(rng: np.random.Generator, shape: Shape, smooth: bool) -> Array:
    """Values in [0, 1). Noise averages out in deep networks, so every other sample is waves."""
    noise = rng.random(shape)
    if not smooth or noise.size < 64:
        return noise
    phase = sum(axis * rng.uniform(0, 20 / size) for axis, size in zip(np.indices(shape, sparse=True), shape))
    return np.asarray(0.4 * (1 + np.sin(phase + rng.uniform(0, 6))) + 0.199 * noise)


def _large_integers(unit: Array) -> Array:
    """Most are far beyond what float32 holds exactly, and lie so close together that it cannot tell them apart."""
    spread = np.floor(unit * ORDINARY_MAGNITUDE)
    return np.asarray(np.where(spread % 3 == 0, spread, _TIMESTAMP + spread % 64))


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


class GeneratedSamples(Samples):
    def __init__(self, network: Network, inputs: Sequence[Binding], options: SampleOptions) -> None:
        self._inputs, self._options, self._sizes = inputs, options, _table_sizes(network)
        self._stated = ConversionRecord.of(network).ranges | stated_ranges(network, options.ranges)
        self._free_integers = _free_integers(network)

    def __len__(self) -> int:
        return self._options.samples

    def _make(self, index: int) -> Sample:
        return next(self.attempts(index))

    def attempts(self, index: int) -> Iterator[Sample]:
        """That sample, and then the same within narrower ranges."""
        return self._attempts(index, smooth=index % 2 == 1, widening=1)

    def wide_attempts(self) -> Iterator[Sample]:
        unstated = (value for name, _, value in self._inputs if name not in self._stated)
        if any(value.data_type.is_float or value in self._free_integers for value in unstated):
            yield from self._attempts(len(self), smooth=False, widening=_WIDENING)

    def extremes(self) -> Iterator[Sample]:
        limited = [
            binding for binding in self._inputs if binding.name in self._stated and binding.value.data_type.is_float
        ]
        if not limited:
            return
        rng = np.random.default_rng(self._options.seed)
        for share_of_highest in (0, 0.5, 1):
            yield self[0] | {
                binding.name: self._drawn(binding, 1.0 * (rng.random(binding.info.shape) < share_of_highest), None, 1)
                for binding in limited
            }

    def _attempts(self, index: int, *, smooth: bool, widening: float) -> Iterator[Sample]:
        for narrower in (None, *_NARROWER):
            rng = np.random.default_rng([self._options.seed, index])
            yield {
                binding.name: self._drawn(binding, _pattern(rng, binding.info.shape, smooth), narrower, widening)
                for binding in self._inputs
            }

    def _drawn(self, binding: Binding, unit: Array, narrower: tuple[Range, Range] | None, widening: float) -> Array:
        info, stated = binding.info, self._stated.get(binding.name)
        dtype = info.data_type.dtype
        if dtype.kind == "f" or (info.is_scaled and (stated or narrower)):
            low, high = stated or (narrower[0] if narrower else (-1, 1))
            factor = widening if dtype.kind == "f" and not stated else 1
            return encode(info, np.asarray(factor * (low + unit * (high - low)), np.float32))
        is_mask = dtype.kind == "b" or (dtype.itemsize > 2 and "mask" in binding.name.lower())
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if stated or is_mask or narrower:
            low, high = stated or ((0, 1) if is_mask or not narrower else narrower[1])
        elif info.data_type.is_quantized:
            low, high = limits
        elif widening > 1 and binding.value in self._free_integers:
            return _large_integers(unit).astype(dtype)
        else:
            low, high = (0, self._sizes[binding.value] - 1) if binding.value in self._sizes else (-8, 8)
        low, high = np.ceil(low), np.floor(high)
        if not limits[0] <= low <= high <= limits[1]:
            raise UsageError(
                f"the range of input {binding.name!r} must hold whole numbers from {limits[0]} to {limits[1]}"
            )
        values = np.asarray(np.floor(low + unit * (high + 1 - low)).astype(dtype))
        if is_mask and not stated and values.size > 1:
            values[..., 0] = 1  # a sequence keeps at least one token
        return values
