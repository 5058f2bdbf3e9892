"""Weights embedded in their layers: always for TransposeConvolution2d, and in the old scheme for all of them.

The old scheme also has depthwise weights as [M,I,H,W].
"""

from collections.abc import Sequence
from dataclasses import replace

from armnnc.errors import UnsupportedModelError
from armnnc.network import (
    ConstTensor,
    Convolution2dDescriptor,
    DepthwiseConvolution2dDescriptor,
    Descriptor,
    FullyConnectedDescriptor,
    TensorInfo,
    TransposeConvolution2dDescriptor,
    Value,
)
from armnnc.network.descriptors.layout import split_shape
from armnnc.network.tensor import Array
from armnnc.serializer.records import Schemes

_Weighted = Convolution2dDescriptor | FullyConnectedDescriptor | TransposeConvolution2dDescriptor


def _embeds(layer: Descriptor, schemes: Schemes) -> bool:
    return isinstance(layer, TransposeConvolution2dDescriptor) or not schemes.constants_as_inputs


def _rearranged(weights: ConstTensor, data: Array, scale_axis: int) -> ConstTensor:
    info = weights.info
    quantization = weights.info.quantization
    if quantization and info.is_per_axis:
        quantization = replace(quantization, axis=scale_axis)
    return ConstTensor(TensorInfo(data.shape, info.data_type, quantization), data)


def embed_weights(layer: Descriptor, inputs: Sequence[Value], schemes: Schemes) -> tuple[Descriptor, Sequence[Value]]:
    """The layer with its weights inside, and the inputs that remain."""
    if not (isinstance(layer, _Weighted) and _embeds(layer, schemes)):
        return layer, inputs
    if not all(value.is_constant for value in inputs[1:]):
        raise UnsupportedModelError(
            f"{layer.kind} needs constant weights: always if it is transposed, and otherwise for 20.08"
        )
    weights, biases = [*(value.constant for value in inputs[1:]), None][:2]
    if weights and isinstance(layer, DepthwiseConvolution2dDescriptor):
        channels = split_shape(inputs[0].info, layer.data_layout)[2]
        data = weights.data.reshape(*weights.info.shape[1:3], channels, -1).transpose(3, 2, 0, 1)
        weights = _rearranged(weights, data, 0)
    return replace(layer, weights=weights, biases=biases), inputs[:1]


def extract_weights(layer: Descriptor, schemes: Schemes) -> tuple[Descriptor, list[ConstTensor]]:
    """The layer without embedded weights and, if the file's scheme uses them, those as further inputs."""
    if not isinstance(layer, _Weighted):
        return layer, []
    weights = layer.weights
    biases = layer.biases if layer.bias_enabled else None
    if weights and not schemes.weights_layout and isinstance(layer, DepthwiseConvolution2dDescriptor):
        data = weights.data.transpose(2, 3, 1, 0)
        weights = _rearranged(weights, data.reshape(1, *data.shape[:2], -1), 3)
    return replace(layer, weights=None, biases=None), [
        tensor for tensor in (weights, biases) if tensor and _embeds(layer, schemes)
    ]
