"""Multiplies a sequence by its weights once, where a loop multiplies one step of it at a time.

dense(x[t]) + h + bias, for each t   becomes   y = dense(x) + bias; y[t] + h, for each t
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from armnnc import network as nn
from armnnc.builder import products, recurrence
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import BinaryOperation, Layer, Value
from armnnc.network.graph import Readers
from armnnc.passes.matching import before_reshape, only_cut, operand_pairs, stored_form, weighs_last_axis
from armnnc.passes.rewriter import Rewriter

_MIN_STEPS = 4


class Product(NamedTuple):
    sequence: Value
    time_axis: int
    weights: Value
    bias: Value | None


class Step(NamedTuple):
    """`result` is the product at one time, plus `other`."""

    product: Product
    time: int
    result: Value
    other: Value | None = None


class Part(NamedTuple):
    """The columns of a product that its steps read alike. They are cut out once for all those times."""

    product: Product
    all_times: range
    times: range
    columns: range


def _added_to(value: Value, readers: Readers) -> tuple[Value, Value] | None:
    """The sum and its other term, if that is all that the value is for."""
    match readers[value]:
        case [Layer(outputs=[total])] if total.shape == value.shape:
            return next(((total, y) for x, y in operand_pairs(total, BinaryOperation.Add) if x is value), None)
    return None


def _is_bias(term: Value, total: Value) -> bool:
    return term.is_constant and term.shape == (1, total.shape[1])


def _step(layer: Layer, readers: Readers) -> Step | None:
    x, weights, *bias = layer.inputs
    cut = only_cut(before_reshape(x))
    if not cut or len(cut.taken) > 1 or cut.axis == cut.source.rank - 1 or cut.source.shape[-1] != x.shape[-1]:
        return None
    if x.data_type is not F32 or stored_form(cut.source) or not weighs_last_axis(layer):
        return None
    product = Product(cut.source, cut.axis, weights, bias[0] if bias else None)
    step = Step(product, cut.taken.start, layer.output)
    if bias or not (first := _added_to(layer.output, readers)):
        return step
    total, term = first
    if (second := _added_to(total, readers)) and _is_bias(second[1], total):
        return Step(product._replace(bias=second[1]), step.time, second[0], other=term)
    return Step(product._replace(bias=term), step.time, total) if _is_bias(term, total) else step


def _span(steps: Iterable[Step]) -> range:
    times = [step.time for step in steps]
    return range(min(times), max(times) + 1)


def _columns_read(step: Step, readers: Readers) -> dict[Value, range]:
    """A GRU reads its gates apart."""
    pieces = [reader.outputs[0] for reader in readers[step.result] if reader]
    cuts = {piece: cut.taken for piece in pieces if (cut := only_cut(piece)) and cut.axis == 1}
    is_cut_up = len(cuts) == len(readers[step.result]) and not step.other
    return cuts if is_cut_up else {step.result: range(step.result.shape[1])}


def projected_steps(draft: Draft) -> dict[Value, tuple[Step, Part]]:
    dense = [layer for layer in draft.network.layers if isinstance(layer.descriptor, nn.FullyConnectedDescriptor)]
    if len({layer.inputs[1] for layer in dense}) == len(dense):
        return {}
    readers = draft.network.readers()
    loops: defaultdict[Hashable, list[Step]] = defaultdict(list)
    for layer in dense:
        if step := _step(layer, readers):
            sequence, axis, weights, bias = step.product
            loops[sequence, axis, weights, bias.data.tobytes() if bias else None].append(step)
    found = {}
    for steps in loops.values():
        all_times = _span(steps)
        if len(steps) < max(_MIN_STEPS, len(all_times)):
            continue
        reads: defaultdict[range, dict[Value, Step]] = defaultdict(dict)
        for step in steps:
            for value, columns in _columns_read(step, readers).items():
                reads[columns][value] = step
        for columns, alike in reads.items():
            part = Part(steps[0].product, all_times, _span(alike.values()), columns)
            found.update({value: (step, part) for value, step in alike.items()})
    return found


class ProjectOnce(Rewriter):
    work: dict[Value, tuple[Step, Part]]

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        value = layer.outputs[0]
        if value not in self.work:
            return self.keep(layer, inputs)
        b = self.b
        step, part = self.work[value]
        batch = value.shape[0]
        start = part.times.index(step.time) * batch
        now = b.slice(b.remember(part, lambda: self._computed(part, batch)), 2, start, start + batch)
        now = b.reshape(now, value.shape)
        return b.add(now, self.operand(layer, step.other)) if step.other else now

    def _computed(self, part: Part, batch: int) -> Value:
        b = self.b
        sequence, axis, weights, bias = part.product
        used = b.slice(self.operand(None, sequence), axis, part.all_times.start, part.all_times.stop)
        projected = products.dense(b, b.move_axis(used, axis, 0), weights, bias and b.reshape(bias, [-1]))
        first = part.all_times.index(part.times.start) * batch
        rows = range(first, first + len(part.times) * batch)
        return b.take_ranges(recurrence.as_rows(b, projected), [range(1), range(1), rows, part.columns])
