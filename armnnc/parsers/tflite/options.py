"""An operator's options as a dictionary, read by reflection so that none can be overlooked."""

import re
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from tflite.BuiltinOptions import BuiltinOptions
from tflite.BuiltinOptions2 import BuiltinOptions2

from armnnc.parsers.tflite.slots import MAX_LISTED, integers_at

_HELPERS = re.compile(r"^(Init|GetRootAs.*|.*BufferHasIdentifier)$")
# A vtable without entries, and a table that points to it.
_EMPTY_TABLE = b"\x04\x00\x04\x00\x04\x00\x00\x00"
# What is newer than the tflite package: the options of STABLEHLO_CASE, and the names of fields.
_CASE_OPTIONS = 23
_NEWER_FIELDS = {("FullyConnectedOptions", 5): "quant_spec"}


class OperatorOptions(NamedTuple):
    values: dict[str, Any]
    # Those that differ from their defaults; a lowering must name each of them.
    stated: tuple[str, ...]


class _SlotCounter:
    """Stands in for a builder, since only the generated Start function knows how many slots a table has."""

    slots = 0

    def StartObject(self, slots: int) -> None:
        self.slots = slots


@cache
def _table_names(union: type) -> dict[int, str]:
    return {number: name for name, number in vars(union).items() if not name.startswith("_")}


@cache
def _generated(table: str, suffix: str = "") -> Any:
    """A table's class, or one of its functions."""
    return getattr(import_module(f"tflite.{table}"), table + suffix)


@cache
def _getters(name: str) -> dict[str, str]:
    methods = [method for method in vars(_generated(name)) if method[0].isupper() and not _HELPERS.match(method)]
    vectors = [method.removesuffix("AsNumpy") for method in methods if method.endswith("AsNumpy")]
    scalars = [
        method
        for method in methods
        if not any(method in (v, f"{v}AsNumpy", f"{v}Length", f"{v}IsNone") for v in vectors)
    ]
    pairs = [*zip(scalars, scalars), *((vector, f"{vector}AsNumpy") for vector in vectors)]
    return {re.sub(r"(?<=.)([A-Z])", r"_\1", field).lower(): method for field, method in pairs}


def _values(name: str, content: Any, position: int) -> dict[str, Any]:
    table = _generated(name)()
    table.Init(content, position)
    values = {}
    for field, method in _getters(name).items():
        value = getattr(table, method)()
        if method.endswith("AsNumpy"):
            value = tuple(value[:MAX_LISTED].tolist()) if isinstance(value, np.ndarray) else None
        values[field] = value
    return values


@cache
def _defaults_and_slots(name: str) -> tuple[dict[str, Any], int]:
    counter = _SlotCounter()
    _generated(name, "Start")(counter)
    return _values(name, _EMPTY_TABLE, 4), counter.slots


def read_options(operator: Any) -> OperatorOptions:
    unions = (
        (BuiltinOptions, operator.BuiltinOptionsType(), operator.BuiltinOptions),
        (BuiltinOptions2, operator.BuiltinOptions2Type(), operator.BuiltinOptions2),
    )
    for union, number, read_table in unions:
        if number and (table := read_table()):
            if union is BuiltinOptions2 and number == _CASE_OPTIONS:
                return OperatorOptions({"branch_subgraph_indices": integers_at(table, 4)}, ())
            if (name := _table_names(union).get(number)) is None:
                return OperatorOptions({}, (f"table {number}",))
            values, (defaults, slots) = _values(name, table.Bytes, table.Pos), _defaults_and_slots(name)
            newer = [
                _NEWER_FIELDS.get((name, slot), f"field {slot} of {name}")
                for slot in range(slots, slots + 4)
                if table.Offset(4 + 2 * slot)
            ]
            return OperatorOptions(
                values, (*(field for field, value in values.items() if value != defaults[field]), *newer)
            )
    return OperatorOptions({}, ())
