"""Runs a file sample after sample, in the reference pass or on a real Arm NN, and supplies what it needs in between."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from armnnc.errors import UnsupportedModelError, UsageError
from armnnc.network import Network
from armnnc.network.conversion import ConversionRecord
from armnnc.network.tensor import Array
from armnnc.options.running import StreamOptions
from armnnc.reference.interpreter import Interpreter
from armnnc.reference.numbers import decode
from armnnc.samples.arrays import ArraySamples, Sample, Samples
from armnnc.samples.names import find_by_name
from armnnc.samples.streams import Stream

# One inference. It takes and gives the file's inputs and outputs in order, without the carried ones.
Infer = Callable[[Sequence[Array]], Sequence[Array]]


def in_reference_pass(network: Network, stream: Stream) -> Infer:
    interpreter, state = Interpreter(network), stream.initial_state()
    carried_to = {each.output.name: each.input for each in stream.carried}

    def infer(inputs: Sequence[Array]) -> list[Array]:
        given = iter(inputs)
        try:
            outputs = interpreter.run(
                [state[each.name] if each.name in state else next(given) for each in network.inputs]
            )
        except MemoryError as error:
            raise UnsupportedModelError("the network needs more memory than this machine allows") from error
        results = []
        for binding, array in zip(network.outputs, outputs):
            if fed := carried_to.get(binding.name):
                state[fed.name] = array.reshape(fed.info.shape)
            else:
                results.append(np.array(array))
        return results

    return infer


class Feeder:
    """Takes the user's inputs to inferences, and their outputs back. It holds no weights."""

    def __init__(self, network: Network, stream: Stream, options: StreamOptions, *, trims: bool) -> None:
        if options.sliding_window:
            stream.check_sliding()
        record = ConversionRecord.of(network)
        self.position = 0
        self._stream, self._options = stream, options
        self._inputs = list(network.inputs)
        self._carried = {each.input.name for each in stream.carried}
        self._aliases = {alias: name for name, alias in record.signature_names.inputs.items()}
        self._padded = record.padded_outputs if trims else {}

    def samples_of(self, arrays: Mapping[Any, Any]) -> list[Sample]:
        """By the file's names, its signature's names or its positions. All are checked before any is run."""
        if not isinstance(arrays, Mapping):
            raise UsageError("give the inputs as a dictionary of arrays, by name or by position")
        names = [each.name for each in self._inputs]
        named = {}
        for key, array in arrays.items():
            name = names[find_by_name(key if key in names else self._aliases.get(key, key), names, "input")]
            if name in self._carried:
                raise UsageError(f"input {name!r} is carried from run to run, so leave it out")
            if name in named:
                raise UsageError(f"input {name!r} is given twice")
            try:
                named[name] = np.asarray(array)
            except ValueError as error:
                raise UsageError(f"the data for input {name!r} has rows of different lengths") from error
        given = [*self._stream.inputs, *(each for each in self._stream.supplied if each.name in named)]
        return list(ArraySamples(given, named))

    def run(self, samples: Samples | Sequence[Sample], infer: Infer) -> dict[str, Array]:
        """The outputs of several samples are stacked along a new first axis, so they keep their padding."""
        if not self._options.sliding_window:
            self._stream.check_room(self.position, len(samples))
        results = [self._run_once(sample, infer) for sample in samples]
        if len(results) == 1:
            return self._trimmed(results[0])
        return {name: np.stack([outputs[name] for outputs in results]) for name in results[0]}

    def _run_once(self, sample: Sample, infer: Infer) -> dict[str, Array]:
        complete = self._stream.supplied_at(self.position) | sample
        arrays = infer([complete[each.name] for each in self._inputs if each.name not in self._carried])
        self.position += self._stream.tokens_per_run
        return {
            each.name: decode(each.info, array) if self._options.dequantize and each.info.is_scaled else array
            for each, array in zip(self._stream.outputs, arrays)
        }

    def _trimmed(self, outputs: dict[str, Array]) -> dict[str, Array]:
        for name, (axis, count) in self._padded.items():
            outputs[name] = outputs[name][(slice(None),) * axis + (slice(int(outputs[count].flat[0])),)]
        return outputs
