"""Finds the input, output or other thing that a user means by a name."""

import difflib
from collections.abc import Iterable, Sequence

from armnnc.errors import UsageError
from armnnc.network import Network


def suggestion(name: str, candidates: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(candidates), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def find_by_name(name: str | int, names: Sequence[str], what: str) -> int:
    """A name, a position, or nothing at all where there is only one."""
    if name in names:
        return names.index(name)
    if str(name).isdecimal() and int(name) < len(names):
        return int(name)
    if name == "" and len(names) == 1:
        return 0
    problem = f"there is no {what} {name!r}" if name != "" else f"name the {what}"
    raise UsageError(f"{problem}{suggestion(str(name), names)} (the {what}s: {', '.join(map(repr, names)) or 'none'})")


def signature_aliases(network: Network) -> dict[str, str]:
    """The input for each further name that a TfLite signature has for one."""
    names, signature = {binding.name for binding in network.inputs}, network.record.signature_names.inputs
    return {alias: name for name, alias in signature.items() if alias not in names}
