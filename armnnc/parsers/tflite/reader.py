"""Reads a TfLite file into plain records, checking every index and size. Weights stay views of the file."""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

import numpy as np
from flatbuffers.number_types import Int32Flags, Uint32Flags, Uint64Flags
from tflite.BuiltinOperator import BuiltinOperator
from tflite.Model import Model as ModelTable
from tflite.TensorType import TensorType

from armnnc.errors import InvalidModelError, UnsupportedModelError
from armnnc.files import InputFile
from armnnc.limits import MAX_NODES_VISITED, MAX_SOURCE_RANK
from armnnc.network.tensor import Array, Shape
from armnnc.parsers.data_files import DataFiles
from armnnc.parsers.source import Node
from armnnc.parsers.tflite.options import OperatorOptions, read_options
from armnnc.parsers.tflite.slots import integers_at, tables_at, text_at
from armnnc.parsers.tflite.sparsity import Sparsity, read_sparsity


def names_of(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if not name.startswith("_")}


_OPERATORS = {209: "STABLEHLO_CASE"} | names_of(BuiltinOperator)
_TYPES = {18: "BFLOAT16", 19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"} | names_of(TensorType)
# The bits of each number, in the types that hold several in a byte.
PACKED_TYPES = {"INT2": 2, "INT4": 4, "UINT4": 4}
DTYPES = {name: np.dtype(name.lower()) for name in "FLOAT16 FLOAT32 FLOAT64 INT8 UINT8 INT16 INT32 INT64 BOOL".split()}  # noqa: SIM905
_BITS = PACKED_TYPES | {"BFLOAT16": 16} | {name: 8 * dtype.itemsize for name, dtype in DTYPES.items()}
_BLOCKWISE = 2
_OTHER_SCHEMES = {0: "", _BLOCKWISE: "", 3: "multi-axis"}
# Where an operator code, a tensor and the model have the fields that the tflite package hides or lacks.
_WIDE_CODE, _EXTERNAL_BUFFER, _BUFFER_FILES, _EXTERNAL_BUFFERS = 10, 24, 20, 22


class Blocks(NamedTuple):
    """Block-wise quantisation. Its scales and zero points are other tensors of the subgraph, by position."""

    scales: int
    zero_points: int | None
    # Along the last axis, unless `shape` gives a size for each axis.
    size: int
    shape: Shape


class SourceTensor(NamedTuple):
    position: int
    name: str
    shape: Shape
    signature: Shape
    type_name: str
    scales: Array
    zero_points: Array
    scale_axis: int
    # The kind of its quantisation, if armnnc does not read that.
    other_scheme: str
    is_variable: bool
    content: Array
    sparsity: Sparsity | None
    blocks: Blocks | None = None


class Operator(NamedTuple):
    """The `raw` of a node."""

    options: OperatorOptions
    custom_options: bytes
    is_custom: bool
    intermediates: tuple[str, ...]


class Subgraph(NamedTuple):
    tensors: dict[str, SourceTensor]
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]


class Signature(NamedTuple):
    """The positions of tensors in a subgraph, by the names that callers know them by."""

    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


def _array(found: Any, dtype: Any = np.int32) -> Array:
    """The generated accessors give 0 for a vector that is absent."""
    return found if isinstance(found, np.ndarray) else np.empty(0, dtype)


def _text(found: bytes | None) -> str:
    return (found or b"").decode(errors="surrogateescape")


def _count(length: int, what: str) -> range:
    if length > MAX_NODES_VISITED:
        raise ValueError(f"it claims {length:,} {what}")
    return range(length)


def _blocks(table: Any) -> Blocks:
    """Read by slot, since the tflite package predates this table."""
    scales, zero_points, size = (table.GetSlot(slot, 0, Int32Flags) for slot in (4, 6, 8))
    return Blocks(scales, zero_points if zero_points >= 0 else None, size, integers_at(table, 10)[:MAX_SOURCE_RANK])


def _signature(raw: Any) -> Signature:
    inputs = map(raw.Inputs, _count(raw.InputsLength(), "inputs in a signature"))
    outputs = map(raw.Outputs, _count(raw.OutputsLength(), "outputs in a signature"))
    return Signature(
        raw.SubgraphIndex(), *({_text(end.Name()): end.TensorIndex() for end in ends} for ends in (inputs, outputs))
    )


class Model:
    def __init__(self, file: InputFile) -> None:
        self.file, self.data_files = file, DataFiles(file)
        self._subgraphs: dict[int, Subgraph] = {}
        with self._reading():
            self._root = root = ModelTable.GetRootAs(file.content)
            self.subgraph_count: int = root.SubgraphsLength()
            self._buffer_count: int = root.BuffersLength()
            self._operators = [
                self._operator(root.OperatorCodes(at)) for at in _count(root.OperatorCodesLength(), "opcodes")
            ]
            self._buffer_files = [text_at(table, 4) for table in tables_at(root._tab, _BUFFER_FILES)]
            external = tables_at(root._tab, _EXTERNAL_BUFFERS)
            self._external = {table.GetSlot(4, 0, Uint32Flags): table for table in external}
            signatures = map(root.SignatureDefs, _count(root.SignatureDefsLength(), "signatures"))
            self.signatures = {_text(each.SignatureKey()): _signature(each) for each in signatures}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (struct.error, ValueError, TypeError, LookupError, OverflowError, AttributeError) as error:
            cause = "an offset is out of range" if isinstance(error, struct.error | TypeError) else error
            raise InvalidModelError(f"{self.file.name} is a truncated or damaged TfLite model: {cause}") from error

    @staticmethod
    def _operator(code: Any) -> tuple[str, bool]:
        # Some tools write only the narrow field, and others only the wide one, which BuiltinCode() hides below 127.
        number = max(code.DeprecatedBuiltinCode(), code._tab.GetSlot(_WIDE_CODE, 0, Int32Flags))
        if number == BuiltinOperator.CUSTOM:
            return _text(code.CustomCode()), True
        return _OPERATORS.get(number, f"BUILTIN_{number}"), False

    def subgraph(self, index: int) -> Subgraph:
        if index not in self._subgraphs:
            with self._reading():
                if not 0 <= index < self.subgraph_count:
                    raise ValueError(f"it has no subgraph {index}")
                self._subgraphs[index] = self._subgraph(self._root.Subgraphs(index))
        return self._subgraphs[index]

    def _subgraph(self, raw: Any) -> Subgraph:
        tensors = [self._tensor(at, raw.Tensors(at)) for at in _count(raw.TensorsLength(), "tensors")]
        repeats = Counter(tensor.name for tensor in tensors)
        keys = [
            each.name if each.name and repeats[each.name] == 1 else f"{each.name}#{each.position}" for each in tensors
        ]

        def listed(found: Any) -> tuple[str | None, ...]:
            indices = _array(found)
            if indices.size and not -1 <= indices.min() <= indices.max() < len(keys):
                raise ValueError("a tensor index is out of range")
            return tuple(None if index < 0 else keys[index] for index in indices.tolist())

        nodes = []
        for position in _count(raw.OperatorsLength(), "operators"):
            operator = raw.Operators(position)
            name, is_custom = self._operators[operator.OpcodeIndex()]
            outputs = listed(operator.OutputsAsNumpy())
            custom = _array(operator.CustomOptionsAsNumpy(), np.uint8).tobytes()
            if (start := operator.LargeCustomOptionsOffset()) > 1:
                custom = bytes(self.file.content[start : start + operator.LargeCustomOptionsSize()])
            details = Operator(
                read_options(operator), custom, is_custom, tuple(filter(None, listed(operator.IntermediatesAsNumpy())))
            )
            nodes.append(
                Node(
                    position, next(filter(None, outputs), ""), name, listed(operator.InputsAsNumpy()), outputs, details
                )
            )
        inputs, outputs = listed(raw.InputsAsNumpy()), listed(raw.OutputsAsNumpy())
        if None in inputs + outputs or len(set(keys)) < len(keys):
            raise ValueError("a graph input or output is no tensor")
        return Subgraph(dict(zip(keys, tensors)), list(filter(None, inputs)), list(filter(None, outputs)), nodes)

    @property
    def has_external_data(self) -> bool:
        return bool(self._external)

    def metadata(self, name: str) -> Array:
        with self._reading():
            entries = map(self._root.Metadata, _count(self._root.MetadataLength(), "metadata"))
            buffers = [entry.Buffer() for entry in entries if _text(entry.Name()) == name]
            return self._content(buffers[0]) if buffers else np.empty(0, np.uint8)

    def _content(self, index: int) -> Array:
        if index >= max(self._buffer_count, 1):
            raise ValueError(f"buffer {index} does not exist")
        if not self._buffer_count:
            return np.empty(0, np.uint8)
        buffer = self._root.Buffers(index)
        if buffer.Offset() <= 1:
            return _array(buffer.DataAsNumpy(), np.uint8)
        if buffer.Offset() + buffer.Size() > len(self.file.content):
            raise ValueError(f"buffer {index} lies past the end of the file")
        return np.frombuffer(self.file.content, np.uint8, buffer.Size(), buffer.Offset())

    def _external_content(self, identifier: int, tensor_name: str) -> Array:
        """Weights that lie in a file beside the model."""
        if (table := self._external.get(identifier)) is None:
            raise ValueError(f"external buffer {identifier} does not exist")
        if (packing := text_at(table, 12)) not in ("", "unpacked"):
            raise UnsupportedModelError(
                f"the external data of tensor {tensor_name!r} is packed as {packing!r}; export it unpacked"
            )
        offset, length = (table.GetSlot(field, 0, Uint64Flags) for field in (8, 10))
        path = self.data_files.locate(self._buffer_files[table.GetSlot(6, 0, Uint32Flags)], tensor_name, offset, length)
        return np.frombuffer(self.data_files.mapped[path], np.uint8, length, offset)

    def _tensor(self, position: int, raw: Any) -> SourceTensor:
        name, type_name = _text(raw.Name()), _TYPES.get(raw.Type(), f"type {raw.Type()}")
        shape, signature = _array(raw.ShapeAsNumpy()), _array(raw.ShapeSignatureAsNumpy())
        if max(len(shape), len(signature)) > MAX_SOURCE_RANK:
            raise ValueError(f"tensor {name!r} has rank {max(len(shape), len(signature))}")
        content, sparsity = self._content(raw.Buffer()), read_sparsity(raw.Sparsity())
        if not content.size and (identifier := raw._tab.GetSlot(_EXTERNAL_BUFFER, 0, Uint32Flags)):
            content = self._external_content(identifier, name)
        quantization = raw.Quantization()
        sizes = tuple(shape.tolist())
        if content.size and not sparsity and type_name in _BITS:
            expected = -(-prod(sizes) * _BITS[type_name] // 8)
            if content.size != expected or min(sizes, default=0) < 0:
                raise ValueError(
                    f"tensor {name!r} of shape {list(sizes)} needs {expected} bytes, but its buffer has {content.size}"
                )
        return SourceTensor(
            position,
            name,
            sizes,
            tuple(signature.tolist()) if len(signature) == len(shape) else sizes,
            type_name,
            _array(quantization and quantization.ScaleAsNumpy(), np.float32),
            _array(quantization and quantization.ZeroPointAsNumpy(), np.int64),
            quantization.QuantizedDimension() if quantization else 0,
            _OTHER_SCHEMES.get(quantization.DetailsType(), "custom") if quantization else "",
            raw.IsVariable(),
            content,
            sparsity,
            _blocks(quantization.Details()) if quantization and quantization.DetailsType() == _BLOCKWISE else None,
        )
