"""Conditions and loops in a format that has neither."""

from collections.abc import Callable

from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.parsers.scope import Scope


def either_branch(scope: Scope, condition: Value, branch: Callable[[bool], list[Value]]) -> list[Value]:
    """Takes the branch that a constant condition picks. Otherwise computes both, and selects."""
    if condition.is_constant:
        return branch(bool(condition.data.all()))
    b, state = scope.b, scope.conversion.state
    writes = state.writes
    pairs = list(zip(branch(True), branch(False), strict=True))
    if state.writes != writes or any(first.info != second.info for first, second in pairs):
        raise UnsupportedModelError(
            "the condition depends on the input data, and the branches differ in shape or change state; "
            "the .armnn format cannot express that"
        )
    results = [b.select(b.reshape(condition, ()), b.dequantize(first), b.dequantize(second)) for first, second in pairs]
    return [
        b.quantize(result, first.data_type, first.quantization) if first.quantization else result
        for result, (first, _) in zip(results, pairs)
    ]


def repeats(condition: Value) -> bool:
    if not condition.is_constant:
        raise UnsupportedModelError(
            "the number of rounds depends on the input data; the .armnn format cannot express a loop"
        )
    return bool(condition.data.all())
