"""Writes a plan as the parsers write a quantised source: as float layers between Dequantize and Quantize."""

from collections.abc import Mapping, Sequence

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import Binding, ConstTensor, DataType, Layer, Quantization, Trait, Value
from armnnc.passes.rewriter import Rewriter
from armnnc.passes.workarounds.quantized import for_uint8
from armnnc.quantizer.placement import INT8
from armnnc.quantizer.scheme import Plan


class InsertQuantization(Rewriter):
    """`bindings` has the scales of the inputs and outputs that are to be int8."""

    def __init__(self, plan: Plan, bindings: Mapping[Value, Quantization], draft: Draft | None = None) -> None:
        super().__init__(draft or plan.placement.draft)
        self._plan, self._layers, self._bindings = plan, plan.placement.layers, bindings

    def run(self) -> Draft:
        draft = super().run()
        draft.notes = dict(draft.notes)  # several plans may be tried on one draft
        return draft

    def input(self, binding: Binding) -> Value:
        steps = self._bindings.get(binding.value)
        return (
            super().input(binding)
            if steps is None
            else self.b.draft.network.add_input(binding.name, binding.info.with_type(INT8, steps), binding.id)
        )

    def operand(self, layer: Layer | None, value: Value) -> Value:
        new = self.new.get(value, value)
        real = new if value.quantization else self.b.dequantize(new)
        steps = self._plan.scales.get(value) if layer in self._layers else None
        return real if steps in (None, new.quantization) else self.b.dequantize(self._stored(real, steps))

    def output(self, binding: Binding) -> Value:
        steps, new = self._bindings.get(binding.value), self.new.get(binding.value)
        if steps is None:
            return super().output(binding)
        return new if new and new.quantization == steps else self._stored(super().output(binding), steps)

    def _stored(self, real: Value, steps: Quantization | None) -> Value:
        assert steps
        return self.b.quantize(real, INT8, steps)

    def _real(self, tensor: ConstTensor) -> Value:
        return self.b.dequantize(self.b.constant(tensor.data, tensor.info.data_type, tensor.info.quantization))

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if layer not in self._layers:
            return self.keep(layer, inputs)
        if Trait.WEIGHTED in layer.traits:
            weights, bias, _ = self._plan.weights(layer)
            inputs = [inputs[0], self._real(weights), self.b.constant(bias)]
        elif isinstance(layer.descriptor, nn.PreluDescriptor) and layer.output in self._plan.scales:
            return self._prelu(layer, inputs)
        else:
            rounded = self._plan.operands(layer)
            inputs = [self._real(rounded[old]) if old in rounded else new for old, new in zip(layer.inputs, inputs)]
        with self.b.precision(float16=False):
            (result,) = self.keep(layer, inputs)
            steps = self._plan.scales.get(layer.output)
            return self._stored(result, steps) if steps else result

    def _prelu(self, layer: Layer, inputs: list[Value]) -> Value:
        """In uint8, because CpuAcc rounds an int8 PReLU towards the stored 0, and those errors add up."""

        def unsigned(real: Value, steps: Quantization | None) -> Value:
            return self.b.dequantize(self.b.quantize(real, DataType.QAsymmU8, for_uint8(steps)))

        scales = self._plan.scales | {old: new.info.quantization for old, new in self._plan.operands(layer).items()}
        with self.b.precision(float16=False):
            (result,) = self.keep(layer, [unsigned(new, scales[old]) for old, new in zip(layer.inputs, inputs)])
            return self._stored(unsigned(result, scales[layer.output]), scales[layer.output])
