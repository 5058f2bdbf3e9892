"""Keeps track of which value holds which source tensor, and writes that into the layer names.

A name ends in ` #out` if the layer's output is the source tensor of that name, in ` #out 1x8x4x4>0,2,3,1` if it
is that tensor reshaped and transposed so, and in ` #step` if it is a step on the way to it. Verification reads
the names back, so it needs nothing but the file. Stored files depend on this format.
"""

import re
from math import prod

from armnnc import network as nn
from armnnc.builder.draft import Draft, View
from armnnc.network import DataType, Layer
from armnnc.network.shapes import inverse_order, permuted
from armnnc.network.tensor import Shape

_NAME = re.compile(r"(?P<tensor>.*) #(?:step|(?P<out>out)(?: (?P<shape>\d+(?:x\d+)*)>(?P<order>\d+(?:,\d+)*))?)", re.S)


def _transposed(view: View, shape: Shape, order: Shape) -> View | None:
    """The view of a value of that shape after a further transpose, if one view can say it."""
    if not view.order:
        return View(shape, order)
    if permuted(view.shape, view.order) != shape:
        return None
    combined = permuted(view.order, order)
    return View() if list(combined) == sorted(combined) else View(view.shape, combined)


def _carry(draft: Draft, layer: Layer, *, upwards: bool) -> None:
    """Marks the other end of a layer that only rearranges or narrows its input."""
    descriptor = layer.descriptor
    narrows = layer.kind == "Cast" and (layer.inputs[0].data_type, layer.output.data_type) == (
        DataType.Float32,
        DataType.Float16,
    )
    if not (isinstance(descriptor, nn.ReshapeDescriptor | nn.TransposeDescriptor) or (narrows and upwards)):
        return
    start, end = (layer.output, layer.inputs[0]) if upwards else (layer.inputs[0], layer.output)
    for name, view in draft.marks.get(start, {}).items():
        moved: View | None = view
        if isinstance(descriptor, nn.TransposeDescriptor):
            order = descriptor.dim_mappings
            moved = _transposed(view, start.shape, inverse_order(order) if upwards else order)
        if moved is not None:
            draft.mark(end, name, moved)


def finish(draft: Draft) -> Draft:
    """Drops the dead layers, having moved their marks to live ones where possible."""
    network = draft.network
    for layer in reversed(network.layers):
        _carry(draft, layer, upwards=True)
    network.layers = network.live_layers()
    draft.marks = {
        value: draft.marks[value] for layer in network.layers for value in layer.outputs if value in draft.marks
    }
    return draft


def name_layers(draft: Draft) -> None:
    for layer in draft.network.layers:
        _carry(draft, layer, upwards=False)
        if marks := draft.marks.get(layer.outputs[0]):
            own = layer.origin.tensor
            tensor = own if own in marks else next(iter(marks))
            shape, order = marks[tensor]
            layout = f" {'x'.join(map(str, shape))}>{','.join(map(str, order))}" if order else ""
            layer.name = f"{tensor} #out{layout}"
        else:
            layer.name = f"{layer.origin.tensor} #step"


def read_name(layer: Layer) -> tuple[str, View | None] | None:
    """The source tensor in a name that armnnc gave, and its view unless the layer is only a step."""
    if not (match := _NAME.fullmatch(layer.name)):
        return None
    if not match["shape"]:
        return match["tensor"], View() if match["out"] else None
    shape, order = tuple(map(int, match["shape"].split("x"))), tuple(map(int, match["order"].split(",")))
    fits = prod(shape) == layer.outputs[0].size and sorted(order) == list(range(len(shape)))
    return match["tensor"], View(shape, order) if fits else None
