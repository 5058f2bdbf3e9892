"""What differs between operating systems: files in use, pipes and processes. `make test-windows` runs this in Wine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import armnnc

SAMPLES = Path(__file__).parents[1] / "samples"
TFLITE, TFLITE_INT8, ONNX = (SAMPLES / f"digits_{name}" for name in ("float.tflite", "int8.tflite", "float.onnx"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and checks that it leaves no temporary file."""
    for name in ("temporary", "my mödels 模型"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "my mödels 模型")
    settings = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(tmp_path / "temporary"))

    def run(*arguments, status=0, piped=b"", program=("-m", "armnnc")):
        words = [sys.executable, *program, *map(str, arguments)]
        done = subprocess.run(words, input=piped, capture_output=True, env=settings, timeout=300)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        assert [*(tmp_path / "temporary").iterdir(), *tmp_path.rglob(".armnnc-*")] == []
        return done

    return run


def test_convert_verifies_and_replaces_a_file(run):
    Path("m.armnn").write_bytes(b"old")
    Path("模型.tflite").write_bytes(TFLITE_INT8.read_bytes())
    reports = ["--report", "new/r.json", "--report", "new/r.html"]
    run("convert", "模型.tflite", "-o", "m.armnn", "--strict", "--data", SAMPLES / "digits.npz", *reports)
    assert armnnc.read_reports("new/r.json")[0].verified
    assert "模型.tflite" in Path("new/r.html").read_text("utf-8")
    run("verify", "模型.tflite", "m.armnn")
    run("run", "m.armnn", "--data", SAMPLES / "digits.npz", "-o", "out.npz")
    with np.load("out.npz") as outputs:
        assert np.mean(outputs["digit"].argmax(-1).ravel() == np.load(SAMPLES / "labels.npy")) >= 0.85


def test_a_file_that_fails_is_removed(run):
    run("convert", TFLITE, "-o", "m.armnn", "--fp16", "--range", "0,1", "--atol", 0, "--rtol", 0, status=1)
    assert os.listdir() == []


def test_pipes_carry_bytes_unchanged(run):
    converted = run("convert", "-", "-o", "-", "--strict", piped=TFLITE.read_bytes()).stdout
    armnnc.convert(TFLITE, "m.armnn", verify=False)
    assert (converted, b"\n" in converted) == (Path("m.armnn").read_bytes(), True)
    assert json.loads(run("check", "-", "--json", piped=converted).stdout)["verdict"] == "accepted"
    run("diff", "-", "m.armnn", piped=converted)
    run("convert", TFLITE, "-o", os.devnull, "--no-verify")


def test_a_loaded_file_can_be_replaced(run):
    image = {"image": np.load(SAMPLES / "digits.npz")["image"][:1]}
    armnnc.convert(TFLITE, "m.armnn")
    network = armnnc.load("m.armnn")
    before = armnnc.run(network, image)["digit"]
    armnnc.save(network, "m.armnn")
    armnnc.convert(TFLITE_INT8, "m.armnn")
    run("convert", TFLITE_INT8, "-o", "m.armnn", "--no-verify")
    os.remove("m.armnn")
    assert np.array_equal(armnnc.run(network, image)["digit"], before)


def test_the_inputs_are_free_once_a_conversion_returns(run):
    Path("m.tflite").write_bytes(TFLITE.read_bytes())
    np.save("x.npy", np.load(SAMPLES / "digits.npz")["image"][:2])
    assert armnnc.convert("m.tflite", "m.armnn", verification=armnnc.VerifyOptions(data="x.npy")).verified
    for name in ("m.tflite", "x.npy", "m.armnn"):
        os.remove(name)
    assert os.listdir() == []


def test_onnx_with_external_weights(run):
    onnx.save(onnx.load(ONNX), "m.onnx", save_as_external_data=True, location="m.data", size_threshold=100)
    run("convert", "m.onnx", "--strict", "--report", "r.json")
    armnnc.convert(ONNX, "inlined.armnn", verify=False)
    assert Path("m.armnn").read_bytes() == Path("inlined.armnn").read_bytes()
    assert [record.path for record in armnnc.read_reports("r.json")[0].external_files] == ["m.data"]
    assert b"itself" in run("convert", "m.onnx", "-o", "m.data", status=4).stderr
    run("convert", "-", "-o", "piped.armnn", "--strict", piped=ONNX.read_bytes())
    assert armnnc.convert("m.onnx", "m.armnn").verified
    for name in ("m.onnx", "m.data"):
        os.remove(name)


def test_a_batch(run):
    Path("empty.onnx").touch()
    run("convert", TFLITE, "empty.onnx", TFLITE_INT8, "--out-dir", "out", "-j", 2, "--report", "r.json", status=4)
    assert [report.verdict for report in armnnc.read_reports("r.json")] == ["verified", "error", "verified"]


def test_a_job_that_runs_out_of_time(run):
    done = run("convert", TFLITE, "--out-dir", "out", "--job-timeout", 0.001, status=70)
    assert (b"--job-timeout" in done.stderr, os.listdir("out")) == (True, [])


def test_without_litert_a_tflite_model_is_converted_and_not_verified(run):
    """As on an Intel Mac."""
    hidden = "import sys; sys.modules['ai_edge_litert'] = None; from armnnc.cli.main import main; main()"
    for flags in (["--no-strict"], ["--no-strict", "--cut-output", "logits"]):
        report = json.loads(run("convert", TFLITE, "-o", "m.armnn", "--json", *flags, program=("-c", hidden)).stdout)
        assert (report["verdict"], "not installed" in report["reason"]) == ("not verified", True)
        assert report["file"]["bytes"] == os.path.getsize("m.armnn")


def test_a_header_is_the_same_on_every_system(run):
    armnnc.convert(TFLITE, "模型.armnn", verify=False)
    run("header", "模型.armnn")
    text = Path("模型.hpp").read_bytes()
    assert text == run("header", "模型.armnn", "-o", "-").stdout
    assert (text.isascii(), b"\r" in text, b"class Model :" in text) == (True, False, True)


def test_a_session_exchanges_bytes_unchanged_and_leaves_its_file_free(run):
    """There is no Arm NN for Windows, so the runner is a script that answers a run with the input's first bytes."""
    Path("echo.py").write_text(
        """
import sys
requests, answers = sys.stdin.buffer, sys.stdout.buffer
answers.write(b"armnn-run protocol 2 33.0.0 native nanoseconds CpuRef\\n")
answers.flush()
for line in requests:
    parts = [requests.read(int(size)) for size in line.split()[1:]]
    answers.write(b"ok 40\\n" + parts[-1][:40].ljust(40))
    answers.flush()
"""
    )
    armnnc.convert(TFLITE, "m.armnn", verify=False)
    image = np.frombuffer(b"\r\n\x1a\x00" * 64, np.float32).reshape(8, 8)
    with armnnc.Session("m.armnn", runner=f'"{sys.executable}" echo.py') as session:
        os.remove("m.armnn")
        assert session.run({"image": image})["digit"].tobytes() == image.tobytes()[:40]
