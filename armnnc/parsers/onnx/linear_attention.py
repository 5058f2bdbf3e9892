"""The layers of language models that keep a state of fixed size, in the standard's form and in ONNX Runtime's."""

from math import prod
from typing import Literal

from armnnc.builder import Builder, convolution, functions, products
from armnnc.builder.emitter import F32
from armnnc.builder.windows import Window
from armnnc.limits import MAX_UNROLLED_STEPS, check_unrolled_steps
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx import normalization
from armnnc.parsers.onnx.attention import heads_of
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.operands import require_shape, size_along
from armnnc.parsers.traits import OpTrait, at_least


def _in_both_domains(operator: str) -> tuple[str, str]:
    return operator, f"com.microsoft.{operator}"


@onnx_op(*_in_both_domains("CausalConvWithState"), traits=OpTrait.TAKES_EMPTY, ranks=(at_least(3), 3))
def causal_conv(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    past: Value | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    channels_last: int = 0,
    dilation: int = 1,
    ndim: Literal[1] = 1,
    state_window: Literal[0] = 0,
) -> tuple[Value, Value]:
    """A depthwise convolution along time. Its state is the last inputs."""
    require(x.rank == 3 or channels_last, f"the input must have rank 3, not shape {list(x.shape)}")
    batch = x.shape[0]
    channels = prod(x.shape[2:]) if channels_last else x.shape[1]
    require_shape(weights, "weight", channels, 1, None)
    require(weights.size and dilation > 0, "the kernel's size and the dilation must be positive")
    kept = (weights.shape[2] - 1) * dilation
    require_shape(past, "past_state", batch, *((kept, *x.shape[2:]) if channels_last else (channels, kept)))

    def by_time(given: Value) -> Value:
        if channels_last:
            return b.reshape(given, (batch, given.shape[1], channels))
        # The copy keeps the passes from moving the transposition, which would leave rows as short as the kernel.
        rows = b.channels_last(given)
        return rows if rows.is_constant else b.copy(rows)

    def as_given(rows: Value) -> Value:
        return b.reshape(rows, (*rows.shape[:2], *x.shape[2:])) if channels_last else b.channels_first(rows)

    history = b.concat([by_time(past) if past else b.full((batch, kept, channels), 0), by_time(x)], 1)
    present = as_given(b.slice(history, 1, history.shape[1] - kept))
    if not x.size:
        return x, present
    window = Window((1,), ((0, 0),), (dilation,))
    result = convolution.convolve(b, history, b.channels_last(weights), bias, window, channels)
    return as_given(result if activation == "none" else b.mul(result, b.sigmoid(result))), present


def _repeated(b: Builder, x: Value, heads: int) -> Value:
    """Neighbouring heads on axis 1 share one of those given."""
    require(heads % x.shape[1] == 0, f"{heads} heads cannot share {x.shape[1]}")
    copies = b.tile(b.reshape(x, (*x.shape[:2], 1, -1)), (1, 1, heads // x.shape[1], 1))
    return b.reshape(copies, (x.shape[0], heads, *x.shape[2:]))


@onnx_op(
    *_in_both_domains("LinearAttention"),
    traits=OpTrait.VERBATIM,
    limits=f"unrolled, up to {MAX_UNROLLED_STEPS} steps",
    ranks=(3, 3, 3),
)
def linear_attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    past: Value | None = None,
    decay: Value | None = None,
    beta: Value | None = None,
    *,
    node: Context,
    kv_num_heads: int,
    q_num_heads: int,
    chunk_size: int = 64,
    scale: float = 0.0,
    state_window: Literal[0] = 0,
    update_rule: Literal["linear", "gated", "delta", "gated_delta"] = "gated_delta",
    v_num_heads: int = 0,
) -> list[Value]:
    """Each head's state is a matrix from keys to values. It is computed in float32, whatever the operands' types."""
    batch, length, _ = query.shape
    heads = v_num_heads or kv_num_heads
    require(min(q_num_heads, heads, query.shape[2], value.shape[2]) > 0, "it must have heads and features")
    width, value_width = query.shape[2] // q_num_heads, value.shape[2] // heads
    require_shape(past, "past_state", batch, heads, width, value_width)
    require(decay or "gated" not in update_rule, f"the rule {update_rule} needs a decay")
    require(beta or "delta" not in update_rule, f"the rule {update_rule} needs a beta")
    check_unrolled_steps(length)

    def by_head(x: Value, name: str, count: int) -> Value:
        require_shape(x, name, batch, length, None)
        return heads_of(b, b.cast(x, F32), name, count)

    state = b.cast(past, F32) if past else b.full((batch, heads, width, value_width), 0)
    state_type = (past or query).data_type
    result_shape = batch, length, max(q_num_heads, heads) * value_width
    if not length:
        return [b.full(result_shape, 0, query.data_type), b.cast(state, state_type)]
    scaled = b.linear(b.cast(query, F32), scale or max(width, 1) ** -0.5)
    queries = _repeated(b, by_head(scaled, "query", q_num_heads), max(q_num_heads, heads))
    keys = _repeated(b, by_head(key, "key", key.shape[2] // width), heads)
    values = by_head(value, "value", heads)
    retention = b.exp(by_head(decay, "decay", heads)) if decay and "gated" in update_rule else None
    rates = by_head(beta, "beta", beta.shape[-1]) if beta and "delta" in update_rule else None

    results, states = [], []
    for step in range(length):
        row, written = (b.slice(x, 2, step, step + 1) for x in (keys, values))
        if retention:
            state = b.mul(state, b.expand_dims(b.pick(retention, 2, step), -1))
        if rates:
            written = b.mul(b.sub(written, products.matmul(b, row, state)), b.slice(rates, 2, step, step + 1))
        state = b.add(state, b.mul(b.move_axis(row, 2, 3), written))
        # The queries that share a state are the rows of one product.
        read = products.matmul(b, b.reshape(b.pick(queries, 2, step), (batch, heads, -1, width)), state)
        results.append(b.reshape(read, (batch, 1, -1)))
        states.append(state)
    further = [b.cast(b.stack(states, 1), state_type)] if node.wants(2) else []
    return [b.cast(b.concat(results, 1), query.data_type), b.cast(state, state_type), *further]


@onnx_op("com.microsoft.LinearAttentionGate")
def linear_attention_gate(b: Builder, a: Value, bias: Value, scale: Value, rates: Value | None = None) -> list[Value]:
    """The decay and the beta of a LinearAttention."""
    decay = b.mul(functions.softplus(b, b.add(a, bias)), scale)
    return [decay, b.sigmoid(rates)] if rates else [decay]


@onnx_op("com.microsoft.GatedRMSNorm")
def gated_rms_normalization(
    b: Builder,
    x: Value,
    scale: Value,
    gate: Value,
    *,
    activation: Literal["silu", "swish", "sigmoid"] = "silu",
    epsilon: float = 1e-5,
) -> Value:
    """Of each head of a LinearAttention's result."""
    require_shape(scale, "scale", None)
    require(scale.size and size_along(x, -1) % scale.size == 0, "the scale does not fit the heads")
    heads = normalization.rms_normalization(b, b.reshape(x, (-1, scale.size)), scale, epsilon=epsilon)
    opening = b.sigmoid(gate) if activation == "sigmoid" else b.mul(gate, b.sigmoid(gate))
    return b.mul(b.reshape(heads, x.shape), opening)
