"""Operators in which neighbouring positions of a padded tensor meet: convolutions, products, resampling."""

from math import inf

import numpy as np

from armnnc.builder.emitter import I64
from armnnc.network import Value
from armnnc.network.shapes import normalize_axis
from armnnc.parsers.onnx.spatial import window_of
from armnnc.parsers.padded import mixing, operations
from armnnc.parsers.padded.lengths import Length, Size, computed, divided, floored, highest
from armnnc.parsers.padded.operations import refuse, replaced
from armnnc.parsers.padded.rules import RULES, Call, Inputs
from armnnc.parsers.padded.values import filled, open_axes, plain, sizes_of, with_sizes
from armnnc.parsers.registry import known
from armnnc.parsers.traits import OpTrait

# The ways of placing a resized pixel that do not depend on where the axis ends.
_SAME_AT_ANY_LENGTH = ("asymmetric", "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn")

rule = RULES["onnx"]


def _first(results: Inputs) -> Value:
    assert results[0]
    return results[0]


def _is_only_open_in(call: Call, *axes: int) -> bool:
    """Whether no other axis of the first input is open, and no other input is."""
    return open_axes(call[0]).keys() <= set(axes) and not any(map(open_axes, call.given[1:]))


@rule.by_properties
def _on_each_item(call: Call) -> Inputs | None:
    if OpTrait.PER_ITEM not in call.node.traits or not _is_only_open_in(call, 0):
        return None
    result = _first(call.ordinary())
    return call.sized(replaced(result.shape, 0, sizes_of(call[0])[0]), [result])


@rule("MatMul")
def _matmul(call: Call) -> Inputs:
    return mixing.multiplied(call)


@rule("Gemm")
def _gemm(call: Call) -> Inputs:
    return mixing.multiplied(call, call.attributes.get("transA", 0), call.attributes.get("transB", 0))


def _spatial_sizes(call: Call, kernel: tuple[int, ...], result: Value) -> list[Size]:
    x, options = call[0], call.attributes
    listed = (options.get(name, ()) for name in ("pads", "strides", "dilations"))
    window = window_of(x, kernel, options.get("auto_pad", "NOTSET"), *listed)
    is_plain = not (options.get("auto_pad", "").startswith("SAME") or options.get("ceil_mode"))
    return mixing.window_counts(call.b, sizes_of(x)[2:], result.shape[2:], kernel, window, is_plain=is_plain)


@rule("Conv", "ConvTranspose")
def _convolution(call: Call) -> Value | None:
    b, x, spatial = call.b, call[0], range(2, call[0].rank)
    if not _is_only_open_in(call, 0, *spatial) or (call.attributes.get("output_shape") and max(open_axes(x)) > 0):
        return None
    kernel = call[1].shape[2:]
    is_pointwise = (
        set(kernel) == {1} and not any(call.attributes.get("pads", ())) and "output_padding" not in call.attributes
    )
    result = _first(call.ordinary({0: mixing.zeroed(b, x, spatial, is_pointwise=is_pointwise)}))
    if call.operator == "Conv":
        sizes = _spatial_sizes(call, kernel, result)
    else:
        strides = call.attributes.get("strides") or [1] * len(kernel)
        sizes = mixing.stretched_sizes(sizes_of(x)[2:], result.shape[2:], strides)
    return with_sizes(b, result, [sizes_of(x)[0], result.shape[1], *sizes], is_finite=0 not in open_axes(x))


@rule("MaxPool", "AveragePool", "LpPool")
def _pool(call: Call) -> Inputs | None:
    b, x, spatial = call.b, call[0], range(2, call[0].rank)
    result = _first(call.ordinary({0: mixing.neutralised(b, x, -inf if call.operator == "MaxPool" else 0, spatial)}))
    sizes = [*sizes_of(x)[:2], *_spatial_sizes(call, call.attributes["kernel_shape"], result)]
    if call.operator == "AveragePool" and not open_axes(x).keys().isdisjoint(spatial):
        if not call.attributes.get("count_include_pad"):
            result = b.div(result, _first(call.ordinary({0: mixing.real_places(b, x, spatial)})))
        elif call.attributes.get("ceil_mode"):
            refuse("needs the end of an axis")
    return call.sized(sizes, [result])


def _resized(size: Length, scale: float) -> Size:
    """By a whole factor, up or down."""
    whole = round(max(scale, 1 / scale))
    if scale == whole:
        return size * whole
    is_inverse = np.float32(scale) == np.float32(1 / whole) and scale * whole >= 1
    return (divided(size, whole) if is_inverse else None) or refuse("resizes, by other than a whole factor, an axis")


@rule("Resize", "Upsample")
def _resize(call: Call) -> Inputs | None:
    b, x, options, sizes = call.b, call[0], call.attributes, list(sizes_of(call[0]))
    axes = [normalize_axis(axis, x.rank) for axis in options.get("axes") or range(x.rank)]
    targets = call.sizes(3, "sizes") if call[3] and call[3].size else None
    if targets and options.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return None
    scales = options.get("scales") or (() if targets else known(call[2] or call[1], "scales").tolist())
    wanted: dict[int, Size] = dict(zip(axes, targets or ()))
    for axis, size in open_axes(x).items():
        if targets and axis in axes:
            if _resized(size, float(np.float32(highest(wanted[axis]) / highest(size)))) != wanted[axis]:
                refuse("resizes, by other than a whole factor, an axis")
        else:
            wanted[axis] = _resized(size, dict(zip(axes, scales)).get(axis, 1))
    changed = [axis for axis in wanted if wanted[axis] != sizes[axis] and isinstance(wanted[axis], Length)]
    if any(axis not in open_axes(x) for axis in changed):
        refuse("resizes to an axis")
    transformation = options.get("coordinate_transformation_mode", "half_pixel")
    if changed and (
        transformation not in _SAME_AT_ANY_LENGTH or options.get("antialias") or options.get("exclude_outside")
    ):
        refuse("needs the end of an axis")
    inputs = {0: operations.with_last_repeated(b, x, changed)}
    inputs |= {3: b.constant(list(map(highest, targets)), I64)} if targets else {}
    result = _first(call.ordinary(inputs))
    return call.sized([wanted.get(axis, size) for axis, size in enumerate(result.shape)], [result])


@rule("STFT")
def _stft(call: Call) -> Inputs | None:
    if not _is_only_open_in(call, 0, 1):
        return None
    (batch, samples, *_), result = sizes_of(call[0]), _first(call.ordinary())
    frame = call[2].size if call[2] else int(call.number(3, "length"))
    frames = floored(call.b, samples - frame, int(call.number(1, "step"))) + 1
    return call.sized([batch, frames, *result.shape[2:]], [result])


@rule("LSTM", "GRU", "RNN")
def _recurrent(call: Call) -> Inputs | None:
    """The steps of the padding are those beyond each sequence's length."""
    b, x, layout = call.b, call[0], call.attributes.get("layout", 0)
    if not _is_only_open_in(call, layout):
        return None
    steps, inputs = sizes_of(x)[layout], [value and plain(b, value) for value in call.inputs]
    inputs += [None] * (5 - len(inputs))
    inputs[0] = filled(b, x, 0)
    inputs[4] = inputs[4] or b.broadcast_to(computed(b, steps), [x.shape[1 - layout]])
    sequence, *states = call.lower(inputs)
    assert sequence
    return [with_sizes(b, sequence, replaced(sequence.shape, layout, steps), is_finite=True), *states]


@rule("GridSample")
def _grid_sample(call: Call) -> Inputs | None:
    image, (batch, *points, _) = call[0], sizes_of(call[1])
    if open_axes(image).keys() - {0} or sizes_of(image)[0] != batch:
        return None
    return call.sized([batch, image.shape[1], *points], call.ordinary({1: filled(call.b, call[1], 0)}))


@rule("RoiAlign")
def _roi_align(call: Call) -> Inputs | None:
    if open_axes(call[0]) or sizes_of(call[1]) != (*sizes_of(call[2]), 4):
        return None
    result = _first(call.ordinary({position: filled(call.b, call[position], 0) for position in (1, 2)}))
    return call.sized(replaced(result.shape, 0, sizes_of(call[1])[0]), [result])
