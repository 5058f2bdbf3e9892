"""How large and how small a tensor has been seen to get."""

from math import inf
from typing import NamedTuple

from armnnc.network import BinaryOperation, Layer, Network, Value
from armnnc.network.contract import Mask
from armnnc.network.graph import before_moves
from armnnc.network.integer_ranges import IntegerRanges, input_ranges
from armnnc.network.intervals import UNIT

# Quiet inputs are this share of loud ones: the last two bits of 16-bit sound.
QUIET = 2.0**-14
# Beyond this, float16 rounds a count, or what is added to it, to a quarter.
LARGEST_COUNT = 256


class Extent(NamedTuple):
    """Of the tensor's largest magnitude in each run: the highest, and the lowest but for 0."""

    peak: float = 0.0
    trough: float = inf

    def including(self, magnitude: float) -> "Extent":
        return Extent(max(self.peak, magnitude), min(self.trough, magnitude or inf))


def ranges_of_counts(network: Network) -> IntegerRanges:
    """A mask is no count, though the contract may give it no limits."""
    masks = network.contract.roles(Mask)
    flags = {value: UNIT for name, _, value in network.inputs if name in masks and value.data_type.is_wide_integer}
    return IntegerRanges(network, input_ranges(network) | flags)


def running_totals(network: Network) -> dict[Value, Layer]:
    """The float inputs to which an output adds something, and that Add. Fed back, they grow with the stream."""
    inputs = {binding.value for binding in network.inputs if binding.value.data_type.is_float}
    makers = (before_moves(binding.value).producer for binding in network.outputs)
    sums = (layer for layer in makers if layer and layer.descriptor.choice is BinaryOperation.Add)
    return {term: layer for layer in sums for term in map(before_moves, layer.inputs) if term in inputs}


def float_counters(network: Network) -> list[Value]:
    """The running totals of a constant step."""
    return [value for value, add in running_totals(network).items() if any(term.is_constant for term in add.inputs)]
