"""Spatial shapes in either data layout."""

from collections.abc import Iterable

from armnnc.network.enums import DataLayout
from armnnc.network.shapes import require
from armnnc.network.tensor import Shape, TensorInfo


def is_channels_first(layout: DataLayout) -> bool:
    return layout in (DataLayout.NCHW, DataLayout.NCDHW)


def split_shape(x: TensorInfo, layout: DataLayout, spatial_rank: int = 2) -> tuple[int, Shape, int]:
    """Batch, spatial sizes and channels."""
    require(x.num_dimensions == spatial_rank + 2, f"a tensor of rank {spatial_rank + 2} is needed, not {list(x.shape)}")
    if is_channels_first(layout):
        return x.shape[0], x.shape[2:], x.shape[1]
    return x.shape[0], x.shape[1:-1], x.shape[-1]


def join_shape(layout: DataLayout, batch: int, spatial: Iterable[int], channels: int) -> Shape:
    return (batch, channels, *spatial) if is_channels_first(layout) else (batch, *spatial, channels)


class Windowed:
    """The padding, strides and dilations of a 2-D or 3-D layer, outermost axis first."""

    def _per_axis(self, *names: str) -> Shape:
        return tuple(getattr(self, name) for name in names if hasattr(self, name))

    @property
    def pads(self) -> tuple[tuple[int, int], ...]:
        before = self._per_axis("pad_front", "pad_top", "pad_left")
        return tuple(zip(before, self._per_axis("pad_back", "pad_bottom", "pad_right")))

    @property
    def strides(self) -> Shape:
        strides = self._per_axis("stride_z", "stride_y", "stride_x")
        require(min(strides) > 0, "strides must be positive")
        return strides

    @property
    def dilations(self) -> Shape:
        dilations = self._per_axis("dilation_z", "dilation_y", "dilation_x") or (1,) * len(self.pads)
        require(min(dilations) > 0, "dilations must be positive")
        return dilations

    def room(self, spatial: Shape, kernel: Shape) -> list[int]:
        """How far the window can move along each padded axis."""
        room = [n + sum(pad) - (k - 1) * d - 1 for n, pad, k, d in zip(spatial, self.pads, kernel, self.dilations)]
        require(min(room) >= 0 < min(kernel), f"a window of {list(kernel)} does not fit an input of {list(spatial)}")
        return room

    def positions(self, spatial: Shape, kernel: Shape) -> list[int]:
        return [room // stride + 1 for room, stride in zip(self.room(spatial, kernel), self.strides)]
