"""How a back end's demands are written down. One sentence serves as rule, message and documentation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from armnnc import network as nn
from armnnc.network import DataType, Descriptor, Layer
from armnnc.network.descriptors.superseded import current_form
from armnnc.target.fault import Workaround

Types = frozenset[DataType]
# A kind of layer, or one of its functions, such as BinaryOperation.Add. A function's entry overrides its kind's.
TypeTable = Mapping[Types, Sequence[type[Descriptor] | IntEnum]]

FLOATS: Types = frozenset({DataType.Float32, DataType.Float16})
ASYMMETRIC_8: Types = frozenset({DataType.QAsymmU8, DataType.QAsymmS8})
SYMMETRIC_8: Types = frozenset({DataType.QSymmS8})
INT16: Types = frozenset({DataType.QSymmS16})
INT32: Types = frozenset({DataType.Signed32})
BOOLEAN: Types = frozenset({DataType.Boolean})
EVERY_TYPE = FLOATS | ASYMMETRIC_8 | SYMMETRIC_8 | INT16 | INT32 | BOOLEAN

WEIGHTED_LAYERS = (
    nn.FullyConnectedDescriptor,
    nn.Convolution2dDescriptor,
    nn.DepthwiseConvolution2dDescriptor,
    nn.Convolution3dDescriptor,
    nn.TransposeConvolution2dDescriptor,
)
ALL_LAYERS: tuple[type[Descriptor], ...] = ()


class Rule(NamedTuple):
    """`holds` takes the descriptor and the layer."""

    layers: tuple[type[Descriptor], ...]
    sentence: str
    holds: Callable[[Any, Layer], object]
    way_out: str = ""
    limits_rank: bool = False
    workaround: Workaround = Workaround.NEVER_EMITTED

    @property
    def is_mended_later(self) -> bool:
        """Whether the ranks pass or a workaround takes care of it."""
        return self.limits_rank or self.workaround is not Workaround.NEVER_EMITTED


class Backend:
    """The types that each layer takes as its first input, and the rules, in the order in which to tell them."""

    def __init__(self, tables: Sequence[TypeTable], rules: Callable[["Backend"], Sequence[Rule]]) -> None:
        # The members of different IntEnums compare equal, so their class is part of the key.
        self._types = {(type(key), key): types for table in tables for types, keys in table.items() for key in keys}
        self.rules = rules(self)
        self._rules_by_class: dict[type[Descriptor], list[Rule]] = {}

    def types(self, layer: Descriptor) -> Types:
        of_its_kind = self._types.get((type, type(layer)), frozenset())
        choice = layer.choice
        return of_its_kind if choice is None else self._types.get((type(choice), choice), of_its_kind)

    def _rules_for(self, descriptor: Descriptor) -> list[Rule]:
        if (kind := type(descriptor)) not in self._rules_by_class:
            self._rules_by_class[kind] = [rule for rule in self.rules if not rule.layers or kind in rule.layers]
        return self._rules_by_class[kind]

    def broken_by(self, layer: Layer) -> list[Rule]:
        descriptor = current_form(layer.descriptor)
        return [rule for rule in self._rules_for(descriptor) if not rule.holds(descriptor, layer)]

    def workarounds(self, layer: Layer) -> list[Workaround]:
        descriptor = current_form(layer.descriptor)
        mendable = (rule for rule in self._rules_for(descriptor) if rule.workaround is not Workaround.NEVER_EMITTED)
        return [rule.workaround for rule in mendable if not rule.holds(descriptor, layer)]


def same_types(values: Iterable[nn.Value]) -> bool:
    return len({value.data_type for value in values}) == 1
