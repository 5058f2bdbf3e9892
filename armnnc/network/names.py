"""The layer names that say which source tensor a layer holds.

A name ends in ` #out` if the layer's output is the source tensor of that name, in ` #out 1x8x4x4>0,2,3,1` if it
is that tensor reshaped and transposed so, and in ` #step` if it is on the way to it. Verification reads the names
back, so it needs nothing but the file. The bindings of a model's state are known by their endings too. Stored files
depend on this format.
"""

import re
from math import prod
from typing import NamedTuple

from armnnc.network.graph import Layer, Origin
from armnnc.network.tensor import Array, Shape

STATE_IN, STATE_OUT = ":state_in", ":state_out"
_NAME = re.compile(r"(?P<tensor>.*) #(?:step|(?P<out>out)(?: (?P<shape>\d+(?:x\d+)*)>(?P<order>\d+(?:,\d+)*))?)", re.S)


class View(NamedTuple):
    """How a source tensor's elements come to the order in which the file holds them."""

    shape: Shape = ()
    order: Shape = ()

    def apply(self, source: Array) -> Array:
        return source.reshape(self.shape).transpose(self.order) if self.order else source


def layer_name(tensor: str, view: View | None) -> str:
    """Without a view, the layer is only on the way to the tensor."""
    if view is None:
        return f"{tensor} #step"
    layout = f" {'x'.join(map(str, view.shape))}>{','.join(map(str, view.order))}" if view.order else ""
    return f"{tensor} #out{layout}"


def read_name(layer: Layer) -> tuple[str, View | None] | None:
    """The arguments of `layer_name`, if armnnc named the layer."""
    if not (match := _NAME.fullmatch(layer.name)):
        return None
    if not match["shape"]:
        return match["tensor"], View() if match["out"] else None
    shape, order = tuple(map(int, match["shape"].split("x"))), tuple(map(int, match["order"].split(",")))
    fits = prod(shape) == layer.outputs[0].size and sorted(order) == list(range(len(shape)))
    return match["tensor"], View(shape, order) if fits else None


def origin_by_name(layer: Layer) -> Origin:
    """As much of its origin as a loaded layer can tell."""
    named = read_name(layer)
    tensor = named[0] if named else layer.name
    return Origin(f"layer {tensor!r}", tensor)
