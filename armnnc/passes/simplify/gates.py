"""Computes neighbouring slices together where the same is done to each, as to the gates of a recurrent cell.

sigmoid(x[:n] + h[:n]), sigmoid(x[n:m] + h[n:m])   becomes   y = sigmoid(x[:m] + h[:m]); y[:n], y[n:]
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Trait, Value
from armnnc.passes.matching import only_cut, stored_form
from armnnc.passes.rewriter import Rewriter

# In larger tensors the elements cost more than the layers, and the slices copy them once more.
_MAX_ELEMENTS = 1024


class Columns(NamedTuple):
    """Some columns of `whole`: a value, or what an elementwise layer would make of such wholes."""

    whole: Hashable
    taken: range


def _columns(layer: Layer, known: dict[Value, Columns]) -> Columns | None:
    value = layer.outputs[0]
    if layer.pinned or layer.in_float16 or value.data_type is not F32 or value.size > _MAX_ELEMENTS:
        return None
    if cut := only_cut(value):
        fits = cut.axis == value.rank - 1 and cut.taken.step == 1 and not stored_form(cut.source)
        return Columns(cut.source, cut.taken) if fits else None
    if not layer.traits & (Trait.UNARY | Trait.BINARY):
        return None
    operands = [known[each] for each in layer.inputs if each in known and each.shape == value.shape]
    if len(operands) < len(layer.inputs) or len({each.taken for each in operands}) > 1:
        return None
    return Columns((layer.descriptor, *(each.whole for each in operands)), operands[0].taken)


class Gate(NamedTuple):
    own: range
    # The columns that are computed together with its own.
    run: range


def _runs(members: Sequence[tuple[range, Value]]) -> list[list[tuple[range, Value]]]:
    """In lists of which each member begins where the one before it ends."""
    runs: list[list[tuple[range, Value]]] = []
    end = None
    for taken, value in sorted(members, key=lambda member: member[0].start):
        if taken.start != end:
            runs.append([])
        runs[-1].append((taken, value))
        end = taken.stop
    return runs


def neighbouring_gates(draft: Draft) -> dict[Value, Gate]:
    uses = draft.network.uses()
    known: dict[Value, Columns] = {}
    alike: defaultdict[Hashable, list[tuple[range, Value]]] = defaultdict(list)
    for layer in draft.network.layers:
        if columns := _columns(layer, known):
            if uses[layer.output] == 1:
                known[layer.output] = columns
            if not isinstance(columns.whole, Value):
                alike[columns.whole].append((columns.taken, layer.output))
    found: dict[Value, Gate] = {}

    def can_widen(value: Value, run: range) -> bool:
        gate = found.get(value)
        return run.start in gate.run and run[-1] in gate.run if gate else only_cut(value) is not None

    for members in alike.values():
        for neighbours in _runs(members):
            run = range(neighbours[0][0].start, neighbours[-1][0].stop)
            if len(neighbours) > 1 and all(can_widen(x, run) for _, value in neighbours for x in value.operands):
                found.update({value: Gate(own, run) for own, value in neighbours})
    return found


class MergeGates(Rewriter):
    work: dict[Value, Gate]

    def __init__(self, old: Draft, work: dict[Value, Gate]) -> None:
        super().__init__(old, work)
        self._wide: dict[Value, Value] = {}

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if not (gate := self.work.get(layer.outputs[0])):
            return self.keep(layer, inputs)
        operands = [self._widened(value, gate.run) for value in layer.inputs]
        self._wide[layer.output] = self.b.emit(layer.descriptor, *operands)
        return self._widened(layer.output, gate.own)

    def _widened(self, value: Value, wanted: range) -> Value:
        """Those columns of the whole that the value is a part of."""
        if gate := self.work.get(value):
            return self.b.slice(self._wide[value], -1, wanted.start - gate.run.start, wanted.stop - gate.run.start)
        return self.b.slice(self.operand(None, value.operands[0]), -1, wanted.start, wanted.stop)
