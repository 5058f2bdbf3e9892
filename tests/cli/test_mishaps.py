"""Bugs, crashes, hangs and signals: each costs as little as it can, is named for what it is, and leaves nothing."""

import json
import os
import signal
import subprocess

import pytest

import armnnc
from tests.support.command import BIN, TFLITE, command, relu_model, saved
from tests.support.mishaps import Mishaps, has_ended, wait_until
from tools.onnx_maker import OnnxMaker


@pytest.fixture
def mishaps(tmp_path_factory):
    return Mishaps(tmp_path_factory.mktemp("site"))


def models(folder, *names):
    return [saved(folder, relu_model(name), f"{name}.onnx") for name in names]


def test_an_internal_error_says_so_and_is_reported(mishaps, tmp_path):
    (model,) = models(tmp_path, "bug")
    done = command("convert", model, "--json", status=70, env=mishaps.env)
    assert done.errors == "error: internal error of armnnc: ZeroDivisionError: planted\n"
    report = json.loads(done.stdout)
    assert (report["verdict"], report["exit_code"], "internal error" in report["reason"]) == ("error", 70, True)
    assert json.loads(command("check", model, "--json", status=70, env=mishaps.env).stdout)["exit_code"] == 70
    assert os.listdir(tmp_path) == ["bug.onnx"]


@pytest.mark.parametrize("words", [["--debug", "convert"], ["convert", "--debug", "--out-dir", "out"]])
def test_debug_shows_the_traceback(words, mishaps, tmp_path):
    arguments = [BIN / "armnnc", *words, *models(tmp_path, "bug"), "--no-verify"]
    done = subprocess.run(arguments, cwd=tmp_path, env=mishaps.env, capture_output=True, text=True)
    assert (done.returncode, 'raise ZeroDivisionError("planted")' in done.stderr) == (70, True)


def test_debug_traces_nodes_and_passes_as_text(tmp_path):
    m = OnnxMaker()
    source = saved(tmp_path, m.pack(m.op("Transpose", m.input("x", (2, 3)), out="y\x1b[31m")))
    done = command("convert", source, "--no-verify", "--debug")
    traced = "\n".join(line for line in done.errors.splitlines() if line.startswith("debug: "))
    assert ("(Transpose)" in traced, "layout" in traced, "\x1b" in done.errors, done.stdout) == (True, True, False, b"")


def test_a_program_gets_an_internal_error_with_its_cause(monkeypatch, tmp_path):
    monkeypatch.setattr("armnnc.api.conversion.write_network", lambda *arguments: [][0])
    with pytest.raises(armnnc.InternalError) as caught:
        armnnc.convert(TFLITE, tmp_path / "m.armnn", verify=False)
    assert (type(caught.value.__cause__), caught.value.report.exit_code, os.listdir(tmp_path)) == (IndexError, 70, [])


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_crash_costs_a_batch_that_model_alone(jobs, mishaps, tmp_path):
    causes = {
        "first": "turned off",
        "SIGSEGV": "crashed: its process was killed (Segmentation fault)",
        "bug": "internal error",
        "SIGKILL": "was killed",
        "SIGTERM": "was interrupted",
        "last": "turned off",
    }
    flags = ["--out-dir", tmp_path / "out", "--jobs", jobs, "--json", "--no-verify"]
    done = command("convert", *models(tmp_path, *causes), *flags, status=70, env=mishaps.env)
    reports = json.loads(done.stdout)["reports"]
    assert [cause in report["reason"] for cause, report in zip(causes.values(), reports)] == [True] * 6
    assert [report["exit_code"] for report in reports] == [0, 70, 70, 70, 70, 0]
    assert (sorted(os.listdir(tmp_path / "out")), os.listdir(mishaps.temporary)) == (["first.armnn", "last.armnn"], [])


def test_a_job_that_hangs_is_stopped_and_the_next_runs(mishaps, tmp_path):
    flags = ["--out-dir", tmp_path / "out", "--job-timeout", 8, "--no-verify"]
    done = command("convert", *models(tmp_path, "hang", "next"), *flags, status=70, env=mishaps.env)
    assert "was stopped after 8 seconds" in done.errors
    assert (os.listdir(tmp_path / "out"), has_ended(mishaps.hanging_process())) == (["next.armnn"], True)


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL], ids=lambda number: number.name)
def test_workers_end_with_their_parent(ending, mishaps, tmp_path):
    process = subprocess.Popen(
        [BIN / "armnnc", "convert", *models(tmp_path, "hang"), "--out-dir", tmp_path / "out"],
        env=mishaps.env,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    worker = mishaps.hanging_process()
    assert len(os.listdir(tmp_path / "out")) == 1
    process.send_signal(ending)
    assert process.wait() == (130 if ending == signal.SIGHUP else -ending)
    wait_until(lambda: has_ended(worker))
    assert os.listdir(tmp_path / "out") == os.listdir(mishaps.temporary) == []


@pytest.mark.parametrize(("disposition", "status"), [(signal.SIG_DFL, 130), (signal.SIG_IGN, 70)], ids=["", "nohup"])
def test_a_hang_up_clears_up_unless_it_is_ignored(disposition, status, mishaps, tmp_path):
    """The signal comes while the file is staged. Under nohup the work goes on, to the bug after it."""
    with (mishaps.folder / "sitecustomize.py").open("a") as site:
        site.write("    conversion.build = lambda *_, **__: (os.kill(os.getpid(), signal.SIGHUP), 1 / 0)\n")
    (model,) = models(tmp_path, "x")
    command(
        "convert", model, status=status, env=mishaps.env, preexec_fn=lambda: signal.signal(signal.SIGHUP, disposition)
    )
    assert os.listdir(tmp_path) == ["x.onnx"]
