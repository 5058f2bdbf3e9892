"""Replaces a chain of layers that only move data by one that does the same for less.

On CpuAcc a Transpose takes 13 instructions an element and a strided slice 30, while a Gather copies a whole row for
115. So a chain that keeps rows whole, as attention's heads and windows do, becomes a Gather. One that picks the same
channels at every pixel, as a channel shuffle does, goes into the weights of a convolution.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder import products
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32, I32
from armnnc.network import ConstTensor, Layer, TensorInfo, Trait, Value
from armnnc.network.ranges import may_be_nan
from armnnc.network.tensor import UNSCALED, Array
from armnnc.passes.matching import weighs_last_axis
from armnnc.passes.rewriter import Rewriter
from armnnc.reference.evaluate import evaluate
from armnnc.target import Target, costs

_MAX_ELEMENTS, _MAX_ROWS, _MAX_CHAIN = 1 << 22, 1 << 16, 24
_MIN_CHANNELS = 8
_GLANCE = 1024
_MIN_FILLED_ELEMENTS = 1 << 14


class Chain(NamedTuple):
    """The moves from `source` to a value. A layer that several chains share counts in part."""

    source: Value
    instructions: float = 0
    launches: float = 0
    length: int = 0


def _data_inputs(layer: Layer) -> Sequence[Value]:
    """Empty, unless the layer only copies elements to places that are known now."""
    output = layer.outputs[0]
    if layer.pinned or not (output.data_type.is_float or output.quantization):
        return ()
    joins = isinstance(layer.descriptor, nn.ConcatDescriptor)
    data = layer.inputs if joins else layer.inputs[:1]
    fits = all(
        value.rank
        and not value.is_constant
        and 0 < value.size <= _MAX_ELEMENTS
        and value.quantization == output.quantization
        for value in (*data, output)
    )
    is_fixed = joins or (Trait.MOVES_DATA in layer.traits and all(value.is_constant for value in layer.inputs[1:]))
    return data if fits and is_fixed else ()


def _is_slow(layer: Layer) -> bool:
    if isinstance(layer.descriptor, nn.SliceDescriptor):
        return layer.output.shape[-1:] == (1,)
    kinds = nn.TransposeDescriptor | nn.StridedSliceDescriptor | nn.TileDescriptor | nn.GatherDescriptor
    return isinstance(layer.descriptor, kinds) and bool(_data_inputs(layer))


def slow_chains(draft: Draft) -> dict[Value, Chain]:
    """By the value at the end of each. The faster forms count on free Reshapes."""
    if not (draft.target.removes_reshapes and any(map(_is_slow, draft.network.layers))):
        return {}
    readers = draft.network.readers()
    moved = {layer: data for layer in draft.network.layers if (data := _data_inputs(layer))}
    chains: dict[Value, Chain] = {}

    @cache
    def leading_to(value: Value) -> Chain:
        inside = value in chains and all(reader in moved for reader in readers[value])
        if not inside or (chain := chains[value]).length >= _MAX_CHAIN:
            return Chain(value)
        count = len(readers[value])
        return chain._replace(instructions=chain.instructions / count, launches=chain.launches / count)

    for layer, data in moved.items():
        before = [leading_to(value) for value in data]
        if len({chain.source for chain in before}) == 1:
            _, instructions, launches, lengths = zip(*before)
            total = sum(instructions) + costs.instructions(layer)
            chains[layer.output] = Chain(before[0].source, total, sum(launches) + len(before), max(lengths) + 1)

    def goes_on(value: Value, reader: Layer | None) -> bool:
        return bool(reader and reader.outputs[0] in chains and chains[reader.outputs[0]].source is not value)

    return {value: chain for value, chain in chains.items() if not all(goes_on(value, r) for r in readers[value])}


def _positions(value: Value, source: Value, numbered: Array) -> Array:
    """Where in the flattened source each element of the value comes from. `numbered` counts from 0, far enough."""

    @cache
    def of(each: Value) -> ConstTensor:
        info = TensorInfo(each.shape, I32)
        if each is source:
            return ConstTensor(info, numbered[: each.size])
        assert each.producer
        inputs = [operand.constant or of(operand) for operand in each.operands]
        (result,) = evaluate(each.producer.descriptor, inputs, [info], exact_integers=True)
        return ConstTensor(info, result)

    return of(value).data


def _row_length(positions: Array, source: Value) -> int:
    """The longest rows into which source and result can be cut so that every row is copied whole."""

    def allowed_by(flat: Array) -> int:
        starts = np.flatnonzero(np.diff(flat) != 1) + 1
        return int(np.gcd.reduce(np.concatenate([starts, flat[starts], [flat[0], positions.size, source.size]])))

    # A transposed image has millions of rows of one element, and the first few show it.
    return 1 if allowed_by(positions.flat[:_GLANCE]) == 1 else allowed_by(positions.ravel())


def _order_within_rows(positions: Array, source: Value) -> Array | None:
    """If the moves only reorder each row alike, as the flattening of a channels-first image before a dense layer."""
    rows = positions.reshape(-1, positions.shape[-1])
    order: Array = rows[0].copy()
    is_order = positions.size == source.size and (np.sort(order) == np.arange(order.size)).all()
    return order if is_order and (rows == order + order.size * np.arange(len(rows))[:, None]).all() else None


def _has_repeats(picked: Array) -> bool:
    return len(np.unique(picked)) < len(picked)


def _is_cheaper(target: Target, share_of_instructions: float, added_launches: float) -> bool:
    if not target.counts_instructions:
        return added_launches < -0.5 or (added_launches <= 0.5 and share_of_instructions < 0.8)
    # A launch more is accepted where CpuAcc's work nearly halves, as on the way back from attention's heads.
    if share_of_instructions < 0.6:
        return added_launches <= 1.5 or not target.counts_launches
    return share_of_instructions < 0.8 and added_launches <= 0.5


def _scales(layer: Layer) -> bool:
    converts = isinstance(layer.descriptor, nn.QuantizeDescriptor | nn.DequantizeDescriptor)
    return converts or (layer.descriptor.choice is nn.BinaryOperation.Mul and layer.inputs[1].is_constant)


def _swapping_last_axes(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


class MergeMoves(Rewriter):
    work: dict[Value, Chain]

    def __init__(self, old: Draft, work: dict[Value, Chain]) -> None:
        super().__init__(old, work)
        # Made once, since each step of a recurrence slices the whole sequence.
        self._numbered = np.arange(max(chain.source.size for chain in work.values()), dtype=np.int32)
        # Old values that a layer is to take into its weights: the new source, and the channels picked.
        self._picked: dict[Value, tuple[Value, Array]] = {}

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        value = layer.outputs[0]
        if layer.inputs[0] in self._picked:
            return self._with_picked_channels(layer, *self._picked[layer.inputs[0]])
        if isinstance(layer.descriptor, nn.BatchMatMulDescriptor):
            x, y = inputs
            is_swapped = y.made_by == nn.TransposeDescriptor(_swapping_last_axes(y.rank))
            if is_swapped and self._is_right_factor(layer.inputs[1]):
                flipped = replace(layer.descriptor, transpose_y=not layer.descriptor.transpose_y)
                return self.b.like(value, flipped, x, *y.operands)
        if (chain := self.work.get(value)) and chain.instructions > costs.PER_LAYER:
            positions = _positions(value, chain.source, self._numbered)
            if self._weighted_reader(value) and (order := _order_within_rows(positions, chain.source)) is not None:
                self._picked[value] = self.b.reshape(self.new[chain.source], value.shape), order
                return self.keep(layer, inputs)
            if cheaper := self._gathered(value, chain, positions) or self._by_weights(value, chain, positions):
                return cheaper
            if self._is_right_factor(value) and (factor := self._gathered_and_transposed(value, chain, positions)):
                return factor
        return self.keep(layer, inputs)

    def _gathered_and_transposed(self, value: Value, chain: Chain, positions: Array) -> Value | None:
        """As for attention's keys. Many of them are filled up to whole blocks, for the sake of CpuAcc's threads."""
        count = value.shape[-1]
        is_filled = self.b.target.counts_instructions and value.size >= _MIN_FILLED_ELEMENTS
        filled = np.minimum(np.arange(costs.in_whole_blocks(count) if is_filled else count), count - 1)
        rows = self._gathered(value, chain, positions.swapaxes(-1, -2).take(filled, -2))
        return rows and self.b.slice(self.b.transpose(rows, _swapping_last_axes(value.rank)), -1, 0, count)

    def _only_reader(self, value: Value) -> Layer | None:
        readers = self.readers[value]
        return readers[0] if len(readers) == 1 and readers[0] and not readers[0].pinned else None

    def _weighted_reader(self, value: Value) -> Layer | None:
        """The only reader, if it has weights of its own whose last axis is the value's last."""
        reader = self._only_reader(value)
        if not (reader and weighs_last_axis(reader)):
            return None
        return reader if len(self.readers[reader.inputs[1]]) == 1 else None

    def _is_right_factor(self, value: Value) -> bool:
        """Of a BatchMatMul, which transposes it for less than a Transpose does. It may be scaled on the way."""
        reader = self._only_reader(value)
        if reader and _scales(reader):
            return self._is_right_factor(reader.output)
        multiplies = reader is not None and isinstance(reader.descriptor, nn.BatchMatMulDescriptor)
        return bool(reader and multiplies and reader.inputs[1] is value)

    def _gathered(self, value: Value, chain: Chain, positions: Array) -> Value | None:
        b = self.b
        source = chain.source
        longest = _row_length(positions, chain.source)
        if longest == source.size == positions.size:
            return b.reshape(self.new[source], positions.shape)
        for length in (longest, positions.shape[-1]):
            rows = positions.size // length
            keeps_shape = length == positions.shape[-1] and 2 <= positions.ndim <= 4
            reshapes_source = source.shape != (source.size // length, length)
            instructions = costs.PER_LAYER + rows * costs.PER_ROW
            # CpuAcc removes no Reshape of an input, or into an output.
            if reshapes_source and not source.producer:
                instructions += source.size // source.shape[-1] * costs.PER_RESHAPED_ROW
            if not keeps_shape and None in self.readers[value]:
                instructions += rows * costs.PER_RESHAPED_ROW
            launches = 1 + reshapes_source + (not keeps_shape)
            is_cheaper = _is_cheaper(b.target, instructions / chain.instructions, launches - chain.launches)
            if is_cheaper and length > 1 and longest % length == 0 and rows <= _MAX_ROWS:
                indices = positions.reshape(-1, length)[:, 0] // length
                indices = indices.reshape(positions.shape[:-1]) if keeps_shape else indices
                stored = b.remember((indices.shape, indices.tobytes()), lambda: b.constant(indices, I32))  # noqa: B023
                table = b.reshape(self.new[source], (-1, length))
                return b.reshape(b.emit(nn.GatherDescriptor(0), table, stored), positions.shape)
        return None

    def _by_weights(self, value: Value, chain: Chain, positions: Array) -> Value | None:
        source = chain.source
        is_bytes = value.data_type in (nn.DataType.QAsymmS8, nn.DataType.QAsymmU8)
        if value.rank != 4 or value.shape[:-1] != source.shape[:-1] or not (is_bytes or value.data_type is F32):
            return None
        channels = source.shape[-1]
        picks = positions.reshape(-1, value.shape[-1])
        rows = len(picks)
        picked = picks[0].copy()
        if channels < _MIN_CHANNELS or (picks != picked + channels * np.arange(rows)[:, None]).any():
            return None
        if picked.max() >= channels or (not is_bytes and may_be_nan(source)):
            return None  # a weight of zero would spread it to the other channels
        selecting = rows * channels * len(picked)
        absorbing = self._products_of_reader(value) * max(channels - len(picked), 1) / len(picked)
        if min(selecting, absorbing) * costs.PER_FLOAT_PRODUCT + 5 * costs.PER_LAYER > chain.instructions:
            return None
        # The weights of a channel that is picked twice add up, which 8 bits may not hold.
        if absorbing <= selecting and not (is_bytes and _has_repeats(picked)):
            self._picked[value] = self.new[source], picked
        ones = np.eye(channels, dtype=np.float32)[picked]
        weights = self.b.constant(ones, value.data_type, UNSCALED if is_bytes else None)
        return products.pointwise(self.b, self.new[source], weights)

    def _products_of_reader(self, value: Value) -> float:
        """Infinite, unless its weights can change."""
        reader = self._weighted_reader(value)
        return reader.output.size * reader.inputs[1].size / reader.output.shape[-1] if reader else np.inf

    def _with_picked_channels(self, layer: Layer, x: Value, picked: Array) -> Value:
        _, weights, *bias = layer.inputs
        info = TensorInfo((*weights.shape[:-1], x.shape[-1]), weights.data_type, weights.quantization)

        def spread() -> Array:
            if _has_repeats(picked):
                return np.asarray(weights.data @ np.eye(x.shape[-1], dtype=np.float32)[picked])
            if len(picked) == x.shape[-1]:
                return weights.data.take(np.argsort(picked), -1)
            wider = np.full(info.shape, info.quantization.offset if info.quantization else 0, weights.data.dtype)
            wider[..., picked] = weights.data
            return wider

        return self.b.like(layer.output, layer.descriptor, x, self.b.derived(info, spread, weights), *bias)
