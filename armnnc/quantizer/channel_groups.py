"""Finds the tensors whose channels must be scaled alike, if a factor is to pass from one weighted layer to the next.

A factor passes through whatever commutes with it: ReLU and its kin, pooling, sums, gates and moves. Each channel of
a weighted layer's output has a variable; layers that need two channels to agree join their variables, and a channel
that must keep its values is joined to FIXED, whose factor is 1.
"""

from collections import Counter

import numpy as np

from armnnc import network as nn
from armnnc.network import ActivationFunction, BinaryOperation, DataType, Layer, Tensor, Trait, Value
from armnnc.network.partition import Partition
from armnnc.network.tensor import Array
from armnnc.quantizer.placement import Placement, function_of, is_gate
from armnnc.quantizer.weights import takes_channel_scales
from armnnc.reference.evaluate import evaluate

FIXED = 0


def shrunk(ids: Array) -> Array:
    """Without the repeats along any axis."""
    for axis in range(ids.ndim):
        first = ids.take([0], axis)
        ids = first if (ids == first).all() else ids
    return ids


def _commutes_with_factors(layer: Layer) -> bool:
    match descriptor := layer.descriptor:
        case nn.ActivationDescriptor(function=ActivationFunction.BoundedReLu):
            # Its ceiling stays: that clips a scaled channel above all that calibration saw, as its range would.
            return descriptor.b == 0
        case nn.MeanDescriptor():
            return bool(descriptor.axis) and layer.inputs[0].rank - 1 not in descriptor.axis
        case nn.PreluDescriptor():
            return layer.inputs[1].is_constant and layer.inputs[0].shape == layer.output.shape
        case nn.Pooling2dDescriptor() | nn.ResizeDescriptor():
            return descriptor.data_layout is nn.DataLayout.NHWC
    return function_of(layer) in (ActivationFunction.ReLu, ActivationFunction.LeakyReLu)


class Variables:
    """`ids` has each scalable tensor's variables, in an array that broadcasts to it.

    `scaled_inputs` has, for each layer that a factor can enter, the inputs that may have one. Any other reader needs
    the true values. Without `with_muls`, the channels that it reads are fixed. With them, a Mul is to undo the factors
    before such a reader, or to apply them after a layer that cannot; `multiplied` lists the tensors of the latter kind.
    """

    def __init__(self, placement: Placement, *, with_muls: bool) -> None:
        self.ids: dict[Value, Array] = {}
        self.scaled_inputs: dict[Layer, tuple[Value, ...]] = {}
        self.multiplied: set[Value] = set()
        self.count = FIXED + 1
        self._with_muls = with_muls
        self._fewest_channels = placement.recipe.fewest_channels
        self._sets: Partition[int] = Partition()
        self._uses = Counter(layer.inputs[1] for layer in placement.network.layers if Trait.WEIGHTED in layer.traits)
        for layer in placement.ordered():
            if (ids := self._through(layer)) is not None:
                self.ids[layer.output] = ids.reshape((1,) * (layer.output.rank - ids.ndim) + ids.shape)
        # After the last product, a channel is a class or a score, which calibration may never have seen at its height.
        inner = placement.inner_values()
        for value, ids in self.ids.items():
            readers = placement.readers[value]
            is_read_unscaled = any(each is None or value not in self.scaled_inputs.get(each, ()) for each in readers)
            if value not in inner or None in readers or (is_read_unscaled and not with_muls):
                self._join(FIXED, np.unique(ids))
        roots = np.array([self._sets.find(variable) for variable in range(self.count)])
        roots[roots == roots[FIXED]] = FIXED
        self.ids = {value: roots[ids] for value, ids in self.ids.items()}

    def _of(self, value: Value) -> Array:
        if value not in self.ids and self._with_muls and self._can_be_multiplied(value):
            self.ids[value] = self._fresh(value.shape[-1]).reshape((1,) * (value.rank - 1) + (-1,))
            self.multiplied.add(value)
        return self.ids.get(value, np.full((1,) * value.rank, FIXED))

    def _can_be_multiplied(self, value: Value) -> bool:
        is_bytes = isinstance(value.made_by, nn.DequantizeDescriptor)
        return not (value.is_constant or is_bytes) and value.rank > 0 and value.shape[-1] >= self._fewest_channels

    def _channels_of(self, value: Value) -> Array:
        """One variable for each channel, however a Reshape or Concat has mixed them along the other axes."""
        ids = self._of(value)
        rows = ids.reshape(-1, ids.shape[-1] if ids.ndim else 1)
        if len(rows) > 1:
            self._join(rows[0], np.unique(rows, axis=0))
        return np.asarray(rows[0])

    def _fresh(self, count: int) -> Array:
        self.count += count
        return np.arange(self.count - count, self.count)

    def _join(self, first: Array | int, second: Array | int) -> None:
        for one, other in np.broadcast(first, second):
            self._sets.join(int(one), int(other))

    def _entering(self, layer: Layer, *inputs: Value) -> Array:
        """The variables of these inputs, which must agree."""
        self.scaled_inputs[layer] = inputs
        channels = [self._channels_of(value) for value in inputs]
        for other in channels[1:]:
            self._join(channels[0], other)
        return max(channels, key=len)

    def _through(self, layer: Layer) -> Array | None:
        descriptor, x = layer.descriptor, layer.inputs[0]
        if Trait.WEIGHTED in layer.traits:
            if not takes_channel_scales(layer) or self._uses[layer.inputs[1]] > 1:
                return None
            self._entering(layer, x)
            return self._fresh(layer.output.shape[-1])
        if isinstance(descriptor, nn.ConcatDescriptor):
            self.scaled_inputs[layer] = layer.inputs
            parts = [np.broadcast_to(self._of(value), value.shape) for value in layer.inputs]
            return shrunk(np.concatenate(parts, descriptor.concat_axis))
        if Trait.MOVES_DATA in layer.traits:
            return self._through_move(layer)
        if isinstance(descriptor, nn.ElementwiseBinaryDescriptor):
            return self._through_binary(descriptor.operation, layer)
        if isinstance(descriptor, nn.PadDescriptor):
            before, after = descriptor.pad_list[-1]
            is_mirrored = descriptor.padding_mode is not nn.PaddingMode.Constant
            if (before or after) if is_mirrored else descriptor.pad_value:
                return None
            own = np.broadcast_to(self._entering(layer, x), x.shape[-1])
            return np.concatenate([self._fresh(before), own, self._fresh(after)])
        return self._entering(layer, x) if _commutes_with_factors(layer) else None

    def _through_move(self, layer: Layer) -> Array | None:
        x, *others = layer.inputs
        if x not in self.ids or not all(value.is_constant for value in others):
            return None
        self.scaled_inputs[layer] = (x,)
        info = x.info.with_type(DataType.Signed64)
        given = [Tensor(info, np.broadcast_to(self.ids[x], x.shape)), *(v.constant for v in others if v.constant)]
        return shrunk(evaluate(layer.descriptor, given, [info.with_shape(layer.output.shape)], exact_integers=True)[0])

    def _through_binary(self, operation: BinaryOperation, layer: Layer) -> Array | None:
        if operation is BinaryOperation.Mul:
            carrier = max(layer.inputs, key=lambda value: (not value.is_constant, value.size, not is_gate(value)))
            return self._entering(layer, carrier)
        return None if any(value.is_constant for value in layer.inputs) else self._entering(layer, *layer.inputs)
