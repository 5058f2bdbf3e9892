"""The samples that a file is verified on. For a file with exposed state, they are the frames of one stream."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice

import numpy as np

from armnnc.errors import NetworkError
from armnnc.network import Binding, TensorInfo, Value
from armnnc.options.verification import VerifyOptions
from armnnc.parsers.source import Node
from armnnc.quantizer.record import fingerprint, held_out
from armnnc.reference.evaluator import Tensors
from armnnc.samples.arrays import Sample
from armnnc.samples.choice import samples_for
from armnnc.samples.edges import edge_attempts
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
from armnnc.verification.trial import Regions, Trial, wanted_keys

# A stream goes on from the fewest to the most while its state is still filling up.
FEWEST_FRAMES, MOST_FRAMES = 8, 128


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
        inputs = [
            _as_the_source_takes(pairing, binding)
            for binding in pairing.network.inputs
            if binding.name in pairing.inputs or binding.name in pairing.departures.lengths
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
        self._decoding = Feed(tokens, Stream(pairing.network).carried, (), tokens) if tokens else None
        if self._decoding is not None:
            self._decoding = self._decoding.for_accuracy(self._indices)
            self.count = len(self._decoding)
        self._label_file, self._ranges, self._inputs = options.labels, options.ranges, inputs
        self.varies = bool(inputs) and len(self._indices) > 1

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
        return self._samples.attempts(self._indices[position % len(self._indices)])

    def trials(self, state: CarriedState, in_float: Sequence[Node], *, with_wide: bool) -> Iterator[Trial]:
        """The source computes the nodes `in_float` in float. Each trial is emptied when the next is asked for."""
        pairing = self._pairing
        regions = cache(partial(regions_of, pairing, in_float={node.position for node in in_float}))
        if self._decoding is not None:
            yield from self._decoder_trials(self._decoding, state, in_float, regions)
            return
        # On large inputs, a model may predict a length that no memory holds.
        with_wide = with_wide and not pairing.departures.record.predicted_lengths
        wide = self._samples.wide_attempts() if with_wide else iter(())
        separate = self._frames if pairing.state else self._separate_runs
        for run, is_wide in separate(state, in_float, wide, with_edges=with_wide):
            if problem := pairing.departures.misfit(run.tensors):
                raise MismatchError(problem)
            given: Tensors = {
                binding.value: run.sample[binding.name]
                for binding in pairing.network.inputs
                if binding.name in run.sample
            }
            given |= state.by_value(state.of_source)
            trial = Trial(
                pairing, self._standards, regions, given, state.by_value(state.of_file), run.tensors, is_wide=is_wide
            )
            yield trial
            with suppress(*(NetworkError, NoProbeError) if is_wide else ()):
                state.advance(trial)
            trial.release()

    def _decoder_trials(
        self, feed: Feed, state: CarriedState, in_float: Sequence[Node], regions: Regions
    ) -> Iterator[Trial]:
        """Source and file read the same tokens, and each fills caches of its own."""
        network, source = self._pairing.network, self._source(in_float)
        for (sample,), is_first in feed.runs():
            if is_first:
                state = state.of_caches(feed.carried)
            run = source.first_usable([sample | state.of_source.tensors], source.has_usable_outputs)
            given = {each.value: run.sample[each.name] for each in network.inputs}
            trial = Trial(
                self._pairing,
                self._standards,
                regions,
                given,
                state.by_value(state.of_file),
                run.tensors,
                is_wide=False,
            )
            yield trial
            state.advance(trial)
            trial.release()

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

    def _separate_runs(
        self, state: CarriedState, in_float: Sequence[Node], wide: Iterator[Sample], *, with_edges: bool
    ) -> Iterator[tuple[SourceRun, bool]]:
        source, attempts = self._source(in_float), self._attempts(0)
        for position in range(self.count):
            run = source.first_usable(attempts, source.has_usable_outputs)
            attempts = source.run_ahead(self._attempts(position + 1) if position + 1 < self.count else wide)
            if position == 0:
                masks = _non_finite(run.tensors)
                edges = self._edge_runs(source, run.sample, _empty(run.tensors))
            yield run, False
        yield from _wide_run(source, attempts, masks)
        yield from ((run, True) for run in (edges if with_edges else ()))

    def _frames(
        self, state: CarriedState, in_float: Sequence[Node], wide: Iterator[Sample], *, with_edges: bool
    ) -> Iterator[tuple[SourceRun, bool]]:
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
        for position in range(max(self.count, MOST_FRAMES)):
            if position >= self.count and not state.is_filling:
                break
            yield source.first_usable(islice(self._attempts(position), *usable), source.has_usable_outputs), False
        yield from ((source.first_usable([each], source.has_usable_outputs), True) for each in edges)
        yield from _wide_run(source, islice(wide, *usable), masks)


def _wide_run(source: SourceRuntime, attempts: Iterator[Sample], masks: set[str]) -> Iterator[tuple[SourceRun, bool]]:
    """A model need not be defined so far out. Only the tensors in `masks`, which always do, may hold infinities."""
    try:
        run = source.first_usable(attempts, lambda tensors: _non_finite(tensors) <= masks)
    except CannotRunError:
        return
    if run.is_good:
        yield run, True
