"""Other ways to compute a quantised layer."""

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.emitter import F32, I32
from armnnc.network import DataType, Layer, Quantization, Value
from armnnc.network.tensor import UNSCALED, Array
from armnnc.target.accumulators import INT32_MAX, largest_count, reach, weight_rows


def for_uint8(int8: Quantization | None) -> Quantization:
    """The same range of real values."""
    signed = int8 or UNSCALED
    return Quantization.per_tensor(signed.scale, signed.offset + 128)


def in_uint8(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    shifted = [b.quantize(x, DataType.QAsymmU8, for_uint8(x.quantization)) for x in inputs]
    steps = for_uint8(layer.output.quantization)
    result = b.emit(layer.descriptor, *shifted, data_type=DataType.QAsymmU8, quantization=steps)
    return b.like(layer.output, nn.QuantizeDescriptor(), result)


def concat_of_requantized(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    output = layer.output
    parts = [x if x.quantization == output.quantization else b.like(output, nn.QuantizeDescriptor(), x) for x in inputs]
    return b.like(output, layer.descriptor, *parts)


def quantized_by_table(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """No accelerated layer computes a 16-bit tensor from another type, but Gather copies from one."""
    output = layer.output
    limits = np.iinfo(np.int16)
    wanted = output.quantization or UNSCALED
    # The Cast truncates, so half a step is added first.
    places = b.linear(b.cast(b.dequantize(inputs[0]), F32), 1 / wanted.scale, wanted.offset + 0.5 - limits.min)
    indices = b.reshape(b.cast(b.clamp(places, 0, limits.max - limits.min), I32), [-1])
    every_number = np.arange(limits.min, limits.max + 1)
    table = b.remember(wanted, lambda: b.constant(every_number, DataType.QSymmS16, output.quantization))
    return b.reshape(b.like(output, nn.GatherDescriptor(0), table, indices), output.shape)


def dequantized_beside_zero(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """The distance from a stored 0 is the same whether or not a back end minds the zero point."""
    (x,) = inputs
    given = inputs[0].quantization or UNSCALED
    real = b.dequantize(b.emit(nn.PadDescriptor(((0, 1),), 0), b.reshape(x, [-1])))
    distances = b.sub(b.slice(real, 0, 0, -1), b.slice(real, 0, -1))
    return b.reshape(b.add(distances, -given.offset * given.scale), x.shape)


def within_int32(b: Builder, layer: Layer, inputs: list[Value]) -> Value:
    """With sums that fit if that changes no result by more than half a step, and otherwise in float."""
    if len(inputs) == 3 and (parameters := _rescaled(b, layer)):
        return b.append(layer.descriptor, [inputs[0], *parameters], [layer.output.info])[0]
    b.draft.note(
        "warning",
        f"{layer.origin.location} is computed in float: its bias and weights can overflow an int32 sum, "
        "in which case the source's own integer kernel wraps round",
    )
    real = b.emit(layer.descriptor, *map(b.dequantize, inputs))
    return b.like(layer.output, nn.QuantizeDescriptor(), real)


def _rescaled(b: Builder, layer: Layer) -> tuple[Value, Value] | None:
    """Cuts a bias back to where it still saturates the output, then halves the channels that need it."""
    (x, weights, bias), output = layer.inputs, layer.output
    if not (weights.quantization and bias.quantization and output.quantization):
        return None
    rows = weight_rows(layer)
    steps_per_count = np.array(bias.quantization.scales) / output.quantization.scale
    saturating = reach(rows, x) + np.ceil((largest_count(output) + 1) / steps_per_count)
    counts = bias.data.clip(-saturating, saturating)
    too_large = np.abs(counts) + reach(rows, x) > INT32_MAX
    divisors: Array = 1 + (too_large if weights.info.is_per_axis else too_large.any(keepdims=True))
    halved = np.rint(rows / divisors[:, None]).astype(np.int16)
    counts = np.rint(counts / divisors)
    error = (reach(rows - halved * divisors[:, None], x) + 1) * steps_per_count
    if (error[np.broadcast_to(divisors, error.shape) > 1] > 0.5).any() or (
        np.abs(counts) + reach(halved, x)
    ).max() > INT32_MAX:
        return None

    def coarser(given: Quantization) -> Quantization:
        return Quantization(tuple((np.array(given.scales) * divisors).tolist()), given.offset, given.axis)

    axis = layer.descriptor.channel_axis
    stored = (
        np.moveaxis(halved.reshape(np.moveaxis(weights.data, axis, 0).shape), 0, axis) + weights.quantization.offset
    )
    return (
        b.constant(stored, weights.data_type, coarser(weights.quantization)),
        b.constant(counts, I32, coarser(bias.quantization)),
    )
