"""Streams the samples twice: for each channel's extremes, and then, with the channels equalised, for histograms."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.errors import UsageError
from armnnc.network import Trait, Value
from armnnc.network.conversion import Equalized
from armnnc.network.tensor import Array
from armnnc.quantizer.equalization import Equalize, channel_exponents
from armnnc.quantizer.placement import Placement
from armnnc.quantizer.record import factors_of
from armnnc.quantizer.running import DraftRunner
from armnnc.quantizer.scheme import Calibration
from armnnc.quantizer.statistics import Extremes, Histogram
from armnnc.samples.arrays import Samples

# Is told how many of how many steps are done.
Step = Callable[[int, int], None]


@dataclass
class Calibrated:
    """All refer to the equalised draft."""

    placement: Placement
    calibration: Calibration
    equalized: Equalized


def _stream(draft: Draft, samples: Samples, see: Callable[[Value, Array], None], step: Callable[[int], None]) -> None:
    def observe(value: Value, array: Array) -> Array:
        see(value, array)
        return array

    runner = DraftRunner(draft.network)
    for index in range(len(samples)):
        runner.run(samples[index], observe)
        step(index + 1)


def _ends(draft: Draft) -> list[Value]:
    return [end.value for end in (*draft.network.inputs, *draft.network.outputs) if end.value.data_type is F32]


def calibrate(draft: Draft, samples: Samples, step: Step) -> Calibrated:
    extremes: dict[Value, Extremes] = defaultdict(Extremes)
    _stream(
        draft,
        samples,
        lambda value, array: extremes[value].add(array) if value.data_type is F32 else None,
        lambda done: step(done, 2 * len(samples)),
    )
    unbounded = {value for value, seen in extremes.items() if not seen.is_bounded}
    for name, _, value in draft.network.inputs:
        if value in unbounded:
            raise UsageError(f"the data for input {name!r} holds NaN or infinite values, which no scale can cover")
    placement = Placement.of(draft, unbounded)
    exponents = channel_exponents(placement, extremes)
    equalize = Equalize(draft, exponents)
    equalized = equalize.run()
    layers = [equalize.new[layer.output].producer for layer in placement.layers]
    placement = Placement(equalized, [layer for layer in layers if layer])

    histograms = {}
    for old, new in equalize.new.items():
        if old in extremes and old not in unbounded:
            scaled = exponents.get(old, np.zeros(1))
            factors = factors_of(scaled.reshape(-1, scaled.shape[-1]).max(0))
            histograms[new] = Histogram(
                float((extremes[old].low * factors).min()), float((extremes[old].high * factors).max())
            )
    wanted = {*placement.tensors(), *_ends(equalized)}
    calibration = _distributions(placement, samples, {v: h for v, h in histograms.items() if v in wanted}, step)
    return Calibrated(placement, calibration, equalize.record())


def _distributions(
    placement: Placement, samples: Samples, histograms: dict[Value, Histogram], step: Step
) -> Calibration:
    weighted = (layer for layer in placement.layers if Trait.WEIGHTED in layer.traits)
    means = {layer.inputs[0]: np.zeros(layer.inputs[0].shape, np.float32) for layer in weighted}

    def see(value: Value, array: Array) -> None:
        if value in histograms:
            histograms[value].add(array)
        if value in means:
            means[value] += array / np.float32(len(samples))

    _stream(placement.draft, samples, see, lambda done: step(len(samples) + done, 2 * len(samples)))
    return Calibration(len(samples), histograms, means)
