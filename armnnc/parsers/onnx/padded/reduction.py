"""Operators that reduce, sort, scan or normalise padded tensors."""

from math import inf

from armnnc.builder.emitter import F32, I64
from armnnc.network.shapes import normalize_axes, normalize_axis, require
from armnnc.parsers.onnx.normalization import affine
from armnnc.parsers.padded import mixing, operations
from armnnc.parsers.padded.lengths import Length, Size, highest, smaller
from armnnc.parsers.padded.operations import refuse, replaced
from armnnc.parsers.padded.rules import RULES, Call, Inputs
from armnnc.parsers.padded.values import filled, open_axes, sizes_of
from armnnc.parsers.traits import OpTrait

rule = RULES["onnx"]


@rule.by_properties
def _reduce(call: Call) -> Inputs | None:
    if call.node.properties.neutral is None:
        return None
    x, is_search = call[0], call.node.traits & (OpTrait.FINDS_LARGEST | OpTrait.FINDS_SMALLEST)
    every = () if call.attributes.get("noop_with_empty_axes") else range(x.rank)
    axes = normalize_axes([call.attributes.get("axis", 0)] if is_search else call.numbers(1, "axes") or every, x.rank)
    if call.attributes.get("select_last_index") and not open_axes(x).keys().isdisjoint(axes):
        refuse("needs the end of an axis")
    return mixing.reduced(call, axes, keeps=call.attributes.get("keepdims", 1), is_mean=call.operator == "ReduceMean")


@rule("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(call: Call) -> Inputs:
    return mixing.reduced(call, range(2, call[0].rank), keeps=True, is_mean=call.operator == "GlobalAveragePool")


@rule("TopK")
def _top_k(call: Call) -> Inputs:
    x, axis = call[0], normalize_axis(call.attributes.get("axis", -1), call[0].rank)
    k: Size = call.attributes["k"] if "k" in call.attributes else (call.sizes(1, "k") or [0])[0]
    changed = {0: mixing.neutralised(call.b, x, -inf if call.attributes.get("largest", 1) else inf, (axis,))}
    changed[1] = call.b.constant([min(highest(k), x.shape[axis])], I64)
    return call.sized(replaced(sizes_of(x), axis, smaller(call.b, k, x.shape[axis])), call.ordinary(changed))


@rule("CumSum", "CumProd")
def _accumulate(call: Call) -> Inputs:
    return mixing.accumulated(call, int(call.number(1, "axis")), 0 if call.operator == "CumSum" else 1)


def _last_axes(call: Call, default: int) -> range:
    return range(normalize_axis(call.attributes.get("axis", default), call[0].rank), call[0].rank)


@rule("Softmax", "LogSoftmax")
def _softmax(call: Call) -> Inputs:
    """Older versions work on all axes from the given one on, and default to 1."""
    x = call[0]
    return call.sized(sizes_of(x), call.ordinary({0: filled(call.b, x, -inf, _last_axes(call, min(1, x.rank - 1)))}))


@rule("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def _layer_normalization(call: Call) -> Inputs:
    if not open_axes(call[0]).keys().isdisjoint(_last_axes(call, -1)):
        refuse("has weights for an axis")
    return call.sized(sizes_of(call[0]), call.ordinary()[:1])


@rule("BatchNormalization")
def _batch_normalization(call: Call) -> Inputs | None:
    return None if 1 in open_axes(call[0]) else call.sized(sizes_of(call[0]))


@rule("InstanceNormalization", "GroupNormalization")
def _group_normalization(call: Call) -> Inputs | None:
    b, (x, scale, bias) = call.b, call.given
    batch, channels, *spatial = sizes_of(x)
    if isinstance(channels, Length) or x.data_type is not F32:
        return None
    groups = call.attributes.get("num_groups", channels)
    require(groups > 0 and channels % groups == 0, f"{channels} channels do not make {groups} groups")
    grouped = operations.reshaped(b, x, [batch, groups, channels // groups, *spatial]) if groups < channels else x
    standard = mixing.standardized(b, grouped, range(2, grouped.rank), call.attributes.get("epsilon", 1e-5))
    standard = b.reshape(standard, x.shape) if scale.size == channels else standard
    return call.sized(sizes_of(x), [b.reshape(affine(b, standard, scale, bias), x.shape)])
