"""Reads an ONNX model. Large weights, in the file or beside it, stay views of mapped memory."""

import os
import warnings
from math import prod

import numpy as np
import onnx
from google.protobuf import json_format, message, text_format
from onnx import TensorProto, helper, numpy_helper

from armnnc.builder import Builder
from armnnc.errors import InvalidModelError, UnsupportedModelError
from armnnc.files import InputFile
from armnnc.limits import MAX_SOURCE_RANK
from armnnc.network import ConstTensor, DataType, TensorInfo, Value
from armnnc.network.tensor import Array
from armnnc.parsers.data_files import DataFiles
from armnnc.parsers.onnx.plain_results import make_results_plain
from armnnc.parsers.onnx.skeleton import strip_weights

DATA_TYPES: dict[int, DataType] = {
    TensorProto.FLOAT: DataType.Float32,
    TensorProto.FLOAT16: DataType.Float16,
    TensorProto.INT8: DataType.QAsymmS8,
    TensorProto.UINT8: DataType.QAsymmU8,
    TensorProto.INT16: DataType.QSymmS16,
    TensorProto.INT32: DataType.Signed32,
    TensorProto.INT64: DataType.Signed64,
    TensorProto.BOOL: DataType.Boolean,
}
_PARSE_ERRORS = (
    message.DecodeError,
    text_format.ParseError,
    json_format.ParseError,
    onnx.parser.ParseError,
    ValueError,
    LookupError,
)


def type_name(element_type: int) -> str:
    known = element_type in TensorProto.DataType.values()
    return str(TensorProto.DataType.Name(element_type)).lower() if known else f"type {element_type}"


def carrier_type(element_type: int) -> DataType:
    """The type that holds such values while building, for those that Arm NN lacks too."""
    name = type_name(element_type)
    if element_type in DATA_TYPES:
        return DATA_TYPES[element_type]
    if "float" in name or name == "double":
        return DataType.Float32
    if "int" in name:
        return {"uint16": DataType.Signed32, "uint32": DataType.Signed64, "uint64": DataType.Signed64}.get(
            name, DataType.QAsymmS8
        )
    raise UnsupportedModelError(f"Arm NN has no {name} tensors")


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


class Model:
    """`proto` refers to each large tensor by an absolute path, an offset and a length."""

    def __init__(self, file: InputFile, encoding: str) -> None:
        self.file = file
        self._files = DataFiles(file)
        # The element types of the constants that a carrier type stands in for.
        self.carried: dict[Value, int] = {}
        try:
            if encoding == "onnx":
                skeleton, spans = strip_weights(file.content)
                self.proto = onnx.ModelProto.FromString(skeleton)
            else:
                with warnings.catch_warnings(action="ignore"):
                    self.proto, spans = onnx.load_model_from_string(str(file.content, "utf-8-sig"), encoding), {}
        except _PARSE_ERRORS as error:
            detail = "" if encoding == "onnx" else f": {str(error)[:300]}"
            raise InvalidModelError(f"{file.name} is a truncated or damaged ONNX model{detail}") from error
        self.opsets = {domain_of(entry.domain): entry.version for entry in self.proto.opset_import}
        if not (self.proto.HasField("graph") and self.opsets):
            raise InvalidModelError(f"{file.name} is a truncated or damaged ONNX model: it has no graph or no opset")
        self.remarks = make_results_plain(self.proto.graph)
        self.functions = {(each.domain, each.name, each.overload): each for each in self.proto.functions}
        for tensor in self.external_tensors():
            self._locate(tensor)
        for position, (start, end) in spans.items():
            tensor = self.proto.graph.initializer[position]
            self._refer(tensor, os.path.realpath(file.path), start, end - start)

    def external_tensors(self, proto: onnx.ModelProto | None = None) -> list[TensorProto]:
        proto = proto or self.proto
        graphs, found = [proto.graph], []
        nodes = [node for function in proto.functions for node in function.node]
        while graphs or nodes:
            for graph in graphs:
                found += graph.initializer
                nodes += graph.node
            attributes = [attribute for node in nodes for attribute in node.attribute]
            found += [attribute.t for attribute in attributes if attribute.type == attribute.TENSOR]
            graphs, nodes = [attribute.g for attribute in attributes if attribute.type == attribute.GRAPH], []
        return [tensor for tensor in found if tensor.data_location == TensorProto.EXTERNAL]

    @staticmethod
    def _refer(tensor: TensorProto, path: str, offset: int, length: int) -> None:
        tensor.data_location = TensorProto.EXTERNAL
        del tensor.external_data[:]
        # Hexadecimal, since a path need not be UTF-8.
        for key, value in (("location", os.fsencode(path).hex()), ("offset", offset), ("length", length)):
            tensor.external_data.add(key=key, value=str(value))

    @staticmethod
    def place_of(tensor: TensorProto) -> tuple[str, int, int]:
        location, offset, length = (entry.value for entry in tensor.external_data)
        return os.fsdecode(bytes.fromhex(location)), int(offset), int(length)

    def _locate(self, tensor: TensorProto) -> None:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        offset, length = str(entries.get("offset", "0")), str(entries.get("length", "0"))
        path = self._files.locate(str(entries.get("location", "")), tensor.name, offset, length)
        content = self._files.mapped[path]
        plain = DATA_TYPES.get(tensor.data_type)
        implied = len(content) - int(offset) if plain is None else prod(tensor.dims) * plain.dtype.itemsize
        self._refer(tensor, path, int(offset), int(length) or max(implied, 0))

    @property
    def data_files(self) -> list[str]:
        return list(self._files.mapped)

    def array(self, tensor: TensorProto) -> Array:
        try:
            if len(tensor.dims) > MAX_SOURCE_RANK or min(tensor.dims, default=0) < 0:
                raise ValueError("impossible shape")
            if tensor.data_location == TensorProto.EXTERNAL:
                path, offset, length = self.place_of(tensor)
                content = self._files.mapped[path][offset : offset + length]
                if tensor.data_type in DATA_TYPES:
                    return np.frombuffer(content, helper.tensor_dtype_to_np_dtype(tensor.data_type)).reshape(
                        tensor.dims
                    )
                tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=bytes(content))
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError, LookupError) as error:
            raise InvalidModelError(
                f"{self.file.name} is damaged: the data of tensor {tensor.name!r} does not fit "
                f"{type_name(tensor.data_type)} {list(tensor.dims)[:MAX_SOURCE_RANK]}"
            ) from error

    def constant(self, b: Builder, tensor: TensorProto | onnx.SparseTensorProto) -> Value:
        if isinstance(tensor, onnx.SparseTensorProto):
            values, indices = self.constant(b, tensor.values), self.array(tensor.indices)
            b.charge(prod(tensor.dims) * values.data.itemsize)
            dense = np.zeros(tensor.dims, values.data.dtype)
            dense[tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, dense.shape)] = values.data
            return b.constant(dense)
        data, data_type = self.array(tensor), carrier_type(tensor.data_type)
        if tensor.data_type in DATA_TYPES:
            return b.constant(data)
        info = TensorInfo(data.shape, data_type)
        value = Value(info, constant=ConstTensor(info, data.astype(data_type.dtype)))
        self.carried[value] = tensor.data_type
        return value
