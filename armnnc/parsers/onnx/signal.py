"""Fourier transforms, as products with a matrix of waves. The last axis holds real, or real and imaginary, parts."""

import numpy as np

from armnnc.builder import Builder
from armnnc.builder.weighted import Window
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.network.shapes import normalize_axis, require
from armnnc.network.tensor import Array
from armnnc.parsers.onnx.context import onnx_op


def _waves(b: Builder, length: int, parts: int, onesided: int, inverse: int = 0) -> Array:
    """[frequency and its part, time, the signal's part]."""
    require(parts in (1, 2), "the last axis must have size 1 or 2")
    b.charge(32 * length * length)
    turns = np.outer(np.arange(length // 2 + 1 if onesided else length), np.arange(length)) % length / length
    waves = np.exp(2j * np.pi * turns) / length if inverse else np.exp(-2j * np.pi * turns)
    by_part = np.stack([waves, 1j * waves][:parts], -1)
    return np.stack([by_part.real, by_part.imag], 1).reshape(-1, length, parts)


@onnx_op("DFT", since=17, limits="not one-sided and inverse at once")
def dft_by_attribute(
    b: Builder, x: Value, length: int | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Value:
    return dft(b, x, length, axis, inverse=inverse, onesided=onesided)


@onnx_op("DFT", since=20)
def dft(
    b: Builder, x: Value, length: int | None = None, axis: int = -2, *, inverse: int = 0, onesided: int = 0
) -> Value:
    if inverse and onesided:
        raise UnsupportedModelError("the one-sided inverse transform is not supported")
    axis = normalize_axis(axis, x.rank)
    waves = _waves(b, length or x.shape[axis], x.shape[-1], onesided, inverse)[:, : x.shape[axis]]
    signal = b.slice(b.move_axis(x, axis, -2), -2, 0, waves.shape[1])
    spectrum = b.dense(b.reshape(signal, (*signal.shape[:-2], -1)), b.constant(waves.reshape(len(waves), -1)))
    return b.move_axis(b.reshape(spectrum, (*signal.shape[:-2], -1, 2)), -2, axis)


@onnx_op("STFT")
def stft(
    b: Builder, x: Value, step: int, window: Array | None = None, length: int | None = None, *, onesided: int = 1
) -> Value:
    x = b.expand_dims(x, -1) if x.rank == 2 else x
    require(length or window is not None, "a window or a frame length must be given")
    waves = _waves(b, (length or 0) if window is None else len(window), x.shape[-1], onesided)
    kernel = b.constant(waves if window is None else waves * window[:, None])
    frames = b.convolve(x, kernel, None, Window([step], [(0, 0)], [1]))
    return b.reshape(frames, (*frames.shape[:2], -1, 2))
