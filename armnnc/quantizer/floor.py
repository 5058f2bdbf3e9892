"""The accuracy that --int8 and --fp16 must keep: which tensors count, and how a file does on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from armnnc import network as nn
from armnnc.builder.draft import Draft
from armnnc.network import Binding, Network, Value
from armnnc.network.answers import answer_in
from armnnc.network.measured import measured_values
from armnnc.network.tensor import Array
from armnnc.progress import StageProgress
from armnnc.quantizer.margins import Margins
from armnnc.quantizer.running import DraftRunner, energy, error_energies
from armnnc.reference.interpreter import Interpreter
from armnnc.reference.numbers import decode, encode
from armnnc.samples.arrays import Sample
from armnnc.streams.feed import Feed

# In decibels, unless --min-snr sets another.
DEFAULT_FLOOR = 20.0
# A class, a token or a cosine must hold on other samples too, and a few only estimate that.
_MARGIN_FOR_ANSWERS = 1.5
# For the default floor, layers return to float only while this share of the gain is left.
LEAST_GAIN_KEPT = 0.25
# A floor is judged against the source's own runtime, whose floats differ from ours in the last digits.
_MARGIN = 0.02


def measured_part(draft: Draft, feed: Feed) -> tuple[Draft, Feed]:
    """Up to the outputs, or for those that follow a choice, up to what it is made from; and the feed for that."""
    by_output, outputs = measured_values(draft.network, draft.marks), draft.network.outputs
    if all(by_output[name] == [value] for name, _, value in outputs):
        return draft, feed
    carried = [outputs[place].value for place in feed.places]
    values = list(dict.fromkeys([*(value for each in by_output.values() for value in each), *carried]))
    return ending_at(draft, values), replace(feed, places=[values.index(value) for value in carried])


def ending_at(draft: Draft, values: Sequence[Value]) -> Draft:
    """The same layers, as far as these values, which are its outputs."""
    network = Network()
    network.inputs, network.layers = draft.network.inputs, draft.network.layers
    network.outputs = [Binding(f"measured {index}", index, value) for index, value in enumerate(values)]
    network.layers = network.live_layers()
    made = {value for layer in network.layers for value in layer.outputs}
    marks = {value: names for value, names in draft.marks.items() if value in made}
    return replace(draft, network=network, notes={}, marks=marks)


def _aim(network: Network, place: int, min_snr: float | None) -> float:
    if min_snr is not None:
        return min_snr + _MARGIN
    name, _, value = network.outputs[place]
    return DEFAULT_FLOOR + (_MARGIN_FOR_ANSWERS if answer_in(network, name, value) else _MARGIN)


class Meter:
    """Holds finished networks against the float one that they were made from."""

    def __init__(self, runner: DraftRunner, feed: Feed, min_snr: float | None, step: StageProgress) -> None:
        self._feed, self._step, self._outputs = feed, step, [each.value for each in runner.network.outputs]
        # Carried outputs may be large, and their errors show in the later runs.
        places = range(len(self._outputs))
        self._judged = [place for place in places if place not in feed.places] or places
        self._floors = np.array([_aim(runner.network, place, min_snr) for place in self._judged])
        self._wanted = [self._real(runner.network, outputs) for outputs in feed.play(runner.run)]
        self.signal: Array = np.sum([[energy(array) for array in outputs] for outputs in self._wanted], 0)

    def _real(self, network: Network, stored: Sequence[Array]) -> list[Array]:
        return [decode(network.outputs[place].info, stored[place]).ravel() for place in self._judged]

    def shortfall(self, finished: Network, margins: Mapping[Value, Margins]) -> float:
        """The decibels that the worst output lacks. One that is all zeros lacks none."""
        interpreter, noise = Interpreter(finished), np.zeros_like(self.signal)
        judged = [self._outputs[place] for place in self._judged]
        margin_errors = dict.fromkeys(margins, 0.0)

        def run(sample: Sample) -> list[Array]:
            return interpreter.run([_as_bound(each.info, sample[each.name]) for each in finished.inputs])

        for done, (stored, wanted) in enumerate(zip(self._feed.play(run), self._wanted), 1):
            got = self._real(finished, stored)
            noise += error_energies(got, wanted)
            for value, ours, theirs in zip(judged, got, wanted):
                if value in margins:
                    margin_errors[value] += margins[value].squared_error(ours, theirs) / len(self._wanted)
            self._step(done, len(self._wanted))
        lossy = (noise > 0) & (self.signal > 0)
        lacking = self._floors[lossy] - 10 * np.log10(self.signal[lossy] / noise[lossy])
        excess = [error / margins[value].bearable() for value, error in margin_errors.items()]
        return float(max([*lacking, *(10 * np.log10(ratio) for ratio in excess if ratio > 0)], default=-np.inf))


def _as_bound(info: nn.TensorInfo, array: Array) -> Array:
    is_real = array.dtype.kind == "f" and info.data_type.is_quantized
    return (encode(info, array) if is_real else array.astype(info.data_type.dtype, copy=False)).reshape(info.shape)
