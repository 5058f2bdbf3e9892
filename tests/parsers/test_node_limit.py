"""A model that is too large once unrolled is refused before it is unrolled."""

import onnx
import pytest

import armnnc
from armnnc.parsers.scope import Scope

NESTED = """<ir_version: 8, opset_import: ["": 17]>
g (float[2] x) => (float[2] y) <int64 n = {2000}, bool t = {1}> {
    y = Loop(n, t, x) <body = outer (int64 i, bool c, float[2] a) => (bool d, float[2] e) {
        d = Identity(c)
        e = Loop(n, t, a) <body = inner (int64 j, bool f, float[2] k) => (bool l, float[2] m) {
            l = Identity(f)
            m = Identity(k)
        }>
    }>
}"""


def test_nested_loops_are_refused_after_two_trips(tmp_path, monkeypatch):
    onnx.save(onnx.parser.parse_model(NESTED), source := tmp_path / "m.onnx")
    lowered, lower = [], Scope.lower
    monkeypatch.setattr(Scope, "lower", lambda scope, node: lowered.append(node) or lower(scope, node))
    with pytest.raises(armnnc.UnsupportedModelError, match="500,000 nodes once unrolled"):
        armnnc.convert(source, tmp_path / "m.armnn", verify=False)
    assert len(lowered) < 20_000
