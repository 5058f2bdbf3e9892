"""Folds per-channel scales and shifts into weights, and SpaceToBatch sandwiches into dilated convolutions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from armnnc import network as nn
from armnnc.network import Layer, Quantization, Trait, Value
from armnnc.network.decisions import leading_to_phases
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array
from armnnc.passes.affine_form import affine_form
from armnnc.passes.rewriter import Rewriter


def _has_constant_weights(value: Value) -> bool:
    return Trait.WEIGHTED in value.made_by_traits and all(operand.is_constant for operand in value.operands[1:])


class FuseIntoWeights(Rewriter):
    @cached_property
    def _exact(self) -> set[Layer]:
        return leading_to_phases(self.old.network)

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if isinstance(layer.descriptor, nn.BatchToSpaceNdDescriptor):
            return self._dilated(layer.descriptor, inputs[0]) or self.keep(layer, inputs)
        affine = None if layer in self._exact else affine_form(layer.outputs[0])
        if affine and self.uses[affine.x] == 1 and _has_constant_weights(product := self.operand(layer, affine.x)):
            factors = affine.per_channel(product.shape[-1])
            if factors and (fused := self._fused(product, *factors)):
                return fused
        return self.keep(layer, inputs)

    def _fused(self, result: Value, scale: Array, shift: Array) -> Value | None:
        x, weights, *bias = result.operands
        assert result.producer
        descriptor = result.producer.descriptor
        if (scale != 1).any():
            if self.uses[weights] > 1 or (scaled := self._scaled(weights, scale, descriptor.channel_axis)) is None:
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
