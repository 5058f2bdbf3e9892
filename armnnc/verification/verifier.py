"""Runs source and file on the same inputs, and comes to a verdict."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from armnnc.builder.draft import Note
from armnnc.errors import NetworkError
from armnnc.network import DataType, Network, Value
from armnnc.network.graph import LayerError
from armnnc.network.tensor import Array
from armnnc.options.model import ParseOptions
from armnnc.options.verification import VerifyOptions
from armnnc.parsers.driver import Driver
from armnnc.parsers.scope import Lowerable
from armnnc.parsers.state import STATE_IN, STATE_OUT
from armnnc.progress import Progress
from armnnc.runner import RunnerError
from armnnc.samples.arrays import Sample
from armnnc.samples.choice import samples_for
from armnnc.verification import int8
from armnnc.verification.accuracy.float16 import float16_accuracy
from armnnc.verification.checks.layers import RULES, Comparison, Expected
from armnnc.verification.checks.whole_file import WholeFile
from armnnc.verification.execution.executors import (
    ArmnnRunner,
    FileRunner,
    NoProbeError,
    ReferenceRunner,
    Tensors,
    Viewer,
)
from armnnc.verification.judges.tolerance import Check, Standards
from armnnc.verification.outcome import Outcome, conclude
from armnnc.verification.pairing import clamps
from armnnc.verification.pairing.dynamic import dynamic_nodes, has_float_form
from armnnc.verification.pairing.interface import Cuts, check_interface, cuts_of
from armnnc.verification.pairing.pairs import MismatchError, Pairing
from armnnc.verification.pairing.regions import Region, regions_of
from armnnc.verification.records import records_of
from armnnc.verification.source.process import CannotRunError, SourceProcess
from armnnc.verification.source.runner import SourceRunner, SourceTensors


def verify(
    graph: Lowerable,
    network: Network,
    path: Path,
    process: SourceProcess,
    options: VerifyOptions,
    backend: str,
    cuts: Cuts,
    progress: Progress,
) -> Outcome:
    """`network` is the file at `path`, read back."""
    try:
        if requantized := int8.quantizes_float_source(graph, network):
            int8.adopt_source_names(graph, network)
        pairing = Pairing(graph, network)
        cuts = cuts_of(pairing, cuts)
        notes = check_interface(pairing, cuts, requantized=requantized)
        network.validate()
        with ExitStack() as stack:
            runner: FileRunner
            if options.runner:
                runner = ArmnnRunner(stack, network, path, pairing.probes, options, backend)
            else:
                runner = ReferenceRunner(network)
            if requantized:
                return int8.Int8Verification(pairing, process, runner, options, progress).outcome(notes)
            state = _initial_state(graph, pairing, cuts)
            outcome = _Verification(pairing, process, runner, options, state, notes, progress).outcome()
            outcome.accuracy = float16_accuracy(pairing, process, outcome, options, progress)
            return outcome
    except (CannotRunError, RunnerError) as error:
        return Outcome("not verified", str(error))
    except LayerError as error:
        return Outcome("failed", f"Arm NN would not run {error}", pairing.tensor_of(error.layer))
    except (MismatchError, NetworkError) as error:
        return Outcome("failed", str(error))


def _initial_state(graph: Lowerable, pairing: Pairing, cuts: Cuts) -> Sample:
    """The values of exposed state in the first run. Only the source knows them."""
    inputs = pairing.network.inputs
    if all(binding.name in pairing.inputs for binding in inputs):
        return {}
    shapes: dict[str | int, Any] = {
        name: value.shape
        for name, _, value in inputs
        if pairing.inputs.get(name) not in (None, *pairing.departures.random)
    }
    fixed: dict[str | int, Any] = {graph.port(key).name: array for key, array in pairing.departures.fixed.items()}
    driver = Driver(
        graph,
        ParseOptions(shapes=shapes, cut_inputs=cuts.inputs, cut_outputs=cuts.outputs, set_inputs=fixed, max_rows=1),
    )
    driver.run()
    initial, state = driver.state.initial_inputs(), {}
    for name, _, value in (binding for binding in inputs if binding.name not in pairing.inputs):
        if name not in initial or initial[name].size != value.size:
            raise MismatchError(f"the file's input {name!r} is no state of the source")
        state[name] = initial[name].astype(value.data_type.dtype).reshape(value.shape)
    return state


def _non_finite(tensors: SourceTensors) -> set[str]:
    floats = ((key, array) for key, array in tensors.items() if array.dtype.kind == "f")
    return {key for key, array in floats if not np.isfinite(array).all()}


class _Verification:
    def __init__(
        self,
        pairing: Pairing,
        process: SourceProcess,
        runner: FileRunner,
        options: VerifyOptions,
        initial_state: Sample,
        notes: list[Note],
        progress: Progress,
    ) -> None:
        self._pairing, self._process, self._runner, self._options = pairing, process, runner, options
        self._initial_state, self._notes, self._progress = initial_state, notes, progress
        network = pairing.network
        self._samples = samples_for(network, options, [end for end in network.inputs if end.name in pairing.inputs])
        self._records = records_of(pairing)
        narrows = any(value.data_type is DataType.Float16 for layer in pairing.layers for value in layer.outputs)
        host_narrows = bool(options.runner) and (options.runner_fp16 or options.runner_fast_math)
        self._standards = Standards(options, narrows or host_narrows, runner.accelerated)
        self._end_to_end_regions = regions_of(pairing, ())
        self._regions: dict[Value, Region] = {}
        self._outputs_seen: dict[str, set[int]] = {name: set() for name in pairing.outputs}
        self._steps_done, self._samples_done, self._went_wide = 0, 0, False
        self._dynamic = any(has_float_form(pairing.graph.format, node) for node in dynamic_nodes(pairing).values())
        runs = (3 if self._dynamic else 2) * len(self._samples) + any(True for _ in self._samples.wide_attempts())
        self._steps = runs * len(pairing.probes)

    def outcome(self) -> Outcome:
        try:
            self._compare_all(in_float=False)
            if self._dynamic and not any(record.problem for record in self._records):
                with suppress(CannotRunError):  # then the comparison with the source as it is has to do
                    self._compare_all(in_float=True)
        except NoProbeError as error:
            if not any(record.problem for record in self._records):
                return Outcome(
                    "not verified", f"only the outputs could be compared, since a probe file failed: {error}"
                )
        constant = [
            name
            for name, seen in self._outputs_seen.items()
            if len(seen) == 1 and name not in self._pairing.departures.counts
        ]
        return conclude(
            self._pairing,
            [record for record in self._records if record.tolerance or record.problem],
            self._notes,
            where=self._runner.where(),
            samples=self._samples_done,
            went_wide=self._went_wide,
            constant_outputs=constant if self._samples_done > 1 and self._pairing.inputs else [],
        )

    def _wanted_keys(self) -> list[str]:
        keys = [record.probe.key for record in self._records]
        for node in filter(None, (record.node for record in self._records)):
            keys += node.reads if node.operator in RULES else clamps.limit_operands(node)
        return list(dict.fromkeys(keys))

    def _compare_all(self, *, in_float: bool) -> None:
        """With `in_float`, judges the dynamic-range layers again, against a source that leaves their inputs alone."""
        state, masks = self._initial_state, set()
        source = SourceRunner(
            self._pairing, self._process, self._wanted_keys(), keep_state=bool(state), in_float=in_float
        )
        wide = self._samples.wide_attempts() if not state and in_float == self._dynamic else iter(())
        attempts, count = self._samples.attempts(0), len(self._samples)
        for index in range(count):
            sample, tensors, _ = source.first_usable(attempts, source.has_usable_outputs)
            attempts = source.run_ahead(self._samples.attempts(index + 1) if index + 1 < count else wide)
            if not in_float:
                self._take_note(tensors)
            if index == 0:
                masks = _non_finite(tensors)
            expected = Expected(self._pairing, self._records, tensors)
            if index == 0:
                self._begin(expected, in_float=in_float)
            state = self._compare(state | sample, expected, is_first=index == 0, in_float=in_float)
            del expected
            self._samples_done = max(self._samples_done, index + 1)
            # A real Arm NN can take minutes for a sample, and no later one changes this verdict.
            if self._options.runner and any(record.problem for record in self._records):
                return
        self._compare_wide(source, attempts, masks)
        for record in self._records:
            record.judge_collected()

    def _take_note(self, tensors: SourceTensors) -> None:
        dropped = self._pairing.departures.dropped_rows(self._pairing.outputs, tensors)
        self._notes += [note for note in dropped if note not in self._notes]
        for name, key in self._pairing.outputs.items():
            self._outputs_seen[name].add(hash(tensors[key].tobytes()))
        for record in self._records:
            if record.node and not record.tolerance and record.probe.moment is None:
                record.limits = clamps.limits_of(self._pairing.graph, record.node, tensors)
        if any(array.dtype == np.float16 for array in tensors.values()):
            self._standards = self._standards._replace(half=True)

    def _begin(self, expected: Expected, *, in_float: bool) -> None:
        for record in self._records if in_float else ():
            if self._regions[record.value].dynamic:
                record.restart()
        self._regions = regions_of(self._pairing, expected.fed, in_float=in_float)

    def _run_layers(self, comparison: Comparison, inputs: Tensors, fed: Tensors) -> dict[Value, Array]:
        """Gives the file's outputs."""
        outputs = dict.fromkeys((binding.value for binding in self._pairing.network.outputs), np.empty(0))
        self._runner.run_layers(inputs, fed, self._viewer(comparison, outputs))
        comparison.finish(inputs)
        return outputs

    def _viewer(self, comparison: Comparison, outputs: dict[Value, Array]) -> Viewer:
        def see(value: Value, array: Array) -> None:
            if value in outputs:
                outputs[value] = array.copy()  # a view could keep a source tensor alive
            if value in self._pairing.probes:
                self._steps_done = min(self._steps_done + 1, self._steps)
                self._progress("verifying", self._steps_done, self._steps)
                comparison.see(value, array)

        return see

    def _compare(self, sample: Sample, expected: Expected, *, is_first: bool, in_float: bool) -> Sample:
        """Gives the state for the next sample."""
        pairing, ends = self._pairing, self._pairing.network.outputs
        inputs = {binding.value: sample[binding.name] for binding in pairing.network.inputs}
        local = Comparison(pairing, expected, self._regions, self._standards, Check.LOCAL)
        whole = Comparison(pairing, expected, self._end_to_end_regions, self._standards, Check.END_TO_END)
        outputs = dict.fromkeys((binding.value for binding in ends), np.empty(0))
        try:
            made = self._run_layers(local, inputs, expected.fed)
        finally:
            # Even if the probe fails, since a true file that Arm NN rejects, or that is wrong, has failed.
            if not in_float:
                self._runner.run(inputs, self._viewer(whole, outputs))
                whole.finish(inputs)
        if self._options.runner and not in_float and not any(record.problem for record in self._records):
            whole_file = WholeFile(pairing, expected, self._end_to_end_regions, local, whole)
            self._notes += whole_file.check(self._runner, inputs, outputs, is_first=is_first)
        state = (end for end in ends if end.name not in pairing.outputs)
        return {end.name.removesuffix(STATE_OUT) + STATE_IN: made[end.value] for end in state}

    def _compare_wide(self, source: SourceRunner, attempts: Iterator[Sample], masks: set[str]) -> None:
        """A model need not be defined so far out, so the sample is dropped if either side cannot compute it."""
        if (first := next(attempts, None)) is None:
            return
        with suppress(CannotRunError, NetworkError, NoProbeError):
            sample, tensors, is_finite = source.first_usable(
                chain([first], attempts), lambda tensors: _non_finite(tensors) <= masks
            )
            if is_finite:
                expected = Expected(self._pairing, self._records, tensors)
                comparison = Comparison(self._pairing, expected, self._regions, self._standards, Check.WIDE)
                inputs = {binding.value: sample[binding.name] for binding in self._pairing.network.inputs}
                self._run_layers(comparison, inputs, expected.fed)
                self._went_wide = True
