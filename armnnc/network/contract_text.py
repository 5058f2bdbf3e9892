"""A file's contract in a user's words, for tables, reports, errors and the header."""

from collections.abc import Sequence

from armnnc.network.contract import (
    Cache,
    Contract,
    Length,
    Lengths,
    Limits,
    Mask,
    OpenAxis,
    Picture,
    Primed,
    State,
    StoredArray,
)
from armnnc.network.graph import Network, hosted_graphs

_REASONS = {
    "stated": "as --range stated",
    "table": "the size of its table",
    "index": "which is more than its table allows",
    "exact": "for which its arithmetic is exact",
    "float16": "for which float16 has room",
    "length": "the room of the graph",
    "fit": "for which the model's shapes fit",
}
_WAYS_OUT = {
    "stated": "Convert it again with a wider --range",
    "table": "The model has no entry for that index",
    "index": "The model has no entry for the index that follows from it",
    "exact": "Convert it again with a --range for the numbers that you have",
    "float16": "Check the input's scale, or convert again with --data or a --range that goes so far",
    "length": "Leave it to the session",
    "fit": "If the source takes it, convert again with a --range for the offset, and --max-rows if outputs then vary",
}


def _range_text(low: float, high: float) -> str:
    return f"{low:.10g} to {high:.10g}"


def lengths_text(taken: Sequence[Lengths]) -> str:
    """What some graphs take together."""
    distinct = sorted(set(taken), key=lambda each: each.most)
    parts = [
        str(each.most)
        if each.least == each.most
        else f"{each.least} to {each.most}" + f" in steps of {each.step}" * (each.step > 1)
        for each in distinct
        if not any(
            other != each and all(n in other.numbers for n in (*each.numbers[:2], each.most)) for other in distinct
        )
    ]
    return " or ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def graph_text(contract: Contract) -> str:
    """The name of one of a file's graphs."""
    sizes = ", ".join(f"{symbol}={room}" for symbol, room in contract.rooms.items() if symbol != contract.filled)
    return ("the primer" if contract.is_primer else "the graph") + f" for {sizes}" * bool(sizes)


def _axes_text(axes: Sequence[OpenAxis]) -> str:
    symbols = dict.fromkeys(each.symbol or "the inputs' lengths" for each in axes)
    return f"its length follows {' and '.join(symbols)}" if axes else ""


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
    if limits.reason == "rounds":
        return (
            f"{limits.place} goes on to round {{}}, and the file has {limits.high:.0f}. Convert it with a larger "
            "--max-rows"
        )
    if limits.reason == "equal":
        return f"two lengths differ by {{}}, and {limits.place} needs them equal. Check the offsets and lengths given"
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
        case Picture():
            mean, std = (",".join(f"{number:g}" for number in each) for each in (role.mean, role.std))
            return f"picture, as (level - {mean}) / {std}"
        case Length() if role.symbol:
            return f"the length of {role.symbol}"
        case Primed():
            return f"cache, from the primer's {role.output!r}"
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
    if axes := contract.sizes_of(name):
        parts.append(_axes_text(axes))
    if stated.mixes_rows:
        parts.append("one row, since the model combines rows")
    return "; ".join(parts)


def output_text(contract: Contract, name: str) -> str:
    if name in contract.padded:
        axis, count = contract.padded[name]
        return f"padded on axis {axis}; {count!r} says how many entries are real"
    if (fed_to := contract.fed_back.get(name)) is None:
        return _axes_text(contract.trimmed.get(name, ()))
    role = contract.input(fed_to).role
    return f"new rows for {fed_to!r}" if isinstance(role, Cache) and role.axis is not None else f"goes to {fed_to!r}"


def other_terms(network: Network) -> list[str]:
    """What concerns no binding of the file."""
    contracts = [each.contract for _, each in hosted_graphs(network)]
    contract = contracts[-1]
    terms = [
        f"input {name!r} is {fixed_text(stored)}" for name, stored in contract.fixed.items() if 0 not in stored.shape
    ]
    decoding = contract.decoding
    for symbol in (each for each in contract.lengths if not (decoding and each in (decoding.tokens, decoding.filled))):
        taken = [each.lengths[symbol] for each in contracts if symbol in each.lengths]
        sizes = ", ".join(map(str, sorted({each.most for each in taken})))
        terms.append(f"{symbol} may be {lengths_text(taken)}, in graphs for {sizes}; a plain host gets the largest")
    if decoding:
        counts = [Lengths(*[each.decoding.tokens_per_run] * 2) for each in contracts if each.decoding]
        terms.append(f"a run reads {lengths_text(counts)} of up to {decoding.capacity} tokens")
    if primers := [each for each in contracts if each.is_primer]:
        given = ", ".join(repr(name) for name, each in primers[0].inputs.items() if not each.is_supplied)
        terms.append(f"the first run makes the encoder's caches from {given}")
    for limits in contract.guards.values():
        if limits.reason == "room":
            terms.append(f"{limits.place} has room for {limits.high:.0f} entries")
        elif limits.reason == "rounds":
            terms.append(f"{limits.place} has room for {limits.high:.0f} rounds")
        elif limits.reason == "equal":
            terms.append(f"{limits.place} needs operands of equal lengths")
        else:
            terms.append(f"{limits.place} needs numbers from {_range_text(limits.low, limits.high)}")
    return list(dict.fromkeys(terms))
