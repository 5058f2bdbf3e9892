"""Runs a float draft, which may still have any rank and type, in whole or from some tensor onwards."""

from itertools import accumulate

import numpy as np

from armnnc.network import Layer, Network, Value
from armnnc.network.tensor import Array
from armnnc.network.work import multiply_accumulates
from armnnc.reference.evaluator import DraftEvaluator, Observer, Tensors
from armnnc.samples.arrays import Sample


class DraftRunner(DraftEvaluator):
    def __init__(self, network: Network) -> None:
        super().__init__(network)
        # Derived weights would otherwise be computed anew for each sample.
        self._constants = {value: value.data for value in network.constants()}

    def constant(self, value: Value) -> Array:
        return self._constants[value]

    def inputs_of(self, sample: Sample) -> Tensors:
        return {value: np.reshape(sample[name], value.shape) for name, _, value in self.network.inputs}

    def run(self, sample: Sample, observe: Observer | None = None) -> list[Array]:
        """`observe` sees the inputs too."""
        held = {value: observe(value, array) if observe else array for value, array in self.inputs_of(sample).items()}
        return self.outputs_from(held, observe)

    def all_tensors(self, sample: Sample) -> Tensors:
        tensors: Tensors = {}
        self.run(sample, tensors.setdefault)
        return tensors


def onward_efforts(network: Network) -> dict[Layer, int]:
    """Roughly the nanoseconds to run from each layer on. It is no clock, so that the same data give the same file."""
    layers = network.layers[::-1]
    efforts = (40_000 + 2 * layer.outputs[0].size + multiply_accumulates(layer) // 20 for layer in layers)
    return dict(zip(layers, accumulate(efforts)))


def effort(network: Network) -> int:
    """Of a whole run, with the time to read the weights."""
    return max(onward_efforts(network).values(), default=1) + sum(value.size for value in network.constants()) // 2


def energy(array: Array) -> float:
    """The sum of the squares of the finite elements."""
    flat = array.astype(np.float64).ravel()
    with np.errstate(invalid="ignore"):
        total = flat @ flat
    return float(total if np.isfinite(total) else np.square(flat[np.isfinite(flat)]).sum())


def error_energies(got: list[Array], wanted: list[Array]) -> Array:
    with np.errstate(invalid="ignore"):
        return np.array([energy(np.subtract(ours, want, dtype=np.float64)) for ours, want in zip(got, wanted)])
