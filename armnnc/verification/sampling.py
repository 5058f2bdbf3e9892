"""The samples that a file is verified on. For a file with exposed state, they are the frames of one stream."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice, pairwise, zip_longest

import numpy as np

from armnnc.accuracy.record import fingerprint, held_out
from armnnc.errors import NetworkError
from armnnc.network import Binding, TensorInfo, Value
from armnnc.network.contract import CHANNEL_COUNTS, State, is_image
from armnnc.network.tensor import Array
from armnnc.network.work import effort
from armnnc.options.verification import VerifyOptions
from armnnc.parsers.source import Node
from armnnc.samples.arrays import Sample
from armnnc.samples.choice import samples_for
from armnnc.samples.edges import edge_attempts
from armnnc.samples.files import FileSamples
from armnnc.samples.guarded import ShapeGuards
from armnnc.samples.labels import labels_of
from armnnc.streams.feed import Feed
from armnnc.streams.stream import Stream
from armnnc.streams.tokens import token_sequences
from armnnc.verification.execution.executors import NoProbeError
from armnnc.verification.judges.tolerance import Standards
from armnnc.verification.pairing.pairs import MismatchError, Pairing
from armnnc.verification.pairing.regions import regions_of
from armnnc.verification.source.process import CannotRunError, SourceProcess
from armnnc.verification.source.runtime import SourceRun, SourceRuntime, SourceTensors
from armnnc.verification.state import CarriedState
from armnnc.verification.trial import WIDE, Trial, assumed_keys, wanted_keys

# A stream goes on from the fewest to the most while its state is still filling up.
FEWEST_FRAMES, MOST_FRAMES = 8, 128
# A small model's source gets so many samples at once, or as many as take about a twentieth of a second.
_BLOCK, _BLOCK_EFFORT = 256, 50_000_000
# Each with the position of its sample.
Runs = Iterator[tuple[SourceRun, int]]


def _as_the_source_takes(pairing: Pairing, binding: Binding) -> Binding:
    """Real values for an input that only the file has quantised, so that their rounding counts as a loss."""
    data_type = pairing.graph.port(key).data_type if (key := pairing.inputs.get(binding.name)) else None
    is_real = data_type is not None and data_type.is_float and binding.name not in pairing.network.contract.frames
    if pairing.is_requantized and is_real and binding.info.is_scaled:
        return binding._replace(value=Value(TensorInfo(binding.info.shape)))
    return binding


def _non_finite(tensors: SourceTensors) -> set[str]:
    floats = ((key, array) for key, array in tensors.items() if array.dtype.kind == "f")
    return {key for key, array in floats if not np.isfinite(array).all()}


def _empty(tensors: SourceTensors) -> set[str]:
    return {key for key, array in tensors.items() if not array.size}


class Sampling:
    """At least `count` samples are used, in turn if there are fewer. `origin` is as the account of accuracy has it."""

    def __init__(self, pairing: Pairing, process: SourceProcess, options: VerifyOptions, standards: Standards) -> None:
        self._pairing, self._process, self._standards = pairing, process, standards
        # State that the source leaves to its host: the data is then the stream alone.
        streamed = pairing.network.contract.roles(State).keys() & pairing.inputs.keys()
        inputs = [
            _as_the_source_takes(pairing, binding)
            for binding in pairing.network.inputs
            if binding.name in pairing.inputs or binding.name in pairing.departures.lengths
            if not (options.data and binding.name in streamed)
        ]
        generated = max(options.samples, MOST_FRAMES) if pairing.state else options.samples
        tokens = token_sequences(pairing.network, options)
        self._samples = tokens or samples_for(pairing.network, replace(options, samples=generated), inputs)
        self._indices: Sequence[int] = range(len(self._samples))
        self.origin = "data" if options.data else "generated"
        if options.data and self._is_calibration_data():
            unseen = held_out(len(self._samples))
            self._indices = unseen or self._indices
            self.origin = "held_out" if unseen else "calibration"
        self.count = len(self._indices) if options.data else options.samples
        self.count = max(self.count, FEWEST_FRAMES) if pairing.state else self.count
        self._carrying = None
        if tokens or (streamed and options.data):
            feed = Feed(self._samples, Stream(pairing.network).carried, (), tokens)
            self._carrying = feed.for_accuracy(self._indices)
            self.count = len(self._carrying)
        self._label_file, self._ranges, self._inputs = options.labels, options.ranges, inputs
        # Generated samples keep to the guards by themselves.
        self._guards = ShapeGuards(pairing.network) if options.data and not pairing.state else None
        self.varies = bool(inputs) and len(self._indices) > 1
        self._loaded: tuple[tuple[Node, ...], SourceRuntime] | None = None

    def _is_calibration_data(self) -> bool:
        record = self._pairing.departures.record.int8
        return (
            record is not None and record.data[:1] == [len(self._samples)] and record.data == fingerprint(self._samples)
        )

    def labels(self, classes: int) -> list[int] | None:
        """The true class of each sample in turn, if the data says."""
        found = labels_of(self._samples, self._label_file, classes)
        return (
            None if found is None else [found[self._indices[each % len(self._indices)]] for each in range(self.count)]
        )

    def _attempts(self, position: int) -> Iterator[Sample]:
        index = self._indices[position % len(self._indices)]
        if self._guards and (objection := self._guards.objection_to(self._samples[index], truncates=True)):
            raise MismatchError(f"the file does not take sample {index}: {objection}")
        return self._samples.attempts(index)

    def shown(self, position: int) -> tuple[str, Array | None]:
        """The name of a sample, and its picture as [height, width, colours] if it has one."""
        if self._carrying is not None:
            return f"run {position}", None
        index = self._indices[position % len(self._indices)]
        name = f"sample {index}"
        if isinstance(self._samples, FileSamples):
            files = self._samples.files()
            name = str(files[index]) + (
                f"[{index - files.index(files[index])}]" if files.count(files[index]) > 1 else ""
            )
        if not (image := next((each for each in self._inputs if is_image(each.info)), None)):
            return name, None
        pixels = self._samples[index][image.name].reshape(-1, *image.info.shape[-3:])[0].astype(np.float32)
        pixels = pixels if pixels.shape[-1] in CHANNEL_COUNTS else np.moveaxis(pixels, 0, -1)
        frame = self._pairing.network.contract.frames.get(image.name)
        return name, pixels[..., :: -1 if frame and frame.order == "bgr" else 1]

    def some(self, count: int) -> list[int]:
        """The positions of so many samples from all over, or of a stream's first."""
        if self._pairing.state or self._carrying is not None:
            return list(range(min(max(count, FEWEST_FRAMES * bool(self._pairing.state)), self.count)))
        return sorted({index * (self.count - 1) // (count - 1) for index in range(count)})

    def trials(
        self,
        state: CarriedState,
        in_float: Sequence[Node],
        positions: Collection[int],
        *,
        only: Sequence[str] | None = None,
        with_wide: bool,
    ) -> Iterator[Trial]:
        """The source computes the nodes `in_float` in float, and need show `only` these tensors.

        Each trial is emptied when the next is asked for.
        """
        pairing = self._pairing
        regions = cache(partial(regions_of, pairing, in_float={node.position for node in in_float}))
        # On large inputs, a model may predict a length that no memory holds.
        with_wide = with_wide and not pairing.departures.record.predicted_lengths
        wide = self._samples.wide_attempts() if with_wide else iter(())
        if self._carrying is not None:
            runs = self._carrying_runs(self._carrying, state, in_float, max(positions))
        elif pairing.state:
            runs = self._frames(state, in_float, max(positions), wide, with_edges=with_wide)
        else:
            source = self._stateless_source(tuple(in_float))
            source.only = None if only is None else [*only, *assumed_keys(pairing)]
            runs = self._separate_runs(source, sorted(positions), wide, with_edges=with_wide)
            if only is not None and (block := min(_BLOCK_EFFORT // effort(pairing.network), _BLOCK)) > 1:
                runs = self._runs_in_blocks(source, sorted(positions), block)
        for run, position in runs:
            if problem := pairing.departures.misfit(run.tensors):
                raise MismatchError(problem)
            given = {each.value: run.sample[each.name] for each in pairing.network.inputs if each.name in run.sample}
            given |= state.by_value(state.of_source)
            trial = Trial(
                pairing, self._standards, regions, given, state.by_value(state.of_file), run.tensors, position
            )
            if (
                trial.is_wide
                or position in positions
                or (pairing.state and state.is_filling and position < MOST_FRAMES)
            ):
                yield trial
            with suppress(*(NetworkError, NoProbeError) if trial.is_wide else ()):
                state.advance(trial)
            trial.release()

    def _carrying_runs(self, feed: Feed, state: CarriedState, in_float: Sequence[Node], last: int) -> Runs:
        """Source and file read the same tokens or frames, and each carries caches or state of its own."""
        source = self._stateless_source(tuple(in_float))
        for position, ((sample,), is_first) in enumerate(islice(feed.runs(), last + 1)):
            if is_first:
                state.start(feed.carried)
            yield source.first_usable([sample | state.of_source.tensors], source.has_usable_outputs), position

    def _stateless_source(self, in_float: tuple[Node, ...]) -> SourceRuntime:
        """The last one is still loaded."""
        if self._loaded is None or self._loaded[0] != in_float:
            self._loaded = in_float, self._source(in_float)
        return self._loaded[1]

    def _source(self, in_float: Sequence[Node], *, keep_state: bool = False) -> SourceRuntime:
        return SourceRuntime(self._pairing, self._process, wanted_keys(self._pairing), in_float, keep_state=keep_state)

    def _edge_runs(self, source: SourceRuntime, usual: Sample, empty: set[str]) -> Iterator[SourceRun]:
        """A model need not be defined there, and runtimes disagree on what an empty tensor reduces to."""

        def is_defined(tensors: SourceTensors) -> bool:
            return source.has_usable_outputs(tensors) and _empty(tensors) <= empty

        for attempts in edge_attempts(self._pairing.network, self._inputs, usual, self._ranges):
            with suppress(CannotRunError):
                if (run := source.first_usable(attempts, is_defined)).is_good:
                    yield run

    def _runs_in_blocks(self, source: SourceRuntime, positions: list[int], size: int) -> Runs:
        """The first sample goes alone, and loads the source."""
        for start, stop in pairwise([0, *range(1, len(positions), size), len(positions)]):
            block = positions[start:stop]
            runs = source.run_all([next(self._attempts(position)) for position in block])
            yield from zip(runs, block) if runs else self._separate_runs(source, block, iter(()), with_edges=False)

    def _separate_runs(
        self, source: SourceRuntime, positions: list[int], wide: Iterator[Sample], *, with_edges: bool
    ) -> Runs:
        attempts = self._attempts(positions[0])
        for position, following in zip_longest(positions, positions[1:]):
            run = source.first_usable(attempts, source.has_usable_outputs)
            attempts = source.run_ahead(wide if following is None else self._attempts(following))
            if position == positions[0]:
                masks = _non_finite(run.tensors)
                edges = self._edge_runs(source, run.sample, _empty(run.tensors))
            yield run, position
        yield from _wide_run(source, attempts, masks)
        yield from ((run, WIDE) for run in (edges if with_edges else ()))

    def _frames(
        self, state: CarriedState, in_float: Sequence[Node], last: int, wide: Iterator[Sample], *, with_edges: bool
    ) -> Runs:
        """A stream cannot take a frame back, so a run of its own finds the inputs that the source takes."""
        rehearsal = self._source(in_float)
        first = rehearsal.first_usable(self._attempts(0), rehearsal.has_usable_outputs)
        masks, usable = _non_finite(first.tensors), (first.attempt, first.attempt + 1)
        edges = (
            [run.sample for run in self._edge_runs(rehearsal, first.sample, _empty(first.tensors))]
            if with_edges
            else []
        )
        source = self._source(in_float, keep_state=True)
        for position in range(max(last + 1, MOST_FRAMES)):
            if position > last and not state.is_filling:
                break
            yield source.first_usable(islice(self._attempts(position), *usable), source.has_usable_outputs), position
        yield from ((source.first_usable([each], source.has_usable_outputs), WIDE) for each in edges)
        yield from _wide_run(source, islice(wide, *usable), masks)


def _wide_run(source: SourceRuntime, attempts: Iterator[Sample], masks: set[str]) -> Runs:
    """A model need not be defined so far out. Only the tensors in `masks`, which always do, may hold infinities."""
    try:
        run = source.first_usable(attempts, lambda tensors: _non_finite(tensors) <= masks)
    except CannotRunError:
        return
    if run.is_good:
        yield run, WIDE
