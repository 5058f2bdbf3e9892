"""Labels as people save them give each sample its class, or an error that names the cause."""

import unicodedata

import numpy as np
import pytest
from PIL import Image

import armnnc
from armnnc import network as nn
from armnnc.samples.labels import labels_of
from tests.samples.support import samples_in
from tests.support.command import ONNX, SAMPLES, command, relu_model, saved

FILES = ["blue sky/my 1.png", "café/b2.png", "café/b10.png", "red/b2.png"]
PICTURE = {"x": nn.TensorInfo((1, 4, 4, 3))}
SAVED = {
    "names": "\ufeffred\r\nCafé\r\nblue_sky\r\n\r\n",
    "decomposed names": unicodedata.normalize("NFD", "red\ncafé\nblue\N{NO-BREAK SPACE}sky"),
    "synsets": "n01 Red, crimson\nn02 café\nn03 azure, blue sky\n",
    "numbered": "2 blue sky\n0 red\n1 café\n",
    "numbered table": "name;id\nblue sky;2\nred;0\ncafé;1\n",
    "dictionary": "{2: 'blue sky, azure',\n 0: 'red',\n 1: 'café'}",
    "in turn": "2\n1\n1\n0\n",
    "in turn with a heading": "label\n2.0\n1.0\n1.0\n0.0\n".encode("utf-16"),
    "pairs": "red/b2.png 0\nmy 1.png 2\ncafé/b2.png 1\nb10.png 1\nother.png 7\n",
    "spreadsheet": 'Set\n;"Label";"file";w\n0;0;"red\\b2.png";9\n1;2;my 1.png;9\n2;1;café/b2.png;9\n3;1;b10.png',
    "stems": unicodedata.normalize("NFD", "id,y,checked\nred/b2,0,yes\nmy 1,2,yes\ncafé/b2,1,no\nb10,1,yes\n"),
    "files and names": "red/b2.png,ant\nmy 1.png,cat\ncafé/b2.png,bee\nb10.png,bee\n",
}


def pictures(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(folder / name)
    return samples_in(folder, PICTURE)


def labels(samples, folder, content, classes=3):
    return labels_of(
        samples, saved(folder, content if isinstance(content, bytes) else content.encode(), "l.txt"), classes
    )


@pytest.mark.parametrize("form", SAVED)
def test_the_forms_of_a_file_of_labels(form, tmp_path):
    assert labels(pictures(tmp_path / "val", FILES), tmp_path, SAVED[form]) == [2, 1, 1, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("red\ncafé\ncyan", "names no class 'blue sky'"),
        ("red\ncafé\nblue sky".encode("cp1252"), "not in UTF-8"),
        ("n1 red\nn2 café, red\nn3 blue sky", r"the classes \[0, 1\] are all called 'red'"),
        ("1 red\n2 café\n3 blue sky", "has the class 3"),
        ("0\n1", "has 2 lines"),
        ("0\n1\n1\n2\n0", "has 5 lines"),
        ("3\n" * 4, "run from 0 to 2"),
        ("2\nnan\n1\n0", "line 2: 'nan' is no class number"),
        ("red/b2.png 1", "gives no class for"),
        ("b2.png,0\nb10.png,1\nmy 1.png,2", "line 1: several files are called 'b2.png'"),
        (SAVED["pairs"] + "b10.png 0", "line 6: 'b10.png' has another class"),
        ("red/b2.png,0,1\nmy 1.png,2,1\ncafé/b2.png,1,1\nb10.png,1,0", "no one column of classes"),
    ],
)
def test_labels_that_do_not_fit(content, message, tmp_path):
    with pytest.raises(armnnc.UsageError, match=message):
        labels(pictures(tmp_path / "val", FILES), tmp_path, content)


def test_a_table_may_hold_its_own_labels(tmp_path):
    path = saved(tmp_path, b"a,b,class\n1,2,1\n3,4,0\n5,6,1\n", "t.csv")
    assert labels_of(samples_in(path, {"x": nn.TensorInfo((1, 2))}, skip_columns="class"), path, 2) == [1, 0, 1]


def test_folders_tell_only_if_they_are_the_models_classes(tmp_path):
    samples = pictures(tmp_path, FILES)
    assert (labels_of(samples, None, 3), labels_of(samples, None, 1000)) == ([0, 1, 1, 2], None)


def test_folders_called_0_to_11_need_a_list(tmp_path):
    samples = pictures(tmp_path / "val", [f"{number}/{name}.png" for number in range(12) for name in "ab"])
    assert labels_of(samples, None, 12) is None
    as_text = sorted(map(str, range(12)))
    assert labels(samples, tmp_path, "\n".join(as_text), 12)[::2] == [0, 1, *range(4, 12), 2, 3]
    pictures(tmp_path / "digits", ["2/a.png", "10/a.png"])
    told = command("convert", ONNX, "-o", tmp_path / "m.armnn", "--fp16", "--data", tmp_path / "digits", "--std", 255)
    assert "with 10 before 2" in told.errors


def test_labels_that_are_missing_or_unused_are_an_error(tmp_path):
    def convert(source, data, labels, **flags):
        armnnc.convert(
            source, tmp_path / "m.armnn", verification=armnnc.VerifyOptions(data=data, labels=labels), **flags
        )

    with pytest.raises(armnnc.InvalidModelError, match=r"cannot read absent\.txt"):
        convert(ONNX, SAMPLES / "digits.npz", "absent.txt", fp16=True)
    with pytest.raises(armnnc.UsageError, match="--int8 or --fp16"):
        convert(ONNX, SAMPLES / "digits.npz", SAMPLES / "labels.npy")
    np.save(tmp_path / "x.npy", np.ones((2, 1, 4)))
    with pytest.raises(armnnc.UsageError, match="is of no use here"):
        convert(saved(tmp_path, relu_model()), tmp_path / "x.npy", saved(tmp_path, b"0\n1", "l.txt"), fp16=True)
    assert not (tmp_path / "m.armnn").exists()
