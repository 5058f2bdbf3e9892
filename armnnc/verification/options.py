"""What a user can choose about verification."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from armnnc.errors import UsageError
from armnnc.files import PathLike

# Is told what is going on, and how many of how many steps are done.
Progress = Callable[[str, int, int], None]


def no_progress(stage: str, done: int, total: int) -> None:
    """The Progress of a caller that shows none."""


@dataclass(frozen=True, kw_only=True)
class VerifyOptions:
    """Inputs are `samples` seeded ones within `ranges`, or those in `data`. Tolerances left None follow the source."""

    samples: int = 2
    seed: int = 0
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    data: Sequence[PathLike] = ()
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    atol: float | None = None
    rtol: float | None = None
    steps: float | None = None
    runner: PathLike | None = None

    def __post_init__(self) -> None:
        if isinstance(self.data, str) or not isinstance(self.data, Sequence):
            object.__setattr__(self, "data", (self.data,))
        if self.samples < 1 or self.seed < 0:
            raise UsageError("there must be at least one sample, and the seed must not be negative")
        if not all(0 <= limit < float("inf") for limit in (self.atol, self.rtol, self.steps) if limit is not None):
            raise UsageError("tolerances must be finite and not negative")
        if not all(float("-inf") < low <= high < float("inf") for low, high in self.ranges.values()):
            raise UsageError("a range must be finite, with its low end first")
        if self.std is not None and not all(self.std):
            raise UsageError("a standard deviation must not be 0")
