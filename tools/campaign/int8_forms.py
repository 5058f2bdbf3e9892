"""Has --int8 build forms that dice have chosen, so that each meets each other, whatever the search would pick."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

from armnnc.quantizer.equalization import float_layers_of
from armnnc.quantizer.plan import Choice
from armnnc.quantizer.quantizing import Quantizer
from armnnc.quantizer.recipe import Recipe


@contextmanager
def forms_chosen_by(dice: random.Random) -> Iterator[None]:
    def choose(quantizer: Quantizer) -> Choice:
        calibration = quantizer.calibration
        groups = [group for group in calibration.equalization.groups if dice.random() < 0.7]
        row_scaled = {layer: dice.choice(each) for layer, each in calibration.row_scaled.items() if dice.random() < 0.4}
        candidates = calibration.candidates
        in_float = (layer for layer in candidates.ordered() if dice.random() < 0.1)
        layers = candidates.layers - candidates.with_partners([*in_float, *row_scaled, *float_layers_of(groups)])
        return Choice(frozenset(layers), frozenset(row_scaled.values()), frozenset(groups))

    small_layers_too = patch("armnnc.api.narrowing.Recipe", partial(Recipe, narrowest_rotated=1))
    with patch.object(Quantizer, "choose", choose), small_layers_too:
        yield
