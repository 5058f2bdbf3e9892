"""The graphs of a file that hosts run, and the choice among them. header/session.hpp does the same in C++."""

from collections.abc import Mapping, Sequence

from armnnc.errors import UsageError
from armnnc.network import Binding, Network
from armnnc.network.contract import Contract, Primed
from armnnc.network.contract_text import lengths_text
from armnnc.network.graph import hosted_graphs
from armnnc.streams.hosts import Graph
from armnnc.streams.stream import Carried, Stream, carried_to


def is_primer_of(primer: Contract, step: Contract) -> bool:
    return primer.is_primer and primer.rooms.items() <= step.rooms.items()


class Graphs:
    """It holds no weights. `interface` has the bindings that the user sees, at their largest, and no layers.

    Unless the host `carries`, the user gives a model's state and caches, and a decoder is a model like any other.
    """

    def __init__(self, file: Network, *, carries: bool = True, checks: bool = True) -> None:
        networks = {
            number: each if checks else each.with_contract(each.contract.but(is_checked=False))
            for number, each in hosted_graphs(file)
        }
        streams = {number: Stream(each, carries=carries) for number, each in networks.items()}
        self.sizes = [
            Graph(number, each, each.carried) for number, each in streams.items() if not each.contract.is_primer
        ]
        self.primers = [
            Graph(number, each, _primed(each, self.sizes))
            for number, each in streams.items()
            if each.contract.is_primer and carries
        ]
        self.largest = self.sizes[-1].stream
        # The largest that has the user's outputs. A decoder's groups may have none.
        self.answering = next((each.stream for each in reversed(self.sizes) if each.stream.outputs), self.largest)
        self.interface = self._interface(networks[self.sizes[-1].number])
        self.tokens = self.largest.decoding.tokens if self.largest.decoding else ""

    def _interface(self, largest: Network) -> Network:
        primer = self.primers[-1].stream if self.primers else None
        primed = self.largest.contract.roles(Primed) if primer else {}
        inputs = [*self.largest.inputs, *(primer.inputs if primer else ())]
        contract = self.largest.contract
        stated = (primer.contract.inputs if primer else {}) | contract.inputs
        unused = {key: each for key, each in contract.unused.items() if key not in stated}
        interface = Network()
        interface.inputs = list({each.name: each for each in inputs if each.name not in primed}.values())
        interface.outputs = self.answering.outputs
        interface.record = largest.record
        interface.contract = contract.but(inputs=stated, unused=unused, trimmed=self.answering.contract.trimmed)
        return interface

    def remembered(self, lengths: Mapping[str, int]) -> list[Binding]:
        """The inputs that hold a stream's state."""
        step = self.smallest(lengths)
        primer = self.primer_of(step, lengths)
        return [each.input for each in (*step.carried, *(primer.carried if primer else ()))]

    def primer_of(self, step: Graph, lengths: Mapping[str, int]) -> Graph | None:
        primers = [each for each in self.primers if is_primer_of(each.stream.contract, step.stream.contract)]
        return _smallest(primers, lengths) if primers else None

    def smallest(self, lengths: Mapping[str, int]) -> Graph:
        return _smallest(self.sizes, lengths)

    def for_tokens(self, lengths: Mapping[str, int], left: int, position: int) -> Graph:
        """The graph for a decoder's next run: the largest that `left` tokens fill, or one that they fill by half."""
        step = self.smallest({**lengths, self.tokens: 1})
        rooms = step.stream.contract.rooms
        best = step
        for graph in self.sizes:
            if (decoding := graph.stream.decoding) and graph.stream.contract.rooms | {self.tokens: 1} == rooms:
                spare = decoding.capacity - position - decoding.tokens_per_run
                if decoding.tokens_per_run <= left and spare >= 0:
                    best = graph
                elif (
                    decoding.pads
                    and best.stream.tokens_per_run < left < decoding.tokens_per_run < 2 * left
                    and spare > 0
                ):
                    return graph
        return best


def graph_for(file: Network, sizes: Mapping[str, Sequence[int]]) -> tuple[int, Network]:
    """The graph that a Session would run at these lengths, with its number. Without any, the one that any host gets."""
    if not sizes:
        return 0, file
    graphs = Graphs(file)
    known = [symbol for symbol in graphs.largest.contract.lengths if symbol != graphs.largest.contract.filled]
    for symbol, given in sizes.items():
        if symbol not in known or len(given) > 1:
            raise UsageError(
                f"--dim takes one length for a symbol that varies in the file: {', '.join(known) or 'none'}"
            )
    lengths = {symbol: length for symbol, (length,) in sizes.items()}
    if graphs.tokens in lengths:
        number = graphs.for_tokens(lengths, lengths[graphs.tokens], 0).number
    else:
        number = graphs.smallest(lengths).number
    return number, [file, *file.variants][number]


def _primed(primer: Stream, steps: Sequence[Graph]) -> list[Carried]:
    step = next(each.stream for each in steps if is_primer_of(primer.contract, each.stream.contract))
    outputs = {each.name: each for each in primer.outputs}
    roles = step.contract.roles(Primed)
    return [
        carried_to(each, outputs[roles[each.name].output], roles[each.name])
        for each in step.inputs
        if each.name in roles
    ]


def _smallest(graphs: Sequence[Graph], lengths: Mapping[str, int]) -> Graph:
    def takes(graph: Graph, symbol: str) -> bool:
        known = graph.stream.contract.lengths.get(symbol)
        return known is None or lengths[symbol] in known.numbers

    for graph in graphs:
        if all(takes(graph, symbol) for symbol in lengths):
            return graph
    symbol = min(lengths, key=lambda each: sum(takes(graph, each) for graph in graphs))
    taken = [graph.stream.contract.lengths[symbol] for graph in graphs]
    problem = "is too long" if lengths[symbol] > max(each.most for each in taken) else "does not fit"
    raise UsageError(
        f"an input {problem}: its {symbol!r} is {lengths[symbol]}, and the file takes {lengths_text(taken)}. "
        "Convert it again with a --dim that has this size"
    )
