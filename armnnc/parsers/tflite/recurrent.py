"""LSTM, RNN and SVDF, unrolled and computed in float. Integer state is rounded at each step, as TfLite does."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from armnnc.builder import Builder, functions, products, recurrence, reductions
from armnnc.builder.recurrence import Gate
from armnnc.errors import NetworkError
from armnnc.limits import MAX_UNROLLED_STEPS
from armnnc.network import Value
from armnnc.network.shapes import require
from armnnc.parsers.tflite.context import Context, activated, tflite_op
from armnnc.parsers.tflite.reader import SourceTensor
from armnnc.parsers.tflite.tensors import data_type_of, quantization_of
from armnnc.parsers.traits import OpTrait

_UNROLLED = f"unrolled, up to {MAX_UNROLLED_STEPS} steps"
# The first of the four inputs (input, forget, cell and output gate) of each sort, and the single ones.
_FROM_INPUT, _FROM_HIDDEN, _BIAS, _NORM = 1, 5, 12, 20
_PEEPHOLES = (9, 10, None, 11)
_PROJECTION, _PROJECTION_BIAS, _HIDDEN, _CELL = 16, 17, 18, 19
_BASIC_KERNEL = 1
# The usual integer kernel has so many, and without layer normalisation counts a gate's sum in these steps.
_INTERMEDIATES, _GATE_STEP = 5, 2.0**-12
# The gates that take a sigmoid come first, so that one layer does for all.
_GATE_ORDER = (0, 1, 3, 2)


def _rounded(b: Builder, x: Value, tensor: SourceTensor) -> Value:
    data_type, steps = data_type_of(tensor), quantization_of(tensor)
    return functions.snap(b, x, data_type, steps) if steps and data_type is not None else x


def _limited(b: Builder, x: Value, limit: float) -> Value:
    return b.clamp(x, -limit, limit) if limit > 0 else x


def _gate_limits(node: Context, gates: Sequence[int], *, normalizes: bool) -> list[float]:
    """TfLite's integer kernel holds each gate's sum in 16 bits, and saturates it after each of its two products."""
    intermediates = [node.tensors[key] for key in node.node.raw.intermediates]
    if len(intermediates) != _INTERMEDIATES or not quantization_of(node.input(0)):
        return []
    return [2**15 * (float(intermediates[gate].scales[0]) if normalizes else _GATE_STEP) for gate in gates]


def _saturated(b: Builder, totals: Value, limits: Sequence[float]) -> Value:
    """`totals` has the gates side by side on its last axis."""
    if len(set(limits)) < 2:
        return _limited(b, totals, max(limits, default=0))
    by_unit = np.repeat(np.array(limits, np.float32), totals.shape[-1] // len(limits))
    return b.maximum(b.minimum(totals, b.constant(by_unit)), b.constant(-by_unit))


def _time_major(b: Builder, x: Value, time_axis: int) -> Value:
    """Also the way back."""
    return b.move_axis(x, time_axis, 0)


def _lstm(
    b: Builder,
    inputs: Sequence[Value | None],
    node: Context,
    time_axis: int,
    function: int,
    clips: tuple[float, float],
    *,
    state_at: int = _HIDDEN,
    backwards: bool = False,
) -> Value:
    """`inputs` are in the order of the one-way operator. The node has the two states from `state_at` on."""
    given = {position: value for position, value in enumerate(inputs) if value and value.size}
    gates = [gate for gate in _GATE_ORDER if _FROM_INPUT + gate in given]
    normalizes = _NORM + 1 in given
    biases = {
        gate: node.bias(given[_BIAS + gate], _NORM + gate, times=1 / 1024)
        if normalizes
        else node.bias(given[_BIAS + gate], 0, _FROM_INPUT + gate)
        for gate in gates
    }
    x = _time_major(b, given[0], time_axis) if given[0].rank == 3 else b.expand_dims(given[0], 0)
    from_input, from_hidden = (
        b.concat([given[first + gate] for gate in gates], 0) for first in (_FROM_INPUT, _FROM_HIDDEN)
    )
    projected = products.dense(
        b, x, from_input, None if normalizes else b.concat(list(filter(None, biases.values())), 0)
    )
    limits = _gate_limits(node, gates, normalizes=normalizes)
    projected = _saturated(b, projected, limits)
    inner = [node.tensors[key] for key in node.node.raw.intermediates[4:5]]
    projection_bias = given.get(_PROJECTION_BIAS)
    if projection_bias and not projection_bias.data_type.is_float:
        projection_bias = node.bias(projection_bias, _PROJECTION, times=float(inner[0].scales[0]))

    def finish(gate: int, total: Value) -> Value:
        if normalizes and (bias := biases[gate]):
            total = b.add(b.mul(reductions.standardize(b, total, [-1], 1e-8)[0], given[_NORM + gate]), bias)
        return activated(b, total, function) if gate == 2 else b.sigmoid(total)

    def built(totals: Value) -> list[Gate]:
        if normalizes or any(position in given for position in _PEEPHOLES):
            # Otherwise the second saturation does not show, since the activations are flat out there.
            apart = zip(gates, b.split(_saturated(b, totals, limits), -1, len(gates)))
            return [Gate(total, partial(finish, gate), given.get(_PEEPHOLES[gate] or -1)) for gate, total in apart]
        opened, candidate = recurrence.opened_together(b, totals, len(gates) - 1, b.sigmoid)
        return [*opened, Gate(candidate, partial(finish, 2))]

    def step(now: Sequence[Value], state: Sequence[Value]) -> Sequence[Value]:
        gate = dict(zip(gates, built(b.add(now[0], products.pointwise(b, state[0], from_hidden)))))
        hidden, cell = recurrence.lstm_cell(
            b,
            state[1],
            gate.get(0),
            gate[1],
            gate[2],
            gate[3],
            lambda cell: activated(b, cell, function),
            lambda cell: _rounded(b, _limited(b, cell, clips[0]), node.input(state_at + 1)),
        )
        if _PROJECTION in given:
            hidden = _rounded(b, hidden, inner[0]) if inner else hidden
            hidden = _limited(b, products.pointwise(b, hidden, given[_PROJECTION], projection_bias), clips[1])
        return _rounded(b, hidden, node.input(state_at)), cell

    start = [b.reshape(given[position], (x.shape[1], -1)) for position in (_HIDDEN, _CELL)]
    sequence, (hidden, cell) = recurrence.unroll(b, projected, start, step, backwards=backwards)
    node.update(state_at, hidden)
    node.update(state_at + 1, cell)
    return _time_major(b, sequence, time_axis) if given[0].rank == 3 else hidden


@tflite_op(
    "UNIDIRECTIONAL_SEQUENCE_LSTM", traits=OpTrait.WEIGHTED | OpTrait.RECURRENT | OpTrait.OPEN_LENGTHS, limits=_UNROLLED
)
def sequence_lstm(
    b: Builder,
    *inputs: Value | None,
    node: Context,
    fused_activation_function: int,
    cell_clip: float,
    proj_clip: float,
    time_major: bool,
    asymmetric_quantize_inputs: bool,
) -> Value:
    return _lstm(b, inputs, node, 0 if time_major else 1, fused_activation_function, (cell_clip, proj_clip))


@tflite_op("LSTM", traits=OpTrait.WEIGHTED | OpTrait.RECURRENT)
def lstm(
    b: Builder,
    *inputs: Value | None,
    node: Context,
    fused_activation_function: int,
    cell_clip: float,
    proj_clip: float,
    kernel_type: int,
    asymmetric_quantize_inputs: bool,
) -> Value | Sequence[Value]:
    if kernel_type != _BASIC_KERNEL:
        return _lstm(b, inputs, node, 0, fused_activation_function, (cell_clip, proj_clip))
    x, hidden, weights, bias, cell = filter(None, inputs)
    joined = b.concat([x, hidden], -1)
    totals = products.dense(b, joined, weights, node.bias(bias, 0, 2))
    admit, candidate, forget, output = b.split(totals, -1, 4)
    gates = Gate(admit, b.sigmoid), Gate(forget, b.sigmoid), Gate(candidate, b.tanh), Gate(output, b.sigmoid)
    hidden, cell = recurrence.lstm_cell(b, cell, *gates, b.tanh)
    node.update(1, hidden)
    node.update(4, cell)
    return hidden, cell, joined, totals


@tflite_op("RNN", traits=OpTrait.WEIGHTED | OpTrait.RECURRENT | OpTrait.OPEN_LENGTHS, ranks=(2, 2, 2, 1, 2))
@tflite_op(
    "UNIDIRECTIONAL_SEQUENCE_RNN",
    traits=OpTrait.WEIGHTED | OpTrait.RECURRENT | OpTrait.OPEN_LENGTHS,
    limits=_UNROLLED,
    ranks=(3, 2, 2, 1, 2),
)
def rnn(
    b: Builder,
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    hidden: Value,
    *,
    node: Context,
    fused_activation_function: int,
    asymmetric_quantize_inputs: bool,
    time_major: bool = True,
) -> Value:
    time_axis = 0 if time_major else 1
    sequence = _time_major(b, x, time_axis) if x.rank == 3 else b.expand_dims(x, 0)
    sequence, hidden = _rnn(b, products.dense(b, sequence, weights, bias), recurrent, hidden, fused_activation_function)
    node.update(4, hidden)
    return _time_major(b, sequence, time_axis) if x.rank == 3 else hidden


def _rnn(
    b: Builder, projected: Value, weights: Value, hidden: Value, function: int, *, backwards: bool = False
) -> tuple[Value, Value]:
    def step(now: Sequence[Value], state: Sequence[Value]) -> Sequence[Value]:
        return [activated(b, b.add(now[0], products.pointwise(b, state[0], weights)), function)]

    sequence, (hidden,) = recurrence.unroll(b, projected, [hidden], step, backwards=backwards)
    return sequence, hidden


def _fed(
    b: Builder,
    x: Value,
    weights: Sequence[Value | None],
    aux: Value | None,
    aux_weights: Sequence[Value | None],
    *,
    backwards: bool,
) -> tuple[Value, Sequence[Value | None]]:
    """One direction's input and its weights. An auxiliary input with weights goes to both directions beside `x`; one
    without is the backward direction's input."""
    if not (aux and aux.size):
        return x, weights
    require(aux.rank == x.rank, "its auxiliary input must have the rank of its input")
    if not any(each and each.size for each in aux_weights):
        return aux if backwards else x, weights
    return b.concat([x, aux], -1), [
        own and other and b.concat([own, other], 1) for own, other in zip(weights, aux_weights)
    ]


@tflite_op(
    "BIDIRECTIONAL_SEQUENCE_LSTM", traits=OpTrait.WEIGHTED | OpTrait.RECURRENT | OpTrait.OPEN_LENGTHS, limits=_UNROLLED
)
def bidirectional_lstm(
    b: Builder,
    *inputs: Value | None,
    node: Context,
    fused_activation_function: int,
    cell_clip: float,
    proj_clip: float,
    merge_outputs: bool,
    time_major: bool,
    asymmetric_quantize_inputs: bool,
) -> Value | Sequence[Value]:
    """After `x` come each direction's 17 parameters, their two states, an auxiliary input and its weights."""
    x = inputs[0]
    if x is None or len(inputs) != 48:
        raise NetworkError("it must have 48 inputs")
    if merge_outputs and not time_major:
        b.draft.note(
            "warning",
            f"{b.origin.location} has batch-major, merged outputs, for which LiteRT's results vary from run to run; "
            "the file computes the operator as it is defined, and may fail verification",
        )
    sequences = []
    for side, backwards in enumerate((False, True)):
        parameters, state_at = inputs[1 + 17 * side : 18 + 17 * side], 35 + 2 * side
        aux_weights = inputs[40 + 4 * side : 44 + 4 * side]
        fed, from_input = _fed(b, x, parameters[:4], inputs[39], aux_weights, backwards=backwards)
        one_way = [fed, *from_input, *parameters[4:], *inputs[state_at : state_at + 2]]
        options = 0 if time_major else 1, fused_activation_function, (cell_clip, proj_clip)
        sequences.append(_lstm(b, one_way, node, *options, state_at=state_at, backwards=backwards))
    return b.concat(sequences, -1) if merge_outputs else sequences


@tflite_op(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    traits=OpTrait.WEIGHTED | OpTrait.RECURRENT | OpTrait.OPEN_LENGTHS,
    limits=_UNROLLED,
    ranks=(3, 2, 2, 1, 2, 2, 2, 1, 2),
)
def bidirectional_rnn(
    b: Builder,
    *inputs: Value | None,
    node: Context,
    fused_activation_function: int,
    merge_outputs: bool,
    time_major: bool,
    asymmetric_quantize_inputs: bool,
) -> Value | Sequence[Value]:
    """After `x` come each direction's two weights, bias and state, then an auxiliary input and its weights."""
    required = list(filter(None, inputs[:9]))
    require(len(inputs) == 12 and len(required) == 9, "it must have 12 inputs, of which only three are optional")
    time_axis, sequences = 0 if time_major else 1, []
    for side, backwards in enumerate((False, True)):
        own, recurrent, bias, hidden = required[1 + 4 * side : 5 + 4 * side]
        fed, (weights,) = _fed(b, required[0], [own], inputs[9], [inputs[10 + side]], backwards=backwards)
        projected = products.dense(b, _time_major(b, fed, time_axis), weights or own, bias)
        sequence, hidden = _rnn(b, projected, recurrent, hidden, fused_activation_function, backwards=backwards)
        node.update(4 + 4 * side, hidden)
        sequences.append(_time_major(b, sequence, time_axis))
    return b.concat(sequences, -1) if merge_outputs else sequences


@tflite_op("SVDF", traits=OpTrait.WEIGHTED | OpTrait.RECURRENT, ranks=(2, 2, 2, 1, 2))
def svdf(
    b: Builder,
    x: Value,
    feature_weights: Value,
    time_weights: Value,
    bias: Value | None,
    state: Value,
    *,
    node: Context,
    rank: int,
    fused_activation_function: int,
    asymmetric_quantize_inputs: bool,
) -> Value:
    batch, (filters, memory) = x.shape[0], time_weights.shape
    require(rank > 0 and filters % rank == 0, f"{filters} filters are no multiple of rank {rank}")
    newest = b.expand_dims(_rounded(b, products.dense(b, x, feature_weights), node.input(4)), -1)
    history = b.concat([b.slice(b.reshape(state, (batch, filters, memory)), -1, 1), newest], -1)
    node.update(4, history)
    result = b.reshape(
        reductions.sum_over(b, b.reshape(b.mul(history, time_weights), (batch, -1, rank * memory)), [-1]), (batch, -1)
    )
    if bias := node.bias(bias, 4, 2):
        result = b.add(result, bias)
    if not quantization_of(node.output()):
        return activated(b, result, fused_activation_function)
    # TfLite's integer kernel applies no activation, and sums in 32 bits, which 16-bit weights can overflow.
    period = 2.0**32 * float(node.input(4).scales[0]) * float(node.input(2).scales[0])
    return b.sub(result, b.linear(b.floor(b.linear(result, 1 / period, 0.5)), period))
