"""Runs the graphs of a file on a real Arm NN, and loads each when it is first needed."""

from collections.abc import Mapping, Sequence

from armnnc.network import Network
from armnnc.network.tensor import Array
from armnnc.runner.client import Runner
from armnnc.samples.arrays import Sample
from armnnc.streams.hosts import Graph
from armnnc.streams.stream import Carried


class RunnerHost:
    """At most `keep` graphs stay loaded, beside the primers. The one that ran longest ago goes first."""

    def __init__(self, runner: Runner, content: memoryview, file: Network, keep: int | None) -> None:
        self._runner, self._keep = runner, keep
        self._file: tuple[memoryview, list[Network]] | None = content, [file, *file.variants]
        self._has_one_graph = len(file.variants) <= 1
        self._loaded: dict[int, Graph] = {}

    def start(self, carried: Sequence[Carried]) -> None:
        self._runner.start()
        self._runner.set_inputs([each.input for each in carried], [each.initial for each in carried])

    def load(self, graph: Graph) -> None:
        if self._loaded.pop(graph.number, None) is None:
            assert self._file
            content, networks = self._file
            sizes = [number for number, each in self._loaded.items() if not each.stream.contract.is_primer]
            if self._keep and len(sizes) >= self._keep and not graph.stream.contract.is_primer:
                self._runner.unload_graph(sizes[0])
                del self._loaded[sizes[0]]
            self._runner.load_graph(content, graph.number, networks[graph.number], graph.carried)
            # Nothing then holds the file open, or its weights in memory.
            self._file = None if self._has_one_graph else self._file
        self._loaded[graph.number] = graph

    def run(self, graph: Graph, changed: Mapping[str, Array], position: int) -> Sample:
        self.load(graph)
        return self._runner.run_graph(graph.number, changed, position)
