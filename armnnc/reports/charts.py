"""Coordinates for the HTML report's charts, which are plain SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from armnnc.verification.results import Figures, TensorResult

LEFT, RIGHT, TOP, BOTTOM = 56, 950, 12, 232
PLOT_SIZE = 200
_LOWEST_DECADE, _HIGHEST_DECADE = -8, 1


class Mark(NamedTuple):
    x: float
    local: float | None
    accumulated: float | None
    tensor: TensorResult


def _height(decade: float) -> float:
    share = (min(max(decade, _LOWEST_DECADE), _HIGHEST_DECADE) - _LOWEST_DECADE) / (_HIGHEST_DECADE - _LOWEST_DECADE)
    return round(BOTTOM - share * (BOTTOM - TOP), 1)


def _error_height(figures: Figures | None) -> float | None:
    if figures is None:
        return None
    error = figures.max_rel_error
    return _height(_HIGHEST_DECADE if error is None else math.log10(error) if error else _LOWEST_DECADE)


def error_marks(tensors: Sequence[TensorResult]) -> list[Mark]:
    spacing = (RIGHT - LEFT) / len(tensors)
    return [
        Mark(
            round(LEFT + (position + 0.5) * spacing, 1),
            _error_height(tensor.local),
            _error_height(tensor.accumulated),
            tensor,
        )
        for position, tensor in enumerate(tensors)
    ]


def error_grid() -> list[tuple[float, str]]:
    labels = {_LOWEST_DECADE: f"\N{LESS-THAN OR EQUAL TO}1e{_LOWEST_DECADE}", 0: "1"}
    return [
        (_height(decade), labels.get(decade, f"1e{decade}")) for decade in range(_LOWEST_DECADE, _HIGHEST_DECADE, 2)
    ]


def scatter(points: Sequence[Sequence[float]]) -> tuple[float, float, list[tuple[float, float]]]:
    """The lowest and highest value, and the points in a square whose diagonal is agreement."""
    low, high = min(map(min, points)), max(map(max, points))
    scale = PLOT_SIZE / (high - low) if high > low else 0
    shift = 0 if scale else PLOT_SIZE / 2
    return (
        low,
        high,
        [(round((x - low) * scale + shift, 1), round(PLOT_SIZE - (y - low) * scale - shift, 1)) for x, y in points],
    )
