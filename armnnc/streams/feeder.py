"""Runs a file sample after sample, in the reference pass or on a real Arm NN, and supplies what it needs in between."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from armnnc.errors import NetworkError, UnsupportedModelError, UsageError
from armnnc.network import Network
from armnnc.network.graph import hosted_graphs
from armnnc.network.tensor import Array
from armnnc.options.running import StreamOptions
from armnnc.reference.interpreter import Interpreter
from armnnc.reference.numbers import decode
from armnnc.samples.arrays import ArraySamples, Sample, Samples
from armnnc.samples.checks import check_guards, check_inputs, without_fixed
from armnnc.samples.names import find_by_name
from armnnc.streams.stream import Memory, Stream

# One inference. It takes and gives the file's inputs and outputs by name, without the carried ones, and the position.
Infer = Callable[[Sample, int], Sample]


def in_reference_pass(network: Network, stream: Stream) -> Infer:
    interpreter, memory = Interpreter(network), Memory(stream.carried)

    def infer(sample: Sample, position: int) -> Sample:
        given = sample | memory.tensors
        try:
            arrays = interpreter.run([given[each.name] for each in network.inputs])
        except MemoryError as error:
            raise UnsupportedModelError("the network needs more memory than this machine allows") from error
        outputs = {each.name: np.array(array) for each, array in zip(network.outputs, arrays)}
        memory.keep(outputs)
        return outputs

    return infer


def as_hosted(network: Network, options: StreamOptions) -> tuple[int, Network]:
    """The graph that a host runs, and its number in the file."""
    number, graph = hosted_graphs(network)[0]
    return number, graph if options.check else graph.with_contract(graph.contract.but(is_checked=False))


class Feeder:
    """Takes the user's inputs to inferences, and their outputs back. It holds no weights."""

    def __init__(self, network: Network, stream: Stream, options: StreamOptions, *, trims: bool) -> None:
        if options.sliding_window:
            stream.check_sliding()
        self.position = 0
        self._stream, self._options = stream, options
        self._contract = stream.contract
        self._names = [each.name for each in network.inputs]
        self._carried = {each.input.name for each in stream.carried}
        self._aliases = {alias: name for name, alias in network.record.signature_names.inputs.items()}
        self._padded = stream.contract.padded if trims else {}

    def samples_of(self, arrays: Mapping[Any, Any]) -> list[Sample]:
        """By the file's names, its signature's names or its positions. All are checked before any is run."""
        if not isinstance(arrays, Mapping):
            raise UsageError("give the inputs as a dictionary of arrays, by name or by position")
        named = {}
        for key, array in without_fixed(self._contract, arrays, self._names).items():
            key = key if key in self._names else self._aliases.get(key, key)
            name = self._names[find_by_name(key, self._names, "input")]
            if name in self._carried:
                raise UsageError(f"input {name!r} is carried from run to run, so leave it out")
            if name in named:
                raise UsageError(f"input {name!r} is given twice")
            try:
                named[name] = np.asarray(array)
            except ValueError as error:
                raise UsageError(f"the data for input {name!r} has rows of different lengths") from error
        given = [*self._stream.inputs, *(each for each in self._stream.supplied if each.name in named)]
        samples = list(ArraySamples(given, named, self._contract))
        for sample in samples[1:]:
            check_inputs(self._contract, given, sample)
        return samples

    def run(self, samples: Samples | Sequence[Sample], infer: Infer) -> dict[str, Array]:
        """The outputs of several samples are stacked along a new first axis, so they keep their padding."""
        if not self._options.sliding_window:
            self._stream.check_room(self.position, len(samples))
        results = [self._run_once(sample, infer) for sample in samples]
        if len(results) == 1:
            return self._trimmed(results[0])
        return {name: np.stack([outputs[name] for outputs in results]) for name in results[0]}

    def _run_once(self, sample: Sample, infer: Infer) -> dict[str, Array]:
        stream = self._stream
        complete = stream.supplied_at(self.position) | sample
        check_inputs(self._contract, [*stream.inputs, *stream.supplied], complete)
        try:
            outputs = infer(complete, self.position)
        except NetworkError as error:
            # CpuRef fails at such an index, so the guard has no chance to show it.
            if places := [each.place for each in self._contract.guards.values() if each.reason == "table"]:
                raise UsageError(f"an index that {' or '.join(places)} computes from the inputs: {error}") from error
            raise
        self.position += stream.tokens_per_run
        check_guards(self._contract, outputs, truncates=self._options.truncate)
        real = self._options.dequantize
        return {
            name: decode(value.info, outputs[name]) if real and value.info.is_scaled else outputs[name]
            for name, _, value in stream.outputs
        }

    def _trimmed(self, outputs: dict[str, Array]) -> dict[str, Array]:
        for name, (axis, count) in self._padded.items():
            outputs[name] = outputs[name][(slice(None),) * axis + (slice(int(outputs[count].flat[0])),)]
        return outputs
