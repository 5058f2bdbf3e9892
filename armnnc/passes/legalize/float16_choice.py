"""Chooses the layers that can be stored and computed in Float16."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from math import prod

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Network, Trait, Value
from armnnc.network.decisions import leading_to_decisions
from armnnc.network.graph import Origin, Readers
from armnnc.network.partition import connected_groups
from armnnc.reference.numbers import FLOAT16_MAX

# The largest magnitude that each value took on sample inputs.
Peaks = Callable[[Network], Mapping[Value, float]]

_SMALLEST = float(np.finfo(np.float16).tiny)
_HEADROOM = 4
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


def _sums_little(layer: Layer, peaks: Mapping[Value, float]) -> bool:
    x = layer.inputs[0]
    match layer.descriptor:
        case nn.SoftmaxDescriptor(axis=axis):  # not LogSoftmax, whose results near 0 would vanish
            return x.shape[axis] <= _LONGEST_SUM * (_LANES if axis == x.rank - 1 else 1)
        case nn.MeanDescriptor(axis=axes) if x in peaks:
            sizes = [x.shape[axis] for axis in axes]
            return max(sizes) <= _LONGEST_SUM and prod(sizes) * peaks[x] <= FLOAT16_MAX
    return False


def _is_safe(layer: Layer, peaks: Mapping[Value, float], *, is_whole_node: bool) -> bool:
    # The source rounds the operands and the result of such a node to float16 itself.
    is_as_in_the_source = is_whole_node and layer.in_float16 and layer.traits & (Trait.UNARY | Trait.BINARY)
    keeps_its_type = Trait.CHANGES_TYPE not in layer.traits or Trait.COMPARES in layer.traits
    return bool(
        (Trait.FLOAT16_SAFE in layer.traits or _sums_little(layer, peaks) or (is_as_in_the_source and keeps_its_type))
        and all(number == 0 or _SMALLEST <= number <= FLOAT16_MAX for number in _magnitudes(layer))
        and all(peaks.get(value, 0) * _HEADROOM <= FLOAT16_MAX for value in layer.inputs + layer.outputs)
    )


def _masked(network: Network) -> dict[Value, float]:
    """The values that a number beyond float16 reaches element by element, whether or not a sample showed it."""
    masked: dict[Value, float] = {}
    for layer in network.layers:
        if Trait.REDUCES in layer.traits or layer.outputs[0].data_type is not F32:
            continue
        is_clamp = layer.descriptor.choice is nn.ActivationFunction.BoundedReLu
        has_large_number = not is_clamp and max(_magnitudes(layer), default=0) > FLOAT16_MAX
        if has_large_number or not masked.keys().isdisjoint(layer.inputs):
            masked |= dict.fromkeys(layer.outputs, np.inf)
    return masked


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


def narrowable_layers(draft: Draft, measure: Peaks | None, keep_float32: Collection[Origin]) -> set[Layer]:
    """With `measure`, all that gain by it; without, those that the source computes in float16.

    The layers of one source node go together, so that no recipe loses digits on its way.
    """
    network = draft.network
    by_origin: dict[Origin, list[Layer]] = defaultdict(list)
    for layer in network.layers:
        touches_floats = any(value.data_type.is_float for value in layer.inputs + layer.outputs)
        if touches_floats and (measure or layer.in_float16) and not changes_width(layer):
            by_origin[layer.origin].append(layer)
    draft.note(
        "approximation", f"Arm NN writes {FLOAT16_MAX:.0f} to a Float16 tensor where the result is larger or infinite"
    )
    peaks = {**(measure(network) if measure else {}), **_masked(network)}
    # An ArgMax can only change between elements that float16 cannot tell apart.
    exact = leading_to_decisions(network, ignoring=(nn.ArgMinMaxDescriptor,)) if measure else set()
    chosen: set[Layer] = set()
    for origin, layers in by_origin.items():
        if any(layer.outputs[0].data_type is nn.DataType.QSymmS16 for layer in layers):
            continue  # float16 has only 11 of the result's 16 bits
        candidates = [layer for layer in layers if layer not in exact and origin not in keep_float32]
        safe = [layer for layer in candidates if _is_safe(layer, peaks, is_whole_node=len(layers) == 1)]
        is_whole = len(safe) == len(layers)
        chosen.update(layer for layer in safe if is_whole or Trait.WEIGHTED in layer.traits)
        is_quantized = any(value.quantization for layer in layers for value in layer.inputs + layer.outputs)
        if measure and not (is_whole or is_quantized):
            draft.note("float_fallback", f"{origin.location} stays in float32, for its range or precision")
    if not (measure and any(map(_gains, chosen))):
        return chosen
    as_the_source_has_it = {layer for layer in chosen if layer.in_float16}
    return _without_needless_casts(chosen, network) | as_the_source_has_it
