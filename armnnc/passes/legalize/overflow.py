"""Refuses int64 and double arithmetic that ordinary inputs take beyond what int32 and float32 hold exactly."""

import shlex
from collections.abc import Iterator, Mapping
from math import inf

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.errors import Blocker, UnsupportedModelError
from armnnc.network import BinaryOperation, Binding, DataType, Layer, Network, Trait, UnaryOperation, Value
from armnnc.network.graph import ancestors
from armnnc.network.integer_ranges import EXACT_IN_FLOAT, INT32, IntegerRanges, input_ranges
from armnnc.network.intervals import Interval, Lookup, as_remainder


def _may_cancel(layer: Layer, ranges: IntegerRanges) -> bool:
    """Whether large operands can give a small result, which their rounding would swamp."""
    operation = layer.descriptor.choice
    if operation is BinaryOperation.Add or Trait.REDUCES in layer.traits:
        return min(ranges.ordinary(value).low for value in layer.inputs) < -EXACT_IN_FLOAT
    is_move = isinstance(layer.descriptor, nn.ReshapeDescriptor | nn.TransposeDescriptor | nn.SliceDescriptor)
    return not (is_move or operation is BinaryOperation.Mul)


def rounded_results(network: Network, ranges: IntegerRanges) -> set[Value]:
    """The int64 values beyond int32 that only ever become floats, and can be computed as such."""
    found: set[Value] = set()
    needed_exactly = {binding.value for binding in network.outputs}
    for layer in reversed(network.layers):
        output = layer.outputs[0]
        is_wide = output.data_type is DataType.Signed64 and ranges.overflows(output)
        if is_wide and output not in needed_exactly and not _may_cancel(layer, ranges):
            found.add(output)
        elif not (isinstance(layer.descriptor, nn.CastDescriptor) and output.data_type.is_float):
            needed_exactly.update(layer.inputs)
    return found


def overflowing(network: Network, ranges: IntegerRanges, range_of: Lookup) -> Iterator[Layer]:
    """An int32 of the source wraps round, and so does the file's; but no source defines a power that does."""
    harmless = rounded_results(network, ranges)
    harmless.update(layer.inputs[1] for layer in network.layers if as_remainder(layer.outputs[0]))
    for layer in network.layers:
        output = layer.outputs[0]
        is_wider = output.data_type is DataType.Signed64 or layer.descriptor.choice is BinaryOperation.Power
        # A constant beyond int32 is reported, or saturated in a comparison, when it is narrowed.
        computes = Trait.COMPARES not in layer.traits and not all(value.is_constant for value in layer.inputs)
        is_integer = output.data_type.is_wide_integer
        if is_wider and is_integer and computes and output not in harmless and not range_of(output).is_within(INT32):
            yield layer


def _shows_rounding(layer: Layer) -> bool:
    descriptor = layer.descriptor
    operation = layer.descriptor.choice
    if isinstance(descriptor, nn.CastDescriptor):
        return not layer.output.data_type.is_float
    if operation is BinaryOperation.Add:
        return any(value.is_constant and value.data.min() < 0 for value in layer.inputs)
    subtracts = operation is BinaryOperation.Sub or operation is BinaryOperation.SqDiff
    decides = isinstance(descriptor, nn.FloorDescriptor | nn.ComparisonDescriptor | nn.ArgMinMaxDescriptor)
    return subtracts or decides or operation is UnaryOperation.Sin


def _inexact_doubles(draft: Draft, ranges: IntegerRanges) -> Iterator[tuple[Layer, str]]:
    """Follows the doubles that are made of integers, and of those the ones that float32 has to round."""
    whole: set[Value] = set()
    rounded: set[Value] = set()
    for layer in draft.network.layers:
        output = layer.outputs[0]
        if rounded.intersection(layer.inputs) and _shows_rounding(layer):
            yield layer, "on inputs as large as ids and timestamps, it needs more digits than float32 has"
            continue
        if not output.data_type.is_float or draft.is_double.get(output) is False:
            continue
        is_cast = isinstance(layer.descriptor, nn.CastDescriptor) and layer.inputs[0].data_type.is_wide_integer
        if (is_cast and draft.is_double.get(output)) or whole.intersection(layer.inputs):
            whole.add(output)
            if rounded.intersection(layer.inputs) or EXACT_IN_FLOAT < ranges.ordinary(output).magnitude < inf:
                rounded.add(output)


def inexact_layers(draft: Draft, given: Mapping[Value, Interval]) -> dict[Layer, str]:
    has_doubles = any(draft.is_double.values())
    ranges = IntegerRanges(draft.network, given, everywhere=has_doubles)
    reason = "on inputs as large as ids and timestamps, its result leaves int32, Arm NN's widest integer"
    found = dict.fromkeys(overflowing(draft.network, ranges, ranges.ordinary), reason)
    return found | dict(_inexact_doubles(draft, ranges) if has_doubles else ())


def _advice(draft: Draft, given: Mapping[Value, Interval], causes: list[Binding]) -> str:
    """The largest power of two that is safe for all the inputs to blame."""
    for exponent in range(30, -1, -1):
        limits = Interval(0, 2**exponent)
        narrowed = {
            binding.value: given[binding.value].clipped(limits) if binding.value in given else limits
            for binding in causes
        }
        if not inexact_layers(draft, {**given, **narrowed}):
            changed = (binding for binding in causes if narrowed[binding.value] != given.get(binding.value))
            flags = (
                shlex.quote("{}={:.0f},{:.0f}".format(binding.name, *narrowed[binding.value])) for binding in changed
            )
            return "If the inputs stay within these ranges, add: " + " ".join(f"--range {flag}" for flag in flags)
    return ""


def refuse_overflow(draft: Draft) -> None:
    network = draft.network
    given = input_ranges(network)
    if found := inexact_layers(draft, given):
        behind = ancestors(layer.outputs[0] for layer in found)
        causes = [
            binding for binding in network.inputs if binding.value in behind and binding.value.data_type.is_wide_integer
        ]
        firsts = (layer for layer in found if not any(value.producer in found for value in layer.inputs))
        blockers = dict.fromkeys(Blocker(layer.origin.location, found[layer]) for layer in firsts)
        raise UnsupportedModelError(list(blockers), _advice(draft, given, causes))
