"""Recipes for pooling. Tensors are channels-last."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from armnnc import network as nn
from armnnc.builder import Builder, reductions
from armnnc.builder.convolution import window_slices
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import refuse
from armnnc.builder.padded import open_axes, sizes_of
from armnnc.builder.windows import SameWindow, Window, slid
from armnnc.limits import check_unrolled_steps
from armnnc.network import DataLayout, PaddingMethod, PoolingAlgorithm, Value
from armnnc.network.shapes import require, with_size
from armnnc.reference.numbers import FLOAT_MAX


def pool(
    b: Builder,
    x: Value,
    algorithm: PoolingAlgorithm,
    kernel: Sequence[int],
    window: Window,
    *,
    count_pads: bool = False,
    round_up: bool = False,
) -> Value:
    """L2 is the root of the mean square. Rounding up adds a last window, whose overhang is not counted."""
    window = window.checked(x.rank - 2)
    require(len(kernel) == x.rank - 2 and min(kernel) > 0, f"a window of {list(kernel)} does not fit {x.info}")
    if open_axes(x):
        return _up_to_the_end(b, x, algorithm, kernel, window, count_pads, round_up)
    if x.rank == 3:
        options = {"count_pads": count_pads, "round_up": round_up}
        return b.pick(pool(b, b.expand_dims(x, 1), algorithm, (1, *kernel), window.as_2d(), **options), 1, 0)
    overhangs = []
    for size, k, stride, (before, after), dilation in zip(x.shape[1:], kernel, *window):
        room = size + before + after - (k - 1) * dilation - 1
        steps = -(-room // stride) if round_up else room // stride
        if round_up and steps * stride >= size + before:
            steps -= 1  # the last window would start in the padding
        require(steps >= 0, f"a window of {list(kernel)} does not fit {x.info}")
        overhangs.append(steps * stride - room)
    pads = [(before, max(after + extra, 0)) for (before, after), extra in zip(window.pads, overhangs)]
    plain = x.rank <= 5 and max(window.dilations) == 1 and all(0 <= min(p) <= max(p) < k for p, k in zip(pads, kernel))
    counts = count_pads and algorithm is not PoolingAlgorithm.Max and any(map(any, window.pads))
    if not plain or (counts and max(overhangs) > 0):
        return _pool_by_slices(b, x, algorithm, kernel, window, overhangs, count_pads)
    fields = window._replace(pads=pads).fields(dilated=False)
    fields |= dict(zip(("pool_width", "pool_height", "pool_depth"), reversed(kernel)))
    kind, layout = (
        (nn.Pooling2dDescriptor, DataLayout.NHWC) if x.rank == 4 else (nn.Pooling3dDescriptor, DataLayout.NDHWC)
    )
    method = PaddingMethod.IgnoreValue if counts else PaddingMethod.Exclude
    return b.emit(kind(algorithm, **fields, padding_method=method, data_layout=layout), x)


def _up_to_the_end(
    b: Builder,
    x: Value,
    algorithm: PoolingAlgorithm,
    kernel: Sequence[int],
    window: Window,
    count_pads: bool,
    round_up: bool,
) -> Value:
    def pooled(y: Value, fill: float) -> Value:
        compute = partial(pool, b, algorithm=algorithm, kernel=kernel, count_pads=count_pads, round_up=round_up)
        return slid(b, y, kernel, window, lambda data, each: compute(data, window=each), fill=fill, round_up=round_up)

    if algorithm is PoolingAlgorithm.Max:
        return pooled(x, -np.inf)
    may_overhang = round_up or isinstance(window, SameWindow) or any(after for _, after in window.pads)
    if open_axes(x).keys() == {0} or not may_overhang or (count_pads and not round_up):
        return pooled(x, 0)
    if count_pads:
        refuse("needs the end of an axis")
    # The padding has counted as zeros. A pool of ones tells by how much.
    share = pooled(b.full((1, *sizes_of(x)[1:-1], 1), 1), 0)
    return b.div(pooled(x, 0), share)


def best_in_windows(b: Builder, x: Value, kernel: Sequence[int], window: Window, order: Sequence[int]) -> Value:
    """Which entry of `order`, a list of the flat positions in the kernel, is the first to hold a window's maximum."""
    seen = window_slices(b, b.maximum(b.cast(x, F32), -FLOAT_MAX), kernel, window, -np.inf)
    if len(seen) == 1:
        return b.full(seen[0].shape, 0, I32)
    return reductions.arg_extreme(b, b.stack([seen[position] for position in order], 0), 0, largest=True)


def _pool_by_slices(
    b: Builder,
    x: Value,
    algorithm: PoolingAlgorithm,
    kernel: Sequence[int],
    window: Window,
    overhangs: Sequence[int],
    count_pads: bool,
) -> Value:
    """One axis at a time, one slice for each position in the window."""
    check_unrolled_steps(sum(kernel))
    largest, data_type = algorithm is PoolingAlgorithm.Max, x.data_type
    quantization = x.quantization
    x = b.cast(b.dequantize(x), nn.DataType.Float32)
    x = b.square(x) if algorithm is PoolingAlgorithm.L2 else x
    for axis, (k, extra, stride, (before, after), dilation) in enumerate(zip(kernel, overhangs, *window), 1):
        size = x.shape[axis]
        span = size + before + after + extra - (k - 1) * dilation
        padded = b.pad_axis(x, axis, before, after + extra, -np.inf if largest else 0)
        slices = [b.slice(padded, axis, at * dilation, at * dilation + span, stride) for at in range(k)]
        x = reduce(b.maximum if largest else b.add, slices)
        if not largest:
            b.charge(8 * k * x.shape[axis])
            read = np.arange(0, span, stride)[:, None] + np.arange(k) * dilation - before
            # With dilations, ONNX's expected values count the overhang too.
            limit = np.inf if max(window.dilations) > 1 else size + after
            counted = (read < limit) if count_pads else (read >= 0) & (read < size)
            x = b.div(x, np.maximum(counted.sum(1), 1).reshape(with_size((1,) * x.rank, axis, -1)))
    x = b.sqrt(x) if algorithm is PoolingAlgorithm.L2 else x
    return b.quantize(x, data_type, quantization) if quantization else b.cast(x, data_type)
