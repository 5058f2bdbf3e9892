"""Options that fit only some of a batch's models, and inputs that can be read only once."""

import io
import json
import os

import numpy as np

from tests.support.command import ONNX, TFLITE, TFLITE_INT8, command, relu_model, saved


def batch(folder, *arguments, **options):
    done = command("convert", *arguments, "--out-dir", folder / "out", "--json", **options)
    return json.loads(done.stdout)["reports"]


def input_shapes(reports):
    return [report["inputs"][0]["shape"] for report in reports]


def test_sizes_go_to_the_models_that_they_fit(tmp_path):
    text = saved(tmp_path, relu_model("ids", ("batch", "time")), "text.onnx")
    sound = saved(tmp_path, relu_model("wave", (1, 2, "length")), "sound.onnx")
    flags = ["--dim", "time=7", "--dim", "batch=2", "--shape", "wave=1,2,9", "--no-verify"]
    reports = batch(tmp_path, text, sound, ONNX, TFLITE_INT8, *flags)
    assert input_shapes(reports) == [[2, 7], [1, 2, 9], [2, 1, 8, 8], [1, 8, 8, 1]]
    left_out = [note["text"].split(" does not fit")[0] for note in reports[2]["notes"] if "left out" in note["text"]]
    assert left_out == ["--shape wave=1,2,9", "--dim time=7"]


def test_a_shape_overrules_fixed_sizes_only_where_the_model_converts_with_it(tmp_path):
    fixed = saved(tmp_path, relu_model("x", (1, 1, 8, 8)), "fixed.onnx")
    flat = saved(tmp_path, relu_model("x", (1, 4)), "flat.onnx")
    reports = batch(tmp_path, ONNX, fixed, flat, TFLITE_INT8, "--shape", "3,1,8,8", "--no-verify")
    assert input_shapes(reports) == [[3, 1, 8, 8], [3, 1, 8, 8], [1, 4], [1, 8, 8, 1]]


def test_a_size_that_fits_no_model_is_a_usage_error(tmp_path):
    reports = batch(tmp_path, ONNX, TFLITE_INT8, "--dim", "bacth=2", status=2)
    assert ("did you mean 'batch'" in reports[0]["reason"], os.listdir(tmp_path / "out")) == (True, [])


def test_pipes_reach_the_workers(tmp_path):
    reading, writing = os.pipe()
    os.write(writing, TFLITE.read_bytes())
    os.close(writing)
    np.save(data := io.BytesIO(), np.ones((3, 8, 8, 1), "f4"))
    arguments = [f"/dev/fd/{reading}", TFLITE_INT8, "--data", "-"]
    reports = batch(tmp_path, *arguments, input=data.getvalue(), pass_fds=[reading])
    os.close(reading)
    assert [(report["verdict"], report["samples"]) for report in reports] == [("verified", 3)] * 2


def test_each_models_warnings_are_printed_even_quietly(tmp_path):
    flags = ["--signature-names", "--no-verify", "--quiet", "--out-dir", tmp_path]
    told = command("convert", ONNX, saved(tmp_path, relu_model()), *flags).errors
    assert told.count("the model has no signature") == 2
