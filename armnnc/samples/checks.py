"""Stops at what lies outside a file's contract. header/ports.hpp does the same in C++."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from armnnc.errors import UsageError
from armnnc.network import Binding, DataType, TensorInfo
from armnnc.network.contract import Contract, Limits
from armnnc.network.contract_text import breach_text, fixed_text
from armnnc.network.tensor import Array
from armnnc.reference.numbers import decode, encode


def stored_limits(info: TensorInfo, limits: Limits) -> tuple[float, float]:
    """As the tensor stores them, so that an input at a limit is within it."""
    ends = np.array([limits.low, limits.high])
    if info.is_scaled or info.data_type.is_float:
        with np.errstate(over="ignore"):
            ends = encode(info, ends.astype(np.float32))
    return float(ends[0]), float(ends[1])


def _check(subject: str, info: TensorInfo, array: Array, limits: Sequence[Limits]) -> None:
    # NaN has no size, and the source passes it on.
    least, greatest = np.fmin.reduce(array, None), np.fmax.reduce(array, None)
    for each in limits:
        low, high = stored_limits(info, each)
        if least >= low and greatest <= high:
            continue
        outside = array[((array < low) | (array > high)) & ~(np.isinf(array) & each.passes_infinity)]
        if outside.size:
            found = np.array(outside.min() if outside.min() < low else outside.max())
            number = decode(info, found) if info.is_scaled else found
            raise UsageError(breach_text(subject, each).replace("{}", f"{number.item():.10g}", 1))


def check_inputs(contract: Contract, inputs: Sequence[Binding], sample: Mapping[str, Array]) -> None:
    for name, _, value in inputs if contract.is_checked else ():
        if name in sample and (limits := contract.input(name).limits):
            _check(f"input {name!r}", value.info, sample[name], limits)


def check_guards(contract: Contract, outputs: Mapping[str, Array], *, truncates: bool) -> None:
    """With `truncates`, a length may outgrow its room."""
    for name, limits in contract.guards.items():
        if contract.is_checked and not (truncates and limits.reason == "room"):
            _check("", TensorInfo((), DataType.Signed32), outputs[name], [limits])


def _is_alike(given: Array, fixed: Array) -> bool:
    """One number, or any number of samples."""
    if given.dtype.kind not in "fiub" or not given.size or (given.size > 1 and given.size % fixed.size):
        return False
    rows = given.reshape(-1, min(given.size, fixed.size))
    return bool(((rows.astype(fixed.dtype) if fixed.dtype.kind == "f" else rows) == fixed.ravel()).all())


def without_fixed(contract: Contract, arrays: Mapping[Any, Any], inputs: Collection[str]) -> dict[Any, Any]:
    """Data that was saved for the source may hold the inputs that the file has fixed, but no other values for them."""
    arrays = {name: array for name, array in arrays.items() if name not in contract.unused or name in inputs}
    names = [name for name in contract.fixed if name in arrays and name not in inputs]
    for name in names if contract.is_checked else ():
        fixed = contract.fixed[name].array()
        if not (_is_alike(np.asarray(arrays[name]), fixed) if fixed.size else not np.size(arrays[name])):
            held = fixed_text(contract.fixed[name])
            raise UsageError(f"the data for input {name!r} differs from the file, in which it is {held}")
    return {name: array for name, array in arrays.items() if name not in names}


def check_rows(contract: Contract, binding: Binding, array: Array) -> None:
    """Rows in the place of the source's open axis would be run apart. An axis of their own makes them samples."""
    rows = array.size // binding.value.size
    if (
        contract.is_checked
        and contract.input(binding.name).mixes_rows
        and rows > 1
        and array.ndim <= binding.value.rank
    ):
        raise UsageError(
            f"input {binding.name!r} has {rows} rows, which the model would combine, but the file takes one. "
            f"Convert it for that many, or give separate samples the shape {[rows, *binding.info.shape]}"
        )
