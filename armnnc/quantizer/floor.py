"""The accuracy that --int8 and --fp16 must keep: which tensors count, and how a file does on them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import Binding, Network, Value
from armnnc.network.measured import measured_values
from armnnc.network.tensor import Array
from armnnc.quantizer.running import DraftRunner, energy, error_energies
from armnnc.reference.interpreter import Interpreter
from armnnc.reference.numbers import decode, encode
from armnnc.samples.arrays import Sample

# In decibels, unless --min-snr sets another.
DEFAULT_FLOOR = 20.0
# For the default floor, layers return to float only while this share of the gain is left.
LEAST_GAIN_KEPT = 0.25
# The file is judged against the source's own runtime, whose floats differ from ours in the last digits.
MARGIN_DB = 0.02


def measured_tensors(draft: Draft) -> list[Value]:
    """The outputs, or for those that follow a choice, what it is made from."""
    by_output = measured_values(draft.network, draft.marks)
    return list(dict.fromkeys(value for values in by_output.values() for value in values))


def ending_at(draft: Draft, values: Sequence[Value]) -> Draft:
    """The same layers, as far as these values, which are its outputs. The draft itself if they are already."""
    if list(values) == [end.value for end in draft.network.outputs]:
        return draft
    network = Network()
    network.inputs, network.layers = draft.network.inputs, draft.network.layers
    network.outputs = [Binding(f"measured {index}", index, value) for index, value in enumerate(values)]
    network.layers = network.live_layers()
    made = {value for layer in network.layers for value in layer.outputs}
    marks = {value: names for value, names in draft.marks.items() if value in made}
    return replace(draft, network=network, notes={}, marks=marks)


class Meter:
    """Holds finished networks against the float one that they were made from."""

    def __init__(self, network: Network, samples: Sequence[Sample], step: Callable[[int, int], None]) -> None:
        self._network, self._samples, self._step = network, samples, step
        runner = DraftRunner(network)
        self._wanted = [_real_outputs(network, runner.run(sample, lambda _, array: array)) for sample in samples]
        self.signal: Array = np.sum([[energy(array) for array in outputs] for outputs in self._wanted], 0)

    def least_snr(self, finished: Network) -> float:
        """Of the worst output, in decibels. One that is all zeros has no ratio."""
        interpreter, noise = Interpreter(finished), np.zeros_like(self.signal)
        for done, (sample, wanted) in enumerate(zip(self._samples, self._wanted), 1):
            stored = interpreter.run([_as_bound(end.info, sample[end.name]) for end in finished.inputs])
            got = [ours.reshape(theirs.shape) for ours, theirs in zip(_real_outputs(finished, stored), wanted)]
            noise += error_energies(got, wanted)
            self._step(done, len(self._samples))
        lossy = (noise > 0) & (self.signal > 0)
        return float(np.min(10 * np.log10(self.signal[lossy] / noise[lossy]), initial=np.inf))


def _real_outputs(network: Network, stored: Sequence[Array]) -> list[Array]:
    return [decode(end.info, array) for end, array in zip(network.outputs, stored)]


def _as_bound(info: nn.TensorInfo, array: Array) -> Array:
    is_real = array.dtype.kind == "f" and info.data_type.is_quantized
    return (encode(info, array) if is_real else array.astype(info.data_type.dtype, copy=False)).reshape(info.shape)
