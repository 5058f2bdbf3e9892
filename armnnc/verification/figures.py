"""How far one tensor is from another, summed up over the samples."""

import math

import numpy as np

from armnnc.network import Quantization
from armnnc.network.tensor import Array
from armnnc.verification.results import Figures

_MASKED_BELOW = -1e3


class Gap:
    """One sample of one tensor. Only the places where both sides are finite count towards the errors."""

    def __init__(
        self, got: Array, want: Array, quantization: Quantization | None, *, excuse_source_nan: bool = False
    ) -> None:
        self.step = quantization.scales[0] if quantization else None
        got, want = got.astype(np.float64).ravel(), want.astype(np.float64).ravel()
        if quantization:
            got, want = ((side - quantization.offset) * quantization.scales[0] for side in (got, want))
        self.nan_count = self.inf_count = self.mismatches = 0
        finite = np.isfinite(got) & np.isfinite(want)
        if not finite.all():
            self.nan_count, self.inf_count = int(np.isnan(got).sum()), int(np.isinf(got).sum())
            agree = (got == want) | (np.isnan(want) & (np.isnan(got) | excuse_source_nan))
            self.mismatches = int((~finite & ~agree).sum())
            got, want = got[finite], want[finite]
        self.got, self.want, self.errors = got, want, np.abs(got - want)
        self.largest = float(self.errors.max(initial=0))
        lowest, highest = float(want.min(initial=0)), float(want.max(initial=0))
        if lowest < _MASKED_BELOW and not quantization:
            # An attention mask would make any error on the other elements look small.
            lowest = float(want[want > 0.9 * lowest].min(initial=0))
        self.peak = max(-lowest, highest)
        self.error_energy, self.signal_energy = float(self.errors @ self.errors), float(want @ want)


def _ranked_first(got: Array, want: Array, count: int) -> Array:
    """For each row, whether the source's best class is among the file's best `count`."""
    scores = np.take_along_axis(got, want.argmax(-1)[:, None], -1)
    return np.asarray((got > scores).sum(-1) < count)


class Tally:
    def __init__(self) -> None:
        self._gaps: list[tuple[float, float, float, float, float, float, int, int, int]] = []
        self._step: float | None = None
        self._top: list[tuple[float, float]] = []

    def add(self, gap: Gap, classes: int = 0) -> None:
        """`classes` is the length of a row of scores, for a classifier's output."""
        self._step = gap.step
        energies = gap.error_energy, gap.signal_energy, float(gap.got @ gap.got), float(gap.got @ gap.want)
        self._gaps.append((gap.largest, gap.peak, *energies, gap.nan_count, gap.inf_count, gap.mismatches))
        if classes and gap.got.size and not (gap.nan_count or gap.inf_count or gap.mismatches):
            got, want = gap.got.reshape(-1, classes), gap.want.reshape(-1, classes)
            self._top.append((_ranked_first(got, want, 1).mean(), _ranked_first(got, want, 5).mean()))

    def figures(self) -> Figures | None:
        if not self._gaps:
            return None
        columns = list(zip(*self._gaps))
        largest, peak = max(columns[0]), max(columns[1])
        error, signal, own, shared, *counts = map(sum, columns[2:])
        norms = math.sqrt(signal) * math.sqrt(own)
        return Figures(
            largest,
            largest / peak if peak else None if largest else 0.0,
            round(largest / self._step, 3) if self._step else None,
            min(shared / norms, 1.0) if norms else None if error else 1.0,
            10 * math.log10(signal / error) if signal and error else None,
            *map(int, counts),
            *(np.mean(self._top, axis=0).tolist() if self._top else ()),
        )
