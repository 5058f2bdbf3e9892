"""What `check`, `verify` and the reference pass make of faulty forms that conversion does not work around."""

from dataclasses import replace

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.builder import pooling, reductions
from armnnc.builder.emitter import I32
from armnnc.builder.windows import Window
from armnnc.passes import optimize
from armnnc.reference.interpreter import Interpreter
from tests.passes.support import Sketch
from tests.support.command import command
from tests.support.converting import Converted
from tests.support.faults import by_the_definitions, complaints, drawn, is_right
from tools.onnx_maker import OnnxMaker

S8, scaled = nn.DataType.QAsymmS8, nn.Quantization.per_tensor
UNPADDED = Window((1, 1), ((0, 0), (0, 0)), (1, 1))


@pytest.mark.parametrize("zero_point", [0, -60])
def test_check_warns_of_an_int8_average_that_counts_its_padding_where_gpuacc_is_wrong(zero_point, tmp_path):
    b, window = Sketch(), UNPADDED._replace(pads=((1, 1), (1, 1)))
    x = b.input(1, 4, 4, 3, data_type=S8, quantization=scaled(0.04, zero_point))
    network = b.giving(pooling.pool(b, x, nn.PoolingAlgorithm.Average, (3, 3), window, count_pads=True)).network
    armnnc.save(network, file := tmp_path / "m.armnn")
    inputs = drawn(network)
    assert is_right(file, "GpuAcc", inputs, by_the_definitions(network, inputs)) == (zero_point == 0)
    assert ("stored 0" in " ".join(complaints(file, "GpuAcc"))) == (zero_point != 0)


@pytest.mark.parametrize(
    ("backend", "axes", "zero_point", "is_sound"),
    [
        ("CpuAcc", (0,), -40, False),
        ("CpuAcc", (1,), -40, True),
        ("CpuAcc", (0,), 40, True),
        ("GpuAcc", (0, 1), 0, False),
    ],
)
def test_check_warns_of_a_quantised_sum_where_it_is_wrong(backend, axes, zero_point, is_sound, tmp_path):
    b = Sketch()
    x = b.input(2, 2, data_type=S8, quantization=scaled(0.04, zero_point))
    network = b.giving(b.like(x, nn.ReduceDescriptor(True, axes), x)).network
    armnnc.save(network, file := tmp_path / "m.armnn")
    inputs = [np.int8([[120, -100], [120, -100]])]
    assert is_right(file, backend, inputs, by_the_definitions(network, inputs)) == is_sound
    assert (complaints(file, backend) == []) == is_sound


def test_the_reference_pass_folds_mirror_padding_into_an_int8_average_as_cpuref_does(tmp_path):
    b = Sketch()
    x = b.input(1, 4, 4, 3, data_type=S8, quantization=scaled(0.04))
    padded = b.like(x, nn.PadDescriptor(((0, 0), (1, 1), (1, 1), (0, 0)), 0, nn.PaddingMode.Reflect), x)
    network = b.giving(pooling.pool(b, padded, nn.PoolingAlgorithm.Average, (3, 3), UNPADDED)).network
    armnnc.save(network, file := tmp_path / "m.armnn")
    inputs = drawn(network)
    assert not is_right(file, "CpuRef", inputs, by_the_definitions(network, inputs))
    assert is_right(file, "CpuRef", inputs, *Interpreter(network).run(inputs))


def test_check_names_what_a_hosts_float16_mode_breaks(tmp_path):
    def notes(build):
        b = Sketch()
        armnnc.save(optimize(b.giving(build(b))).network, tmp_path / "m.armnn")
        return " ".join(note.text for note in armnnc.check(tmp_path / "m.armnn").notes)

    assert "float16 mode" in notes(lambda b: b.round(b.input(4)))
    assert "float16 mode" in notes(lambda b: b.transpose(b.input(2, 3, data_type=I32), (1, 0)))
    assert "float16 mode" not in notes(lambda b: reductions.softmax(b, b.input(2, 3)))


def test_verify_warns_of_a_file_that_is_right_only_on_cpuref(tmp_path):
    m = OnnxMaker()
    x = m.input("x", (2, 3, 4))
    model = Converted(tmp_path, m.pack(m.op("Concat", m.op("Neg", x), m.op("Abs", x), axis=1)))
    assert [note for note in armnnc.verify(model.source, model.file).notes if note.kind == "warning"] == []
    concat = model.network.layers[-1]
    concat.descriptor = replace(concat.descriptor, copy_inputs=False)
    armnnc.save(model.network, old := tmp_path / "old.armnn")
    errors = command("verify", model.source, old, "--quiet").errors
    assert "may be computed wrongly: CpuAcc" in errors and "convert the source again" in errors


@pytest.mark.parametrize(("places", "is_sound"), [([[0], [2]], True), ([[1], [1]], False), (None, False)])
def test_check_knows_that_scatter_nd_has_no_cpu_acc_form_and_fails_on_repeats_on_cpu_ref(places, is_sound):
    b = Sketch("24.05")
    indices = b.constant(places, I32) if places else b.input(2, 1, data_type=I32)
    network = b.giving(
        b.emit(nn.ScatterNdDescriptor(nn.ScatterNdFunction.Add), b.input(3), indices, b.input(2))
    ).network
    assert [bool(b.target.on(backend).declined(network)) for backend in ("CpuAcc", "GpuAcc")] == [True, False]
    assert (b.target.on("CpuRef").miscomputed(network) == []) == is_sound


@pytest.mark.parametrize(("offset", "is_told"), [(-1e9, True), (-3.0, False)])
def test_check_tells_of_a_masked_softmax_on_cores_with_sme(offset, is_told, tmp_path):
    m = OnnxMaker()
    scores = m.op("Add", m.input("x", (2, 4)), m.op("Where", m.input("hidden", (4,), "bool"), offset, 0.0))
    report = armnnc.check(Converted(tmp_path, m.pack(m.op("Softmax", scores)), verify=False).file)
    assert any("SME" in note.text for note in report.notes) == is_told
