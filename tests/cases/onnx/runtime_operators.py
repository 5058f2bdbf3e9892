"""The operators that ONNX Runtime's optimisers and quantisers write."""

from functools import partial

import numpy as np
from onnx import TensorProto

from tests.cases.onnx.rows import U8, W8, F, H, L, N, case, f32, graph, i8, i32, u8
from tests.cases.weights import W, rng

MS = "com.microsoft."
KEPT = [1, 1, 1, 0, 0, 1, 1, 1, 1, 1]

for mask, values in (
    (None, None),
    (N(2), [3, 5]),
    (N(4), [4, 5, 1, 2]),
    (N(2, 5), KEPT),
    (N(2, 5, 5), np.tile(np.tri(5)[::-1], (2, 1))),
):
    case(MS + "Attention", F(2, 5, 6), W(6, 24), W(24), mask, num_heads=2, values=(None, values))
case(MS + "Attention", F(1, 3, 6), W(6, 14), W(14), None, None, F(1, 2, 3, 3), num_heads=2, qkv_hidden_sizes=[4, 4, 6])
for fill in (-10000.0, -3.4028235e38):
    case(
        MS + "Attention",
        *(F(2, 3, 6), W(6, 24), W(24), N(2, 5), F(2, 2, 2, 2, 4)),
        num_heads=2,
        unidirectional=1,
        scale=0.3,
        mask_filter_value=fill,
        out=2,
        values=(None, [0, 1, 1, 1, 1, 0, 0, 1, 1, 1]),
    )
case(
    MS + "QAttention",
    *(U8(2, 5, 6), W8(6, 24) // 2, W(24), 0.01, 0.004, N(2), u8(120), i8(0)),
    num_heads=2,
    values=(None, [3, 5]),
)

MHA = MS + "MultiHeadAttention"
case(MHA, F(2, 3, 8), F(2, 5, 8), F(2, 5, 6), W(22), N(2, 5), num_heads=2, values=(None, None, None, KEPT))
case(MHA, F(2, 3, 8), F(2, 5, 8), F(2, 5, 8), None, N(2), F(1, 2, 3, 5), num_heads=2, values=(None, None, None, [2, 5]))
case(MHA, F(1, 2, 8), F(1, 2, 5, 4), F(1, 2, 5, 4), W(24), num_heads=2, scale=0.2)
for length in (1, 3):
    new, past = F(1, length, 8), F(1, 2, 4, 4)
    case(MHA, new, new, new, None, None, None, past, past, num_heads=2, unidirectional=1, out=3)
for mask, values in ((N(2, 5), KEPT), (N(2), [2, 5])):
    case(
        MHA,
        F(2, 3, 8),
        F(2, 5, 8),
        F(2, 5, 8),
        None,
        mask,
        num_heads=2,
        mask_filter_value=-np.inf,
        values=(None, None, None, values),
    )
case(
    MHA,
    *(F(1, 4, 8), F(1, 4, 8), F(1, 4, 8), None, N(1, 4)),
    num_heads=2,
    mask_filter_value=-np.inf,
    unidirectional=1,
    values=(None, None, None, [0, 0, 1, 1]),
)
for keys in (2, 6):
    case(MHA, F(2, 4, 8), F(2, keys, 8), F(2, keys, 8), num_heads=2, unidirectional=1)

ANGLES = np.outer(np.arange(12), 0.7 ** np.arange(8))
COS, SIN = f32(np.cos(ANGLES)), f32(np.sin(ANGLES))


def grouped(
    ends, length, past, total, *more, packed=False, features=16, shared=False, values=(), bounded=False, **attributes
):
    """Sequences that end at `ends` after `length` new positions, with 4 heads of queries and 2 of keys."""
    batch = len(ends)
    new = [F(batch, length, heads * features) for heads in ((8,) if packed else (4, 2, 2))]
    cache = [F(batch, 2, past, features)] * 2 if past else []
    new = new[:1] if shared else new
    case(
        MS + "GroupQueryAttention",
        *new,
        *[np.zeros((batch, 0, 2 * features), f32) if shared else None] * (3 - len(new)),
        *(cache or [None, None]),
        N(batch),
        i32(total),
        *more,
        num_heads=4,
        kv_num_heads=2,
        out=3,
        values=(*[(-1, 1)] * len(new + cache), [end - 1 for end in ends], *values),
        ranges=(*[(-1, 1)] * len(new + cache), (min(ends) - 1, max(ends) - 1)) if bounded else (),
        **attributes,
    )


grouped([4, 3], 4, 0, 4)
grouped([4, 2, 1], 4, 7, 4, COS, SIN, do_rotary=1, local_window_size=2)
grouped([6, 3], 1, 5, 6, COS, SIN, do_rotary=1)
grouped([3, 1], 1, 8, 8, COS, SIN, do_rotary=1, rotary_interleaved=1, packed=True, scale=0.5)
grouped([7], 3, 4, 7, COS, SIN, do_rotary=1, features=32, local_window_size=3, softcap=0.5)
grouped([4, 5], 1, 4, 5, COS, SIN, L(2, 1), F(2, 1, 1, 5), do_rotary=1, values=([9, 2],))
grouped([3], 3, 0, 3, COS, SIN, L(1, 3), do_rotary=1, values=([2, 3, 4],))
grouped([5], 1, 4, 5, None, None, None, None, W(4))
grouped([3], 3, 0, 3, smooth_softmax=1)
grouped([3, 2], 3, 0, 3, causal=0)
grouped([3], 3, 0, 3, qk_norm_epsilon=1e-6)
grouped([6, 3], 1, 6, 6, COS, SIN, do_rotary=1, local_window_size=4, shared=True)
grouped([5], 3, 6, 6, shared=True, bounded=True)
grouped([3, 2], 3, 3, 3, COS, SIN, do_rotary=1, shared=True)
# Each of these ends with a full cache, since ONNX Runtime leaves anything in the rows beyond.
SLIDING = {"sliding_window_cache": 1, "local_window_size": 4, "bounded": True}
grouped([4, 5, 11], 1, 4, 11, COS, SIN, do_rotary=1, **SLIDING)
grouped([12, 12], 1, 6, 12, None, None, None, F(1, 4, 1, 12), **SLIDING)
grouped([9], 3, 6, 9, COS, SIN, None, F(1, 1, 3, 9), do_rotary=1, **SLIDING)
grouped([7], 7, 4, 7, COS, SIN, do_rotary=1, **SLIDING)

for interleaved in (0, 1):
    ROTARY = {"interleaved": interleaved, "values": (None, (0, 8))}
    case(MS + "RotaryEmbedding", F(2, 3, 32), L(2, 3), COS, SIN, **ROTARY)
    case(MS + "RotaryEmbedding", F(2, 2, 3, 16), L(1), COS, SIN, **ROTARY)
    case(MS + "RotaryEmbedding", F(1, 3, 40), L(1, 3), COS, SIN, num_heads=2, rotary_embedding_dim=16, **ROTARY)
    case(MS + "RotaryEmbedding", F(1, 3, 32), L(1, 3), COS, SIN, num_heads=2, rotary_embedding_dim=8, **ROTARY)
for layout in (0, 1):
    SECTIONS = {"mrope_section": [4, 3, 1], "mrope_layout": layout, "values": (None, (0, 8))}
    case(MS + "MRotaryEmbedding", F(2, 2, 3, 16), L(3, 2, 3), COS, SIN, **SECTIONS, interleaved=layout)
    case(MS + "MRotaryEmbedding", F(1, 3, 40), L(3, 1, 3), COS, SIN, **SECTIONS, num_heads=2, rotary_embedding_dim=16)

case(MS + "SkipLayerNormalization", F(2, 3, 8), F(2, 3, 8), W(8), W(8), W(8), epsilon=1e-5)
case(MS + "SkipLayerNormalization", F(2, 3, 8), F(3, 8), W(8))
case(MS + "SkipLayerNormalization", H(1, 3, 8), H(1, 3, 8), W(8).astype("f2"), W(8).astype("f2"))
case(MS + "SkipSimplifiedLayerNormalization", F(2, 3, 8), F(2, 3, 8), W(8), epsilon=1e-6)
for name, parameters in (("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)):

    @graph(f"{name}-with-its-sum")
    def _(m, name=name, parameters=parameters):
        x = m.input("x", (1, 3, 8))
        outputs = m.op(MS + name, x, m.op("MatMul", x, W(8, 8)), *W(parameters, 8), out=4)
        m.graph.node[-1].output[1:3] = "", ""
        return [outputs[0], outputs[3]]


EMBED = MS + "EmbedLayerNormalization"
case(EMBED, N(2, 5), N(2, 5), W(9, 8), W(7, 8), W(2, 8), W(8), W(8), N(2, 5), out=3, values=((0, 8), (0, 1), KEPT))
case(EMBED, N(2, 5), None, W(9, 8), W(7, 8), None, W(8), W(8), None, N(1, 5), out=2, values=((0, 8), (0, 6)))
case(MS + "BiasGelu", F(3, 8), W(8))
case(MS + "FastGelu", F(3, 8), W(8))
case(MS + "FastGelu", F(3, 8))
for activation, parameters in {"Relu": [], "Clip": [-0.5, 1.0], "LeakyRelu": [0.2], "HardSigmoid": [0.3, 0.4]}.items():
    listed = {"activation_params": parameters} if parameters else {}
    case(MS + "FusedConv", F(1, 2, 4, 4), W(3, 2, 3, 3), W(3), pads=[1] * 4, activation=activation, **listed)
case(MS + "FusedConv", F(1, 2, 4, 4), W(3, 2, 1, 1), W(3), F(1, 3, 4, 4), activation="Tanh")
case(MS + "FusedGemm", F(2, 5), W(4, 5), W(4), transB=1, activation="Relu", kinds="FullyConnected Activation")
case(MS + "FusedGemm", F(2, 5), W(5, 4), alpha=0.5, activation="LeakyRelu", activation_alpha=0.1)
case(MS + "FusedGemm", F(2, 5), W(5, 4), activation="Selu", activation_alpha=1.5, activation_gamma=1.1)
case(MS + "FusedGemm", F(2, 5), W(5, 4), activation="ScaledTanh", activation_alpha=1.5, activation_beta=0.3)
case(MS + "FusedMatMul", F(2, 4, 3), F(2, 5, 4), transA=1, transB=1, alpha=0.25)
case(MS + "FusedMatMul", F(3, 2, 2, 4), F(5, 2, 2, 4), transBatchA=1, transBatchB=1, transB=1)
for metric in ("euclidean", "sqeuclidean"):
    case(MS + "CDist", F(3, 4), W(5, 4), metric=metric)
case(MS + "Trilu", F(2, 3, 4), 1, upper=0)
case(MS + "GridSample", F(1, 2, 4, 5), F(1, 3, 3, 2), values=(None, (-1.2, 1.2)))
case(MS + "GridSample", F(1, 2, 4, 5), F(1, 3, 3, 2), mode="bicubic", padding_mode="border", align_corners=1)
case(MS + "TransposeMatMul", F(4, 3), W(4, 2), transA=1)


def random_bytes(*shape):
    return rng.integers(0, 256, shape).astype(u8)


NBITS = MS + "MatMulNBits"
for bits in (2, 4, 8):
    sizes = {"K": 40, "N": 5, "bits": bits, "block_size": 16}
    stored, scales = random_bytes(5, 3, 2 * bits), W(5, 3) / 2**bits
    case(NBITS, F(2, 3, 40), stored, scales, **sizes, kinds="FullyConnected")
    case(NBITS, F(3, 40), stored, scales, random_bytes(5, -(-3 * bits // 8)), None, W(5), **sizes)
SIZES = {"K": 32, "N": 4, "bits": 4, "block_size": 16}
case(NBITS, F(1, 32), random_bytes(4, 2, 8), W(8), W(8) + 8, **SIZES)
case(NBITS, F(1, 32), random_bytes(4, 2, 8), W(8), None, i32([1, 0] * 16), **SIZES)
case(NBITS, H(1, 32), random_bytes(4, 2, 8), W(8).astype("f2"), **SIZES)

for kind in (0, 1):
    case(MS + "MatMulBnb4", F(2, 3, 25), random_bytes(38), W(5), K=25, N=3, block_size=16, quant_type=kind)

GATHER = MS + "GatherBlockQuantized"
ROWS = {"block_size": 16, "values": ((-6, 5),)}
case(GATHER, random_bytes(6, 24), L(2, 3), W(6, 3), **ROWS)
case(GATHER, random_bytes(6, 24), L(2, 3), W(6, 3), random_bytes(6, 2), **ROWS)
case(GATHER, random_bytes(6, 32), N(4), W(6, 2), random_bytes(6, 2), bits=8, **ROWS)
for type_name, shape, blocks, axes, has_zeros in (
    ("INT4", (6, 20), (6, 2), (0, 1), False),
    ("UINT4", (6, 32), (6, 2), (0, 1), False),
    ("UINT4", (20, 6), (2, 6), (1, 0), True),
    ("INT4", (20, 6), (2, 6), (0, 0), True),
):

    @graph(f"GatherBlockQuantized-{type_name}", opset=21, values=ROWS["values"])
    def _(m, type_name=type_name, shape=shape, blocks=blocks, axes=axes, has_zeros=has_zeros):
        for name, dims in {"table": shape, "zeros": blocks}.items():
            content = random_bytes(np.prod(dims) // 2).tobytes()
            m.graph.initializer.add(name=name, dims=dims, data_type=getattr(TensorProto, type_name), raw_data=content)
        operands = "table", m.input("x", (2, 3), "int64"), W(*blocks), "zeros" if has_zeros else None
        return m.op(GATHER, *operands, block_size=16, gather_axis=axes[0], quantize_axis=axes[1])


def decoder_block(m, dtype):
    """As ONNX Runtime's model builder writes one: the lengths come from the mask, and the weights have 4 bits."""

    def dense(x, inner, units):
        scales = (np.abs(W(units, inner // 32)) / 16).astype(dtype)
        return m.op(NBITS, x, random_bytes(units, inner // 32, 16), scales, K=inner, N=units, bits=4, block_size=32)

    ids, mask = m.input("input_ids", (1, 1), "int64"), m.input("attention_mask", (1, 6), "int64")
    caches = [m.input(name, (1, 1, 6, 16), dtype) for name in ("past_key", "past_value")]
    last = m.op("Cast", m.op("Sub", m.op("ReduceSum", mask, [1]), 1), to=TensorProto.INT32)
    total = m.op("Cast", m.op("Gather", m.op("Shape", mask), 1), to=TensorProto.INT32)
    x = m.op(GATHER, random_bytes(9, 16), ids, (W(9, 1) / 4).astype(dtype), block_size=32)
    packed = dense(m.op("SimplifiedLayerNormalization", x, W(32).astype(dtype)), 32, 64)
    operands = packed, None, None, *caches, last, total, COS.astype(dtype), SIN.astype(dtype)
    mixed, *presents = m.op(MS + "GroupQueryAttention", *operands, num_heads=2, kv_num_heads=1, do_rotary=1, out=3)
    return [m.op(MS + "SkipSimplifiedLayerNormalization", x, dense(mixed, 32, 32), W(32).astype(dtype)), *presents]


for dtype in ("float32", "float16"):
    graph(f"decoder-block-in-{dtype}", values=((0, 8), [1, 1, 1, 1, 0, 0]))(partial(decoder_block, dtype=dtype))
case(
    MS + "Attention",
    *(H(2, 5, 6), W(6, 24).astype("f2"), W(24).astype("f2"), N(2, 5)),
    num_heads=2,
    unidirectional=1,
    mask_filter_value=-3.4028235e38,
    values=((-1, 1), KEPT),
)
case(MS + "QLinearConv", U8(1, 4, 5, 2), 0.02, u8(120), W8(3, 2, 3, 3) // 2, 0.01, i8(0), 0.1, u8(128), channels_last=1)
