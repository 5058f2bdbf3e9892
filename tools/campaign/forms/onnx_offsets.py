"""ONNX: offsets and lengths that are inputs, and loops that the data ends."""

import numpy as np
import onnx

from tools.campaign.onnx_drawing import form

RANKED = range(1, 5)


def _number(d, number):
    """int32, so that no range is stated for it, which would make it a constant."""
    return d.bare("Cast", d.tensor(np.int32([number])), to=7, exact=True)


@form(0.8)
def slice_at_an_offset(d):
    x = d.anything(RANKED)
    axis = d.axis(x)
    span, shift = d.between(1, x.shape[axis]), d.choose(0, 0, 2, -1)
    offset = _number(d, d.between(0, x.shape[axis] - span) - shift)
    start, stop = (d.bare("Add", offset, [by], exact=True) for by in (shift, shift + span))
    d.move("Slice", x, start, stop, [axis], [d.choose(1, 1, 2)])


@form(0.8)
def part_up_to_an_offset(d):
    d.require(not d.quantized)
    x = d.pick(ranks=RANKED)
    axis = d.axis(x)
    offset = _number(d, d.between(-x.shape[axis], x.shape[axis] + 1))
    part = d.bare("Slice", x, *d.choose(([0], offset), (offset, [2**31])), [axis], exact=True)
    if d.chance(0.5):
        part = d.bare("Concat", *d.dice.sample([part, d.neighbour(x, axis)], 2), axis=axis, exact=True)
    if d.chance(0.5):
        part = d.bare("Mul", d.bare("Softmax", part, axis=axis), part)
    d.with_axes(d.choose("ReduceSum", "ReduceMean", "ReduceMax"), part, [axis])


@form(0.4)
def mask_from_the_longest(d):
    x = d.pick(ranks=[2])
    rows, size = x.shape
    lengths = d.tensor(np.int32([size, *(d.between(0, size) for _ in range(rows - 1))]).reshape(rows, 1))
    longest = d.bare("ReduceMax", lengths, keepdims=0, exact=True)
    d.require(size > 1)
    places = d.bare("Range", np.int32(0), longest, np.int32(1), exact=True)
    d.move("Where", d.bare("Less", places, lengths, exact=True), x, d.partner(x, x.shape))


@form(0.5)
def loop_that_stops(d):
    """The rounds after the last one take the root of a negative number."""
    d.require(not d.quantized)
    x = d.pick(ranks=RANKED)
    step = d.choose("w = Mul(v, root)", "s = Sin(v) w = Add(s, root)", "s = Neg(v) w = Max(s, root)")
    body = onnx.parser.parse_graph(f"""
        body (int64 i, bool c, v, int64 last) => (bool go, w, int64 kept) {{
            go = Less(i, last) kept = Identity(last) left = Sub(last, i) f = Cast<to=1>(left)
            one = Constant<value_float=0.25>() more = Add(f, one) root = Sqrt(more) {step} }}""")
    body.input[2].type.tensor_type.elem_type = body.output[1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    last = d.bare("Squeeze", _number(d, d.between(0, 4)), exact=True)
    d.offer(d.bare("Loop", d.between(1, 4), True, x, last, body=body, count=2)[0])
