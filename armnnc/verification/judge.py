"""Compares the tensors of a file with the source's, sample by sample, and keeps the results."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from armnnc.network import DataType, Network, Value
from armnnc.network.tensor import UNSCALED, Array
from armnnc.parsers.source import Node, Precision
from armnnc.reference.numbers import FLOAT16_MAX
from armnnc.verification.decisions import ARG_OPERATORS, DETECTION, only_near_ties, same_detections
from armnnc.verification.figures import Gap, Tally
from armnnc.verification.options import VerifyOptions
from armnnc.verification.pairing import Pairing, Probe, Region
from armnnc.verification.results import TensorResult
from armnnc.verification.tolerance import Tolerance, tolerance_for

_PLOTTED = 200
# After these, the least rounding error can grow to any size, so the end-to-end error proves nothing.
_JUMPS = ("ArgMinMax", "Floor", "Comparison", "Quantize", "DetectionPostProcess")


@dataclass
class _Record:
    value: Value
    probe: Probe
    local: Tally = field(default_factory=Tally)
    accumulated: Tally = field(default_factory=Tally)
    tolerance: Tolerance | None = None
    problem: str = ""
    points: list[list[float]] = field(default_factory=list)


def _classes(value: Value) -> int:
    is_scores = value.data_type.is_float or value.quantization not in (None, UNSCALED)
    rows = [size for size in value.shape[1:] if size != 1] if value.rank > 1 else value.shape
    return rows[0] if is_scores and len(rows) == 1 and rows[0] > 1 else 0


class Judge:
    """`source` holds the current sample's tensors."""

    def __init__(self, pairing: Pairing, network: Network, options: VerifyOptions) -> None:
        self._pairing, self._options = pairing, options
        self.source: Mapping[str, Array] = {}
        order = dict.fromkeys([*(value for layer in network.layers for value in layer.outputs), *pairing.probes])
        self._records = {
            value: [_Record(value, probe) for probe in pairing.probes[value]]
            for value in order
            if value in pairing.probes
        }
        self._half = any(value.data_type is DataType.Float16 for value in order)
        self._after_jump: set[Value] = set()
        for layer in network.layers:
            truncates = (
                layer.kind == "Cast" and layer.inputs[0].data_type.is_float and not layer.output.data_type.is_float
            )
            if layer.kind in _JUMPS or truncates or not self._after_jump.isdisjoint(layer.inputs):
                self._after_jump.update(layer.outputs)
        self._whole = pairing.regions(set())
        self._local: dict[str, Region] | None = None
        self._detections: dict[str, Array] = {}

    def local(self, value: Value, got: Array) -> Array:
        """Judges a tensor, and gives the source's own in its place."""
        if self._local is None:
            probed = {probe.key for probes in self._pairing.probes.values() for probe in probes}
            self._local = self._pairing.regions(probed & self.source.keys())
        replacement = None
        for record in self._records.get(value, ()):
            if (want := self._wanted(record)) is not None:
                gap = self._gap(record, got, want)
                record.local.add(gap, _classes(value) if record.probe.output is not None else 0)
                self._judge(record, gap, got, want, self._local, whole=False)
                replacement = want if replacement is None else replacement
        with np.errstate(all="ignore"):
            return got if replacement is None else replacement.astype(got.dtype, copy=False)

    def accumulated(self, value: Value, got: Array, *, alone: bool = False) -> Array:
        """Records the end-to-end error. An output is judged by it where that is meaningful, or `alone` possible."""
        for record in self._records.get(value, ()):
            is_output = record.probe.output is not None
            if (is_output or not alone) and (want := self._wanted(record)) is not None:
                gap = self._gap(record, got, want)
                record.accumulated.add(gap, _classes(value) if is_output else 0)
                region = self._whole.get(record.probe.key)
                smooth = value not in self._after_jump and not (
                    region and (region.roundings or region.precision > Precision.Tabulated)
                )
                if is_output and (alone or smooth):
                    self._judge(record, gap, got, want, self._whole, whole=True)
                if is_output and not record.points:
                    stride = max(1, gap.want.size // _PLOTTED)
                    record.points = np.column_stack([gap.want, gap.got])[::stride][:_PLOTTED].tolist()
        return got

    def _wanted(self, record: _Record) -> Array | None:
        value, probe = record.value, record.probe
        if (want := self.source.get(probe.key)) is None:
            return None
        stated = self._pairing.graph.quantization(probe.key)
        if want.size != value.size or (probe.output is not None and (want.shape or (1,)) != (value.shape or (1,))):
            record.problem = f"the file has shape {list(value.shape)}, the source {list(want.shape)}"
            return None
        narrowed = want.dtype == np.int64 and value.data_type is DataType.Signed32
        if (
            want.dtype != value.data_type.dtype
            and not narrowed
            and (probe.output is not None or value.data_type.is_quantized)
        ):
            record.problem = f"the file has {value.data_type.name}, the source {want.dtype}"
            return None
        if stated and value.quantization not in (None, UNSCALED, stated):
            record.problem = f"the file has {value.quantization}, the source {stated}"
        return probe.view.apply(want).reshape(value.shape)

    @staticmethod
    def _gap(record: _Record, got: Array, want: Array) -> Gap:
        if want.dtype == np.float16 and record.probe.output is None:
            # Inside the network, Arm NN's largest Float16 does the work of an infinity.
            got, want = (side.clip(-FLOAT16_MAX, FLOAT16_MAX) for side in (got, want))
        return Gap(got, want, record.value.quantization, excuse_source_nan=record.probe.output is None)

    def _judge(
        self, record: _Record, gap: Gap, got: Array, want: Array, regions: Mapping[str, Region], *, whole: bool
    ) -> None:
        key = record.probe.key
        region, node = regions.get(key, Region(Precision.Plain, 0)), self._pairing.makers.get(key)
        tolerance = tolerance_for(want.dtype, region, self._options, half=self._half, whole=whole)
        record.tolerance = record.tolerance or tolerance
        if node and node.operator == DETECTION:
            passed = self._detections_agree(node.writes, node.reads[1], key, got, tolerance)
        else:
            passed = tolerance.allows(gap)
            if not passed and node and want.dtype.kind == "f" and self._options.atol is None:
                passed = tolerance.after_cancelling(self._input_peak(node)).allows(gap)
            if (
                not passed
                and node
                and node.operator in ARG_OPERATORS
                and (scores := self.source.get(node.reads[0])) is not None
            ):
                margin = self._tie_margin(scores, regions.get(node.reads[0]) if whole else None, whole)
                passed = only_near_ties(got, want, scores, ARG_OPERATORS[node.operator], margin)
        if not passed and not record.problem:
            amount = (
                f"{gap.largest / gap.step:.0f} steps"
                if gap.step
                else f"{gap.largest:.3g} where the source peaks at {gap.peak:.3g}"
            )
            wrong = f"{gap.mismatches} NaN or infinite values differ" if gap.mismatches else f"off by {amount}"
            record.problem = f"{wrong}{' end to end' * whole} (allowed: {tolerance})"
            if node and node.operator == DETECTION:
                record.problem = "the sets of detections differ"

    def _input_peak(self, node: Node) -> float:
        inputs = (self.source[key] for key in node.reads if key in self.source)
        return max((Gap(array, array, None).peak for array in inputs if array.dtype.kind == "f"), default=0.0)

    def _tie_margin(self, scores: Array, region: Region | None, whole: bool) -> float:
        tolerance = tolerance_for(
            scores.dtype, region or Region(Precision.Plain, 0), self._options, half=self._half, whole=whole
        )
        peak, spread = float(np.abs(scores, dtype=np.float64).max()), float(scores.std())
        return 2 * (tolerance.atol + tolerance.rtol * peak + (tolerance.steps or 0) + tolerance.noise * spread)

    def _detections_agree(self, keys: list[str], scores_key: str, key: str, got: Array, tolerance: Tolerance) -> bool:
        """The verdict falls on the last of the four outputs to arrive."""
        self._detections[key] = got
        if not all(each in self._detections and each in self.source for each in keys):
            return True
        ours = [self._detections.pop(each) for each in keys]
        candidates, steps = self.source.get(scores_key, np.empty(0)), self._pairing.graph.quantization(scores_key)
        real = (candidates.astype(np.float32) - steps.offset) * np.float32(steps.scale) if steps else candidates
        margin = max(tolerance.rtol + tolerance.atol, tolerance.noise / 3)
        return same_detections(ours, [self.source[each] for each in keys], real, margin, tolerance.noise)

    def results(self) -> list[TensorResult]:
        """In the order in which the file computes them."""
        results = []
        for record in (record for records in self._records.values() for record in records):
            value, (key, _, output) = record.value, record.probe
            local, accumulated, node = (
                record.local.figures(),
                record.accumulated.figures(),
                self._pairing.makers.get(key),
            )
            if local or accumulated or record.problem:
                result = TensorResult(
                    name=key,
                    node=node.location if node else "",
                    layer=value.producer.kind if value.producer else "",
                    shape=list(value.shape),
                    data_type=value.data_type.name,
                    output=output,
                    passed=not record.problem,
                    problem=record.problem,
                    tolerance=str(record.tolerance or ""),
                    local=local,
                    accumulated=accumulated,
                    points=record.points,
                )
                results.append(result)
        return results
