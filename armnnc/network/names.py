"""The layer names that say which source tensor a layer holds.

    NAME #step                        is on the way to the source's tensor NAME
    NAME #out                         is that tensor
    NAME #out 1x8x4x4>0,2,3,1         is that tensor, reshaped and transposed so
    NAME #out rows 0:1:1 of 50x768    is [:, 0:1:1] of that tensor, reshaped to [-1, 50, 768]
    NAME #out centred 768+0.001       is that tensor, with each 768 elements shifted to a mean of 0.001

The last two may follow each other, in this order. Verification reads the names back, so it needs nothing but the
file. The bindings of a model's state are known by their endings too. Stored files depend on this format.
"""

import re
from math import prod
from typing import NamedTuple

import numpy as np

from armnnc.network.graph import Layer, Origin
from armnnc.network.shapes import inverse_order, permuted
from armnnc.network.tensor import Array, Shape

STATE_IN, STATE_OUT = ":state_in", ":state_out"
# An output with only a cache's new rows has another name and id, so that a host which expects all rows fails.
NEW_ROWS, NEW_ROWS_ID = ":new", 2**29
_NAME = re.compile(
    r"(?P<tensor>.*) #(?:step|(?P<out>out)(?: (?P<shape>\d+(?:x\d+)*)>(?P<order>\d+(?:,\d+)*)"
    r"|(?: rows (?P<rows>\d+:\d+:[1-9]\d* of [1-9]\d*x[1-9]\d*))?"
    r"(?: centred (?P<width>[1-9]\d*)\+(?P<mean>\d+(?:\.\d+)?(?:e[-+]\d\d?)?))?))",
    re.S,
)


class Rows(NamedTuple):
    """Of a tensor reshaped to [-1, size, inner], these indices on the middle axis."""

    taken: range
    size: int
    inner: int


class Centring(NamedTuple):
    """Each run of `width` elements is shifted so that it has this mean."""

    width: int
    mean: float


class View(NamedTuple):
    """How the file holds a source tensor: reshaped and transposed, or else in part, or centred, or both."""

    shape: Shape = ()
    order: Shape = ()
    rows: Rows | None = None
    centring: Centring | None = None

    @property
    def is_whole(self) -> bool:
        """Whether it has the source's very elements."""
        return not (self.rows or self.centring)

    def elements_of(self, source: Array) -> Array:
        """Those that the file holds. A tensor that does not fit stays as it is, so that its shape is reported."""
        if self.rows and source.size % (self.rows.size * self.rows.inner) == 0:
            taken, size, inner = self.rows
            source = source.reshape(-1, size, inner)[:, taken.start : taken.stop : taken.step]
        if self.centring and source.size % self.centring.width == 0:
            runs = source.reshape(-1, self.centring.width)
            with np.errstate(all="ignore"):
                source = (runs - (runs.mean(1, np.float64, keepdims=True) - self.centring.mean)).astype(source.dtype)
        return source

    def apply(self, source: Array) -> Array:
        """Puts them in the file's order."""
        return source.reshape(self.shape).transpose(self.order) if self.order else source

    def undo(self, held: Array) -> Array:
        """Puts them back in the source's order."""
        if not self.order:
            return held
        return held.reshape(permuted(self.shape, self.order)).transpose(inverse_order(self.order))


def layer_name(tensor: str, view: View | None) -> str:
    """Without a view, the layer is only on the way to the tensor."""
    if view is None:
        return f"{tensor} #step"
    name = f"{tensor} #out"
    if view.order:
        name += f" {'x'.join(map(str, view.shape))}>{','.join(map(str, view.order))}"
    if view.rows:
        taken, size, inner = view.rows
        name += f" rows {taken.start}:{taken.stop}:{taken.step} of {size}x{inner}"
    if view.centring:
        name += f" centred {view.centring.width}+{view.centring.mean:.9g}"
    return name


def _numbers(text: str) -> Shape:
    return tuple(map(int, re.findall(r"\d+", text)))


def read_name(layer: Layer) -> tuple[str, View | None] | None:
    """The arguments of `layer_name`, if armnnc named the layer."""
    if not (match := _NAME.fullmatch(layer.name)):
        return None
    if not match["out"]:
        return match["tensor"], None
    view = View()
    if match["shape"]:
        view = View(_numbers(match["shape"]), _numbers(match["order"]))
        if prod(view.shape) != layer.outputs[0].size or sorted(view.order) != list(range(len(view.shape))):
            return match["tensor"], None
    if match["rows"]:
        start, stop, step, size, inner = _numbers(match["rows"])
        view = view._replace(rows=Rows(range(start, stop, step), size, inner))
    if match["width"]:
        view = view._replace(centring=Centring(int(match["width"]), float(match["mean"])))
    return match["tensor"], view


def words_in(name: str) -> set[str]:
    """Of a name such as attention_mask or positionIds, in lower case."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}


def origin_by_name(layer: Layer) -> Origin:
    """As much of its origin as a loaded layer can tell."""
    named = read_name(layer)
    tensor = named[0] if named else layer.name
    return Origin(f"layer {tensor!r}", tensor)
