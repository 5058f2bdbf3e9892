"""Recognises a plain forward LSTM among unrolled layers, whether an operator or the source's own loop made them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.network import ActivationFunction, BinaryOperation, Descriptor, Layer, Network, Value
from armnnc.network.tensor import Array
from armnnc.passes.matching import before_reshape, clamp_bounds, moves_whole_rows, operand_pairs, weighs_last_axis
from armnnc.target.core_faults import is_pointwise

_ADD, _MUL = BinaryOperation.Add, BinaryOperation.Mul
_SIGMOID = nn.ActivationDescriptor(ActivationFunction.Sigmoid)
_TANH = nn.ActivationDescriptor(ActivationFunction.TanH, 1, 1)


class Place(NamedTuple):
    """Where a block begins in a matrix."""

    matrix: Value
    row: int = 0
    column: int = 0


class Step(NamedTuple):
    hidden: Value
    cell: Value
    earlier_cell: Value
    # Its inputs times their weights, and what is added to that: the earlier hidden state times its own.
    projected: Place
    recalled: Value | None
    # The first column of the input, forget and output gates and of the candidate.
    gates: tuple[int, ...]
    limits: tuple[float, float]


class Lstm(NamedTuple):
    steps: list[Step]
    # The dense layer that takes the whole sequence, and the hidden state's weights.
    projection: Layer
    from_hidden: Value

    @property
    def units(self) -> int:
        return self.steps[0].hidden.shape[-1]

    @property
    def batch(self) -> int:
        return self.steps[0].hidden.size // self.units

    @property
    def gate_columns(self) -> Array:
        """As [4, units]."""
        return np.add.outer(self.steps[0].gates, np.arange(self.units))


def _place(value: Value) -> Place:
    row = column = 0
    while layer := value.producer:
        source = layer.inputs[0]
        is_matrix = sum(size > 1 for size in source.shape[:-1]) <= 1
        if isinstance(layer.descriptor, nn.SliceDescriptor) and is_matrix:
            row += sum(layer.descriptor.begin[:-1])
            column += layer.descriptor.begin[-1]
        elif not (isinstance(layer.descriptor, nn.ReshapeDescriptor) and moves_whole_rows(layer)):
            break
        value = source
    return Place(value, row, column)


def _gate(value: Value, function: Descriptor) -> Place | None:
    """The place of its totals."""
    opened = _place(value)
    if opened.matrix.made_by != function:
        return None
    totals = _place(opened.matrix.operands[0])
    return Place(totals.matrix, totals.row + opened.row, totals.column + opened.column)


def _dense(value: Value) -> Layer | None:
    """The layer, if it multiplies rows by weights that are stored as floats."""
    layer = value.producer
    if not (layer and weighs_last_axis(layer)) or layer.inputs[1].stored:
        return None
    is_unpadded = value.shape[:-1] == layer.inputs[0].shape[:-1]
    return layer if value.rank == 2 or (is_pointwise(layer) and is_unpadded) else None


def _is_projection(value: Value) -> bool:
    return value.rank == 2 and _dense(value) is not None


def _terms(totals: Place) -> Iterator[tuple[Place, Value | None]]:
    if _is_projection(totals.matrix):
        yield Place(totals.matrix, totals.row), None
    for now, recalled in operand_pairs(totals.matrix, _ADD):
        projected = _place(now)
        is_a_row = _is_projection(projected.matrix) and projected.matrix.size > now.size and not projected.column
        if is_a_row and now.shape == recalled.shape and not totals.row:
            yield projected, recalled


def _steps_giving(hidden: Value) -> Iterator[Step]:
    for shown, squashed in operand_pairs(hidden, _MUL):
        if squashed.made_by != _TANH:
            continue
        (cell,) = squashed.operands
        limits = clamp_bounds(cell)
        for kept, admitted in operand_pairs(cell.operands[0] if limits else cell, _ADD):
            for (forget, earlier), (admit, new) in product(operand_pairs(kept, _MUL), operand_pairs(admitted, _MUL)):
                parts = admit, forget, shown, new
                gates = list(filter(None, map(_gate, parts, (_SIGMOID, _SIGMOID, _SIGMOID, _TANH))))
                are_alike = all(each.shape == hidden.shape for each in (*parts, earlier))
                if len(gates) == 4 and are_alike and len({gate[:2] for gate in gates}) == 1:
                    columns = tuple(gate.column for gate in gates)
                    for terms in _terms(gates[0]):
                        yield Step(hidden, cell, earlier, *terms, columns, limits or (-np.inf, np.inf))


def _recalling_weights(earlier: Step, step: Step) -> Value | None:
    """If the step follows the earlier one."""
    layer = _dense(before_reshape(step.recalled)) if step.recalled else None
    is_alike = (step.gates, step.limits) == (earlier.gates, earlier.limits)
    if not (layer and len(layer.inputs) == 2 and is_alike and step.earlier_cell is earlier.cell):
        return None
    x, weights = layer.inputs
    return weights if before_reshape(x) is earlier.hidden and x.shape[-1] == earlier.hidden.shape[-1] else None


def _lstm(projected: Value, steps: Sequence[Step]) -> Lstm | None:
    weights = {_recalling_weights(*pair) for pair in pairwise(steps)}
    if len(weights) != 1 or not (from_hidden := weights.pop()) or not projected.producer:
        return None
    lstm = Lstm(list(steps), projected.producer, from_hidden)
    rows, width = projected.shape
    is_in_order = [step.projected.row for step in steps] == list(range(0, rows, lstm.batch))
    recalled = (step.recalled for step in steps if step.recalled)
    fits = from_hidden.shape[0] == width and all(
        x.shape[-1] == width and x.size == lstm.batch * width for x in recalled
    )
    return lstm if is_in_order and fits and rows == len(steps) * lstm.batch else None


def unrolled_lstms(network: Network) -> list[Lstm]:
    loops: defaultdict[Value, list[Step]] = defaultdict(list)
    for layer in network.layers:
        if step := next(_steps_giving(layer.outputs[0]), None):
            loops[step.projected.matrix].append(step)
    return [lstm for projected, steps in loops.items() if (lstm := _lstm(projected, steps))]
