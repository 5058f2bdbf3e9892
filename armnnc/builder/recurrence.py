"""Recurrent cells, unrolled into ordinary layers: Arm NN's own LSTM layers lose their final state.

Each layer of a step costs some 4,000 instructions on CpuAcc and a launch on GpuAcc, however small it is, so a step
has as few as it can. Its tensors are all [1, 1, batch, width], which needs no Reshape.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from armnnc.builder import Builder
from armnnc.builder.lengths import fixed
from armnnc.builder.padded import Padding, filled, finiteness_of, open_axes, plain, sizes_of, with_sizes
from armnnc.limits import check_unrolled_steps
from armnnc.network import Value
from armnnc.network.shapes import with_size

Activation = Callable[[Value], Value]
# From one time step of each sequence and the state, the next state. Its first entry is also the output.
Step = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]


class Gate(NamedTuple):
    """One gate of an LSTM step. `finish` takes its summed inputs to its value."""

    total: Value
    finish: Activation = lambda total: total
    peephole: Value | None = None


def as_rows(b: Builder, x: Value, axis: int = 2) -> Value:
    return b.reshape(x, with_size((1, 1, 1, x.shape[-1]), axis, -1))


def unroll(
    b: Builder,
    sequence: Value,
    state: Sequence[Value],
    step: Step,
    *,
    widths: Sequence[int] = (),
    backwards: bool = False,
    batch_axis: int = 2,
) -> tuple[Value, list[Value]]:
    """The outputs, and the last state. Sequences are [time, batch, width], and the parts of the state [batch, width].

    With `widths`, the sequence is split once for all steps. A step that joins parts of its batch does so for nothing
    with a `batch_axis` of 0, where the back ends let layers write straight into a Concat.
    """
    if open_axes(sequence):
        return _up_to_the_end(b, sequence, state, step, widths, backwards)
    steps, batch, width = sequence.shape
    check_unrolled_steps(steps)
    parts = b.split(as_rows(b, sequence, batch_axis), -1, widths or [width])
    state, outputs = [as_rows(b, part, batch_axis) for part in state], []
    direction = -1 if backwards else 1
    for time in range(steps)[::direction]:
        state = step([b.slice(part, batch_axis, time * batch, (time + 1) * batch) for part in parts], state)
        outputs.append(state[0])
    joined = b.concat(outputs[::direction], batch_axis)
    return b.reshape(joined, (steps, batch, -1)), [b.reshape(part, (batch, -1)) for part in state]


def _up_to_the_end(
    b: Builder, sequence: Value, state: Sequence[Value], step: Step, widths: Sequence[int], backwards: bool
) -> tuple[Value, list[Value]]:
    """The steps of the padding come last in either direction, and the last state is picked from all of them."""
    steps, batch, _ = sizes_of(sequence)
    rows = fixed(batch, "takes its batch from an axis")
    history: list[Sequence[Value]] = [[as_rows(b, part) for part in state]]

    def recorded(now: Sequence[Value], before: Sequence[Value]) -> Sequence[Value]:
        history.append(step(now, before))
        return history[-1]

    ordered = b.reverse(sequence, [0]) if backwards else sequence
    data = plain(b, ordered) if finiteness_of(ordered) else filled(b, ordered, 0)
    outputs, _ = unroll(b, data, state, recorded, widths=widths)
    outputs = with_sizes(b, outputs, (steps, rows, outputs.shape[2]), Padding.FINITE)
    by_step = [b.reshape(b.concat(parts, 2), (len(parts), rows, -1)) for parts in zip(*history)]
    return b.reverse(outputs, [0]) if backwards else outputs, [b.pick(each, 0, steps) for each in by_step]


def opened_together(b: Builder, totals: Value, count: int, function: Activation) -> tuple[list[Gate], Value]:
    """The first `count` gates, put through their function in one layer; and the last one's total."""
    units = totals.shape[-1] // (count + 1)
    gated, candidate = b.split(totals, -1, [count * units, units])
    return [Gate(value) for value in b.split(function(gated), -1, count)], candidate


def lstm_cell(
    b: Builder,
    cell: Value,
    admit: Gate | None,
    forget: Gate | None,
    candidate: Gate,
    output: Gate,
    squash: Activation,
    limit: Activation = lambda cell: cell,
) -> tuple[Value, Value]:
    """The hidden and cell states. A missing input or forget gate is one minus the other."""

    def opened(gate: Gate, peeked: Value) -> Value:
        return gate.finish(b.add(gate.total, b.mul(peeked, gate.peephole)) if gate.peephole else gate.total)

    given = [opened(gate, cell) for gate in (admit, forget) if gate]
    admitted = given[0] if admit else b.linear(given[0], -1, 1)
    kept = given[-1] if forget else b.linear(given[0], -1, 1)
    cell = limit(b.add(b.mul(kept, cell), b.mul(admitted, opened(candidate, cell))))
    return b.mul(opened(output, cell), squash(cell)), cell
