"""Sizes that only a run tells.

A length is a sum of counts, so `n + (300 - n)` is 300. Each count also lists what it is for every value of the one
symbol that it follows from, so `ceil(n / 2)` equals `(n + 1) // 2` and its bounds are exact.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np

from armnnc.builder.emitter import F32, I32
from armnnc.errors import ArmnncError, UnsupportedModelError
from armnnc.network import Value
from armnnc.network.tensor import Array, Shape

if TYPE_CHECKING:
    from armnnc.builder.arithmetic import Arithmetic

# The host gives the length of an input, the model predicts one within --max-rows, or a selection finds it.
Kind = Literal["given", "predicted", "found"]


@dataclass(frozen=True)
class Symbol:
    """A Signed32 scalar, and the numbers that it can be."""

    value: Value
    numbers: range
    kind: Kind = field(default="found", compare=False)
    name: str = field(default="", compare=False)


@dataclass(frozen=True)
class Count:
    """A scalar, and what it is for each number of its symbol. It is Signed32, or a float if it has a fraction."""

    value: Value
    symbol: Symbol
    table: Array = field(compare=False)
    # The sizes whose rows these are.
    sources: tuple["Size", ...] = field(default=(), compare=False)
    # For each reader, how many of the counted rows it looks at.
    needs: list[float] = field(default_factory=list, compare=False)


class Length:
    """A constant plus multiples of counts. Arithmetic gives a plain integer where the counts cancel."""

    def __init__(self, terms: Iterable[tuple[Count, int]], constant: int = 0) -> None:
        self.terms = {count: factor for count, factor in terms if factor}
        self.constant = constant
        tables: dict[Symbol, Any] = {}
        for count, factor in self.terms.items():
            tables[count.symbol] = tables.get(count.symbol, 0) + factor * count.table
        # What it is while each symbol has its last number, and what its other numbers add to that.
        self.at_full: int = constant + sum(table[-1].item() for table in tables.values())
        changes = {symbol: table - table[-1] for symbol, table in tables.items()}
        self.changes: dict[Symbol, Array] = {symbol: table for symbol, table in changes.items() if table.any()}

    @cached_property
    def bounds(self) -> tuple[int, int]:
        tables = self.changes.values()
        lowest = self.at_full + sum(table.min().item() for table in tables)
        highest = self.at_full + sum(table.max().item() for table in tables)
        return lowest, highest

    def __eq__(self, other: object) -> bool:
        if self is other or not isinstance(other, Length):
            return self is other
        difference = self - other
        return not isinstance(difference, Length) and difference == 0

    def __hash__(self) -> int:
        return hash((self.at_full, frozenset(self.changes)))

    def __add__(self, other: "Size") -> "Size":
        if not isinstance(other, Length):
            return Length(self.terms.items(), self.constant + int(other)) if other else self
        terms = Counter(self.terms)
        terms.update(other.terms)
        return _simplest(Length(terms.items(), self.constant + other.constant))

    def __mul__(self, other: "Size") -> "Size":
        if isinstance(other, Length):
            refuse("merges another such axis with an axis")
        scaled = [(count, factor * int(other)) for count, factor in self.terms.items()]
        return self if other == 1 else _simplest(Length(scaled, self.constant * int(other)))

    def __sub__(self, other: "Size") -> "Size":
        return self + other * -1

    def __rsub__(self, other: int) -> "Size":
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__


Size = int | Length


class FewerLengthsError(ArmnncError):
    """The source runs on only some of the lengths of an input, so the model must be lowered again for those."""

    def __init__(self, symbol: Symbol, numbers: range) -> None:
        super().__init__(f"{symbol.name} must lie in {numbers}")
        self.name = symbol.name
        self.numbers = numbers


def refuse(what: str) -> NoReturn:
    raise UnsupportedModelError(f"it {what} whose length depends on the data, which Arm NN's static shapes cannot hold")


def _simplest(length: Length) -> Size:
    return length if length.changes else length.at_full


def highest(size: Size) -> int:
    return size.bounds[1] if isinstance(size, Length) else size


def lowest(size: Size) -> int:
    return size.bounds[0] if isinstance(size, Length) else size


def room_for(sizes: Iterable[Size]) -> Shape:
    return tuple(map(highest, sizes))


def any_open(sizes: Iterable[Size | None]) -> bool:
    return any(isinstance(size, Length) for size in sizes)


def fixed(size: Size, what: str) -> int:
    """`what` is done to it, which needs a number."""
    return refuse(what) if isinstance(size, Length) else size


def symbols_in(*sizes: Size) -> set[Symbol]:
    return {symbol for size in sizes if isinstance(size, Length) for symbol in size.changes}


def kinds_of(*sizes: Size) -> set[Kind]:
    return {symbol.kind for symbol in symbols_in(*sizes)}


def table_of(size: Size) -> Array:
    """Of a size that follows from one symbol at most."""
    if not isinstance(size, Length):
        return np.array([size])
    (changes,) = size.changes.values()
    return changes + size.at_full


def length_of(symbol: Symbol, sources: tuple[Size, ...] = ()) -> Size:
    numbers = np.arange(symbol.numbers.start, symbol.numbers.stop, symbol.numbers.step)
    return _simplest(Length([(Count(symbol.value, symbol, numbers, sources), 1)]))


def counted(value: Value, most: int, least: int = 0, sources: tuple[Size, ...] = (), kind: Kind = "found") -> Size:
    """A Signed32 scalar of which nothing is known but its bounds."""
    if value.is_constant:
        return int(value.data.item())
    return length_of(Symbol(value, range(least, most + 1), kind), sources)


def tabulated(table: Array, operands: Sequence[Size], compute: Callable[[], Value]) -> Size:
    """What has that table over the operands' one symbol. No layer computes a number, or what an operand is already."""
    if (table == table[0]).all():
        return table[0].item()  # type: ignore[no-any-return]
    for operand in operands:
        if isinstance(operand, Length) and np.array_equal(table_of(operand), table):
            return operand
    (symbol,) = symbols_in(*operands)
    return Length([(Count(compute(), symbol, table), 1)])


def _rising(function: Callable[..., Any], operands: Sequence[Size], compute: Callable[[], Value]) -> Size:
    """Of a function that never falls as an operand rises."""
    if len(symbols_in(*operands)) <= 1:
        return tabulated(function(*map(table_of, operands)), operands, compute)
    least = int(function(*map(lowest, operands)))
    most = int(function(*map(highest, operands)))
    return counted(compute(), most, least, kind="predicted" if "predicted" in kinds_of(*operands) else "found")


def floored(b: "Arithmetic", size: Size, by: int) -> Size:
    """The quotient by a positive number, rounded down."""
    if not isinstance(size, Length):
        return size // by
    if not any(factor % by for factor in size.terms.values()):
        return Length([(count, factor // by) for count, factor in size.terms.items()], size.constant // by)
    return _rising(lambda number: number // by, [size], lambda: b.floor_div(computed(b, size), by))


def ceiled(b: "Arithmetic", size: Size, by: int) -> Size:
    return floored(b, size + by - 1, by)


def smaller(b: "Arithmetic", first: Size, second: Size) -> Size:
    difference = first - second
    if highest(difference) <= 0:
        return first
    if lowest(difference) >= 0:
        return second
    most = min(highest(first), highest(second))

    def compute() -> Value:
        # In float, because some releases turn an integer Maximum and Minimum into a layer that takes no integers.
        return b.cast(b.minimum(*(b.cast(computed(b, size, most), F32) for size in (first, second))), I32)

    return _rising(np.minimum, [first, second], compute)


def larger(b: "Arithmetic", first: Size, second: Size) -> Size:
    return smaller(b, first * -1, second * -1) * -1


def need(size: Size, rows: float = inf) -> None:
    """Records that a result depends on the first `rows` of an axis of that size, and on whether there are so many."""
    if isinstance(size, Length):
        is_one_count = not size.constant and list(size.terms.values()) == [1]
        for count in size.terms:
            count.needs.append(rows if is_one_count else inf)
            for source in count.sources:
                need(source, count.needs[-1])


def computed(b: "Arithmetic", size: Size, rows: float = inf) -> Value:
    """As a Signed32 scalar. With `rows`, the caller does not tell larger sizes from that one."""
    need(size, rows)
    if not isinstance(size, Length):
        return b.constant(size, I32)
    return b.add(b.total([b.mul(count.value, factor) for count, factor in size.terms.items()]), size.constant)


def _keep_lengths(b: "Arithmetic", size: Size, holds: Callable[[Array], Array]) -> None:
    """The source fails unless the size `holds`. Returns only if no choice among an input's lengths sees to that."""
    if kinds_of(size) != {"given"} or len(symbols := symbols_in(size)) > 1 or b.may_be_discarded:
        return
    (symbol,) = symbols
    from_longest = holds(table_of(size))[::-1]
    span = np.flatnonzero(from_longest).max(initial=0)
    if from_longest[0] and span:
        step = next(step for step in range(1, span + 1) if from_longest[: span + 1 : step].all())
        raise FewerLengthsError(symbol, symbol.numbers[::-1][: span + 1 : step][::-1])


def assume_equal(b: "Arithmetic", first: Size, second: Size, what: str) -> None:
    if first != second:
        _keep_lengths(b, first - second, lambda table: table == 0)
        refuse(what)


def assume_at_least(b: "Arithmetic", size: Size, least: int) -> None:
    """A length that the data decides may still be shorter, and then the source has no answer to match."""
    if lowest(size) < least:
        _keep_lengths(b, size, lambda table: table >= least)


def divided(b: "Arithmetic", size: Size, by: Size, what: str) -> Size:
    """The quotient, which must be whole."""
    quotient = highest(size) // max(highest(by), 1) if isinstance(by, Length) else floored(b, size, max(by, 1))
    assume_equal(b, size, quotient * by, what)
    return quotient
