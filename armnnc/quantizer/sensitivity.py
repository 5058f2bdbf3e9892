"""Measures what each rounding, in each of its forms, costs at the outputs."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from armnnc.accuracy.gradients import Site, backpropagate, output_noise
from armnnc.accuracy.intervals import energy
from armnnc.network import Layer, Value
from armnnc.network.tensor import Array
from armnnc.progress import StageProgress
from armnnc.quantizer.calibration import Calibration
from armnnc.quantizer.equalization import Scaling, float_layers_of
from armnnc.quantizer.forms import Form, InFloat, Storage
from armnnc.quantizer.plan import Choice, Layout
from armnnc.reference.evaluator import Tensors
from armnnc.streams.feed import Feed

# Gives, for the tensors of a run, the gradients at the outputs that say how much their errors count.
Seeds = Callable[[Tensors], Tensors]


class Offer(NamedTuple):
    """What a form costs. A noise is the error that one rounding, alone, makes in the outputs, as a share of them."""

    is_narrow: bool
    instructions: float
    weight_bytes: int
    noise: float


class Sensitivity:
    """The offers for each layer `between_floats` and `in_8_bits`, and the noise `of_tensor` for each that is rounded.

    The last two go by how the tensor, or the layer's first input, is scaled.
    """

    def __init__(self, calibration: Calibration, feed: Feed, seeds: Seeds, step: StageProgress) -> None:
        candidates, groups = calibration.candidates, frozenset(calibration.equalization.groups)
        layers = frozenset(candidates.layers)
        plain = Layout(calibration, Choice(layers))
        ranged = Layout(calibration, Choice(layers - float_layers_of(groups), per_channel=groups))
        has_ranges = {value for value, scaling in ranged.scalings.items() if scaling is Scaling.PER_CHANNEL}
        self._storages = {
            Scaling.EQUALIZED: {value: plain.storage(value) for value in plain.scales},
            Scaling.PER_CHANNEL: {value: ranged.storage(value) for value in ranged.scales if value in has_ranges},
        }
        narrow = {
            Scaling.EQUALIZED: {layer: plain.forms[layer] for layer in layers},
            Scaling.PER_CHANNEL: {
                layer: form for layer, form in ranged.forms.items() if form.is_narrow and layer.inputs[0] in has_ranges
            },
        }
        between: dict[Layer, list[Form]] = {layer: [InFloat(layer, (), Storage())] for layer in layers}
        for layer, forms in calibration.row_scaled.items():
            between[layer] += forms
        self._readers = candidates.readers
        self._forms = {
            layer: [*between[layer], *(each[layer] for each in narrow.values() if layer in each)] for layer in layers
        }
        self._noises: dict[Form, float] = defaultdict(float)
        self.of_tensor: dict[Scaling, dict[Value, float]] = {scaling: {} for scaling in Scaling}
        self._gradient_energies: dict[Value, dict[Layer, float]] = defaultdict(lambda: defaultdict(float))
        count = len(feed)
        for done, tensors in enumerate(calibration.runner.all_tensors(feed), 1):
            self._measure(calibration, tensors, {value: seed / count**0.5 for value, seed in seeds(tensors).items()})
            step(done, count)
        self.between_floats = {layer: list(map(self._offer, forms)) for layer, forms in between.items()}
        self.in_8_bits = {
            key: {layer: self._offer(form) for layer, form in each.items()} for key, each in narrow.items()
        }
        del self._forms, self._noises  # they hold copies of the weights

    def _offer(self, form: Form) -> Offer:
        return Offer(form.is_narrow, form.instructions, form.weight_bytes, self._noises[form])

    def share(self, value: Value, reader: Layer) -> float:
        """How much of a tensor's noise goes through that reader."""
        energies = self._gradient_energies[value]
        return energies.get(reader, 0) / (sum(energies.values()) or 1)

    def _measure(self, calibration: Calibration, tensors: Tensors, seeds: Tensors) -> None:
        of_inputs: Tensors = {}
        for site, parts in backpropagate(calibration.runner, tensors, seeds):
            self._measure_tensor(site.layer.outputs[0], site.result, site.gradient)
            self._measure_forms(site)
            for value, part in parts.items():
                if value in self._storages[Scaling.EQUALIZED]:
                    self._gradient_energies[value][site.layer] += energy(part) if len(self._readers[value]) > 1 else 1
                if value.producer is None:
                    of_inputs[value] = of_inputs.get(value, 0) + part
        for value, gradient in of_inputs.items():
            self._measure_tensor(value, tensors[value], gradient)

    def _measure_tensor(self, value: Value, array: Array, gradient: Array) -> None:
        for scaling, storages in self._storages.items():
            if value in storages:
                noise = output_noise(gradient, storages[value].round_trip(array) - array)
                self.of_tensor[scaling][value] = noise + self.of_tensor[scaling].get(value, 0)

    def _measure_forms(self, site: Site) -> None:
        for form in self._forms.get(site.layer, ()):
            if (result := form.simulate(site)) is not None:
                self._noises[form] += output_noise(site.gradient, result - site.result)
