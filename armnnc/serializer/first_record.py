"""Migrates version 1 of the record, which is also that of a file with none.

Such a file has no contract. Its hosts went by the names of its bindings, so those rules decide here, and only here.
"""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from armnnc.network import Binding, DataType, Network
from armnnc.network.contract import (
    HIDDEN_SCORE,
    Cache,
    Contract,
    Decoding,
    Length,
    Limits,
    Mask,
    Noise,
    Picture,
    Positions,
    State,
    Stored,
    StoredArray,
    is_image,
)
from armnnc.network.graph import only_passes_through
from armnnc.network.names import STATE_IN, STATE_OUT, words_in
from armnnc.network.record import Record
from armnnc.network.shapes import require

_POSITIONS = re.compile(r"(?<![a-z])pos(itions?)?(?![a-z])", re.I)
_POSITION_WORDS = {"pos", "position", "positions"}
_LENGTH_WORDS = {"len", "lens", "length", "lengths", "seqlen", "seqlens"}


class _Pixels(Stored, frozen=True):
    order: str
    mean: list[float]
    std: list[float]
    channels_first: bool


class _CacheMask(Stored, frozen=True):
    """Its last axis starts with `cached` entries for the caches."""

    name: str
    cached: int
    seen: float
    hidden: float


class _Assumptions(Stored, frozen=True):
    """The keys that have become the contract. The others are as they were."""

    set_inputs: dict[str, StoredArray] = {}
    random_inputs: list[str] = []
    padded_noise: list[str] = []
    padded_outputs: dict[str, tuple[int, str]] = {}
    # For each cache output, the input that it is fed to.
    kv_cache: dict[str, str] = {}
    # How many positions a run adds at the end of the caches, and drops at their front. 0 if they do not move.
    cache_shift: int | None = None
    cache_mask: _CacheMask | None = None
    initial_state: dict[str, StoredArray] = {}
    pixels: dict[str, _Pixels] = {}
    # As the user stated them, for every picture.
    mean: list[float] | None = None
    std: list[float] | None = None
    # From the source's metadata.
    picture_scales: dict[str, tuple[list[float], list[float]]] = {}
    ranges: dict[str, tuple[float, float]] = {}


def migrated(stored: dict[str, Any], network: Network) -> Record:
    old = msgspec.convert(stored, _Assumptions)
    contract = Contract(fixed=old.set_inputs, padded=old.padded_outputs, is_checked=False)
    for step in (_with_ranges, _with_pictures, _with_noise, _with_state, _with_caches):
        contract = step(contract, old, network)
    # With nothing to say, it stays a file without a record.
    return msgspec.convert(stored, Record).but(
        contract=contract if contract != Contract(is_checked=False) else Contract()
    )


def _with_ranges(contract: Contract, old: _Assumptions, network: Network) -> Contract:
    longest = max([2**20, *(binding.value.size for binding in network.inputs)])
    for name, _, value in network.inputs:
        words = words_in(name) if value.data_type.is_wide_integer else set()
        if words & {"mask", "masks"}:
            contract = contract.with_input(name, role=Mask(), limits=(Limits(-255, 255, "exact"),))
        elif words & (_POSITION_WORDS | _LENGTH_WORDS):
            role = Positions() if words & _POSITION_WORDS else Length()
            contract = contract.with_input(name, role=role, limits=(Limits(-longest, longest, "exact"),))
    for name, (low, high) in old.ranges.items():
        contract = contract.with_input(name, limits=(Limits(low, high, "stated"),))
    return contract


def _with_pictures(contract: Contract, old: _Assumptions, network: Network) -> Contract:
    require(all(old.std or ()), "a deviation is 0")
    for name, _, value in network.inputs:
        if is_image(value.info) and (old.mean or old.std):
            contract = contract.with_input(name, role=Picture(old.mean or [0.0], old.std or [1.0]))
        elif name in old.picture_scales and value.data_type.dtype.itemsize > 1:
            contract = contract.with_input(name, role=Picture(*old.picture_scales[name]))
    for name, pixels in old.pixels.items():
        contract = contract.with_input(name, role=msgspec.convert(msgspec.to_builtins(pixels), Picture))
    return contract


def _with_noise(contract: Contract, old: _Assumptions, network: Network) -> Contract:
    for name in old.random_inputs:
        contract = contract.with_input(name, role=Noise(is_padded=name in old.padded_noise))
    return contract


def _with_state(contract: Contract, old: _Assumptions, network: Network) -> Contract:
    outputs = {binding.name for binding in network.outputs}
    for name, _, value in network.inputs:
        if name.endswith(STATE_IN) and (output := name.removesuffix(STATE_IN) + STATE_OUT) in outputs:
            initial = old.initial_state.get(name)
            # As TfLite resets a tensor: int8 to its zero point, and everything else to zero bytes.
            if not initial and value.data_type is DataType.QAsymmU8:
                initial = StoredArray.of(np.zeros(value.shape, np.uint8))
            contract = contract.with_input(name, role=State(output, initial), is_supplied=True, limits=())
    require(old.initial_state.keys() <= contract.roles(State).keys(), "an initial state is that of no input")
    return contract


def _with_caches(contract: Contract, old: _Assumptions, network: Network) -> Contract:
    inputs, outputs = ({each.name: each for each in bindings} for bindings in (network.inputs, network.outputs))
    require((old.cache_shift or 0) >= 0, "the caches move backwards")
    caches = []
    for present, past in old.kv_cache.items():
        require(present in outputs and past in inputs, f"{present!r} and {past!r} are no output and input")
        is_carried = not only_passes_through(network, inputs[past].value, outputs[present].value)
        contract = contract.with_input(past, role=Cache(present), is_supplied=is_carried)
        caches += [inputs[past]] * is_carried
    others = [each for each in network.inputs if not contract.input(each.name).is_supplied]
    tokens_per_run = old.cache_shift or _tokens_per_run(others)
    if not (caches and (found := _decoders_mask(others, caches, old, tokens_per_run))):
        return contract
    mask, role = found
    contract = contract.with_input(mask.name, role=role, is_supplied=True)
    for each in filter(_counts_positions, others):
        if each.info.shape[-1] == tokens_per_run:
            contract = contract.with_input(each.name, role=Positions(), is_supplied=True)
    capacity = old.cache_mask.cached + tokens_per_run if old.cache_mask else mask.info.shape[-1]
    return contract.but(decoding=Decoding(tokens_per_run, capacity, slides=role.layout == "end"))


def _counts_positions(binding: Binding) -> bool:
    return bool(_POSITIONS.search(binding.name)) and binding.info.data_type.is_wide_integer


def _tokens_per_run(inputs: Sequence[Binding]) -> int:
    """By the positions, or else by the first input: token ids or embeddings, with the batch first."""
    if positions := next(filter(_counts_positions, inputs), None):
        return positions.info.shape[-1]
    shape = next((each.info.shape for each in inputs if "mask" not in each.name), (1,))
    return shape[:2][-1]


def _usual_convention(binding: Binding) -> tuple[float, float] | None:
    """Of the masks that Transformers and LiteRT's exporter make."""
    name, info = binding.name.lower(), binding.info
    if "mask" not in name or re.search("encoder|cross|pad", name):
        return None
    if info.num_dimensions == 4 and info.data_type.is_float:
        return 0.0, HIDDEN_SCORE
    if info.num_dimensions <= 2 and (info.data_type.is_wide_integer or "attention_mask" in name):
        return 1.0, 0.0
    return None


def _decoders_mask(
    inputs: Sequence[Binding], caches: Sequence[Binding], old: _Assumptions, tokens_per_run: int
) -> tuple[Binding, Mask] | None:
    if stated := old.cache_mask:
        fitting = [each for each in inputs if each.name == stated.name and each.info.shape[-1:] >= (stated.cached,)]
        require(fitting and old.cache_shift and stated.cached > 0, "the mask does not fit")
        return fitting[0], Mask(stated.seen, stated.hidden, "end")
    masks = [(each, convention) for each in inputs if (convention := _usual_convention(each))]
    for shift in (tokens_per_run, 0) if old.cache_shift is None else (old.cache_shift,):
        # Where nothing shifts, the caches may be any state. A decoder's have positions between batch and features.
        sizes = {size for cache in caches for size in cache.info.shape[slice(None) if shift else slice(1, -1)]}
        found = [(mask, convention) for mask, convention in masks if mask.info.shape[-1] - shift in sizes]
        if len(found) == 1:
            ((mask, (seen, hidden)),) = found
            return mask, Mask(seen, hidden, "end" if shift else "front")
    return None
