"""Whether a figure is enough."""

from math import inf, log10
from typing import NamedTuple

from armnnc.accuracy.results import ENOUGH_SAMPLES, Figure, Standing

# Fewer changed answers may all be near ties: to fail a file, and to leave its verdict open.
_FEWEST_TO_FAIL, _FEWEST_TO_DOUBT = 3, 5
# A count says little about how much less noise would mend it.
_MOST_LACKING_DB = 6


class Floor(NamedTuple):
    """The least ratio in decibels, share of the answers, and overlap of a class. The defaults are the verdict's."""

    snr_db: float = 15
    share: float = 0.85
    overlap: float = 0.5
    # What the lower end of a ratio's interval must reach.
    shown_db: float = 15

    @classmethod
    def of(cls, min_snr: float | None) -> "Floor":
        """--min-snr replaces the whole of the usual one."""
        return cls() if min_snr is None else cls(min_snr, 0, 0, -inf)

    def least(self, figure: Figure) -> float:
        if figure.name in ("cosine", "top1_accuracy", "source_top1_accuracy"):
            return -inf
        return {"snr_db": self.snr_db, "class_overlap": self.overlap}.get(figure.name, self.share)

    def _unshown(self, figure: Figure) -> float:
        return self.shown_db - figure.low if figure.low is not None and figure.count >= ENOUGH_SAMPLES else -inf

    def standing(self, figure: Figure) -> Standing:
        """A ratio passes on evidence. A share fails on evidence, since few samples never show that it holds."""
        least = self.least(figure)
        if figure.name == "snr_db":
            return "poor" if figure.value < least else "unsure" if self._unshown(figure) > 0 else "kept"
        if figure.misses >= _FEWEST_TO_FAIL and (figure.high or 0) < least:
            return "poor"
        return "unsure" if figure.misses >= _FEWEST_TO_DOUBT and figure.value < least else "kept"

    def lacking(self, figure: Figure) -> float:
        """By about how many decibels the noise must fall. The answers that change go with its square root."""
        if figure.name == "snr_db":
            return max(self.snr_db - figure.value, self._unshown(figure))
        if self.standing(figure) == "kept":
            return -inf
        return min(20 * log10((1 - figure.value) / (1 - self.least(figure))), _MOST_LACKING_DB)

    def needs(self, figure: Figure) -> str:
        return f"{self.snr_db:g} dB" if figure.name == "snr_db" else f"{self.least(figure):.0%}"
