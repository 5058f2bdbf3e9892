"""Building armnn-run, and verifying through it: here, over ssh, and when it breaks."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import armnnc
from armnnc import network as nn
from armnnc.runner import RejectedError, Runner, RunnerError, RunnerOptions
from tests.support.command import BIN, ONNX, TFLITE, command, relu_model, saved
from tests.support.fake_runners import greeting, script
from tests.support.oracle import runner
from tests.support.ssh import board
from tools.onnx_maker import OnnxMaker


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    with board(tmp_path_factory.mktemp("ssh")) as words:
        yield words


def converted(folder, *flags, model=TFLITE, **options):
    return json.loads(command("convert", model, "-o", folder / "m.armnn", "--json", *flags, **options).stdout)


def one_layer(folder, descriptor, inputs=1, names=None):
    network = nn.Network()
    values = [network.add_input(names or f"x{at}", nn.TensorInfo((4,))) for at in range(inputs)]
    network.add_output(names or "y", network.add_layer(descriptor, *values).output)
    armnnc.save(network, folder / "one.armnn")
    return (folder / "one.armnn").read_bytes()


def test_build_prints_the_path_of_a_built_runner_and_nothing_else():
    path = runner("CpuRef", "20.08")
    done = command("runner", "build", "--target", "20.08")
    assert (done.stdout.decode(), done.errors) == (f"{path}\n", "")


def test_build_says_what_is_missing(tmp_path):
    def refusal(*flags, programs=()):
        for name in programs:
            (tmp_path / name).touch(0o755)
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PATH": f"{tmp_path}:{BIN}"}
        return command("runner", "build", *flags, env=environment, status=1).errors

    assert "has no include/armnnDeserializer/IDeserializer.hpp" in refusal("--prefix", tmp_path)
    assert "without apt-get and dpkg" in refusal("--target", "23.08")
    missing = refusal("--target", "23.08", "--backend", "CpuAcc", programs=["apt-get", "dpkg"])
    assert "apt-get install g++ qemu-user g++-aarch64-linux-gnu" in missing
    assert not (tmp_path / "cache").exists()
    assert "no runner for GpuAcc" in command("runner", "build", "--backend=GpuAcc", "--target=20.08", status=2).errors


def test_a_download_is_announced_and_a_failed_one_leaves_nothing(tmp_path):
    runner()
    flags = ["--target", "23.08", "--mirror", (tmp_path / "no-mirror").as_uri()]
    errors = command("runner", "build", *flags, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}, status=1).errors
    assert errors.startswith("Downloading about 25 MB from file:") and "apt-get failed" in errors
    assert [path.name for path in tmp_path.glob("armnnc/runners/*/*")] == ["lock"]


def test_apt_locks_only_files_in_the_cache_so_that_no_root_is_needed(tmp_path):
    runner()
    (fake := tmp_path / "apt-get").write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\" > {tmp_path}/words\nexit 100\n")
    fake.chmod(0o755)
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command("runner", "build", "--target", "23.08", "--mirror", tmp_path.as_uri(), env=environment, status=1)
    settings = dict(word.split("=", 1) for word in (tmp_path / "words").read_text().splitlines() if word[:2] == "-o")
    for name in ("Dir::State::status", "Dir::State::Lists", "Dir::Cache"):
        assert Path(settings[f"-o{name}"]).is_relative_to(tmp_path / "armnnc")


def test_auto_never_downloads(tmp_path):
    flags = ["-o", tmp_path / "m.armnn", "--backend", "GpuAcc", "--runner", "auto"]
    done = command("convert", TFLITE, *flags, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}, status=2)
    assert "armnnc runner build --backend GpuAcc" in done.errors
    assert list(tmp_path.iterdir()) == []


def test_a_board_over_ssh_verifies_and_profiles(ssh, tmp_path):
    """Its login script prints, and the file is larger than a pipe's buffer."""
    m = OnnxMaker()
    weights = np.random.default_rng(0).normal(size=(500, 500)).astype("f4")
    model = saved(tmp_path, m.pack(m.op("MatMul", m.input("x", (40, 500)), weights)))
    remote = script(tmp_path, f'printf "Welcome aboard"\nexec {shlex.quote(runner())} "$@"')
    words = f"{ssh} {shlex.quote(shlex.quote(str(remote)))}"
    report = converted(tmp_path, "--runner", words, model=model)
    assert report["verdict"] == "verified" and "on Arm NN" in report["reason"]
    profile = json.loads(command("profile", tmp_path / "m.armnn", "--runner", words, "--runs", 2, "--json").stdout)
    assert profile["layers"][0]["layer"] == "FullyConnected"


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        ("sleep 0.3; kill -KILL $PPID", "ended with status 255"),
        ("kill -SEGV $$", "ended with status"),
        ("cat >/dev/null", "gave no answer within 4 s"),
    ],
    ids=["lost connection", "crash", "hang"],
)
def test_a_board_that_breaks_leaves_the_file_not_verified(ending, told, ssh, tmp_path):
    remote = script(tmp_path, f"ulimit -c 0\n{greeting()}\nread request\necho 'out of memory' >&2\n{ending}")
    flags = ["--runner", f"{ssh} exec {shlex.quote(shlex.quote(str(remote)))}"]
    flags += ["--runner-timeout", 4] * ("answer" in told)
    report = converted(tmp_path, *flags, model=saved(tmp_path, relu_model()), status=1)
    assert report["verdict"] == "not verified" and not (tmp_path / "m.armnn").exists()
    assert told in report["reason"] and "out of memory" in report["reason"]


def test_ssh_with_a_terminal_or_without_the_program_is_explained(ssh, tmp_path):
    content = one_layer(tmp_path, nn.FloorDescriptor())
    for words, told in (
        (f"{ssh} -tt {shlex.quote(runner())}", "leave out ssh's -t"),
        (f"{ssh} no-such-armnn-run", "status 127.*not found"),
    ):
        with Runner(words) as process, pytest.raises(RunnerError, match=told):
            process.load(content)


def test_a_runner_of_an_earlier_release_must_be_built_again(tmp_path):
    older = script(tmp_path, greeting().replace("protocol 2", "protocol 1"))
    assert "build it again" in converted(tmp_path, "--runner", older, "--keep", model=ONNX, status=1)["reason"]
    assert "build it again" in command("profile", tmp_path / "m.armnn", "--runner", older, status=1).errors


def test_after_a_crash_of_arm_nn_the_next_file_gets_a_new_process(tmp_path):
    content = one_layer(tmp_path, nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Power), inputs=2)
    with Runner(runner()) as process:
        process.load(content)
        with pytest.raises(RunnerError, match=r"was killed \(Aborted\).*Assertion"):
            process.run([np.zeros(4), np.full(4, -1)])
        process.load(content)
        assert [process.run([np.full(4, base), np.arange(4)])[0].tolist() for base in (2, 3)] == [
            [1, 2, 4, 8],
            [1, 3, 9, 27],
        ]


def test_bindings_with_one_name_are_told_apart(tmp_path):
    with Runner(runner()) as process:
        process.load(one_layer(tmp_path, nn.ElementwiseBinaryDescriptor(nn.BinaryOperation.Sub), 2, names="same"))
        assert process.run([np.full(4, 5), np.arange(4)])[0].tolist() == [5, 4, 3, 2]


def test_back_ends_are_tried_in_order(tmp_path):
    content = one_layer(tmp_path, nn.ElementwiseUnaryDescriptor(nn.UnaryOperation.Ceil))
    with Runner(runner("GpuAcc"), RunnerOptions(backends=("GpuAcc",))) as process:
        with pytest.raises(RejectedError, match="ElementwiseUnary is not supported") as caught:
            process.load(content)
        assert caught.value.declined
    with Runner(runner("GpuAcc"), RunnerOptions(backends=("GpuAcc", "CpuRef"))) as process:
        process.load(content)
        assert process.run([np.float32([0.5, 1, -1.5, 2.1])])[0].tolist() == [1, 1, -1, 3]
    with pytest.raises(RunnerError, match="has no GpuAcc; its back ends are CpuRef"):
        Runner(runner(), RunnerOptions(backends=("GpuAcc",))).load(content)


def test_the_hosts_float16_mode_narrows_the_file(tmp_path):
    content, results = one_layer(tmp_path, nn.FloorDescriptor()), []
    for fp16 in (False, True):
        with Runner(runner(), RunnerOptions(fp16=fp16)) as process:
            process.load(content)
            results.append(process.run([np.full(4, 2049)])[0][0])
    assert results[0] == 2049 and results[1] in (2048, 2050)
    flags = ["--runner", "auto", "--runner-fp16", "--runner-backends", "GpuAcc,CpuRef"]
    runner("GpuAcc")
    assert converted(tmp_path, *flags)["verdict"] == "verified"


def test_the_verbs_for_use_by_hand(tmp_path):
    one_layer(tmp_path, nn.FloorDescriptor())
    np.float32([0.5, 1, -1.5, 2.1]).tofile(tmp_path / "i0.bin")
    file, names = tmp_path / "one.armnn", ["-i", "x0", "-o", "y"]
    listed = subprocess.check_output([runner(), "bindings", file, *names], text=True)
    assert [line.split()[:3] for line in listed.splitlines()] == [["input", "0", "Float32"], ["output", "0", "Float32"]]
    assert subprocess.check_output([runner(), "run", file, tmp_path, *names], text=True) == listed
    assert np.fromfile(tmp_path / "o0.bin", "f4").tolist() == [0, 1, -2, 2]
