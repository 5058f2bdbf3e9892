"""ONNX: convolutions, pooling and resizing."""

import math

import numpy as np

from tools.campaign.onnx_drawing import form


def image(d):
    return d.pick(ranks=d.choose([4], [4], [4], [3, 4, 5]))


def window(d, x, *, wide_pads=False):
    """Padding comes with every kernel size, 1 included."""
    count = x.rank - 2
    if d.few_sizes:
        kernel, strides = [d.choose(1, 3)] * count, [d.choose(1, 1, 2)] * count
        pads = [d.choose(0, 1 if wide_pads else kernel[0] // 2)] * 2 * count
    else:
        kernel = [d.choose(1, 1, 3, 3, 2, 5)] * count if d.chance(0.6) else [d.between(1, 4) for _ in range(count)]
        # Kernels have short cuts for a window of the input's size, and for no padding at the start.
        kernel = list(x.shape[2:]) if max(x.shape[2:]) <= 8 and d.chance(0.15) else kernel
        strides = [d.choose(1, 1, 2)] * count if d.chance(0.7) else [d.between(1, 3) for _ in range(count)]
        pads = d.choose([size // 2 for size in kernel * 2], [d.between(0, size - 1 + wide_pads) for size in kernel * 2])
        pads = [0] * count + pads[count:] if d.chance(0.2) else pads
    # ONNX Runtime invents a result where the kernel is larger than the padded input.
    d.require(all(size + pads[at] + pads[at + count] >= kernel[at] for at, size in enumerate(x.shape[2:])))
    return {"kernel_shape": kernel, "strides": strides, "pads": pads}


def convolve(d, x):
    options, channels = window(d, x, wide_pads=True), x.shape[1]
    groups = d.choose(1, 1, 1, channels, channels, *[2] * (channels % 2 == 0))
    outputs = d.size() if groups == 1 else groups * d.choose(1, 1, 2)
    shape = [outputs, channels // groups, *options["kernel_shape"]]
    weights, bias = d.parameters(x, shape, 0, math.prod(shape[1:]), at_run_time=d.chance(0.15))
    options["dilations"] = [d.choose(1, 1, 1, 1, 2)] * (x.rank - 2)
    result = d.bare("Conv", x, weights, d.choose(bias, bias, None), group=groups, **options)
    if d.chance(0.3):
        result = d.bare("Relu", result, exact=True) if d.chance(0.6) else d.bare("Clip", result, 0.0, 6.0, exact=True)
    if d.chance(0.1):
        d.op("Conv", d.partner(x, x.shape), weights, bias, group=groups, **options)
    d.offer(result)


def pool(d, x):
    options = window(d, x) | {"ceil_mode": int(d.chance(0.2))}
    d.choose(
        lambda: d.move("MaxPool", x, **options, count=d.choose(1, 1, 1, 2)),
        lambda: d.op("AveragePool", x, **options, count_include_pad=d.between(0, 1)),
        lambda: d.op(d.choose("GlobalAveragePool", "GlobalMaxPool"), x),
    )()


@form(6)
def convolution(d):
    convolve(d, image(d))


@form(3)
def pooling(d):
    pool(d, image(d))


@form(1.5)
def pad_then_window(d):
    """Arm NN folds such a Pad into the layer after it."""
    x = d.pick(ranks=[4])
    top, left, bottom, right = [1] * 4 if d.few_sizes else [d.between(0, 2) for _ in range(4)]
    mode, value = d.choose("constant", "constant", "reflect"), d.choose(0.0, 0.0, 0.0, 1.0, -np.inf)
    d.require(mode == "constant" or min(x.shape[2:]) > 2)
    padded = d.move("Pad", x, [0, 0, top, left, 0, 0, bottom, right], value, mode=mode)
    if padded.is_finite:
        d.choose(convolve, pool)(d, padded)
    else:
        d.move("MaxPool", padded, kernel_shape=[3, 3])


@form()
def transposed_convolution(d):
    x = d.pick(ranks=[3, 4])
    options = window(d, x)
    shape = [x.shape[1], d.size(), *options["kernel_shape"]]
    # GpuAcc has another method for a kernel of the stride's size, which output padding would enlarge.
    if d.chance(0.3):
        options["strides"], extra = options["kernel_shape"], [0] * (x.rank - 2)
    else:
        extra = [d.between(0, stride - 1) for stride in options["strides"]]
    d.op("ConvTranspose", x, *d.parameters(x, shape, 1, math.prod(shape) // shape[1]), output_padding=extra, **options)


@form(2)
def resize(d):
    x = d.pick(ranks=d.choose([4], [3, 4]))
    sizes = [*x.shape[:2], *(d.choose(2 * size, d.size()) for size in x.shape[2:])]
    coordinates = {"coordinate_transformation_mode": d.choose("half_pixel", "asymmetric", "align_corners")}
    if d.chance(0.5):
        d.op("Resize", x, None, None, sizes, mode="linear", **coordinates)
    else:
        d.move("Resize", x, None, None, sizes, nearest_mode=d.choose("floor", "round_prefer_floor"), **coordinates)


@form(0.4)
def bias_near_the_limit(d):
    """What a quantiser makes of a channel whose weights are almost zero."""
    x = d.pick(ranks=[4])
    d.require(x.kind.scale)
    stored = d.rng.integers(-127, 128, [4, x.shape[1], 1, 1]).astype(np.int8)
    scales = np.float32([0.003, 0.002, 0.003, 1 / 2**31 / x.kind.scale])
    bias = np.int32([900, -900, 0, d.choose(1, -1) * (2**31 - 200)])
    weights = d.bare("DequantizeLinear", stored, scales, np.zeros(4, np.int8), axis=0)
    d.op("Conv", x, weights, d.bare("DequantizeLinear", bias, scales * np.float32(x.kind.scale), axis=0))


@form(0.7)
def channel_gate(d):
    x = d.pick(ranks=[4])
    pooled = d.op("GlobalAveragePool", x) if d.chance(0.5) else d.with_axes("ReduceMean", x, [2, 3])
    squeezed = d.op("Conv", pooled, *d.parameters(pooled, [x.shape[1], x.shape[1], 1, 1], 0, x.shape[1]))
    d.op("Mul", x, d.op(d.choose("Sigmoid", "HardSigmoid"), squeezed))
