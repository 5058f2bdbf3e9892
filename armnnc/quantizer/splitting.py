"""Which samples serve which step of the quantiser."""

from typing import NamedTuple

import numpy as np

from armnnc.accuracy.intervals import energy
from armnnc.accuracy.record import checksum, held_out
from armnnc.errors import UsageError
from armnnc.network import Network
from armnnc.network.work import effort
from armnnc.quantizer.recipe import Recipe
from armnnc.streams.feed import Feed


class Split(NamedTuple):
    for_ranges: Feed
    # The ranges have not seen these, so what they clip shows. They serve the search, and the first ones the layers.
    for_search: Feed
    for_layers: Feed
    # The verdict's figures rest on these, so the search only asks whether they would fail the file.
    held_out: Feed


def require_enough(feed: Feed, recipe: Recipe) -> None:
    """Copies of a sample show nothing more. For a decoder, each run counts."""
    different = set()
    for (sample, *_), _ in feed.runs():
        different.add(checksum([sample]))
        if len(different) >= recipe.fewest_samples:
            return
    what = "tokens" if feed.tokens else "frames" if feed.carried else "samples"
    raise UsageError(
        f"--int8 needs at least {recipe.fewest_samples} different {what}, to calibrate on some and to measure on "
        f"others, and --data has {len(different)}; give 50 to 500, as varied as those on the board"
    )


def split(feed: Feed, network: Network, recipe: Recipe, *, checks_all: bool) -> Split:
    """A large network gets only as many as there is time for, unless it `checks_all` that are held out."""
    held = held_out(len(feed.samples))
    seen = feed.without(held)
    for_verdict = feed.for_accuracy(held or range(len(feed.samples)))
    fewest, most = recipe.searching_samples
    own = seen.samples.spread(min(max(round(recipe.searching_share * len(feed.samples)), fewest), most))
    is_stream = feed.carried and not feed.tokens
    has_enough = len(seen.samples) >= len(own) + recipe.fewest_left and not is_stream
    runs, each = recipe.runs_for_a_sample if feed.carried else 1, effort(network)
    for_ranges = seen.without(own) if has_enough else seen
    for_search = seen if is_stream else seen.only(own)
    for_a_trial = max(runs * fewest, min(int(recipe.trial_effort / each), runs * most))
    for_search = for_search.at_most(for_a_trial)
    return Split(
        for_ranges.at_most(max(runs * recipe.fewest_for_ranges, int(recipe.ranging_effort / each))),
        for_search,
        for_search.at_most(runs * recipe.weighing_samples),
        for_verdict if checks_all else for_verdict.at_most(max(runs * fewest, int(recipe.trial_effort / each))),
    )


def for_peaks(network: Network, feed: Feed, recipe: Recipe) -> Feed:
    """Float16 has room to spare, so a large network gets only some samples: the loudest, the quietest, and others.

    The outputs are verified on all.
    """
    count = max(recipe.fewest_for_peaks, int(recipe.peaks_effort / effort(network)))
    if feed.carried or len(feed.samples) <= count:
        return feed
    order = np.argsort([sum(map(energy, sample.values())) for sample in feed.samples]).tolist()
    ends = count // 4
    return feed.only(sorted({*order[:ends], *order[-ends:], *feed.samples.spread(count - 2 * ends)}))
