"""Offsets, lengths and numbers of rounds that are inputs. The last input is the one that holds them."""

import numpy as np

from tests.cases.tflite.rows import S8, B, F, N, graph
from tests.cases.weights import W


def at_offset(name, build, offset=3, shape=(), like=F):
    """`build` gets [12, 4] and the offset."""
    graph(f"offset-{name}", values=(None, np.reshape(offset, shape)))(
        lambda m: build(m, m.input(like(12, 4)), m.input(N(*shape)))
    )


def pair(m, first, second):
    return m.op("PACK", first, second, values_count=2, out=N(2))


def rows(m, x, start, stop, **options):
    return m.op("STRIDED_SLICE", x, pair(m, start, 0), pair(m, stop, 4), [1, 1], **options)


def attended(m, cached):
    keys = m.op("CONCATENATION", cached, W(1, 4), axis=0)
    scores = m.op("BATCH_MATMUL", W(2, 4), keys, adj_y=True)
    return m.op("BATCH_MATMUL", m.op("SOFTMAX", scores, beta=1.0), keys)


def sequence_mask(m, x, lengths):
    places = m.op("RANGE", 0, m.op("REDUCE_MAX", lengths, [0]), 1)
    is_real = m.op("LESS", places, m.op("EXPAND_DIMS", lengths, 1), out=B())
    return m.op("MUL", m.op("EXPAND_DIMS", m.op("CAST", is_real, out=F()), 2), x)


for like in (F, S8):
    at_offset("slice", lambda m, x, o: m.op("SLICE", x, pair(m, o, 0), [4, -1]), like=like)
at_offset("slice", lambda m, x, o: m.op("SLICE", x, o, [5, 2]), [6, 1], (2,))
at_offset("window", lambda m, x, o: m.op("ADD", rows(m, x, o, m.op("ADD", o, 4)), W(4, 4)))
at_offset("row", lambda m, x, o: rows(m, x, o, m.op("ADD", o, 1), shrink_axis_mask=1), -3)
at_offset("cache", lambda m, x, o: attended(m, rows(m, x, 0, o)))
at_offset("cache", lambda m, x, o: attended(m, m.op("SLICE", x, [0, 0], pair(m, o, 4))))
at_offset("cache", lambda m, x, o: attended(m, m.op("SLICE", x, pair(m, o, 0), [-1, -1])))
at_offset("mask", sequence_mask, [12, 7], (2,))
at_offset(
    "split", lambda m, x, o: m.op("SUM", m.op("SPLIT_V", x, pair(m, o, -1), 0, out=[F(), F()], num_splits=2)[1], [0])
)


def while_(goes_on, step, *, counts_down=False):
    """It carries a counter, a row, and its two inputs."""

    def build(m, x, n):
        (test_index, test), (body_index, body) = m.subgraph(), m.subgraph()
        like = N(), F(4), F(12, 4), N()
        test.output(goes_on(test, *map(test.input, like)))
        i, row, *others = map(body.input, like)
        kept = [body.op("RESHAPE", each, np.int32(each.shape), out=kind) for each, kind in zip(others, (F(12, 4), N()))]
        body.output(body.op("ADD", i, -1 if counts_down else 1), step(body, i, row, others[0]), *kept)
        start = m.op("MINIMUM", n, 5) if counts_down else 0
        subgraphs = {"cond_subgraph_index": test_index, "body_subgraph_index": body_index}
        return m.op("WHILE", start, W(4), x, n, out=[N(), F(4), F(12, 4), N()], **subgraphs)[:2]

    return build


def until_n(m, i, row, x, n):
    return m.op("LESS", i, n, out=B())


def until_loud(m, i, row, x, n):
    is_quiet = m.op("LESS", m.op("REDUCE_MAX", row, [0]), m.op("CAST", n, out=F()), out=B())
    return m.op("LOGICAL_AND", m.op("LESS", i, 6, out=B()), is_quiet)


def add_row(m, i, row, x):
    return m.op("ADD", row, m.op("GATHER", x, i, out=F(4)), out=F(4))


def add_if_loud(m, i, row, x):
    branches = {}
    for name, operator in (("then", "ADD"), ("else", "SUB")):
        branches[f"{name}_subgraph_index"], branch = m.model.subgraph()
        branch.output(branch.op(operator, branch.input(F(4)), branch.input(F(4)), out=F(4)))
    new = m.op("GATHER", x, i, out=F(4))
    return m.op("IF", m.op("GREATER", m.op("SUM", new, [0]), 0.0, out=B()), row, new, out=F(4), **branches)


at_offset("while", while_(until_n, add_row))
at_offset("while", while_(until_loud, add_row))
at_offset("while", while_(until_loud, add_if_loud), 6)
at_offset("while", while_(lambda m, i, *_: m.op("GREATER", i, 0, out=B()), add_row, counts_down=True))
