"""Outputs of open length, the bound on candidates, SSD's tail on the accelerated back ends, and ties."""

import numpy as np
import pytest

import armnnc
from armnnc import VerifyOptions
from armnnc.builder import sorting, suppression
from tests.cases.onnx.selection import ALL, boxes_in, rows_where, tied
from tests.cases.tflite.control import detection_options
from tests.cases.tflite.rows import F, N
from tests.support.converting import Converted
from tests.support.oracle import run_real
from tests.support.sources import run_source
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker


def positive_rows():
    m = OnnxMaker()
    return m.pack(m.op("Neg", rows_where(m, m.input("x", (6, 2))), out="rows"), m.op("Abs", "x", out="rows:count"))


def suppression_of(boxes, most=ALL, score=0.0):
    m = OnnxMaker()
    inputs = m.input("boxes", (1, boxes, 4)), m.input("scores", (1, 1, boxes))
    return m.pack(m.op("NonMaxSuppression", *inputs, [most], [0.4], [score], out="picks"))


def given(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return VerifyOptions(data=folder / "data.npz")


def refusal(folder, content, **options):
    with pytest.raises(armnnc.UnsupportedModelError) as caught:
        Converted(folder, content, **options)
    return caught.value


@pytest.mark.parametrize(("rows", "signs", "count"), [(4, [1, -1, 1, -1, -1, 1], 3), (8, [-1] * 6, 0), (2, [1] * 6, 2)])
def test_an_open_output_is_padded_with_zeros_and_counted(rows, signs, count, tmp_path):
    model, x = Converted(tmp_path, positive_rows(), max_rows=rows), np.outer(signs, [1, 2]) * np.arange(1, 7)[:, None]
    assert [(binding.name, binding.id) for binding in model.report.outputs] == [
        ("rows", 0),
        ("rows:count", 1),
        ("rows:count_1", 2),
    ]
    padded, _, counted = model(x)
    assert counted.tolist() == [count]
    assert padded.tolist() == [*(-x[x[:, 0] > 0][:count]).tolist(), *[[0, 0]] * (rows - count)]
    assert armnnc.verify(model.source, model.file).verified


def test_an_int8_binding_is_padded_with_its_zero_point(tmp_path):
    x = np.outer([1, -1, 1, -1, -1, 1], [1, -2]) * np.arange(1.0, 7)[:, None]
    model = Converted(
        tmp_path,
        positive_rows(),
        max_rows=4,
        int8=True,
        int8_bindings=True,
        verify=False,
        verification=given(tmp_path, x=x),
    )
    given_as, made_as = (binding.info.quantization for binding in (model.network.inputs[0], model.network.outputs[0]))
    assert model(np.rint(x / given_as.scale) + given_as.offset)[0][3].tolist() == [made_as.offset] * 2 != [0, 0]


def test_verification_says_when_rows_are_dropped(tmp_path):
    for rows, warns in ((5, True), (6, False)):
        model = Converted(tmp_path, positive_rows(), max_rows=rows, verification=given(tmp_path, x=np.ones((6, 2))))
        assert ("--max-rows" in model.notes("warning")) == warns


def test_an_open_output_is_refused_once_with_the_flag_that_it_takes(tmp_path):
    error = refusal(tmp_path, positive_rows())
    assert [blocker.location for blocker in error.blockers] == ["output 'rows'"]
    assert error.advice.endswith("--max-rows 6")
    with pytest.raises(armnnc.UsageError, match="max-rows"):
        Converted(tmp_path, positive_rows(), max_rows=0)


@pytest.mark.parametrize(
    "build",
    [
        lambda m, rows: m.op("Reshape", m.op("Transpose", rows), [-1]),
        lambda m, rows: m.op("Pad", rows, [1, 0, 1, 0], mode="wrap"),
        lambda m, rows: m.op("LpPool", m.op("Unsqueeze", m.op("Transpose", rows), [0]), kernel_shape=[2], ceil_mode=1),
        lambda m, rows: m.op("Tile", rows, [2, 1]),
    ],
)
def test_what_would_show_the_padding_is_refused_once(build, tmp_path):
    m = OnnxMaker()
    result = build(m, rows_where(m, m.op("Tanh", m.input("x", (6, 2)), out="y")))
    for _ in range(5):
        result = m.op("Relu", result)
    error = refusal(tmp_path, m.pack(result), max_rows=4)
    assert ["depends on the data" in blocker.reason for blocker in error.blockers] == [True]
    cuts = error.advice.split("--cut-output ")[1:]
    assert "y" in map(str.strip, cuts)
    assert Converted(tmp_path, m.pack(result), cut_outputs=[cut.strip() for cut in cuts]).report.verified


def test_suppression_takes_a_round_only_for_each_row_that_is_read(tmp_path):
    few, many = (Converted(tmp_path, suppression_of(400), max_rows=rows, verify=False).kinds for rows in (40, 140))
    assert len(many) - len(few) in range(280, 320)


def test_the_top_300_of_8400_take_few_layers(tmp_path):
    m = OnnxMaker()
    assert (
        len(Converted(tmp_path, m.pack(*m.op("TopK", m.input("x", (1, 8400)), [300], out=2)), verify=False).kinds) < 120
    )


def test_the_bound_on_candidates_is_stated_and_verification_shows_when_it_bites(tmp_path):
    content, boxes = suppression_of(60), boxes_in(1, 60, spread=30)

    def convert(passing, **options):
        data = given(tmp_path, boxes=boxes, scores=passing - 0.5 - np.arange(60)[None, None])
        return Converted(tmp_path, content, max_rows=60, verification=data, **options)

    assert "best 20 of up to 60 boxes" in convert(20, max_candidates=20).notes("approximation")
    with pytest.raises(armnnc.VerificationError, match=r"30 boxes pass .* looks at 20: raise --max-candidates"):
        convert(30, max_candidates=20)
    assert "candidates" not in convert(30).notes("approximation")


@pytest.mark.parametrize("changes", [{}, {"use_regular_nms": True, "detections_per_class": 12}])
def test_an_ssd_runs_on_an_accelerated_back_end_alone(changes, tmp_path):
    m, rng = Maker(), np.random.default_rng(0)
    anchors = np.hstack([rng.random((50, 2)), np.full((50, 2), 0.3)]).astype(np.float32)
    options = detection_options(max_detections=40, nms_score_threshold=0.5, **changes)
    inputs = m.input(F(1, 50, 4)), m.input(F(1, 50, 3)), anchors
    m.output(*m.op("TFLite_Detection_PostProcess", *inputs, out=[F(), F(), F(), F()], custom=options))
    model = Converted(tmp_path, m.pack(), backend="GpuAcc")
    assert not any(model.report.declined.values())
    given = [rng.normal(size=(1, 50, 4)).astype(np.float32), rng.random((1, 50, 3), np.float32)]
    want, got = run_source(m.pack(), given), run_real(model.file, given, backend="CpuAcc")
    count = int(want[3].item())
    assert 3 < count == got[3].item() < 40
    for ours, theirs in zip(got[:3], want[:3]):
        np.testing.assert_allclose(ours[0, :count], theirs[0, :count], atol=1e-5)
        assert not ours[0, count:].any()


def _top_k():
    m = OnnxMaker()
    order = m.op("TopK", m.input("scores", (1, 1, 30)), [8], out=2)[1]
    return m.pack(m.op("Gather", m.input("boxes", (1, 30, 4)), order, axis=1))


def _tflite_suppression():
    m = Maker()
    boxes, scores = m.input(F(30, 4)), m.input(F(30))
    settings = np.int32(8), np.float32(0.4), np.float32(0)
    picks, count = m.op("NON_MAX_SUPPRESSION_V4", boxes, scores, *settings, out=[N(8), N()])
    m.output(m.op("GATHER", boxes, picks, out=F()), count)
    return m.pack()


@pytest.mark.parametrize("make", [_top_k, lambda: suppression_of(30, 8), _tflite_suppression])
@pytest.mark.parametrize(("nudge", "is_right"), [(0.0, True), (0.3, False)])
def test_ties_may_fall_either_way_but_nothing_else(make, nudge, is_right, tmp_path, monkeypatch):
    """The file is made to prefer the last of equal scores, and with a nudge the last of unequal ones too."""

    def nudged(b, scores):
        return b.add(scores, np.linspace(0, nudge + 1e-3, 30))

    best_first, suppress = sorting.best_first, suppression.suppress
    monkeypatch.setattr(sorting, "best_first", lambda b, keys, k: best_first(b, nudged(b, keys), k))
    monkeypatch.setattr(suppression, "suppress", lambda b, *a: suppress(b, a[0], a[1], nudged(b, a[2]), *a[3:]))
    content, boxes, scores = make(), boxes_in(1, 30) + np.float32([0, 0, 0.1, 0]), tied(1, 1, 30, levels=8) + 1
    names = ("t0", "t1") if make is _tflite_suppression else ("boxes", "scores")
    options = {"max_rows": 8, "verification": given(tmp_path, **dict(zip(names, (boxes, scores))))}
    if not is_right:
        with pytest.raises(armnnc.VerificationError, match=r"better box|not only among ties"):
            Converted(tmp_path, content, **options)
        return
    model, inputs = Converted(tmp_path, content, **options), [scores, boxes] if make is _top_k else [boxes, scores]
    assert not np.array_equal(model(*inputs)[0], run_source(content, inputs)[0])
