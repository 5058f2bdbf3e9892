"""ONNX Runtime's operators for weights of few bits, with a scale for each block."""

from typing import Literal

import numpy as np

from armnnc.builder import Builder, block_scales, demands, gathering, products
from armnnc.builder.emitter import F32
from armnnc.errors import UnsupportedModelError
from armnnc.network import DataType, TensorInfo, Value
from armnnc.network.shapes import normalize_axis, require, with_size
from armnnc.network.tensor import Array
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.operands import require_shape
from armnnc.parsers.packing import unpacked
from armnnc.parsers.registry import NotConstantError
from armnnc.parsers.traits import OpTrait


def _require_constant(**operands: Value | None) -> None:
    for name, value in operands.items():
        if value and not value.is_constant:
            raise NotConstantError(name, value)


def _unpacked(b: Builder, packed: Value, bits: int) -> Value:
    """Along the last axis."""
    require(packed.data_type is DataType.QAsymmU8 and packed.rank, f"packed numbers must be uint8, not {packed.info}")
    info = packed.info.with_shape((*packed.shape[:-1], packed.shape[-1] * 8 // bits))
    return b.derived(info, lambda: unpacked(packed.data, bits), packed)


@onnx_op("com.microsoft.MatMulNBits", traits=OpTrait.OPEN_LENGTHS, limits="constant weights")
def matmul_n_bits(
    b: Builder,
    x: Value,
    packed: Value,
    scales: Value,
    zero_points: Value | None = None,
    block_indices: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: Literal[2, 4, 8] = 4,
    weight_prepacked: Literal[0] = 0,
) -> Value:
    """Each of the N rows of the weights has K numbers, filled up to whole blocks."""
    _require_constant(B=packed, scales=scales, zero_points=zero_points, g_idx=block_indices)
    require(min(K, N, block_size) > 0, "K, N and block_size must be positive")
    blocks = -(-K // block_size)
    stored = _unpacked(b, b.reshape(packed, (N, blocks * block_size * bits // 8)), bits)
    require(stored.shape[1] >= K, f"blocks of {block_size} do not fill whole bytes")
    factors = b.reshape(scales, (N, blocks))
    if zero_points is None:
        zeros = b.full((N, blocks), 2 ** (bits - 1))
    elif zero_points.data_type.is_float:
        zeros = b.reshape(zero_points, (N, blocks))
    else:
        zeros = _unpacked(b, b.reshape(zero_points, (N, -(-blocks * bits // 8))), bits)
    block_of = block_indices.data.ravel()[:K].astype(np.int64) if block_indices else np.arange(K) // block_size
    require(len(block_of) == K and 0 <= block_of.min() <= block_of.max() < blocks, "g_idx does not fit the blocks")

    def real() -> Array:
        weights: Array = stored.data[:, :K].astype(np.float32)
        weights -= zeros.data.take(block_of, 1)
        weights *= factors.data.take(block_of, 1)
        return weights

    require_shape(bias, "bias", N)
    return products.dense(b, x, b.derived(TensorInfo((N, K), F32), real, stored, factors, zeros), bias)


@onnx_op("com.microsoft.GatherBlockQuantized", traits=OpTrait.OPEN_LENGTHS, limits="a constant table of integers")
def gather_block_quantized(
    b: Builder,
    table: Value,
    indices: Value,
    scales: Value,
    zero_points: Value | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    """The table stays in the file with a byte for each number, and only the rows that are read are dequantised."""
    _require_constant(data=table, zero_points=zero_points)
    if not table.data_type.is_quantized:
        raise UnsupportedModelError("a table of 4- or 8-bit floats is not supported")
    require(block_size > 0, "block_size must be positive")
    gather_axis, quantize_axis = normalize_axis(gather_axis, table.rank), normalize_axis(quantize_axis, table.rank)
    # The types int4 and uint4 have been unpacked by the reader.
    is_packed = table.data_type is DataType.QAsymmU8
    table = _unpacked(b, table, bits) if is_packed else table
    count = -(-table.shape[quantize_axis] // block_size)
    require_shape(scales, "scales", *with_size(table.shape, quantize_axis, count))
    if zero_points and is_packed:
        zero_points = b.slice(_unpacked(b, zero_points, bits), -1, 0, scales.shape[-1])
    require_shape(zero_points, "zero_points", *scales.shape)
    rows = gathering.wrapped(
        b, demands.within_table(b, indices, table.shape[gather_axis], from_the_end=True), table.shape[gather_axis]
    )
    zeros = zero_points or b.full((1,) * table.rank, 2 ** (bits - 1) if is_packed else 0)
    blocks = block_scales.Blocks(table, scales, zeros, with_size((1,) * table.rank, quantize_axis, block_size))
    return block_scales.gather(b, blocks, rows, gather_axis)
