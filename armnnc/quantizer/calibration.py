"""Streams the samples twice: for each channel's extremes, and then, with the factors known, for histograms."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from math import log, sqrt

import numpy as np

from armnnc.accuracy.account import Account
from armnnc.accuracy.comparison import comparable_marks
from armnnc.accuracy.intervals import energy
from armnnc.accuracy.readings import Scores
from armnnc.accuracy.recognition import LONG_ROW
from armnnc.accuracy.structure import reads_tokens
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.errors import UsageError
from armnnc.network import Layer, Quantization, Trait, Value
from armnnc.network.graph import Origin, ancestors
from armnnc.network.tensor import Array
from armnnc.progress import StageProgress
from armnnc.quantizer.clipping import best_range
from armnnc.quantizer.equalization import Equalization, Scaling
from armnnc.quantizer.placement import Placement
from armnnc.quantizer.recipe import Recipe
from armnnc.quantizer.rotation import may_be_rotated, with_rotated_forms
from armnnc.quantizer.row_scaling import row_scaled_forms
from armnnc.quantizer.running import DraftRunner
from armnnc.quantizer.scores import logits_behind
from armnnc.quantizer.statistics import Extremes, Histogram, RowSample
from armnnc.quantizer.weights import widened
from armnnc.reference.evaluator import Tensors
from armnnc.reference.unrounded import as_real
from armnnc.samples.arrays import Sample
from armnnc.streams.feed import Feed

# A tensor, with the factors that it has, if any.
Scaled = tuple[Value, Scaling | None]


class Calibration:
    """What the samples show of a draft. `candidates` are the layers that may be in 8 bits.

    `usual` is the draft's account against itself: it has how each output is read, and how much varies in it.
    """

    def __init__(
        self,
        draft: Draft,
        feed: Feed,
        keep_float: Collection[Origin],
        recipe: Recipe,
        step: StageProgress,
        *,
        of_outputs: bool,
    ) -> None:
        """The ranges `of_outputs` are needed only if those are to be int8."""
        self._feed, self.recipe, self._step = feed, recipe, step
        self.runs = len(feed)
        network = draft.network
        self.usual = Account(network, comparable_marks(draft))
        choices = self.usual.choices
        self.runner = DraftRunner(network, [*choices.values, *(each.value for each in network.outputs if of_outputs)])
        # The energy of each state and cache, in the average run.
        self._carried = {each.value: 0.0 for each in network.outputs if each.name in network.contract.fed_back}
        # Nothing would show what 8 bits do to the other layers.
        measured = ancestors([*choices.values, *self._carried]) - choices.astray
        excluded = {each for each in network.layers if each.outputs[0] not in measured or each.origin in keep_float}
        self._extremes: dict[Value, Extremes] = defaultdict(Extremes)
        # Of each weighted layer's input, over the samples.
        self.means: dict[Value, Array] = {}
        # As Int8Record has them.
        self.variances: dict[str, list[float]] = {}
        self._histograms: dict[Scaled, Histogram] = {}
        self._ranges: dict[tuple[Scaled, ...], Quantization] = {}
        self.candidates = Placement.of(draft, recipe, excluded)
        rotated = (layer.inputs[0] for layer in self.candidates.layers if may_be_rotated(layer, recipe))
        rows = {x: RowSample(recipe.rows_for_directions, x.shape[-1]) for x in rotated}
        self._find_extremes(rows)
        seen = [scores.has_seen_any for _, scores in self.usual.of_kind(Scores)]
        self.saw_no_object = bool(seen) and not any(seen)
        logits, unknown = logits_behind(self.usual)
        # The range that a tensor gets at the least.
        self._room = dict.fromkeys(logits, (-recipe.room_for_logits, recipe.room_for_logits))
        self._room |= {value: (0, 1) for value, scores in self.usual.of_kind(Scores) if not scores.are_logits}
        if unfit := [*self._unbounded_layers(draft), *unknown]:
            self.candidates = Placement.of(draft, recipe, excluded.union(unfit))
        self.equalization = Equalization(self.candidates, self._extremes)
        plain = row_scaled_forms(self.candidates, self._extremes)
        forms = with_rotated_forms(plain, rows, reads_tokens=reads_tokens(network))
        self.row_scaled = {layer: each for layer, each in forms.items() if layer.output not in logits}
        self._find_distributions()

    def seeds(self, tensors: Tensors, rng: np.random.Generator) -> Tensors:
        """As the account's. State and caches show their errors only in later runs, and count as one more output."""
        seeds = self.usual.seeds(tensors, rng)
        for value, total in self._carried.items():
            signs = rng.choice(np.array([-1, 1], np.float32), value.shape)
            seeds.setdefault(value, signs / np.float32(sqrt(len(self._carried) * total or np.inf)))
        return seeds

    def _bindings(self) -> list[Value]:
        network = self.runner.network
        return [each.value for each in (*network.inputs, *network.outputs) if each.value.data_type is F32]

    def _find_extremes(self, rows: dict[Value, RowSample]) -> None:
        layers, count = self.candidates.layers, self.runs
        watched = {*self._bindings(), *(value for layer in layers for value in (*layer.inputs, layer.output))}
        # The channels' reach before an activation says how far they may get after it.
        watched.update([value.operands[0] for value in watched if Trait.UNARY in value.made_by_traits])
        weighted = (layer for layer in layers if Trait.WEIGHTED in layer.traits and self.recipe.corrects_bias)
        self.means = {layer.inputs[0]: np.zeros(layer.inputs[0].shape, np.float32) for layer in weighted}

        def observe(value: Value, array: Array) -> Array:
            if value in watched and value.data_type is F32:
                self._extremes[value].add(array)
            if value in rows:
                rows[value].add(array)
            if value in self.means:
                with np.errstate(invalid="ignore"):
                    self.means[value] += array / np.float32(count)
            return array

        small: dict[Value, list[Array]] = {value: [] for value in self.usual.choices.values if value.size < LONG_ROW}
        for done, tensors in enumerate(self.runner.play(self._feed, partial(self.runner.run, observe=observe)), 1):
            self.usual.add(tensors, tensors)
            for value in self._carried:
                self._carried[value] += energy(tensors[value]) / count
            for value, arrays in small.items():
                arrays.append(np.nan_to_num(as_real(value, tensors[value]).ravel(), posinf=0, neginf=0))
            self._step(done, 2 * count)
        for value, arrays in small.items():
            self.variances |= dict.fromkeys(self.usual.names_of(value), np.var(arrays, 0, np.float64).tolist())

    def _unbounded_layers(self, draft: Draft) -> list[Layer]:
        """Those that read or write NaN or infinity."""
        unbounded = {value for value, seen in self._extremes.items() if not seen.is_bounded}
        for name, _, value in draft.network.inputs:
            if value in unbounded:
                raise UsageError(f"the data for input {name!r} holds NaN or infinite values, which no scale can cover")
        return [layer for layer in draft.network.layers if not unbounded.isdisjoint((*layer.inputs, *layer.outputs))]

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
            held = self.runner.inputs_of(sample)
            for value, array in held.items():
                self._count(value, array, scalings)
            for value, array in self.runner.walk(held):
                self._count(value, array, scalings)
                for form in self.row_scaled.get(value.producer, ()) if value.producer else ():
                    form.observe(self.runner.tensor(value.operands[0], held), array)
            return self.runner.outputs(held)

        for done, _ in enumerate(self.runner.play(self._feed, run), 1):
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
            steps = best_range(histograms, readers, growths, self.recipe)
            for value in self._room.keys() & histograms:
                steps = widened(steps, *self._room[value])
            self._ranges[tensors] = steps
        return self._ranges[tensors]

    def _growth(self, value: Value, histogram: Histogram) -> float:
        """With an exponential tail, the highest peak rises above their mean with the logarithm of their number."""
        if histogram.has_few_levels:
            return 1
        recipe = self.recipe
        is_large = value.size // (value.shape or (1,))[-1] >= recipe.many_rows
        times = recipe.more_samples if is_large else recipe.more_samples_if_small
        above_mean = 1 - 1 / self._extremes[value].variability
        return 1 + max(
            recipe.growth / sqrt(self.runs), above_mean * log(times, max(self.runs, recipe.fewest_for_a_tail))
        )
