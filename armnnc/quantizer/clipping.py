"""Chooses the range of a tensor by the error that rounding and clipping make, as its readers see it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from armnnc.builder.emitter import F32
from armnnc.network import Layer, Quantization, Tensor, TensorInfo, Trait, Value
from armnnc.network.graph import Readers
from armnnc.network.tensor import Array
from armnnc.passes.matching import clamp_bounds
from armnnc.quantizer.recipe import Recipe
from armnnc.quantizer.statistics import Histogram
from armnnc.quantizer.weights import spanning
from armnnc.reference.evaluate import evaluate

_SHARES = 2 ** -np.concatenate([np.arange(0, 1, 1 / 12), np.arange(1, 5, 1 / 4)])
Curve = Callable[[Array], Array]


def round_trip(real: Array, steps: Quantization) -> Array:
    """What is left of the values in int8."""
    scale = np.float32(steps.scale)
    return np.asarray(np.rint(real / scale).clip(-128 - steps.offset, 127 - steps.offset) * scale)


def _curve_after(value: Value, readers: Readers, recipe: Recipe) -> Curve:
    """The elementwise functions that follow. After a Sigmoid, say, nobody can tell -20 from -10."""
    known, layers = [value], list[Layer]()
    for each in known:
        for layer in readers[each]:
            if (
                layer is None
                or layer in layers
                or len(layers) >= recipe.most_followed
                or layer.outputs[0].data_type is not F32
            ):
                continue
            is_elementwise = layer.traits & (Trait.UNARY | Trait.BINARY) and Trait.DISCONTINUOUS not in layer.traits
            has_operands = all(v in known or (v.is_constant and v.size == 1) for v in layer.inputs)
            if has_operands and (is_elementwise or Trait.MOVES_DATA in layer.traits):
                layers.append(layer)
                known.append(layer.output)
    ends = [each for each in known if any(reader not in layers for reader in readers[each])] or [value]

    def curve(points: Array) -> Array:
        info, held = TensorInfo(points.shape), {value: points}
        for layer in layers:
            arrays = [held[v] if v in held else np.broadcast_to(v.data.ravel(), points.shape) for v in layer.inputs]
            if Trait.MOVES_DATA not in layer.traits:
                arrays = evaluate(layer.descriptor, [Tensor(info, array) for array in arrays], [info])
            held[layer.output] = arrays[0]
        return np.stack([held[end] for end in ends])

    return curve


def telling_range(value: Value, low: float, high: float, readers: Readers, recipe: Recipe) -> tuple[float, float]:
    """The part of its range in which the functions that follow still change: from -3 up, for HardSwish."""
    if not any(layer and Trait.UNARY in layer.traits for layer in readers[value]):
        return low, high
    curve, ends = _curve_after(value, readers, recipe), []
    with np.errstate(all="ignore"):
        tolerance = recipe.flat * np.abs(np.diff(curve(np.array([-1, 1], np.float32))))
        for end in (low, high):
            inwards = np.linspace(end, 0, 256, dtype=np.float32)
            results = curve(inwards)
            is_flat = (np.abs(results - results[:, :1]) <= tolerance).all(0)
            ends.append(float(inwards[max(np.logical_and.accumulate(is_flat).sum() - 1, 0)]))
    return ends[0], ends[1]


@dataclass
class _Population:
    points: Array
    counts: Array
    curve: Curve

    def __post_init__(self) -> None:
        self._exact = self.curve(self.points)

    def error(self, steps: Quantization) -> float:
        with np.errstate(all="ignore"):
            squares = np.square(self.curve(round_trip(self.points, steps)) - self._exact, dtype=np.float64)
            return float(np.nansum(squares * self.counts))


def _grown(value: Value, points: Array, growth: float) -> Array:
    """As far as the layer that makes them can go."""
    low, high = clamp_bounds(value) or (-np.inf, np.inf)
    return (points * np.float32(growth)).clip(low, high)


def best_range(
    histograms: Mapping[Value, Histogram], readers: Readers | None, growths: Mapping[Value, float], recipe: Recipe
) -> Quantization:
    """One scale for these tensors. In other samples each may reach further than was seen, by its growth.

    With `readers`, the error is taken after the functions that follow.
    """
    populations, ends = [], [0.0, 0.0]
    for value, histogram in histograms.items():
        points, counts = histogram.points()
        growth = growths[value]
        points = np.concatenate([_grown(value, points, factor) for factor in (1, growth)])
        curve = np.atleast_2d if readers is None else _curve_after(value, readers, recipe)
        populations.append(_Population(points, np.tile(counts, 2), curve))
        low, high = _grown(value, np.array([histogram.low, histogram.high]), growth).tolist()
        ends = [min(ends[0], low), max(ends[1], high)]

    def error(ends: Sequence[float]) -> float:
        return sum(population.error(spanning(*ends)) for population in populations)

    for side in (0, 1):
        if ends[side] and recipe.clips:
            ends = min(([*ends[:side], share * ends[side], *ends[side + 1 :]] for share in _SHARES), key=error)
    if max(growths.values()) == 1:  # an image's evenly spaced levels can all fall midway between two steps
        ends = min((ends, [1.008 * end for end in ends]), key=error)
    return spanning(*ends)
