"""Judges each layer of an int8 file on the float source's own tensors, against the error that its scales allow."""

from collections.abc import Mapping, Sequence

import numpy as np

from armnnc import network as nn
from armnnc.network import Value
from armnnc.network.conversion import Int8Record
from armnnc.network.tensor import Array
from armnnc.options.verification import VerifyOptions
from armnnc.quantizer.running import energy
from armnnc.verification.accuracy.unrounded import Allowances, UnroundedRunner, saturated
from armnnc.verification.checks.layers import Comparison, Expected
from armnnc.verification.checks.spread import TELLING_NOISE, measure_spreads, noise_share
from armnnc.verification.execution.executors import Tensors
from armnnc.verification.judges.closeness import Tolerance
from armnnc.verification.judges.figures import Gap
from armnnc.verification.judges.tolerance import Check, Standards
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.pairing.regions import regions_of
from armnnc.verification.records import Record
from armnnc.verification.source.runner import SourceTensors

_STEPS = 0.5
# After more products with no paired tensor between, the allowance is no test any more, and this share of noise is.
_MOST_PRODUCTS, _NOISE = 2, 0.3
# How far a real back end may be from the reference pass: in steps, or as a multiple of that pass's own noise.
_DEVICE_STEPS, _DEVICE_NOISE = 3, 9


class LayerJudge:
    """Tensors that no rounded constant reaches are judged as in a float file, with its rules for ties."""

    def __init__(
        self,
        pairing: Pairing,
        records: Sequence[Record],
        runner: UnroundedRunner,
        quantized: Int8Record,
        options: VerifyOptions,
    ) -> None:
        self._pairing, self._runner, self._quantized, self._options = pairing, runner, quantized, options
        self._allowances, self._is_ours = Allowances(quantized.corrections), bool(quantized.data)
        self._records: dict[Value, list[Record]] = {}
        for record in records:
            self._records.setdefault(record.value, []).append(record)

    def judge(self, inputs: Mapping[Value, Array], wanted: Mapping[Record, Array], source: SourceTensors) -> None:
        """`inputs` and `wanted` are in real numbers, and `source` is as its runtime gave it."""
        self._check_forms(wanted, source)
        self._regions = regions_of(self._pairing, {record.value for record in wanted})
        half = any(array.dtype == np.float16 for array in source.values())
        self._standards = Standards(self._options, half)
        plain = [record for record in wanted if self._is_plain(record)]
        expected = Expected(self._pairing, plain, dict(source))
        self._comparison = Comparison(self._pairing, expected, self._regions, self._standards, Check.LOCAL)
        held, allowances = dict(inputs), dict[Value, Array]()
        for layer in self._pairing.layers:
            operands = self._runner.operands(layer, held)
            results = self._runner.unsaturated(layer, operands)
            with np.errstate(all="ignore"):
                limits = self._allowances.of(layer, operands, results, allowances)
            for value, result, allowance in zip(layer.outputs, results, limits):
                held[value] = got = saturated(value, result)
                if compared := [record for record in self._records.get(value, ()) if record in wanted]:
                    self._compare(compared, got, wanted, allowance)
                    held[value] = wanted[compared[0]].astype(got.dtype, copy=False)
                elif got is not result:
                    # The range may stand for a clamp of the source's, or it may have clipped.
                    allowances[value] = np.abs(result - got) + (0 if allowance is None else allowance)
                elif allowance is not None:
                    allowances[value] = allowance
            self._runner.release(layer, held)
            self._runner.release(layer, allowances)
        for value in (value for value in self._records if value.producer is None):
            compared = [record for record in self._records[value] if record in wanted]
            self._compare(compared, value.data if value.is_constant else inputs[value], wanted, None)
        self._comparison.finish(inputs)

    def _check_forms(self, wanted: Mapping[Record, Array], source: SourceTensors) -> None:
        """Another quantiser may have given a name to another tensor, so there only the outputs must fit."""
        for value, records in self._records.items():
            for record in (record for record in records if record.probe.key in source):
                shape = record.probe.part_of(source[record.probe.key]).shape
                if (record.is_output and (shape or (1,)) != (value.shape or (1,))) or (
                    self._is_ours and record not in wanted
                ):
                    record.fail(f"the file has shape {list(value.shape)}, the source {list(shape)}")

    def _is_plain(self, record: Record) -> bool:
        return not (record.value.info.is_scaled or record.probe.key in self._quantized.equalized)

    def _compare(
        self, records: list[Record], got: Array, wanted: Mapping[Record, Array], allowance: Array | None
    ) -> None:
        is_exact = allowance is None or not allowance.any()
        if is_exact and any(map(self._is_plain, records)):
            self._comparison.see(records[0].value, got.astype(records[0].value.data_type.dtype, copy=False))
        for record in records:
            if not (is_exact and self._is_plain(record)):
                self._compare_within(record, got, wanted[record], allowance)

    def _compare_within(self, record: Record, got: Array, want: Array, allowance: Array | None) -> None:
        value, maker = record.value, record.value.made_by
        step = value.quantization.scale if value.quantization and value.info.is_scaled else 0
        floats = self._comparison.tolerance(record, np.dtype(np.float32))
        steps = _STEPS if self._options.steps is None else self._options.steps
        margin = floats.atol + floats.rtol * Gap(want, want).peak + steps * step
        want = saturated(value, want.astype(np.float32, copy=False))
        if record.probe.key in self._quantized.equalized and isinstance(maker, nn.ActivationDescriptor):
            want = want.clip(max=maker.a) if maker.function is nn.ActivationFunction.BoundedReLu else want
        limits = np.broadcast_to(margin + (0 if allowance is None else allowance), want.shape)
        gap = Gap(got.astype(np.float32, copy=False), want, excuse_source_nan=True)
        with np.errstate(invalid="ignore"):
            excess = np.nan_to_num(np.abs(got - want) - limits, nan=0, posinf=0)
        record.compared, record.tolerance = (
            True,
            f"the rounding of its constants{f' + {steps:g} steps' if step else ''}",
        )
        if gap.mismatches:
            record.fail(f"{gap.mismatches} NaN or infinite values differ")
        elif excess.max() > 0:
            worst = np.unravel_index(excess.argmax(), excess.shape)
            off = excess[worst] + limits[worst]
            record.fail(f"off by {off:.3g} at {[*map(int, worst)]}, where its scales allow {limits[worst]:.3g}")
        elif self._regions[value].products > _MOST_PRODUCTS and energy(limits) > _NOISE**2 * gap.signal_energy:
            record.tolerance = f"{_NOISE:.0%} noise"
            if gap.error_energy > _NOISE**2 * gap.signal_energy:
                record.obstacle = "too many layers before it match no source tensor to tell a fault from rounding"

    def judge_rounding(
        self, record: Record, got: Array, reference: Array, want: Array, inputs: Tensors, fed: Tensors
    ) -> None:
        """A real Arm NN's result against the reference pass's, on the same stored `inputs` and `fed` tensors."""
        value, gap = record.value, Gap(got, reference, excuse_source_nan=True)
        step = value.quantization.scale if value.quantization and value.info.is_scaled else 0
        is_close = gap.largest <= (_DEVICE_STEPS + 0.5) * step + 1e-3 * gap.peak + 1e-6
        own_noise = Gap(reference, saturated(value, want)).error_energy
        if not gap.mismatches and (is_close or gap.error_energy <= _DEVICE_NOISE * own_noise):
            return
        amount = f"{gap.largest / step:.0f} steps" if step else f"{gap.largest:.3g}"
        problem = f"Arm NN is off by {amount} from the reference pass on the same inputs"
        # At the end of an unrolled loop, a few elements may by chance show little of the pass's own noise.
        region = self._regions[value]
        is_chained = region.products > _MOST_PRODUCTS
        if not (
            is_chained
            and measure_spreads(self._pairing, {value: region}, inputs, fed)[value].explains(gap, Tolerance())
        ):
            record.fail(problem)
        elif noise_share(gap) > TELLING_NOISE:
            record.obstacle = f"{problem}, which may be a fault, or rounding in the many layers before it"
