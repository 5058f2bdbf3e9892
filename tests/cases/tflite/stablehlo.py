"""The StableHLO operators that LiteRT runs, and MediaPipe's pooling with indices."""

import struct

import numpy as np

from tests.cases.tflite.control import branch
from tests.cases.tflite.rows import S8, B, F, N, case, graph
from tests.cases.weights import W
from tools.tflite_maker import Spec

for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"):
    case(f"STABLEHLO_{name}", F(2, 3), F(2, 3))
case("STABLEHLO_ADD", N(5), N(5))


def edges(low, high, interior):
    return {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": interior}


case("STABLEHLO_PAD", F(1, 4, 3), 0.0, **edges([0, 2, 0], [0, 0, 1], [0, 2, 0]))
case("STABLEHLO_PAD", F(3, 4), -1.5, **edges([1, -2], [-1, 2], [1, 2]))
case("STABLEHLO_PAD", F(3, 4), 7.0, **edges([1, 0], [0, 2], [0, 0]), kinds="Pad")
case("STABLEHLO_PAD", N(3), N(), **edges([1], [2], [1]))
case("DILATE", F(2, 3), [2, 3], 0.5)


def body(m, operator, like=None):
    """A subgraph of two scalars. Without an operator, it gives the second."""
    index, inner = m.subgraph()
    first, second = (inner.input(Spec((), (like or F()).dtype)) for _ in range(2))
    inner.output(inner.op(f"STABLEHLO_{operator}", first, second) if operator else second)
    return index


for operator, start in (("ADD", 0.0), ("MAXIMUM", -np.inf), ("MULTIPLY", 0.5)):

    @graph(f"STABLEHLO_REDUCE_WINDOW-{operator}")
    def _(m, operator=operator, start=start):
        sizes = {"window_dimensions": [2, 5], "window_strides": [1, 2], "padding": [1, 0, 4, -1]}
        dilations = {"base_dilations": [2, 1], "window_dilations": [1, 2]}
        x, index = m.input(F(3, 11)), body(m, operator)
        return m.op("STABLEHLO_REDUCE_WINDOW", x, start, **sizes, **dilations, body_subgraph_index=index)


WINDOW = np.array([[2, 3], [1, 2], [2, 1]], np.int64)
for function in (1, 3):
    case("REDUCE_WINDOW", F(5, 7), 0.25, *WINDOW, reduce_function=function)
case("REDUCE_WINDOW", B(5, 7), False, *WINDOW, reduce_function=6)


def gather(x, indices, offsets, collapsed, starts, vector, sizes, out, values):
    axes = {"offset_dims": offsets, "collapsed_slice_dims": collapsed, "start_index_map": starts}
    case(
        "STABLEHLO_GATHER",
        x,
        indices,
        **axes,
        index_vector_dim=vector,
        slice_sizes=sizes,
        out=out,
        values=(None, values),
    )


gather(F(5, 3), N(4, 1), [1], [0], [0], 1, [1, 3], F(4, 3), (0, 4))
gather(F(3, 4, 2), N(2, 3, 2), [2, 3], [0], [1, 0], 2, [1, 2, 2], F(2, 3, 2, 2), (0, 6))
gather(S8(4, 3, 5), N(3, 1, dtype="int64"), [0, 2, 3], [], [2], 1, [4, 2, 3], S8(4, 3, 2, 3), (0, 4))


def scatter(x, indices, updates, windows, inserted, starts, vector, operator="", values=None):
    @graph("STABLEHLO_SCATTER", values=(None, None, values))
    def _(m):
        axes = {"update_window_dims": windows, "inserted_window_dims": inserted, "scatter_dims_to_operand_dims": starts}
        for each in (x, updates, *[indices] * isinstance(indices, Spec)):
            m.input(each)
        more = {"index_vector_dim": vector, "update_computation_subgraph_index": body(m, operator, x)}
        return m.op("STABLEHLO_SCATTER", x, indices, updates, **axes, **more)


scatter(F(1, 6, 4), N(1, 1), F(1, 1, 4), [0, 2], [1], [1], 1, values=[4])
scatter(F(2, 6, 3), N(3, 1), F(2, 3, 3), [0, 2], [1], [1], 1, values=[5, 9, 0])
scatter(N(4, 5), N(4, 2), N(4), [], [0, 1], [0, 1], 1, values=[1, 2, 0, 5, 3, 4, 1, 2])
scatter(F(6, 2), [[4], [7], [1]], F(3, 2), [1], [0], [0], 1)
for operator in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"):
    scatter(F(3, 4, 2), N(3, 2), F(3, 2, 2), [1, 2], [0], [1, 0], 1, operator, [0, 2, 1, 2, 3, 0])

for index in (N(), 1, 7):

    @graph("STABLEHLO_CASE", values=(None, [1]))
    def _(m, index=index):
        x, branches = m.input(F(2, 3)), [branch(m, name) for name in ("TANH", "EXP", "SIN")]
        given = m.input(index) if isinstance(index, Spec) else index
        return m.op("STABLEHLO_CASE", given, x, out=F(2, 3), branch_subgraph_indices=branches)


# The second has ties in its windows.
for height, width, values in ((2, 2, None), (2, 3, np.random.default_rng(1).integers(1, 3, 72))):

    @graph("MaxPoolingWithArgmax2D-MaxUnpooling2D", values=(values,))
    def _(m, height=height, width=width):
        options = struct.pack("<10i", 2, width, height, width, height, *[0] * 5)
        x, small = m.input(F(1, 4, 6, 3)), (1, 4 // height, 6 // width, 3)
        pooled, positions = m.op("MaxPoolingWithArgmax2D", x, out=[F(*small), F(*small)], custom=options)
        scaled = m.op("MUL", pooled, W(3), out=F(*small))
        return m.op("MaxUnpooling2D", scaled, positions, out=F(*x.shape), custom=options)
