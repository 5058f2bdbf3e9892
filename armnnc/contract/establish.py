"""From a source graph to the drafts of a file's graphs, each with its contract."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from armnnc.builder.draft import Draft
from armnnc.contract import decoders, groups, integers, limits, sizes
from armnnc.contract.inference import with_inferred_sizes
from armnnc.contract.lowering import lowered, lowered_like
from armnnc.contract.merged import Merged, merged_decoder
from armnnc.contract.trials import Trials
from armnnc.errors import UsageError
from armnnc.limits import MAX_GRAPHS
from armnnc.options.conversion import Options
from armnnc.parsers.opening import Opening
from armnnc.parsers.scope import Lowerable
from armnnc.passes.marks import prune


class Graphs(NamedTuple):
    """Any host gets the first. A Session and the header choose among those at the places `hosted`."""

    drafts: list[Draft]
    hosted: list[int]


def establish(graph: Lowerable, options: Options) -> Graphs:
    # Exports often name a mask's length for the step of one token, so a decoder starts with that.
    symbol = groups.token_symbol(graph, options)
    at = {symbol: 1} if symbol else {}
    merged = merged_decoder(graph, options, at)
    options = merged.step_options if merged else options
    varying = {name: each for name, each in options.sizes.items() if len(each) > 1}
    opening = Opening(drops_unused=bool(merged))
    first = with_inferred_sizes(graph, options, at, lambda each: lowered(graph, each, at, opening))
    if decoders.caches_of(first.network):
        plain, hosted = _decoder_graphs(decoders.as_a_decoder(first), varying, symbol, merged)
    else:
        sized = _choices(varying)
        static = [first if at.items() <= first.driver.dims.items() else lowered_like(first, at=at) for at in sized]
        plain, hosted = static[-1], [_hosted(each, list(varying)) for each in static]
    decoding = hosted[-1].network.contract.decoding
    if options.last_logits and not (decoding and decoding.last_only):
        raise UsageError("--last-logits is for a decoder that reads groups: add --kv-cache, and sizes such as 1,32")
    distinct = list(dict.fromkeys([plain, *hosted]))
    return Graphs(list(map(_finished, distinct)), list(map(distinct.index, hosted)))


def _choices(varying: Mapping[str, Sequence[int]]) -> Iterator[dict[str, int]]:
    """A size for each symbol, the cheapest first."""
    if (count := prod(map(len, varying.values()))) > MAX_GRAPHS:
        raise UsageError(f"these sizes make {count} graphs, and a file holds {MAX_GRAPHS} at most")
    if min((each[0] for each in varying.values()), default=1) < 1:
        raise UsageError("a dimension with several sizes cannot be 0")
    return (dict(zip(varying, chosen)) for chosen in sorted(product(*varying.values()), key=prod))


def _hosted(static: Trials, symbols: Sequence[str], exact: Sequence[str] = ()) -> Trials:
    sizes.with_axes(static, [*symbols, *exact])
    return sizes.for_any_length(static, symbols)


def _decoder_graphs(
    decoder: Trials, varying: Mapping[str, Sequence[int]], symbol: str, merged: Merged | None
) -> tuple[Trials, list[Trials]]:
    """For each choice of the other sizes: the primer, the step of one token, and the groups."""
    groups.require_one_cache_size(decoder, varying)
    symbol = symbol if decoder.network.contract.decoding else ""
    others = {name: each for name, each in varying.items() if name != symbol}
    counts = [{symbol: tokens} for tokens in sorted({1, *varying[symbol]})] if symbol else [{}]
    hosted = []
    for at in _choices(others):
        if merged and merged.primed:
            hosted.append(_hosted(merged.primer(decoder.driver.source, at), list(others)))
        static = [groups.at_sizes(decoder, at | each, symbol) if varying else decoder for each in counts]
        step, *grouped = (_hosted(each, list(others), [symbol] * bool(symbol)) for each in static)
        groups.join_groups(step, grouped)
        if grouped and decoder.options.last_logits:
            groups.keep_last_only(step, grouped)
        for each in dict.fromkeys([static[0], step, *grouped]) if merged else ():
            merged.mark_step(each)  # type: ignore[union-attr]
        hosted += [step, *grouped]
    return static[0], hosted


def _finished(trials: Trials) -> Draft:
    """Each step reads what those before it have put into the contract."""
    draft, network = trials.draft, trials.network
    network.contract = limits.with_stated(network, trials.options.verification.ranges)
    network.contract = integers.with_exact_ranges(draft)
    limits.add_guards(draft)
    sizes.drop_unread_lengths(network)
    return prune(draft)
