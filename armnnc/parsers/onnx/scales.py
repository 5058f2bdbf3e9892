"""Between stored integers and real values, by the scales and zero points that ONNX passes as inputs."""

import numpy as np

from armnnc.builder import Builder, block_scales
from armnnc.builder.emitter import F32, I32
from armnnc.errors import UnsupportedModelError
from armnnc.network import DataType, Quantization, Value
from armnnc.network.shapes import normalize_axis, require, with_size
from armnnc.parsers.onnx.reader import DATA_TYPES, carrier_type, type_name
from armnnc.parsers.operands import size_along

_RANGES = {
    "uint8": (0, 255),
    "int8": (-128, 127),
    "uint16": (0, 65535),
    "int16": (-32768, 32767),
    "uint4": (0, 15),
    "int4": (-8, 7),
}
TYPE_CODES = {data_type: code for code, data_type in DATA_TYPES.items()}


def _quantization(x: Value, scale: Value, zero: Value | None, axis: int) -> Quantization | None:
    """The parameters as Arm NN can state them, if it can."""
    if not (scale.is_constant and scale.rank <= 1 and (zero is None or zero.is_constant)):
        return None
    require(scale.size and (zero is None or zero.size), "its scale or zero point is empty")
    zeros = zero.data.ravel() if zero else np.zeros(1)
    if not (
        np.isfinite(scale.data).all()
        and np.isfinite(zeros).all()
        and scale.data.min() > 0
        and (zeros == zeros[0]).all()
    ):
        return None
    if scale.size == 1:
        return Quantization.per_tensor(scale.data.item(), zeros[0])
    if not x.is_constant or scale.size != size_along(x, axis):
        return None
    return Quantization(Quantization.per_axis(scale.data, 0).scales, int(zeros[0]), normalize_axis(axis, x.rank))


def spread(b: Builder, parameter: Value, x: Value, axis: int, block_size: int) -> Value:
    """A scale or zero point as a float that broadcasts against `x`."""
    parameter = b.cast(parameter, F32)
    if parameter.size == 1:
        return b.reshape(parameter, ())
    if block_size:
        return b.take(parameter, np.arange(size_along(x, axis)) // block_size, axis)
    return (
        b.reshape(parameter, with_size((1,) * x.rank, normalize_axis(axis, x.rank), -1))
        if parameter.rank == 1
        else parameter
    )


def _constant_blocks(
    b: Builder, x: Value, scale: Value, zero: Value | None, axis: int, block_size: int
) -> block_scales.Blocks | None:
    """If all three are constant, and the parameters are one for each block or index along the axis."""
    if scale.size == 1 or not all(each.is_constant for each in (x, scale, zero) if each):
        return None
    ones = (1,) * x.rank
    axis = normalize_axis(axis, x.rank)
    count = -(-x.shape[axis] // max(block_size, 1))
    shape = with_size(x.shape if block_size else ones, axis, count)
    if any(each.shape != (shape if block_size else (count,)) for each in (scale, zero) if each):
        return None
    zeros = b.reshape(zero, shape) if zero else b.full(ones, 0)
    return block_scales.Blocks(x, b.reshape(scale, shape), zeros, with_size(ones, axis, max(block_size, 1)))


def real_values(b: Builder, x: Value, scale: Value, zero: Value | None, axis: int = 1, block_size: int = 0) -> Value:
    storable = x.data_type.is_quantized or (x.data_type is I32 and x.is_constant)
    quantization = _quantization(x, scale, zero, axis) if storable and not block_size else None
    if quantization and quantization.axis is not None and quantization.offset:
        # Arm NN has no offset beside per-axis scales; uint8 round 128 is the same as symmetric int8.
        centred = x.data.astype(np.int64) - quantization.offset
        fits = centred.min() >= -128 and centred.max() <= 127
        x, zero, quantization = (
            (b.constant(centred, DataType.QAsymmS8), None, Quantization(quantization.scales, 0, quantization.axis))
            if fits
            else (x, zero, None)
        )
    if quantization:
        return b.dequantize(b.restate(x, quantization))
    if blocks := _constant_blocks(b, x, scale, zero, axis, block_size):
        return block_scales.real_constant(b, blocks)
    counted = b.sub(b.cast(x, F32), spread(b, zero, x, axis, block_size)) if zero else b.cast(x, F32)
    return b.mul(counted, spread(b, scale, x, axis, block_size))


def stored_values(
    b: Builder, x: Value, scale: Value, zero: Value | None, code: int, axis: int = 1, block_size: int = 0
) -> Value:
    if (limits := _RANGES.get(type_name(code))) is None:
        raise UnsupportedModelError(f"Arm NN cannot quantise to {type_name(code)}")
    x, data_type = b.cast(x, F32), carrier_type(code)
    quantization = _quantization(x, scale, zero, axis) if code in DATA_TYPES and not block_size else None
    if quantization and not x.is_constant:
        return b.quantize(x, data_type, quantization)
    counted = b.round(b.div(x, spread(b, scale, x, axis, block_size)))
    return b.cast(
        b.clamp(b.add(counted, spread(b, zero, x, axis, block_size)) if zero else counted, *limits), data_type
    )


def stored_like(b: Builder, x: Value, scale: Value, zero: Value | None, otherwise: Value) -> Value:
    return stored_values(b, x, scale, zero, TYPE_CODES[(zero or otherwise).data_type])
