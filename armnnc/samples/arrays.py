"""From arrays as a user holds them to samples as a network takes them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from armnnc.errors import UsageError
from armnnc.network import Binding
from armnnc.network.contract import Contract, OpenAxis
from armnnc.network.tensor import Array
from armnnc.reference.numbers import encode
from armnnc.samples.checks import check_rows
from armnnc.samples.lengths import fitted, with_data
from armnnc.samples.names import find_by_name

# An array for each input, by its name, in its stored type and shape.
Sample = dict[str, Array]
_POSITIONAL = re.compile(r"(?:arr|input)_(\d+)")


class Samples(ABC):
    """Has a length, and may be iterated again and again. A sample is made when it is asked for, and not kept."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _make(self, index: int) -> Sample: ...

    def __getitem__(self, index: int) -> Sample:
        return self._make(range(len(self))[index])

    def __iter__(self) -> Iterator[Sample]:
        return map(self._make, range(len(self)))

    def spread(self, count: int) -> list[int]:
        """The indices of up to so many samples, from all over, since folders tend to be sorted."""
        count = min(count, len(self))
        return [(2 * index + 1) * len(self) // (2 * count) for index in range(count)]

    def only(self, indices: Sequence[int]) -> "Samples":
        return _Chosen(self, indices)

    def without(self, indices: Sequence[int]) -> "Samples":
        return self.only(sorted(set(range(len(self))) - set(indices)))

    def attempts(self, index: int) -> Iterator[Sample]:
        """That sample, and then what may stand in for it if a model rejects it."""
        yield self[index]

    def wide_attempts(self) -> Iterator[Sample]:
        """As `attempts`, for one more sample with large integers, and floats that reach a network's clamps."""
        yield from ()


class _Chosen(Samples):
    """Some of the samples, each still made only when it is asked for."""

    def __init__(self, samples: Samples, indices: Sequence[int]) -> None:
        self._samples, self._indices = samples, indices

    def __len__(self) -> int:
        return len(self._indices)

    def _make(self, index: int) -> Sample:
        return self._samples[self._indices[index]]

    def attempts(self, index: int) -> Iterator[Sample]:
        return self._samples.attempts(self._indices[index])


def as_stored(binding: Binding, data: Any) -> Array:
    """In the input's type. Floats for a quantised input are real values; integers are the stored ones."""
    array, info = np.asarray(data), binding.info
    dtype = info.data_type.dtype
    if array.dtype.kind not in "fiub":
        raise UsageError(f"input {binding.name!r} takes numbers, not {array.dtype}")
    with np.errstate(all="ignore"):
        if array.dtype.kind == "f" and info.is_scaled and not np.isnan(array).any():
            return encode(info, array.astype(np.float32))
        converted = array.astype(dtype, order="C")
    if dtype.kind != "f" and not np.array_equal(converted, array):
        raise UsageError(
            f"input {binding.name!r} is {info.data_type.name}, which cannot hold these {array.dtype} values"
        )
    return converted


def _stacked(binding: Binding, array: Array) -> Array:
    """With the samples along a first axis of their own."""
    shape = binding.info.shape
    core = [size for size in shape if size != 1]
    given, per_sample = ([size for size in sizes if size != 1] for sizes in (array.shape, array.shape[1:]))
    if core not in (given, per_sample) or not array.size:
        raise UsageError(f"input {binding.name!r} has shape {list(shape)}, but the data has {list(array.shape)}")
    return array.reshape(-1, *shape)


def _stacked_at_any_length(binding: Binding, array: Array, axes: Sequence[OpenAxis]) -> Array:
    wanted: list[int | str] = list(binding.info.shape)
    for each in axes:
        wanted[each.axis] = each.symbol
    for count, given in ((1, array.shape), (len(np.atleast_1d(array)), array.shape[1:])):
        shape = (1,) * len(wanted) + given
        fits = all(isinstance(size, str) or size == found for size, found in zip(wanted[::-1], shape[::-1]))
        if fits and array.size and prod(shape[: -len(wanted)]) == 1:
            return array.reshape(count, *shape[-len(wanted) :])
    shown = ", ".join(map(str, wanted))
    raise UsageError(f"input {binding.name!r} has shape [{shown}], but the data has {list(array.shape)}")


class ArraySamples(Samples):
    """Arrays by name or position. Each may lack the input's leading 1s, or hold several samples along axis 0.

    Where an input's length varies, a sample fills its room, unless it is wanted `as_given`.
    """

    def __init__(
        self,
        inputs: Sequence[Binding],
        arrays: Mapping[Any, Any],
        contract: Contract = Contract(),
        *,
        as_given: bool = False,
    ) -> None:
        self._inputs, self._contract = inputs, contract
        self._given = inputs if as_given else with_data(inputs, contract)
        self._fills = bool(contract.lengths) and not as_given
        self._stacks = {}
        names = [binding.name for binding in self._given]
        for key, data in arrays.items():
            if len(arrays) == len(names) == 1:
                key = names[0]
            elif key not in names and (positional := _POSITIONAL.fullmatch(str(key))):
                key = positional[1]
            binding, array = self._given[find_by_name(key, names, "input")], np.asarray(data)
            if axes := contract.sizes_of(binding.name):
                self._stacks[binding.name] = _stacked_at_any_length(binding, array, axes)
            else:
                self._stacks[binding.name] = _stacked(binding, array)
                check_rows(contract, binding, array)
        if missing := [repr(name) for name in names if name not in self._stacks]:
            raise UsageError(f"the data lacks the input {', '.join(missing)}")
        if len({len(stack) for stack in self._stacks.values()}) > 1:
            raise UsageError("the inputs hold different numbers of samples")

    def __len__(self) -> int:
        return max(map(len, self._stacks.values()), default=1)

    def _make(self, index: int) -> Sample:
        sample = {binding.name: as_stored(binding, self._stacks[binding.name][index, ...]) for binding in self._given}
        return fitted(self._contract, self._inputs, sample) if self._fills else sample
