"""Tells the user which nodes the source has quantised and the file computes in float."""

from collections import defaultdict

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Network, Trait, Value
from armnnc.network.graph import Origin, before_moves
from armnnc.passes.matching import clamp_bounds, stored_form


def _comes_quantized(value: Value) -> bool:
    value = before_moves(value)
    return bool(value.quantization or stored_form(value))


def _leaving_quantized(network: Network) -> set[Value]:
    """The values that reach a Quantize with no more than movement and clamping on the way."""
    found: set[Value] = set()
    for layer in reversed(network.layers):
        passes_on = Trait.MOVES_DATA in layer.traits or clamp_bounds(layer.outputs[0])
        if isinstance(layer.descriptor, nn.QuantizeDescriptor) or (passes_on and layer.output in found):
            found.add(layer.inputs[0])
    return found


def _quantized_nodes(network: Network) -> dict[Origin, str]:
    """The nodes with quantised inputs, and a quantised result or weights; and the words for each in float."""
    by_origin: dict[Origin, list[Layer]] = defaultdict(list)
    for layer in network.layers:
        by_origin[layer.origin].append(layer)
    leaving = _leaving_quantized(network)
    found = {}
    for origin, layers in by_origin.items():
        made = {value for layer in layers for value in layer.outputs}
        read = [value for layer in layers for value in layer.inputs if not (value in made or value.is_constant)]
        if not all(map(_comes_quantized, read)):
            continue
        if not leaving.isdisjoint(made):
            found[origin] = "between Dequantize and Quantize"
        elif any(Trait.WEIGHTED in layer.traits and layer.inputs[1].stored for layer in layers):
            found[origin] = "since no Quantize follows it"
    return found


def note_float_fallbacks(lowered: Draft, quantized: Draft) -> None:
    """`lowered` has every node in float, as the parsers leave it."""
    nodes = _quantized_nodes(lowered.network)
    for layer in quantized.network.layers:
        computes = not (isinstance(layer.descriptor, nn.DequantizeDescriptor) or Trait.MOVES_DATA in layer.traits)
        if computes and layer.outputs[0].data_type is F32 and layer.origin in nodes:
            quantized.note("float_fallback", f"{layer.origin.location} is computed in float, {nodes[layer.origin]}")
