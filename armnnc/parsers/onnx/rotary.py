"""ONNX Runtime's rotary position embedding."""

from typing import Literal

import numpy as np

from armnnc.builder import Builder, demands, gathering, reductions
from armnnc.builder.emitter import I32
from armnnc.builder.padded import finiteness_of, open_axes, plain, sizes_of, with_sizes
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.context import note_runtime_behaviour, onnx_op
from armnnc.parsers.operands import require_shape
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait


def rotated(
    b: Builder, x: Value, positions: Value, cos: Value, sin: Value, time_axis: int, *, interleaved: bool
) -> Value:
    """Turns pairs of features by each position's angles. `x` has the heads and the time on its axes 1 and 2."""
    require_shape(cos, "cos_cache", None, None)
    require_shape(sin, "sin_cache", *cos.shape)
    width = 2 * cos.shape[1]
    require(0 < width <= x.shape[3], f"{cos.shape[1]} angles do not fit heads of {x.shape[3]} features")
    fits = positions.rank == 2 and positions.shape[0] in (1, x.shape[0]) and positions.shape[1] == x.shape[time_axis]
    require(fits, f"positions of shape {list(positions.shape)} do not fit {x.info}")
    # The axis that tells the two of a pair apart.
    pair_axis, pairs = (-1, (-1, width // 2, 2)) if interleaved else (-2, (-1, 2, width // 2))

    def for_each_feature(first: Value, second: Value) -> Value:
        table = b.reshape(b.stack([first, second], pair_axis), (*positions.shape, width))
        return b.expand_dims(table, 1 if time_axis == 2 else 2)

    demands.within_table(b, positions, cos.shape[0])
    cos, sin = (gathering.gather(b, table, b.reshape(b.cast(positions, I32), [-1]), 0) for table in (cos, sin))
    part = b.slice(x, 3, 0, width)
    partners = b.reshape(b.reverse(b.reshape(part, pairs), [pair_axis]), part.shape)
    turned = b.add(b.mul(part, for_each_feature(cos, cos)), b.mul(partners, for_each_feature(b.neg(sin), sin)))
    return b.concat([turned, b.slice(x, 3, width)], 3)


@onnx_op("com.microsoft.RotaryEmbedding", traits=OpTrait.OPEN_LENGTHS)
def rotary_embedding(
    b: Builder,
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Value:
    """The input is [batch, heads, time, features] or [batch, time, heads * features]."""
    require(x.rank in (3, 4) and cos.rank == 2, "the input must have rank 3 or 4, and the caches rank 2")
    require(scale == 1, f"the scale {scale} is not supported")
    if 0 < (angles := rotary_embedding_dim // 2) < cos.shape[1]:
        note_runtime_behaviour(b, f"reads its caches as if their rows held {angles} angles, not {cos.shape[1]}")
        used = cos.shape[0] * angles
        cos, sin = (b.reshape(b.slice(b.reshape(table, [-1]), 0, 0, used), (-1, angles)) for table in (cos, sin))
    if open_axes(x):
        options = {"interleaved": interleaved, "num_heads": num_heads, "rotary_embedding_dim": rotary_embedding_dim}
        data = rotary_embedding(b, plain(b, x), gathering.with_safe_padding(b, positions), cos, sin, **options)
        return with_sizes(b, data, sizes_of(x), finiteness_of(x))
    heads, time_axis = x, 2
    if x.rank == 3:
        split = (num_heads, -1) if rotary_embedding_dim else (-1, 2 * cos.shape[1])
        heads, time_axis = b.reshape(x, (*x.shape[:2], *split)), 1
    if positions.rank < 2:  # the first position, from which the others count on
        positions = b.add(b.reshape(b.cast(positions, I32), (1, 1)), np.arange(heads.shape[time_axis]))
    return b.reshape(rotated(b, heads, positions, cos, sin, time_axis, interleaved=bool(interleaved)), x.shape)


@onnx_op("com.microsoft.MRotaryEmbedding", ranks=((3, 4), 3, 2, 2))
def multimodal_rotary_embedding(
    b: Builder,
    x: Value,
    positions: Value,
    cos: Value,
    sin: Value,
    *,
    mrope_section: Ints,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    mrope_layout: Literal[0, 1] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Literal[1] = 1,
) -> Value:
    """A token has a position in time, in height and in width, and each angle goes by one of the three."""
    require_shape(positions, "position_ids", 3, None, None)
    require_shape(sin, "sin_cache", *cos.shape)
    count = rotary_embedding_dim // 2 or cos.shape[1]
    fits = len(mrope_section) == 3 and min(mrope_section) >= 0 and sum(mrope_section) == count == cos.shape[1]
    require(fits, f"the sections {list(mrope_section)} do not make up the {cos.shape[1]} angles of the caches")
    axes = np.repeat(range(3), mrope_section)
    if mrope_layout:
        turns, axes = np.divmod(np.arange(count), 3)
        axes = np.where(turns < np.take(mrope_section, axes), axes, 0)
    is_own = (np.arange(3)[:, None] == axes).reshape(3, 1, count)

    def for_each_token(table: Value) -> Value:
        rows = gathering.gather(b, table, b.reshape(positions, (3, -1)), 0)
        return b.pick(reductions.sum_over(b, b.mul(rows, is_own), [0]), 0, 0)

    tokens = b.positions(positions.shape[1:])
    attributes = {"interleaved": interleaved, "num_heads": num_heads, "rotary_embedding_dim": rotary_embedding_dim}
    return rotary_embedding(b, x, tokens, for_each_token(cos), for_each_token(sin), **attributes)
