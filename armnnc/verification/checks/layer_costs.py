"""Finds the layers whose rounding costs the outputs most."""

from collections import defaultdict
from math import ceil

import numpy as np

from armnnc.accuracy.account import Account
from armnnc.accuracy.gradients import backpropagate, output_noise
from armnnc.accuracy.intervals import decibels
from armnnc.accuracy.results import CostlyLayer
from armnnc.network import Binding, Trait, Value
from armnnc.network.tensor import Array
from armnnc.network.work import effort
from armnnc.reference.evaluator import Tensors
from armnnc.reference.unrounded import UnroundedEvaluator, as_real, as_stored
from armnnc.verification.findings import Findings
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.trial import Check, Trial

_LISTED, _LEAST_SHARE = 10, 0.005
# A further sample is taken while the runs so far have had less, which is about half a second.
_EFFORT = 500_000_000
# The seeds are random, so a sample of a small network is backpropagated up to so many times.
_MOST_DRAWS = 4


class LayerCosts(Check):
    """Each layer's own error, times the gradient that an unrounded run of the file has there."""

    def __init__(self, pairing: Pairing, account: Account) -> None:
        network = pairing.network.ending_at(Binding("", 0, value) for value in account.choices.values)
        self._pairing, self._account, self._evaluator = pairing, account, UnroundedEvaluator(network)
        self._noise: dict[str, float] = defaultdict(float)
        self._rng = np.random.default_rng(0)
        self._runs = 0

    def _own_errors(self, inputs: Tensors, source: Tensors) -> Tensors:
        errors: Tensors = {}

        def observe(value: Value, array: Array) -> Array:
            is_copy = bool(value.made_by_traits & (Trait.PLACES | Trait.SELECTS))
            if array.dtype.kind == "f" and not (is_copy and all(each in source for each in value.operands[:1])):
                array = array if is_copy else as_real(value, as_stored(value, array))
                if value in source and value.producer:
                    with np.errstate(invalid="ignore"):
                        errors[value] = np.nan_to_num(array - source[value], posinf=0, neginf=0)
            return source.get(value, array)

        self._evaluator.outputs_from({value: observe(value, array) for value, array in inputs.items()}, observe)
        return errors

    def on(self, trial: Trial) -> Findings:
        affordable = ceil(_EFFORT / (effort(self._evaluator.network) or 1))
        if draws := min(affordable - self._runs, _MOST_DRAWS):
            self._runs += draws
            inputs, source = trial.unrounded()
            errors, tensors = self._own_errors(inputs, source), dict(inputs)
            self._evaluator.outputs_from(inputs, tensors.setdefault)
            for _ in range(draws):
                self._add(errors, tensors)
        yield from ()

    def _add(self, errors: Tensors, tensors: Tensors) -> None:
        for site, _ in backpropagate(self._evaluator, tensors, self._account.seeds(tensors, self._rng)):
            if (value := site.layer.outputs[0]) in errors:
                self._noise[self._pairing.pairs[value][0].key] += output_noise(site.gradient, errors[value])

    def costliest(self) -> list[CostlyLayer]:
        """A layer's ratio is for the average part of the outputs."""
        total, found = sum(self._noise.values()), []
        parts = self._runs * len(list(self._account.parts()))
        for key, noise in sorted(self._noise.items(), key=lambda each: -each[1])[:_LISTED]:
            if (snr := decibels(parts, noise)) is not None and noise >= _LEAST_SHARE * total:
                node = self._pairing.makers.get(key)
                found.append(CostlyLayer(key, node.location if node else key, snr, noise / total))
        return found
