"""Tells a malformed node from a bug in its lowering, by what TfLite's kernels demand of their operands."""

from collections.abc import Sequence
from math import prod

from armnnc.network import DataType, Value
from armnnc.parsers.operands import wrong_rank
from armnnc.parsers.source import Node
from armnnc.parsers.traits import ANY, OpTrait, Ranks

_LSTM: Ranks = ((2, 3), *[2] * 8, *[1] * 7, 2, 1, ANY, ANY, *[1] * 4)
# The forget, cell and output gates' two weights and biases, and the two states.
_LSTM_NEEDS = (0, 2, 3, 4, 6, 7, 8, 13, 14, 15, 18, 19)
_FORWARD, _BACKWARD = (*range(18), 35, 36), (0, *range(18, 35), 37, 38)
_BASIC_KERNEL = 1


def objection(node: Node, inputs: Sequence[Value | None]) -> str | None:
    takes_booleans = node.traits & (OpTrait.STORED | OpTrait.VERBATIM | OpTrait.BOOLEANS)
    suppresses = OpTrait.SUPPRESSES in node.traits and not node.raw.is_custom
    if suppresses and any(value and value.size != 1 for value in inputs[2:]):
        return "its limit and its thresholds must be single numbers"
    if suppresses or not takes_booleans:
        for position, value in enumerate(inputs):
            if value and value.data_type is DataType.Boolean:
                return f"its input {position} cannot be Boolean"
    if node.operator in ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"):
        return _against_lstm(node, inputs)
    if node.operator == "BIDIRECTIONAL_SEQUENCE_LSTM":
        return _against_lstm(node, inputs, _FORWARD) or _against_lstm(node, inputs, _BACKWARD)
    return wrong_rank(inputs, node.properties.ranks) or _against_sizes(node, inputs)


def _against_lstm(node: Node, operands: Sequence[Value | None], positions: Sequence[int] = range(24)) -> str | None:
    """`positions` says where the node has each input of the one-way operator."""
    inputs = [operands[position] for position in positions if position < len(operands)]
    given = {position for position, value in enumerate(inputs) if value and value.size}
    if node.raw.options.values.get("kernel_type") == _BASIC_KERNEL:
        return wrong_rank(inputs, (2, 2, 2, 1, 2)) if given == set(range(5)) else "the basic kernel takes five inputs"
    projection_bias = inputs[17] if 17 in given else None
    if projection_bias and not projection_bias.data_type.is_float and len(node.raw.intermediates) < 5:
        return "an integer projection bias needs the scale of the fifth intermediate tensor"
    needed = {*_LSTM_NEEDS}
    # The input gate comes whole or not at all, and so does layer normalisation.
    needed |= {1, 5, 12} if given & {1, 5, 12} else set()
    needed |= {21, 22, 23, *([20] if 1 in given else [])} if given & {20, 21, 22, 23} else set()
    if missing := needed - given:
        return f"its input {positions[min(missing)]} is missing"
    ranks = dict(zip(positions, _LSTM))
    present = [value if value and value.size else None for value in operands]
    return wrong_rank(present, [ranks.get(position, ANY) for position in range(len(operands))])


def _against_sizes(node: Node, inputs: Sequence[Value | None]) -> str | None:
    match node.operator, [value.shape for value in inputs if value]:
        case "GATHER", [data, indices]:
            count = node.raw.options.values.get("batch_dims", 0)
            count += len(indices) if count < 0 else 0
            axis = node.raw.options.values.get("axis", 0) % max(len(data), 1)
            if not 0 <= count <= min(axis, len(indices)) or data[:count] != indices[:count]:
                return f"shapes {list(data)} and {list(indices)} do not share {count} batch axes before axis {axis}"
        case "DYNAMIC_UPDATE_SLICE", [data, update, start] if len(update) != len(data) or start != (len(data),):
            return f"an update of shape {list(update)} at {prod(start)} coordinates does not fit shape {list(data)}"
        case ("SCATTER_ND", [indices, _, shape]) if not 0 < indices[-1] <= prod(shape):
            return f"{indices[-1]} coordinates do not fit a tensor of rank {prod(shape)}"
    return None
