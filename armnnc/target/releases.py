"""What each Arm NN release can load. A runtime misreads newer values without a word, so the writer checks."""

from collections.abc import Sequence
from enum import IntEnum

from armnnc.network import (
    Descriptor,
    ElementwiseUnaryDescriptor,
    PadDescriptor,
    PaddingMode,
    SoftmaxDescriptor,
    TensorInfo,
)
from armnnc.platforms import OLDEST_RELEASE

VALUES_SINCE = {
    "ActivationFunction.Gelu": "23.11",
    "BinaryOperation.FloorDiv": "24.11",
    "DataLayout.NDHWC": "23.08",
    "DataLayout.NCDHW": "23.08",
    "DataType.Signed64": "23.08",
    "UnaryOperation.LogicalNot": "23.08",
    "UnaryOperation.Log": "23.08",
    "UnaryOperation.Sin": "23.08",
    "UnaryOperation.Ceil": "23.08",
}


def missing_in(release: str, layer: Descriptor, infos: Sequence[TensorInfo]) -> str | None:
    """What `release` lacks for this layer with these outputs, if anything."""
    if layer.since > release:
        return f"{layer.variant} layer"
    for value in (*vars(layer).values(), *(info.data_type for info in infos)):
        if isinstance(value, IntEnum) and VALUES_SINCE.get(f"{type(value).__name__}.{value.name}", "") > release:
            return value.name
    if release == OLDEST_RELEASE:
        if isinstance(layer, ElementwiseUnaryDescriptor):
            return "working ElementwiseUnary layer"  # it is in the schema, but the loader fails on it
        if isinstance(layer, PadDescriptor) and layer.padding_mode is not PaddingMode.Constant:
            return "mirror padding"
        if isinstance(layer, SoftmaxDescriptor) and layer.axis not in (-1, infos[0].num_dimensions - 1):
            return "Softmax axis"
    return None
