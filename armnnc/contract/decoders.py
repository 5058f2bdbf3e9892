"""Finds how a host must feed a decoder so that it sees its filled positions, and no others.

Each way of feeding it is tried over a stream. Noise in the unfilled positions must change nothing, an earlier token
must change something, and a step must give what the source gives from a cache that holds nothing else.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Literal, NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.contract import roles
from armnnc.contract.trials import Trials, agree, as_real, outputs_of, rounding_noise
from armnnc.contract.uses import inputs_behind
from armnnc.errors import Blocker, UnsupportedModelError
from armnnc.network import Binding, Layer, Network, Trait
from armnnc.network.contract import Cache, Contract, Data, Decoding, Length, Mask, Positions
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array
from armnnc.network.work import multiply_accumulates
from armnnc.samples.arrays import Sample, as_stored
from armnnc.streams.stream import Memory, Stream

Draw = Callable[[int], Sample]
Layout = Literal["end", "front"]
# A small decoder is tried until its cache is full, and a large one for so many runs.
_FEWEST_RUNS, _WORK, _WORK_OF_A_LAYER = 3, 10**9, 10**5


class _Protocol(NamedTuple):
    masks: Sequence[Binding]
    positions: Sequence[Binding]
    layout: Layout
    tokens: int


def with_decoding(draft: Draft, trials: Trials, stated: Mapping[str, str]) -> Contract:
    """What no trial settles is left to the user. A cache that would grow in the source must be settled."""
    network = draft.network.ending_at(draft.network.outputs)
    caches = [
        each for each in Stream(network).carried if isinstance(network.contract.input(each.input.name).role, Cache)
    ]
    if not caches:
        return network.contract
    decoder = _Decoder(network, trials, [each.input for each in caches], roles.stated_names(network, stated))
    if found := trials.on_a_sample(network, decoder.protocol):
        return found
    if decoder.must_be_settled:
        raise decoder.refusal()
    if decoder.masks:
        text = f"no way to supply input {decoder.masks[0].name!r} passed its trial, so a Session leaves it to you"
        draft.note("note", text)
    return network.contract


class _Decoder:
    def __init__(self, network: Network, trials: Trials, caches: Sequence[Binding], stated: Mapping[str, str]) -> None:
        self._network, self._trials, self._caches, self._stated = network, trials, caches, stated
        self._noise = rounding_noise(network)
        self._growth = trials.driver.scope.conversion.cache_growth
        self._others = [each for each in network.inputs if not network.contract.input(each.name).is_supplied]
        self.masks = self._masks_of_caches()
        # Then the source means a cache, or a mask, that holds only the filled positions.
        self.must_be_settled = any(trials.is_open(name, axis) for name, (axis, _) in self._growth.items())
        self._is_unnatural = False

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
        as_long = [each for each in found if {each.info.shape[-1], each.info.shape[-1] - self._tokens()[0]} & sizes]
        return list(filter(meets_a_cache, found)) or as_long

    def _tokens(self) -> list[int]:
        """How many a run may read."""
        if self._growth:
            return [max(rows for _, rows in self._growth.values())]
        masks = self._network.contract.roles(Mask)
        shapes = [each.info.shape or (1,) for each in self._others if each.name not in masks]
        return list(dict.fromkeys(size for shape in shapes for size in (shape[:2][-1], shape[0]))) or [1]

    def _positions(self, tokens: int) -> tuple[list[Binding], list[Binding]]:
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
        layouts: Sequence[Layout] = ("end",) if self._growth else ("front", "end") if self.masks else ("front",)
        for tokens, layout in product(self._tokens(), layouts):
            named, possible = self._positions(tokens)
            if self.masks or named:
                yield _Protocol(self.masks, named, layout, tokens)
            if possible:
                yield _Protocol(self.masks, [*named, *possible], layout, tokens)

    def protocol(self, draw: Draw) -> Contract | None:
        for each in self._protocols():
            if (contract := self._contract(each, draw)) and self._holds(contract, each, draw):
                if self._is_natural(contract, each, draw):
                    return contract
                self.must_be_settled = self._is_unnatural = True
        return None

    def _contract(self, protocol: _Protocol, draw: Draw) -> Contract | None:
        contract = self._network.contract
        for name, _, _ in protocol.masks:
            mask = contract.input(name).role.but(layout=protocol.layout)
            contract = contract.with_input(name, role=mask, is_supplied=True)
        for name, _, _ in protocol.positions:
            contract = contract.with_input(name, role=Positions(), is_supplied=True)
        contract = contract.but(decoding=Decoding(protocol.tokens, protocol.tokens))
        capacity = min((each.info.shape[-1] for each in protocol.masks), default=0) or self._slots(
            contract, protocol, draw
        )
        if capacity < protocol.tokens:
            return None
        return contract.but(decoding=Decoding(protocol.tokens, capacity, slides=protocol.layout == "end"))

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

    def _holds(self, contract: Contract, protocol: _Protocol, draw: Draw) -> bool:
        assert contract.decoding
        work = sum(multiply_accumulates(layer) + _WORK_OF_A_LAYER for layer in self._network.layers)
        runs = max(_FEWEST_RUNS, _WORK // work)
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
        room = contract.decoding.capacity - (tokens if self._growth else 0)
        cached = min(tokens, contract.decoding.capacity - tokens - 1)
        axes = {each.name: (each.value.rank - 1, cached + tokens) for each in protocol.masks}
        for cache in self._caches:
            for axis, size in enumerate(cache.info.shape):
                grows_there = self._growth.get(cache.name, (axis,))[0] == axis
                if size == room and grows_there and trials.is_open(cache.name, axis):
                    axes[cache.name] = axis, cached
        axes = {name: each for name, each in axes.items() if trials.is_open(name, each[0])}
        shapes = {name: with_size(trials.shapes[name], *each) for name, each in axes.items()}
        if cached < 1 or not axes or (short := trials.lowered_at(shapes)) is None:
            return True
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
        filled = {
            name: whole[name].take(range(-size, 0) if protocol.layout == "end" else range(size), axis)
            for name, (axis, size) in axes.items()
        }
        got, want = outputs_of(self._network, whole), outputs_of(short, whole | filled)
        alike = [each for each in stream.outputs if got[each.name].shape == want[each.name].shape]
        return self._all_agree(*([as_real(each, side[each.name]) for each in alike] for side in (got, want)))

    def refusal(self) -> UnsupportedModelError:
        if self._is_unnatural:
            reason = "the decoder counts them: it takes its position from the cache's length, or from the mask's"
        elif self.masks:
            reason = f"input {self.masks[0].name!r} does not hide them"
        else:
            reason = "the decoder has no mask to hide them"
        return UnsupportedModelError(
            [
                Blocker(
                    f"input {self._caches[0].name!r}",
                    f"with --kv-cache it starts with unfilled positions, and {reason}",
                )
            ],
            "Export the decoder with an attention mask and position ids as inputs.",
        )


def _keeps_keys(layer: Layer) -> bool:
    """A query has passed weights, and so has whatever an earlier attention made."""
    return Trait.WEIGHTED not in layer.traits and not isinstance(layer.descriptor, nn.SoftmaxDescriptor)
