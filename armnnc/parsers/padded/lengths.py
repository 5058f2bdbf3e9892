"""Sizes that are known only at run time, kept as sums of counts so that `n + (300 - n)` is known to be 300."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf

from armnnc.builder import Builder
from armnnc.builder.emitter import F32, I32
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value


@dataclass(frozen=True)
class Count:
    """A Signed32 scalar and its bounds. `needs` says for each reader how many of the counted rows it looks at."""

    value: Value
    least: int
    most: int
    # The counts whose rows these are.
    sources: tuple["Size", ...] = field(default=(), compare=False)
    needs: list[float] = field(default_factory=list, compare=False)
    # It follows from a length that the model predicts, and that --max-rows bounds.
    is_predicted: bool = field(default=False, compare=False)


class Length:
    """A constant plus multiples of counts. Arithmetic gives a plain integer where the counts cancel."""

    def __init__(self, terms: Iterable[tuple[Count, int]], constant: int = 0) -> None:
        self.terms, self.constant = dict(terms), constant

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Length) and (self.terms, self.constant) == (other.terms, other.constant)

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.constant))

    def __add__(self, other: "Size") -> "Size":
        if not isinstance(other, Length):
            return Length(self.terms.items(), self.constant + int(other))
        terms = Counter(self.terms)
        terms.update(other.terms)
        left = [(count, factor) for count, factor in terms.items() if factor]
        return Length(left, self.constant + other.constant) if left else self.constant + other.constant

    def __mul__(self, other: "Size") -> "Size":
        if isinstance(other, Length):
            raise UnsupportedModelError("it multiplies two lengths that depend on the data")
        scaled = [(count, factor * int(other)) for count, factor in self.terms.items()]
        return Length(scaled, self.constant * int(other)) if other else 0

    def __sub__(self, other: "Size") -> "Size":
        return self + other * -1

    def __rsub__(self, other: int) -> "Size":
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__


Size = int | Length


def counted(value: Value, most: int, least: int = 0, sources: tuple[Size, ...] = (), predicted: bool = False) -> Size:
    if value.is_constant or least == most:
        return int(value.data.item()) if value.is_constant else most
    return Length([(Count(value, least, most, sources, is_predicted=predicted), 1)])


def highest(size: Size) -> int:
    if not isinstance(size, Length):
        return size
    return size.constant + sum(max(factor * count.least, factor * count.most) for count, factor in size.terms.items())


def lowest(size: Size) -> int:
    return -highest(size * -1)


def divided(size: Size, by: Size) -> Size | None:
    """The quotient, if it is whole whatever the counts are."""
    if isinstance(by, Length):
        ratio = highest(size) // max(highest(by), 1)
        return ratio if by * ratio == size else None
    numbers = [size.constant, *size.terms.values()] if isinstance(size, Length) else [size]
    if not by or any(number % by for number in numbers):
        return None
    if not isinstance(size, Length):
        return size // by
    return Length([(count, factor // by) for count, factor in size.terms.items()], size.constant // by)


def floored(b: Builder, size: Size, by: int) -> Size:
    """The quotient, rounded down."""
    constant = size.constant if isinstance(size, Length) else size
    if (whole := divided(size - constant, by)) is not None:
        return whole + constant // by
    return counted(
        b.floor_div(computed(b, size), by), highest(size) // by, lowest(size) // by, predicted=is_predicted(size)
    )


def is_predicted(size: Size) -> bool:
    counts = size.terms if isinstance(size, Length) else ()
    return any(count.is_predicted for count in counts)


def need(size: Size, rows: float = inf) -> None:
    """Records that a result depends on the first `rows` of an axis of that size, and on whether there are so many."""
    if isinstance(size, Length):
        is_one_count = not size.constant and list(size.terms.values()) == [1]
        for count in size.terms:
            count.needs.append(rows if is_one_count else inf)
            for source in count.sources:
                need(source, count.needs[-1])


def computed(b: Builder, size: Size, rows: float = inf) -> Value:
    """As a Signed32 scalar. With `rows`, the caller does not tell larger sizes from that one."""
    need(size, rows)
    if not isinstance(size, Length):
        return b.constant(size, I32)
    return b.add(b.total([b.mul(count.value, factor) for count, factor in size.terms.items()]), size.constant)


def smaller(b: Builder, first: Size, second: Size) -> Size:
    if highest(first - second) <= 0 or lowest(first - second) >= 0:
        return first if highest(first - second) <= 0 else second
    most = min(highest(first), highest(second))
    # In float, because some releases turn an integer Maximum and Minimum into a layer that takes no integers.
    value = b.minimum(*(b.cast(computed(b, size, most), F32) for size in (first, second)))
    return counted(
        b.cast(value, I32),
        most,
        min(lowest(first), lowest(second)),
        predicted=is_predicted(first) or is_predicted(second),
    )


def larger(b: Builder, first: Size, second: Size) -> Size:
    return smaller(b, first * -1, second * -1) * -1
