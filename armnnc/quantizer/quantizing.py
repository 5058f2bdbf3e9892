"""The quantiser's steps in their order."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import takewhile

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.errors import UsageError
from armnnc.network import Layer, Quantization, Trait, Value
from armnnc.network.conversion import Int8Record, amend_record
from armnnc.passes.matching import before_moves
from armnnc.quantizer.calibration import Calibrated, calibrate
from armnnc.quantizer.channel_scales import with_scales_as_weights
from armnnc.quantizer.floor import DEFAULT_FLOOR, MARGIN_DB, Meter, ending_at, measured_tensors
from armnnc.quantizer.insertion import InsertQuantization
from armnnc.quantizer.placement import FIXED_SCALES, Placement, function_of, is_clamp, rearranges
from armnnc.quantizer.record import fingerprint, held_out
from armnnc.quantizer.scheme import Plan, Scheme
from armnnc.quantizer.sensitivity import Sensitivity
from armnnc.samples.arrays import Sample, Samples

_FEW_SAMPLES = 8


@dataclass(frozen=True)
class Int8Options:
    # Takes a draft through the remaining passes.
    finish: Callable[[Draft], Draft]
    progress: Callable[[str, int, int], None]
    bindings: bool = False
    min_snr: float | None = None


class _Chosen(Samples):
    """Some of the samples, each still made only when it is asked for."""

    def __init__(self, samples: Samples, indices: Sequence[int]) -> None:
        self._samples, self._indices = samples, indices

    def __len__(self) -> int:
        return len(self._indices)

    def _make(self, index: int) -> Sample:
        return self._samples[self._indices[index]]


def refuse_if_quantized(draft: Draft) -> None:
    """Quantised weights alone are no obstacle."""
    layers = draft.network.layers
    for layer in layers if any(isinstance(layer.descriptor, nn.QuantizeDescriptor) for layer in layers) else ():
        if Trait.WEIGHTED in layer.traits and layer.inputs[1].stored:
            x = before_moves(layer.inputs[0])
            if isinstance(x.made_by, nn.DequantizeDescriptor):
                raise UsageError(
                    f"the model is already quantised, from {layer.origin.location} on; "
                    "convert it without --int8, or give --int8 the float model"
                )


def quantize(draft: Draft, samples: Samples, options: Int8Options) -> Draft:
    """From a simplified float draft to a finished one in 8 bits."""
    held = held_out(len(samples))
    seen = _Chosen(samples, sorted(set(range(len(samples))) - set(held)))
    calibrated = calibrate(with_scales_as_weights(draft), seen, partial(options.progress, "calibrating"))
    quantizer = _Quantizer(calibrated, fingerprint(samples), options)
    floats = frozenset[Layer]()
    if calibrated.placement.layers:
        sensitivity = Sensitivity(quantizer.plan(floats), seen, partial(options.progress, "measuring layers"))
        floats = sensitivity.worth_floating()
        choices = [floats, *sensitivity.ever_more_floats(floats)]
        if options.min_snr is None:
            choices = [floats, *takewhile(sensitivity.keeps_a_gain, choices[1:])]
        floor = DEFAULT_FLOOR if options.min_snr is None else options.min_snr
        if len(choices) > 1:
            floats = quantizer.first_to_reach(floor, choices, _Chosen(samples, held) if held else seen)
    result = quantizer.finished(floats)
    _list_float_layers(result, calibrated.placement, floats)
    if len(seen) < _FEW_SAMPLES:
        result.note(
            "warning",
            f"calibration saw only {len(seen)} sample{'s' * (len(seen) > 1)}, so other inputs may be clipped; "
            "give --data some dozens, as varied as those on the board",
        )
    return result


class _Quantizer:
    def __init__(self, calibrated: Calibrated, data: list[int], options: Int8Options) -> None:
        self._calibrated, self._data, self._options = calibrated, data, options
        self._placement, self._scheme = calibrated.placement, Scheme(calibrated.calibration)
        self._network = calibrated.placement.network

    def plan(self, floats: frozenset[Layer]) -> Plan:
        return Plan(self._placement.without(floats), self._scheme)

    def finished(self, floats: frozenset[Layer]) -> Draft:
        plan = self.plan(floats)
        draft = InsertQuantization(plan, self._binding_scales(plan) if self._options.bindings else {}).run()
        draft, by_origin = self._options.finish(draft), plan.corrections()
        weighted = (layer for layer in draft.network.layers if Trait.WEIGHTED in layer.traits)
        corrections = {layer.name: by_origin[layer.origin] for layer in weighted if layer.origin in by_origin}
        amend_record(draft.network, int8=Int8Record(self._data, self._calibrated.equalized, corrections))
        return draft

    def _binding_scales(self, plan: Plan) -> dict[Value, Quantization]:
        found = {}
        for name, _, value in (*self._network.inputs, *self._network.outputs):
            if value.data_type is not F32 or value.is_constant:
                continue
            if value not in self._calibrated.calibration.histograms:
                raise UsageError(f"{name!r} holds NaN or infinite values, so --int8-bindings finds no scale for it")
            made = before_moves(value)
            is_softmax = isinstance(made.made_by, nn.SoftmaxDescriptor)
            function = nn.ActivationFunction.Sigmoid if is_softmax else function_of(made.producer)
            found[value] = (
                plan.scales.get(made) or FIXED_SCALES.get(function) or self._scheme.range_of((value,), plan.placement)
            )
        return found

    def first_to_reach(self, snr: float, choices: list[frozenset[Layer]], samples: Samples) -> frozenset[Layer]:
        """The first choice of float layers with which every output reaches the ratio, or else the last."""
        draft = self._placement.draft
        measured = measured_tensors(draft)
        step = partial(self._options.progress, "measuring accuracy")
        meter = Meter(ending_at(draft, measured).network, list(samples), step)

        @cache
        def reaches(index: int) -> bool:
            plan = self.plan(choices[index])
            insertion = InsertQuantization(plan, self._binding_scales(plan) if self._options.bindings else {})
            trial = insertion.run()
            if ending_at(draft, measured) is not draft:
                insertion = InsertQuantization(plan, {}, ending_at(draft, measured))
                trial = insertion.run()
            return meter.least_snr(self._options.finish(trial).network) >= snr + MARGIN_DB

        return choices[0 if reaches(0) else bisect_left(range(len(choices) - 1), True, 1, key=reaches)]


def _list_float_layers(draft: Draft, placement: Placement, returned: frozenset[Layer]) -> None:
    """In place of the quantization pass's list, which knows no reasons."""
    draft.notes = {note: None for note in draft.notes if note.kind != "float_fallback"}
    kept = placement.without(returned).layers
    if not kept:
        reason = "none may stay in 8 bits at this --min-snr" if returned else "none would gain from 8 bits"
        draft.note("warning", f"all layers are in float: {reason}")
        return
    leads_on = {value for layer in kept for value in layer.inputs}
    for layer in reversed(placement.network.layers):
        if not leads_on.isdisjoint(layer.outputs):
            leads_on.update(layer.inputs)
    reasons: dict[str, str] = {}
    for layer in placement.network.layers:
        is_join = isinstance(layer.descriptor, nn.ConcatDescriptor)
        is_idle = (rearranges(layer) and not is_join) or isinstance(layer.descriptor, nn.DequantizeDescriptor)
        if layer in kept or is_idle or layer.outputs[0].data_type is not F32:
            continue
        if layer in placement.layers:
            reason = (
                "8 bits cost the outputs most here"
                if layer in returned and not is_clamp(layer)
                else "its neighbour does"
            )
        elif leads_on.isdisjoint(layer.outputs):
            reason = "it follows the last 8-bit layer"
        else:
            reason = "it has no accurate 8-bit form, or lies between float layers"
        reasons.setdefault(layer.origin.location, reason)
    for location, reason in reasons.items():
        draft.note("float_fallback", f"{location} stays in float: {reason}")
