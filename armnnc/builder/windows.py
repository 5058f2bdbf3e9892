"""How the window of a convolution or a pool moves over a channels-last tensor, also up to the end of an open length."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from armnnc.builder import Builder
from armnnc.builder.lengths import Length, Size, assume_at_least, ceiled, fixed, floored, highest, larger, smaller
from armnnc.builder.movement import Pads
from armnnc.builder.padded import Padding, filled, finiteness_of, open_axes, sizes_of, with_sizes
from armnnc.network import Value
from armnnc.network.shapes import require


class Window(NamedTuple):
    """How a kernel moves over the spatial axes, outermost first."""

    strides: Sequence[int]
    pads: Pads
    dilations: Sequence[int]

    def checked(self, spatial_rank: int) -> "Window":
        require(all(len(part) == spatial_rank for part in self), f"the window must cover {spatial_rank} spatial axes")
        require(min((*self.strides, *self.dilations), default=0) > 0, "strides and dilations must be positive")
        return self

    def as_2d(self) -> "Window":
        return Window((1, *self.strides), ((0, 0), *self.pads), (1, *self.dilations))

    def fields(self, *, dilated: bool = True) -> dict[str, Any]:
        """The descriptor's fields for it."""
        fields: dict[str, Any] = {}
        sides = (("x", "left", "right"), ("y", "top", "bottom"), ("z", "front", "back"))
        for (axis, first, last), stride, (before, after), dilation in zip(sides, *map(reversed, self)):
            fields |= {f"stride_{axis}": stride, f"pad_{first}": before, f"pad_{last}": after}
            fields |= {f"dilation_{axis}": dilation} if dilated else {}
        return fields


class SameWindow(Window):
    """Its pads are those of `same_pads`, so they differ from one length to another."""


class SameLowerWindow(SameWindow):
    """With the odd element at the start."""


def same_pads(sizes: Sequence[int], kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Pads:
    """The padding that gives ceil(size / stride) outputs, with the odd element at the end."""
    require(min(strides, default=1) > 0, "strides must be positive")
    totals = [
        max(0, (-(-n // s) - 1) * s + (k - 1) * d + 1 - n) for n, k, s, d in zip(sizes, kernel, strides, dilations)
    ]
    return [(total // 2, total - total // 2) for total in totals]


def slid(
    b: Builder,
    x: Value,
    kernel: Sequence[int],
    window: Window,
    compute: Callable[[Value, Window], Value],
    *,
    fill: float = 0.0,
    round_up: bool = False,
) -> Value:
    """What `compute` makes of a tensor with open lengths, if `fill` adds nothing to a window."""
    batch, *sizes, channels = sizes_of(x)
    fixed(channels, "takes its channels from an axis")
    counts: list[Size] = []
    pads = []
    overhung = []
    for axis, (size, k, stride, (before, after), dilation) in enumerate(zip(sizes, kernel, *window), 1):
        span = (k - 1) * dilation + 1
        if isinstance(window, SameWindow) and isinstance(size, Length):
            count = ceiled(b, size, stride)
            total = larger(b, (count - 1) * stride + span - size, 0)
            start = (ceiled if isinstance(window, SameLowerWindow) else floored)(b, total, 2)
            if isinstance(start, Length):
                x = b.pad_axis(x, axis, start, 0, fill)
                before = 0
            after = max((highest(count) - 1) * stride + span - before - x.shape[axis], 0)
            overhung += [axis] * (total != start)
        else:
            spare = size + before + after - span
            assume_at_least(b, spare, 0)
            steps = floored(b, spare, stride)
            if round_up:
                steps = smaller(b, ceiled(b, spare, stride), floored(b, size + before - 1, stride))
            count = larger(b, steps + 1, 0)
            overhung += [axis] * (after > 0 or round_up)
        counts.append(count)
        pads.append((before, after))
    # A fast algorithm mixes a window with its neighbours, so even padding that no window reads must be finite.
    cleared = overhung if finiteness_of(x) else range(1, x.rank - 1)
    result = compute(filled(b, x, fill, cleared), Window(window.strides, pads, window.dilations))
    padding = finiteness_of(x) if 0 in open_axes(x) else Padding.FINITE
    return with_sizes(b, result, [batch, *counts, result.shape[-1]], padding if not fill else Padding.ANY)
