"""An output that a node names, and that nothing reads, is no reason to refuse a model."""

import numpy as np
import onnx
import pytest

import armnnc
from tests.cases.tflite.rows import B, F, N
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker

ONES = np.ones(4, np.float32)


def skip_norm():
    m = OnnxMaker()
    x = m.input("x", (1, 2, 4))
    return m.pack(m.op("com.microsoft.SkipLayerNormalization", x, x, ONES, out=4)[0])


def wide_pool():
    """Its indices would take more steps than are unrolled."""
    m = OnnxMaker()
    return m.pack(m.op("MaxPool", m.input("x", (1, 1, 70, 70)), kernel_shape=[70, 70], out=2)[0])


def parsed(body):
    header = '<ir_version: 10, opset_import: ["" : 20, "local" : 1]>'
    return lambda: onnx.parser.parse_model(header + body).SerializeToString()


BRANCHES = """g (bool c, float[4] x) => (float[4] y) {
    y, unread = If (c) <
        then_branch = t () => (a, b) { a = Neg (x)  b = Unique (x) },
        else_branch = e () => (d, f) { d = Abs (x)  f = Concat <axis = 0> (x, x) }>
}"""
FUNCTION = """g (float[4] x) => (float[4] y) { y, unread = local.both (x) }
<domain: "local", opset_import: ["" : 20]> both (x) => (a, b) { a = Neg (x)  b = Unique (x) }"""


def tflite_branches():
    m = Maker()
    index, body = m.subgraph()
    x = body.input(F(4))
    body.output(body.op("NEG", x, out=F(4)), body.op("UNIQUE", x, out=[F(4), N(4)], idx_out_type=2)[0])
    branches = {"then_subgraph_index": index, "else_subgraph_index": index}
    m.output(m.op("IF", m.input(B(1)), m.input(F(4)), out=[F(4), F(4)], **branches)[0])
    return m.pack()


@pytest.mark.parametrize("make", [skip_norm, wide_pool, parsed(BRANCHES), parsed(FUNCTION), tflite_branches])
def test_the_model_converts_and_verifies(make, tmp_path):
    (tmp_path / "source").write_bytes(make())
    assert armnnc.convert(tmp_path / "source", tmp_path / "model.armnn").verified
