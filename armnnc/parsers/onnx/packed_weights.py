"""Weights in the packed formats of bitsandbytes and of GGUF."""

from collections.abc import Callable
from math import prod
from typing import Literal, NamedTuple

import numpy as np
from onnx import TensorProto

from armnnc.builder import Builder, bits, gathering, products
from armnnc.builder.emitter import F32
from armnnc.errors import UnsupportedModelError
from armnnc.network import DataType, TensorInfo, Value
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.onnx.reader import carrier_type
from armnnc.parsers.registry import Ints, known
from armnnc.parsers.traits import OpTrait

# What the 16 codes stand for. FP4 has a sign bit; NF4 has the quantiles of a normal distribution.
_FP4 = np.outer([1, -1], [0, 1 / 16, 8, 12, 4, 6, 2, 3]).ravel() / 12
_NF4 = (
    *(-1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
)
_IQ4 = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
_MXFP4 = np.outer([1, -1], [0, 1, 2, 3, 4, 6, 8, 12]).ravel()


@onnx_op("com.microsoft.MatMulBnb4", limits="constant weights")
def matmul_bnb4(
    b: Builder,
    x: Value,
    packed: Value,
    peaks: Value,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: Literal[0, 1],
    training_mode: int = 0,
    transB: Literal[1] = 1,
) -> Value:
    """The N rows of K weights run on through the blocks, and the high half of a byte comes first."""
    require(min(K, N, block_size) > 0, "K, N and block_size must be positive")
    require(packed.data_type is DataType.QAsymmU8, f"packed weights must be uint8, not {packed.info}")
    blocks = -(-K * N // block_size)
    fits = 2 * known(packed, "B").size >= K * N and known(peaks, "absmax").size >= blocks
    require(fits, f"B and absmax do not hold {N} rows of {K} weights")
    codes = np.array(_NF4 if quant_type else _FP4, np.float32)
    pairs = np.stack([np.repeat(codes, 16), np.tile(codes, 16)], 1)

    def real() -> Array:
        weights: Array = pairs[packed.data.ravel()].ravel()[: K * N]
        weights *= np.repeat(peaks.data.ravel()[:blocks], min(block_size, K * N))[: K * N]
        return weights.reshape(N, K)

    weights = b.derived(TensorInfo((N, K), F32), real, packed, peaks)
    return products.dense(b, x, weights)


class _Blocks(NamedTuple):
    """Reads the fields of GGUF's blocks, from their bytes as floats of [blocks, bytes]."""

    b: Builder
    content: Value

    def bytes(self, start: int, count: int) -> Value:
        return self.b.slice(self.content, 1, start, start + count)

    def looked_up(self, table: Array, codes: Value) -> Value:
        return gathering.gather(self.b, self.b.constant(table, F32), codes, 0)

    def half(self, start: int) -> Value:
        """A float16. Its high byte gives the value and the step by which its low byte counts on from there."""
        first, second = ((np.arange(256) * 256 + low).astype(np.uint16).view(np.float16) for low in (0, 1))
        steps = np.nan_to_num(second.astype(np.float32) - first)
        low, high = self.bytes(start, 1), self.bytes(start + 1, 1)
        return self.b.add(self.looked_up(first, high), self.b.mul(low, self.looked_up(steps, high)))

    def planes(self, start: int, count: int, width: int, group: int) -> Value:
        """Numbers of that width. Each group of bytes gives its lowest ones first, then its next ones, and so on."""
        groups = self.b.reshape(self.bytes(start, count), (-1, group))
        return self.b.reshape(bits.fields(self.b, groups, width, 8 // width, 1), (self.content.shape[0], -1))

    def five_bits(self, start: int) -> Value:
        return self.b.add(self.planes(start + 4, 16, 4, 16), self.b.linear(self.planes(start, 4, 1, 1), 16))

    def signed(self, start: int, count: int) -> Value:
        b, unsigned = self.b, self.bytes(start, count)
        return b.sub(unsigned, b.linear(b.clamp(b.sub(unsigned, 127), 0, 1), 256))

    def scaled(self, numbers: Value, middle: float = 0) -> Value:
        return self.b.mul(self.b.sub(numbers, middle), self.half(0))

    def from_minimum(self, numbers: Value) -> Value:
        return self.b.add(self.scaled(numbers), self.half(2))

    def microscaled(self) -> Value:
        scale = self.looked_up(2.0 ** (np.arange(256) - 128), self.bytes(0, 1))
        return self.b.mul(self.looked_up(_MXFP4, self.planes(1, 16, 4, 16)), scale)


# The formats with blocks of 32 numbers: the bytes of a block, and its numbers.
_BLOCK = 32
_FORMATS: dict[str, tuple[int, Callable[[_Blocks], Value]]] = {
    "gguf:q4_0": (18, lambda blocks: blocks.scaled(blocks.planes(2, 16, 4, 16), 8)),
    "gguf:q4_1": (20, lambda blocks: blocks.from_minimum(blocks.planes(4, 16, 4, 16))),
    "gguf:q5_0": (22, lambda blocks: blocks.scaled(blocks.five_bits(2), 16)),
    "gguf:q5_1": (24, lambda blocks: blocks.from_minimum(blocks.five_bits(4))),
    "gguf:q8_0": (34, lambda blocks: blocks.scaled(blocks.signed(2, 32))),
    "gguf:q8_1": (36, lambda blocks: blocks.scaled(blocks.signed(4, 32))),
    "gguf:iq4_nl": (18, lambda blocks: blocks.scaled(blocks.looked_up(_IQ4, blocks.planes(2, 16, 4, 16)))),
    "gguf:mxfp4": (17, _Blocks.microscaled),
}


@onnx_op("DequantizePacked", traits=OpTrait.VERBATIM, limits="at run time, the formats with blocks of 32")
def dequantize_packed(
    b: Builder, x: Value, *, format: str, shape: Ints, output_dtype: int = TensorProto.FLOAT
) -> Value:
    """A constant in a format that is refused here is folded by ONNX's own code."""
    if format not in _FORMATS:
        raise UnsupportedModelError(f"the format {format!r} is supported only for a constant that it fits")
    size, decode = _FORMATS[format]
    fits = shape and min(shape) > 0 and shape[-1] % _BLOCK == 0 and x.shape == (prod(shape) // _BLOCK * size,)
    require(fits and x.data_type is DataType.QAsymmU8, f"{x.info} does not hold shape {list(shape)} in {format}")
    numbers = decode(_Blocks(b, b.reshape(b.cast(x, F32), (-1, size))))
    if output_dtype == TensorProto.BFLOAT16:
        raise UnsupportedModelError("Arm NN has no bfloat16 tensors")
    return b.cast(b.reshape(numbers, shape), carrier_type(output_dtype))
