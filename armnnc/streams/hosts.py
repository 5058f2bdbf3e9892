"""What runs the graphs of a file for a Feeder: the reference pass here, and a real Arm NN in runner/hosting.py."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from armnnc.errors import UnsupportedModelError
from armnnc.network import Binding, Network
from armnnc.network.tensor import Array, Shape
from armnnc.reference.interpreter import Interpreter
from armnnc.samples.arrays import Sample
from armnnc.streams.stream import Carried, Stream


class Graph(NamedTuple):
    """One of a file's, by its number there. `carried` are the outputs that later runs take, in any graph."""

    number: int
    stream: Stream
    carried: Sequence[Carried]


class Host(Protocol):
    """An input stays as it is until it is changed or carried. Graphs share the inputs of one name and shape."""

    def start(self, carried: Sequence[Carried]) -> None:
        """From the initial state, or from empty caches."""

    def run(self, graph: Graph, changed: Mapping[str, Array], position: int) -> Sample:
        """The outputs that are not carried. `position` says how many rows the caches have been given."""


class ReferenceHost:
    def __init__(self, file: Network) -> None:
        self._networks = [file, *file.variants]
        self._interpreters: dict[int, Interpreter] = {}
        self._inputs: dict[tuple[str, Shape], Array] = {}

    def start(self, carried: Sequence[Carried]) -> None:
        self._inputs |= {_key(each.input): each.initial for each in carried}

    def run(self, graph: Graph, changed: Mapping[str, Array], position: int) -> Sample:
        network = self._networks[graph.number]
        if graph.number not in self._interpreters:
            self._interpreters[graph.number] = Interpreter(network)
            self._inputs = {_key(each.input): each.initial for each in graph.carried} | self._inputs
        self._inputs |= {_key(each): changed[each.name] for each in network.inputs if each.name in changed}
        try:
            arrays = self._interpreters[graph.number].run([self._inputs[_key(each)] for each in network.inputs])
        except MemoryError as error:
            raise UnsupportedModelError("the network needs more memory than this machine allows") from error
        outputs = {each.name: np.array(array) for each, array in zip(network.outputs, arrays)}
        for each in graph.carried:
            self._inputs[_key(each.input)] = each.after(
                self._inputs[_key(each.input)], outputs[each.output.name], position
            )
        return outputs


def _key(binding: Binding) -> tuple[str, Shape]:
    return binding.name, binding.info.shape
