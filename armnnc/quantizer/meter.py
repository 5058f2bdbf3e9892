"""Holds finished networks against the float draft that they were made from, with the verdict's own figures."""

from collections.abc import Mapping

from armnnc.accuracy.account import Account
from armnnc.accuracy.comparison import Counterparts
from armnnc.builder.draft import Draft
from armnnc.network import Network, Value
from armnnc.network.tensor import Array
from armnnc.progress import Progress
from armnnc.quantizer.running import DraftRunner
from armnnc.reference.interpreter import Interpreter
from armnnc.reference.unrounded import as_stored
from armnnc.samples.arrays import Sample
from armnnc.streams.feed import Feed

# The verdict is against the source's own runtime, whose floats differ from ours in the last digits.
SAFETY_DB = 0.02


class Meter:
    def __init__(self, draft: Draft, feed: Feed, progress: Progress, origin: str) -> None:
        self._draft, self._feed, self._progress, self._origin = draft, feed, progress, origin
        self._known: list[Value] | None = None
        self._runs: list[Mapping[Value, Array]] = []

    def _float_runs(self, values: list[Value]) -> list[Mapping[Value, Array]]:
        if self._known is None or not set(values) <= set(self._known):
            runs = DraftRunner(self._draft.network, values).play(self._feed)
            self._known, self._runs = values, [{value: tensors[value] for value in values} for tensors in runs]
        return self._runs

    def account(self, finished: Network) -> Account:
        outputs = {ours.value: theirs.value for ours, theirs in zip(finished.outputs, self._draft.network.outputs)}
        comparison = Counterparts(self._draft, finished, outputs, self._origin)
        interpreter, account = Interpreter(finished), comparison.account
        wanted = self._float_runs(comparison.wanted)

        def run(sample: Sample) -> list[Array]:
            inputs = {value: as_stored(value, sample[name]).reshape(value.shape) for name, _, value in finished.inputs}
            return comparison.add(interpreter, inputs, wanted[account.samples])

        for _ in self._feed.play(run):
            self._progress("measuring accuracy", account.samples, len(wanted))
        return account
