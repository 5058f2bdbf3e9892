"""What verification found for each tensor. These records are part of the JSON report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figures:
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


@dataclass(frozen=True)
class TensorResult:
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
