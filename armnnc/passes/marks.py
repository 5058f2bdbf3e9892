"""Keeps track of which value holds which source tensor, and writes that into the layer names."""

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import DataType, Layer
from armnnc.network.names import View, layer_name
from armnnc.network.shapes import inverse_order, permuted
from armnnc.network.tensor import Shape


def _transposed(view: View, shape: Shape, order: Shape) -> View | None:
    """The view of a value of that shape after a further transpose, if one view can say it."""
    if not view.is_whole:
        return None
    if not view.order:
        return View(shape, order)
    if permuted(view.shape, view.order) != shape:
        return None
    combined = permuted(view.order, order)
    return View() if list(combined) == sorted(combined) else View(view.shape, combined)


def _carry(draft: Draft, layer: Layer, *, upwards: bool) -> None:
    """Marks the other end of a layer that only rearranges or narrows its input."""
    descriptor = layer.descriptor
    types = layer.inputs[0].data_type, layer.outputs[0].data_type
    narrows = isinstance(descriptor, nn.CastDescriptor) and types == (DataType.Float32, DataType.Float16)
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


def prune(draft: Draft) -> Draft:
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
        marks = draft.marks.get(layer.outputs[0], {})
        own = layer.origin.tensor
        tensor = own if own in marks else next(iter(marks), own)
        layer.name = layer_name(tensor, marks.get(tensor))
