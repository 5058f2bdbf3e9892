"""Chooses the form of every layer, for the least sum of cost and noise at given prices.

Whether a layer should be in 8 bits depends on its neighbours, since each border needs a conversion. That is a minimum
cut, which is solved exactly. Which groups get a range for each channel is chosen one by one, between two cuts.
"""

from collections.abc import Collection, Iterable
from math import inf
from typing import NamedTuple

from armnnc import network as nn
from armnnc.network import Layer, Trait, Value
from armnnc.network.work import multiply_accumulates
from armnnc.quantizer.calibration import Calibration
from armnnc.quantizer.equalization import ChannelGroup, Scaling, float_layers_of
from armnnc.quantizer.minimum_cut import MinimumCut
from armnnc.quantizer.placement import is_clamp
from armnnc.quantizer.plan import Choice
from armnnc.quantizer.sensitivity import Offer, Sensitivity
from armnnc.target.costs import conversion_instructions, elementwise_instructions, instructions


class Prices(NamedTuple):
    """In costs: of an error as large as the outputs, and of having all multiply-accumulates in float."""

    noise: float
    float_products: float


class _Cost(NamedTuple):
    cost: float
    noise: float = 0
    float_products: float = 0

    def price(self, prices: Prices) -> float:
        return self.cost + prices.noise * self.noise + prices.float_products * self.float_products


class Estimate(NamedTuple):
    choice: Choice
    cost: float
    noise: float
    # As a share of those that could be in 8 bits.
    float_products: float


class MixedPrecision:
    def __init__(self, calibration: Calibration, sensitivity: Sensitivity) -> None:
        self._candidates, self._sensitivity = calibration.candidates, sensitivity
        self._groups, self._recipe = calibration.equalization.groups, calibration.recipe
        self._row_scaled = calibration.row_scaled
        self._layers, self._tensors = self._candidates.ordered(), self._candidates.tensors()
        self._readers = {value: list(dict.fromkeys(self._candidates.readers[value])) for value in self._tensors}
        self._copies = set(filter(self._candidates.copies, self._layers))
        self._group_of = {value: group for group in self._groups for value in group.values}
        self._partners = self._candidates.partners
        self._chained_moves = self._candidates.chained_moves()
        network = self._candidates.network
        self._per_instruction = 1 / (sum(map(instructions, network.layers)) or 1)
        self._per_byte = self._recipe.weight_of_size / (sum(value.info.num_bytes for value in network.constants()) or 1)
        self._per_product = 1 / (sum(map(multiply_accumulates, self._layers)) or 1)
        self._between_floats = {layer: self._priced(layer, *each) for layer, each in sensitivity.between_floats.items()}
        self._in_8_bits = {
            scaling: {layer: self._priced(layer, offer)[0] for layer, offer in offers.items()}
            for scaling, offers in sensitivity.in_8_bits.items()
        }
        self._neighbourhoods = {group: self._neighbourhood(group) for group in self._groups}

    def _priced(self, layer: Layer, *offers: Offer) -> list[_Cost]:
        is_free = is_clamp(layer) and layer in self._partners and Trait.WEIGHTED in self._partners[layer].traits
        return [
            _Cost(
                (0 if is_free else offer.instructions * self._per_instruction) + offer.weight_bytes * self._per_byte,
                offer.noise,
                0 if offer.is_narrow else multiply_accumulates(layer) * self._per_product,
            )
            for offer in offers
        ]

    def _form_between_floats(self, layer: Layer, prices: Prices) -> _Cost:
        """The first is the layer in float. Its neighbours see floats in any of them."""
        first, *others = forms = self._between_floats[layer]
        return min(forms, key=lambda form: form.price(prices)) if others else first

    def _mul_cost(self, value: Value) -> float:
        return elementwise_instructions(value.size) * self._per_instruction

    def _conversion_cost(self, value: Value) -> float:
        return conversion_instructions(value.size) * self._per_instruction

    def _scaling(self, value: Value, groups: Collection[ChannelGroup]) -> Scaling:
        return Scaling.PER_CHANNEL if self._group_of.get(value) in groups else Scaling.EQUALIZED

    def _8_bit_form(self, layer: Layer, groups: Collection[ChannelGroup]) -> _Cost:
        """With the rounding of its result."""
        scaled = self._in_8_bits[self._scaling(layer.inputs[0], groups)]
        form = scaled.get(layer) or self._in_8_bits[Scaling.EQUALIZED][layer]
        return form if layer in self._copies else _Cost(form.cost, form.noise + self._noise(layer.output, groups))

    def _noise(self, value: Value, groups: Collection[ChannelGroup]) -> float:
        noises = self._sensitivity.of_tensor
        return noises[self._scaling(value, groups)].get(value, noises[Scaling.EQUALIZED].get(value, 0))

    def _border(self, value: Value, chosen: Collection[Layer], groups: Collection[ChannelGroup]) -> _Cost:
        """The Dequantize or Quantize of a tensor, if it needs one."""
        readers = self._readers[value]
        narrow = [reader for reader in readers if reader and reader in chosen]
        if value.producer in chosen:
            return _Cost(self._conversion_cost(value) if len(narrow) < len(readers) else 0)
        share = sum(self._sensitivity.share(value, reader) for reader in narrow)
        return _Cost(self._quantize_cost(value) if narrow else 0, share * self._noise(value, groups))

    def _quantize_cost(self, value: Value) -> float:
        """Bytes that are given need a Dequantize in its place."""
        return 0 if isinstance(value.made_by, nn.DequantizeDescriptor) else self._conversion_cost(value)

    def _forms(
        self,
        layers: Iterable[Layer],
        tensors: Iterable[Value],
        chosen: Collection[Layer],
        groups: Collection[ChannelGroup],
        prices: Prices,
    ) -> Iterable[_Cost]:
        for layer in layers:
            if layer in chosen:
                yield self._8_bit_form(layer, groups)
                continue
            yield self._form_between_floats(layer, prices)
            if (group := self._group_of.get(layer.inputs[0])) and group in groups and layer in group.gates:
                yield _Cost(self._mul_cost(layer.output))
        yield from (self._border(value, chosen, groups) for value in tensors)

    def _muls(self, group: ChannelGroup) -> _Cost:
        return _Cost(sum(map(self._mul_cost, group.multiplied)))

    def _best_layers(self, groups: Collection[ChannelGroup], prices: Prices) -> set[Layer]:
        cut, forced = MinimumCut(), float_layers_of(groups)
        for layer in self._layers:
            cut.cost_if_chosen(layer, inf if layer in forced else self._8_bit_form(layer, groups).price(prices))
            cut.cost_unless_chosen(
                layer, sum(form.price(prices) for form in self._forms([layer], (), (), groups, prices))
            )
        for layer, partner in (*self._partners.items(), *self._chained_moves):
            cut.cost_if_only(layer, partner, inf)
        # All that is in float anyway is one node.
        cut.cost_if_chosen("float", inf)
        for value in self._tensors:
            maker = value.producer if value.producer in self._candidates.layers else "float"
            cut.cost_if_only(maker, (value, "is all read in 8 bits"), self._conversion_cost(value))
            cut.cost_if_only((value, "is read in 8 bits"), maker, self._quantize_cost(value))
            noise = prices.noise * self._noise(value, groups)
            for reader in self._readers[value]:
                if reader is None or reader not in self._candidates.layers:
                    cut.cost_if_chosen((value, "is all read in 8 bits"), inf)
                    continue
                cut.cost_if_only((value, "is all read in 8 bits"), reader, inf)
                cut.cost_if_only(reader, (value, "is read in 8 bits"), inf)
                cut.cost_if_only(reader, maker, noise * self._sensitivity.share(value, reader))
        return self._candidates.layers & cut.solve()

    def _neighbourhood(self, group: ChannelGroup) -> tuple[list[Layer], list[Value]]:
        """The layers that touch a group, and the tensors that those touch."""
        readers = self._candidates.readers
        touching = (each for value in group.values for each in (value.producer, *readers[value]))
        found = (each for each in touching if each and each in self._candidates.layers)
        layers = list(dict.fromkeys(each for layer in found for each in (layer, self._partners.get(layer, layer))))
        tensors = dict.fromkeys(value for layer in layers for value in (*layer.inputs, layer.output))
        return layers, [value for value in tensors if value in self._readers]

    def _reconsider(self, group: ChannelGroup, chosen: set[Layer], groups: set[ChannelGroup], prices: Prices) -> None:
        """Makes the best of a few moves: with or without its ranges, and its layers in float or in 8 bits."""
        layers, tensors = self._neighbourhoods[group]
        groups.discard(group)
        others = {self._group_of[value] for value in tensors if value in self._group_of} & groups
        possible, own = set(layers) - float_layers_of(others), float_layers_of([group])
        present = chosen.intersection(layers)
        moves = [(False, present), (False, present | (own & possible)), (False, set())]
        moves += [(True, present - own), (True, possible - own)]

        def make(move: tuple[bool, set[Layer]]) -> float:
            has_ranges, narrow = move
            chosen.difference_update(layers)
            chosen.update(narrow)
            (groups.add if has_ranges else groups.discard)(group)
            forms = [
                *self._forms(layers, tensors, chosen, groups, prices),
                *([self._muls(group)] if has_ranges else []),
            ]
            return sum(form.price(prices) for form in forms)

        make(min(moves, key=make))

    def best(self, prices: Prices) -> Estimate:
        groups = set(self._groups)
        chosen = self._best_layers(groups, prices)
        for group in self._groups:
            self._reconsider(group, chosen, groups, prices)
        chosen = self._best_layers(groups, prices)
        row_scaled = (
            form
            for layer, forms in self._row_scaled.items()
            for form, cost in zip(forms, self._between_floats[layer][1:])
            if layer not in chosen and cost is self._form_between_floats(layer, prices)
        )
        costs = [*self._forms(self._layers, self._tensors, chosen, groups, prices)]
        costs += [self._muls(group) for group in self._groups if group in groups]
        choice = Choice(frozenset(chosen), frozenset(row_scaled), frozenset(groups))
        return Estimate(choice, *map(sum, zip(_Cost(0), *costs)))
