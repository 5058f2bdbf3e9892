"""LSTM, GRU and RNN, unrolled."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from armnnc.builder import Builder, functions, products, recurrence
from armnnc.builder.padded import Padding, Sizes, filled, plain, sizes_of, with_sizes
from armnnc.builder.recurrence import Activation, Gate, Step
from armnnc.errors import UnsupportedModelError
from armnnc.limits import MAX_UNROLLED_STEPS, check_unrolled_steps
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.onnx.context import Context, onnx_op
from armnnc.parsers.onnx.elementwise import softsign, thresholded_relu
from armnnc.parsers.operands import length_along, size_along
from armnnc.parsers.traits import OpTrait

# Each function, with the defaults of the parameters that it takes from the alpha and beta lists.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "relu": (Builder.relu, ()),
    "tanh": (Builder.tanh, ()),
    "sigmoid": (Builder.sigmoid, ()),
    "affine": (Builder.linear, (1.0, 0.0)),
    "leakyrelu": (Builder.leaky_relu, (0.01,)),
    "thresholdedrelu": (lambda b, x, alpha: thresholded_relu(b, x, alpha=alpha), (1.0,)),
    "scaledtanh": (lambda b, x, alpha, beta: b.linear(b.tanh(b.linear(x, beta)), alpha), (1.0, 1.0)),
    "hardsigmoid": (Builder.hard_sigmoid, (0.2, 0.5)),
    "elu": (Builder.elu, (1.0,)),
    "softsign": (softsign, ()),
    "softplus": (functions.softplus, ()),
}
RANKS = (3, 3, 3, 2, 1, 3, 3, 2)
_DEFAULT_ACTIVATIONS = {"RNN": ("tanh",), "GRU": ("sigmoid", "tanh"), "LSTM": ("sigmoid", "tanh", "tanh")}
# Giving both directions one matrix halves the layers, but doubles the products. On CpuAcc, that pays up to here.
_MAX_WEIGHTS_SIDE_BY_SIDE = 40_000


def _activation(b: Builder, name: str, parameters: Sequence[Iterator[float]]) -> Activation:
    if name.lower() not in _ACTIVATIONS:
        raise UnsupportedModelError(f"the activation {name!r} is not supported")
    function, defaults = _ACTIVATIONS[name.lower()]
    chosen = [next(listed, default) for listed, default in zip(parameters, defaults)]
    return lambda x: function(b, x, *chosen)


class Direction(NamedTuple):
    """What one direction needs."""

    # The inputs times their weights, for all steps: [time, batch, gates * units].
    projected: Value
    weights: Value
    # Only where it cannot be part of `projected`: each operand of a step makes loading slower.
    bias: Value | None
    peepholes: Value | None
    state: Sequence[Value]
    # The other direction, if it runs as the second half of the batch.
    other: "Direction | None" = None


def _recalled(b: Builder, side: Direction, hidden: Value, start: int = 0, stop: int | None = None) -> Value:
    """The hidden state times those rows of its weights."""
    sides = [side, side.other] if side.other else [side]
    halves = [
        products.pointwise(b, half, b.slice(each.weights, 0, start, stop), each.bias)
        for half, each in zip(b.split(hidden, 0, len(sides)), sides)
    ]
    return b.concat(halves, 0)


def _rnn_step(
    b: Builder, side: Direction, functions: Sequence[Activation], now: Sequence[Value], state: Sequence[Value]
) -> Sequence[Value]:
    return [functions[0](b.add(now[0], _recalled(b, side, state[0])))]


def _gru_step(
    b: Builder,
    side: Direction,
    functions: Sequence[Activation],
    now: Sequence[Value],
    state: Sequence[Value],
    *,
    reset_last: bool,
) -> Sequence[Value]:
    (hidden,), parts = state, [part.shape[-1] for part in now]
    if reset_last:
        gates, recalled = b.split(_recalled(b, side, hidden), -1, parts)
        update, reset = b.split(functions[0](b.add(now[0], gates)), -1, 2)
        recalled = b.mul(reset, recalled)
    else:
        update, reset = b.split(functions[0](b.add(now[0], _recalled(b, side, hidden, 0, parts[0]))), -1, 2)
        recalled = _recalled(b, side, b.mul(reset, hidden), parts[0])
    candidate = functions[1](b.add(now[1], recalled))
    return [b.add(candidate, b.mul(update, b.sub(hidden, candidate)))]


def _lstm_step(
    b: Builder,
    side: Direction,
    functions: Sequence[Activation],
    now: Sequence[Value],
    state: Sequence[Value],
    *,
    coupled: bool,
    squash: Activation,
) -> Sequence[Value]:
    totals = b.add(now[0], _recalled(b, side, state[0]))
    if side.peepholes:
        *gated, candidate = b.split(totals, -1, 4)
        gates = [Gate(total, functions[0], peek) for total, peek in zip(gated, b.split(side.peepholes, 0, 3))]
    else:
        gates, candidate = recurrence.opened_together(b, totals, 3, functions[0])
    admit, output, forget = gates
    return recurrence.lstm_cell(
        b, state[1], admit, None if coupled else forget, Gate(candidate, functions[1]), output, squash
    )


def _stopping(b: Builder, step: Step, running: Iterator[Value]) -> Step:
    """Keeps the state of the sequences that have ended."""

    def masked(now: Sequence[Value], state: Sequence[Value]) -> Sequence[Value]:
        mask = next(running)
        return [b.select(mask, new, old) for new, old in zip(step(now, state), state)]

    return masked


def _side_by_side(b: Builder, forward: Direction, backward: Direction) -> Direction:
    """Both directions as one with twice the units. The second half of each gate sees time reversed."""
    units = forward.weights.shape[1]

    def interleaved(first: Value, second: Value) -> Value:
        by_gate = b.concat([b.reshape(each, (-1, units)) for each in (first, second)], 1)
        return b.reshape(by_gate, (*sizes_of(first)[:-1], -1))

    blocks = b.pad_axis(forward.weights, 1, 0, units), b.pad_axis(backward.weights, 1, units, 0)
    weights = b.concat([b.reshape(block, (-1, units, 2 * units)) for block in blocks], 1)
    return Direction(
        interleaved(forward.projected, b.reverse(backward.projected, [0])),
        b.reshape(weights, (-1, 2 * units)),
        forward.bias and backward.bias and interleaved(forward.bias, backward.bias),
        forward.peepholes and backward.peepholes and interleaved(forward.peepholes, backward.peepholes),
        [b.concat(pair, 1) for pair in zip(forward.state, backward.state)],
    )


def _as_one_batch(b: Builder, forward: Direction, backward: Direction) -> Direction:
    """Both directions as one with twice the batch, which shares every layer but the products."""
    projected = b.concat([forward.projected, b.reverse(backward.projected, [0])], 1)
    state = [b.concat(pair, 0) for pair in zip(forward.state, backward.state)]
    return forward._replace(projected=projected, state=state, other=backward)


@onnx_op(
    "LSTM", "GRU", "RNN", traits=OpTrait.OPEN_LENGTHS, limits=f"unrolled, up to {MAX_UNROLLED_STEPS} steps", ranks=RANKS
)
def recurrent(
    b: Builder,
    x: Value,
    from_input: Value,
    from_hidden: Value,
    biases: Value | None = None,
    lengths: Value | None = None,
    initial_hidden: Value | None = None,
    initial_cell: Value | None = None,
    peepholes: Value | None = None,
    *,
    node: Context,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float = 0.0,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Value]:
    require(direction in ("forward", "reverse", "bidirectional"), f"the direction {direction!r} is unknown")
    x = b.move_axis(x, 1, 0) if layout else x
    length, batch = length_along(x, 0), size_along(x, 1)
    if isinstance(lengths, Sizes) and set(lengths.entries.flat) == {length}:
        lengths = None
    if lengths:  # they end each sequence before its padding
        x = filled(b, x, 0)
    steps = x.shape[0]
    directions, rows, units = from_hidden.shape
    require(directions == 1 + (direction == "bidirectional"), "the weights do not fit the direction")
    defaults, parameters = _DEFAULT_ACTIVATIONS[node.operator], (iter(activation_alpha), iter(activation_beta))
    unclipped = [_activation(b, name, parameters) for name in activations or defaults * directions]
    clipped = [(lambda y, f=f: f(b.clamp(y, -clip, clip))) if clip else f for f in unclipped]
    check_unrolled_steps(steps)
    running = b.greater(b.reshape(lengths, (1, -1, 1)), np.arange(steps).reshape(-1, 1, 1)) if lengths else None

    if running and running.is_constant and running.data.all():
        running = None

    def prepared(side: int) -> Direction:
        input_bias, hidden_bias = b.split(b.pick(biases, 0, side) if biases else b.full([2 * rows], 0), 0, 2)
        given = [initial_hidden, initial_cell][: 1 + (node.operator == "LSTM")]
        is_reset = bool(biases and linear_before_reset)
        return Direction(
            products.dense(
                b, x, b.pick(from_input, 0, side), input_bias if is_reset else b.add(input_bias, hidden_bias)
            ),
            b.pick(from_hidden, 0, side),
            hidden_bias if is_reset else None,
            peepholes and b.pick(peepholes, 0, side),
            [b.pick(state, layout, side) if state else b.full((batch, units), 0) for state in given],
        )

    def unrolled(side: Direction, first: int, backwards: bool) -> tuple[Value, list[Value]]:
        """`first` is the place of its activations in their list."""
        step: Step = partial(_rnn_step, b, side, clipped[first:])
        widths: list[int] = []
        if node.operator == "GRU":
            step = partial(_gru_step, b, side, clipped[first:], reset_last=bool(linear_before_reset))
            widths = [2 * side.weights.shape[1], side.weights.shape[1]]
        elif node.operator == "LSTM":
            step = partial(
                _lstm_step, b, side, clipped[first:], coupled=bool(input_forget), squash=unclipped[first + 2]
            )
        if running:
            step = _stopping(b, step, (b.pick(running, 0, time) for time in range(steps)[:: -1 if backwards else 1]))
        sequence, state = recurrence.unroll(
            b, side.projected, side.state, step, widths=widths, backwards=backwards, batch_axis=0 if side.other else 2
        )
        if not running:
            return sequence, state
        # As in ONNX Runtime, a sequence of length 0 ends in zeros, not in its initial state.
        return b.select(running, sequence, 0.0), [b.select(b.pick(running, 0, 0), part, 0.0) for part in state]

    sides, count = [prepared(side) for side in range(directions)], len(defaults)
    names = [name.lower() for name in activations]
    alike = names[:count] == names[count:] and not (activation_alpha or activation_beta)
    is_small = from_hidden.is_constant and rows * units <= _MAX_WEIGHTS_SIDE_BY_SIDE
    if directions == 2 and steps > 2 and alike and (is_small or not peepholes) and not running:
        joined, axis = (_side_by_side, -1) if is_small else (_as_one_batch, -2)
        both, state = unrolled(joined(b, *sides), 0, backwards=False)
        forward, backward = b.split(both, axis, 2)
        sequences = [forward, b.reverse(backward, [0])]
        last_states = [list(parts) for parts in zip(*(b.split(part, axis, 2) for part in state))]
    else:
        results = [unrolled(side, at * count, direction == "reverse" or at == 1) for at, side in enumerate(sides)]
        sequences, last_states = [sequence for sequence, _ in results], [state for _, state in results]
    # At rank 4, GpuAcc would launch the Concat once for each time step.
    outputs = b.reshape(plain(b, b.concat(sequences, 1)), (steps, directions, batch, units))
    outputs = with_sizes(b, outputs, (length, directions, batch, units), Padding.FINITE)
    return [
        b.move_axis(outputs, 2, 0) if layout else outputs,
        *(b.stack(states, layout) for states in zip(*last_states)),
    ]
