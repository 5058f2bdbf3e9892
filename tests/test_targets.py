"""Files for older and newer Arm NN releases."""

import numpy as np
import pytest

import armnnc
from tests.cases import CASES
from tests.support.three_ways import check_on_real, convert_case
from tools.onnx_maker import OnnxMaker


@pytest.mark.parametrize("share", range(8))
def test_a_file_for_2008_runs_on_both_releases_or_is_refused(share, tmp_path):
    cases, refused, wrong = CASES[share::8], 0, {}
    for case in cases:
        try:
            source, file = convert_case(case, tmp_path, target="20.08")
        except armnnc.UnsupportedModelError as refusal:
            assert "20.08" in str(refusal), case.name
            refused += 1
            continue
        for release in ("20.08", "23.08"):
            try:
                check_on_real(case, source, file, release=release)
            except (AssertionError, armnnc.NetworkError) as error:
                wrong[case.name, release] = str(error)[:300]
    assert wrong == {}
    assert refused < 0.4 * len(cases)


def test_2405_uses_gelu_and_scatter_nd(tmp_path):
    m = OnnxMaker()
    y = m.op("ScatterND", m.op("Gelu", m.input("x", (4, 3))), m.input("at", (1, 1), "int64"), np.ones((1, 3), "f4"))
    (source := tmp_path / "m.onnx").write_bytes(m.pack(y))
    ranges = armnnc.VerifyOptions(ranges={"at": (0, 3)})
    assert armnnc.convert(source, tmp_path / "m.armnn", target="24.05", verification=ranges).verified
    layers = armnnc.load(tmp_path / "m.armnn").layers
    assert [layer.descriptor.function.name for layer in layers if layer.kind == "Activation"] == ["Gelu"]
    assert layers[-1].kind == "ScatterNd"
    assert armnnc.convert(source, tmp_path / "m.armnn", verification=ranges).verified
    assert "ScatterNd" not in [layer.kind for layer in armnnc.load(tmp_path / "m.armnn").layers]


def test_an_unknown_target_is_a_usage_error(tmp_path):
    with pytest.raises(armnnc.UsageError, match=r"20\.08, 23\.08, 24\.05"):
        armnnc.convert(tmp_path / "m.onnx", tmp_path / "m.armnn", target="22.02")
