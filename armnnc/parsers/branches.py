"""Conditions and loops in a format that has neither."""

from collections.abc import Callable

from armnnc.builder import Builder, demands
from armnnc.builder.lengths import Size, computed, counted, highest, lowest
from armnnc.builder.padded import Padding, open_axes, padding_of, plain, sizes_of, with_sizes
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.parsers.registry import NotConstantError
from armnnc.parsers.scope import Scope

# None stands for an output that nothing reads.
Results = list[Value | None]


def either_branch(scope: Scope, condition: Value, branch: Callable[[bool], Results]) -> Results:
    """Takes the branch that a constant condition picks. Otherwise computes both, and selects."""
    if condition.is_constant:
        return branch(bool(condition.data.all()))
    b, conversion = scope.b, scope.conversion
    writes = conversion.state.writes
    conversion.undecided.append(condition)
    holds = b.reshape(plain(b, condition), ())
    with b.speculating():
        with demands.only_if(b, holds):
            if_so = branch(True)
        with demands.only_if(b, b.logical_not(holds)):
            pairs = list(zip(if_so, branch(False), strict=True))
    if conversion.state.writes != writes or not all(
        _can_merge(first, second) for first, second in pairs if first and second
    ):
        raise UnsupportedModelError(
            "the condition depends on the input data, and the branches differ in shape or change state; "
            "the .armnn format cannot express that"
        )
    conversion.undecided.pop()
    return [first and second and _merged(b, holds, first, second) for first, second in pairs]


def _can_merge(first: Value, second: Value) -> bool:
    if open_axes(first) or open_axes(second):
        is_quantized = first.quantization or second.quantization
        return (first.rank, first.data_type) == (second.rank, second.data_type) and not is_quantized
    return first.info == second.info


def _merged(b: Builder, condition: Value, first: Value, second: Value) -> Value:
    if open_axes(first) or open_axes(second):
        return _of_either_length(b, condition, first, second)
    result = b.select(condition, b.dequantize(plain(b, first)), b.dequantize(plain(b, second)))
    return b.quantize(result, first.data_type, first.quantization) if first.quantization else result


def _of_either_length(b: Builder, condition: Value, first: Value, second: Value) -> Value:
    def either(pair: tuple[Size, Size]) -> Size:
        count = b.select(condition, *(computed(b, size, rows=0) for size in pair))
        return counted(count, max(map(highest, pair)), min(map(lowest, pair)), sources=pair)

    pairs = list(zip(sizes_of(first), sizes_of(second), strict=True))
    sides = [
        b.pad(side, [(0, max(map(highest, pair)) - size) for pair, size in zip(pairs, side.shape)])
        for side in (plain(b, first), plain(b, second))
    ]
    sizes = [pair[0] if pair[0] == pair[1] else either(pair) for pair in pairs]
    padding = padding_of(*(side for side in (first, second) if side.size)) & Padding.POSITIONS
    return with_sizes(b, b.select(condition, *sides), sizes, padding)


class _OpenLoopError(NotConstantError):
    def __init__(self, condition: Value) -> None:
        super().__init__("the number of rounds", condition)

    def __str__(self) -> str:
        return "the .armnn format cannot express a loop, so the number of rounds must be constant"


def repeats(condition: Value) -> bool:
    if not condition.is_constant:
        raise _OpenLoopError(condition)
    return bool(condition.data.all())
