"""Makes the graph for one size take any shorter input too.

If a trial shows that padding cannot reach the real part of any output, a host only pads. Otherwise the lengths are
opened, and the graph keeps the padding out itself.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armnnc.builder.draft import Draft
from armnnc.contract.lowering import lowered_like
from armnnc.contract.trials import Trials, agree, as_real, outputs_of, rounding_noise
from armnnc.errors import UnsupportedModelError, UsageError
from armnnc.network import Network
from armnnc.network.contract import Contract, Length, Lengths, Mask, OpenAxis
from armnnc.network.graph import ancestors
from armnnc.passes.simplify.dynamic_quantization import DropDynamicQuantization, has_dynamic_quantization
from armnnc.samples.arrays import Sample, as_stored
from armnnc.samples.lengths import cut, padded, shape_at

Axes = dict[str, tuple[OpenAxis, ...]]
# Floats in the padding are so many times larger than real ones, to show even through a maximum.
_LOUDER = 8
# Of an output. What the padding holds must make no difference at all.
_SAME = 1e-6


def with_axes(trials: Trials, symbols: Sequence[str]) -> None:
    """The contract says which inputs have these symbols, and that they must fill their room."""
    contract = trials.network.contract
    for symbol in symbols:
        if not (axes := trials.driver.chosen.axes_with(symbol)):
            raise UsageError(
                f"the dimension {symbol!r} has several sizes, but --shape or --set leaves no input with it"
            )
        for name in axes.keys() & contract.inputs.keys():
            contract = contract.with_input(name, axes=(*contract.input(name).axes, *axes[name]))
        room = trials.driver.dims[symbol]
        contract = contract.but(lengths=contract.lengths | {symbol: Lengths(room, room)})
    trials.network.contract = contract


def for_any_length(static: Trials, symbols: Sequence[str]) -> Trials:
    """The graph that hosts run in place of this one, which may be itself."""
    waiting = [symbol for symbol in symbols if static.driver.dims[symbol] > 1]
    # A choice, such as a class, can hide from a trial that the padding has reached its operands.
    shows_all = all(each.info.data_type.is_float or each.info.is_scaled for each in static.network.outputs)
    waiting = [symbol for symbol in waiting if not (shows_all and _takes_padding(static, symbol))]
    try:
        return _opened(static, waiting) if waiting else static
    except UnsupportedModelError as error:
        for symbol in (each for each in waiting if shows_all or not _takes_padding(static, each)):
            static.draft.note("warning", f"{symbol!r} must be one of its sizes, and no other: {error.blockers[0]}")
        return static


def _opened(static: Trials, symbols: Sequence[str]) -> Trials:
    driver, known = static.driver, static.network.contract
    axes = {name: tuple(each) for name, each in driver.opening.axes.items()}
    for symbol in symbols:
        axes |= {name: (*axes.get(name, ()), *each) for name, each in driver.chosen.axes_with(symbol).items()}
    lengths = {**driver.opening.lengths, **{symbol: range(1, driver.dims[symbol] + 1) for symbol in symbols}}
    integers = (name for name, _, value in static.network.inputs if value.data_type.is_wide_integer)
    zeroed = [name for name in integers if name not in known.roles(Mask) and not known.input(name).is_supplied]
    opening = replace(driver.opening, lengths=lengths, axes=axes, zeroed=zeroed)
    trials = lowered_like(static, opening=opening, with_protocol=True)
    contract = trials.network.contract
    for name in known.inputs.keys() & contract.inputs.keys():
        contract = contract.with_input(name, axes=known.input(name).axes or contract.input(name).axes)
    contract = contract.but(lengths=known.lengths | contract.lengths, is_primer=known.is_primer)
    trials.network.contract = _with_trimmed(contract, known.trimmed)
    return trials


def _with_trimmed(contract: Contract, axes: Mapping[str, Sequence[OpenAxis]]) -> Contract:
    more = {name: (*contract.trimmed.get(name, ()), *each) for name, each in axes.items() if each}
    return contract.but(trimmed=contract.trimmed | more)


def _takes_padding(static: Trials, symbol: str) -> bool:
    """If so, it is in the contract now."""
    # A guard on an offset or a length would take the padding for real.
    if any(each.limits.reason in ("fit", "equal") for each in static.draft.demands):
        return False
    network = static.network.ending_at(static.network.outputs)
    room, axes = static.driver.dims[symbol], static.driver.chosen.axes_with(symbol)
    # One is odd and one even, since a stride may treat them differently.
    tried = [length for length in (room - 1, room - 2 * -(-room // 4)) if length > 0]
    naturals = {}
    for length in tried:
        shapes = {name: shape_at(static.shapes[name], each, {symbol: length}) for name, each in axes.items()}
        if (natural := static.lowered_at(shapes)) is None:
            return False
        naturals[length] = natural
    trimmed = _output_axes(network, naturals[room - 1], symbol, room)
    if trimmed is None:
        return False
    lengths = network.contract.rooms

    def holds(draw: Callable[[int], Sample]) -> bool:
        exact = _without_run_time_scales(static.draft)
        return all(_is_unmoved(exact, each, trimmed, lengths | {symbol: at}, draw(at)) for at, each in naturals.items())

    if not static.on_a_sample(network, holds):
        return False
    least = max([1, *(-((each.constant - 1) // each.factor) for axes in trimmed.values() for each in axes)])
    contract = _with_trimmed(static.network.contract, trimmed)
    static.network.contract = contract.but(lengths=contract.lengths | {symbol: Lengths(least, room)})
    return True


def _without_run_time_scales(draft: Draft) -> Network:
    """Padding moves the scale that a source finds at run time, but the file computes such layers in float."""
    if has_dynamic_quantization(draft):
        draft = DropDynamicQuantization(draft).run()
    return draft.network.ending_at(draft.network.outputs)


def _output_axes(network: Network, shorter: Network, symbol: str, room: int) -> Axes | None:
    """From the shapes at the full length, and at one less. Another length will tell whether they are right."""
    shapes = {each.name: each.info.shape for each in shorter.outputs}
    found = {}
    for name, _, value in network.outputs:
        if name in network.contract.fed_back and name not in shapes:
            continue
        if len(shapes.get(name, ())) != value.rank:
            return None
        steps = enumerate(np.subtract(value.shape, shapes[name]).tolist(), -value.rank)
        found[name] = tuple(
            OpenAxis(axis, symbol, step, value.shape[axis] - step * room) for axis, step in steps if step
        )
    return found if all(each.factor > 0 for axes in found.values() for each in axes) else None


def _is_unmoved(network: Network, natural: Network, trimmed: Axes, lengths: Mapping[str, int], drawn: Sample) -> bool:
    """Whether the outputs' real parts are those of the `natural` graph, with zeros in the padding and with noise."""
    contract = network.contract
    told = contract.length_inputs
    short, quiet, loud = {}, {}, {}
    for binding in network.inputs:
        name, stated = binding.name, contract.input(binding.name)
        is_count = isinstance(stated.role, Length) and not stated.is_supplied
        whole = as_stored(binding, np.full(binding.info.shape, min(lengths.values()))) if is_count else drawn[name]
        whole = np.full_like(whole, lengths[told[name]]) if name in told else whole
        short[name] = cut(whole, stated.axes, lengths)
        quiet[name] = padded(binding, stated.role, short[name])
        noise = whole * _LOUDER if binding.info.data_type.is_float else whole
        loud[name] = (quiet[name] if isinstance(stated.role, Mask) else noise).copy()
        loud[name][tuple(map(slice, short[name].shape))] = short[name]
    if any(short[name].shape != value.shape for name, _, value in natural.inputs if name in short):
        return False
    want, with_zeros, with_noise = outputs_of(natural, short), outputs_of(network, quiet), outputs_of(network, loud)
    for binding in (each for each in network.outputs if each.name in trimmed):
        first, second = (
            as_real(binding, cut(each[binding.name], trimmed[binding.name], lengths))
            for each in (with_zeros, with_noise)
        )
        expected = as_real(binding, want[binding.name])
        if not (agree(second, first, _SAME) and agree(first, expected, rounding_noise(natural))):
            return False
    return True


def drop_unread_lengths(network: Network) -> None:
    """Where nothing mixes the positions along an open axis, the graph need not be told its length."""
    contract = network.contract
    read = ancestors(binding.value for binding in network.outputs)
    unread = {name for name, _, value in network.inputs if name in contract.length_inputs and value not in read}
    network.inputs = [each for each in network.inputs if each.name not in unread]
    network.contract = contract.but(inputs={name: each for name, each in contract.inputs.items() if name not in unread})
