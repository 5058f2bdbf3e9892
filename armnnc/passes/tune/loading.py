"""Forms in which Arm NN loads a long chain, such as the steps of a recurrence, sooner.

Loading is slow where one input of a layer is ready long before another: `costs.waiting` says why. A Concat of all
steps costs the cube of their number, and is made a tree. A tensor that all steps read costs the square, and is
copied afresh along the way. Only weights must go on waiting, since they must be constants.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from armnnc import network as nn
from armnnc.builder import Builder
from armnnc.builder.draft import Draft
from armnnc.builder.emitter import F32
from armnnc.network import Layer, Trait, Value
from armnnc.passes.matching import sliced_ranges
from armnnc.passes.rewriter import Replacement, Rewriter
from armnnc.target import costs

_MAX_PARTS = 16
# The depth of a stage. All layers of a stage read the same copies.
_STAGE = 512
# A form must save as much in loading as it adds to so many runs.
_RUNS = 1000


def _as_a_tree(b: Builder, layer: Layer, inputs: Sequence[Value]) -> Value:
    axis = layer.descriptor_as(nn.ConcatDescriptor).concat_axis

    def joined(parts: Sequence[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        return b.like(layer.output, nn.ConcatDescriptor.along(axis, [part.shape for part in parts]), *parts)

    while len(inputs) > _MAX_PARTS:
        inputs = [joined(inputs[start : start + _MAX_PARTS]) for start in range(0, len(inputs), _MAX_PARTS)]
    return joined(inputs)


def _added_by_a_tree(join: Layer) -> float:
    return len(join.inputs) / _MAX_PARTS * 2 * costs.PER_LAYER + costs.copying(join.output.size)


def wide_joins(draft: Draft) -> dict[Layer, Replacement]:
    joins = (layer for layer in draft.network.layers if isinstance(layer.descriptor, nn.ConcatDescriptor))
    wide = [layer for layer in joins if len(layer.inputs) > _MAX_PARTS]
    depths = costs.depths(draft.network) if wide else {}
    return {layer: _as_a_tree for layer in wide if costs.waiting(layer, depths) > _RUNS * _added_by_a_tree(layer)}


class Share(NamedTuple):
    """What one stage reads of a tensor. With an `anchor`, it gets a copy that is made only after that value."""

    source: Value
    box: tuple[range, ...]
    anchor: Value | None


def _place(value: Value) -> tuple[Value, tuple[range, ...]]:
    """The tensor that it is a box of, and that box."""
    if isinstance(value.made_by, nn.SliceDescriptor) and (ranges := sliced_ranges(value)):
        return value.operands[0], tuple(ranges)
    return value, tuple(map(range, value.shape))


def _share(source: Value, reads: Sequence[tuple[Layer, Value]], anchor: Value | None, delay: int) -> Share:
    boxes = [_place(value)[1] for _, value in reads]
    box = tuple(range(min(each.start for each in axis), max(each.stop for each in axis)) for axis in zip(*boxes))
    size = source.info.with_shape(map(len, box)).num_elements
    saved = sum(len(layer.inputs) for layer, _ in reads) * delay * costs.PER_LOOK
    return Share(source, box, anchor if saved > _RUNS * 2 * costs.copying(size) else None)


def late_reads(draft: Draft) -> dict[tuple[Layer, Value], Share]:
    depths = costs.depths(draft.network)
    if max(depths.values(), default=0) < 2 * _STAGE:
        return {}
    anchors: dict[int, Value] = {}
    reads: defaultdict[tuple[Value, int], list[tuple[Layer, Value]]] = defaultdict(list)
    for layer in draft.network.layers:
        depth = depths[layer.outputs[0]]
        stage = depth // _STAGE
        if stage in anchors and (layer.traits & Trait.BINARY or isinstance(layer.descriptor, nn.GatherDescriptor)):
            for value in layer.inputs:
                if value.data_type is F32 and depths.get(value, 0) < depth - 1:
                    reads[_place(value)[0], stage].append((layer, value))
        if layer.outputs[0].data_type is F32:
            anchors.setdefault(stage, layer.outputs[0])
    found = {}
    for (source, stage), each in reads.items():
        share = _share(source, each, anchors[stage], depths[anchors[stage]] - depths.get(source, 0))
        found.update(dict.fromkeys(each, share))
    copied = {share.source for share in found.values() if share.anchor}
    return {read: share for read, share in found.items() if share.source in copied}


class CopyLate(Rewriter):
    work: dict[tuple[Layer, Value], Share]

    def operand(self, layer: Layer | None, value: Value) -> Value:
        if not (layer and (share := self.work.get((layer, value)))):
            return super().operand(layer, value)
        whole = self.b.remember(share, lambda: self._copy(share))
        within = zip(_place(value)[1], share.box)
        return self.b.take_ranges(whole, [range(own.start - all.start, own.stop - all.start) for own, all in within])

    def _copy(self, share: Share) -> Value:
        b = self.b
        x = b.take_ranges(self.operand(None, share.source), share.box)
        if not share.anchor:
            return x
        anchor = self.new[share.anchor]
        element = b.reshape(b.take_ranges(anchor, [range(1)] * anchor.rank), (1, 1))
        return b.reshape(b.slice(b.concat([b.reshape(x, (1, -1)), element], 1), 1, 0, x.size), x.shape)
