"""TfLite tensors as Arm NN types, quantisation and constants."""

from collections.abc import Iterable
from math import prod

import numpy as np

from armnnc.builder import Builder, block_scales
from armnnc.builder.emitter import F32
from armnnc.errors import InvalidModelError, UnsupportedModelError
from armnnc.network import DataType, Quantization, Value
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array
from armnnc.parsers.packing import unpacked
from armnnc.parsers.tflite.reader import DTYPES, PACKED_TYPES, Blocks, SourceTensor
from armnnc.parsers.tflite.sparsity import densify


def data_type_of(tensor: SourceTensor) -> DataType | None:
    if tensor.type_name == "FLOAT64":
        return F32
    return DataType.of(DTYPES[tensor.type_name]) if tensor.type_name in DTYPES else None


def _scale_axis(tensor: SourceTensor) -> int:
    # Some converters state the weights' axis on the bias too.
    fitting = [axis for axis, size in enumerate(tensor.shape) if size == len(tensor.scales)]
    if tensor.scale_axis not in fitting and len(fitting) != 1:
        raise InvalidModelError(f"the model is damaged: the scales of tensor {tensor.name!r} do not fit its shape")
    return tensor.scale_axis if tensor.scale_axis in fitting else fitting[0]


def stated_quantization(tensor: SourceTensor) -> Quantization | None:
    """The scales and offset in the file, whatever the tensor's type."""
    if not tensor.scales.any():
        return None
    if not (
        np.isfinite(tensor.scales).all()
        and tensor.scales.min() >= 0
        and np.abs(tensor.zero_points).max(initial=0) < 2**31
    ):
        raise InvalidModelError(f"the model is damaged: tensor {tensor.name!r} has an impossible scale or zero point")
    if len(tensor.scales) > 1:
        if tensor.zero_points.any() and tensor.zero_points.size not in (1, tensor.scales.size):
            raise InvalidModelError(f"the model is damaged: the zero points of {tensor.name!r} do not fit its scales")
        return Quantization.per_axis(tensor.scales, _scale_axis(tensor))
    return Quantization.per_tensor(tensor.scales[0], tensor.zero_points[0] if tensor.zero_points.size else 0)


def quantization_of(tensor: SourceTensor) -> Quantization | None:
    """Only tensors of up to 16 bits count as quantised. A bias gets its scale from its operator."""
    return stated_quantization(tensor) if tensor.type_name in (*PACKED_TYPES, "INT8", "UINT8", "INT16") else None


def _stored_numbers(b: Builder, tensor: SourceTensor) -> Array:
    if bits := PACKED_TYPES.get(tensor.type_name):
        content = tensor.content.view(np.uint8 if tensor.type_name.startswith("U") else np.int8)
        values = unpacked(content, bits)[: prod(tensor.shape)]
    elif tensor.type_name == "BFLOAT16":  # the upper half of a float32
        values = (tensor.content[: tensor.content.size & ~1].view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    elif tensor.type_name not in DTYPES:
        raise UnsupportedModelError(f"Arm NN has no {tensor.type_name.lower()} tensors")
    else:
        dtype = DTYPES[tensor.type_name]
        values = np.frombuffer(tensor.content, dtype, tensor.content.size // dtype.itemsize)
    try:
        if not tensor.sparsity:
            return values.reshape(tensor.shape)
        b.charge(prod(tensor.shape) * values.itemsize)
        return densify(tensor.sparsity, values, tensor.shape)
    except (ValueError, LookupError) as error:
        kind = "sparse tensor" if tensor.sparsity else "tensor"
        raise InvalidModelError(f"the model is damaged: {kind} {tensor.name!r}: {error}") from error


def _from_blocks(b: Builder, tensor: SourceTensor, blocks: Blocks, tensors: Iterable[SourceTensor]) -> Value:
    """The real values of block-wise weights."""
    sizes = blocks.shape or (*[1] * (len(tensor.shape) - 1), blocks.size)
    damage = f"the model is damaged: the blocks of tensor {tensor.name!r} do not fit its shape or its scales"
    if len(sizes) != len(tensor.shape) or min(sizes) < 1:
        raise InvalidModelError(damage)
    counts = [-(-length // size) for length, size in zip(tensor.shape, sizes)]

    def for_each_block(position: int) -> Array:
        found = next((each for each in tensors if each.position == position), None)
        if found is None or (numbers := _stored_numbers(b, found)).size not in (1, prod(counts)):
            raise InvalidModelError(damage)
        return np.resize(numbers.astype(np.float32), counts)

    stored = b.constant(_stored_numbers(b, tensor))
    scales = b.constant(for_each_block(blocks.scales))
    zeros = (
        b.full((1,) * stored.rank, 0) if blocks.zero_points is None else b.constant(for_each_block(blocks.zero_points))
    )
    return block_scales.real_constant(b, block_scales.Blocks(stored, scales, zeros, tuple(sizes)))


def constant_of(b: Builder, tensor: SourceTensor, tensors: Iterable[SourceTensor]) -> Value:
    """`tensors` are all those of its subgraph."""
    if tensor.blocks:
        return _from_blocks(b, tensor, tensor.blocks, tensors)
    if tensor.other_scheme:
        raise UnsupportedModelError(
            f"tensor {tensor.name!r} has {tensor.other_scheme} quantisation; export it per channel"
        )
    data = _stored_numbers(b, tensor)
    quantization = quantization_of(tensor)
    if quantization and quantization.axis is not None and tensor.zero_points.any():
        offsets = tensor.zero_points.reshape(with_size((1,) * data.ndim, quantization.axis, -1))
        parts = b.constant(data), b.constant(quantization.broadcast_scales(data.ndim)), b.constant(offsets, F32)
        return block_scales.real_constant(b, block_scales.Blocks(*parts, (1,) * data.ndim))
    return b.constant(data, quantization=quantization)
