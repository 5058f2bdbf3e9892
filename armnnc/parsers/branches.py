"""Conditions in a format that has none: the file computes every outcome, and the data chooses one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from armnnc.builder import Builder, demands, gathering, offsets
from armnnc.builder.emitter import I32
from armnnc.builder.lengths import Length, Size, computed, counted, highest, lowest, table_of, tabulated
from armnnc.builder.padded import Padding, padding_of, plain, sizes_of, with_sizes
from armnnc.network import Value
from armnnc.parsers.lists import Listed, listed
from armnnc.parsers.registry import NotConstantError
from armnnc.parsers.scope import Scope

# None stands for an output that nothing reads.
Results = list[Value | None]


class UndecidedError(NotConstantError):
    """A condition that is known only at run time decides more than the numbers in some tensors."""

    def __init__(self, what: str, condition: Value) -> None:
        super().__init__(f"{what}, so its condition", condition)


def either_branch(scope: Scope, condition: Value, branch: Callable[[bool], Results]) -> Results:
    """Takes the branch that a constant condition picks. Otherwise computes both, and selects."""
    b, conversion = scope.b, scope.conversion
    if (is_known := offsets.truth_of(b, condition)) is not None:
        return branch(is_known)
    writes = conversion.state.writes
    conversion.undecided.append(condition)
    holds = b.reshape(plain(b, condition), ())
    with b.speculating(), demands.only_if(b, holds):
        if_so = branch(True)
    with b.speculating(), demands.only_if(b, b.logical_not(holds)):
        pairs = list(zip(if_so, branch(False), strict=True))
    if conversion.state.writes != writes:
        raise UndecidedError("a branch changes state", condition)
    choice = _Selection(b, holds)
    results = [first and second and choice.among([first, second]) for first, second in pairs]
    if all(first.shape == second.shape for first, second in pairs if first and second):
        conversion.undecided.remove(condition)
    return results


class _Choice(ABC):
    """Among the values that a tensor has in each outcome. Nothing of the others gets through, not even a NaN."""

    def __init__(self, b: Builder, decider: Value) -> None:
        self._b = b
        self._decider = decider

    @abstractmethod
    def _chosen(self, values: Sequence[Value]) -> Value:
        """Of plain values of one shape and type."""

    def among(self, values: Sequence[Value]) -> Value:
        b, first = self._b, values[0]
        if all(value is first for value in values):
            return first
        if isinstance(first, Listed):
            return self._among_lists(list(map(listed, values)))
        if len({(value.rank, value.data_type, value.quantization) for value in values}) > 1:
            raise UndecidedError("its results differ in rank or type from one outcome to another", self._decider)
        axes = list(zip(*map(sizes_of, values)))
        rooms = [max(map(highest, sizes)) for sizes in axes]
        sides = [b.pad(plain(b, each), [(0, room - size) for room, size in zip(rooms, each.shape)]) for each in values]
        padding = padding_of(*(value for value in values if value.size)) & Padding.POSITIONS
        return with_sizes(b, self._chosen(sides), list(map(self._size_among, axes)), padding)

    def _size_among(self, sizes: Sequence[Size]) -> Size:
        if len(set(sizes)) == 1:
            return sizes[0]
        count = self._chosen([computed(self._b, size, rows=0) for size in sizes])
        return counted(count, max(map(highest, sizes)), min(map(lowest, sizes)), sources=tuple(sizes))

    def _among_lists(self, lists: Sequence[Listed]) -> Value:
        b, last = self._b, lists[-1]
        if not any(each.stacked for each in lists):
            if len({each.length for each in lists}) == 1:
                return Listed([self.among(items) for items in zip(*(each.items for each in lists))])
            if all(each.items == last.items[: len(each.items)] for each in lists) and (whole := last.as_a_tensor(b)):
                length = self._size_among([each.length for each in lists])
                return Listed(stacked=b.slice(whole, 0, 0, length))
        tensors = [each.as_a_tensor(b) for each in lists]
        model = next(filter(None, tensors))
        nothing = b.full((0, *model.shape[1:]), 0, model.data_type)
        return Listed(stacked=self.among([tensor or nothing for tensor in tensors]))


class _Selection(_Choice):
    """The first of two if a scalar condition holds."""

    def _chosen(self, values: Sequence[Value]) -> Value:
        b, first = self._b, values[0]
        result = b.select(self._decider, *map(b.dequantize, values))
        return b.quantize(result, first.data_type, first.quantization) if first.quantization else result


class ChoiceByNumber(_Choice):
    """The value at a position, which is one count that takes each number from 0 on."""

    def __init__(self, b: Builder, position: Length) -> None:
        super().__init__(b, computed(b, position))
        self._position = position

    def _chosen(self, values: Sequence[Value]) -> Value:
        b = self._b
        rows = b.concat([b.reshape(value, (1, value.size)) for value in values], 0)
        return b.reshape(gathering.gather(b, rows, self._decider, 0), values[0].shape)

    def _size_among(self, sizes: Sequence[Size]) -> Size:
        numbers = [size for size in sizes if isinstance(size, int)]
        if len(numbers) < len(sizes):
            return super()._size_among(sizes)
        if len(steps := set(np.diff(numbers).tolist())) == 1:
            return self._position * int(steps.pop()) + numbers[0]
        table = np.array(numbers)[table_of(self._position)]
        b = self._b
        return tabulated(
            table, [self._position], lambda: gathering.gather(b, b.constant(numbers, I32), self._decider, 0)
        )
