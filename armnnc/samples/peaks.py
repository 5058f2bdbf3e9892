"""How large a network's tensors get on some samples."""

from contextlib import suppress

import numpy as np

from armnnc.errors import NetworkError
from armnnc.network import Network, Value
from armnnc.network.tensor import Array
from armnnc.reference.interpreter import Interpreter
from armnnc.samples.arrays import Sample
from armnnc.samples.feeding import Feed


def measure_peaks(network: Network, feed: Feed) -> dict[Value, float]:
    """The largest magnitude in each float tensor. NaN does not count."""
    interpreter, peaks = Interpreter(network, draft=True), dict[Value, float]()

    def observe(value: Value, array: Array) -> Array:
        if value.data_type.is_float:
            peaks[value] = float(np.fmax.reduce(np.abs(array), None, initial=peaks.get(value, 0.0)))
        return array

    def run(sample: Sample) -> list[Array]:
        return interpreter.run([observe(value, sample[name]) for name, _, value in network.inputs], observe)

    for _ in feed.play(run):
        pass
    for sample in feed.samples.extremes():
        with suppress(NetworkError):
            run(sample)
    return peaks
