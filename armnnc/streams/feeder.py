"""Takes the user's inputs to runs of a file's graphs, and their outputs back to what the source would give."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from armnnc.errors import NetworkError, UsageError
from armnnc.network import Binding
from armnnc.network.tensor import Array, Shape
from armnnc.options.running import StreamOptions
from armnnc.reference.numbers import decode
from armnnc.samples.arrays import ArraySamples, Sample, Samples
from armnnc.samples.checks import check_guards, check_inputs, without_fixed
from armnnc.samples.lengths import cut, lengths_in, padded
from armnnc.samples.names import find_by_name
from armnnc.streams.graphs import Graphs
from armnnc.streams.hosts import Graph, Host

Lengths = Mapping[str, int]


class Feeder:
    """Unless it `trims`, an output that --max-rows pads keeps its padding."""

    def __init__(self, graphs: Graphs, host: Host, options: StreamOptions, *, trims: bool) -> None:
        if options.sliding_window:
            graphs.largest.check_sliding()
        self.position = 0
        # Those of the primer's inputs, which the later runs of a stream need not have.
        self.primed_lengths: Lengths = {}
        self._graphs, self._host, self._options = graphs, host, options
        interface, stream = graphs.interface, graphs.largest
        self._contract = interface.contract
        self._names = list(dict.fromkeys([*stream.input_names, *(each.name for each in interface.inputs)]))
        self._aliases = {alias: name for name, alias in interface.record.signature_names.inputs.items()}
        self._givable = {each.name: each for each in (*interface.inputs, *stream.supplied)}
        self._padded = self._contract.padded if trims else {}
        self._held: Sample = {}
        # The held inputs that the host has, each in some graph's shape.
        self._sent: set[tuple[str, Shape]] = set()

    def _named(self, arrays: Mapping[Any, Any]) -> dict[str, Array]:
        """By the file's names, its signature's names or its positions."""
        if not isinstance(arrays, Mapping):
            raise UsageError("give the inputs as a dictionary of arrays, by name or by position")
        named = {}
        for key, array in without_fixed(self._contract, arrays, self._names).items():
            key = key if key in self._names else self._aliases.get(key, key)
            name = self._names[find_by_name(key, self._names, "input")]
            if name not in self._givable:
                raise UsageError(f"input {name!r} is carried from run to run, so leave it out")
            if name in named:
                raise UsageError(f"input {name!r} is given twice")
            try:
                named[name] = np.asarray(array)
            except ValueError as error:
                raise UsageError(f"the data for input {name!r} has rows of different lengths") from error
        return named

    def _samples(self, named: Mapping[str, Array]) -> list[Sample]:
        given = [self._givable[name] for name in named]
        return list(ArraySamples(given, named, self._contract, as_given=True))

    def samples_of(self, arrays: Mapping[Any, Any]) -> list[Sample]:
        """All are checked before any is run."""
        samples = self._samples(self._named(arrays))
        for sample in samples[1:]:
            check_inputs(self._contract, list(self._givable.values()), sample)
        return samples

    def hold(self, arrays: Mapping[Any, Any]) -> None:
        sample, *others = self._samples(self._named(arrays))
        if others:
            raise UsageError(f"an input holds one sample, and these are {1 + len(others)}")
        check_inputs(self._contract, list(self._givable.values()), sample)
        self._held |= sample
        self._forget(sample)

    def _forget(self, names: Collection[str]) -> None:
        self._sent = {each for each in self._sent if each[0] not in names}

    def run(self, samples: Samples | Sequence[Sample]) -> dict[str, Array]:
        """The outputs of several samples are stacked along a new first axis, so they keep their padding."""
        stream, symbol = self._graphs.largest, self._graphs.tokens
        if stream.decoding and not self._options.sliding_window:
            counts = (self._lengths(each).get(symbol, 1) for each in samples)
            stream.check_room(self.position, sum(counts) if symbol else len(samples) * stream.tokens_per_run)
        results = [self._run_sample(sample) for sample in samples]
        if len(results) > 1:
            return _stacked(results)
        for name, (axis, count) in self._padded.items():
            results[0][name] = results[0][name].take(range(results[0][count].flat[0]), axis)
        return results[0]

    def _lengths(self, sample: Sample) -> dict[str, int]:
        return {**self.primed_lengths, **lengths_in(self._contract, self._held | sample)}

    def _run_sample(self, sample: Sample) -> Sample:
        graphs, lengths = self._graphs, self._lengths(sample)
        if (symbol := graphs.tokens) not in lengths:
            return self._run_graph(graphs.smallest(lengths), sample, lengths)
        parts: list[Sample] = []
        last_only = bool(self._contract.decoding and self._contract.decoding.last_only)
        done = 0
        while done < lengths[symbol]:
            left = max(lengths[symbol] - done - last_only, 1)
            graph = graphs.for_tokens(lengths, left, self.position)
            count = min(graph.stream.tokens_per_run, left)
            is_whole = count == lengths[symbol] == graph.stream.tokens_per_run
            group = sample if is_whole else self._tokens_of(sample, range(done, done + count))
            parts.append(self._run_graph(graph, group, lengths | {symbol: count}))
            done += count
        joined = dict(parts[-1])
        for name, axes in self._contract.trimmed.items() if len(parts) > 1 else ():
            if name in joined and axes[0].symbol == symbol:
                joined[name] = np.concatenate([part[name] for part in parts], axes[0].axis)
        return joined

    def _tokens_of(self, sample: Sample, tokens: range) -> Sample:
        group = dict(sample)
        for name, array in (self._held | sample).items():
            for each in (each for each in self._contract.sizes_of(name) if each.symbol == self._graphs.tokens):
                if each.constant or each.factor != 1:
                    raise UsageError(f"with input {name!r} of your own, give a run as many tokens as a graph reads")
                group[name] = array = array.take(tokens, each.axis)
        return group

    def _run_graph(self, graph: Graph, sample: Sample, lengths: Lengths) -> Sample:
        stream = graph.stream
        self._require(stream.inputs, sample)
        if not self.position and (primer := self._graphs.primer_of(graph, lengths)):
            self._require(primer.stream.inputs, sample)
            self._infer(primer, sample, lengths)
            self.primed_lengths = {symbol: lengths[symbol] for symbol in primer.stream.contract.lengths}
        lengths = stream.lengths_at(self.position, lengths)
        outputs = self._infer(graph, sample, lengths)
        counts = {name: int(outputs[name].flat[0]) for name in stream.contract.hidden_outputs}
        results = {}
        for name, _, value in stream.outputs:
            array = outputs[name]
            if axes := stream.contract.trimmed.get(name):
                array = cut(array, axes, {**lengths, **counts})
            results[name] = decode(value.info, array) if self._options.dequantize and value.info.is_scaled else array
        return results

    def _require(self, inputs: Iterable[Binding], sample: Sample) -> None:
        names = (each.name for each in inputs if each.name in self._givable)
        if missing := [repr(name) for name in names if name not in sample and name not in self._held]:
            raise UsageError(f"the data lacks the input {', '.join(missing)}")

    def _infer(self, graph: Graph, sample: Sample, lengths: Lengths) -> Sample:
        stream, contract = graph.stream, graph.stream.contract
        bindings = [*stream.inputs, *stream.supplied]
        held = {each.name: each for each in bindings if each.name in self._held and each.name not in sample}
        given = {name: each for name, each in stream.supplied_at(self.position, lengths).items() if name not in held}
        given |= sample
        check_inputs(contract, bindings, given)
        given |= {name: self._held[name] for name, each in held.items() if (name, each.info.shape) not in self._sent}
        changed = {
            each.name: padded(each, contract.input(each.name).role, given[each.name])
            for each in bindings
            if each.name in given
        }
        try:
            self._forget(sample)
            outputs = self._host.run(graph, changed, self.position)
        except NetworkError as error:
            # CpuRef fails at such an index, so the guard has no chance to show it.
            if places := [each.place for each in contract.guards.values() if each.reason == "table"]:
                raise UsageError(f"an index that {' or '.join(places)} computes from the inputs: {error}") from error
            raise
        self._sent |= {(name, each.info.shape) for name, each in held.items()}
        if not contract.is_primer:
            self.position += lengths.get(self._graphs.tokens, stream.tokens_per_run)
        check_guards(contract, outputs, truncates=self._options.truncate)
        return outputs


def _stacked(results: Sequence[Sample]) -> dict[str, Array]:
    """Outputs of different lengths are padded with zeros, and NAME:shape has each one's own shape."""
    stacks = {}
    for name in results[0]:
        arrays = [outputs[name] for outputs in results]
        shapes = np.array([array.shape for array in arrays], np.int32)
        if (shapes == shapes[0]).all():
            stacks[name] = np.stack(arrays)
        else:
            room = shapes.max(0)
            stacks[name] = np.stack([np.pad(each, np.stack([0 * room, room - each.shape], 1)) for each in arrays])
            stacks[f"{name}:shape"] = shapes
    return stacks
