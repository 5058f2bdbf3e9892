"""The reference pass against the real CpuRef, for each layer and for the faults that it must share."""

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from tests.cases.layers import LAYERS, F, Q, const, random
from tests.support.oracle import run_real
from tests.support.three_ways import assert_close

NOT_RUN = ("Merge-", "Switch-", "StandIn-", "QuantizedLstm-")


def check_against_real(network, path):
    armnnc.save(network, path)
    inputs = [random(binding.info) for binding in network.inputs]
    ours = armnnc.run(path, dict(enumerate(inputs)))
    for got, want, binding in zip(ours.values(), run_real(path, inputs), network.outputs, strict=True):
        assert_close(np.atleast_1d(got), want, binding, steps=1)
    return list(ours.values())


def check_both_reject(network, path):
    armnnc.save(network, path)
    inputs = [random(binding.info) for binding in network.inputs]
    with pytest.raises(armnnc.NetworkError, match="Arm NN cannot run"):
        run_real(path, inputs)
    with pytest.raises(armnnc.NetworkError):
        armnnc.run(path, dict(enumerate(inputs)))


@pytest.mark.parametrize("name", [name for name in LAYERS if not name.startswith("ScatterNd")])
def test_layer(name, tmp_path):
    (check_both_reject if name.startswith(NOT_RUN) else check_against_real)(LAYERS[name], tmp_path / "layer.armnn")


def chain(info, *steps):
    network = nn.Network()
    x = network.add_input("x", info)
    for descriptor, *constants in steps:
        x = network.add_layer(descriptor, x, *map(network.add_constant, constants)).output
    network.add_output("y", x)
    return network


def test_a_mirror_pad_before_a_convolution_turns_to_zeros_unless_it_has_a_value(tmp_path):
    ones = nn.ConstTensor(F(1, 3, 3, 1), np.ones(9, "f4"))
    convolution = nn.Convolution2dDescriptor(data_layout=nn.DataLayout.NHWC), ones
    for value, corner in ((0, 4), (0.5, 9)):
        network = chain(
            F(1, 3, 3, 1),
            [nn.PadDescriptor([(0, 0), (1, 1), (1, 1), (0, 0)], value, nn.PaddingMode.Reflect)],
            convolution,
        )
        check_against_real(network, tmp_path / "pad.armnn")
        assert armnnc.run(network, {"x": np.ones((1, 3, 3, 1))})["y"].flat[0] == corner


def test_float16_saturates(tmp_path):
    network = chain(
        nn.TensorInfo((4,), nn.DataType.Float16), [nn.ActivationDescriptor(nn.ActivationFunction.Linear, 1e9)]
    )
    assert check_against_real(network, tmp_path / "half.armnn")[0].tolist() == [65504] * 4


INTEGERS = nn.TensorInfo((2, 3), nn.DataType.Signed32)
REJECTED = {
    "integer transpose": chain(INTEGERS, [nn.TransposeDescriptor((1, 0))]),
    "rank-5 slice": chain(F(1, 1, 2, 2, 2), [nn.SliceDescriptor((0,) * 5, (1,) * 5)]),
    "quantised floor": chain(Q(4), [nn.FloorDescriptor()]),
    "mixed types": chain(INTEGERS, [nn.ElementwiseBinaryDescriptor(), const(F(2, 3))]),
    "boolean constant": chain(
        INTEGERS.with_type(nn.DataType.Boolean),
        [nn.LogicalBinaryDescriptor(), const(INTEGERS.with_type(nn.DataType.Boolean))],
    ),
    "int8 weights on floats": chain(F(2, 3), [nn.FullyConnectedDescriptor(), const(Q(3, 2))]),
    "index out of range": chain(F(2, 3), [nn.GatherDescriptor(), nn.ConstTensor(INTEGERS, np.full(6, 2, "i4"))]),
}


@pytest.mark.parametrize("name", REJECTED)
def test_what_arm_nn_rejects_the_reference_pass_rejects(name, tmp_path):
    check_both_reject(REJECTED[name], tmp_path / "rejected.armnn")
