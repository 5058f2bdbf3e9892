"""The conversion record as JSON: its one writer, and its one reader."""

from collections.abc import Sequence
from math import prod
from typing import Any

import msgspec
import numpy as np

from armnnc.network import Network, Value
from armnnc.network.contract import Cache, Contract, Length, Mask, OpenAxis, Picture, State
from armnnc.network.names import read_name
from armnnc.network.record import Int8Record, Record
from armnnc.network.shapes import require
from armnnc.serializer.first_record import migrated

VERSION = 2


def record_as_json(record: Record) -> dict[str, Any]:
    """Empty for a network that no conversion has made."""
    return {} if record == Record() else {"version": VERSION, **msgspec.to_builtins(record)}


def read_record(stored: dict[str, Any], network: Network) -> Record:
    """Raises ValueError or TypeError unless it is sound, and fits the network's bindings."""
    version = stored.get("version", 1)
    require(version in (1, VERSION), f"it has version {version!r:.20}, which needs a later armnnc")
    record = msgspec.convert(stored, Record) if version == VERSION else migrated(stored, network)
    _check_contract(record, network)
    _check_factors(record.int8 or Int8Record(), network)
    return record


def _check_axes(axes: Sequence[OpenAxis], value: Value, contract: Contract, outputs: dict[str, Value]) -> None:
    for each in axes:
        require(-value.rank <= each.axis < 0, "an open axis lies outside its tensor")
        if each.count:
            require(each.count in outputs, f"{each.count!r} is no output")
        else:
            fills = each.symbol in contract.lengths and each.size_at(contract.rooms) == value.shape[each.axis]
            require(fills and each.factor > 0, f"an axis does not follow the length of {each.symbol!r}")


def _check_input(name: str, contract: Contract, value: Value, outputs: dict[str, Value]) -> None:
    stated = contract.input(name)
    role = stated.role
    require(all(-np.inf < each.low <= each.high < np.inf for each in stated.limits), "a range is not finite")
    if isinstance(role, State | Cache):
        require(role.output in outputs, f"{name!r} takes no output")
    if isinstance(role, Length) and role.symbol:
        require(role.symbol in contract.lengths and value.size == 1, f"{name!r} is the length of no symbol")
    _check_axes(stated.axes, value, contract, {})
    if isinstance(role, State) and role.initial:
        fits = prod(role.initial.shape) == value.size and role.initial.array().dtype.kind in "fiub"
        require(fits, f"{name!r} does not take its initial state")
    if isinstance(role, Mask):
        require(np.isfinite([role.seen, role.hidden]).all(), "a mask is not finite")
    if isinstance(role, Picture):
        require(all(role.std), "a deviation is 0")
        takes_frames = value.shape[-1:] == (len(role.mean),) == (len(role.std),) and role.order in ("rgb", "bgr")
        require(takes_frames or not role.order, f"{name!r} is no input that takes pixels")


def _check_contract(record: Record, network: Network) -> None:
    contract = record.contract
    inputs = {binding.name: binding.value for binding in network.inputs}
    outputs = {binding.name: binding.value for binding in network.outputs}
    require(
        all(0 <= each.least <= each.most and each.step > 0 for each in contract.lengths.values()), "a size is empty"
    )
    for name, axes in contract.trimmed.items():
        require(name in outputs, f"{name!r} is no output")
        _check_axes(axes, outputs[name], contract, outputs)
    for name in contract.inputs:
        require(name in inputs, f"{name!r} is no input")
        _check_input(name, contract, inputs[name], outputs)
    for stored in (contract.fixed | contract.unused).values():
        require(stored.array().dtype.kind in "fiub", "a fixed input holds no numbers")
    for name, (axis, count) in contract.padded.items():
        require({name, count} <= outputs.keys() and 0 <= axis < outputs[name].rank, f"{name!r} is no padded output")
    require(contract.guards.keys() <= outputs.keys(), "a guard is no output")
    if decoding := contract.decoding:
        require(0 < decoding.tokens_per_run <= decoding.capacity, "the decoder has no room for its tokens")


def _check_factors(int8: Int8Record, network: Network) -> None:
    names = ((read_name(layer), layer.outputs[0].size) for layer in network.layers if int8.equalized)
    sizes = {named[0]: size for named, size in names if named and named[1] is not None}
    for key, (shape, order, exponents) in int8.equalized.items():
        is_view = sorted(order) == list(range(len(shape))) and min(shape, default=1) > 0
        size = sizes.get(key, prod(shape or [len(exponents)]))
        fits = bool(exponents) and size % len(exponents) == 0 and (not shape or prod(shape) == size)
        require(is_view and fits, f"{key!r} has no factors that fit it")
