"""The inputs and outputs that CpuAcc and GpuAcc fail to copy."""

from collections.abc import Collection, Iterator

from armnnc.network import Network, TensorInfo
from armnnc.platforms import ACCELERATED


def overflows_copy(info: TensorInfo) -> bool:
    """Arm NN takes a vector's size to be its bytes times its length, in 32 bits, and throws if that is too small."""
    return info.num_dimensions == 1 and info.num_bytes * info.num_elements % 2**32 < info.num_bytes


def uncopyable_bindings(network: Network, backends: Collection[str]) -> Iterator[str]:
    if set(backends).isdisjoint(ACCELERATED):
        return
    for binding in network.inputs + network.outputs:
        if overflows_copy(binding.info):
            yield (
                f"inference throws on CpuAcc and GpuAcc, which cannot copy {binding.name!r}, a vector of length "
                f"{binding.value.size}; convert the source again, which gives it a leading axis of 1"
            )
