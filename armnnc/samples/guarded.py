"""Keeps generated samples to what a file's guards let through: offsets and lengths for which its shapes fit."""

from collections.abc import Iterator, Sequence

import numpy as np

from armnnc.errors import NetworkError, UsageError
from armnnc.network import Binding, Network, TensorInfo
from armnnc.network.graph import ancestors
from armnnc.reference.evaluator import DraftEvaluator
from armnnc.samples.arrays import Sample
from armnnc.samples.checks import check_guards, check_inputs

# A longer way to a length goes through weights. Verification asks the source for such a one, at no further cost.
_FEW_LAYERS = 64


def _data_of(graph: Network) -> list[tuple[str, TensorInfo]]:
    return [(each.name, each.info) for each in graph.inputs if each.name not in graph.contract.length_inputs]


class ShapeGuards:
    def __init__(self, network: Network) -> None:
        # The graph that any host gets has no guards. A variant of it has, which may be told its lengths too.
        graph = next((each for each in network.variants if _data_of(each) == _data_of(network)), network)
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
        return not self.objection_to(sample)

    def objection_to(self, sample: Sample, *, truncates: bool = False) -> str:
        """What a Session would say. State that the sample lacks counts as zeros, and a length as its room."""
        full = {name: self._contract.rooms[symbol] for name, symbol in self._contract.length_inputs.items()}
        given = {
            value: sample[name] if name in sample else np.full(value.shape, full.get(name, 0), value.data_type.dtype)
            for name, _, value in self._read
        }
        try:
            check_inputs(self._contract, self._offsets, sample)
            arrays = DraftEvaluator(self._graph).outputs_from(given)
            check_guards(self._contract, dict(zip(self._contract.guards, arrays)), truncates=truncates)
        except (UsageError, NetworkError) as error:
            return str(error)
        return ""

    def with_full_lengths(
        self, sample: Sample, inputs: Sequence[Binding], rng: "np.random.Generator"
    ) -> Iterator[Sample]:
        """The longest length must often be the size of an axis, or a guard's limit, which chance seldom hits."""
        given = sample.keys() - self._contract.length_inputs.keys()
        integers = [name for name, _, value in self._read if value.data_type.is_wide_integer and name in given]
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
