"""Verifies what a Session makes of a file with several graphs, or of a decoder: whole jobs, from end to end.

Each graph has been compared layer by layer while its inputs fill their room. Here the inputs are shorter, and a
decoder reads a stream from empty caches. The source gets no padding at all.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from armnnc.errors import UsageError
from armnnc.network import Network
from armnnc.network.contract import Length, Positions
from armnnc.network.tensor import Array, Shape
from armnnc.network.work import multiply_accumulates
from armnnc.options.running import StreamOptions
from armnnc.options.verification import SampleOptions
from armnnc.samples.arrays import Sample
from armnnc.samples.choice import samples_for
from armnnc.samples.generated import GeneratedSamples
from armnnc.samples.lengths import cut
from armnnc.streams.feeder import Feeder
from armnnc.streams.graphs import Graphs
from armnnc.streams.hosts import Graph, Host
from armnnc.verification.source.natural import NaturalSource
from armnnc.verification.source.process import CannotRunError, TimeLimitError

# Of an output. A file that rounds may also be so many times further off than it is where nothing is padded.
_EXACT, _ROUNDED, _TIMES_FURTHER = 1e-3, 0.1, 4
_QUIETEST = 0.01
# Padding that shows does so on every sample, and a near tie on few.
_SAMPLES = 2
# A small decoder reads until its cache is full, and a large one for so many runs.
_FEWEST_RUNS, _WORK, _WORK_OF_A_LAYER = 3, 2 * 10**9, 10**5

Errors = dict[str, float]


class JobResult(NamedTuple):
    """`done` and `problem` are for the verdict."""

    done: str
    problem: str = ""


def _level(array: Array) -> float:
    numbers = array[np.isfinite(array)].astype(float)
    return float(np.sqrt(np.mean(numbers**2))) if numbers.size else 0.0


def _error(got: Array, want: Array, loudest: float) -> float:
    """The share of the signal, or of the integers, by which they differ. A signal may cancel to nothing."""
    if np.squeeze(got).shape != np.squeeze(want).shape:
        return np.inf
    got, want = got.ravel(), want.ravel()
    if want.dtype.kind != "f":
        return float((got != want).mean()) if want.size else 0.0
    is_finite = np.isfinite(want)
    if not np.array_equal(got[~is_finite], want[~is_finite]) or not np.isfinite(got[is_finite]).all():
        return np.inf
    return _level(got[is_finite] - want[is_finite]) / max(_level(want), _QUIETEST * loudest, 1e-30)


def _last_rows(array: Array, shape: Shape) -> Array:
    """As many as that shape has."""
    return array[tuple(slice(-size, None) for size in shape)] if array.ndim == len(shape) else array


class Jobs:
    def __init__(
        self,
        file: Network,
        graphs: Graphs,
        host: Host,
        source: NaturalSource,
        options: SampleOptions,
        *,
        is_exact: bool,
    ) -> None:
        self._file, self._graphs, self._host, self._source = file, graphs, host, source
        self._is_exact = is_exact
        self._loudest: dict[str, float] = {}
        interface = graphs.interface
        # The layers tell how long the tables are that the inputs index.
        largest = [file, *file.variants][graphs.sizes[-1].number].with_contract(interface.contract)
        self._samples = GeneratedSamples(largest, interface.inputs, replace(options, samples=_SAMPLES))
        self._data = None
        if options.data and not graphs.largest.decoding:
            with suppress(UsageError):  # it may hold the state too
                self._data = samples_for(interface, options)

    def result(self) -> JobResult:
        return self._on_streams() if self._graphs.largest.decoding else self._on_shorter_inputs()

    def _started(self) -> Feeder:
        self._source.reset()
        self._host.start(self._graphs.largest.carried)
        return Feeder(self._graphs, self._host, StreamOptions(dequantize=True, truncate=True), trims=True)

    def _at(self, sample: Sample, lengths: Mapping[str, int]) -> Sample:
        contract = self._graphs.interface.contract
        counts = contract.roles(Length)
        shorter = {name: cut(array, contract.sizes_of(name), lengths) for name, array in sample.items()}
        return shorter | {
            name: np.full_like(shorter[name], min(lengths.values())) for name in counts.keys() & shorter.keys()
        }

    def _errors(self, feeder: Feeder, sample: Sample, tokens: int = 1) -> Errors | None:
        """None if the source has no answer."""
        try:
            want = self._source.run(sample, tokens)
        except TimeLimitError:
            raise
        except CannotRunError:
            return None
        if want is None:
            return None
        got = feeder.run([sample])
        if (decoding := self._graphs.largest.decoding) and decoding.last_only:
            want = {name: _last_rows(array, got[name].shape) for name, array in want.items()}
        self._loudest = {name: max(_level(array), self._loudest.get(name, 0)) for name, array in want.items()}
        return {name: _error(got[name], array, self._loudest[name]) for name, array in want.items()}

    def _problem(self, errors: Errors, usual: Errors) -> str:
        padded = self._graphs.interface.contract.padded
        for name, error in errors.items():
            allowed = max(_EXACT if self._is_exact else _ROUNDED, _TIMES_FURTHER * usual.get(name, 0))
            # Rounding can change how many rows a model finds.
            if error > allowed and (self._is_exact or name not in padded):
                how = f"is off by {error:.2g} of its signal" if error < np.inf else "has another shape, or no numbers"
                return f"output {name!r} {how}"
        return ""

    def _errors_at(self, lengths: Mapping[str, int]) -> Iterator[Errors]:
        samples = self._data or self._samples
        for index in samples.spread(_SAMPLES):
            tried = (self._errors(self._started(), self._at(each, lengths)) for each in samples.attempts(index))
            yield from islice(filter(None, tried), 1)

    def _shorter(self, graph: Graph) -> Iterable[dict[str, int]]:
        """Its full lengths, the next shorter ones, and the shortest that hosts give it."""
        # The source broadcasts a length of 1 where a guard demands equal lengths.
        takes_one = all(each.reason != "equal" for each in graph.stream.contract.guards.values())
        served = {}
        for symbol, own in graph.stream.contract.lengths.items():
            others = (each.stream.contract.lengths[symbol] for each in self._graphs.sizes)
            below = max((each.most for each in others if each.most < own.most), default=0)
            served[symbol] = [length for length in own.numbers if length > below and (length > 1 or takes_one)] or [
                own.most
            ]
        chosen = ({symbol: each[max(at, -len(each))] for symbol, each in served.items()} for at in (-1, -2, 0))
        return {tuple(each.values()): each for each in chosen}.values()

    def _on_shorter_inputs(self) -> JobResult:
        *others, largest = self._graphs.sizes
        baseline = list(self._errors_at(largest.stream.contract.rooms))
        usual = {name: max(each[name] for each in baseline) for name in (baseline[0] if baseline else ())}
        count = 0
        for lengths in (each for graph in (largest, *others) for each in self._shorter(graph)):
            problems = []
            for errors in self._errors_at(lengths):
                problems.append(self._problem(errors, usual))
                if not problems[-1]:
                    break
            count += bool(problems)
            if problems and all(problems):
                where = ", ".join(f"{symbol}={length}" for symbol, length in lengths.items())
                return JobResult("", f"at {where}, {problems[0]}")
        return JobResult(f"whole inputs of {count} lengths")

    def _tokens(self, number: int, count: int, lengths: Mapping[str, int]) -> Sample:
        """What has no axis of tokens stays the same all through a stream, if it is the primer's."""
        contract, symbol = self._graphs.interface.contract, self._graphs.tokens
        primers = [name for each in self._graphs.primers for name in each.stream.input_names]
        first, drawn = self._samples.drawn(0, 0), self._samples.drawn(number, 0)
        sample = {name: first[name] if name in primers else array for name, array in drawn.items()}
        for name in sample:
            for each in (each for each in contract.sizes_of(name) if each.symbol == symbol):
                sample[name] = sample[name].take(np.arange(count) * 7, each.axis, mode="wrap")
        return self._at(sample, {**lengths, symbol: count})

    def _stream(self, counts: Iterable[int], lengths: Mapping[str, int]) -> Iterator[tuple[int, Errors]]:
        """The errors of each run, with the position after it."""
        feeder, contract = self._started(), self._graphs.largest.contract
        assert contract.decoding
        tables = [contract.input(name).range[1] + 1 for name in contract.roles(Positions)]
        for number, count in enumerate(counts):
            if feeder.position + count > min([contract.decoding.capacity, *tables]):
                return
            if (errors := self._errors(feeder, self._tokens(number, count, lengths), count)) is None:
                return
            yield feeder.position, errors

    def _on_streams(self) -> JobResult:
        graphs, contract = self._graphs, self._graphs.largest.contract
        work = sum(multiply_accumulates(layer) + _WORK_OF_A_LAYER for layer in self._file.layers)
        step, *groups = sorted({each.stream.tokens_per_run for each in graphs.sizes})
        # An encoder's output is a little shorter than its room, if it may be.
        lengths = {symbol: each.numbers[-2:][0] for symbol, each in contract.lengths.items()}
        steps = list(self._stream([step] * max(_FEWEST_RUNS, _WORK // work), lengths))
        usual = {name: max(each[name] for _, each in steps) for name in steps[0][1]} if steps else {}
        # A group that is whole, one that follows filled rows, and one that is padded.
        prompts = [each for size in groups for each in self._stream([size + 1, size - 1, 1], lengths)]
        for position, errors in [*steps, *prompts] if self._is_exact else prompts:
            if problem := self._problem(errors, {} if self._is_exact else usual):
                return JobResult("", f"after {position} tokens of a stream, {problem}")
        read = f"a stream of {steps[-1][0]} tokens" if steps else ""
        return JobResult(read + (f" and {len(prompts)} runs of prompts" if prompts else ""))
