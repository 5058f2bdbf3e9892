"""Runs the file as it is. Each tensor is measured, and the outputs are judged where small errors stay small."""

from armnnc.reference.evaluator import Tensors
from armnnc.verification.checks.tensors import TensorJudge
from armnnc.verification.execution.executors import Computed, Executor
from armnnc.verification.findings import Findings, Measured
from armnnc.verification.judges.tolerance import Mode
from armnnc.verification.trial import Check, Trial


class EndToEndCheck(Check):
    """If the outputs `are_surveyed`, their figures are known already."""

    def __init__(self, executor: Executor, *, are_surveyed: bool) -> None:
        self._executor, self._are_surveyed = executor, are_surveyed

    def on(self, trial: Trial) -> Findings:
        trial.results = outputs = Tensors()
        for pair, finding in TensorJudge(trial, Mode.END_TO_END).findings(self._tensors(trial, outputs)):
            if not (self._are_surveyed and pair.is_output and isinstance(finding, Measured)):
                yield pair, finding
        yield from self.on_outputs(trial, outputs)

    def _tensors(self, trial: Trial, outputs: Tensors) -> Computed:
        """It fills in `outputs` as it goes."""
        bound = {binding.value for binding in trial.pairing.network.outputs}
        for value, array in self._executor.run(trial.streamed_inputs):
            if value in bound:
                outputs[value] = array
            yield value, array

    def on_outputs(self, trial: Trial, outputs: Tensors) -> Findings:
        """For a subclass that makes more of them."""
        yield from ()
