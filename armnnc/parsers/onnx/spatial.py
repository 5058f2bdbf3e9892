"""Convolutions and pooling. Each is built channels-last between two transposes, which a pass cancels."""

from collections.abc import Sequence
from math import prod

import numpy as np

from armnnc.builder import Builder, convolution, functions, gathering, pooling, reductions, scattering
from armnnc.builder.choices import possible_values
from armnnc.builder.emitter import I32, I64
from armnnc.builder.lengths import fixed
from armnnc.builder.movement import Pads
from armnnc.builder.padded import sizes_of
from armnnc.builder.windows import SameLowerWindow, SameWindow, Window, same_pads
from armnnc.errors import UnsupportedModelError
from armnnc.limits import check_unrolled_steps
from armnnc.network import PoolingAlgorithm, ReduceOperation, Value
from armnnc.network.shapes import require
from armnnc.network.tensor import Array
from armnnc.parsers.onnx.context import Context, note_runtime_behaviour, onnx_op
from armnnc.parsers.registry import Ints
from armnnc.parsers.traits import OpTrait, at_least

_AUTO_PADS = ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")


def window_of(x: Value, kernel: Sequence[int], auto_pad: str, pads: Ints, strides: Ints, dilations: Ints) -> Window:
    count = x.rank - 2
    require(auto_pad in _AUTO_PADS, f"auto_pad {auto_pad!r} is unknown")
    require(len(pads) in (0, 2 * count), f"{len(pads)} pads do not fit {count} spatial axes")
    strides, dilations = strides or (1,) * count, dilations or (1,) * count
    require(len(kernel) == len(strides) == len(dilations) == count > 0, f"the window does not fit {x.info}")
    require(min(*kernel, *strides, *dilations) > 0, "the kernel's sizes, strides and dilations must be positive")
    if auto_pad.startswith("SAME"):
        upper = same_pads(x.shape[2:], kernel, strides, dilations)
        if auto_pad == "SAME_UPPER":
            return SameWindow(strides, upper, dilations)
        return SameLowerWindow(strides, [(last, first) for first, last in upper], dilations)
    pads = pads if pads and auto_pad != "VALID" else (0,) * 2 * count
    return Window(strides, list(zip(pads, pads[count:])), dilations)


def window_positions(kernel: Sequence[int], targets: Sequence[int], window: Window) -> Array:
    """The input's coordinates, as [axis, position in the kernel, window]."""
    inside, starts = (np.indices(shape).reshape(len(shape), -1).T for shape in (kernel, targets))
    befores = [before for before, _ in window.pads]
    places: Array = (inside * window.dilations)[:, None] + (starts * window.strides - befores)
    return np.moveaxis(places, -1, 0)


def _same_totals(x: Value, kernel: Sequence[int], strides: Sequence[int]) -> list[int]:
    """SAME's padding on each axis, without dilation. It is negative where the last window ends inside the input."""
    for size, k, stride in zip(sizes_of(x)[2:], kernel, strides):
        if stride > k + 1:
            fixed(size, "pads by what its stride leaves over of an axis")
    return [(-(-size // stride) - 1) * stride + k - size for size, k, stride in zip(x.shape[2:], kernel, strides)]


@onnx_op("Conv", traits=OpTrait.OPEN_LENGTHS, ranks=(at_least(3), at_least(3)))
def conv(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    require(kernel_shape in ((), weights.shape[2:]), f"kernel_shape {list(kernel_shape)} is not the weights'")
    window = window_of(x, weights.shape[2:], auto_pad, pads, strides, dilations)
    if auto_pad.startswith("SAME"):
        totals = _same_totals(x, weights.shape[2:], window.strides)
        # Measured on ONNX Runtime, for strides that exceed the kernel by three or more.
        skipped = [max(-total - (1 if auto_pad == "SAME_UPPER" else 2), 0) // 2 for total in totals]
        if any(skipped) and max(window.dilations) == 1:
            note_runtime_behaviour(b, "starts further in where the strides skip the end of the input")
            window = window._replace(pads=[(first - count, last) for (first, last), count in zip(window.pads, skipped)])
    return b.channels_first(convolution.convolve(b, b.channels_last(x), b.channels_last(weights), bias, window, group))


@onnx_op("ConvTranspose", traits=OpTrait.OPEN_LENGTHS, ranks=(at_least(3), at_least(3)))
def conv_transpose(
    b: Builder,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    channels, filters, *kernel = weights.shape
    require(group > 0, "group must be positive")
    require(len(output_padding) in (0, len(kernel)), "output_padding does not fit the spatial axes")
    require(len(output_shape) in (0, len(kernel), x.rank), "output_shape does not fit the spatial axes")
    window, edges = window_of(x, kernel, auto_pad, pads, strides, dilations), []
    for axis, (size, k, stride, (before, after), dilation) in enumerate(zip(x.shape[2:], kernel, *window)):
        added = output_padding[axis] if output_padding else 0
        if output_shape:
            fixed(sizes_of(x)[axis + 2], "states the size of an axis")
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[axis - len(kernel)] if output_shape else size * stride
            total = (size - 1) * stride + added + (k - 1) * dilation + 1 - wanted
            if total < 0 and not output_shape:
                note_runtime_behaviour(b, "adds nothing to the output where the kernel is shorter than the stride")
                total = 0
            before = max(total, 0) // 2 if auto_pad == "SAME_UPPER" else (max(total, 0) + 1) // 2
            after = total - before
        edges.append((before, after - added))
    by_group = b.move_axis(b.reshape(weights, (group, channels // group, filters, *kernel)), 1, -1)
    weights = b.reshape(by_group, (group * filters, *kernel, channels // group))
    return b.channels_first(
        convolution.convolve_transposed(b, b.channels_last(x), weights, bias, window._replace(pads=edges), group)
    )


def _same_pool_pads(x: Value, kernel: Ints, strides: Sequence[int], *, upper: bool) -> Pads:
    """As ONNX Runtime pads a pool: for the window without its dilation, and cropping where the stride is longer."""
    totals = _same_totals(x, kernel, strides)
    befores = [int((total if upper else total + 1) / 2) for total in totals]
    return [(before, max(total - before, 0)) for before, total in zip(befores, totals)]


@onnx_op("MaxPool", traits=OpTrait.STORED | OpTrait.OPEN_LENGTHS)
@onnx_op("AveragePool", "LpPool", traits=OpTrait.OPEN_LENGTHS)
def pool(
    b: Builder,
    x: Value,
    *,
    node: Context,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = (),
    p: float = 2,
    pads: Ints = (),
    storage_order: int = 0,
    strides: Ints = (),
) -> Value | tuple[Value, Value]:
    window = window_of(x, kernel_shape, auto_pad, pads, strides, dilations)
    # For a dilated average, ONNX's own cases demand the specification's padding.
    if auto_pad.startswith("SAME") and (node.operator != "AveragePool" or max(window.dilations) == 1):
        same = _same_pool_pads(x, kernel_shape, window.strides, upper=auto_pad == "SAME_UPPER")
        if same != window.pads:
            note_runtime_behaviour(b, "pads as if the window were not dilated, and crops what the strides skip")
            window = window._replace(pads=same)
    if (ceil_mode and node.operator == "LpPool") or (auto_pad.startswith("SAME") and max(window.dilations) > 1):
        for size in sizes_of(x)[2:]:
            fixed(size, "needs the end of an axis")
    if auto_pad == "VALID" and ceil_mode:
        note_runtime_behaviour(b, "applies ceil_mode with VALID padding too")
    image, round_up = b.channels_last(x), bool(ceil_mode)
    if node.operator == "LpPool":
        # A sum over the window, so the last window's overhang counts as zeros too.
        alike = pooling.pool(b, image, PoolingAlgorithm.Max, kernel_shape, window, round_up=round_up)
        window = _reaching(window, x, kernel_shape, alike)
        mean = pooling.pool(b, _raised(b, image, p), PoolingAlgorithm.Average, kernel_shape, window, count_pads=True)
        return b.channels_first(functions.power(b, b.linear(mean, prod(kernel_shape)), b.constant(1 / p)))
    algorithm = PoolingAlgorithm.Max if node.operator == "MaxPool" else PoolingAlgorithm.Average
    pooled = pooling.pool(
        b, image, algorithm, kernel_shape, window, count_pads=bool(count_include_pad), round_up=round_up
    )
    if not node.wants(1):
        return b.channels_first(pooled)
    positions = _positions_of_maxima(b, image, kernel_shape, _reaching(window, x, kernel_shape, pooled), storage_order)
    return b.channels_first(pooled), b.cast(b.channels_first(positions), I64)


def _reaching(window: Window, x: Value, kernel: Ints, pooled: Value) -> Window:
    """With the end pads that give as many windows as `pooled` has, without rounding up."""
    pads = [
        (before, max(after, (steps - 1) * stride + (k - 1) * dilation + 1 - size - before))
        for size, steps, k, stride, (before, after), dilation in zip(x.shape[2:], pooled.shape[1:], kernel, *window)
    ]
    return window._replace(pads=pads)


def _positions_of_maxima(b: Builder, image: Value, kernel: Ints, window: Window, column_major: int) -> Value:
    """As ONNX counts them: in the whole channels-first tensor."""
    batch, *sizes, channels = image.shape
    best = pooling.best_in_windows(b, image, kernel, window, range(prod(kernel)))
    targets = best.shape[1:-1]
    b.charge(8 * len(sizes) * prod(kernel) * prod(targets))
    places = window_positions(kernel, targets, window)
    # Any window's positions are the first window's, shifted.
    steps = np.array([prod(sizes[:axis] if column_major else sizes[axis + 1 :]) for axis in range(len(sizes))])
    flat = np.tensordot(steps, places, 1)
    within = gathering.gather(b, b.constant(flat[:, 0] - flat[0, 0], I32), best, 0)
    planes = np.arange(batch * channels).reshape(batch, *[1] * len(sizes), channels) * prod(sizes)
    return b.add(b.add(within, flat[0].reshape(*targets, 1)), planes)


@onnx_op(
    "MaxUnpool", limits="with another output_shape, only the indices of a MaxPool", ranks=(at_least(3), at_least(3))
)
def max_unpool(
    b: Builder,
    x: Value,
    indices: Value,
    output_shape: Ints = (),
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    """The indices count in the whole result."""
    require(indices.shape == x.shape, f"indices of shape {list(indices.shape)} do not fit {list(x.shape)}")
    window = window_of(x, kernel_shape, "NOTSET", pads, strides, ())
    sizes = [(size - 1) * stride + k - sum(pad) for size, k, stride, pad, _ in zip(x.shape[2:], kernel_shape, *window)]
    shape = output_shape or (*x.shape[:2], *sizes)
    require(len(shape) == x.rank and min(shape) > 0, f"it cannot give shape {list(shape)}")
    if shape != (*x.shape[:2], *sizes):
        if possible_values(b, indices) is None:
            raise UnsupportedModelError(
                "ONNX Runtime counts its indices in output_shape, and the specification in the shape without it; "
                "only indices from a MaxPool show which is meant"
            )
        note_runtime_behaviour(b, "counts the indices in output_shape")
    zeros = b.full((prod(shape), 1), 0, x.data_type)
    return b.reshape(scattering.scatter_rows(b, zeros, b.cast(indices, I32), x, None), shape)


@onnx_op("Col2Im")
def fold_patches(
    b: Builder, x: Value, sizes: Ints, kernel: Ints, *, dilations: Ints = (), pads: Ints = (), strides: Ints = ()
) -> Value:
    """Each position in the kernel is spread out, moved into its place, and added."""
    check_unrolled_steps(prod(kernel))
    count = len(sizes)
    strides, dilations, pads = strides or (1,) * count, dilations or (1,) * count, pads or (0,) * 2 * count
    require(
        len(kernel) == len(strides) == len(dilations) == count == len(pads) / 2, "the window does not fit the image"
    )
    require(count and min(*sizes, *kernel, *strides, *dilations) > 0, "sizes, strides and dilations must be positive")
    targets = [
        (size + before + after - (k - 1) * dilation - 1) // stride + 1
        for size, before, after, k, dilation, stride in zip(sizes, pads, pads[count:], kernel, dilations, strides)
    ]
    patches, terms = b.reshape(x, (-1, prod(kernel), *targets)), []
    for number, position in enumerate(np.ndindex(kernel)):
        term = b.pick(patches, 1, number)
        for axis, (at, size, stride, dilation, before) in enumerate(zip(position, sizes, strides, dilations, pads), 1):
            term, start = b.spread(term, axis, stride), at * dilation - before
            term = b.pad_axis(term, axis, start, size - start - term.shape[axis])
        terms.append(term)
    return b.reshape(b.total(terms), (x.shape[0], -1, *sizes))


def _raised(b: Builder, x: Value, p: float) -> Value:
    require(p > 0, "p must be positive")
    return functions.power(b, b.abs(x), b.constant(float(p)))


@onnx_op("GlobalAveragePool", traits=OpTrait.OPEN_LENGTHS)
def global_average_pool(b: Builder, x: Value) -> Value:
    return reductions.mean(b, x, range(2, x.rank))


@onnx_op("GlobalMaxPool", traits=OpTrait.OPEN_LENGTHS)
def global_max_pool(b: Builder, x: Value) -> Value:
    return reductions.reduce(b, x, ReduceOperation.Max, range(2, x.rank))


@onnx_op("GlobalLpPool", traits=OpTrait.OPEN_LENGTHS)
def global_lp_pool(b: Builder, x: Value, *, p: float = 2) -> Value:
    return functions.power(b, reductions.sum_over(b, _raised(b, x, p), range(2, x.rank)), b.constant(1 / p))
