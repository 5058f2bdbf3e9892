"""Rewrites a network for Arm NN 20.08, and refuses what that release cannot express."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder, gathering, reductions
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import BOOL, F32, I32
from armnnc.errors import UnsupportedModelError
from armnnc.network import (
    ActivationFunction,
    BinaryOperation,
    Binding,
    Layer,
    PoolingAlgorithm,
    ReduceOperation,
    UnaryOperation,
    Value,
)
from armnnc.network.descriptor import DESCRIPTORS_BY_TAG
from armnnc.network.descriptors.superseded import Superseded
from armnnc.network.shapes import around_axis, with_size
from armnnc.passes.rewriter import Rewriter
from armnnc.platforms import OLDEST_RELEASE

_PREDECESSORS: dict[nn.Descriptor, nn.Descriptor] = {
    kind.successor: kind()
    for kind in DESCRIPTORS_BY_TAG.values()
    if issubclass(kind, Superseded) and isinstance(kind.successor, nn.ElementwiseBinaryDescriptor)
}
_AS_ACTIVATIONS: dict[UnaryOperation, Callable[[Builder, Value], Value]] = {
    UnaryOperation.Abs: lambda b, x: b.activation(x, ActivationFunction.Abs),
    UnaryOperation.Exp: lambda b, x: b.div(b.sigmoid(x), b.sigmoid(b.linear(x, -1))),
    UnaryOperation.Neg: lambda b, x: b.linear(x, -1),
    UnaryOperation.Rsqrt: lambda b, x: b.div(1.0, b.activation(x, ActivationFunction.Sqrt)),
    UnaryOperation.Sqrt: lambda b, x: b.activation(x, ActivationFunction.Sqrt),
}
_TAKES_SIGNED32 = (
    nn.ReshapeDescriptor,
    nn.ElementwiseBinaryDescriptor,
    nn.GatherDescriptor,
    nn.ArgMinMaxDescriptor,
    nn.CastDescriptor,
)
_MAX_PRODUCT_BYTES = 1 << 28


def _lacks(what: str) -> UnsupportedModelError:
    return UnsupportedModelError(f"Arm NN {OLDEST_RELEASE} has no {what}")


def is_for_2008(draft: Draft) -> bool:
    return draft.target.release == OLDEST_RELEASE


def every_layer_loads(draft: Draft) -> bool:
    return all(draft.target.loads(each.descriptor, [each.outputs[0].info]) for each in draft.network.layers)


class ExpressIn2008(Rewriter):
    """Replaces the layers that 20.08 lacks or gets wrong with ones that it has."""

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        b = self.b
        descriptor = layer.descriptor
        x = inputs[0]
        output = layer.outputs[0]
        if x.data_type is I32 and not isinstance(descriptor, _TAKES_SIGNED32):
            raise _lacks(f"{layer.kind} on integers")
        match descriptor:
            case nn.ElementwiseUnaryDescriptor(operation=nn.UnaryOperation.LogicalNot):
                return x  # they come in pairs, to turn a 255 into 1
            case nn.CastDescriptor() if (
                isinstance(arg := x.made_by, nn.ArgMinMaxDescriptor) and output.data_type is F32
            ):
                return gathering.gather(b, b.constant(np.arange(x.operands[0].shape[arg.axis]), F32), x, 0)
            case nn.SoftmaxDescriptor() if descriptor.axis != x.rank - 1:
                last = self.b.like(output, replace(descriptor, axis=-1), b.move_axis(x, descriptor.axis, -1))
                return b.move_axis(last, -1, descriptor.axis)
            case nn.GatherDescriptor() if descriptor.axis:
                return self._gathered(x, inputs[1], descriptor.axis)
            case nn.PadDescriptor() if descriptor.padding_mode is not nn.PaddingMode.Constant:
                mode = "reflect" if descriptor.padding_mode is nn.PaddingMode.Reflect else "symmetric"
                axis, pair = next(entry for entry in enumerate(descriptor.pad_list) if any(entry[1]))
                return self._gathered(x, b.constant(np.pad(np.arange(x.shape[axis]), pair, mode), I32), axis)  # type: ignore[call-overload]
            case nn.TileDescriptor():
                return self._tiled(x, descriptor.multiples)
            case nn.TransposeConvolution2dDescriptor() if x.shape[0] > 1:
                return b.concat(
                    [b.like(output, descriptor, image, *inputs[1:]) for image in b.split(x, 0, x.shape[0])], 0
                )
            case nn.ReshapeDescriptor() if isinstance(x.made_by, nn.ComparisonDescriptor):
                return b.emit(x.made_by, *(self._reshaped_operand(side, x, output) for side in x.operands))
        if output.data_type.is_float or output.quantization:
            reals = [b.dequantize(value) for value in inputs]
            if real := self._in_float(descriptor, *reals):
                return b.quantize(real, output.data_type, output.quantization) if output.quantization else real
        if descriptor not in _PREDECESSORS:
            b.target.require_loads(descriptor, (output.info,))
        return self.keep(layer, inputs)

    def _tiled(self, x: Value, multiples: Sequence[int]) -> Value:
        for axis, count in enumerate(multiples):
            x = self.b.concat([x] * count, axis)
        return x

    def _reshaped_operand(self, side: Value, compared: Value, output: Value) -> Value:
        """20.08 cannot reshape Booleans, so the comparison is made in the shape that is wanted."""
        if side.size == 1:
            return self.b.reshape(side, (1,) * output.rank)
        whole = self._tiled(side, [wanted // size for wanted, size in zip(compared.shape, side.shape)])
        return self.b.reshape(whole, output.shape)

    def _gathered(self, x: Value, indices: Value, axis: int) -> Value:
        b = self.b
        return b.move_axis(b.emit(nn.GatherDescriptor(0), b.move_axis(x, axis, 0), indices), 0, axis)

    def _in_float(self, descriptor: nn.Descriptor, x: Value, *others: Value) -> Value | None:
        b = self.b
        match descriptor:
            case nn.ElementwiseBinaryDescriptor(operation=BinaryOperation.SqDiff):
                return b.square(b.sub(x, others[0]))
            case nn.ElementwiseUnaryDescriptor(operation=operation) if operation in _AS_ACTIVATIONS:
                return _AS_ACTIVATIONS[operation](b, x)
            case nn.Pooling2dDescriptor(pool_type=PoolingAlgorithm.L2):
                mean_square = b.emit(replace(descriptor, pool_type=PoolingAlgorithm.Average), b.square(x))
                return b.activation(mean_square, ActivationFunction.Sqrt)
            case nn.ReduceDescriptor(operation=ReduceOperation.Sum):
                mean = reductions.mean(b, x, descriptor.axis)
                return b.linear(mean, x.size // mean.size)
            case nn.ReduceDescriptor(operation=ReduceOperation.Max):
                return self._largest(x, descriptor.axis)
            case nn.ReduceDescriptor(operation=ReduceOperation.Min):
                return b.linear(self._largest(b.linear(x, -1), descriptor.axis), -1)
            case nn.BatchMatMulDescriptor():
                (y,) = others
                rows, inner = x.shape[-2:]
                columns = others[0].shape[-1]
                if x.info.num_bytes * columns > _MAX_PRODUCT_BYTES:
                    raise _lacks("BatchMatMul, and this one is too large to compute element by element")
                products = b.mul(b.reshape(x, (-1, rows, inner, 1)), b.reshape(y, (-1, 1, inner, columns)))
                return b.reshape(b.linear(reductions.mean(b, products, [2]), inner), (*x.shape[:-1], columns))
        return None

    def _largest(self, x: Value, axes: Sequence[int]) -> Value:
        for axis in axes:
            outer, size, inner = around_axis(x.shape, axis)
            pool = nn.Pooling2dDescriptor(
                pool_width=size, pool_height=1, stride_x=1, stride_y=1, data_layout=nn.DataLayout.NHWC
            )
            x = self.b.reshape(
                self.b.emit(pool, self.b.reshape(x, (outer, 1, size, inner))), with_size(x.shape, axis, 1)
            )
        return x


class NameAs2008(Rewriter):
    """Uses the older arithmetic layers, and feeds output k from slot k, where 20.08 looks for its info."""

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if older := _PREDECESSORS.get(layer.descriptor):
            return self.b.append(older, inputs, [layer.output.info])
        return self.keep(layer, inputs)

    def output(self, binding: Binding) -> Value:
        value = super().output(binding)
        slot = len(self.b.draft.network.outputs)
        if (value.producer.outputs.index(value) if value.producer else 0) == slot:
            return value
        if value.data_type in (I32, BOOL):
            raise _lacks(f"way to bind the {value.data_type.name} output {binding.name!r} unless it comes first")
        copies = nn.SplitterDescriptor.copies(value.shape, slot + 1)
        return self.b.append(copies, [value], [value.info] * (slot + 1))[slot]
