"""Recipes that read an image between its pixels, at positions that are known only at run time."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from armnnc.builder.emitter import I32
from armnnc.builder.fourier import Fourier
from armnnc.network import Value


class Tap(NamedTuple):
    """Whole positions along one axis, as floats, with their weights unless those are all 1."""

    place: Value
    weight: Value | None = None


class Sampling(Fourier):
    def linear_taps(self, position: Value) -> list[Tap]:
        low = self.floor(position)
        share = self.sub(position, low)
        return [Tap(low, self.linear(share, -1, 1)), Tap(self.add(low, 1.0), share)]

    def cubic_taps(self, position: Value) -> list[Tap]:
        """Keys' kernel, with a = -0.75."""
        low = self.floor(position)
        share = self.sub(position, low)
        weights = ((0, -0.75, 1.5, -0.75), (1, 0, -2.25, 1.25), (0, 0.75, 1.5, -1.25), (0, 0, -0.75, 0.75))
        return [Tap(self.add(low, at), self.polynomial(share, each)) for at, each in enumerate(weights, -1)]

    def zero_outside(self, tap: Tap, size: int) -> Tap:
        inside = self.clamp(tap.place, 0, size - 1)
        counts = self.relu(self.linear(self.abs(self.sub(tap.place, inside)), -1, 1))
        return Tap(inside, self.mul(tap.weight, counts) if tap.weight else counts)

    def sample(self, x: Value, taps: Sequence[Sequence[Tap]]) -> Value:
        """From [batch, *sizes, channels] to [batch, *points, channels]. Each axis has taps of [batch, *points]."""
        batch, *sizes, channels = x.shape
        rows, terms = self.reshape(x, (batch, -1, channels)), []
        for corner in product(*taps):
            offsets = [self.mul(self.cast(tap.place, I32), prod(sizes[axis + 1 :])) for axis, tap in enumerate(corner)]
            term = self.gather(rows, self.total(offsets), 1, batch_dims=1)
            for weight in filter(None, (tap.weight for tap in corner)):
                term = self.mul(term, self.expand_dims(weight, -1))
            terms.append(term)
        return self.total(terms)
