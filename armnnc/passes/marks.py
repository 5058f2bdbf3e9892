"""Keeps track of which value holds which source tensor, and writes that into the layer names."""

from dataclasses import replace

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
    """Without the dead layers, and with their marks moved to live ones where possible."""
    pruned = replace(draft, notes=dict(draft.notes), marks={value: dict(each) for value, each in draft.marks.items()})
    for layer in reversed(draft.network.layers):
        _carry(pruned, layer, upwards=True)
    pruned.network = draft.network.ending_at(draft.network.outputs)
    live = (value for layer in pruned.network.layers for value in layer.outputs)
    pruned.marks = {value: pruned.marks[value] for value in live if value in pruned.marks}
    return pruned


def name_layers(draft: Draft) -> None:
    for layer in draft.network.layers:
        _carry(draft, layer, upwards=False)
        marks = draft.marks.get(layer.outputs[0], {})
        own = layer.origin.tensor
        tensor = own if own in marks else next(iter(marks), own)
        layer.name = layer_name(tensor, marks.get(tensor))
