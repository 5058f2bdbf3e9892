"""Bytes to records. Weights stay views of the bytes."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from flatbuffers import number_types, table

from armnnc.errors import InvalidModelError
from armnnc.limits import MAX_TABLES
from armnnc.network import (
    ArgMinMaxDescriptor,
    ConstTensor,
    DataType,
    InputDescriptor,
    OutputDescriptor,
    Quantization,
    TensorInfo,
)
from armnnc.network.descriptor import DESCRIPTORS_BY_TAG, Field, Place, Table, Wire, fields_of
from armnnc.network.tensor import Array
from armnnc.serializer.records import CONVERSION_SLOT, VARIANTS_SLOT, Contents, OutputSlot, Record, Schemes

_SCALARS = {
    Wire.Bool: number_types.BoolFlags,
    Wire.Int32: number_types.Int32Flags,
    Wire.Uint32: number_types.Uint32Flags,
    Wire.Float32: number_types.Float32Flags,
    Wire.Choice: number_types.Int8Flags,
}
_FIRST_NAMES_OF_TYPES = {2: DataType.QAsymmU8, 5: DataType.QSymmS16}
_SCALAR_DIMENSIONALITY = 2
_MAX_RANK = 5


class _Cursor:
    """One table of the file, read by slot number."""

    def __init__(self, content: memoryview, position: int) -> None:
        self._table = table.Table(content, position)
        self.position = position

    def _offset(self, slot: int) -> int:
        return int(self._table.Offset(4 + 2 * slot))

    def _at(self, position: int) -> "_Cursor":
        return _Cursor(self._table.Bytes, self._table.Indirect(position))

    def scalar(self, slot: int, wire: Wire, absent: Any = 0) -> Any:
        offset = self._offset(slot)
        return self._table.Get(_SCALARS[wire], self.position + offset) if offset else absent

    def optional(self, slot: int) -> "_Cursor | None":
        offset = self._offset(slot)
        return self._at(self.position + offset) if offset else None

    def child(self, slot: int) -> "_Cursor":
        if (found := self.optional(slot)) is None:
            raise ValueError("a required table is missing")
        return found

    def children(self, slot: int) -> Iterator["_Cursor"]:
        if offset := self._offset(slot):
            start = self._table.Vector(offset)
            for index in range(self._table.VectorLen(offset)):
                yield self._at(start + 4 * index)

    def vector(self, slot: int, dtype: Any) -> Array:
        if not (offset := self._offset(slot)):
            return np.empty(0, dtype)
        return np.frombuffer(self._table.Bytes, dtype, self._table.VectorLen(offset), self._table.Vector(offset))

    def connection(self, slot: int) -> OutputSlot:
        if not (offset := self._offset(slot)):
            raise ValueError("an input slot is not connected")
        return OutputSlot(*np.frombuffer(self._table.Bytes, "<u4", 2, self.position + offset).tolist())


class Decoder:
    """Reads one file."""

    def __init__(self, content: memoryview) -> None:
        self._content = content
        self._infos: dict[int, TensorInfo] = {}
        self._tensors: dict[int, ConstTensor] = {}
        self._records: dict[tuple[int, int], Record] = {}

    def read(self) -> Contents:
        root = _Cursor(self._content, int.from_bytes(self._content[:4], "little"))
        return self._graph(root)._replace(variants=list(map(self._graph, root.children(VARIANTS_SLOT))))

    def _graph(self, root: _Cursor) -> Contents:
        if len(root.vector(0, "<u4")) > MAX_TABLES:
            raise ValueError("it lists more layers than Arm NN loads")
        versions = root.optional(3)
        schemes = Schemes(*(versions.scalar(slot, Wire.Uint32) if versions else 0 for slot in range(3)))
        records = [self._known_record(index, entry) for index, entry in enumerate(root.children(0))]
        conversion = dict(json.loads(root.vector(CONVERSION_SLOT, "u1").tobytes() or b"{}"))
        return Contents(records, root.vector(1, "<i4").tolist(), root.vector(2, "<i4").tolist(), schemes, conversion)

    def _info(self, cursor: _Cursor) -> TensorInfo:
        if known := self._infos.get(cursor.position):
            return known
        code = cursor.scalar(1, Wire.Choice)
        data_type = _FIRST_NAMES_OF_TYPES.get(code) or DataType(code)
        scale = cursor.scalar(2, Wire.Float32, 1.0)
        scales = cursor.vector(4, "<f4")
        shape = cursor.vector(0, "<u4")
        quantization = None
        if scales.size:
            # A bias may carry its weights' axis.
            quantization = Quantization.per_axis(scales, cursor.scalar(5, Wire.Uint32) if len(shape) > 1 else 0)
        elif data_type.is_quantized or (data_type is DataType.Signed32 and scale not in (0, 1)):
            quantization = Quantization.per_tensor(scale, cursor.scalar(3, Wire.Int32))
        if len(shape) > _MAX_RANK:
            raise ValueError(f"a tensor has rank {len(shape)}")
        scalar = cursor.scalar(6, Wire.Uint32, 1) == _SCALAR_DIMENSIONALITY
        self._infos[cursor.position] = info = TensorInfo(() if scalar else shape, data_type, quantization)
        return info

    def _tensor(self, cursor: _Cursor) -> ConstTensor:
        info = self._info(cursor.child(0))
        # 20.08 leaves the payload's tag at 0 for QAsymmS8, so the type decides.
        tensor = ConstTensor(info, cursor.child(2).vector(0, info.data_type.dtype))
        return self._tensors.setdefault(cursor.position, tensor)

    def _field(self, cursor: _Cursor, slot: int, field: Field) -> Any:
        match field.wire:
            case Wire.Int32s:
                return cursor.vector(slot, "<i4")
            case Wire.Uint32s:
                return cursor.vector(slot, "<u4")
            case Wire.Pairs:
                return cursor.vector(slot, "<u4").reshape(-1, 2)
            case Wire.Rows:
                return [row.vector(0, "<u4")[: _MAX_RANK + 1] for row in cursor.children(slot)]
            case Wire.Tensor:
                return self._tensor(found) if (found := cursor.optional(slot)) else None
            case Wire.Table:
                return field.type(**self._fields(cursor.child(slot), field.type, Place.Descriptor))
        return cursor.scalar(slot, field.wire, field.absent)

    def _fields(self, cursor: _Cursor, table_type: type[Table], place: Place, first_slot: int = 0) -> dict[str, Any]:
        fields = [field for field in fields_of(table_type) if field.place is place]
        return {field.name: self._field(cursor, slot, field) for slot, field in enumerate(fields, first_slot)}

    def _known_record(self, index: int, entry: _Cursor) -> Record:
        """Graphs may share layers."""
        if (index, entry.position) not in self._records:
            self._records[index, entry.position] = self._record(index, entry)
        return self._records[index, entry.position]

    def _record(self, index: int, entry: _Cursor) -> Record:
        tag = entry.scalar(0, Wire.Choice) % 256
        if (kind := DESCRIPTORS_BY_TAG.get(tag)) is None:
            raise InvalidModelError(f"layer {index} is of the unknown kind {tag}")
        body = entry.child(1)
        base = body.child(0)
        binding_id = None
        if kind in (InputDescriptor, OutputDescriptor):
            base, binding_id = base.child(0), base.scalar(1, Wire.Int32)
        if base.scalar(0, Wire.Uint32) != index:
            raise ValueError(f"layer {index} carries another index")
        slots = sorted(base.children(3), key=lambda slot: slot.scalar(0, Wire.Uint32))
        outputs = tuple(self._info(slot.child(1)) for slot in base.children(4))
        overrides = {at: self._info(slot.child(3)) for at, slot in enumerate(slots) if slot.scalar(2, Wire.Bool)}

        has_descriptor = any(field.place is Place.Descriptor for field in fields_of(kind))
        values = self._fields(body.child(1), kind, Place.Descriptor) if has_descriptor else {}
        values |= self._fields(body, kind, Place.Layer, 1 + has_descriptor)
        if kind is ArgMinMaxDescriptor:
            values["output_type"] = outputs[0].data_type
        name = base.vector(1, "u1").tobytes().decode(errors="surrogateescape")
        return Record(kind(**values), name, tuple(slot.connection(1) for slot in slots), outputs, binding_id, overrides)
