"""A second look at tensors that miss their tolerance. Each kind of rounding that can explain it is measured."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armnnc.accuracy.intervals import decibels
from armnnc.network import Value
from armnnc.reference.interpreter import Interpreter
from armnnc.reference.unrounded import UnroundedEvaluator
from armnnc.verification.checks.spread import TELLING_NOISE, float16_spreads, quantized_spreads
from armnnc.verification.checks.sums import slack_from_sums
from armnnc.verification.execution.probe import ProbeNetwork
from armnnc.verification.findings import Failed, Findings, Passed, Unjudged
from armnnc.verification.judges.closeness import Tolerance, judge
from armnnc.verification.judges.figures import Gap
from armnnc.verification.judges.tolerance import Mode, is_stepped, tolerance_for
from armnnc.verification.pairing.pairs import Pair
from armnnc.verification.trial import Trial

_WHERE = {Mode.LOCAL: "", Mode.WIDE: " at the edge of its inputs", Mode.END_TO_END: " end to end"}


class Miss(NamedTuple):
    pair: Pair
    gap: Gap
    tolerance: Tolerance
    problem: str
    # For a decision: what its own rule says.
    broken_rule: str = ""

    def failure(self, mode: Mode, also_allowed: str = "") -> Failed:
        problem = f"{self.problem}{_WHERE[mode]} (allowed: {self.tolerance}{also_allowed})"
        return Failed(self.broken_rule or problem, mode, str(self.tolerance) if mode is Mode.LOCAL else "")


def _values(misses: Sequence[Miss]) -> list[Value]:
    return [miss.pair.value for miss in misses]


def second_look(trial: Trial, mode: Mode, misses: Sequence[Miss]) -> Findings:
    regions = trial.regions(mode)
    hidden, floats = [], []
    for miss in misses:
        region, dtype = regions[miss.pair.value], miss.gap.want.dtype
        if trial.standards.is_stated(dtype):
            yield miss.pair, miss.failure(mode)
        elif region.hides_rounding(ends_rounded=is_stepped(dtype)):
            if mode is Mode.LOCAL and not region.unpaired:
                hidden.append(miss)
        elif dtype.kind == "f" and not (miss.gap.mismatches or region.jumps or trial.pairing.is_requantized):
            floats.append(miss)
        else:
            yield miss.pair, miss.failure(mode)
    yield from _hidden_rounding(trial, hidden)
    explained = _explained_by_long_sums(trial, mode, floats)
    yield from ((pair, Passed("the measured effect of its long sums")) for pair in explained)
    rest = [miss for miss in floats if miss.pair not in explained]
    if trial.pairing.has_float16 and rest:
        yield from _float16_rounding(trial, mode, rest)
    else:
        yield from ((miss.pair, miss.failure(mode)) for miss in rest)


def _hidden_rounding(trial: Trial, misses: Sequence[Miss]) -> Findings:
    """The source rounds to a quantised type where no comparison sees it."""
    if not misses:
        return
    is_dynamic = any(trial.regions(Mode.LOCAL)[value].dynamic for value in _values(misses))
    spreads = quantized_spreads(trial.pairing, _values(misses), trial.inputs, trial.fed, is_dynamic=is_dynamic)
    for miss in misses:
        spread, share = spreads[miss.pair.value], miss.gap.noise_share
        if not spread.explains(miss.gap, miss.tolerance):
            yield (
                miss.pair,
                miss.failure(Mode.LOCAL, f", and what rounding inside explains, about {spread.largest:.3g}"),
            )
        elif share > TELLING_NOISE:
            reason = f"it is off by {min(share, 9.99):.0%} of its signal, which may be a fault"
            yield miss.pair, Unjudged(f"{reason}, or rounding that the source does out of sight")
        else:
            yield miss.pair, Passed("the measured effect of rounding inside")


def _explained_by_long_sums(trial: Trial, mode: Mode, misses: Sequence[Miss]) -> list[Pair]:
    """A tolerance allows for what a sum loses, but not for later layers that magnify the loss."""
    regions = trial.regions(mode)
    misses = [miss for miss in misses if regions[miss.pair.value].terms > 1]
    if not misses:
        return []
    slacks, explained = slack_from_sums(trial.pairing.network, _values(misses), *trial.given(mode)), []
    for pair, gap, *_ in misses:
        # The slack takes the place of the tolerance's own share for the length of the sums.
        tolerance = tolerance_for(gap.want.dtype, regions[pair.value]._replace(terms=2), trial.standards, mode)
        nearest = np.clip(gap.want, gap.got - slacks[pair.value], gap.got + slacks[pair.value])
        if not judge(Gap(nearest, gap.want, excuse_source_nan=True), tolerance):
            explained.append(pair)
    return explained


def _float16_rounding(trial: Trial, mode: Mode, misses: Sequence[Miss]) -> Findings:
    """If the layers are right when no tensor is rounded, the miss is a loss of accuracy and no fault.

    A real Arm NN must then also be as near the reference pass as its own way of rounding explains.
    """
    standards, (inputs, fed) = trial.standards, trial.given(mode)
    probe = ProbeNetwork(trial.pairing.network, _values(misses), fed)
    real_inputs, real_fed = trial.unrounded()
    unrounded = UnroundedEvaluator(probe.network).outputs_from(probe.inputs_from(real_inputs | real_fed))
    exact = dict(zip(probe.shown, unrounded))
    sound = [miss for miss in misses if not judge(trial.gap(miss.pair, exact[miss.pair.value]), miss.tolerance)]
    if standards.options.runner and sound:
        given = probe.inputs_from(inputs | fed)
        reference = dict(zip(probe.shown, Interpreter(probe.network).outputs_from(given)))
        spreads = float16_spreads(probe, given, sums_in_float16=standards.accelerated)
        gaps = {miss.pair: Gap(miss.gap.got, reference[miss.pair.value], excuse_source_nan=True) for miss in sound}
        sound = [miss for miss in sound if spreads[miss.pair.value].explains(gaps[miss.pair], miss.tolerance)]
    sound_pairs = {miss.pair for miss in sound}
    # There the account of accuracy judges the loss, over all samples.
    is_accounted = mode is Mode.END_TO_END and trial.pairing.is_narrow
    for miss in misses:
        snr = decibels(miss.gap.signal_energy, miss.gap.error_energy)
        if miss.pair not in sound_pairs:
            yield miss.pair, miss.failure(mode)
        elif is_accounted or snr is None or snr >= standards.least_snr:
            yield miss.pair, Passed("the measured effect of float16's rounding")
        else:
            loss = f"float16's rounding leaves it {snr:.1f} dB{_WHERE[mode]}, where it needs {standards.least_snr:g}"
            advice = "convert without --fp16, or set another floor with --min-snr"
            yield miss.pair, Failed(f"{loss}; {advice}" if trial.pairing.is_narrow else loss, mode)
