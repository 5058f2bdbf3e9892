"""Source nodes that quantise their float inputs at run time, where the file computes in float.

That rounding is a per cent or so of the result, and would hide a fault. So these nodes are judged twice: against the
source as it is, within the measured effect of the rounding, and closely against a form of it that does not round.
"""

from armnnc.network import DataType
from armnnc.parsers.source import Node, Precision
from armnnc.verification.pairing.pairs import Pairing

# ONNX spells it out: this node makes the integers, and these multiply them.
QUANTIZER = "DynamicQuantizeLinear"
INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger", "com.microsoft.MatMulIntegerToFloat")
_WITH_A_FLOAT_FORM = (
    *INTEGER_PRODUCTS,
    *(f"com.microsoft.{name}" for name in ("DynamicQuantizeLSTM", "DynamicQuantizeMatMul")),
)


def dynamic_nodes(pairing: Pairing) -> dict[int, Node]:
    """By their positions."""
    graph, paired = pairing.graph, {probe.key for probes in pairing.probes.values() for probe in probes}
    integer_layers = (layer for layer in pairing.layers if layer.outputs[0].data_type is DataType.Signed32)
    in_integers = {node.position for node in map(pairing.node_of, integer_layers) if node}

    def is_dynamic(node: Node) -> bool:
        if node.operator in INTEGER_PRODUCTS:
            made = [
                key for key in node.reads[:2] if key in pairing.makers and pairing.makers[key].operator == QUANTIZER
            ]
            return bool(made) and not (paired.issuperset(made) and node.position in in_integers)
        precision = graph.precision(node)
        if precision is Precision.Recurrent:
            return not any(map(graph.quantization, node.writes))
        return precision is Precision.Dynamic and node.operator != QUANTIZER

    return {node.position: node for node in pairing.nodes if is_dynamic(node)}


def has_float_form(source_format: str, node: Node) -> bool:
    return source_format == "tflite" or node.operator in _WITH_A_FLOAT_FORM
