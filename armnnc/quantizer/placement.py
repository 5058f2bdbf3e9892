"""Which layers can compute in 8 bits, and which of their tensors share a scale."""

from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import ActivationFunction, BinaryOperation, DataType, Layer, Quantization, TensorInfo, Trait, Value
from armnnc.network.decisions import leading_to_phases
from armnnc.network.graph import before_moves
from armnnc.network.partition import Partition
from armnnc.quantizer.recipe import Recipe
from armnnc.target.fixed_scales import fixed_quantization

INT8 = DataType.QAsymmS8

_CLAMPS = (ActivationFunction.ReLu, ActivationFunction.BoundedReLu)
_SAFE_FUNCTIONS = (
    *_CLAMPS,
    ActivationFunction.Sigmoid,
    ActivationFunction.TanH,
    ActivationFunction.LeakyReLu,
    ActivationFunction.HardSwish,
)
_ADD = nn.ElementwiseBinaryDescriptor(BinaryOperation.Add)
_SAFE_OPERATIONS = (BinaryOperation.Add, BinaryOperation.Sub, BinaryOperation.Mul)
# Larger weights and a clamp make a step, as for Sign. In the clamp's fine scale, the back ends' sums would overflow.
_STEEPEST = 2**16


def function_of(layer: Layer | None) -> ActivationFunction | None:
    return layer.descriptor.function if layer and isinstance(layer.descriptor, nn.ActivationDescriptor) else None


def fixed_scale(layer: Layer | None) -> Quantization | None:
    """The only one at which the accelerated back ends write its result, if they have only one."""
    return fixed_quantization(function_of(layer), INT8)


def is_clamp(layer: Layer | None) -> bool:
    return function_of(layer) in _CLAMPS


def data_inputs(layer: Layer) -> list[Value]:
    """Those that are computed at run time, and are no indices."""
    return [value for value in layer.inputs if not value.is_constant and value.data_type is F32]


def rearranges(layer: Layer) -> bool:
    """Whether each output element is an input element, or padding."""
    return bool(layer.traits & (Trait.PLACES | Trait.SELECTS))


def _averages_at_one_scale(layer: Layer) -> bool:
    """Between two scales, GpuAcc declines a bilinear Resize, and CpuAcc pools many times slower."""
    is_local = isinstance(layer.descriptor, nn.Pooling2dDescriptor) and max(layer.output.shape[1:3]) > 1
    return is_local or isinstance(layer.descriptor, nn.ResizeDescriptor)


def is_gate(value: Value) -> bool:
    return function_of(before_moves(value).producer) in (ActivationFunction.Sigmoid, ActivationFunction.BoundedReLu)


def _bears_rounding(layer: Layer) -> bool:
    """Norms, Softmax, powers and the like magnify a step of their input or need a wide range, so they are absent."""
    match descriptor := layer.descriptor:
        case _ if Trait.WEIGHTED in layer.traits:
            is_constant = all(value.is_constant for value in layer.inputs[1:])
            return is_constant and max(layer.inputs[1].data.max(), -layer.inputs[1].data.min()) <= _STEEPEST
        case nn.ActivationDescriptor():
            is_plain = descriptor.function is not ActivationFunction.TanH or descriptor.a == descriptor.b == 1
            return descriptor.function in _SAFE_FUNCTIONS and is_plain
        case nn.ElementwiseBinaryDescriptor():
            return descriptor.operation in _SAFE_OPERATIONS and layer.inputs[0] is not layer.inputs[1]
        case nn.PadDescriptor():
            return bool(np.isfinite(descriptor.pad_value))
    if isinstance(descriptor, nn.StackDescriptor | nn.SplitterDescriptor):
        return False
    kinds = (
        nn.Pooling2dDescriptor | nn.MeanDescriptor | nn.ResizeDescriptor | nn.PreluDescriptor | nn.BatchMatMulDescriptor
    )
    return rearranges(layer) or isinstance(descriptor, kinds)


def _back_ends_take(layer: Layer, draft: Draft) -> bool:
    if isinstance(layer.descriptor, nn.BatchMatMulDescriptor) and not draft.target.has(nn.BatchMatMulDescriptor):
        return False  # it is spelled out in float
    steps = fixed_scale(layer) or Quantization.per_tensor(1)

    def narrowed(position: int, value: Value) -> Value:
        is_bias = Trait.WEIGHTED in layer.traits and position == 2
        info = value.info.with_type(DataType.Signed32 if is_bias else INT8, steps)
        return Value(info, constant=value.constant) if value.data_type is F32 else value

    inputs = [narrowed(*entry) for entry in enumerate(layer.inputs)]
    output = TensorInfo(layer.output.shape, INT8, steps)
    return draft.target.accepts(Layer(layer.descriptor, inputs, [output]), at_any_rank=True)


class Placement:
    """`layers` are those that compute in 8 bits."""

    def __init__(self, draft: Draft, layers: Collection[Layer], recipe: Recipe) -> None:
        self.draft, self.network, self.layers, self.recipe = draft, draft.network, set(layers), recipe
        self.readers = draft.network.readers()

    @classmethod
    def of(cls, draft: Draft, recipe: Recipe, excluded: Collection[Layer] = ()) -> "Placement":
        """All that can be in 8 bits: the layers that gain, and those on the way from one to the next."""
        placement = cls(draft, (), recipe)
        placement._spread_forwards(leading_to_phases(draft.network).union(excluded))
        placement._trim_backwards()
        return placement

    def of_only(self, layers: Collection[Layer]) -> "Placement":
        return Placement(self.draft, layers, self.recipe)

    def looks_up_table(self, layer: Layer) -> bool:
        table = layer.inputs[0]
        is_large = table.is_constant and table.size >= self.recipe.smallest_table
        return is_large and isinstance(layer.descriptor, nn.GatherDescriptor)

    def gains(self, layer: Layer) -> bool:
        """Whether it is itself a reason to quantise: 8 bits make it much faster, or the file much smaller."""
        return Trait.MULTIPLIES in layer.traits or self.looks_up_table(layer)

    def _spread_forwards(self, excluded: set[Layer]) -> None:
        uses = self.network.uses()
        for layer in self.network.layers:
            if len(layer.outputs) > 1 or layer.pinned or {layer.inputs[0].data_type, layer.output.data_type} != {F32}:
                continue
            if layer in excluded or not _bears_rounding(layer):
                continue
            if Trait.WEIGHTED in layer.traits and uses[layer.inputs[1]] > self.recipe.most_sharing:
                continue
            wanted = self.gains(layer) or self._is_fed_bytes(layer)
            constants = (value for value in layer.inputs if value.is_constant and value.data_type is F32)
            if wanted and all(np.isfinite(v.data).all() for v in constants) and _back_ends_take(layer, self.draft):
                self.layers.add(layer)

    def _is_fed_bytes(self, layer: Layer) -> bool:
        def is_bytes(value: Value) -> bool:
            if value.producer is None:
                return rearranges(layer)
            return value.producer in self.layers or isinstance(value.made_by, nn.DequantizeDescriptor)

        inputs = data_inputs(layer)
        if isinstance(layer.descriptor, nn.ConcatDescriptor):
            return 2 * sum(value.size for value in inputs if is_bytes(value)) >= layer.output.size
        gates = [value for value in inputs if len(inputs) > 1 and value.size < layer.output.size and is_gate(value)]
        needed = [value for value in inputs if value not in gates]
        return bool(needed) and all(map(is_bytes, needed))

    def _trim_backwards(self) -> None:
        """What leads to no layer that gains is more exact in float: the decoding of boxes, say, or a last Concat."""
        for layer in reversed(self.network.layers):
            if layer in self.layers and not self.gains(layer) and self.layers.isdisjoint(self.readers[layer.output]):
                before = layer.inputs[0]
                if not (is_clamp(layer) and before.producer in self.layers and len(self.readers[before]) == 1):
                    self.layers.remove(layer)

    def ordered(self) -> list[Layer]:
        return [layer for layer in self.network.layers if layer in self.layers]

    def inner_values(self) -> set[Value]:
        """Those that lead to a further product, or join a residual stream. The others are scores or coordinates."""
        found: set[Value] = set()
        for layer in reversed(self.network.layers):
            is_residual = layer.descriptor == _ADD and len(data_inputs(layer)) == 2
            if Trait.MULTIPLIES in layer.traits or is_residual or not found.isdisjoint(layer.outputs):
                found.update(layer.inputs)
        return found

    def is_fused(self, value: Value) -> bool:
        """Whether its layer writes the result of the clamp that follows, so that it is never rounded itself."""
        maker, readers = value.producer, self.readers[value]
        if (
            maker is None
            or maker not in self.layers
            or len(readers) != 1
            or rearranges(maker)
            or _averages_at_one_scale(maker)
        ):
            return False
        return readers[0] in self.layers and is_clamp(readers[0]) and function_of(maker) is None

    @cached_property
    def partners(self) -> dict[Layer, Layer]:
        """Each layer that applies a clamp for nothing, and that clamp, both ways. They are in 8 bits only together."""
        found: dict[Layer, Layer] = {}
        for layer in filter(is_clamp, self.ordered()):
            if (maker := layer.inputs[0].producer) and self.is_fused(maker.output):
                found |= {layer: maker, maker: layer}
        return found

    def chained_moves(self) -> list[tuple[Layer, Layer]]:
        """Each move and the next, both ways. A conversion between them would keep them from being merged."""
        moves = {layer for layer in self.layers if Trait.MOVES_DATA in layer.traits}
        found: list[tuple[Layer, Layer]] = []
        for layer in self.ordered():
            if layer in moves and (before := layer.inputs[0].producer) and before in moves:
                found += [(before, layer), (layer, before)]
        return found

    def with_partners(self, layers: Iterable[Layer]) -> frozenset[Layer]:
        return frozenset(each for layer in layers for each in (layer, self.partners.get(layer, layer)))

    def tensors(self) -> list[Value]:
        """Those stored in 8 bits, in order."""
        touched = dict.fromkeys(value for layer in self.ordered() for value in (*data_inputs(layer), layer.output))
        return [value for value in touched if not self.is_fused(value)]

    def copies(self, layer: Layer | None) -> bool:
        """Whether it is an 8-bit layer that makes no new numbers, and so no error."""
        if layer is None or layer not in self.layers or self.looks_up_table(layer):
            return False
        if isinstance(layer.descriptor, nn.PadDescriptor) and layer.descriptor.padding_mode is nn.PaddingMode.Constant:
            return not layer.descriptor.pad_value  # only 0 is sure to lie within its input's range
        return rearranges(layer) or (is_clamp(layer) and not self.is_fused(layer.inputs[0]))

    def scale_groups(self) -> list[list[Value]]:
        """The tensors in sets with one scale and zero point each."""
        groups: Partition[Value] = Partition()
        for layer in self.network.layers:
            shares = self.copies(layer) or (layer in self.layers and _averages_at_one_scale(layer))
            for value in data_inputs(layer) if shares else ():
                if not isinstance(layer.descriptor, nn.ConcatDescriptor) or self._may_take_any_scale(value):
                    groups.join(value, layer.output)
        return groups.sets(self.tensors())

    def _may_take_any_scale(self, part: Value) -> bool:
        """A part of a Concat that has other readers keeps its own scale, and is requantised on the way in."""
        value = part
        while value.producer and self.copies(value.producer) and data_inputs(value.producer):
            value = data_inputs(value.producer)[0]
        is_fixed = fixed_scale(value.producer) or isinstance(value.made_by, nn.DequantizeDescriptor)
        return not is_fixed and (len(self.readers[part]) == 1 or self.copies(part.producer))
