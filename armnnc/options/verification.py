"""The options that choose the inputs to run a file on, what runs it, and how it is judged."""

from collections.abc import Mapping, Sequence
from functools import partial
from inspect import Signature
from math import inf, isfinite
from numbers import Integral

from armnnc.errors import UsageError
from armnnc.files import PathLike
from armnnc.options import text
from armnnc.options.flags import Group, flag, group, keywords_of
from armnnc.options.scales import refuse_two_meanings
from armnnc.platforms import backend_named

Range = tuple[float, float]
RESIZES = ("stretch", "crop", "letterbox")

_inputs = partial(flag, panel="Inputs")
_judging = partial(flag, panel="Judging")
_runner = partial(flag, panel="A real Arm NN")


@group
class DataOptions(Group):
    data: Sequence[PathLike] = _inputs(
        (), "--data PATH", "Inputs: .npz, .npy, ONNX .pb, a picture, sound, a table, or a folder of them.", text.listed
    )
    mean: Sequence[float] | None = _inputs(
        None, "--mean R,G,B", "Subtracted from a picture's pixels.", text.parse_numbers
    )
    std: Sequence[float] | None = _inputs(
        None, "--std R,G,B", "Divides them. Pixels run to 255, or to 1 if this is below 1.", text.parse_numbers
    )
    resize: str | None = _inputs(
        None, "--resize stretch|crop|letterbox", "How a picture gets the input's size. The default is stretch."
    )
    hop: int | None = _inputs(
        None, "--hop SAMPLES", "How far apart the windows of sound start. By default they do not overlap."
    )
    skip_columns: Sequence[str] = _inputs(
        (), "--skip-column NAME", "Leave this column of a table out: its heading, or its number from 1.", text.listed
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resize not in (None, *RESIZES):
            raise UsageError(f"a picture is resized by {', '.join(RESIZES)}, not by {self.resize!r}")
        if isinstance(self.data, str) or not isinstance(self.data, Sequence):
            self._replace("data", (self.data,))
        if not all(isfinite(number) for numbers in (self.mean, self.std) if numbers is not None for number in numbers):
            raise UsageError("a mean or standard deviation must be finite")
        if self.std is not None and not all(self.std):
            raise UsageError("a standard deviation must not be 0")
        refuse_two_meanings(self.mean, self.std)
        if self.hop is not None and not (isinstance(self.hop, Integral) and self.hop > 0):
            raise UsageError("--hop must be a positive whole number of samples")
        given = self.skip_columns
        self._replace("skip_columns", tuple(map(str, [given] if isinstance(given, str | int) else given)))
        if (self.hop or self.skip_columns) and not self.data:
            raise UsageError("--hop and --skip-column need the --data that they describe")

    @property
    def has_scale(self) -> bool:
        return self.mean is not None or self.std is not None


@group
class SampleOptions(DataOptions):
    """Inputs are those in `data`, or else `samples` seeded ones within `ranges`."""

    samples: int = _inputs(2, "--samples N", "How many inputs to generate.")
    seed: int = _inputs(0, "--seed N", "The seed of generated inputs.")
    ranges: Mapping[str, Range] = _inputs(
        {},
        "--range NAME=LOW,HIGH",
        "The range that an input stays within. Without a name, that of every float input.",
        text.parse_ranges,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples < 1 or self.seed < 0:
            raise UsageError("there must be at least one sample, and the seed must not be negative")
        if not all(-inf < low <= high < inf for low, high in self.ranges.values()):
            raise UsageError("a range must be finite, with its low end first")


@group
class RunnerModes(Group):
    runner_fp16: bool = _runner(False, "--runner-fp16", "Let it compute float32 layers in float16.")
    runner_fast_math: bool = _runner(False, "--runner-fast-math", "Let it use faster, less exact kernels.")
    runner_timeout: float = _runner(600.0, "--runner-timeout SECONDS", "How long to wait for it.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.runner_timeout < inf:
            raise UsageError("the runner's time limit must be a positive number of seconds")


@group
class RunnerChoice(RunnerModes):
    runner: PathLike | None = _runner(
        None,
        "--runner RUNNER",
        "Run on a real Arm NN: auto, the path of an armnn-run, or a command that starts one.",
        text.as_typed,
    )
    runner_backends: Sequence[str] = _runner(
        (), "--runner-backends A,B", "Its back ends, in order of preference.", text.parse_names
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._replace("runner_backends", tuple(map(backend_named, self.runner_backends)))
        if self.runner is None and (self.runner_backends or self.runner_fp16 or self.runner_fast_math):
            raise UsageError("a runner's back ends and modes need a runner")


@group
class VerifyOptions(RunnerChoice, SampleOptions):
    """The inputs to verify on, and a real Arm NN to run the file. Tolerances left None follow the source."""

    atol: float | None = _judging(None, "--atol ERROR", "The absolute error allowed on floats.")
    rtol: float | None = _judging(None, "--rtol SHARE", "The error allowed on floats, as a share of the tensor's peak.")
    steps: float | None = _judging(None, "--steps N", "The error allowed on quantised tensors.")
    labels: PathLike | None = _inputs(
        None,
        "--labels FILE",
        "The true classes of --data, for the top-1 accuracy of an int8 or float16 file.",
        text.as_typed,
    )
    report_pictures: bool = flag(
        False,
        "--report-pictures",
        "Embed in the HTML and JSON reports the pictures on which an int8 or float16 file differs most.",
        panel="Messages and reports",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.labels is not None and not self.data:
            raise UsageError("--labels needs the --data that it describes")
        if not all(0 <= limit < inf for limit in (self.atol, self.rtol, self.steps) if limit is not None):
            raise UsageError("tolerances must be finite and not negative")


VerifyOptions.__signature__ = Signature(keywords_of(VerifyOptions))  # type: ignore[attr-defined]


@group
class Acceptance(Group):
    """What a file must have shown before it is written."""

    verify: bool = flag(True, "--verify/--no-verify", "Compare the file with the source.")
    strict: bool | None = _judging(
        None, "--strict/--no-strict", "Fail if the comparison cannot be made. This is the default."
    )
    keep: bool = _judging(False, "--keep", "Write the file even if it fails, for debugging.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.strict and not self.verify:
            raise UsageError("a strict conversion must be verified")

    @property
    def is_strict(self) -> bool:
        return self.verify if self.strict is None else self.strict
