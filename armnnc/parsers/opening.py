"""Inputs that may be shorter than their room, and the outputs whose length follows from them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from armnnc.builder import Builder
from armnnc.builder.emitter import I32
from armnnc.builder.lengths import Length, Size, Symbol, computed, kinds_of, length_of, refuse, symbols_in, table_of
from armnnc.builder.padded import Padded, Padding, open_axes, with_sizes
from armnnc.network import TensorInfo, Value, contract
from armnnc.network.contract import Lengths, Limits, OpenAxis

# Far above the ids of tensors and of state, and below those of guards.
_FIRST_ID = 2**30 + 2**28


@dataclass(frozen=True)
class Opening:
    """What a graph leaves to run time. A host tells it each symbol's length through an input of its own."""

    lengths: Mapping[str, range] = field(default_factory=dict)
    axes: Mapping[str, Sequence[OpenAxis]] = field(default_factory=dict)
    # The inputs of integers that hosts pad with zeros.
    zeroed: Collection[str] = ()
    # The symbol for the filled rows of a decoder's caches.
    filled: str = ""
    # Whether a cache that grows returns only its new rows.
    new_rows: bool = False
    # Whether the graph leaves out the inputs that it does not read. A cut always does.
    drops_unused: bool = False


class OpenInputs:
    """For one lowering."""

    def __init__(self, b: Builder, opening: Opening) -> None:
        self._b, self._opening = b, opening
        self._given = {name: Value(TensorInfo((1,), I32)) for name in opening.lengths}
        self._lengths = {
            name: length_of(Symbol(b.reshape(self._given[name], ()), numbers, "given", name))
            for name, numbers in opening.lengths.items()
        }

    def opened(self, name: str, value: Value) -> Value:
        sizes: list[Size] = list(value.shape)
        for each in self._opening.axes.get(name, ()):
            sizes[each.axis] = self._lengths[each.symbol] * each.factor + each.constant
        return with_sizes(self._b, value, sizes, Padding.ZEROS if name in self._opening.zeroed else Padding.FINITE)

    def as_in_the_source(self, value: Value) -> Value:
        """Verification fills each size's room, and there a padded value is the source's tensor."""
        sizes = open_axes(value)
        is_cache = any(symbol.name == self._opening.filled for symbol in symbols_in(*sizes.values()))
        fills = all(size.at_full == value.shape[axis] for axis, size in sizes.items())
        is_given = kinds_of(*sizes.values()) == {"given"}
        return value.padded if isinstance(value, Padded) and is_given and fills and not is_cache else value

    def bind(self) -> None:
        """After the source's own inputs and outputs."""
        network = self._b.draft.network
        for number, (symbol, numbers) in enumerate(self._opening.lengths.items()):
            name = f"{symbol}:length"
            network.bind_input(name, self._given[symbol], _FIRST_ID + number)
            limits = (Limits(numbers[0], numbers[-1], "length"),)
            stated = network.contract.with_input(name, role=contract.Length(symbol), limits=limits, is_supplied=True)
            lengths = stated.lengths | {symbol: Lengths(numbers[0], numbers[-1], numbers.step)}
            network.contract = stated.but(lengths=lengths)


def given_axes(value: Value) -> dict[int, Length]:
    """Those whose length follows from the inputs' alone."""
    return {axis: size for axis, size in open_axes(value).items() if kinds_of(size) == {"given"}}


def _as_a_line(axis: int, size: Length) -> OpenAxis | None:
    symbol, *others = symbols_in(size)
    if others:
        return None
    table, numbers = table_of(size), np.array(symbol.numbers)
    factor = int(table[1] - table[0]) // symbol.numbers.step
    constant = int(table[0]) - factor * symbol.numbers[0]
    return OpenAxis(axis, symbol.name, factor, constant) if (table == factor * numbers + constant).all() else None


def input_axes(value: Value) -> tuple[OpenAxis, ...]:
    """For an input that the file adds, and whose shape follows from the others'."""
    lines = (_as_a_line(axis - value.rank, size) for axis, size in given_axes(value).items())
    return tuple(line or refuse("draws random numbers for an axis") for line in lines)


def trim_outputs(b: Builder, values: Mapping[str, Value]) -> None:
    """Tells hosts how long these outputs are: by a formula, or else by an output that counts."""
    network = b.draft.network
    counts: dict[Length, str] = {}

    def counted(axis: int, size: Length) -> OpenAxis:
        if size not in counts:
            counts[size] = f"#length {len(counts)}"
            network.add_output(counts[size], b.reshape(computed(b, size), [1]), _FIRST_ID + len(counts))
        return OpenAxis(axis, count=counts[size])

    trimmed = {}
    for name, value in values.items():
        from_the_end = {axis - value.rank: size for axis, size in given_axes(value).items()}
        if from_the_end:
            trimmed[name] = tuple(_as_a_line(*each) or counted(*each) for each in from_the_end.items())
    network.contract = network.contract.but(trimmed=trimmed)
