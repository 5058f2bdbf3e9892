"""How a layer is declared: a frozen dataclass whose fields, in order, are the slots of its wire table."""

from collections.abc import Callable
from dataclasses import FrozenInstanceError, dataclass
from enum import Enum, IntEnum, auto
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, TypeVar, dataclass_transform, get_args

import numpy as np

from armnnc.network.enums import DataLayout
from armnnc.network.tensor import ConstTensor, TensorInfo
from armnnc.network.traits import Trait


class Wire(Enum):
    """How a field is stored."""

    Bool = auto()
    Int32 = auto()
    Uint32 = auto()
    Float32 = auto()
    Choice = auto()
    Int32s = auto()
    Uint32s = auto()
    Pairs = auto()  # flattened into one vector
    Rows = auto()  # a vector of tables that each hold a vector
    Tensor = auto()
    Table = auto()


class Place(Enum):
    """Where a field is stored."""

    Descriptor = auto()
    Layer = auto()
    Nowhere = auto()


class Absent(NamedTuple):
    """What a reader takes when the field is missing, where that is not zero. The Python default may differ."""

    value: Any


i32 = Annotated[int, Wire.Int32]
u32 = Annotated[int, Wire.Uint32]
f32 = Annotated[float, Wire.Float32]
i32s = Annotated[tuple[int, ...], Wire.Int32s]
u32s = Annotated[tuple[int, ...], Wire.Uint32s]
pairs = Annotated[tuple[tuple[int, int], ...], Wire.Pairs]
rows = Annotated[tuple[tuple[int, ...], ...], Wire.Rows]
weights = Annotated[ConstTensor | None, Wire.Tensor]
embedded = Annotated[ConstTensor | None, Wire.Tensor, Place.Layer]
layout_or_nchw = Annotated[DataLayout, Absent(DataLayout.NCHW)]
layout_or_ndhwc = Annotated[DataLayout, Absent(DataLayout.NDHWC)]
bool_or_true = Annotated[bool, Absent(True)]
u32_or_one = Annotated[u32, Absent(1)]


class Field(NamedTuple):
    """One declared field, as the codec sees it."""

    name: str
    type: Any
    wire: Wire
    place: Place
    absent: Any
    default: Any
    canonical: Callable[[Any], Any]


def _integers(values: Any) -> tuple[int, ...]:
    return tuple(map(int, values))


_CANONICAL: dict[Wire, Callable[[Any], Any]] = {
    Wire.Bool: bool,
    Wire.Int32: int,
    Wire.Uint32: int,
    Wire.Float32: lambda value: float(np.float32(value)),
    Wire.Int32s: _integers,
    Wire.Uint32s: _integers,
    Wire.Pairs: lambda value: tuple(map(_integers, value)),
    Wire.Rows: lambda value: tuple(map(_integers, value)),
}


def _field(name: str, annotation: Any, default: Any) -> Field:
    python_type, *marks = get_args(annotation) or (annotation,)
    found = {type(mark): mark for mark in marks}
    wire = found.get(Wire) or (
        Wire.Bool if python_type is bool else Wire.Choice if issubclass(python_type, IntEnum) else Wire.Table
    )
    canonical = python_type if wire is Wire.Choice else _CANONICAL.get(wire, lambda value: value)
    place, absent = found.get(Place, Place.Descriptor), found.get(Absent, Absent(0)).value
    return Field(name, python_type, wire, place, absent, default, canonical)


def _fields_of(table_type: type) -> tuple[Field, ...]:
    return tuple(
        _field(name, field.type, field.default) for name, field in vars(table_type)["__dataclass_fields__"].items()
    )


fields_of: Callable[[type], tuple[Field, ...]] = cache(_fields_of)


class Table:
    """A frozen record with value equality. Fields are kept as the file will hold them: tuples, float32."""

    def __init__(self, *listed: Any, **named: Any) -> None:
        fields, values = fields_of(type(self)), vars(self)
        for position, field in enumerate(fields):
            value = listed[position] if position < len(listed) else named.pop(field.name, field.default)
            values[field.name] = field.canonical(value)
        if named or len(listed) > len(fields):
            raise TypeError(f"{type(self).__name__} takes each of these once: {', '.join(values) or 'nothing'}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


class Descriptor(Table):
    """The parameters of one kind of layer. `infer` takes the inputs' infos and gives those of the outputs."""

    kind: ClassVar[str]
    layer_type: ClassVar[int]
    tag: ClassVar[int]
    since: ClassVar[str]
    # How many leading outputs may have any shape.
    unchecked_outputs: ClassVar[int] = 0
    # For a weighted layer, the axis of the weights that runs over the output channels.
    channel_axis: ClassVar[int] = 0

    @property
    def traits(self) -> Trait:
        return Trait.NONE

    @property
    def real_parameters(self) -> list[float]:
        return [value for value in vars(self).values() if isinstance(value, float)]

    @property
    def choice(self) -> IntEnum | None:
        """Which of its kind's functions the layer computes, such as BinaryOperation.Add."""
        fields = vars(self)
        chosen: IntEnum | None = fields.get("function", fields.get("operation", fields.get("pool_type")))
        return chosen

    @property
    def variant(self) -> str:
        """For messages: the kind with its function, such as Activation.ReLu."""
        return self.kind if self.choice is None else f"{self.kind}.{self.choice.name}"

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Any]]

        def infer(self, *inputs: Any, **unused: Any) -> TensorInfo | tuple[TensorInfo, ...]: ...


DESCRIPTORS_BY_TAG: dict[int, type[Descriptor]] = {}

T = TypeVar("T", bound=Table)
D = TypeVar("D", bound=Descriptor)


@dataclass_transform(frozen_default=True)
def table(cls: type[T]) -> type[T]:
    # Table supplies the methods once; generating them for each class would triple the import time.
    cls.__doc__ = cls.__doc__ or cls.__name__  # or dataclass would work one out from the signature
    return dataclass(init=False, eq=False, repr=False)(cls)


@dataclass_transform(frozen_default=True)
def descriptor(*, layer_type: int, tag: int, since: str = "20.08") -> Callable[[type[D]], type[D]]:
    def declare(cls: type[D]) -> type[D]:
        cls.kind, cls.layer_type, cls.tag, cls.since = cls.__name__.removesuffix("Descriptor"), layer_type, tag, since
        DESCRIPTORS_BY_TAG[tag] = table(cls)
        return cls

    return declare
