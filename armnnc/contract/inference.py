"""Finds the open sizes that only one number will do for, as the weights or another input fix them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from armnnc.contract.trials import Trials
from armnnc.errors import UnsupportedModelError, UsageError
from armnnc.options.conversion import Options
from armnnc.parsers.bindings import OpenSizesError
from armnnc.parsers.driver import Driver
from armnnc.parsers.scope import Lowerable

# Strides divide them, and layers are seldom so wide.
_GUESSES = (96, 160, 224, 352)
_MOST_ATTEMPTS = 80
_LOWERED = 2**62


class _Attempt(NamedTuple):
    """How many nodes were lowered, and the sizes among the operands of the one that failed."""

    progress: int
    sizes: frozenset[int]


class _Search:
    def __init__(self, graph: Lowerable, options: Options, at: Mapping[str, int]) -> None:
        self._at = at
        self._graph, self._options = graph, replace(options, kv_cache=False, state={}, max_rows=options.max_rows or 1)
        self._attempts: dict[tuple[int, ...], _Attempt] = {}

    def attempt(self, sizes: Mapping[str, int]) -> _Attempt:
        key = tuple(sizes.values())
        if key not in self._attempts:
            self._attempts[key] = (
                self._lowered(sizes) if len(self._attempts) < _MOST_ATTEMPTS else _Attempt(-1, frozenset())
            )
        return self._attempts[key]

    def _lowered(self, sizes: Mapping[str, int]) -> _Attempt:
        driver = Driver(self._graph, replace(self._options, dims={**self._options.dims, **sizes}), self._at)
        try:
            driver.run()
        except UsageError:
            return _Attempt(-1, frozenset())
        except UnsupportedModelError:
            if not driver.blocked:
                return _Attempt(-1, frozenset())
            node, values = driver.blocked[0], driver.scope.values
            operands = [values[key] for key in node.reads if key in values]
            listed = [
                each.data.ravel().tolist()
                for each in operands
                if each.is_constant and each.rank == 1 and each.size <= 8 and each.data_type.is_wide_integer
            ]
            found = [*(each.shape for each in operands), *listed]
            return _Attempt(node.position, frozenset(size for each in found for size in each if size > 0))
        return _Attempt(_LOWERED, frozenset())

    def improved(self, sizes: dict[str, int]) -> dict[str, int] | None:
        """One size is scaled so that some size at the failing node becomes another one there."""
        now = self.attempt(sizes)
        for symbol, size in sizes.items():
            own = [each for each in now.sizes if size % each == 0 or each % size == 0 or abs(each - size) < 8]
            scaled = {wanted * size // found for found in own for wanted in now.sizes if wanted * size % found == 0}
            shifted = {size + wanted - found for found in own for wanted in now.sizes}
            for candidate in sorted(scaled - {size}, reverse=True) + sorted(shifted - scaled, reverse=True):
                if candidate > 0 and self.attempt(sizes | {symbol: candidate}).progress > now.progress:
                    return sizes | {symbol: candidate}
        return None

    def is_fixed(self, sizes: dict[str, int], symbol: str) -> bool:
        """A table of positions fixes only how long an input can be."""
        others = [size for size in (2 * sizes[symbol], sizes[symbol] // 2) if size]
        return all(self._lowered(sizes | {symbol: size}).progress < _LOWERED for size in others)


def _fixed_sizes(graph: Lowerable, options: Options, at: Mapping[str, int], symbols: list[str]) -> dict[str, int]:
    if len(symbols) > len(_GUESSES):
        return {}
    search, guesses = _Search(graph, options, at), dict(zip(symbols, _GUESSES))
    sizes: dict[str, int] | None = guesses
    while sizes and search.attempt(sizes).progress < _LOWERED:
        sizes = search.improved(sizes)
    moved = {symbol: size for symbol, size in (sizes or {}).items() if size != guesses[symbol]}
    return {symbol: size for symbol, size in moved.items() if sizes and search.is_fixed(sizes, symbol)}


def with_inferred_sizes(
    graph: Lowerable, options: Options, at: Mapping[str, int], lower: Callable[[Options], Trials]
) -> Trials:
    """`lower` raises for the sizes that are left to the user."""
    try:
        return lower(options)
    except OpenSizesError as error:
        if not (found := _fixed_sizes(graph, options, at, error.symbols)):
            raise
    trials = lower(replace(options, dims={**options.dims, **found}))
    for symbol, size in found.items():
        trials.draft.note("note", f"the dimension {symbol!r} is {size}, since the model takes no other size")
    return trials
