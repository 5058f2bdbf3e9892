"""Records to bytes. The FlatBuffers builder holds the graph alone; the weights are streamed after it."""

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, BinaryIO

import flatbuffers
import numpy as np

from armnnc.errors import NetworkError, UnsupportedModelError
from armnnc.limits import MAX_FILE_BYTES, MAX_TABLES
from armnnc.network import ConstantDescriptor, ConstTensor, TensorInfo
from armnnc.network.descriptor import Place, Table, Wire, fields_of
from armnnc.network.tensor import UNSCALED
from armnnc.serializer.records import CONVERSION_SLOT, IDENTIFIER, VARIANTS_SLOT, Contents, Record

_ALIGNMENT = 16
_PAYLOAD_TAGS = {1: 1, 2: 2, 4: 3, 8: 4}
# Small enough to be written while it is still in the cache.
_CHUNK_BYTES = 1 << 20

# A slot is the builder's method for its type and a value; None leaves it out.
Slot = tuple[Callable[[Any], None], Any] | None


class Encoder:
    """Writes one file. Equal tables are written once and shared."""

    def __init__(self) -> None:
        self._builder = builder = flatbuffers.Builder()
        builder.Prep(_ALIGNMENT, 0)
        self._scalars = {
            Wire.Bool: builder.PrependBool,
            Wire.Int32: builder.PrependInt32,
            Wire.Uint32: builder.PrependUint32,
            Wire.Float32: builder.PrependFloat32,
            Wire.Choice: builder.PrependInt8,
        }
        self._shared: dict[Hashable, tuple[int, int]] = {}
        self._tables_visited = 0
        self._streamed: list[ConstTensor] = []
        self._streamed_bytes = 0
        self._has_variants = False
        # By a tensor's id, which stays its own as long as the tensor is held here.
        self._digests: dict[int, tuple[ConstTensor, Hashable]] = {}
        self._payloads: dict[Hashable, int] = {}

    def write(self, contents: Contents, stream: BinaryIO) -> None:
        builder = self._builder
        self._has_variants = bool(contents.variants)
        builder.Finish(self._graph(contents, [self._graph(each, []) for each in contents.variants]), IDENTIFIER)
        if (size := builder.Offset() + self._streamed_bytes) > MAX_FILE_BYTES:
            raise UnsupportedModelError(f"the file would have {size:,} bytes; the format's limit is {MAX_FILE_BYTES:,}")
        stream.write(builder.Output())
        for tensor in self._streamed:
            self._stream(tensor, stream)

    def _graph(self, contents: Contents, variants: Sequence[int]) -> int:
        builder = self._builder
        self._tables_visited = 0
        try:
            layers = self._offsets([self._shared_layer(*each) for each in enumerate(contents.records)])
            inputs, outputs = (self._vector(ids, "<i4") for ids in (contents.input_ids, contents.output_ids))
        except (OverflowError, TypeError) as error:
            raise NetworkError(f"a parameter does not fit its field in the file: {error}") from error
        schemes = self._table((builder.PrependUint32, scheme) for scheme in contents.schemes)
        fields = dict(enumerate((layers, inputs, outputs, schemes)))
        if contents.conversion:
            fields[CONVERSION_SLOT] = builder.CreateString(json.dumps(contents.conversion, separators=(",", ":")))
        if variants:
            fields[VARIANTS_SLOT] = self._offsets(variants)
        root = self._table(self._link(fields.get(slot)) for slot in range(max(fields) + 1))
        if self._tables_visited > MAX_TABLES:
            raise UnsupportedModelError(
                f"{len(contents.records):,} layers and constants make more tables "
                f"than the {MAX_TABLES:,} that Arm NN loads"
            )
        return root

    def _shared_layer(self, index: int, record: Record) -> int:
        if not self._has_variants:
            return self._layer(index, record)
        descriptor = record.descriptor
        what = self._payload(descriptor.tensor) if isinstance(descriptor, ConstantDescriptor) else descriptor
        key = index, what, *record[1:5], tuple(record.overrides.items())
        return self._once(key, lambda: self._layer(index, record))

    @staticmethod
    def _stream(tensor: ConstTensor, stream: BinaryIO) -> None:
        info = tensor.info
        stream.write(bytes(_ALIGNMENT - 4) + info.num_elements.to_bytes(4, "little"))
        data = np.atleast_1d(tensor.data)
        # A transposed view is made contiguous a few rows at a time.
        step = max(1, _CHUNK_BYTES * len(data) // max(1, data.nbytes))
        for start in range(0, len(data), step):
            stream.write(np.ascontiguousarray(data[start : start + step]).data)
        stream.write(bytes(-info.num_bytes % _ALIGNMENT))

    def _link(self, offset: int | None) -> Slot:
        return None if offset is None else (self._builder.PrependUOffsetTRelative, offset)

    def _table(self, slots: Iterable[Slot]) -> int:
        builder = self._builder
        listed = list(slots)
        builder.StartObject(len(listed))
        for index, slot in enumerate(listed):
            if slot:
                slot[0](slot[1])
                builder.Slot(index)
        self._tables_visited += 1
        return int(builder.EndObject())

    def _once(self, key: Hashable, write: Callable[[], int]) -> int:
        if known := self._shared.get(key):
            self._tables_visited += known[1]
            return known[0]
        before = self._tables_visited
        offset = write()
        self._shared[key] = offset, self._tables_visited - before
        return offset

    def _vector(self, values: Sequence[Any], dtype: str) -> int:
        return int(self._builder.CreateNumpyVector(np.array(values, dtype).ravel()))

    def _offsets(self, offsets: Sequence[int]) -> int:
        builder = self._builder
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())

    def _info(self, info: TensorInfo, constant: bool = False) -> int:
        def write() -> int:
            builder = self._builder
            quantization = info.quantization or UNSCALED
            return self._table(
                [
                    self._link(self._vector(info.shape or (1,), "<u4")),
                    (builder.PrependInt8, info.data_type),
                    (builder.PrependFloat32, quantization.scales[0]),
                    (builder.PrependInt32, quantization.offset),
                    self._link(self._vector(quantization.scales, "<f4") if info.is_per_axis else None),
                    (builder.PrependUint32, quantization.axis or 0),
                    (builder.PrependUint32, 1 if info.shape else 2),
                    None,
                    (builder.PrependBool, constant),
                ]
            )

        return self._once((info, constant), write)

    def _payload(self, tensor: ConstTensor | None) -> int:
        """Where the tensor's elements will be. All the graphs of a file share those that are the same."""
        assert tensor
        key = None
        if self._has_variants:
            import hashlib

            if id(tensor) not in self._digests:
                content = np.ascontiguousarray(tensor.data)
                self._digests[id(tensor)] = tensor, (content.itemsize, hashlib.sha256(content.data).digest())
            key = self._digests[id(tensor)][1]
        if key is None or key not in self._payloads:
            # The builder counts back from its end, so what follows its bytes has a negative offset.
            self._payloads[key] = -(self._streamed_bytes + _ALIGNMENT - 4)
            self._streamed.append(tensor)
            self._streamed_bytes += _ALIGNMENT + tensor.info.num_bytes + -tensor.info.num_bytes % _ALIGNMENT
        if self._streamed_bytes > MAX_FILE_BYTES:
            raise UnsupportedModelError(f"the weights exceed the format's limit of {MAX_FILE_BYTES:,} bytes")
        return self._payloads[key]

    def _tensor(self, tensor: ConstTensor) -> int:
        info = tensor.info
        payload = self._table([self._link(self._payload(tensor))])
        tag = self._builder.PrependUint8, _PAYLOAD_TAGS[info.data_type.dtype.itemsize]
        return self._table([self._link(self._info(info, constant=True)), tag, self._link(payload)])

    def _field(self, wire: Wire, value: Any) -> Slot:
        match wire:
            case Wire.Int32s:
                return self._link(self._vector(value, "<i4"))
            case Wire.Uint32s | Wire.Pairs:
                return self._link(self._vector(value, "<u4"))
            case Wire.Rows:
                return self._link(self._offsets([self._table([self._field(Wire.Uint32s, row)]) for row in value]))
            case Wire.Tensor:
                return self._link(None if value is None else self._tensor(value))
            case Wire.Table:
                return self._link(self._table(self._fields(value, Place.Descriptor)))
        return self._scalars[wire], value

    def _fields(self, table: Table, place: Place) -> list[Slot]:
        fields = fields_of(type(table))
        return [self._field(field.wire, getattr(table, field.name)) for field in fields if field.place is place]

    def _connection(self, connection: tuple[int, int]) -> None:
        self._builder.PrependUint32(connection[1])
        self._builder.PrependUint32(connection[0])

    def _input_slots(self, record: Record) -> int:
        builder = self._builder
        slots = []
        for index, connection in enumerate(record.inputs):
            slot: list[Slot] = [(builder.PrependUint32, index), (self._connection, connection)]
            if override := record.overrides.get(index):
                slot += [(builder.PrependBool, True), self._link(self._info(override))]
            slots.append(self._table(slot))
        return self._offsets(slots)

    def _output_slots(self, infos: tuple[TensorInfo, ...], constant: bool) -> int:
        def slot(index: int, info: TensorInfo) -> int:
            return self._table([(self._builder.PrependUint32, index), self._link(self._info(info, constant))])

        return self._once((infos, constant), lambda: self._offsets([slot(*entry) for entry in enumerate(infos)]))

    def _layer(self, index: int, record: Record) -> int:
        builder = self._builder
        layer = record.descriptor
        base = self._table(
            [
                (builder.PrependUint32, index),
                self._link(builder.CreateSharedString(record.name, errors="surrogateescape")),
                (builder.PrependUint32, layer.layer_type),
                self._link(self._input_slots(record)),
                self._link(self._output_slots(record.outputs, constant=isinstance(layer, ConstantDescriptor))),
            ]
        )
        if record.binding_id is not None:
            base = self._table([self._link(base), (builder.PrependInt32, record.binding_id)])
        slots = [self._link(base)]
        if parameters := tuple(getattr(layer, f.name) for f in fields_of(type(layer)) if f.place is Place.Descriptor):
            key = layer.tag, parameters
            slots.append(self._link(self._once(key, lambda: self._table(self._fields(layer, Place.Descriptor)))))
        if isinstance(layer, ConstantDescriptor) and (tensor := layer.tensor):
            slots.append(self._link(self._once(id(layer), lambda: self._tensor(tensor))))
        else:
            slots += self._fields(layer, Place.Layer)
        body = self._table(slots)
        return self._table([(builder.PrependUint8, layer.tag), self._link(body)])
