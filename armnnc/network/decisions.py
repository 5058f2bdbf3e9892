"""Decisions, such as a Floor or a comparison, and the layers that lead to them. Those must not round differently."""

from collections.abc import Callable

from armnnc import network as nn
from armnnc.network import ActivationFunction, Layer, Network, Trait, Value
from armnnc.network.phases import sums_products, takes_long_phase

# A steeper line is there to make a sign or a mask.
STEEPEST_SLOPE = 1e4

_Kinds = tuple[type[nn.Descriptor], ...]


def decides(layer: Layer) -> bool:
    """Whether the last bit of an input can change its result by a whole unit."""
    match descriptor := layer.descriptor:
        case nn.QuantizeDescriptor():
            return layer.output.quantization is None
        case nn.ActivationDescriptor():
            return descriptor.function is ActivationFunction.Linear and abs(descriptor.a) > STEEPEST_SLOPE
        case nn.CastDescriptor():
            return not layer.output.data_type.is_float
    return Trait.DISCONTINUOUS in layer.traits or takes_long_phase(layer)


def _leading_to(network: Network, is_end: Callable[[Layer], bool], ignoring: _Kinds = ()) -> set[Layer]:
    """Those layers and the ones before them, back to the nearest sums of products, which are inexact anyway."""
    found: set[Layer] = set()
    needed_exactly: set[Value] = set()
    for layer in reversed(network.layers):
        if isinstance(layer.descriptor, ignoring):
            continue
        feeds_one = not needed_exactly.isdisjoint(layer.outputs) and not sums_products(layer)
        if feeds_one or is_end(layer):
            found.add(layer)
            needed_exactly.update(layer.inputs)
    return found


def leading_to_decisions(network: Network, ignoring: _Kinds = ()) -> set[Layer]:
    return _leading_to(network, decides, ignoring)


def leading_to_phases(network: Network) -> set[Layer]:
    return _leading_to(network, takes_long_phase)
