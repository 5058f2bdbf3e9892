"""The report. Its fields are the JSON format, documented in docs/reports.md."""

import json
from typing import Any, Literal, Self

import msgspec
import numpy as np
from msgspec import Struct, field

from armnnc.accuracy.results import Accuracy, Savings
from armnnc.network import DataType, Network, TensorInfo
from armnnc.network.contract import Picture
from armnnc.network.contract_text import input_text, output_text
from armnnc.verification.results import Coverage, TensorResult
from armnnc.version import __version__

FORMAT_VERSION = 1


class FileRecord(Struct, frozen=True):
    path: str
    format: str
    bytes: int
    sha256: str | None

    @classmethod
    def of(cls, path: str, file_format: str, content: memoryview, *, digest: bool) -> Self:
        if not digest:
            return cls(path, file_format, len(content), None)
        import hashlib

        return cls(path, file_format, len(content), hashlib.sha256(content).hexdigest())


class BindingRecord(Struct, frozen=True):
    position: int
    name: str
    id: int
    type: str
    shape: list[int]
    quantization: dict[str, Any] | None
    signature_name: str | None = None
    # For an input that takes frames: their channel `order`, and the `mean` and `std` that the file applies.
    pixels: dict[str, Any] | None = None
    # For an output of state or cache: the input that takes it in the next run.
    fed_to: str | None = None
    # For an input: what it is to the model, and the least and the greatest number that the file is right for.
    role: str | None = None
    range: list[float] | None = None
    # Its part of the contract, in words.
    terms: str = ""

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the stored values."""
        return DataType[self.type].dtype


class Remark(Struct, frozen=True):
    """`kind` is note, warning, approximation or float_fallback."""

    kind: str
    text: str


class Obstacle(Struct, frozen=True):
    """What blocks a conversion, or a layer that a back end declines."""

    location: str
    reason: str
    layer: str = ""
    way_out: str = ""


class FormatTotals(Struct, frozen=True):
    """The share of one number format. `activation_bytes` is the sum of all such tensors, not a peak."""

    layers: int = 0
    multiply_accumulates: int = 0
    weight_bytes: int = 0
    activation_bytes: int = 0


class Summary(Struct, frozen=True):
    layers: int
    multiply_accumulates: int
    weight_bytes: int
    peak_activation_bytes: int
    number_formats: dict[str, FormatTotals]


def describe_tensor(info: TensorInfo) -> dict[str, Any]:
    steps, quantization = info.quantization, None
    if steps:
        per_axis = {"scales": list(steps.scales), "axis": steps.axis}
        quantization = per_axis if info.is_per_axis else {"scale": steps.scale, "offset": steps.offset}
    return {"type": info.data_type.name, "shape": list(info.shape), "quantization": quantization}


def describe_bindings(network: Network, side: Literal["inputs", "outputs"]) -> list[BindingRecord]:
    contract, signature = network.contract, getattr(network.record.signature_names, side)
    fed_back, frames = contract.fed_back, contract.frames

    def contract_of(name: str) -> dict[str, Any]:
        if side == "outputs":
            return {"fed_to": fed_back.get(name), "terms": output_text(contract, name)}
        stated = contract.input(name)
        return {
            "pixels": _describe_pixels(frames.get(name)),
            "role": stated.role.kind,
            "range": list(stated.range) if stated.limits else None,
            "terms": input_text(contract, name),
        }

    return [
        BindingRecord(
            position,
            name,
            binding_id,
            **describe_tensor(value.info),
            signature_name=signature.get(name),
            **contract_of(name),
        )
        for position, (name, binding_id, value) in enumerate(getattr(network, side))
    ]


def _describe_pixels(pixels: Picture | None) -> dict[str, Any] | None:
    return {"order": pixels.order, "mean": pixels.mean, "std": pixels.std} if pixels else None


class Report(Struct):
    """`verdict` is verified, not verified, failed, refused or error; for a check, accepted or declined."""

    command: str
    source: FileRecord
    verdict: str = "error"
    reason: str = ""
    exit_code: int = 0
    file: FileRecord | None = None
    versions: dict[str, str] = field(default_factory=lambda: {"armnnc": __version__})
    options: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    samples: int = 0
    inputs: list[BindingRecord] = field(default_factory=list)
    outputs: list[BindingRecord] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    blockers: list[Obstacle] = field(default_factory=list)
    advice: str = ""
    declined: dict[str, list[Obstacle]] = field(default_factory=dict)
    first_divergence: str | None = None
    tensors: list[TensorResult] = field(default_factory=list)
    coverage: Coverage | None = None
    summary: Summary | None = None
    external_files: list[FileRecord] = field(default_factory=list)
    command_line: str | None = None
    accuracy: Accuracy | None = None
    # For a back end that takes the layers only in some builds of Arm NN: in which.
    conditions: dict[str, str] = field(default_factory=dict)
    # The part of the contract that concerns no binding, in words.
    terms: list[str] = field(default_factory=list)
    # Whether a project has left the model alone, so that this is the report of an earlier conversion.
    unchanged: bool = False
    savings: Savings | None = None

    @property
    def verified(self) -> bool:
        return self.verdict == "verified"

    @property
    def has_signature_names(self) -> bool:
        return any(binding.signature_name not in (None, binding.name) for binding in self.inputs + self.outputs)

    @property
    def source_bytes(self) -> int:
        """With the external weights."""
        return self.source.bytes + sum(record.bytes for record in self.external_files)

    def acceptance(self, backend: str) -> str:
        """For a back end that declines nothing."""
        return (
            f"takes every layer, but {self.conditions[backend]}" if backend in self.conditions else "takes every layer"
        )

    def to_dict(self) -> dict[str, Any]:
        fields = as_dict(self)
        return {"format_version": FORMAT_VERSION, "summary": fields.pop("summary"), **fields}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Report":
        if data.get("format_version") != FORMAT_VERSION:
            raise ValueError(f"this release reads reports of format version {FORMAT_VERSION}")
        # NaN and the infinities are text, which only the lax mode takes for floats.
        return msgspec.convert(data, cls, strict=False)


def as_dict(record: Struct) -> dict[str, Any]:
    """Throughout, and with NumPy's numbers as Python's."""
    plain: dict[str, Any] = msgspec.to_builtins(record, enc_hook=lambda number: number.item())
    return plain


def to_json(data: Any) -> str:
    """JSON has no NaN or infinity, so those become text."""
    plain = json.loads(json.dumps(data), parse_constant=str)
    return json.dumps(plain, indent=2) + "\n"
