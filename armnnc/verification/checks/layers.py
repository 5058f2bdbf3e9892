"""Judges each layer by itself: the layers before it are fed the source's own tensors."""

from contextlib import suppress
from math import inf

import numpy as np

from armnnc.errors import NetworkError
from armnnc.network.tensor import UNSCALED
from armnnc.verification.checks.tensors import TensorJudge
from armnnc.verification.execution.executors import Executor, NoProbeError
from armnnc.verification.findings import Failed, Findings, Measured, Passed, UnreachedClamp
from armnnc.verification.judges.figures import Gap
from armnnc.verification.judges.systematic import BiasJudge, explained_bias
from armnnc.verification.judges.tolerance import Mode
from armnnc.verification.pairing.clamps import limits_of, unreached
from armnnc.verification.pairing.pairs import Pair
from armnnc.verification.trial import Check, Trial


def _bias_judge(trial: Trial, pair: Pair, gap: Gap) -> BiasJudge | None:
    dtype, standards = gap.want.dtype, trial.standards
    if gap.got.dtype != dtype or dtype not in (np.int8, np.uint8) or standards.is_stated(dtype):
        return None
    bias = explained_bias(pair.value, trial.regions(Mode.LOCAL)[pair.value], accelerated=standards.accelerated)
    return None if bias is None else BiasJudge(bias, (pair.value.quantization or UNSCALED).offset)


class LayerCheck(Check):
    """Over the samples, it also looks for a bias in 8-bit tensors, and for clamps that no sample reaches."""

    takes_wide_sample = True

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._biases: dict[Pair, BiasJudge | None] = {}
        # The limits that a tensor's node clamps it to, and its lowest and highest real value in the source.
        self._limits: dict[Pair, tuple[float, float]] = {}
        self._extremes: dict[Pair, tuple[float, float]] = {}

    def on(self, trial: Trial) -> Findings:
        if trial.is_wide:
            with suppress(NetworkError, NoProbeError):  # a model need not be defined so far out
                yield from self._findings(trial, Mode.WIDE)
        else:
            yield from self._findings(trial, Mode.LOCAL)

    def _findings(self, trial: Trial, mode: Mode) -> Findings:
        for pair, finding in TensorJudge(trial, mode).findings(self._executor.run_layers(trial.inputs, trial.fed)):
            if isinstance(finding, Measured):
                self._note_extremes(trial, pair, finding.gap)
                if mode is Mode.LOCAL:
                    yield from self._bias_findings(trial, pair, finding.gap)
            elif isinstance(finding, Passed) and (judge := self._biases.get(pair)):
                finding = Passed(f"{finding.allowance}, {judge.bias}")
            yield pair, finding

    def _note_extremes(self, trial: Trial, pair: Pair, gap: Gap) -> None:
        if pair.node and gap.count and pair.moment is None and not pair.is_state:
            if pair not in self._limits:
                self._limits[pair] = limits_of(trial.pairing.graph, pair.node, trial.whole)
            lowest, highest = self._extremes.get(pair, (inf, -inf))
            self._extremes[pair] = min(lowest, gap.lowest), max(highest, gap.highest)

    def _bias_findings(self, trial: Trial, pair: Pair, gap: Gap) -> Findings:
        if pair not in self._biases:
            self._biases[pair] = _bias_judge(trial, pair, gap)
        if (judge := self._biases[pair]) and (problem := judge.add(gap.want, gap.got)):
            yield pair, Failed(problem)

    def finish(self) -> Findings:
        for pair, judge in self._biases.items():
            if judge and (problem := judge.finish()):
                yield pair, Failed(problem)
        for pair, limits in self._limits.items():
            for limit in unreached(limits, self._extremes[pair], pair.value.quantization, pair.value.data_type.dtype):
                yield pair, UnreachedClamp(limit)


class DynamicLayerCheck(Check):
    """Holds the layers of dynamic nodes against the source as it is, in case its float form does not mean the same.

    The rounding is too coarse to pass a layer by, and cannot be measured where the file has folded its operand away.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def on(self, trial: Trial) -> Findings:
        judged = {value for value, region in trial.regions(Mode.LOCAL).items() if region.dynamic and not region.folded}
        if not judged:
            return
        tensors = (each for each in self._executor.run_layers(trial.inputs, trial.fed) if each[0] in judged)
        for pair, finding in TensorJudge(trial, Mode.LOCAL).findings(tensors):
            if isinstance(finding, Failed):
                yield pair, finding
