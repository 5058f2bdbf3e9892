"""The quantiser's steps in their order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.errors import UsageError
from armnnc.network import Quantization, Trait, Value
from armnnc.network.graph import Origin, before_moves
from armnnc.network.record import Int8Record
from armnnc.passes.running import Pass, run_passes
from armnnc.progress import Progress
from armnnc.quantizer.calibration import Calibration
from armnnc.quantizer.channel_scales import PREPARING
from armnnc.quantizer.floor import DEFAULT_FLOOR, Meter, ending_at, measured_part
from armnnc.quantizer.gradients import random_seeds
from armnnc.quantizer.insertion import InsertQuantization
from armnnc.quantizer.mixed_precision import MixedPrecision
from armnnc.quantizer.notes import list_float_layers
from armnnc.quantizer.placement import INT8, fixed_scale
from armnnc.quantizer.plan import Choice, Plan
from armnnc.quantizer.record import fingerprint
from armnnc.quantizer.running import DraftRunner
from armnnc.quantizer.search import Search
from armnnc.quantizer.sensitivity import Seeds, Sensitivity
from armnnc.quantizer.splitting import split
from armnnc.reference.evaluator import Tensors
from armnnc.streams.feed import Feed
from armnnc.target.fixed_scales import fixed_quantization

_FEW_SAMPLES = 8


@dataclass(frozen=True)
class Int8Options:
    # Takes a draft through the remaining passes.
    finish: Callable[[Draft], Draft]
    progress: Progress
    bindings: bool = False
    min_snr: float | None = None
    keep_float: frozenset[Origin] = frozenset()


def refuse_if_quantized(draft: Draft) -> None:
    """Quantised weights alone are no obstacle."""
    if not any(isinstance(layer.descriptor, nn.QuantizeDescriptor) for layer in draft.network.layers):
        return
    for layer in draft.network.layers:
        has_stored_weights = Trait.WEIGHTED in layer.traits and layer.inputs[1].stored
        if has_stored_weights and isinstance(before_moves(layer.inputs[0]).made_by, nn.DequantizeDescriptor):
            raise UsageError(
                f"the model is already quantised, from {layer.origin.location} on; "
                "convert it without --int8, or give --int8 the float model"
            )


def quantize(draft: Draft, feed: Feed, options: Int8Options) -> Draft:
    """From a simplified float draft to a finished one in 8 bits."""
    quantizer = Quantizer(run_passes(PREPARING, draft), feed, options)
    return quantizer.finished(quantizer.choose())


class Quantizer:
    """Calibrates as it is made."""

    def __init__(self, draft: Draft, feed: Feed, options: Int8Options) -> None:
        self._draft, self._options, self._fingerprint = draft, options, fingerprint(feed.samples)
        inputs = {each.name: each.value for each in draft.network.inputs}
        self._carried = {draft.network.outputs[place].value for place in feed.places}
        self._carried.update(inputs[each.input.name] for each in feed.carried)
        self._measured, feed = measured_part(draft, feed)
        self._feeds = split(feed, self._measured.network, checks_all=options.min_snr is not None)
        self._runner = runner = DraftRunner(self._measured.network)
        if options.bindings and self._measured is not draft:
            outputs = (each.value for each in (*self._measured.network.outputs, *draft.network.outputs))
            runner = DraftRunner(ending_at(draft, list(dict.fromkeys(outputs))).network)
        # Nothing would show what 8 bits do to the layers after a choice.
        layers = set(self._measured.network.layers)
        excluded = [each for each in draft.network.layers if each not in layers or each.origin in options.keep_float]
        step = partial(options.progress, "calibrating")
        self.calibration = Calibration(draft, runner, self._feeds.for_ranges, excluded, step)
        judged = {each.value for each in self._measured.network.outputs} - self._carried
        # --min-snr replaces the whole of the usual floor.
        margins = self.calibration.margins if options.min_snr is None else {}
        self._margins = {value: each for value, each in margins.items() if value in judged}
        self._last: tuple[Choice, Draft] | None = None

    def choose(self) -> Choice:
        if not self.calibration.candidates.layers:
            return Choice()
        progress, min_snr = self._options.progress, self._options.min_snr
        step = partial(progress, "measuring layers")
        sensitivity = Sensitivity(self.calibration, self._runner, self._feeds.for_layers, self._seeds(), step)
        progress("choosing forms", 0, 0)
        search = Search(MixedPrecision(self.calibration, sensitivity))
        meter = Meter(self._runner, self._feeds.for_floor, min_snr, partial(progress, "measuring accuracy"))

        def shortfall(choice: Choice) -> float:
            if self._measured is self._draft:
                return meter.shortfall(self._whole(choice).network, self._margins)
            trial = self._built(self._measured, Plan(self.calibration, choice), {})
            return meter.shortfall(trial.network, self._margins)

        return search.first_to_reach(shortfall, at_any_cost=min_snr is not None)

    def _seeds(self) -> Seeds:
        """Each output's error counts against its own energy, and state and caches together count as one output.

        The error in the margins of scores counts too, as much at the most that they bear as other noise at the floor.
        """
        outputs = [each.value for each in self._measured.network.outputs]
        shares = [1 / len(self._carried.intersection(outputs)) if value in self._carried else 1 for value in outputs]
        weights = np.divide(shares, [self.calibration.energies[value] or np.inf for value in outputs])
        factors = {
            value: (10 ** (-DEFAULT_FLOOR / 10) / each.bearable()) ** 0.5 for value, each in self._margins.items()
        }
        rng = np.random.default_rng(0)

        def seeds(tensors: Tensors) -> Tensors:
            found = random_seeds(outputs, weights, rng)
            for value, margins in self._margins.items():
                found[value] += factors[value] * margins.seed(self._runner.tensor(value, tensors), rng)
            return found

        return seeds

    def _built(self, draft: Draft, plan: Plan, bindings: dict[Value, Quantization]) -> Draft:
        insertion = Pass("int8", lambda _: plan, partial(InsertQuantization, bindings=bindings))
        return self._options.finish(run_passes([insertion], draft))

    def _whole(self, choice: Choice) -> Draft:
        if self._last and self._last[0] == choice:
            return self._last[1]
        self._last = None
        plan = Plan(self.calibration, choice)
        draft = self._built(self._draft, plan, self._binding_scales(plan) if self._options.bindings else {})
        by_origin = plan.corrections()
        weighted = (layer for layer in draft.network.layers if Trait.WEIGHTED in layer.traits)
        corrections = {layer.name: by_origin[layer.origin] for layer in weighted if layer.origin in by_origin}
        int8 = (draft.network.record.int8 or Int8Record()).but(data=self._fingerprint, corrections=corrections)
        draft.network.record = draft.network.record.but(int8=int8)
        self._last = choice, draft
        return draft

    def finished(self, choice: Choice) -> Draft:
        draft = self._whole(choice)
        list_float_layers(draft, self.calibration.candidates, choice, self._options.keep_float)
        if (count := self.calibration.runs) < _FEW_SAMPLES:
            draft.note(
                "warning",
                f"calibration saw only {count} sample{'s' * (count > 1)}, so other inputs may be clipped; "
                "give --data some dozens, as varied as those on the board",
            )
        return draft

    def _binding_scales(self, plan: Plan) -> dict[Value, Quantization]:
        """State and caches stay in float, so that each output can be fed to its input."""
        found, network = {}, self._draft.network
        for name, _, value in (*network.inputs, *network.outputs):
            if value.data_type is not F32 or value.is_constant or value in self._carried:
                continue
            if not self.calibration.is_bounded(value):
                raise UsageError(f"{name!r} holds NaN or infinite values, so --int8-bindings finds no scale for it")
            made = before_moves(value)
            is_softmax = isinstance(made.made_by, nn.SoftmaxDescriptor)
            fixed = (
                fixed_quantization(nn.ActivationFunction.Sigmoid, INT8) if is_softmax else fixed_scale(made.producer)
            )
            own = None if made in plan.scalings else plan.scales.get(made)
            found[value] = own or fixed or self.calibration.range_of(((value, None),))
        return found
