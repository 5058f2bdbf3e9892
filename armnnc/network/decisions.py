"""Decisions, such as a Floor or a comparison, and the layers that lead to them. Those must not round differently."""

from armnnc import network as nn
from armnnc.network import ActivationFunction, Layer, Network, Trait, Value

# A steeper line is there to make a sign or a mask.
STEEPEST_SLOPE = 1e4


def decides(layer: Layer) -> bool:
    """Whether the last bit of an input can change its result by a whole unit."""
    match descriptor := layer.descriptor:
        case nn.QuantizeDescriptor():
            return layer.output.quantization is None
        case nn.ActivationDescriptor():
            return descriptor.function is ActivationFunction.Linear and abs(descriptor.a) > STEEPEST_SLOPE
        case nn.CastDescriptor():
            return not layer.output.data_type.is_float
    return Trait.DISCONTINUOUS in layer.traits


def leading_to_decisions(network: Network, ignoring: tuple[type[nn.Descriptor], ...] = ()) -> set[Layer]:
    """The decisions and the layers before them, back to the nearest matrix products, which are inexact anyway."""
    found: set[Layer] = set()
    needed_exactly: set[Value] = set()
    for layer in reversed(network.layers):
        if isinstance(layer.descriptor, ignoring):
            continue
        feeds_one = Trait.MULTIPLIES not in layer.traits and not needed_exactly.isdisjoint(layer.outputs)
        if feeds_one or decides(layer):
            found.add(layer)
            needed_exactly.update(layer.inputs)
    return found
