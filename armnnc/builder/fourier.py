"""Fourier transforms, as products with a matrix of waves. The last axis holds real, or real and imaginary, parts."""

import numpy as np

from armnnc.builder import Builder, convolution, products
from armnnc.builder.lengths import fixed
from armnnc.builder.padded import sizes_of
from armnnc.builder.windows import Window
from armnnc.network import Value
from armnnc.network.shapes import normalize_axis, require
from armnnc.network.tensor import Array


def _waves(b: Builder, length: int, parts: int, onesided: bool, inverse: bool = False) -> Array:
    """[result, its part, sample, the sample's part]."""
    require(parts in (1, 2), "the last axis must have size 1 or 2")
    b.charge(32 * length * length)
    turns = np.outer(np.arange(length // 2 + 1 if onesided else length), np.arange(length)) % length / length
    waves = np.exp(2j * np.pi * turns).T / length if inverse else np.exp(-2j * np.pi * turns)
    by_part = np.stack([waves, 1j * waves][:parts], -1)
    if not (inverse and onesided):
        return np.stack([by_part.real, by_part.imag], 1)
    by_part[:, 1 : (length + 1) // 2] *= 2  # these frequencies stand for their mirror images too
    return by_part.real[:, None]


def dft(b: Builder, x: Value, axis: int, length: int, *, onesided: bool, inverse: bool = False) -> Value:
    """The signal is cut to `length`, or filled up with zeros. A one-sided inverse transform is real."""
    axis = normalize_axis(axis, x.rank)
    waves = _waves(b, length, x.shape[-1], onesided, inverse)[:, :, : fixed(sizes_of(x)[axis], "transforms an axis")]
    results, parts, samples, _ = waves.shape
    signal = b.slice(b.move_axis(x, axis, -2), -2, 0, samples)
    rows = b.reshape(signal, (*sizes_of(signal)[:-2], -1))
    spectrum = products.dense(b, rows, b.constant(waves.reshape(results * parts, -1)))
    return b.move_axis(b.reshape(spectrum, (*sizes_of(rows)[:-1], results, parts)), -2, axis)


def stft(b: Builder, x: Value, step: int, window: Array, *, onesided: bool) -> Value:
    """From [batch, time, parts] to [batch, frames, frequencies, 2]."""
    waves = _waves(b, len(window), x.shape[-1], onesided) * window[:, None]
    kernel = b.constant(waves.reshape(-1, *waves.shape[2:]))
    frames = convolution.convolve(b, x, kernel, None, Window([step], [(0, 0)], [1]))
    return b.reshape(frames, (*sizes_of(frames)[:2], -1, 2))
