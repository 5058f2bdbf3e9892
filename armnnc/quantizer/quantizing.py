"""The quantiser's steps: `decide` makes a plan on one draft, and `apply` writes it into any of its sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from math import inf, log10

import numpy as np

from armnnc import network as nn
from armnnc.accuracy.account import Account
from armnnc.accuracy.floor import Floor
from armnnc.accuracy.readings import Logits
from armnnc.accuracy.record import fingerprint
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.errors import UsageError
from armnnc.network import Binding, Network, Quantization, Trait
from armnnc.network.graph import Origin, before_moves
from armnnc.network.record import Int8Record
from armnnc.passes.running import Pass, run_passes
from armnnc.passes.simplify.gelu import ApproximateGelu, exact_gelus
from armnnc.progress import Progress
from armnnc.quantizer.calibration import Calibration
from armnnc.quantizer.channel_scales import prepared
from armnnc.quantizer.forms import Weighted
from armnnc.quantizer.insertion import InsertQuantization, Plan, keys_of
from armnnc.quantizer.meter import SAFETY_DB, Meter
from armnnc.quantizer.mixed_precision import MixedPrecision
from armnnc.quantizer.notes import notes_on
from armnnc.quantizer.placement import INT8, fixed_scale
from armnnc.quantizer.plan import Choice, Layout
from armnnc.quantizer.recipe import Recipe
from armnnc.quantizer.search import Search
from armnnc.quantizer.sensitivity import Sensitivity
from armnnc.quantizer.splitting import require_enough, split
from armnnc.reference.evaluator import Tensors
from armnnc.streams.feed import Feed
from armnnc.target.fixed_scales import fixed_quantization


@dataclass(frozen=True)
class Int8Options:
    # Takes a draft through the remaining passes.
    finish: Callable[[Draft], Draft]
    progress: Progress
    bindings: bool = False
    min_snr: float | None = None
    keep_float: frozenset[Origin] = frozenset()
    # Whether verification will want samples that calibration has not seen.
    is_verified: bool = True
    recipe: Recipe = Recipe()  # noqa: RUF009 (immutable)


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


def _prepared(draft: Draft, options: Int8Options) -> Draft:
    if (options.min_snr or 0) <= options.recipe.most_db_for_rough_gelu:
        draft = run_passes([Pass("rough_gelu", partial(exact_gelus, kept=options.keep_float), ApproximateGelu)], draft)
    return prepared(draft, options.recipe)


def decide(draft: Draft, feed: Feed, options: Int8Options) -> Plan:
    """On a simplified float draft."""
    if options.is_verified:
        require_enough(feed, options.recipe)
    quantizer = Quantizer(_prepared(draft, options), feed, options)
    return quantizer.plan(quantizer.choose())


def apply(plan: Plan, draft: Draft, options: Int8Options) -> Draft:
    """From a simplified float draft to a finished one in 8 bits."""
    draft = _built(plan, _prepared(draft, options), options)
    # The quantization pass's own list of float layers knows no reasons.
    draft.notes = dict.fromkeys([*(note for note in draft.notes if note.kind != "float_fallback"), *plan.notes])
    by_origin: dict[Origin, float] = {}
    for (origin, *_), form in plan.forms.items():
        if isinstance(form, Weighted):
            # Short, and never too small.
            by_origin[origin] = max(float(f"{1.06 * form.weights.correction:.2g}"), by_origin.get(origin, 0))
    weighted = (layer for layer in draft.network.layers if Trait.WEIGHTED in layer.traits)
    corrections = {layer.name: by_origin[layer.origin] for layer in weighted if layer.origin in by_origin}
    record = draft.network.record
    draft.network.record = record.but(int8=(record.int8 or Int8Record()).but(corrections=corrections))
    return draft


def _built(plan: Plan, draft: Draft, options: Int8Options) -> Draft:
    return options.finish(run_passes([Pass("int8", lambda _: plan, InsertQuantization)], draft))


class Quantizer:
    """Calibrates as it is made."""

    def __init__(self, draft: Draft, feed: Feed, options: Int8Options) -> None:
        self._draft, self._options, self._recipe = draft, options, options.recipe
        self._feeds = split(feed, draft.network, options.recipe, checks_all=options.min_snr is not None)
        step = partial(options.progress, "calibrating")
        self.calibration = Calibration(
            draft, self._feeds.for_ranges, options.keep_float, options.recipe, step, of_outputs=options.bindings
        )
        self._record = Int8Record(data=fingerprint(feed.samples), variances=self.calibration.variances)
        # The mean squared error that the margins of class scores bear. --min-snr replaces the whole of the usual aim.
        margins = self.calibration.usual.of_kind(Logits) if options.min_snr is None else ()
        self._margins = [(value, logits, self._bearable(logits)) for value, logits in margins]
        self._rng = np.random.default_rng(0)
        # The last trial's rounded weights are mostly the file's.
        self.plan = lru_cache(1)(self._plan)

    def _bearable(self, logits: Logits) -> float:
        recipe = self._recipe
        share = recipe.overtaken_tokens if logits.name == "next_token_agreement" else recipe.overtaken
        return logits.bearable(share, recipe.most_db_for_margins)

    def choose(self) -> Choice:
        options, recipe = self._options, self._recipe
        if recipe.choose or not self.calibration.candidates.layers:
            return recipe.choose(self.calibration) if recipe.choose else Choice()
        step = partial(options.progress, "measuring layers")
        sensitivity = Sensitivity(self.calibration, self._feeds.for_layers, self._seeds, step)
        options.progress("choosing forms", 0, 0)
        search = Search(MixedPrecision(self.calibration, sensitivity), recipe)
        if not recipe.most_trials:
            return search.bargain()[1].choice
        own, held_out = (
            Meter(self._draft, each, options.progress, "held_out")
            for each in (self._feeds.for_search, self._feeds.held_out)
        )
        floor = Floor.of(options.min_snr)
        aim = recipe.aim if options.min_snr is None else floor._replace(shown_db=options.min_snr)
        # Nearly all of a detector's boxes belong to the background and are never read, so the floor will do for them.
        less = aim.snr_db - floor.snr_db

        @lru_cache(1)
        def finished(choice: Choice) -> Network:
            return _built(self.plan(choice), self._draft, options).network

        @cache
        def below_floor(choice: Choice) -> float:
            return held_out.account(finished(choice)).lacking(floor) + SAFETY_DB

        @cache
        def shortfall(choice: Choice) -> float:
            account = own.account(finished(choice))
            lacking = max(
                account.lacking(aim, with_faint_scores=self.calibration.saw_no_object, less_for_boxes=less),
                self._lacking_for_margins(account),
            )
            return lacking if lacking > 0 else max(lacking, below_floor(choice))

        # A file that gains little is better than one that fails.
        if options.min_snr is None and below_floor(choice := search.first_to_reach(shortfall, at_any_cost=False)) <= 0:
            return choice
        return search.first_to_reach(shortfall, at_any_cost=True)

    def _lacking_for_margins(self, account: Account) -> float:
        usual = self.calibration.usual
        bearable = {name: limit for value, _, limit in self._margins for name in usual.names_of(value)}
        excess = (
            each.margin_error / bearable.get(account.names_of(value)[0], inf) for value, each in account.of_kind(Logits)
        )
        return max((10 * log10(ratio) for ratio in excess if ratio > 0), default=-inf)

    def _seeds(self, tensors: Tensors) -> Tensors:
        """The error in margins counts as much, at the most that they bear, as other noise does at the aim."""
        seeds = self.calibration.seeds(tensors, self._rng)
        for value, logits, bearable in self._margins:
            weight = (10 ** (-self._recipe.aim.snr_db / 10) / bearable) ** 0.5
            seeds[value] += weight * logits.seed(tensors[value], self._rng)
        return seeds

    def _plan(self, choice: Choice) -> Plan:
        network, layout = self._draft.network, Layout(self.calibration, choice)
        forms = {key: layout.forms[layer] for layer, key in keys_of(network.layers).items()}
        # State and caches stay in float, so that each output can be fed to its input.
        fed_back = network.contract.fed_back
        inputs = self._binding_scales([each for each in network.inputs if each.name not in fed_back.values()], layout)
        read = [
            each for each in network.outputs if each.name not in fed_back and each.name not in network.contract.guards
        ]
        notes = list(notes_on(self.calibration, choice, self._options.keep_float))
        return Plan(forms, inputs, self._binding_scales(read, layout), self._record, notes)

    def _binding_scales(self, bindings: list[Binding], layout: Layout) -> dict[str, Quantization]:
        found = {}
        for name, _, value in bindings if self._options.bindings else ():
            if value.data_type is not F32 or value.is_constant:
                continue
            if not self.calibration.is_bounded(value):
                raise UsageError(f"{name!r} holds NaN or infinite values, so --int8-bindings finds no scale for it")
            made = before_moves(value)
            is_softmax = isinstance(made.made_by, nn.SoftmaxDescriptor)
            fixed = (
                fixed_quantization(nn.ActivationFunction.Sigmoid, INT8) if is_softmax else fixed_scale(made.producer)
            )
            own = None if made in layout.scalings else layout.scales.get(made)
            found[name] = own or fixed or self.calibration.range_of(((value, None),))
        return found
