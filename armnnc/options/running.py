"""The options of a Session, and of `armnnc run`."""

from collections.abc import Sequence
from functools import partial

from armnnc.errors import UsageError
from armnnc.files import PathLike
from armnnc.options import text
from armnnc.options.flags import Group, flag, group
from armnnc.options.verification import RunnerChoice

_runner = partial(flag, panel="A real Arm NN")


@group
class StreamOptions(Group):
    dequantize: bool = flag(False, "--dequantize", "Give quantised outputs as real values, not as the stored integers.")
    sliding_window: bool = flag(
        False, "--sliding-window", "Let a decoder forget its oldest tokens when its cache is full, and not stop."
    )
    truncate: bool = flag(
        False, "--truncate", "Give the shortened result when a length outgrows its --max-rows, and do not stop."
    )
    keep_sizes: int | None = flag(
        None, "--keep-sizes N", "How many of a file's sizes stay loaded. Each has its own copy of the weights."
    )
    check: bool = flag(True, "--check/--no-check", "Stop at an input that the file was not made for.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep_sizes is not None and self.keep_sizes < 1:
            raise UsageError("at least one size must stay loaded")


@group
class RunOptions(StreamOptions, RunnerChoice):
    runner_backends: Sequence[str] = _runner(
        (), "--backend --runner-backends A,B", "Its back ends, in order of preference.", text.parse_names
    )
    threads: int | None = _runner(None, "--threads N", "How many threads CpuAcc uses.")
    kernel_folder: PathLike | None = _runner(
        None,
        "--kernel-folder DIR",
        "Where GpuAcc keeps its compiled kernels and its tuning, on the runner's machine.",
        text.as_typed,
    )
    tune: bool = _runner(False, "--tune", "Tune GpuAcc's kernels in the first run, and keep the result there.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.runner is None and (self.threads is not None or self.kernel_folder or self.tune):
            raise UsageError("threads, a folder for kernels and tuning need a runner")
