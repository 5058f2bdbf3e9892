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
    for symbol, flag in (("T", "--dim T=SIZE"), ("N", "--dim N=SIZE"), (None, "--shape x=SIZE,6")):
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


def test_each_open_axis_of_an_input_is_tried(tmp_path):
    m = OnnxMaker()
    content = m.pack(m.op("LSTM", m.input("x", ("T", "batch", 3)), W(1, 8, 3), W(1, 8, 2), hidden_size=2))
    with pytest.raises(armnnc.UnsupportedModelError, match=r"0 \('T'\) is no batch"):
        Converted(tmp_path, content)


def test_sizes_that_the_weights_fix_are_inferred(tmp_path):
    m = OnnxMaker()
    x = m.op("Conv", m.input("x", (1, "bands", "frames")), W(4, 7, 3), pads=[1, 1], strides=[2])
    model = Converted(tmp_path, m.pack(m.op("Add", x, W(4, 25))))
    assert model.network.inputs[0].info.shape == (1, 7, 50) and "'bands' is 7" in model.notes("note")


def test_a_size_that_the_weights_only_bound_is_left_to_the_user(tmp_path):
    m = OnnxMaker()
    x = m.op("Conv", m.input("x", (1, "bands", "frames")), W(4, 7, 1))
    content = m.pack(m.op("Add", x, m.op("Slice", W(4, 25), [0], m.op("Shape", x, start=2), [1])))
    with pytest.raises(armnnc.UnsupportedModelError) as refusal:
        Converted(tmp_path, content)
    assert refusal.value.advice.endswith("add: --dim frames=SIZE")
