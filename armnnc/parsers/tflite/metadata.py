"""Reads how pictures are normalised from the metadata that the TfLite Support library attaches to a model."""

import struct
from contextlib import suppress

import numpy as np
from flatbuffers import Table
from flatbuffers.number_types import Float32Flags, Uint8Flags, UOffsetTFlags

from armnnc.network.tensor import Array
from armnnc.parsers.tflite.slots import tables_at

METADATA_NAME = "TFLITE_METADATA"
# Where a table's list of offsets has each field.
_SUBGRAPHS, _INPUTS, _PROCESS_UNITS, _UNIT_KIND, _UNIT_OPTIONS, _MEAN, _STD = 10, 8, 12, 4, 6, 4, 6
_NORMALIZATION = 1


def _numbers(table: Table, field: int) -> list[float]:
    return table.GetVectorAsNumpy(Float32Flags, table.Offset(field)).tolist() if table.Offset(field) else []


def normalization_of(metadata: Array, position: int) -> tuple[list[float], list[float]] | None:
    """The mean and the deviation of that input. No runtime needs the metadata, so damaged ones just say nothing."""
    with suppress(struct.error, LookupError, TypeError, ValueError):
        content = metadata.tobytes()
        root = Table(content, Table(content, 0).Get(UOffsetTFlags, 0))
        tensor = tables_at(tables_at(root, _SUBGRAPHS)[0], _INPUTS)[position]
        for unit in tables_at(tensor, _PROCESS_UNITS):
            if unit.GetSlot(_UNIT_KIND, 0, Uint8Flags) == _NORMALIZATION:
                options = Table(content, unit.Indirect(unit.Pos + unit.Offset(_UNIT_OPTIONS)))
                mean, std = _numbers(options, _MEAN), _numbers(options, _STD)
                if mean and std and all(std) and np.isfinite(mean + std).all():
                    return mean, std
    return None
