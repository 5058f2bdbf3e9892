"""Greedy suppression, replayed. At each turn any of the best candidates that are left may be taken."""

from typing import NamedTuple

import numpy as np

from armnnc.accuracy.objects import overlaps_of
from armnnc.network.tensor import Array


class SuppressionRules(NamedTuple):
    """A candidate must score above `threshold`, and overlap no earlier pick by more than `overlap`."""

    threshold: float
    overlap: float
    # Scores within `tie` of each other count as equal, and so do overlaps within `margin`.
    tie: float
    margin: float
    # For soft suppression, which also lowers the scores of the boxes that it leaves.
    sigma: float = 0.0
    # With a number, each class is suppressed by itself. With None, a box counts for its best class alone.
    most_per_class: int | None = None


class Suppression:
    """`boxes` is [box, corner] and `scores` is [box, class]."""

    def __init__(self, boxes: Array, scores: Array, rules: SuppressionRules) -> None:
        self._boxes, self._rules = boxes, rules
        self.scores = self._ranking = scores.astype(np.float64)
        self._taken = np.zeros(scores.shape[1], int)
        # Candidates that may still be taken, and those that surely must be if no better one is left.
        self._may = np.ones(scores.shape, bool)
        if rules.most_per_class is None:
            self._may = scores >= scores.max(1, keepdims=True) - rules.tie
        self._must = self._may.copy()

    @property
    def tie(self) -> float:
        rules = self._rules
        return rules.tie + (rules.margin * float(abs(self._ranking).max()) if rules.sigma else 0)

    def _best_left(self) -> float:
        """The best score among the candidates that must yet be taken."""
        is_due = self._must & (self._ranking > self._rules.threshold + self._rules.tie)
        return float(self._ranking[is_due].max(initial=-np.inf))

    def has_more(self) -> bool:
        return self._best_left() > -np.inf

    def left(self, label: int) -> Array:
        """For each box, whether it may be taken for this class."""
        return np.asarray(self._may[:, label] & (self._ranking[:, label] > self._rules.threshold - self.tie))

    def is_among_the_best(self, box: int, label: int) -> bool:
        return bool(self._best_left() <= self._ranking[box, label] + self.tie)

    def take(self, box: int, label: int) -> None:
        rules, overlaps = self._rules, overlaps_of(self._boxes[box], self._boxes)
        if rules.sigma:
            self.scores = self.scores * np.exp(-0.5 * overlaps[:, None] ** 2 / rules.sigma)
            self._ranking = np.minimum(self._ranking, self.scores)
        overlaps[box] = np.inf
        rivals = slice(None) if rules.most_per_class is None else slice(label, label + 1)
        self._may[overlaps > rules.overlap + rules.margin, rivals] = False
        self._must[overlaps > max(rules.overlap - rules.margin, 0), rivals] = False
        self._taken[label] += 1
        if self._taken[label] == rules.most_per_class:
            self._may[:, label] = self._must[:, label] = False
