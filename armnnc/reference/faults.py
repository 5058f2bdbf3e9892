"""Graphs that Arm NN 23.08 loads without complaint and then computes wrongly, by its optimiser or its kernels."""

from collections import Counter
from dataclasses import replace

import numpy as np

from armnnc import network as nn
from armnnc.errors import NetworkError
from armnnc.network import DataType, Descriptor, Layer, PaddingMode, Quantization, Value
from armnnc.network.descriptors.layout import is_channels_first
from armnnc.network.descriptors.superseded import current_form
from armnnc.network.tensor import Array, TensorInfo

FORCED_SOFTMAX = Quantization.per_tensor(1 / 256)


def _absorbs_padding(consumer: Descriptor, pad: nn.PadDescriptor, quantized: bool) -> bool:
    if isinstance(consumer, nn.Pooling2dDescriptor):
        excludes = consumer.padding_method is nn.PaddingMethod.Exclude and any(map(any, consumer.pads))
        stays = quantized and consumer.pool_type is nn.PoolingAlgorithm.Average
        stays = stays and not is_channels_first(consumer.data_layout)
        if consumer.pool_type is nn.PoolingAlgorithm.Max or excludes or stays:
            return False
    elif not isinstance(consumer, nn.Convolution2dDescriptor):
        return False
    return not any((*pad.pad_list[0], *pad.pad_list[1 if is_channels_first(consumer.data_layout) else -1]))


class Faults:
    """The faults that one network runs into."""

    def __init__(self, network: nn.Network) -> None:
        self._uses: Counter[Value] = network.uses()
        self._first_input_of = {layer.inputs[0]: layer for layer in network.layers if layer.inputs}

    def reject_unpredictable(self, layer: Layer) -> None:
        first = layer.inputs[0]
        if layer.kind == "Permute" and first.is_constant and self._uses[first] > 1:
            raise NetworkError("a constant that feeds a Permute and another layer crashes Arm NN")
        if layer.kind == "Dequantize" and first.is_constant and first.data_type.is_quantized and self._uses[first] > 1:
            raise NetworkError("a constant that feeds a Dequantize and another layer crashes Arm NN")
        if layer.kind in ("Splitter", "Lstm"):
            used = [self._uses[value] > 0 for value in layer.outputs]
            copies = all(value.shape == first.shape for value in layer.outputs) and layer.kind == "Splitter"
            if used != sorted(used, reverse=True) and not copies:
                raise NetworkError("an unused output before a used one shares its memory and corrupts it")

    def as_run(self, layer: Layer) -> tuple[Descriptor, list[TensorInfo]]:
        """The descriptor and output infos that Arm NN really works with."""
        descriptor, infos = current_form(layer.descriptor), [value.info for value in layer.outputs]
        if layer.kind == "Softmax" and infos[0].data_type is DataType.QAsymmU8:
            infos = [infos[0].with_type(DataType.QAsymmU8, FORCED_SOFTMAX)]
        if isinstance(descriptor, nn.PadDescriptor) and self._uses[layer.output] == 1:
            quantization, consumer = layer.output.quantization, self._first_input_of.get(layer.output)
            neutral = descriptor.pad_value == (quantization.offset if quantization else 0)
            if neutral and consumer and _absorbs_padding(consumer.descriptor, descriptor, quantization is not None):
                descriptor = replace(descriptor, padding_mode=PaddingMode.Constant)
        return descriptor, infos

    @staticmethod
    def spoiled(layer: Layer, results: list[Array]) -> list[Array]:
        descriptor, first = layer.descriptor, layer.inputs[0]
        lost = first.is_constant and first.data_type in (DataType.QAsymmU8, DataType.QSymmS16)
        if layer.kind == "Dequantize" and lost:
            return [np.zeros_like(results[0])]
        constant_pad = isinstance(descriptor, nn.PadDescriptor) and descriptor.padding_mode is PaddingMode.Constant
        if constant_pad and first.rank == 5:
            return [np.full_like(results[0], vars(descriptor)["pad_value"])]
        return results
