"""armnnc profile. Times are only checked for being there; counts repeat, so they are checked for their values."""

import json

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.runner.measuring import cost
from tests.support.command import ONNX_INT8, command, saved
from tests.support.oracle import runner
from tools.onnx_maker import OnnxMaker

HOSTILE = 'heavy "_#1": {\n<script>\x1b[31m|'


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A source whose second convolution has nine times the arithmetic of its first, and the converted file."""
    folder, m, rng = tmp_path_factory.mktemp("profile"), OnnxMaker(), np.random.default_rng(0)
    x = m.op("Conv", m.input("x", (1, 16, 12, 12)), rng.normal(size=(16, 16, 1, 1)).astype("f4"), out="light")
    x = m.op("Conv", m.op("Tanh", x), rng.normal(size=(16, 16, 3, 3)).astype("f4"), pads=[1] * 4, out=HOSTILE)
    source = saved(folder, m.pack(m.op("Softmax", m.op("Relu", x), axis=1)))
    armnnc.convert(source, folder / "m.armnn", verify=False)
    return source, folder / "m.armnn"


def profiled(file, backend, *flags):
    runner(backend.partition(",")[0])
    return json.loads(command("profile", file, "--backend", backend, "--json", *flags).stdout)


def test_times_and_memory_on_a_native_runner(files):
    source, file = files
    found = profiled(file, "CpuRef", "--runs", 3, "--source", source)
    assert (found["format_version"], found["unit"], found["runs"]) == (1, "milliseconds", 3)
    assert found["load"] > 0 and 0 < found["median"] <= found["worst"]
    assert 0 < found["network_memory_bytes"] < found["peak_memory_bytes"]
    assert sum(layer["share"] for layer in found["layers"]) == pytest.approx(1)
    convolutions = {(each["source_tensor"], each["source_node"]) for each in found["layers"] if "Conv" in each["layer"]}
    assert convolutions == {("light", "node 0 'light' (Conv)"), (HOSTILE, f"node 2 {HOSTILE!r} (Conv)")}


def test_instructions_under_emulation_and_the_reports(files, tmp_path):
    reports = [tmp_path / f"new/profile.{suffix}" for suffix in ("html", "md", "json")]
    flags = [word for path in reports for word in ("--report", path)]
    shown = command("profile", files[1], "--runner", runner("CpuAcc"), "--backend", "CpuAcc", *flags).stdout.decode()
    html, markdown, found = reports[0].read_text(), reports[1].read_text(), json.loads(reports[2].read_text())
    first = found["layers"][0]
    assert (found["unit"], first["source_tensor"], first["backend"]) == ("instructions", HOSTILE, "CpuAcc")
    assert first["name"].startswith("fused-")
    assert sum(layer["cost"] for layer in found["layers"]) == pytest.approx(found["median"], rel=0.1)
    assert cost(files[1], "CpuAcc")[0] == pytest.approx(found["median"], rel=0.02)
    for text in (shown, html, markdown):
        assert "not times" in text and "\x1b" not in text and "latency" not in text
    assert html.count("<rect") == len(found["layers"]) and "<script" not in html + markdown


def test_fast_math_reaches_the_back_end(tmp_path):
    """It allows Winograd's kernels for a 5x5 convolution."""
    m = OnnxMaker()
    weights = np.random.default_rng(0).normal(size=(32, 32, 5, 5)).astype("f4")
    model = m.pack(m.op("Conv", m.input("x", (1, 32, 32, 32)), weights, pads=[2] * 4))
    armnnc.convert(saved(tmp_path, model), file := tmp_path / "m.armnn", verify=False)
    plain, fast = (profiled(file, "GpuAcc", *flags)["median"] for flags in ([], ["--runner-fast-math"]))
    assert fast != plain


def test_launches_on_the_software_gpu_and_a_layer_left_to_the_next_back_end(tmp_path):
    network = nn.Network()
    x = network.add_layer(nn.FloorDescriptor(), network.add_input("x", nn.TensorInfo((4,))), name="first").output
    x = network.add_layer(nn.ElementwiseUnaryDescriptor(nn.UnaryOperation.Ceil), x, name="second").output
    network.add_output("y", network.add_layer(nn.FloorDescriptor(), x, name="third").output)
    armnnc.save(network, file := tmp_path / "m.armnn")
    found = profiled(file, "GpuAcc,CpuRef")
    assert (found["unit"], found["median"], found["load"], found["peak_memory_bytes"]) == ("launches", 2, None, None)
    rows = [(layer["source_tensor"], layer["backend"], layer["cost"]) for layer in found["layers"]]
    assert rows == [("first", "GpuAcc", 1), ("third", "GpuAcc", 1), ("second", "CpuRef", 0)]
    assert [(kind["backend"], kind["count"], kind["cost"]) for kind in found["kinds"]] == [
        ("GpuAcc", 2, 2),
        ("CpuRef", 1, 0),
    ]
    reports = [tmp_path / f"profile.{suffix}" for suffix in ("html", "md")]
    shown = command("profile", file, "--backend", "GpuAcc,CpuRef", *(f"--report={path}" for path in reports)).stdout
    assert b"2 layers" in shown and "costliest kinds" in reports[0].read_text() and "2 layers" in reports[1].read_text()
    assert "not supported" in command("profile", file, "--backend", "GpuAcc", status=3).errors


def test_a_quantised_layer_is_traced_to_the_node_that_computes(tmp_path):
    armnnc.convert(ONNX_INT8, file := tmp_path / "m.armnn", verify=False)
    layers = armnnc.profile(file, runner(), runs=1, source=ONNX_INT8).layers
    assert [layer.source_node.rpartition(" ")[2] for layer in layers if layer.layer == "Pooling2d"] == ["(AveragePool)"]


def test_bad_requests_are_refused_before_anything_runs(files, tmp_path):
    source, file = files
    flags = ["--runner", runner()]
    assert "convert it first" in command("profile", source, *flags, status=4).errors
    assert ".json, .html or .md" in command("profile", file, *flags, "--report", tmp_path / "a.xml", status=2).errors
    assert "does not exist" in command("profile", file, "--runner", tmp_path / "absent", status=2).errors
