"""The graphs with which a decoder reads several tokens in one run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from armnnc.contract.decoders import caches_of
from armnnc.contract.lowering import lowered_like
from armnnc.contract.trials import Trials, agree, as_real, outputs_of, rounding_noise
from armnnc.errors import Blocker, UnsupportedModelError, UsageError
from armnnc.network import Binding
from armnnc.network.contract import Mask, OpenAxis
from armnnc.network.tensor import Array
from armnnc.options.conversion import Options
from armnnc.parsers.bound_tensors import BoundTensors
from armnnc.parsers.scope import Lowerable
from armnnc.samples.arrays import Sample
from armnnc.streams.stream import Memory, Stream

_ONE_SIZE = "To read one token in each run, give {!r} the one size 1."


def token_symbol(graph: Lowerable, options: Options) -> str:
    """The symbol with several sizes that may count a decoder's tokens: that of its first input of integers."""
    tensors = BoundTensors(graph, options)
    ports = {name: graph.port(key) for name, key in tensors.inputs.items()}
    integers = (name for name, port in ports.items() if port.data_type is not None and port.data_type.is_wide_integer)
    name = next(chain(integers, ports), "")
    shape = tensors.by_input(options.shapes).get(name) or (ports[name].shape if name else ())
    varying = [size for size in shape or () if len(options.sizes.get(str(size), ())) > 1]
    return str(varying[-1]) if varying and options.kv_cache else ""


def require_one_cache_size(decoder: Trials, symbols: Iterable[str]) -> None:
    caches = {each.name for each in caches_of(decoder.network)}
    for symbol in symbols:
        if not caches.isdisjoint(decoder.driver.chosen.axes_with(symbol)):
            raise UsageError(f"the caches have one shape in all graphs of a file, so give {symbol!r} one size")


def at_sizes(decoder: Trials, at: Mapping[str, int], symbol: str) -> Trials:
    """From the step of one token. The mask grows with the tokens, whatever the source calls its length."""
    driver, contract = decoder.driver, decoder.network.contract
    if not symbol or not contract.decoding:
        return lowered_like(decoder, at=at, with_protocol=True)
    tokens = at[symbol]
    grows = bool(driver.scope.conversion.cache_growth)
    masks = [name for name in contract.roles(Mask) if contract.input(name).is_supplied]
    shapes, axes = dict(decoder.options.shapes), dict(driver.opening.axes)
    for name in masks if grows else ():
        shapes[name] = (*driver.chosen.stated[name][:-1], decoder.shapes[name][-1] + tokens - 1)
        axes |= {name: (axes[name][0].but(constant=tokens),)} if name in axes else {}
    options, opening = replace(decoder.options, shapes=shapes), replace(driver.opening, axes=axes)
    trials = lowered_like(decoder, options=options, at=at, opening=opening, with_protocol=True)
    capacity = contract.decoding.capacity
    if tokens > capacity:
        raise UsageError(f"a run of {tokens} tokens needs a longer cache: the decoder has room for {capacity}")
    decoding = contract.decoding.but(tokens_per_run=tokens, tokens=symbol)
    own = trials.network.contract.but(decoding=decoding)
    for name in (name for name in masks if grows and name not in axes):
        own = own.with_input(name, axes=(OpenAxis(-1, symbol, 1, trials.shapes[name][-1] - tokens),))
    trials.network.contract = own
    return trials


def join_groups(step: Trials, groups: Sequence[Trials]) -> None:
    """Tells hosts where the outputs have their tokens, and whether a group may be padded."""
    shapes = {each.name: each.info.shape for each in Stream(step.network).outputs}
    for group in groups:
        contract = group.network.contract
        assert contract.decoding
        symbol, tokens = contract.decoding.tokens, contract.decoding.tokens_per_run
        axes: dict[str, OpenAxis] = {}
        for name, _, value in Stream(group.network).outputs:
            longer = [axis for axis in range(-value.rank, 0) if value.shape[axis] != shapes[name][axis]]
            if len(longer) > 1 or any(value.shape[axis] != shapes[name][axis] * tokens for axis in longer):
                reason = "its rows are not one for each token, so the results of several runs cannot be joined"
                raise UnsupportedModelError(
                    [Blocker(f"output {name!r}", reason)],
                    f"Choose the outputs with --cut-output. {_ONE_SIZE.format(symbol)}",
                )
            if longer:
                axes[name] = OpenAxis(longer[0], symbol, shapes[name][longer[0]])
        if not group.on_a_sample(group.network, lambda draw: _is_causal(group, axes, draw)):  # noqa: B023 (not kept)
            reason = "the decoder lets a token see the later ones of its run, as exports for one token at a time do"
            raise UnsupportedModelError([Blocker(f"dimension {symbol!r}", reason)], _ONE_SIZE.format(symbol))
        is_stored = all(each.axis is not None for each in Stream(group.network).carried)
        group.network.contract = contract.but(
            decoding=contract.decoding.but(pads=is_stored and len(axes) == len(shapes))
        )
        for each in (step, group):
            known = each.network.contract.trimmed
            trimmed = {
                name: (axis, *(other for other in known.get(name, ()) if other != axis)) for name, axis in axes.items()
            }
            each.network.contract = each.network.contract.but(trimmed=known | trimmed)


def keep_last_only(step: Trials, groups: Sequence[Trials]) -> None:
    """The groups lose the outputs that users get, and with them the layers that only those need."""
    for each in (step, *groups):
        network, contract = each.network, each.network.contract
        assert contract.decoding
        shown = {binding.name for binding in Stream(network).outputs}
        trimmed = {name: axes for name, axes in contract.trimmed.items() if name not in shown}
        if each is step:
            for name in shown & contract.trimmed.keys():
                if axes := tuple(axis for axis in contract.trimmed[name] if axis.symbol != contract.decoding.tokens):
                    trimmed[name] = axes
        else:
            network.outputs = [binding for binding in network.outputs if binding.name not in shown]
        network.contract = contract.but(trimmed=trimmed, decoding=contract.decoding.but(last_only=True))


def _is_causal(group: Trials, axes: Mapping[str, OpenAxis], draw: Callable[[int], Sample]) -> bool:
    """Whether the results for the first token stay as they are when the later tokens change."""
    network = group.network.ending_at(group.network.outputs)
    stream, contract = Stream(network), network.contract
    assert contract.decoding
    usual = draw(0) | stream.supplied_at(0) | Memory(stream.carried).tensors
    changed = dict(usual)
    for name, _, _ in stream.inputs:
        for each in (each for each in contract.input(name).axes if each.symbol == contract.decoding.tokens):
            first, later = usual[name].take([0], each.axis), np.delete(draw(1)[name], 0, each.axis)
            changed[name] = np.concatenate([first, later], each.axis)

    def first_rows(binding: Binding, outputs: Sample) -> Array:
        return as_real(binding, outputs[binding.name].take([0], axes[binding.name].axis))

    before, after, noise = outputs_of(network, usual), outputs_of(network, changed), rounding_noise(network)
    return all(
        agree(first_rows(each, after), first_rows(each, before), noise) for each in stream.outputs if each.name in axes
    )
