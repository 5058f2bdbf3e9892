"""What a file records of how it was made from its source. Stored files depend on this format.

`Network.conversion` holds the record as JSON values. Only this module reads and writes them.
"""

import base64
import json
from dataclasses import asdict, dataclass, field, replace
from math import prod
from typing import Any, Self

import numpy as np

from armnnc.network.graph import Network
from armnnc.network.names import read_name
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.typed_json import from_json

# A record states its version only from 2 on.
NEWEST_VERSION = 1


@dataclass(frozen=True)
class ByBinding:
    """A name for some of the inputs and outputs."""

    inputs: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)


def compacted(array: Array) -> Array:
    """One element of an array whose elements all have the same bytes; any other array as it is."""
    first = array.flat[:1]
    return first if not any(array.strides) or array.tobytes() == first.tobytes() * array.size else array


@dataclass(frozen=True)
class StoredArray:
    """One element stands for an array that is filled with it."""

    type: str
    shape: list[int]
    base64: str

    @classmethod
    def of(cls, array: Array) -> Self:
        content = compacted(array).tobytes()
        return cls(array.dtype.str, list(array.shape), base64.b64encode(content).decode())

    def array(self) -> Array:
        flat = np.frombuffer(base64.b64decode(self.base64), self.type)
        return np.broadcast_to(flat.reshape(self.shape if flat.size != 1 else ()), self.shape)


@dataclass(frozen=True)
class Pixels:
    """The source takes (level - mean) / std, in RGB. `order` is that of the frames, which are uint8 and NHWC."""

    order: str
    mean: list[float]
    std: list[float]
    channels_first: bool


@dataclass(frozen=True)
class CacheMask:
    """The input that hides a decoder's unfilled positions. Its last axis starts with `cached` entries for them."""

    name: str
    cached: int
    seen: float
    hidden: float


# By source tensor: a view's shape and order, and the exponents of the factors along that view's last axis.
Equalized = dict[str, tuple[list[int], list[int], list[int]]]


@dataclass(frozen=True)
class Int8Record:
    # The number of calibration samples, and a checksum of them.
    data: list[int] = field(default_factory=list)
    equalized: Equalized = field(default_factory=dict)
    # By the name of a layer: the most that its bias was corrected by.
    corrections: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ConversionRecord:
    """Tensors go by the source's keys, and inputs and outputs by the names of the file's bindings."""

    version: int = 1
    # The values of the tensors that --set has fixed.
    set_inputs: dict[str, StoredArray] = field(default_factory=dict)
    # The tensors that random operators make in the source.
    random_inputs: list[str] = field(default_factory=list)
    # Those of them that are padded: the source draws only as many as some tensor of open length has elements.
    padded_noise: list[str] = field(default_factory=list)
    # The source's outputs that have no elements, and so no binding. Such inputs are among `set_inputs`.
    empty_outputs: list[str] = field(default_factory=list)
    # The inputs that are double in the source.
    double_inputs: list[str] = field(default_factory=list)
    # For each range whose length the model predicts: the most entries that the file has room for.
    predicted_lengths: dict[str, int] = field(default_factory=dict)
    # How many boxes some suppression looks at, if not all.
    max_candidates: int | None = None
    # For each padded output: its open axis, and the output that counts its rows.
    padded_outputs: dict[str, tuple[int, str]] = field(default_factory=dict)
    # For each cache output, the input that it is fed to.
    kv_cache: dict[str, str] = field(default_factory=dict)
    # How many positions a run adds at the end of the caches, and drops at their front. 0 if they do not move.
    cache_shift: int | None = None
    cache_mask: CacheMask | None = None
    # What each input of exposed state holds in the first run, in the source's type.
    initial_state: dict[str, StoredArray] = field(default_factory=dict)
    cut_inputs: list[str] = field(default_factory=list)
    cut_outputs: list[str] = field(default_factory=list)
    # The tensor behind each binding, where the bindings have a signature's names.
    tensors: ByBinding = ByBinding()
    signature_names: ByBinding = ByBinding()
    pixels: dict[str, Pixels] = field(default_factory=dict)
    # As the user stated them for the pictures that an int8 or float16 file was measured on.
    mean: list[float] | None = None
    std: list[float] | None = None
    resize: str | None = None
    int8: Int8Record | None = None
    # For each input, the mean and the deviation that the source's metadata states, in levels of 0 to 255.
    picture_scales: dict[str, tuple[list[float], list[float]]] = field(default_factory=dict)
    # The ranges of inputs that the user stated, and that the file relies on.
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    # The accuracy that the user asked for in place of the usual one.
    min_snr: float | None = None

    @classmethod
    def of(cls, network: Network) -> "ConversionRecord":
        record: ConversionRecord = from_json(cls, network.conversion)
        return record


def amend_record(network: Network, **changes: Any) -> None:
    """Fields at their defaults are left out, so most files have no record."""
    record, defaults = replace(ConversionRecord.of(network), **changes), asdict(ConversionRecord())
    stated = {name: value for name, value in asdict(record).items() if value != defaults[name]}
    network.conversion = json.loads(json.dumps(stated))


def check_record(network: Network) -> None:
    """Raises ValueError or TypeError unless it is sound, and fits the network's bindings."""
    version = network.conversion.get("version", 1)
    require(version in range(1, NEWEST_VERSION + 1), f"it has version {version!r:.20}, which needs a later armnnc")
    record = ConversionRecord.of(network)
    inputs, outputs = (
        {binding.name: binding.value for binding in bindings} for bindings in (network.inputs, network.outputs)
    )
    for stored in record.set_inputs.values():
        require(stored.array().dtype.kind in "fiub", "a fixed input holds no numbers")
    for name, (axis, count) in record.padded_outputs.items():
        require({name, count} <= outputs.keys() and 0 <= axis < outputs[name].rank, f"{name!r} is no padded output")
    for present, past in record.kv_cache.items():
        require(present in outputs and past in inputs, f"{present!r} and {past!r} are no output and input")
    require((record.cache_shift or 0) >= 0, "the caches move backwards")
    if mask := record.cache_mask:
        fits = mask.name in inputs and inputs[mask.name].shape[-1:] >= (mask.cached,) > (0,)
        require(fits and record.cache_shift and np.isfinite([mask.seen, mask.hidden]).all(), "the mask does not fit")
    for name, stored in record.initial_state.items():
        fits = name in inputs and prod(stored.shape) == inputs[name].size
        require(fits and stored.array().dtype.kind in "fiub", f"{name!r} is no input that takes the initial state")
    for name, pixels in record.pixels.items():
        fits = name in inputs and inputs[name].shape[-1:] == (len(pixels.mean),) == (len(pixels.std),)
        require(fits and pixels.order in ("rgb", "bgr") and all(pixels.std), f"{name!r} is no input that takes pixels")
    names = ((read_name(layer), layer.outputs[0].size) for layer in network.layers if record.int8)
    sizes = {named[0]: size for named, size in names if named and named[1] is not None}
    for key, (shape, order, exponents) in (record.int8 or Int8Record()).equalized.items():
        is_view = sorted(order) == list(range(len(shape))) and min(shape, default=1) > 0
        size = sizes.get(key, prod(shape or [len(exponents)]))
        fits = bool(exponents) and size % len(exponents) == 0 and (not shape or prod(shape) == size)
        require(is_view and fits, f"{key!r} has no factors that fit it")
    require(record.resize in (None, "stretch", "crop", "letterbox"), "it has an unknown way to resize pictures")
    deviations = [*(record.std or ()), *(each for _, std in record.picture_scales.values() for each in std)]
    require(all(deviations), "a deviation is 0")
    require(all(-np.inf < low <= high < np.inf for low, high in record.ranges.values()), "a range is not finite")
