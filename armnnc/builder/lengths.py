"""Sizes that only a run tells.

A length is a sum of counts, so `n + (300 - n)` is 300. Each count also lists what it is for every value of the one
symbol that it follows from, so `ceil(n / 2)` equals `(n + 1) // 2` and its bounds are exact.

An integer that the model reads from a tensor may be nearly anything. Its symbol is then wide: it lists only its two
ends, which tell all about sums and multiples. No axis has a wide size; `clipped` and `assume_within` narrow one.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil, floor, inf
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np

from armnnc.builder.draft import Demand
from armnnc.builder.emitter import F32, I32
from armnnc.errors import ArmnncError, UnsupportedModelError
from armnnc.network import Value
from armnnc.network.contract import Limits, Reason
from armnnc.network.integer_ranges import INT32
from armnnc.network.shapes import require
from armnnc.network.tensor import Array, Shape

if TYPE_CHECKING:
    from armnnc.builder.arithmetic import Arithmetic

# The host gives the length of an input, the model predicts one within --max-rows, a selection finds it, or it is
# read from a tensor.
Kind = Literal["given", "predicted", "found", "read"]
_MOST_LISTED = 2**16


@dataclass(frozen=True)
class Symbol:
    """A Signed32 scalar, and the numbers that it can be."""

    value: Value
    numbers: range
    kind: Kind = field(default="found", compare=False)
    name: str = field(default="", compare=False)

    @property
    def is_wide(self) -> bool:
        return self.numbers.step > _MOST_LISTED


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


class OpenLengthError(UnsupportedModelError):
    """It could be converted if a length were known."""


class UnequalLengthsError(OpenLengthError):
    """Two sizes are not known to be equal. If they are those of a node's operands, the node can assume it."""

    def __init__(self, what: str, first: Size, second: Size) -> None:
        super().__init__(_refusal(what))
        self.sizes = first, second


def _refusal(what: str) -> str:
    return f"it {what} whose length depends on the data, which armnnc does not convert"


def refuse(what: str) -> NoReturn:
    raise OpenLengthError(_refusal(what))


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


def is_read(size: Size | None) -> bool:
    return isinstance(size, Length) and "read" in kinds_of(size)


def is_wide(size: Size | None) -> bool:
    return isinstance(size, Length) and any(symbol.is_wide for symbol in size.changes)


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


def read(value: Value, least: int, most: int) -> Size:
    """As `counted`, for a number that the model reads from a tensor."""
    step = most - least if most - least > _MOST_LISTED else 1
    return length_of(Symbol(value, range(least, max(most, least) + 1, step), "read"))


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
    if len(symbols_in(*operands)) <= 1 and not any(map(is_wide, operands)):
        return tabulated(function(*map(table_of, operands)), operands, compute)
    least = int(function(*map(lowest, operands)))
    most = int(function(*map(highest, operands)))
    kinds = kinds_of(*operands)
    if any(map(is_wide, operands)):
        return read(compute(), least, most)
    return counted(
        compute(), most, least, kind=next((each for each in ("predicted", "read") if each in kinds), "found")
    )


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
    if highest(difference) <= 0 or lowest(difference) >= 0:
        return first if highest(difference) <= 0 else second
    most = min(highest(first), highest(second))
    return _rising(np.minimum, [first, second], lambda: _in_float(b, b.minimum, first, second, most))


def larger(b: "Arithmetic", first: Size, second: Size) -> Size:
    difference = first - second
    if highest(difference) <= 0 or lowest(difference) >= 0:
        return first if lowest(difference) >= 0 else second
    return _rising(np.maximum, [first, second], lambda: _in_float(b, b.maximum, first, second, inf))


def _in_float(b: "Arithmetic", extreme: Callable[..., Value], first: Size, second: Size, rows: float) -> Value:
    """Some releases turn an integer Maximum and Minimum into a layer that takes no integers."""
    return b.cast(extreme(*(b.cast(computed(b, size, rows), F32) for size in (first, second))), I32)


def clipped(b: "Arithmetic", size: Size, low: int, high: int) -> Size:
    """Within these limits, and so never wide."""
    if isinstance(size, Length) and is_wide(size):
        size = _listed(b, size, max(abs(low), abs(high)))
    return larger(b, smaller(b, size, high), low)


def _listed(b: "Arithmetic", size: Length, reach: int) -> Size:
    """The same while it is within `reach` of 0, and beyond that otherwise."""
    (count, factor), *others = size.terms.items()
    if others or abs(size.constant) > _MOST_LISTED:
        # The sum is taken in int32.
        most = int(INT32.high - abs(size.constant)) // sum(map(abs, size.terms.values()))
        for each in size.terms:
            assume_within(b, Length([(each, 1)]), -most, most)
        part, factor, constant = size, 1, 0
    else:
        part, constant = Length([(count, 1)]), size.constant
    # A power of 2, so that the slices at one offset mostly share a symbol.
    end = 2 ** (reach + abs(constant)).bit_length()
    least, most = (min(max(bound, -end), end) for bound in part.bounds)
    value = b.cast(b.clamp(b.cast(computed(b, part), F32), least, most), I32)
    return counted(value, most, least, kind="read") * factor + constant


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
    value = b.add(b.total([b.mul(count.value, factor) for count, factor in size.terms.items()]), size.constant)
    if not is_read(size):
        b.assumptions.computed[value] = size
    return value


def demand(b: "Arithmetic", value: Value, low: float, high: float, reason: Reason) -> None:
    limits = Limits(max(low, INT32.low), min(high, INT32.high), reason, b.origin.location)
    b.draft.demands.append(Demand(value, limits))


def as_narrowed(b: "Arithmetic", size: Size) -> Size:
    """With what has been assumed since it was read."""
    if not (isinstance(size, Length) and is_wide(size)):
        return size
    narrowed = b.assumptions.narrowed
    terms = (narrowed.get(count.value, Length([(count, 1)])) * factor for count, factor in size.terms.items())
    return sum(terms, size.constant)


def assume_within(b: "Arithmetic", size: Size, low: float, high: float) -> Size:
    """Hosts stop at a size beyond these limits. Returns it with what that tells of its bounds."""
    size = as_narrowed(b, size)
    require(lowest(size) <= high and highest(size) >= low, "an offset or a length never lies within its tensor")
    low, high = max(low, lowest(size)), min(high, highest(size))
    if not isinstance(size, Length) or (low, high) == size.bounds:
        return size
    (count, factor), *others = size.terms.items()
    if others:
        demand(b, computed(b, size), low, high, "fit")
        return read(computed(b, size), int(low), int(high)) if is_wide(size) else size
    # A demand on the number as it was read can become a limit of an input.
    first, last = sorted((end - size.constant) / factor for end in (low, high))
    least, most = ceil(first), floor(last)
    require(least <= most, "an offset or a length never lies within its tensor")
    demand(b, count.value, least, most, "fit")
    if is_wide(size):
        b.assumptions.narrow(b.assumptions.narrowed | {count.value: read(count.value, least, most)})
    return as_narrowed(b, size)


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


def require_equal(b: "Arithmetic", first: Size, second: Size, what: str) -> None:
    if first != second:
        _keep_lengths(b, first - second, lambda table: table == 0)
        raise UnequalLengthsError(what, first, second)


def can_assume_equal(first: Size, second: Size) -> bool:
    """The lengths of inputs are the host's to choose, so no guard is needed for them."""
    difference = first - second
    return bool(kinds_of(difference) - {"given"}) and lowest(difference) <= 0 <= highest(difference)


def assume_equal(b: "Arithmetic", first: Size, second: Size, what: str) -> Size:
    """For sizes that the source fails without. Hosts stop where they differ. Returns the one that more is known of."""
    first, second = as_narrowed(b, first), as_narrowed(b, second)
    if not can_assume_equal(first, second):
        require_equal(b, first, second, what)
        return first
    if not b.may_be_discarded:
        b.assumptions.equalities.append((first, second))
    kept, other = sorted((first, second), key=_vagueness)
    if isinstance(kept, int) and is_read(other):
        assume_within(b, other, kept, kept)
    else:
        demand(b, computed(b, other - kept), 0, 0, "equal")
    return kept


def _vagueness(size: Size) -> tuple[bool, int, bool, int]:
    """An output whose length follows from the inputs' needs no --max-rows."""
    return is_wide(size), highest(size), bool(kinds_of(size) - {"given"}), len(symbols_in(size))


def assume_at_least(b: "Arithmetic", size: Size, least: int) -> None:
    """A length that a selection finds may still be shorter, and then the source has no answer to match."""
    if is_read(size):
        assume_within(b, size, least, inf)
    elif lowest(size) < least:
        _keep_lengths(b, size, lambda table: table >= least)


def divided(b: "Arithmetic", size: Size, by: Size, what: str) -> Size:
    """The quotient, which must be whole."""
    quotient = highest(size) // max(highest(by), 1) if isinstance(by, Length) else floored(b, size, max(by, 1))
    require_equal(b, size, quotient * by, what)
    return quotient
