"""A malformed node is the model's fault, and an accident in a lowering is ours."""

import numpy as np
import pytest

import armnnc
from armnnc.api.inspection import inspect_file
from armnnc.errors import InternalError
from armnnc.files import opened
from armnnc.options.model import ParseOptions
from armnnc.parsers.driver import Driver
from armnnc.parsers.formats import read_source
from armnnc.parsers.onnx.context import onnx_op
from armnnc.parsers.scope import Scope
from armnnc.parsers.tflite.context import tflite_op
from tests.cases import CASES
from tests.support.command import saved
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec

KERNEL = np.ones((2, 2, 1, 1), np.float32)


def onnx_node(operator, shape, *constants, **attributes):
    m = OnnxMaker()
    return m.pack(m.op(operator, m.input("x", shape), *constants, out="y", **attributes))


def tflite_node(operator, shape, *constants, **options):
    m = Maker()
    m.output(m.op(operator, m.input(Spec(shape)), *constants, out=Spec(name="y"), **options))
    return m.pack()


def failure(folder, content):
    with pytest.raises(armnnc.ArmnncError) as caught:
        armnnc.convert(saved(folder, content), folder / "m.armnn", verify=False)
    return caught.value


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (onnx_node("Transpose", (2, 3), perm=1), "the attribute perm has the wrong type"),
        (onnx_node("Softmax", (2, 3), axis="last"), "the attribute axis has the wrong type"),
        (onnx_node("Gelu", (2, 3), approximate="erf"), "the approximate 'erf' is not supported"),
        (onnx_node("EyeLike", (2, 3, 4)), "it breaks ONNX's rules"),
        (onnx_node("Trilu", (3,)), "its input 0 must have rank 2 or more, not shape [3]"),
        (onnx_node("Slice", (4,), [0], [2], [0], [0]), "a step is 0"),
        (onnx_node("com.microsoft.BiasGelu", (2, 3), [1.0, 2.0]), "bias must have shape [3], not [2]"),
        (tflite_node("MATRIX_SET_DIAG", (3,), [1.0]), "its input 0 must have rank 2 or more"),
        (onnx_node("LRN", (1, 2, 3, 3), size=0), "the size must be positive"),
        (onnx_node("EyeLike", (2, 3), zzzz=1).replace(b"zzzz", b"\xff\xff\xffz"), "is not supported"),
        (tflite_node("REVERSE_SEQUENCE", (2, 3), [1, 2], seq_dim=2), "axis 2"),
        (tflite_node("PAD", (3,), [1]), "paddings and crops are pairs of integers"),
        (tflite_node("STRIDED_SLICE", (3,), [0, 0], [1, 1], [1, 1]), "it slices 2 axes of a tensor of rank 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_node_is_refused_with_its_reason(content, reason, tmp_path):
    error = failure(tmp_path, content)
    assert error.exit_code == 3
    assert "node 0 'y'" in str(error)
    assert reason in str(error)


@pytest.mark.parametrize(
    ("lowering", "content"),
    [
        (onnx_op.find("Conv"), onnx_node("Conv", (1, 2, 3, 3), KERNEL, strides=[1, 1])),
        (onnx_op.find("Resize", 20), onnx_node("Resize", (1, 1, 2, 2), np.zeros(0, "f4"), [1.0, 1.0, 2.0, 2.0])),
        (onnx_op.find("com.microsoft.FastGelu"), onnx_node("com.microsoft.FastGelu", (3,))),
        (tflite_op.find("FULLY_CONNECTED"), tflite_node("FULLY_CONNECTED", (1, 2), KERNEL[..., 0, 0])),
    ],
    ids=["Conv", "Resize", "FastGelu", "FULLY_CONNECTED"],
)
def test_a_bug_in_a_lowering_is_an_internal_error_that_names_the_node(lowering, content, tmp_path, monkeypatch):
    armnnc.convert(saved(tmp_path, content), tmp_path / "m.armnn", verify=False)
    monkeypatch.setattr(lowering, "function", lambda *operands, **attributes: None.shape)
    error = failure(tmp_path, content)
    assert isinstance(error, InternalError)
    assert error.exit_code == 70
    assert "internal error of armnnc at node 0 'y'" in str(error)
    assert isinstance(error.__cause__, AttributeError)


def test_no_sound_node_is_called_malformed(tmp_path, monkeypatch):
    """Otherwise a bug in its lowering would be blamed on the model."""
    objections, lower = {}, Scope.lower

    def checked(scope, node):
        lower(scope, node)
        inputs = [key and scope.value(key) for key in node.inputs]
        if reason := scope.graph.why_malformed(node, inputs):
            objections[case.name, node.operator] = reason

    monkeypatch.setattr(Scope, "lower", checked)
    for case in CASES:
        with opened(saved(tmp_path, case.make(), case.name)) as file:
            Driver(read_source(file), ParseOptions()).run()
    assert not objections, "\n".join(f"{node}: {reason}" for node, reason in objections.items())


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (
            onnx_node("MaxRoiPool", (1, 1, 2, 2), [[0.0] * 5], pooled_shape=[1, 1]),
            "armnnc does not convert this operator",
        ),
        (onnx_node("com.microsoft.Inverse", (2, 2)), "armnnc does not convert this operator"),
        (tflite_node("BUCKETIZE", (3,)), "armnnc does not convert this operator"),
        (onnx_node("own.Step", (3,)), "it is a custom operator"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_missing_lowering_is_blamed_on_neither_the_model_nor_arm_nn(content, reason, tmp_path):
    assert reason in str(failure(tmp_path, content))


def test_a_model_without_outputs_is_refused_and_can_be_inspected(tmp_path):
    m = Maker()
    m.op("ABS", m.input(Spec((3,))), out=Spec(name="y"))
    assert "no outputs" in str(failure(tmp_path, m.pack()))
    assert inspect_file(saved(tmp_path, m.pack()), ParseOptions())["outputs"] == []
