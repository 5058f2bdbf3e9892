"""ONNX Runtime's attention operators. Inside, queries, keys and values are [batch, heads, positions, features]."""

from typing import Literal

import numpy as np

from armnnc.builder import Builder, gathering, products, reductions
from armnnc.builder.emitter import F32, I32
from armnnc.errors import NetworkError
from armnnc.network import Value
from armnnc.network.shapes import broadcast_shape, require
from armnnc.parsers.onnx.context import note_runtime_behaviour, onnx_op
from armnnc.parsers.onnx.masks import causal_mask, padding_mask, window_mask
from armnnc.parsers.onnx.rotary import rotated
from armnnc.parsers.onnx.scales import real_values
from armnnc.parsers.operands import require_shape
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import Factors, OpTrait

_NO_SHARED_BUFFER = "past and present in separate buffers"


def _heads(b: Builder, x: Value, name: str, count: int) -> Value:
    """From [batch, positions, heads * features]."""
    require_shape(x, name, None, None, None)
    require(count > 0 and x.size and x.shape[2] % count == 0, f"{name} {list(x.shape)} does not make {count} heads")
    return b.transpose(b.reshape(x, (*x.shape[:2], count, -1)), (0, 2, 1, 3))


def _scaled_heads(b: Builder, query: Value, count: int, scale: float) -> Value:
    """The queries are scaled rather than the scores, since the projection's weights can take that over."""
    features = _heads(b, query, "query", count).shape[3]
    return _heads(b, b.linear(query, scale or features**-0.5), "query", count)


def _attend(
    b: Builder,
    queries: Value,
    keys: Value,
    values: Value,
    offsets: list[Value | None],
    *,
    softcap: float = 0.0,
    sinks: Value | None = None,
) -> tuple[Value, Value]:
    """The result as [batch, positions, heads * features], and the scores, to which `offsets` are added."""
    batch, heads, length, features = queries.shape
    require_shape(keys, "the keys", batch, None, None, features)
    require_shape(values, "the values", *keys.shape[:3], None)
    groups, total = keys.shape[1:3]
    require(heads % groups == 0, f"{heads} heads of queries cannot share {groups} heads of keys")
    # The heads that share keys count as more rows of one head, so that no key is copied.
    rows = b.reshape(queries, (batch, groups, -1, features))
    scores = b.reshape(products.matmul(b, rows, b.move_axis(keys, -1, -2)), (batch, heads, length, total))
    if softcap > 0:
        scores = b.linear(b.tanh(b.linear(scores, 1 / softcap)), softcap)
    for offset in filter(None, offsets):
        fits = broadcast_shape(offset.shape, scores.shape) == scores.shape
        require(fits, f"a mask or bias of shape {list(offset.shape)} does not fit scores of {list(scores.shape)}")
        scores = b.add(scores, offset)
    if sinks:
        column = b.broadcast_to(b.reshape(sinks, (heads, 1, 1)), (batch, heads, length, 1))
        weights = b.slice(reductions.softmax(b, b.concat([scores, column], -1)), -1, 0, total)
    else:
        weights = reductions.softmax(b, scores)
    mixed = products.matmul(b, b.reshape(weights, (batch, groups, -1, total)), values)
    by_position = b.transpose(b.reshape(mixed, (batch, heads, length, -1)), (0, 2, 1, 3))
    return b.reshape(by_position, (batch, length, -1)), scores


def _mask(b: Builder, mask: Value | None, queries: Value, keys: Value, past: int | None, fill: float) -> Value | None:
    """With `past`, the number of keys before the first query, no query sees a later position."""
    batch, _, length, _ = queries.shape
    padding = mask and padding_mask(b, mask, batch, length, keys.shape[2], fill)
    if past is None or length == 1:
        return padding
    causal = causal_mask(b, length, keys.shape[2], past)
    if past + length < keys.shape[2]:
        note_runtime_behaviour(b, "lets the last query see the keys beyond it")
    if padding is None:
        return causal
    # The causal mask replaces the fill, which shows where an infinite one hides all that a query may see.
    return b.minimum(padding, causal) if np.isfinite(fill) else b.select(b.less(causal, 0), causal, padding)


@onnx_op("com.microsoft.Attention", limits=f"{_NO_SHARED_BUFFER}; no rotary embedding")
def attention(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Ints = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Value]:
    require_shape(x, "the input", None, None, None)
    require_shape(weights, "weights", x.shape[2], None)
    require_shape(bias, "bias", weights.shape[1])
    require_shape(past, "past", 2, x.shape[0], num_heads, None, None)
    require(len(qkv_hidden_sizes) in (0, 3), "qkv_hidden_sizes must list three sizes")
    matrices = b.split(b.transpose(weights, (1, 0)), 0, qkv_hidden_sizes or 3)
    biases = b.split(bias, 0, qkv_hidden_sizes or 3) if bias else [None] * 3
    query, key, value = (products.dense(b, x, matrix, shift) for matrix, shift in zip(matrices, biases))
    queries = _scaled_heads(b, query, num_heads, scale)
    keys, values = _heads(b, key, "key", num_heads), _heads(b, value, "value", num_heads)
    if past:
        keys, values = b.concat([b.pick(past, 0, 0), keys], 2), b.concat([b.pick(past, 0, 1), values], 2)
    earlier = keys.shape[2] - x.shape[1] if unidirectional else None
    offsets = [attention_bias, _mask(b, mask, queries, keys, earlier, mask_filter_value)]
    result = _attend(b, queries, keys, values, offsets)[0]
    return [result, b.stack([keys, values], 0)] if keys.shape == values.shape else [result]


@onnx_op(
    "com.microsoft.QAttention",
    traits=OpTrait.DYNAMIC,
    limits=f"computed in float; {_NO_SHARED_BUFFER}",
    factors=Factors((0, 6), ((1, 7),)),
)
def quantized_attention(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    past: Value | None = None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Value]:
    operands = real_values(b, x, x_scale, x_zero), real_values(b, weights, weight_scale, weight_zero, 1), bias
    return attention(
        b,
        *operands,
        mask,
        past,
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
    )


def _unpacked(b: Builder, packed: Value, count: int) -> list[Value]:
    """From [batch, positions, heads, count, features]."""
    require_shape(packed, "a packed input", None, None, None, count, None)
    return [b.reshape(b.pick(packed, 3, index), (*packed.shape[:2], -1)) for index in range(count)]


@onnx_op("com.microsoft.MultiHeadAttention", limits=_NO_SHARED_BUFFER)
def multi_head_attention(
    b: Builder,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Value, ...]:
    if key is None:
        query, key, value = _unpacked(b, query, 3)
    elif value is None:
        key, value = _unpacked(b, key, 2)
    require_shape(query, "query", None, None, None)
    require(key.rank == value.rank and key.rank in (3, 4), "key and value must both have rank 3 or 4")
    # A decoder keeps the encoder's keys and values split into heads, with their bias in them.
    are_cached, width = key.rank == 4, query.shape[2]
    if bias:
        require_shape(bias, "bias", 2 * width + value.shape[-1] * (num_heads if are_cached else 1))
        query = b.add(query, b.slice(bias, 0, 0, width))
        if not are_cached:
            key, value = b.add(key, b.slice(bias, 0, width, 2 * width)), b.add(value, b.slice(bias, 0, 2 * width))
    queries = _scaled_heads(b, query, num_heads, scale)
    if not are_cached:
        key, value = _heads(b, key, "key", num_heads), _heads(b, value, "value", num_heads)
    keys = b.concat([past_key, key], 2) if past_key else key
    values = b.concat([past_value, value], 2) if past_value else value
    require_shape(keys, "the keys", None, num_heads, None, None)
    earlier = keys.shape[2] - key.shape[2] if unidirectional else None
    offsets = [attention_bias, _mask(b, mask, queries, keys, earlier, mask_filter_value)]
    result, scores = _attend(b, queries, keys, values, offsets)
    return result, keys, values, scores


def _written(b: Builder, cache: Value, new: Value, starts: Value, capacity: int) -> Value:
    """Each sequence's cache up to its start, then the new positions, then zeros."""
    batch, groups, length, features = new.shape
    places = b.constant(np.arange(capacity), I32)
    distance = b.sub(places, b.reshape(starts, (batch, 1)))
    is_new = b.clamp(b.add(distance, 1), 0, 1)
    in_new = b.add(b.minimum(distance, length), cache.shape[2])
    sources = b.add(places, b.mul(is_new, b.sub(in_new, places)))
    rows = b.concat([cache, new, b.full((batch, groups, 1, features), 0)], 2)
    return gathering.gather(b, rows, sources, 2, batch_dims=1)


@onnx_op("com.microsoft.GroupQueryAttention", limits="a cache of floats that holds the whole sequence")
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
    sliding_window_cache: Literal[0] = 0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    v_quant_type: Literal["NONE"] = "NONE",
) -> tuple[Value, Value, Value]:
    """A cache is filled from its start. `last_positions` says where each sequence ends once the new keys are in.

    The bit width and the epsilons go with further inputs, and mean nothing without them.
    """
    require(min(num_heads, kv_num_heads) > 0, "the numbers of heads must be positive")
    require_shape(query, "query", None, None, None)
    if not (key and value):
        each = query.shape[2] // (num_heads + 2 * kv_num_heads)
        query, key, value = b.split(query, 2, [num_heads * each, kv_num_heads * each, kv_num_heads * each])
    queries = _scaled_heads(b, query, num_heads, scale)
    keys, values = _heads(b, key, "key", kv_num_heads), _heads(b, value, "value", kv_num_heads)
    batch, _, length, features = queries.shape
    stored = past_key.shape[2] if past_key and past_key.rank == 4 else 0
    for name, given, count in (
        ("key", keys, length),
        ("value", values, length),
        ("past_key", past_key, stored),
        ("past_value", past_value, stored),
    ):
        require_shape(given, name, batch, kv_num_heads, count, features)
    require(total_sequence_length >= length, f"{length} new positions exceed the total of {total_sequence_length}")
    capacity = max(total_sequence_length, stored)
    b.charge(8 * capacity * length)

    ends = b.reshape(b.add(b.cast(last_positions, I32), 1), (batch, 1))
    is_prompt = total_sequence_length == length or not stored
    starts = b.full((1, 1), 0, I32) if is_prompt else b.clamp(b.sub(ends, length), 0, min(stored, capacity - length))
    positions = b.add(starts, np.arange(length))
    if do_rotary:
        if not (cos and sin):
            raise NetworkError("do_rotary needs cos_cache and sin_cache")
        if position_ids is None:
            angles, cos, sin = positions, b.slice(cos, 0, 0, capacity), b.slice(sin, 0, 0, capacity)
        elif is_prompt:  # only the first one counts
            angles = b.add(b.cast(b.slice(b.reshape(position_ids, [-1]), 0, 0, 1), I32), positions)
        else:
            angles = b.reshape(position_ids, (batch, length))
        queries, keys = (
            rotated(b, x, angles, cos, sin, 2, interleaved=bool(rotary_interleaved)) for x in (queries, keys)
        )

    if past_key and past_value and not is_prompt:
        keys, values = _written(b, past_key, keys, starts, capacity), _written(b, past_value, values, starts, capacity)
    seen = keys.shape[2]
    visible_ends = b.minimum(b.add(positions, 1), ends) if causal else ends
    visible_starts = b.sub(positions, local_window_size - 1) if 0 <= local_window_size < seen else None
    offsets: list[Value | None] = [window_mask(b, visible_starts, visible_ends, seen)]
    if attention_bias:
        require_shape(attention_bias, "attention_bias", None, None, length, None)
        offsets.append(b.pad_axis(attention_bias, 3, 0, seen - attention_bias.shape[3]))
    # A sink is a further score that no value belongs to.
    sinks = head_sink or (b.full([num_heads], 0) if smooth_softmax == 1 else None)
    result = _attend(b, queries, keys, values, offsets, softcap=softcap, sinks=sinks)[0]
    if visible_starts and is_prompt:  # a padding position whose window holds only padding gives zeros
        result = b.mul(result, b.expand_dims(b.clamp(b.cast(b.sub(ends, visible_starts), F32), 0, 1), -1))
    return result, b.pad_axis(keys, 2, 0, capacity - seen), b.pad_axis(values, 2, 0, capacity - seen)
