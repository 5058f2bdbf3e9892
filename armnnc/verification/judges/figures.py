"""How far one tensor is from another, summed up over the samples."""

import math

import numpy as np

from armnnc.accuracy.intervals import NO_SIGNAL_DB as NO_SIGNAL_DB
from armnnc.accuracy.structure import is_one_row, row_length, scores_classes
from armnnc.network import Network, Quantization, Value
from armnnc.network.tensor import Array
from armnnc.verification.results import Figures

_MASKED_BELOW = -1e3
# Tensors are measured in pieces that stay in the processor's cache, so no copy of a whole one is made.
_PIECE = 1 << 16
# Between these magnitudes, float32 can hold a piece's sum of squares.
_TINY, _HUGE = 1e-12, 1e15
# A product with these is several times as fast as a sum.
_ONES = np.ones(_PIECE, np.float32)


def peak_of(array: Array) -> float:
    """The largest finite magnitude."""
    return Gap(array, array).peak


def _peak(array: Array, lowest: float, highest: float) -> float:
    """The largest magnitude, given the finite extremes. An attention mask would make any error look small."""
    if lowest < _MASKED_BELOW and array.dtype.kind == "f":
        lowest = float(array.min(initial=0, where=array > 0.9 * lowest))
    return max(-lowest, highest, 0.0)


class Gap:
    """One sample of one tensor, in real units. Only places where both sides are finite count towards the errors."""

    def __init__(
        self, got: Array, want: Array, quantization: Quantization | None = None, *, excuse_source_nan: bool = False
    ) -> None:
        self.got, self.want = got, want
        self.step = quantization.scales[0] if quantization else None
        self._offset = quantization.offset if quantization else 0
        self._excuse_source_nan = excuse_source_nan
        self.count = self.nan_count = self.inf_count = self.mismatches = self.excused = 0
        self.largest, self.lowest, self.highest = 0.0, math.inf, -math.inf
        # The sums of the error, of its square, of the source's square, and of error times source.
        self.error_sum = self.error_energy = self.signal_energy = self.correlation = 0.0
        ours, theirs = got.ravel(), want.ravel()
        precision = np.result_type(got.dtype, want.dtype, np.float32)
        with np.errstate(all="ignore"):
            for start in range(0, theirs.size, _PIECE):
                self._add(*(side[start : start + _PIECE].astype(precision, copy=False) for side in (ours, theirs)))
        if step := self.step:
            self.largest, self.lowest, self.highest = self.largest * step, self.lowest * step, self.highest * step
            self.error_sum, self.error_energy = self.error_sum * step, self.error_energy * step**2
            self.signal_energy, self.correlation = self.signal_energy * step**2, self.correlation * step**2
        self.peak = _peak(want, self.lowest, self.highest)

    def _add(self, got: Array, want: Array, *, screened: bool = False) -> None:
        errors = got - want
        signal = want - self._offset if self._offset else want
        lowest, highest = float(signal.min()), float(signal.max())
        largest = max(float(errors.max()), -float(errors.min()))  # NaN if any is
        size = abs(lowest) + abs(highest) + largest
        if not (screened or size == 0 or _TINY < size < _HUGE):
            finite = self._count_non_finite(got, want)
            if finite.any():
                self._add(got[finite].astype(np.float64), want[finite].astype(np.float64), screened=True)
            return
        self.count += want.size
        self.lowest, self.highest = min(self.lowest, lowest), max(self.highest, highest)
        self.signal_energy += float(signal @ signal)
        if largest:
            self.largest = max(self.largest, largest)
            self.error_sum += float(errors @ _ONES[: errors.size])
            self.error_energy += float(errors @ errors)
            self.correlation += float(errors @ signal)

    def _count_non_finite(self, got: Array, want: Array) -> Array:
        """Gives the places where both sides are finite."""
        finite = np.isfinite(got) & np.isfinite(want)
        both_nan = np.isnan(want) & (np.isnan(got) | self._excuse_source_nan)
        self.nan_count += int(np.isnan(got).sum())
        self.inf_count += int(np.isinf(got).sum())
        self.excused += int(both_nan.sum())
        self.mismatches += int((~finite & ~both_nan & (got != want)).sum())
        return np.asarray(finite)

    def real(self, stored: Array) -> Array:
        """Some of this tensor's elements as real values."""
        return (stored.astype(np.float64) - self._offset) * (self.step or 1.0)

    @property
    def noise_share(self) -> float:
        """The error's norm, as a share of the signal's."""
        return math.sqrt(self.error_energy / self.signal_energy) if self.signal_energy else math.inf


def classes_of(network: Network, output: Value) -> int:
    """The length of its row, for an output that may be a classifier's scores; else 0."""
    return row_length(output) if is_one_row(output) and scores_classes(network, output) else 0


def _ranks(got: Array, want: Array) -> Array:
    """For each row, how many classes the file puts before the source's best. The first wins a tie, as in argmax."""
    best = want.argmax(-1)[:, None]
    score = np.take_along_axis(got, best, -1)
    is_earlier = np.arange(got.shape[-1]) < best
    return np.asarray(((got > score) | ((got == score) & is_earlier)).sum(-1))


class Tally:
    """One tensor over the samples. `classes` is as `classes_of` gives it."""

    def __init__(self, classes: int = 0) -> None:
        self._classes = classes
        self.samples = self._count = self._nans = self._infinities = self._mismatches = 0
        self._largest = self._peak = self._error_sum = self._error = self._signal = self._correlation = 0.0
        self._rows = self._top1 = self._top5 = 0
        self._step: float | None = None

    def add(self, gap: Gap) -> None:
        self.samples += 1
        self._step = gap.step
        self._largest = max(self._largest, gap.largest)
        self._peak = max(self._peak, gap.peak)
        self._count += gap.count
        self._error_sum += gap.error_sum
        self._error += gap.error_energy
        self._signal += gap.signal_energy
        self._correlation += gap.correlation
        self._nans += gap.nan_count
        self._infinities += gap.inf_count
        self._mismatches += gap.mismatches
        if self._classes and gap.count == gap.want.size > 0:
            ranks = _ranks(gap.got.reshape(-1, self._classes), gap.want.reshape(-1, self._classes))
            self._rows += len(ranks)
            self._top1 += int((ranks < 1).sum())
            self._top5 += int((ranks < 5).sum())

    def figures(self) -> Figures | None:
        if not self.samples:
            return None
        largest, error, signal = self._largest, self._error, self._signal
        shared = signal + self._correlation
        norms = math.sqrt(signal) * math.sqrt(max(shared + self._correlation + error, 0))
        return Figures(
            max_abs_error=largest,
            max_rel_error=largest / self._peak if self._peak else None if largest else 0.0,
            steps=round(largest / self._step, 3) if self._step else None,
            cosine=max(-1.0, min(shared / norms, 1.0)) if norms else None if error else 1.0,
            snr_db=10 * math.log10(signal / error) if signal and error else None,
            nan_count=self._nans,
            inf_count=self._infinities,
            non_finite_mismatches=self._mismatches,
            top1_agreement=self._top1 / self._rows if self._rows else None,
            top5_agreement=self._top5 / self._rows if self._rows else None,
            mean_error=self._error_sum / self._count if self._count else None,
            gain=shared / signal if signal else None,
        )
