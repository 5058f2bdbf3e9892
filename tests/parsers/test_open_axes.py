"""An open axis that is not named as a batch becomes 1 only where nothing mixes values along it."""

import numpy as np
import pytest

import armnnc
from tests.cases.weights import W
from tests.support.converting import Converted
from tools.onnx_maker import OnnxMaker


def as_picture(m, x):
    """The open axis becomes the height."""
    return m.op("Reshape", x, [1, 1, -1, 6])


MIXING = {
    "recurrence": lambda m, x: m.op("LSTM", m.op("Unsqueeze", x, [1]), W(1, 8, 6), W(1, 8, 2), hidden_size=2),
    "attention": lambda m, x: m.op("MatMul", m.op("MatMul", x, m.op("Transpose", x)), x),
    "softmax": lambda m, x: m.op("Softmax", x, axis=0),
    "mean": lambda m, x: m.op("Sub", x, m.op("ReduceMean", x, [0])),
    "running sum": lambda m, x: m.op("CumSum", x, 0),
    "convolution": lambda m, x: m.op("Conv", as_picture(m, x), W(2, 1, 3, 1), pads=[1, 0, 1, 0]),
    "difference": lambda m, x: m.op("Sub", x, m.op("Slice", x, [0], [1], [0])),
}
APART = {
    "dense": lambda m, x: m.op("Softmax", m.op("MatMul", x, W(6, 3))),
    "transposed": lambda m, x: m.op("ReduceMax", m.op("MatMul", W(3, 6), m.op("Transpose", x)), [0]),
    "folded": lambda m, x: m.op("Conv", as_picture(m, x), W(2, 1, 1, 3), pads=[0, 1, 0, 1]),
    "recurrence": lambda m, x: m.op("LSTM", m.op("Unsqueeze", x, [0]), W(1, 8, 6), W(1, 8, 2), hidden_size=2),
    "sorted": lambda m, x: m.op("TopK", x, [4], out=2)[0],
    "quantised": lambda m, x: m.op("DequantizeLinear", *m.op("DynamicQuantizeLinear", x, out=3)),
    "looked up": lambda m, x: m.op("Gather", np.eye(6, dtype="f4"), m.op("ArgMax", x, axis=1)),
}


def converted(folder, build, symbol, **options):
    m = OnnxMaker()
    return Converted(folder, m.pack(build(m, m.input("x", (symbol, 6)))), verify=False, **options)


@pytest.mark.parametrize("name", MIXING)
def test_an_axis_along_which_values_mix_needs_a_size(name, tmp_path):
    for symbol, flag in (("T", "--dim T=16"), ("N", "--dim N=16"), (None, "--shape x=D0,6")):
        with pytest.raises(armnnc.UnsupportedModelError, match="is no batch") as refusal:
            converted(tmp_path, MIXING[name], symbol)
        assert refusal.value.advice.endswith(flag)
    assert converted(tmp_path, MIXING[name], "T", dims={"T": 1}).network.inputs[0].info.shape == (1, 6)


@pytest.mark.parametrize("name", APART)
def test_an_axis_whose_items_stay_apart_becomes_1(name, tmp_path):
    assert converted(tmp_path, APART[name], "unk__7").network.inputs[0].info.shape == (1, 6)


def test_an_axis_that_is_called_a_batch_need_not_be_one(tmp_path):
    with pytest.raises(armnnc.UnsupportedModelError, match="is no batch"):
        converted(tmp_path, MIXING["mean"], "batch_size")
