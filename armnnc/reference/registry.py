"""The kernels by descriptor type."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from armnnc.network import Descriptor

F = TypeVar("F", bound=Callable[..., Any])


class Sees(Enum):
    """What a kernel is given, and so what it must return."""

    Reals = auto()  # float32 values; CpuRef takes integers through float32 too
    Numbers = auto()  # the same, but plain integers stay exact
    Stored = auto()  # the stored elements, whatever their quantisation
    Tensors = auto()  # the stored elements with their infos, and the outputs' infos


class Kernel(NamedTuple):
    compute: Callable[..., Any]
    sees: Sees
    # The inputs from this one on are positions, and are handed over as stored.
    first_index: int | None


KERNELS: dict[type[Descriptor], Kernel] = {}


def kernel(*kinds: type[Descriptor], sees: Sees = Sees.Reals, first_index: int | None = None) -> Callable[[F], F]:
    def register(compute: F) -> F:
        KERNELS.update(dict.fromkeys(kinds, Kernel(compute, sees, first_index)))
        return compute

    return register
