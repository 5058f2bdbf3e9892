"""Intervals cover the truth as often as they say, and the floor asks them."""

import numpy as np
import pytest

from armnnc.accuracy import intervals
from armnnc.accuracy.floor import Floor
from armnnc.accuracy.results import Figure


def coverage(estimates, truth):
    return np.mean([each.low <= truth <= each.high for each in estimates])


@pytest.mark.parametrize("count", [5, 10, 60])
def test_the_interval_of_a_ratio_covers_it(count):
    """Loud samples have loud errors, and the noise varies by 2 dB besides."""
    rng = np.random.default_rng(0)
    loudness, scatter = rng.lognormal(0, 0.5, (2, 600, count))
    found = map(intervals.ratio_in_decibels, 100 * loudness, loudness * scatter / np.exp(0.125))
    assert 0.9 <= coverage(found, 20) <= 0.98


@pytest.mark.parametrize("answers", [1, 200])
def test_the_interval_of_a_share_covers_it_though_the_answers_of_a_sample_go_together(answers):
    rng = np.random.default_rng(0)
    hits = rng.binomial(answers, rng.beta(9, 1, (600, 12)))
    assert 0.9 <= coverage((intervals.share(each, np.full(12, answers)) for each in hits), 0.9) <= 0.995


def agreement(hits, count):
    estimate = intervals.share(np.arange(count) < hits, np.ones(count))
    return Figure("top1_agreement", *estimate, count, count - hits)


@pytest.mark.parametrize(
    ("hits", "count", "standing"),
    [(8, 10, "kept"), (1, 3, "kept"), (5, 10, "poor"), (52, 64, "unsure"), (400, 500, "poor"), (430, 500, "kept")],
)
def test_a_share_fails_on_evidence(hits, count, standing):
    assert Floor().standing(agreement(hits, count)) == standing
    assert (Floor().lacking(agreement(hits, count)) > 0) == (standing != "kept")
    assert Floor.of(10).standing(agreement(hits, count)) == "kept"


@pytest.mark.parametrize(
    ("value", "low", "count", "standing"),
    [(20, 16, 10, "kept"), (20, 13, 10, "unsure"), (20, 13, 3, "kept"), (14, 9, 3, "poor")],
)
def test_a_ratio_passes_on_evidence(value, low, count, standing):
    assert Floor().standing(Figure("snr_db", value, low, 2 * value - low, count)) == standing
