"""Turns float layers between Dequantize and Quantize into quantised layers, wherever the back ends have them.

Both parsers lower a quantised operator to that float form, so this is the one place that knows Arm NN's rules
for quantised layers. What stays in float is listed in the report.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import I32
from armnnc.network import ActivationFunction, DataType, Descriptor, Layer, Quantization, TensorInfo, Trait, Value
from armnnc.network.graph import infer_outputs
from armnnc.network.tensor import UNSCALED
from armnnc.passes.legalize.float_fallbacks import note_float_fallbacks
from armnnc.passes.matching import clamp_bounds, stored_form
from armnnc.passes.rewriter import Rewriter
from armnnc.reference.numbers import encode
from armnnc.target.fixed_scales import fixed_quantization

_SIGMOID = nn.ActivationDescriptor(ActivationFunction.Sigmoid)
_SIGMOID_IS_ZERO_BELOW = -6.3
_TANH = nn.ActivationDescriptor(ActivationFunction.TanH, 1, 1)
# With fewer channels, CpuAcc's depthwise kernel is slower than the way through float.
_MIN_DEPTHWISE_CHANNELS = 16


def _span(x: Value) -> tuple[float, float]:
    """The lowest and highest real value that a quantised tensor can hold."""
    limits = np.iinfo(x.data_type.dtype)
    steps = x.quantization or UNSCALED
    return (limits.min - steps.offset) * steps.scale, (limits.max - steps.offset) * steps.scale


def _gate_at_fixed_scale(gate: Value, other: Value, product: Value) -> Value:
    """A product reads a Sigmoid before its requantisation, if that changes it by no more than about a step."""
    if not (isinstance(gate.made_by, nn.QuantizeDescriptor) and gate.operands[0].made_by == _SIGMOID):
        return gate
    (fixed,) = gate.operands
    if fixed.data_type is not gate.data_type:
        return gate
    low, high = _span(other)
    # The gate's own range must clip nothing, and its steps must be about as fine.
    least, most = _span(gate)
    reached = (1 + np.tanh(np.array(_span(fixed.operands[0])) / 2)) / 2
    if reached[0] < least - 1 / 256 or reached[1] > most + 1 / 256 or most - least > 1 + 1 / 128:
        return gate
    if fixed.operands[0] is other:
        low = max(low, _SIGMOID_IS_ZERO_BELOW)
    return fixed if max(-low, high) / 256 <= 1.25 * (product.quantization or UNSCALED).scale else gate


class StayQuantized(Rewriter):
    def run(self) -> Draft:
        draft = super().run()
        note_float_fallbacks(self.old, draft)
        return draft

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        x = inputs[0]
        stored = stored_form(inputs[0])
        if isinstance(layer.descriptor, nn.QuantizeDescriptor) and x.producer:
            return self._quantized(x, layer.output) or self.keep(layer, inputs)
        if stored and stored.data_type.is_quantized and not stored.info.is_per_axis:
            if isinstance(layer.descriptor, nn.ArgMinMaxDescriptor):
                return self.b.emit(layer.descriptor, stored)
            if Trait.MOVES_DATA in layer.traits and not all(value.is_constant for value in inputs):
                model = Layer(layer.descriptor, [stored, *inputs[1:]], [stored.info.with_shape(layer.output.shape)])
                return self.b.dequantize(self.keep(model, model.inputs)[0])
        return self.keep(layer, inputs)

    def _quantized(self, x: Value, like: Value, *, in_concat: bool = False) -> Value | None:
        """`x` quantised as `like` is, computed without a float layer."""
        if stored := stored_form(x):
            if stored.info.with_shape(()) == like.info.with_shape(()):
                return stored
            return self._native(like, nn.QuantizeDescriptor(), stored)
        if x.producer is None or len(x.producer.outputs) > 1:
            return None
        with self.b.replacing(x.producer):
            return self._computed(x.producer, like, in_concat)

    def _computed(self, layer: Layer, like: Value, in_concat: bool) -> Value | None:
        if (
            (bounds := clamp_bounds(layer.output))
            and not stored_form(layer.inputs[0])
            and not clamp_bounds(layer.inputs[0])
        ):
            unclamped = self._quantized(layer.inputs[0], like, in_concat=in_concat)
            limits = np.iinfo(like.data_type.dtype)
            saturation_clamps = encode(like.info, np.array(bounds, np.float32)).tolist() == [limits.min, limits.max]
            if unclamped is None or saturation_clamps:
                return unclamped
            return self._native(like, layer.descriptor, unclamped)
        if isinstance(layer.descriptor, nn.ConcatDescriptor) and not in_concat:
            parts = [self._part(value, like) for value in layer.inputs]
            return self._native(like, layer.descriptor, *filter(None, parts)) if all(parts) else None
        if Trait.WEIGHTED in layer.traits:
            return self._weighted(layer, like)
        operands = [stored for value in layer.inputs if (stored := stored_form(value))]
        if len(operands) < len(layer.inputs) or any(v.info.is_per_axis for v in operands):
            return None
        return self._plain(layer, operands, like)

    def _part(self, value: Value, like: Value) -> Value | None:
        if value.is_constant:
            return self.b.like(like, nn.QuantizeDescriptor(), value)
        return self._quantized(value, like, in_concat=True)

    def _plain(self, layer: Layer, operands: list[Value], like: Value) -> Value | None:
        descriptor = layer.descriptor
        first, *_ = operands
        if isinstance(descriptor, nn.PadDescriptor):
            if descriptor.padding_mode is nn.PaddingMode.Constant:
                stored_value = encode(like.info, np.array(descriptor.pad_value, np.float32))
                descriptor = replace(descriptor, pad_value=float(stored_value))
            requantized = self._quantized(layer.inputs[0], like)
            return requantized and self._native(like, descriptor, requantized)
        # The accelerated forms of these copy stored elements, whatever the output states.
        if Trait.SELECTS in descriptor.traits:
            selected = self._native(first, descriptor, first)
            return selected and self._quantized(self.b.dequantize(selected), like)
        if isinstance(descriptor, nn.ActivationDescriptor) and descriptor in (_SIGMOID, _TANH):
            return self._native(like, descriptor, first) or self._at_fixed_scale(descriptor, first, like)
        if isinstance(descriptor, nn.ActivationDescriptor) and descriptor.function is ActivationFunction.Linear:
            return self._linear(descriptor, first, like)
        if descriptor == nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Mul):
            operands = [_gate_at_fixed_scale(one, other, like) for one, other in (operands, operands[::-1])]
        return None if isinstance(descriptor, nn.ReduceDescriptor) else self._native(like, descriptor, *operands)

    def _at_fixed_scale(self, function: nn.ActivationDescriptor, x: Value, like: Value) -> Value | None:
        """A table look-up and a requantisation take 3 instructions an element, and the way through float 15."""
        steps = fixed_quantization(function.function, x.data_type)
        # Rounding twice costs half a fixed step more, which must stay within one step of the result.
        if not (steps and like.quantization) or like.quantization.scale < steps.scale / 2:
            return None
        fixed = self._native(Value(x.info.with_type(x.data_type, steps)), function, x)
        return fixed and self._native(like, nn.QuantizeDescriptor(), fixed)

    def _linear(self, line: nn.ActivationDescriptor, x: Value, like: Value) -> Value | None:
        """No back end has a quantised Linear, as in HardSigmoid. A 1x1 depthwise convolution is one launch for four."""
        b = self.b
        channels = x.shape[-1] if x.rank == 4 else 0
        if channels < _MIN_DEPTHWISE_CHANNELS or x.data_type is not like.data_type or x.data_type.dtype.itemsize > 1:
            return None
        if not 1e-6 < abs(line.a) < 1e6:
            return None
        steps = Quantization.per_tensor(abs(line.a) / 127)
        slopes = b.constant(np.full((1, 1, 1, channels), 127 * np.sign(line.a)), DataType.QAsymmS8, steps)
        inputs = b.dequantize(x), b.dequantize(slopes), b.full([channels], line.b)
        depthwise = nn.DepthwiseConvolution2dDescriptor(bias_enabled=True, data_layout=nn.DataLayout.NHWC)
        return self._weighted(Layer(depthwise, inputs, [inputs[0].info]), like)

    def _weighted(self, layer: Layer, like: Value) -> Value | None:
        b = self.b
        descriptor = layer.descriptor
        x = stored_form(layer.inputs[0])
        weights = layer.inputs[1].stored
        if not (x and x.quantization and weights and weights.quantization and weights.data_type.is_quantized):
            return None
        if not (adapted := self._weights_for(x.data_type, weights)) or not adapted.quantization:
            return None
        scales = np.float32(x.quantization.scale) * np.array(adapted.quantization.scales, np.float32)
        operands = [adapted]
        for bias in layer.inputs[2:]:
            real = bias.data.astype(np.float64)
            if (stored := bias.stored) and stored.quantization:
                real = (stored.data.astype(np.float64) - stored.quantization.offset) * np.array(
                    stored.quantization.scales
                )
            with np.errstate(all="ignore"):
                counts = np.rint(real / scales)
            if not (np.abs(counts) < 2**31).all():
                return None
            steps = Quantization.per_axis(scales, 0) if adapted.info.is_per_axis else Quantization.per_tensor(scales[0])
            operands.append(b.constant(counts, I32, steps))
        if isinstance(descriptor, nn.FullyConnectedDescriptor) and adapted.info.is_per_axis:
            # FullyConnected aborts on per-axis weights; a 1x1 convolution takes them.
            pointwise = nn.Convolution2dDescriptor(bias_enabled=descriptor.bias_enabled, data_layout=nn.DataLayout.NHWC)
            kernel = TensorInfo((adapted.shape[0], 1, 1, adapted.shape[1]), adapted.data_type, adapted.quantization)
            operands[0] = b.recast(adapted, kernel)
            result = self._native(like, pointwise, b.reshape(x, (1, 1, *x.shape)), *operands)
            return result and b.reshape(result, layer.output.shape)
        return self._native(like, descriptor, x, *operands)

    def _weights_for(self, data_type: DataType, weights: Value) -> Value | None:
        """The same real weights, in the type that goes with an input of `data_type`."""
        steps = weights.quantization
        assert steps
        if steps.axis is not None and len(set(steps.scales)) > 1:
            symmetric = weights.info.with_type(DataType.QSymmS8, steps)
            return self.b.recast(weights, symmetric) if weights.data.dtype == np.int8 else None
        if weights.data_type is data_type and steps.axis is None:
            return weights
        given, wanted = np.iinfo(weights.data_type.dtype), np.iinfo(data_type.dtype)
        if given.bits > wanted.bits:
            return None
        shift = wanted.min - given.min if given.bits == wanted.bits else -steps.offset
        info = weights.info.with_type(data_type, Quantization.per_tensor(steps.scales[0], steps.offset + shift))
        return self.b.recast(weights, info, shift)

    def _native(self, like: Value, descriptor: Descriptor, *inputs: Value) -> Value | None:
        """The layer with its output quantised as `like` is, if the back ends take that."""
        info = infer_outputs(descriptor, inputs)[0].with_type(like.data_type, like.quantization)
        # The accelerated 16-bit kernels ignore zero points and do not broadcast, so these layers stay in float.
        if any(each.data_type is DataType.QSymmS16 for each in (like, *inputs)):
            return None
        # Ranks are mended later.
        if not self.b.target.accepts(Layer(descriptor, inputs, [info]), at_any_rank=True):
            return None
        return self.b.emit_stated(descriptor, inputs, [info])[0]
