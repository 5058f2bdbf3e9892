"""Dense layers and embedding tables with a scale for each row, such as a token is.

Arm NN has one scale for a whole tensor, so the file applies its own, in float, around an 8-bit layer:

    smoothed = x / smoothing                     # moves the spread of the channels into the weights (SmoothQuant)
    peaks = max(abs(smoothed)) along each row    # at run time
    y = dense_in_8_bits(smoothed / peaks) * ranges * peaks + bias
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from armnnc import network as nn
from armnnc.accuracy.gradients import Site
from armnnc.builder import Builder
from armnnc.network import ActivationFunction, Layer, Quantization, Value
from armnnc.network.tensor import Array
from armnnc.passes.matching import weighs_last_axis
from armnnc.quantizer.clipping import round_trip
from armnnc.quantizer.forms import Form, Storage, real_constant, rounded
from armnnc.quantizer.placement import INT8, Placement
from armnnc.quantizer.recipe import Recipe
from armnnc.quantizer.statistics import Extremes, with_headroom
from armnnc.quantizer.weights import RoundedWeights, Weights, rounded_weights, weighted_sum
from armnnc.target.costs import elementwise_instructions, instructions

_ROW_MAXIMUM = nn.ReduceDescriptor(True, (1,), nn.ReduceOperation.Max)
_UNIT_STEPS = Quantization.per_tensor(1 / 127)
# Keeps a row of zeros from being divided by 0.
_LEAST_PEAK = 1e-20
# Mul, Abs, Reduce, Div and Quantize before the layer; Dequantize, two Muls and the bias after it.
_PASSES_BEFORE, _PASSES_AFTER = 5, 4


def smoothing(x: Extremes, weights: Sequence[Array], recipe: Recipe) -> Array:
    """What to divide each input channel by. Its weights are multiplied by the same."""
    largest_weights = np.max([np.abs(each).max(0) for each in weights], 0)
    inputs, columns = (
        with_headroom(each, 1, recipe.quiet_channels).astype(np.float64) for each in (x.magnitudes, largest_weights)
    )
    ratios = inputs**recipe.migration / columns ** (1 - recipe.migration)
    return np.asarray((ratios / np.median(ratios)).clip(1 / recipe.most_smoothing, recipe.most_smoothing), np.float32)


class RowScaledDense(Form):
    def __init__(
        self, layer: Layer, inverse_smoothing: Array, siblings: int, recipe: Recipe, *, is_inner: bool
    ) -> None:
        """`siblings` counts the layers that share the quantised input. The last layer keeps one range for all."""
        super().__init__(layer, [Storage()] * len(layer.inputs), Storage())
        self._inverse_smoothing, self._siblings = inverse_smoothing, siblings
        self._recipe, self._is_inner = recipe, is_inner
        self._bias = Weights.of(layer).bias
        self._extremes = Extremes()

    @property
    def instructions(self) -> float:
        before = _PASSES_BEFORE * elementwise_instructions(self.layer.inputs[0].size) / self._siblings
        after = _PASSES_AFTER * elementwise_instructions(self.layer.output.size)
        return before + instructions(self.layer, in_8_bits=True) + after

    def _normalized(self, x: Array) -> tuple[Array, Array]:
        smoothed = x * self._inverse_smoothing
        peaks = np.abs(smoothed).max(1, keepdims=True) + np.float32(_LEAST_PEAK)
        return smoothed / peaks, peaks

    def observe(self, x: Array, result: Array) -> None:
        _, peaks = self._normalized(x)
        # Where the bias has swallowed the product's digits, what is left of it says nothing.
        is_lost = np.abs(result - self._bias) <= 1e-6 * np.abs(self._bias)
        self._extremes.add(np.where(is_lost, 0, result - self._bias) / peaks)

    @cached_property
    def _ranges(self) -> Array:
        magnitudes = self._extremes.magnitudes
        if self._is_inner:
            return with_headroom(magnitudes, self._recipe.row_headroom, self._recipe.quiet_channels)
        return with_headroom(magnitudes.max(keepdims=True), self._recipe.row_headroom_of_all, 0)

    @cached_property
    def _weights(self) -> RoundedWeights:
        unbiased = Weights(self.layer.inputs[1].data, np.zeros_like(self._bias))
        scaled = unbiased.between(self.layer, self._inverse_smoothing, 1 / self._ranges)
        return rounded_weights(self.layer, scaled, (_UNIT_STEPS.scale, _UNIT_STEPS.scale), None, self._recipe)

    def simulate(self, site: Site) -> Array:
        normalized, peaks = self._normalized(site.operands[0])
        product = weighted_sum(self.layer, round_trip(normalized, _UNIT_STEPS), self._weights)
        return np.asarray(round_trip(product, _UNIT_STEPS) * self._ranges * peaks + self._bias)

    def build(self, b: Builder, layer: Layer, inputs: list[Value]) -> Sequence[Value]:
        dense = replace(layer.descriptor_as(nn.FullyConnectedDescriptor), bias_enabled=False)
        smoothed = b.remember((layer.inputs[0], "smoothed"), lambda: b.mul(inputs[0], self._inverse_smoothing))
        # On CpuAcc, the activation is three times as fast as the elementwise Abs.
        largest = b.emit(_ROW_MAXIMUM, b.activation(smoothed, ActivationFunction.Abs))
        peaks = b.linear(largest, 1, _LEAST_PEAK)
        normalized = rounded(b, b.div(smoothed, peaks), _UNIT_STEPS)
        product = rounded(b, b.emit(dense, normalized, real_constant(b, self._weights.weights)), _UNIT_STEPS)
        if len(self._ranges) == 1:
            scaled = b.mul(product, b.linear(peaks, float(self._ranges[0])))
        else:
            scaled = b.mul(b.mul(product, self._ranges), peaks)
        return [b.add(scaled, self._bias) if self._bias.any() else scaled]


class RowScaledTable(Form):
    """An 8-bit table, and one of floats with the peak of each of its rows."""

    @property
    def instructions(self) -> float:
        return 2 * instructions(self.layer) + 2 * elementwise_instructions(self.layer.output.size)

    @staticmethod
    def _peaks(rows: Array) -> Array:
        return np.asarray(np.abs(rows).max(-1, keepdims=True) + np.float32(_LEAST_PEAK))

    def simulate(self, site: Site) -> Array:
        rows = site.operands[0][site.operands[1]]
        peaks = self._peaks(rows)
        return np.asarray(round_trip(rows / peaks, _UNIT_STEPS) * peaks)

    def build(self, b: Builder, layer: Layer, inputs: list[Value]) -> Sequence[Value]:
        table, indices = inputs
        peaks = b.remember((table, "peaks"), lambda: b.constant(self._peaks(table.data)))
        stored = b.remember(
            (table, "rows"), lambda: b.constant(np.rint(table.data / peaks.data * 127), INT8, _UNIT_STEPS)
        )
        rows = b.dequantize(b.emit(layer.descriptor, stored, indices))
        return [b.mul(rows, b.emit(layer.descriptor, peaks, indices))]


def row_scaled_forms(placement: Placement, extremes: Mapping[Value, Extremes]) -> dict[Layer, Form]:
    """For each layer that can have one."""
    forms: dict[Layer, Form] = {}
    readers: dict[Value, list[Layer]] = {}
    for layer in placement.ordered() if placement.recipe.scales_rows else ():
        if placement.looks_up_table(layer) and layer.descriptor == nn.GatherDescriptor(0) and layer.inputs[0].rank == 2:
            forms[layer] = RowScaledTable(layer, [Storage()] * 2, Storage())
        elif isinstance(layer.descriptor, nn.FullyConnectedDescriptor) and weighs_last_axis(layer):
            readers.setdefault(layer.inputs[0], []).append(layer)
    if not placement.draft.target.has(nn.ReduceDescriptor):
        return forms
    inner = placement.inner_values()
    for x, layers in readers.items():
        inverse = 1 / smoothing(extremes[x], [layer.inputs[1].data for layer in layers], placement.recipe)
        forms |= {
            layer: RowScaledDense(layer, inverse, len(layers), placement.recipe, is_inner=layer.output in inner)
            for layer in layers
        }
    return forms
