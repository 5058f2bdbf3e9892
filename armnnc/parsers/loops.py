"""Loops in a format that has none: the file holds every round that the source can come to.

Once the data may have ended a loop, the rounds go on from each other's results whatever it says. So a counter stays a
constant, and a growing tensor keeps a static shape. At the end, the number of rounds chooses among their results.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from armnnc.builder import Builder, demands, offsets
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import Length, Size, counted, demand
from armnnc.builder.padded import plain, sizes_of, with_sizes
from armnnc.errors import NetworkError, UnsupportedModelError
from armnnc.limits import MAX_UNROLLED_STEPS, check_unrolled_steps
from armnnc.network import TensorInfo, Value
from armnnc.network.shapes import require
from armnnc.parsers.branches import ChoiceByNumber, Results, UndecidedError
from armnnc.parsers.registry import NotConstantError
from armnnc.parsers.scope import Scope
from armnnc.parsers.source import Node

LIMITS = f"up to {MAX_UNROLLED_STEPS} rounds; without a [bound](offsets.md#loops), it needs --max-rows"


class Loop(NamedTuple):
    """Both take the number of the round, and the carried values before it."""

    goes_on: Callable[[int, list[Value]], Value]
    # Gives the carried values after the round, and then those that the loop gathers.
    body: Callable[[int, list[Value]], list[Value]]


class UnboundedLoopError(NotConstantError):
    def __init__(self, condition: Value) -> None:
        super().__init__("without --max-rows, the greatest number of rounds", condition)


def unrolled(scope: Scope, node: Node, loop: Loop, initial: Sequence[Value], *, hidden: int = 0) -> Results:
    """The carried values at the end, but for the first `hidden` ones, and the gathered ones along a new first axis."""
    b = scope.b
    rounds = _Rounds(scope, loop, list(initial))
    rounds.lower()
    count = rounds.count()
    wanted = [key in scope.read for key in node.outputs]
    outcomes = list(zip(*rounds.carried, strict=True))[hidden:]
    if isinstance(position := count - rounds.certain, Length):
        choice = ChoiceByNumber(b, position)
        results = [choice.among(values) if is_read else None for values, is_read in zip(outcomes, wanted)]
    else:
        results = [values[position] for values in outcomes]
    for parts, is_read in zip(zip(*rounds.gathered), wanted[len(outcomes) :]):
        results.append(_stacked(b, parts, count) if is_read else None)
    return results


def _stacked(b: Builder, parts: Sequence[Value], count: Size) -> Value:
    whole = b.stack(parts, 0)
    return with_sizes(b, plain(b, whole), (count, *sizes_of(whole)[1:])) if isinstance(count, Length) else whole


class _Rounds:
    def __init__(self, scope: Scope, loop: Loop, initial: list[Value]) -> None:
        self._b, self._conversion, self._loop = scope.b, scope.conversion, loop
        # So many rounds run whatever the data is. For each later one, a scalar says whether the source gets there.
        self.certain = 0
        self.running: list[Value] = []
        # The carried values after the certain rounds, and after each later one.
        self.carried = [initial]
        self.gathered: list[list[Value]] = []

    def count(self) -> Size:
        b = self._b
        if not self.running:
            return self.certain
        taken = b.total([b.cast(each, F32) for each in self.running])
        return counted(b.cast(taken, I32), len(self.running)) + self.certain

    def lower(self) -> None:
        b, loop = self._b, self._loop
        while truth := offsets.truth_of(b, condition := loop.goes_on(self.certain, self.carried[0])):
            check_unrolled_steps(self.certain + 1)
            self.carried = [self._after(self.certain, self.carried[0])]
            self.certain += 1
        if truth is None:
            writes = self._conversion.state.writes
            with b.speculating():
                self._speculate(b.reshape(plain(b, condition), ()))
            if self._conversion.state.writes != writes:
                raise UndecidedError("it changes state", condition)

    def _after(self, number: int, carried: list[Value]) -> list[Value]:
        results = self._loop.body(number, carried)
        require(len(results) >= len(carried), "its body must give each carried value")
        self.gathered.append(results[len(carried) :])
        return results[: len(carried)]

    def _speculate(self, running: Value) -> None:
        b, most = self._b, None
        for number in range(self.certain, MAX_UNROLLED_STEPS):
            if most is not None and number >= most:
                demand(b, b.mul(b.cast(running, I32), number + 1), 0, number, "rounds")
                return
            if (condition := self._round(number, running)) is None:
                demand(b, b.mul(b.cast(running, I32), number + 1), 0, number, "fit")
                return
            if offsets.truth_of(b, condition) is False:
                return
            if len(self.running) == 2:
                most = self._room(number + 1, condition)
            running = b.logical_and(running, b.reshape(plain(b, condition), ()))
        check_unrolled_steps(MAX_UNROLLED_STEPS + 1)

    def _round(self, number: int, running: Value) -> Value | None:
        """The condition after it. None if the source would fail in it, as past the last row of what it reads."""
        b = self._b
        before = len(b.draft.demands)
        try:
            with demands.only_if(b, running):
                carried = self._after(number, self.carried[-1])
                condition = self._loop.goes_on(number + 1, carried)
        except (UnsupportedModelError, NetworkError) as error:
            if not (_is_a_misfit(error) and self._is_like_the_last()):
                raise
            del b.draft.demands[before:], self.gathered[number:]
            return None
        self.running.append(running)
        self.carried.append(carried)
        return condition

    def _is_like_the_last(self) -> bool:
        """Whether the next round differs from the last only in numbers and sizes. If not, armnnc may be at fault."""
        kinds = [[(type(each), each.is_constant, each.rank) for each in carried] for carried in self.carried[-2:]]
        return len(kinds) == 2 and kinds[0] == kinds[1]

    def _room(self, number: int, condition: Value) -> int | None:
        """None if the loop has a bound of its own. A round far ahead tells, since unrolling up to there is slow."""
        b, loop, max_rows = self._b, self._loop, self._b.assumptions.max_rows
        before = len(b.draft.demands)
        far = MAX_UNROLLED_STEPS - 1
        try:
            with b.speculating():
                carried = [_extrapolated(b, old, new, far - number) for old, new in zip(*self.carried[-2:])]
                if offsets.truth_of(b, loop.goes_on(far, carried)) is False:
                    return None
                if offsets.truth_of(b, loop.goes_on(far + 1, loop.body(far, carried)[: len(carried)])) is False:
                    return None
        except (UnsupportedModelError, NetworkError):
            return max_rows
        finally:
            del b.draft.demands[before:]
        if max_rows is None:
            raise UnboundedLoopError(condition)
        return max_rows


def _is_a_misfit(error: BaseException) -> bool:
    """Whether a node's operands break its rules, and no lack of armnnc's is the cause."""
    return isinstance(error, NetworkError) or isinstance(error.__cause__, NetworkError)


def _extrapolated(b: Builder, earlier: Value, later: Value, rounds: int) -> Value:
    """A carried value after so many more rounds, if it goes on counting or growing as it has."""
    if not type(earlier) is type(later) is Value or earlier.rank != later.rank:
        return later
    if earlier.shape != later.shape:
        shape = [max(new + (new - old) * rounds, 0) for old, new in zip(earlier.shape, later.shape)]
        return Value(TensorInfo(shape, later.data_type, later.quantization))
    if later.size != 1 or not (later.data_type.is_float or later.data_type.is_wide_integer):
        return later
    if earlier.is_constant and later.is_constant:
        return b.add(later, b.mul(b.sub(later, earlier), rounds))
    old, new = offsets.whole_number(b, earlier), offsets.whole_number(b, later)
    step = None if old is None or new is None else new - old
    return b.add(later, step * rounds) if isinstance(step, int) else later
