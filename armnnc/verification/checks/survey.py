"""Runs the file on every sample, and looks only at what it gives. That also says which samples need a closer look."""

from collections.abc import Iterable

from armnnc.accuracy.account import Account
from armnnc.network import Value
from armnnc.network.tensor import Array
from armnnc.reference.evaluator import Tensors
from armnnc.verification.execution.executors import Executor
from armnnc.verification.findings import Findings, Measured
from armnnc.verification.judges.closeness import Tolerance, judge
from armnnc.verification.judges.tolerance import Mode
from armnnc.verification.pairing.pairs import Pairing
from armnnc.verification.trial import Check, Trial

# As end to end, but a small channel beside a large one counts too.
_UNSUSPICIOUS = Tolerance(1e-6, 1e-3, floor=1e-5, channel_size=8)


class Survey(Check):
    """`differing` has the samples on which an output is not plainly the source's, each with its share of noise."""

    def __init__(self, pairing: Pairing, executor: Executor, account: Account | None) -> None:
        self._executor, self._account = executor, account
        self._outputs = [pair for pair in pairing if pair.is_output]
        self._bound = {binding.value for binding in pairing.network.outputs}
        self._inner = set(account.needs if account else ()) - self._bound
        # What it wants of the source.
        self.keys = [pair.key for pair in pairing if pair.is_output or pair.value in self._inner]
        self.differing: dict[int, float] = {}

    def _kept(self, computed: Iterable[tuple[Value, Array]]) -> Tensors:
        return {value: array for value, array in computed if value in self._bound or value in self._inner}

    def on(self, trial: Trial) -> Findings:
        inputs = trial.streamed_inputs
        trial.results = own = self._kept(self._executor.run(inputs))
        if self._executor.is_real and self._inner:
            own = self._kept(self._executor.run_layers(inputs, {})) | own
        for pair in self._outputs:
            if pair in trial.wanted.get(pair.value, ()):
                gap = trial.gap(pair, own[pair.value])
                yield pair, Measured(Mode.END_TO_END, gap)
                if judge(gap, _UNSUSPICIOUS if gap.want.dtype.kind == "f" else Tolerance()):
                    self.differing[trial.position] = max(gap.noise_share, self.differing.get(trial.position, 0))
        if self._account:
            # An output may be held in part elsewhere, and then its own pair is the last.
            want = {value: [*pairs.values()][-1] for value, pairs in trial.wanted.items()}
            self._account.add(want, own, lambda picks: self._executor.run_layers(inputs, picks))
