"""How two .armnn files differ. The fields are the JSON of `armnnc diff`, documented in docs/reports.md."""

from typing import Any

from msgspec import Struct, field

from armnnc.accuracy.results import OutputAccuracy
from armnnc.reports.report import FORMAT_VERSION, FileRecord, as_dict
from armnnc.verification.results import Figures


class Change(Struct, frozen=True):
    """`change` is added, removed or changed, in going from A to B. `details` says how."""

    change: str
    subject: str
    details: list[str]


class WeightChange(Struct, frozen=True):
    """`changed` of the `elements` differ. The errors are in real units, and as a share of A's peak."""

    subject: str
    tensor: str
    elements: int
    changed: int
    max_abs_error: float
    max_rel_error: float | None


class OutputGap(Struct, frozen=True):
    """B's output against A's."""

    name: str
    identical: bool
    figures: Figures
    # In the terms of its user, as verification has them for a narrow file.
    accuracy: OutputAccuracy | None = None


class Comparison(Struct):
    """`not_compared` says why the outputs, or some of them, have no figures."""

    a: FileRecord
    b: FileRecord
    bindings: list[Change]
    layers: list[Change]
    weights: list[WeightChange]
    renamed_layers: int
    samples: int = 0
    outputs: list[OutputGap] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def equal(self) -> bool:
        """The layers' names and their order in the file do not count."""
        return not (self.bindings or self.layers or self.weights)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "equal": self.equal, **as_dict(self)}
