"""Runs source and file on the same samples, has each check look at them, and comes to a verdict."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from armnnc.errors import NetworkError
from armnnc.network import Network
from armnnc.options.conversion import Options
from armnnc.options.verification import VerifyOptions
from armnnc.parsers.scope import Lowerable
from armnnc.parsers.source import Node
from armnnc.progress import Progress
from armnnc.runner import RunnerError
from armnnc.verification import verdict
from armnnc.verification.accuracy.account import Account
from armnnc.verification.accuracy.results import POOR_SNR_DB
from armnnc.verification.checks.end_to_end import EndToEndCheck
from armnnc.verification.checks.int8_layers import Int8LayerCheck
from armnnc.verification.checks.layers import DynamicLayerCheck, LayerCheck
from armnnc.verification.checks.outputs import FormCheck, VarietyCheck
from armnnc.verification.checks.whole_file import Int8WholeFileCheck, WholeFileCheck
from armnnc.verification.execution.executors import ArmnnExecutor, Executor, ReferenceExecutor
from armnnc.verification.findings import Findings, Measured
from armnnc.verification.judges.tolerance import Standards
from armnnc.verification.ledger import Ledger
from armnnc.verification.pairing.dynamic import dynamic_nodes
from armnnc.verification.pairing.interface import check_interface, cuts_of
from armnnc.verification.pairing.pairs import MismatchError, Pairing
from armnnc.verification.sampling import Sampling
from armnnc.verification.source.process import CannotRunError, SourceProcess
from armnnc.verification.source.runtime import with_a_float_form
from armnnc.verification.state import CarriedState, initial_state
from armnnc.verification.trial import Check
from armnnc.verification.verdict import Outcome


def verify(
    graph: Lowerable, network: Network, path: Path, process: SourceProcess, options: Options, progress: Progress
) -> Outcome:
    """`network` is the file at `path`, read back."""
    try:
        pairing = Pairing(graph, network)
    except (MismatchError, NetworkError) as error:
        return verdict.rejected(error)

    def outcome_with(options: Options) -> Outcome:
        try:
            with ExitStack() as stack:
                return Verification(pairing, path, process, options, progress, stack).outcome()
        except CannotRunError as error:
            return verdict.not_verified(error)
        except (MismatchError, NetworkError) as error:
            return verdict.rejected(error, pairing)

    try:
        outcome = outcome_with(options)
    except RunnerError as error:
        # Under --no-strict, "not verified" writes the file, so a fault must not hide behind a runner's.
        plain = replace(
            options.verification, runner=None, runner_backends=(), runner_fp16=False, runner_fast_math=False
        )
        outcome = verdict.without_runner(outcome_with(replace(options, verification=plain)), error)
    return outcome if options.min_snr is None else verdict.with_required_accuracy(outcome)


def _standards(pairing: Pairing, executor: Executor, options: VerifyOptions, min_snr: float | None) -> Standards:
    half = pairing.has_float16 or options.runner_fp16 or options.runner_fast_math
    least_snr = POOR_SNR_DB if min_snr is None else min(min_snr, POOR_SNR_DB)
    return Standards(options, half, executor.accelerated, least_snr)


class Verification:
    def __init__(
        self,
        pairing: Pairing,
        path: Path,
        process: SourceProcess,
        options: Options,
        progress: Progress,
        stack: ExitStack,
    ) -> None:
        self._pairing, self._progress = pairing, progress
        network, verifying = pairing.network, options.verification
        cuts = cuts_of(pairing, options)
        self._notes = check_interface(pairing, cuts)
        network.validate()
        self._initial_state = initial_state(pairing, cuts)
        self._executor: Executor
        if verifying.runner:
            self._executor = ArmnnExecutor(stack, network, path, pairing.pairs, verifying, options.backend or "CpuRef")
        else:
            self._executor = ReferenceExecutor(network)
        self._is_floor_asked = options.min_snr is not None
        self._min_snr = options.min_snr if self._is_floor_asked else pairing.departures.record.min_snr
        standards = _standards(pairing, self._executor, verifying, self._min_snr)
        self._sampling = Sampling(pairing, process, verifying, standards)
        self._measured = 0

    def outcome(self) -> Outcome:
        if in_float := with_a_float_form(self._pairing):
            with suppress(CannotRunError):  # then the source as it is has to do
                return self._outcome(in_float)
        return self._outcome(())

    def _rounds(self, account: Account, in_float: Sequence[Node]) -> list[tuple[Sequence[Node], list[Check]]]:
        """For each pass over the samples: the nodes that the source computes in float, and the checks."""
        pairing, executor = self._pairing, self._executor
        needs_account = pairing.is_narrow or self._is_floor_asked or bool(dynamic_nodes(pairing))
        whole_file = Int8WholeFileCheck if pairing.is_requantized else WholeFileCheck
        end_to_end = (whole_file if executor.is_real else EndToEndCheck)(
            executor, account.inner if needs_account else ()
        )
        # The true file goes first, since it can fail where no probe file runs.
        overall = [end_to_end, FormCheck(), VarietyCheck(self._sampling.varies)]
        layers = Int8LayerCheck(pairing, executor) if pairing.is_requantized else LayerCheck(executor)
        if pairing.is_narrow:
            return [(in_float, [*overall, layers, account])]
        if in_float:
            return [(in_float, [FormCheck(), layers]), ((), [*overall, DynamicLayerCheck(executor)])]
        return [((), [*overall, layers])]

    def _outcome(self, in_float: Sequence[Node]) -> Outcome:
        pairing, ledger = self._pairing, Ledger(self._pairing)
        ledger.notes += self._notes
        account = Account(pairing, self._progress)
        if pairing.is_narrow:
            ledger.answers = account.new_answers()
        try:
            for nodes, checks in self._rounds(account, in_float):
                self._check_samples(nodes, checks, ledger)
        except (CannotRunError, RunnerError):
            if not ledger.has_failure:
                raise
        outcome = verdict.conclude(pairing, ledger, self._executor.describe())
        accuracy = account.result(ledger, self._sampling.origin, self._min_snr, self._sampling.labels)
        return verdict.with_accuracy(outcome, pairing, accuracy, is_asked=self._is_floor_asked)

    def _check_samples(self, in_float: Sequence[Node], checks: Sequence[Check], ledger: Ledger) -> None:
        state = CarriedState(self._initial_state, self._pairing.network, self._executor)
        with_wide = any(check.takes_wide_sample for check in checks)
        for trial in self._sampling.trials(state, in_float, with_wide=with_wide):
            for check in checks:
                if check.takes_wide_sample or not trial.is_wide:
                    self._enter(check.on(trial), ledger)
            # A real Arm NN can take minutes for a sample, and no later one changes this verdict.
            if self._executor.is_real and ledger.has_failure:
                break
        for check in checks:
            self._enter(check.finish(), ledger)

    def _enter(self, findings: Findings, ledger: Ledger) -> None:
        # Each tensor is measured twice on each sample, and once on the wide one.
        expected = (2 * self._sampling.count + 1) * len(ledger.entries)
        for pair, finding in findings:
            ledger.add(pair, finding)
            if isinstance(finding, Measured):
                self._measured += 1
                self._progress("verifying", min(self._measured, expected), expected)
