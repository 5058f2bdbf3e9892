"""Operators that move the elements of padded tensors."""

from math import prod

from armnnc.builder import gathering, scattering
from armnnc.builder.emitter import I64
from armnnc.network import Value
from armnnc.network.shapes import normalize_axes, normalize_axis, require
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.padded import operations
from armnnc.parsers.padded.lengths import Length, highest, need
from armnnc.parsers.padded.operations import refuse, replaced
from armnnc.parsers.padded.rules import RULES, Call, Inputs
from armnnc.parsers.padded.values import filled, open_axes, plain, sizes_of, with_sizes

rule = RULES["onnx"]


@rule.by_properties
def _inlined(call: Call) -> Inputs | None:
    """The nodes of a subgraph or a function meet the rules themselves."""
    is_inlined = call.operator == "If" or call.operator not in onnx_op.lowerings
    return call.lower(list(call.inputs)) if is_inlined else None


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
    axes = [normalize_axis(axis, x.rank) for axis in call.numbers(3, "axes") or range(x.rank)]
    require(len(pads) == 2 * len(axes), f"{len(pads)} pads do not fit {len(axes)} axes")
    by_axis = dict(zip(axes, zip(pads, pads[len(axes) :])))
    if (mode := call.attributes.get("mode", "constant")) != "constant":
        return operations.extended(b, x, by_axis, mode)
    stored = with_sizes(b, b.restate(plain(b, x), None), sizes_of(x))
    return operations.padded(b, stored, by_axis, call.number(2, "value"))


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
