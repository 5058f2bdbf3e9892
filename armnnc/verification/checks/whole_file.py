"""Judges the true file on a real Arm NN, which may fuse layers and share memory where a probe file keeps them apart.

Rounding can take a quantised network's outputs far from the source's, so that comparison alone shows little. A probe
that is cut nowhere rounds as the true file does: the outputs are held against it, and it against the probe that is cut.
"""

from collections.abc import Mapping

from armnnc.builder.draft import Note
from armnnc.network import Value
from armnnc.network.tensor import Array
from armnnc.verification.checks.layers import Comparison, Expected
from armnnc.verification.checks.spread import measure_spreads
from armnnc.verification.execution.executors import FileRunner, Tensors
from armnnc.verification.judges.closeness import Finding, Tolerance, judge
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.pairing.regions import Region
from armnnc.verification.records import Record


class WholeFile:
    """One sample. `local` and `end_to_end` give the tolerances, and `regions` are end to end."""

    def __init__(
        self,
        pairing: Pairing,
        expected: Expected,
        regions: Mapping[Value, Region],
        local: Comparison,
        end_to_end: Comparison,
    ) -> None:
        self._pairing, self._expected, self._regions = pairing, expected, regions
        self._local, self._end_to_end = local, end_to_end
        self._outputs = {
            record: want for listed in expected.wanted.values() for record, want in listed.items() if record.is_output
        }

    def _tolerance(self, record: Record) -> Tolerance:
        dtype = self._outputs[record].dtype
        local = self._local.tolerance(record, dtype)
        if not (self._regions[record.value].is_smooth and dtype.kind == "f"):
            return local
        whole = self._end_to_end.tolerance(record, dtype)
        return whole._replace(floor=max(local.floor or whole.rtol, whole.rtol / 20), channel_size=local.channel_size)

    def _differing(self, wanted: Mapping[Record, Array], outputs: Tensors) -> dict[Record, Finding]:
        findings = {
            record: judge(want, outputs[record.value], self._tolerance(record), record.value.quantization)
            for record, want in wanted.items()
        }
        return {record: finding for record, finding in findings.items() if finding.problem}

    def check(self, runner: FileRunner, inputs: Tensors, outputs: Tensors, *, is_first: bool) -> list[Note]:
        # A saturated quantised output can agree with the source whatever went on before, so one sample looks inside.
        looks_inside = is_first and not all(self._regions[record.value].is_smooth for record in self._outputs)
        if not (looks_inside or self._differing(self._outputs, outputs)):
            return []
        joined: dict[Value, Array] = {}
        runner.run_layers(inputs, {}, joined.__setitem__)

        def see_alone(value: Value, alone: Array) -> None:
            for record, want in self._expected.wanted.get(value, {}).items():
                tolerance = self._local.tolerance(record, want.dtype)
                finding = judge(alone, joined[value], tolerance, value.quantization, excuse_source_nan=True)
                if finding.problem:
                    record.fail(f"right by itself, but {finding.problem} when Arm NN joins it to the other layers")

        runner.run_layers(inputs, {value: joined[value] for value in self._expected.fed}, see_alone)
        differing = self._differing({record: joined[record.value] for record in self._outputs}, outputs)
        return self._explain(differing, inputs) if differing else []

    def _explain(self, differing: Mapping[Record, Finding], inputs: Tensors) -> list[Note]:
        """A fused layer may get another kernel, which rounds in another way."""
        regions = {record.value: self._regions[record.value]._replace(dynamic=False) for record in differing}
        spreads, notes = measure_spreads(self._pairing, regions, inputs, {}), []
        for record, (gap, problem) in differing.items():
            tolerance = self._tolerance(record)
            if spreads[record.value].explains(gap, tolerance):
                text = "differs once Arm NN has optimised the whole file, though by no more than rounding can explain"
                notes.append(Note("warning", f"output {record.probe.output!r} {text}"))
            elif not self._regions[record.value].is_smooth or not self._end_to_end.passes(record, gap.want, gap.got):
                record.fail(f"each layer is right, but the whole file is {problem} (allowed: {tolerance})")
        return notes
