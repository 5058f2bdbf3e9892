"""Figures with their 95% confidence intervals. The unit is the sample, since the elements of one err together."""

from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np

from armnnc.network.tensor import Array

NO_SIGNAL_DB = -99.0
_Z = 1.96
_FEWEST_SAMPLES = 3


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


def energy(array: Array) -> float:
    """The sum of the squares of the finite elements."""
    flat = array.astype(np.float64).ravel()
    with np.errstate(invalid="ignore"):
        total = flat @ flat
    return float(total if np.isfinite(total) else np.square(flat[np.isfinite(flat)]).sum())


def decibels(signal: float, noise: float) -> float | None:
    """From two energies. None stands for no noise at all."""
    with np.errstate(all="ignore"):
        return float(np.fmax(10 * np.log10(np.float64(signal) / noise), NO_SIGNAL_DB)) if noise else None


def _student(samples: int) -> float:
    """The quantile of Student's t that takes the place of _Z, by Fisher's expansion."""
    freedom = samples - 1
    return _Z + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3 + 1.59 / freedom**4


def mean(values: Array, within: tuple[float, float]) -> Estimate:
    value = float(values.mean())
    if len(values) < _FEWEST_SAMPLES:
        return Estimate(value)
    reach = _student(len(values)) * float(values.std(ddof=1)) / sqrt(len(values))
    return Estimate(value, max(value - reach, within[0]), min(value + reach, within[1]))


def ratio_in_decibels(signals: Array, noises: Array) -> Estimate:
    """Of the sums, by the delta method on its logarithm. It is infinite if there is no noise."""
    if (value := decibels(signals.sum(), noises.sum())) is None:
        return Estimate(inf)
    count = len(signals)
    if count < _FEWEST_SAMPLES or value == NO_SIGNAL_DB:
        return Estimate(value)
    # A sample that has all the signal or all the noise makes the interval wide, but not endless, as a jackknife would.
    influences = signals / signals.sum() - noises / noises.sum()
    reach = _student(count) * sqrt(energy(influences) * count / (count - 1)) * 10 / log(10)
    return Estimate(value, value - reach, value + reach)


def share(hits: Array, totals: Array) -> Estimate:
    """Wilson's interval, for as many independent answers as would vary as the samples do (Korn and Graubard)."""
    total, count = float(totals.sum()), int(np.count_nonzero(totals))
    value, size = float(hits.sum()) / total, total
    if count > 1 and (variance := energy(hits - value * totals) / total**2 * count / (count - 1)):
        size = float(np.clip(value * (1 - value) / variance * (_Z / _student(count)) ** 2, min(count, total), total))
    centre = value + _Z**2 / (2 * size)
    reach = _Z * sqrt(value * (1 - value) / size + (_Z / (2 * size)) ** 2)
    shrinking = 1 + _Z**2 / size
    return Estimate(value, max((centre - reach) / shrinking, 0), min((centre + reach) / shrinking, 1))
