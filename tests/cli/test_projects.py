"""A project file gives each model its flags, and a model is left alone only if its result cannot differ."""

import json
import os
import shutil

import numpy as np
import onnx
import pytest

import armnnc
from armnnc.cli import stamps
from armnnc.cli.batch import convert_all
from armnnc.cli.delivery import Delivery
from armnnc.cli.project import read_project
from tests.support.command import ONNX, SAMPLES, command, relu_model, saved

PROJECT = """
backend = "CpuAcc"
dim = {batch = 2}
out-dir = "built"
report = "reports/all.json"
no-verify = true

[models.text]
source = "models/text.onnx"
header = "include/text.hpp"
class = "Words"
dim.time = 7

[models.fixed]
source = "models/fixed.onnx"
output = "out/deep/f.armnn"
data = "x.npy"
verify = true
"""


def jobs_of(folder, text, **typed):
    return read_project(saved(folder, text.encode(), "armnnc.toml"), (), typed, ()).jobs


def test_a_project_is_one_command_from_any_folder(tmp_path):
    (tmp_path / "p/models").mkdir(parents=True)
    saved(tmp_path, relu_model("ids", ("batch", "time")), "p/models/text.onnx")
    saved(tmp_path, relu_model(), "p/models/fixed.onnx")
    np.save(tmp_path / "p/x.npy", np.ones((3, 4), "f4"))
    np.save(tmp_path / "x.npy", np.ones((5, 4), "f4"))
    saved(tmp_path, ("\ufeff" + PROJECT).encode(), "p/armnnc.toml")

    def convert(*words):
        done = command("convert", "--project", "p/armnnc.toml", "--json", *words, cwd=tmp_path)
        return json.loads(done.stdout)["reports"], done.errors

    (text, fixed), _ = convert()
    assert (text["inputs"][0]["shape"], text["verdict"], fixed["samples"]) == ([2, 7], "not verified", 3)
    assert text["options"]["backend"] == fixed["options"]["backend"] == "CpuAcc"
    assert "class Words" in (tmp_path / "p/include/text.hpp").read_text()
    written = [(tmp_path / "p" / name).stat().st_mtime_ns for name in ("built/text.armnn", "out/deep/f.armnn")]
    again, told = convert()
    assert again == [text | {"unchanged": True}, fixed | {"unchanged": True}] and told.count("left alone") == 2
    assert written == [(tmp_path / "p" / name).stat().st_mtime_ns for name in ("built/text.armnn", "out/deep/f.armnn")]
    assert len(armnnc.read_reports(tmp_path / "p/reports/all.json")) == 2
    (fixed,), _ = convert("fixed", "--data", "x.npy", "--report", "here.md")
    assert (fixed["samples"], (tmp_path / "here.md").exists()) == (5, True)


def test_values_mean_what_the_flags_would(tmp_path):
    (job,) = jobs_of(
        tmp_path,
        """target = 20.08
        seed = 3
        [models.a]
        source = "m/b.onnx"
        shape = {past.0.key = [1, 2], "a:0" = "3x4"}
        set = {rate = 16000, on = true, grid = [[1, 2], [3, 4]]}
        range = [0, 255]
        kv_cache = true
        fp16 = true
        min-snr = 20
        keep-float = ["a,b", "c"]
        data = "t.csv"
        skip-column = [1, 5]
        mean = [0.485, 0.456, 0.406]
        std = 0.2
        pixels = "bgr"
        """,
        seed=0,
    )
    options, given = job.options, job.options.verification
    assert (job.destination, options.target, options.kv_cache, options.min_snr) == ("m/a.armnn", "20.08", True, 20)
    assert options.shapes == {"past.0.key": (1, 2), "a:0": (3, 4)}
    assert options.set_inputs == {"rate": "16000", "on": "true", "grid": "[[1, 2], [3, 4]]"}
    assert (options.keep_float, options.pixels, given.ranges) == (("a,b", "c"), {"": "bgr"}, {"": (0, 255)})
    assert (given.skip_columns, given.mean, given.std, given.seed) == (("1", "5"), (0.485, 0.456, 0.406), (0.2,), 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[models.a]\nsource = 'a'\ndims = {n = 1}", r"\[models.a\]: there is no key 'dims'; did you mean 'dim'"),
        ("[model.a]\nsource = 'a'", "did you mean 'models'"),
        ("source = 'a'", "it belongs in a model's table"),
        ("int8 = 'false'", "int8: it takes true or false"),
        ("samples = 1.5", "samples: it takes N"),
        ("data = true", "data: it takes PATH"),
        ("data = {a = 1}", "takes no table"),
        ("verify = true\nno_verify = true", "given twice"),
        ("[models.a]\nsource = 'a'\nint8 = true", r"\[models.a\]: --int8 needs --data"),
        ("[models.a]\noutput = 'a'", "needs a source"),
        ("[models.a]\nsource = '-'", "no standard input"),
        ("[[models]]\nsource = 'a'", "needs a table"),
        ("backend = CpuAcc", "not TOML.*line 1"),
    ],
)
def test_a_mistake_is_named(text, message, tmp_path):
    with pytest.raises(armnnc.UsageError, match=message):
        jobs_of(tmp_path, text)


class InProcess:
    """Stands for the pool, whose processes take long to start."""

    def __enter__(self):
        return self

    def __exit__(self, *details):
        pass

    def run(self, calls):
        return enumerate([call() for call in calls])


def rewrite(path, change):
    """With the times that it had."""
    before = os.stat(path)
    path.write_bytes(change(path.read_bytes()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_whatever_could_change_the_result_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(ONNX), "m.onnx", save_as_external_data=True, location="m.data", size_threshold=1000)
    os.mkdir("photos")
    for name in ("00_is_0.png", "01_is_1.png"):
        shutil.copy(SAMPLES / "pictures" / name, "photos")
    saved(tmp_path, b"00_is_0.png 0\n01_is_1.png 1\n02_is_2.png 2\n", "labels.txt")
    text = "[models.m]\nsource='m.onnx'\nheader='m.hpp'\nfp16=true\ndata='photos'\nstd=255\nlabels='labels.txt'\n"

    def converted(more=""):
        (report,) = convert_all(jobs_of(tmp_path, text + more), Delivery(), InProcess(), lambda *stage: None)
        return report

    def point_the_weights_elsewhere():
        shutil.move("m.data", "first.data")
        saved(tmp_path, b"\x02" + (tmp_path / "first.data").read_bytes()[1:], "second.data")
        os.symlink("second.data", "m.data")

    changes = {
        "first run": lambda: None,
        "source": lambda: rewrite(tmp_path / "m.onnx", lambda content: content + b"\x32\x01x"),
        "weights": lambda: rewrite(tmp_path / "m.data", lambda content: b"\x01" + content[1:]),
        "link": point_the_weights_elsewhere,
        "new picture": lambda: shutil.copy(SAMPLES / "pictures/02_is_2.png", "photos"),
        "other picture": lambda: shutil.copy(SAMPLES / "pictures/12_is_2.png", "photos/02_is_2.png"),
        "labels": lambda: rewrite(tmp_path / "labels.txt", lambda content: content.replace(b" 2", b" 3")),
        "edited output": lambda: rewrite(tmp_path / "m.armnn", lambda content: content + b"\0"),
        "deleted output": lambda: os.remove("m.armnn"),
        "edited header": lambda: rewrite(tmp_path / "m.hpp", lambda content: content + b"\n"),
        "deleted header": lambda: os.remove("m.hpp"),
        "damaged stamp": lambda: saved(tmp_path, b"[", ".m.armnn.stamp"),
        "armnnc": lambda: monkeypatch.setattr(stamps, "_tool", lambda: "another"),
    }
    for name, change in changes.items():
        change()
        report = converted()
        assert (report.verified, report.unchanged, converted().unchanged) == (True, False, True), name
    os.utime("m.onnx")
    assert converted().unchanged
    assert not converted("seed=1").unchanged
    os.remove("labels.txt")
    assert [converted("seed=1").exit_code for _ in range(2)] == [4, 4]
