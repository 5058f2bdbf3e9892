"""How far a tensor may be from the source's, given how the two are computed."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from armnnc.options.verification import VerifyOptions
from armnnc.parsers.source import Precision
from armnnc.verification.judges.closeness import Tolerance
from armnnc.verification.pairing.regions import Region

# By the bytes of an element: for plain layers, and for functions that the source approximates.
_STEPS = {1: (2, 3), 2: (4, 64)}
# Adding n like terms one by one in float32, as CpuRef does, can lose this share of the sum for each of them.
_LOSS_PER_TERM = 2.0**-25
_LARGEST_SUM_LOSS = 0.02
# Among sums of products, a few elements can all be small by chance, and yet carry the rounding of large terms.
_CHANNEL_OF_SUMS = 8


class Mode(Enum):
    """How the file is run. An earlier one says more surely where a fault lies."""

    LOCAL = auto()  # the layers before are fed the source's own tensors
    WIDE = auto()  # the same, on the sample that looks for clamps; its sums and exponents are far less exact
    END_TO_END = auto()


_FLOAT32 = {
    Mode.LOCAL: Tolerance(1e-6, 1e-4, floor=1e-5),
    Mode.WIDE: Tolerance(1e-6, 1e-2, floor=1e-3),
    Mode.END_TO_END: Tolerance(1e-6, 1e-3),
}
_FLOAT16 = {
    Mode.LOCAL: Tolerance(1e-4, 1e-2, floor=2e-3, drift=4e-3),
    Mode.WIDE: Tolerance(1e-4, 5e-2),
    Mode.END_TO_END: Tolerance(1e-4, 5e-2, noise=0.02),
}


class Standards(NamedTuple):
    """What holds for all tensors of one verification."""

    options: VerifyOptions
    half: bool = False  # the source, the file or the host computes in float16
    accelerated: bool = False  # the file runs on another back end than CpuRef
    least_snr: float = 0.0  # in decibels: what float16's rounding must leave of a tensor

    def is_stated(self, dtype: np.dtype[Any]) -> bool:
        """Whether the user has set the tolerance for such tensors, so that no other rule applies."""
        if dtype.kind == "f":
            return self.options.atol is not None or self.options.rtol is not None
        return is_stepped(dtype) and self.options.steps is not None


def loss_in_sum(terms: int) -> float:
    """As a share of the sum."""
    return min(terms * _LOSS_PER_TERM, _LARGEST_SUM_LOSS)


def is_stepped(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2


def _for_floats(region: Region, standards: Standards, mode: Mode, *, half: bool) -> Tolerance:
    tolerance, options = (_FLOAT16 if half else _FLOAT32)[mode], standards.options
    if options.atol is not None or options.rtol is not None:
        return Tolerance(
            tolerance.atol if options.atol is None else options.atol,
            tolerance.rtol if options.rtol is None else options.rtol,
        )
    if tolerance.floor is not None and (region.products or region.terms > 1):
        tolerance = tolerance._replace(floor=tolerance.rtol / 2, channel_size=_CHANNEL_OF_SUMS)
    if standards.accelerated or region.products > 1:
        tolerance = tolerance._replace(drift=0.0)  # sums that are kept in float16 are biased
    if (loss := loss_in_sum(region.terms)) > tolerance.rtol / 10:
        floor = None if tolerance.floor is None else tolerance.floor + loss
        tolerance = tolerance._replace(rtol=tolerance.rtol + loss, floor=floor, drift=0.0)
    return tolerance


def tolerance_for(dtype: np.dtype[Any], region: Region, standards: Standards, mode: Mode) -> Tolerance:
    """`dtype` is the source tensor's. Rounding that the region hides is not allowed for here: see `spread.py`."""
    if dtype.kind == "f":
        half = standards.half or dtype.itemsize == 2 or region.precision is Precision.Half
        return _for_floats(region, standards, mode, half=half)
    approximated = region.precision >= Precision.Tabulated
    if not is_stepped(dtype):
        return Tolerance(rtol=1e-4, steps=1) if approximated and dtype.kind != "b" else Tolerance()
    levels = 256**dtype.itemsize
    if region.precision is Precision.Overflowing:
        return Tolerance(steps=levels)  # all of them together are less than the least product of its inputs
    if not (region.roundings or region.constant_step or approximated):
        return Tolerance()
    if standards.options.steps is not None:
        return Tolerance(steps=standards.options.steps)
    # Neighbouring pixels can be the whole range apart.
    steps = _STEPS[dtype.itemsize][approximated] + region.pixel_drift * levels
    return Tolerance(atol=region.constant_step, steps=steps)
