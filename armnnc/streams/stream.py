"""Who sees to each binding of a file, and the one home of the state that goes from a run to the next."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from armnnc.errors import CacheFullError, InvalidModelError, UsageError
from armnnc.network import Binding, Network, Value
from armnnc.network.contract import Cache, Length, Primed, State
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array
from armnnc.samples.arrays import Sample, as_stored
from armnnc.streams.supplied import supplied_input


class Carried(NamedTuple):
    """An output that a later run takes as an input. `initial` is the input of the first, in its type and shape.

    With an `axis`, the output has rows to store along it, after the filled ones. Otherwise it replaces the input.
    """

    input: Binding
    output: Binding
    initial: Array
    axis: int | None = None

    @property
    def storage(self) -> tuple[int, int, int]:
        """The blocks, the room and the rows of runner/native/model.hpp's Carried."""
        if self.axis is None:
            return 1, 0, 0
        shape = self.input.info.shape
        return prod(shape[: self.axis]), shape[self.axis], self.output.info.shape[self.axis]

    def after(self, before: Array, output: Array, position: int) -> Array:
        """The input, once a run after `position` tokens has given that output. A full cache drops its oldest."""
        if self.axis is None:
            return output.reshape(self.input.info.shape).copy()
        _, room, rows = self.storage
        filled, added = min(position, room), min(rows, room)
        kept = min(filled, room - added)
        old, new = np.moveaxis(before, self.axis, 0), np.moveaxis(output, self.axis, 0)
        parts = old[filled - kept : filled], new[rows - added :], old[kept + added :]
        return np.concatenate([np.moveaxis(part, 0, self.axis) for part in parts], self.axis)


class Memory:
    """`tensors` has the carried inputs of the next run, for a stream whose runs all read as many tokens."""

    def __init__(self, carried: Sequence[Carried], initial: Sample | None = None) -> None:
        self._carried = carried
        self._runs = 0
        self.tensors = {each.input.name: each.initial for each in carried} | (initial or {})

    def keep(self, outputs: Mapping[str, Array]) -> None:
        """Takes the outputs of a run, by name."""
        self.tensors = {
            each.input.name: each.after(
                self.tensors[each.input.name], outputs[each.output.name], self._runs * each.storage[2]
            )
            for each in self._carried
        }
        self._runs += 1


def carried_to(given: Binding, made: Binding, role: State | Cache | Primed) -> Carried:
    axis = role.axis if isinstance(role, Cache) else None
    shape = made.info.shape
    if axis is not None and len(shape) == given.value.rank and 0 <= axis < len(shape):
        shape = with_size(shape, axis, given.info.shape[axis])
    fits = prod(shape) == given.value.size if axis is None else shape == given.info.shape
    if not fits or given.info != made.info.with_shape(given.info.shape):
        raise InvalidModelError(f"output {made.name!r} ({made.info}) cannot be fed to {given.name!r} ({given.info})")
    if isinstance(role, State) and role.initial:
        return Carried(given, made, as_stored(given, role.initial.array()).reshape(given.info.shape))
    return Carried(given, made, np.broadcast_to(as_stored(given, 0.0), given.info.shape), axis)


def _detached(binding: Binding) -> Binding:
    return binding._replace(value=Value(binding.info))


class Stream:
    """A file's bindings, sorted by who sees to them. It holds no weights.

    `inputs` are those that the user must give, and `outputs` those that the user gets. Unless the stream `carries`,
    nothing is carried, and only the lengths of its sizes are supplied.
    """

    def __init__(self, network: Network, *, carries: bool = True) -> None:
        self.contract = contract = network.contract
        self.decoding = contract.decoding if carries else None
        self.input_names = [each.name for each in network.inputs]
        self.output_names = [each.name for each in network.outputs]
        self.inputs: list[Binding] = []
        self.carried: list[Carried] = []
        self.supplied: list[Binding] = []
        outputs = {each.name: _detached(each) for each in network.outputs}
        for binding in network.inputs:
            stated = contract.input(binding.name)
            is_a_size = isinstance(stated.role, Length) and stated.role.symbol not in ("", contract.filled)
            if not (stated.is_supplied and (carries or is_a_size)):
                self.inputs.append(binding)
            elif isinstance(stated.role, State | Cache):
                self.carried.append(carried_to(binding, outputs[stated.role.output], stated.role))
            else:
                self.supplied.append(binding)
        hidden = {*(each.output.name for each in self.carried), *contract.hidden_outputs}
        self.outputs = [_detached(each) for each in network.outputs if each.name not in hidden]

    @property
    def tokens_per_run(self) -> int:
        """1 for a file that is no decoder, whose position counts its runs."""
        return self.decoding.tokens_per_run if self.decoding else 1

    @property
    def stores_rows(self) -> bool:
        return any(each.axis is not None for each in self.carried)

    def lengths_at(self, position: int, given: Mapping[str, int]) -> dict[str, int]:
        """Of all symbols. One that is not given fills its room, but for a decoder's caches."""
        lengths = self.contract.rooms | dict(given)
        if self.decoding and (filled := self.decoding.filled):
            lengths[filled] = min(position, lengths[filled])
        return lengths

    def supplied_at(self, position: int, lengths: Mapping[str, int] | None = None) -> Sample:
        if not self.supplied:
            return {}
        known = self.lengths_at(position, lengths or {})
        return {
            each.name: supplied_input(each, self.contract.input(each.name).role, position, self.tokens_per_run, known)
            for each in self.supplied
        }

    def check_sliding(self) -> None:
        if not self.decoding:
            raise UsageError("a sliding window needs a decoder with a mask, converted with --kv-cache")
        if not self.decoding.slides:
            raise UsageError("this decoder places each token by how many its caches hold, so they cannot slide")

    def check_room(self, position: int, tokens: int) -> None:
        if self.decoding and position + tokens > self.decoding.capacity:
            raise CacheFullError(
                f"the cache is full: the file sees {self.decoding.capacity} tokens, {position} have been read, and "
                f"{tokens} more came. Convert it with a longer cache"
                + (", or ask for a sliding window, which forgets the oldest" if self.decoding.slides else "")
            )
