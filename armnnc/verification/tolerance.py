"""How far a tensor may be from the source's, given how the source computes it."""

from typing import Any, NamedTuple

import numpy as np

from armnnc.parsers.source import Precision
from armnnc.verification.figures import Gap
from armnnc.verification.options import VerifyOptions
from armnnc.verification.pairing import Region

_NOISE = {Precision.Dynamic: 0.1, Precision.Recurrent: 0.15, Precision.Accumulated: 0.3}
_FLOAT16_NOISE = 0.02
# By the bytes of an element: for plain layers, and for functions that the source approximates.
_STEPS = {1: (2, 3), 2: (4, 64)}
_ROUNDINGS_JUDGED_BY_STEPS = 2


class Tolerance(NamedTuple):
    """Each element may be off by atol + rtol * (its size or the tensor's peak, if larger), or by `steps` steps.

    Where `noise` is set, it is enough that the error's norm is that share of the signal's.
    """

    atol: float = 0.0
    rtol: float = 0.0
    steps: float | None = None
    noise: float = 0.0

    def allows(self, gap: Gap) -> bool:
        if gap.mismatches:
            return False
        if self.noise and gap.error_energy <= self.noise**2 * gap.signal_energy:
            return True
        margin = self.atol + (self.steps or 0) * (gap.step or 1) * (1 + 1e-6)
        if gap.largest <= margin + self.rtol * gap.peak:
            return True
        return bool((gap.errors <= margin + self.rtol * np.maximum(np.abs(gap.want), gap.peak)).all())

    def after_cancelling(self, input_peak: float) -> "Tolerance":
        """A sum of large terms may be small, and yet carries their rounding: a hundredth of `rtol` of them."""
        return self._replace(atol=self.atol + self.rtol / 100 * input_peak)

    def __str__(self) -> str:
        exact = "exact" if not self.steps else f"{self.steps:g} steps"
        bound = f"{self.atol:g} + {self.rtol:g} of the peak" if self.atol or self.rtol else ""
        return (" + ".join(filter(None, [exact * bool(self.steps), bound])) or exact) + (
            f", or {self.noise:.0%} noise" if self.noise else ""
        )


def tolerance_for(
    dtype: np.dtype[Any], region: Region, options: VerifyOptions, *, half: bool, whole: bool
) -> Tolerance:
    """`dtype` is the source tensor's. `half` says that float16 is involved, `whole` that errors have added up."""
    precision, is_stepped = region.precision, dtype.kind in "iu" and dtype.itemsize <= 2
    if precision is Precision.Overflowing and is_stepped and not whole:
        return Tolerance(steps=256**dtype.itemsize)
    precision = min(precision, Precision.Accumulated)
    if region.roundings > (_ROUNDINGS_JUDGED_BY_STEPS if is_stepped else int(dtype.kind != "f")):
        precision = Precision.Accumulated
    noise = _NOISE.get(precision, 0.0)
    if dtype.kind == "f":
        half = half or dtype.itemsize == 2 or precision is Precision.Half
        atol, rtol = (1e-4, 5e-2 if whole else 1e-2) if half else (1e-6, 1e-3 if whole else 1e-4)
        if options.atol is None and options.rtol is None:
            return Tolerance(atol, rtol, noise=noise or _FLOAT16_NOISE * (half and whole))
        return Tolerance(atol if options.atol is None else options.atol, rtol if options.rtol is None else options.rtol)
    approximated = precision >= Precision.Tabulated
    if is_stepped and (region.roundings or approximated):
        return (
            Tolerance(steps=_STEPS[dtype.itemsize][approximated], noise=noise)
            if options.steps is None
            else Tolerance(steps=options.steps)
        )
    return Tolerance(rtol=1e-4, steps=1, noise=noise) if approximated and dtype.kind != "b" else Tolerance(noise=noise)
