"""Decides the names and static shapes of a model's inputs and outputs from the source and the user's options."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from armnnc.builder.draft import Draft
from armnnc.errors import Blocker, UnsupportedModelError, UsageError
from armnnc.network.tensor import Shape
from armnnc.parsers.source import Dimension, Port
from armnnc.samples.names import find_by_name, suggestion

_BATCH_SYMBOL = re.compile(r"batch|^(b|bs)$", re.I)
_POSITIVE = "sizes must be positive; only a cache's length may be 0"
_IMAGE_SYMBOL = re.compile(r"height|width|^[hw]$", re.I)
_OTHER_SYMBOL = re.compile(r"seq|len|time|step|frame|token|sample|height|width", re.I)


def unique_names(names: Sequence[str], form: str = "{name}_{count}") -> list[str]:
    """Applications find a binding by its name, and the first match wins. `form` is that of a repeated name."""
    taken = set(names)
    result: dict[str, None] = {}
    for name in names:
        unique, count = name, 0
        while unique in result or (count and unique in taken):
            count += 1
            unique = form.format(name=name, count=count)
        result[unique] = None
    return list(result)


def _may_be_batch(axis: int, symbol: str) -> bool:
    return symbol.lower() == "n" or (axis == 0 and not _OTHER_SYMBOL.search(symbol))


def _terms(symbol: str) -> list[str]:
    """Exports name a mask's length as in `past_sequence_length + 1`."""
    return [term.strip() for term in symbol.split("+")]


def _size_of(symbol: str, sizes: Mapping[str, int]) -> Dimension:
    terms = [int(term) if term.isdecimal() else sizes.get(term) for term in _terms(symbol)]
    return sizes.get(symbol, symbol if None in terms else sum(filter(None, terms)))


def _flag(name: str, shape: Sequence[Dimension] | None) -> str:
    sizes = "D0,D1,..." if shape is None else ",".join(str(size) or f"D{axis}" for axis, size in enumerate(shape))
    return f"--shape {shlex.quote(f'{name}={sizes}')}"


def _advice(
    unresolved: Mapping[str, Sequence[Dimension] | None], sizes: Mapping[str, int], known: Collection[str]
) -> str:
    """One --dim for a symbol, however many inputs have it, and a --shape for an input with a nameless size."""
    nameless = {name: shape for name, shape in unresolved.items() if shape is None or "" in shape}
    named = [size for name, shape in unresolved.items() if name not in nameless for size in shape or ()]
    symbols = {
        term: None
        for size in named
        if isinstance(size, str)
        for term in (_terms(size) if all(term.isdecimal() or term in known for term in _terms(size)) else [size])
        if term not in sizes and not term.isdecimal()
    }
    dims = [shlex.quote(f"{symbol}={224 if _IMAGE_SYMBOL.search(symbol) else 16}") for symbol in symbols]
    flags = [*(f"--dim {each}" for each in dims), *(_flag(name, shape) for name, shape in nameless.items())]
    return f"Arm NN needs static shapes. Choose the sizes and add: {' '.join(flags)}"


def _note_batches(draft: Draft, names: Sequence[str]) -> None:
    if names:
        flags = "--dim or --shape" if len(names) > 1 else "--shape"
        subject = _first_and_others("input", names)
        draft.note("note", f"the open batch dimension of {subject} is set to 1; {flags} sets another")


def _first_and_others(role: str, names: Sequence[str]) -> str:
    return f"{role} {names[0]!r}" + (f" and {len(names) - 1} more" if len(names) > 1 else "")


def note_left_out(draft: Draft, role: str, names: Sequence[str]) -> None:
    if names:
        draft.note("note", f"Arm NN has no empty tensors, so the file leaves out {_first_and_others(role, names)}")


def note_doubles(draft: Draft, role: str, names: Sequence[str]) -> None:
    if names:
        draft.note("note", f"Arm NN has no double, so the file has float32 for {_first_and_others(role, names)}")


class StaticShapes(NamedTuple):
    shapes: list[Shape]
    # For some inputs, the open axis that was taken for a batch.
    guessed: dict[str, int]


def refusal_to_guess(ports: Sequence[Port], chosen: StaticShapes) -> UnsupportedModelError:
    blockers, unresolved = [], {}
    for port, shape in zip(ports, chosen.shapes):
        if (axis := chosen.guessed.get(port.name)) is not None and port.shape:
            symbol = port.shape[axis]
            named = f"{axis} ({symbol!r})" if symbol else f"{axis}"
            blockers.append(
                Blocker(
                    f"input {port.name!r}",
                    f"its open dimension {named} is no batch, since the model mixes values along it",
                )
            )
            unresolved[port.name] = [*shape[:axis], symbol, *shape[axis + 1 :]]
    return UnsupportedModelError(blockers, _advice(unresolved, {}, ()))


def static_shapes(
    draft: Draft, ports: Sequence[Port], shapes: Mapping[str | int, Sequence[int]], dims: Mapping[str, int]
) -> StaticShapes:
    names = unique_names([port.name for port in ports])
    given = {find_by_name(name, names, "input"): tuple(map(int, shape)) for name, shape in shapes.items()}
    symbols = dict.fromkeys(size for port in ports for size in port.shape or () if isinstance(size, str) and size)
    for symbol in dims.keys() - symbols.keys():
        listed = ", ".join(map(repr, symbols)) or "none"
        raise UsageError(f"no input has a dimension {symbol!r}{suggestion(symbol, symbols)} (the symbols: {listed})")
    if any(size < 0 for size in (*dims.values(), *(size for shape in given.values() for size in shape))):
        raise UsageError(_POSITIVE)

    sizes = dict(dims)
    for position, shape in given.items():
        declared = ports[position].shape
        if declared is not None and len(declared) != len(shape) and (declared, shape) != ((), (1,)):
            raise UsageError(
                f"input {names[position]!r} has rank {len(declared)}, but {list(shape)} has rank {len(shape)}"
            )
        sizes |= {symbol: size for symbol, size in zip(declared or (), shape) if isinstance(symbol, str) and symbol}
        if any(isinstance(fixed, int) and fixed != size for fixed, size in zip(declared or (), shape)):
            draft.note(
                "note",
                f"input {names[position]!r} is fixed at {list(declared or ())} in the source; using {list(shape)}",
            )
        given[position] = () if declared == () else shape

    result, blockers, unresolved, batched, guessed = [], [], {}, {}, {}
    for position, (name, port) in enumerate(zip(names, ports)):
        stated = given.get(position, port.shape)
        resolved = [_size_of(size, sizes) if isinstance(size, str) else size for size in stated or ()]
        for axis, size in enumerate(resolved):
            if isinstance(size, str) and (_BATCH_SYMBOL.search(size) or _may_be_batch(axis, size)):
                resolved[axis] = 1
                batched[name] = True
                guessed[name] = axis
        unknown = [
            f"{axis}" + (f" ({size!r})" if size else "") for axis, size in enumerate(resolved) if isinstance(size, str)
        ]
        if unknown or stated is None:
            reason = f"has open dimensions: {', '.join(unknown)}" if unknown else "has no stated shape"
            blockers.append(Blocker(f"input {name!r}", reason))
            unresolved[name] = None if stated is None else resolved
        result.append(tuple(size for size in resolved if isinstance(size, int)))
    if blockers:
        raise UnsupportedModelError(blockers, _advice(unresolved, sizes, symbols))
    if result and all(0 in shape for shape in result):
        raise UsageError(_POSITIVE)
    _note_batches(draft, list(batched))
    return StaticShapes(result, guessed)
