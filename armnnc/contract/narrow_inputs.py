"""An int8 or float16 file is made for the inputs that it is shown: their scale must be known, and goes on record."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from armnnc.errors import NetworkError, UsageError
from armnnc.network import Binding, DataType, Network, Value
from armnnc.network.contract import Contract, Data, Limits, Mask, Noise, Picture, State, is_image
from armnnc.network.record import Record
from armnnc.network.tensor import Array
from armnnc.options.conversion import Options
from armnnc.reference.interpreter import Interpreter
from armnnc.reference.numbers import FLOAT16_MAX
from armnnc.samples.arrays import Sample
from armnnc.samples.generated import stated_ranges
from armnnc.samples.pixels import missing_scale

if TYPE_CHECKING:
    from armnnc.streams.feed import Feed

# Float16 layers are chosen with room for four times what was measured, and a product of two inputs uses that up here.
_LEAST_ROOM = 2


def _fed_floats(network: Network) -> Iterator[Binding]:
    """State, masks and random numbers have known ranges."""
    for binding in network.inputs:
        role = network.contract.input(binding.name).role
        if binding.value.data_type is DataType.Float32 and not isinstance(role, State | Mask | Noise):
            yield binding


def require_known_inputs(network: Network, options: Options) -> None:
    from armnnc.samples.folders import data_files
    from armnnc.samples.images import is_picture

    given = options.verification
    if not given.has_scale:
        images = (each.name for each in _fed_floats(network) if is_image(each.info))
        unscaled = [name for name in images if name not in network.contract.roles(Picture)]
        if unscaled and any(is_picture(file) for path in given.data for file in data_files(path)):
            raise missing_scale("--int8" if options.int8 else "--fp16", unscaled[0])
    stated = stated_ranges(network, given.ranges)
    unknown = [binding.name for binding in _fed_floats(network) if binding.name not in stated]
    if options.fp16 and unknown and not given.data:
        raise UsageError(
            f"--fp16 saturates on larger values than it has measured, so it needs to know input {unknown[0]!r}: "
            f"give real inputs with --data, or their limits, as in --range {shlex.quote(unknown[0] + '=0,255')}"
        )


def with_picture_scale(network: Network, options: Options) -> Record:
    """Later commands must prepare pictures as was stated for the conversion."""
    given, contract = options.verification, network.contract
    if given.has_scale:
        picture = Picture(list(given.mean or [0.0]), list(given.std or [1.0]))
        for name, _, value in network.inputs:
            has_no_other_role = isinstance(contract.input(name).role, Data | Picture)
            if is_image(value.info) and has_no_other_role and name not in contract.frames:
                contract = contract.with_input(name, role=picture)
    return network.record.but(contract=contract, resize=given.resize)


def with_float16_room(network: Network, feed: "Feed") -> Contract:
    """Each input may be as many times larger than in the data as leaves the float16 tensors finite."""
    contract = network.contract
    inputs = [
        each
        for each in _fed_floats(network)
        if not (contract.input(each.name).is_supplied or contract.input(each.name).limits)
    ]
    if not inputs or not any(each.data_type is DataType.Float16 for layer in network.layers for each in layer.outputs):
        return contract
    peaks, loudest = _peaks(feed, inputs)
    interpreter = Interpreter(network)
    usual = _float16_peaks(interpreter, loudest)
    # Those of masks are full from the start.
    room = FLOAT16_MAX / max([1.0, *(peak for peak in usual.values() if peak < FLOAT16_MAX)])

    def overflows(factor: float) -> bool:
        scaled = {name: loudest[name] * np.float32(factor) for name in peaks}
        filled = [
            {name: np.full_like(loudest[name], sign * factor * peak) for name, peak in peaks.items()}
            for sign in (1, -1)
        ]
        found = (_float16_peaks(interpreter, loudest | each) for each in (scaled, *filled))
        return any(each[value] >= FLOAT16_MAX > usual.get(value, 0) for each in found for value in each)

    factor = 2.0 ** np.floor(np.log2(room))
    while factor > _LEAST_ROOM and overflows(factor):
        factor /= 4
    for name, peak in peaks.items():
        most = float(f"{max(factor, _LEAST_ROOM) * peak:.2g}")
        contract = contract.with_limits(name, Limits(-most, most, "float16"))
    return contract


def _peaks(feed: "Feed", inputs: list[Binding]) -> tuple[dict[str, float], Sample]:
    """Of each input that is ever other than 0, and the run in which they come closest to those."""
    peaks = dict.fromkeys((each.name for each in inputs), 0.0)
    loudest, loudness = Sample(), -1.0
    for (sample, *_), _ in feed.runs():
        sizes = {name: float(np.abs(sample[name]).max(initial=0, where=np.isfinite(sample[name]))) for name in peaks}
        peaks = {name: max(peak, sizes[name]) for name, peak in peaks.items()}
        if sum(sizes.values()) > loudness:
            loudest, loudness = sample, sum(sizes.values())
    initial = {each.input.name: each.initial for each in feed.carried}
    return {name: peak for name, peak in peaks.items() if peak}, loudest | initial


def _float16_peaks(interpreter: Interpreter, sample: Sample) -> dict[Value, float]:
    peaks = {}

    def observe(value: Value, array: Array) -> Array:
        if value.data_type is DataType.Float16:
            peaks[value] = float(np.fmax.reduce(np.abs(array), None, initial=0))
        return array

    with suppress(NetworkError):  # an index that follows from so large an input lies out of range
        interpreter.run([sample[each.name] for each in interpreter.network.inputs], observe)
    return peaks
