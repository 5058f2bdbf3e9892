"""The process that runs the source: what it takes, how it ends, and that it keeps to itself."""

import os
import signal
import socket
import subprocess
import sys

import numpy as np
import onnx
import pytest

import armnnc
from armnnc.verification.execution.executors import ReferenceExecutor
from armnnc.verification.source import process as source_process
from armnnc.verification.source import runtime as source_runtime
from armnnc.verification.source.process import SourceProcess
from tests.cases.tflite.rows import F, window
from tests.cases.weights import W
from tests.support.command import ONNX, TFLITE, command, relu_model, saved
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def test_a_depthwise_layer_too_wide_for_literts_tuned_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(source_process, "TIME_LIMIT_SECONDS", 30)
    m, channels = Maker(), 5120
    y = m.op(
        "DEPTHWISE_CONV_2D",
        m.input(F(1, 1, 6, channels)),
        W(1, 1, 4, channels),
        W(channels),
        depth_multiplier=1,
        **window(),
    )
    m.output(y)
    assert armnnc.convert(saved(tmp_path, m.pack(infer_shapes=True)), tmp_path / "m.armnn").verified


def test_a_shape_in_external_data(tmp_path):
    m = OnnxMaker()
    model = m.model(m.op("Reshape", m.op("MatMul", m.input("x", (1, 64)), np.ones((64, 32), "f4")), [4, 8]))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    assert armnnc.convert(tmp_path / "m.onnx", tmp_path / "m.armnn").verified


@pytest.mark.parametrize("imports", [{"": onnx.defs.onnx_opset_version()}, {"": 13, "ai.onnx.ml": 99}])
def test_opsets_that_are_newer_than_onnx_runtime(imports, tmp_path):
    model = onnx.load_from_string(relu_model())
    del model.opset_import[:]
    model.opset_import.extend(onnx.helper.make_opsetid(*entry) for entry in imports.items())
    assert armnnc.convert(saved(tmp_path, model), tmp_path / "m.armnn").verified


def test_without_litert_a_tflite_model_is_not_verified(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    report = armnnc.convert(TFLITE, tmp_path / "m.armnn", strict=False)
    assert report.verdict == "not verified"
    assert "LiteRT, which runs the source, is not installed" in report.reason


def endless_model(folder):
    m, body = OnnxMaker(), OnnxMaker()
    body.input("turn", (), "int64")
    ends = body.op("Identity", body.input("going", (), "bool")), body.op("Neg", body.input("carried", (1, 4)))
    loop = m.op("Loop", 2**62, True, m.input("x", (1, 4)), body=body.model(*ends).graph, out="y")
    return saved(folder, m.pack(loop), "endless")


def test_a_source_that_never_finishes_is_given_up(tmp_path, monkeypatch):
    armnnc.convert(saved(tmp_path, relu_model()), file := tmp_path / "m.armnn")
    with monkeypatch.context() as patch, pytest.raises(armnnc.VerificationError, match=r"not verified: .* in 1 sec"):
        patch.setattr(source_process, "TIME_LIMIT_SECONDS", 1)
        armnnc.verify(endless_model(tmp_path), file)
    assert armnnc.verify(tmp_path / "model", file).verified


def test_a_busy_worker_ends_when_its_parent_lets_go(tmp_path):
    process = SourceProcess()
    try:
        process.warm_up("onnx")
        process.ask("load", "onnx", endless_model(tmp_path).read_bytes(), ".")
        process.begin_run({"x": np.zeros((1, 4), "f4")})
        process._child.ask_to_end()  # as the system does for a parent that is killed
        assert process._child._status_within(60) == 0
    finally:
        process.close()


@pytest.mark.parametrize(("kept_bytes", "order"), [(1 << 20, "SS.S."), (0, "S.S.S")])
def test_the_source_runs_ahead_unless_its_tensors_are_large(kept_bytes, order, tmp_path, monkeypatch):
    events = []
    begin_run, run = SourceProcess.begin_run, ReferenceExecutor.run
    monkeypatch.setattr(SourceProcess, "begin_run", lambda *given: (events.append("S"), begin_run(*given)))
    monkeypatch.setattr(ReferenceExecutor, "run", lambda *given: events.append(".") or run(*given))
    monkeypatch.setattr(source_runtime, "KEPT_BYTES", kept_bytes)
    assert armnnc.convert(ONNX, tmp_path / "m.armnn").verified
    assert "".join(events) == order


def test_a_sample_that_the_source_rejects_ahead_of_time_is_reported(tmp_path):
    m = OnnxMaker()
    source = saved(tmp_path, m.pack(m.op("Gather", np.arange(4, dtype="f4"), m.input("at", (1,), "int32"))))
    np.save(tmp_path / "at.npy", np.int32([[1], [9]]))
    report = armnnc.convert(
        source, tmp_path / "m.armnn", strict=False, verification=armnnc.VerifyOptions(data=tmp_path / "at.npy")
    )
    assert (report.verdict, "cannot run the source" in report.reason) == ("not verified", True)


@pytest.mark.parametrize("unloaded", [False, True])
def test_a_run_that_is_left_behind_neither_blocks_nor_answers_the_next(unloaded, tmp_path):
    process = SourceProcess()
    try:
        process.warm_up("onnx")
        process.ask("load", "onnx", endless_model(tmp_path).read_bytes(), ".")
        process.begin_run({"x": np.zeros((1, 4), "f4")})
        if unloaded:
            process.unload()
            process.restart_if_dead()
        m = OnnxMaker()
        process.ask("load", "onnx", m.pack(m.op("Neg", m.input("x", (2,)), out="y")), ".")
        process.begin_run({"x": np.float32([1, 2])})
        assert process.finish_run()["y"].tolist() == [-1, -2]
    finally:
        process.close()


def test_a_default_time_out_for_sockets_does_not_reach_the_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(source_process, "_idle", started := [])
    socket.setdefaulttimeout(0.001)
    try:
        assert armnnc.convert(ONNX, tmp_path / "m.armnn").verified
    finally:
        socket.setdefaulttimeout(None)
        started.pop().close()


@posix_only
def test_a_crash_of_the_source_runtime_does_not_take_the_conversion_down(tmp_path, monkeypatch):
    send = SourceProcess.send

    def crash_on_load(self, method, *arguments):
        if method == "load":
            os.kill(self._child.pid, signal.SIGKILL)
        send(self, method, *arguments)

    monkeypatch.setattr(SourceProcess, "send", crash_on_load)
    report = armnnc.convert(ONNX, tmp_path / "m.armnn", strict=False)
    assert (report.verdict, "crashed" in report.reason, (tmp_path / "m.armnn").exists()) == ("not verified", True, True)
    monkeypatch.undo()
    assert armnnc.verify(ONNX, tmp_path / "m.armnn").verified


# Preloaded, this stops native code from making any socket, and records each attempt.
NO_SOCKETS = """
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
static int refused(void) { fclose(fopen(getenv("SOCKET_LOG"), "a")); errno = EACCES; return -1; }
extern "C" int socket(int, int, int) { return refused(); }
extern "C" int getaddrinfo(const char*, const char*, const void*, void**) { return refused(); }
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")
def test_converting_opens_no_connection_and_leaves_nothing_in_the_home_folder(tmp_path):
    library, log, home = tmp_path / "no_sockets.so", tmp_path / "sockets", tmp_path / "home"
    subprocess.run(["g++", "-shared", "-fPIC", "-xc++", "-", "-o", library], input=NO_SOCKETS.encode(), check=True)
    home.mkdir()
    # ONNX Runtime keeps quiet by itself where it sees the variables of a CI service, so none is passed on.
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment |= {"HOME": str(home), "LD_PRELOAD": str(library), "SOCKET_LOG": str(log)}
    for source in (ONNX, TFLITE):
        command("convert", source, "-o", tmp_path / "m.armnn", "--strict", env=environment)
    assert (list(home.iterdir()), log.exists()) == ([], False)
    subprocess.run([sys.executable, "-c", "import socket; socket.socket()"], env=environment, capture_output=True)
    assert log.exists(), "the library would not have noticed a socket"
