"""Dense layers and embedding tables with a scale for each row, such as a token is.

Arm NN has one scale for a whole tensor, so the file applies its own, in float, around an 8-bit layer:

    peaks = max(abs(x)) along each row    # at run time
    y = dense_in_8_bits(x / peaks) * ranges * peaks + bias
"""

from abc import abstractmethod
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
# Abs, Reduce, Div and Quantize before the layer; Dequantize, two Muls and the bias after it.
_PASSES_BEFORE, _PASSES_AFTER = 4, 4


class RowScaledDense(Form):
    def __init__(self, layer: Layer, siblings: int, recipe: Recipe, *, is_inner: bool) -> None:
        """`siblings` counts the layers that share the quantised input. The last layer keeps one range for all."""
        super().__init__(layer, [Storage()] * len(layer.inputs), Storage())
        self.siblings = siblings
        self.recipe = recipe
        self.is_inner = is_inner
        self._bias = Weights.of(layer).bias
        self._least_peak = _LEAST_PEAK
        self._extremes = Extremes()

    @property
    def instructions(self) -> float:
        before = _PASSES_BEFORE * elementwise_instructions(self.layer.inputs[0].size) / self.siblings
        after = _PASSES_AFTER * elementwise_instructions(self.layer.output.size)
        return before + instructions(self.layer, in_8_bits=True) + after

    # The result is restored(prepared(x) @ matrix.T) + added(x). Each form changes these parts, and how each is built.

    @abstractmethod
    def _prepared(self, x: Array) -> Array: ...

    def _matrix(self) -> Array:
        return self.layer.inputs[1].data

    def _stored(self, product: Array) -> Array:
        return product

    def _restored(self, stored: Array) -> Array:
        return stored

    def _added(self, x: Array) -> Array:
        return self._bias

    @abstractmethod
    def _build_prepared(self, b: Builder, layer: Layer, x: Value) -> Value: ...

    def _build_result(self, b: Builder, layer: Layer, x: Value, stored: Value) -> Value:
        return b.add(stored, self._bias) if self._bias.any() else stored

    def _normalized(self, x: Array) -> tuple[Array, Array]:
        prepared = self._prepared(x)
        peaks = np.abs(prepared).max(1, keepdims=True) + np.float32(self._least_peak)
        return prepared / peaks, peaks

    def observe(self, x: Array, result: Array) -> None:
        _, peaks = self._normalized(x)
        added = self._added(x)
        product = result - added
        # Where what is added has swallowed the product's digits, what is left of it says nothing.
        product[np.abs(product) <= 1e-6 * np.abs(added)] = 0
        self._extremes.add(self._stored(product) / peaks)

    def _one_range(self) -> Array:
        return with_headroom(self._extremes.magnitudes.max(keepdims=True), self.recipe.row_headroom_of_all, 0)

    @cached_property
    def _ranges(self) -> Array:
        if self.is_inner:
            return with_headroom(self._extremes.magnitudes, self.recipe.row_headroom, self.recipe.quiet_channels)
        return self._one_range()

    @cached_property
    def _weights(self) -> RoundedWeights:
        scaled = Weights(self._matrix() / self._ranges[:, None], np.zeros_like(self._bias))
        return rounded_weights(self.layer, scaled, (_UNIT_STEPS.scale, _UNIT_STEPS.scale), None, self.recipe)

    def simulate(self, site: Site) -> Array:
        x = site.operands[0]
        normalized, peaks = self._normalized(x)
        product = weighted_sum(self.layer, round_trip(normalized, _UNIT_STEPS), self._weights)
        return np.asarray(self._restored(round_trip(product, _UNIT_STEPS) * self._ranges * peaks) + self._added(x))

    def build(self, b: Builder, layer: Layer, inputs: list[Value]) -> Sequence[Value]:
        dense = replace(layer.descriptor_as(nn.FullyConnectedDescriptor), bias_enabled=False)
        prepared = self._build_prepared(b, layer, inputs[0])
        # On CpuAcc, the activation is three times as fast as the elementwise Abs.
        largest = b.emit(_ROW_MAXIMUM, b.activation(prepared, ActivationFunction.Abs))
        peaks = b.linear(largest, 1, self._least_peak)
        normalized = rounded(b, b.div(prepared, peaks), _UNIT_STEPS)
        product = rounded(b, b.emit(dense, normalized, real_constant(b, self._weights.weights)), _UNIT_STEPS)
        if len(self._ranges) == 1:
            scaled = b.mul(product, b.linear(peaks, float(self._ranges[0])))
        else:
            scaled = b.mul(b.mul(product, self._ranges), peaks)
        return [self._build_result(b, layer, inputs[0], scaled)]


def smoothing(x: Extremes, weights: Sequence[Array], recipe: Recipe) -> Array:
    """What to divide each input channel by. Its weights are multiplied by the same."""
    largest_weights = np.max([np.abs(each).max(0) for each in weights], 0)
    inputs, columns = (
        with_headroom(each, 1, recipe.quiet_channels).astype(np.float64) for each in (x.magnitudes, largest_weights)
    )
    ratios = inputs**recipe.migration / columns ** (1 - recipe.migration)
    return np.asarray((ratios / np.median(ratios)).clip(1 / recipe.most_smoothing, recipe.most_smoothing), np.float32)


class SmoothedDense(RowScaledDense):
    """Moves the spread of the input's channels into the weights first, as SmoothQuant does."""

    def __init__(self, layer: Layer, inverse: Array, siblings: int, recipe: Recipe, *, is_inner: bool) -> None:
        super().__init__(layer, siblings, recipe, is_inner=is_inner)
        self._inverse = inverse

    @property
    def instructions(self) -> float:
        return super().instructions + elementwise_instructions(self.layer.inputs[0].size) / self.siblings

    def _prepared(self, x: Array) -> Array:
        return np.asarray(x * self._inverse)

    def _matrix(self) -> Array:
        return np.asarray(super()._matrix() / self._inverse)

    def _build_prepared(self, b: Builder, layer: Layer, x: Value) -> Value:
        return b.remember((layer.inputs[0], "smoothed"), lambda: b.mul(x, self._inverse))


class RowScaledTable(Form):
    """An 8-bit table, and one of floats with the peak of each of its rows. Its columns are evened out halfway first."""

    @property
    def instructions(self) -> float:
        return 2 * instructions(self.layer) + 3 * elementwise_instructions(self.layer.output.size)

    @cached_property
    def _columns(self) -> Array:
        sizes = np.abs(self.layer.inputs[0].data).mean(0)
        return np.sqrt(with_headroom(sizes / (sizes.max() or 1), 1, 0))

    def _rounded(self, rows: Array) -> tuple[Array, Array]:
        """The stored numbers, and the peaks."""
        even = rows / self._columns
        peaks = np.abs(even).max(-1, keepdims=True) + np.float32(_LEAST_PEAK)
        return np.rint(even / peaks * 127).astype(np.int8), peaks

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        return self._rounded(self.layer.inputs[0].data)

    def simulate(self, site: Site) -> Array:
        stored, peaks = self._rounded(site.operands[0][site.operands[1]])
        return np.asarray(stored * (peaks / 127) * self._columns)

    def build(self, b: Builder, layer: Layer, inputs: list[Value]) -> Sequence[Value]:
        table, indices = inputs
        stored = b.remember((table, "rows"), lambda: b.constant(self._table[0], INT8, _UNIT_STEPS))
        peaks = b.remember((table, "peaks"), lambda: b.constant(self._table[1]))
        rows = b.dequantize(b.emit(layer.descriptor, stored, indices))
        return [b.mul(b.mul(rows, b.emit(layer.descriptor, peaks, indices)), self._columns)]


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
            layer: SmoothedDense(layer, inverse, len(layers), placement.recipe, is_inner=layer.output in inner)
            for layer in layers
        }
    return forms
