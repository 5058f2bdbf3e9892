"""Decides the names and static shapes of a model's inputs and outputs from the source and the user's options."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from armnnc.builder.draft import Draft
from armnnc.errors import Blocker, UnsupportedModelError, UsageError
from armnnc.network.contract import OpenAxis
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Shape
from armnnc.parsers.source import Dimension, Port
from armnnc.samples.names import suggestion

_BATCH_SYMBOL = re.compile(r"batch|^(b|bs|n)$", re.I)
_POSITIVE = "sizes must be positive; only a cache's length may be 0"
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
    return bool(_BATCH_SYMBOL.search(symbol)) or (axis == 0 and not _OTHER_SYMBOL.search(symbol))


def _terms(symbol: str) -> list[str]:
    """Exports name a mask's length as in `past_sequence_length + 1`."""
    return [term.strip() for term in symbol.split("+")]


def _open_terms(symbol: str) -> list[str]:
    return [term for term in _terms(symbol) if term and not term.isdecimal()]


def _substituted(size: Dimension, sizes: Mapping[str, Dimension], symbols: Collection[str]) -> Dimension:
    """With those sizes in place of their symbols. A sum counts as one symbol unless all its terms are `symbols`."""
    if isinstance(size, int) or size in sizes or not set(_open_terms(size)) <= set(symbols):
        return sizes.get(size, size) if isinstance(size, str) else size
    terms = [int(term) if term.isdecimal() else sizes.get(term, term) for term in _terms(size)]
    return " + ".join(map(str, terms)) if any(isinstance(term, str) for term in terms) else sum(map(int, terms))


def _flag(name: str, shape: Sequence[Dimension] | None) -> str:
    sizes = "SIZE,SIZE,..." if shape is None else ",".join(str(size) or "SIZE" for size in shape)
    return f"--shape {shlex.quote(f'{name}={sizes}')}"


class OpenSizesError(UnsupportedModelError):
    """`shapes` has the inputs with open sizes. Each of those is a symbol that --dim could set, or is nameless."""

    def __init__(
        self, blockers: Sequence[Blocker], shapes: Mapping[str, Sequence[Dimension] | None], known: Collection[str] = ()
    ) -> None:
        self.shapes = shapes
        nameless = {name: shape for name, shape in shapes.items() if shape is None or "" in shape}
        terms = (
            _open_terms(size) if set(_open_terms(size)) <= set(known) else [size]
            for size in symbols_of(shapes.values())
        )
        self.symbols = list(dict.fromkeys(term for each in terms for term in each))
        dims = (f"--dim {shlex.quote(f'{symbol}=SIZE')}" for symbol in self.symbols)
        flags = " ".join([*dims, *(_flag(name, shape) for name, shape in nameless.items())])
        several = " For inputs whose length varies, list several, as in 8,32,128." if self.symbols else ""
        super().__init__(blockers, f"Arm NN needs static shapes.{several} Choose the sizes and add: {flags}")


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
    """By the name of each input."""

    shapes: dict[str, Shape]
    # As the source and --shape state them, with the symbols that have one size replaced by it.
    stated: dict[str, tuple[Dimension, ...]]
    # The first open axis of some inputs that was taken for a batch, then the second, and so on.
    guessed: list[dict[str, int]]

    def axes_with(self, symbol: str) -> dict[str, tuple[OpenAxis, ...]]:
        """For a symbol that has several sizes."""
        found: dict[str, tuple[OpenAxis, ...]] = {}
        for name, stated in self.stated.items():
            terms = ([size] if size == symbol else _terms(str(size)) for size in stated)
            axes = [
                OpenAxis(axis, symbol, each.count(symbol), sum(int(term) for term in each if term.isdecimal()))
                for axis, each in enumerate(terms, -len(stated))
                if symbol in each
            ]
            found |= {name: tuple(axes)} if axes else {}
        return found


def refusal_to_guess(chosen: StaticShapes, axes: Mapping[str, int]) -> UnsupportedModelError:
    blockers, unresolved = [], {}
    for name, axis in axes.items():
        symbol = chosen.stated[name][axis]
        named = f"{axis} ({symbol!r})" if symbol else f"{axis}"
        reason = f"its open dimension {named} is no batch, since the model mixes values along it"
        blockers.append(Blocker(f"input {name!r}", reason))
        unresolved[name] = with_size(chosen.shapes[name], axis, symbol)
    error = OpenSizesError(blockers, unresolved)
    return UnsupportedModelError(blockers, error.advice)


def _with_given_shapes(
    draft: Draft, ports: Mapping[str, Port], given: Mapping[str, Sequence[Dimension]]
) -> tuple[dict[str, Sequence[Dimension] | None], dict[str, Dimension]]:
    """Each input's shape, and what the given shapes make of the source's symbols."""
    shapes: dict[str, Sequence[Dimension] | None] = {name: port.shape for name, port in ports.items()}
    implied: dict[str, Dimension] = {}
    for name, shape in given.items():
        declared = ports[name].shape
        if declared is not None and len(declared) != len(shape) and (declared, tuple(shape)) != ((), (1,)):
            raise UsageError(f"input {name!r} has rank {len(declared)}, but {list(shape)} has rank {len(shape)}")
        pairs = list(zip(declared or (), shape))
        implied |= {symbol: size for symbol, size in pairs if isinstance(symbol, str) and symbol not in ("", size)}
        if any(isinstance(fixed, int) and fixed != size for fixed, size in pairs):
            draft.note("note", f"input {name!r} is fixed at {list(declared or ())} in the source; using {list(shape)}")
        shapes[name] = () if declared == () else shape
    return shapes, implied


def symbols_of(shapes: Iterable[Sequence[Dimension] | None]) -> dict[str, None]:
    return dict.fromkeys(size for shape in shapes for size in shape or () if isinstance(size, str) and size)


def require_symbols(names: Iterable[str], shapes: Iterable[Sequence[Dimension] | None]) -> None:
    symbols = symbols_of(shapes)
    for name in (name for name in names if name not in symbols):
        listed = ", ".join(map(repr, symbols)) or "none"
        raise UsageError(f"no input has a dimension {name!r}{suggestion(name, symbols)} (the symbols: {listed})")


def static_shapes(
    draft: Draft,
    ports: Mapping[str, Port],
    shapes: Mapping[str, Sequence[Dimension]],
    dims: Mapping[str, int],
    varying: Collection[str] = (),
) -> StaticShapes:
    """`varying` are the symbols that have other sizes in other graphs of the file."""
    given = {name: [size if isinstance(size, str) else int(size) for size in shape] for name, shape in shapes.items()}
    symbols = symbols_of([*(port.shape for port in ports.values()), *given.values(), list(dims)])
    numbers = (*dims.values(), *(size for shape in given.values() for size in shape if isinstance(size, int)))
    if min(numbers, default=0) < 0:
        raise UsageError(_POSITIVE)
    declared, implied = _with_given_shapes(draft, ports, given)
    single = {symbol: size for symbol, size in dims.items() if symbol not in varying}
    chosen, blockers, unresolved = StaticShapes({}, {}, []), [], {}
    for name, shape in declared.items():
        renamed = (size if name in given else _substituted(size, implied, symbols) for size in shape or ())
        chosen.stated[name] = tuple(_substituted(size, single, symbols) for size in renamed)
        sizes = [_substituted(size, dims, symbols) for size in chosen.stated[name]]
        batches = [axis for axis, size in enumerate(sizes) if isinstance(size, str) and _may_be_batch(axis, size)]
        for turn, axis in enumerate(batches):
            sizes[axis] = 1
            chosen.guessed.extend({} for _ in range(len(chosen.guessed), turn + 1))
            chosen.guessed[turn][name] = axis
        unknown = [f"{axis}" + f" ({size!r})" * bool(size) for axis, size in enumerate(sizes) if isinstance(size, str)]
        if unknown or shape is None:
            reason = f"has open dimensions: {', '.join(unknown)}" if unknown else "has no stated shape"
            blockers.append(Blocker(f"input {name!r}", reason))
            unresolved[name] = None if shape is None else sizes
        chosen.shapes[name] = tuple(size for size in sizes if isinstance(size, int))
    if blockers:
        raise OpenSizesError(blockers, unresolved, symbols)
    if ports and all(0 in shape for shape in chosen.shapes.values()):
        raise UsageError(_POSITIVE)
    _note_batches(draft, list(chosen.guessed[0]) if chosen.guessed else [])
    return chosen
