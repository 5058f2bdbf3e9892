"""Measures what each rounding costs at the outputs, and picks the layers to return to float."""

from collections.abc import Callable, Iterator

import numpy as np

from armnnc.network import Layer, Value
from armnnc.network.tensor import Array
from armnnc.network.work import multiply_accumulates
from armnnc.quantizer.floor import LEAST_GAIN_KEPT
from armnnc.quantizer.placement import Placement, data_inputs, gains, is_clamp
from armnnc.quantizer.running import DraftRunner, Tensors, energy, error_energies, onward_efforts
from armnnc.quantizer.scheme import Plan
from armnnc.samples.arrays import Samples

# A tensor that is rounded, or a layer whose constants are.
Rounding = Value | Layer

# In the units of `onward_efforts`: some seconds in all.
_EFFORT = 3_000_000_000
_SAMPLES = (3, 8)
# What layers in float may add unasked, as shares of the time, of the weights' size, and of all products.
_ALLOWANCES = np.array([0.04, 0.10, 0.08])
# A great gain, in decibels, earns several times that; but nine tenths of the products stay in 8 bits.
_GAIN_PER_ALLOWANCE, _MOST_ALLOWANCES, _MOST_FLOAT_PRODUCTS = 3, 5, 0.095
# Less is not worth a layer's return to float.
_LEAST_GAIN, _LEAST_GAIN_PER_ALLOWANCE = 0.15, 0.6
_TINY = 1e-12


def _costs(placement: Placement) -> Array:
    """Rough instructions on CpuAcc, bytes of constants, and multiply-accumulates in float."""
    time = size = products = 0.0
    for layer in placement.network.layers:
        is_small, count = layer in placement.layers, multiply_accumulates(layer)
        if not (is_clamp(layer) and gains(layer.inputs[0].producer or layer)):
            time += count * (0.1 if is_small else 0.3) + layer.outputs[0].size * 1.5
        size += sum(value.size for value in layer.inputs if value.is_constant) * (1 if is_small else 4)
        products += 0 if is_small else count
    for value in placement.tensors():
        time += 1.5 * value.size * (not placement.layers.issuperset([value.producer, *placement.readers[value]]))
    return np.array([time, size, products])


class Sensitivity:
    """`noise` has, for each rounding, its error energy in each output as a share of that output's energy."""

    def __init__(self, plan: Plan, samples: Samples, step: Callable[[int, int], None]) -> None:
        self._plan, self._placement = plan, plan.placement
        self._runner, layers = DraftRunner(plan.placement.network), plan.placement.network.layers
        self._onwards = onward_efforts(plan.placement.network)
        self._whole = self._onwards[layers[0]]
        self._floats = {rounding: self._layers_behind(rounding) for rounding in self._roundings()}
        self._measure(samples, step)

    def _roundings(self) -> Iterator[Rounding]:
        placement = self._placement
        yield from (value for value in placement.tensors() if not placement.copies(value.producer))
        for layer in placement.network.layers:
            if layer in placement.layers and len(data_inputs(layer)) < len(layer.inputs):
                yield layer

    def _layers_behind(self, rounding: Rounding) -> frozenset[Layer]:
        """Those that must be in float for the rounding to go."""
        if isinstance(rounding, Layer):
            return frozenset([rounding])
        placement, values = self._placement, [rounding]
        fused = [value.producer for value in rounding.operands if placement.is_fused(value)]
        found = {rounding.producer, *fused}
        for value in values:
            found.update(readers := placement.readers[value])
            # Beyond a Concat the tensor is only a part, and not worth following.
            values += [each.output for each in readers if each and placement.copies(each) and len(each.inputs) == 1]
        return frozenset(layer for layer in found if layer and layer in placement.layers)

    def _changed(self, rounding: Rounding, tensors: Tensors) -> Tensors:
        if isinstance(rounding, Value):
            return {rounding: self._plan.rounded_tensor(rounding, tensors[rounding])}
        return {rounding.output: self._runner.compute(rounding, self._plan.rounded_constants(rounding), tensors)[0]}

    def _effort(self, rounding: Rounding) -> int:
        layer = rounding if isinstance(rounding, Layer) else rounding.producer
        return self._onwards[layer] if layer else self._whole

    def _by_own_noise(self, tensors: Tensors) -> list[Rounding]:
        def share(rounding: Rounding) -> float:
            ((value, array),) = self._changed(rounding, tensors).items()
            return energy(array - tensors[value]) / (energy(tensors[value] - tensors[value].mean()) + _TINY)

        # An error in a small tensor has less chance to average out.
        return sorted(self._floats, key=lambda each: -share(each) / self._effort(each))

    def _measure(self, samples: Samples, step: Callable[[int, int], None]) -> None:
        """Running the rest of the network for every rounding may take too long; then the noisiest go first."""
        self._suspects = self._by_own_noise(self._runner.all_tensors(samples[0]))
        efforts = np.cumsum([self._effort(each) for each in self._suspects])
        count = min(len(samples), int(np.clip(_EFFORT // efforts[-1], *_SAMPLES)))
        measured = self._suspects[: max(8, int(np.searchsorted(efforts, _EFFORT / count)))]
        outputs = len(self._placement.network.outputs)
        errors, total, signal = np.zeros((len(measured), outputs)), np.zeros(outputs), np.full(outputs, _TINY)
        for done, index in enumerate(np.linspace(0, len(samples) - 1, count).astype(int)):
            tensors = self._runner.all_tensors(sample := samples[index])
            wanted = self._runner.outputs(tensors)
            signal += [energy(array) for array in wanted]
            total += error_energies(
                self._runner.run(sample, self._plan.rounded_tensor, self._plan.rounded_constants), wanted
            )
            for row, rounding in enumerate(measured):
                errors[row] += error_energies(
                    self._runner.outputs_if(self._changed(rounding, tensors), tensors), wanted
                )
                step(done * len(measured) + row + 1, count * len(measured))
        self.noise: dict[Rounding, Array] = dict(zip(measured, errors / signal))
        self._total = np.maximum(total, errors.sum(0)) / signal + _TINY

    def _noise_left(self, floats: frozenset[Layer]) -> Array:
        gone = [noise for rounding, noise in self.noise.items() if self._floats[rounding] <= floats]
        return np.asarray(np.maximum(self._total - sum(gone), self._total / 1000))

    def worth_floating(self) -> frozenset[Layer]:
        """The few layers whose return to float buys much accuracy for little time and size."""
        floats, before = frozenset[Layer](), _costs(self._placement)
        products = sum(map(multiply_accumulates, self._placement.network.layers))
        allowances = _ALLOWANCES * (np.array([before[0], before[1], products]) + 1)
        spent, gained, kept = np.zeros(3), 0.0, self._placement.from_byte_inputs()
        while True:
            offers = []
            for layers in dict.fromkeys(floats | self._floats[rounding] for rounding in self.noise):
                gain = float(np.mean(10 * np.log10(self._total / self._noise_left(layers))))
                if gain - gained < _LEAST_GAIN or layers & kept:
                    continue
                costs = _costs(self._placement.without(layers))
                shares = (costs - before) / allowances
                price = max(float((shares - spent).max()), 0.01)
                is_affordable = shares.max() <= np.clip(gain / _GAIN_PER_ALLOWANCE, 1, _MOST_ALLOWANCES)
                is_affordable &= costs[2] <= max(_MOST_FLOAT_PRODUCTS * products, before[2])
                if is_affordable and gain - gained >= _LEAST_GAIN_PER_ALLOWANCE * price:
                    offers.append(((gain - gained) / price, layers, shares, gain))
            if not offers:
                return floats
            _, floats, spent, gained = max(offers, key=lambda offer: offer[0])

    def keeps_a_gain(self, floats: frozenset[Layer]) -> bool:
        """In time or in size."""
        in_float = _costs(Placement(self._placement.draft, ()))[:2]
        gain, left = (in_float - _costs(each)[:2] for each in (self._placement, self._placement.without(floats)))
        return bool(((left >= LEAST_GAIN_KEPT * gain) & (gain > 0)).any())

    def ever_more_floats(self, floats: frozenset[Layer]) -> Iterator[frozenset[Layer]]:
        """Growing sets that end with all layers. Each takes out the rounding that harms the worst output most."""
        waiting = list(self.noise)
        while waiting := [each for each in waiting if not self._floats[each] <= floats]:
            worst = int(self._noise_left(floats).argmax())
            floats |= self._floats[
                max(waiting, key=lambda each: self.noise[each][worst] / len(self._floats[each] - floats))
            ]
            yield floats
        for rounding in self._suspects:
            if not self._floats[rounding] <= floats:
                floats |= self._floats[rounding]
                yield floats
        yield frozenset(self._placement.layers)
