"""Writes a plan as the parsers write a quantised source: as float layers between Dequantize and Quantize."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import Binding, ConstTensor, DataType, Layer, Quantization, Trait, Value
from armnnc.network.record import Equalized, Int8Record
from armnnc.network.tensor import Array
from armnnc.passes.rewriter import Rewriter
from armnnc.passes.workarounds.quantized import for_uint8
from armnnc.quantizer.placement import INT8
from armnnc.quantizer.plan import GATE_STEPS, Plan, rounded_operands
from armnnc.quantizer.weights import Weights, rounded_constant


def _is_per_channel(exponents: Array) -> bool:
    return not exponents.ndim or exponents.size == int(exponents.shape[-1])


class InsertQuantization(Rewriter):
    """A tensor with factors is made with them where that costs nothing. A reader that wants it otherwise gets a Mul."""

    def __init__(self, old: Draft, plan: Plan, bindings: Mapping[Value, Quantization]) -> None:
        """`bindings` has the scales of the inputs and outputs that are to be int8."""
        super().__init__(old)
        self._plan, self._layers, self._bindings = plan, plan.placement.layers, bindings
        self._scaled_inputs = plan.calibration.equalization.scaled_inputs
        # The old values whose new ones have their factors.
        self._scaled: set[Value] = set()

    def run(self) -> Draft:
        draft = super().run()
        draft.network.record = draft.network.record.but(int8=Int8Record(equalized=self._equalized(draft)))
        return draft

    def _equalized(self, draft: Draft) -> Equalized:
        """The scaled source tensors, as Int8Record has them. Takes the marks off those that it cannot describe."""
        marks, scalings = self.old.marks, self._plan.scalings
        unscaled = {key for value in marks if value not in self._scaled for key in marks[value]}
        found: Equalized = {}
        for value in (value for value in marks if value in self._scaled):
            exponents = self._plan.calibration.equalization.exponents[scalings[value]][value]
            for key, view in marks[value].items():
                if _is_per_channel(exponents) and key not in unscaled:
                    found.setdefault(key, (list(view.shape), list(view.order), exponents.ravel().tolist()))
        for value in self._scaled:
            for key in marks.get(value, {}).keys() - found.keys():
                holder: Value | None = self.new[value]
                # Pruning has carried the mark up through the layers that only rearrange.
                while holder and draft.marks.get(holder, {}).pop(key, None) is not None:
                    holder = next(iter(holder.operands), None)
        return found

    def input(self, binding: Binding) -> Value:
        if (steps := self._bindings.get(binding.value)) is None:
            return super().input(binding)
        return self.b.draft.network.add_input(binding.name, binding.info.with_type(INT8, steps), binding.id)

    def _takes_factors(self, layer: Layer | None, value: Value) -> bool:
        if layer is None or value not in self._plan.scalings or layer in self._plan.row_scaled:
            return False
        inputs = self._scaled_inputs.get(layer, ())
        return value in inputs and (layer in self._layers or not self._scaled.isdisjoint(inputs))

    def operand(self, layer: Layer | None, value: Value) -> Value:
        new, factors = self.new.get(value, value), self._plan.factors(value)
        real = new if value.quantization else self.b.dequantize(new)
        is_gate = layer in self._plan.gates
        if factors is not None and not is_gate and self._takes_factors(layer, value) != (value in self._scaled):
            real = self.b.mul(real, 1 / factors if value in self._scaled else factors)
        steps = self._plan.scales.get(value) if layer in self._layers else None
        if is_gate and factors is not None and value not in self._scaled:
            return self._rounded(real, GATE_STEPS)
        if steps and (steps != new.quantization or not isinstance(real.made_by, nn.DequantizeDescriptor)):
            real = self._rounded(real, steps)
        return self._gate_input(real, factors) if is_gate and factors is not None else real

    def _gate_input(self, scaled: Value, factors: Array) -> Value:
        undoing = self._real(rounded_constant(np.float32(1) / factors, high=1))
        with self.b.precision(float16=False):
            return self._rounded(self.b.mul(scaled, undoing), GATE_STEPS)

    def output(self, binding: Binding) -> Value:
        steps, new = self._bindings.get(binding.value), self.new.get(binding.value)
        if steps is None:
            return super().output(binding)
        return new if new and new.quantization == steps else self.b.quantize(super().output(binding), INT8, steps)

    def _rounded(self, real: Value, steps: Quantization | None, data_type: DataType = INT8) -> Value:
        assert steps
        return self.b.dequantize(self.b.quantize(real, data_type, steps))

    def _real(self, tensor: ConstTensor) -> Value:
        return self.b.dequantize(self.b.constant(tensor.data, tensor.info.data_type, tensor.info.quantization))

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if form := self._plan.row_scaled.get(layer):
            with self.b.precision(float16=False):
                return form.build(self.b, inputs)
        takes_factors = any(self._takes_factors(layer, value) for value in layer.inputs)
        makes_factors = takes_factors or Trait.WEIGHTED in layer.traits or layer in self._layers
        if layer in self._scaled_inputs and layer.output in self._plan.scalings and makes_factors:
            self._scaled.add(layer.output)
        if layer in self._layers:
            with self.b.precision(float16=False):
                result = self._in_8_bits(layer, inputs)
                steps = self._plan.scales.get(layer.output)
                return self.b.quantize(result, INT8, steps) if steps else result
        if Trait.WEIGHTED in layer.traits and (takes_factors or layer.output in self._scaled):
            incoming = self._plan.factors(layer.inputs[0]) if takes_factors else None
            weights, bias = Weights.of(layer).between(layer, incoming, self._plan.factors(layer.output))
            return self._weighted(layer, inputs[0], self.b.constant(weights), bias)
        return self.keep(layer, inputs)

    def _weighted(self, layer: Layer, x: Value, weights: Value, bias: Array) -> Value:
        descriptor: Any = layer.descriptor
        return self.b.emit(replace(descriptor, bias_enabled=True), x, weights, self.b.constant(bias))

    def _in_8_bits(self, layer: Layer, inputs: list[Value]) -> Value:
        if Trait.WEIGHTED in layer.traits:
            weights, bias, _ = self._plan.weights(layer)
            return self._weighted(layer, inputs[0], self._real(weights), bias)
        if isinstance(layer.descriptor, nn.PreluDescriptor) and layer.output in self._plan.scales:
            return self._prelu(layer, inputs)
        rounded = rounded_operands(layer)
        inputs = [self._real(rounded[old]) if old in rounded else new for old, new in zip(layer.inputs, inputs)]
        return self.keep(layer, inputs)[0]

    def _prelu(self, layer: Layer, inputs: list[Value]) -> Value:
        """In uint8, because CpuAcc rounds an int8 PReLU towards the stored 0, and those errors add up."""
        scales = self._plan.scales | {old: new.info.quantization for old, new in rounded_operands(layer).items()}

        def unsigned(old: Value, real: Value) -> Value:
            return self._rounded(real, for_uint8(scales[old]), DataType.QAsymmU8)

        (result,) = self.keep(layer, [unsigned(old, new) for old, new in zip(layer.inputs, inputs)])
        return unsigned(layer.output, result)
