"""How a question is put to a model: by lowering it at other sizes, and by running it on inputs chosen for that.

The drafts stand in for the source, since verification holds them against it afterwards.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from armnnc.errors import NetworkError, UnsupportedModelError, UsageError
from armnnc.network import Binding, Network, Value
from armnnc.network.tensor import Array, Shape
from armnnc.options.conversion import Options
from armnnc.options.verification import SampleOptions
from armnnc.parsers.driver import Driver
from armnnc.parsers.opening import Opening
from armnnc.parsers.scope import Lowerable
from armnnc.parsers.source import Dimension
from armnnc.reference.evaluator import DraftEvaluator
from armnnc.reference.numbers import decode
from armnnc.samples.arrays import Sample
from armnnc.samples.generated import GeneratedSamples

T = TypeVar("T")
# Sums of another length round in another way, and quantised layers carry that further.
_FLOAT_NOISE, _QUANTIZED_NOISE = 1e-3, 3e-2


class Trials:
    """One graph of a file, on its way to a contract.

    `declared` has the shapes of the inputs as the source states them, and `shapes` as the graph has them.
    """

    def __init__(
        self, graph: Lowerable, options: Options, at: Mapping[str, int] | None = None, opening: Opening | None = None
    ) -> None:
        self.options = options
        self.driver = driver = Driver(graph, options, at, opening)
        self.draft = driver.run(inlines=True)
        self.network = self.draft.network
        self.shapes = driver.chosen.shapes
        self.declared: dict[str, tuple[Dimension, ...]] = {
            name: ("",) * len(self.shapes[name]) if port.shape is None else port.shape
            for name, port in driver.ports.items()
        }

    def is_open(self, name: str, axis: int) -> bool:
        declared = self.declared.get(name)
        return bool(declared) and isinstance(self.declared[name][axis], str)

    def lowered_at(self, changed: Mapping[str, Shape]) -> Network | None:
        """If the model takes these shapes at all."""
        shapes: dict[str | int, Shape] = {**self.shapes, **changed}  # type: ignore[dict-item]
        options = replace(self.options, shapes=shapes, dims=self.driver.dims, kv_cache=False, state={})
        opening = Opening(drops_unused=self.driver.opening.drops_unused)
        try:
            network = Driver(self.driver.source, options, opening=opening).run().network
        except (UnsupportedModelError, NetworkError, UsageError):
            return None
        return network.ending_at(network.outputs)

    def on_a_sample(self, network: Network, question: Callable[[Callable[[int], Sample]], T]) -> T | None:
        """The answer on the first kind of generated inputs that the model takes. They are drawn by their number."""
        samples = GeneratedSamples(network, network.inputs, SampleOptions(ranges=self.options.verification.ranges))
        for attempt in range(samples.ATTEMPTS):
            try:
                return question(lambda number: samples.drawn(number, attempt))  # noqa: B023 (not kept)
            except NetworkError:  # a generated index lies out of range
                continue
        return None


def ending_at(network: Network, values: Iterable[Value]) -> Network:
    return network.ending_at(Binding(str(place), place, value) for place, value in enumerate(values))


def outputs_of(network: Network, sample: Sample) -> Sample:
    """The sample may lack an input that no output reads."""
    given = {value: sample[name] for name, _, value in network.inputs if name in sample}
    arrays = DraftEvaluator(network).outputs_from(given)
    return {binding.name: array for binding, array in zip(network.outputs, arrays)}


def as_real(binding: Binding, stored: Array) -> Array:
    return np.asarray(decode(binding.info, stored), float)


def rounding_noise(network: Network) -> float:
    """The share of an output by which two ways to compute it may differ."""
    is_rounded = any(layer.in_float16 or value.quantization for layer in network.layers for value in layer.outputs)
    return _QUANTIZED_NOISE if is_rounded else _FLOAT_NOISE


def agree(got: Array, want: Array, noise: float) -> bool:
    """Of real values."""
    finite = np.isfinite(want)
    if got.shape != want.shape or not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return False
    return bool(np.linalg.norm(got[finite] - want[finite]) <= noise * np.linalg.norm(want[finite]))
