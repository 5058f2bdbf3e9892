"""The options that shape the file."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from math import isfinite
from numbers import Integral
from typing import Any

from armnnc.errors import UsageError
from armnnc.limits import MAX_SELECTED_FROM
from armnnc.options import text
from armnnc.options.flags import Group, flag, group
from armnnc.platforms import DEFAULT_RELEASE, EVERY_BACKEND, RELEASES, backend_named

_shaping = partial(flag, panel="Shaping the model")
_device = partial(flag, panel="The device")
_precision = partial(flag, panel="Precision")


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) else [given]


@group
class SignatureOptions(Group):
    signature: str | None = _shaping(None, "--signature NAME", "The TfLite signature, or the subgraph's number.")


@group
class SizeOptions(SignatureOptions):
    shapes: Mapping[str | int, Sequence[int | str]] = flag(
        {},
        "--shape -s NAME=1,3,224,224",
        "An input's shape, in which a size may be a symbol for --dim. The name may be a position, or left out if "
        "there is one input.",
        text.parse_shapes,
    )
    dims: Mapping[str, int | Sequence[int]] = _shaping(
        {},
        "--dim SYMBOL=SIZE",
        "The size of a symbolic dimension. With several, as in length=8,32,128, the file takes any length up to the "
        "largest.",
        text.parse_dims,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for symbol, given in self.dims.items():
            if not ((sizes := _listed(given)) and all(isinstance(size, Integral) for size in sizes)):
                raise UsageError(f"the dimension {symbol!r} takes a whole number, or a list of them")

    @property
    def sizes(self) -> dict[str, list[int]]:
        """Those of each symbol, in rising order."""
        return {symbol: sorted(set(map(int, _listed(given)))) for symbol, given in self.dims.items()}


@group
class Cuts(Group):
    cut_inputs: Sequence[str] = _shaping((), "--cut-input NAME", "Start at this tensor.", text.listed)
    cut_outputs: Sequence[str] = _shaping((), "--cut-output NAME", "End at this tensor.", text.listed)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, given in (("cut_inputs", self.cut_inputs), ("cut_outputs", self.cut_outputs)):
            self._replace(name, (given,) if isinstance(given, str) else tuple(given))


@group
class Shaping(Cuts, SizeOptions):
    expose_state: bool | None = _shaping(
        None, "--expose-state", "Pass a TfLite model's state through extra inputs and outputs. This is the default."
    )
    reset_state: bool = _shaping(
        False, "--reset-state", "Start every run from the initial state, for a model trained on whole sequences."
    )
    # For each input to fix: a number, a list, an array, the path of a .npy file, or any of those as text.
    set_inputs: Mapping[str | int, Any] = _shaping(
        {},
        "--set NAME=VALUE",
        "Fix an input at a number, a list or a .npy file, and remove it from the bindings.",
        text.parse_settings,
    )
    max_rows: int | None = _shaping(
        None, "--max-rows N", "The room for a length or a loop that the data decides; such an output gains NAME:count."
    )
    max_candidates: int | None = _shaping(
        None, "--max-candidates N", "Let non-maximum suppression look at only the N best boxes: faster, but not exact."
    )
    # True pairs a decoder's caches by their names; a mapping gives the input for each output.
    kv_cache: bool | Mapping[str, str] = _shaping(
        False,
        "--kv-cache [OUT=IN]",
        "Carry a decoder's caches from run to run. Pairs past and present names, or takes OUT=IN.",
        text.parse_caches,
    )
    last_logits: bool = _shaping(
        False, "--last-logits", "Give a decoder's outputs for the last token of a prompt alone, which is faster."
    )
    state: Mapping[str, str] = _shaping(
        {},
        "--state OUT=IN",
        "Carry a recurrent model's state: this output is that input of the next run.",
        text.parse_state,
    )
    roles: Mapping[str, str] = _shaping(
        {},
        "--role NAME=ROLE",
        "What an input is, where trials cannot tell: data, mask, inverted-mask, additive-mask, positions or length.",
        text.parse_roles,
    )
    signature_names: bool = _shaping(
        False, "--signature-names", "Name and order the bindings as the TfLite signature does."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.expose_state and self.reset_state:
            raise UsageError("choose one of --expose-state and --reset-state")
        for name, bound in (("max-rows", self.max_rows), ("max-candidates", self.max_candidates)):
            if bound is not None and not (isinstance(bound, Integral) and 0 < int(bound) <= MAX_SELECTED_FROM):
                raise UsageError(f"{name} must be a whole number from 1 to {MAX_SELECTED_FROM:,}")

    @property
    def exposes_state(self) -> bool:
        return not self.reset_state if self.expose_state is None else self.expose_state


@group
class BackendOptions(Group):
    backend: str | None = _device(
        None,
        "--backend NAME",
        "CpuRef, CpuAcc or GpuAcc: the back end that must take every layer, and that --runner uses.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._replace("backend", self.backend and backend_named(self.backend))
        if self.backend not in (None, *EVERY_BACKEND):
            raise UsageError(f"the back end must be one of {', '.join(EVERY_BACKEND)}, not {self.backend!r}")


@group
class DeviceOptions(BackendOptions):
    target: str = _device(DEFAULT_RELEASE, "--target RELEASE", "The oldest Arm NN to run on: 20.08, 23.08 or 24.05.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target not in RELEASES:
            raise UsageError(f"the target must be one of {', '.join(RELEASES)}, not {self.target!r}")


@group
class ParseOptions(DeviceOptions, Shaping):
    """All that the parsers need."""


@group
class AccuracyFloor(Group):
    min_snr: float | None = _precision(
        None,
        "--min-snr DB",
        "The least signal-to-noise ratio of any output. --int8 and --fp16 return layers to float32 until it holds.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_snr is not None and not isfinite(self.min_snr):
            raise UsageError("the least signal-to-noise ratio must be a finite number of decibels")


@group
class PrecisionOptions(AccuracyFloor):
    fp16: bool = _precision(
        False, "--fp16", "Store and compute in float16 where --data or --range shows that to be safe."
    )
    int8: bool = _precision(False, "--int8", "Quantise a float model to 8 bits, calibrated on --data.")
    int8_bindings: bool = _precision(False, "--int8-bindings", "With --int8: make the inputs and outputs int8 too.")
    keep_float: Sequence[str] = _precision(
        (),
        "--keep-float PATTERN",
        "With --int8 or --fp16: leave in float32 the nodes whose name, operator or output matches, as in '/head/*'.",
        text.listed,
    )
    # The channel order of each input that takes 8-bit frames; "" stands for the only image.
    pixels: Mapping[str, str] = _precision(
        {},
        "--pixels [NAME=]rgb|bgr",
        "Make an image input take uint8 NHWC frames in this channel order; the file applies --mean and --std.",
        text.parse_pixels,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._replace("pixels", {"": self.pixels} if isinstance(self.pixels, str) else self.pixels)
        self._replace("keep_float", (self.keep_float,) if isinstance(self.keep_float, str) else tuple(self.keep_float))
        if self.int8 and self.fp16:
            raise UsageError("choose one of --int8 and --fp16")
        if self.int8_bindings and not self.int8:
            raise UsageError("--int8-bindings needs --int8")
