"""Boards as they come: other builds and releases of Arm NN, arm64 machines, and runners that talk nonsense."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.runner import RunnerError, building
from armnnc.runner.cache import NATIVE_CPU_ACC, built_runner, home_of
from armnnc.runner.toolchain import Installation
from tests.support.command import TFLITE, command
from tests.support.fake_runners import answering
from tests.support.oracle import runner

LOADED, OUTPUT, TIMED = (b"ok", b"5 5 "), (b"ok", bytes(40)), (b"ok", b"5 5 5 ")
BROKEN_TRACE = b"""
\t\t"inference_measurements_#1": {
\t\t\t"type": "Event",
\t\t\t"Execute_#2": {
\t\t\t\t"type": "Event",
\t\t\t\t"RefFloorWorkload_Execute_#3": {
\t\t\t\t\t"type": "Event",
\t\t\t\t\t"Wall clock time_#3": {
\t\t\t\t\t\t"type": "Measurement",
\t\t\t\t\t\t"raw": [nan]
"""


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    file = tmp_path_factory.mktemp("digits") / "digits.armnn"
    armnnc.convert(TFLITE, file, verify=False)
    return file


def debians_root():
    return Path(runner()).with_name("root")


def unpacked_release(folder, reader):
    """Debian's Arm NN with its libraries on top, as in Arm's tarballs. `reader` is the one that can be linked."""
    armnn = Installation.under(debians_root())
    folder.mkdir()
    (folder / "include").symlink_to(armnn.headers)
    for library in [*armnn.own_libc.iterdir(), *armnn.libraries.iterdir()]:
        if library.name != "libarmnnSerializer.so" and not (folder / library.name).is_symlink():
            (folder / library.name).symlink_to(library)
    if reader:
        (folder / reader).symlink_to(armnn.libraries / "libarmnnSerializer.so")
    return folder


def test_the_printed_source_is_all_that_a_compiler_needs():
    headers = f"-I{Path(runner()).with_name('include')}"
    source = command("runner", "source").stdout
    assert b"class Model" in subprocess.check_output(["g++", "-std=c++17", headers, "-E", "-xc++", "-"], input=source)


def test_a_runner_built_against_the_deserializer_alone_is_what_auto_takes(tmp_path, monkeypatch):
    prefix = unpacked_release(tmp_path / "armnn", "libarmnnDeserializer.so")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    done = command("runner", "build", "--prefix", prefix)
    assert Path(done.stdout.decode().strip()).is_relative_to(tmp_path) and "Downloading" not in done.errors
    report = json.loads(command("convert", TFLITE, "-o", tmp_path / "m.armnn", "--json", "--runner", "auto").stdout)
    assert "on Arm NN" in report["reason"]
    errors = command("runner", "build", "--prefix", prefix, "--backend", "GpuAcc", status=1).errors
    assert "finds no GpuAcc, only CpuRef" in errors

    # On a board the same Arm NN is found by itself, and a missing back end is not made up for by an emulator.
    monkeypatch.setattr(building, "SYSTEM_PREFIXES", [tmp_path / "my cache", prefix])
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert str(building.build_runner()) == done.stdout.decode().strip()
    with pytest.raises(RunnerError, match="libarmnn-cpuacc-backend33"):
        building.build_runner("CpuAcc")


def test_a_build_that_cannot_load_files_is_named_as_such(tmp_path):
    errors = command("runner", "build", "--prefix", unpacked_release(tmp_path / "armnn", None), status=1).errors
    assert "cannot load .armnn files" in errors and "BUILD_ARMNN_SERIALIZER" in errors


def test_an_arm64_machine_needs_no_emulator(tmp_path, monkeypatch):
    """It has only its own compiler, which here makes a program that greets."""
    root, tools = Path(runner("CpuAcc")).with_name("root"), tmp_path / "bin"
    greeter = "#!/bin/sh\\necho armnn-run protocol 2 33.0.0 ${ARMNN_RUN_DEVICE:-native} nanoseconds CpuAcc\\n"
    tools.mkdir()
    for name in ("apt-get", "dpkg", "g++"):
        compiler = f"for output; do :; done; printf '{greeter}' > $output; {shutil.which('chmod')} +x $output"
        (tools / name).write_text(f"#!/bin/sh\n{compiler if name == 'g++' else 'exit 1'}\n")
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", os.fspath(tools))
    monkeypatch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path))
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setattr(building, "SYSTEM_PREFIXES", [])
    home_of(NATIVE_CPU_ACC).mkdir(parents=True)
    (home_of(NATIVE_CPU_ACC) / "root").symlink_to(root)
    assert building.build_runner("CpuAcc") == built_runner(["CpuAcc"])
    assert b" native " in subprocess.check_output([built_runner(["CpuAcc"]), "serve"])


def test_a_file_that_is_too_new_names_the_target(digits, tmp_path):
    old = runner(release="20.08")
    told = "too new for Arm NN 20.08, which .* has; convert the source with --target 20.08"
    with pytest.raises(armnnc.NetworkError, match=told):
        armnnc.Session(digits, runner=old)
    assert "--target 20.08" in command("convert", TFLITE, "-o", tmp_path / "m.armnn", "--runner", old, status=1).errors
    armnnc.convert(TFLITE, tmp_path / "m.armnn", target="20.08", verify=False)
    with armnnc.Session(tmp_path / "m.armnn", runner=old) as session:
        assert session.runtime == "Arm NN 20.08 on CpuRef"
        assert session.run({"image": np.zeros((8, 8))})["digit"].sum() == pytest.approx(1)


def test_a_file_that_2308_would_misread_is_not_loaded(tmp_path):
    network = nn.Network()
    gelu = nn.ActivationDescriptor(nn.ActivationFunction.Gelu)
    network.add_output("y", network.add_layer(gelu, network.add_input("x", nn.TensorInfo((4,)))).output)
    armnnc.save(network, tmp_path / "m.armnn", target="24.05")
    with pytest.raises(armnnc.NetworkError, match=r"--target 23\.08"):
        armnnc.Session(tmp_path / "m.armnn", runner=runner())


def test_a_release_between_two_targets_gets_its_chance(digits, tmp_path):
    armnnc.Session(digits, runner=answering(tmp_path, LOADED, library="32.1.0")).close()
    refusal = (b"rejected", b"inputs.size() = 3 is not valid")
    with pytest.raises(armnnc.NetworkError, match=r"library version 26\.0\.0, .*--target 20\.08"):
        armnnc.Session(digits, runner=answering(tmp_path, refusal, library="26.0.0"))
    with pytest.raises(armnnc.NetworkError, match="is not valid"):
        armnnc.Session(digits, runner=answering(tmp_path, refusal, library="34.0.0"))


@pytest.mark.parametrize(
    ("answers", "greeted"),
    [
        ([(b"ok",)], {}),
        ([(b"ok", b"soon enough")], {}),
        ([LOADED], {"counts": "furlongs"}),
        ([LOADED, (b"ok", b"short")], {}),
        ([LOADED, OUTPUT, (b"ok", b"1 -2 3")], {}),
        ([LOADED, OUTPUT, TIMED, (b"ok",)], {}),
        ([LOADED, OUTPUT, TIMED, (b"ok", BROKEN_TRACE)], {}),
    ],
)
def test_nonsense_is_the_runners_fault(answers, greeted, digits, tmp_path):
    with pytest.raises(RunnerError, match="wrote no usable"):
        armnnc.profile(digits, answering(tmp_path, *answers, **greeted), runs=1)


def test_the_command_blames_the_runner_for_nonsense(digits, tmp_path):
    for answer, told in (((b"ok", b"?"), "is it armnn-run?"), (b"ok 9999999999\n", "no answer")):
        flags = ["--runner", answering(tmp_path, answer), "--runner-timeout", 1]
        assert told in command("profile", digits, *flags, status=1).errors
