"""What a new user meets: short help, closing lines that fit a screen, and errors that name the right thing."""

import io
import json
import resource
import zipfile
from importlib import metadata

import onnx
import pytest

import armnnc
from armnnc.reports.wording import folded_notes
from armnnc.verification.source.upgrades import upgrade_hint
from tests.support.command import ONNX, TFLITE, TFLITE_INT8, command, saved
from tools.onnx_maker import OnnxMaker


def test_h_shows_a_dozen_flags():
    lines = command("convert", "-h").stdout.decode().splitlines()
    assert sum(line.startswith("  -") and "--help" not in line for line in lines) == 12
    assert len(lines) < 40
    assert "name a model" in command("convert", status=2).errors


def test_many_bindings_and_their_notes_fit_a_screen(tmp_path):
    inputs = ", ".join(f"int64[1,4] x{each}" for each in range(20))
    outputs = ", ".join(f"int64[1,4] y{each}" for each in range(20))
    nodes = " ".join(f"y{each} = Neg(x{each})" for each in range(20))
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g ({inputs}) => ({outputs}) {{{nodes}}}')
    told = command("convert", saved(tmp_path, model), "--no-verify").errors
    assert len(told.splitlines()) <= 24 and told.count("int64 in the source") == 1
    assert "and 14 more inputs and 14 more outputs" in told
    assert command("convert", tmp_path / "model", "--no-verify", "-v").errors.count("int64 in the source") == 40


def test_only_notes_that_say_the_same_are_folded():
    notes = ["node 1 'a' (MUL) is slow", "node 2 'b' (ADD) is wrong", f"node 3 '{'c;' * 99}' (DIV) is slow"]
    assert folded_notes(notes) == ["node 1 'a' (MUL) is slow (and 1 more: DIV)", notes[1]]
    assert len(folded_notes(notes[2:])[0]) < 80


def test_inspect_lists_layers_on_request_and_json_keeps_its_spellings():
    summary = command("inspect", TFLITE_INT8).stdout.decode()
    assert " int8 " in summary and "QAsymm" not in summary and "2,592" not in summary
    assert "2,592" in command("inspect", TFLITE_INT8, "--layers").stdout.decode()
    assert json.loads(command("inspect", TFLITE_INT8, "--json").stdout)["inputs"][0]["type"] == "QAsymmS8"


def test_a_back_end_is_named_in_any_case():
    assert list(armnnc.check(TFLITE, backend="gpuacc").declined) == ["GpuAcc"]
    assert armnnc.VerifyOptions(runner="auto", runner_backends=["CPUACC", "Npu"]).runner_backends == ("CpuAcc", "Npu")


def test_a_model_in_memory_gives_the_file_that_its_path_gives(tmp_path):
    for path, held in ((TFLITE, TFLITE.read_bytes()), (ONNX, onnx.load(ONNX))):
        armnnc.convert(path, tmp_path / "a.armnn", verify=False)
        assert armnnc.convert(held, tmp_path / "b.armnn").verified
        assert (tmp_path / "a.armnn").read_bytes() == (tmp_path / "b.armnn").read_bytes()
        assert armnnc.inspect(held) == armnnc.inspect(path)
    with pytest.raises(armnnc.InvalidModelError, match="<model in memory> is not a TfLite"):
        armnnc.convert(b"model.onnx", tmp_path / "a.armnn")
    with pytest.raises(armnnc.UsageError, match="not a OnnxMaker"):
        armnnc.convert(OnnxMaker(), tmp_path / "a.armnn")


@pytest.mark.parametrize("members", [("m/byteorder", "m/archive_format"), ("serialized_exported_program.json",)])
def test_a_pt2_is_named(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in members:
            archive.writestr(name, "pt2")
    with pytest.raises(armnnc.InvalidModelError, match=r"a \.pt2 program of torch\.export"):
        armnnc.inspect(content.getvalue())


@pytest.mark.parametrize("source", ["-", TFLITE])
def test_a_full_temporary_folder_is_named(source):
    def without_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    piping = {"input": TFLITE.read_bytes(), "preexec_fn": without_room}
    told = command("convert", source, "-o", "-", "--no-verify", status=4, **piping).errors
    assert "cannot write a temporary file (TMPDIR" in told


def test_an_old_litert_gets_a_hint_to_upgrade(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda name: "2.10.0")
    assert not upgrade_hint("tflite", "failed to prepare")
    assert "--upgrade" in upgrade_hint("tflite", "Didn't find op for builtin opcode 'ADD' version '9'")
    monkeypatch.setattr(metadata, "version", lambda name: "2.0.2")
    assert "LiteRT 2.0.2" in upgrade_hint("tflite", "failed to prepare")
    assert not upgrade_hint("onnx", "failed") and not upgrade_hint("tflite", "unresolved custom op: Foo")
