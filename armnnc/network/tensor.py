"""Data types, quantisation, tensor infos, and tensors over memory that belongs to someone else."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from armnnc.errors import NetworkError

Array = NDArray[Any]
Shape = tuple[int, ...]


class DataType(IntEnum):
    """Arm NN's element types, with their values on the wire."""

    Float16 = 0
    Float32 = 1
    Signed32 = 3
    Boolean = 4
    QAsymmU8 = 6
    QSymmS16 = 7
    QAsymmS8 = 8
    QSymmS8 = 9
    Signed64 = 10

    @classmethod
    def of(cls, dtype: DTypeLike) -> "DataType":
        """The type that stores a NumPy dtype; int8 is QAsymmS8."""
        if (found := _BY_DTYPE.get(np.dtype(dtype))) is None:
            raise NetworkError(f"Arm NN has no {np.dtype(dtype).name} tensors")
        return found

    @property
    def dtype(self) -> np.dtype[Any]:
        return _DTYPES[self]

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_quantized(self) -> bool:
        """The 8- and 16-bit types, which also hold plain small integers."""
        return self.dtype.kind in "iu" and self.dtype.itemsize <= 2

    @property
    def is_wide_integer(self) -> bool:
        return self in (DataType.Signed32, DataType.Signed64)


_DTYPES: dict[DataType, np.dtype[Any]] = {
    DataType.Float16: np.dtype("<f2"),
    DataType.Float32: np.dtype("<f4"),
    DataType.Signed32: np.dtype("<i4"),
    DataType.Boolean: np.dtype("?"),
    DataType.QAsymmU8: np.dtype("u1"),
    DataType.QSymmS16: np.dtype("<i2"),
    DataType.QSymmS8: np.dtype("i1"),
    DataType.QAsymmS8: np.dtype("i1"),
    DataType.Signed64: np.dtype("<i8"),
}
_BY_DTYPE = {dtype: data_type for data_type, dtype in _DTYPES.items()}


@dataclass(frozen=True)
class Quantization:
    """real = (stored - offset) * scale, with one scale for the tensor or one for each index along `axis`."""

    scales: tuple[float, ...]
    offset: int = 0
    axis: int | None = None

    @classmethod
    def per_tensor(cls, scale: float, offset: int = 0) -> "Quantization":
        return cls((float(np.float32(scale)),), int(offset))

    @classmethod
    def per_axis(cls, scales: Iterable[float], axis: int) -> "Quantization":
        return cls(tuple(np.fromiter(scales, np.float32).tolist()), 0, int(axis))

    @property
    def scale(self) -> float:
        if self.axis is not None:
            raise NetworkError("a tensor quantised per axis has no single scale")
        return self.scales[0]

    def broadcast_scales(self, rank: int) -> Array:
        """The scales, shaped to multiply a tensor of that rank."""
        return np.array(self.scales, np.float32).reshape([-1 if axis == self.axis else 1 for axis in range(rank)])

    def __str__(self) -> str:
        if self.axis is None:
            return f"scale {self.scale:.6g}, offset {self.offset}"
        return f"{len(self.scales)} scales on axis {self.axis}"


UNSCALED = Quantization.per_tensor(1.0)


@dataclass(frozen=True, init=False)
class TensorInfo:
    """What a tensor is, without its values."""

    shape: Shape
    data_type: DataType
    quantization: Quantization | None

    def __init__(
        self, shape: Iterable[int], data_type: DataType = DataType.Float32, quantization: Quantization | None = None
    ) -> None:
        shape = tuple(map(int, shape))
        if shape and min(shape) < 0:
            raise NetworkError(f"shape {list(shape)} has a negative dimension")
        if quantization and (axis := quantization.axis) is not None:
            count = len(quantization.scales)
            # The old depthwise layout, [M,I,H,W], lists its I*M scales on axis 0.
            if not 0 <= axis < len(shape) or count not in (shape[axis], prod(shape[:2]) if axis == 0 else None):
                raise NetworkError(f"{count} scales do not fit axis {axis} of shape {list(shape)}")
        vars(self).update(shape=shape, data_type=data_type, quantization=quantization)

    @property
    def num_dimensions(self) -> int:
        return len(self.shape)

    @property
    def num_elements(self) -> int:
        return prod(self.shape)

    @property
    def num_bytes(self) -> int:
        return self.num_elements * self.data_type.dtype.itemsize

    @property
    def is_per_axis(self) -> bool:
        return self.quantization is not None and self.quantization.axis is not None

    @property
    def is_scaled(self) -> bool:
        """Whether its integers stand for other numbers than themselves."""
        return self.quantization not in (None, UNSCALED)

    def with_shape(self, shape: Iterable[int]) -> "TensorInfo":
        return TensorInfo(shape, self.data_type, None if self.is_per_axis else self.quantization)

    def with_type(self, data_type: DataType, quantization: Quantization | None = None) -> "TensorInfo":
        return TensorInfo(self.shape, data_type, quantization)

    def __str__(self) -> str:
        return f"{self.data_type.name} {list(self.shape)}" + (f" ({self.quantization})" if self.quantization else "")


def _view(info: TensorInfo, memory: Any) -> Array:
    """`memory` as an array of the info's type and shape, never a copy."""
    dtype = info.data_type.dtype
    if not isinstance(memory, np.ndarray):
        if (size := memoryview(memory).nbytes) != info.num_bytes:
            raise NetworkError(f"{info} takes {info.num_bytes} bytes, but the memory has {size}")
        return np.frombuffer(memory, dtype).reshape(info.shape)
    if memory.dtype != dtype or memory.size != info.num_elements:
        raise NetworkError(f"a {memory.dtype} array of shape {list(memory.shape)} is not {info}")
    if memory.shape != info.shape and not memory.flags.c_contiguous:
        raise NetworkError(f"an array with gaps cannot take the shape {list(info.shape)} without a copy")
    return memory.view() if memory.shape == info.shape else memory.reshape(info.shape)


class Tensor:
    """An info and a view of a NumPy array or any other buffer. Writing to `data` writes to that memory."""

    def __init__(self, info: TensorInfo, memory: Any) -> None:
        self.info = info
        self._array = _view(info, memory)

    @property
    def data(self) -> Array:
        return self._array

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.info})"


class ConstTensor(Tensor):
    """A tensor that is read-only, and equal to any other with the same info and bytes."""

    # How many deferred computations stand behind `data`.
    depth = 0

    def __init__(self, info: TensorInfo, memory: Any) -> None:
        super().__init__(info, memory)
        self._array.flags.writeable = False

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not (isinstance(other, ConstTensor) and self.info == other.info):
            return False
        bits = f"u{self.info.data_type.dtype.itemsize}"
        return np.array_equal(self.data.view(bits), other.data.view(bits))

    def __hash__(self) -> int:
        return hash(self.info)


class DeferredTensor(ConstTensor):
    """A constant computed anew on each use, so that only one set of derived weights is in memory at a time."""

    def __init__(self, info: TensorInfo, compute: Callable[[], Array], depth: int = 1) -> None:
        self.info = info
        self.depth = depth
        self._compute = compute

    @property
    def data(self) -> Array:
        with np.errstate(all="ignore"):
            return ConstTensor(self.info, np.asarray(self._compute(), self.info.data_type.dtype)).data
