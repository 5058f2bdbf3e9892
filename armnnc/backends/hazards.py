"""Layers that a back end accepts and then computes wrongly. Conversion steers round them; `check` warns of them."""

from collections import Counter
from collections.abc import Callable
from math import prod
from typing import NamedTuple

from armnnc import network as nn
from armnnc.network import Layer, Network, Value

_CLAMPS = (nn.ActivationFunction.ReLu, nn.ActivationFunction.BoundedReLu)
# CpuAcc lets none of these write into a part of another tensor along its last two axes.
_NEED_OWN_MEMORY = [
    "ArgMinMax",
    "Convolution2d",
    "DepthToSpace",
    "DepthwiseConvolution2d",
    "Dequantize",
    "FullyConnected",
    "Gather",
    "Mean",
    "Pooling2d",
    "Quantize",
    "TransposeConvolution2d",
]


class Hazard(NamedTuple):
    sentence: str
    applies: Callable[[Layer, Counter[Value]], bool]


def _swallows_padding(layer: Layer, uses: Counter[Value]) -> bool:
    pool, pad = layer.descriptor, layer.inputs[0].made_by
    if not (isinstance(pool, nn.Pooling2dDescriptor) and isinstance(pad, nn.PadDescriptor)):
        return False
    pairs = zip(pool.pads, pad.pad_list[1:3], pool.kernel)
    return any(own[side] + added[side] >= size for own, added, size in pairs for side in (0, 1))


def _writer_of(value: Value, uses: Counter[Value]) -> str:
    """The kind of layer that writes the value, once CpuAcc has fused clamps into convolutions."""
    if getattr(value.made_by, "function", None) in _CLAMPS and value.producer and value.producer.kind == "Activation":
        before = value.operands[0]
        fuses = before.producer and before.producer.kind in ("Convolution2d", "DepthwiseConvolution2d")
        value = before if fuses and uses[before] == 1 and before.info == value.info else value
    return value.producer.kind if value.producer else ""


def _written_with_gaps(layer: Layer, uses: Counter[Value]) -> bool:
    axis, output = vars(layer.descriptor)["concat_axis"], layer.output
    writers = {_writer_of(value, uses) for value in layer.inputs}
    in_place = all(uses[value] == 1 and value.quantization == output.quantization for value in layer.inputs)
    on_last_two = output.rank >= 3 and axis >= output.rank - 2
    copies = (
        not in_place
        or writers & {"", "Reshape", "Splitter"}
        or (on_last_two and not writers.isdisjoint(_NEED_OWN_MEMORY))
    )
    return not copies and prod(output.shape[:axis]) > 1


def _rounds_between_axes(layer: Layer, uses: Counter[Value]) -> bool:
    return layer.output.data_type.is_quantized and len(vars(layer.descriptor)["axis"]) > 1


HAZARDS = {
    "Pooling2d": Hazard(
        "Arm NN folds the Pad before it in, and then drops or zeroes windows of padding alone", _swallows_padding
    ),
    "Concat": Hazard(
        "CpuAcc has the layers before it write straight into it, and elementwise ones ignore the gaps",
        _written_with_gaps,
    ),
    "Mean": Hazard("CpuAcc rounds and saturates a quantised mean after each axis", _rounds_between_axes),
}


def hazards_in(network: Network) -> list[tuple[Layer, str]]:
    uses = network.uses()
    found = ((layer, HAZARDS.get(layer.kind)) for layer in network.layers)
    return [(layer, hazard.sentence) for layer, hazard in found if hazard and hazard.applies(layer, uses)]
