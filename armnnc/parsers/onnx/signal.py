"""Fourier transforms."""

from armnnc.builder import Builder, fourier
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.operands import size_along
from armnnc.parsers.traits import ANY, OpTrait


@onnx_op("DFT", traits=OpTrait.OPEN_LENGTHS, since=17)
def dft_by_attribute(
    b: Builder, x: Value, length: int | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Value:
    return dft(b, x, length, axis, inverse=inverse, onesided=onesided)


@onnx_op("DFT", traits=OpTrait.OPEN_LENGTHS, since=20)
def dft(
    b: Builder, x: Value, length: int | None = None, axis: int = -2, *, inverse: int = 0, onesided: int = 0
) -> Value:
    size = size_along(x, axis)
    whole = 2 * (size - 1) if inverse and onesided else size
    require((length or whole) > 0, "the length must be positive")
    return fourier.dft(b, x, axis, length or whole, onesided=bool(onesided), inverse=bool(inverse))


@onnx_op("STFT", traits=OpTrait.OPEN_LENGTHS, ranks=((2, 3), ANY, 1))
def stft(
    b: Builder, x: Value, step: int, window: Array | None = None, length: int | None = None, *, onesided: int = 1
) -> Value:
    require(length or window is not None, "a window or a frame length must be given")
    window = b.full([length or 0], 1).data if window is None else window
    return fourier.stft(b, b.expand_dims(x, -1) if x.rank == 2 else x, step, window, onesided=bool(onesided))
