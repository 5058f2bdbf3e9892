"""TfLite's integer kernels whose results are not those of real arithmetic, and what the file does to match them."""

import math

import numpy as np

from armnnc.builder import Builder, functions, gathering
from armnnc.builder.emitter import F32, I32
from armnnc.errors import UnsupportedModelError
from armnnc.limits import check_unrolled_steps
from armnnc.network import Quantization, Value
from armnnc.network.shapes import normalize_axes
from armnnc.network.tensor import Array
from armnnc.parsers.tflite.reader import DTYPES, SourceTensor
from armnnc.parsers.tflite.tensors import quantization_of


def multiplier(factor: float) -> tuple[int, int]:
    """As TfLite holds a factor: 31 bits of a fraction, and a power of 2."""
    mantissa, exponent = math.frexp(factor)
    return round(mantissa * 2**31), exponent


def _every_count(tensor: SourceTensor, quantization: Quantization) -> Array:
    """Each number that the tensor's type can store, less the zero point."""
    limits = np.iinfo(DTYPES[tensor.type_name])
    return np.arange(limits.min, limits.max + 1) - quantization.offset


def _in_256ths(counts: Array, scale: float) -> Array:
    """For a scale below 1. It rounds twice: the product to the nearest integer, and then its shift away from 0."""
    fraction, exponent = multiplier(scale)
    product = (counts * 256 * fraction + 2**30) >> 31
    return np.sign(product) * np.floor(np.abs(product) * 2.0**exponent + 0.5)  # type: ignore[no-any-return]


def _order(first: Array, second: Array) -> list[list[int]]:
    """Where each of the first lies among the second, which rise."""
    return [np.searchsorted(second, first, "left").tolist(), np.searchsorted(second, first, "right").tolist()]


def as_compared(b: Builder, operands: list[Value], tensors: list[SourceTensor]) -> list[Value]:
    """The 8-bit kernels compare multiples of 1/256. The operands are rounded so, if that changes any answer."""
    stated = [each for each in map(quantization_of, tensors) if each and each.axis is None and 0 < each.scale < 1]
    if len(stated) < 2 or any(tensor.type_name not in ("INT8", "UINT8") for tensor in tensors):
        return operands
    counts = list(map(_every_count, tensors, stated))
    possible = [
        np.unique(np.rint(x.data / steps.scale)).astype(np.int64) if x.is_constant else every
        for x, steps, every in zip(operands, stated, counts)
    ]
    real = [(each * steps.scale).astype(np.float32) for each, steps in zip(possible, stated)]
    if _order(*real) == _order(*(_in_256ths(each, steps.scale) for each, steps in zip(possible, stated))):
        return operands
    rounded = []
    for x, steps, every in zip(operands, stated, counts):
        places = b.cast(b.sub(functions.whole_steps(b, x, steps.scale), float(every[0])), I32)
        rounded.append(gathering.gather(b, b.constant(_in_256ths(every, steps.scale), F32), places, 0))
    return rounded


def slopes_as_read(b: Builder, slopes: Value, tensor: SourceTensor) -> Value:
    """PRELU's 16-bit kernel takes its slopes for int8, whatever their type: it reads the first half of their bytes."""
    if tensor.type_name != "INT16" or not (steps := quantization_of(tensor)):
        return slopes
    if not slopes.stored:
        raise UnsupportedModelError("LiteRT misreads 16-bit slopes; quantise them to int8")
    b.draft.note(
        "warning",
        f"{b.origin.location} has 16-bit slopes, whose bytes LiteRT misreads as int8, and so does the file; "
        "quantise the slopes to int8",
    )
    read = slopes.stored.data.ravel().view(np.int8)[: slopes.size]
    return b.dequantize(b.constant(read.reshape(slopes.shape), quantization=steps))


def stepwise_product(b: Builder, x: Value, axes: tuple[int, ...], given: float, wanted: float) -> Value:
    """REDUCE_PROD from one scale to another. Each step scales by a factor of 15 bits, and rounds to an integer."""
    axes = normalize_axes(axes, x.rank)
    others = [axis for axis in range(x.rank) if axis not in axes]
    terms = math.prod(x.shape[axis] for axis in axes)
    check_unrolled_steps(terms)
    fraction, exponent = multiplier(given / wanted ** (1 / terms))
    factor = math.ldexp(min((fraction + 2**15) >> 16, 2**15 - 1), exponent - 15)
    counts = b.reshape(b.transpose(functions.whole_steps(b, x, given), [*axes, *others]), (terms, -1))
    product, *rest = b.split(counts, 0, terms)
    for term in rest:
        product = b.floor(b.linear(b.mul(product, term), factor, 0.5))
    return b.linear(product, factor * wanted)
