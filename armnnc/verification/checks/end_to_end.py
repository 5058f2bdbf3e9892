"""Runs the file as it is. Each tensor is measured, and the outputs are judged where small errors stay small."""

from collections.abc import Collection

from armnnc.network import Value
from armnnc.reference.evaluator import Tensors
from armnnc.verification.checks.tensors import TensorJudge
from armnnc.verification.execution.executors import Computed, Executor
from armnnc.verification.findings import Findings
from armnnc.verification.judges.tolerance import Mode
from armnnc.verification.trial import Check, Trial


class EndToEndCheck(Check):
    """`inner` are values that must be measured too, though a real Arm NN needs a probe file to show them."""

    def __init__(self, executor: Executor, inner: Collection[Value]) -> None:
        self._executor, self._inner = executor, inner

    def on(self, trial: Trial) -> Findings:
        outputs: Tensors = {}
        yield from TensorJudge(trial, Mode.END_TO_END).findings(self._tensors(trial, outputs))
        yield from self.on_outputs(trial, outputs)

    def _tensors(self, trial: Trial, outputs: Tensors) -> Computed:
        """It fills in `outputs` as it goes."""
        bound = {binding.value for binding in trial.pairing.network.outputs}
        for value, array in self._executor.run(trial.streamed_inputs):
            if value in bound:
                outputs[value] = array
            yield value, array
        if self._executor.is_real and (inner := set(self._inner) - bound):
            yield from (each for each in self._executor.run_layers(trial.streamed_inputs, {}) if each[0] in inner)

    def on_outputs(self, trial: Trial, outputs: Tensors) -> Findings:
        """For a subclass that makes more of them."""
        yield from ()
