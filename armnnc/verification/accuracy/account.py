"""The account of what a file has lost: each output against the source, and the layers most to blame."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armnnc.builder.draft import Note
from armnnc.network import Value
from armnnc.network.answers import Answer
from armnnc.network.contract import Cache
from armnnc.network.graph import ancestors
from armnnc.network.measured import measured_values
from armnnc.network.tensor import Array
from armnnc.progress import Progress
from armnnc.target.swallowing import rounding_behind, swallowed_by_scales, swallowing_warning
from armnnc.verification.accuracy.layer_costs import LayerCosts
from armnnc.verification.accuracy.results import Accuracy, OutputAccuracy, is_poor
from armnnc.verification.execution.unrounded import as_real
from armnnc.verification.findings import Findings
from armnnc.verification.judges.answers import Answers
from armnnc.verification.judges.rules import CHOOSES, FINDS_POSITION
from armnnc.verification.judges.tolerance import Mode
from armnnc.verification.ledger import Ledger
from armnnc.verification.pairing.pairs import Pair, Pairing
from armnnc.verification.trial import Check, Trial

# Gives the true class of each sample, for a model with so many classes, if they are known.
Labels = Callable[[int], list[int] | None]

_FEWEST_SIGHTINGS = 16
# A scale this fine spans no more than probabilities do, where a class that never occurs is rightly 0.
_PROBABILITY_STEP = 1 / 128


def _swallowed_channels(output: str, value: Value, low: Array, high: Array, samples: int) -> str:
    """Warns if, along some axis, the source's values vary by less than the step that the output is rounded to."""
    rounded = rounding_behind(value)
    if not (rounded and rounded.quantization) or rounded.quantization.scale <= _PROBABILITY_STEP:
        return ""
    step = rounded.quantization.scale
    for axis in sorted(range(low.ndim), key=low.shape.__getitem__):
        others = tuple(other for other in range(low.ndim) if other != axis)
        spans = high.max(others) - low.min(others)
        lost = int(((spans > 0) & (spans < step)).sum())
        if 0 < lost < len(spans) and samples * low.size >= _FEWEST_SIGHTINGS * len(spans):
            which = f"{lost} of the {len(spans)} channels on axis {axis}, which vary by less"
            return swallowing_warning(output, step, which)
    return ""


class Account(Check):
    """The outputs' figures come from the ledger. As a check, it adds the layers' costs and the swallowed channels.

    `inner` are the values that are measured in place of outputs that follow a choice.
    """

    def __init__(self, pairing: Pairing, progress: Progress) -> None:
        self._pairing, self._progress = pairing, progress
        outputs = {pair.output: pair for pair in pairing}
        # A cache's error shows in the runs that read it.
        caches = [cache.output for cache in pairing.network.contract.roles(Cache).values()]
        names = [name for name in pairing.outputs if name not in caches] or pairing.outputs
        self._outputs = {name: outputs[name] for name in names}
        nodes = ((layer, pairing.node_of(layer)) for layer in pairing.layers)
        self._choosers = {layer: node for layer, node in nodes if node and node.traits & CHOOSES}
        marks = {value: [pair.key for pair in pairs] for value, pairs in pairing.pairs.items()}
        self._measured = measured_values(pairing.network, marks, self._choosers)
        targets = list(dict.fromkeys(value for name in self._outputs for value in self._measured[name]))
        self.inner = set(targets) - {pair.value for pair in self._outputs.values()}
        self._costs = LayerCosts(pairing, targets)
        self._extremes: dict[str, tuple[Array, Array]] = {}
        self._samples = 0

    def on(self, trial: Trial) -> Findings:
        self._samples += 1
        for name, pair in self._outputs.items():
            if pair in trial.wanted.get(pair.value, ()) and rounding_behind(pair.value):
                want = as_real(pair.value, trial.wanted[pair.value][pair])
                low, high = self._extremes.get(name, (want, want))
                self._extremes[name] = np.minimum(low, want), np.maximum(high, want)
        if self._costs.wants_more:
            self._costs.add(*trial.unrounded(), self._progress)
        yield from ()

    def finish(self) -> Findings:
        for name, (low, high) in self._extremes.items():
            pair = self._outputs[name]
            warning = _swallowed_channels(name, pair.value, low, high, self._samples)
            if warning and not swallowed_by_scales(name, pair.value):  # which has a warning of its own
                yield pair, Note("warning", warning)

    def _is_a_class(self, pair: Pair) -> bool:
        """Whether the output holds positions that an ArgMax has found, and follows no other choice."""
        if not pair.value.data_type.is_wide_integer:
            return False
        makers = (value.producer for value in ancestors([pair.value]))
        nodes = {self._choosers[layer].position: self._choosers[layer] for layer in makers if layer in self._choosers}
        return len(nodes) == 1 and all(node.traits & FINDS_POSITION for node in nodes.values())

    def new_answers(self) -> dict[Pair, Answers]:
        """For the ledger to fill."""
        return {pair: Answers(self._pairing.network, name, pair.value) for name, pair in self._outputs.items()}

    def _output_accuracy(self, name: str, ledger: Ledger, min_snr: float | None, labels: Labels) -> OutputAccuracy:
        output = self._outputs[name]
        tally = ledger.entries[output].tallies[Mode.END_TO_END]
        if self._measured[name] == [output.value]:
            return _in_user_terms(name, tally.snr_db, ledger.answers.get(output), min_snr, labels)
        stand_ins = (self._pairing.pairs[value][0] for value in self._measured[name])
        ratios = {pair.key: ledger.entries[pair].tallies[Mode.END_TO_END].snr_db for pair in stand_ins}
        lossy = [(ratio, key) for key, ratio in ratios.items() if ratio is not None]
        snr, measured_at = tally.snr_db, None
        agreement = tally.share_equal if self._is_a_class(output) else None
        # Without a stand-in, nothing excuses the output's own error.
        if ratios:
            snr, measured_at = min(lossy, default=(None, None))
        elif agreement is not None:
            snr = None
        answers = None if agreement is None else tally.samples * output.value.size
        poor = is_poor(snr, agreement, tally.samples, min_snr)
        return OutputAccuracy(name, snr, agreement, poor, measured_at, answers=answers)

    def result(self, ledger: Ledger, origin: str, min_snr: float | None, labels: Labels) -> Accuracy:
        outputs = [self._output_accuracy(name, ledger, min_snr, labels) for name in self._outputs]
        costly = self._costs.costliest([output.snr_db for output in outputs])
        return Accuracy(ledger.samples(Mode.END_TO_END), origin, outputs, costly, min_snr)


def _in_user_terms(
    name: str, snr: float | None, answers: Answers | None, min_snr: float | None, labels: Labels
) -> OutputAccuracy:
    if answers is None or (agreement := answers.agreement) is None:
        cosine = answers.cosine if answers else None
        return OutputAccuracy(name, snr, None, is_poor(snr, None, 0, min_snr), cosine=cosine)
    count = len(answers.picked)
    poor = is_poor(snr, agreement, count, min_snr)
    if answers.kind is Answer.NEXT_TOKEN:
        return OutputAccuracy(name, snr, None, poor, next_token_agreement=agreement, answers=count)
    found = OutputAccuracy(name, snr, agreement, poor, answers=count)
    if (true := labels(answers.length)) is None or len(true) != count:
        return found
    ours, theirs = (float(np.mean(np.equal(picks, true))) for picks in (answers.picked, answers.wanted))
    return replace(found, top1_accuracy=ours, source_top1_accuracy=theirs)
