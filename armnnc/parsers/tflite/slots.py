"""Reads fields that the tflite package does not know, by their place in a table's list of offsets."""

from flatbuffers import Table
from flatbuffers.number_types import Int32Flags

MAX_LISTED = 4096


def tables_at(table: Table, field: int) -> list[Table]:
    offset = table.Offset(field)
    places = (table.Vector(offset) + 4 * index for index in range(table.VectorLen(offset) if offset else 0))
    return [Table(table.Bytes, table.Indirect(place)) for place in places]


def integers_at(table: Table, field: int) -> tuple[int, ...]:
    offset = table.Offset(field)
    return tuple(table.GetVectorAsNumpy(Int32Flags, offset)[:MAX_LISTED].tolist()) if offset else ()


def text_at(table: Table, field: int) -> str:
    offset = table.Offset(field)
    return str(table.String(table.Pos + offset), errors="surrogateescape") if offset else ""
