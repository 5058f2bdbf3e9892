"""Gives layers long rows where they have many short ones, since CpuAcc pays 50 to 115 instructions for each row.

Reshapes between layers cost CpuAcc nothing. Each rewrite here costs GpuAcc a launch or two.
"""

from collections.abc import Sequence

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Value
from armnnc.network.graph import Readers
from armnnc.passes.matching import is_reshape
from armnnc.passes.rewriter import Replacement

_SHORT, _MIN_PIXELS, _MIN_COLUMN = 4, 1 << 14, 128


def _swapped(b: Builder, x: Value) -> Value:
    return b.move_axis(x, -1, -2)


def _flattened(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    """Arithmetic on an image with a single number, as in a model's own preprocessing."""
    rows = [b.reshape(value, (value.shape[0] * value.shape[1], -1)) for value in inputs]
    return b.reshape(b.like(layer.output, layer.descriptor, *rows), layer.output.shape)


def _column_as_a_row(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    """One of a few interleaved vectors, as in the state of a streaming model."""
    assert isinstance(layer.descriptor, nn.SliceDescriptor)
    begin, size = ((*each[:-2], each[-1], each[-2]) for each in (layer.descriptor.begin, layer.descriptor.size))
    return b.reshape(b.emit(nn.SliceDescriptor(begin, size), _swapped(b, inputs[0])), layer.output.shape)


def _columns_as_rows(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    """The way back to such a state."""
    return _swapped(b, b.concat([_swapped(b, value) for value in inputs], -2))


def _is_column(x: Value) -> bool:
    return x.data_type is F32 and x.rank >= 2 and x.shape[-1] == 1 and x.shape[-2] >= _MIN_COLUMN


def _rewrite_for(layer: Layer, readers: Readers) -> Replacement | None:
    x = layer.inputs[0]
    output = layer.outputs[0]
    if layer.pinned or not output.rank or output.shape[-1] > _SHORT:
        return None
    match layer.descriptor:
        case nn.ElementwiseBinaryDescriptor() if output.rank == 4 and output.size >= _MIN_PIXELS * output.shape[-1]:
            others = [value for value in layer.inputs if not (value.is_constant and value.size == 1)]
            # CpuAcc removes no Reshape of an input, or into an output.
            return _flattened if len(others) == 1 and others[0].producer and None not in readers[output] else None
        case nn.SliceDescriptor() if _is_column(output) and 1 < x.shape[-1] <= _SHORT and not x.is_constant:
            is_mostly_taken = 8 * output.size >= x.size
            return _column_as_a_row if is_mostly_taken and all(map(is_reshape, readers[output])) else None
        case nn.ConcatDescriptor() if output.shape[-1] > 1:
            fits = all(_is_column(value) and is_reshape(value.producer) for value in layer.inputs)
            return _columns_as_rows if fits else None
    return None


def on_short_rows(draft: Draft) -> dict[Layer, Replacement]:
    if not (draft.target.removes_reshapes and draft.target.counts_instructions):
        return {}
    readers = draft.network.readers()
    return {layer: rewrite for layer in draft.network.layers if (rewrite := _rewrite_for(layer, readers))}
