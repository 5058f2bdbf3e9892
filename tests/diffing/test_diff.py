"""armnnc diff: each kind of difference is named, and what is no difference is not."""

import json

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from tests.support.command import SAMPLES, TFLITE, TFLITE_INT8, command

WEIGHTS = np.arange(12, dtype="f4").reshape(3, 4) / 8


def network(*, weights=WEIGHTS, bound=6.0, swap=False, extra=False, output="y", prefix="", size=4, tanh_first=False):
    net = nn.Network()
    x = net.add_input("x", nn.TensorInfo((1, size)))
    matrix = net.add_constant(nn.ConstTensor(nn.TensorInfo(weights.shape), weights))
    dense = nn.FullyConnectedDescriptor(transpose_weight_matrix=True)
    x = net.add_layer(dense, x, matrix, name=f"{prefix}dense").output
    if extra:
        x = net.add_layer(nn.ElementwiseUnaryDescriptor(nn.UnaryOperation.Neg), x, name="extra").output
    branches = {
        "clip": nn.ActivationDescriptor(nn.ActivationFunction.BoundedReLu, bound, 0.0),
        "tanh": nn.ActivationDescriptor(nn.ActivationFunction.TanH, 1.0, 1.0),
    }
    made = {
        name: net.add_layer(branches[name], x, name=prefix + name).output
        for name in sorted(branches, reverse=tanh_first)
    }
    operands = [made[name] for name in sorted(made, reverse=swap)]
    difference = nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Sub)
    net.add_output(output, net.add_layer(difference, *operands, name=f"{prefix}sub").output)
    return net


@pytest.fixture
def files(tmp_path):
    def save(**changes):
        armnnc.save(network(), tmp_path / "a.armnn")
        armnnc.save(network(**changes), tmp_path / "b.armnn")
        return tmp_path / "a.armnn", tmp_path / "b.armnn"

    return save


def test_names_and_order_of_layers_do_not_count(files):
    found = json.loads(command("diff", *files(prefix="new ", tanh_first=True), "--json").stdout)
    assert (found["equal"], found["renamed_layers"], found["outputs"][0]["identical"]) == (True, 4, True)


def test_a_weight_is_named_with_its_effect_on_the_data(files, tmp_path):
    changed = WEIGHTS.copy()
    changed[0, 1] += 0.5
    np.save(tmp_path / "x.npy", np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0]], "f4"))
    arguments = ["diff", *files(weights=changed), "--data", tmp_path / "x.npy"]
    found = json.loads(command(*arguments, "--json", status=1).stdout)
    assert (found["equal"], found["bindings"], found["layers"], found["samples"]) == (False, [], [], 3)
    (weights,), (output,) = found["weights"], found["outputs"]
    assert (weights["subject"], weights["changed"], weights["max_abs_error"]) == ("FullyConnected 'dense'", 1, 0.5)
    assert output["figures"]["max_abs_error"] == pytest.approx(0.5 - np.tanh(0.625) + np.tanh(0.125), rel=1e-4)
    text = command(*arguments, status=1).stdout.decode()
    assert "1 of 12 values differ, by up to 0.5" in text
    assert text.splitlines()[-1] == "different: bindings 0, layers 0, weight tensors 1"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"bound": 0.25}, ["changed Activation 'clip': a: 6.0 -> 0.25"]),
        ({"bound": 0.25, "prefix": "new "}, ["changed Activation 'clip': a: 6.0 -> 0.25"]),
        ({"output": "z"}, ["changed output 'y': name: 'y' -> 'z'"]),
        (
            {"swap": True},
            ["changed ElementwiseBinary 'sub': input 0 comes from: Activation 'clip' -> Activation 'tanh'"],
        ),
        (
            {"extra": True},
            [
                "changed Activation 'clip': input 0 comes from: FullyConnected 'dense' -> ElementwiseUnary 'extra'",
                "changed Activation 'tanh': input 0 comes from: FullyConnected 'dense' -> ElementwiseUnary 'extra'",
                "added ElementwiseUnary 'extra': Float32 [1, 3]",
            ],
        ),
    ],
)
def test_a_change_is_laid_where_it_is(changes, expected, files):
    found = armnnc.diff(*files(**changes))
    assert [f"{each.change} {each.subject}: {each.details[0]}" for each in found.bindings + found.layers] == expected
    assert (found.equal, found.weights, found.outputs[0].identical) == (False, [], "output" in changes)


def test_a_nan_equals_itself_and_nothing_else(files):
    spoiled = WEIGHTS.copy()
    spoiled[1, 1] = np.nan
    a, b = files(weights=spoiled)
    assert (armnnc.diff(b, b).equal, armnnc.diff(b, b).outputs[0].identical) == (True, True)
    assert (armnnc.diff(a, b).weights[0].changed, armnnc.diff(a, b).outputs[0].identical) == (1, False)


def test_files_that_take_other_inputs_are_not_run(files):
    text = command("diff", *files(size=6, weights=np.ones((3, 6), "f4")), status=1).stdout.decode()
    assert "changed: input 'x': tensor: Float32 [1, 4] -> Float32 [1, 6]" in text
    assert "not compared: A has no input like B's 'x'" in text


def test_a_quantised_file_is_compared_in_real_values(tmp_path):
    a, b = tmp_path / "a.armnn", tmp_path / "b.armnn"
    armnnc.convert(TFLITE, a, verify=False)
    armnnc.convert(TFLITE_INT8, b, verify=False)
    for pair in ((a, b), (b, a)):
        found = armnnc.diff(*pair, verification=armnnc.VerifyOptions(data=SAMPLES / "digits.npz"))
        assert (found.notes, found.outputs[0].figures.cosine > 0.99) == ([], True)
        assert 0 < max(each.max_rel_error for each in found.weights) < 0.01
    assert "clipped" in armnnc.diff(a, b).notes[0]
    assert "convert it first" in command("diff", TFLITE, a, status=4).errors


def test_a_file_of_zeros_does_not_agree_on_the_best_class(tmp_path):
    for name, weights in {"a": WEIGHTS, "b": 0 * WEIGHTS}.items():
        whole = network(weights=weights)
        armnnc.save(whole.ending_at([nn.Binding("y", 0, whole.layers[0].output)]), tmp_path / f"{name}.armnn")
    found = armnnc.diff(tmp_path / "a.armnn", tmp_path / "b.armnn", verification=armnnc.VerifyOptions(samples=200))
    assert found.outputs[0].figures.top1_agreement == found.outputs[0].accuracy.top1_agreement < 0.7
