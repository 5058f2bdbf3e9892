"""A file's contract in a user's words, for tables, reports, errors and the header."""

from armnnc.network.contract import Cache, Contract, Limits, Mask, Picture, State, StoredArray
from armnnc.network.graph import Network, hosted_graphs

_REASONS = {
    "stated": "as --range stated",
    "table": "the size of its table",
    "index": "which is more than its table allows",
    "exact": "for which its arithmetic is exact",
    "float16": "for which float16 has room",
}
_WAYS_OUT = {
    "stated": "Convert it again with a wider --range",
    "table": "The model has no entry for that index",
    "index": "The model has no entry for the index that follows from it",
    "exact": "Convert it again with a --range for the numbers that you have",
    "float16": "Check the input's scale, or convert again with --data or a --range that goes so far",
}


def _range_text(low: float, high: float) -> str:
    return f"{low:.10g} to {high:.10g}"


def fixed_text(stored: StoredArray) -> str:
    array = stored.array()
    if not array.size:
        return "empty"
    return (
        f"fixed at {array.flat[0]!s}" if (array == array.flat[0]).all() else f"fixed at the given {stored.shape} values"
    )


def breach_text(subject: str, limits: Limits) -> str:
    """The first {} stands for the number that was found. A guard has no `subject`."""
    if limits.reason == "room":
        return (
            f"a length has reached {{}}, and the file has room for {limits.high:.0f} at {limits.place}. Convert it "
            "with a larger --max-rows, or ask to truncate, which gives the shortened result"
        )
    subject = subject or f"a tensor that {limits.place} computes from the inputs"
    allowed = _range_text(limits.low, limits.high)
    return f"{{}} in {subject} is outside {allowed}, {_REASONS[limits.reason]}. {_WAYS_OUT[limits.reason]}"


def _role_text(contract: Contract, name: str) -> str:
    stated = contract.input(name)
    match role := stated.role:
        case Mask():
            return f"mask, {role.seen:g} where seen and {role.hidden:g} where hidden"
        case Picture() if role.order:
            return f"frames of {role.order.upper()} bytes"
        case State() | Cache() if stated.is_supplied:
            return f"{role.kind}, from {role.output!r}"
    return role.kind


def input_text(contract: Contract, name: str) -> str:
    stated = contract.input(name)
    parts = [_role_text(contract, name)]
    if stated.is_supplied:
        parts.append("supplied")
    if stated.limits:
        parts.append(_range_text(*stated.range))
    if stated.mixes_rows:
        parts.append("one row, since the model combines rows")
    return "; ".join(parts)


def output_text(contract: Contract, name: str) -> str:
    if name in contract.padded:
        axis, count = contract.padded[name]
        return f"padded on axis {axis}; {count!r} says how many entries are real"
    fed_to = contract.fed_back.get(name)
    return "" if fed_to is None else f"goes to {fed_to!r}"


def other_terms(network: Network) -> list[str]:
    """What concerns no binding of the file."""
    contract = hosted_graphs(network)[0][1].contract
    terms = [
        f"input {name!r} is {fixed_text(stored)}" for name, stored in contract.fixed.items() if 0 not in stored.shape
    ]
    if decoding := contract.decoding:
        terms.append(f"a run reads {decoding.tokens_per_run} of up to {decoding.capacity} tokens")
    for limits in contract.guards.values():
        if limits.reason == "room":
            terms.append(f"{limits.place} has room for {limits.high:.0f} entries")
        else:
            terms.append(f"{limits.place} needs numbers from {_range_text(limits.low, limits.high)}")
    return list(dict.fromkeys(terms))
