"""What a narrower number format has cost and saved. These records are part of the JSON report."""

from math import inf
from typing import Literal

from msgspec import Struct, field

# With fewer samples an interval is too wide, and too unsure itself, to judge by.
ENOUGH_SAMPLES = 8

# Where the samples came from, and how a report says so.
ORIGINS = {
    "held_out": "that calibration did not see",
    "calibration": "that calibration also saw, since there were too few to hold any out",
    "data": "from --data",
    "generated": "of generated noise; --data would tell more",
}
# The name of each figure, and how a report says it.
WORDS = {
    "snr_db": "SNR",
    "cosine": "cosine",
    "top1_agreement": "top-1 agreement",
    "next_token_agreement": "same next token",
    "pixel_agreement": "same class",
    "class_overlap": "overlap",
    "scores_kept": "confident scores kept",
    "scores_confirmed": "the file's confident scores that the source has too",
    "objects_kept": "objects kept",
    "objects_confirmed": "the file's objects that the source has too",
    "top1_accuracy": "top-1 accuracy",
    "source_top1_accuracy": "the source's top-1 accuracy",
}
# Those that an output also has as fields of its own.
_FIELDS = ("cosine", "top1_agreement", "next_token_agreement", "top1_accuracy", "source_top1_accuracy")
Standing = Literal["kept", "unsure", "poor"]


class Figure(Struct, frozen=True):
    """`low` and `high` are its 95% confidence interval. A share has `misses` among `count` answers.

    `part` is the slice of the tensor, or the class, that it is about. `tensor` names one that stands in for the output.
    """

    name: str
    value: float
    low: float | None = None
    high: float | None = None
    count: int = 0
    misses: int = 0
    part: str = ""
    tensor: str | None = None
    standing: Standing = "kept"

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """It sorts the worst first."""
        return self.standing != "poor", self.standing != "unsure", self.value

    @property
    def title(self) -> str:
        return WORDS.get(self.name, self.name)

    @property
    def amount(self) -> str:
        """The value and its interval."""
        form, unit = {"snr_db": (".1f", " dB"), "cosine": (".4f", "")}.get(self.name, (".0%", ""))
        form = ".1%" if form == ".0%" and self.count >= 1000 else form
        if self.name.endswith(("_agreement", "_kept", "_confirmed")):
            unit = f" of {self.count:,}"
        unit = " of the pixels" if self.name == "pixel_agreement" else unit
        interval = "" if self.low is None else f" ({self.low:{form}} to {self.high:{form}})"
        return f"{self.value:{form}}{unit}{interval}"

    @property
    def subject(self) -> str:
        part = f"in {self.part}" if self.part else ""
        return " ".join(filter(None, (part, self.tensor and f"at {self.tensor!r}, which decides it")))

    def __str__(self) -> str:
        if self.value == inf:
            return "no error"
        return f"{self.title} {self.amount} {self.subject}".rstrip()


class Counts(Struct, frozen=True):
    """Of the source's objects or confident scores; `invented` are those that only the file has."""

    kept: int
    lost: int
    invented: int

    def __str__(self) -> str:
        return f"{self.kept:,} kept, {self.lost:,} lost, {self.invented:,} invented"


class OutputAccuracy(Struct, frozen=True):
    """The other fields sum up the `figures`. `snr_db` is the worst part's, and None where there is no error at all."""

    name: str
    snr_db: float | None
    top1_agreement: float | None
    is_poor: bool
    measured_at: str | None = None
    next_token_agreement: float | None = None
    # How many classes or tokens the two agreements are of.
    answers: int | None = None
    cosine: float | None = None
    top1_accuracy: float | None = None
    source_top1_accuracy: float | None = None
    scores: Counts | None = None
    objects: Counts | None = None
    figures: list[Figure] = field(default_factory=list)

    def __post_init__(self) -> None:
        """A report from before 0.4.0 has no `figures`."""
        if not self.figures:
            standing: Standing = "poor" if self.is_poor else "kept"
            stated = {name: value for name in ("snr_db", *_FIELDS) if (value := getattr(self, name)) is not None}
            self.figures.extend(Figure(*each, count=self.answers or 0, standing=standing) for each in stated.items())

    @classmethod
    def of(cls, name: str, figures: list[Figure]) -> "OutputAccuracy":
        worst = _worst_by_name(figures)
        ratio, answers = worst.get("snr_db"), worst.get("top1_agreement") or worst.get("next_token_agreement")
        return cls(
            name=name,
            snr_db=ratio.value if ratio else None,
            is_poor=any(each.standing == "poor" for each in figures),
            measured_at=ratio.tensor if ratio else None,
            answers=answers.count if answers else None,
            scores=_counts(figures, "scores"),
            objects=_counts(figures, "objects"),
            figures=figures,
            **{each: worst[each].value if each in worst else None for each in _FIELDS},
        )

    @property
    def worst(self) -> Figure:
        """The figure that fails, or else the worst ratio."""
        telling = (each for each in self.figures if each.standing != "kept" or each.name == "snr_db")
        return min(telling, key=lambda each: each.rank, default=Figure("snr_db", inf))

    def __str__(self) -> str:
        """The worst figure of each kind."""
        counts = {"objects": self.objects, "scores": None if self.objects else self.scores}
        terms = [f"{'confident ' * (kind == 'scores')}{kind} {each}" for kind, each in counts.items() if each]
        terms += [str(each) for name, each in _worst_by_name(self.figures).items() if name.split("_")[0] not in counts]
        return "; ".join(terms) or "no error"


def _worst_by_name(figures: list[Figure]) -> dict[str, Figure]:
    named = ([each for each in figures if each.name == name] for name in WORDS)
    return {each[0].name: min(each, key=lambda figure: figure.rank) for each in named if each}


def _counts(figures: list[Figure], kind: str) -> Counts | None:
    kept, confirmed = ([each for each in figures if each.name == f"{kind}_{end}"] for end in ("kept", "confirmed"))
    if not (kept or confirmed):
        return None
    lost = sum(each.misses for each in kept)
    return Counts(sum(each.count for each in kept) - lost, lost, sum(each.misses for each in confirmed))


class CostlyLayer(Struct, frozen=True):
    """`snr_db` is what the outputs would have if only this layer rounded; `share` is of all their noise."""

    tensor: str
    node: str
    snr_db: float
    share: float

    def __str__(self) -> str:
        return f"{self.node}: {self.share:.0%} of the noise, {self.snr_db:.1f} dB"


class WorstSample(Struct, frozen=True):
    """What the source and the file make of it. The two `pictures`, if they were asked for, are data URLs."""

    name: str
    snr_db: float | None
    source: str
    file: str
    pictures: list[str] = field(default_factory=list)


class Savings(Struct, frozen=True):
    """As shares of the float file's: its size, its estimated instructions on CpuAcc, and its narrow arithmetic."""

    size: float
    instructions: float | None
    narrow_products: float

    def __str__(self) -> str:
        time = "" if self.instructions is None else f" and about {self.instructions:.0%} of its instructions on CpuAcc"
        bits = 16 if self.instructions is None else 8
        narrow = f"{self.narrow_products:.0%} of the multiply-accumulates are in {bits} bits"
        return f"{self.size:.0%} of the float file's size{time}; {narrow}"


class Accuracy(Struct, frozen=True):
    samples: int
    origin: str
    outputs: list[OutputAccuracy]
    costly_layers: list[CostlyLayer]
    # The floor that the user has set in place of the usual one.
    min_snr: float | None = None
    worst_samples: list[WorstSample] = field(default_factory=list)

    @property
    def basis(self) -> str:
        return f"against the float source, on {self.samples} sample{'s' * (self.samples != 1)} {ORIGINS[self.origin]}"

    @property
    def caveat(self) -> str:
        if self.samples < ENOUGH_SAMPLES and self.origin != "generated":
            return "so few samples give only a rough figure; `armnnc verify --data` on others tells more"
        return ""

    @property
    def worst(self) -> OutputAccuracy:
        return min(self.outputs, key=lambda each: each.worst.rank)

    def warning(self) -> str:
        if not (poor := sum(output.is_poor for output in self.outputs)):
            return ""
        more = f" (and {poor - 1} more)" if poor > 1 else ""
        return f"POOR ACCURACY: output {self.worst.name!r}{more} has {self.worst.worst}"
