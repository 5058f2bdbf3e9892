"""ONNX Runtime's mixtures of experts: each token goes through the few feed-forward networks that suit it best."""

from math import inf
from typing import Literal, NamedTuple

import numpy as np

from armnnc.builder import Builder, functions, gathering, products, reductions, sorting
from armnnc.builder.emitter import F32
from armnnc.errors import UnsupportedModelError
from armnnc.network import DataType, ReduceOperation, TensorInfo, Value
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.operands import require_shape, size_along
from armnnc.parsers.packing import unpacked
from armnnc.parsers.registry import known
from armnnc.target import costs

Function = Literal["relu", "gelu", "silu", "identity", "swiglu"]
Bits = Literal[2, 4, 8]

# Instructions on CpuAcc for each weight: to gather it and multiply by it; and in a product with a single row.
# An integer takes 1.8 more to gather, which is not counted, since it then stays a byte in the file.
_PER_GATHERED_WEIGHT, _PER_WEIGHT_OF_ONE_ROW = 2.4, 0.66
_LIMITS = "SwiGLU's gates interleaved in the first layer; no third layer, and no sparse mixer"


class _Layer(NamedTuple):
    """One layer of all experts. The weights are [experts, units, inputs]; scales and zeros go by blocks of inputs."""

    weights: Value
    bias: Value | None
    scales: Value | None = None
    zeros: Value | None = None

    def every_other_unit(self, b: Builder, first: int) -> "_Layer":
        weights = b.slice(self.weights, 1, first, None, 2)
        return _Layer(weights, *(x and b.slice(x, 1, first, None, 2) for x in self[1:]))

    def real_weights(self, b: Builder) -> Value:
        weights, _, scales, zeros = self
        if scales is None:
            return weights

        def compute() -> Array:
            blocks = weights.data.reshape(*scales.shape, -1).astype(np.float32)
            blocks -= zeros.data[..., None] if zeros else 0
            blocks *= scales.data[..., None]
            return blocks.reshape(weights.shape)

        return b.derived(TensorInfo(weights.shape), compute, weights, scales)

    def of_chosen(self, b: Builder, rows: Value, experts: Value) -> Value:
        """Each of the rows through its own expert. Integers stay so in the file."""

        def read(table: Value, blocks: int) -> Value:
            """As [choices, blocks, inputs in a block, units]."""
            by_block = b.reshape(b.move_axis(table, 1, -1), (table.shape[0], blocks, -1, table.shape[1]))
            return b.cast(gathering.gather(b, by_block, experts, 0), F32)

        # Each block has a product of its own, so that the scales and zeros apply to sums and not to weights.
        blocks = self.scales.shape[2] if self.scales else 1
        parts = b.reshape(rows, (experts.size, blocks, 1, -1))
        sums = products.matmul(b, parts, read(self.weights, blocks))
        if self.zeros:
            sums = b.sub(sums, b.mul(reductions.sum_over(b, parts, [3]), read(self.zeros, blocks)))
        if self.scales:
            sums = reductions.sum_over(b, b.mul(sums, read(self.scales, blocks)), [1])
        return b.add(sums, read(self.bias, 1)) if self.bias else sums


class _Activation(NamedTuple):
    function: Function
    fusion: int
    alpha: float
    beta: float
    limit: float

    def inputs(self, b: Builder, first: _Layer) -> list[_Layer]:
        """The gates and the linear units of SwiGLU become two layers, so that nothing is taken apart at run time."""
        if self.function != "swiglu":
            return [first]
        if self.fusion != 1:
            raise UnsupportedModelError(f"the swiglu_fusion {self.fusion} is not supported")
        return [first.every_other_unit(b, 0), first.every_other_unit(b, 1)]

    def of(self, b: Builder, x: Value, linear: Value | None = None) -> Value:
        if linear:
            x = b.clamp(x, high=self.limit)
            gate = b.mul(x, b.sigmoid(b.linear(x, self.alpha)))
            return b.mul(gate, b.linear(b.clamp(linear, -self.limit, self.limit), 1, self.beta))
        match self.function:
            case "relu":
                return b.relu(x)
            case "gelu":
                return functions.gelu(b, x, by_tanh=True)
            case "silu":
                return b.mul(x, b.sigmoid(x))
        return x


def _best_experts(b: Builder, x: Value, scores: Value, k: int) -> Value:
    """As [tokens, k]. Of experts with equal scores, ONNX Runtime takes the last."""
    require_shape(scores, "router_probs", x.size // max(size_along(x, -1), 1), None)
    return b.sub(scores.shape[1] - 1, sorting.top_k(b, b.reverse(scores, [1]), k, 1)[1])


def _mixture(
    b: Builder, x: Value, chosen: Value, shares: Value, first: _Layer, second: _Layer, activation: _Activation
) -> Value:
    """A few tokens gather their experts' weights. For more, it is cheaper to run all experts on all of them."""
    tokens, k = chosen.shape
    rows = b.reshape(x, (tokens, -1))
    experts, width, inner = second.weights.shape
    entries = activation.inputs(b, first)
    require(width == rows.shape[1], f"the second layer's weights {list(second.weights.shape)} do not fit the input")
    for layer in entries:
        require_shape(layer.weights, "the first layer's weights", experts, inner, width)
    per_expert = max(tokens * costs.PER_FLOAT_PRODUCT, _PER_WEIGHT_OF_ONE_ROW)
    if tokens * k <= experts and tokens * k * _PER_GATHERED_WEIGHT < experts * per_expert:
        listed = b.reshape(chosen, [-1])
        copies = b.tile(rows, (1, k))
        hidden = activation.of(b, *(layer.of_chosen(b, copies, listed) for layer in entries))
        results = b.reshape(second.of_chosen(b, hidden, listed), (tokens, k, width))
        return b.reshape(reductions.sum_over(b, b.mul(results, b.expand_dims(shares, 2)), [1]), x.shape)

    def of_all(layer: _Layer) -> Value:
        matrix = b.reshape(layer.real_weights(b), (-1, width))
        return products.dense(b, rows, matrix, layer.bias and b.reshape(layer.bias, [-1]))

    is_chosen = b.cast(b.equal(b.expand_dims(chosen, 2), np.arange(experts)), F32)
    gates = reductions.reduce(b, b.mul(is_chosen, b.expand_dims(shares, 2)), ReduceOperation.Sum, [1], keep_dims=False)
    hidden = b.reshape(activation.of(b, *map(of_all, entries)), (tokens, experts, inner))
    gated = b.reshape(b.mul(hidden, b.expand_dims(gates, 2)), (tokens, -1))
    result = products.dense(b, gated, b.reshape(b.move_axis(second.real_weights(b), 0, 1), (width, -1)))
    return b.reshape(b.add(result, products.matmul(b, gates, second.bias)) if second.bias else result, x.shape)


def _checked(layer: _Layer, experts: int) -> _Layer:
    require_shape(layer.weights, "the weights", experts, None, None)
    require_shape(layer.bias, "a bias", *layer.weights.shape[:2])
    return layer


def _refuse_third_layer(*operands: Value | None) -> None:
    if any(operands):
        raise UnsupportedModelError("a third layer (fc3) is not supported")


@onnx_op("com.microsoft.MoE", limits=_LIMITS)
def mixture_of_experts(
    b: Builder,
    x: Value,
    scores: Value,
    first_weights: Value,
    first_bias: Value | None,
    second_weights: Value,
    second_bias: Value | None = None,
    third_weights: Value | None = None,
    *,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    activation_type: Function = "relu",
    k: int = 1,
    normalize_routing_weights: int = 0,
    swiglu_fusion: int = 0,
    swiglu_limit: float = inf,
    swiglu_limit_after_activation: Literal[0] = 0,
    use_sparse_mixer: Literal[0] = 0,
) -> Value:
    _refuse_third_layer(third_weights)
    chosen = _best_experts(b, x, scores, k)
    if normalize_routing_weights:
        shares = reductions.softmax(b, sorting.pick_in_rows(b, scores, chosen))
    else:
        shares = sorting.pick_in_rows(b, reductions.softmax(b, scores), chosen)
    first = _checked(_Layer(first_weights, first_bias), scores.shape[1])
    second = _checked(_Layer(second_weights, second_bias), scores.shape[1])
    activation = _Activation(activation_type, swiglu_fusion, activation_alpha, activation_beta, swiglu_limit)
    return _mixture(b, x, chosen, shares, first, second, activation)


def _quantized(b: Builder, packed: Value, scales: Value, bias: Value | None, zeros: Value | None, bits: int) -> _Layer:
    """Without zero points, the weights become signed integers round 0."""
    require_shape(packed, "the packed weights", None, None, None)
    require(packed.data_type is DataType.QAsymmU8, f"packed weights must be uint8, not {packed.info}")
    experts, units, length = known(packed, "the weights").shape
    require(known(scales, "the scales").shape[:2] == (experts, units), "the scales do not fit the weights")
    scales = b.reshape(scales, (experts, units, -1))
    info = TensorInfo((experts, units, length * 8 // bits), DataType.QAsymmU8 if zeros else DataType.QAsymmS8)
    require(scales.size and info.shape[2] % scales.shape[2] == 0, "the weights do not make up whole blocks")
    middle = np.uint8(0 if zeros else 2 ** (bits - 1))
    weights = b.derived(info, lambda: (unpacked(packed.data, bits) - middle).view(info.data_type.dtype), packed)
    if zeros:
        require(zeros.data_type is DataType.QAsymmU8 and zeros.rank in (2, 3), f"{zeros.info} are no zero points")
        # Each row of them is filled up to whole bytes: one for each unit's blocks, or else one for all units.
        listed = unpacked(known(zeros, "the zero points"), bits)[..., : scales.shape[zeros.rank - 1]]
        require(listed.size == scales.size, "the zero points do not fit the scales")
        zeros = b.constant(listed.reshape(scales.shape))
    return _Layer(weights, bias, scales, zeros)


@onnx_op("com.microsoft.QMoE", limits=f"constant weights of 2, 4 or 8 bits; {_LIMITS}")
def quantized_mixture_of_experts(
    b: Builder,
    x: Value,
    scores: Value,
    first_weights: Value,
    first_scales: Value,
    first_bias: Value | None,
    second_weights: Value,
    second_scales: Value,
    second_bias: Value | None = None,
    third_weights: Value | None = None,
    third_scales: Value | None = None,
    third_bias: Value | None = None,
    first_zeros: Value | None = None,
    second_zeros: Value | None = None,
    third_zeros: Value | None = None,
    router_weights: Value | None = None,
    *,
    accuracy_level: int = 0,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    activation_type: Function = "relu",
    block_size: int = 0,
    expert_weight_bits: Bits = 4,
    fc1_expert_weight_bits: Bits | None = None,
    fc2_expert_weight_bits: Bits | None = None,
    fc3_expert_weight_bits: Bits | None = None,
    k: int = 1,
    normalize_routing_weights: int = 0,
    quant_type: Literal["int"] = "int",
    swiglu_fusion: int = 0,
    swiglu_limit: float = inf,
    swiglu_limit_after_activation: Literal[0] = 0,
    use_sparse_mixer: Literal[0] = 0,
    weights_prepacked: Literal[-1, 0] = -1,
) -> Value:
    """Unlike MoE, it always normalises the shares that it takes from the scores. It leaves out a negative share."""
    _refuse_third_layer(third_weights, third_scales, third_bias, third_zeros)
    chosen = _best_experts(b, x, scores, k)
    require_shape(router_weights, "router_weights", *scores.shape)
    shares = sorting.pick_in_rows(b, router_weights or scores, chosen)
    if router_weights is None:
        shares = reductions.softmax(b, shares)
    elif normalize_routing_weights:
        total = reductions.sum_over(b, shares, [1])
        is_zero = b.cast(b.equal(total, 0.0), F32)
        shares = b.relu(b.mul(shares, b.div(b.linear(is_zero, -1, 1), b.add(total, is_zero))))
    else:
        shares = b.relu(shares)
    first = _quantized(
        b, first_weights, first_scales, first_bias, first_zeros, fc1_expert_weight_bits or expert_weight_bits
    )
    second = _quantized(
        b, second_weights, second_scales, second_bias, second_zeros, fc2_expert_weight_bits or expert_weight_bits
    )
    activation = _Activation(activation_type, swiglu_fusion, activation_alpha, activation_beta, swiglu_limit)
    return _mixture(
        b, x, chosen, shares, _checked(first, scores.shape[1]), _checked(second, scores.shape[1]), activation
    )
