"""Chooses the layers that can be stored and computed in Float16."""

from collections import defaultdict
from collections.abc import Callable, Collection
from math import prod

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import NoteKind
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Network, Trait
from armnnc.network.decisions import leading_to_decisions, leading_to_phases
from armnnc.network.graph import Origin, Readers
from armnnc.network.partition import connected_groups
from armnnc.passes.legalize.float16_ranges import HEADROOM, SMALLEST, Extents, counting, masked, vanishing
from armnnc.reference.numbers import FLOAT16_MAX

# Measures each value on sample inputs.
Peaks = Callable[[Network], Extents]

# Hardware with FP16 keeps a sum in 16 bits. Up to this many terms, that costs about half a percent.
_LONGEST_SUM = 256
# Along the last axis, it keeps this many sums side by side.
_LANES = 4
_SMALLEST_TABLE = 1 << 14


def changes_width(layer: Layer) -> bool:
    is_cast = isinstance(layer.descriptor, nn.CastDescriptor)
    return is_cast and layer.inputs[0].data_type.is_float and layer.output.data_type.is_float


def _magnitudes(layer: Layer) -> list[float]:
    """Of its parameters and constants. Among many weights, and in a bias, tiny ones do not matter."""
    numbers = [abs(value) for value in layer.descriptor.real_parameters]
    for position, value in enumerate(layer.inputs):
        if value.is_constant and value.data_type is F32:
            peak = float(np.abs(value.data).max())
            numbers.append(max(peak, 1.0) if Trait.WEIGHTED in layer.traits and position == 2 else peak)
    return numbers


def _sums_little(layer: Layer, extents: Extents) -> bool:
    x = layer.inputs[0]
    match layer.descriptor:
        case nn.SoftmaxDescriptor(axis=axis):  # not LogSoftmax, whose results near 0 would vanish
            return x.shape[axis] <= _LONGEST_SUM * (_LANES if axis == x.rank - 1 else 1)
        case nn.MeanDescriptor(axis=axes) if x in extents:
            sizes = [x.shape[axis] for axis in axes]
            return max(sizes) <= _LONGEST_SUM and prod(sizes) * extents[x].peak <= FLOAT16_MAX
    return False


def _is_safe(layer: Layer, extents: Extents, *, is_whole_node: bool) -> bool:
    # The source rounds the operands and the result of such a node to float16 itself.
    is_as_in_the_source = is_whole_node and layer.in_float16 and layer.traits & (Trait.UNARY | Trait.BINARY)
    keeps_its_type = Trait.CHANGES_TYPE not in layer.traits or Trait.COMPARES in layer.traits
    peaks = [extents[value].peak for value in layer.inputs + layer.outputs if value in extents]
    return bool(
        (Trait.FLOAT16_SAFE in layer.traits or _sums_little(layer, extents) or (is_as_in_the_source and keeps_its_type))
        and all(number == 0 or SMALLEST <= number <= FLOAT16_MAX for number in _magnitudes(layer))
        and all(peak == 0 or SMALLEST * HEADROOM <= peak <= FLOAT16_MAX / HEADROOM for peak in peaks)
    )


def _needing_float32(network: Network, extents: Extents) -> set[Layer]:
    """A source that is float16 itself has the answers of its own rounding, and is not measured."""
    found = masked(network) | leading_to_phases(network)
    if extents:
        # An ArgMax can only change between elements that float16 cannot tell apart.
        found |= leading_to_decisions(network, ignoring=(nn.ArgMinMaxDescriptor,))
        found |= counting(network, extents) | vanishing(network, extents)
    return found


def _gains(layer: Layer) -> bool:
    """Whether float16 makes it much faster, or the file much smaller."""
    table = layer.inputs[0]
    looks_up = isinstance(layer.descriptor, nn.GatherDescriptor) and table.is_constant
    return Trait.MULTIPLIES in layer.traits or (looks_up and table.size >= _SMALLEST_TABLE)


def _casts_around(layer: Layer, chosen: set[Layer], readers: Readers) -> int:
    values = {value for value in layer.inputs + layer.outputs if value.data_type is F32 and not value.is_constant}
    return sum(any((reader in chosen) != (value.producer in chosen) for reader in readers[value]) for value in values)


def _without_needless_casts(chosen: set[Layer], network: Network) -> set[Layer]:
    """Leaves in float32 what only adds casts: each group in which no layer gains, and single layers at the edges."""
    readers = network.readers()
    groups = connected_groups(list(chosen), lambda value: value.data_type is F32)
    kept = {layer for group in groups if any(map(_gains, group)) for layer in group}
    for layer in network.layers:
        if layer in kept and not _gains(layer):
            with_it = _casts_around(layer, kept, readers)
            kept.remove(layer)
            if _casts_around(layer, kept, readers) >= with_it:
                kept.add(layer)
    return kept


def narrowable_layers(
    network: Network, measure: Peaks | None, keep_float32: Collection[Origin], note: Callable[[NoteKind, str], None]
) -> set[Layer]:
    """With `measure`, all that gain by it; without, those that the source computes in float16.

    The layers of one source node go together, so that no recipe loses digits on its way.
    """
    by_origin: dict[Origin, list[Layer]] = defaultdict(list)
    for layer in network.layers:
        touches_floats = any(value.data_type.is_float for value in layer.inputs + layer.outputs)
        if touches_floats and (measure or layer.in_float16) and not changes_width(layer):
            by_origin[layer.origin].append(layer)
    note("approximation", f"Arm NN writes {FLOAT16_MAX:.0f} to a Float16 tensor where the result is larger or infinite")
    extents = measure(network) if measure else {}
    wide = _needing_float32(network, extents)
    chosen: set[Layer] = set()
    for origin, layers in by_origin.items():
        if any(layer.outputs[0].data_type is nn.DataType.QSymmS16 for layer in layers):
            continue  # float16 has only 11 of the result's 16 bits
        candidates = [layer for layer in layers if layer not in wide and origin not in keep_float32]
        safe = [layer for layer in candidates if _is_safe(layer, extents, is_whole_node=len(layers) == 1)]
        is_whole = len(safe) == len(layers)
        chosen.update(layer for layer in safe if is_whole or Trait.WEIGHTED in layer.traits)
        is_quantized = any(value.quantization for layer in layers for value in layer.inputs + layer.outputs)
        if measure and not (is_whole or is_quantized):
            note("float_fallback", f"{origin.location} stays in float32, for its range or precision")
    if not (measure and any(map(_gains, chosen))):
        return chosen
    as_the_source_has_it = {layer for layer in chosen if layer.in_float16}
    return _without_needless_casts(chosen, network) | as_the_source_has_it
