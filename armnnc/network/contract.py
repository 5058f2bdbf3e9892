"""What a file assumes of its bindings. Conversion establishes it, hosts check it, and samples are drawn from it.

It is part of the file's record, so stored files depend on these names.
"""

import base64
from collections.abc import Mapping
from math import inf
from typing import Any, Literal, Self, TypeVar

import numpy as np
from msgspec import Struct, structs

from armnnc.network.tensor import Array, TensorInfo

# What a mask adds to the scores of hidden positions. It is the lowest float16, so it fits every file.
HIDDEN_SCORE = -65504.0
CHANNEL_COUNTS = (1, 3)
Layout = Literal["end", "front", "apart"]


class Stored(Struct, frozen=True, omit_defaults=True):
    """A part of the record."""

    def but(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)


def compacted(array: Array) -> Array:
    """One element of an array whose elements all have the same bytes; any other array as it is."""
    first = array.flat[:1]
    return first if not any(array.strides) or array.tobytes() == first.tobytes() * array.size else array


class StoredArray(Stored, frozen=True):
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


class Role(Stored, frozen=True, tag_field="kind", tag=str.lower):
    @property
    def kind(self) -> str:
        return type(self).__name__.lower()


class Data(Role, frozen=True):
    """Nothing is assumed of what it means."""


class Picture(Role, frozen=True):
    """The source takes (level - mean) / std, in RGB.

    With an `order`, the file takes uint8 NHWC frames in that order, and applies `mean` and `std` itself.
    """

    mean: list[float]
    std: list[float]
    order: str | None = None
    # Of the source's input, where the file takes frames.
    channels_first: bool = False


class Mask(Role, frozen=True):
    """It holds one of two numbers for each position along its last axis.

    A decoder's has a `layout`. The filled positions and then the new ones lie at its "end" or at its "front", or they
    lie "apart": the filled ones at the front, and the new ones at the end.
    """

    seen: float = 1.0
    hidden: float = 0.0
    layout: Layout | None = None


class Positions(Role, frozen=True):
    """For each token, how many came before it."""


class Length(Role, frozen=True):
    """How many entries along an axis are real. With a `symbol`, it is that one's length, and no input of the source."""

    symbol: str = ""


class State(Role, frozen=True):
    """It takes what `output` held after the last run. `initial` has the source's type; without it, state is 0."""

    output: str
    initial: StoredArray | None = None


class Cache(Role, frozen=True):
    """What a decoder keeps of the tokens that it has read. It starts from zeros, and then takes `output`.

    With an `axis`, the output has only the new rows, which the host stores after the filled ones.
    """

    output: str
    axis: int | None = None


class Primed(Role, frozen=True):
    """It takes `output` of the primer, a graph that runs once before the first token."""

    output: str


class Noise(Role, frozen=True):
    """It stands for a random operator. If it `is_padded`, the source draws only as many as an open length has."""

    is_padded: bool = False


AnyRole = Data | Picture | Mask | Positions | Length | State | Cache | Primed | Noise
R = TypeVar("R", bound=Role)


Reason = Literal["stated", "table", "index", "exact", "float16", "length", "room", "fit", "equal", "rounds"]


class Limits(Stored, frozen=True):
    """The real values that the file is right for, and why no others.

    stated   the user gave them with --range
    table    they are indices
    index    an index is computed from them, which a guard holds to its table
    exact    beyond them, int32 or float32 would not hold what the source computes
    float16  beyond them, a float16 tensor would overflow
    length   it is the length of a symbol, which the host supplies
    room     it is an open length, for which the file has only so much room
    fit      it is an offset or a length, beyond which the model's shapes do not fit together
    equal    it is the difference of two lengths
    rounds   it is the number of a loop's rounds, of which the file has only so many
    """

    low: float
    high: float
    reason: Reason
    # The node or output that needs them.
    place: str = ""

    @property
    def passes_infinity(self) -> bool:
        """Float16 holds one as float32 does, as in a mask."""
        return self.reason == "float16"


class Lengths(Stored, frozen=True):
    """Those that a graph takes for a symbol. Its bindings have room for the longest."""

    least: int
    most: int
    step: int = 1

    @property
    def numbers(self) -> range:
        return range(self.least, self.most + 1, self.step)


class OpenAxis(Stored, frozen=True):
    """The size of its real part follows from a symbol's length, or is what the output `count` says.

    `axis` counts from the end, since a file may add one in front.
    """

    axis: int
    symbol: str = ""
    factor: int = 1
    constant: int = 0
    count: str = ""

    def size_at(self, lengths: Mapping[str, int]) -> int:
        return self.factor * lengths[self.symbol] + self.constant


class Input(Stored, frozen=True):
    role: AnyRole = Data()
    limits: tuple[Limits, ...] = ()
    # Whether a Session and the header see to it, so that the user does not.
    is_supplied: bool = False
    # Whether the source would combine several rows along its first axis, so that they are no separate samples.
    mixes_rows: bool = False
    axes: tuple[OpenAxis, ...] = ()

    @property
    def range(self) -> tuple[float, float]:
        """What all its limits leave."""
        low = max((each.low for each in self.limits), default=-inf)
        high = min((each.high for each in self.limits), default=inf)
        return low, high

    @property
    def stated_range(self) -> tuple[float, float] | None:
        return next(((each.low, each.high) for each in self.limits if each.reason == "stated"), None)


class Decoding(Stored, frozen=True):
    tokens_per_run: int
    # How many tokens can be read before one is forgotten.
    capacity: int
    # Whether it can go on after that, by forgetting the oldest.
    slides: bool = False
    # The symbol for the tokens of a run, if the file has graphs for several numbers of them.
    tokens: str = ""
    # The symbol for the filled rows of the caches, if the graph takes their number.
    filled: str = ""
    # Whether a run may read fewer tokens than it has room for.
    pads: bool = False
    # Whether the groups only fill the caches, so that a prompt's last token must take the step.
    last_only: bool = False
    # The input of a merged source that is false for the first run, and true for the later ones.
    branch: str = ""


class Contract(Stored, frozen=True):
    """Inputs and outputs go by the names of the file's bindings."""

    inputs: dict[str, Input] = {}
    # The values of the source's inputs that --set has fixed, or that are empty.
    fixed: dict[str, StoredArray] = {}
    # For the source's inputs that the graph does not read: values that will do for the source.
    unused: dict[str, StoredArray] = {}
    lengths: dict[str, Lengths] = {}
    # The outputs that are longer than the source's, unless the inputs fill their room.
    trimmed: dict[str, tuple[OpenAxis, ...]] = {}
    # For each padded output: its open axis, and the output that counts its rows.
    padded: dict[str, tuple[int, str]] = {}
    # Outputs that are there only to be checked: inner tensors that the file needs within limits.
    guards: dict[str, Limits] = {}
    decoding: Decoding | None = None
    is_primer: bool = False
    # False for a file from before there were contracts, which must run as it always has.
    is_checked: bool = True

    def input(self, name: str) -> Input:
        return self.inputs.get(name, Input())

    def with_input(self, name: str, **changes: Any) -> "Contract":
        return self.but(inputs=self.inputs | {name: self.input(name).but(**changes)})

    def with_limits(self, name: str, limits: Limits) -> "Contract":
        return self.with_input(name, limits=(*self.input(name).limits, limits))

    def sizes_of(self, name: str) -> list[OpenAxis]:
        """The axes of an input whose length the user chooses. A cache's is not among them."""
        return [each for each in self.input(name).axes if each.symbol != self.filled]

    def roles(self, kind: type[R]) -> dict[str, R]:
        return {name: each.role for name, each in self.inputs.items() if isinstance(each.role, kind)}

    @property
    def frames(self) -> dict[str, Picture]:
        """The inputs that take a camera's frames."""
        return {name: picture for name, picture in self.roles(Picture).items() if picture.order}

    @property
    def filled(self) -> str:
        """The symbol for the filled rows of a decoder's caches, if the graph has one."""
        return self.decoding.filled if self.decoding else ""

    @property
    def rooms(self) -> dict[str, int]:
        return {symbol: each.most for symbol, each in self.lengths.items()}

    @property
    def length_inputs(self) -> dict[str, str]:
        """For each input that only tells a length, its symbol."""
        return {name: role.symbol for name, role in self.roles(Length).items() if role.symbol}

    @property
    def hidden_outputs(self) -> set[str]:
        """Those that only a host reads, and that the source does not have."""
        return {*self.guards, *(each.count for axes in self.trimmed.values() for each in axes if each.count)}

    @property
    def fed_back(self) -> dict[str, str]:
        """For each output of state or cache, the input that takes it in the next run."""
        return {each.role.output: name for name, each in self.inputs.items() if isinstance(each.role, State | Cache)}


def is_image(info: TensorInfo) -> bool:
    """Whether a picture can fill it."""
    shape = info.shape
    has_channels = len(shape) in (3, 4) and (shape[-1] in CHANNEL_COUNTS or shape[-3] in CHANNEL_COUNTS)
    return has_channels and (info.data_type.is_float or info.data_type.is_quantized)
