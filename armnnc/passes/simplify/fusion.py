"""Folds per-channel scales and shifts into weights, and SpaceToBatch sandwiches into dilated convolutions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import BinaryOperation, Layer, Quantization, Trait, Value
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array
from armnnc.passes.rewriter import Rewriter


def scale_and_shift(layer: Layer, inputs: list[Value], position: int) -> tuple[Array, Array] | None:
    """If the layer computes x * scale + shift on that input, with finite constants for each channel."""
    if not layer.output.rank:
        return None
    descriptor, channels = layer.descriptor, layer.output.shape[-1]
    one, zero = np.ones(channels, np.float32), np.zeros(channels, np.float32)
    if isinstance(descriptor, nn.ActivationDescriptor) and descriptor.function is nn.ActivationFunction.Linear:
        return one * descriptor.a, zero + descriptor.b
    if not isinstance(descriptor, nn.ElementwiseBinaryDescriptor):
        return None
    other = inputs[1 - position]
    if not other.is_constant or other.size != other.shape[-1] or inputs[position].shape != layer.output.shape:
        return None
    with np.errstate(all="ignore"):
        values = other.data.ravel() * one
        found: dict[BinaryOperation, tuple[Array, Array]] = {
            BinaryOperation.Add: (one, values),
            BinaryOperation.Mul: (values, zero),
        }
        if position == 0:
            found |= {BinaryOperation.Sub: (one, -values), BinaryOperation.Div: (1 / values, zero)}
    pair = found.get(descriptor.operation)
    return pair if pair and np.isfinite(pair).all() else None


class FuseIntoWeights(Rewriter):
    def __init__(self, old: Draft) -> None:
        super().__init__(old)
        self._uses = old.network.uses()

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if isinstance(layer.descriptor, nn.BatchToSpaceNdDescriptor):
            return self._dilated(layer.descriptor, inputs[0]) or self.keep(layer, inputs)
        for position, value in enumerate(inputs[:2]):
            weighted = Trait.WEIGHTED in value.made_by_traits and value.data_type is F32
            if weighted and self._uses[layer.inputs[position]] == 1 and len(layer.outputs) == 1:
                affine = all(operand.is_constant for operand in value.operands[1:]) and scale_and_shift(
                    layer, inputs, position
                )
                if affine and (fused := self._fused(value, *affine)):
                    return fused
        return self.keep(layer, inputs)

    def _fused(self, result: Value, scale: Array, shift: Array) -> Value | None:
        x, weights, *bias = result.operands
        assert result.producer
        descriptor = result.producer.descriptor
        if (scale != 1).any():
            if self._uses[weights] > 1 or (scaled := self._scaled(weights, scale, descriptor.channel_axis)) is None:
                return None
            weights = scaled
        shift = shift + bias[0].data * scale if bias else shift
        with self.b.replacing(result.producer):
            return self.b.emit(replace(descriptor, bias_enabled=True), x, weights, self.b.constant(shift))

    def _scaled(self, weights: Value, scale: Array, axis: int) -> Value | None:
        factors = scale.reshape(with_size((1,) * weights.rank, axis, -1))
        if (stored := weights.stored) is None or (steps := stored.quantization) is None:
            return self.b.derived(weights.info, lambda: weights.data * factors, weights)
        # Quantised weights take the scale into their own scales, and its sign into their values.
        if steps.offset or steps.axis not in (None, axis) or stored.data_type.dtype != np.int8:
            return None
        if not scale.all() or (scale.min() < 0 and stored.data.min() == -128):
            return None
        info = stored.info.with_type(stored.data_type, Quantization.per_axis(np.abs(scale) * steps.scales, axis))
        return self.b.dequantize(self.b.derived(info, lambda: stored.data * np.sign(factors), stored))

    def _dilated(self, gather: nn.BatchToSpaceNdDescriptor, result: Value) -> Value | None:
        after: list[Layer] = []
        while result.producer and Trait.UNARY in result.made_by_traits:
            after.append(result.producer)
            result = result.operands[0]
        if not isinstance(conv := result.made_by, nn.Convolution2dDescriptor):
            return None
        x, *parameters = result.operands
        was_quantized = isinstance(x.made_by, nn.DequantizeDescriptor)
        x = x.operands[0] if was_quantized else x
        if (
            not isinstance(scatter := x.made_by, nn.SpaceToBatchNdDescriptor)
            or scatter.block_shape != gather.block_shape
        ):
            return None
        (top, bottom), (left, right) = pads = np.subtract(scatter.pad_list, gather.crops)
        if pads.min() < 0 or max(*conv.strides, *conv.dilations) > 1 or any(map(any, conv.pads)):
            return None
        rows, columns = gather.block_shape
        dilated = replace(conv, pad_top=top, pad_bottom=bottom, pad_left=left, pad_right=right)
        source = self.b.dequantize(x.operands[0]) if was_quantized else x.operands[0]
        result = self.b.emit(replace(dilated, dilation_y=rows, dilation_x=columns), source, *parameters)
        for layer in reversed(after):
            result = self.b.like(layer.output, layer.descriptor, result)
        return result
