"""How large a network's tensors get on some samples."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from armnnc.errors import NetworkError
from armnnc.network import Network, Value
from armnnc.network.tensor import Array
from armnnc.reference.interpreter import Interpreter
from armnnc.samples.arrays import Sample, Samples


def measure_peaks(network: Network, samples: Samples) -> dict[Value, float]:
    """The largest magnitude in each float tensor. NaN does not count."""
    interpreter, peaks = Interpreter(network, draft=True), dict[Value, float]()

    def observe(value: Value, array: Array) -> Array:
        if value.data_type.is_float:
            peaks[value] = float(np.fmax.reduce(np.abs(array), None, initial=peaks.get(value, 0.0)))
        return array

    def run_first_valid(attempts: Iterable[Sample]) -> None:
        """Generated indices may lie out of range."""
        refusals = []
        for sample in attempts:
            try:
                interpreter.run([observe(value, sample[name]) for name, _, value in network.inputs], observe)
                return
            except NetworkError as error:
                refusals.append(error)
        raise refusals[0]

    for index in range(len(samples)):
        run_first_valid(samples.attempts(index))
    for sample in samples.extremes():
        with suppress(NetworkError):
            run_first_valid([sample])
    return peaks
