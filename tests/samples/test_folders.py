"""A --data folder gives every picture in it, and says what it left out."""

import json

import numpy as np
import pytest
from PIL import Image

from armnnc.samples.folders import data_files
from tests.support.command import command, relu_model, saved


def picture(path, kind=None, colour=(10, 20, 30)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGBA" if len(colour) == 4 else "RGB", (4, 4), colour).save(path, kind)


@pytest.fixture
def run(tmp_path):
    """Gives what the file is fed from the folder `photos`, and what the command says."""
    command("convert", saved(tmp_path, relu_model(shape=(1, 4, 4, 3))), "-o", tmp_path / "m.armnn", "--no-verify")

    def run(status=0):
        flags = ["--data", tmp_path / "photos", "--std", 1, "-o", tmp_path / "out.npz"]
        told = command("run", tmp_path / "m.armnn", *flags, status=status).errors
        return None if status else np.load(tmp_path / "out.npz")["y"], told

    return run


def test_links_are_followed_once_and_hidden_folders_are_left_out(tmp_path):
    for name in ("photos/a.tga", "photos/.thumbnails/a.png", "cats/c.JPG"):
        picture(tmp_path / name)
    picture(tmp_path / "photos/download", "JPEG")
    (tmp_path / "photos/cats").symlink_to("../cats")
    (tmp_path / "cats/back").symlink_to("../photos")
    assert [file.name for file in data_files(tmp_path / "photos")] == ["a.tga", "c.JPG", "download"]


def test_the_files_used_and_skipped_are_counted(run, tmp_path):
    picture(tmp_path / "photos/a.png")
    picture(tmp_path / "photos/b.jfif", "JPEG")
    (tmp_path / "photos/notes.md").write_text("cats")
    fed, told = run()
    assert len(fed) == 2 and "used 2 of its files, and skipped 1, such as notes.md" in told
    assert "used 2 of its files" in command("convert", tmp_path / "model", "--data", tmp_path / "photos").errors


def test_a_picture_that_cannot_be_read_is_named(run, tmp_path):
    picture(tmp_path / "photos/a.png")
    (tmp_path / "photos/IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert "IMG_1.HEIC is not a readable image: Pillow does not read HEIC" in run(status=4)[1]


def test_transparent_pictures_lie_on_white(run, tmp_path):
    picture(tmp_path / "photos/clear.png", colour=(0, 0, 0, 0))
    picture(tmp_path / "photos/half.png", colour=(0, 100, 200, 51))
    assert run()[0][:, 0, 0, 0].tolist() == [[255, 255, 255], [204, 224, 244]]


def test_files_come_in_natural_order_and_run_says_which_gave_each_row(run, tmp_path):
    names = ["take2/frame_2.png", "take2/frame_10.png", "take10/frame_1.png"]
    for shade, name in enumerate(names):
        picture(tmp_path / "photos" / name, colour=(shade, 0, 0))
    fed, told = run()
    assert fed[:, 0, 0, 0, 0].tolist() == [0, 1, 2]
    assert f"1    {tmp_path}/photos/take2/frame_10.png" in told
    done = command("run", "m.armnn", "--data", "photos", "--std", 1, "-o", "out.npz", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["rows"] == [f"photos/{name}" for name in names]
