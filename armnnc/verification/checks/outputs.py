"""Checks that need no run of the file."""

from armnnc.builder.draft import Note
from armnnc.verification.findings import Failed, Findings
from armnnc.verification.pairing.departures import Padding, RowCount
from armnnc.verification.pairing.pairs import Pair
from armnnc.verification.trial import Check, Trial


class FormCheck(Check):
    """Each tensor has the source's shape, type and scale, and each padded output has room for the source's rows."""

    def on(self, trial: Trial) -> Findings:
        for pair, problem in trial.misfits.items():
            yield pair, Failed(problem)
        for pair in trial.pairing:
            if pair.is_output and isinstance(pair.fit, Padding) and pair.fit.drops_rows(trial.shapes[pair.key]):
                text = f"more than the {pair.fit.rows:,} entries that --max-rows has room for"
                yield pair, Note("warning", f"on a sample, the source gives output {pair.output!r} {text}")


class VarietyCheck(Check):
    """Warns of an output that the samples do not move, if they differ at all."""

    def __init__(self, samples_vary: bool) -> None:
        self._samples_vary = samples_vary
        self._hashes: dict[Pair, list[int]] = {}

    def on(self, trial: Trial) -> Findings:
        for wanted in trial.wanted.values():
            for pair, want in wanted.items():
                if pair.is_output and not isinstance(pair.fit, RowCount):
                    self._hashes.setdefault(pair, []).append(hash(want.tobytes()))
        yield from ()

    def finish(self) -> Findings:
        for pair, hashes in self._hashes.items():
            if self._samples_vary and len(hashes) > 1 and len(set(hashes)) == 1:
                text = "was the same for all inputs tried, so its own check shows little; try --data or --range"
                yield pair, Note("warning", f"output {pair.output!r} {text}")
