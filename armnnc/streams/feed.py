"""Runs a network over samples as an application would: with its state and caches carried from run to run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from armnnc.errors import NetworkError
from armnnc.network import Network
from armnnc.network.contract import Cache
from armnnc.network.tensor import Array
from armnnc.options.verification import SampleOptions
from armnnc.samples.arrays import Sample, Samples
from armnnc.samples.choice import samples_for
from armnnc.streams.stream import Carried, Memory, Stream
from armnnc.streams.tokens import TokenSequences, token_sequences

# Computes the outputs from a sample. It must give the carried ones, in the places that the feed expects.
Run = Callable[[Sample], Sequence[Array]]

_MOST_JUDGED_RUNS = 64


@dataclass(frozen=True)
class Feed:
    """With `carried` state, the samples are the frames of one stream. With `tokens`, each is a sequence of its own."""

    samples: Samples
    carried: Sequence[Carried] = ()
    # For each of those, its place among a run's outputs.
    places: Sequence[int] = ()
    tokens: TokenSequences | None = None
    most_runs: int | None = None

    @classmethod
    def of(cls, network: Network, options: SampleOptions) -> "Feed":
        """Generated samples, and data with caches, have values of their own for those."""
        tokens = token_sequences(network, options)
        if not options.data or (tokens is None and network.contract.roles(Cache)):
            return cls(samples_for(network, options))
        stream, names = Stream(network), [each.name for each in network.outputs]
        places = [names.index(each.output.name) for each in stream.carried]
        return cls(tokens or samples_for(network, options, stream.inputs), stream.carried, places, tokens)

    def only(self, indices: Sequence[int]) -> "Feed":
        return replace(self, samples=self.samples.only(indices))

    def for_accuracy(self, indices: Sequence[int]) -> "Feed":
        """The runs on which a file's accuracy is judged. A decoder takes one for each token, so it gets only some."""
        return self.only(indices).at_most(_MOST_JUDGED_RUNS) if self.tokens else self.only(indices)

    def without(self, indices: Sequence[int]) -> "Feed":
        return replace(self, samples=self.samples.without(indices))

    def at_most(self, runs: int) -> "Feed":
        """With samples from all over, or the start of a stream."""
        if runs >= len(self):
            return self
        if self.carried and not self.tokens:
            return replace(self, most_runs=runs)
        count = -(-runs * len(self.samples) // len(replace(self, most_runs=None)))
        return replace(self.only(self.samples.spread(count)), most_runs=runs)

    def __len__(self) -> int:
        """The number of runs."""
        return sum(1 for _ in self.runs())

    def runs(self) -> Iterator[tuple[Iterable[Sample], bool]]:
        """For each run: its inputs, with what may stand in for them, and whether it starts from the initial state."""

        def every_run() -> Iterator[tuple[Iterable[Sample], bool]]:
            for index in range(len(self.samples)):
                if self.tokens:
                    runs = self.tokens.runs(self.samples[index])
                    yield from (([inputs], position == 0) for position, inputs in enumerate(runs))
                else:
                    yield self.samples.attempts(index), index == 0

        return islice(every_run(), self.most_runs)

    def play(self, run: Run) -> Iterator[Sequence[Array]]:
        """The outputs of each run."""
        for attempts, is_first in self.runs():
            if is_first:
                memory = Memory(self.carried)
            outputs = _first_valid(run, (sample | memory.tensors for sample in attempts))
            memory.keep({each.output.name: outputs[place] for each, place in zip(self.carried, self.places)})
            yield outputs


def _first_valid(run: Run, attempts: Iterable[Sample]) -> Sequence[Array]:
    """Generated indices may lie out of range."""
    refusals = []
    for sample in attempts:
        try:
            return run(sample)
        except NetworkError as error:
            refusals.append(error)
    raise refusals[0]
