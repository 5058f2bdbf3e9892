"""What a lowering relies on at run time. The contract turns it into limits of inputs, or into guards."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from armnnc.builder import Builder
from armnnc.builder.draft import Demand
from armnnc.builder.gathering import with_safe_padding
from armnnc.builder.lengths import demand
from armnnc.builder.padded import Padding, padding_of, plain
from armnnc.network import Value
from armnnc.network.contract import Limits
from armnnc.network.intervals import Interval, bounds


def within_table(b: Builder, indices: Value, size: int | Sequence[int], *, from_the_end: bool = False) -> Value:
    """With several sizes, the last axis holds coordinates. Negative indices may count `from_the_end`."""
    sizes = np.atleast_1d(size).tolist()
    if plain(b, indices).is_constant or Padding.POSITIONS in padding_of(indices):
        return indices
    data = with_safe_padding(b, indices)
    columns = [data] if len(set(sizes)) == 1 else b.split(data, -1, len(sizes))
    for column, rows in zip(columns, sizes):
        limits = Limits(-rows if from_the_end else 0, rows - 1, "table", b.origin.location)
        if not bounds(column).is_within(Interval(limits.low, limits.high)):
            b.draft.demands.append(Demand(column, limits))
    return indices


def within_room(b: Builder, length: Value, room: int) -> None:
    demand(b, length, -np.inf, room, "room")


@contextmanager
def only_if(b: Builder, holds: Value) -> Iterator[None]:
    """What is demanded in this block counts only where the scalar condition holds."""
    first = len(b.draft.demands)
    yield
    b.draft.demands[first:] = [
        Demand(b.select(holds, value, np.clip(0, limits.low, limits.high)), limits)
        for value, limits in b.draft.demands[first:]
    ]
