"""Operators that select by the data, so that the length of their result is known only at run time."""

import numpy as np

from armnnc.builder import Builder, compaction, gathering, reductions, suppression
from armnnc.builder.emitter import BOOL, F32, I32, I64
from armnnc.builder.lengths import computed, counted, refuse
from armnnc.builder.padded import MISMATCH, Padding, flags_before, open_axes, plain, sizes_of, with_sizes
from armnnc.network import Value
from armnnc.network.shapes import normalize_axis, require
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.traits import OpTrait

_OPEN = "the result is padded"


def _flags(b: Builder, x: Value) -> Value:
    return b.cast(b.restate(x, None), BOOL)


@onnx_op("NonZero", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS | OpTrait.FILTERS, limits=_OPEN)
def non_zero(b: Builder, x: Value) -> Value:
    return compaction.coordinates_of_true(b, _flags(b, x), I64, axis=0)


@onnx_op("Compress", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS | OpTrait.FILTERS, limits=_OPEN)
def compress(b: Builder, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    if axis is None:
        x, axis = b.reshape(x, [-1]), 0
    axis = normalize_axis(axis, x.rank)
    require(condition.rank == 1, "the condition must be a vector")
    positions = compaction.where_true(b, _flags(b, b.slice(condition, 0, 0, sizes_of(x)[axis])))
    return gathering.gather(b, x, positions, axis)


@onnx_op(
    "NonMaxSuppression",
    since=10,
    traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS | OpTrait.SUPPRESSES,
    limits=f"{_OPEN}; bounded by --max-candidates",
)
def non_max_suppression(
    b: Builder,
    boxes: Value,
    scores: Value,
    max_output_boxes_per_class: int = 0,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    node: Context,
    center_point_box: int = 0,
) -> Value:
    require(boxes.rank == scores.rank == 3, "the boxes and the scores must have three axes")
    batch, _, size = sizes_of(scores)
    if open_axes(scores).keys() - {2} or (open_axes(boxes) and sizes_of(boxes)[:2] != (batch, size)):
        refuse(MISMATCH)
    require(
        sizes_of(boxes) == (batch, size, 4), f"boxes of {list(boxes.shape)} do not fit scores of {list(scores.shape)}"
    )
    if max_output_boxes_per_class <= 0 or not scores.size:
        return b.constant(np.empty((0, 3)), I64)
    real = flags_before(b, computed(b, size), scores.shape[2]) if open_axes(scores) else None
    boxes, scores = (b.cast(plain(b, each), F32) for each in (boxes, scores))
    if center_point_box:
        centres, sides = b.split(boxes, 2, 2)
        low, high = b.sub(centres, b.linear(sides, 0.5)), b.add(centres, b.linear(sides, 0.5))
    else:
        low, high = suppression.ordered_corners(b, boxes)
    rule = suppression.Criteria(iou_threshold or b.constant(0.0), score_threshold)
    selection = node.scope.conversion.selection
    most = min(max_output_boxes_per_class, scores.shape[2])
    rounds = selection.rounds(node.node, most)
    picks = selection.suppress(low, high, scores, rule, rounds, real)
    listed = _listed(b, picks)
    if not node.scope.depth:
        # All that follows is computed from this one value, so verification can replace it with the source's.
        b.draft.mark(listed, node.node.writes[0])
    is_pick = b.clamp(b.linear(b.slice(listed, 1, 2), 1, 1), 0, 1)
    count = b.cast(b.reshape(reductions.sum_over(b, is_pick, [0]), ()), I32)
    # While the model is still being tried out, the result only pretends to have its full room.
    room = most * scores.size // scores.shape[2] if selection.is_trial(node.node, most) else listed.shape[0]
    rows = b.cast(b.pad_axis(b.relu(listed), 0, 0, room - listed.shape[0]), I64)
    return with_sizes(b, rows, [selection.track(node.node, counted(count, room)), 3], Padding.POSITIONS)


def _listed(b: Builder, picks: suppression.Picks) -> Value:
    """The batch, class and box of each pick as floats, without gaps, and then rows of -1."""
    groups = np.indices(picks.boxes.shape)[:2].reshape(2, -1).T
    rows = b.concat([b.constant(groups, F32), b.cast(b.reshape(picks.boxes, (-1, 1)), F32)], 1)
    found = b.reshape(picks.found, [-1])
    if groups.any():
        positions, count = compaction.true_positions(b, found)
        rows, found = gathering.gather(b, rows, positions, 0), flags_before(b, count, found.size)
    return b.linear(b.mul(b.linear(rows, 1, 1), b.expand_dims(found, 1)), 1, -1)
