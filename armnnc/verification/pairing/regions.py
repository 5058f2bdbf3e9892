"""What lies between a tensor and the compared tensors before it, in the source and in the file."""

from collections.abc import Collection, Iterable
from math import prod
from typing import Any, NamedTuple

from armnnc import network as nn
from armnnc.network import Layer, Trait, Value
from armnnc.network.tensor import UNSCALED
from armnnc.parsers.source import Graph, Node, Precision
from armnnc.verification.pairing.dynamic import INTEGER_PRODUCTS, QUANTIZER, dynamic_nodes, has_float_form
from armnnc.verification.pairing.pairs import Pairing

# TfLite's integer resize steps through the image in this share of a pixel.
_RESIZE_RESOLUTION = 1024


class Region(NamedTuple):
    """Counts are along the worst path."""

    # In the source:
    precision: Precision = Precision.Plain
    roundings: int = 0
    dynamic: bool = False  # it quantises float activations at run time
    pixel_drift: float = 0.0  # how far an integer resize reads from the right place
    # In the file:
    products: int = 0  # convolutions and matrix products
    product: Layer | None = None  # the last of them
    terms: int = 1  # of the sums in means, pools and normalisations
    jumps: bool = False  # the least error can change a result by a whole unit
    stateful: bool = False  # it reads quantised state, which the file has carried on by itself
    unpaired: Layer | None = None  # a layer that rounds, and that belongs to no node of the source

    @property
    def is_smooth(self) -> bool:
        """Whether small errors stay small."""
        return not (self.jumps or self.roundings or self.dynamic or self.precision > Precision.Tabulated)

    def hides_rounding(self, *, ends_rounded: bool) -> bool:
        """Whether the source rounds to a quantised type on the way, where no comparison sees it."""
        inside_a_node = self.precision in (Precision.Recurrent, Precision.Accumulated)
        return self.dynamic or self.stateful or inside_a_node or self.roundings > (1 if ends_rounded else 0)


def _worst(regions: Iterable[Region]) -> Region:
    listed = list(regions)
    if len(listed) < 2:
        return listed[0] if listed else Region()
    fields: dict[str, Any] = dict(zip(Region._fields, zip(*listed)))
    layers = {name: next(filter(None, fields.pop(name)), None) for name in ("product", "unpaired")}
    return Region(**{name: max(values) for name, values in fields.items()}, **layers)  # type: ignore[arg-type]


def _pixel_drift(graph: Graph, node: Node) -> float:
    corners = int(bool(graph.attributes(node).get("align_corners")))
    given, made = (graph.port(key).shape or () for key in (node.reads[0], node.writes[0]))
    drift = 0.0
    for before, after in zip(given[1:3], made[1:3]):
        if isinstance(before, str) or isinstance(after, str):
            return 0.0
        stride = _RESIZE_RESOLUTION * (before - corners) / max(after - corners, 1)
        drift += abs(stride - round(stride)) * after / _RESIZE_RESOLUTION
    return drift


def _through_node(graph: Graph, node: Node, before: Region, *, is_dynamic: bool, in_float: bool) -> Region:
    precision, rounds, dynamic, drift = graph.precision(node), graph.rounds(node), False, 0.0
    if is_dynamic:
        precision, dynamic = Precision.Plain, not (in_float and has_float_form(graph.format, node))
    elif node.operator == QUANTIZER:
        precision, rounds = Precision.Plain, True
    elif node.operator in INTEGER_PRODUCTS:
        precision = Precision.Tabulated  # the file sums them in float32
    elif node.operator == "RESIZE_BILINEAR" and rounds and (drift := _pixel_drift(graph, node)):
        precision = Precision.Tabulated
    return before._replace(
        precision=max(precision, before.precision),
        roundings=before.roundings + rounds,
        dynamic=before.dynamic or dynamic,
        pixel_drift=before.pixel_drift + drift,
    )


def _source_regions(pairing: Pairing, fed: Collection[str], *, in_float: bool) -> dict[str, Region]:
    found: dict[str, Region] = {}
    varying, dynamic = set(pairing.inputs.values()), dynamic_nodes(pairing)
    for node in pairing.nodes:
        varies = not varying.isdisjoint(node.reads) or node.operator == "READ_VARIABLE"
        # Both sides prepare constants alike, and what they do to them is part of no other tensor's region.
        reads = [key for key in node.reads if key in found and key not in fed and (key in varying or not varies)]
        region = _through_node(
            pairing.graph,
            node,
            _worst(found[key] for key in reads),
            is_dynamic=node.position in dynamic,
            in_float=in_float,
        )
        found |= dict.fromkeys(node.writes, region)
        varying.update(node.writes if varies else ())
    return found


def rounds(layer: Layer) -> bool:
    """Whether a layer of the file computes something, and rounds that to a quantised type."""
    output = layer.outputs[0]
    if not output.data_type.is_quantized:
        return False
    if isinstance(layer.descriptor, nn.QuantizeDescriptor):
        return True
    only_places = isinstance(layer.descriptor, nn.ConcatDescriptor | nn.StackDescriptor | nn.PadDescriptor)
    return output.quantization != UNSCALED and not (only_places or layer.traits & (Trait.MOVES_DATA | Trait.SELECTS))


def _terms(layer: Layer) -> int:
    """The length of the sum behind each element, in a layer without weights."""
    descriptor, x = layer.descriptor, layer.inputs[0]
    if layer.traits & (Trait.MULTIPLIES | Trait.SELECTS | Trait.DISCONTINUOUS):
        return 1
    if isinstance(descriptor, nn.SoftmaxDescriptor | nn.LogSoftmaxDescriptor):
        return x.shape[descriptor.axis]
    if isinstance(descriptor, nn.InstanceNormalizationDescriptor):
        return prod(x.shape[1:3] if descriptor.data_layout is nn.DataLayout.NHWC else x.shape[2:])
    if isinstance(descriptor, nn.Pooling2dDescriptor | nn.Pooling3dDescriptor):
        return min(descriptor.pool_width * descriptor.pool_height * getattr(descriptor, "pool_depth", 1), x.size)
    return x.size // max(layer.outputs[0].size, 1) if Trait.REDUCES in layer.traits else 1


def _through_layer(layer: Layer, before: Region) -> Region:
    multiplies, output = Trait.MULTIPLIES in layer.traits, layer.outputs[0]
    truncates = layer.inputs[0].data_type.is_float and not output.data_type.is_float
    return before._replace(
        products=before.products + multiplies,
        product=layer if multiplies else before.product,
        terms=before.terms + max(_terms(layer) - 1, 0),
        jumps=before.jumps or truncates or Trait.DISCONTINUOUS in layer.traits,
    )


def _file_regions(pairing: Pairing, fed: Collection[Value]) -> dict[Value, Region]:
    state = (binding.value for binding in pairing.network.inputs if binding.name not in pairing.inputs)
    found = {value: Region(stateful=True) for value in state if value.data_type.is_quantized}
    for layer in pairing.layers:
        region = _through_layer(layer, _worst(found[x] for x in layer.inputs if x in found and x not in fed))
        if not region.unpaired and rounds(layer) and pairing.is_foreign(layer):
            region = region._replace(unpaired=layer)
        found |= dict.fromkeys(layer.outputs, region)
    return found


def regions_of(pairing: Pairing, fed: Collection[Value], *, in_float: bool = False) -> dict[Value, Region]:
    """For each paired value, if those in `fed` are replaced by the source's own tensors.

    With `in_float`, the source's dynamic-range nodes have been made to compute in float.
    """
    probes = pairing.probes
    keys = {probe.key for value in fed for probe in probes[value] if probe.moment is None}
    in_source, in_file = _source_regions(pairing, keys, in_float=in_float), _file_regions(pairing, fed)
    # Passes drop and reorder nodes that only rearrange a tensor. Whichever of its forms the file computes first has
    # the region of the one that the source does.
    origins: dict[Value, Value] = {}
    copies: set[Value] = set()
    for layer in pairing.layers:
        if isinstance(layer.descriptor, nn.ReshapeDescriptor | nn.TransposeDescriptor):
            x = layer.inputs[0]
            origins[layer.output] = origins.get(x, x)
            copies.update(layer.outputs if x in fed or x in copies else ())
    forms: dict[Value, list[Region]] = {}
    for value, listed in probes.items():
        forms.setdefault(origins.get(value, value), []).extend(in_source.get(probe.key, Region()) for probe in listed)
    return {
        value: _worst(
            [
                in_file.get(value, Region()),
                *(in_source.get(probe.key, Region()) for probe in listed),
                *(() if value in copies else forms[origins.get(value, value)]),
            ]
        )
        for value, listed in probes.items()
    }
