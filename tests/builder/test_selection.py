"""Where, Select and If let nothing of the other side through."""

import numpy as np
import onnx
import pytest

from armnnc.builder import products
from armnnc.builder.emitter import BOOL, F32, I32
from armnnc.network import DataType, Quantization
from tests.cases.tflite.rows import B, F, N
from tests.cases.weights import W
from tests.passes.support import Sketch, computed, variants
from tests.support.converting import Converted
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker

EVERY_BACKEND = ("CpuRef", "CpuAcc", "GpuAcc")
SPECIAL = np.float32([np.nan, np.inf, -np.inf, 3.4e38, -2, 1e-30, 0])


def parsed(text, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> g {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    return model.SerializeToString()


@pytest.mark.parametrize("mask_shape", [(2, 3, 7), (2, 1, 7), (3, 1), (1,)])
def test_where_picks_any_numbers_exactly(mask_shape, tmp_path):
    m, rng = OnnxMaker(), np.random.default_rng(0)
    mask, x, y = m.input("mask", mask_shape, "bool"), m.input("x", (2, 3, 7)), m.input("y", (3, 7))
    sides = [(x, y), (x, 0.0), (0.5, y), (x, -1e9), (-np.inf, x), (np.nan, y), (0.0, -np.inf)]
    model = Converted(tmp_path, m.pack(*(m.op("Where", mask, *pair) for pair in sides)), verify=False)
    inputs = rng.random(mask_shape) < 0.5, rng.choice(SPECIAL, (2, 3, 7)), rng.choice(SPECIAL, (3, 7))
    backends = EVERY_BACKEND if mask_shape == (2, 1, 7) else EVERY_BACKEND[:2]
    model.assert_gives_the_sources(*inputs, backends=backends, rtol=0, atol=0)


@pytest.mark.parametrize("operator", ["SELECT", "SELECT_V2"])
def test_a_missing_row_stays_out_after_a_dense_layer(operator, tmp_path):
    m = Maker()
    keep = m.input(B(3, 8))
    dense = m.op("FULLY_CONNECTED", m.input(F(3, 4)), W(8, 4), W(8), out=F(3, 8))
    m.output(m.op(operator, keep, dense, np.zeros((3, 8), "f4"), out=F(3, 8)))
    x = W(3, 4)
    x[1] = np.nan
    Converted(tmp_path, m.pack()).assert_gives_the_sources(np.repeat([True, False, True], 8).reshape(3, 8), x)


def test_rows_that_see_no_key_are_masked_out(tmp_path):
    text = """(float[1,6,8] x, bool[1,1,6] keys) => (float[1,6,8] y) {
        q = MatMul(x, w) t = Transpose<perm=[0,2,1]>(x) s = MatMul(q, t) seen = And(keys, causal)
        h = Where(seen, s, never) p = Softmax(h) o = MatMul(p, x)
        rows = Transpose<perm=[0,2,1]>(keys) y = Where(rows, o, zero)}"""
    content = parsed(text, w=W(8, 8), causal=np.tri(6, dtype=bool), never=np.float32(-np.inf), zero=np.float32(0))
    model = Converted(tmp_path, content)
    model.assert_gives_the_sources(W(1, 6, 8), np.arange(6).reshape(1, 1, 6) >= 2)
    assert "Gather" not in model.kinds


def test_a_nan_that_is_discarded_after_an_int8_layer_aborts_nothing():
    b = Sketch()
    x, keep = b.input(2, 2), b.input(2, 1, data_type=BOOL)
    stored = b.quantize(b.div(x, b.cast(keep, F32)), DataType.QAsymmS8, Quantization.per_tensor(0.5))
    draft = b.giving(b.select(keep, products.dense(b, b.dequantize(stored), b.constant(np.ones((1, 2)))), 7.0))
    assert computed(draft, [1, 2, 0, 0], [True, False])[0].tolist() == [[3], [7]]


@pytest.mark.parametrize("axis", [0, 1])
def test_a_guard_after_a_softmax_catches_every_nan(axis, tmp_path):
    m = OnnxMaker()
    shares = m.op("Softmax", m.op("Add", m.op("MatMul", m.input("x", (9, 2)), W(2, 9)), W(9, 9)), axis=axis)
    x = W(9, 2)
    x[3:5] = [[np.nan, 0], [np.inf, 0]]
    model = Converted(tmp_path, m.pack(m.op("Where", m.op("IsNaN", shares), 0.0, shares)))
    model.assert_gives_the_sources(x)
    assert "Tile" not in model.kinds


def test_the_log_sum_exp_of_a_masked_row_is_minus_infinity(tmp_path):
    m = OnnxMaker()
    scores = m.op("Where", m.input("seen", (3, 4), "bool"), m.input("x", (3, 4)), -np.inf)
    model = Converted(tmp_path, m.pack(m.op("ReduceLogSumExp", scores, [1])))
    model.assert_gives_the_sources(np.tri(3, 4, -1, dtype=bool), W(3, 4))


def test_a_threshold_gives_zero_for_nan(tmp_path):
    m = OnnxMaker()
    model = Converted(tmp_path, m.pack(m.op("ThresholdedRelu", m.input("x", (7,)), alpha=-3.0)))
    model.assert_gives_the_sources(SPECIAL)


def test_sides_that_are_provably_finite_take_one_product():
    b = Sketch()
    mask = b.input(4, data_type=BOOL)
    draft = b.giving(b.select(mask, b.sigmoid(b.cast(b.input(4, data_type=I32), F32)), 0.0))
    assert variants(draft) == ["Cast", "Activation.Sigmoid", "Cast", "ElementwiseBinary.Mul"]


def guarded(body, **constants):
    """`body` makes p from x and n, and only runs for an n from 1 to 9."""
    text = f"""(float[3,4] x, int64[1] n) => (float[1,4] y) {{
        above = Greater(n, zero) below = Less(n, ten) known = And(above, below)
        y = If(known)<then_branch = a() => (float[1,4] p) {{ {body} }},
                      else_branch = b() => (float[1,4] q) {{ q = Identity(other) }}>}}"""
    return parsed(text, zero=0, ten=10, other=W(1, 4), **constants)


MEAN = "f = Cast<to=1>(n) s = ReduceMax(x, first) z = Mul(s, f) mean = Div(z, f) "
BRANCHES = {
    "mean": guarded(MEAN + "p = MatMul(mean, w)", first=[0], w=W(4, 4)),
    "quantised": guarded(
        MEAN + "i = QuantizeLinear(mean, step) p = DequantizeLinear(i, step)", first=[0], step=np.float32(1 / 16)
    ),
    "table": guarded("p = Gather(table, n)", table=W(10, 4)),
    "elements": guarded("i = Expand(n, row) p = GatherElements(table, i)", row=[1, 4], table=W(10, 4)),
    "coordinates": guarded("i = Unsqueeze(n, first) p = GatherND(table, i)", first=[0], table=W(10, 4)),
    "quotient": guarded("i = Div(nine, n) p = Gather(table, i)", nine=9, table=W(10, 4)),
    "remainder": guarded("i = Mod(nine, n) p = Gather(table, i)", nine=9, table=W(10, 4)),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_a_branch_that_is_not_taken_does_no_harm(name, tmp_path):
    model = Converted(tmp_path, BRANCHES[name])
    for n in (4, 0, 5000, -70, 2_000_000_000):
        model.assert_gives_the_sources(np.round(W(3, 4) * 16) / 16, np.array([n]))


def test_a_tflite_branch_that_is_not_taken_reads_no_table(tmp_path):
    m = Maker()
    then_index, then = m.subgraph()
    quotient = then.op("FLOOR_DIV", np.int32([9]), then.input(N(1)), out=N(1))
    then.output(then.op("GATHER", W(10, 4), quotient, out=F(1, 4)))
    else_index, otherwise = m.subgraph()
    otherwise.output(otherwise.op("ADD", otherwise.op("CAST", otherwise.input(N(1)), out=F(1)), W(1, 4), out=F(1, 4)))
    n = m.input(N(1))
    is_positive = m.op("GREATER", n, np.int32([0]), out=B(1))
    m.output(m.op("IF", is_positive, n, out=F(1, 4), then_subgraph_index=then_index, else_subgraph_index=else_index))
    model = Converted(tmp_path, m.pack())
    for given in (2, 0, -1):
        model.assert_gives_the_sources(np.int32([given]))
