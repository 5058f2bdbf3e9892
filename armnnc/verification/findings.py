"""What a check can find about a tensor on a sample."""

from collections.abc import Iterator
from typing import NamedTuple

from armnnc.builder.draft import Note
from armnnc.verification.judges.figures import Gap
from armnnc.verification.judges.tolerance import Mode
from armnnc.verification.pairing.pairs import Pair


class Passed(NamedTuple):
    """The layers that make the tensor are right. `allowance` says to within what."""

    allowance: str


class Failed(NamedTuple):
    problem: str
    mode: Mode = Mode.LOCAL
    allowance: str = ""


class Unjudged(NamedTuple):
    """A fault cannot be told from rounding."""

    reason: str


class Measured(NamedTuple):
    """For the figures alone."""

    mode: Mode
    gap: Gap


class UnreachedClamp(NamedTuple):
    limit: float


Finding = Passed | Failed | Unjudged | Measured | UnreachedClamp | Note
Findings = Iterator[tuple[Pair, Finding]]
