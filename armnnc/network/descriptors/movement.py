"""Layers that move elements without changing them."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Annotated, Self

from armnnc.network.descriptor import (
    Descriptor,
    Place,
    Table,
    descriptor,
    f32,
    i32,
    i32s,
    pairs,
    rows,
    table,
    u32,
    u32s,
)
from armnnc.network.enums import DataLayout, PaddingMode
from armnnc.network.shapes import (
    inverse_order,
    normalize_axis,
    output_shape_of_reshape,
    permuted,
    require,
    with_size,
)
from armnnc.network.tensor import Shape, TensorInfo
from armnnc.network.traits import ARRANGES, COPIES


def _require_one_per_axis(x: TensorInfo, **listed: Sequence[object]) -> None:
    for name, entries in listed.items():
        require(len(entries) == x.num_dimensions, f"{name} has {len(entries)} entries for shape {list(x.shape)}")


def _require_inside(x: TensorInfo, begin: Shape, size: Shape) -> None:
    _require_one_per_axis(x, begin=begin, size=size)
    inside = all(0 <= start <= start + count <= limit for start, count, limit in zip(begin, size, x.shape))
    require(inside, f"{list(size)} elements from {list(begin)} lie outside shape {list(x.shape)}")


@descriptor(layer_type=5, tag=14)
class ReshapeDescriptor(Descriptor):
    """The same elements in another shape."""

    traits = COPIES

    target_shape: u32s = ()

    def infer(self, x: TensorInfo) -> TensorInfo:
        target = [-1 if size == 0xFFFFFFFF else size for size in self.target_shape]
        return x.with_shape(output_shape_of_reshape(x.shape, target, allow_zero=True))


@descriptor(layer_type=55, tag=56)
class TransposeDescriptor(Descriptor):
    """Output axis i is input axis dim_mappings[i], as in NumPy."""

    traits = COPIES

    dim_mappings: u32s = ()

    def infer(self, x: TensorInfo) -> TensorInfo:
        order = self.dim_mappings
        require(sorted(order) == list(range(x.num_dimensions)), f"{list(order)} does not permute {list(x.shape)}")
        return x.with_shape(permuted(x.shape, order))


@descriptor(layer_type=10, tag=12)
class PermuteDescriptor(Descriptor):
    """Input axis i becomes output axis dim_mappings[i]: the inverse of Transpose."""

    traits = COPIES

    dim_mappings: u32s = ()

    def infer(self, x: TensorInfo) -> TensorInfo:
        TransposeDescriptor(self.dim_mappings).infer(x)
        return x.with_shape(permuted(x.shape, inverse_order(self.dim_mappings)))


@table
class Origins(Table):
    """Where each view of a Concat or Splitter begins."""

    concat_axis: u32 = 0
    num_views: u32 = 0
    num_dimensions: u32 = 0
    view_origins: rows = ()

    @classmethod
    def along(cls, axis: int, shapes: Sequence[Shape]) -> Self:
        """Views of these shapes, one after the other along `axis`."""
        rank = len(shapes[0])
        axis = normalize_axis(axis, rank)
        starts = accumulate((shape[axis] for shape in shapes[:-1]), initial=0)
        return cls(axis, len(shapes), rank, tuple(with_size((0,) * rank, axis, start) for start in starts))


@descriptor(layer_type=39, tag=41)
class ConcatDescriptor(Origins, Descriptor):
    """Joins its inputs; make one with `ConcatDescriptor.along(axis, shapes)`."""

    traits = ARRANGES

    # Otherwise the accelerated back ends may have the layers before it write straight into its output.
    copy_inputs: Annotated[bool, Place.Nowhere] = False

    def infer(self, first: TensorInfo, *others: TensorInfo) -> TensorInfo:
        shapes = [info.shape for info in (first, *others)]
        require(len(shapes) == self.num_views == len(self.view_origins), f"{self.num_views} inputs are expected")
        # Arm NN goes by the origins, whatever concat_axis says.
        axis = next((axis for axis, start in enumerate(self.view_origins[-1]) if start), self.concat_axis)
        alike = len({(len(shape), with_size(shape, axis, 0)) for shape in shapes}) == 1
        require(alike, f"shapes {', '.join(str(list(shape)) for shape in shapes)} differ off axis {axis}")
        starts = sorted(self.view_origins)
        in_place = [shape for _, shape in sorted(zip(self.view_origins, shapes))]
        require(tuple(starts) == Origins.along(axis, in_place).view_origins, "the views overlap or leave gaps")
        return first.with_shape(with_size(first.shape, axis, sum(shape[axis] for shape in shapes)))


@descriptor(layer_type=32, tag=33)
class SplitterDescriptor(Descriptor):
    """One output for each view of the input."""

    origins: Origins = Origins()
    view_sizes: rows = ()
    has_axis: bool = False
    axis: i32 = 0

    @classmethod
    def copies(cls, shape: Shape, count: int) -> Self:
        """Each view is the whole input."""
        return cls(Origins(0, count, len(shape), ((0,) * len(shape),) * count), (shape,) * count)

    def infer(self, x: TensorInfo) -> tuple[TensorInfo, ...]:
        require(len(self.view_sizes) == len(self.origins.view_origins) > 0, "each view needs an origin and a size")
        for begin, size in zip(self.origins.view_origins, self.view_sizes):
            _require_inside(x, begin, size)
        return tuple(map(x.with_shape, self.view_sizes))


@descriptor(layer_type=44, tag=46)
class StackDescriptor(Descriptor):
    """Joins `num_inputs` tensors of `input_shape` along a new axis."""

    traits = ARRANGES

    axis: u32 = 0
    num_inputs: u32 = 0
    input_shape: u32s = ()

    def infer(self, *inputs: TensorInfo) -> TensorInfo:
        shape = self.input_shape
        require(len(inputs) == self.num_inputs > 0, f"num_inputs is {self.num_inputs}, but {len(inputs)} are given")
        for info in inputs:
            require(info.shape == shape, f"input_shape is {list(shape)}, but an input is {list(info.shape)}")
        require(0 <= self.axis <= len(shape), f"axis {self.axis} is outside an output of rank {len(shape) + 1}")
        return inputs[0].with_shape((*shape[: self.axis], self.num_inputs, *shape[self.axis :]))


@descriptor(layer_type=48, tag=49)
class SliceDescriptor(Descriptor):
    """A box of the input."""

    traits = COPIES

    begin: u32s = ()
    size: u32s = ()

    def infer(self, x: TensorInfo) -> TensorInfo:
        _require_inside(x, self.begin, self.size)
        return x.with_shape(self.size)


@descriptor(layer_type=27, tag=28)
class StridedSliceDescriptor(Descriptor):
    """A Python slice on each axis. Arm NN ignores the ellipsis and new-axis masks."""

    traits = COPIES

    begin: i32s = ()
    end: i32s = ()
    stride: i32s = ()
    begin_mask: i32 = 0
    end_mask: i32 = 0
    shrink_axis_mask: i32 = 0
    ellipsis_mask: i32 = 0
    new_axis_mask: i32 = 0
    data_layout: DataLayout = DataLayout.NCHW

    def ranges(self, shape: Shape) -> list[range]:
        """The indices taken from each axis."""
        taken = []
        for axis, (size, begin, end, stride) in enumerate(zip(shape, self.begin, self.end, self.stride)):
            start = None if self.begin_mask >> axis & 1 else begin
            if self.shrink_axis_mask >> axis & 1:
                taken.append(range(size)[start::stride][:1])
            else:
                taken.append(range(size)[start : None if self.end_mask >> axis & 1 else end : stride])
        return taken

    def infer(self, x: TensorInfo) -> TensorInfo:
        _require_one_per_axis(x, begin=self.begin, end=self.end, stride=self.stride)
        require(all(self.stride), "a stride is 0")
        kept = [len(taken) for axis, taken in enumerate(self.ranges(x.shape)) if not self.shrink_axis_mask >> axis & 1]
        return x.with_shape(kept or (1,))


@descriptor(layer_type=20, tag=22)
class PadDescriptor(Descriptor):
    """Adds (before, after) elements on each axis. On a quantised tensor `pad_value` is the stored integer."""

    traits = ARRANGES

    pad_list: pairs = ()
    pad_value: f32 = 0.0
    padding_mode: PaddingMode = PaddingMode.Constant

    def infer(self, x: TensorInfo) -> TensorInfo:
        _require_one_per_axis(x, pad_list=self.pad_list)
        if self.padding_mode is not PaddingMode.Constant:
            edge = self.padding_mode is PaddingMode.Reflect
            fits = all(max(pair) <= size - edge for pair, size in zip(self.pad_list, x.shape))
            require(fits, f"the mirrored padding is wider than shape {list(x.shape)}")
        return x.with_shape(size + sum(pair) for pair, size in zip(self.pad_list, x.shape))


@descriptor(layer_type=71, tag=72, since="23.08")
class TileDescriptor(Descriptor):
    """Repeats the input along each axis."""

    traits = COPIES

    multiples: u32s = ()

    def infer(self, x: TensorInfo) -> TensorInfo:
        _require_one_per_axis(x, multiples=self.multiples)
        return x.with_shape(map(prod, zip(x.shape, self.multiples)))


@descriptor(layer_type=70, tag=71, since="23.08")
class ReverseV2Descriptor(Descriptor):
    """Reverses the first input along the axes that the second lists."""

    traits = COPIES

    def infer(self, x: TensorInfo, axes: TensorInfo) -> TensorInfo:
        return x


@descriptor(layer_type=64, tag=65, since="23.08")
class ChannelShuffleDescriptor(Descriptor):
    """Interleaves `num_groups` groups along an axis."""

    traits = COPIES

    axis: u32 = 0
    num_groups: u32 = 0

    def infer(self, x: TensorInfo) -> TensorInfo:
        size = x.shape[normalize_axis(self.axis, x.num_dimensions)]
        require(self.num_groups and size % self.num_groups == 0, f"{size} is not {self.num_groups} equal groups")
        return x
