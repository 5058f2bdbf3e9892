"""Finds how a host must feed a decoder so that it sees its filled positions, and no others.

Each way of feeding it is tried over a stream. Noise in the unfilled positions must change nothing, an earlier token
must change something, and a step must give what the source gives from a cache that holds nothing else.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.contract import roles
from armnnc.contract.lowering import lowered_like
from armnnc.contract.trials import Trials, agree, as_real, outputs_of, rounding_noise
from armnnc.contract.uses import inputs_behind
from armnnc.errors import Blocker, UnsupportedModelError
from armnnc.network import Binding, Layer, Network, Trait
from armnnc.network.contract import Cache, Contract, Data, Decoding, Layout, Length, Mask, OpenAxis, Positions
from armnnc.network.names import NEW_ROWS
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array
from armnnc.network.work import multiply_accumulates
from armnnc.samples.arrays import Sample, as_stored
from armnnc.streams.stream import Memory, Stream

Draw = Callable[[int], Sample]
_FILLED = "cache"
# A small decoder is tried until its cache is full, and a large one for so many runs.
_FEWEST_RUNS, _WORK, _WORK_OF_A_LAYER = 3, 10**9, 10**5


class _Protocol(NamedTuple):
    masks: Sequence[Binding]
    positions: Sequence[Binding]
    layout: Layout
    tokens: int


def caches_of(network: Network) -> list[Binding]:
    """Those that a host carries."""
    return [each.input for each in Stream(network).carried if each.input.name in network.contract.roles(Cache)]


def as_a_decoder(shifting: Trials) -> Trials:
    """The cheapest graph that is right, given the one whose growing caches drop their oldest rows.

    What no trial settles is left to the user. A cache that would grow in the source must be settled.
    """
    decoder = _Decoder(shifting)
    if decoder.grows_freely:
        found = _storing(shifting) or _with_open_caches(shifting, decoder) or decoder.settled()
    else:
        found = decoder.settled()
        stored = found and decoder.growth and _storing(shifting)
        found = stored if found and stored and _Decoder(stored).streams_like(found) else found
    if found:
        return found
    if decoder.grows_freely or decoder.is_unnatural:
        raise decoder.refusal()
    if decoder.masks:
        text = f"no way to supply input {decoder.masks[0].name!r} passed its trial, so a Session leaves it to you"
        shifting.draft.note("note", text)
    return shifting


def _storing(shifting: Trials) -> Trials | None:
    """The host stores the new rows, and the model's own mask hides the unfilled ones."""
    if not _Decoder(shifting).masks:
        return None
    return _Decoder(lowered_like(shifting, opening=replace(shifting.driver.opening, new_rows=True))).settled()


def _with_open_caches(shifting: Trials, decoder: "_Decoder") -> Trials | None:
    """The host says how many rows are filled. That is what the source means, so it needs no trial."""
    rooms = {shifting.shapes[name][axis] for name, (axis, _) in decoder.growth.items()}
    (tokens,), room = decoder.tokens(), max(rooms)
    if len(rooms) > 1:
        return None
    axes = {name: (OpenAxis(axis - len(shifting.shapes[name]), _FILLED),) for name, (axis, _) in decoder.growth.items()}
    axes |= {mask.name: (OpenAxis(-1, _FILLED, constant=tokens),) for mask in decoder.masks}
    lengths = {_FILLED: range(room + 1)}
    opening = replace(shifting.driver.opening, lengths=lengths, axes=axes, filled=_FILLED, new_rows=True)
    try:
        trials = lowered_like(shifting, opening=opening)
    except UnsupportedModelError as error:
        decoder.obstacles = error.blockers
        return None
    if trials.driver.opening.lengths != lengths:
        return None
    positions, _ = decoder.positions(tokens)
    contract = _with_supplied(trials.network.contract, _Protocol(decoder.masks, positions, "front", tokens))
    # Without positions of its own, a model would count a full cache's rows for each later token.
    trials.network.contract = contract.but(decoding=Decoding(tokens, room + tokens, bool(positions), filled=_FILLED))
    return trials


def _with_supplied(contract: Contract, protocol: _Protocol) -> Contract:
    for name, _, _ in protocol.masks:
        mask = contract.input(name).role.but(layout=protocol.layout)
        contract = contract.with_input(name, role=mask, is_supplied=True)
    for name, _, _ in protocol.positions:
        contract = contract.with_input(name, role=Positions(), is_supplied=True)
    return contract


class _Decoder:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._network = network = trials.network.ending_at(trials.network.outputs)
        self._caches = caches_of(network)
        self._stated = roles.stated_names(network, trials.options.roles)
        self._noise = rounding_noise(network)
        self._others = [each for each in network.inputs if not network.contract.input(each.name).is_supplied]
        # For each cache that grows in the source: on which axis, and by how many rows.
        self.growth = trials.driver.scope.conversion.cache_growth
        self.masks = self._masks_of_caches()
        # Then the source means a cache, and a mask, that hold only the filled positions.
        self.grows_freely = any(trials.is_open(name, axis) for name, (axis, _) in self.growth.items())
        self.is_unnatural = False
        self.obstacles: Sequence[Blocker] = ()

    def _masks_of_caches(self) -> list[Binding]:
        """Not that of an encoder's keys; nor an input with a row for each head, which is a bias of its own."""
        masks = self._network.contract.roles(Mask)
        caches = {each.value for each in self._caches}
        sizes = {size for each in self._caches for size in each.info.shape}

        def meets_a_cache(mask: Binding) -> bool:
            softmax = roles.first_softmax(self._network, mask.value)
            return bool(softmax and caches & inputs_behind(softmax.inputs[0], _keeps_keys))

        batches = {1, *(each.info.shape[0] for each in self._others if each.name not in masks and each.info.shape)}
        found = [each for each in self._others if each.name in masks and np.prod(each.info.shape[:-2]) in batches]
        as_long = [each for each in found if {each.info.shape[-1], each.info.shape[-1] - self.tokens()[0]} & sizes]
        return list(filter(meets_a_cache, found)) or as_long

    def tokens(self) -> list[int]:
        """How many a run may read."""
        if self.growth:
            return [max(rows for _, rows in self.growth.values())]
        masks = self._network.contract.roles(Mask)
        shapes = [each.info.shape or (1,) for each in self._others if each.name not in masks]
        return list(dict.fromkeys(size for shape in shapes for size in (shape[:2][-1], shape[0]))) or [1]

    def positions(self, tokens: int) -> tuple[list[Binding], list[Binding]]:
        """Those that are said or named to be, and those that would have to prove it."""
        named, possible = [], []
        for each in self._others:
            role, shape = self._network.contract.input(each.name).role, each.info.shape or (1,)
            if each.name in self._stated:
                named += [each] * isinstance(role, Positions)
            elif (
                each.info.data_type.is_wide_integer
                and shape[-1] in (1, tokens)
                and isinstance(role, Data | Length | Positions)
            ):
                if roles.is_named_as_positions(each.name) and shape[-1] == tokens:
                    named.append(each)
                elif roles.comparisons_with_places(self._network, each.value):
                    possible.append(each)
        return named, possible

    def _protocols(self) -> Iterator[_Protocol]:
        layouts: Sequence[Layout] = ("front", "end") if self.masks else ("front",)
        if self.growth:
            layouts = ("apart",) if self._trials.driver.opening.new_rows else ("end",)
        for tokens, layout in product(self.tokens(), layouts):
            named, possible = self.positions(tokens)
            if self.masks or named:
                yield _Protocol(self.masks, named, layout, tokens)
            if possible:
                yield _Protocol(self.masks, [*named, *possible], layout, tokens)

    def settled(self) -> Trials | None:
        """With a way to feed it in its contract."""
        if (contract := self._trials.on_a_sample(self._network, self._protocol)) is None:
            return None
        self._trials.network.contract = contract
        return self._trials

    def _protocol(self, draw: Draw) -> Contract | None:
        for each in self._protocols():
            if (contract := self._contract(each, draw)) and self._holds(contract, each, draw):
                if self._is_natural(contract, each, draw):
                    return contract
                self.is_unnatural = True
        return None

    def _contract(self, protocol: _Protocol, draw: Draw) -> Contract | None:
        contract = _with_supplied(self._network.contract, protocol).but(
            decoding=Decoding(protocol.tokens, protocol.tokens)
        )
        capacity = min((each.info.shape[-1] for each in protocol.masks), default=0) or self._slots(
            contract, protocol, draw
        )
        if capacity < protocol.tokens:
            return None
        return contract.but(decoding=Decoding(protocol.tokens, capacity, slides=protocol.layout != "front"))

    def _slots(self, contract: Contract, protocol: _Protocol, draw: Draw) -> int:
        """Without a mask: the length of the axis at whose front the first run writes."""
        _, caches = next(self._stream(contract, draw))
        sizes = []
        for cache in self._caches:
            is_written = as_real(cache, caches[cache.name]) != 0
            for axis, size in enumerate(is_written.shape):
                rows = np.flatnonzero(np.moveaxis(is_written, axis, 0).reshape(size, -1).any(1))
                sizes += [size] * (size > protocol.tokens and rows.tolist() == list(range(protocol.tokens)))
        return min(sizes, default=0)

    def _stream(
        self, contract: Contract, draw: Draw, initial: Sample | None = None
    ) -> Iterator[tuple[list[Array], Sample]]:
        """For each run: the real outputs that the user gets, and the caches after it."""
        stream = Stream(self._network.with_contract(contract))
        memory = Memory(stream.carried, initial)
        assert stream.decoding
        tables = [
            contract.input(each.name).range[1] + 1 for each in stream.supplied if each.name in contract.roles(Positions)
        ]
        for run in range(int(min([stream.decoding.capacity, *tables])) // stream.tokens_per_run):
            inputs = draw(run) | stream.supplied_at(run * stream.tokens_per_run) | memory.tensors
            outputs = outputs_of(self._network, inputs)
            memory.keep(outputs)
            yield [as_real(each, outputs[each.name]) for each in stream.outputs], memory.tensors

    def _all_agree(self, got: Sequence[Array], want: Sequence[Array]) -> bool:
        return all(agree(*pair, self._noise) for pair in zip(got, want))

    def _runs(self) -> int:
        work = sum(multiply_accumulates(layer) + _WORK_OF_A_LAYER for layer in self._network.layers)
        return max(_FEWEST_RUNS, _WORK // work)

    def streams_like(self, other: Trials) -> bool:
        def agrees(draw: Draw) -> bool:
            streams = self._stream(self._network.contract, draw), _Decoder(other)._stream(other.network.contract, draw)
            return all(self._all_agree(got, want) for (got, _), (want, _) in islice(zip(*streams), self._runs()))

        return bool(self._trials.on_a_sample(self._network, agrees))

    def _holds(self, contract: Contract, protocol: _Protocol, draw: Draw) -> bool:
        assert contract.decoding
        runs = self._runs()
        # A model may also have state that has no positions, such as that of a short convolution.
        slots = {contract.decoding.capacity, contract.decoding.capacity - protocol.tokens}
        slotted = [each for each in self._caches if slots.intersection(each.info.shape)] or self._caches
        noise = {each.name: draw(-1)[each.name] for each in slotted}
        usual = []
        for (got, _), (want, _) in islice(zip(self._stream(contract, draw, noise), self._stream(contract, draw)), runs):
            if not self._all_agree(got, want):
                return False
            usual.append(want)
        if len(usual) < 2 or not usual[1]:
            return True
        for other in range(-2, -6, -1):  # a small vocabulary may give the same token again
            _, (second, _) = islice(self._stream(contract, lambda run: draw(run or other)), 2)  # noqa: B023 (not kept)
            if not all(np.array_equal(*pair) for pair in zip(second, usual[1])):
                return True
        return False

    def _is_natural(self, contract: Contract, protocol: _Protocol, draw: Draw) -> bool:
        """Whether the second run gives what the source does if its open axes hold only the filled positions."""
        trials, tokens = self._trials, protocol.tokens
        assert contract.decoding
        room = contract.decoding.capacity - (tokens if self.growth else 0)
        cached = min(tokens, contract.decoding.capacity - tokens - 1)
        axes = {each.name: (each.value.rank - 1, cached + tokens) for each in protocol.masks}
        for cache in self._caches:
            for axis, size in enumerate(cache.info.shape):
                grows_there = self.growth.get(cache.name, (axis,))[0] == axis
                if size == room and grows_there and trials.is_open(cache.name, axis):
                    axes[cache.name] = axis, cached
        axes = {name: each for name, each in axes.items() if trials.is_open(name, each[0])}
        shapes = {name: with_size(trials.shapes[name], *each) for name, each in axes.items()}
        if cached < 1 or not axes or (short := trials.lowered_at(shapes)) is None:
            return not (protocol.layout == "apart" and self.grows_freely)  # open caches need no such evidence
        stream = Stream(self._network.with_contract(contract))
        drawn = draw(0)
        # Any small integer may be a position under another name.
        counted = {
            name: as_stored(each, np.full(value.shape, cached))
            for each in stream.inputs
            for name, _, value in [each]
            if isinstance(contract.input(name).role, Length | Positions)
        }
        whole = drawn | counted | stream.supplied_at(cached)
        at_front = {"end": 0, "front": cached + tokens, "apart": cached}[protocol.layout]
        filled = {
            name: whole[name].take(np.r_[: min(at_front, size), min(at_front, size) - size : 0], axis)
            for name, (axis, size) in axes.items()
        }
        got, want = outputs_of(self._network, whole), outputs_of(short, whole | filled)
        alike = [each for each in stream.outputs if got[each.name].shape == want[each.name].shape]
        if protocol.layout == "apart" and len(alike) < len(stream.outputs):
            return False  # an output along the cache would have a gap
        pairs = [[as_real(each, side[each.name]) for side in (got, want)] for each in alike]
        return all(agree(ours, theirs, self._noise) for ours, theirs in [*pairs, *self._new_rows(stream, got, want)])

    def _new_rows(self, stream: Stream, got: Sample, want: Sample) -> Iterator[list[Array]]:
        """Of each growing cache, on both sides. They show a wrong position that an ArgMax or a sign would hide."""
        for cache, output, _, _ in stream.carried:
            axis, rows = self.growth.get(cache.name, (0, 0))
            if rows and (whole := output.name.removesuffix(NEW_ROWS)) in want:  # a cut may leave it out
                sides = got[output.name], want[whole]
                newest = range(-min(rows, sides[0].shape[axis]), 0)
                yield [as_real(output, side).take(newest, axis) for side in sides]

    def refusal(self) -> UnsupportedModelError:
        if self.is_unnatural:
            reason = "the decoder counts them: it takes its position from the cache's length, or from the mask's"
        elif self.masks:
            reason = f"input {self.masks[0].name!r} does not hide them"
        else:
            reason = "the decoder has no mask to hide them"
        blocker = Blocker(f"input {self._caches[0].name!r}", f"it starts with unfilled positions, and {reason}")
        advice = "Export the decoder with an attention mask and position ids as inputs."
        return UnsupportedModelError([blocker, *self.obstacles], advice)


def _keeps_keys(layer: Layer) -> bool:
    """A query has passed weights, and so has whatever an earlier attention made."""
    return Trait.WEIGHTED not in layer.traits and not isinstance(layer.descriptor, nn.SoftmaxDescriptor)
