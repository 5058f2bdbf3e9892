"""Holds the predicted answers of CpuAcc and GpuAcc against the real ones, and their results against the source's."""

import os
from itertools import product
from zlib import crc32

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.network.descriptors.layout import join_shape
from armnnc.runner import RejectedError
from tests.cases import CASES
from tests.passes.support import Sketch
from tests.support.oracle import accepted_by
from tests.support.three_ways import check_on_real, convert_case

# A case takes about a second on GpuAcc until its kernels are in Mesa's cache. `make test-devices` runs them all.
EVERY = {"CpuAcc": 4, "GpuAcc": 25}
# The only cases that a back end may decline. A conversion that loses another one fails the tests.
DETECTORS = {f"tflite-TFLite_Detection_PostProcess-{number}" for number in range(3)}
DECLINED = {"CpuAcc": DETECTORS, "GpuAcc": DETECTORS}
ON_DEVICES = [
    pytest.param(backend, case, id=f"{backend}-{case.name}")
    for backend, every in EVERY.items()
    for case in CASES
    # By name, so that a new case does not change which others run.
    if os.environ.get("ARMNNC_ALL_CASES") or crc32(case.name.encode()) % every == 0 or "device" in case.name
]


def predicted(backend, file):
    """Debian's CpuAcc lacks the float16 that `check` counts on, so nothing is predicted for such a file."""
    layers = armnnc.load(file).layers if backend == "CpuAcc" else []
    if any(value.data_type is nn.DataType.Float16 for layer in layers for value in (*layer.inputs, *layer.outputs)):
        return None
    return armnnc.check(file, backend=backend).verdict == "accepted"


def is_declined(backend, name, file):
    """Whether it is meant to be: by the list, or for its float16 on Debian's CpuAcc."""
    return name in DECLINED[backend] or predicted(backend, file) is None


def test_the_lists_of_declined_cases_name_only_cases():
    assert set().union(*DECLINED.values()) <= {case.name for case in CASES}


@pytest.mark.parametrize("share", range(4))
def test_check_predicts_the_back_ends_on_the_operator_table(share, tmp_path):
    files = []
    for case in CASES[share::4]:
        (tmp_path / case.name).mkdir()
        files.append(convert_case(case, tmp_path / case.name)[1])
    for backend in EVERY:
        real = dict(zip(files, accepted_by(backend, files)))
        mispredicted = {file.parent.name: real[file] for file in files if predicted(backend, file) is (not real[file])}
        assert mispredicted == {}, backend
        # Of the float16 files, Debian's CpuAcc takes those whose layers Arm NN can widen, so none is listed.
        listable = {file.parent.name: file for file in files if predicted(backend, file) is not None}
        declined = {name for name, file in listable.items() if not real[file]}
        assert declined == DECLINED[backend] & listable.keys(), backend


@pytest.mark.parametrize(("backend", "case"), ON_DEVICES)
def test_the_device_computes_what_the_source_does(backend, case, tmp_path):
    source, file = convert_case(case, tmp_path)
    try:
        check_on_real(case, source, file, backend=backend, tolerance=1e-4)
    except RejectedError as error:
        assert error.declined and is_declined(backend, case.name, file), error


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


def convolution_of_rows(kind, layout, batch, rows, filters, per_axis, stride, pad):
    b, int8, steps = Sketch(), nn.DataType.QAsymmS8, nn.Quantization.per_tensor(0.1)
    x = b.input(*join_shape(layout, batch, (rows, 4), 3), data_type=int8, quantization=steps)
    scales = nn.Quantization.per_axis([0.1, 0.2][:filters], 0)
    stored = (nn.DataType.QSymmS8, scales) if per_axis else (int8, steps)
    weights = b.constant(np.ones(join_shape(layout, filters, (1, 2), 3)), *stored)
    layer = kind(pad_left=pad, stride_x=stride, stride_y=1, data_layout=layout)
    return b.giving(b.like(x, layer, x, weights)).network


@pytest.mark.parametrize("backend", ["CpuAcc", "GpuAcc"])
def test_check_predicts_convolutions_with_axes_of_1(backend, tmp_path):
    kinds = nn.Convolution2dDescriptor, nn.TransposeConvolution2dDescriptor
    layouts = nn.DataLayout.NHWC, nn.DataLayout.NCHW
    forms = list(product(kinds, layouts, (1, 2), (1, 2), (1, 2), (False, True), (1, 2), (0, 1)))
    files = [tmp_path / f"{position}.armnn" for position in range(len(forms))]
    for file, form in zip(files, forms):
        armnnc.save(convolution_of_rows(*form), file)
    real = accepted_by(backend, files)
    assert [form for form, file, taken in zip(forms, files, real) if predicted(backend, file) != taken] == []
    assert set(real) == {True, False}
