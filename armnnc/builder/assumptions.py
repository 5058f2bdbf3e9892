"""What one lowering of a model takes for granted about the integers that it reads at run time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from armnnc.network import Value
from armnnc.network.intervals import Interval
from armnnc.network.tensor import Array

if TYPE_CHECKING:
    from armnnc.builder.lengths import Size

# A node's location, and which of its axes.
Place = tuple[str, int]


class Room(NamedTuple):
    """An axis that is as long as a number says."""

    place: Place
    number: Value
    size: "Size"
    # Whether the number may be larger than the size can be.
    is_cut: bool
    # Whether the source makes the axis in every run.
    is_certain: bool


@dataclass
class Assumptions:
    max_rows: int | None = None
    # Whether an axis without a bound gets a guessed room, to learn which it needs, in place of `max_rows`.
    guesses_rooms: bool = False
    # The ranges that the user has stated for inputs.
    stated: Mapping[Value, Interval] = field(default_factory=dict)
    # Whether a slice at an offset must lie inside its tensor, rather than be cut at the ends as the source cuts it.
    slices_fit: bool = False
    # The least and the greatest length that an earlier lowering has found the source to run on.
    known_rooms: Mapping[Place, tuple[int, int]] = field(default_factory=dict)

    # What this lowering has found. `replace` leaves it behind.
    cuts_slices: bool = field(default=False, init=False)
    # Whether the offset of such a slice is the model's own choice, within bounds that let it leave the tensor.
    model_cuts_slices: bool = field(default=False, init=False)
    rooms: list[Room] = field(default_factory=list, init=False)
    equalities: list[tuple["Size", "Size"]] = field(default_factory=list, init=False)
    # For a scalar that a demand holds to fewer numbers: its size within those.
    narrowed: dict[Value, "Size"] = field(default_factory=dict, init=False)
    # What tensors hold, as sizes. It follows from `narrowed`, so the two change together.
    entries: dict[Value, Array] = field(default_factory=dict, init=False)
    # The sizes that scalars were computed from, of those that no demand narrows.
    computed: dict[Value, "Size"] = field(default_factory=dict, init=False)

    @property
    def guessed(self) -> list[Room]:
        return [room for room in self.rooms if room.is_cut and self.guesses_rooms]

    def narrow(self, narrowed: dict[Value, "Size"]) -> None:
        if narrowed is not self.narrowed:
            self.narrowed = narrowed
            self.entries = {}
