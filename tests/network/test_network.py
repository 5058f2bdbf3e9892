"""The public API for building networks by hand."""

import dataclasses

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.network import DataType, TensorInfo
from tests.passes.support import Sketch
from tests.support.oracle import run_real


def test_tensor_info_counts():
    info = TensorInfo([2, 3, 4], DataType.QSymmS16, nn.Quantization.per_tensor(0.1))
    assert (info.shape, info.num_dimensions, info.num_elements, info.num_bytes) == ((2, 3, 4), 3, 24, 48)
    assert info == TensorInfo((2, 3, 4), DataType.QSymmS16, nn.Quantization.per_tensor(np.float32(0.1)))


def test_per_axis_scales_must_fit_their_axis():
    assert TensorInfo((3, 2), DataType.QSymmS8, nn.Quantization.per_axis([1, 2], 1)).quantization.scales == (1, 2)
    with pytest.raises(armnnc.NetworkError, match="2 scales do not fit axis 0"):
        TensorInfo((3, 2), DataType.QSymmS8, nn.Quantization.per_axis([1, 2], 0))


def test_a_tensor_is_a_view_of_its_memory():
    memory = bytearray(8)
    nn.Tensor(TensorInfo((2,)), memory).data[1] = 1
    assert np.frombuffer(memory, "f4").tolist() == [0, 1]


def test_a_constant_is_read_only_and_leaves_its_array_writable():
    array = np.zeros(6, "f4")
    constant = nn.ConstTensor(TensorInfo((2, 3)), array)
    with pytest.raises(ValueError, match="read-only"):
        constant.data[0, 0] = 1
    array[5] = 7
    assert constant.data[1, 2] == 7


@pytest.mark.parametrize("memory", [bytes(23), np.zeros(6, "i4"), np.zeros((3, 4), "f4")[:, :2]])
def test_memory_that_does_not_fit_is_refused_and_never_copied(memory):
    with pytest.raises(armnnc.NetworkError):
        nn.Tensor(TensorInfo((2, 3)), memory)


def test_descriptors_have_arm_nns_defaults_and_value_equality():
    assert vars(nn.ArgMinMaxDescriptor()) == {
        "function": nn.ArgMinMaxFunction.Min,
        "axis": -1,
        "output_type": DataType.Signed32,
    }
    assert vars(nn.MeanDescriptor()) == {"axis": (), "keep_dims": False}
    assert vars(nn.LogSoftmaxDescriptor()) == {"beta": 1, "axis": -1}
    assert {nn.MeanDescriptor([1, 2]), nn.MeanDescriptor((1, 2))} == {nn.MeanDescriptor(np.array([1, 2]))}
    assert nn.SoftmaxDescriptor() != nn.LogSoftmaxDescriptor()
    with pytest.raises(dataclasses.FrozenInstanceError):
        nn.MeanDescriptor().keep_dims = True


def test_stack_checks_its_inputs():
    stack, x = nn.StackDescriptor(axis=1, num_inputs=2, input_shape=(3, 4)), TensorInfo((3, 4))
    assert stack.infer(x, x).shape == (3, 2, 4)
    with pytest.raises(armnnc.NetworkError, match="num_inputs is 2"):
        stack.infer(x)
    with pytest.raises(armnnc.NetworkError, match="input_shape"):
        stack.infer(x, TensorInfo((4, 3)))


@pytest.mark.parametrize(
    ("function", "arguments", "shape"),
    [
        (nn.output_shape_of_reshape, ((2, 3, 4), (4, -1)), (4, 6)),
        (nn.output_shape_of_reshape, ((2, 3, 4), (0, -1, 0)), (2, 3, 4)),
        (nn.output_shape_of_reshape, ((1, 1), ()), ()),
        (nn.output_shape_of_expand_dims, ((1, 8, 2), -3), (1, 1, 8, 2)),
        (nn.output_shape_of_expand_dims, ((1, 8, 2), np.int32(-1)), (1, 8, 2, 1)),
        (nn.output_shape_of_expand_dims, ((3, 4), (-1, 0)), (1, 3, 4, 1)),
        (nn.output_shape_of_squeeze, ((1, 3, 1),), (3,)),
        (nn.output_shape_of_squeeze, ((1, 3, 1), (-1,)), (1, 3)),
    ],
)
def test_shape_rules(function, arguments, shape):
    assert function(*arguments) == shape


def test_allow_zero_keeps_a_zero():
    assert nn.output_shape_of_reshape((0, 3), (3, 0), allow_zero=True) == (3, 0)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (nn.output_shape_of_reshape, ((2, 3), (-1, -1))),
        (nn.output_shape_of_reshape, ((2, 3), (4, -1))),
        (nn.output_shape_of_reshape, ((2, 3), (7,))),
        (nn.output_shape_of_reshape, ((6,), (6, 0))),
        (nn.output_shape_of_expand_dims, ((2, 3), 3)),
        (nn.output_shape_of_expand_dims, ((2, 3), (0, -4))),
        (nn.output_shape_of_squeeze, ((2, 3), (0,))),
    ],
)
def test_impossible_shapes(function, arguments):
    with pytest.raises(armnnc.NetworkError):
        function(*arguments)


def test_a_network_built_by_hand_saves_loads_and_runs(tmp_path):
    network = nn.Network()
    x = network.add_input("x", TensorInfo((2, 3)))
    weights = network.add_constant(nn.ConstTensor(TensorInfo((3, 1)), np.array([1, 10, 100], "f4")))
    network.add_output("y", network.add_layer(nn.FullyConnectedDescriptor(), x, weights).output)
    armnnc.save(network, tmp_path / "net.armnn")
    assert armnnc.run(tmp_path / "net.armnn", {"x": [[1, 2, 3], [4, 5, 6]]})["y"].tolist() == [[321], [654]]


def test_the_reference_pass_frees_tensors_after_their_last_use():
    import weakref

    from armnnc.reference.interpreter import Interpreter

    network = nn.Network()
    x = network.add_input("x", TensorInfo((4,)))
    for _ in range(9):
        x = network.add_layer(nn.FloorDescriptor(), x).output
    network.add_output("y", x)
    seen, alive = [], []

    def observe(value, array):
        seen.append(weakref.ref(array))
        alive.append(sum(reference() is not None for reference in seen))
        return array

    Interpreter(network).run([np.ones(4, "f4")], observe)
    assert max(alive) == 2


@pytest.mark.parametrize("is_dead", [True, False])
def test_a_wrong_stated_shape_is_damage_only_in_a_layer_that_runs(is_dead, tmp_path):
    b, file = Sketch(), tmp_path / "m.armnn"
    x = b.input(1)
    pair = b.emit(nn.StackDescriptor(0, 2, (1,)), x, x)
    b.draft.network.add_output("y", b.sigmoid(x) if is_dead else pair)
    armnnc.save(b.draft.network, file)
    stated, wrong = (np.array(shape, "<u4").tobytes() for shape in ([2, 2, 1], [1, 2, 1]))
    assert file.read_bytes().count(stated) == 1
    file.write_bytes(file.read_bytes().replace(stated, wrong))
    if is_dead:
        assert len(armnnc.load(file).layers) == 2
        np.testing.assert_allclose(run_real(file, [np.zeros(1, "f4")])[0], [0.5])
    else:
        with pytest.raises(armnnc.ArmnncError, match="gives shapes"):
            armnnc.load(file)
