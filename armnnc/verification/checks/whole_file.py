"""Judges the true file on a real Arm NN, which may fuse layers and share memory where a probe file keeps them apart.

Rounding can take a quantised network's outputs far from the source's, so that comparison alone shows little.
"""

from collections.abc import Mapping

from armnnc.accuracy.intervals import decibels
from armnnc.builder.draft import Note
from armnnc.network.tensor import Array
from armnnc.reference.evaluator import Tensors
from armnnc.verification.checks.end_to_end import EndToEndCheck
from armnnc.verification.checks.spread import quantized_spreads
from armnnc.verification.checks.tensors import TensorJudge
from armnnc.verification.execution.executors import Executor, ReferenceExecutor
from armnnc.verification.findings import Failed, Findings
from armnnc.verification.judges.closeness import Tolerance, judge
from armnnc.verification.judges.figures import Gap
from armnnc.verification.judges.tolerance import Mode
from armnnc.verification.pairing.pairs import Pair
from armnnc.verification.trial import Trial

# A real back end rounds in its own way, which may make a few times the noise, but not this many, nor this much.
_TIMES_THE_NOISE, _SHARE_OF_THE_SIGNAL = 30, 0.1


def _wanted_outputs(trial: Trial) -> dict[Pair, Array]:
    return {pair: want for wanted in trial.wanted.values() for pair, want in wanted.items() if pair.is_output}


def _output_tolerance(trial: Trial, pair: Pair) -> Tolerance:
    dtype, end_to_end = trial.wanted[pair.value][pair].dtype, TensorJudge(trial, Mode.END_TO_END)
    local = TensorJudge(trial, Mode.LOCAL).tolerance(pair, dtype)
    if not (end_to_end.is_judged(pair) and dtype.kind == "f"):
        return local
    whole = end_to_end.tolerance(pair, dtype)
    return whole._replace(floor=max(local.floor or whole.rtol, whole.rtol / 20), channel_size=local.channel_size)


def _differing(trial: Trial, outputs: Tensors, wanted: Mapping[Pair, Array]) -> dict[Pair, Gap]:
    gaps = {pair: Gap(outputs[pair.value], want, pair.value.quantization) for pair, want in wanted.items()}
    return {pair: gap for pair, gap in gaps.items() if judge(gap, _output_tolerance(trial, pair))}


class WholeFileCheck(EndToEndCheck):
    """A probe that is cut nowhere rounds as the true file does. The outputs are held against it, and it against the
    probe that is cut.
    """

    _has_looked_inside = False

    def on_outputs(self, trial: Trial, outputs: Tensors) -> Findings:
        wanted, end_to_end = _wanted_outputs(trial), TensorJudge(trial, Mode.END_TO_END)
        # A saturated quantised output can agree with the source whatever went on before, so one sample looks inside.
        is_due = not (self._has_looked_inside or all(map(end_to_end.is_judged, wanted)))
        if not (is_due or _differing(trial, outputs, wanted)):
            return
        self._has_looked_inside = True
        joined = dict(self._executor.run_layers(trial.streamed_inputs, {}))
        yield from self._each_alone(trial, joined)
        if differing := _differing(trial, outputs, {pair: joined[pair.value] for pair in wanted}):
            yield from self._explained(trial, differing)

    def _each_alone(self, trial: Trial, joined: Tensors) -> Findings:
        local = TensorJudge(trial, Mode.LOCAL)
        for value, alone in self._executor.run_layers(
            trial.streamed_inputs, {each: joined[each] for each in trial.fed}
        ):
            for pair, want in trial.wanted.get(value, {}).items():
                gap = Gap(joined[value], alone, value.quantization, excuse_source_nan=True)
                if problem := judge(gap, local.tolerance(pair, want.dtype)):
                    problem = f"right by itself, but {problem} when Arm NN joins it to the other layers"
                    yield pair, Failed(problem, Mode.END_TO_END)

    def _explained(self, trial: Trial, differing: Mapping[Pair, Gap]) -> Findings:
        """A fused layer may get another kernel, which rounds in another way."""
        spreads = quantized_spreads(trial.pairing, (pair.value for pair in differing), trial.streamed_inputs, {})
        end_to_end = TensorJudge(trial, Mode.END_TO_END)
        for pair, gap in differing.items():
            tolerance = _output_tolerance(trial, pair)
            if spreads[pair.value].explains(gap, tolerance):
                text = "differs once Arm NN has optimised the whole file, though by no more than rounding can explain"
                yield pair, Note("warning", f"output {pair.output!r} {text}")
            elif not end_to_end.is_judged(pair) or judge(gap, end_to_end.tolerance(pair, gap.want.dtype)):
                problem = f"each layer is right, but the whole file is {judge(gap, tolerance)} (allowed: {tolerance})"
                yield pair, Failed(problem, Mode.END_TO_END)


class Int8WholeFileCheck(EndToEndCheck):
    """Over the samples, the outputs must not be far noisier than in the reference pass."""

    def __init__(self, executor: Executor, *, are_surveyed: bool) -> None:
        super().__init__(executor, are_surveyed=are_surveyed)
        # The energies of the signal, of the device's noise, and of the reference pass's.
        self._energies: dict[Pair, tuple[float, float, float]] = {}

    def on_outputs(self, trial: Trial, outputs: Tensors) -> Findings:
        computed = ReferenceExecutor(trial.pairing.network).run(trial.streamed_inputs)
        reference = {value: array for value, array in computed if value in outputs}
        for pair in _wanted_outputs(trial):
            gap, expected = trial.gap(pair, outputs[pair.value]), trial.gap(pair, reference[pair.value])
            signal, noise, expected_noise = self._energies.get(pair, (0, 0, 0))
            self._energies[pair] = (
                signal + gap.signal_energy,
                noise + gap.error_energy,
                expected_noise + expected.error_energy,
            )
        yield from ()

    def finish(self) -> Findings:
        for pair, (signal, noise, expected_noise) in self._energies.items():
            if noise > max(_TIMES_THE_NOISE * expected_noise, _SHARE_OF_THE_SIGNAL * signal):
                problem = f"the whole file gives {decibels(signal, noise):.1f} dB there"
                yield pair, Failed(f"{problem}, far worse than in the reference pass", Mode.END_TO_END)
