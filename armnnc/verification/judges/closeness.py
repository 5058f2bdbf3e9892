"""Whether one tensor is close enough to another. These are pure functions; `tolerance.py` says what to allow."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from armnnc.network.tensor import Array
from armnnc.verification.judges.figures import Gap

# With fewer elements, errors at random could pass for a gain or a shift.
_ENOUGH_FOR_A_MEAN = 256


class Tolerance(NamedTuple):
    """An element may be off by `atol`, plus `steps` quantisation steps, plus `rtol` of the tensor's peak.

    With a `floor`, `rtol` is of the peak of the element's own channel, but never comes to less than that share of the
    tensor's peak. A channel is a slice along any axis, if it has `channel_size` elements or more.
    With `noise`, it is enough that the error's norm is that share of the signal's.
    With `drift`, the gain may be only that far from 1, and the mean error only that share of the peak.
    """

    atol: float = 0.0
    rtol: float = 0.0
    steps: float = 0.0
    floor: float | None = None
    channel_size: int = 1
    noise: float = 0.0
    drift: float = 0.0

    def margin(self, step: float | None) -> float:
        """The part that does not depend on the values."""
        return self.atol + self.steps * (step or 1) * (1 + 1e-6)

    def after_cancelling(self, input_peak: float) -> "Tolerance":
        """A sum of large terms may be small, and yet carries their rounding: a hundredth of `rtol` of them."""
        return self._replace(atol=self.atol + self.rtol / 100 * input_peak)

    def __str__(self) -> str:
        parts = [f"{self.steps:.4g} step{'' if self.steps == 1 else 's'}"] if self.steps else []
        if self.atol:
            parts.append(f"{self.atol:.3g}")
        if self.rtol:
            parts.append(f"{self.rtol:.3g} of the {'peak' if self.floor is None else 'peak of its channel'}")
        return (" + ".join(parts) or "exact") + (f", or {self.noise:.0%} noise" if self.noise else "")


def _channel_peaks(sizes: Array, peak: float, channel_size: int) -> Array:
    """For each element, the lowest peak among the slices that it lies in."""
    peaks = np.array(peak, sizes.dtype)
    for axis, length in enumerate(sizes.shape):
        if length > 1 and sizes.size // length >= channel_size:
            others = tuple(other for other in range(sizes.ndim) if other != axis)
            peaks = np.minimum(peaks, sizes.max(others, keepdims=True))
    return peaks


def _element_problem(gap: Gap, tolerance: Tolerance) -> str:
    margin = tolerance.margin(gap.step)
    least = gap.peak * (tolerance.rtol if tolerance.floor is None else min(tolerance.floor, tolerance.rtol))
    if gap.largest <= margin + least:
        return ""
    if gap.step and not tolerance.rtol:
        return f"off by {gap.largest / gap.step:.0f} steps"
    with np.errstate(all="ignore"):
        precision = np.result_type(gap.got.dtype, gap.want.dtype, np.float32)
        got, want = (gap.real(side) if gap.step else side.astype(precision, copy=False) for side in (gap.got, gap.want))
        finite = np.isfinite(got) & np.isfinite(want)
        errors, sizes = np.where(finite, np.abs(got - want), 0), np.where(finite, np.abs(want), 0)
    peaks = gap.peak if tolerance.floor is None else _channel_peaks(sizes, gap.peak, tolerance.channel_size)
    sizes = np.asarray(np.maximum(sizes, peaks))  # a mask is larger than the peak
    excess = errors - margin - np.maximum(tolerance.rtol * sizes, least)
    if excess.flat[worst := int(excess.argmax())] <= 0:
        return ""
    whose = "its channel in the source" if sizes.flat[worst] < 0.99 * gap.peak else "the source"
    return f"off by {errors.flat[worst]:.3g} where {whose} peaks at {sizes.flat[worst]:.3g}"


def _drift_problem(gap: Gap, tolerance: Tolerance) -> str:
    if not (tolerance.drift and gap.signal_energy) or gap.count < _ENOUGH_FOR_A_MEAN:
        return ""
    gain_error, mean_error = gap.correlation / gap.signal_energy, gap.error_sum / gap.count
    if (abs(gain_error) - tolerance.drift) * sqrt(gap.signal_energy / gap.count) > tolerance.atol:
        return f"{1 + gain_error:.4f} times the source on average"
    if abs(mean_error) > tolerance.atol + tolerance.drift * gap.peak:
        return f"off by {mean_error:+.3g} on average where the source peaks at {gap.peak:.3g}"
    return ""


def judge(gap: Gap, tolerance: Tolerance) -> str:
    """Gives the problem, or nothing."""
    if gap.mismatches:
        return f"{gap.mismatches} NaN or infinite values differ"
    if tolerance.noise and gap.error_energy <= tolerance.noise**2 * gap.signal_energy:
        return ""
    return _element_problem(gap, tolerance) or _drift_problem(gap, tolerance)
