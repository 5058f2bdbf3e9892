"""How large and how small a network's tensors get on some samples."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from armnnc.errors import NetworkError
from armnnc.network import DataType, Network, Value
from armnnc.network.extents import LARGEST_COUNT, QUIET, Extent, float_counters, ranges_of_counts
from armnnc.network.integer_ranges import EXACT_IN_FLOAT
from armnnc.network.intervals import Interval
from armnnc.network.tensor import Array
from armnnc.reference.interpreter import Interpreter
from armnnc.samples.arrays import Sample
from armnnc.samples.edges import extremes
from armnnc.streams.feed import Feed

_FLOAT_COUNTS = Interval(0, EXACT_IN_FLOAT)


def _magnitude(array: Array) -> float:
    """NaN does not count."""
    return float(np.fmax.reduce(np.abs(array, dtype=np.float32), None, initial=0))


def _loudness(sample: Sample) -> float:
    return sum(_magnitude(array) for array in sample.values() if not DataType.of(array.dtype).is_wide_integer)


def _quieter(sample: Sample) -> Sample:
    """Masks and other small integers stay as they are."""
    scaled = {name: np.asarray(array * QUIET).astype(array.dtype) for name, array in sample.items()}
    return sample | {name: array for name, array in scaled.items() if array.dtype.kind != "b" and array.any()}


def _far_on(network: Network, sample: Sample) -> Iterator[Sample]:
    """With each integer input or counter at the far end of its range, and then all, as late in a long stream."""
    counters = float_counters(network)
    counts = [each for each in network.inputs if each.value.data_type.is_wide_integer or each.value in counters]
    if not counts:
        return
    ranges = ranges_of_counts(network)
    ends: Sample = {}
    for name, _, value in counts:
        low, high = ranges.ordinary(value).clipped(_FLOAT_COUNTS) if value in counters else ranges.ordinary(value)
        # The range of an index includes the size of its table.
        end = low if -low > high else max(high - 1, low)
        if abs(end) > LARGEST_COUNT:
            ends[name] = np.full_like(sample[name], end)
            yield sample | {name: ends[name]}
    if len(ends) > 1:
        yield sample | ends


def measure_peaks(network: Network, feed: Feed) -> dict[Value, Extent]:
    """For each float tensor. Besides the feed, it tries what a few samples seldom show: quiet, and large counts."""
    interpreter = Interpreter(network, draft=True)
    extents: dict[Value, Extent] = {}
    loudest: Sample = {}

    def observe(value: Value, array: Array) -> Array:
        if value.data_type.is_float:
            extents[value] = extents.get(value, Extent()).including(_magnitude(array))
        return array

    def run(sample: Sample) -> list[Array]:
        outputs = interpreter.run([observe(value, sample[name]) for name, _, value in network.inputs], observe)
        if _loudness(sample) >= _loudness(loudest):
            loudest.update(sample)
        return outputs

    for _ in feed.play(run):
        pass
    for sample in [*extremes(network, loudest), _quieter(loudest), *_far_on(network, loudest)]:
        with suppress(NetworkError):
            run(sample)
    return extents
