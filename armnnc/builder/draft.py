"""A network on its way to a file, with what the report and the verification need to know about it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from armnnc.network import Network, Value
from armnnc.network.contract import Limits
from armnnc.network.names import View, read_name
from armnnc.target import Target

NoteKind = Literal["note", "warning", "approximation", "float_fallback"]
_MAX_MARKS = 4


class Note(NamedTuple):
    kind: NoteKind
    text: str


class Demand(NamedTuple):
    """The file is right only while the value stays within the limits."""

    value: Value
    limits: Limits


@dataclass
class Draft:
    target: Target = field(default_factory=Target)
    network: Network = field(default_factory=Network)
    notes: dict[Note, None] = field(default_factory=dict)
    # The source tensors that a value holds, by name, earliest first.
    marks: dict[Value, dict[str, View]] = field(default_factory=dict)
    # For what the source casts to double, or back to float. The first pass is the last to need it.
    is_double: dict[Value, bool] = field(default_factory=dict)
    # Those of the lowerings, until they have gone into the contract.
    demands: list[Demand] = field(default_factory=list)

    def __post_init__(self) -> None:
        """A loaded network brings its marks along, in its layers' names."""
        for layer in () if self.marks else self.network.layers:
            if (named := read_name(layer)) and named[1] is not None:
                self.mark(layer.outputs[0], named[0], named[1])

    def note(self, kind: NoteKind, text: str) -> None:
        self.notes[Note(kind, text)] = None

    def mark(self, value: Value, name: str, view: View = View()) -> None:  # noqa: B008 (immutable)
        if value.producer and len(names := self.marks.setdefault(value, {})) < _MAX_MARKS:
            names.setdefault(name, view)
