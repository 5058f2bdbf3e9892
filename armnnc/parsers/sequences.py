"""The Range operator, which is the same in both formats."""

import math

import numpy as np

from armnnc.builder import demands
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import Size, ceiled, counted, highest, larger
from armnnc.builder.padded import Padding, Sizes, plain, with_sizes
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.parsers.registry import NotConstantError
from armnnc.parsers.scope import Scope
from armnnc.parsers.source import Node

LIMITS = "a limit that the model predicts needs --max-rows"


class UnboundedLengthError(NotConstantError):
    def __init__(self, limit: Value) -> None:
        super().__init__("without --max-rows, limit", limit)


def evenly_spaced(scope: Scope, node: Node, start: Array, limit: Value, delta: Array) -> Value:
    require(start.size == limit.size == delta.size == 1, "start, limit and delta must be single numbers")
    b, first, step = scope.b, start.item(), delta.item()
    require(step and math.isfinite(first / step), f"cannot count from {first} by {step}")
    if limit.is_constant:
        steps = (limit.data.item() - first) / step
        require(math.isfinite(steps), f"cannot count from {first} to {limit.data.item()} by {step}")
        length: Size = max(0, math.ceil(steps))
    elif isinstance(limit, Sizes) and step > 0 and float(step).is_integer() and float(first).is_integer():
        length = larger(b, ceiled(b, limit.entries.item() - int(first), int(step)), 0)
    else:
        length = _predicted(scope, node, first, plain(b, limit), step)
    b.charge(8 * highest(length))
    numbers = b.constant((first + step * np.arange(highest(length))).astype(start.dtype))
    return with_sizes(b, numbers, [length], Padding.FINITE)


def _predicted(scope: Scope, node: Node, first: float, limit: Value, step: float) -> Size:
    """The length of a range whose limit comes from the data, as a sum of durations does."""
    b, most = scope.b, scope.conversion.max_rows
    if most is None:
        raise UnboundedLengthError(limit)
    steps = b.ceil(b.div(b.sub(b.reshape(b.cast(limit, F32), ()), first), step))
    demands.within_room(b, steps, most)
    if not scope.depth:
        record = b.draft.network.record
        b.draft.network.record = record.but(predicted_lengths=record.predicted_lengths | {node.writes[0]: most})
    return counted(b.cast(b.clamp(steps, 0, most), I32), most, kind="predicted")
