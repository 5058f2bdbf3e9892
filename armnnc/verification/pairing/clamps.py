"""The source's clamps. A file without one passes unless some sample reaches it."""

from collections.abc import Mapping
from math import inf

import numpy as np

from armnnc.network import Quantization
from armnnc.network.tensor import Array
from armnnc.parsers.source import Graph, Node

# By the number of a fused activation in TfLite's schema.
_FUSED = {1: (0.0, inf), 2: (-1.0, 1.0), 3: (0.0, 6.0)}
_NO_LIMIT = 1e38


def limit_operands(node: Node) -> list[str]:
    """The tensors that `limits_of` needs."""
    return node.reads[1:] if node.operator == "Clip" else []


def limits_of(graph: Graph, node: Node, source: Mapping[str, Array]) -> tuple[float, float]:
    """The lower and the upper limit of the node's result, infinite where it has none."""
    if node.operator == "Clip":
        stated = graph.attributes(node)
        for name, key in zip(("min", "max"), node.inputs[1:]):
            if key and key in source and source[key].size == 1:
                stated[name] = source[key].item()
        return float(stated.get("min", -inf)), float(stated.get("max", inf))
    if graph.format == "tflite":
        return _FUSED.get(graph.attributes(node).get("fused_activation_function", 0), node.properties.clamp)
    return node.properties.clamp


def unreached(
    limits: tuple[float, float], seen: tuple[float, float], steps: Quantization | None, dtype: np.dtype[np.generic]
) -> list[float]:
    """Those of the limits that the real values `seen` stay inside of, and that the tensor's type could pass."""
    lowest, highest, slack = -_NO_LIMIT, _NO_LIMIT, 0.0
    if steps and dtype.kind in "iu":
        ends, slack = np.iinfo(dtype.name), steps.scale * 0.51
        lowest, highest = ((end - steps.offset) * steps.scale for end in (ends.min, ends.max))
    (low, high), missed = limits, []
    if lowest + slack < low < seen[0] - slack:
        missed.append(low)
    if seen[1] + slack < high < highest - slack:
        missed.append(high)
    return missed
