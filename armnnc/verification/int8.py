"""Holds an int8 file against a float source: each layer against what its scales allow, and then the whole."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from armnnc.builder.draft import Note
from armnnc.network import Network, TensorInfo, Trait, Value
from armnnc.network.conversion import ConversionRecord, Int8Record
from armnnc.network.names import layer_name, read_name
from armnnc.network.tensor import Array
from armnnc.options.verification import VerifyOptions
from armnnc.parsers.source import Graph
from armnnc.progress import Progress
from armnnc.quantizer.record import fingerprint, held_out
from armnnc.samples.arrays import Samples
from armnnc.samples.choice import samples_for
from armnnc.verification.accuracy.account import LayerCosts, OutputTally, source_values
from armnnc.verification.accuracy.results import Accuracy
from armnnc.verification.accuracy.unrounded import UnroundedRunner, as_real, as_stored
from armnnc.verification.checks.int8_layers import LayerJudge
from armnnc.verification.checks.layers import RULES
from armnnc.verification.execution.executors import FileRunner, NoProbeError, ReferenceRunner
from armnnc.verification.judges.figures import Gap, Tally
from armnnc.verification.outcome import Outcome, conclude
from armnnc.verification.pairing.dynamic import dynamic_nodes, has_float_form
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.records import Record, records_of
from armnnc.verification.source.process import SourceProcess
from armnnc.verification.source.runner import SourceRunner

# What ONNX Runtime's and TensorFlow's quantisers append to a float tensor's name.
_QUANTIZERS_SUFFIX = re.compile(r"_(?:(?:Quantize|Dequantize)Linear_(?:Output|Input)(?:_\d+)?|quantized|int8)$")
# On so many samples each layer is judged. All count for the outputs.
_JUDGED_SAMPLES = 3
# A real back end rounds in its own way, which may make a few times the noise, but not this many, nor this much.
_TIMES_THE_NOISE, _SHARE_OF_THE_SIGNAL = 30, 0.1


def quantizes_float_source(graph: Graph, network: Network) -> bool:
    """Whether the file is the work of a quantiser, ours or another, on this source."""
    if ConversionRecord.of(network).int8:
        return True
    multiplies_bytes = any(
        Trait.MULTIPLIES in layer.traits and layer.inputs[0].info.is_scaled for layer in network.layers
    )
    return multiplies_bytes and not any(graph.rounds(node) for node in graph.nodes)


def adopt_source_names(graph: Graph, network: Network) -> None:
    """Another quantiser has renamed the float tensors. This gives layers and bindings the names they had."""
    known = {*graph.tensors(), *(graph.port(key).name for key in (*graph.inputs, *graph.outputs))}

    def original(name: str) -> str:
        stem = _QUANTIZERS_SUFFIX.sub("", name)
        return stem if name not in known and stem in known else name

    for layer in network.layers:
        if named := read_name(layer):
            layer.name = layer_name(original(named[0]), named[1])
    for ends in (network.inputs, network.outputs):
        ends[:] = [end._replace(name=original(end.name)) for end in ends]


def _samples_as_the_source_takes(pairing: Pairing, options: VerifyOptions) -> Samples:
    """Real values for an input that only the file has quantised, so that their rounding counts as a loss."""
    frames, inputs = ConversionRecord.of(pairing.network).pixels, []
    for binding in pairing.network.inputs:
        data_type = pairing.graph.port(pairing.inputs[binding.name]).data_type
        is_real = data_type is not None and data_type.is_float and binding.info.is_scaled and binding.name not in frames
        inputs.append(binding._replace(value=Value(TensorInfo(binding.info.shape))) if is_real else binding)
    return samples_for(pairing.network, options, inputs)


def _unseen(samples: Samples, record: Int8Record, options: VerifyOptions) -> tuple[Sequence[int], str]:
    """The samples to use, and their origin as Accuracy has it."""
    if not options.data:
        return range(len(samples)), "generated"
    if record.data[:1] != [len(samples)] or record.data != fingerprint(samples):
        return range(len(samples)), "data"
    return (held, "held_out") if (held := held_out(len(samples))) else (range(len(samples)), "calibration")


class Int8Verification:
    def __init__(
        self, pairing: Pairing, process: SourceProcess, runner: FileRunner, options: VerifyOptions, progress: Progress
    ) -> None:
        self._pairing, self._network, self._runner, self._progress = pairing, pairing.network, runner, progress
        self._record = ConversionRecord.of(self._network).int8 or Int8Record()
        self._records = records_of(pairing)
        self._samples = _samples_as_the_source_takes(pairing, options)
        self._indices, self._origin = _unseen(self._samples, self._record, options)
        in_float = any(has_float_form(pairing.graph.format, node) for node in dynamic_nodes(pairing).values())
        self._source = SourceRunner(pairing, process, _keys(self._records), keep_state=False, in_float=in_float)
        unrounded = UnroundedRunner(self._network)
        self._judge = LayerJudge(pairing, self._records, unrounded, self._record, options)
        self._costs = LayerCosts(pairing, unrounded)
        self._reference = ReferenceRunner(self._network) if options.runner else None
        self._tallies = {record: self._tally(record) for record in self._records if record.is_output}
        self._local = {record: Tally() for record in self._records}
        self._reference_noise = dict.fromkeys(self._tallies, 0.0)

    def _tally(self, record: Record) -> OutputTally:
        return OutputTally(
            next(end for end in self._network.outputs if end.name == record.probe.output), record.classes
        )

    def outcome(self, notes: list[Note]) -> Outcome:
        try:
            for done, index in enumerate(self._indices):
                self._compare(index, done)
                self._progress("verifying", done + 1, len(self._indices))
        except NoProbeError as error:
            return Outcome("not verified", f"the layers could not be compared, since a probe file failed: {error}")
        self._judge_whole_file()
        for record, tally in self._local.items():
            record.local = tally  # the figures of the real layers, not of the unrounded ones
        outcome = conclude(
            self._pairing,
            [record for record in self._records if record.tolerance or record.problem],
            [*notes, *(note for tally in self._tallies.values() for note in tally.swallowed())],
            where=f"{self._runner.where()}, allowing for their scales,",
            samples=min(len(self._indices), _JUDGED_SAMPLES),
            went_wide=False,
            constant_outputs=(),
        )
        names = [end.name for end in self._network.outputs]
        outputs = sorted((tally.result() for tally in self._tallies.values()), key=lambda each: names.index(each.name))
        outcome.accuracy = Accuracy(len(self._indices), self._origin, outputs, self._costs.costliest())
        return outcome

    def _compare(self, index: int, done: int) -> None:
        sample, tensors, _ = self._source.first_usable(self._samples.attempts(index), self._source.has_usable_outputs)
        real = {
            value: as_real(value, sample[name]) if sample[name].dtype.kind != "f" else sample[name].astype(np.float32)
            for name, _, value in self._network.inputs
        }
        stored = {value: as_stored(value, array) for value, array in real.items()}
        wanted = source_values(self._records, tensors, self._record)
        self._run_whole(stored, wanted)
        fed = {record.value: array for record, array in wanted.items()}
        if done < _JUDGED_SAMPLES:
            self._judge.judge(real, wanted, tensors)
            self._run_layers(stored, wanted, {value: as_stored(value, array) for value, array in fed.items()})
        if self._costs.wants_more:
            self._costs.add(real, fed, self._progress)

    def _run_whole(self, inputs: Mapping[Value, Array], wanted: Mapping[Record, Array]) -> None:
        by_value = _by_value(wanted)

        def see(value: Value, stored: Array) -> None:
            for record in by_value.get(value, ()):
                gap = Gap(got := as_real(value, stored), wanted[record])
                record.accumulated.add(gap, record.classes)
                record.plot(gap)
                if record in self._tallies:
                    self._tallies[record].add(got, wanted[record])

        def see_reference(value: Value, stored: Array) -> None:
            for record in (record for record in by_value.get(value, ()) if record.is_output):
                self._reference_noise[record] += Gap(as_real(value, stored), wanted[record]).error_energy

        self._runner.run(inputs, see)
        if self._reference:
            self._reference.run(inputs, see_reference)

    def _run_layers(
        self, inputs: Mapping[Value, Array], wanted: Mapping[Record, Array], fed: Mapping[Value, Array]
    ) -> None:
        """Each layer's own figures; and a real Arm NN must round about as the reference pass does."""
        by_value, expected = _by_value(wanted), dict[Value, Array]()
        fed = {value: array for value, array in fed.items() if value.producer}
        if self._reference:
            self._reference.run_layers(
                inputs, fed, lambda value, array: expected.update({value: array} if value in by_value else {})
            )

        def see(value: Value, stored: Array) -> None:
            for record in by_value.get(value, ()):
                got, want = as_real(value, stored), wanted[record]
                self._local[record].add(Gap(got, want), record.classes)
                if value in expected:
                    self._judge.judge_rounding(record, got, as_real(value, expected[value]), want, inputs, fed)

        self._runner.run_layers(inputs, fed, see)

    def _judge_whole_file(self) -> None:
        for record, tally in self._tallies.items() if self._reference else ():
            if tally.noise > max(_TIMES_THE_NOISE * self._reference_noise[record], _SHARE_OF_THE_SIGNAL * tally.signal):
                record.fail(f"the whole file gives {tally.result()} there, far worse than in the reference pass")


def _by_value(wanted: Mapping[Record, Array]) -> dict[Value, list[Record]]:
    found: dict[Value, list[Record]] = {}
    for record in wanted:
        found.setdefault(record.value, []).append(record)
    return found


def _keys(records: Sequence[Record]) -> list[str]:
    deciders = (record.node for record in records if record.node and record.node.operator in RULES)
    return list(
        dict.fromkeys([*(record.probe.key for record in records), *(key for node in deciders for key in node.reads)])
    )
