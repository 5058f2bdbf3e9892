"""The forms that let a transformer's layers go to 8 bits."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

import armnnc
from armnnc.quantizer.plan import Choice
from armnnc.quantizer.recipe import Recipe
from armnnc.quantizer.statistics import RowSample
from tests.quantizer.support import Net, least_snr, on, quantized, snr, weighted
from tests.quantizer.test_accuracy import change_constant
from tests.support.oracle import runner

WIDTH = 128
PLAIN, ROTATED, TWICE_ROTATED = range(3)


def in_form(index):
    def choose(calibration):
        return Choice(
            row_scaled=frozenset(each[index] for each in calibration.row_scaled.values() if index < len(each))
        )

    return Recipe(choose=choose)


def with_outliers(rows=8):
    """Rows that lie mostly along three directions, which the weights hardly read."""
    m = Net()
    directions, _ = np.linalg.qr(m.normal(WIDTH, 3))
    weights = m.normal(WIDTH, WIDTH) / 11
    weights = np.float32(weights - 0.97 * directions @ (directions.T @ weights))
    x = m.op("Add", m.op("MatMul", m.input("x", (1, rows, WIDTH)), weights), m.normal(WIDTH), out="inner")
    y = m.op("MatMul", m.op("Relu", x), m.normal(WIDTH, WIDTH), out="y")
    return m.pack(y), np.float32(
        m.normal(320 // rows, rows, WIDTH) + 300 * m.normal(320 // rows, rows, 3) @ directions.T
    )


@pytest.fixture(scope="module", params=[ROTATED, TWICE_ROTATED], ids=["rotated", "twice_rotated"])
def rotated(request, tmp_path_factory):
    model, data = with_outliers()
    return quantized(tmp_path_factory.mktemp("form"), model, data, recipe=in_form(request.param)), data


def test_main_directions_in_float_save_the_answer(rotated, tmp_path):
    file, _ = rotated
    plain = quantized(tmp_path, *with_outliers(), recipe=in_form(PLAIN), min_snr=-10)
    assert file.report.verified and least_snr(file) > max(30, least_snr(plain) + 12)


@pytest.mark.parametrize("backend", ["CpuAcc", "GpuAcc"])
def test_a_rotated_layer_is_right_on_the_real_back_ends(rotated, tmp_path, backend):
    file, data = rotated
    options = on(tmp_path, data[:1], runner=runner(backend))
    report = armnnc.verify(file.source, file.file, backend=backend, verification=options)
    assert report.verified and report.accuracy.outputs[0].snr_db > least_snr(file) - 4


@pytest.mark.parametrize("position", range(5))
def test_the_judge_sees_a_wrong_weight_in_each_part_of_it(rotated, tmp_path, position):
    file, data = rotated
    network = armnnc.load(file.file)
    change_constant(weighted(network)[position], 1, lambda weights: weights[[1, 0, *range(2, len(weights))]])
    armnnc.save(network, tmp_path / "wrong.armnn")
    with pytest.raises(armnnc.VerificationError) as raised:
        armnnc.verify(file.source, tmp_path / "wrong.armnn", verification=on(tmp_path, data), min_snr=-50)
    assert "'inner'" in str(raised.value)


def test_rows_unlike_those_of_calibration_keep_their_accuracy(rotated):
    file, data = rotated
    x = data[:1] * 1000
    x[0, 0] = 0
    (want,) = onnxruntime.InferenceSession(file.source).run(None, {"x": x})
    assert snr(armnnc.run(file.file, {"x": x})["y"], want) > 28


def test_rows_that_lie_wholly_along_the_directions_are_exact(tmp_path):
    m = Net()
    x = m.op("Relu", m.op("MatMul", m.input("x", (1, 8, WIDTH)), m.normal(WIDTH, WIDTH)))
    model = m.pack(m.op("MatMul", x, m.normal(WIDTH, 8), out="y"))
    assert least_snr(quantized(tmp_path, model, m.normal(24, 8, 2) @ m.normal(2, WIDTH), recipe=in_form(ROTATED))) > 80


def test_the_search_picks_a_rotated_form_where_it_pays(tmp_path):
    model, data = with_outliers(rows=16)
    file = quantized(
        tmp_path, model, np.concatenate([data, -data]), min_snr=28, recipe=replace(Recipe(), weight_of_size=4)
    )
    large = [layer for layer in weighted(file.network) if layer.inputs[1].size == WIDTH**2]
    assert len(large) == 2 and all(layer.output.quantization for layer in large) and len(weighted(file.network)) > 2


def test_a_rotated_head_is_still_judged_by_its_next_tokens(tmp_path):
    m = Net()
    x = m.op("Gather", m.normal(200, WIDTH), m.input("x", (1, 12), "int64"))
    model = m.pack(m.op("MatMul", x, m.normal(WIDTH, 208), out="y"))
    recipe = Recipe(
        choose=lambda calibration: Choice(row_scaled=frozenset([*calibration.row_scaled.values()][-1][-1:]))
    )
    file = quantized(tmp_path, model, m.rng.integers(200, size=(24, 12)), recipe=recipe)
    assert len(weighted(file.network)) == 6 and file.report.accuracy.outputs[0].next_token_agreement > 0.9


def test_a_sample_of_rows_favours_none():
    sample = RowSample(400, 1)
    for rows in np.arange(4000, dtype=np.float32).reshape(-1, 20, 1):
        sample.add(rows)
    assert len(np.unique(sample.rows)) == 400 and np.mean(sample.rows) == pytest.approx(2000, rel=0.1)


def with_gelu():
    m = Net()
    x = m.op("MatMul", m.input("x", (1, 8, 32)), m.normal(32, 64) / 3)
    step = m.op("Add", m.op("Erf", m.op("Div", x, np.float32(2**0.5))), np.float32(1))
    x = m.op("Mul", m.op("Mul", x, step), np.float32(0.5), out="gelu")
    return m.pack(m.op("MatMul", x, m.normal(64, 32), out="y")), m.normal(24, 8, 32)


@pytest.mark.parametrize(
    ("options", "is_rough"),
    [({}, True), ({"target": "20.08"}, True), ({"min_snr": 60}, False), ({"keep_float": ["gelu"]}, False)],
)
def test_gelu_is_approximated_unless_the_user_asks_for_more(tmp_path, options, is_rough):
    file = quantized(tmp_path, *with_gelu(), **options)
    notes = [note.text for note in file.report.notes if "GELU" in note.text]
    assert file.report.verified and ["5e-4" in note for note in notes] == [is_rough]
    assert ("ElementwiseBinary.Div" in {layer.descriptor.variant for layer in file.network.layers}) != is_rough
