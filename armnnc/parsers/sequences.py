"""The Range operator, which is the same in both formats."""

import math
from typing import Any

import numpy as np

from armnnc.builder import demands
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import Length, Size, ceiled, counted, highest, larger
from armnnc.builder.padded import Padding, Sizes, plain, with_sizes
from armnnc.builder.size_arithmetic import entries_of, is_whole
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.parsers.registry import NotConstantError, known
from armnnc.parsers.scope import Scope
from armnnc.parsers.source import Node

LIMITS = "a start that follows from shapes; a limit that the model predicts needs --max-rows"


class UnboundedLengthError(NotConstantError):
    def __init__(self, limit: Value) -> None:
        super().__init__("without --max-rows, limit", limit)


def evenly_spaced(scope: Scope, node: Node, start: Value, limit: Value, delta: Array) -> Value:
    require(start.size == limit.size == delta.size == 1, "start, limit and delta must be single numbers")
    b, step = scope.b, delta.item()
    first = start.entries.item() if isinstance(start, Sizes) else known(start, "start").item()
    require(step and math.isfinite(highest(first) / step), f"cannot count from {highest(first)} by {step}")
    last: Any = entries_of(limit).item() if isinstance(limit, Sizes) or limit.is_constant else None
    if start.is_constant and limit.is_constant:
        steps = (last - first) / step
        require(math.isfinite(steps), f"cannot count from {first} to {last} by {step}")
        length: Size = max(0, math.ceil(steps))
    elif last is not None and all(map(is_whole, (first, last, step))):
        span = _as_size(last) - _as_size(first)
        length = larger(b, ceiled(b, span if step > 0 else span * -1, abs(int(step))), 0)
    else:
        length = _predicted(scope, node, known(start, "start").item(), plain(b, limit), step)
    b.charge(8 * highest(length))
    numbers = b.constant((step * np.arange(highest(length)) + (first if start.is_constant else 0)), start.data_type)
    counting = with_sizes(b, numbers, [length], Padding.FINITE)
    return counting if start.is_constant else b.add(counting, b.reshape(plain(b, start), [1]))


def _as_size(entry: Any) -> Size:
    return entry if isinstance(entry, Length) else int(entry)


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
