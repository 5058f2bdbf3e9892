"""Holds the predicted answers of CpuAcc and GpuAcc against the real ones, under emulation."""

import os

import pytest

import armnnc
from armnnc import network as nn
from tests.cases import CASES
from tests.support.oracle import accepted_by
from tests.support.three_ways import check_on_real, convert_case

# Running on the emulated CpuAcc takes about a second a case; `make test-devices` runs them all.
EVERY = 1 if os.environ.get("ARMNNC_ALL_CASES") else 12
ON_DEVICE = [case for position, case in enumerate(CASES) if position % EVERY == 0 or "device" in case.name]


@pytest.mark.parametrize("share", range(4))
def test_check_predicts_the_back_ends_on_the_operator_table(share, tmp_path):
    files = []
    for case in CASES[share::4]:
        (tmp_path / case.name).mkdir()
        files.append(convert_case(case, tmp_path / case.name)[1])
    for backend in ("CpuAcc", "GpuAcc"):
        predicted = {file.parent.name: armnnc.check(file, backend=backend).verdict == "accepted" for file in files}
        real = dict(zip(predicted, accepted_by(backend, files)))
        assert {name: real[name] for name in real if real[name] != predicted[name]} == {}, backend
        assert sum(real.values()) > 0.9 * len(real)


@pytest.mark.parametrize("case", ON_DEVICE, ids=lambda case: case.name)
def test_cpu_acc_computes_what_the_source_does(case, tmp_path):
    source, file = convert_case(case, tmp_path)
    if armnnc.check(file, backend="CpuAcc").verdict == "accepted":
        check_on_real(case, source, file, backend="CpuAcc", tolerance=1e-4)
    else:
        assert accepted_by("CpuAcc", [file]) == [False]


def single_layer(descriptor, *infos):
    network = nn.Network()
    inputs = [network.add_input(f"x{position}", info) for position, info in enumerate(infos)]
    network.add_output("y", network.add_layer(descriptor, *inputs, name="risky").output)
    return network


FLOATS = nn.TensorInfo((2, 2, 2, 2))
FOREIGN = {
    "rank-5 transpose": (nn.TransposeDescriptor((4, 3, 2, 1, 0)), nn.TensorInfo((2, 3, 2, 3, 2))),
    "ceil": (nn.ElementwiseUnaryDescriptor(nn.UnaryOperation.Ceil), FLOATS),
    "shape": (nn.ShapeDescriptor(), FLOATS),
    "mirror pad": (nn.PadDescriptor([(0, 0), (1, 1), (1, 1), (0, 0)], 0.5, nn.PaddingMode.Reflect), FLOATS),
    "broadcast product": (nn.BatchMatMulDescriptor(), FLOATS, nn.TensorInfo((1, 1, 2, 2))),
    "broadcast product of the first": (nn.BatchMatMulDescriptor(), nn.TensorInfo((1, 1, 2, 2)), FLOATS),
}


@pytest.mark.parametrize("backend", ["CpuAcc", "GpuAcc"])
def test_check_predicts_layers_that_armnnc_never_writes(backend, tmp_path):
    files = [tmp_path / f"{position}.armnn" for position in range(len(FOREIGN))]
    for file, arguments in zip(files, FOREIGN.values()):
        armnnc.save(single_layer(*arguments), file)
    reports = dict(zip(FOREIGN, (armnnc.check(file, backend=backend) for file in files)))
    assert {name: report.verdict == "accepted" for name, report in reports.items()} == dict(
        zip(FOREIGN, accepted_by(backend, files))
    )
    (declined,) = reports["rank-5 transpose"].declined[backend]
    assert (declined.location, declined.layer, declined.reason) == (
        "layer 'risky'",
        "Transpose",
        "the rank must be 4 or less",
    )
