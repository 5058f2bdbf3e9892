"""The Range operator, which is the same in both formats."""

import math

import numpy as np

from armnnc.builder import Builder, offsets
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import Size, ceiled, highest, kinds_of, larger
from armnnc.builder.padded import Padding, plain, with_sizes
from armnnc.builder.rooms import with_room
from armnnc.builder.size_arithmetic import is_whole
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.parsers.registry import lengths_in
from armnnc.parsers.scope import Scope
from armnnc.parsers.source import Node

LIMITS = "a limit without [bounds](offsets.md#lengths) needs --max-rows"
_LONGEST = 2.0**30


def evenly_spaced(scope: Scope, node: Node, start: Value, limit: Value, delta: Array) -> Value:
    require(start.size == limit.size == delta.size == 1, "start, limit and delta must be single numbers")
    b, step = scope.b, delta.item()
    origin = start.data.item() if start.is_constant else 0
    require(step and math.isfinite(origin / step), f"cannot count from {origin} by {step}")
    count = _count(b, start, limit, step)
    length = larger(b, with_room(b, count), 0)
    if "predicted" in kinds_of(length) - kinds_of(count) and not scope.depth:
        record = b.draft.network.record
        predicted = record.predicted_lengths | {node.writes[0]: highest(length)}
        b.draft.network.record = record.but(predicted_lengths=predicted)
    b.charge(8 * highest(length))
    numbers = b.constant(step * np.arange(highest(length)) + origin, start.data_type)
    counting = with_sizes(b, numbers, [length], Padding.FINITE)
    return counting if start.is_constant else b.add(counting, b.reshape(plain(b, start), [1]))


def _count(b: Builder, start: Value, limit: Value, step: float) -> Size:
    """It is negative where the limit lies before the start."""
    if start.is_constant and limit.is_constant:
        span: float = limit.data.item() - start.data.item()
        require(math.isfinite(span / step), f"cannot count from {start.data.item()} to {limit.data.item()} by {step}")
        return math.ceil(span / step)
    first, last = offsets.whole_number(b, start), offsets.whole_number(b, limit)
    if first is not None and last is not None and is_whole(step):
        return ceiled(b, last - first if step > 0 else first - last, abs(int(step)))
    distance = b.sub(*(b.reshape(b.cast(plain(b, end), F32), ()) for end in (limit, start)))
    steps = b.clamp(b.ceil(b.div(distance, step)), 0, _LONGEST)
    return lengths_in(b, b.cast(steps, I32), "limit")[0]
