"""What lies between a tensor and the compared tensors before it, in the source and in the file."""

from collections.abc import Collection, Iterable
from math import prod
from typing import Any, NamedTuple

from armnnc import network as nn
from armnnc.network import Layer, Trait, Value
from armnnc.network.tensor import UNSCALED
from armnnc.parsers.source import Graph, Node, Precision
from armnnc.parsers.traits import OpTrait
from armnnc.verification.pairing.dynamic import dynamic_nodes, rounded_operands
from armnnc.verification.pairing.pairs import Pairing

# TfLite's integer resize steps through the image in this share of a pixel.
_RESIZE_RESOLUTION = 1024


class Region(NamedTuple):
    """Counts are along the worst path."""

    # In the source:
    precision: Precision = Precision.Plain
    roundings: int = 0
    dynamic: bool = False  # it quantises float activations at run time
    folded: bool = False  # the file does not hold those activations, so the effect of that cannot be measured
    constant_step: float = 0.0  # of a quantised constant that the source computes, and the file has folded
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


def _through_node(graph: Graph, node: Node, before: Region, *, is_dynamic: bool) -> Region:
    precision, rounds, drift = graph.precision(node), graph.rounds(node), 0.0
    if is_dynamic:
        precision = Precision.Plain
    elif OpTrait.DYNAMIC_QUANTIZER in node.traits:
        precision, rounds = Precision.Plain, True
    elif OpTrait.INTEGER_PRODUCT in node.traits:
        precision = Precision.Tabulated  # the file sums them in float32
    elif node.operator == "RESIZE_BILINEAR" and rounds and (drift := _pixel_drift(graph, node)):
        precision = Precision.Tabulated
    return before._replace(
        precision=max(precision, before.precision),
        roundings=before.roundings + rounds,
        pixel_drift=before.pixel_drift + drift,
    )


def _of_constant(pairing: Pairing, key: str, region: Region) -> Region:
    """Both sides quantise a float constant alike. Each kernel that computes on a quantised one may be a step off."""
    graph, maker = pairing.graph, pairing.makers.get(key)
    steps = graph.quantization(key)
    if not (steps and maker and any(map(graph.quantization, maker.reads))):
        return Region()
    return Region(constant_step=region.roundings * max(steps.scales))


def _source_regions(pairing: Pairing, fed: Collection[str], in_float: Collection[int]) -> dict[str, Region]:
    found: dict[str, Region] = {}
    variables = {pair.key for pair in pairing if pair.is_state}
    varying, dynamic = {*pairing.inputs.values(), *variables}, dynamic_nodes(pairing)
    held = {*fed, *pairing.inputs.values()}
    for node in pairing.nodes:
        varies = not varying.isdisjoint(node.reads) or OpTrait.READS_STATE in node.traits
        before = _worst(
            _of_constant(pairing, key, found[key]) if varies and key not in varying else found[key]
            for key in node.reads
            if key in found and key not in fed
        )
        region = _through_node(pairing.graph, node, before, is_dynamic=node.position in dynamic)
        if node.position in dynamic and node.position not in in_float:
            is_folded = not held.issuperset(rounded_operands(pairing, node))
            region = region._replace(dynamic=True, folded=region.folded or is_folded)
        found |= dict.fromkeys([*node.writes, *variables.intersection(node.reads)], region)
        varying.update(node.writes if varies else ())
    return found


def rounds(layer: Layer) -> bool:
    """Whether a layer of the file computes something, and rounds that to a quantised type."""
    output = layer.outputs[0]
    if not output.data_type.is_quantized:
        return False
    if isinstance(layer.descriptor, nn.QuantizeDescriptor):
        return True
    return output.quantization != UNSCALED and not layer.traits & (Trait.PLACES | Trait.SELECTS)


def summed_terms(layer: Layer) -> int:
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
        terms=before.terms + max(summed_terms(layer) - 1, 0),
        jumps=before.jumps or truncates or Trait.DISCONTINUOUS in layer.traits,
    )


def _file_regions(pairing: Pairing, fed: Collection[Value]) -> dict[Value, Region]:
    carried = (taken.value for taken, given in pairing.state.items() if given.value not in fed)
    found = {value: Region(stateful=True) for value in carried if value.data_type.is_quantized}
    for layer in pairing.layers:
        region = _through_layer(layer, _worst(found[x] for x in layer.inputs if x in found and x not in fed))
        if not region.unpaired and rounds(layer) and pairing.is_foreign(layer):
            region = region._replace(unpaired=layer)
        found |= dict.fromkeys(layer.outputs, region)
    return found


def regions_of(pairing: Pairing, fed: Collection[Value], in_float: Collection[int] = ()) -> dict[Value, Region]:
    """For each paired value, if those in `fed` are replaced by the source's own tensors.

    `in_float` has the positions of the dynamic nodes that have been made to compute in float.
    """
    keys = {pair.key for value in fed for pair in pairing.pairs[value] if pair.moment is None}
    in_source, in_file = _source_regions(pairing, keys, in_float), _file_regions(pairing, fed)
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
    for value, listed in pairing.pairs.items():
        forms.setdefault(origins.get(value, value), []).extend(in_source.get(pair.key, Region()) for pair in listed)
    return {
        value: _worst(
            [
                in_file.get(value, Region()),
                *(in_source.get(pair.key, Region()) for pair in listed),
                *(() if value in copies else forms[origins.get(value, value)]),
            ]
        )
        for value, listed in pairing.pairs.items()
    }
