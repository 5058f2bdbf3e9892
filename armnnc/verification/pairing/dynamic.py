"""Source nodes that quantise their float inputs at run time, where the file computes in float.

That rounding is a per cent or so of the result, and would hide a fault. So the file is held against a float form of
the source, which has the same weights and does not round.
"""

from armnnc.network import DataType
from armnnc.parsers.source import Node, Precision
from armnnc.parsers.traits import OpTrait
from armnnc.verification.pairing.pairs import Pairing


def rounded_operands(pairing: Pairing, node: Node) -> list[str]:
    """The float tensors that a dynamic node quantises, or that another node quantises for it."""
    if OpTrait.INTEGER_PRODUCT not in node.traits:
        return node.reads[:1]
    makers = (pairing.makers[key] for key in node.reads[:2] if key in pairing.makers)
    return [maker.reads[0] for maker in makers if OpTrait.DYNAMIC_QUANTIZER in maker.traits]


def dynamic_nodes(pairing: Pairing) -> dict[int, Node]:
    """By their positions."""
    graph, paired = pairing.graph, {pair.key for pair in pairing}
    integer_layers = (layer for layer in pairing.layers if layer.outputs[0].data_type is DataType.Signed32)
    in_integers = {node.position for node in map(pairing.node_of, integer_layers) if node}
    quantized = {key for node in pairing.nodes if OpTrait.DYNAMIC_QUANTIZER in node.traits for key in node.writes}

    def is_dynamic(node: Node) -> bool:
        if OpTrait.INTEGER_PRODUCT in node.traits:
            made = quantized.intersection(node.reads[:2])
            return bool(made) and not (made <= paired and node.position in in_integers)
        precision = graph.precision(node)
        if precision is Precision.Recurrent:
            return not any(map(graph.quantization, node.writes))
        return precision is Precision.Dynamic and OpTrait.DYNAMIC_QUANTIZER not in node.traits

    return {node.position: node for node in pairing.nodes if is_dynamic(node)}
