"""Brings Signed64, Boolean and plain integers within what every back end takes.

Signed64 becomes Signed32. A Boolean is carried as a float 0 or 1, and is a true Boolean only at the bindings.
An integer layer that some back end lacks is computed in float, where the pass for integers has found that exact.
"""

from collections.abc import Sequence

import numpy as np

from armnnc import network as nn
from armnnc.builder import reductions
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import BOOL, F16, F32, I32, I64
from armnnc.errors import Blocker, UnsupportedModelError
from armnnc.network import BinaryOperation, Binding, ComparisonOperation, DataType, Layer, Trait, Value
from armnnc.passes.rewriter import Rewriter

_CARRIERS = {I64: I32, BOOL: F32}


def has_plain_integers(draft: Draft) -> bool:
    network = draft.network
    values = [binding.value for binding in network.inputs + network.outputs]
    values += [value for layer in network.layers for value in (layer.inputs[0], *layer.outputs)]
    return any(value.data_type is not F32 and not value.quantization for value in values)


class LegalTypes(Rewriter):
    """With `keep_wide_arg`, an ArgMax straight into an output stays Signed64, the one place where Arm NN has it."""

    def __init__(self, old: Draft, keep_wide_arg: bool) -> None:
        super().__init__(old)
        self._keep_wide_arg = keep_wide_arg and old.target.has_signed64
        self._booleans: dict[Value, Value] = {}
        self._constants: dict[Value, Value] = {}

    def input(self, binding: Binding) -> Value:
        b = self.b
        info = binding.info
        if info.data_type is I64:
            b.draft.note("note", f"input {binding.name!r} is int64 in the source and int32 in the file")
            info = info.with_type(I32)
        value = b.draft.network.add_input(binding.name, info, binding.id)
        if info.data_type is not BOOL:
            return value
        self._booleans[binding.value] = value
        return self._as_number(value)

    def operand(self, layer: Layer | None, value: Value) -> Value:
        if not value.is_constant or value.quantization:
            return super().operand(layer, value)
        if value.data_type.is_wide_integer:
            self._check_range(layer, value)
        if value.data_type in _CARRIERS and value not in self._constants:
            narrow = value.data.clip(-(2**31), 2**31 - 1) if value.data_type is I64 else value.data
            self._constants[value] = self.b.constant(narrow, _CARRIERS[value.data_type])
        return self._constants.get(value, value)

    def _check_range(self, layer: Layer | None, value: Value) -> None:
        if layer and Trait.COMPARES in layer.traits:
            return  # saturating the constant changes no order
        if (worst := max(int(value.data.max(initial=0)), -int(value.data.min(initial=0)) - 1)) >= 2**31:
            reason = f"an integer constant reaches {worst:,}, and Arm NN's widest integer is int32"
            raise UnsupportedModelError([Blocker(layer.origin.location if layer else "", reason)])

    def output(self, binding: Binding) -> Value:
        b = self.b
        old = binding.value
        value = super().output(binding)
        if old.data_type is I64:
            arg = value.made_by
            if self._keep_wide_arg and isinstance(arg, nn.ArgMinMaxDescriptor) and 1 <= value.operands[0].rank <= 4:
                wide = b.emit(nn.ArgMinMaxDescriptor(arg.function, arg.axis, I64), *value.operands)
                self.new[old] = wide if self.old.network.uses()[old] == 1 else value
                return wide
            b.draft.note("note", f"output {binding.name!r} is int64 in the source and int32 in the file")
        if old.data_type is not BOOL:
            return value
        truth = self._booleans.get(old)
        if truth and not truth.producer:
            return truth
        if truth is None:
            operands = b.aligned(value, 0.5)
            truth = b.append(nn.ComparisonDescriptor(ComparisonOperation.Greater), operands, [old.info])[0]
        return b.logical_not(b.logical_not(truth))  # the accelerated Comparison writes 255 for true

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        b = self.b
        descriptor = layer.descriptor
        x = inputs[0]
        output = layer.outputs[0]
        wanted = _CARRIERS.get(output.data_type, output.data_type)
        match descriptor:
            case nn.CastDescriptor():
                return self._converted(x, wanted)
            case nn.ComparisonDescriptor():
                if not b.target.has(nn.CastDescriptor):
                    return self._compared_without_cast(
                        layer, descriptor.operation, *(self._converted(value, F32) for value in inputs)
                    )
                return self._compared(layer, inputs)
            case nn.LogicalBinaryDescriptor(operation=operation):
                return (b.minimum if operation is nn.LogicalBinaryOperation.LogicalAnd else b.maximum)(*inputs)
            case nn.ElementwiseUnaryDescriptor(operation=nn.UnaryOperation.LogicalNot):
                return b.linear(x, -1, 1)
            case nn.ArgMinMaxDescriptor():
                plain = x if self._runs(descriptor, x) and x.data_type is not DataType.QSymmS16 else self._real(x)
                return b.emit(nn.ArgMinMaxDescriptor(descriptor.function, descriptor.axis), plain)
        if self._runs(descriptor, x):
            infos = [value.info.with_type(wanted, value.quantization) for value in layer.outputs]
            return self.keep(Layer(descriptor, layer.inputs, infos), inputs)
        real = b.emit(
            descriptor,
            *(
                value if position and isinstance(descriptor, nn.GatherDescriptor) else self._real(value)
                for position, value in enumerate(inputs)
            ),
        )
        return b.quantize(real, wanted, output.quantization) if output.quantization else self._converted(real, wanted)

    def _runs(self, descriptor: nn.Descriptor, x: Value) -> bool:
        if x.data_type.is_float or x.quantization:
            return x.data_type.is_float or self.b.target.on("CpuRef").takes_type(descriptor, x.data_type)
        # On integers, CpuAcc's Div rounds down and its Reduce saturates where CpuRef's do not.
        differs = descriptor == nn.ElementwiseBinaryDescriptor(BinaryOperation.Div) or isinstance(
            descriptor, nn.ReduceDescriptor
        )
        return not differs and self.b.target.takes_type(descriptor, x.data_type)

    def _real(self, x: Value) -> Value:
        return self.b.dequantize(x) if x.quantization else self._converted(x, F32)

    def _converted(self, x: Value, data_type: DataType) -> Value:
        """Casts by way of Float32. Plain small integers use Dequantize and Quantize, which more back ends have."""
        b = self.b
        if x.data_type is data_type and not x.quantization:
            return x
        if x.is_constant:
            return b.cast(x, data_type)
        if x.data_type is not F32:
            small = x.data_type.is_quantized and not x.info.is_scaled
            x = b.emit(nn.DequantizeDescriptor() if small else nn.CastDescriptor(), x, data_type=F32)
        if data_type is F32:
            return x
        return b.emit(
            nn.CastDescriptor() if data_type in (I32, F16) else nn.QuantizeDescriptor(), x, data_type=data_type
        )

    def _as_number(self, truth: Value) -> Value:
        """True may be any byte but 0."""
        return self.b.clamp(self.b.emit(nn.CastDescriptor(), truth, data_type=F32), 0, 1)

    def _compared(self, layer: Layer, inputs: list[Value]) -> Value:
        if inputs[0].data_type is not I32:
            inputs = [self._converted(value, F32) for value in inputs]
        self._booleans[layer.output] = truth = self.b.emit(layer.descriptor, *inputs)
        return self._as_number(truth)

    def _compared_without_cast(self, layer: Layer, operation: ComparisonOperation, x: Value, y: Value) -> Value:
        b = self.b
        self._booleans[layer.output] = b.emit(layer.descriptor, x, y)
        whole = not layer.inputs[0].data_type.is_float

        def above(left: Value, right: Value) -> Value:
            return b.clamp(b.sub(left, right), 0, 1) if whole else self._float_above(left, right)

        def unless(excluded: Value | None) -> Value:
            """1 where `excluded` is 0 and neither side is NaN."""
            sides = [] if whole else [self._is_number(side) for side in dict.fromkeys((x, y))]
            factors = sides + ([b.linear(excluded, -1, 1)] if excluded else [])
            result = factors[0] if factors else b.full(x.shape, 1)
            for factor in factors[1:]:
                result = result if factor.is_constant and factor.data.all() else b.minimum(result, factor)
            return b.broadcast_to(result, layer.output.shape)

        match operation:
            case ComparisonOperation.Greater:
                return above(x, y)
            case ComparisonOperation.Less:
                return above(y, x)
            case ComparisonOperation.GreaterOrEqual:
                return unless(above(y, x))
            case ComparisonOperation.LessOrEqual:
                return unless(above(x, y))
        if whole:
            equal = unless(b.clamp(b.abs(b.sub(x, y)), 0, 1))
        else:
            equal = unless(None if x is y else b.maximum(above(x, y), above(y, x)))
        return equal if operation is ComparisonOperation.Equal else b.linear(equal, -1, 1)

    def _float_above(self, x: Value, y: Value) -> Value:
        """x > y as a number. ArgMax keeps its first candidate unless the second beats it, also for NaN and inf."""
        b = self.b
        shape = np.broadcast_shapes(x.shape, y.shape)
        rows = [b.reshape(b.broadcast_to(side, shape), (1, -1)) for side in (y, x)]
        return b.reshape(b.cast(reductions.arg_extreme(b, b.concat(rows, 0), 0, largest=True), F32), shape)

    def _is_number(self, x: Value) -> Value:
        b = self.b
        if x.is_constant:
            return b.constant(~np.isnan(x.data), F32)
        return b.maximum(self._float_above(x, b.constant(-1.0)), self._float_above(b.constant(1.0), x))
