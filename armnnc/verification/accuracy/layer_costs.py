"""Finds the layers whose rounding costs the outputs most."""

from collections.abc import Mapping, Sequence

import numpy as np

from armnnc.network import Binding, Network, Value
from armnnc.network.tensor import Array
from armnnc.progress import Progress
from armnnc.quantizer.placement import rearranges
from armnnc.quantizer.running import energy, error_energies, onward_efforts
from armnnc.verification.accuracy.results import CostlyLayer
from armnnc.verification.execution.unrounded import UnroundedEvaluator, as_real, as_stored
from armnnc.verification.judges.figures import decibels
from armnnc.verification.pairing.pairs import Pairing

_LISTED, _LEAST_SHARE = 10, 0.005
_FEWEST_MEASURED, _MOST_SAMPLES = 4, 16
# What float32 does by itself, as a share of a tensor's energy.
_FLOAT_NOISE = 1e-11
# In the units of `onward_efforts`, for one sample: about a second.
_EFFORT = 1_000_000_000


def _only_copies(value: Value) -> bool:
    return value.producer is not None and rearranges(value.producer)


class LayerCosts:
    """Each layer's own error is followed, alone, through an unrounded run of the file to the `targets`."""

    def __init__(self, pairing: Pairing, targets: Sequence[Value]) -> None:
        network = Network()
        network.inputs, network.layers = pairing.network.inputs, pairing.layers
        network.outputs = [Binding("", position, value) for position, value in enumerate(targets)]
        network.layers = network.live_layers()
        self._pairing, self._evaluator, self._onwards = pairing, UnroundedEvaluator(network), onward_efforts(network)
        self._measured: list[Value] = []
        self._skips_some = False
        self._noise: dict[Value, Array] = {}
        self._signal = np.zeros(len(targets))
        self._samples = 0

    @property
    def wants_more(self) -> bool:
        """Whether there is time for another sample."""
        whole = max(self._onwards.values(), default=0)
        effort = 2 * whole + sum(self._effort(value) for value in self._measured)
        return self._samples < min(max(2 * _EFFORT // max(effort, 1), 1), _MOST_SAMPLES)

    def _effort(self, value: Value) -> int:
        return self._onwards[value.producer] if value.producer else 0

    def _own_errors(self, inputs: Mapping[Value, Array], source: Mapping[Value, Array]) -> dict[Value, Array]:
        errors: dict[Value, Array] = {}

        def observe(value: Value, array: Array) -> Array:
            is_copy = _only_copies(value)
            if array.dtype.kind == "f" and not (is_copy and all(each in source for each in value.operands[:1])):
                array = array if is_copy else as_real(value, as_stored(value, array))
                if value in source and value.producer:
                    with np.errstate(invalid="ignore"):
                        errors[value] = np.nan_to_num(array - source[value], posinf=0, neginf=0)
            return source.get(value, array)

        self._evaluator.outputs_from({value: observe(value, array) for value, array in inputs.items()}, observe)
        return errors

    def _choose(self, errors: Mapping[Value, Array], source: Mapping[Value, Array]) -> None:
        """As many as the time allows, and those first whose own tensors suffer most."""
        shares = {value: energy(error) / (energy(source[value]) or 1) for value, error in errors.items()}
        suspects = sorted((each for each in shares if shares[each] > _FLOAT_NOISE), key=lambda each: -shares[each])
        affordable = np.searchsorted(np.cumsum([self._effort(value) for value in suspects]), _EFFORT)
        self._measured = suspects[: max(_FEWEST_MEASURED, int(affordable))]
        self._skips_some = len(self._measured) < len(suspects)

    def add(self, inputs: Mapping[Value, Array], source: Mapping[Value, Array], progress: Progress) -> None:
        """Both in real numbers. `source` has the source's tensor for each paired value."""
        errors, tensors = self._own_errors(inputs, source), dict(inputs)
        outputs = self._evaluator.outputs_from(inputs, tensors.setdefault)
        if not self._samples:
            self._choose(errors, source)
        self._signal += [energy(array) for array in outputs]
        self._samples += 1
        for done, value in enumerate(self._measured, 1):
            # The unrounded run clips already, so the error is taken away, and not added again.
            changed = self._evaluator.outputs_if({value: tensors[value] - errors[value]}, tensors)
            self._noise[value] = self._noise.get(value, 0) + error_energies(changed, outputs)
            progress("measuring layers", done, len(self._measured))

    def costliest(self, output_snrs: Sequence[float | None]) -> list[CostlyLayer]:
        """The outputs' own ratios stand for the whole noise, if there was no time to follow every layer."""
        noise: dict[str, float] = {}
        for value, energies in self._noise.items():
            key = self._pairing.pairs[value][0].key
            noise[key] = noise.get(key, 0) + float(np.mean(energies / np.where(self._signal, self._signal, np.inf)))
        total, found = sum(noise.values()), []
        if self._skips_some:
            total = max(total, float(np.mean([0 if snr is None else 10 ** (-snr / 10) for snr in output_snrs])))
        for key in sorted(noise, key=noise.__getitem__, reverse=True)[:_LISTED]:
            if (snr := decibels(1, noise[key])) is not None and noise[key] >= _LEAST_SHARE * total:
                node = self._pairing.makers.get(key)
                found.append(CostlyLayer(key, node.location if node else key, snr, noise[key] / total))
        return found
