"""Finds the prices at which the best choice of forms keeps the accuracy floor, for the least cost."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache, partial
from math import inf, log, log10, sqrt

import numpy as np

from armnnc.quantizer.mixed_precision import Estimate, MixedPrecision, Prices
from armnnc.quantizer.plan import Choice
from armnnc.quantizer.recipe import Recipe

# Runs a choice, and gives the decibels that it lacks.
Shortfall = Callable[[Choice], float]

# From one price of noise to the next, of so many.
_STEP, _STEPS = 2**0.25, 192
_LOWEST_PRICE = 1e-3
# The search for a bargain ends where a decibel is offered ten times its worth.
_HIGHEST_OFFER = 10 * 10 / log(10)
_TINY = 1e-12


class Search:
    def __init__(self, forms: MixedPrecision, recipe: Recipe) -> None:
        self._forms, self._recipe = forms, recipe
        self._best = cache(self._best_at)

    def _best_at(self, noise_step: int, float_step: int) -> Estimate:
        noise, float_products = _LOWEST_PRICE * _STEP**noise_step, self._recipe.least_price_of_float * _STEP**float_step
        return self._forms.best(Prices(noise, float_products))

    def _float_step(self, noise_step: int, limit: float, start: int = 0) -> int:
        """The lowest price of float at which no more than that share of the multiply-accumulates is in float."""
        return _first(lambda each: self._best(noise_step, each).float_products <= limit, start, _STEPS)

    def _at(self, noise_step: int, limit: float) -> Estimate:
        return self._best(noise_step, self._float_step(noise_step, limit))

    def bargain(self) -> tuple[int, Estimate]:
        """The choice that is best if each decibel has the same worth, and the step of its price of noise."""
        found: list[tuple[int, Estimate]] = []
        worth, usual = self._recipe.price_of_a_decibel, self._recipe.usual_float_products
        # Below this price, the noise is worth less than a decibel is.
        first = log(worth / (self._at(0, usual).noise + _TINY) / _LOWEST_PRICE, _STEP)
        float_step = 0
        for step in range(max(int(first), 0), _STEPS, 2):
            float_step = self._float_step(step, usual, float_step)
            estimate = self._best(step, float_step)
            # A file without noise is all in float.
            if estimate.noise or not found:
                found.append((step, estimate))
            if not 0 < _LOWEST_PRICE * _STEP**step * estimate.noise < _HIGHEST_OFFER * worth:
                break
        return min(found, key=lambda each: each[1].cost + worth * 10 * log10(each[1].noise + _TINY))

    def first_to_reach(self, shortfall: Shortfall, *, at_any_cost: bool) -> Choice:
        """Each miss corrects the noise to aim for.

        If the floor is out of reach, the result is the most accurate that keeps some gain, or `at_any_cost`, all float.
        """
        recipe = self._recipe
        step, estimate = self.bargain()
        # The limit on float products about doubles, so that a near miss does not give up most of the gain. The usual
        # one is given up at once: it would force 8-bit forms that cost more than float.
        limits = np.geomspace(recipe.usual_float_products, 1 - recipe.least_gain_kept, 4)[1:].tolist()
        limits += [inf] if at_any_cost else []
        cheapest_below = partial(self._cheapest_below, step=step, limits=limits)
        missed = estimate
        for _ in range(recipe.most_trials):
            if (missing := shortfall(estimate.choice)) <= 0:
                missed, reached = _bisected(missed, estimate, -missing, shortfall, cheapest_below, recipe)
                is_dear = not at_any_cost and reached.cost - missed.cost > recipe.dear_step
                return (missed if is_dear and shortfall(missed.choice) <= recipe.harmless_miss_db else reached).choice
            better = cheapest_below(estimate.noise / 10 ** (min(missing + 0.1, 300) / 10))
            if better.noise >= estimate.noise:
                break
            missed, estimate = estimate, better
        return Choice() if at_any_cost else estimate.choice

    def _cheapest_below(self, noise: float, step: int, limits: list[float]) -> Estimate:
        """Under the first limit on float products at which there is one; or else the best under the last."""
        for limit in limits:
            found = self._at(_first(lambda each: self._at(each, limit).noise <= noise, step, _STEPS), limit)  # noqa: B023
            if found.noise <= noise:
                break
        return found


def _bisected(
    missed: Estimate,
    reached: Estimate,
    excess: float,
    shortfall: Shortfall,
    below: Callable[[float], Estimate],
    recipe: Recipe,
) -> tuple[Estimate, Estimate]:
    """The two, nearer together. A miss may be due to one clipped tensor, and then the next aim is far too high."""
    for _ in range(recipe.most_bisections):
        if excess < recipe.harmless_excess_db or missed is reached:
            break
        between = below(sqrt(missed.noise * reached.noise))
        if not reached.noise < between.noise < missed.noise:
            break
        if (missing := shortfall(between.choice)) <= 0:
            reached, excess = between, -missing
        else:
            missed = between
    return missed, reached


def _first(holds: Callable[[int], bool], start: int, last: int) -> int:
    """The first number from `start` on for which it holds, or else `last`. Near ones are found soonest."""
    low, stride = start, 1
    while (high := min(low + stride - 1, last)) < last and not holds(high):
        low, stride = high + 1, 2 * stride
    return bisect_left(range(high), True, low, key=holds)
