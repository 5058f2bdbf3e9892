"""Samples at the edges of a file's contract: padded and empty masks, both ends of each range, and silence."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from armnnc.network import BinaryOperation, Binding, DataType, Layer, Network, Trait
from armnnc.network.intervals import bounds
from armnnc.options.verification import Range
from armnnc.reference.numbers import encode
from armnnc.samples.arrays import Sample, as_stored
from armnnc.samples.generated import mask_to_try, ranges_to_try
from armnnc.samples.guarded import ShapeGuards


def _has_a_pole(layer: Layer) -> bool:
    """Whether an operand of 0 can give it no finite result. float16 may round a small one to 0."""
    is_division = layer.descriptor.choice is BinaryOperation.Div and not layer.inputs[1].is_constant
    if not (is_division or Trait.PARTIAL in layer.traits) or not layer.inputs[0].data_type.is_float:
        return False
    operand = layer.inputs[1 if is_division else 0]
    return operand.data_type is DataType.Float16 or bounds(operand).has_zero


def _filled(binding: Binding, number: float) -> np.ndarray:
    info = binding.info
    is_real = info.data_type.is_float or info.is_scaled
    return (
        encode(info, np.full(info.shape, number, np.float32))
        if is_real
        else as_stored(binding, np.full(info.shape, number))
    )


def edge_attempts(
    network: Network, inputs: Sequence[Binding], usual: Sample, ranges: Mapping[str, Range]
) -> Iterator[list[Sample]]:
    """For each edge, a changed `usual` sample, and then what may stand in for it if the source gives no answer."""
    stated = ranges_to_try(network, ranges)
    minds_silence = any(map(_has_a_pole, network.layers))
    contract, guards = network.contract, ShapeGuards(network)
    sizes = [name for name, symbol in contract.length_inputs.items() if symbol != contract.filled]
    left_padded: Sample = {}
    empty: Sample = {}
    lowest: Sample = {}
    highest: Sample = {}
    silent: Sample = {}
    for binding in inputs:
        if binding.name in sizes:
            continue
        name, shape, data_type = binding.name, binding.info.shape or (1,), binding.info.data_type
        own = network.contract.input(name)
        has_ends = data_type.is_wide_integer and all(each.reason != "index" for each in own.limits)
        low, high = stated.get(name, own.range if has_ends else (-np.inf, np.inf))
        if (mask := mask_to_try(network, binding)) and not own.stated_range:
            row = np.where(np.arange(shape[-1]) < shape[-1] // 2, float(mask.hidden), mask.seen)
            left_padded[name] = as_stored(binding, np.broadcast_to(row, shape).reshape(binding.info.shape))
            empty[name] = _filled(binding, mask.hidden)
        elif np.isfinite([low, high]).all():
            is_whole = not (data_type.is_float or binding.info.is_scaled)
            lowest[name] = _filled(binding, np.ceil(low) if is_whole else low)
            highest[name] = _filled(binding, np.floor(high) if is_whole else high)
        if minds_silence and data_type.is_float and low < 0 < high and not mask:
            silent[name] = _filled(binding, 0)
    for first, second in ((left_padded, highest), (empty, lowest), (silent, {})):
        changes = [first | second, first, second] if first and second else [first | second]
        if changes[0] and (attempts := [usual | each for each in changes if guards.let_through(usual | each)]):
            yield attempts


def extremes(network: Network, usual: Sample) -> Iterator[Sample]:
    """With the floats that have a stated range all at its low end, at either end by chance, and all at the high one."""
    floats = (each for each in network.inputs if each.info.data_type.is_float)
    stated = {each: limits for each in floats if (limits := network.contract.input(each.name).stated_range)}
    rng = np.random.default_rng(0)
    for share in (0, 0.5, 1) if stated else ():
        yield usual | {
            each.name: encode(each.info, np.where(rng.random(each.info.shape) < share, high, low))
            for each, (low, high) in stated.items()
        }
