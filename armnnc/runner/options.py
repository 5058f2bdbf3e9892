"""How the host loads a file."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from armnnc.errors import UsageError
from armnnc.files import PathLike
from armnnc.options.verification import RunnerModes
from armnnc.platforms import backend_named

# Arm NN ignores a larger number.
_MOST_THREADS = 64


@dataclass(frozen=True, kw_only=True)
class RunnerOptions:
    """`backends` are in order of preference. `timeout` is the seconds that one load or one inference may take."""

    backends: tuple[str, ...] = ("CpuRef",)
    fp16: bool = False
    fast_math: bool = False
    timeout: float = 600.0
    threads: int | None = None
    # On the runner's machine.
    kernel_folder: PathLike | None = None
    tune: bool = False

    @classmethod
    def of(cls, backends: Sequence[str], modes: RunnerModes) -> "RunnerOptions":
        return cls(
            backends=tuple(backends),
            fp16=modes.runner_fp16,
            fast_math=modes.runner_fast_math,
            timeout=modes.runner_timeout,
        )

    def __post_init__(self) -> None:
        object.__setattr__(self, "backends", tuple(map(backend_named, self.backends)))
        # Any name passes, since a board may have a vendor's back end.
        if not self.backends or not all(re.fullmatch(r"\w+", name, re.A) for name in self.backends):
            raise UsageError("the runner's back ends must be a list such as GpuAcc,CpuAcc")
        if self.threads is not None and not (isinstance(self.threads, Integral) and 0 < self.threads <= _MOST_THREADS):
            raise UsageError(f"the number of threads must be from 1 to {_MOST_THREADS}")
        if self.tune and not self.kernel_folder:
            raise UsageError("tuning needs a folder for kernels, to keep its results in")
        if not 0 < self.timeout < math.inf:
            raise UsageError("the runner's time limit must be a positive number of seconds")
