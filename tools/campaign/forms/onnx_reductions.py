"""ONNX: reductions, normalisations, matrix products and recurrent layers."""

import math

import numpy as np

from tools.campaign.drawing import INTEGERS
from tools.campaign.onnx_drawing import form

RANKED = range(1, 7)
# A longer product can overflow on its way, and then depends on the order of its factors.
MOST_FACTORS = 64


@form(2.5)
def reduce(d):
    x = d.pick("real", *INTEGERS, ranks=RANKED)
    name = d.choose("Sum", "Max", "Min", *(("Mean", "Mean", "L2", "L1", "LogSumExp", "Prod") * d.is_real(x)))
    axes = d.axes(x)
    d.require(name != "Prod" or math.prod(x.shape[axis] for axis in axes) <= MOST_FACTORS)
    d.with_axes(f"Reduce{name}", x, axes, keepdims=d.between(0, 1), exact=name in ("Max", "Min"))


@form()
def arg_extreme(d):
    x = d.pick("real", "int32", ranks=RANKED)
    if d.chance(0.75):
        last = int(d.chance(0.2))
        d.op(d.choose("ArgMax", "ArgMin"), x, axis=d.axis(x), keepdims=d.between(0, 1), select_last_index=last)
    else:
        d.move("TopK", x, [d.between(1, 3)], axis=d.axis(x), largest=d.between(0, 1), count=2)


@form(2)
def softmax(d):
    x = d.pick(ranks=RANKED)
    if d.chance(0.2):
        d.op("LogSoftmax", x, axis=d.axis(x))
    else:
        usual = d.steps()._replace(scale=1 / 256, zero=-128 * (d.number == "int8"))
        d.offer(d.bare("Softmax", x, axis=d.choose(-1, d.axis(x))), usual)


@form(0.4)
def masked_softmax(d):
    x = d.pick(ranks=range(2, 5))
    mask = d.tensor(np.tril(np.ones(x.shape[-2:], bool)), constant=d.chance(0.5))
    d.op("Softmax", d.bare("Where", mask, x, -np.inf, exact=True), axis=-1)


@form(0.4)
def cumulative_sum(d):
    x = d.pick("real", "int32", ranks=RANKED)
    d.op("CumSum", x, d.axis(x), exclusive=d.between(0, 1), reverse=d.between(0, 1))


@form(1.5)
def normalization(d):
    x = d.pick(ranks=range(2, 6))
    channels, rows = x.shape[1:2], x.shape[(axis := d.choose(-1, -1, -2)) :]
    variance = np.abs(d.floats(channels)) + np.float32(0.5)
    d.choose(
        lambda: d.op("BatchNormalization", x, *(d.floats(channels) for _ in "abc"), variance),
        lambda: d.op("InstanceNormalization", x, d.floats(channels), d.floats(channels)),
        lambda: d.op("LayerNormalization", x, d.floats(rows), d.floats(rows), axis=axis),
        lambda: d.op("LpNormalization", x, axis=d.axis(x)),
        lambda: d.op("LRN", x, size=3, alpha=0.3),
    )()


@form(3)
def dense(d):
    x = d.pick(ranks=range(1, 6))
    weights, bias = d.parameters(x, [x.shape[-1], d.size()], 1, x.shape[-1], at_run_time=d.chance(0.15))
    if x.rank == 2 and d.chance(0.6):
        d.op("Gemm", x, weights, bias, **({} if d.chance(0.7) else {"alpha": 0.5, "beta": 2.0}))
    else:
        product = d.op("MatMul", x, weights)
        if d.chance(0.5):
            d.op("Add", product, bias)


@form(1.5)
def matrix_product(d):
    x = d.pick(ranks=range(2, 6))
    batch = d.choose(x.shape[:-2], d.broadcastable(x.shape[:-2]))
    if d.chance(0.5):
        d.op("MatMul", x, d.partner(x, [*batch, x.shape[-1], d.size()]))
    else:
        d.op("MatMul", d.partner(x, [*batch, d.size(), x.shape[-2]]), x)


@form(0.4)
def product_with_itself(d):
    x = d.pick(ranks=range(2, 6))
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    sides = d.choose("nt", "tn", *(("nn", "tt") * (x.shape[-1] == x.shape[-2])))
    d.op("MatMul", *(d.move("Transpose", x, perm=order) if side == "t" else x for side in sides))


@form(0.7)
def recurrent(d):
    x = d.pick(ranks=[3])
    d.require(x.shape[0] <= 4 and not d.quantized)
    (name, gates), hidden = d.choose(("RNN", 1), ("GRU", 3), ("LSTM", 4)), 4 if d.few_sizes else d.choose(2, 4, 16)
    direction = d.choose("forward", "reverse", "bidirectional", "bidirectional")
    rows = [1 + (direction == "bidirectional"), gates * hidden]
    weights = [d.floats([*rows, size], size**-0.5) for size in (x.shape[2], hidden)]
    d.op(name, x, *weights, d.floats([rows[0], 2 * rows[1]], 0.3), hidden_size=hidden, direction=direction, count=2)


@form(0.5)
def einsum(d):
    x = d.pick(ranks=[3])
    equation, shape = d.choose(
        ("bij,bkj->bik", [x.shape[0], d.size(), x.shape[2]]),
        ("bij,jk->kbi", [x.shape[2], d.size()]),
        ("bij,bij->b", x.shape),
    )
    d.op("Einsum", x, d.partner(x, shape), equation=equation)
