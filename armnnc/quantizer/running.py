"""Runs a float draft, which may still have any rank and type, as far as some of its values."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from armnnc.network import Binding, Network, Value
from armnnc.network.tensor import Array
from armnnc.reference.evaluator import DraftEvaluator, Observer, Tensors
from armnnc.samples.arrays import Sample
from armnnc.streams.feed import Feed


class DraftRunner(DraftEvaluator):
    def __init__(self, network: Network, values: Iterable[Value]) -> None:
        """It computes those, and what the next run needs."""
        self._whole = network
        carried = [each.value for each in network.outputs if each.name in network.contract.fed_back]
        self._ends = list(dict.fromkeys([*values, *carried]))
        super().__init__(network.ending_at(Binding("", index, value) for index, value in enumerate(self._ends)))
        # Derived weights would otherwise be computed anew for each sample.
        self._constants = {value: value.data for value in self.network.constants()}

    def constant(self, value: Value) -> Array:
        return self._constants[value]

    def inputs_of(self, sample: Sample) -> Tensors:
        return {value: np.reshape(sample[name], value.shape) for name, _, value in self.network.inputs}

    def run(self, sample: Sample, observe: Observer | None = None) -> list[Array]:
        """`observe` sees the inputs too."""
        held = {value: observe(value, array) if observe else array for value, array in self.inputs_of(sample).items()}
        return self.outputs_from(held, observe)

    def play(self, feed: Feed, run: Callable[[Sample], list[Array]] | None = None) -> Iterator[Tensors]:
        """Its values in each run. The feed is for the whole network."""
        places = [self._ends.index(self._whole.outputs[place].value) for place in feed.places]
        for outputs in replace(feed, places=places).play(run or self.run):
            yield dict(zip(self._ends, outputs))

    def all_tensors(self, feed: Feed) -> Iterator[Tensors]:
        """Of each run in turn."""
        tensors: Tensors = {}

        def run(sample: Sample) -> list[Array]:
            tensors.clear()
            return self.run(sample, tensors.setdefault)

        return (tensors | ends for ends in self.play(feed, run))
