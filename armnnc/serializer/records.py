"""A file's content between the bytes and a network: one record for each layer, bindings and constants included."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from armnnc.network import DataType, Descriptor, TensorInfo
from armnnc.network.tensor import UNSCALED

IDENTIFIER = b"ARMN"
# The root table's fields for `Network.record`, as JSON, and for the root tables of `Network.variants`. Arm NN has four
# fields there, and ignores any others. runner/native/model.hpp reads the second too.
CONVERSION_SLOT, VARIANTS_SLOT = 15, 16

# The name of a Dequantize that only widens a constant. It loads as part of that constant. Stored files depend on it.
WIDENING = "#widen"


class OutputSlot(NamedTuple):
    layer: int
    slot: int


class Record(NamedTuple):
    descriptor: Descriptor
    name: str
    inputs: tuple[OutputSlot, ...]
    outputs: tuple[TensorInfo, ...]
    binding_id: int | None = None
    # By input slot: the info under which the layer sees that input.
    overrides: Mapping[int, TensorInfo] = MappingProxyType({})


class Schemes(NamedTuple):
    """The file's featureVersions."""

    binding_ids: int = 1
    weights_layout: int = 1
    constants_as_inputs: int = 1


class Contents(NamedTuple):
    records: list[Record]
    input_ids: list[int]
    output_ids: list[int]
    schemes: Schemes
    conversion: dict[str, Any]
    variants: Sequence["Contents"] = ()


def boolean_as_bytes(info: TensorInfo) -> TensorInfo:
    """Cast takes no Boolean, but takes the same bytes when its input slot calls them QAsymmU8."""
    return info.with_type(DataType.QAsymmU8, UNSCALED)
