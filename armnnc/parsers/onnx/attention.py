"""ONNX Runtime's attention operators. Inside, queries, keys and values are [batch, heads, positions, features]."""

from typing import Literal

import numpy as np

from armnnc.builder import Builder, products, reductions
from armnnc.builder.lengths import Size, fixed
from armnnc.builder.padded import sizes_of
from armnnc.network import Value
from armnnc.network.shapes import broadcast_shape, require
from armnnc.parsers.onnx.context import note_runtime_behaviour, onnx_op
from armnnc.parsers.onnx.masks import causal_mask, padding_mask
from armnnc.parsers.onnx.scales import real_values
from armnnc.parsers.operands import require_shape
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import Factors, OpTrait

_NO_SHARED_BUFFER = "past and present in separate buffers"


def heads_of(b: Builder, x: Value, name: str, count: int) -> Value:
    """From [batch, positions, heads * features]."""
    require_shape(x, name, None, None, None)
    require(count > 0 and x.size and x.shape[2] % count == 0, f"{name} {list(x.shape)} does not make {count} heads")
    return b.transpose(b.reshape(x, (*sizes_of(x)[:2], count, -1)), (0, 2, 1, 3))


def scaled_heads(b: Builder, query: Value, count: int, scale: float) -> Value:
    """The queries are scaled rather than the scores, since the projection's weights can take that over."""
    features = heads_of(b, query, "query", count).shape[3]
    return heads_of(b, b.linear(query, scale or features**-0.5), "query", count)


def attend(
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
    batch, _, length, _ = sizes_of(queries)
    _, heads, _, features = queries.shape
    require_shape(keys, "the keys", queries.shape[0], None, None, features)
    require_shape(values, "the values", *keys.shape[:3], None)
    groups, total = keys.shape[1], sizes_of(keys)[2]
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


def _mask(b: Builder, mask: Value | None, queries: Value, keys: Value, past: Size | None, fill: float) -> Value | None:
    """With `past`, the number of keys before the first query, no query sees a later position."""
    batch, _, length, _ = sizes_of(queries)
    total = sizes_of(keys)[2]
    padding = mask and padding_mask(b, mask, fixed(batch, "takes its batch from an axis"), length, total, fill)
    if past is None or length == 1:
        return padding
    causal = causal_mask(b, length, total, past)
    if past + length != total:
        note_runtime_behaviour(b, "lets the last query see the keys beyond it")
    if padding is None:
        return causal
    # The causal mask replaces the fill, which shows where an infinite one hides all that a query may see.
    return b.minimum(padding, causal) if np.isfinite(fill) else b.select(b.less(causal, 0), causal, padding)


@onnx_op("com.microsoft.Attention", traits=OpTrait.OPEN_LENGTHS, limits=f"{_NO_SHARED_BUFFER}; no rotary embedding")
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
    queries = scaled_heads(b, query, num_heads, scale)
    keys, values = heads_of(b, key, "key", num_heads), heads_of(b, value, "value", num_heads)
    if past:
        keys, values = b.concat([b.pick(past, 0, 0), keys], 2), b.concat([b.pick(past, 0, 1), values], 2)
    earlier = sizes_of(keys)[2] - sizes_of(x)[1] if unidirectional else None
    offsets = [attention_bias, _mask(b, mask, queries, keys, earlier, mask_filter_value)]
    result = attend(b, queries, keys, values, offsets)[0]
    return [result, b.stack([keys, values], 0)] if keys.shape == values.shape else [result]


@onnx_op(
    "com.microsoft.QAttention",
    traits=OpTrait.DYNAMIC | OpTrait.OPEN_LENGTHS,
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
    return [b.reshape(b.pick(packed, 3, index), (*sizes_of(packed)[:2], -1)) for index in range(count)]


@onnx_op("com.microsoft.MultiHeadAttention", traits=OpTrait.OPEN_LENGTHS, limits=_NO_SHARED_BUFFER)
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
    queries = scaled_heads(b, query, num_heads, scale)
    if not are_cached:
        key, value = heads_of(b, key, "key", num_heads), heads_of(b, value, "value", num_heads)
    keys = b.concat([past_key, key], 2) if past_key else key
    values = b.concat([past_value, value], 2) if past_value else value
    require_shape(keys, "the keys", None, num_heads, None, None)
    earlier = sizes_of(keys)[2] - sizes_of(key)[2] if unidirectional else None
    offsets = [attention_bias, _mask(b, mask, queries, keys, earlier, mask_filter_value)]
    result, scores = attend(b, queries, keys, values, offsets)
    return result, keys, values, scores
