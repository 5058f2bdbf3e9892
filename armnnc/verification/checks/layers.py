"""Holds the file's tensors against the source's on one sample, and writes what it finds into the records."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from armnnc.network import DataType, Value
from armnnc.network.tensor import UNSCALED, Array
from armnnc.reference.numbers import FLOAT16_MAX
from armnnc.verification.checks.spread import TELLING_NOISE, measure_spreads, noise_share
from armnnc.verification.execution.executors import Tensors
from armnnc.verification.judges import decisions, selections
from armnnc.verification.judges.closeness import Finding, Tolerance, judge
from armnnc.verification.judges.decisions import Decision
from armnnc.verification.judges.figures import Gap
from armnnc.verification.judges.systematic import explained_bias
from armnnc.verification.judges.tolerance import Check, Standards, is_stepped, tolerance_for
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.pairing.regions import Region
from armnnc.verification.records import Record
from armnnc.verification.source.runner import SourceTensors

_FLOAT16_WIDE_PEAK = FLOAT16_MAX / 4
RULES = decisions.RULES | selections.RULES


def _mismatch(pairing: Pairing, record: Record, want: Array) -> str:
    """What keeps the two from being compared at all."""
    value = record.value
    if want.size != value.size or (record.is_output and (want.shape or (1,)) != (value.shape or (1,))):
        return f"the file has shape {list(value.shape)}, the source {list(want.shape)}"
    narrowed = want.dtype == np.int64 and value.data_type is DataType.Signed32
    if want.dtype != value.data_type.dtype and not narrowed and (record.is_output or value.data_type.is_quantized):
        return f"the file has {value.data_type.name}, the source {want.dtype}"
    stated = pairing.graph.quantization(record.probe.key)
    if stated and value.quantization not in (None, UNSCALED, stated):
        record.fail(f"the file has {value.quantization}, the source {stated}")
    return ""


class Expected:
    """The source's tensors on one sample, laid out as the file holds them. It empties `source`, to save memory."""

    def __init__(self, pairing: Pairing, records: Sequence[Record], source: SourceTensors) -> None:
        deciders = [record.node for record in records if record.node and record.node.operator in RULES]
        self.decided = {key: source[key] for node in deciders for key in (*node.reads, *node.writes) if key in source}
        given = ((key, source[key]) for key in pairing.inputs.values())
        self.peaks = {key: Gap(array, array).peak for key, array in given if array.dtype.kind == "f"}
        self.wanted: dict[Value, dict[Record, Array]] = {}
        self.fed: dict[Value, Array] = {}
        last_use = {record.probe.key: record for record in records}
        for record in (record for record in records if record.probe.key in source):
            value, key = record.value, record.probe.key
            want = record.probe.part_of(source.pop(key) if last_use[key] is record else source[key])
            if problem := _mismatch(pairing, record, want):
                record.fail(problem)
                continue
            want = np.asarray(record.probe.view.apply(want), order="C").reshape(value.shape)
            self.wanted.setdefault(value, {})[record] = want
            if value.producer and value not in self.fed:
                with np.errstate(all="ignore"):
                    self.fed[value] = want.astype(value.data_type.dtype, copy=False)
        source.clear()


class _Open(NamedTuple):
    """A tensor outside its tolerance, for which ties or hidden rounding may yet account."""

    record: Record
    finding: Finding
    tolerance: Tolerance


class Comparison:
    """One run of the file: call `see` for its tensors, and then `finish`."""

    def __init__(
        self, pairing: Pairing, expected: Expected, regions: Mapping[Value, Region], standards: Standards, check: Check
    ) -> None:
        self._pairing, self._expected, self._regions = pairing, expected, regions
        self._standards, self._check = standards, check
        self._decisions: dict[Record, Array] = {}
        self._open: list[_Open] = []

    def tolerance(self, record: Record, dtype: np.dtype[np.generic]) -> Tolerance:
        tolerance = tolerance_for(dtype, self._regions[record.value], self._standards, self._check)
        if dtype.kind == "f" and self._standards.options.atol is None:
            return tolerance.after_cancelling(self._input_peak(record))
        return tolerance

    def passes(self, record: Record, want: Array, got: Array) -> bool:
        return not judge(want, got, self.tolerance(record, want.dtype), record.value.quantization).problem

    def _input_peak(self, record: Record) -> float:
        return max((self._expected.peaks.get(key, 0.0) for key in record.node.reads), default=0) if record.node else 0

    def see(self, value: Value, got: Array) -> None:
        for record, want in self._expected.wanted.get(value, {}).items():
            if self._check is not Check.END_TO_END:
                self._see_locally(record, want, got)
            elif record.is_output and self._regions[value].is_smooth:
                record.accumulated.add((gap := self._judged(record, want, got)), record.classes)
                record.plot(gap)
            else:
                record.accumulated.add(
                    (gap := Gap(*self._sides(record, got, want), value.quantization)), record.classes
                )
                record.plot(gap)

    @staticmethod
    def _sides(record: Record, *sides: Array) -> tuple[Array, Array]:
        if not record.is_output and any(side.dtype == np.float16 for side in sides[1:]):
            # Inside the network, Arm NN's largest Float16 does the work of an infinity.
            return sides[0].clip(-FLOAT16_MAX, FLOAT16_MAX), sides[1].clip(-FLOAT16_MAX, FLOAT16_MAX)
        return sides[0], sides[1]

    def _see_locally(self, record: Record, want: Array, got: Array) -> None:
        region, standards = self._regions[record.value], self._standards
        gap = self._judged(record, want, got)
        if want.dtype.kind == "f":
            self._expected.peaks[record.probe.key] = gap.peak
        record.seen = min(record.seen[0], gap.lowest), max(record.seen[1], gap.highest)
        if self._check is Check.WIDE:
            return
        record.local.add(gap, record.classes)
        # Infinities in their right places are a result inside the network, where masks are made of them.
        record.compared |= gap.count > 0 or (not record.is_output and gap.excused < want.size)
        if not record.tolerance:
            record.tolerance = str(tolerance_for(want.dtype, region, standards, self._check))
            if got.dtype == want.dtype and want.dtype in (np.int8, np.uint8) and not standards.is_stated(want.dtype):
                record.bias = explained_bias(record.value, region, accelerated=standards.accelerated)
        if record.bias:
            record.collect(gap)
        if region.unpaired:
            record.obstacle = (
                f"the quantised layers before it, from {region.unpaired.name!r} on, match no source tensor"
            )

    def _judged(self, record: Record, want: Array, got: Array) -> Gap:
        got, want = self._sides(record, got, want)
        tolerance = self.tolerance(record, want.dtype)
        finding = judge(want, got, tolerance, record.value.quantization, excuse_source_nan=not record.is_output)
        if record.probe.key in self._expected.decided and not (record.is_output and record.probe.fit):
            whole = self._expected.decided[record.probe.key]
            shape = record.probe.fit(whole).shape if record.probe.fit else whole.shape
            self._decisions[record] = record.probe.in_source_layout(got, shape)
        if finding.problem and not (self._check is Check.WIDE and self._is_out_of_range(record, finding.gap)):
            self._open.append(_Open(record, finding, tolerance))
        return finding.gap

    def _is_out_of_range(self, record: Record, gap: Gap) -> bool:
        """Whether the wide sample has left what the types were chosen for. A cast that overflows is undefined."""
        if gap.want.dtype.kind in "iu" and not self._pairing.graph.quantization(record.probe.key):
            return self._regions[record.value].jumps
        # In attention, say, float16 cannot hold the scores between two products finely enough.
        is_chained = self._regions[record.value].products > 1
        peak = max(Gap(gap.want, gap.want).peak, self._input_peak(record))  # also where the file has overflowed
        return self._standards.half and (is_chained or peak > _FLOAT16_WIDE_PEAK)

    def _fail(self, entry: _Open, problem: str) -> None:
        where = {Check.LOCAL: "", Check.WIDE: " on the wide sample", Check.END_TO_END: " end to end"}[self._check]
        entry.record.fail(problem or f"{entry.finding.problem}{where} (allowed: {entry.tolerance})")

    def _decision_problem(self, record: Record) -> str | None:
        """None if no rule applies."""
        node, decided, region = record.node, self._expected.decided, self._regions[record.value]
        if not (node and node.operator in RULES and all(key in decided for key in node.reads)):
            return None
        # Several values may hold one tensor. The later ones come from the source's own, and so show nothing.
        got = {each.probe.key: self._decisions[each] for each in reversed(self._decisions)}
        judged = [record.probe.key] if node.operator in selections.RULES else node.writes
        if record not in self._decisions or not all(key in got for key in judged):
            return None
        got[record.probe.key] = self._decisions[record]
        fed = {each.probe.key for value in self._expected.fed for each in self._expected.wanted[value]}
        # Unless the file has narrowed them, it decides on the very operands that the source does.
        exact = (fed if self._check is not Check.END_TO_END else set()) | set(self._pairing.inputs.values())
        tolerances = {
            key: Tolerance()
            if (key in exact or key not in self._pairing.makers) and not self._standards.half
            else tolerance_for(decided[key].dtype, region, self._standards, self._check)
            for key in node.reads
        }
        floats = tolerance_for(np.dtype(np.float32), region, self._standards, self._check)
        decision = Decision(self._pairing.graph, node, decided, got, tolerances, floats.atol + floats.rtol)
        problem = RULES[node.operator](decision)
        cause = problem and selections.exceeded_bound(decision, self._pairing.departures.record.max_candidates)
        # The bound is stated, and is not meant for inputs so far out.
        return "" if cause and self._check is Check.WIDE else problem + cause

    def finish(self, inputs: Tensors) -> None:
        hidden: list[tuple[_Open, str]] = []
        for entry in self._open:
            record, dtype = entry.record, entry.finding.gap.want.dtype
            if record.problem or (problem := self._decision_problem(record)) == "":
                continue
            region = self._regions[record.value]
            if self._standards.is_stated(dtype) or not region.hides_rounding(ends_rounded=is_stepped(dtype)):
                self._fail(entry, problem or "")
            elif self._check is Check.LOCAL and not region.unpaired:
                hidden.append((entry, problem or ""))
        if hidden:
            self._explain(hidden, inputs)
        self._open.clear()

    def _explain(self, hidden: list[tuple[_Open, str]], inputs: Tensors) -> None:
        regions = {entry.record.value: self._regions[entry.record.value] for entry, _ in hidden}
        spreads = measure_spreads(self._pairing, regions, inputs, self._expected.fed)
        for entry, problem in hidden:
            record, gap, spread = entry.record, entry.finding.gap, spreads[entry.record.value]
            if not spread.explains(gap, entry.tolerance):
                allowed = f"{entry.tolerance}, and what rounding inside explains, about {spread.largest:.3g}"
                self._fail(entry, problem or f"{entry.finding.problem} (allowed: {allowed})")
            elif (share := noise_share(gap)) > TELLING_NOISE:
                record.obstacle = record.obstacle or (
                    f"it is off by {min(share, 9.99):.0%} of its signal, which may be a fault, "
                    "or rounding that the source does out of sight"
                )
            elif "rounding" not in record.tolerance:
                record.tolerance += ", or the measured effect of rounding inside"
