"""What a file must be given from run to run: its state, its caches, and a decoder's mask and positions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from armnnc.errors import CacheFullError, InvalidModelError, UsageError
from armnnc.network import Binding, DataType, Network, Value
from armnnc.network.conversion import ConversionRecord, compacted
from armnnc.network.graph import ancestors
from armnnc.network.names import STATE_IN, STATE_OUT
from armnnc.network.tensor import Array
from armnnc.samples.arrays import Sample, as_stored
from armnnc.samples.decoding import find_decoding


class Carried(NamedTuple):
    """An output that is the input of the next run. `initial` is the input of the first, in its type and shape."""

    input: Binding
    output: Binding
    initial: Array

    def positions_in(self, network: Network) -> tuple[int, int]:
        inputs, outputs = ([each.name for each in bindings] for bindings in (network.inputs, network.outputs))
        return inputs.index(self.input.name), outputs.index(self.output.name)

    def initial_bytes(self) -> bytes:
        """Those of one element, if all are alike."""
        return compacted(self.initial).tobytes()


def _filled(binding: Binding, number: float) -> Array:
    return np.broadcast_to(as_stored(binding, number), binding.info.shape)


def _initial_state(binding: Binding, record: ConversionRecord) -> Array:
    if stored := record.initial_state.get(binding.name):
        return as_stored(binding, stored.array()).reshape(binding.info.shape)
    # As TfLite resets a tensor: int8 to its zero point, and everything else to zero bytes.
    return _filled(binding, 0.0 if binding.info.data_type is DataType.QAsymmS8 else 0)


def _is_passed_through(past: Binding, present: Binding, network: Network) -> bool:
    """As an encoder's keys are. They come from the user, and the decoder adds nothing."""
    others = {each.value for each in network.inputs} - {past.value}
    return others.isdisjoint(ancestors([present.value]))


def _state_pairs(network: Network) -> Iterator[tuple[Binding, Binding]]:
    outputs = {each.name: each for each in network.outputs}
    for given in network.inputs:
        if given.name.endswith(STATE_IN) and (made := outputs.get(given.name.removesuffix(STATE_IN) + STATE_OUT)):
            yield given, made


def fed_back(network: Network, record: ConversionRecord) -> dict[str, str]:
    """For each output of state or cache, the input that takes it in the next run."""
    return {made.name: given.name for given, made in _state_pairs(network)} | record.kv_cache


def _state(network: Network, record: ConversionRecord) -> Iterator[Carried]:
    return (Carried(given, made, _initial_state(given, record)) for given, made in _state_pairs(network))


def _caches(network: Network, record: ConversionRecord) -> Iterator[Carried]:
    inputs, outputs = ({each.name: each for each in bindings} for bindings in (network.inputs, network.outputs))
    for present, past in record.kv_cache.items():
        if not _is_passed_through(inputs[past], outputs[present], network):
            yield Carried(inputs[past], outputs[present], _filled(inputs[past], 0.0))


def _check(carried: Carried) -> None:
    given, made = carried.input, carried.output
    if given.value.size != made.value.size or given.info != made.info.with_shape(given.info.shape):
        raise InvalidModelError(f"output {made.name!r} ({made.info}) cannot be fed to {given.name!r} ({given.info})")


def _detached(binding: Binding) -> Binding:
    return binding._replace(value=Value(binding.info))


class Stream:
    """A file's bindings, sorted by who sees to them. It holds no weights.

    `inputs` are those that the user must give, and `outputs` those that are not carried. Unless the stream
    `carries`, that is all of them.
    """

    def __init__(self, network: Network, *, carries: bool = True) -> None:
        record = ConversionRecord.of(network)
        state = list(_state(network, record)) if carries else []
        caches = list(_caches(network, record)) if carries else []
        self.carried = [each._replace(output=_detached(each.output)) for each in (*state, *caches)]
        for each in self.carried:
            _check(each)
        carried_inputs = {each.input.name for each in self.carried}
        carried_outputs = {each.output.name for each in self.carried}
        others = [each for each in network.inputs if each.name not in carried_inputs]
        self.decoding = find_decoding(others, [each.input for each in caches], record) if caches else None
        self.supplied = [self.decoding.mask, *self.decoding.positions] if self.decoding else []
        self.inputs = [each for each in others if each not in self.supplied]
        self.outputs = [_detached(each) for each in network.outputs if each.name not in carried_outputs]

    @property
    def tokens_per_run(self) -> int:
        """1 for a file that is no decoder, whose position counts its runs."""
        return self.decoding.tokens_per_run if self.decoding else 1

    def initial_state(self) -> Sample:
        return {each.input.name: each.initial for each in self.carried}

    def supplied_at(self, position: int) -> Sample:
        return self.decoding.inputs_at(position) if self.decoding else {}

    def check_sliding(self) -> None:
        if not self.decoding:
            raise UsageError("a sliding window needs a decoder with a mask, converted with --kv-cache")
        if not self.decoding.shifts:
            raise UsageError("this decoder fills its caches from the front, so they cannot slide")

    def check_room(self, position: int, runs: int) -> None:
        if self.decoding and position + runs * self.tokens_per_run > self.decoding.capacity:
            raise CacheFullError(
                f"the cache is full: the file sees {self.decoding.capacity} tokens, {position} have been read, and "
                f"{runs * self.tokens_per_run} more came. Convert it with a longer cache"
                + (", or ask for a sliding window, which forgets the oldest" if self.decoding.shifts else "")
            )
