"""What a narrower number format has cost, against the float source. These records are part of the JSON report."""

from dataclasses import dataclass
from math import inf

# An output below either has lost the answer, unless --min-snr sets another floor.
POOR_SNR_DB, POOR_AGREEMENT = 15, 0.85

# Where the samples came from, and how a report says so.
ORIGINS = {
    "held_out": "that calibration did not see",
    "calibration": "that calibration also saw, since there were too few to hold any out",
    "data": "from --data",
    "generated": "of generated noise; --data would tell more",
}


@dataclass(frozen=True)
class OutputAccuracy:
    """`snr_db` is None where there is no error at all. `top1_agreement` is for a classifier's scores, or its class.

    For an output that follows a choice, `snr_db` is that of the source's tensor `measured_at`, before the choice.
    """

    name: str
    snr_db: float | None
    top1_agreement: float | None
    is_poor: bool
    measured_at: str | None = None

    def __str__(self) -> str:
        ratio = "no error" if self.snr_db is None else f"SNR {self.snr_db:.1f} dB"
        ratio += f" at {self.measured_at!r}, which decides it" if self.measured_at else ""
        return ratio if self.top1_agreement is None else f"{ratio}, top-1 agreement {self.top1_agreement:.0%}"


def is_poor(snr_db: float | None, agreement: float | None, samples: int, min_snr: float | None) -> bool:
    if min_snr is not None:
        return snr_db is not None and snr_db < min_snr
    # One different answer, among a few, may be a near tie.
    disagrees = agreement is not None and agreement < POOR_AGREEMENT and (1 - agreement) * samples > 1.5
    return disagrees or (snr_db is not None and snr_db < POOR_SNR_DB)


@dataclass(frozen=True)
class CostlyLayer:
    """`snr_db` is what the outputs would have if only this layer rounded; `share` is of all the measured noise."""

    tensor: str
    node: str
    snr_db: float
    share: float

    def __str__(self) -> str:
        return f"{self.node}: {self.share:.0%} of the noise, {self.snr_db:.1f} dB"


@dataclass(frozen=True)
class Accuracy:
    samples: int
    origin: str
    outputs: list[OutputAccuracy]
    costly_layers: list[CostlyLayer]
    # The floor that the user has set in place of the usual one.
    min_snr: float | None = None

    @property
    def basis(self) -> str:
        return f"against the float source, on {self.samples} sample{'s' * (self.samples != 1)} {ORIGINS[self.origin]}"

    @property
    def worst(self) -> OutputAccuracy:
        return min(self.outputs, key=lambda each: (not each.is_poor, inf if each.snr_db is None else each.snr_db))

    def warning(self) -> str:
        if not (poor := sum(output.is_poor for output in self.outputs)):
            return ""
        more = f" (and {poor - 1} more)" if poor > 1 else ""
        return f"POOR ACCURACY: output {self.worst.name!r}{more} has {self.worst}"
