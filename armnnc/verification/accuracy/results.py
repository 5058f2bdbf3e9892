"""What a narrower number format has cost, against the float source. These records are part of the JSON report."""

from dataclasses import dataclass
from typing import Self

_POOR_SNR_DB, _POOR_AGREEMENT = 15, 0.85

# Where the samples came from, and how a report says so.
ORIGINS = {
    "held_out": "that calibration did not see",
    "calibration": "that calibration also saw, since there were too few to hold any out",
    "data": "from --data",
    "generated": "of generated noise; --data would tell more",
}


@dataclass(frozen=True)
class OutputAccuracy:
    """`snr_db` is None where there is no error at all. `top1_agreement` is for a classifier's scores."""

    name: str
    snr_db: float | None
    top1_agreement: float | None
    is_poor: bool

    @classmethod
    def of(cls, name: str, snr_db: float | None, agreement: float | None, samples: int) -> Self:
        """One different answer, among a few, may be a near tie."""
        disagrees = agreement is not None and agreement < _POOR_AGREEMENT and (1 - agreement) * samples > 1.5
        return cls(name, snr_db, agreement, disagrees or (snr_db is not None and snr_db < _POOR_SNR_DB))

    def __str__(self) -> str:
        ratio = "no error" if self.snr_db is None else f"SNR {self.snr_db:.1f} dB"
        return ratio if self.top1_agreement is None else f"{ratio}, top-1 agreement {self.top1_agreement:.0%}"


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

    @property
    def basis(self) -> str:
        return f"against the float source, on {self.samples} sample{'s' * (self.samples != 1)} {ORIGINS[self.origin]}"

    def warning(self) -> str:
        if not (poor := [output for output in self.outputs if output.is_poor]):
            return ""
        more = f", and {len(poor) - 1} more" if len(poor) > 1 else ""
        first = min(poor, key=lambda output: output.snr_db or 0)
        return f"POOR ACCURACY: output {first.name!r} has {first}{more}"
