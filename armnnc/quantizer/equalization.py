"""Scales narrow channels up where they are made and down where they are read, so that each uses its 8 bits.

A factor passes through whatever commutes with it: ReLU and its kin, pooling, sums, gates and moves. Each channel of
a weighted layer's output has a variable; layers that need two channels to agree join their variables, and the
others join them to FIXED, whose factor is 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import ActivationFunction, BinaryOperation, DataType, Layer, Tensor, Trait, Value
from armnnc.network.conversion import Equalized
from armnnc.network.partition import Partition
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array
from armnnc.passes.rewriter import Rewriter
from armnnc.quantizer.placement import Placement, function_of
from armnnc.quantizer.record import STEPS_PER_OCTAVE, factors_of
from armnnc.quantizer.statistics import Extremes
from armnnc.quantizer.weights import takes_channel_scales
from armnnc.reference.evaluate import evaluate

FIXED = 0
# A channel gets this power of the factor that would fill the range. The rest is headroom, and spares the next weights.
_STRENGTH, _MOST_OCTAVES = 0.75, 6
# After a ReLU, a channel is taken to reach at least this share of its span before.
_SILENCED_SHARE = 0.2


def _shrunk(ids: Array) -> Array:
    """Without the repeats along any axis."""
    for axis in range(ids.ndim):
        first = ids.take([0], axis)
        ids = first if (ids == first).all() else ids
    return ids


def _is_per_channel(ids: Array) -> bool:
    return not ids.ndim or ids.size == int(ids.shape[-1])


def _commutes_with_factors(layer: Layer) -> bool:
    match descriptor := layer.descriptor:
        case nn.ActivationDescriptor(function=ActivationFunction.BoundedReLu):
            # Its ceiling stays: that clips a scaled channel above all that calibration saw, as its range would.
            return descriptor.b == 0
        case nn.MeanDescriptor():
            return layer.inputs[0].rank - 1 not in descriptor.axis
        case nn.PreluDescriptor():
            return layer.inputs[1].is_constant
        case nn.Pooling2dDescriptor() | nn.ResizeDescriptor():
            return descriptor.data_layout is nn.DataLayout.NHWC
    return function_of(layer) in (ActivationFunction.ReLu, ActivationFunction.LeakyReLu)


class _Variables:
    """`ids` has each scalable tensor's variables, in an array that broadcasts to it."""

    def __init__(self, placement: Placement) -> None:
        self.ids: dict[Value, Array] = {}
        self.count = FIXED + 1
        self._sets: Partition[int] = Partition()
        self._uses = placement.network.uses()
        for layer in placement.network.layers:
            if layer not in placement.layers or (ids := self._through(layer)) is None:
                self._fix(*layer.inputs)
            else:
                self.ids[layer.output] = ids.reshape((1,) * (layer.output.rank - ids.ndim) + ids.shape)
        self._fix(*(binding.value for binding in placement.network.outputs))
        roots = np.array([self._sets.find(variable) for variable in range(self.count)])
        roots[roots == roots[FIXED]] = FIXED
        self.ids = {value: roots[ids] for value, ids in self.ids.items()}

    def _of(self, value: Value) -> Array:
        return self.ids.get(value, np.full((1,) * value.rank, FIXED))

    def _channels_of(self, value: Value) -> Array:
        """One variable for each channel, however a Reshape or Concat has mixed them along the other axes."""
        ids = self._of(value)
        rows = np.unique(ids.reshape(-1, ids.shape[-1] if ids.ndim else 1), axis=0)
        self._join(rows[0], rows[1:])
        return np.asarray(rows[0])

    def _fresh(self, count: int) -> Array:
        self.count += count
        return np.arange(self.count - count, self.count)

    def _join(self, first: Array | int, second: Array | int) -> None:
        for one, other in np.broadcast(first, second):
            self._sets.join(int(one), int(other))

    def _fix(self, *values: Value) -> None:
        for value in values:
            self._join(FIXED, np.unique(self._of(value)))

    def _through(self, layer: Layer) -> Array | None:
        descriptor, x = layer.descriptor, layer.inputs[0]
        if Trait.WEIGHTED in layer.traits:
            if not takes_channel_scales(layer) or self._uses[layer.inputs[1]] > 1:
                return None
            self._channels_of(x)
            return self._fresh(layer.output.shape[-1])
        if isinstance(descriptor, nn.ConcatDescriptor):
            parts = [np.broadcast_to(self._of(value), value.shape) for value in layer.inputs]
            return _shrunk(np.concatenate(parts, descriptor.concat_axis))
        if Trait.MOVES_DATA in layer.traits and x in self.ids and all(v.is_constant for v in layer.inputs[1:]):
            info = x.info.with_type(DataType.Signed64)
            given = [
                Tensor(info, np.broadcast_to(self.ids[x], x.shape)),
                *(v.constant for v in layer.inputs[1:] if v.constant),
            ]
            return _shrunk(evaluate(descriptor, given, [info.with_shape(layer.output.shape)], exact_integers=True)[0])
        if isinstance(descriptor, nn.ElementwiseBinaryDescriptor):
            return self._through_binary(descriptor.operation, layer)
        if isinstance(descriptor, nn.PadDescriptor):
            before, after = descriptor.pad_list[-1]
            if descriptor.pad_value:
                return None
            own = np.broadcast_to(self._channels_of(x), x.shape[-1])
            return np.concatenate([self._fresh(before), own, self._fresh(after)])
        return self._channels_of(x) if _commutes_with_factors(layer) else None

    def _through_binary(self, operation: BinaryOperation, layer: Layer) -> Array:
        small, large = sorted(layer.inputs, key=lambda value: (not value.is_constant, value.size))
        if operation is BinaryOperation.Mul:
            self._fix(small)
        else:
            self._join(self._channels_of(small), self._channels_of(large))
        return self._channels_of(large)


def _headroom(value: Value, extremes: Mapping[Value, Extremes], placement: Placement) -> tuple[Array, Array]:
    """How far each channel reaches below and above 0. One that a ReLU mostly silenced may yet speak up."""
    below, above = -extremes[value].low, extremes[value].high
    if value.operands and placement.is_fused(before := value.operands[0]):
        above = np.maximum(above, _SILENCED_SHARE * (extremes[before].high - extremes[before].low))
        if function_of(value.producer) is ActivationFunction.BoundedReLu:
            above = np.minimum(above, vars(value.made_by)["a"])
    return below, above


def channel_exponents(placement: Placement, extremes: Mapping[Value, Extremes]) -> dict[Value, Array]:
    """For each tensor to be scaled, the logarithms of its factors in STEPS_PER_OCTAVE. No tensor's range widens."""
    variables = _Variables(placement)
    room = np.full(variables.count, np.inf)
    for group in placement.scale_groups():
        reaches = {value: _headroom(value, extremes, placement) for value in group}
        limits = [max(float(reach[side].max()) for reach in reaches.values()) for side in (0, 1)]
        for value, (below, above) in reaches.items():
            if value in variables.ids and not placement.copies(value.producer):
                with np.errstate(all="ignore"):
                    own = np.fmin(limits[0] / np.abs(below), limits[1] / above)
                np.fmin.at(room, np.broadcast_to(variables.ids[value].ravel(), own.shape), own)
    for layer in placement.layers:
        if function_of(layer) is ActivationFunction.BoundedReLu and layer.output in variables.ids:
            with np.errstate(all="ignore"):
                own = vars(layer.descriptor)["a"] / extremes[layer.output].high
            np.fmin.at(room, np.broadcast_to(variables.ids[layer.output].ravel(), own.shape), np.maximum(own, 1))
    room[FIXED] = 1
    room[~np.isfinite(room)] = 1
    octaves = np.log2(room.clip(1)) * _STRENGTH
    exponents = np.floor(octaves.clip(0, _MOST_OCTAVES) * STEPS_PER_OCTAVE).astype(int)
    return {value: _shrunk(exponents[ids]) for value, ids in variables.ids.items() if exponents[ids].any()}


class Equalize(Rewriter):
    """Makes one layer of each. All weighted ones get a bias, for its correction."""

    def __init__(self, old: Draft, exponents: Mapping[Value, Array]) -> None:
        super().__init__(old)
        self._exponents = exponents

    def record(self) -> Equalized:
        """The scaled source tensors, as Int8Record has them. Takes the marks off those it cannot describe."""
        found: Equalized = {}
        for value, exponents in self._exponents.items():
            for key, view in self.old.marks.get(value, {}).items():
                if _is_per_channel(exponents):
                    found.setdefault(key, (list(view.shape), list(view.order), exponents.ravel().tolist()))
        scaled = {key for value in self._exponents for key in self.old.marks.get(value, ())}
        for marks in self.b.draft.marks.values():
            for key in scaled.intersection(marks) - found.keys():
                del marks[key]
        return found

    def _channel_factors(self, value: Value) -> Array:
        return np.broadcast_to(factors_of(self._exponents.get(value, np.zeros(1))).ravel(), value.shape[-1])

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        x, descriptor = layer.inputs[0], layer.descriptor
        if Trait.WEIGHTED in layer.traits and (x in self._exponents or layer.output in self._exponents):
            weights, *bias = inputs[1:]
            incoming, outgoing = self._channel_factors(x), self._channel_factors(layer.output)
            if isinstance(descriptor, nn.DepthwiseConvolution2dDescriptor):
                factors = outgoing / incoming.repeat(len(outgoing) // len(incoming))
            else:
                incoming = incoming if x in self._exponents else np.ones(1, np.float32)
                factors = outgoing.reshape(with_size((1,) * weights.rank, 0, -1)) / incoming
            scaled = [self.b.constant(weights.data * factors), *(self.b.constant(v.data * outgoing) for v in bias)]
            inputs = [inputs[0], *scaled]
        if Trait.WEIGHTED in layer.traits and len(inputs) == 2 and inputs[1].is_constant:
            zeros = self.b.constant(np.zeros(inputs[1].shape[descriptor.channel_axis]))
            descriptor, inputs = replace(descriptor, bias_enabled=True), [*inputs, zeros]
        return self.b.append(descriptor, inputs, [value.info for value in layer.outputs])
