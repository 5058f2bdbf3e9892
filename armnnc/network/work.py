"""A layer's weights, and how much arithmetic it does."""

from math import prod

from armnnc import network as nn
from armnnc.network import ConstTensor, Layer
from armnnc.network.descriptor import Table

_LSTMS = (nn.LstmDescriptor, nn.QLstmDescriptor, nn.QuantizedLstmDescriptor, nn.UnidirectionalSequenceLstmDescriptor)


def embedded_weights(table: Table) -> dict[str, ConstTensor]:
    """The tensors inside a descriptor, by the names of their fields."""
    found = {}
    for name, value in vars(table).items():
        if isinstance(value, ConstTensor):
            found[name] = value
        elif isinstance(value, Table):
            found |= embedded_weights(value)
    return found


def weights_of(layer: Layer) -> dict[str, ConstTensor]:
    operands = {f"input {slot}": value.constant for slot, value in enumerate(layer.inputs) if value.constant}
    return operands | embedded_weights(layer.descriptor)


def multiply_accumulates(layer: Layer) -> int:
    x, result, descriptor = layer.inputs[0], layer.outputs[0], layer.descriptor
    match descriptor:
        case nn.DepthwiseConvolution2dDescriptor() | nn.Convolution3dDescriptor():
            return result.size * prod(layer.inputs[1].shape[:-1])
        case nn.Convolution2dDescriptor():
            return result.size * prod(layer.inputs[1].shape[1:])
        case nn.TransposeConvolution2dDescriptor():
            channels = x.shape[1 if descriptor.data_layout is nn.DataLayout.NCHW else -1]
            return x.size * layer.inputs[1].size // max(channels, 1)
        case nn.FullyConnectedDescriptor():
            return result.size // max(result.shape[-1], 1) * layer.inputs[1].size
        case nn.BatchMatMulDescriptor():
            return result.size * x.shape[-2 if descriptor.transpose_x else -1]
    if isinstance(descriptor, _LSTMS):
        infos = [tensor.info for tensor in embedded_weights(descriptor).values()]
        return prod(x.shape[:-1]) * sum(info.num_elements for info in infos if info.num_dimensions == 2)
    return 0


def effort(network: nn.Network) -> int:
    """Roughly the nanoseconds of a run in NumPy. It is no clock, so that the same data give the same file."""
    efforts = (40_000 + 2 * layer.outputs[0].size + multiply_accumulates(layer) // 20 for layer in network.layers)
    return 1 + sum(efforts) + sum(value.size for value in network.constants()) // 2


def is_outer_product(layer: Layer) -> bool:
    """Of a layer that multiplies: whether each result has only one term."""
    is_spread = isinstance(layer.descriptor, nn.TransposeConvolution2dDescriptor)
    return not is_spread and multiply_accumulates(layer) == layer.output.size
