"""The search, on made-up choices."""

import pytest

from armnnc.quantizer.mixed_precision import Estimate
from armnnc.quantizer.recipe import Recipe
from armnnc.quantizer.search import Search


class TwoChoices:
    def __init__(self, dear):
        self._estimates = Estimate("cheap", 0.5, 0.01, 0), Estimate("dear", dear, 0.005, 0)

    def best(self, prices):
        return min(self._estimates, key=lambda each: each.cost + prices.noise * each.noise)


@pytest.mark.parametrize(
    ("dear", "miss", "at_any_cost", "wanted"),
    [(0.7, 0.3, False, "cheap"), (0.7, 0.3, True, "dear"), (0.7, 1, False, "dear"), (0.58, 0.3, False, "dear")],
)
def test_a_near_miss_is_taken_only_where_the_next_choice_is_far_dearer(dear, miss, at_any_cost, wanted):
    shortfall = {"cheap": miss, "dear": miss - 3}.__getitem__
    assert Search(TwoChoices(dear), Recipe()).first_to_reach(shortfall, at_any_cost=at_any_cost) == wanted
