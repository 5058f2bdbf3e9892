"""What is read decides the search, the verdict, `diff` and the reports."""

import base64
import io
import json
import re

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import armnnc
from tests.quantizer.support import ALL_PLAIN, SHAPE, Net, classifier, in_8_bits, on, quantized, samples, snr
from tests.support.command import command, saved
from tests.support.converting import Converted
from tests.support.oracle import runner
from tests.verification.support import report_of

PICTURE = (1, 3, 16, 16)


def scenes(count, *, with_objects=True, seed=0):
    """Dark noise, with two bright spots."""
    rng = np.random.default_rng(seed)
    data = np.float32(rng.uniform(0, 0.3, (count, *PICTURE[1:])))
    for each in data if with_objects else ():
        each[:, rng.integers(16), rng.integers(8)] = each[:, rng.integers(16), 8 + rng.integers(8)] = 1
    return data


def heads(m):
    """For each pixel: the corners of a box around it, and a score for its brightness."""
    x = m.input("x", PICTURE)
    places = np.indices((16, 16))[::-1]
    boxes = m.op("Add", m.conv(x, 3, 4, 3, rows=0.3), np.float32([[*(places - 2), *(places + 2)]]))
    logits = m.op("Conv", x, np.full((1, 3, 1, 1), 4, np.float32), np.float32([-9]))
    return boxes, m.op("Sigmoid", logits)


def raw_detector():
    m = Net()
    return m.pack(m.op("Concat", *heads(m), axis=1, out="found"))


def suppressing_detector():
    m = Net()
    boxes, scores = heads(m)
    boxes = m.op("Transpose", m.op("Reshape", boxes, [1, 4, 256]), perm=[0, 2, 1])
    picks = m.op("NonMaxSuppression", boxes, m.op("Reshape", scores, [1, 1, 256]), [4], [0.5], [0.25])
    picks = m.op("Gather", picks, 2, axis=1)
    rows = m.op("Gather", m.op("Reshape", boxes, [256, 4]), picks, out="boxes")
    return m.pack(rows, m.op("Gather", m.op("Reshape", scores, [256]), picks, out="scores"))


DETECTORS = [(raw_detector, "scores", {}), (suppressing_detector, "objects", {"max_rows": 4})]


@pytest.mark.parametrize(("make", "kind", "options"), DETECTORS)
def test_a_file_that_loses_the_objects_fails(tmp_path, make, kind, options):
    """Its input's range ends where the empty scenes do."""
    file = quantized(tmp_path, make(), scenes(24, with_objects=False), recipe=ALL_PLAIN, **options)
    assert "nothing has shown that the file keeps objects" in file.notes("warning")
    report = report_of(armnnc.verify, file.source, file.file, verification=on(tmp_path, scenes(6)))
    assert report.verdict == "failed" and "POOR ACCURACY" in report.reason
    counts = getattr(report.accuracy.outputs[0], kind)
    assert counts.kept == 0 and counts.lost >= 11


@pytest.mark.parametrize(("make", "kind", "options"), DETECTORS)
def test_diff_counts_what_verification_counts(tmp_path, make, kind, options):
    file = quantized(tmp_path, make(), scenes(24), **options)
    armnnc.convert(file.source, tmp_path / "float.armnn", **options)
    fresh = on(tmp_path, scenes(9, seed=1))
    verified = armnnc.verify(file.source, file.file, verification=fresh).accuracy.outputs[0]
    differing = armnnc.diff(tmp_path / "float.armnn", file.file, verification=fresh).outputs[0].accuracy
    assert getattr(verified, kind) == getattr(differing, kind) and getattr(verified, kind).kept >= 17
    assert differing.snr_db == pytest.approx(verified.snr_db, abs=0.01) and "nothing has" not in file.notes("warning")


@pytest.mark.parametrize("between", [lambda m, x: x, lambda m, x: m.op("Add", x, m.normal(1, 1, 16, 16) / 10)])
def test_scores_that_calibration_never_saw_are_not_capped(tmp_path, between):
    """An object is a pixel whose colours agree, so only the logits leave the range that they had."""
    m, signs = Net(), np.float32([1, -1] * 8).reshape(16, 1, 1)
    logits = m.op("Conv", m.input("x", (1, 16, 16, 16)), np.ones((1, 16, 1, 1), np.float32), np.float32([-11]))
    empty = signs * np.abs(samples(shape=(1, 1, 16, 16)))
    file = quantized(tmp_path, m.pack(m.op("Sigmoid", between(m, logits))), empty, recipe=ALL_PLAIN)
    empty[0, :, 3, 3] = 0.9
    assert file(empty[0])[0][0, 0, 3, 3] > 0.9


@pytest.mark.parametrize("real", [False, True])
def test_what_follows_a_choice_counts_on_the_sources_picks(tmp_path, real):
    """The rows that are picked have an offset that leaves them few steps, and a norm takes it away."""
    m = Net()
    x = m.input("x", SHAPE)
    rows = m.op("Transpose", m.op("Reshape", m.conv(x, 3, 32, 3, bias=np.full(32, 400)), [1, 32, 144]), perm=[0, 2, 1])
    _, picks = m.op("TopK", m.op("Reshape", m.conv(x, 3, 1), [144]), [4], out=2)
    model = m.pack(m.op("LayerNormalization", m.op("Gather", rows, picks, axis=1), np.ones(32, np.float32), out="y"))
    options = on(tmp_path, runner=runner() if real else None)
    with pytest.raises(armnnc.VerificationError, match="POOR ACCURACY: output 'y'"):
        Converted(tmp_path, model, int8=True, verification=options, recipe=ALL_PLAIN)
    file = Converted(tmp_path, model, int8=True, verification=options, min_snr=25)
    assert not in_8_bits(file.network)[0] and file.report.accuracy.outputs[0].snr_db > 25


def test_the_classes_of_a_map_are_a_segmentation(tmp_path):
    m = Net()
    model = m.pack(m.op("ArgMax", m.conv(m.relu(m.conv(m.input("x", SHAPE), 3, 16, 3)), 16, 3, 3), axis=1, out="y"))
    file, data = quantized(tmp_path, model), samples(5, seed=3)
    (output,) = armnnc.verify(file.source, file.file, verification=on(tmp_path, data)).accuracy.outputs
    session = onnxruntime.InferenceSession(file.source)
    want = np.array([session.run(None, {"x": x[None]})[0] for x in data])
    figures = {each.name: each.value for each in output.figures}
    assert (
        figures["pixel_agreement"] == np.mean(armnnc.run(file.file, {"x": data})["y"] == want)
        and "class_overlap" in figures
    )


def test_samples_that_scatter_too_widely_verify_nothing(tmp_path):
    m = Net()
    file = quantized(tmp_path, m.pack(m.conv(m.input("x", SHAPE), 3, 16, 3)), recipe=ALL_PLAIN)
    data = samples(10, seed=2)
    data[4] *= 1.7
    report = report_of(armnnc.verify, file.source, file.file, verification=on(tmp_path, data))
    assert (
        report.verdict == "not verified"
        and "give more --data" in report.reason
        and report.accuracy.outputs[0].snr_db > 15
    )
    assert report.accuracy.worst_samples[0].name.endswith("data.npz[4]")


def test_the_terminal_says_what_was_kept_and_saved(tmp_path):
    source, file = saved(tmp_path, classifier()), tmp_path / "m.armnn"
    flags = "convert", source, "-o", file, "--int8", "--keep-float", "wide", "--data", *on(tmp_path).data
    shown = " ".join(command(*flags).errors.split())
    assert re.search(r"scores: SNR [\d.]+ dB \([\d.]+ to [\d.]+\); top-1 agreement \d+% of 4 \(", shown)
    assert "stays in float" not in shown and "stays in float" in command(*flags, "--verbose").errors
    size = int(re.search(r"(\d+)% of the float file's size and about \d+% of its instructions", shown)[1])
    assert size == pytest.approx(
        100 * file.stat().st_size / Converted(tmp_path, classifier()).file.stat().st_size, abs=5
    )


def test_the_report_shows_pictures_only_on_request(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for index, each in enumerate(scenes(3)):
        Image.fromarray(np.uint8(255 * each.transpose(1, 2, 0))).save(photos / f"<{index}>.png")
    file = quantized(tmp_path, raw_detector(), scenes(24, with_objects=False), recipe=ALL_PLAIN)
    page, document = tmp_path / "r.html", tmp_path / "r.json"
    flags = "verify", file.source, file.file, "--data", photos, "--report", page, "--report", document
    command(*flags, status=1)
    assert "&lt;1&gt;.png" in page.read_text() and "base64" not in page.read_text() + document.read_text()
    command(*flags, "--report-pictures", status=1)
    assert page.read_text().count('<img src="data:image/jpeg;base64,') == 6

    def has_a_box(url):
        red, green, _ = np.moveaxis(np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))), int), -1, 0)
        return (green - red > 150).any()

    worst = json.loads(document.read_text())["accuracy"]["worst_samples"][0]
    assert list(map(has_a_box, worst["pictures"])) == [True, False] and "confident scores: 0" in worst["file"]


def test_layers_are_judged_on_few_samples_and_on_those_whose_outputs_differ(tmp_path):
    """The file lacks the clamp, which only one row of the table reaches."""
    m = Net()
    source = saved(tmp_path, m.pack(m.op("Floor", m.op("Clip", m.input("x", (1, 4)), 0.0, 6.0), out="y")))
    m = Net()
    (tmp_path / "wrong").mkdir()
    wrong = Converted(tmp_path / "wrong", m.pack(m.op("Floor", m.relu(m.input("x", (1, 4))), out="y")))
    rows = 5 * samples(300, (1, 4))
    report = armnnc.verify(source, wrong.file, verification=on(tmp_path, rows))
    assert "on 8 samples, and the outputs on all 300" in report.reason and report.samples == 300
    rows[123, 1] = 9
    assert report_of(armnnc.verify, source, wrong.file, verification=on(tmp_path, rows)).first_divergence


def test_a_classifier_keeps_its_answers_under_any_name(tmp_path):
    m = Net()
    x = m.relu(m.op("MatMul", m.input("x", (1, 64)), m.normal(64, 128) / 8))
    model = m.pack(m.op("Gemm", x, m.normal(128, 10) / 20, np.full(10, 30, np.float32), out="feature_scores"))
    file, data = quantized(tmp_path, model, samples(120, (1, 64))), samples(200, (1, 64), seed=2)
    session = onnxruntime.InferenceSession(file.source)
    want = np.concatenate([session.run(None, {"x": x[None]})[0] for x in data])
    got = armnnc.run(file.file, {"x": data})["feature_scores"][:, 0]
    assert (
        any(in_8_bits(file.network))
        and np.mean(got.argmax(1) == want.argmax(1)) > 0.9
        and snr(got - 30, want - 30) > 20
    )
