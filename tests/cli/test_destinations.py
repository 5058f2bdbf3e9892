"""No output and no report replaces an input."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import armnnc
from tests.support.command import ONNX, TFLITE, command, relu_model, saved


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Inputs whose names an output or a report could have. Gives a function that reads them all."""
    monkeypatch.chdir(tmp_path)
    for name, weights in (("m.onnx", "weights.json"), ("n.onnx", "relu.armnn")):
        onnx.save(onnx.load(ONNX), name, save_as_external_data=True, location=weights, size_threshold=100)
    saved(tmp_path, relu_model(), "relu.onnx")
    saved(tmp_path, relu_model(), "model.json")
    os.makedirs("data/deep")
    np.save("data/deep/x.npy", np.zeros((1, 1, 8, 8), "f4"))
    os.symlink("data/deep/x.npy", "link.md")
    armnnc.convert(ONNX, "file.armnn", verify=False)
    return lambda: {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "convert m.onnx --data data/deep/x.npy -o data/deep/x.npy",
        "convert m.onnx --data data -o missing/../data/deep/x.npy",
        "convert m.onnx --data data --report link.md",
        "convert m.onnx --report weights.json",
        "convert m.onnx relu.onnx --out-dir out --report weights.json",
        "convert n.onnx relu.onnx",
        "verify m.onnx file.armnn --report weights.json",
        "verify m.onnx file.armnn --data data --report link.md",
        "check model.json --report model.json",
        "run file.armnn --data data -o data/deep/x.npy",
    ],
)
def test_the_commands_refuse(line, files):
    before = files()
    assert "itself" in command(*line.split(), status=4).errors
    assert files() == before


def test_the_functions_refuse(files):
    verification = armnnc.VerifyOptions(data=Path("data"))
    report, before = armnnc.convert("m.onnx", "m.armnn", verification=verification), files()
    for path in ("weights.json", "link.md"):
        with pytest.raises(armnnc.OutputError, match="itself"):
            armnnc.write_report(report, path)
    with pytest.raises(armnnc.OutputError, match="itself"):
        armnnc.convert("m.onnx", "link.md", verification=verification)
    assert files() == before


def test_outputs_may_lie_in_a_data_folder_and_a_reports_folder_is_made(files):
    for name in ("data/m.armnn", "data/r.html"):
        Path(name).write_bytes(b"old")
    reports = ["--report", "data/r.html", "--report", "a/b/r.json"]
    command("convert", "m.onnx", "--data", "data", "-o", "data/m.armnn", *reports)
    armnnc.write_report(armnnc.read_reports("a/b/r.json"), "c/r.md")
    assert (Path("c/r.md").read_text()[:11], Path("data/r.html").read_text()[:9]) == ("## Verified", "<!doctype")


@pytest.mark.parametrize("name", ["relu.onnx", "model.json", "other.tflite"])
def test_no_output_replaces_a_source_model_whatever_its_name(name, files):
    Path("other.tflite").write_bytes(TFLITE.read_bytes())
    before = files()
    for line in ("convert m.onnx", "run file.armnn --data data"):
        assert f"cannot write {name}: it is a" in command(*line.split(), "-o", name, status=4).errors
    assert files() == before
