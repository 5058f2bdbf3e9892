"""Layers with a state of fixed size, and mixtures of experts."""

import numpy as np

from tests.cases.onnx.rows import F, H, case
from tests.cases.onnx.runtime_operators import MS, random_bytes
from tests.cases.weights import W

for name, opset in (("CausalConvWithState", 27), (MS + "CausalConvWithState", 20)):
    case(name, F(2, 6, 1), W(6, 1, 4), W(6), F(2, 6, 3), activation="silu", out=2, opset=opset)
    case(name, F(1, 6, 5), W(6, 1, 3), out=2, opset=opset)
case(MS + "CausalConvWithState", F(1, 6, 2), W(6, 1, 3), None, F(1, 6, 4), dilation=2, out=2)
case(MS + "CausalConvWithState", F(2, 3, 2, 3), W(6, 1, 3), W(6), F(2, 2, 2, 3), channels_last=1, out=2)


def linear(rule, length, heads, decays=0, rates=0, name=MS + "LinearAttention", given=F, **attributes):
    """`heads` are those of the queries, the keys and the values."""
    operands = [given(2, length, count * width) for count, width in zip(heads, (4, 4, 3))]
    operands += [given(2, heads[2], 4, 3), *(given(2, length, size) if size else None for size in (decays, rates))]
    values = [(-1, 1)] * 4 + [(-2, 0)] * bool(decays) + [(0, 1)]
    attributes |= {"q_num_heads": heads[0], "kv_num_heads": heads[2], "update_rule": rule}
    case(name, *operands, **attributes, values=values, out=2)


linear("gated_delta", 1, (2, 2, 2), 2, 2)
linear("gated_delta", 3, (4, 2, 2), 8, 1, name="LinearAttention", opset=27)
linear("gated_delta", 2, (2, 2, 2), 2, 2, name="LinearAttention", opset=27, given=H)
linear("gated_delta", 3, (2, 2, 4), 4, 4)
linear("linear", 2, (4, 1, 2), scale=0.3)
linear("gated", 2, (2, 2, 2), 8)
linear("delta", 2, (1, 2, 2), rates=2)
case(
    MS + "LinearAttention",
    F(1, 3, 8),
    F(1, 3, 8),
    F(1, 3, 6),
    q_num_heads=2,
    kv_num_heads=2,
    update_rule="linear",
    out=2,
)
case(MS + "LinearAttentionGate", F(1, 3, 4), W(4), W(4), F(1, 3, 4), out=2)
for activation in ("silu", "sigmoid"):
    case(MS + "GatedRMSNorm", F(1, 3, 8), W(4), F(1, 3, 8), activation=activation)

SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.7, "activation_beta": 1.0}
# One token gathers its experts, and five go through all of them.
for tokens in (1, 5):
    ROUTED = F(1, tokens, 32), F(tokens, 8)
    case(MS + "MoE", *ROUTED, W(8, 32, 32), W(8, 32), W(8, 32, 16), W(8, 32), k=2, **SWIGLU, swiglu_limit=3.0)
    for bits in (2, 4, 8):
        first = random_bytes(8, 64, 4 * bits), W(8, 64) / 2**bits, W(8, 64)
        second = random_bytes(8, 32, 4 * bits), W(8, 32) / 2**bits, W(8, 32)
        case(MS + "QMoE", *ROUTED, *first, *second, k=2, expert_weight_bits=bits, **SWIGLU)
    for blocks, zeros in (((), (16,)), ((2,), (32, 1))):
        layers = [x for _ in range(2) for x in (random_bytes(8, 32, 16), W(8, 32, *blocks) / 8, None)]
        more = [None] * 3 + [random_bytes(8, *zeros), random_bytes(8, *zeros)]
        case(MS + "QMoE", *ROUTED, *layers, *more, k=2, **({"block_size": 16} if blocks else {}))
for activation in ("relu", "gelu", "silu", "identity"):
    attributes = {"activation_type": activation, "normalize_routing_weights": 1}
    case(MS + "MoE", F(3, 8), F(3, 6), W(6, 12, 8), None, W(6, 8, 12), k=4, **attributes)
case(MS + "MoE", F(2, 8), F(2, 16), W(16, 12, 8), None, W(16, 8, 12), k=2, values=(None, np.zeros(32)))
for normalize in (0, 1):
    layers = [x for _ in range(2) for x in (random_bytes(4, 16, 8), W(4, 16) / 8, None)]
    attributes = {"k": 2, "normalize_routing_weights": normalize}
    case(MS + "QMoE", F(3, 16), F(3, 4), *layers, *[None] * 6, F(3, 4), **attributes)
