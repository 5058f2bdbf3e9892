"""TfLite operators on tensors whose length depends on the data, and on their shapes."""

import operator

from armnnc.builder.emitter import F32
from armnnc.builder.movement import PadMode
from armnnc.network import Value
from armnnc.network.shapes import normalize_axes, normalize_axis, require
from armnnc.parsers.padded import operations
from armnnc.parsers.padded.lengths import Length, Size
from armnnc.parsers.padded.operations import refuse, replaced
from armnnc.parsers.padded.rules import RULES, Call, Inputs, arithmetic, entries_of
from armnnc.parsers.padded.values import as_sizes, open_axes, sizes_of, with_sizes

rule = RULES["tflite"]


@rule("ADD", "SUB", "MUL", on_sizes=True)
def _arithmetic_on_sizes(call: Call) -> Value | Inputs | None:
    function = getattr(operator, call.operator.lower())
    return None if call.attributes.get("fused_activation_function") else arithmetic(function)(call)


def _stand_in(call: Call) -> Value:
    """The result for zeros, which tells its type."""
    result = call.ordinary({0: call.b.full(call[0].shape, 0, call[0].data_type)})[0]
    assert result
    return result


@rule("CAST", on_sizes=True)
def _cast_sizes(call: Call) -> Value | None:
    data_type = _stand_in(call).data_type
    return as_sizes(call.b, entries_of(call[0]), data_type) if data_type.is_wide_integer or data_type is F32 else None


@rule("SHAPE")
def _shape(call: Call) -> Value:
    return as_sizes(call.b, sizes_of(call[0]), _stand_in(call).data_type)


@rule("CAST")
def _cast(call: Call) -> Inputs:
    return call.sized(sizes_of(call[0]), moves=_stand_in(call).data_type.is_wide_integer)


@rule("RESHAPE")
def _reshape(call: Call) -> Value:
    return operations.reshaped(call.b, call[0], call.sizes(1, "new_shape") or [])


@rule("EXPAND_DIMS")
def _expand_dims(call: Call) -> Inputs:
    sizes = list(sizes_of(call[0]))
    sizes.insert(normalize_axis(int(call.number(1, "axis")), len(sizes) + 1), 1)
    return call.sized(sizes, moves=True)


@rule("SQUEEZE")
def _squeeze(call: Call) -> Inputs:
    x = call[0]
    axes = normalize_axes(call.attributes.get("squeeze_dims") or range(x.rank), x.rank)
    if not open_axes(x).keys().isdisjoint(axes):
        refuse("may or may not remove an axis")
    return call.sized([size for axis, size in enumerate(sizes_of(x)) if axis not in axes or size != 1], moves=True)


@rule("TRANSPOSE")
def _transpose(call: Call) -> Inputs:
    return call.sized([sizes_of(call[0])[axis] for axis in call.numbers(1, "permutation") or ()], moves=True)


@rule("GATHER")
def _gather(call: Call) -> Value | None:
    if call.attributes.get("batch_dims"):
        return None
    return operations.gathered(call.b, call[0], call[1], call.attributes.get("axis", 0))


@rule("GATHER_ND")
def _gather_nd(call: Call) -> Value:
    return operations.gathered_nd(call.b, call[0], call[1])


@rule("SLICE")
def _slice(call: Call) -> Value:
    x: Value = call[0]
    for axis, (start, size) in enumerate(call.paired((1, "begin"), (2, "size"))):
        x = operations.sliced(call.b, x, axis, start, sizes_of(x)[axis] if size == -1 else start + size)
    return x


@rule("STRIDED_SLICE")
def _strided_slice(call: Call) -> Value | None:
    x, options, steps = call[0], call.attributes, call.numbers(3, "strides") or []
    if any(options.get(name) for name in ("ellipsis_mask", "new_axis_mask", "offset")) or min(steps, default=1) < 1:
        return None
    require(len(steps) == call[1].size, "it takes a stride for each axis")
    kept = []
    for axis, (start, stop) in enumerate(call.paired((1, "begin"), (2, "end"))):
        first: Size = 0 if options.get("begin_mask", 0) >> axis & 1 else start
        if options.get("shrink_axis_mask", 0) >> axis & 1:
            x = operations.gathered(call.b, x, as_sizes(call.b, [first], call[1].data_type), axis)
        else:
            last = sizes_of(x)[axis] if options.get("end_mask", 0) >> axis & 1 else stop
            x = operations.sliced(call.b, x, axis, first, last, steps[axis])
            kept.append(sizes_of(x)[axis])
    shape = [*kept, *sizes_of(x)[len(steps) :]]
    return operations.reshaped(call.b, x, shape)


@rule("CONCATENATION")
def _concatenation(call: Call) -> Value:
    return operations.concatenated(call.b, call.given, call.attributes.get("axis", 0), lambda: call.ordinary()[0])  # type: ignore[arg-type, return-value]


@rule("PACK")
def _pack(call: Call) -> Inputs:
    if len(set(map(sizes_of, call.given))) > 1:
        refuse("joins an axis of another length to one")
    sizes = list(sizes_of(call[0]))
    sizes.insert(normalize_axis(call.attributes.get("axis", 0), len(sizes) + 1), len(call.given))
    return call.sized(sizes)


@rule("SPLIT")
def _split(call: Call) -> Inputs:
    x = call[1]
    axis = normalize_axis(int(call.number(0, "axis")), x.rank)
    if isinstance(sizes_of(x)[axis], Length):
        refuse("divides an axis")
    return [
        part and with_sizes(call.b, part, replaced(sizes_of(x), axis, part.shape[axis])) for part in call.ordinary()
    ]


@rule("PAD", "PADV2")
def _pad(call: Call) -> Value:
    pads = call.sizes(1, "paddings") or []
    require(len(pads) == 2 * call[0].rank, f"{len(pads)} pads do not fit {call[0].rank} axes")
    return operations.padded(call.b, call[0], dict(enumerate(zip(pads[::2], pads[1::2]))), call.number(2, "value"))


@rule("FILL")
def _fill(call: Call) -> Value:
    return operations.broadcast(call.b, call[1], call.sizes(0, "shape") or ())


@rule("BROADCAST_TO")
def _broadcast_to(call: Call) -> Value:
    return operations.broadcast(call.b, call[0], call.sizes(1, "shape") or ())


@rule("MIRROR_PAD")
def _mirror_pad(call: Call) -> Value:
    pads = call.sizes(1, "paddings") or []
    require(len(pads) == 2 * call[0].rank, f"{len(pads)} pads do not fit {call[0].rank} axes")
    mode: PadMode = "symmetric" if call.attributes.get("mode") else "reflect"
    return operations.extended(call.b, call[0], dict(enumerate(zip(pads[::2], pads[1::2]))), mode)
