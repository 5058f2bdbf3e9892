"""The operators that ONNX Runtime's optimisers fuse from several. They are taken apart again."""

from collections.abc import Callable, Sequence

from armnnc import network as nn
from armnnc.builder import Builder, demands, functions, gathering, products, reductions
from armnnc.builder.emitter import F32, I32
from armnnc.builder.padded import sizes_of, with_sizes
from armnnc.errors import UnsupportedModelError
from armnnc.network import Trait, Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx import elementwise, matrices, normalization, spatial
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.operands import require_shape, size_along
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait

# Each function, with the number of its parameters.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], int]] = {
    "": (lambda b, x: x, 0),
    "Clip": (Builder.clamp, 2),
    "Elu": (Builder.elu, 1),
    "HardSigmoid": (Builder.hard_sigmoid, 2),
    "HardSwish": (Builder.hard_swish, 0),
    "LeakyRelu": (Builder.leaky_relu, 1),
    "ParametricSoftplus": (lambda b, x, alpha, beta: b.linear(functions.softplus(b, b.linear(x, beta)), alpha), 2),
    "Relu": (Builder.relu, 0),
    "ScaledTanh": (lambda b, x, alpha, beta: b.linear(b.tanh(b.linear(x, beta)), alpha), 2),
    "Selu": (lambda b, x, alpha, gamma: elementwise.selu(b, x, alpha=alpha, gamma=gamma), 2),
    "Sigmoid": (Builder.sigmoid, 0),
    "Softplus": (functions.softplus, 0),
    "Softsign": (elementwise.softsign, 0),
    "Tanh": (Builder.tanh, 0),
    "ThresholdedRelu": (lambda b, x, alpha: elementwise.thresholded_relu(b, x, alpha=alpha), 1),
}


def _activated(b: Builder, x: Value, name: str, parameters: Sequence[float]) -> Value:
    if name not in _ACTIVATIONS:
        raise UnsupportedModelError(f"the activation {name!r} is not supported")
    function, count = _ACTIVATIONS[name]
    require(len(parameters) >= count, f"the activation {name} takes {count} parameters, not {len(parameters)}")
    return function(b, x, *parameters[:count])


@onnx_op("com.microsoft.FusedConv", traits=OpTrait.OPEN_LENGTHS)
def fused_conv(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    activation: str = "",
    activation_params: tuple[float, ...] = (),
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    result = spatial.conv(
        b,
        x,
        weights,
        bias,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return _activated(b, b.add(result, residual) if residual else result, activation, activation_params)


@onnx_op("com.microsoft.FusedGemm", traits=OpTrait.OPEN_LENGTHS)
def fused_gemm(
    b: Builder,
    x: Value,
    y: Value,
    c: Value | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    parameters = [each for each in (activation_alpha, activation_beta, activation_gamma) if each is not None]
    result = matrices.gemm(b, x, y, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return _activated(b, result, activation, parameters)


@onnx_op("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul", traits=OpTrait.OPEN_LENGTHS)
def fused_matmul(
    b: Builder,
    x: Value,
    y: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    def arranged(side: Value, rows_come_first: int, transposed: int) -> Value:
        side = b.move_axis(side, 0, -2) if rows_come_first else side
        return b.move_axis(side, -1, -2) if transposed and side.rank > 1 else side

    return b.linear(products.matmul(b, arranged(x, transBatchA, transA), arranged(y, transBatchB, transB)), alpha)


@onnx_op("com.microsoft.BiasGelu", traits=OpTrait.ELEMENTWISE)
def bias_gelu(b: Builder, x: Value, bias: Value) -> Value:
    require_shape(bias, "bias", size_along(x, -1))
    return functions.gelu(b, b.add(x, bias))


@onnx_op("com.microsoft.FastGelu", traits=OpTrait.ELEMENTWISE)
def fast_gelu(b: Builder, x: Value, bias: Value | None = None) -> Value:
    return functions.gelu(b, b.add(x, bias) if bias else x, by_tanh=True)


def _residual_sum(b: Builder, x: Value, skip: Value, bias: Value | None) -> Value:
    """The bias is added to the operand that comes from a dense layer, which can then take it in."""
    require_shape(bias, "bias", size_along(x, -1))
    source = skip.operands[0] if isinstance(skip.made_by, nn.ReshapeDescriptor) else skip
    if Trait.WEIGHTED in source.made_by_traits:
        x, skip = skip, x
    return b.add(b.add(x, bias) if bias else x, skip)


@onnx_op(
    "com.microsoft.SkipLayerNormalization", traits=OpTrait.OPEN_LENGTHS, limits="without the statistics for training"
)
def skip_layer_normalization(
    b: Builder,
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Value | None]:
    total = _residual_sum(b, x, skip, bias)
    return [normalization.layer_normalization(b, total, gamma, beta, epsilon=epsilon)[0], None, None, total]


@onnx_op(
    "com.microsoft.SkipSimplifiedLayerNormalization",
    traits=OpTrait.OPEN_LENGTHS,
    limits="without the statistics for training",
)
def skip_rms_normalization(
    b: Builder, x: Value, skip: Value, gamma: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> list[Value | None]:
    total = _residual_sum(b, x, skip, bias)
    return [normalization.rms_normalization(b, total, gamma, epsilon=epsilon), None, None, total]


@onnx_op("com.microsoft.EmbedLayerNormalization", traits=OpTrait.OPEN_LENGTHS)
def embed_layer_normalization(
    b: Builder,
    ids: Value,
    segment_ids: Value | None,
    word_table: Value,
    position_table: Value,
    segment_table: Value | None,
    gamma: Value,
    beta: Value,
    mask: Value | None = None,
    position_ids: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Value, Value, Value]:
    """The normalised sum of the embeddings, each sequence's length by its mask, and the sum itself."""
    require_shape(ids, "input_ids", None, None)
    require_shape(mask, "mask", *ids.shape)
    places = with_sizes(b, b.constant(range(ids.shape[1]), I32), sizes_of(ids)[1:])
    lookups = [(word_table, ids), (position_table, position_ids or places)]
    if segment_table and segment_ids:
        lookups.append((segment_table, segment_ids))
    for table, indices in lookups:
        require_shape(table, "an embedding", None, gamma.size)
        demands.within_table(b, indices, table.shape[0])
    total = b.total([gathering.gather(b, table, indices, 0) for table, indices in lookups])
    lengths = b.full(sizes_of(ids)[:1], 0)
    if mask:
        lengths = b.reshape(reductions.sum_over(b, b.cast(b.equal(mask, 1), F32), [1]), [-1])
    return normalization.layer_normalization(b, total, gamma, beta, epsilon=epsilon)[0], b.cast(lengths, I32), total
