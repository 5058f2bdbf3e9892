"""TfLite: convolutions, pooling and resizing."""

import math

from armnnc.verification.source.tflite_job import WIDEST_TUNED_DEPTHWISE
from tools.campaign.tflite_drawing import form

SAME, VALID = 0, 1


def window(d):
    if d.few_sizes or d.chance(0.6):
        kernel, strides = [d.choose(1, 3, *(() if d.few_sizes else (3, 2, 5)))] * 2, [d.choose(1, 1, 2)] * 2
    else:
        kernel, strides = [d.between(1, 4) for _ in "hw"], [d.between(1, 3) for _ in "hw"]
    return kernel, {"padding": d.choose(SAME, VALID), "stride_h": strides[0], "stride_w": strides[1]}


def require_room(d, x, kernel, options, dilation=1):
    d.require(options["padding"] == SAME or all(size > (k - 1) * dilation for size, k in zip(x.shape[1:3], kernel)))


def convolve(d, x):
    (kernel, options), channels, dilation = window(d), x.shape[3], d.choose(1, 1, 1, 1, 2)
    require_room(d, x, kernel, options, dilation)
    options |= {"dilation_h_factor": dilation, "dilation_w_factor": dilation, **d.activation()}
    source = {"at_run_time": d.chance(0.15)}
    if d.chance(0.55):
        shape = [d.size(), *kernel, channels]
        return d.op("CONV_2D", x, *d.parameters(x, shape, 0, math.prod(shape[1:]), **source), **options)
    multiplier = d.choose(1, 1, 2)
    d.require(d.quantized or channels * multiplier <= WIDEST_TUNED_DEPTHWISE)
    parameters = d.parameters(x, [1, *kernel, channels * multiplier], 3, math.prod(kernel), **source)
    return d.op("DEPTHWISE_CONV_2D", x, *parameters, depth_multiplier=multiplier, **options)


def pool(d, x):
    kernel, options = window(d)
    require_room(d, x, kernel, options)
    name = d.choose("MAX_POOL_2D", "AVERAGE_POOL_2D", *["L2_POOL_2D"] * (not d.quantized))
    d.op(name, x, out=x.kind, filter_height=kernel[0], filter_width=kernel[1], **options, **d.activation())


@form(6)
def convolution(d):
    convolve(d, d.pick(ranks=[4]))


@form()
def convolution_then_activation(d):
    """Arm NN fuses an activation that keeps its input's scale."""
    x = convolve(d, d.pick(ranks=[4]))
    name, options = d.choose(("LEAKY_RELU", {"alpha": 0.2}), ("HARD_SWISH", {}), ("RELU_N1_TO_1", {}))
    d.op(name, x, out=x.kind, **options)


@form(3)
def pooling(d):
    pool(d, d.pick(ranks=[4]))


@form(2)
def pad_then_window(d):
    """Arm NN folds such a Pad into the layer after it."""
    x = d.pick(ranks=[4])
    for _ in range(d.choose(1, 1, 1, 2)):
        pads = [[0, 0], *([1, 1] if d.few_sizes else [d.between(0, 2), d.between(0, 2)] for _ in "hw"), [0, 0]]
        mirrors = min(x.shape[1:3]) > 2 and d.chance(0.25)
        x = d.move("MIRROR_PAD" if mirrors else "PAD", x, pads)
    d.choose(convolve, pool)(d, x)


@form()
def transposed_convolution(d):
    x = d.pick(ranks=[4])
    (kernel, options), channels = window(d), d.size()
    sizes = [
        size * stride if options["padding"] == SAME else (size - 1) * stride + k
        for size, stride, k in zip(x.shape[1:3], (options["stride_h"], options["stride_w"]), kernel)
    ]
    weights, bias = d.parameters(x, [channels, *kernel, x.shape[3]], 0, math.prod(kernel) * x.shape[3])
    d.op("TRANSPOSE_CONV", [x.shape[0], *sizes, channels], weights, x, bias, out=d.real(), **options)


@form(2)
def resize(d):
    x = d.pick(ranks=[4])
    sizes = [d.choose(2 * size, d.size()) for size in x.shape[1:3]]
    flags = d.choose({}, {"align_corners": True}, {"half_pixel_centers": True})
    # LiteRT's integer kernel keeps the ratio in 10 bits, and drifts by several steps unless that is exact.
    corner = "align_corners" in flags
    drifts = any((size - corner) * 1024 % max(new - corner, 1) for size, new in zip(x.shape[1:3], sizes))
    if d.chance(0.6) and not (d.quantized and drifts):
        d.op("RESIZE_BILINEAR", x, sizes, out=x.kind, **flags)
    else:
        d.move("RESIZE_NEAREST_NEIGHBOR", x, sizes, **flags)
