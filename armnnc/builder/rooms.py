"""The room for an axis that is as long as a number says, as that of a Range is.

It comes from the number's bounds or from --max-rows. Without those, a first lowering guesses it, and learns from the
lengths that must be equal which numbers the source runs on: a padding mask is as long as what it masks.
"""

from typing import TYPE_CHECKING

import numpy as np

from armnnc.builder.assumptions import Assumptions, Place, Room
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import (
    Size,
    Symbol,
    as_narrowed,
    assume_within,
    clipped,
    computed,
    counted,
    demand,
    highest,
    is_read,
    is_wide,
    lowest,
    symbols_in,
    table_of,
)
from armnnc.network import Value
from armnnc.network.tensor import Array

if TYPE_CHECKING:
    from armnnc.builder.arithmetic import Arithmetic

_LEAST_GUESS = 1024


def with_room(b: "Arithmetic", size: Size) -> Size:
    """As the size of a new axis. A negative number gives 0."""
    if not is_read(size):
        return size
    known, location = b.assumptions, b.origin.location
    place = location, sum(room.place[0] == location for room in known.rooms)
    number = computed(b, size)
    size = as_narrowed(b, size)
    is_cut = False
    if place in known.known_rooms:
        least, most = known.known_rooms[place]
        size = clipped(b, assume_within(b, size, least or -np.inf, most), least, most)
    else:
        own = _guess(b) if is_wide(size) else highest(size)
        most = own if known.guesses_rooms or not known.max_rows else known.max_rows
        is_cut = highest(size) > most
        size = _cut_to(b, number, most) if is_cut else clipped(b, size, 0, most)
    known.rooms.append(Room(place, number, size, is_cut, not b.may_be_discarded))
    return size


def _guess(b: "Arithmetic") -> int:
    return max([_LEAST_GUESS, *(2 * size for binding in b.draft.network.inputs for size in binding.value.shape)])


def _cut_to(b: "Arithmetic", number: Value, most: int) -> Size:
    if not b.assumptions.guesses_rooms:
        demand(b, number, -np.inf, most, "room")
    return counted(b.cast(b.clamp(b.cast(number, F32), 0, most), I32), most, kind="predicted")


def learned_rooms(known: Assumptions) -> dict[Place, tuple[int, int]]:
    """For the axes that the equalities hold to fewer lengths than they had room for."""
    allowed = _allowed_numbers(known.equalities)
    learned = {}
    for room in (each for each in known.rooms if each.is_certain and each.place not in known.known_rooms):
        lengths = _possible(room.size, allowed)
        if lengths.size and (lengths.min(), lengths.max()) != (lowest(room.size), highest(room.size)):
            # The last length of a cut axis stands for all larger numbers too.
            is_open_ended = room.is_cut and lengths.max() == highest(room.size) and lengths.size > 1
            if not is_open_ended:
                learned[room.place] = int(lengths.min()), int(lengths.max())
    return learned


def _possible(size: Size, allowed: dict[Symbol, Array]) -> Array:
    symbols = symbols_in(size)
    if len(symbols) != 1 or not symbols <= allowed.keys():
        return np.array([lowest(size), highest(size)])
    return np.asarray(table_of(size)[allowed[symbols.pop()]])


def _allowed_numbers(equalities: list[tuple[Size, Size]]) -> dict[Symbol, Array]:
    """For each symbol, which of its numbers are left. One equality may narrow what another allows."""
    allowed: dict[Symbol, Array] = {}
    pairs = [pair for first, second in equalities for pair in ((first, second), (second, first))]
    has_changed = True
    while has_changed:
        has_changed = False
        for size, other in pairs:
            others = _possible(other, allowed)
            if len(symbols_in(size)) == 1 and not is_wide(size) and others.size:
                (symbol,) = symbols_in(size)
                table = table_of(size)
                before = allowed.get(symbol, np.ones(table.size, bool))
                allowed[symbol] = before & (table >= others.min()) & (table <= others.max())
                has_changed |= not np.array_equal(before, allowed[symbol])
    return allowed
