"""A form for each layer, and the scales and rounded weights that follow from it and from what calibration saw."""

from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.emitter import F32
from armnnc.network import ConstTensor, Layer, Quantization, Trait, Value
from armnnc.network.graph import Origin
from armnnc.network.tensor import Array
from armnnc.quantizer.calibration import Calibration
from armnnc.quantizer.equalization import ChannelGroup, Scaling
from armnnc.quantizer.placement import Placement, fixed_scale
from armnnc.quantizer.weights import RoundedWeights, Weights, rounded_constant, rounded_weights, spanning

# Beyond this range, a Sigmoid is within half a step of 0 or 1.
GATE_STEPS = spanning(-6.3, 6.3)


class Choice(NamedTuple):
    """All other layers are in float, and all other groups are equalised."""

    in_8_bits: frozenset[Layer] = frozenset()
    row_scaled: frozenset[Layer] = frozenset()
    per_channel: frozenset[ChannelGroup] = frozenset()


def _given_scale(value: Value, placement: Placement) -> Quantization | None:
    if isinstance(value.made_by, nn.DequantizeDescriptor):
        (stored,) = value.operands
        if stored.quantization and stored.data_type.dtype.itemsize == 1:
            shift = -128 - np.iinfo(stored.data_type.dtype).min
            return Quantization.per_tensor(stored.quantization.scale, stored.quantization.offset + shift)
    return fixed_scale(value.producer) if value.producer in placement.layers else None


class Plan:
    """`scales` has the tensors that are stored in 8 bits. A scale is that of the tensor times its factors."""

    def __init__(self, calibration: Calibration, choice: Choice) -> None:
        self.calibration, self.choice = calibration, choice
        self.placement = Placement(calibration.candidates.draft, choice.in_8_bits)
        self.row_scaled = {layer: calibration.row_scaled[layer] for layer in choice.row_scaled}
        self.gates = {gate for group in choice.per_channel for gate in group.gates} & choice.in_8_bits
        self.scalings = self._scalings()
        self.scales = self._scales()
        self._weights: dict[Layer, RoundedWeights] = {}

    def _scalings(self) -> dict[Value, Scaling]:
        """A group that is all in float needs no factors."""
        equalization, stored = self.calibration.equalization, set(self.placement.tensors())
        found: dict[Value, Scaling] = {}
        for group in equalization.groups:
            scaling = Scaling.PER_CHANNEL if group in self.choice.per_channel else Scaling.EQUALIZED
            if not stored.isdisjoint(group.values):
                found |= {value: scaling for value in group.values if value in equalization.exponents[scaling]}
        return found

    def _scales(self) -> dict[Value, Quantization]:
        found: dict[Value, Quantization] = {}
        for group in self.placement.scale_groups():
            given = [steps for value in group if (steps := _given_scale(value, self.placement))]
            makers = [value for value in group if not self.placement.copies(value.producer)] or group
            tensors = tuple((value, self.scalings.get(value)) for value in makers)
            found |= dict.fromkeys(group, given[0] if given else self.calibration.range_of(tensors))
        return found

    def factors(self, value: Value) -> Array | None:
        return self.calibration.equalization.factors(value, self.scalings.get(value))

    def _output_scale(self, layer: Layer) -> float:
        output = layer.output
        if self.placement.is_fused(output):
            (output,) = (clamp.output for clamp in self.placement.readers[output] if clamp)
        return self.scales[output].scale

    def weights(self, layer: Layer) -> RoundedWeights:
        if layer not in self._weights:
            x = layer.inputs[0]
            incoming = self.factors(x)
            real = Weights.of(layer).between(layer, incoming, self.factors(layer.output))
            mean = self.calibration.means[x] if incoming is None else self.calibration.means[x] * incoming
            self._weights[layer] = rounded_weights(layer, real, self.scales[x].scale, self._output_scale(layer), mean)
        return self._weights[layer]

    def corrections(self) -> dict[Origin, float]:
        """The most that a bias was changed by, for each node of the source."""
        found: dict[Origin, float] = {}
        for layer in (layer for layer in self.placement.layers if Trait.WEIGHTED in layer.traits):
            largest = float(f"{1.06 * self.weights(layer).correction:.2g}")  # short, and never too small
            found[layer.origin] = max(largest, found.get(layer.origin, 0))
        return found


def rounded_operands(layer: Layer) -> dict[Value, ConstTensor]:
    """The constants of an 8-bit layer that has no weights. A Concat's take its own scale."""
    if isinstance(layer.descriptor, nn.ConcatDescriptor):
        return {}
    return {
        value: rounded_constant(value.data) for value in layer.inputs if value.is_constant and value.data_type is F32
    }
