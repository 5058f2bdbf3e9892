"""Cuts and joins the many small pieces of a recurrent layer without a layer for each.

On CpuAcc a Slice takes 4,400 instructions however little it copies, and so does each input of a Concat. The outputs
of a Splitter are views and take none, and a Stack takes 400 for each input. GpuAcc copies each piece either way.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Trait, Value
from armnnc.network.descriptors.movement import Origins
from armnnc.network.graph import Readers
from armnnc.passes.rewriter import Rewriter

_ELEMENTWISE = Trait.UNARY | Trait.BINARY
_MIN_STACKED = 4


def _begin(layer: Layer) -> tuple[int, ...]:
    assert isinstance(layer.descriptor, nn.SliceDescriptor)
    return layer.descriptor.begin


def _can_read_a_view(layer: Layer | None) -> bool:
    if layer is None or layer.pinned or Trait.CHANGES_TYPE in layer.traits:
        return False
    return isinstance(layer.descriptor, nn.SliceDescriptor) or bool(layer.traits & _ELEMENTWISE)


def _as_splitter(x: Value, readers: Readers) -> tuple[nn.SplitterDescriptor, list[Layer]] | None:
    """If slices that are all in use make up `x`, and views of it are safe.

    That is where each is one block of memory, on an axis where GpuAcc makes no views.
    """
    slices = [r for r in readers[x] if r and isinstance(r.descriptor, nn.SliceDescriptor) and not r.pinned]
    if not 1 < len(slices) == len(readers[x]) or x.data_type is not F32 or not x.producer:
        return None
    slices.sort(key=_begin)
    axis = next((axis for axis, size in enumerate(x.shape) if size > 1), 0)
    shapes = [layer.output.shape for layer in slices]
    origins = Origins.along(axis, shapes)
    if axis < x.rank - 2 or origins.view_origins != tuple(map(_begin, slices)) or sum(map(prod, shapes)) != x.size:
        return None
    if not all(_can_read_a_view(reader) for layer in slices for reader in readers[layer.output]):
        return None
    return nn.SplitterDescriptor(origins, tuple(shapes)), slices


def _splitters(draft: Draft) -> dict[Value, tuple[nn.SplitterDescriptor, list[Layer]]]:
    """No view of a view. And slices that are source tensors stay, since a layer's name can mark only one."""
    readers = draft.network.readers()
    sliced = (layer.inputs[0] for layer in draft.network.layers if isinstance(layer.descriptor, nn.SliceDescriptor))
    found = {x: splitter for x in dict.fromkeys(sliced) if (splitter := _as_splitter(x, readers))}
    pieces = {layer.output for _, slices in found.values() for layer in slices}
    return {
        x: (splitter, slices)
        for x, (splitter, slices) in found.items()
        if x not in pieces and not any(draft.marks.get(layer.output) for layer in slices)
    }


def _is_stack(layer: Layer) -> bool:
    concat = layer.descriptor
    first = layer.inputs[0]
    if not isinstance(concat, nn.ConcatDescriptor) or len(layer.inputs) < _MIN_STACKED or first.rank != 4:
        return False
    alike = all(value.info == first.info and value.producer for value in layer.inputs)
    is_real = first.data_type is F32 or (first.quantization and first.quantization == layer.output.quantization)
    return alike and bool(is_real) and concat.concat_axis == 2 and first.shape[:2] == (1, 1)


class Pieces(NamedTuple):
    splitters: dict[Value, tuple[nn.SplitterDescriptor, list[Layer]]]
    stacks: set[Layer]


def many_pieces(draft: Draft) -> Pieces | None:
    """A Stack needs a Reshape after it."""
    if not draft.target.removes_reshapes:
        return None
    stacks = set(filter(_is_stack, draft.network.layers)) if draft.target.counts_instructions else set()
    found = Pieces(_splitters(draft), stacks)
    return found if any(found) else None


class SplitAndStack(Rewriter):
    work: Pieces

    def __init__(self, old: Draft, work: Pieces) -> None:
        super().__init__(old, work)
        self._pieces: dict[Layer, Value] = {}

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        b = self.b
        x = inputs[0]
        if layer in self.work.stacks:
            stacked = b.emit(nn.StackDescriptor(0, len(inputs), x.shape), *inputs)
            return b.reshape(stacked, layer.output.shape)
        if layer.inputs[0] not in self.work.splitters:
            return self.keep(layer, inputs)
        if layer not in self._pieces:
            splitter, slices = self.work.splitters[layer.inputs[0]]
            self._pieces.update(zip(slices, b.append(splitter, [x], splitter.infer(x.info))))
        return self._pieces[layer]
