"""Streams the samples twice: for each channel's extremes, and then, with the factors known, for histograms."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from math import log, sqrt

import numpy as np

from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.errors import UsageError
from armnnc.network import Layer, Quantization, Trait, Value
from armnnc.network.tensor import Array
from armnnc.progress import StageProgress
from armnnc.quantizer.clipping import best_range
from armnnc.quantizer.equalization import Equalization, Scaling
from armnnc.quantizer.margins import margins_of
from armnnc.quantizer.placement import Placement
from armnnc.quantizer.row_scaling import row_scaled_forms
from armnnc.quantizer.running import DraftRunner, energy
from armnnc.quantizer.statistics import Extremes, Histogram
from armnnc.reference.numbers import decode
from armnnc.samples.arrays import Sample
from armnnc.streams.feed import Feed

# A tensor, with the factors that it has, if any.
Scaled = tuple[Value, Scaling | None]

# Other samples reach further than those seen: by this share after one sample, and by less after many.
_GROWTH = 0.6
# A range is to hold for this many times as many samples. Among many pixels a peak is a single outlier, but in a small
# tensor it may be the very sign of a class that was not seen.
_MORE_SAMPLES, _MORE_SAMPLES_IF_SMALL = 10, 1000
_MANY_ROWS, _FEWEST_FOR_A_TAIL = 256, 32
# A channel of a last layer that spans less than this share of the whole would be lost in its steps.
_SWALLOWED, _FEWEST_SIGHTINGS = 1 / 128, 16


class Calibration:
    """What the samples show of a draft. `candidates` are the layers that may be in 8 bits."""

    def __init__(
        self, draft: Draft, runner: DraftRunner, feed: Feed, excluded: Collection[Layer], step: StageProgress
    ) -> None:
        """`runner` need compute only the layers that are not `excluded`."""
        self._runner, self._feed, self._step = runner, feed, step
        self.runs = len(feed)
        self.margins = margins_of(runner.network)
        self._extremes: dict[Value, Extremes] = defaultdict(Extremes)
        # Of each weighted layer's input, over the samples.
        self.means: dict[Value, Array] = {}
        # Of each of the runner's outputs, in the average sample.
        self.energies: dict[Value, float] = defaultdict(float)
        self._histograms: dict[Scaled, Histogram] = {}
        self._ranges: dict[tuple[Scaled, ...], Quantization] = {}
        self.candidates = Placement.of(draft, excluded)
        self._find_extremes()
        if unfit := [*self._unbounded_layers(draft), *self._swallowing_layers()]:
            self.candidates = Placement.of(draft, {*excluded, *unfit})
        self.equalization = Equalization(self.candidates, self._extremes)
        self.row_scaled = row_scaled_forms(self.candidates, self._extremes)
        self._find_distributions()

    def _bindings(self) -> list[Value]:
        network = self._runner.network
        return [each.value for each in (*network.inputs, *network.outputs) if each.value.data_type is F32]

    def _find_extremes(self) -> None:
        layers, count = self.candidates.layers, self.runs
        watched = {*self._bindings(), *(value for layer in layers for value in (*layer.inputs, layer.output))}
        # The channels' reach before an activation says how far they may get after it.
        watched.update([value.operands[0] for value in watched if Trait.UNARY in value.made_by_traits])
        weighted = (layer for layer in layers if Trait.WEIGHTED in layer.traits)
        self.means = {layer.inputs[0]: np.zeros(layer.inputs[0].shape, np.float32) for layer in weighted}

        def observe(value: Value, array: Array) -> Array:
            if value in watched and value.data_type is F32:
                self._extremes[value].add(array)
            if value in self.margins:
                self.margins[value].observe(array)
            if value in self.means:
                with np.errstate(invalid="ignore"):
                    self.means[value] += array / np.float32(count)
            return array

        for done, outputs in enumerate(self._feed.play(partial(self._runner.run, observe=observe)), 1):
            for binding, array in zip(self._runner.network.outputs, outputs):
                self.energies[binding.value] += energy(decode(binding.info, array)) / count
            self._step(done, 2 * count)

    def _unbounded_layers(self, draft: Draft) -> list[Layer]:
        """Those that read or write NaN or infinity."""
        unbounded = {value for value, seen in self._extremes.items() if not seen.is_bounded}
        for name, _, value in draft.network.inputs:
            if value in unbounded:
                raise UsageError(f"the data for input {name!r} holds NaN or infinite values, which no scale can cover")
        return [layer for layer in draft.network.layers if not unbounded.isdisjoint((*layer.inputs, *layer.outputs))]

    def _swallowing_layers(self) -> Iterator[Layer]:
        """Last layers such as one that gives both boxes and scores. The outputs' noise would not show that loss."""
        inner = self.candidates.inner_values()
        for layer in self.candidates.layers:
            if Trait.WEIGHTED in layer.traits and layer.output not in inner:
                seen = self._extremes[layer.output]
                spans = seen.high - seen.low
                has_many = self.runs * layer.output.size >= _FEWEST_SIGHTINGS * len(spans)
                if has_many and ((spans > 0) & (spans < _SWALLOWED * (seen.high.max() - seen.low.min()))).any():
                    yield layer

    def _as_stored(self, value: Value, scaling: Scaling | None, array: Array) -> Array:
        """With its factors, which hide from the range what the functions after it cannot tell apart."""
        factors = self.equalization.factors(value, scaling)
        if scaling is Scaling.PER_CHANNEL:
            array = array.clip(*self.equalization.telling[value])
        return array if factors is None else array * factors

    def _find_distributions(self) -> None:
        scalings: dict[Value, list[Scaling | None]] = {}
        for value in (*self.candidates.tensors(), *self._bindings()):
            seen = self._extremes.get(value)
            if seen is None or not seen.is_bounded:
                continue
            own = [scaling for scaling, exponents in self.equalization.exponents.items() if value in exponents]
            # One that has factors either way is never stored without.
            scalings[value] = [*own] if len(own) == len(Scaling) else [*own, None]
            for scaling in scalings[value]:
                low, high = (self._as_stored(value, scaling, end) for end in (seen.low, seen.high))
                self._histograms[value, scaling] = Histogram(float(low.min()), float(high.max()))

        def run(sample: Sample) -> list[Array]:
            held = self._runner.inputs_of(sample)
            for value, array in held.items():
                self._count(value, array, scalings)
            for value, array in self._runner.walk(held):
                self._count(value, array, scalings)
                if value.producer in self.row_scaled:
                    self.row_scaled[value.producer].observe(self._runner.tensor(value.operands[0], held), array)
            return self._runner.outputs(held)

        for done, _ in enumerate(self._feed.play(run), 1):
            self._step(self.runs + done, 2 * self.runs)

    def _count(self, value: Value, array: Array, scalings: dict[Value, list[Scaling | None]]) -> None:
        for scaling in scalings.get(value, ()):
            self._histograms[value, scaling].add(self._as_stored(value, scaling, array))

    def is_bounded(self, value: Value) -> bool:
        return value in self._extremes and self._extremes[value].is_bounded

    def range_of(self, tensors: tuple[Scaled, ...]) -> Quantization:
        """The best scale and zero point that these tensors can share."""
        if tensors not in self._ranges:
            histograms = {value: self._histograms[value, scaling] for value, scaling in tensors}
            has_own_ranges = any(scaling is Scaling.PER_CHANNEL for _, scaling in tensors)
            readers = None if has_own_ranges else self.candidates.readers
            growths = {value: self._growth(value, histogram) for value, histogram in histograms.items()}
            self._ranges[tensors] = best_range(histograms, readers, growths)
        return self._ranges[tensors]

    def _growth(self, value: Value, histogram: Histogram) -> float:
        """With an exponential tail, the highest peak rises above their mean with the logarithm of their number."""
        if histogram.has_few_levels:
            return 1
        is_large = value.size // (value.shape or (1,))[-1] >= _MANY_ROWS
        times = _MORE_SAMPLES if is_large else _MORE_SAMPLES_IF_SMALL
        above_mean = 1 - 1 / self._extremes[value].variability
        return 1 + max(_GROWTH / sqrt(self.runs), above_mean * log(times, max(self.runs, _FEWEST_FOR_A_TAIL)))
