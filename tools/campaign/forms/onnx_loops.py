"""ONNX: recurrences, as operators and as the loops that exporters unroll."""

import numpy as np

from tools.campaign.forms.onnx_blocks import inner, moved, sized
from tools.campaign.onnx_drawing import form


@form(0.5)
def long_recurrence(d):
    d.require(not d.quantized)
    operator, gates = d.choose(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    x, units, sides = sized(d, d.choose(5, 5, 35), d.choose(1, 1, 2), 4), d.choose(4, 17), d.between(1, 2)
    weights = [d.floats([sides, gates * units, size], size**-0.5) for size in (4, units)]
    biases = d.floats([sides, 2 * gates * units], 0.3) if d.chance(0.7) else None
    options = {"linear_before_reset": d.between(0, 1)} if operator == "GRU" else {}
    direction = "bidirectional" if sides == 2 else d.choose("forward", "reverse")
    d.op(operator, x, *weights, biases, hidden_size=units, direction=direction, count=2, **options)


@form(0.05)
def hundreds_of_steps(d):
    """Deep enough for the sequence to be copied along the way."""
    d.require(not d.quantized)
    x = sized(d, 370, d.choose(1, 1, 2), 4)
    d.op("RNN", x, d.floats([1, 4, 4], 0.5), d.floats([1, 4, 4], 0.2), hidden_size=4, count=2)


def _with_row(d, array, row, time, *, scatters):
    row = d.bare("Unsqueeze", row, [0], exact=True)
    if scatters:
        return moved(d, "ScatterND", array, [[time]], row)
    ends = (0, time), (time + 1, array.shape[0])
    before, after = ([d.bare("Slice", array, [a], [b], exact=True)] if a < b else [] for a, b in ends)
    return moved(d, "Concat", *before, row, *after, axis=0)


@form(0.4)
def unrolled_loop(d):
    """A gated cell that takes one step of its input at a time, and writes each result into an array."""
    d.require(not d.quantized)
    steps, batch, units = d.choose(4, 6), d.choose(1, 1, 2), d.choose(4, 17)
    time_axis, splits_first, scatters = d.between(0, 1), d.chance(0.5), d.chance(0.3)
    x = sized(d, *np.roll([steps, batch], time_axis).tolist(), 4)
    from_input, from_hidden, bias = (
        d.tensor(d.floats([*shape, 3 * units], 0.3), constant=True) for shape in ([4], [units], [])
    )
    hidden = d.fresh([batch, units], constant=d.chance(0.5))
    array = d.fresh([steps + d.choose(0, 0, 2), batch, units], constant=d.chance(0.5))

    def gates(totals):
        return d.bare("Split", totals, [units] * 3, axis=1, count=3, exact=True)

    for time in range(steps)[:: d.choose(1, -1)]:
        now = d.bare("MatMul", d.bare("Gather", x, time, axis=time_axis, exact=True), from_input)
        recalled = d.bare("MatMul", hidden, from_hidden)
        if splits_first:
            totals = [d.bare("Add", *pair) for pair in zip(gates(d.bare("Add", now, bias)), gates(recalled))]
        else:
            totals = gates(d.bare("Add", inner(d, "Add", now, recalled), bias))
        kept, admitted = (inner(d, "Sigmoid", total) for total in totals[:2])
        hidden = inner(d, "Add", d.bare("Mul", kept, hidden), d.bare("Mul", admitted, d.bare("Tanh", totals[2])))
        array = _with_row(d, array, hidden, time, scatters=scatters)
    d.offer(array)


@form(0.4)
def stacked_lstms(d):
    d.require(not d.quantized)
    batch = d.choose(1, 1, 2)
    x = sized(d, d.choose(2, 6, 20), batch, 4)
    for _ in range(d.between(2, 3)):
        units = d.choose(4, 17)
        weights = [d.floats([1, 4 * units, size], size**-0.5) for size in (x.shape[-1], units)]
        biases = d.floats([1, 8 * units], 0.3) if d.chance(0.7) else None
        state = [d.fresh([1, batch, units], constant=d.chance(0.5)) if d.chance(0.4) else None for _ in "hc"]
        sequence, *_ = d.op("LSTM", x, *weights, biases, None, *state, hidden_size=units, count=d.choose(2, 3))
        x = moved(d, "Squeeze", sequence, [1])
