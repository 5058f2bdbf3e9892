"""Judges each layer of an int8 file on the float source's own tensors, against the error that its scales allow.

A layer runs with the file's weights and ranges on unrounded inputs. It may differ from the source, clipped to the same
range, by half a step, its recorded bias correction, and what the rounding of its weights explains. The layers of a
scaled form are judged together, at their result. A range that is too narrow is no fault, and shows in the accuracy.
"""

from collections.abc import Iterator

import numpy as np

from armnnc import network as nn
from armnnc.accuracy.intervals import energy
from armnnc.network import Value
from armnnc.network.record import Int8Record
from armnnc.network.tensor import Array
from armnnc.reference.unrounded import as_real, as_stored, saturated
from armnnc.verification.checks.int8_allowances import AllowanceEvaluator
from armnnc.verification.checks.spread import TELLING_NOISE, quantized_spreads
from armnnc.verification.checks.tensors import TensorJudge
from armnnc.verification.execution.executors import Computed, Executor, ReferenceExecutor
from armnnc.verification.findings import Failed, Finding, Findings, Measured, Passed, Unjudged
from armnnc.verification.judges.closeness import Tolerance
from armnnc.verification.judges.figures import Gap, peak_of
from armnnc.verification.judges.tolerance import Mode
from armnnc.verification.pairing.pairs import Pair, Pairing
from armnnc.verification.trial import Check, Trial

_STEPS = 0.5
# After more products with no paired tensor between, the allowance is no test any more, and this share of noise is.
_MOST_PRODUCTS, _NOISE = 2, 0.3
# How far a real back end may be from the reference pass: in steps, or as a multiple of that pass's own noise.
_DEVICE_STEPS, _DEVICE_NOISE = 3, 9


def _step_of(value: Value) -> float:
    return value.quantization.scale if value.quantization and value.info.is_scaled else 0


class Int8LayerCheck(Check):
    """Tensors that no rounded constant reaches are judged as in a float file, with its rules for ties."""

    def __init__(self, pairing: Pairing, executor: Executor) -> None:
        self._pairing, self._executor = pairing, executor
        self._record = pairing.departures.record.int8 or Int8Record()
        self._evaluator = AllowanceEvaluator(pairing.network, self._record.corrections)

    def on(self, trial: Trial) -> Findings:
        yield from self._unrounded_findings(trial)
        yield from self._rounded_findings(trial)

    def _unrounded_tensors(self, trial: Trial) -> Iterator[tuple[Value, Array, Array | None]]:
        """Each compared value, with what the file makes of the source's tensors before it, and its allowance."""
        evaluator, (inputs, fed) = self._evaluator, trial.unrounded()
        evaluator.allowances.clear()
        for value, got in evaluator.walk_fed(inputs, fed):
            if value in trial.wanted:
                yield value, got, evaluator.allowances.pop(value, None)
            elif value in evaluator.clipped:
                evaluator.allowances[value] = evaluator.clipped[value] + evaluator.allowances.get(value, 0)

    def _unrounded_findings(self, trial: Trial) -> Findings:
        judge, within_scales = TensorJudge(trial, Mode.LOCAL), list[tuple[Pair, Finding]]()

        def plain_tensors() -> Computed:
            """The others are judged on the way."""
            for value, got, allowance in self._unrounded_tensors(trial):
                pairs = trial.wanted[value]
                is_scaled = value.info.is_scaled or any(pair.key in self._record.equalized for pair in pairs)
                if is_scaled or (allowance is not None and allowance.any()):
                    within_scales.extend(
                        (pair, self._judge_within(trial, judge, pair, got, allowance)) for pair in pairs
                    )
                else:
                    yield value, as_stored(value, got)

        # The figures are to be those of the real layers.
        yield from (each for each in judge.findings(plain_tensors()) if not isinstance(each[1], Measured))
        yield from within_scales

    def _judge_within(
        self, trial: Trial, judge: TensorJudge, pair: Pair, got: Array, allowance: Array | None
    ) -> Finding:
        value, maker, step = pair.value, pair.value.made_by, _step_of(pair.value)
        want = as_real(value, trial.wanted[value][pair]).astype(np.float32, copy=False)
        floats, stated = judge.tolerance(pair, want.dtype), trial.standards.options.steps
        steps = _STEPS if stated is None else stated
        margin = floats.atol + floats.rtol * peak_of(want) + steps * step
        want = saturated(value, want)
        if pair.key in self._record.equalized and isinstance(maker, nn.ActivationDescriptor):
            want = want.clip(max=maker.a) if maker.function is nn.ActivationFunction.BoundedReLu else want
        limits = np.broadcast_to(margin + (0 if allowance is None else allowance), want.shape)
        gap = Gap(got.astype(np.float32, copy=False), want, excuse_source_nan=True)
        with np.errstate(invalid="ignore"):
            excess = np.nan_to_num(np.abs(got - want) - limits, nan=0, posinf=0)
        allowed = "the rounding of its constants" + (f" + {steps:g} steps" if step else "")
        if gap.mismatches:
            return Failed(f"{gap.mismatches} NaN or infinite values differ", allowance=allowed)
        if excess.max() > 0:
            worst = np.unravel_index(excess.argmax(), excess.shape)
            problem = f"off by {excess[worst] + limits[worst]:.3g} at {[*map(int, worst)]}"
            return Failed(f"{problem}, where its scales allow {limits[worst]:.3g}", allowance=allowed)
        is_chained = trial.regions(Mode.LOCAL)[value].products > _MOST_PRODUCTS
        if not (is_chained and energy(limits) > _NOISE**2 * gap.signal_energy):
            return Passed(allowed)
        if gap.error_energy > _NOISE**2 * gap.signal_energy:
            return Unjudged("too many layers before it match no source tensor to tell a fault from rounding")
        return Passed(f"{_NOISE:.0%} noise")

    def _rounded_findings(self, trial: Trial) -> Findings:
        """Each layer's own figures; and a real Arm NN must round about as the reference pass does."""
        reference = {}
        if self._executor.is_real:
            computed = ReferenceExecutor(self._pairing.network).run_layers(trial.inputs, trial.fed)
            reference = {value: array for value, array in computed if value in trial.wanted}
        for value, got in self._executor.run_layers(trial.inputs, trial.fed):
            for pair in trial.wanted.get(value, ()):
                yield pair, Measured(Mode.LOCAL, trial.gap(pair, got))
                if value in reference:
                    yield from self._device_findings(trial, pair, as_real(value, got), as_real(value, reference[value]))

    def _device_findings(self, trial: Trial, pair: Pair, got: Array, reference: Array) -> Findings:
        value, step, gap = pair.value, _step_of(pair.value), Gap(got, reference, excuse_source_nan=True)
        is_close = gap.largest <= (_DEVICE_STEPS + 0.5) * step + 1e-3 * gap.peak + 1e-6
        own_noise = Gap(reference, saturated(value, as_real(value, trial.wanted[value][pair]))).error_energy
        if got.dtype.kind != "f":
            is_close = not gap.largest
        if not gap.mismatches and (is_close or gap.error_energy <= _DEVICE_NOISE * own_noise):
            return
        amount = f"{gap.largest / step:.0f} steps" if step else f"{gap.largest:.3g}"
        problem = f"Arm NN is off by {amount} from the reference pass on the same inputs"
        # At the end of an unrolled loop, a few elements may by chance show little of the pass's own noise.
        is_explained = trial.regions(Mode.LOCAL)[value].products > _MOST_PRODUCTS and (
            quantized_spreads(self._pairing, [value], trial.inputs, trial.fed)[value].explains(gap, Tolerance())
        )
        if not is_explained:
            yield pair, Failed(problem)
        elif gap.noise_share > TELLING_NOISE:
            yield pair, Unjudged(f"{problem}, which may be a fault, or rounding in the many layers before it")
