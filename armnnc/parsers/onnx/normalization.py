"""Normalisations. Batch normalisation becomes a scale and a shift, which a pass folds into the weights before it."""

from armnnc.builder import Builder, reductions
from armnnc.builder.lengths import any_open
from armnnc.builder.padded import sizes_of
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.network.shapes import normalize_axis, require
from armnnc.parsers.onnx.context import along_channels, onnx_op
from armnnc.parsers.traits import OpTrait, at_least

_TINY = 1e-37


def _from_axis(x: Value, axis: int) -> range:
    return range(normalize_axis(axis, x.rank), x.rank)


def affine(b: Builder, x: Value, scale: Value, shift: Value) -> Value:
    return b.add(b.mul(x, along_channels(b, scale, x.rank)), along_channels(b, shift, x.rank))


@onnx_op("BatchNormalization", traits=OpTrait.OPEN_LENGTHS, limits="inference only")
def batch_normalization(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Value:
    if training_mode:
        raise UnsupportedModelError("it is in training mode; export the model in inference mode")
    factor = b.div(scale, b.sqrt(b.add(variance, epsilon)))
    shift = b.sub(bias, b.mul(mean, factor))
    return affine(b, x, factor, shift) if spatial or scale.rank == 1 else b.add(b.mul(x, factor), shift)


@onnx_op("InstanceNormalization", traits=OpTrait.OPEN_LENGTHS, ranks=(at_least(2),))
def instance_normalization(b: Builder, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5) -> Value:
    return affine(b, reductions.standardize(b, x, range(2, x.rank), epsilon)[0], scale, bias)


@onnx_op("GroupNormalization", traits=OpTrait.OPEN_LENGTHS, ranks=(at_least(2),))
def group_normalization(
    b: Builder, x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    """Up to opset 20 the scale and bias are given for each group, and later for each channel."""
    sizes = sizes_of(x)
    # An open length must stay an axis of its own.
    grouped = b.reshape(x, (sizes[0], num_groups, -1, *(sizes[2:] if any_open(sizes[2:]) else ())))
    groups = reductions.standardize(b, grouped, range(2, grouped.rank), epsilon)[0]
    if scale.size == x.shape[1]:
        return affine(b, b.reshape(groups, sizes), scale, bias)
    return b.reshape(affine(b, groups, scale, bias), sizes)


@onnx_op("LayerNormalization", traits=OpTrait.OPEN_LENGTHS)
def layer_normalization(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Value, Value, Value]:
    standard, mean, inverse_deviation = reductions.standardize(b, x, _from_axis(x, axis), epsilon)
    scaled = b.mul(standard, scale)
    return b.add(scaled, bias) if bias else scaled, mean, inverse_deviation


@onnx_op("RMSNormalization", "SimplifiedLayerNormalization", traits=OpTrait.OPEN_LENGTHS)
def rms_normalization(
    b: Builder, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    return b.mul(b.mul(x, b.rsqrt(b.add(reductions.mean(b, b.square(x), _from_axis(x, axis)), epsilon))), scale)


@onnx_op("LpNormalization", traits=OpTrait.OPEN_LENGTHS)
def lp_normalization(b: Builder, x: Value, *, axis: int = -1, p: int = 2) -> Value:
    require(p in (1, 2), "p must be 1 or 2")
    norm = reductions.sum_over(b, b.abs(x), [axis]) if p == 1 else b.sqrt(reductions.sum_over(b, b.square(x), [axis]))
    return b.div(x, b.maximum(norm, _TINY))  # a vector of zeros stays so


@onnx_op("LRN", traits=OpTrait.OPEN_LENGTHS, ranks=(at_least(2),))
def local_response(
    b: Builder, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    require(size > 0, f"the size must be positive, not {size}")
    return b.channels_first(
        reductions.local_response(b, b.channels_last(x), (size - 1) // 2, size // 2, bias, alpha / size, beta)
    )
