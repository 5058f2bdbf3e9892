"""Inputs that the user has fixed at a value. The file keeps the values, so that verification can feed the source."""

import os
import re
from typing import Any

import numpy as np

from armnnc.errors import InvalidModelError, UsageError
from armnnc.network import Binding, Network, TensorInfo, Value
from armnnc.network.contract import StoredArray
from armnnc.network.tensor import Array, Shape
from armnnc.parsers.source import Port
from armnnc.samples.arrays import as_stored


def _parsed(text: str) -> Any:
    """16000, true, 1,2,3 or [[1, 2], [3, 4]]."""
    import ast

    words = re.sub(r"(?i)\b(true|false)\b", lambda match: match[0].capitalize(), text.strip())
    return ast.literal_eval(re.sub(r"(?<=[\w.\]])\s+(?=[\w.\[+-])", ",", words))


def array_of(name: str, given: Any) -> Array:
    if isinstance(given, os.PathLike) or (isinstance(given, str) and given.lower().endswith(".npy")):
        try:
            with open(given, "rb") as stream:
                array = np.lib.format.read_array(stream)
        except Exception as error:  # NumPy parses the header as Python
            reason = getattr(error, "strerror", None) or "it is no .npy file of numbers, or it is damaged"
            raise InvalidModelError(f"cannot read {os.fspath(given)}: {reason}") from error
    else:
        try:
            array = np.asarray(_parsed(given) if isinstance(given, str) else given)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            array = np.asarray(None)
    if array.dtype.kind not in "fiub" or not array.size:
        raise UsageError(
            f"set input {name!r} to a number, a list of numbers or a .npy file, not to {str(given)[:60]!r}"
        )
    return array


def implied_shape(port: Port, array: Array) -> Shape | None:
    """What a value says about an input's open sizes. A single number says nothing, as it fills any shape."""
    if port.shape is None:
        return array.shape or None
    shape = (1,) * (len(port.shape) - array.ndim) + array.shape
    fits = len(shape) == len(port.shape) and all(
        isinstance(stated, str) or stated == size for stated, size in zip(port.shape, shape)
    )
    return shape if fits and array.ndim else None


def fitted(name: str, info: TensorInfo, array: Array) -> Array:
    """In the input's shape and stored type."""
    stored = as_stored(Binding(name, 0, Value(info)), array)
    if array.size == 1:
        return np.broadcast_to(stored.reshape(()), info.shape)
    is_flat = array.shape == (info.num_elements,)
    if not is_flat and [size for size in array.shape if size != 1] != [size for size in info.shape if size != 1]:
        raise UsageError(f"input {name!r} has shape {list(info.shape)}, but its value has {list(array.shape)}")
    return stored.reshape(info.shape)


def record(network: Network, key: str, array: Array) -> None:
    contract = network.contract
    network.contract = contract.but(fixed=contract.fixed | {key: StoredArray.of(array)})
