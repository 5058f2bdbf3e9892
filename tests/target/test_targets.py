"""Files for older and newer Arm NN releases. Run as a module, this rewrites the list of refused cases."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

import armnnc
from tests.cases import CASES
from tests.support.three_ways import check_on_real, convert_case
from tools.onnx_maker import OnnxMaker

REFUSED = Path(__file__).with_name("refused_by_2008.txt")


def converted_for_2008(case, folder):
    try:
        return convert_case(case, folder, target="20.08")
    except armnnc.UnsupportedModelError as refusal:
        assert "20.08" in str(refusal), case.name
        return None


@pytest.mark.parametrize("share", range(8))
def test_a_file_for_2008_runs_on_both_releases_or_is_listed_as_refused(share, tmp_path):
    cases, refused, wrong = CASES[share::8], set(), {}
    for case in cases:
        if not (files := converted_for_2008(case, tmp_path)):
            refused.add(case.name)
            continue
        for release in ("20.08", "23.08"):
            try:
                check_on_real(case, *files, release=release)
            except (AssertionError, armnnc.ArmnncError) as error:
                wrong[case.name, release] = str(error)[:300]
    assert wrong == {}
    listed = set(REFUSED.read_text().split()) & {case.name for case in cases}
    assert refused == listed, "if this change is meant, run `python -m tests.target.test_targets`"


def test_the_list_of_refused_cases_names_only_cases():
    assert set(REFUSED.read_text().split()) - {case.name for case in CASES} == set()


def test_2405_has_a_native_gelu_but_no_native_scatter_nd(tmp_path):
    m = OnnxMaker()
    y = m.op("ScatterND", m.op("Gelu", m.input("x", (4, 3))), m.input("at", (1, 1), "int64"), np.ones((1, 3), "f4"))
    (source := tmp_path / "m.onnx").write_bytes(m.pack(y))
    ranges = armnnc.VerifyOptions(ranges={"at": (0, 3)})
    for target in ("23.08", "24.05"):
        assert armnnc.convert(source, tmp_path / "m.armnn", target=target, verification=ranges).verified
        layers = armnnc.load(tmp_path / "m.armnn").layers
        functions = [layer.descriptor.function.name for layer in layers if layer.kind == "Activation"]
        assert ("Gelu" in functions) == (target == "24.05")
        assert "ScatterNd" not in [layer.kind for layer in layers]


def test_an_unknown_target_is_a_usage_error(tmp_path):
    with pytest.raises(armnnc.UsageError, match=r"20\.08, 23\.08, 24\.05"):
        armnnc.convert(tmp_path / "m.onnx", tmp_path / "m.armnn", target="22.02")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        names = [case.name for case in CASES if not converted_for_2008(case, Path(folder))]
    REFUSED.write_text("".join(f"{name}\n" for name in sorted(names)))
