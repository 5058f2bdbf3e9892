"""What the driver and the verification need from a source model, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

from armnnc.network import DataType, Quantization
from armnnc.network.graph import Origin
from armnnc.parsers.traits import OpProperties, OpTrait

# A size, or for an open dimension its symbol ("" if it has none).
Dimension = int | str


class Port(NamedTuple):
    """A tensor as the source declares it. `data_type` is None where Arm NN has no such type."""

    name: str
    shape: tuple[Dimension, ...] | None
    type_name: str
    data_type: DataType | None
    quantization: Quantization | None = None
    # What a TfLite signature calls it.
    signature_name: str = ""

    @property
    def is_double(self) -> bool:
        """Its `data_type` is then Float32."""
        return self.type_name in ("double", "float64")


class Node(NamedTuple):
    """Tensors go by keys that are unique in their graph; None is an absent optional one."""

    position: int
    name: str
    operator: str
    inputs: tuple[str | None, ...]
    outputs: tuple[str | None, ...]
    raw: Any
    # Tensors of the enclosing graph that its subgraphs read.
    captured: tuple[str, ...] = ()
    properties: OpProperties = OpProperties()

    @property
    def traits(self) -> OpTrait:
        return self.properties.traits

    @property
    def location(self) -> str:
        return f"node {self.position} {self.name!r} ({self.operator})"

    @property
    def origin(self) -> Origin:
        """That of the layers which are made for it."""
        return Origin(self.location, next(iter(self.writes), self.name))

    @property
    def reads(self) -> list[str]:
        return [key for key in (*self.inputs, *self.captured) if key is not None]

    @property
    def writes(self) -> list[str]:
        return [key for key in self.outputs if key is not None]


class Precision(IntEnum):
    """How the source runtime computes a node, from the most exact to the least."""

    Plain = 0
    Half = 1
    Tabulated = 2  # integer functions read from a table or approximated in fixed point
    Dynamic = 3  # activations are quantised at run time
    Recurrent = 4  # rounded state feeds back
    Accumulated = 5  # several quantised steps with nothing to compare between them
    Overflowing = 6  # the output's scale is so small that the integer arithmetic overflows; all its values are about 0


class Graph(ABC):
    """A model's main graph, a subgraph, or a function body."""

    format: str
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]

    @abstractmethod
    def tensors(self) -> Iterable[str]: ...

    @abstractmethod
    def port(self, key: str) -> Port: ...

    @abstractmethod
    def is_given(self, key: str) -> bool:
        """Whether the tensor has a value that no node makes."""

    @abstractmethod
    def binding_id(self, key: str, position: int) -> int: ...

    @abstractmethod
    def precision(self, node: Node) -> Precision: ...

    @abstractmethod
    def rounds(self, node: Node) -> bool:
        """Whether the node rounds its result to a quantised type."""

    @abstractmethod
    def quantization(self, key: str) -> Quantization | None:
        """As the tensor's maker states it."""

    @abstractmethod
    def attributes(self, node: Node) -> dict[str, Any]:
        """For display: numbers, text and lists of them."""

    @abstractmethod
    def weight_bytes(self) -> int: ...

    def data_files(self) -> list[str]:
        """Files beside the model that belong to it."""
        return []

    def signature(self) -> tuple[dict[str, str], dict[str, str]]:
        """The keys of the inputs, then of the outputs, by the names that the graph's signature gives them."""
        return {}, {}

    def picture_scale(self, key: str) -> tuple[list[float], list[float]] | None:
        """The mean and the deviation that an input's pictures are normalised by, if the model states them."""
        return None

    def remarks(self) -> list[str]:
        """What a user should know about the model as a whole."""
        return []

    def disagreement(self, node: Node) -> str:
        """Why the file computes the node otherwise than the source runtime does, where that is on purpose."""
        return ""
