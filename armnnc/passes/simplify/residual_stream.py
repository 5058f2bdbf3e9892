"""Makes each LayerNorm on a transformer's residual stream one L2Normalization, which takes a third of the launches.

    x += dense(...); dense((x - mean(x)) / sqrt(variance(x) + eps))   becomes   x += dense'(...); dense''(l2(x))

Nothing that reads the stream sees the mean of a row, so the weights that write to it are centred, and it has no mean
to take off. The direction of equal elements is then free to hold epsilon: rows with a mean of sqrt(eps) have a sum of
squares of n * (variance + eps). The weights after the norm are centred too, and so do not see that mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import sqrt
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder import reductions
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import BinaryOperation, Layer, Trait, UnaryOperation, Value
from armnnc.network.graph import Readers
from armnnc.network.names import Centring, View
from armnnc.network.partition import connected_groups
from armnnc.network.tensor import Array
from armnnc.passes.matching import moves_whole_rows, operand_pairs, rows_reach_only, weighs_last_axis
from armnnc.passes.rewriter import Rewriter

_ADD, _SUB, _MUL, _DIV = BinaryOperation.Add, BinaryOperation.Sub, BinaryOperation.Mul, BinaryOperation.Div
_SQRT, _RSQRT = (nn.ElementwiseUnaryDescriptor(each) for each in (UnaryOperation.Sqrt, UnaryOperation.Rsqrt))
# Constants that exceed their source by this much are narrow there, and could not be stored so once centred.
_NARROW_SOURCE = 1.25


class Norm(NamedTuple):
    x: Value
    epsilon: float


def _averaged(mean: Value) -> Value | None:
    """The tensor, if this is the mean of each of its rows."""
    return mean.operands[0] if mean.made_by == nn.MeanDescriptor((mean.rank - 1,), True) else None


def _centred(value: Value, operation: BinaryOperation = _SUB) -> Value | None:
    """The tensor, if this is it less its rows' means."""
    return next((x for x, mean in operand_pairs(value, operation) if _averaged(mean) is x), None)


def _takes_mean_off(value: Value, x: Value) -> bool:
    return x in (_centred(value), _centred(value, BinaryOperation.SqDiff))


def _less_mean(data: Array, axis: int) -> Array:
    return np.asarray(data - data.mean(axis, np.float64, keepdims=True).astype(np.float32))


def _variance_of(value: Value) -> Value | None:
    if not (squares := _averaged(value)):
        return None
    roots = (_centred(x) for x, y in operand_pairs(squares, _MUL) if x is y)
    return next(roots, None) or _centred(squares, BinaryOperation.SqDiff)


def _norm(value: Value) -> Norm | None:
    for operation, root in ((_MUL, _RSQRT), (_DIV, _SQRT)):
        for centred, deviation in operand_pairs(value, operation):
            if deviation.made_by == root and (x := _centred(centred)):
                for variance, epsilon in operand_pairs(deviation.operands[0], _ADD):
                    if _variance_of(variance) is x and epsilon.is_constant and epsilon.size == 1:
                        return Norm(x, epsilon.data.item()) if 0 < epsilon.data.item() < 1 else None
    return None


def _has_own_weights(layer: Layer, readers: Readers) -> bool:
    if not weighs_last_axis(layer) or layer.in_float16:
        return False
    weights = layer.inputs[1]
    return weights.data_type is F32 and weights.stored is None and len(readers[weights]) == 1


def _is_linear_in_rows(layer: Layer) -> bool:
    """Whether centring its operands centres its result."""
    output = layer.outputs[0]
    if output.data_type is not F32 or not output.rank or layer.pinned or layer.in_float16:
        return False
    if isinstance(layer.descriptor, nn.MeanDescriptor):
        return layer.descriptor.keep_dims and output.shape[-1] == layer.inputs[0].shape[-1]
    adds = any(operand_pairs(output, _ADD)) and all(x.shape[-1:] == output.shape[-1:] for x in layer.inputs)
    return adds or moves_whole_rows(layer)


def _stream(layers: Sequence[Layer], readers: Readers) -> list[Layer]:
    """The layers whose results may be centred, since no reader sees their rows' means, and can be for nothing."""
    unseen: set[Value] = set()

    def is_blind_to_mean(reader: Layer | None, x: Value) -> bool:
        if reader is None:
            return False
        result = reader.outputs[0]
        if _averaged(result) is x:
            return all(each and _takes_mean_off(each.outputs[0], x) for each in readers[result])
        return _takes_mean_off(result, x) or (result in unseen and _is_linear_in_rows(reader))

    def can_centre(layer: Layer) -> bool:
        table = layer.inputs[0]
        if isinstance(layer.descriptor, nn.GatherDescriptor) and table.is_constant:
            return moves_whole_rows(layer) and table.stored is None and len(readers[table]) == 1
        return _is_linear_in_rows(layer) or _has_own_weights(layer, readers)

    found = []
    for layer in reversed(layers):
        x = layer.outputs[0]
        if x.data_type is F32 and all(is_blind_to_mean(reader, x) for reader in readers[x]) and can_centre(layer):
            unseen.add(x)
            found.append(layer)
    return found[::-1]


def _summands(layer: Layer) -> list[Value]:
    """The operands of a layer of the stream that must be centred."""
    return [] if Trait.WEIGHTED in layer.traits else [x for x in layer.inputs if x.data_type is F32]


@dataclass
class Streams:
    layers: set[Layer] = field(default_factory=set)
    # The mean that the rows of each tensor in a stream are to have, or of one that enters it.
    means: dict[Value, float] = field(default_factory=dict)
    # By its result: the tensor that each norm reads.
    norms: dict[Value, Value] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.norms)

    def inherited_mean(self, layer: Layer) -> float:
        means = [self.means.get(x, 0) for x in _summands(layer)]
        return sum(means) if Trait.BINARY in layer.traits else next(iter(means), 0)

    def add(self, layers: Sequence[Layer], norms: dict[Value, Norm]) -> None:
        """One connected stream, if its norms save more than it takes to centre what enters it."""
        made = {layer.output for layer in layers}
        entering = {x for layer in layers for x in _summands(layer) if x not in made and not x.is_constant}
        own = {result: norm for result, norm in norms.items() if norm.x in made or norm.x in entering}
        if len(own) <= len(entering):
            return
        wanted = {norm.x: sqrt(norm.epsilon) for norm in own.values()}
        self.layers.update(layers)
        self.means.update({x: wanted.get(x, 0) for x in entering})
        for layer in layers:
            self.means[layer.output] = wanted.get(layer.output, self.inherited_mean(layer))
        self.norms.update({result: x for result, (x, epsilon) in own.items() if wanted[x] == sqrt(epsilon)})


def residual_streams(draft: Draft, source_bytes: float) -> Streams:
    network = draft.network
    found = Streams()
    norms = {layer.outputs[0]: norm for layer in network.layers if (norm := _norm(layer.outputs[0]))}
    if not norms or sum(value.info.num_bytes for value in network.constants()) > _NARROW_SOURCE * source_bytes:
        return found
    readers = network.readers()
    accepts = partial(_has_own_weights, readers=readers)
    norms = {result: norm for result, norm in norms.items() if rows_reach_only(result, readers, accepts)}
    layers = _stream(network.layers, readers)
    linking = {x for layer in layers for x in _summands(layer)}
    for group in connected_groups(layers, linking.__contains__):
        found.add(group, norms)
    return found


def _marks_when_centred(draft: Draft, streams: Streams) -> dict[Value, dict[str, View]]:
    marks = dict(draft.marks)
    made = {layer.output for layer in streams.layers}
    for value, views in draft.marks.items():
        if value in made:
            centring = Centring(value.shape[-1], streams.means[value])
            fitting = ((name, view) for name, view in views.items() if not (view.order or view.centring))
            marks[value] = {name: view._replace(centring=centring) for name, view in fitting}
        elif _averaged(value) in made:
            del marks[value]
    return marks


class CentreStreams(Rewriter):
    work: Streams

    def __init__(self, old: Draft, work: Streams) -> None:
        super().__init__(replace(old, marks=_marks_when_centred(old, work)), work)
        # For a norm's result and what it is moved to: the same of an L2Normalization.
        self._unit_rows: dict[Value, Value] = {}

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        b = self.b
        value = layer.outputs[0]
        if Trait.WEIGHTED in layer.traits and (layer in self.work.layers or layer.inputs[0] in self._unit_rows):
            return self._with_centred_weights(layer, inputs)
        if value in self.work.norms:
            x = self.work.norms[value]
            rows = b.reshape(self._centred(x), (-1, x.shape[-1]))
            self._unit_rows[value] = b.reshape(reductions.l2_normalize(b, rows, self.work.means[x] ** 2), x.shape)
        elif layer.inputs[0] in self._unit_rows:
            moved = [self._unit_rows.get(old, new) for old, new in zip(layer.inputs, inputs)]
            (self._unit_rows[value],) = self.keep(layer, moved)
        if layer not in self.work.layers:
            return self.keep(layer, inputs)
        inherited = self.work.inherited_mean(layer)

        def centred(x: Value) -> Value:
            is_joined = isinstance(layer.descriptor, nn.ConcatDescriptor)
            return b.linear(self._centred(x), 1, inherited - self.work.means.get(x, 0) if is_joined else 0)

        operands = [centred(old) if old.data_type is F32 else new for old, new in zip(layer.inputs, inputs)]
        return b.linear(self.keep(layer, operands)[0], 1, self.work.means[value] - inherited)

    def _centred(self, value: Value) -> Value:
        b = self.b
        x = self.operand(None, value)
        if value.producer in self.work.layers:
            return x
        if x.is_constant:
            return b.remember(("centred", x), lambda: b.derived(x.info, lambda: _less_mean(x.data, -1), x))
        return b.linear(b.sub(x, reductions.mean(b, x, [-1])), 1, self.work.means[value])

    def _with_centred_weights(self, layer: Layer, inputs: list[Value]) -> Value:
        """It may both read a norm and write to a stream."""
        b = self.b
        x, weights, *bias = inputs
        unit_rows = self._unit_rows.get(layer.inputs[0])
        writes = layer in self.work.layers

        def centred() -> Array:
            data = _less_mean(weights.data, -1) * np.float32(sqrt(x.shape[-1])) if unit_rows else weights.data
            return _less_mean(data, 0) if writes else data

        if writes and (bias or self.work.means[layer.output]):
            shifts = _less_mean(bias[0].data, -1) if bias else np.zeros(weights.shape[0])
            bias = [b.constant(shifts + self.work.means[layer.output], F32)]
        descriptor = replace(layer.descriptor, bias_enabled=bool(bias))
        return b.emit(descriptor, unit_rows or x, b.derived(weights.info, centred, weights), *bias)
