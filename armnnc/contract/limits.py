"""Puts what the user has stated, and what the lowerings demand, into the contract."""

from collections import defaultdict
from collections.abc import Mapping

from armnnc.builder import Builder
from armnnc.builder.draft import Demand, Draft
from armnnc.builder.emitter import F32, I32
from armnnc.builder.integers import LARGEST_FLOAT
from armnnc.contract.uses import applies_weights, inputs_behind
from armnnc.network import (
    ArgMinMaxDescriptor,
    CastDescriptor,
    Layer,
    Network,
    ReshapeDescriptor,
    TileDescriptor,
    Trait,
    TransposeDescriptor,
    Value,
)
from armnnc.network.contract import Contract, Limits, Mask, Noise
from armnnc.network.graph import Origin, ancestors
from armnnc.network.integer_ranges import IntegerRanges, input_ranges
from armnnc.network.intervals import Interval
from armnnc.options.verification import Range
from armnnc.samples.generated import stated_ranges

_KEEPS_EVERY_ELEMENT = (ReshapeDescriptor, TransposeDescriptor, TileDescriptor, CastDescriptor)
# These hold whatever their numbers come from, and even if their node leaves no layer.
_OF_SHAPES = ("room", "fit", "equal", "rounds")
# Far above the ids of tensors and of state.
_FIRST_GUARD_ID = 2**30 + 2**29


def with_stated(network: Network, ranges: Mapping[str, Range]) -> Contract:
    """A range without a name is not meant for masks, noise or what the host supplies."""
    contract = network.contract
    named = stated_ranges(network, {name: limits for name, limits in ranges.items() if name})
    for name, (low, high) in stated_ranges(network, ranges).items():
        own = contract.input(name)
        if name in named or not (own.is_supplied or isinstance(own.role, Mask | Noise)):
            contract = contract.with_limits(name, Limits(low, high, "stated"))
    return contract


def input_behind(network: Network, value: Value) -> str | None:
    """The input whose elements the value holds, all of them."""
    while isinstance(value.made_by, _KEEPS_EVERY_ELEMENT):
        value = value.operands[0]
    return next((name for name, _, given in network.inputs if given is value and not given.info.is_scaled), None)


def _live_demands(draft: Draft) -> list[Demand]:
    """An index counts only if its result is read."""
    if not draft.demands:
        return []
    live = ancestors(binding.value for binding in draft.network.outputs)
    read = {value.producer.origin.location for value in live if value.producer}
    return [each for each in draft.demands if each.limits.reason in _OF_SHAPES or each.limits.place in read]


def with_tables(draft: Draft) -> Contract:
    """Of several tables that an input indexes or slices, the shortest counts."""
    contract, tightest = draft.network.contract, dict[tuple[str, str], Limits]()
    for value, limits in _live_demands(draft):
        if limits.reason in ("table", "fit") and (name := input_behind(draft.network, value)) is not None:
            other = tightest.get((name, limits.reason), limits)
            shortest = min(other, limits, key=lambda each: each.high)
            tightest[name, limits.reason] = shortest.but(low=max(other.low, limits.low))
    for (name, _), limits in tightest.items():
        contract = contract.with_limits(name, limits)
    return contract


def follows_from_inputs(value: Value) -> bool:
    """By arithmetic alone. What weights or a choice have made is the model's own doing, and no fault of an input."""

    def passes(layer: Layer) -> bool:
        # An offset that a Maximum keeps from one end of its table can still leave by the other.
        compares = Trait.COMPARES in layer.traits and not layer.outputs[0].data_type.is_wide_integer
        chooses = compares or isinstance(layer.descriptor, ArgMinMaxDescriptor)
        return not (chooses or applies_weights(layer))

    return bool(inputs_behind(value, passes))


def add_guards(draft: Draft) -> None:
    """Each demand that no limit of an input settles becomes an output, for hosts to check."""
    network, b = draft.network, Builder(draft)
    by_limits: dict[Limits, dict[Value, None]] = defaultdict(dict)
    open_demands = [
        each
        for each in _live_demands(draft)
        if each.limits.reason in _OF_SHAPES
        or (input_behind(network, each.value) is None and follows_from_inputs(each.value))
    ]
    # With no table assumed to bound an index, since that is what is in question.
    ranges = IntegerRanges(network, input_ranges(network), everywhere=True, indexed=False) if open_demands else None
    for value, limits in open_demands:
        if ranges and not ranges.possible(value).is_within(Interval(limits.low, limits.high)):
            by_limits[limits][value] = None
    guards = {}
    for number, (limits, values) in enumerate(by_limits.items()):
        if not draft.target.binds_integers_anywhere:
            draft.note("warning", f"no host can check what {limits.place} needs in a file for {draft.target.release}")
            continue
        name = f"#guard {number}"
        with b.lowering(Origin(limits.place, name)):
            parts = [b.reshape(_as_integers(b, value), [-1]) for value in values]
            network.add_output(name, b.concat(parts, 0), _FIRST_GUARD_ID + number)
        guards[name] = limits
    network.contract = network.contract.but(guards=guards)
    draft.demands = []


def _as_integers(b: Builder, value: Value) -> Value:
    if value.data_type.is_float:
        value = b.clamp(b.cast(value, F32), -LARGEST_FLOAT, LARGEST_FLOAT)
    return b.cast(value, I32)
