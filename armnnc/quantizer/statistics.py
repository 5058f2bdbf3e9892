"""What calibration remembers of a tensor. None of it grows with the number of samples."""

from itertools import count
from math import gcd

import numpy as np

from armnnc.network.tensor import Array

_BINS = 4096
_MOST_COUNTED = 1 << 15
_FOLDED_WIDTH = 1024


def _per_channel(reduction: np.ufunc, rows: Array) -> Array:
    """NumPy reduces few long rows much faster than many short ones."""
    length, channels = rows.shape
    fold = int(np.gcd(length, 1 << max(0, (_FOLDED_WIDTH // channels).bit_length() - 1)))
    return np.asarray(reduction.reduce(reduction.reduce(rows.reshape(length // fold, -1)).reshape(fold, channels)))


def _stride(array: Array) -> int:
    """One that has no factor in common with the length of any axis, and so meets all channels and columns."""
    return next(stride for stride in count(max(1, array.size // _MOST_COUNTED)) if gcd(stride, array.size) == 1)


def with_headroom(magnitudes: Array, growth: float, quiet: float) -> Array:
    """How far each channel may reach on other samples. A `quiet` one gets that far towards the typical one."""
    live = magnitudes[magnitudes > 0]
    typical = np.median(live) if live.size else 1
    expected = np.maximum(magnitudes, magnitudes ** (1 - quiet) * np.float64(typical) ** quiet)
    return np.asarray(growth * np.where(magnitudes > 0, expected, typical), np.float32)


class Extremes:
    """The least and the greatest element of each channel, widened to take in 0. Channels are the last axis."""

    def __init__(self) -> None:
        self.low: Array = np.zeros(1, np.float32)
        self.high: Array = np.zeros(1, np.float32)
        self._samples = 0
        # Sums over the samples: of the largest magnitude in each channel, and in the whole.
        self._channel_peaks: Array = np.zeros(1)
        self._peaks = 0.0

    def add(self, array: Array) -> None:
        rows = array.reshape(-1, array.shape[-1] if array.ndim else 1)
        low, high = _per_channel(np.minimum, rows), _per_channel(np.maximum, rows)
        self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)
        peaks = np.maximum(-low, high)
        self._samples += 1
        self._channel_peaks = self._channel_peaks + peaks
        self._peaks += float(peaks.max())

    @property
    def variability(self) -> float:
        """How many times as far the tensor has reached in one sample as it does in the average one."""
        return float(self.magnitudes.max()) * self._samples / self._peaks if self._peaks else 1

    @property
    def channel_variability(self) -> float:
        """The same for a typical channel. It is near 1 for edges and colours, and high for the signs of a class."""
        live = self._channel_peaks > 0
        return float(np.median(self.magnitudes[live] / self._channel_peaks[live])) * self._samples if live.any() else 1

    @property
    def magnitudes(self) -> Array:
        return np.asarray(np.maximum(-self.low, self.high))

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())


class RowSample:
    """Up to so many of a matrix's rows over all samples, each as likely as any other."""

    def __init__(self, capacity: int, width: int) -> None:
        self._rows = np.zeros((capacity, width), np.float32)
        self._seen = 0
        self._rng = np.random.default_rng(0)

    def add(self, rows: Array) -> None:
        numbers = self._seen + np.arange(len(rows))
        places = np.where(numbers < len(self._rows), numbers, self._rng.integers(numbers + 1))
        is_kept = places < len(self._rows)
        self._rows[places[is_kept]] = rows[is_kept]
        self._seen += len(rows)

    @property
    def rows(self) -> Array:
        return self._rows[: self._seen]


class Histogram:
    """Each bin keeps its mean, so that values which recur, such as an image's levels, are known exactly."""

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = low, high
        self._counts, self._sums = np.zeros(_BINS), np.zeros(_BINS)

    def add(self, array: Array) -> None:
        """Of a large tensor, only evenly spaced elements."""
        flat = array.ravel()[:: _stride(array)]
        with np.errstate(all="ignore"):
            places = (flat - np.float32(self.low)) * np.float32(_BINS / (self.high - self.low or 1))
            bins = places.astype(np.intp).clip(0, _BINS - 1)
        self._counts += np.bincount(bins, minlength=_BINS)
        self._sums += np.bincount(bins, flat, _BINS)

    @property
    def has_few_levels(self) -> bool:
        """As an image has, whose range other samples will not exceed."""
        used = np.count_nonzero(self._counts)
        return bool(used <= 3 * 256 and np.median(self._counts[self._counts > 0]) > 8)

    def points(self) -> tuple[Array, Array]:
        """The values, and how often each occurs."""
        used = self._counts > 0
        return (self._sums[used] / self._counts[used]).astype(np.float32), self._counts[used]
