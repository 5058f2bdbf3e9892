"""A network on its way to a file, with what the report and the verification need to know about it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from armnnc.network import Network, Value
from armnnc.network.tensor import Array, Shape
from armnnc.serializer.releases import DEFAULT_RELEASE

NoteKind = Literal["note", "warning", "approximation", "float_fallback"]
_MAX_MARKS = 4


class Note(NamedTuple):
    kind: NoteKind
    text: str


class View(NamedTuple):
    """How a source tensor's elements come to the order in which the file holds them."""

    shape: Shape = ()
    order: Shape = ()

    def apply(self, source: Array) -> Array:
        return source.reshape(self.shape).transpose(self.order) if self.order else source


@dataclass
class Draft:
    release: str = DEFAULT_RELEASE
    network: Network = field(default_factory=Network)
    notes: dict[Note, None] = field(default_factory=dict)
    # The source tensors that a value holds, by name, earliest first.
    marks: dict[Value, dict[str, View]] = field(default_factory=dict)

    def note(self, kind: NoteKind, text: str) -> None:
        self.notes[Note(kind, text)] = None

    def mark(self, value: Value, name: str, view: View = View()) -> None:  # noqa: B008 (immutable)
        if value.producer and len(names := self.marks.setdefault(value, {})) < _MAX_MARKS:
            names.setdefault(name, view)
