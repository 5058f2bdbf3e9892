"""Predicts which layers a back end declines, with no Arm NN at hand."""

from typing import NamedTuple

from armnnc.backends.accelerated import CPU_ACC_RULES, CPU_ACC_TYPES, GPU_ACC_RULES, GPU_ACC_TYPES
from armnnc.errors import UsageError
from armnnc.network import DataType, Descriptor, Layer, Network
from armnnc.reference.rules import CPU_REF_RULES, CPU_REF_TYPES

RULES = {"CpuRef": CPU_REF_RULES, "CpuAcc": CPU_ACC_RULES, "GpuAcc": GPU_ACC_RULES}
BACKENDS = tuple(RULES)


class Declined(NamedTuple):
    layer: Layer
    rule: str
    way_out: str


def check_backend(name: str) -> None:
    if name not in RULES:
        raise UsageError(f"the back end must be one of {', '.join(BACKENDS)}, not {name!r}")


def declined_layers(network: Network, backend: str) -> list[Declined]:
    return [
        Declined(layer, rule.sentence, rule.way_out)
        for layer in network.live_layers()
        for rule in RULES[backend].broken_by(layer)[:1]
    ]


def accepted(layer: Layer, backends: tuple[str, ...] = BACKENDS, *, any_rank: bool = False) -> bool:
    broken = (rule for backend in backends for rule in RULES[backend].broken_by(layer))
    return all(any_rank and rule.limits_rank for rule in broken)


def runs_everywhere(layer: Descriptor, data_type: DataType) -> bool:
    return all(data_type in table.types(layer) for table in (CPU_REF_TYPES, CPU_ACC_TYPES, GPU_ACC_TYPES))
