"""Each rule of the judge, with a case just inside it and one just outside."""

import numpy as np
import pytest

from armnnc import VerifyOptions
from armnnc.network import Quantization
from armnnc.parsers.source import Precision
from armnnc.verification.checks.spread import Spread
from armnnc.verification.judges.closeness import Tolerance, judge
from armnnc.verification.judges.decisions import only_near_ties
from armnnc.verification.judges.detections import Candidates, judge_detections
from armnnc.verification.judges.figures import Gap, Tally
from armnnc.verification.judges.systematic import Bias, judge_bias
from armnnc.verification.judges.tolerance import Mode, Standards, tolerance_for
from armnnc.verification.pairing.clamps import unreached
from armnnc.verification.pairing.regions import Region

STEPS = Quantization.per_tensor(0.5, 3)


def problem(want, got, region=None, mode=Mode.LOCAL, half=False, **options):
    standards = Standards(VerifyOptions(**options), half)
    tolerance = tolerance_for(want.dtype, region or Region(), standards, mode)
    return judge(Gap(got.astype(want.dtype), want, STEPS if want.dtype in ("i1", "i2") else None), tolerance)


ROUNDED, TABLE = Region(roundings=1), Region(Precision.Tabulated, 1)
LIMITS = {
    "float32": ("f4", 100, 0.0099, 0.0101, {}),
    "float32 near 0": ("f4", 0, 0.9e-6, 1.1e-6, {}),
    "float32 end to end": ("f4", 100, 0.099, 0.101, {"mode": Mode.END_TO_END}),
    "float32 on the wide sample": ("f4", 100, 0.99, 1.01, {"mode": Mode.WIDE}),
    "float16 in the file": ("f4", 100, 0.99, 1.01, {"half": True}),
    "float16 in the source": ("f2", 100, 0.9, 1.1, {}),
    "float16 end to end": ("f4", 100, 4.9, 5.1, {"half": True, "mode": Mode.END_TO_END}),
    "a long sum": ("f4", 100, 0.2, 0.21, {"region": Region(terms=2**16)}),
    "a stated share": ("f4", 100, 19, 21, {"rtol": 0.2}),
    "a stated amount": ("f4", 100, 0.49, 0.51, {"atol": 0.5, "rtol": 0}),
    "8 bits": ("i1", 50, 2, 3, {"region": ROUNDED}),
    "an 8-bit table": ("i1", 50, 3, 4, {"region": TABLE}),
    "16 bits": ("i2", 50, 4, 5, {"region": ROUNDED}),
    "a 16-bit table": ("i2", 50, 64, 65, {"region": TABLE}),
    "a drifting resize": ("i1", 50, 7, 8, {"region": TABLE._replace(pixel_drift=1 / 64)}),
    "stated steps": ("i1", 50, 9, 10, {"region": ROUNDED, "steps": 9}),
    "moved steps": ("i1", 50, 0, 1, {}),
    "integers": ("i4", 2**30, 0, 1, {}),
    "Booleans": ("?", 0, 0, 1, {}),
}


@pytest.mark.parametrize("name", LIMITS)
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_error(name, sign):
    dtype, size, inside, outside, details = LIMITS[name]
    want = np.full(4, size, dtype)
    assert not problem(want, want + np.array([0, 0, sign * inside, 0]), **details)
    assert "off by" in problem(want, want + np.array([0, 0, sign * outside, 0]), **details)


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
@pytest.mark.parametrize(("region", "inside", "outside"), [(Region(), 0.006, 0.007), (Region(products=1), 0.03, 0.035)])
def test_scores_are_not_judged_by_the_boxes_beside_them(axes, region, inside, outside):
    want = np.ones((1, 5, 20), "f4") * np.array([640, 640, 640, 640, 1], "f4")[:, None]
    scores, boxes = (want == 1).transpose(axes), (want > 1).transpose(axes)
    want = want.transpose(axes)
    assert not problem(want, want + inside * scores + 0.06 * boxes, region)
    assert "its channel in the source peaks at 1" in problem(want, want + outside * scores, region)


def test_a_few_sums_of_products_are_no_channel():
    for rows, passes in ((7, True), (8, False)):
        want = np.tile(np.array([100, 0], "f4"), (rows, 1))
        assert (not problem(want, want + 0.009, Region(products=1))) == passes


def test_terms_that_cancel_leave_their_rounding():
    tolerance, want = Tolerance(0, 1e-4).after_cancelling(1000), np.zeros(3, "f4")
    assert not judge(Gap(want + 0.9e-3, want), tolerance)
    assert judge(Gap(want + 1.1e-3, want), tolerance)


def test_float16_may_scatter_but_not_lean():
    want = np.linspace(-100, 100, 256, dtype="f4")
    assert not problem(want, want * np.resize([1.009, 0.991], 256), half=True)
    assert not problem(want, want * 1.0039, half=True)
    assert "1.0042 times the source" in problem(want, want * 1.0042, half=True)
    want = np.resize(np.array([-100, 100], "f4"), 256)
    assert not problem(want, want + 0.39, half=True)
    assert "+0.41 on average" in problem(want, want + 0.41, half=True)


def test_float16_end_to_end_may_have_outliers_within_its_noise():
    want, spike = np.ones(100, "f4"), np.arange(100) == 0
    assert not problem(want, want + 0.19 * spike, mode=Mode.END_TO_END, half=True)
    assert problem(want, want + 0.21 * spike, mode=Mode.END_TO_END, half=True)


@pytest.mark.parametrize(
    ("want", "got", "passes", "passes_inside"),
    [
        (np.nan, np.nan, True, True),
        (np.inf, np.inf, True, True),
        (1, np.nan, False, False),
        (1, np.inf, False, False),
        (np.inf, -np.inf, False, False),
        (np.inf, 3e38, False, False),
        (np.nan, 1, False, True),
    ],
)
def test_nan_and_infinities_must_be_in_the_same_places(want, got, passes, passes_inside):
    sides = np.ones((2, 70_000), "f4")
    sides[:, -1] = want, got
    assert (not judge(Gap(*sides[::-1]), Tolerance(1e9))) == passes
    assert (not judge(Gap(*sides[::-1], excuse_source_nan=True), Tolerance(1e9))) == passes_inside


@pytest.mark.parametrize("size", [1e-25, 1, 1e25])
def test_the_figures_are_those_of_float64(size):
    rng = np.random.default_rng(0)
    want = (rng.normal(size=150_000) * size).astype("f4")
    got = (1.01 * want + rng.normal(0.02, 0.1, want.size) * size).astype("f4")
    (tally := Tally()).add(Gap(got, want))
    found, got, want = tally.figures(), got.astype("f8"), want.astype("f8")
    assert (found.max_abs_error / size, found.mean_error / size, found.gain, found.cosine) == pytest.approx(
        (
            np.abs(got - want).max() / size,
            (got - want).mean() / size,
            got @ want / (want @ want),
            got @ want / np.linalg.norm(got) / np.linalg.norm(want),
        ),
        rel=1e-4,
    )


LEVELS = np.random.default_rng(0).integers(-100, 100, (100, 16)).astype("i1")
CLOSE = Bias(np.full(16, 0.05))


def bias_problem(errors, want=LEVELS, bias=CLOSE):
    return judge_bias(want, (want + errors).astype("i1"), 0, bias)


def flips(share):
    return np.random.default_rng(1).random(LEVELS.shape) < share


def test_errors_that_average_out_pass():
    assert not bias_problem(np.random.default_rng(1).choice([-1, 1], LEVELS.shape) * flips(0.3))


def test_a_lean_of_the_whole_tensor():
    assert not bias_problem(flips(0.12))
    assert "steps high on average, where rounding explains 0.05" in bias_problem(flips(0.18))
    assert "steps low" in bias_problem(-1 * flips(0.18))
    ties = Bias(np.full(16, 0.75))
    assert not bias_problem(flips(0.82), bias=ties)
    assert bias_problem(flips(0.88), bias=ties)


def test_a_gain():
    assert not bias_problem(np.sign(LEVELS) * flips(0.12))
    assert "too large" in bias_problem(np.sign(LEVELS) * flips(0.18))
    assert "too small" in bias_problem(-np.sign(LEVELS) * flips(0.18))


def test_a_lean_of_one_channel_needs_enough_data():
    errors, want = np.arange(16) == 5, (np.arange(9)[:, None] + 3 * np.arange(16) - 20).astype("i1")
    assert not bias_problem(errors, want[:8])
    assert "1.00 steps high on average in channel 5" in bias_problem(errors, want)


def test_a_lean_of_a_small_tensor_needs_enough_data():
    one, want = Bias(np.array([0.05])), np.arange(5, dtype="i1")[:, None]
    assert not bias_problem(1, want[:4], one)
    assert bias_problem(1, want, one)


def test_equal_values_round_alike_and_count_once():
    assert not bias_problem(1, np.full((1000, 16), 7, "i1"))


def test_saturated_values_hide_no_lean():
    want = np.full((1, 100), -128, "i1")
    want[0, :6] = range(6)
    assert bias_problem(want > -128, want, Bias(np.full(100, 0.05)))


def test_a_kernel_that_truncates_may_lean_by_a_step():
    truncating = Bias(np.full(16, 1.2))
    assert not bias_problem(1, bias=truncating)
    assert bias_problem(2, bias=truncating)


def test_hidden_rounding_explains_a_few_times_its_measured_effect():
    def explained(errors):
        return Spread(rms=1, largest=2).explains(Gap(np.asarray(errors, "f4"), np.zeros(100, "f4")), Tolerance())

    spike = np.arange(100) == 0
    assert (explained(np.full(100, 2.9)), explained(np.full(100, 3.1))) == (True, False)
    assert (explained(7.9 * spike), explained(8.1 * spike)) == (True, False)
    assert not explained(np.where(spike, np.nan, 0))


def test_a_position_may_differ_among_near_ties():
    scores = np.array([[1, 5, 4.999], [7, 2, 3]])
    assert only_near_ties(np.array([2, 0]), np.array([1, 0]), scores, 1, 0.0011)
    assert not only_near_ties(np.array([2, 0]), np.array([1, 0]), scores, 1, 0.0009)
    assert not only_near_ties(np.array([3, 0]), np.array([1, 0]), scores, 1, 99)


# Boxes 0 and 1 overlap, and so do 1 and 2. The others stand alone.
BOXES = np.array([[0, 0, 1, 1], [0, 0.3, 1, 1.3], [0, 0.6, 1, 1.6], [5, 5, 6, 6], [8, 8, 9, 9]])


def detection_problem(scores, want, got, *, most=4, per_class=None, shift=0.0, count=None):
    """`want` and `got` list a box, or a box and its class."""
    scores = np.array(scores).reshape(-1, 5).T

    def outputs(chosen, shift=0.0, count=None):
        table = np.zeros((1, 5, 6))
        for row, (box, label) in enumerate(pair if isinstance(pair, tuple) else (pair, 0) for pair in chosen):
            table[0, row] = *BOXES[box] + shift, label, scores[box, label]
        return table[..., :4], table[..., 4], table[..., 5], np.array([len(chosen) if count is None else count])

    candidates = Candidates(BOXES, scores, 0.2, 0.5, most, per_class)
    return judge_detections(outputs(want), outputs(got, shift, count), candidates, 1e-4)


def test_every_box_must_be_a_candidate():
    scores = [0.9, 0.8, 0.7, 0.6, 0.1]
    assert not detection_problem(scores, [0, 2, 3], [0, 2, 3], shift=0.9e-4)
    assert "none of the source's candidates" in detection_problem(scores, [0, 2, 3], [0, 2, 3], shift=1.1e-4)


@pytest.mark.parametrize("got", [[], [0, 2], [0, 2, 3, 4], [0, 1, 2, 3]])
def test_the_counts_must_agree(got):
    assert f"has {len(got)} detections, the source 3" in detection_problem([0.9, 0.9, 0.7, 0.7, 0.1], [0, 2, 3], got)


@pytest.mark.parametrize("count", [np.nan, -1, 2.5, 99])
def test_an_impossible_count(count):
    assert "detections, the source 3" in detection_problem([0.9, 0.8, 0.7, 0.6, 0.1], [0, 2, 3], [0, 2, 3], count=count)


def test_only_true_ties_may_swap():
    assert not detection_problem([0.9, 0, 0, 0.6, 0.6], [0, 3, 4], [0, 4, 3])
    assert "place of a better one" in detection_problem([0.9, 0, 0, 0.6, 0.599], [0, 3, 4], [0, 4, 3])
    assert not detection_problem([0.9, 0, 0, 0.6, 0.6], [0, 3], [0, 4], most=2)
    assert detection_problem([0.9, 0, 0, 0.6, 0.599], [0, 3], [0, 4], most=2)


def test_a_tie_may_change_what_is_suppressed():
    assert not detection_problem([0.9, 0.9, 0.7, 0.6, 0], [0, 2, 3], [1, 3])
    assert "one that the source suppresses" in detection_problem([0.9, 0.9, 0.7, 0.6, 0], [0, 2, 3], [1, 2, 3])


def test_classes():
    first = [0.9, 0, 0, 0.6, 0]
    assert not detection_problem([first, [0.9, 0, 0, 0, 0]], [0, 3], [(0, 1), 3])
    assert detection_problem([first, [0.8, 0, 0, 0, 0]], [0, 3], [(0, 1), 3])
    both = [first, [0, 0.9, 0, 0, 0]]
    assert not detection_problem(both, [0, (1, 1)], [(1, 1), 0], per_class=1)
    assert detection_problem(both, [0, (1, 1)], [(1, 1), 0, 3], per_class=1)


def test_a_clamp_is_unreached_only_if_the_type_could_pass_it():
    floats, bytes_ = np.dtype("f4"), np.dtype("u1")
    assert unreached((0, 6), (0, 6), None, floats) == []
    assert unreached((0, 6), (0.1, 5.9), None, floats) == [0, 6]
    assert unreached((0, 6), (0.1, 5), Quantization.per_tensor(6 / 255), bytes_) == []
    assert unreached((0, 6), (0.1, 5), Quantization.per_tensor(8 / 255), bytes_) == [6]


def test_a_tie_goes_to_the_first_class_as_it_does_in_an_application():
    want, tally = np.eye(8, dtype="f4"), Tally(classes=8)
    tally.add(Gap(np.zeros_like(want), want))
    assert (tally.figures().top1_agreement, tally.figures().top5_agreement) == (1 / 8, 5 / 8)
