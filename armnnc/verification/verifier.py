"""Runs source and file on the same samples, has each check look at them, and comes to a verdict."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from armnnc.accuracy.account import Account, Pairs
from armnnc.accuracy.floor import Floor
from armnnc.accuracy.pictures import described
from armnnc.accuracy.results import Accuracy, WorstSample
from armnnc.errors import NetworkError
from armnnc.network import Network
from armnnc.network.record import Int8Record
from armnnc.options.conversion import Options
from armnnc.options.verification import VerifyOptions
from armnnc.parsers.scope import Lowerable
from armnnc.parsers.source import Node
from armnnc.progress import Progress
from armnnc.runner import RunnerError
from armnnc.verification import verdict
from armnnc.verification.checks.end_to_end import EndToEndCheck
from armnnc.verification.checks.int8_layers import Int8LayerCheck
from armnnc.verification.checks.layer_costs import LayerCosts
from armnnc.verification.checks.layers import DynamicLayerCheck, LayerCheck
from armnnc.verification.checks.outputs import FormCheck, VarietyCheck
from armnnc.verification.checks.survey import Survey
from armnnc.verification.checks.whole_file import Int8WholeFileCheck, WholeFileCheck
from armnnc.verification.execution.executors import ArmnnExecutor, Executor, ReferenceExecutor
from armnnc.verification.findings import Measured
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

# The outputs are judged on all samples, and the layers on so many, and on those whose outputs differ.
_JUDGED, _JUDGED_IF_NARROW, _WORST_JUDGED = 8, 2, 2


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
    least_snr = min(Floor().snr_db, Floor.of(min_snr).snr_db)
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
        self._shows_pictures = verifying.report_pictures

    def outcome(self) -> Outcome:
        if in_float := with_a_float_form(self._pairing):
            with suppress(CannotRunError):  # then the source as it is has to do
                return self._outcome(in_float)
        return self._outcome(())

    def _rounds(self, in_float: Sequence[Node], *, are_surveyed: bool) -> list[tuple[Sequence[Node], list[Check]]]:
        """For each pass over the layers: the nodes that the source computes in float, and the checks."""
        pairing, executor = self._pairing, self._executor
        whole_file = Int8WholeFileCheck if pairing.is_requantized else WholeFileCheck
        end_to_end = (whole_file if executor.is_real else EndToEndCheck)(executor, are_surveyed=are_surveyed)
        # The true file goes first, since it can fail where no probe file runs.
        overall = [end_to_end, FormCheck(), *([] if are_surveyed else [VarietyCheck(self._sampling.varies)])]
        layers = Int8LayerCheck(pairing, executor) if pairing.is_requantized else LayerCheck(executor)
        if in_float and not pairing.is_narrow:
            return [(in_float, [FormCheck(), layers]), ((), [*overall, DynamicLayerCheck(executor)])]
        return [(in_float, [*overall, layers])]

    def _account(self) -> Account | None:
        pairing = self._pairing
        if not (pairing.is_narrow or self._is_floor_asked or dynamic_nodes(pairing)):
            return None
        scaled = (pairing.departures.record.int8 or Int8Record()).equalized
        marks = {
            value: [pair.key for pair in pairs]
            for value, pairs in pairing.pairs.items()
            if any(pair.is_output or (pair.view.is_whole and pair.key not in scaled) for pair in pairs)
        }
        return Account(pairing.network, marks, self._sampling.origin)

    def _surveyed(self, in_float: Sequence[Node], account: Account | None, ledger: Ledger) -> set[int]:
        """Runs all samples, and gives those whose outputs differ. Where rounding makes all do, only the worst."""
        pairing, survey = self._pairing, Survey(self._pairing, self._executor, account)
        checks = [survey, FormCheck(), VarietyCheck(self._sampling.varies)]
        self._check_samples(
            in_float if pairing.is_narrow else (), checks, range(self._sampling.count), ledger, survey.keys
        )
        is_quantized = any(layer.outputs[0].data_type.is_quantized for layer in pairing.layers)
        most = _WORST_JUDGED if account or is_quantized or pairing.has_float16 else None
        return set(sorted(survey.differing, key=lambda position: -survey.differing[position])[:most])

    def _outcome(self, in_float: Sequence[Node]) -> Outcome:
        pairing, sampling, ledger, account = self._pairing, self._sampling, Ledger(self._pairing), self._account()
        ledger.notes += self._notes
        positions = set(sampling.some(_JUDGED_IF_NARROW if pairing.is_narrow else _JUDGED))
        are_surveyed = bool(account) or len(positions) < sampling.count
        costs = [LayerCosts(pairing, account)] if account and pairing.is_narrow else []
        try:
            positions |= self._surveyed(in_float, account, ledger) if are_surveyed else set()
            for nodes, checks in self._rounds(in_float, are_surveyed=are_surveyed):
                self._check_samples(nodes, [*checks, *costs], positions, ledger)
        except (CannotRunError, RunnerError):
            if not ledger.has_failure:
                raise
        outcome = verdict.conclude(pairing, ledger, self._executor.describe())
        if not account:
            return outcome
        outputs = account.outputs(Floor.of(self._min_snr), sampling.labels)
        costly = [layer for each in costs for layer in each.costliest()]
        worst = [self._described(account, each) for each in account.worst_samples]
        accuracy = Accuracy(account.samples, sampling.origin, outputs, costly, self._min_snr, worst)
        return verdict.with_accuracy(outcome, pairing, accuracy, is_asked=self._is_floor_asked)

    def _described(self, account: Account, sample: Pairs) -> WorstSample:
        name, pixels = self._sampling.shown(sample.number)
        # TensorFlow's own suppressions have their boxes so.
        rows_first = self._pairing.graph.format == "tflite" and len(account.choices.chosen) > 1
        return described(account, sample, name, pixels if self._shows_pictures else None, rows_first=rows_first)

    def _check_samples(
        self,
        in_float: Sequence[Node],
        checks: Sequence[Check],
        positions: Collection[int],
        ledger: Ledger,
        only: Sequence[str] | None = None,
    ) -> None:
        state = CarriedState(self._initial_state, self._pairing.network, self._executor)
        with_wide = any(check.takes_wide_sample for check in checks)
        # A tensor is measured twice on each sample and once on the wide one; in a survey, an output once on each.
        stage = "verifying" if only is None else "comparing outputs"
        expected = (2 * len(positions) + 1) * len(ledger.entries) if only is None else len(positions)
        measured = 0
        for done, trial in enumerate(
            self._sampling.trials(state, in_float, positions, only=only, with_wide=with_wide), 1
        ):
            for check in (each for each in checks if each.takes_wide_sample or not trial.is_wide):
                for pair, finding in check.on(trial):
                    ledger.add(pair, finding)
                    if isinstance(finding, Measured):
                        measured += 1
                        self._progress(stage, min(measured if only is None else done, expected), expected)
            # A real Arm NN can take minutes for a sample, and no later one changes this verdict.
            if self._executor.is_real and ledger.has_failure:
                break
        for check in checks:
            for pair, finding in check.finish():
                ledger.add(pair, finding)
