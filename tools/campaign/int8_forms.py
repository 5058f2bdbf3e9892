"""Has --int8 build forms that dice have chosen, so that each meets each other, whatever the search would pick."""

import random
from contextlib import AbstractContextManager
from unittest.mock import patch

from armnnc.quantizer.equalization import float_layers_of
from armnnc.quantizer.plan import Choice
from armnnc.quantizer.quantizing import Quantizer


def forms_chosen_by(dice: random.Random) -> AbstractContextManager[object]:
    def choose(quantizer: Quantizer) -> Choice:
        calibration = quantizer.calibration
        groups = [group for group in calibration.equalization.groups if dice.random() < 0.7]
        row_scaled = [layer for layer in calibration.row_scaled if dice.random() < 0.4]
        candidates = calibration.candidates
        in_float = (layer for layer in candidates.ordered() if dice.random() < 0.1)
        layers = candidates.layers - candidates.with_partners([*in_float, *row_scaled, *float_layers_of(groups)])
        return Choice(frozenset(layers), frozenset(row_scaled), frozenset(groups))

    return patch.object(Quantizer, "choose", choose)
