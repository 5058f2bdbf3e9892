"""How much memory a loaded network keeps resident on CpuAcc, as measured on networks of one kind of layer."""

from armnnc import network as nn
from armnnc.network import Layer, Network, Trait
from armnnc.network.descriptors.layout import split_shape
from armnnc.network.work import embedded_weights

# The Constant layer keeps its data, and its output tensor is a second copy.
_COPIES_OF_A_CONSTANT = 2
# Of its weights, for most kinds of layer.
COPIES_IN_A_LAYER = 2
# The library's code, as it is paged in: 4 MB for five kinds of layer, and models have more. And each layer's objects.
_BASE_BYTES, _BYTES_PER_LAYER = 5_000_000, 8000
# The pool of activations has gaps, and the kernels need scratch space.
_PER_ACTIVATION_BYTE = 2


def _winograd_growth(layer: Layer) -> float:
    """A float 3x3 kernel is transformed to 6x6, or to 4x4 for a small image. 0 if the layer is computed otherwise."""
    conv, (x, weights, *_) = layer.descriptor, layer.inputs
    assert isinstance(conv, nn.Convolution2dDescriptor)
    _, kernel, channels = split_shape(weights.info, conv.data_layout)
    is_plain = x.data_type is nn.DataType.Float32 and max(*conv.strides, *conv.dilations) == 1
    if not is_plain or kernel != (3, 3) or channels < 16:
        return 0
    return (36 if min(split_shape(x.info, conv.data_layout)[1]) > 4 else 16) / 9


def _own_copies(layer: Layer) -> float:
    """Of its weights. Each layer makes these, even of weights that others share."""
    descriptor = layer.descriptor
    weights = layer.inputs[1]
    if isinstance(descriptor, nn.FullyConnectedDescriptor):
        return 3 if descriptor.transpose_weight_matrix else COPIES_IN_A_LAYER
    if type(descriptor) is not nn.Convolution2dDescriptor:
        return COPIES_IN_A_LAYER
    if growth := _winograd_growth(layer):
        return COPIES_IN_A_LAYER + growth
    is_pointwise = split_shape(weights.info, descriptor.data_layout)[1] == (1, 1)
    return 1 if is_pointwise and weights.quantization else COPIES_IN_A_LAYER


def resident_bytes(network: Network, peak_activation_bytes: int) -> int:
    """Weights that the file stores narrow count at their full width."""
    total: float = _BASE_BYTES + _BYTES_PER_LAYER * len(network.layers) + _PER_ACTIVATION_BYTE * peak_activation_bytes
    total += _COPIES_OF_A_CONSTANT * sum(value.info.num_bytes for value in network.constants())
    for layer in network.layers:
        if Trait.WEIGHTED in layer.traits and layer.inputs[1].is_constant:
            total += _own_copies(layer) * layer.inputs[1].info.num_bytes
        total += _COPIES_OF_A_CONSTANT * sum(
            each.info.num_bytes for each in embedded_weights(layer.descriptor).values()
        )
    return round(total)
