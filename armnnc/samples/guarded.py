"""Keeps generated samples to what a file's guards let through: offsets and lengths for which its shapes fit."""

from collections.abc import Iterator, Sequence

import numpy as np

from armnnc.errors import NetworkError, UsageError
from armnnc.network import Binding, Network
from armnnc.network.graph import ancestors
from armnnc.reference.evaluator import DraftEvaluator
from armnnc.samples.arrays import Sample
from armnnc.samples.checks import check_guards, check_inputs

# A longer way to a length goes through weights. Verification asks the source for such a one, at no further cost.
_FEW_LAYERS = 64


class ShapeGuards:
    def __init__(self, network: Network) -> None:
        interface = [(each.name, each.info) for each in network.inputs]
        # The graph that any host gets has no guards, but a variant of it has.
        twins = (each for each in network.variants if [(own.name, own.info) for own in each.inputs] == interface)
        graph = next(twins, network)
        guards = graph.contract.guards

        def concerns_shapes(output: Binding) -> bool:
            reason = guards[output.name].reason if output.name in guards else None
            is_cheap_room = reason == "room" and len(ancestors([output.value])) <= _FEW_LAYERS
            return is_cheap_room or reason in ("fit", "equal", "rounds")

        self._graph = graph.ending_at(filter(concerns_shapes, graph.outputs))
        self._contract = graph.contract.but(guards={name: guards[name] for name, _, _ in self._graph.outputs})
        read = ancestors(each.value for each in self._graph.outputs)
        self._read = [each for each in graph.inputs if each.value in read]
        self._offsets = [
            each for each in graph.inputs if any(own.reason == "fit" for own in graph.contract.input(each.name).limits)
        ]

    def __bool__(self) -> bool:
        return bool(self._read or self._offsets)

    def let_through(self, sample: Sample) -> bool:
        """State that the sample lacks counts as zeros."""
        given = {
            value: sample[name] if name in sample else np.zeros(value.shape, value.data_type.dtype)
            for name, _, value in self._read
        }
        try:
            check_inputs(self._contract, self._offsets, sample)
            arrays = DraftEvaluator(self._graph).outputs_from(given)
            check_guards(self._contract, dict(zip(self._contract.guards, arrays)), truncates=False)
        except (UsageError, NetworkError):
            return False
        return True

    def with_full_lengths(
        self, sample: Sample, inputs: Sequence[Binding], rng: "np.random.Generator"
    ) -> Iterator[Sample]:
        """The longest length must often be the size of an axis, or a guard's limit, which chance seldom hits."""
        integers = [name for name, _, value in self._read if value.data_type.is_wide_integer and name in sample]
        sizes = {size for each in inputs for size in each.info.shape}
        sizes |= {int(each.high) for each in self._contract.guards.values() if each.high > 0}
        for size in sorted(sizes, reverse=True):
            lengths = {}
            for name in integers:
                low, high = self._contract.input(name).range
                drawn = rng.integers((size + 1) // 2, size, sample[name].shape, endpoint=True)
                drawn.flat[0] = size
                lengths[name] = np.asarray(drawn.clip(low, high)).astype(sample[name].dtype)
            yield sample | lengths
