"""How large and how small a tensor has been seen to get."""

from math import inf
from typing import NamedTuple

# Quiet inputs are this share of loud ones: the last two bits of 16-bit sound.
QUIET = 2.0**-14
# Beyond this, float16 rounds a count, or what is added to it, to a quarter.
LARGEST_COUNT = 256


class Extent(NamedTuple):
    """Of the tensor's largest magnitude in each run: the highest, and the lowest but for 0."""

    peak: float = 0.0
    trough: float = inf

    def including(self, magnitude: float) -> "Extent":
        return Extent(max(self.peak, magnitude), min(self.trough, magnitude or inf))
