"""The commands and the functions take the same options, refuse the same ones, and keep secrets out of reports."""

import pytest

import armnnc
from tests.support.command import ONNX, SAMPLES, TFLITE, command


def test_check_takes_int8_and_pixels():
    flags = ["--int8", "--pixels", "rgb", "--std", 255, "--data", SAMPLES / "pictures", "--json"]
    assert b"QAsymmU8" in command("check", ONNX, *flags).stdout
    assert armnnc.check(ONNX, pixels="rgb", verification=armnnc.VerifyOptions(std=[255])).inputs[0].type == "QAsymmU8"


def test_the_function_refuses_what_the_command_refuses(tmp_path):
    armnnc.convert(TFLITE, file := tmp_path / "m.armnn", verify=False)
    assert "needs --runner" in command("verify", TFLITE, file, "--backend", "GpuAcc", status=2).errors
    with pytest.raises(armnnc.UsageError, match="needs --runner"):
        armnnc.verify(TFLITE, file, backend="GpuAcc")
    with pytest.raises(TypeError, match="int8"):
        armnnc.verify(TFLITE, file, int8=True)


@pytest.mark.parametrize("joined", [False, True])
def test_reports_keep_only_the_program_of_a_runner(joined, tmp_path):
    runner, reports = (
        "env SSHPASS=hunter2 false -p hunter2",
        [tmp_path / f"r.{kind}" for kind in ("json", "html", "md", "xml")],
    )
    flags = [*([f"--runner={runner}"] if joined else ["--runner", runner]), *(f"--report={path}" for path in reports)]
    told = command("convert", TFLITE, "-o", tmp_path / "m.armnn", *flags, status=1).errors
    assert not any("hunter2" in text for text in (told, *(path.read_text() for path in reports)))
    assert armnnc.read_reports(reports[0])[0].options["verification"]["runner"] == "env"
