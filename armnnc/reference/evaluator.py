"""The one loop that computes a network in NumPy. Its subclasses differ only in how they compute a layer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping

from armnnc.network import Layer, Network, Tensor, Value
from armnnc.network.graph import blaming
from armnnc.network.tensor import Array
from armnnc.reference.evaluate import evaluate

Tensors = dict[Value, Array]
# Sees each computed tensor, and returns what later layers get in its place.
Observer = Callable[[Value, Array], Array]
# Gives the constants that a layer takes in place of its own.
Substitutes = Callable[[Layer], Tensors]


class Evaluator(ABC):
    """Where a method takes several mappings as `given`, a tensor comes from the first that has it."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._last_reader = {value: layer for layer in network.layers for value in layer.inputs}
        for binding in network.outputs:
            self._last_reader.pop(binding.value, None)

    @abstractmethod
    def compute(self, layer: Layer, *given: Mapping[Value, Array]) -> list[Array]: ...

    def constant(self, value: Value) -> Array:
        return value.data

    def tensor(self, value: Value, *given: Mapping[Value, Array]) -> Array:
        for each in given:
            if value in each:
                return each[value]
        return self.constant(value)

    def operands(self, layer: Layer, *given: Mapping[Value, Array]) -> list[Array]:
        return [self.tensor(value, *given) for value in layer.inputs]

    def outputs(self, *given: Mapping[Value, Array]) -> list[Array]:
        return [self.tensor(binding.value, *given) for binding in self.network.outputs]

    def walk(self, held: Tensors, substitutes: Substitutes | None = None) -> Iterator[tuple[Value, Array]]:
        """Starts from the inputs in `held`, puts each result there, and yields it. The caller may then replace it.

        A tensor is held only until its last use.
        """
        for layer in self.network.layers:
            results = self.compute(layer, substitutes(layer) if substitutes else {}, held)
            for value, array in zip(layer.outputs, results):
                held[value] = array
                yield value, array
            self.release(layer, held)

    def walk_fed(self, inputs: Mapping[Value, Array], fed: Mapping[Value, Array]) -> Iterator[tuple[Value, Array]]:
        """Each computed tensor, and each output that no layer makes. Later layers read `fed` in place of their own."""
        held = dict(inputs)
        for value, array in self.walk(held):
            held[value] = fed.get(value, array)
            yield value, array
        for value in dict.fromkeys(binding.value for binding in self.network.outputs):
            if value.producer is None:
                yield value, self.tensor(value, held)

    def outputs_from(
        self, inputs: Mapping[Value, Array], observe: Observer | None = None, substitutes: Substitutes | None = None
    ) -> list[Array]:
        held = dict(inputs)
        for value, array in self.walk(held, substitutes):
            held[value] = observe(value, array) if observe else array
        return self.outputs(held)

    def release(self, layer: Layer, held: Tensors) -> None:
        """Lets go of what no later layer reads."""
        for value in layer.inputs:
            if self._last_reader.get(value) is layer:
                held.pop(value, None)


class DraftEvaluator(Evaluator):
    """Computes each layer as it is meant, also one that no back end takes yet."""

    def compute(self, layer: Layer, *given: Mapping[Value, Array]) -> list[Array]:
        operands = [Tensor(value.info, array) for value, array in zip(layer.inputs, self.operands(layer, *given))]
        with blaming(layer):
            return evaluate(layer.descriptor, operands, [value.info for value in layer.outputs], exact_integers=True)
