"""Files that hold a model in another form, and the advice that comes with a refusal."""

import io
import zipfile

import pytest

import armnnc
from tests.cases.tflite.rows import F
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker


def bundle(*names, lead=b"\0\0"):
    m, content = Maker(), io.BytesIO()
    m.output(m.op("TANH", m.input(F(3))))
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("labels.txt", "cat")
        for name in names:
            archive.writestr(name, m.pack())
    return lead + content.getvalue()


@pytest.mark.parametrize(("name", "lead"), [("face.task", b""), ("download", b"\0\0")])
def test_a_bundles_one_model_is_read(name, lead, tmp_path):
    (tmp_path / name).write_bytes(bundle("face.tflite", lead=lead))
    assert armnnc.convert(tmp_path / name, tmp_path / "face.armnn").verified
    assert armnnc.verify(tmp_path / name, tmp_path / "face.armnn").verified
    assert armnnc.inspect(tmp_path / name)["format"] == "tflite"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bundle("a.tflite", "b.tflite"), "bundle of 'a.tflite', 'b.tflite'; unzip it"),
        (bundle(), "bundle without a TfLite model"),
        (bundle("a.tflite")[:-30], "damaged MediaPipe .task bundle"),
        (b"\x14\0\0\0ORTM" + bytes(40), r"\.ort file.*convert the \.onnx file"),
        (b"\x08\x01\x12\x80\x01\x0a\x10\x12\x04", "SavedModel; export it with tf.lite"),
    ],
    ids=["two models", "no model", "truncated", "ort", "saved_model.pb"],
)
def test_other_files_are_named(content, message, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(armnnc.InvalidModelError, match=message):
        armnnc.convert(tmp_path / "model", tmp_path / "model.armnn")


def test_a_saved_models_folder_is_named_by_inspect_too(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(armnnc.InvalidModelError, match="SavedModel"):
        armnnc.inspect(tmp_path)


@pytest.mark.parametrize(("branches", "flags"), [(4, 4), (5, 0)])
def test_a_cut_is_suggested_only_if_it_takes_few_flags(branches, flags, tmp_path):
    m = OnnxMaker()
    x = m.input("x", (3,))
    (tmp_path / "model").write_bytes(m.pack(*(m.op("Unique", m.op("Add", x, at + 1.0)) for at in range(branches))))
    with pytest.raises(armnnc.UnsupportedModelError) as caught:
        armnnc.convert(tmp_path / "model", tmp_path / "model.armnn")
    assert str(caught.value).count("--cut-") == flags
