"""Arrays whose length varies, and the room that a graph has for them. header/ports.hpp does the same in C++."""

from collections.abc import Mapping, Sequence

import numpy as np

from armnnc.errors import UsageError
from armnnc.network import Binding
from armnnc.network.contract import Contract, Length, Mask, OpenAxis, Role
from armnnc.network.tensor import Array, Shape
from armnnc.reference.numbers import encode


def lengths_in(contract: Contract, sample: Mapping[str, Array]) -> dict[str, int]:
    """Of each symbol that the sample's inputs have."""
    found: dict[str, tuple[int, str]] = {}
    for name, array in sample.items() if contract.lengths else ():
        for each in contract.sizes_of(name):
            size = array.shape[each.axis]
            length, rest = divmod(size - each.constant, each.factor)
            known, other = found.setdefault(each.symbol, (length, name))
            if rest or length != known:
                fit = f"where input {other!r} makes it {known}" if length != known else "at any length"
                raise UsageError(f"input {name!r} has {size} entries for {each.symbol!r}, which do not fit {fit}")
    return {symbol: length for symbol, (length, _) in found.items()}


def shape_at(shape: Shape, axes: Sequence[OpenAxis], lengths: Mapping[str, int]) -> Shape:
    """`lengths` also has the number in each output that counts."""
    sizes = list(shape)
    for each in axes:
        sizes[each.axis] = max(lengths[each.count] if each.count else each.size_at(lengths), 0)
    return tuple(sizes)


def cut(array: Array, axes: Sequence[OpenAxis], lengths: Mapping[str, int]) -> Array:
    return array[tuple(map(slice, shape_at(array.shape, axes, lengths)))] if axes else array


def padded(binding: Binding, role: Role, array: Array) -> Array:
    """With what a mask hides by, or with zeros."""
    info = binding.info
    if array.shape == info.shape:
        return array
    if (np.greater(array.shape, info.shape)).any():
        raise UsageError(f"this run has room for {list(info.shape)} of input {binding.name!r}, not {list(array.shape)}")
    real = np.array(role.hidden if isinstance(role, Mask) else 0, np.float32)
    whole = np.full(info.shape, encode(info, real) if info.is_scaled else real, array.dtype)
    whole[tuple(map(slice, array.shape))] = array
    return whole


def with_data(inputs: Sequence[Binding], contract: Contract) -> list[Binding]:
    """Those that a user's data fills."""
    told = contract.length_inputs
    return [each for each in inputs if each.name not in told]


def fitted(contract: Contract, inputs: Sequence[Binding], sample: Mapping[str, Array]) -> dict[str, Array]:
    """A user's sample of any length, as one that fills the graph's room: to calibrate on, or to verify with.

    A long one is cut. A short one is padded if the model's own mask can hide that, and otherwise repeated.
    """
    masked = {each.symbol for name in contract.roles(Mask) for each in contract.input(name).axes}
    rooms, told = contract.rooms, contract.length_inputs
    result = {}
    for binding in inputs:
        stated = contract.input(binding.name)
        if binding.name in told:
            result[binding.name] = np.array([rooms[told[binding.name]]], np.int32)
            continue
        array = cut(sample[binding.name], stated.axes, rooms)
        for each in (each for each in stated.axes if each.symbol not in masked):
            array = array.take(np.arange(binding.info.shape[each.axis]), each.axis, mode="wrap")
        if isinstance(stated.role, Length):
            array = np.minimum(array, max(rooms.values()), dtype=array.dtype)
        result[binding.name] = padded(binding, stated.role, array)
    return result
