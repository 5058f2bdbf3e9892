"""Runs stacked LSTMs as one, in which each is a step behind the one below. They then share every layer of a step.

The one LSTM has the units of all. Its hidden state's weights hold each one's own, and those with which it reads the
one below. The rest are zeros, so this pays for small LSTMs only, whose layers cost more than their products.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder, products, recurrence
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.builder.recurrence import Gate
from armnnc.network import Layer, Value
from armnnc.network.graph import ancestors
from armnnc.network.tensor import Array
from armnnc.passes.matching import before_reshape
from armnnc.passes.rewriter import Rewriter
from armnnc.passes.simplify.lstm_matching import Lstm, unrolled_lstms
from armnnc.target import costs
from armnnc.target.memory import COPIES_IN_A_LAYER

Stack = list[Lstm]
# What the layers of a step cost however small they are.
_PER_STEP = 36_000
# Each step's dense layer keeps copies of its weights, zeros and all. Sharing may add about as much as a board's cache.
_MOST_ADDED_BYTES = 1 << 23


def _joined_steps(layer: Layer | None) -> tuple[Value, ...]:
    """If the layer joins them, each after the other."""
    if not (layer and isinstance(layer.descriptor, nn.ConcatDescriptor)):
        return ()
    has_gaps = any(size > 1 for size in layer.output.shape[: layer.descriptor.concat_axis])
    return () if has_gaps else tuple(map(before_reshape, layer.inputs))


def _hidden(lstm: Lstm) -> tuple[Value, ...]:
    return tuple(step.hidden for step in lstm.steps)


def _starts(stack: Stack) -> list[Value]:
    """What its first steps read, besides the sequence."""
    return [value for lstm in stack for value in (lstm.steps[0].earlier_cell, lstm.steps[0].recalled) if value]


def _is_heavy(stack: Stack) -> bool:
    """Its steps are then matrix products, which keep no copy, but rearrange the weights each time."""
    added = 4 * (sum(lstm.units for lstm in stack) ** 2 - sum(lstm.units**2 for lstm in stack))
    return COPIES_IN_A_LAYER * F32.dtype.itemsize * added * len(stack[0].steps) > _MOST_ADDED_BYTES


def _instructions(stack: Stack) -> float:
    """For all its steps, with the input products of all but the lowest."""
    weights = 4 * sum(lstm.units for lstm in stack) ** 2
    per_weight = stack[0].batch * costs.PER_FLOAT_PRODUCT_OF_ONE_ROW + _is_heavy(stack) * costs.PER_REARRANGED_WEIGHT
    step = _PER_STEP + weights * per_weight
    return (len(stack[0].steps) + len(stack)) * step


def _fits_on(stack: Stack, upper: Lstm) -> bool:
    lower = stack[-1]
    is_alike = upper.projection.inputs[0].shape[-1] == lower.units and upper.batch == lower.batch
    if not is_alike or upper.steps[0].limits != lower.steps[0].limits:
        return False
    apart = _instructions(stack) + _instructions([upper]) + costs.instructions(upper.projection)
    return _instructions([*stack, upper]) < apart and stack[0].steps[0].cell not in ancestors(_starts([upper]))


def stacked_lstms(draft: Draft) -> list[Stack]:
    by_top: dict[tuple[Value, ...], Stack] = {}
    for lstm in unrolled_lstms(draft.network):
        below = _joined_steps(before_reshape(lstm.projection.inputs[0]).producer)
        stack = by_top.pop(below) if below in by_top and _fits_on(by_top[below], lstm) else []
        by_top[_hidden(lstm)] = [*stack, lstm]
    return [stack for stack in by_top.values() if len(stack) > 1]


class _Wavefront:
    """The one LSTM. A stack's member at level n has its results for time t after step t + n."""

    def __init__(self, b: Builder, stack: Stack, new: dict[Value, Value]) -> None:
        self._b = b
        self._stack = stack
        self._ends = list(accumulate((lstm.units for lstm in stack), initial=0))
        self._new = new
        self._is_matrix_product = _is_heavy(stack) and b.draft.target.takes_weights_as_inputs
        weights = self._hidden_weights()
        self._from_hidden = b.constant(weights.T[None, None] if self._is_matrix_product else weights)
        self._states: list[Sequence[Value]] = []
        cells = [recurrence.as_rows(b, self._operand(lstm.steps[0].earlier_cell)) for lstm in stack]
        cell = b.concat(cells, -1)
        self._first_state = b.full(cell.shape, 0), cell
        self._sequence, _ = recurrence.unroll(b, self._projected(), self._first_state, self._step)

    def state(self, level: int, time: int, part: int) -> Value:
        return self._own(self._states[time + level][part], level)

    def sequence(self, level: int) -> Value:
        return self._own(self._b.slice(self._sequence, 0, level, level + len(self._stack[0].steps)), level)

    def _own(self, x: Value, level: int) -> Value:
        return self._b.slice(x, -1, self._ends[level], self._ends[level + 1])

    def _operand(self, value: Value) -> Value:
        return self._new.get(value, value)

    def _hidden_weights(self) -> Array:
        units = self._ends[-1]
        blocks = np.zeros((4, units, units), np.float32)
        for level, lstm in enumerate(self._stack):
            start, stop = self._ends[level : level + 2]
            blocks[:, start:stop, start:stop] = lstm.from_hidden.data.reshape(-1, lstm.units)[lstm.gate_columns]
            if level:
                blocks[:, start:stop, self._ends[level - 1] : start] = lstm.projection.inputs[1].data[lstm.gate_columns]
        return blocks.reshape(-1, units)

    def _spread(self, totals: Value, level: int, added_steps: int = 0) -> Value:
        """One member's gates among the zeros of the others', as [steps, batch, 4 * all units]."""
        b = self._b
        lstm = self._stack[level]
        by_gate = b.reshape(totals, (-1, lstm.batch, 4, lstm.units))
        sides = self._ends[level], self._ends[-1] - self._ends[level + 1]
        return b.reshape(
            b.pad(by_gate, [(0, added_steps), (0, 0), (0, 0), sides]), (-1, lstm.batch, 4 * self._ends[-1])
        )

    def _projected(self) -> Value:
        b = self._b
        lowest = self._stack[0]
        x, weights, *_ = lowest.projection.inputs
        totals = products.dense(b, self._operand(x), b.take(weights, lowest.gate_columns.ravel(), 0))
        biases = [
            sum(
                (bias.data.ravel()[lstm.gate_columns] for bias in lstm.projection.inputs[2:]), np.zeros((4, lstm.units))
            )
            for lstm in self._stack
        ]
        return b.add(self._spread(totals, 0, len(self._stack) - 1), np.hstack(biases).ravel())

    def _recalled(self, hidden: Value) -> Value:
        if self._is_matrix_product:
            return self._b.emit(nn.BatchMatMulDescriptor(), hidden, self._from_hidden)
        return products.pointwise(self._b, hidden, self._from_hidden)

    def _step(self, now: Sequence[Value], state: Sequence[Value]) -> Sequence[Value]:
        b = self._b
        starting = len(self._states)
        totals = b.add(now[0], self._recalled(state[0]))
        if starting < len(self._stack) and (recalled := self._stack[starting].steps[0].recalled):
            columns = self._stack[starting].gate_columns.ravel()
            totals = b.add(totals, self._spread(b.take(self._operand(recalled), columns, -1), starting))
        (admit, forget, output), candidate = recurrence.opened_together(b, totals, 3, b.sigmoid)
        low, high = self._stack[0].steps[0].limits
        gates = admit, forget, Gate(candidate, b.tanh), output
        state = recurrence.lstm_cell(b, state[1], *gates, b.tanh, lambda cell: b.clamp(cell, low, high))
        if starting + 1 < len(self._stack):  # those above are yet to start
            end = self._ends[starting + 1]
            pairs = zip(state, self._first_state)
            state = [b.concat([b.slice(new, -1, 0, end), b.slice(first, -1, end)], -1) for new, first in pairs]
        self._states.append(state)
        return state


class ShareSteps(Rewriter):
    work: list[Stack]

    def __init__(self, old: Draft, work: list[Stack]) -> None:
        super().__init__(old, work)
        members = [(at, level, lstm) for at, stack in enumerate(work) for level, lstm in enumerate(stack)]
        self._sequences = {_hidden(lstm): (at, level) for at, level, lstm in members}
        self._states = {
            value: (at, level, time, part)
            for at, level, lstm in members
            for time, step in enumerate(lstm.steps)
            for part, value in enumerate((step.hidden, step.cell))
        }
        self._wavefronts: dict[int, _Wavefront] = {}

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        value = layer.outputs[0]
        if value in self._states:
            at, *place = self._states[value]
            return self.b.reshape(self._wavefront(at).state(*place), value.shape)
        if (joined := _joined_steps(layer)) in self._sequences:
            at, level = self._sequences[joined]
            return self.b.reshape(self._wavefront(at).sequence(level), value.shape)
        return self.keep(layer, inputs)

    def _wavefront(self, at: int) -> _Wavefront:
        if at not in self._wavefronts:
            # The upper members' initial states may not have had their turn yet.
            needed = ancestors(_starts(self.work[at])) - self.new.keys()
            for layer in self.old.network.layers:
                if not needed.isdisjoint(layer.outputs):
                    with self.b.replacing(layer):
                        self.new.update(
                            zip(layer.outputs, self.keep(layer, [self.operand(layer, x) for x in layer.inputs]))
                        )
            self._wavefronts[at] = _Wavefront(self.b, self.work[at], self.new)
        return self._wavefronts[at]
