"""Cuts and joins the many small pieces of a recurrent layer without a layer for each.

On CpuAcc a Slice takes 4,400 instructions however little it copies, and so does each input of a Concat. The outputs
of a Splitter are views and take none, and a Stack takes 400 for each input. GpuAcc copies each piece either way.
"""

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Trait, Value
from armnnc.network.decisions import leading_to_decisions
from armnnc.network.descriptors.movement import Origins
from armnnc.network.graph import Readers
from armnnc.passes.matching import before_reshape, is_reshape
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
    """No view of a view. A Splitter's name marks no source tensor, so a slice stays if a decision depends on it."""
    readers = draft.network.readers()
    sliced = (layer.inputs[0] for layer in draft.network.layers if isinstance(layer.descriptor, nn.SliceDescriptor))
    found = {x: splitter for x in dict.fromkeys(sliced) if (splitter := _as_splitter(x, readers))}
    pieces = {layer.output for _, slices in found.values() for layer in slices}
    marked = pieces & draft.marks.keys()
    deciding = {value for layer in leading_to_decisions(draft.network) for value in layer.inputs} if marked else set()
    needed = {value.operands[0] for value in marked & deciding}
    return {x: splitter for x, splitter in found.items() if x not in pieces and x not in needed}


def _stacked(layer: Layer, uses: Counter[Value]) -> list[Value]:
    """The parts, if a Stack can join them. It has no need of Reshapes before it."""
    concat = layer.descriptor
    if not isinstance(concat, nn.ConcatDescriptor) or len(layer.inputs) < _MIN_STACKED or layer.pinned:
        return []
    are_reshaped = all(is_reshape(value.producer) for value in layer.inputs)
    parts = [before_reshape(value) if are_reshaped else value for value in layer.inputs]
    first = parts[0]
    alike = all(value.info == first.info and value.producer for value in parts)
    is_real = first.data_type is F32 or (first.quantization and first.quantization == layer.output.quantization)
    has_gaps = prod(layer.output.shape[: concat.concat_axis]) > 1
    # Otherwise the layers before a Concat may write straight into it.
    is_copied = are_reshaped or uses[first] > 1 or (first.rank == 4 and concat.concat_axis == 2)
    return parts if alike and is_real and is_copied and not has_gaps and first.rank <= 4 else []


class Pieces(NamedTuple):
    splitters: dict[Value, tuple[nn.SplitterDescriptor, list[Layer]]]
    stacks: dict[Layer, list[Value]]


def many_pieces(draft: Draft) -> Pieces | None:
    """A Stack needs a Reshape after it."""
    if not draft.target.removes_reshapes:
        return None
    uses = draft.network.uses()
    stacks = {layer: parts for layer in draft.network.layers if (parts := _stacked(layer, uses))}
    if not draft.target.counts_instructions:
        stacks = {layer: parts for layer, parts in stacks.items() if parts != list(layer.inputs)}
    found = Pieces(_splitters(draft), stacks)
    return found if any(found) else None


class SplitAndStack(Rewriter):
    work: Pieces

    def __init__(self, old: Draft, work: Pieces) -> None:
        super().__init__(old, work)
        self._pieces: dict[Layer, Value] = {}

    def run(self) -> Draft:
        draft = super().run()
        for piece in self._pieces.values():
            draft.marks.pop(piece, None)
        return draft

    def rewrite(self, layer: Layer, inputs: list[Value]) -> Value | Sequence[Value]:
        b = self.b
        x = inputs[0]
        if layer in self.work.stacks:
            parts = [self.new[value] for value in self.work.stacks[layer]]
            stacked = b.emit(nn.StackDescriptor(0, len(parts), parts[0].shape), *parts)
            return b.reshape(stacked, layer.output.shape)
        if layer.inputs[0] not in self.work.splitters:
            return self.keep(layer, inputs)
        if layer not in self._pieces:
            splitter, slices = self.work.splitters[layer.inputs[0]]
            self._pieces.update(zip(slices, b.append(splitter, [x], splitter.infer(x.info))))
        return self._pieces[layer]
