"""Measures what each rounding, in each of its forms, costs at the outputs."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from armnnc.network import Layer, Tensor, Trait, Value
from armnnc.network.tensor import Array
from armnnc.progress import StageProgress
from armnnc.quantizer.calibration import Calibration
from armnnc.quantizer.clipping import round_trip
from armnnc.quantizer.equalization import Scaling, float_layers_of
from armnnc.quantizer.gradients import Site, backpropagate, output_noise
from armnnc.quantizer.plan import GATE_STEPS, Choice, Plan, rounded_operands
from armnnc.quantizer.running import DraftRunner, energy
from armnnc.quantizer.weights import weighted_sum
from armnnc.reference.evaluate import evaluate
from armnnc.reference.evaluator import Tensors
from armnnc.reference.numbers import decode
from armnnc.samples.arrays import Sample
from armnnc.streams.feed import Feed

# Gives, for the tensors of a run, the gradients at the outputs that say how much their errors count.
Seeds = Callable[[Tensors], Tensors]


class Sensitivity:
    """A noise is the error that one rounding, alone, makes in the outputs, as a share of their energy.

    The flag in a key says whether the tensor, or the layer's first input, has a range for each channel.
    """

    def __init__(
        self, calibration: Calibration, runner: DraftRunner, feed: Feed, seeds: Seeds, step: StageProgress
    ) -> None:
        self.of_tensor: dict[tuple[Value, bool], float] = defaultdict(float)
        self.of_constants: dict[tuple[Layer, bool], float] = defaultdict(float)
        self.of_row_scaled: dict[Layer, float] = defaultdict(float)
        self._gradient_energies: dict[Value, dict[Layer, float]] = defaultdict(lambda: defaultdict(float))
        self._calibration = calibration
        layers, groups = frozenset(calibration.candidates.layers), frozenset(calibration.equalization.groups)
        self._plain = Plan(calibration, Choice(layers))
        self._per_channel = Plan(calibration, Choice(layers - float_layers_of(groups), per_channel=groups))
        self._operands = {layer: rounded_operands(layer) for layer in layers if Trait.WEIGHTED not in layer.traits}
        count = len(feed)

        def run(sample: Sample) -> list[Array]:
            tensors = runner.all_tensors(sample)
            self._measure(runner, tensors, {value: seed / count**0.5 for value, seed in seeds(tensors).items()})
            return runner.outputs(tensors)

        for done, _ in enumerate(feed.play(run), 1):
            step(done, count)
        del self._plain, self._per_channel, self._operands  # they hold copies of the weights

    def share(self, value: Value, reader: Layer) -> float:
        """How much of a tensor's noise goes through that reader."""
        energies = self._gradient_energies[value]
        return energies.get(reader, 0) / (sum(energies.values()) or 1)

    def _measure(self, runner: DraftRunner, tensors: dict[Value, Array], seeds: dict[Value, Array]) -> None:
        of_inputs: dict[Value, Array] = {}
        for site, parts in backpropagate(runner, tensors, seeds):
            self._measure_tensor(site.layer.outputs[0], site.result, site.gradient)
            if site.layer in self._plain.placement.layers:
                self._measure_layer(site)
            for value, part in parts.items():
                if value in self._plain.scales:
                    has_others = len(self._plain.placement.readers[value]) > 1
                    self._gradient_energies[value][site.layer] += energy(part) if has_others else 1
                if value.producer is None:
                    of_inputs[value] = of_inputs.get(value, 0) + part
        for value, gradient in of_inputs.items():
            self._measure_tensor(value, tensors[value], gradient)

    def _plans(self, value: Value) -> Sequence[tuple[bool, Plan]]:
        has_both = self._per_channel.scalings.get(value) is Scaling.PER_CHANNEL
        return [(False, self._plain), (True, self._per_channel)] if has_both else [(False, self._plain)]

    def _measure_tensor(self, value: Value, array: Array, gradient: Array) -> None:
        for per_channel, plan in self._plans(value):
            if (steps := plan.scales.get(value)) is None:
                continue
            factors = plan.factors(value)
            rounded = round_trip(array, steps) if factors is None else round_trip(array * factors, steps) / factors
            self.of_tensor[value, per_channel] += output_noise(gradient, rounded - array)

    def _measure_layer(self, site: Site) -> None:
        layer = site.layer
        for per_channel, plan in self._plans(layer.inputs[0]):
            if layer in plan.placement.layers and (result := self._with_rounded_constants(site, plan)) is not None:
                self.of_constants[layer, per_channel] += output_noise(site.gradient, result - site.result)
        if form := self._calibration.row_scaled.get(layer):
            self.of_row_scaled[layer] += output_noise(site.gradient, form.simulate(site.operands) - site.result)

    def _with_rounded_constants(self, site: Site, plan: Plan) -> Array | None:
        layer, x = site.layer, site.operands[0]
        if layer in plan.gates:
            return site.with_operand(0, round_trip(x, GATE_STEPS))
        if Trait.WEIGHTED in layer.traits:
            incoming, outgoing = plan.factors(layer.inputs[0]), plan.factors(layer.output)
            result = weighted_sum(layer, x if incoming is None else x * incoming, plan.weights(layer))
            return result if outgoing is None else result / outgoing
        if not (rounded := self._operands[layer]):
            return None
        operands = [rounded.get(value) or Tensor(value.info, each) for value, each in zip(layer.inputs, site.operands)]
        if Trait.MOVES_DATA in layer.traits:
            stored = operands[0].info.with_shape(layer.output.shape)
            return decode(stored, evaluate(layer.descriptor, operands, [stored])[0])
        return evaluate(layer.descriptor, operands, [layer.output.info])[0]
