"""The accuracy that --int8 and --fp16 keep unasked."""

import numpy as np
import pytest

from armnnc.network import DataType
from tests.quantizer.support import Net, in_8_bits, least_snr, on, quantized, samples, weighted
from tests.support.converting import Converted

ROW = (1, 32)


def cancelling(closeness, then=lambda m, y: y):
    """Two sound layers, and then the differences of nearly equal channels."""
    m = Net()
    x = m.input("x", ROW)
    for _ in range(2):
        x = m.relu(m.op("MatMul", x, m.normal(32, 32) / 4))
    twins = m.op("MatMul", x, np.float32(m.normal(32, 4).repeat(2, 1) + closeness * m.normal(32, 8)), out="twins")
    differences = np.kron(np.eye(4), [[1], [-1]]).astype(np.float32)
    return m.pack(then(m, m.op("MatMul", twins, differences, out="y")))


def narrowed(folder, model, **options):
    return Converted(folder, model, fp16=True, verification=on(folder, samples(shape=ROW)), **options)


def in_16_bits(converted):
    return [layer.output.data_type is DataType.Float16 for layer in weighted(converted.network)]


def keeps_the_twins_in_float(converted):
    narrow = in_8_bits(converted.network)
    return any(narrow[:2]) and not any(narrow[2:])


def test_int8_returns_layers_to_float_until_the_outputs_have_20_db(tmp_path):
    file = quantized(tmp_path, cancelling(0.02), samples(96, ROW))
    assert keeps_the_twins_in_float(file) and least_snr(file) > 20


def test_fp16_does_too(tmp_path):
    file = narrowed(tmp_path, cancelling(0.0005))
    assert in_16_bits(file) == [True, True, False, False] and least_snr(file) > 20
    assert "'twins' (MatMul) stays in float32" in file.notes("float_fallback")


@pytest.mark.parametrize(("floor", "narrow"), [(None, 4), (50, 2), (100, 0)])
def test_min_snr_sets_another_floor_for_fp16(tmp_path, floor, narrow):
    assert sum(in_16_bits(narrowed(tmp_path, cancelling(0.05), min_snr=floor))) == narrow


def test_keep_float_serves_fp16_too(tmp_path):
    assert in_16_bits(narrowed(tmp_path, cancelling(0.05), keep_float=["tw*", "y"])) == [True, True, False, False]


def test_an_argmax_is_measured_on_its_scores(tmp_path):
    model = cancelling(0.0005, lambda m, y: m.op("ArgMax", y, axis=1))
    assert in_16_bits(narrowed(tmp_path, model, verify=False)) == [True, True, False, False]
    model = cancelling(0.02, lambda m, y: m.op("ArgMax", y, axis=1))
    assert keeps_the_twins_in_float(quantized(tmp_path, model, samples(shape=ROW), verify=False))
