"""ONNX operators on tensors whose length depends on the data, and on their shapes."""

import operator
from functools import reduce
from math import inf, prod

import numpy as np
from onnx import TensorProto

from armnnc.builder import gathering, scattering
from armnnc.builder.emitter import BOOL, I32, I64
from armnnc.network import Value
from armnnc.network.shapes import normalize_axes, normalize_axis, require
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.padded import operations
from armnnc.parsers.padded.lengths import Length, Size, computed, divided, highest, larger, lowest, need, smaller
from armnnc.parsers.padded.operations import refuse, replaced
from armnnc.parsers.padded.rules import RULES, Call, Inputs, arithmetic, entries_of, moved_sizes
from armnnc.parsers.padded.values import as_sizes, elements_in, filled, open_axes, plain, sizes_of, with_sizes
from armnnc.parsers.traits import OpTrait

rule = RULES["onnx"]

for name, function in {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": divided}.items():
    rule(name, on_sizes=True)(arithmetic(function))


@rule.by_properties
def _inlined(call: Call) -> Inputs | None:
    """The nodes of a subgraph or a function meet the rules themselves."""
    is_inlined = call.operator == "If" or call.operator not in onnx_op.lowerings
    return call.lower(list(call.inputs)) if is_inlined else None


@rule("Where", on_sizes=True)
def _chosen_sizes(call: Call) -> Inputs | None:
    return moved_sizes(call, slice(1, 3))


@rule("Min", "Max", on_sizes=True)
def _extreme_sizes(call: Call) -> Value:
    choose = smaller if call.operator == "Min" else larger
    pairwise = np.frompyfunc(lambda first, second: choose(call.b, first, second), 2, 1)
    return as_sizes(call.b, reduce(pairwise, map(entries_of, call.given)), call[0].data_type)


@rule("ReduceMin", "ReduceProd", on_sizes=True)
def _reduced_sizes(call: Call) -> Value | None:
    x, entries = call[0], entries_of(call[0]).ravel().tolist()
    if x.rank != 1 or call.attributes.get("noop_with_empty_axes"):
        return None
    result = prod(entries) if call.operator == "ReduceProd" else reduce(lambda a, z: smaller(call.b, a, z), entries)
    return as_sizes(call.b, [result] if call.attributes.get("keepdims", 1) else result, x.data_type)


@rule("Equal", on_sizes=True)
def _equal_sizes(call: Call) -> Value | None:
    """Exports test a shape for -1 before they expand to it."""
    differences = np.array(entries_of(call[0]) - entries_of(call[1]), object)
    if any(isinstance(each, Length) and lowest(each) <= 0 <= highest(each) for each in differences.flat):
        return None
    return call.b.constant(differences == 0, BOOL)


@rule("Cast", on_sizes=True)
def _cast_sizes(call: Call) -> Value | None:
    data_type = {TensorProto.INT32: I32, TensorProto.INT64: I64}.get(call.attributes["to"])
    return None if data_type is None else as_sizes(call.b, entries_of(call[0]), data_type)


@rule("Shape")
def _shape(call: Call) -> Value:
    return as_sizes(call.b, sizes_of(call[0])[call.attributes.get("start", 0) : call.attributes.get("end")], I64)


@rule("Size")
def _size(call: Call) -> Value:
    return as_sizes(call.b, elements_in(call[0]), I64)


@rule("Identity", "Cast", "CastLike", "QuantizeLinear", "DequantizeLinear")
def _converted(call: Call) -> Inputs:
    results = call.ordinary()
    return call.sized(
        sizes_of(call[0]), results, moves=all(each and each.data_type.is_wide_integer for each in results)
    )


@rule("Transpose")
def _transpose(call: Call) -> Inputs:
    sizes = sizes_of(call[0])
    return call.sized([sizes[axis] for axis in call.attributes.get("perm", range(len(sizes))[::-1])], moves=True)


@rule("Unsqueeze")
def _unsqueeze(call: Call) -> Inputs:
    axes, sizes = call.numbers(1, "axes") or (), list(sizes_of(call[0]))
    for axis in normalize_axes(axes, len(sizes) + len(axes)):
        sizes.insert(axis, 1)
    return call.sized(sizes, moves=True)


@rule("Squeeze")
def _squeeze(call: Call) -> Inputs:
    x = call[0]
    axes = normalize_axes(call.numbers(1, "axes") or range(x.rank), x.rank)
    if not open_axes(x).keys().isdisjoint(axes):
        refuse("may or may not remove an axis")
    return call.sized([size for axis, size in enumerate(sizes_of(x)) if axis not in axes or size != 1], moves=True)


@rule("Reshape")
def _reshape(call: Call) -> Value:
    x, target = call[0], call.sizes(1, "shape") or []
    copies = not call.attributes.get("allowzero")
    return operations.reshaped(
        call.b, x, [sizes_of(x)[axis] if copies and size == 0 else size for axis, size in enumerate(target)]
    )


@rule("Flatten")
def _flatten(call: Call) -> Value:
    return operations.reshaped(call.b, call[0], [prod(sizes_of(call[0])[: call.attributes.get("axis", 1)]), -1])


@rule("Expand")
def _expand(call: Call) -> Value:
    return operations.broadcast(call.b, call[0], call.sizes(1, "shape") or ())


@rule("Tile")
def _tile(call: Call) -> Inputs:
    sizes, repeats = sizes_of(call[0]), call.sizes(1, "repeats") or []
    if any(isinstance(size, Length) and times != 1 for size, times in zip(sizes, repeats)):
        refuse("repeats an axis")
    results = call.ordinary({1: call.b.constant(list(map(highest, repeats)), I64)})
    return call.sized([size * times for size, times in zip(sizes, repeats)], results, moves=True)


@rule("ConstantOfShape")
def _constant_of_shape(call: Call) -> Inputs:
    sizes = call.sizes(0, "shape") or []
    return call.sized(sizes, call.ordinary({0: call.b.constant(list(map(highest, sizes)), I64)}))


@rule("Range")
def _range(call: Call) -> Value | None:
    (start,), (limit,), (step,) = (call.sizes(at, name) or [0] for at, name in enumerate(("start", "limit", "delta")))
    if step != 1 or isinstance(start, Length):
        return None
    length = larger(call.b, limit - start, 0)
    call.b.charge(8 * highest(length))
    return with_sizes(call.b, call.b.constant(start + np.arange(highest(length)), call[0].data_type), [length])


@rule("Slice")
def _slice(call: Call) -> Value:
    x, starts, ends = call[0], call.sizes(1, "starts") or [], call.sizes(2, "ends") or []
    axes, steps = call.numbers(3, "axes") or range(len(starts)), call.numbers(4, "steps") or [1] * len(starts)
    result: Value = x
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        result = operations.sliced(call.b, result, normalize_axis(axis, x.rank), start, end, step)
    return result


@rule("Split")
def _split(call: Call) -> Inputs:
    x, axis = call[0], normalize_axis(call.attributes.get("axis", 0), call[0].rank)
    if axis not in open_axes(x):
        return [
            part and with_sizes(call.b, part, replaced(sizes_of(x), axis, part.shape[axis])) for part in call.ordinary()
        ]
    parts, start = [], 0
    for size in call.sizes(1, "split") or refuse("divides an axis"):
        parts.append(operations.sliced(call.b, x, axis, start, start + size))
        start += size  # type: ignore[assignment]
    return parts


@rule("Concat")
def _concat(call: Call) -> Value:
    return operations.concatenated(call.b, call.given, call.attributes["axis"], lambda: call.ordinary()[0])  # type: ignore[arg-type, return-value]


@rule("Pad")
def _pad(call: Call) -> Value:
    b, x, pads = call.b, call[0], call.sizes(1, "pads") or []
    if call.attributes.get("mode", "constant") != "constant":
        refuse("mirrors or repeats the edge of a tensor")
    axes = [normalize_axis(axis, x.rank) for axis in call.numbers(3, "axes") or range(x.rank)]
    require(len(pads) == 2 * len(axes), f"{len(pads)} pads do not fit {len(axes)} axes")
    stored = with_sizes(b, b.restate(plain(b, x), None), sizes_of(x))
    return operations.padded(b, stored, dict(zip(axes, zip(pads, pads[len(axes) :]))), call.number(2, "value"))


@rule("Gather")
def _gather(call: Call) -> Value:
    return operations.gathered(call.b, call[0], call[1], call.attributes.get("axis", 0))


@rule("GatherND")
def _gather_nd(call: Call) -> Value | None:
    return None if call.attributes.get("batch_dims") else operations.gathered_nd(call.b, call[0], call[1])


@rule("GatherElements")
def _gather_elements(call: Call) -> Value:
    b, (x, indices) = call.b, call.given
    axis = normalize_axis(call.attributes.get("axis", 0), x.rank)
    if any(size != sizes_of(x)[other] for other, size in open_axes(indices).items() if other != axis):
        refuse("combines an axis of another length with one")
    for size in open_axes(x).values():
        need(size)
    places = operations.safe_indices(b, indices, [sizes_of(x)[axis]])
    return with_sizes(b, gathering.gather_elements(b, plain(b, x), places, axis), sizes_of(indices))


@rule("ScatterND")
def _scatter_nd(call: Call) -> Value | None:
    b, (x, coordinates, updates) = call.b, call.given
    if call.attributes.get("reduction", "none") != "none":
        return None
    depth = coordinates.shape[-1]
    if sizes_of(updates) != (*sizes_of(coordinates)[:-1], *sizes_of(x)[depth:]):
        refuse("combines an axis of another length with one")
    places = with_sizes(b, operations.safe_indices(b, coordinates, sizes_of(x)[:depth]), sizes_of(coordinates))
    # The padding points past the end, where it matches no place.
    result = scattering.scatter_nd(b, plain(b, x), filled(b, places, x.shape[0]), plain(b, updates), None)
    return with_sizes(b, result, sizes_of(x))


def _neutralised(call: Call, value: float, axes: tuple[int, ...]) -> Value:
    x = call[0]
    if not x.data_type.is_float:
        limits = np.iinfo(x.data_type.dtype) if x.data_type is not BOOL else None
        value = np.clip(value, max(limits.min, -(2**24)), min(limits.max, 2**24)) if limits else value > 0
    return filled(call.b, with_sizes(call.b, call.b.restate(plain(call.b, x), None), sizes_of(x)), value, axes)


@rule.by_properties
def _reduce(call: Call) -> Inputs | None:
    if (neutral := call.node.properties.neutral) is None:
        return None
    b, x, sizes = call.b, call[0], sizes_of(call[0])
    every = () if call.attributes.get("noop_with_empty_axes") else range(x.rank)
    is_search = call.node.traits & (OpTrait.FINDS_LARGEST | OpTrait.FINDS_SMALLEST)
    axes = normalize_axes([call.attributes.get("axis", 0)] if is_search else call.numbers(1, "axes") or every, x.rank)
    reduced = [size for axis, size in open_axes(x).items() if axis in axes]
    if reduced and (
        call.attributes.get("select_last_index") or (call.operator == "ReduceMean" and not x.data_type.is_float)
    ):
        refuse("needs the end of an axis")
    (result,) = call.ordinary({0: _neutralised(call, neutral, axes)})
    assert result
    for size in reduced if call.operator == "ReduceMean" else ():
        result = b.mul(result, b.div(highest(size), b.cast(computed(b, size), result.data_type)))
    keeps = call.attributes.get("keepdims", 1)
    return call.sized(
        [1 if axis in axes else size for axis, size in enumerate(sizes) if keeps or axis not in axes], [result]
    )


@rule("TopK")
def _top_k(call: Call) -> Inputs:
    x, axis = call[0], normalize_axis(call.attributes.get("axis", -1), call[0].rank)
    k: Size = call.attributes["k"] if "k" in call.attributes else (call.sizes(1, "k") or [0])[0]
    changed = {0: _neutralised(call, -inf if call.attributes.get("largest", 1) else inf, (axis,))}
    changed[1] = call.b.constant([min(highest(k), x.shape[axis])], I64)
    return call.sized(replaced(sizes_of(x), axis, smaller(call.b, k, x.shape[axis])), call.ordinary(changed))


@rule("Softmax", "LogSoftmax", "LayerNormalization")
def _along_last_axes(call: Call) -> Inputs:
    """Older versions work on all axes from the given one on, and default to 1."""
    x = call[0]
    if max(open_axes(x), default=-1) >= normalize_axis(call.attributes.get("axis", min(1, x.rank - 1)), x.rank):
        refuse("normalises along an axis")
    return call.sized(sizes_of(x), call.ordinary()[:1])


@rule.by_properties
def _on_each_item(call: Call) -> Value | Inputs | None:
    return _on_each_row(call) if OpTrait.PER_ITEM in call.node.traits else None


@rule("MatMul", "Gemm")
def _on_each_row(call: Call) -> Value | None:
    x, *others = call.given
    rows = range(x.rank - 1) if call.operator == "MatMul" else range(1)
    is_batched = call.operator == "MatMul" and others[0].rank != 2
    if is_batched or call.attributes.get("transA") or any(map(open_axes, others)) or open_axes(x).keys() - rows:
        return None
    result = call.ordinary()[0]
    assert result
    return with_sizes(call.b, result, [open_axes(x).get(axis, size) for axis, size in enumerate(result.shape)])
