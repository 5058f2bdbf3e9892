"""How the host loads a file."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from armnnc.errors import UsageError
from armnnc.options.verification import RunnerModes


@dataclass(frozen=True, kw_only=True)
class RunnerOptions:
    """`backends` are in order of preference. `timeout` is the seconds that one load or one inference may take."""

    backends: tuple[str, ...] = ("CpuRef",)
    fp16: bool = False
    fast_math: bool = False
    timeout: float = 600.0

    @classmethod
    def of(cls, backends: Sequence[str], modes: RunnerModes) -> "RunnerOptions":
        return cls(
            backends=tuple(backends),
            fp16=modes.runner_fp16,
            fast_math=modes.runner_fast_math,
            timeout=modes.runner_timeout,
        )

    def __post_init__(self) -> None:
        object.__setattr__(self, "backends", tuple(self.backends))
        # Any name passes, since a board may have a vendor's back end.
        if not self.backends or not all(re.fullmatch(r"\w+", name, re.A) for name in self.backends):
            raise UsageError("the runner's back ends must be a list such as GpuAcc,CpuAcc")
        if not 0 < self.timeout < math.inf:
            raise UsageError("the runner's time limit must be a positive number of seconds")
