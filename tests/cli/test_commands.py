"""The commands as a user meets them: files, pipes, batches, and Arm's flags."""

import io
import json
import os
import stat
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest

import armnnc
from armnnc.network.record import ByBinding
from tests.support.command import (
    BIN,
    ONNX,
    ONNX_INT8,
    SAMPLES,
    TFLITE,
    TFLITE_INT8,
    command,
    on_terminal,
    relu_model,
    saved,
)
from tools.onnx_maker import OnnxMaker


def input_shapes(file):
    return [binding.info.shape for binding in armnnc.load(file).inputs]


@pytest.mark.parametrize("sample", [TFLITE, TFLITE_INT8, ONNX, ONNX_INT8], ids=lambda path: path.name)
def test_a_trained_sample_converts_and_reads_digits(sample, tmp_path):
    done = command("convert", saved(tmp_path, sample.read_bytes(), "no_telling.bin"))
    assert done.stdout == b""
    assert done.errors.splitlines()[-1].startswith("verified: ")
    assert "\x1b" not in done.errors
    outputs = command("run", tmp_path / "no_telling.armnn", "--data", SAMPLES / "digits.npz", "-o", "-").stdout
    guesses = np.load(io.BytesIO(outputs))["digit"].argmax(-1).ravel()
    assert np.mean(guesses == np.load(SAMPLES / "labels.npy")) >= 0.85


def test_the_summary_ends_with_the_bindings_and_the_verdict(tmp_path):
    *backends, _, titles, given, result, verdict = command(
        "convert", TFLITE_INT8, "-o", tmp_path / "m.armnn"
    ).errors.splitlines()
    assert backends == ["CpuAcc: takes every layer", "GpuAcc: takes every layer"]
    assert titles.split() == ["position", "name", "id", "type", "shape", "quantisation"]
    assert " ".join(given.split()) == "input 0 image 0 int8 [1, 8, 8, 1] scale 0.00392157, offset -128"
    assert result.split()[:4] == ["output", "0", "digit", "2048"]
    assert verdict.startswith("verified")


def test_a_pipeline():
    converted = command("convert", "-", "-o", "-", input=ONNX.read_bytes()).stdout
    found = json.loads(command("inspect", "-", "--json", input=converted).stdout)
    assert found["operator_counts"]["Convolution2d"] == 1
    command("verify", ONNX, "-", input=converted)
    command("check", "-", input=converted)


def test_a_pipe_as_destination_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    (reader := threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)).start()
    command("convert", TFLITE, "-o", pipe)
    reader.join()
    assert (received[0][4:8], stat.S_ISFIFO(pipe.stat().st_mode)) == (b"ARMN", True)


@pytest.mark.parametrize("arguments", [["ops"], ["convert", TFLITE, "-o", "-", "--no-verify"]])
def test_a_closed_pipe_ends_quietly(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([BIN / "armnnc", *arguments], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_gets_colour_and_progress_but_no_binary(tmp_path):
    status, text = on_terminal("convert", TFLITE, "-o", tmp_path / "m.armnn")
    assert (status, "\x1b[1;32mverified" in text, "verifying" in text) == (0, True, True)
    assert "\x1b" not in on_terminal("convert", TFLITE, "-o", tmp_path / "m.armnn", NO_COLOR="1")[1]
    status, text = on_terminal("convert", TFLITE, "-o", "-")
    assert (status, "garble" in text, "ARMN" in text) == (2, True, False)


def test_quiet_verbose_version_and_help(tmp_path):
    assert command("convert", TFLITE, "-o", tmp_path / "m.armnn", "--quiet").errors == ""
    assert "features" in command("verify", TFLITE, tmp_path / "m.armnn", "--verbose").errors
    assert command("--version").stdout.decode() == f"armnnc {armnnc.__version__}\n"
    assert all(words in command("convert", "--help").stdout.decode() for words in ("Examples", "Judging", "--out-dir"))


def test_shell_completion():
    words = {"_ARMNNC_COMPLETE": "complete_bash", "COMP_WORDS": "armnnc conv", "COMP_CWORD": "1"}
    assert command(env=os.environ | words).stdout.split() == [b"convert"]


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "armnnc", "convert", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "onnx", "onnxruntime", "ai_edge_litert", "tflite"}


def test_a_conversion_imports_only_its_own_command(tmp_path):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import armnnc.__main__"
    words = [sys.executable, "-c", listing, "convert", TFLITE, "-o", tmp_path / "m.armnn", "--no-verify"]
    imported = set(subprocess.check_output(words, text=True).split())
    assert "armnnc.cli.commands.convert" in imported
    assert not imported & {"armnnc.cli.commands.profile", "onnx"}


@pytest.mark.parametrize(
    "flags",
    [
        ["--shape", "in:0/a,b=2,3,8"],
        ["--shape", "2x3x8"],
        ["-s", "[2, 3, 8]"],
        ["--shape", "0=2,3,8"],
        ["--dim", "batch=2", "--dim", "time=8"],
    ],
)
def test_ways_to_type_a_shape(flags, tmp_path):
    command("convert", saved(tmp_path, relu_model("in:0/a,b", ("batch", 3, "time"))), "--no-verify", *flags)
    assert input_shapes(tmp_path / "model.armnn") == [(2, 3, 8)]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--shape", "imgae=1,1,8,8"], "did you mean 'image'"),
        (["--dim", "bacth=1"], "did you mean 'batch'"),
        (["--shape", "1,8"], "has rank 4"),
        (["--shape", "1,0,8,8"], "is not a shape"),
        (["-s", "1", "1", "8", "8"], "one word"),
        (["--cut-output", "logit"], "did you mean 'logits'"),
        (["--json", "-o", "-"], "standard output"),
        (["--report", "r.pdf"], ".html"),
        (["--backend", "Npu"], "CpuAcc"),
        (["--range", "image=1"], "two numbers"),
    ],
)
def test_usage_errors_say_what_to_do(flags, advice, tmp_path):
    assert advice in command("convert", saved(tmp_path, ONNX.read_bytes()), *flags, status=2).errors
    assert os.listdir(tmp_path) == ["model"]


def test_open_dimensions_are_named_with_the_flag_to_add(tmp_path):
    errors = command("convert", saved(tmp_path, relu_model("x", ("N", 3, "H", -1))), status=3).errors
    assert "open dimensions: 2 ('H'), 3" in errors
    assert "--dim H=SIZE --shape x=1,3,H,SIZE" in errors


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_batch_carries_on_and_exits_with_the_worst_status(jobs, tmp_path):
    m = OnnxMaker()
    models = [
        saved(tmp_path, m.pack(m.op("NonZero", m.input("x", (3,)))), "hard.onnx"),
        saved(tmp_path, b"", "empty.onnx"),
        TFLITE,
        ONNX_INT8,
    ]
    done = command(
        "convert", *models, "--out-dir", tmp_path / "out", "--jobs", jobs, "--report", tmp_path / "all.json", status=4
    )
    assert sorted(os.listdir(tmp_path / "out")) == ["digits_float.armnn", "digits_int8.armnn"]
    assert [report.verdict for report in armnnc.read_reports(tmp_path / "all.json")] == [
        "refused",
        "error",
        "verified",
        "verified",
    ]
    assert [line.split()[2] for line in done.errors.splitlines()] == ["status", "3", "4", "0", "0"]


def test_a_batch_refuses_colliding_names(tmp_path):
    assert "both be written" in command("convert", TFLITE, ONNX, "--out-dir", tmp_path / "out", status=2).errors
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("sample", [TFLITE_INT8, ONNX, "converted"])
def test_inspect(sample, tmp_path):
    if sample == "converted":
        armnnc.convert(TFLITE, sample := tmp_path / "m.armnn", verify=False)
    found = json.loads(command("inspect", sample, "--json").stdout)
    assert found["multiply_accumulates"] == 6 * 6 * 8 * 9 + 72 * 10
    assert found["weight_bytes"] in (792 + 18 * 4, 810 * 4, 810 * 4 + 3 * 8)
    assert [binding["name"] for binding in found["inputs"] + found["outputs"]] == ["image", "digit"]
    pool = next(layer for layer in found["layers"] if "pool" in layer["operator"].lower())
    assert np.prod(pool["outputs"][0]["shape"]) == 72
    assert {2, (2, 2)} & {tuple(value) if isinstance(value, list) else value for value in pool["descriptor"].values()}
    assert "multiply-accumulates: 3,312" in command("inspect", sample).stdout.decode()


def test_check_and_backend_name_the_layer_the_rule_and_the_way_out(tmp_path):
    m = OnnxMaker()
    x, weights = m.input("x", (1, 1, 20, 20)), m.input("w", (1, 1, 17, 17))
    source = saved(tmp_path, m.pack(m.op("Conv", x, weights, out="conv")))
    report = json.loads(command("check", source, "--backend", "GpuAcc", "--json", status=3).stdout)
    (found,) = report["declined"]["GpuAcc"]
    assert (found["location"], found["reason"]) == ("node 0 'conv' (Conv)", "the weights must be constant")
    assert "second back end" in command("check", source, status=3).stdout.decode()
    assert "CpuAcc declines" in command("convert", source, "--backend", "CpuAcc", status=3).errors
    assert os.listdir(tmp_path) == ["model"]
    assert "GpuAcc: declines 1" in command("convert", source).errors


@pytest.mark.parametrize(
    "flags",
    [
        ["-i", "image", "-s", "3,1,8,8", "-o", "digit"],
        [
            "--input-name=dummy",
            "other",
            "--input-tensor-shape",
            "3",
            "1",
            "8",
            "8",
            "--output-name",
            "features,nothing",
        ],
    ],
)
def test_arms_flags(flags, tmp_path):
    done = command("-f", "onnx-binary", "-m", ONNX, *flags, "-p", tmp_path / "m.armnn", program="ArmnnConverter")
    assert input_shapes(tmp_path / "m.armnn") == [(3, 1, 8, 8)]
    assert [binding.name for binding in armnnc.load(tmp_path / "m.armnn").outputs] == ["digit"]
    assert done.errors.count("warning: the model has no") == 4 * ("other" in flags)


def test_arms_command_exits_with_0_or_1(tmp_path):
    onnx.save(onnx.load(ONNX), text := tmp_path / "m.textproto")
    command("-f", "onnx-text", "-m", text, "-p", tmp_path / "m.armnn", program="ArmnnConverter")
    command(
        "-f", "tflite-binary", "-m", tmp_path / "gone", "-p", tmp_path / "m.armnn", program="ArmnnConverter", status=1
    )
    command("-f", "caffe-binary", program="ArmnnConverter", status=1)


def test_blockers_with_one_reason_share_a_line(tmp_path):
    m = OnnxMaker()
    x = m.input("x", (3,))
    source = saved(tmp_path, m.pack(*(m.op("Hash", x, out=f"y{count}") for count in range(5))))
    done = command("convert", source, "--json", status=3)
    (line,) = done.errors.splitlines()
    assert line.startswith("error: node 0 'y0' (Hash), node 1 'y1' (Hash) and 3 more: ")
    assert len(json.loads(done.stdout)["blockers"]) == 5
    assert "node 4 'y4'" in command("check", source, "--verbose", status=3).stdout.decode()


def test_signature_names_are_shown_and_taken(tmp_path):
    armnnc.convert(saved(tmp_path, relu_model("serving_default_a:0")), file := tmp_path / "m.armnn", verify=False)
    network = armnnc.load(file)
    network.record = network.record.but(signature_names=ByBinding({"serving_default_a:0": "a"}))
    armnnc.save(network, file)
    titles, given, *_ = command("inspect", file).stdout.decode().splitlines()
    assert (titles.split()[1:3], given.split()[2:4]) == (["name", "signature"], ["serving_default_a:0", "a"])
    assert armnnc.run(file, {"a": [-1, 0, 1, 2]})["y"].tolist() == [[0, 0, 1, 2]]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["a=b.onnx"], False),
        (["--kv-cache", "a=b.onnx"], True),
        (["a=b.onnx", "--kv-cache", "--target=23.08"], True),
        (["a=b.onnx", "--kv-cache", "o=i,p=j", "--kv-cache=q=k"], {"o": "i", "p": "j", "q": "k"}),
    ],
)
def test_the_value_of_kv_cache_may_be_left_out(words, expected, tmp_path):
    saved(tmp_path, b"", "a=b.onnx")
    done = command("check", *words, "--set", "x=runs/a=1.npy", "--json", cwd=tmp_path, status=4)
    options = json.loads(done.stdout)["options"]
    assert (options["kv_cache"], options["set_inputs"]) == (expected, {"x": "runs/a=1.npy"})
