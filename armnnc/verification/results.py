"""What verification found for each tensor. These records are part of the JSON report."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

Status = Literal["passed", "failed", "not judged"]
# The `tolerance` of such a tensor is this, and the reason.
NOT_JUDGED = "not judged: "


class Figures(Struct, frozen=True):
    """In real units. None stands for a figure that does not apply or is not finite."""

    max_abs_error: float
    max_rel_error: float | None
    steps: float | None
    cosine: float | None
    snr_db: float | None
    nan_count: int
    inf_count: int
    non_finite_mismatches: int
    top1_agreement: float | None = None
    top5_agreement: float | None = None
    mean_error: float | None = None
    gain: float | None = None


class TensorResult(Struct, frozen=True):
    """`local` is the error when the layers before are fed the source's own tensors; `accumulated` is end to end."""

    name: str
    node: str
    layer: str
    shape: list[int]
    data_type: str
    output: str | None
    passed: bool
    problem: str
    tolerance: str
    local: Figures | None
    accumulated: Figures | None
    # For an output: some elements of the first sample, as [source, converted].
    points: list[list[float]]
    status: Status | None = None

    def __post_init__(self) -> None:
        """A report from before 0.3.0 has no `status`."""
        if self.status is None:
            is_unjudged = self.tolerance.startswith(NOT_JUDGED)
            force_setattr(self, "status", "failed" if not self.passed else "not judged" if is_unjudged else "passed")


class Coverage(Struct, frozen=True):
    """How much of the file was judged, in layers and in multiply-accumulates."""

    layers: int
    layers_judged: int
    macs: int
    macs_judged: int
    # Each tensor that could not be judged, with the reason.
    unjudged: list[str]
    # Each limit of a clamp that no sample reached.
    unreached_clamps: list[str]
    # How many layers stand for an If or a loop, and are judged only by that node's results.
    layers_in_subgraphs: int = 0
