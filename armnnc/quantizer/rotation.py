"""A dense layer with a scale for each row, whose outliers are dealt with first, as a language model's need.

Most of a row lies along a few directions, such as its mean and the neurons with outliers. Those take a narrow path in
float. The rest is rotated in small blocks, which spreads each peak over its block, so that the steps can be finer:

    main = x @ directions.T
    rest = (x - main @ directions) @ rotation
    y = row_scaled_dense(rest) + dense_in_float(main)

Smoothing the channels as well costs a pass, and trained transformers lose up to 1.5 dB by it.
The 8-bit layer may also give its result rotated, which the file then undoes. Rare peaks no longer set its range.
"""

from collections.abc import Mapping
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder, products
from armnnc.network import Layer, Value
from armnnc.network.tensor import Array
from armnnc.passes.matching import weighs_last_axis
from armnnc.quantizer.forms import Form
from armnnc.quantizer.recipe import Recipe
from armnnc.quantizer.row_scaling import RowScaledDense
from armnnc.quantizer.statistics import RowSample, with_headroom
from armnnc.target.costs import dense_instructions, elementwise_instructions

# Smaller matrices than these cost CpuAcc about as much for each element.
_BLOCK, _DIRECTIONS = 16, 8
# Hadamard's matrix, with signs that keep like neighbours from adding up in one place.
_SIGNS = np.array([1, 1, 1, -1] * 3 + [-1, -1, -1, 1])
_ROTATION = (_SIGNS[:, None] * reduce(np.kron, [np.array([[1, 1], [1, -1]])] * 4) / 4).astype(np.float32)
# Of a usual row's peak. What is left of a row that lies along the directions is only the noise of floats.
_LEAST_REST = 1e-4


def _rotated(rows: Array, rotation: Array = _ROTATION) -> Array:
    return np.asarray(rows.reshape(-1, _BLOCK) @ rotation).reshape(rows.shape)


def _times_blocks(b: Builder, rows: Value, matrix: Array) -> Value:
    return b.reshape(products.dense(b, b.reshape(rows, (-1, _BLOCK)), b.constant(matrix.T)), rows.shape)


def _rotation_instructions(value: Value) -> float:
    return dense_instructions(value.size // _BLOCK, _BLOCK, _BLOCK)


class Basis(NamedTuple):
    """What the layers that read one tensor share. `sample` has some of its rows, as they come."""

    directions: Array
    least_peak: float
    sample: Array

    @classmethod
    def of(cls, sample: Array) -> "Basis":
        """The principal directions of the rows. Each row counts the same, since it gets its own scale."""
        peaks = np.abs(sample).max(1, keepdims=True)
        rows = sample / np.where(peaks > 0, peaks, 1)
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
        _, mixes = np.linalg.eigh((rows @ rows.T).astype(np.float64))
        directions, _ = np.linalg.qr(rows.T @ mixes[:, ::-1][:, :_DIRECTIONS])
        return cls(np.ascontiguousarray(directions.T, np.float32), _LEAST_REST * float(np.median(peaks)), sample)


class RotatedDense(RowScaledDense):
    def __init__(self, plain: RowScaledDense, basis: Basis) -> None:
        super().__init__(plain.layer, plain.siblings, plain.recipe, is_inner=plain.is_inner)
        self._directions = basis.directions
        self._least_peak += basis.least_peak
        self._float_weights = self.layer.inputs[1].data @ basis.directions.T

    @property
    def instructions(self) -> float:
        x, y = self.layer.inputs[0], self.layer.output
        rows, width = x.shape
        projection = dense_instructions(rows, width, _DIRECTIONS) + dense_instructions(rows, _DIRECTIONS, width)
        before = projection + elementwise_instructions(x.size) + _rotation_instructions(x)
        return super().instructions + before / self.siblings + dense_instructions(rows, _DIRECTIONS, y.shape[1])

    @property
    def weight_bytes(self) -> int:
        return super().weight_bytes + self._float_weights.nbytes + self._directions.nbytes // self.siblings

    def _main(self, x: Array) -> Array:
        return np.asarray(x @ self._directions.T)

    def _prepared(self, x: Array) -> Array:
        return _rotated(x - self._main(x) @ self._directions)

    def _added(self, x: Array) -> Array:
        return np.asarray(self._main(x) @ self._float_weights.T + self._bias)

    def _matrix(self) -> Array:
        return _rotated(super()._matrix() - self._float_weights @ self._directions)

    def _build_directions(self, b: Builder, layer: Layer) -> Value:
        return b.remember((layer.inputs[0], "directions"), lambda: b.constant(self._directions))

    def _build_main(self, b: Builder, layer: Layer, x: Value) -> Value:
        return products.dense(b, x, self._build_directions(b, layer))

    def _build_prepared(self, b: Builder, layer: Layer, x: Value) -> Value:
        along = products.matmul(b, self._build_main(b, layer, x), self._build_directions(b, layer))
        return _times_blocks(b, b.sub(x, along), _ROTATION)

    def _build_result(self, b: Builder, layer: Layer, x: Value, stored: Value) -> Value:
        weights, bias = self._stored(self._float_weights.T).T, self._stored(self._bias)
        path = products.dense(
            b, self._build_main(b, layer, x), b.constant(weights), b.constant(bias) if bias.any() else None
        )
        return b.add(stored, path)


class TwiceRotatedDense(RotatedDense):
    """An inner layer's output channels are brought to one size first, lest a loud one's steps drown a quiet one."""

    def __init__(self, plain: RowScaledDense, basis: Basis) -> None:
        super().__init__(plain, basis)
        self._sizes = np.ones(self._bias.shape, np.float32)
        if self.is_inner:
            product = self._normalized(basis.sample)[0] @ super()._matrix().T
            self._sizes = with_headroom(np.abs(product).mean(0), 1, self.recipe.quiet_channels)

    @property
    def instructions(self) -> float:
        return super().instructions + _rotation_instructions(self.layer.output)

    @cached_property
    def _ranges(self) -> Array:
        return self._one_range()

    def _matrix(self) -> Array:
        blocks = (super()._matrix() / self._sizes[:, None]).reshape(-1, _BLOCK, self.layer.inputs[0].shape[1])
        return np.asarray(_ROTATION.T @ blocks).reshape(len(self._sizes), -1)

    def _stored(self, product: Array) -> Array:
        return _rotated(product / self._sizes)

    def _restored(self, stored: Array) -> Array:
        return np.asarray(_rotated(stored, _ROTATION.T) * self._sizes)

    def _build_result(self, b: Builder, layer: Layer, x: Value, stored: Value) -> Value:
        result = _times_blocks(b, super()._build_result(b, layer, x, stored), _ROTATION.T)
        return b.mul(result, self._sizes) if self.is_inner else result


def may_be_rotated(layer: Layer, recipe: Recipe) -> bool:
    """In a smaller layer, the paths in float would take all that 8 bits gain."""
    if not (isinstance(layer.descriptor, nn.FullyConnectedDescriptor) and weighs_last_axis(layer)):
        return False
    outputs, inputs = layer.inputs[1].shape
    return inputs % _BLOCK == 0 and min(inputs, outputs) >= recipe.narrowest_rotated


def with_rotated_forms(
    forms: Mapping[Layer, Form], samples: Mapping[Value, RowSample], *, reads_tokens: bool
) -> dict[Layer, list[Form]]:
    """Each layer's form with a scale for each row, and the rotated ones that it can have.

    The account tells scores by the weighted layer that makes them. So a last layer may not end in the sum of its two
    paths, and may end in a rotation only where its scores are for tokens.
    """
    bases: dict[Value, Basis] = {}
    found = {layer: [form] for layer, form in forms.items()}
    for layer, form in forms.items():
        x = layer.inputs[0]
        if not (isinstance(form, RowScaledDense) and may_be_rotated(layer, form.recipe)):
            continue
        if x not in bases:
            bases[x] = Basis.of(samples[x].rows)
        if form.is_inner:
            found[layer].append(RotatedDense(form, bases[x]))
        if layer.output.shape[1] % _BLOCK == 0 and (form.is_inner or reads_tokens):
            found[layer].append(TwiceRotatedDense(form, bases[x]))
    return found
