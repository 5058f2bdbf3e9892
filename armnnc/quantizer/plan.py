"""From a choice among the forms to the forms themselves, with the scales that follow from what calibration saw."""

from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.network import Layer, Quantization, Trait, Value
from armnnc.quantizer import forms
from armnnc.quantizer.calibration import Calibration
from armnnc.quantizer.equalization import ChannelGroup, Scaling
from armnnc.quantizer.forms import Form, Storage
from armnnc.quantizer.placement import Placement, fixed_scale


class Choice(NamedTuple):
    """All other layers are in float, and all other groups are equalised."""

    in_8_bits: frozenset[Layer] = frozenset()
    row_scaled: frozenset[Form] = frozenset()
    per_channel: frozenset[ChannelGroup] = frozenset()


def _given_scale(value: Value, placement: Placement) -> Quantization | None:
    if isinstance(value.made_by, nn.DequantizeDescriptor):
        (stored,) = value.operands
        if stored.quantization and stored.data_type.dtype.itemsize == 1:
            shift = -128 - np.iinfo(stored.data_type.dtype).min
            return Quantization.per_tensor(stored.quantization.scale, stored.quantization.offset + shift)
    return fixed_scale(value.producer) if value.producer in placement.layers else None


class Layout:
    """`forms` has one for each layer. `scales` has the tensors that are stored in 8 bits, times their factors."""

    def __init__(self, calibration: Calibration, choice: Choice) -> None:
        self._calibration, self._choice = calibration, choice
        self._placement = calibration.candidates.of_only(choice.in_8_bits)
        self._gates = {gate for group in choice.per_channel for gate in group.gates}
        self.scalings = self._scalings()
        self.scales = self._scales()
        # The tensors that are made with their factors, since that costs nothing.
        self._scaled: set[Value] = set()
        self.forms: dict[Layer, Form] = {}
        row_scaled = {form.layer: form for form in choice.row_scaled}
        for layer in self._placement.network.layers:
            self.forms[layer] = form = row_scaled.get(layer) or self._form(layer)
            if form.gives.exponents is not None:
                self._scaled.add(layer.output)

    def _scalings(self) -> dict[Value, Scaling]:
        """A group that is all in float needs no factors."""
        equalization, stored = self._calibration.equalization, set(self._placement.tensors())
        found: dict[Value, Scaling] = {}
        for group in equalization.groups:
            scaling = Scaling.PER_CHANNEL if group in self._choice.per_channel else Scaling.EQUALIZED
            if not stored.isdisjoint(group.values):
                found |= {value: scaling for value in group.values if value in equalization.exponents[scaling]}
        return found

    def _scales(self) -> dict[Value, Quantization]:
        found: dict[Value, Quantization] = {}
        for group in self._placement.scale_groups():
            given = [steps for value in group if (steps := _given_scale(value, self._placement))]
            makers = [value for value in group if not self._placement.copies(value.producer)] or group
            tensors = tuple((value, self.scalings.get(value)) for value in makers)
            found |= dict.fromkeys(group, given[0] if given else self._calibration.range_of(tensors))
        return found

    def storage(self, value: Value, *, scaled: bool = True, rounded: bool = True) -> Storage:
        scaling = self.scalings.get(value) if scaled else None
        exponents = self._calibration.equalization.exponents[scaling][value] if scaling else None
        return Storage(exponents, self.scales.get(value) if rounded else None)

    def _form(self, layer: Layer) -> Form:
        is_narrow, x, output = layer in self._choice.in_8_bits, layer.inputs[0], layer.outputs[0]
        scalable = self._calibration.equalization.scaled_inputs.get(layer)
        passes_factors = scalable is not None and (is_narrow or not self._scaled.isdisjoint(scalable))
        takes = [
            self.storage(value, scaled=passes_factors and value in (scalable or ()), rounded=is_narrow)
            for value in layer.inputs
        ]
        makes_factors = passes_factors or (scalable is not None and Trait.WEIGHTED in layer.traits)
        gives = self.storage(output, scaled=makes_factors, rounded=is_narrow)
        if not is_narrow:
            return forms.InFloat(layer, takes, gives)
        if Trait.WEIGHTED in layer.traits:
            (reader, *_), calibration = self._placement.readers[output], self._calibration
            stored = reader.output if reader and self._placement.is_fused(output) else output
            return forms.Weighted(
                layer, takes, gives, self.scales[stored].scale, calibration.means.get(x), calibration.recipe
            )
        if layer in self._gates and x in self.scalings:
            return forms.Gate(layer, [self.storage(x) if x in self._scaled else Storage(None, forms.GATE_STEPS)], gives)
        is_prelu = isinstance(layer.descriptor, nn.PreluDescriptor) and gives.steps
        return (forms.Prelu if is_prelu else forms.Plain)(layer, takes, gives)
