"""Who sees to each binding of a file, and the one home of the state that goes from a run to the next."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from armnnc.errors import CacheFullError, InvalidModelError, UsageError
from armnnc.network import Binding, Network, Value
from armnnc.network.contract import Cache, State
from armnnc.network.tensor import Array
from armnnc.samples.arrays import Sample, as_stored
from armnnc.streams.supplied import supplied_input


class Carried(NamedTuple):
    """An output that is the input of the next run. `initial` is the input of the first, in its type and shape."""

    input: Binding
    output: Binding
    initial: Array

    @property
    def storage(self) -> tuple[int, int, int]:
        """The blocks, the room and the rows of runner/native/model.hpp's Carried."""
        return 1, 0, 0


class Memory:
    """`tensors` has the carried inputs of the next run."""

    def __init__(self, carried: Sequence[Carried], initial: Sample | None = None) -> None:
        self._carried = carried
        self.tensors = {each.input.name: each.initial for each in carried} | (initial or {})

    def keep(self, outputs: Mapping[str, Array]) -> None:
        """Takes the outputs of a run, by name."""
        self.tensors = {
            each.input.name: outputs[each.output.name].reshape(each.input.info.shape).copy() for each in self._carried
        }


def _carried(given: Binding, made: Binding, role: State | Cache) -> Carried:
    if given.value.size != made.value.size or given.info != made.info.with_shape(given.info.shape):
        raise InvalidModelError(f"output {made.name!r} ({made.info}) cannot be fed to {given.name!r} ({given.info})")
    if isinstance(role, State) and role.initial:
        return Carried(given, made, as_stored(given, role.initial.array()).reshape(given.info.shape))
    return Carried(given, made, np.broadcast_to(as_stored(given, 0.0), given.info.shape))


def _detached(binding: Binding) -> Binding:
    return binding._replace(value=Value(binding.info))


class Stream:
    """A file's bindings, sorted by who sees to them. It holds no weights.

    `inputs` are those that the user must give, and `outputs` those that the user gets. Unless the stream `carries`,
    nothing is carried or supplied.
    """

    def __init__(self, network: Network, *, carries: bool = True) -> None:
        self.contract = contract = network.contract
        self.decoding = contract.decoding if carries else None
        self.inputs: list[Binding] = []
        self.carried: list[Carried] = []
        self.supplied: list[Binding] = []
        outputs = {each.name: _detached(each) for each in network.outputs}
        for binding in network.inputs:
            stated = contract.input(binding.name)
            if not (carries and stated.is_supplied):
                self.inputs.append(binding)
            elif isinstance(stated.role, State | Cache):
                self.carried.append(_carried(binding, outputs[stated.role.output], stated.role))
            else:
                self.supplied.append(binding)
        hidden = {*(each.output.name for each in self.carried), *contract.guards}
        self.outputs = [_detached(each) for each in network.outputs if each.name not in hidden]

    @property
    def tokens_per_run(self) -> int:
        """1 for a file that is no decoder, whose position counts its runs."""
        return self.decoding.tokens_per_run if self.decoding else 1

    def supplied_at(self, position: int) -> Sample:
        return {
            each.name: supplied_input(each, self.contract.input(each.name).role, position, self.tokens_per_run)
            for each in self.supplied
        }

    def check_sliding(self) -> None:
        if not self.decoding:
            raise UsageError("a sliding window needs a decoder with a mask, converted with --kv-cache")
        if not self.decoding.slides:
            raise UsageError("this decoder fills its caches from the front, so they cannot slide")

    def check_room(self, position: int, runs: int) -> None:
        if self.decoding and position + runs * self.tokens_per_run > self.decoding.capacity:
            raise CacheFullError(
                f"the cache is full: the file sees {self.decoding.capacity} tokens, {position} have been read, and "
                f"{runs * self.tokens_per_run} more came. Convert it with a longer cache"
                + (", or ask for a sliding window, which forgets the oldest" if self.decoding.slides else "")
            )
