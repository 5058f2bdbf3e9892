"""A back end that takes a file only in some builds of Arm NN."""

import armnnc
from tests.support.command import TFLITE, command

CONDITION = "only in a build for Armv8.2 or later"


def test_cpu_acc_is_never_said_to_take_a_float16_file_without_the_condition(tmp_path):
    file, reports = tmp_path / "m.armnn", [tmp_path / f"r.{suffix}" for suffix in ("md", "html")]
    flags = ["--fp16", "--range", "0,1", "--no-verify", *(f"--report={path}" for path in reports)]
    converting = command("convert", TFLITE, "-o", file, *flags).errors
    for text in (converting, *(path.read_text() for path in reports)):
        cpu, gpu = (line for line in text.splitlines() if "takes every layer" in line)
        assert ("CpuAcc" in cpu, CONDITION in cpu, CONDITION in gpu) == (True, True, False)
    assert CONDITION in command("check", file, "--backend", "CpuAcc").stdout.decode().splitlines()[-1]
    assert armnnc.check(file, backend="GpuAcc").reason == "every layer runs on GpuAcc"
    assert armnnc.check(TFLITE, backend="CpuAcc").reason == "every layer runs on CpuAcc"
