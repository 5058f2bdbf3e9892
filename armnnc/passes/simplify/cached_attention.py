"""Multiplies with keys and values as they lie in memory: no head is repeated, and no cache is copied.

A step of a decoder uses each cached number once or a few times, so moving it costs as much as the product. Queries that
share a head become rows of one matrix, and the cache and its new rows each get a product of their own.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder import reductions
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32, I32
from armnnc.network import ConstTensor, Layer, TensorInfo, Trait, Value
from armnnc.network.tensor import Shape
from armnnc.passes.affine_form import moderate_scale
from armnnc.passes.matching import stored_form
from armnnc.passes.rewriter import Rewriter
from armnnc.reference.evaluate import evaluate

# Joining a smaller cache to its new rows costs less than the three layers that would avoid it.
_MIN_SPLIT_ELEMENTS = 1 << 15


class Factor(NamedTuple):
    """The right factor of a product: the matrices of `source`, each perhaps repeated and transposed, times `scale`."""

    source: Value
    is_transposed: bool
    scale: float


class _Move(NamedTuple):
    descriptor: nn.Descriptor
    indices: tuple[tuple[Shape, bytes], ...]
    shape: Shape


def _move(layer: Layer) -> _Move | None:
    others = layer.inputs[1:]
    if Trait.MOVES_DATA in layer.traits and all(value.is_constant and value.data_type is I32 for value in others):
        return _Move(layer.descriptor, tuple((each.shape, each.data.tobytes()) for each in others), layer.output.shape)
    return None


def _is_transposed(shape: Shape, moves: Sequence[_Move]) -> bool | None:
    """None if the moves do more than repeat and transpose the matrices of a tensor of that shape."""
    matrices = np.arange(prod(shape), dtype=np.int32).reshape(-1, *shape[-2:])
    moved = ConstTensor(TensorInfo(shape, I32), matrices)
    for descriptor, indices, new_shape in moves:
        others = [ConstTensor(TensorInfo(size, I32), np.frombuffer(data, np.int32)) for size, data in indices]
        info = TensorInfo(new_shape, I32)
        moved = ConstTensor(info, *evaluate(descriptor, [moved, *others], [info], exact_integers=True))
    found = moved.data.reshape(-1, *moved.data.shape[-2:])
    repeated = matrices.repeat(len(found) // len(matrices), axis=0)
    return next((each for each in (False, True) if np.array_equal(found, repeated.mT if each else repeated)), None)


def _is_input(value: Value) -> bool:
    return not (value.producer or value.is_constant)


def _joins_an_input(value: Value) -> bool:
    return (
        isinstance(value.made_by, nn.ConcatDescriptor) and not value.is_pinned and any(map(_is_input, value.operands))
    )


def cached_factors(draft: Draft) -> dict[Layer, Factor]:
    """The products whose right factor is repeated, or comes from an input."""
    is_transposed = cache(_is_transposed)  # every block of a model has the same moves

    def traced(factor: Value) -> Factor | None:
        value, scale, found = factor, 1.0, None
        moves: tuple[_Move, ...] = ()
        while value.data_type is F32 and not (value.is_constant or stored_form(value)):
            gains = value.size < factor.size or _is_input(value) or _joins_an_input(value)
            if gains and value.rank > 2 and (transposed := is_transposed(value.shape, moves)) is not None:
                found = Factor(value, transposed, scale)
            if not value.producer or value.is_pinned:
                break
            if move := _move(value.producer):
                value, moves = value.operands[0], (move, *moves)
            elif (scaled := moderate_scale(value)) and scaled[0].shape == value.shape:
                value, scale = scaled[0], scale * scaled[1]
            else:
                break
        return found

    products = (each for each in draft.network.layers if each.descriptor == nn.BatchMatMulDescriptor())
    return {
        layer: factor
        for layer in products
        if not layer.pinned and layer.inputs[0].shape[:-2] == layer.inputs[1].shape[:-2]
        if (factor := traced(layer.inputs[1]))
    }


class ReadCachesInPlace(Rewriter):
    work: dict[Layer, Factor]

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        if not (factor := self.work.get(layer)):
            return self.keep(layer, inputs)
        b, source = self.b, factor.source
        x = inputs[0] if factor.scale == 1 else b.mul(inputs[0], factor.scale)
        x = b.reshape(x, (*source.shape[:-2], -1, x.shape[-1]))
        # With more rows, the scores are what is dear to move.
        has_few_rows = 2 * x.shape[-2] <= min(source.shape[-2:])
        if has_few_rows and self._is_worth_splitting(source):
            result = self._by_parts(x, factor)
        else:
            result = self._product(x, self.new[source], factor.is_transposed, has_few_rows)
        return b.reshape(result, layer.output.shape)

    def _is_worth_splitting(self, source: Value) -> bool:
        if not _joins_an_input(source) or self.uses[source] > 1 or source.size < _MIN_SPLIT_ELEMENTS:
            return False
        return source.operands[0].shape[:-2] == source.shape[:-2]

    def _by_parts(self, x: Value, factor: Factor) -> Value:
        b = self.b
        parts = [self.operand(None, part) for part in factor.source.operands]
        inner = -1 if factor.is_transposed else -2
        if parts[0].shape[inner] == x.shape[-1]:
            return b.concat([self._product(x, part, factor.is_transposed, True) for part in parts], -1)
        ends = pairwise(accumulate((part.shape[inner] for part in parts), initial=0))
        total, *others = (
            self._product(b.slice(x, -1, *taken), part, factor.is_transposed, True) for taken, part in zip(ends, parts)
        )
        for term in others:
            total = b.add(total, term)
        return total

    def _product(self, x: Value, y: Value, is_transposed: bool, has_few_rows: bool) -> Value:
        b, product = self.b, nn.BatchMatMulDescriptor()
        # For the row of one new token, a BatchMatMul takes as long to start as four other layers.
        if y.shape[-2] == 1:
            return reductions.sum_over(b, b.mul(x, y), [-1]) if is_transposed else b.mul(x, y)
        if not is_transposed:
            return b.emit(product, x, y)
        # A left factor is read as it lies, while a right one is transposed and packed in every run.
        if has_few_rows and y.shape[-2] > x.shape[-2]:
            return b.move_axis(b.emit(product, y, b.move_axis(x, -1, -2)), -1, -2)
        return b.emit(product, x, b.move_axis(y, -1, -2))
