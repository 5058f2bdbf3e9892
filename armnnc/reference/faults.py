"""Makes the reference pass go wrong where CpuRef does. target/core_faults.py has the conditions."""

from dataclasses import replace

import numpy as np

from armnnc import network as nn
from armnnc.errors import NetworkError
from armnnc.network import DataType, Descriptor, Layer, PaddingMode
from armnnc.network.tensor import Array, TensorInfo
from armnnc.target import Target, core_faults

CPU_REF = Target(backends=("CpuRef",))


class Faults:
    """The faults that one network runs into."""

    def __init__(self, network: nn.Network) -> None:
        self._found = set(CPU_REF.miscomputed(network))

    def reject_unpredictable(self, layer: Layer) -> None:
        for fault in (core_faults.SHARED_CONSTANT, core_faults.UNUSED_OUTPUT):
            if (layer, fault) in self._found:
                raise NetworkError(fault.sentence)

    def as_run(self, layer: Layer) -> tuple[Descriptor, list[TensorInfo]]:
        """The descriptor and output infos that Arm NN really works with."""
        descriptor = layer.descriptor
        infos = [value.info for value in layer.outputs]
        if (layer, core_faults.UINT8_SOFTMAX) in self._found:
            infos = [infos[0].with_type(DataType.QAsymmU8, core_faults.UINT8_SOFTMAX_QUANTIZATION)]
        if (layer, core_faults.MIRROR_PAD_FOLDED) in self._found:
            descriptor = replace(descriptor, padding_mode=PaddingMode.Constant)
        return descriptor, infos

    def spoiled(self, layer: Layer, results: list[Array]) -> list[Array]:
        if (layer, core_faults.DEQUANTIZED_CONSTANT) in self._found:
            return [np.zeros_like(results[0])]
        if (layer, core_faults.RANK_5_PAD) in self._found:
            return [np.full_like(results[0], layer.descriptor_as(nn.PadDescriptor).pad_value)]
        aborts_if_infinite = any(
            layer.descriptor.choice is each for each in (nn.BinaryOperation.Power, nn.BinaryOperation.SqDiff)
        )
        if aborts_if_infinite and np.isinf(results[0]).any():
            raise NetworkError("an infinite result aborts CpuRef")
        return results
