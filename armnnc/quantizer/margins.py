"""How much error a classifier's or a language model's scores bear before the highest one changes."""

from bisect import bisect_left
from math import erfc, sqrt

import numpy as np

from armnnc import network as nn
from armnnc.network import Binding, Network, Value
from armnnc.network.answers import Answer, answer_in, have_winners, row_length
from armnnc.network.graph import before_moves
from armnnc.network.tensor import Array

# The share of rows in which the runner-up may overtake the best. Others may too, and verification fails at 15%.
_OVERTAKEN = 0.06
# Coordinates can look like scores, and have near ties that nobody minds. So no less noise than this is asked for.
_LEAST_NOISE = 10 ** (-30 / 10)
_MOST_ROWS = 4096


def _leaders(rows: Array) -> Array:
    """The places of the best and the runner-up in each row."""
    return np.argpartition(-rows, (0, 1))[:, :2]


def _gaps(rows: Array, leaders: Array) -> Array:
    best, second = np.take_along_axis(rows, leaders, 1).T
    return np.asarray(best - second)


class Margins:
    """Of one output. A margin is the lead of a row's best score over the runner-up."""

    def __init__(self, value: Value) -> None:
        self._length = row_length(value)
        self._margins: list[float] = []
        self._variances: list[float] = []

    def _rows(self, array: Array) -> Array:
        return np.nan_to_num(array.reshape(-1, self._length), posinf=0, neginf=0)

    def observe(self, array: Array) -> None:
        if len(self._margins) < _MOST_ROWS and have_winners(rows := self._rows(array)):
            self._margins += [margin for margin in _gaps(rows, _leaders(rows)).tolist() if margin > 0]
            self._variances.append(float(rows.var(1, np.float64).mean()))

    def bearable(self) -> float:
        """The mean squared error of a margin at which that share of the answers changes, if errors are normal."""
        if not self._margins:
            return np.inf

        def changes_too_many(error: float) -> bool:
            return sum(erfc(margin / error / sqrt(2)) / 2 for margin in self._margins) > _OVERTAKEN * len(self._margins)

        errors = np.geomspace(min(self._margins) / 4, max(self._margins), 256).tolist()
        error = errors[max(bisect_left(errors, True, key=changes_too_many) - 1, 0)]
        return float(max(error**2, 2 * _LEAST_NOISE * np.mean(self._variances)))

    def squared_error(self, got: Array, want: Array) -> float:
        """Of the margins, in the mean over the rows."""
        errors = _gaps(self._rows(got) - self._rows(want), _leaders(self._rows(want)))
        return float(np.square(errors, dtype=np.float64).mean())

    def seed(self, array: Array, rng: np.random.Generator) -> Array:
        """The gradient of the sum of the margins, each with a random sign, whose square is their mean squared error."""
        rows = self._rows(array)
        signs = rng.choice([-1, 1], (len(rows), 1)) / sqrt(len(rows))
        seed = np.zeros(rows.shape, np.float32)
        np.put_along_axis(seed, _leaders(rows), signs * [1, -1], 1)
        return seed.reshape(array.shape)


def _holds_logits(network: Network, output: Binding) -> bool:
    """After a Softmax, a change of the answer shows in the signal-to-noise ratio."""
    is_scores = answer_in(network, output.name, output.value) in (Answer.CLASS, Answer.NEXT_TOKEN)
    return is_scores and not isinstance(before_moves(output.value).made_by, nn.SoftmaxDescriptor)


def margins_of(network: Network) -> dict[Value, Margins]:
    return {output.value: Margins(output.value) for output in network.outputs if _holds_logits(network, output)}
