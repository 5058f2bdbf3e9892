"""Recipes that read an image between its pixels, at positions that are known only at run time."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from armnnc.builder import Builder, functions, gathering
from armnnc.builder.emitter import I32
from armnnc.network import Value


class Tap(NamedTuple):
    """Whole positions along one axis, as floats, with their weights unless those are all 1."""

    place: Value
    weight: Value | None = None


def linear_taps(b: Builder, position: Value) -> list[Tap]:
    low = b.floor(position)
    share = b.sub(position, low)
    return [Tap(low, b.linear(share, -1, 1)), Tap(b.add(low, 1.0), share)]


def cubic_taps(b: Builder, position: Value) -> list[Tap]:
    """Keys' kernel, with a = -0.75."""
    low = b.floor(position)
    share = b.sub(position, low)
    weights = ((0, -0.75, 1.5, -0.75), (1, 0, -2.25, 1.25), (0, 0.75, 1.5, -1.25), (0, 0, -0.75, 0.75))
    return [Tap(b.add(low, at), functions.polynomial(b, share, each)) for at, each in enumerate(weights, -1)]


def zero_outside(b: Builder, tap: Tap, size: int) -> Tap:
    inside = b.clamp(tap.place, 0, size - 1)
    counts = b.relu(b.linear(b.abs(b.sub(tap.place, inside)), -1, 1))
    return Tap(inside, b.mul(tap.weight, counts) if tap.weight else counts)


def clamped(b: Builder, taps: list[Tap], size: int) -> list[Tap]:
    return [Tap(b.clamp(place, 0, size - 1), weight) for place, weight in taps]


def sample(b: Builder, x: Value, taps: Sequence[Sequence[Tap]]) -> Value:
    """From [batch, *sizes, channels] to [batch, *points, channels]. Each axis has taps of [batch, *points]."""
    batch, *sizes, channels = x.shape
    rows, terms = b.reshape(x, (batch, -1, channels)), []
    for corner in product(*taps):
        offsets = [b.mul(b.cast(tap.place, I32), prod(sizes[axis + 1 :])) for axis, tap in enumerate(corner)]
        term = gathering.gather(b, rows, b.total(offsets), 1, batch_dims=1)
        for weight in filter(None, (tap.weight for tap in corner)):
            term = b.mul(term, b.expand_dims(weight, -1))
        terms.append(term)
    return b.total(terms)
