"""The mask and the positions that a decoder takes beside its tokens. They follow from how many it has read."""

import numpy as np

from armnnc.network import Binding
from armnnc.network.contract import Mask, Role
from armnnc.network.tensor import Array, Shape
from armnnc.samples.arrays import as_stored


def mask_rows(shape: Shape, tokens: int) -> int:
    """A mask may have a row for each new token, which must not see the later ones."""
    return tokens if len(shape) > 2 and shape[-2] == tokens else 1


def _mask(mask: Mask, shape: Shape, position: int, tokens: int) -> Array:
    cached = min(position, shape[-1] - tokens)
    first = shape[-1] - tokens - cached if mask.layout == "end" else 0
    places = np.arange(shape[-1]) - first
    newest = cached + np.arange(tokens)[-mask_rows(shape, tokens) :, None]
    rows = np.where((places >= 0) & (places <= newest), mask.seen, mask.hidden)
    return rows[0] if len(rows) == 1 else rows


def supplied_input(binding: Binding, role: Role, position: int, tokens: int) -> Array:
    """For a run that reads so many `tokens`, after `position` earlier ones."""
    shape = binding.info.shape
    if isinstance(role, Mask):
        values = _mask(role, shape, position, tokens)
    else:
        values = (position + np.arange((shape or (1,))[-1])).reshape(shape[-1:])
    return as_stored(binding, np.broadcast_to(values, shape))
