"""Which samples serve which step of the quantiser."""

from typing import NamedTuple

from armnnc.network import Network
from armnnc.quantizer.record import held_out
from armnnc.quantizer.running import effort
from armnnc.streams.feed import Feed

# In the units of `effort`, which are about nanoseconds: for each of calibration's two passes, and for one trial.
_FOR_RANGES, _FOR_A_TRIAL = 30_000_000_000, 5_000_000_000
_FEWEST_FOR_RANGES, _FEWEST_FOR_A_TRIAL = 48, 8
# The layers are measured on samples of their own, which show what a range clips, if so many are left for the ranges.
_FOR_LAYERS, _FEWEST_LEFT = 8, 16
# A run of a stream or a decoder shows less than a picture does, so there are this many times as many.
_RUNS_FOR_A_SAMPLE = 4


class Split(NamedTuple):
    for_ranges: Feed
    for_layers: Feed
    # Verification's account of the accuracy rests on these too.
    for_floor: Feed


def split(feed: Feed, network: Network, *, checks_all: bool) -> Split:
    """A large network gets only as many as there is time for; but with `checks_all`, the floor gets all its own."""
    held = held_out(len(feed.samples))
    seen = feed.without(held)
    for_floor = feed.for_accuracy(held or range(len(feed.samples)))
    probes = seen.samples.spread(_FOR_LAYERS)
    is_stream = feed.carried and not feed.tokens
    has_enough = len(seen.samples) >= _FOR_LAYERS + _FEWEST_LEFT and not is_stream
    for_ranges = seen.without(probes) if has_enough else seen
    runs, each = _RUNS_FOR_A_SAMPLE if feed.carried else 1, effort(network)
    if not checks_all:
        for_floor = for_floor.at_most(max(runs * _FEWEST_FOR_A_TRIAL, _FOR_A_TRIAL // each))
    return Split(
        for_ranges.at_most(max(runs * _FEWEST_FOR_RANGES, _FOR_RANGES // each)),
        (seen if is_stream else seen.only(probes)).at_most(runs * _FOR_LAYERS),
        for_floor,
    )
