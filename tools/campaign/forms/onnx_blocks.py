"""ONNX: the building blocks of real models, which the passes rewrite for speed.

Inner results are sometimes offered to later forms, so that a rewrite also meets tensors that others read.
"""

import math

import numpy as np

from tools.campaign.onnx_drawing import form


def inner(d, operator, *inputs, **attributes):
    return (d.op if d.quantized or d.chance(0.15) else d.bare)(operator, *inputs, **attributes)


def moved(d, operator, *inputs, **attributes):
    return inner(d, operator, *inputs, exact=True, **attributes)


def sized(d, *shape):
    """The latest tensor of that shape, or a new input; mostly put through a layer, as inside a model."""
    fitting = [x for x in d.pool if d.is_real(x) and x.shape == list(shape)]
    x = fitting[-1] if fitting else d.fresh(list(shape))
    return d.op("Tanh", x) if d.chance(0.7) else x


def dense(d, x, units):
    weights, bias = d.parameters(x, [x.shape[-1], units], 1, x.shape[-1])
    product = d.bare("MatMul", x, weights)
    return d.op("Add", product, bias) if d.chance(0.7) else d.offer(product)


def convolved(d, x, filters, kernel=1, pad=0):
    shape = [filters, x.shape[1], kernel, kernel]
    return d.op("Conv", x, *d.parameters(x, shape, 0, math.prod(shape[1:])), pads=[pad] * 4)


def mean(d, x, axis):
    if d.graph.opset >= 18:
        return inner(d, "ReduceMean", x, [axis])
    return inner(d, "ReduceMean", x, axes=[axis])


@form(0.5)
def spelled_gelu(d):
    x = d.pick()
    if d.chance(0.5):
        step = inner(d, "Erf", inner(d, "Div", x, d.choose(2**0.5, 2**0.5, 1.5)))
    else:
        cubic = inner(d, "Add", x, inner(d, "Mul", inner(d, "Pow", x, 3.0), 0.044715))
        step = inner(d, "Tanh", inner(d, "Mul", cubic, 0.7978845608))
    first, second, third = d.dice.sample([x, 0.5], 2) + [inner(d, "Add", step, 1.0)]  # noqa: RUF005
    d.op("Mul", inner(d, "Mul", third, first), second)


@form(0.7)
def spelled_normalization(d):
    d.require(not d.quantized)
    x = d.pick(ranks=range(2, 5))
    d.require(x.shape[-1] > 2)
    scale, shift = (d.floats(x.shape[-1:]) for _ in "ab")
    centre = mean(d, x, d.choose(-1, -1, -2))
    centred = inner(d, "Sub", x, centre) if d.chance(0.8) else x
    root = inner(d, "Sqrt", inner(d, "Add", mean(d, inner(d, "Mul", centred, centred), -1), 0.01))
    factor = inner(d, "Mul", inner(d, "Reciprocal", root), scale)
    y = d.choose(
        lambda: d.op("Add", inner(d, "Mul", inner(d, "Div", centred, root), scale), shift),
        lambda: d.op("Add", inner(d, "Mul", centred, factor), shift),
        lambda: d.op("Add", inner(d, "Mul", x, factor), inner(d, "Sub", shift, inner(d, "Mul", centre, factor))),
    )()
    for _ in range(d.between(0, 2)):
        dense(d, y, d.size())


@form(0.7)
def constant_chain(d):
    x = d.pick(ranks=range(1, 5))
    for _ in range(d.between(2, 4)):
        number = np.abs(d.floats(d.choose([], x.shape[-1:], d.broadcastable(x.shape)))) + np.float32(0.5)
        operator = d.choose("Add", "Sub", "Mul", "Div")
        x = inner(d, operator, *((number, x) if operator != "Div" and d.chance(0.3) else (x, number)))
    if x.rank == 4 and d.chance(0.5):
        convolved(d, x, d.size(), d.choose(1, 2), d.choose(0, 0, 1))
    else:
        dense(d, x, d.size())


@form(0.5)
def windows(d):
    """Shifted, as in Swin, and with repeats, as in grouped-query attention."""
    x = sized(d, 1, 4, 6, d.choose(17, 32))
    if d.chance(0.6):
        x = moved(d, "Concat", *(moved(d, "Slice", x, [a], [b], [2]) for a, b in ((1, 6), (0, 1))), axis=2)
    if d.chance(0.4):
        x = moved(d, "Slice", moved(d, "Tile", x, [1, 2, 1, 1]), [6], [2], [1], [-1])
    blocks = moved(d, "Transpose", moved(d, "Reshape", x, [1, 2, 2, 2, 3, -1]), perm=[0, 1, 3, 2, 4, 5])
    d.op("Relu", moved(d, "Reshape", blocks, [4, 6, -1]))


@form(0.5)
def channel_shuffle(d):
    x = convolved(d, sized(d, 1, 4, 16, 16), 16)
    shuffled = moved(d, "Transpose", moved(d, "Reshape", x, [1, 2, 8, 16, 16]), perm=[0, 2, 1, 3, 4])
    kept, worked_on = d.move("Split", moved(d, "Reshape", shuffled, x.shape), [8, 8], axis=1, count=2)
    convolved(d, d.move("Concat", kept, convolved(d, worked_on, 8, *d.choose((1, 0), (3, 1))), axis=1), 3)


@form(0.7)
def image_head(d):
    x = convolved(d, sized(d, 1, 3, 16, 17), d.choose(5, 17))
    d.choose(
        lambda: d.move("ArgMax", x, axis=1, keepdims=d.between(0, 1)),
        lambda: convolved(d, d.op("Relu", d.move("Pad", x, [0, d.between(0, 1), 0, 0, 0, 3, 0, 0])), 2),
        lambda: dense(d, d.move("Flatten", d.op("GlobalAveragePool", x)), d.size()),
        lambda: d.op(
            "Mul", x, d.op(d.choose("Sigmoid", "HardSigmoid"), convolved(d, d.op("GlobalAveragePool", x), x.shape[1]))
        ),
        lambda: d.op("Mul", x, d.op("Sigmoid", x)),
        lambda: dense(d, d.move("Flatten", d.move("MaxPool", x, kernel_shape=[4, 4], strides=[4, 4])), d.size()),
    )()


@form(0.5)
def stem(d):
    d.require(d.quantized)
    stride, kernel = d.between(1, 2), d.choose(2, 3, 3, 5)
    x, before = sized(d, 1, d.choose(1, 3), 16 * stride, 16 * stride), d.between(0, kernel - stride)
    parameters = d.parameters(x, [d.choose(4, 8), x.shape[1], kernel, kernel], 0, x.shape[1] * kernel**2)
    pads = [before, before, *[kernel - stride - before] * 2]
    y = inner(d, "Conv", x, *parameters, strides=[stride] * 2, pads=pads)
    convolved(d, d.op(d.choose("Relu", "HardSwish", "Abs"), y), 4, d.choose(1, 3))


@form(0.3)
def interleaved_state(d):
    state = sized(d, *d.choose([], [2], [1, 2]), 128, 2)
    parts = [d.op("Tanh", moved(d, "Gather", state, index, axis=-1)) for index in (1, 0)]
    d.move("Concat", *(moved(d, "Unsqueeze", part, [-1]) for part in parts), axis=-1)


@form(0.5)
def upsampling(d):
    x, stride, kernel = sized(d, d.choose(1, 2), 3, 4, 5), d.choose(2, 2, 3), d.between(2, 5)
    before = d.between(0, kernel - 1)
    after = (kernel - before) % stride
    parameters = d.parameters(x, [3, 4, kernel, kernel], 1, 3 * kernel)
    d.op("ConvTranspose", x, *parameters, strides=[stride] * 2, pads=[before, before, after, after])


@form(0.4)
def channels_first_stem(d):
    """Wide enough for its patches to be gathered, in a file for CpuAcc."""
    x = sized(d, 1, 3, d.choose(12, 13), d.choose(148, 153))
    kernel, stride, before, after = d.choose((3, 2, 1, 1), (3, 2, 0, 1), (4, 4, 0, 0), (2, 2, 0, 0))
    parameters = d.parameters(x, [d.choose(4, 8), 3, kernel, kernel], 0, 3 * kernel**2)
    y = d.op("Conv", x, *parameters, strides=[stride] * 2, pads=[before, before, after, after])
    convolved(d, d.op("Relu", y), 4)


@form(0.3)
def separable_1d(d):
    """Long enough for its depthwise layer to be shared among threads."""
    x, kernel = sized(d, d.choose(1, 1, 2), 17, 160), d.choose(127, 141)
    x = d.op("Conv", x, *d.parameters(x, [17, 17, 1], 0, 17))
    before = d.choose(kernel // 2, kernel - 1)
    y = d.op("Conv", x, *d.parameters(x, [17, 1, kernel], 0, kernel), group=17, pads=[before, kernel - 1 - before])
    d.op("Add", d.op("Conv", y, *d.parameters(y, [17, 17, 1], 0, 17)), x)
