"""Drops ONNX's quantisation at run time from products that are computed in float anyway.

The source has (q - zero) @ weights * (scale * the weights' scale), where q = round(x / scale + zero). That is
x @ weights * the weights' scale, but for the rounding.
"""

from collections.abc import Sequence

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32, I32
from armnnc.network import BinaryOperation, Layer, Trait, Value
from armnnc.passes.matching import before_reshape, operand_pairs
from armnnc.passes.rewriter import Rewriter

_MAX_DEPTH = 10


def _before_cast(value: Value, data_type: nn.DataType) -> Value | None:
    return value.operands[0] if isinstance(value.made_by, nn.CastDescriptor) and value.data_type is data_type else None


def _origin_of_number(value: Value) -> Value:
    """Looks through the casts and reshapes that a scale or a zero point undergoes."""
    while value.size == 1 and isinstance(value.made_by, nn.CastDescriptor | nn.ReshapeDescriptor):
        value = value.operands[0]
    return value


def _quantized_at_run_time(stored: Value) -> tuple[Value, Value, Value] | None:
    """The real values, the scale and the zero point behind a result of DynamicQuantizeLinear."""
    if isinstance(stored.made_by, nn.QuantizeDescriptor) and stored.quantization is None:
        for steps, zero in operand_pairs(stored.operands[0], BinaryOperation.Add):
            for x, scale in operand_pairs(steps, BinaryOperation.Div):
                if scale.size == zero.size == 1 and scale.producer and zero.producer:
                    return x, _origin_of_number(scale), _origin_of_number(zero)
    return None


def has_dynamic_quantization(draft: Draft) -> bool:
    return any(_quantized_at_run_time(layer.outputs[0]) for layer in draft.network.layers)


def _factors(value: Value, depth: int = 2) -> list[Value]:
    """Of a product of scales. The constant ones keep the shapes in which they broadcast."""
    inner = before_reshape(value)
    if depth and (value.size == 1 or inner.shape[-1:] == value.shape[-1:] == (value.size,)):
        value = inner
    if depth and any(operand_pairs(value, BinaryOperation.Mul)):
        return [factor for operand in value.operands for factor in _factors(operand, depth - 1)]
    return [value if value.is_constant else _origin_of_number(value)]


def _is_linear(layer: Layer) -> bool:
    """In each input that is not constant; a Concat in all of them together."""
    if Trait.WEIGHTED in layer.traits:
        return len(layer.inputs) == 2
    if isinstance(layer.descriptor, nn.PadDescriptor):
        return layer.descriptor.pad_value == 0
    if isinstance(layer.descriptor, nn.ConcatDescriptor):
        return not any(value.is_constant for value in layer.inputs)
    return bool(layer.traits & (Trait.PLACES | Trait.MULTIPLIES))


class DropDynamicQuantization(Rewriter):
    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        for counts, scales in operand_pairs(layer.outputs[0], BinaryOperation.Mul):
            whole = _before_cast(before_reshape(counts), F32)
            product = whole and _before_cast(whole, I32)
            if not (product and (found := self._unquantized(product, _MAX_DEPTH))):
                continue
            factors = _factors(scales)
            variable = [factor for factor in factors if not factor.is_constant]
            if sorted(map(id, variable)) == sorted(map(id, found[1])):
                result = self.b.reshape(found[0], counts.shape)
                for factor in factors:
                    if factor.is_constant:
                        result = self.b.mul(result, factor)
                return self.b.broadcast_to(result, layer.output.shape)
        return self.keep(layer, inputs)

    def _unquantized(self, value: Value, depth: int) -> tuple[Value, list[Value]] | None:
        """The value computed from real inputs, and the scales by which that is larger."""
        if value.is_constant:
            return value, []
        for steps, zero in operand_pairs(value, BinaryOperation.Sub):
            stored = _before_cast(steps, F32)
            if not (stored and (parts := _quantized_at_run_time(stored))):
                return None
            x, scale, own_zero = parts
            return (self.new[x], [scale]) if own_zero is _origin_of_number(zero) else None
        layer = value.producer
        if not (depth and layer and _is_linear(layer)):
            return None
        operands = [found for operand in layer.inputs if (found := self._unquantized(operand, depth - 1))]
        if len(operands) < len(layer.inputs):
            return None
        scales = [scale for _, each in operands for scale in each]
        if isinstance(layer.descriptor, nn.ConcatDescriptor):
            scales = operands[0][1]
            if any(each != scales for _, each in operands):
                return None
        with self.b.replacing(layer):
            return self.keep(layer, [operand for operand, _ in operands])[0], scales
