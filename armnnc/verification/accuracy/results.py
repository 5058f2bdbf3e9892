"""What a narrower number format has cost, against the float source. These records are part of the JSON report."""

from dataclasses import dataclass
from math import inf

# An output below either has lost the answer, unless --min-snr sets another floor.
POOR_SNR_DB, POOR_AGREEMENT = 15, 0.85
# With fewer, a share of answers is uncertain by more than about five points; and any figure, with fewer samples.
ENOUGH_ANSWERS, ENOUGH_SAMPLES = 100, 8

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
    # The share of a language model's next tokens that are the source's.
    next_token_agreement: float | None = None
    # How many classes or tokens those shares are of.
    answers: int | None = None
    # The mean over the rows of an embedding.
    cosine: float | None = None
    # Against the labels.
    top1_accuracy: float | None = None
    source_top1_accuracy: float | None = None

    @property
    def rank(self) -> tuple[bool, float]:
        """It sorts the worst first."""
        return not self.is_poor, inf if self.snr_db is None else self.snr_db

    @property
    def is_uncertain(self) -> bool:
        return self.answers is not None and self.answers < ENOUGH_ANSWERS

    @property
    def in_user_terms(self) -> str:
        """All but the signal-to-noise ratio."""
        of = f" of {self.answers:,}" if self.answers else ""
        terms = [] if self.cosine is None else [f"cosine {self.cosine:.4f}"]
        if self.top1_agreement is not None:
            terms.append(f"top-1 agreement {self.top1_agreement:.0%}{of}")
        if self.next_token_agreement is not None:
            terms.append(f"same next token in {self.next_token_agreement:.0%}{of}")
        if self.top1_accuracy is not None:
            terms.append(f"top-1 accuracy {self.top1_accuracy:.1%} (the source has {self.source_top1_accuracy:.1%})")
        return ", ".join(terms)

    def __str__(self) -> str:
        ratio = "no error" if self.snr_db is None else f"SNR {self.snr_db:.1f} dB"
        ratio += f" at {self.measured_at!r}, which decides it" if self.measured_at else ""
        return ", ".join(filter(None, (ratio, self.in_user_terms)))


def is_poor(snr_db: float | None, agreement: float | None, answers: int, min_snr: float | None) -> bool:
    if min_snr is not None:
        return snr_db is not None and snr_db < min_snr
    # One different answer, among a few, may be a near tie.
    disagrees = agreement is not None and agreement < POOR_AGREEMENT and (1 - agreement) * answers > 1.5
    return disagrees or (snr_db is not None and snr_db < POOR_SNR_DB)


@dataclass(frozen=True)
class CostlyLayer:
    """`snr_db` is what the outputs would have if only this layer rounded; `share` is of all their noise."""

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
    def caveat(self) -> str:
        """Says so if the figures rest on too little."""
        remedy = "`armnnc verify --data` on other samples tells more"
        if counts := [each.answers for each in self.outputs if each.is_uncertain and each.answers]:
            return f"{min(counts)} answers are too few to trust a percentage, which needs {ENOUGH_ANSWERS}; {remedy}"
        is_too_few = self.samples < ENOUGH_SAMPLES and self.origin != "generated"
        return f"so few samples give only a rough figure; {remedy}" if is_too_few else ""

    @property
    def worst(self) -> OutputAccuracy:
        return min(self.outputs, key=lambda each: each.rank)

    def warning(self) -> str:
        if not (poor := sum(output.is_poor for output in self.outputs)):
            return ""
        more = f" (and {poor - 1} more)" if poor > 1 else ""
        return f"POOR ACCURACY: output {self.worst.name!r}{more} has {self.worst}"
