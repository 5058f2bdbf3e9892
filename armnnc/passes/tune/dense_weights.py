"""Gives dense layers the form in which CpuAcc holds the fewest copies of their weights.

It holds two copies of any constant. Each FullyConnected adds three of weights that are [out, in], and two of weights
that are [in, out], at the same instructions. A BatchMatMul adds none, but rearranges them in every inference.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Value
from armnnc.passes.matching import weighs_last_axis
from armnnc.passes.rewriter import Rewriter
from armnnc.target import Target, costs
from armnnc.target.core_faults import is_pointwise

_MIN_BYTES = 1 << 14
# Beyond this, the copies of an unrolled recurrence take longer to fetch than its weights take to rearrange.
_MAX_COPIED_BYTES = 1 << 27
# For CpuAcc alone, halving the memory of weights this large is worth this share of their layer's instructions.
_LARGE_BYTES, _TIME_FOR_MEMORY = 1 << 20, 0.03
# Looking rows up in a transposed table may take this share of the products with it.
_TIME_FOR_LOOKUPS = 0.01


class Form(Enum):
    TRANSPOSED = auto()
    MATRIX_PRODUCT = auto()


def _is_dense(layer: Layer | None) -> bool:
    """A 1x1 convolution counts, though only as a matrix product would it hold fewer copies."""
    if layer is None or not weighs_last_axis(layer) or layer.inputs[1].info.is_per_axis:
        return False
    is_unpadded = not any(map(any, getattr(layer.descriptor, "pads", ())))
    return isinstance(layer.descriptor, nn.FullyConnectedDescriptor) or (is_pointwise(layer) and is_unpadded)


def _looks_up_rows(layer: Layer | None, table: Value) -> bool:
    return layer is not None and layer.descriptor == nn.GatherDescriptor(0) and layer.inputs[0] is table


def _is_cheap_as_matrix_product(layer: Layer) -> bool:
    extra = layer.inputs[1].size * costs.PER_REARRANGED_WEIGHT + layer.output.size * costs.PER_FLOAT_ELEMENT
    return extra <= _TIME_FOR_MEMORY * costs.instructions(layer)


def _form(weights: Value, readers: Sequence[Layer | None], target: Target) -> Form | None:
    dense = [layer for layer in readers if layer and _is_dense(layer) and layer.inputs[1] is weights]
    lookups = [layer for layer in readers if layer and _looks_up_rows(layer, weights)]
    if not dense or len(dense) + len(lookups) < len(readers):
        return None
    looked_up = sum(layer.output.size for layer in lookups) * costs.PER_GATHERED_ELEMENT
    if looked_up > _TIME_FOR_LOOKUPS * sum(map(costs.instructions, dense)):
        return None
    size = weights.info.num_bytes
    if weights.data_type is F32:
        is_worth_it = (
            not target.counts_launches and size >= _LARGE_BYTES and all(map(_is_cheap_as_matrix_product, dense))
        )
        if is_worth_it or 2 * size * (len(dense) - 1) > _MAX_COPIED_BYTES:
            return Form.MATRIX_PRODUCT
    return Form.TRANSPOSED if weights.rank == 2 else None


def lighter_forms(draft: Draft) -> dict[Value, Form]:
    """By the weights."""
    if not draft.target.takes_weights_as_inputs:
        return {}
    readers = draft.network.readers()
    large = (value for value in draft.network.constants() if value.info.num_bytes >= _MIN_BYTES)
    return {value: form for value in large if (form := _form(value, readers[value], draft.target))}


class TransposeWeights(Rewriter):
    work: dict[Value, Form]

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        b = self.b
        if layer.inputs[0] in self.work:
            table, indices = inputs
            columns = b.like(layer.output, nn.GatherDescriptor(1), self._transposed(table), b.reshape(indices, [-1]))
            return b.reshape(b.transpose(columns, (1, 0)), layer.output.shape)
        if self.work.keys().isdisjoint(layer.inputs):
            return self.keep(layer, inputs)
        x, weights, *bias = inputs
        matrix = self._transposed(weights)
        if self.work[weights] is Form.TRANSPOSED:
            assert isinstance(layer.descriptor, nn.FullyConnectedDescriptor)
            return b.like(layer.output, replace(layer.descriptor, transpose_weight_matrix=False), x, matrix, *bias)
        product = b.emit(nn.BatchMatMulDescriptor(), b.reshape(x, (-1, x.shape[-1])), matrix)
        return b.reshape(b.total([product, *bias]), layer.output.shape)

    def _transposed(self, weights: Value) -> Value:
        """Once, however many layers read them."""
        units = weights.shape[0]
        info = weights.info.with_shape((weights.size // units, units))

        def make() -> Value:
            return self.b.derived(info, lambda: weights.data.reshape(units, -1).T, weights)

        return self.b.remember(("transposed", weights), make)
