"""Offsets and lengths that are inputs, or that the model works out. The last input is the one that holds them."""

import numpy as np

from tests.cases.onnx.rows import graph
from tests.cases.weights import W

END = 2**63 - 1


def at_offset(name, build, offset=3, shape=(1,), dtype="int64", **checks):
    """`build` gets [1, 12, 4] and the offset."""

    @graph(f"offset-{name}", values=(None, np.reshape(offset, shape)), **checks)
    def _(m):
        return build(m, m.input("x", (1, 12, 4)), m.input("offset", shape, dtype))


def rows(m, x, start, stop, step=1):
    return m.op("Slice", x, start, stop, [1], [step])


def attended(m, x, keys, mask=None):
    scores = m.op("MatMul", rows(m, x, [0], [2]), m.op("Transpose", keys, perm=[0, 2, 1]))
    return m.op("MatMul", m.op("Softmax", m.op("Add", scores, mask) if mask else scores), keys)


def position_table(m, x, offset):
    stop = m.op("Add", offset, m.op("Gather", m.op("Shape", x), 1))
    return m.op("Add", x, rows(m, W(1, 20, 4), m.op("Unsqueeze", offset, [0]), m.op("Unsqueeze", stop, [0])))


def crop(m, x, corner):
    part = m.op("Slice", x, corner, m.op("Add", corner, np.int32([5, 2])), np.int32([1, 2]))
    return m.op("Flatten", m.op("Conv", part, W(3, 5, 1)))


def loudest_frames(m, x, unused):
    """The window is cut short at the end."""
    first = m.op("ArgMax", m.op("ReduceSum", x, [0, 2], keepdims=0))
    return m.op("Add", m.op("ReduceMean", rows(m, x, first, m.op("Add", first, 6)), [1]), m.op("Cast", unused, to=1))


def masked_cache(m, x, offset):
    keys = m.op("Concat", rows(m, x, [0], offset), rows(m, x, [0], [1]), axis=1)
    return attended(m, x, keys, m.op("Slice", W(2, 13), [0], m.op("Add", offset, 1), [1]))


def heads(m, x, offset, last):
    split = m.op("Reshape", rows(m, x, [0], offset), m.op("Concat", [1], offset, [2, last], axis=0))
    return m.op("ReduceSum", split, [1])


def spliced(m, x, offset):
    return m.op("Concat", rows(m, x, [0], offset), W(1, 2, 4), rows(m, x, m.op("Add", offset, 2), [END]), axis=1)


def assigned(m, x, offset):
    """As PyTorch exports `cache[offset : offset + 2] = new`."""
    places = m.op("Slice", m.op("Range", 0, 12, 1), offset, m.op("Add", offset, 2))
    return m.op("ScatterND", m.op("Squeeze", x, [0]), m.op("Reshape", places, [-1, 1]), W(2, 4))


def as_exported(m, x, *sizes):
    """PyTorch's `expand`."""
    shape = m.op("Concat", *sizes, axis=0)
    return m.op("Expand", x, m.op("Where", m.op("Equal", shape, -1), [1] * len(sizes), shape))


def pad_mask(m, lengths, longest):
    longest = m.op("Unsqueeze", longest, [0])
    places = as_exported(m, m.op("Unsqueeze", m.op("Range", 0, m.op("Squeeze", longest), 1), [0]), [2], longest)
    return m.op("GreaterOrEqual", places, as_exported(m, m.op("Unsqueeze", lengths, [1]), [2], longest))


def masked(m, x, lengths, *, at_least=None, stride=1):
    longest = m.op("ReduceMax", lengths, keepdims=0)
    mask = pad_mask(m, lengths, m.op("Max", longest, at_least) if at_least else longest)
    mask = rows(m, mask, [0], [END], stride)
    return [m.op("Where", m.op("Unsqueeze", mask, [2]), 0.0, rows(m, x, [0], [END], stride)), mask]


def split_in_two(m, x, offset):
    parts = m.op("Split", x, m.op("Concat", offset, m.op("Sub", 12, offset), axis=0), axis=1, out=2)
    return m.op("Sub", *(m.op("ReduceSum", part, [1]) for part in parts))


def float_positions(m, x, offset):
    first = m.op("Cast", offset, to=1)
    return m.op("Mul", x, m.op("Sin", m.op("Range", first, m.op("Add", first, 4.0), 1.0)))


at_offset("table", position_table, shape=())
at_offset("window", lambda m, x, o: rows(m, x, o, m.op("Add", o, 4)))
at_offset("window", lambda m, x, o: rows(m, x, m.op("Sub", o, 3), o), 7)
at_offset("window", lambda m, x, o: rows(m, x, m.op("Mul", o, 3), m.op("Mul", m.op("Add", o, 1), 3)), 2)
at_offset("window", lambda m, x, o: rows(m, x, m.op("Sub", 6, o), m.op("Sub", 11, o), 2))
at_offset("window", lambda m, x, o: rows(m, x, m.op("Sub", -3, o), m.op("Neg", o)))
at_offset("overlong", lambda m, x, o: m.op("ReduceSum", rows(m, x, o, m.op("Add", o, 100)), [1]))
at_offset("ring", lambda m, x, o: rows(m, x, first := m.op("Mod", o, 12), m.op("Add", first, 2)), 15)
at_offset("backwards", lambda m, x, o: m.op("Add", rows(m, x, o, m.op("Sub", o, 3), -1), W(3, 4)), 5)
at_offset("crop", crop, [4, 1], (2,), "int32")
at_offset("found", loudest_frames)
at_offset("cache", lambda m, x, o: attended(m, x, rows(m, x, [0], o)))
at_offset("cache", lambda m, x, o: attended(m, x, rows(m, x, m.op("Neg", o), [END])))
at_offset("cache", lambda m, x, o: attended(m, x, rows(m, x, m.op("Max", m.op("Sub", o, 4), 0), o)), 7)
at_offset("cache", masked_cache)
at_offset("heads", lambda m, x, o: heads(m, x, o, 2))
at_offset("heads", lambda m, x, o: heads(m, x, m.op("Max", o, 1), -1))
at_offset("splice", spliced)
at_offset("assign", assigned)
at_offset("positions", lambda m, x, o: m.op("Gather", x, m.op("Range", o, m.op("Add", o, 3), 1), axis=1), shape=())
at_offset("positions", float_positions, shape=())
at_offset("mask", lambda m, x, o: masked(m, x, o), [12, 5], (2,))
at_offset("mask", lambda m, x, o: masked(m, x, o, at_least=12), [7, 5], (2,))
at_offset("mask", lambda m, x, o: masked(m, x, o, stride=4), [10, 5], (2,))
at_offset("split", split_in_two)
at_offset("pad", lambda m, x, o: m.op("Pad", x, m.op("Concat", o, m.op("Sub", 5, o), axis=0), None, [1]))
at_offset(
    "pad",
    lambda m, x, o: m.op("Pad", rows(m, x, [0], o), m.op("Concat", [0], m.op("Sub", 12, o), axis=0), None, [1]),
)
at_offset("top", lambda m, x, o: m.op("ReduceSum", m.op("TopK", x, o, axis=1, out=2)[0], [1]))
at_offset("triangle", lambda m, x, o: m.op("Trilu", x, o), -2, ())
at_offset("reshape", lambda m, x, o: m.op("Reshape", x, m.op("Concat", o, [16], axis=0)))
