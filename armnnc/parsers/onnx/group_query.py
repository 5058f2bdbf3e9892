"""ONNX Runtime's GroupQueryAttention, whose cache fills from its start."""

from typing import Literal

import numpy as np

from armnnc.builder import Builder, gathering
from armnnc.builder.emitter import F32, I32
from armnnc.errors import NetworkError, UnsupportedModelError
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.attention import attend, heads_of, scaled_heads
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.onnx.masks import window_mask
from armnnc.parsers.onnx.rotary import rotated
from armnnc.parsers.operands import require_shape
from armnnc.parsers.traits import OpTrait


def _written(b: Builder, cache: Value, new: Value, starts: Value, places: Value) -> Value:
    """Those places of a row that has each sequence's cache up to its start, then the new positions, then zeros."""
    batch, groups, length, features = new.shape
    distance = b.sub(places, b.broadcast_to(starts, (batch, 1)))
    is_new = b.clamp(b.add(distance, 1), 0, 1)
    in_new = b.add(b.minimum(distance, length), cache.shape[2])
    sources = b.add(places, b.mul(is_new, b.sub(in_new, places)))
    rows = b.concat([cache, new, b.full((batch, groups, 1, features), 0)], 2)
    return gathering.gather(b, rows, sources, 2, batch_dims=1)


def _evicted(b: Builder, total: Value, capacity: int, window: int) -> Value:
    """How many of a sequence's positions have left a sliding cache. When it is full, all but a window leave at once."""
    excess = b.relu(b.sub(total, capacity))
    stride = capacity - window + 1
    return b.mul(b.floor_div(b.add(excess, stride - 1), stride), stride)


def _counting(b: Builder, first: Value | int, count: int) -> Value:
    return b.add(b.constant(np.arange(count), I32), first)


@onnx_op("com.microsoft.GroupQueryAttention", traits=OpTrait.TAKES_EMPTY, limits="a cache of floats")
def group_query_attention(
    b: Builder,
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_positions: Value,
    total_sequence_length: int,
    cos: Value | None = None,
    sin: Value | None = None,
    position_ids: Value | None = None,
    attention_bias: Value | None = None,
    head_sink: Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    k_norm_epsilon: float = 0.0,
    kv_cache_bit_width: int = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float = 0.0,
    qk_norm_epsilon: float = 1e-6,
    qk_output: Literal[0] = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: Literal[0, 1] = 0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    v_quant_type: Literal["NONE"] = "NONE",
) -> list[Value]:
    """`last_positions` says where each sequence ends once the new keys are in.

    With empty keys and values, the past is another layer's present, and has the new positions already. The bit width
    and the epsilons go with further inputs, and mean nothing without them.
    """
    require(min(num_heads, kv_num_heads) > 0, "the numbers of heads must be positive")
    require_shape(query, "query", None, None, None)
    if not (key and value):
        each = query.shape[2] // (num_heads + 2 * kv_num_heads)
        query, key, value = b.split(query, 2, [num_heads * each, kv_num_heads * each, kv_num_heads * each])
    queries = scaled_heads(b, query, num_heads, scale)
    batch, _, length, features = queries.shape
    added = [heads_of(b, x, name, kv_num_heads) for name, x in (("key", key), ("value", value)) if key.size]
    pasts = [past_key, past_value] if past_key and past_value else []
    stored = pasts[0].shape[2] if pasts and pasts[0].rank == 4 else 0
    for x in added:
        require_shape(x, "the new keys and values", batch, kv_num_heads, length, features)
    for x in pasts:
        require_shape(x, "the past keys and values", batch, kv_num_heads, stored, features)
    require(total_sequence_length >= length, f"{length} new positions exceed the total of {total_sequence_length}")
    require(added or stored >= total_sequence_length, "it has no new keys, and its past lacks some positions")
    if sliding_window_cache and not added:
        raise UnsupportedModelError("a sliding cache that is another layer's is not supported")
    require(not sliding_window_cache or 0 < local_window_size <= stored, "its sliding cache does not hold a window")
    capacity = stored if sliding_window_cache else max(total_sequence_length, stored)
    b.charge(8 * (capacity + length) * length)

    ends = b.reshape(b.add(b.cast(last_positions, I32), 1), (batch, 1))
    is_prompt = total_sequence_length == length or not stored
    latest_start = np.inf if sliding_window_cache else min(stored, capacity - length)
    starts = b.full((1, 1), 0, I32) if is_prompt else b.clamp(b.sub(ends, length), 0, latest_start)
    positions = _counting(b, starts, length)
    if do_rotary:
        if not (cos and sin):
            raise NetworkError("do_rotary needs cos_cache and sin_cache")
        if position_ids is None:
            angles = positions
            cos, sin = (table if sliding_window_cache else b.slice(table, 0, 0, capacity) for table in (cos, sin))
        elif is_prompt:  # only the first one counts
            angles = b.add(b.cast(b.slice(b.reshape(position_ids, [-1]), 0, 0, 1), I32), positions)
        else:
            angles = b.reshape(position_ids, (batch, length))
        queries, *added[:1] = (
            rotated(b, x, angles, cos, sin, 2, interleaved=bool(rotary_interleaved)) for x in (queries, *added[:1])
        )

    # The keys and values to attend to, and how many of a sequence's positions lie before them.
    before: Value | int = 0
    if not added:
        attended = pasts
        is_filled = b.cast(b.less(_counting(b, 0, stored), ends), F32)
        presents = [b.mul(past, b.reshape(is_filled, (batch, 1, stored, 1))) for past in pasts]
    elif sliding_window_cache:
        gone, going = (_evicted(b, total, stored, local_window_size) for total in (starts, b.add(starts, length)))
        filled = b.sub(starts, gone)
        staying = _counting(b, b.sub(going, gone), stored)
        presents = [_written(b, past, new, filled, staying) for past, new in zip(pasts, added)]
        attended, before = presents, going
        if length > 1:  # the first queries see positions that the last ones push out
            attended = [_written(b, *pair, filled, _counting(b, 0, stored + length)) for pair in zip(pasts, added)]
            before = gone
    elif is_prompt:
        attended = added
        presents = [b.pad_axis(new, 2, 0, capacity - length) for new in added]
    else:
        attended = presents = [_written(b, *pair, starts, _counting(b, 0, capacity)) for pair in zip(pasts, added)]

    keys, values = attended
    seen = keys.shape[2]
    positions, ends = b.sub(positions, before), b.sub(ends, before)
    visible_ends = b.minimum(b.add(positions, 1), ends) if causal else ends
    visible_starts = b.sub(positions, local_window_size - 1) if 0 <= local_window_size < seen else None
    offsets: list[Value | None] = [window_mask(b, visible_starts, visible_ends, seen)]
    if attention_bias:
        require_shape(attention_bias, "attention_bias", None, None, length, None)
        offsets.append(_bias_for(b, attention_bias, before, seen))
    # A sink is a further score that no value belongs to.
    sinks = head_sink or (b.full([num_heads], 0) if smooth_softmax == 1 else None)
    result = attend(b, queries, keys, values, offsets, softcap=softcap, sinks=sinks)[0]
    if visible_starts and is_prompt:  # a padding position whose window holds only padding gives zeros
        result = b.mul(result, b.expand_dims(b.clamp(b.cast(b.sub(ends, visible_starts), F32), 0, 1), -1))
    return [result, *presents]


def _bias_for(b: Builder, bias: Value, first: Value | int, count: int) -> Value:
    """It has a column for each position of the whole sequence."""
    if isinstance(first, int):
        return b.pad_axis(bias, 3, 0, count - bias.shape[3])
    bias = b.broadcast_to(bias, (first.shape[0], 1, 1, 1))
    columns = b.minimum(_counting(b, first, count), bias.shape[3] - 1)
    return gathering.gather(b, bias, b.broadcast_to(columns, (bias.shape[0], 1)), 3, batch_dims=1)
