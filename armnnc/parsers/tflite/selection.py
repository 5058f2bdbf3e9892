"""Operators that select by the data."""

from armnnc.builder import Builder, compaction, reductions, suppression
from armnnc.builder.emitter import BOOL, F32, I32
from armnnc.builder.lengths import counted
from armnnc.builder.padded import as_sizes, flags_before
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.tflite.context import Context, tflite_op
from armnnc.parsers.traits import OpTrait

_BOUNDED = "bounded by --max-candidates"


@tflite_op("WHERE", traits=OpTrait.VERBATIM | OpTrait.OPEN_LENGTHS | OpTrait.FILTERS, limits="the result is padded")
def where(b: Builder, condition: Value, *, node: Context) -> Value:
    return compaction.coordinates_of_true(b, b.cast(condition, BOOL), node.output_type(), axis=1)


@tflite_op("NON_MAX_SUPPRESSION_V4", traits=OpTrait.VERBATIM | OpTrait.SUPPRESSES, limits=_BOUNDED)
def non_max_suppression(
    b: Builder, boxes: Value, scores: Value, max_output_size: int, overlap: Value, score: Value, *, node: Context
) -> tuple[Value, Value]:
    indices, _, count = soft_non_max_suppression(b, boxes, scores, max_output_size, overlap, score, 0, node=node)
    return indices, count


@tflite_op("NON_MAX_SUPPRESSION_V5", traits=OpTrait.VERBATIM | OpTrait.SUPPRESSES, limits=_BOUNDED)
def soft_non_max_suppression(
    b: Builder,
    boxes: Value,
    scores: Value,
    max_output_size: int,
    overlap: Value,
    score: Value,
    sigma: float,
    *,
    node: Context,
) -> tuple[Value, Value, Value]:
    """The indices and scores, both padded with zeros, and their number."""
    require(scores.rank == 1 and boxes.shape == (scores.size, 4), "it takes a list of boxes and a score for each")
    require(max_output_size > 0 and sigma >= 0, "the number of boxes must be positive, and sigma not negative")
    low, high = suppression.ordered_corners(b, b.expand_dims(b.dequantize(boxes), 0))
    # An IoU that equals the threshold suppresses too. A box's IoU with itself must, even where division is inexact.
    just_below = b.minimum(b.linear(overlap, 1 - 2.0**-24, -(2.0**-36)), 1 - 2.0**-21)
    rule = suppression.Criteria(just_below, score, sigma, repeats_empty_boxes=True)
    candidates = b.with_rank(b.dequantize(scores), 3)
    picks = node.scope.conversion.selection.suppress(low, high, candidates, rule, max_output_size)
    # However often an empty box is picked, there are no more picks than candidates.
    passing = reductions.sum_over(b, b.cast(b.greater(candidates, score), F32), [2])
    found = b.mul(picks.found, flags_before(b, passing, picks.found.size))
    count = b.cast(b.reshape(reductions.sum_over(b, found, [2]), ()), I32)
    if not node.scope.depth and node.node.writes:
        b.draft.mark(count, node.node.writes[-1])
    indices, best = (b.reshape(b.mul(b.cast(each, F32), found), [-1]) for each in (picks.boxes, picks.scores))
    return b.cast(indices, I32), best, as_sizes(b, counted(count, found.size), I32)
