"""The account of what int8 or float16 has cost: each output against the float source, and the layers most to blame."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from armnnc.builder.draft import Note
from armnnc.network import Binding, Value
from armnnc.network.conversion import Int8Record
from armnnc.network.tensor import Array
from armnnc.progress import Progress
from armnnc.quantizer.placement import rearranges
from armnnc.quantizer.record import as_equalized
from armnnc.quantizer.running import energy, error_energies, onward_efforts
from armnnc.samples.arrays import Sample
from armnnc.target.swallowing import rounding_behind, swallowing_warning
from armnnc.verification.accuracy.results import CostlyLayer, OutputAccuracy
from armnnc.verification.accuracy.unrounded import UnroundedRunner, as_real, as_stored, real_info
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.records import Record
from armnnc.verification.source.runner import SourceTensors

_LISTED, _LEAST_SHARE = 10, 0.005
_FEWEST_MEASURED, _MOST_SAMPLES = 4, 16
# What float32 does by itself, as a share of a tensor's energy.
_FLOAT_NOISE = 1e-11
# In the units of `onward_efforts`, for one sample: about a second.
_EFFORT = 1_000_000_000
_FEWEST_SIGHTINGS = 16
# A scale this fine spans no more than probabilities do, where a class that never occurs is rightly 0.
_PROBABILITY_STEP = 1 / 128
_NO_SIGNAL_DB = -99.0


def _decibels(signal: float, noise: float) -> float | None:
    if not noise:
        return None
    return max(10 * math.log10(signal / noise), _NO_SIGNAL_DB) if signal else _NO_SIGNAL_DB


def source_values(records: Sequence[Record], tensors: SourceTensors, quantized: Int8Record) -> dict[Record, Array]:
    """The source's tensors as the file holds them, in real numbers. Those of another size are left out."""
    found = {}
    for record in records:
        (key, view, *_), value = record.probe, record.value
        if key in tensors and (held := record.probe.part_of(tensors[key])).size == value.size:
            want = view.apply(as_equalized(quantized, key, held)).reshape(value.shape)
            want = as_real(value, want) if want.dtype == value.data_type.dtype else want
            found[record] = want.astype(real_info(value).data_type.dtype, copy=False)
    return found


class OutputTally:
    """One output over the samples. `classes` is the length of a row, if it holds a classifier's scores."""

    def __init__(self, binding: Binding, classes: int) -> None:
        self._binding, self._classes = binding, classes
        self.signal = self.noise = 0.0
        self._rows = self._agreeing = self._samples = 0
        self._extremes: tuple[Array, Array] | None = None

    def add(self, got: Array, want: Array) -> None:
        """Both in real numbers. Ties count as an application would count them: the first wins."""
        self.signal += energy(want)
        self.noise += float(error_energies([got], [want])[0])
        low, high = self._extremes or (want, want)
        self._extremes, self._samples = (np.minimum(low, want), np.maximum(high, want)), self._samples + 1
        if self._classes:
            ours, theirs = (side.reshape(-1, self._classes).argmax(1) for side in (got, want))
            self._rows, self._agreeing = self._rows + len(ours), self._agreeing + int((ours == theirs).sum())

    def result(self) -> OutputAccuracy:
        agreement = self._agreeing / self._rows if self._rows else None
        return OutputAccuracy.of(self._binding.name, _decibels(self.signal, self.noise), agreement, self._samples)

    def swallowed(self) -> list[Note]:
        """Warns if, along some axis, the source's values vary by less than the step that the output is rounded to."""
        rounded = rounding_behind(self._binding.value)
        if not (rounded and rounded.quantization and self._extremes) or rounded.quantization.scale <= _PROBABILITY_STEP:
            return []
        (low, high), step = self._extremes, rounded.quantization.scale
        for axis in sorted(range(low.ndim), key=low.shape.__getitem__):
            others = tuple(other for other in range(low.ndim) if other != axis)
            spans = high.max(others) - low.min(others)
            lost = int(((spans > 0) & (spans < step)).sum())
            if 0 < lost < len(spans) and self._samples * low.size >= _FEWEST_SIGHTINGS * len(spans):
                which = f"{lost} of the {len(spans)} channels on axis {axis}, which vary by less"
                return [Note("warning", swallowing_warning(self._binding.name, step, which))]
        return []


def _only_copies(value: Value) -> bool:
    return value.producer is not None and rearranges(value.producer)


class LayerCosts:
    """Each layer's own error is added, alone, to an unrounded run of the file, and followed to the outputs."""

    def __init__(self, pairing: Pairing, runner: UnroundedRunner) -> None:
        self._pairing, self._runner, self._onwards = pairing, runner, onward_efforts(runner.network)
        self._measured: list[Value] = []
        self._noise: dict[Value, Array] = {}
        self._signal = np.zeros(len(pairing.network.outputs))
        self._samples = 0

    @property
    def wants_more(self) -> bool:
        """Whether there is time for another sample."""
        whole = max(self._onwards.values(), default=0)
        effort = 2 * whole + sum(self._effort(value) for value in self._measured)
        return self._samples < min(max(2 * _EFFORT // max(effort, 1), 1), _MOST_SAMPLES)

    def _effort(self, value: Value) -> int:
        return self._onwards[value.producer] if value.producer else 0

    def _own_errors(self, sample: Sample, source: Mapping[Value, Array]) -> dict[Value, Array]:
        errors: dict[Value, Array] = {}

        def observe(value: Value, array: Array) -> Array:
            is_copy = _only_copies(value)
            if array.dtype.kind == "f" and not (is_copy and all(each in source for each in value.operands[:1])):
                array = array if is_copy else as_real(value, as_stored(value, array))
                if value in source and value.producer:
                    with np.errstate(invalid="ignore"):
                        errors[value] = np.nan_to_num(array - source[value], posinf=0, neginf=0)
            return source.get(value, array)

        self._runner.run(sample, observe)
        return errors

    def _affordable(self, errors: Mapping[Value, Array], source: Mapping[Value, Array]) -> list[Value]:
        """As many as the time allows, and those first whose own tensors suffer most."""
        shares = {value: energy(error) / (energy(source[value]) or 1) for value, error in errors.items()}
        suspects = sorted((each for each in shares if shares[each] > _FLOAT_NOISE), key=lambda each: -shares[each])
        affordable = np.searchsorted(np.cumsum([self._effort(value) for value in suspects]), _EFFORT)
        return suspects[: max(_FEWEST_MEASURED, int(affordable))]

    def add(self, inputs: Mapping[Value, Array], source: Mapping[Value, Array], progress: Progress) -> None:
        """Both in real numbers. `source` has the source's tensor for each paired value."""
        sample = {name: inputs[value] for name, _, value in self._pairing.network.inputs}
        errors, tensors = self._own_errors(sample, source), self._runner.all_tensors(sample)
        outputs = self._runner.outputs(tensors)
        self._measured = self._measured if self._samples else self._affordable(errors, source)
        self._signal += [energy(array) for array in outputs]
        self._samples += 1
        for done, value in enumerate(self._measured, 1):
            changed = self._runner.outputs_if({value: tensors[value] + errors[value]}, tensors)
            self._noise[value] = self._noise.get(value, 0) + error_energies(changed, outputs)
            progress("measuring layers", done, len(self._measured))

    def costliest(self) -> list[CostlyLayer]:
        noise: dict[str, float] = {}
        for value, energies in self._noise.items():
            key = self._pairing.probes[value][0].key
            noise[key] = noise.get(key, 0) + float(np.mean(energies / np.where(self._signal, self._signal, np.inf)))
        total, found = sum(noise.values()), []
        for key in sorted(noise, key=noise.__getitem__, reverse=True)[:_LISTED]:
            if (snr := _decibels(1, noise[key])) is not None and noise[key] >= _LEAST_SHARE * total:
                node = self._pairing.makers.get(key)
                found.append(CostlyLayer(key, node.location if node else key, snr, noise[key] / total))
        return found
