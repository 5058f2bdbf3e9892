"""The ranges that a file needs, to compute the source's integers and doubles in int32 and float32."""

from collections.abc import Mapping

from armnnc.builder.draft import Demand, Draft
from armnnc.contract.limits import follows_from_inputs, input_behind
from armnnc.network import Network, Value
from armnnc.network.contract import Contract, Length, Limits, Mask, Positions
from armnnc.network.graph import ancestors
from armnnc.network.integer_ranges import (
    EXACT_IN_FLOAT,
    INT32,
    ORDINARY,
    ORDINARY_FROM_FLOAT,
    ORDINARY_MAGNITUDE,
    IntegerRanges,
    input_ranges,
    is_cast_from_float,
)
from armnnc.network.intervals import Interval
from armnnc.passes.legalize.double_inputs import refuse_rounded_inputs
from armnnc.passes.legalize.integers import exact_forms
from armnnc.passes.legalize.overflow import inexact_layers, overflowing, refuse_overflow

_OF_A_MASK, _LONGEST = Interval(-255, 255), 2**20


def with_exact_ranges(draft: Draft) -> Contract:
    """Refuses the model if ordinary inputs lie beyond them. What is not an input's own becomes a demand."""
    network = draft.network.ending_at(draft.network.outputs)
    live = Draft(draft.target, network, is_double=draft.is_double)
    if any(layer.inputs[0].data_type.is_wide_integer for layer in network.layers):
        network.contract = _with_usual_ranges(live)
        refuse_overflow(live)
        network.contract = _with_ordinary_ranges(network)
    for demand in _floats_that_become_integers(network):
        if (name := input_behind(network, demand.value)) is None:
            draft.demands.append(demand)
        elif not Interval(*network.contract.input(name).range).is_within(
            Interval(demand.limits.low, demand.limits.high)
        ):
            network.contract = network.contract.with_limits(name, demand.limits)
    refuse_rounded_inputs(live)
    for name in network.record.double_inputs:
        if not network.contract.input(name).stated_range:
            limits = Limits(-EXACT_IN_FLOAT, EXACT_IN_FLOAT, "exact")
            network.contract = network.contract.with_limits(name, limits)
    return network.contract


def _with_usual_ranges(draft: Draft) -> Contract:
    """Masks, lengths and positions are small. The contract says so only where the file gains by it."""
    network, contract = draft.network, draft.network.contract
    longest = max([_LONGEST, *(binding.value.size for binding in network.inputs)])
    usual: dict[Value, Interval] = {}
    for name, _, value in network.inputs:
        own = contract.input(name)
        if value.data_type.is_wide_integer and not own.limits and isinstance(own.role, Mask | Length | Positions):
            usual[value] = _OF_A_MASK if isinstance(own.role, Mask) else Interval(-longest, longest)

    def cost(assumed: Mapping[Value, Interval]) -> tuple[int, int]:
        given = input_ranges(network) | dict(assumed)
        return len(inexact_layers(draft, given)), len(exact_forms(draft, given))

    least = cost(usual) if usual else None
    for name, _, value in network.inputs:
        if value in usual:
            others = {other: limits for other, limits in usual.items() if other is not value}
            if cost(others) == least:
                usual = others
            else:
                contract = contract.with_limits(name, Limits(*usual[value], "exact"))
    return contract


def _with_ordinary_ranges(network: Network) -> Contract:
    """For the inputs of int64 arithmetic that only extraordinary numbers take beyond int32, and those of an index."""
    contract = network.contract
    ranges = IntegerRanges(network, input_ranges(network))
    at_risk = ancestors(layer.outputs[0] for layer in overflowing(network, ranges, ranges.possible))
    free = []
    for name, _, value in network.inputs:
        if not value.data_type.is_wide_integer or contract.input(name).limits:
            continue
        if ranges.possible(value) != INT32:
            contract = contract.with_limits(name, Limits(*ranges.possible(value), "index"))
        elif value in at_risk:
            free.append((name, value))
    # Large negative numbers are seldom, so they count only where they cost nothing.
    either_sign = Interval(-ORDINARY_MAGNITUDE, ORDINARY_MAGNITUDE)
    wider = IntegerRanges(network, input_ranges(network) | {value: either_sign for _, value in free})
    is_safe = not any(overflowing(network, wider, wider.ordinary))
    for name, value in free:
        contract = contract.with_limits(name, Limits(*(either_sign if is_safe else ORDINARY[value.data_type]), "exact"))
    return contract


def _floats_that_become_integers(network: Network) -> list[Demand]:
    """They may be as large as keeps all that is computed from them within int32."""
    casts = [layer for layer in network.layers if is_cast_from_float(layer.outputs[0])]
    casts = [layer for layer in casts if follows_from_inputs(layer.inputs[0])]
    if not casts:
        return []
    given = input_ranges(network)

    def fits(most: float) -> bool:
        ranges = IntegerRanges(network, given, from_float=Interval(-most, most))
        return not any(overflowing(network, ranges, ranges.ordinary))

    largest = [ORDINARY_MAGNITUDE, *(2**exponent for exponent in range(30, 15, -1))]
    most = next(filter(fits, largest), ORDINARY_FROM_FLOAT.high)
    return [Demand(layer.inputs[0], Limits(-most, most, "exact", layer.origin.location)) for layer in casts]
