"""Holds the tensors of one run of the file against the source's."""

from collections.abc import Iterable

import numpy as np

from armnnc.network import Value
from armnnc.network.tensor import Array
from armnnc.parsers.source import Node
from armnnc.reference.numbers import FLOAT16_MAX
from armnnc.verification.checks.rounding import Miss, second_look
from armnnc.verification.findings import Failed, Findings, Measured, Passed, Unjudged
from armnnc.verification.judges.closeness import Tolerance, judge
from armnnc.verification.judges.decisions import Decision
from armnnc.verification.judges.figures import Gap, peak_of
from armnnc.verification.judges.rules import exceeded_bound, has_rule, judge_decision
from armnnc.verification.judges.tolerance import Mode, tolerance_for
from armnnc.verification.pairing.pairs import Pair
from armnnc.verification.trial import Trial

_FLOAT16_WIDE_PEAK = FLOAT16_MAX / 4


class TensorJudge:
    def __init__(self, trial: Trial, mode: Mode) -> None:
        self._trial, self._pairing, self._mode = trial, trial.pairing, mode
        self._regions, self._standards = trial.regions(mode), trial.standards
        # Through the state, what is not smooth anywhere may reach any output.
        self._is_state_smooth = not self._pairing.state or all(each.is_smooth for each in self._regions.values())

    def _base_tolerance(self, pair: Pair, dtype: np.dtype[np.generic]) -> Tolerance:
        return tolerance_for(dtype, self._regions[pair.value], self._standards, self._mode)

    def tolerance(self, pair: Pair, dtype: np.dtype[np.generic]) -> Tolerance:
        """On this sample."""
        tolerance = self._base_tolerance(pair, dtype)
        if dtype.kind == "f" and self._standards.options.atol is None:
            return tolerance.after_cancelling(max(map(peak_of, self._float_operands(pair)), default=0))
        return tolerance

    def is_judged(self, pair: Pair) -> bool:
        """End to end, rounding and decisions can take a sound file anywhere."""
        if self._mode is not Mode.END_TO_END:
            return True
        is_smooth = self._regions[pair.value].is_smooth and self._is_state_smooth
        return pair.is_output and is_smooth and not self._pairing.is_requantized

    def findings(self, tensors: Iterable[tuple[Value, Array]]) -> Findings:
        misses: list[Miss] = []
        decided: dict[Pair, Array] = {}
        for value, got in tensors:
            for pair in self._trial.wanted.get(value, ()):
                gap = self._trial.gap(pair, got)
                yield pair, Measured(self._mode, gap)
                if not self.is_judged(pair):
                    continue
                if pair.node and has_rule(pair.node) and not (pair.is_output and pair.fit):
                    decided[pair] = gap.got
                if miss := self._miss(pair, gap):
                    misses.append(miss)
                elif gap.count or (not pair.is_output and gap.excused < gap.want.size):
                    # Infinities in their right places are a result inside the network, where masks are made of them.
                    yield from self._passed(pair, gap)
                yield from self._unpaired_layers(pair)
        yield from self._settled(misses, decided)

    def _passed(self, pair: Pair, gap: Gap) -> Findings:
        if self._mode is Mode.LOCAL:
            yield pair, Passed(str(self._base_tolerance(pair, gap.want.dtype)))

    def _unpaired_layers(self, pair: Pair) -> Findings:
        if self._mode is Mode.LOCAL and (layer := self._regions[pair.value].unpaired):
            yield pair, Unjudged(f"the quantised layers before it, from {layer.name!r} on, match no source tensor")

    def _miss(self, pair: Pair, gap: Gap) -> Miss | None:
        # Most tensors pass without the operands' peaks, which take time to find.
        if not judge(gap, self._base_tolerance(pair, gap.want.dtype)):
            return None
        tolerance = self.tolerance(pair, gap.want.dtype)
        problem = judge(gap, tolerance)
        if not problem or (self._mode is Mode.WIDE and self._is_out_of_range(pair, gap)):
            return None
        return Miss(pair, gap, tolerance, problem)

    def _float_operands(self, pair: Pair) -> list[Array]:
        operands = (self._trial.shown.get(key) for key in (pair.node.reads if pair.node else ()))
        return [array for array in operands if array is not None and array.dtype.kind == "f"]

    def _comes_from_floats(self, pair: Pair) -> bool:
        """Whether, in the source, any of the nearest compared tensors before it holds real numbers."""
        waiting, seen = list(pair.node.reads if pair.node else ()), set()
        while waiting:
            key = waiting.pop()
            if (array := self._trial.shown.get(key)) is not None:
                if array.dtype.kind == "f" or self._pairing.graph.quantization(key):
                    return True
            elif key not in seen and key in self._pairing.makers:
                seen.add(key)
                waiting += self._pairing.makers[key].reads
        return False

    def _is_out_of_range(self, pair: Pair, gap: Gap) -> bool:
        """Whether the wide sample has left what the types were chosen for."""
        region, steps = self._regions[pair.value], self._pairing.graph.quantization(pair.key)
        is_integer = gap.want.dtype.kind in "iu"
        # A float that int32 cannot hold has no defined cast, and the source also quantises through one.
        if is_integer and not steps:
            return region.jumps and self._comes_from_floats(pair)
        if (
            is_integer
            and steps
            and any((np.abs(x) >= 2**31 * min(steps.scales)).any() for x in self._float_operands(pair))
        ):
            return True
        # In attention, say, float16 cannot hold the scores between two products finely enough.
        is_large = max(peak_of(gap.want), *map(peak_of, self._float_operands(pair)), 0) > _FLOAT16_WIDE_PEAK
        return self._standards.half and (region.products > 1 or is_large)

    def _decision(self, pair: Pair, node: Node, decided: dict[Pair, Array]) -> Decision:
        trial, region = self._trial, self._regions[pair.value]
        # Several values may hold one tensor. The later ones come from the source's own, and so show nothing.
        holders = {each.key: each for each in (*reversed(decided), pair) if each.key in node.writes}
        got = {
            key: each.in_source_layout(decided[each], (each.fit or np.asarray)(trial.whole[key]).shape)
            for key, each in holders.items()
        }
        # Unless the file has narrowed them, it decides on the very operands that the source does.
        fed = {each.key for value in trial.given(self._mode)[1] for each in trial.wanted[value]}
        tolerances = {
            key: Tolerance()
            if (key in fed or key not in self._pairing.makers) and not self._standards.half
            else tolerance_for(trial.whole[key].dtype, region, self._standards, self._mode)
            for key in node.reads
        }
        floats = self._base_tolerance(pair, np.dtype(np.float32))
        return Decision(self._pairing.graph, node, trial.whole, got, tolerances, floats.atol + floats.rtol)

    def _decision_problem(self, pair: Pair, decided: dict[Pair, Array]) -> str | None:
        """None if no rule applies."""
        if not (pair.node and pair in decided and all(key in self._trial.whole for key in pair.node.reads)):
            return None
        decision = self._decision(pair, pair.node, decided)
        if not (problem := judge_decision(decision)):
            return problem
        cause = exceeded_bound(decision, self._pairing.departures.record.max_candidates)
        # The bound is stated, and is not meant for inputs so far out.
        return "" if cause and self._mode is Mode.WIDE else problem + cause

    def _settled(self, misses: list[Miss], decided: dict[Pair, Array]) -> Findings:
        """A tie, or rounding that no tolerance allows for, may yet account for a miss."""
        unsettled = []
        for miss in misses:
            problem = self._decision_problem(miss.pair, decided)
            if problem == "":
                yield from self._passed(miss.pair, miss.gap)
            else:
                unsettled.append(miss._replace(broken_rule=problem or ""))
        for pair, finding in second_look(self._trial, self._mode, unsettled):
            if self._mode is Mode.LOCAL or isinstance(finding, Failed):
                yield pair, finding
