"""What a host gives a graph beside the data: lengths, and the mask and the positions for a decoder's tokens."""

from collections.abc import Mapping

import numpy as np

from armnnc.network import Binding
from armnnc.network.contract import Length, Mask, Role
from armnnc.network.tensor import Array, Shape
from armnnc.samples.arrays import as_stored


def mask_rows(shape: Shape, tokens: int) -> int:
    """A mask may have a row for each new token, which must not see the later ones."""
    return tokens if len(shape) > 2 and shape[-2] == tokens else 1


def _mask(mask: Mask, shape: Shape, position: int, tokens: int) -> Array:
    cached = min(position, shape[-1] - tokens)
    first_new = cached if mask.layout == "front" else shape[-1] - tokens
    first_filled = first_new - cached if mask.layout == "end" else 0
    places = np.arange(shape[-1])
    newest = first_new + np.arange(tokens)[-mask_rows(shape, tokens) :, None]
    is_filled = (first_filled <= places) & (places < first_filled + cached)
    rows = np.where(is_filled | ((first_new <= places) & (places <= newest)), mask.seen, mask.hidden)
    return rows[0] if len(rows) == 1 else rows


def supplied_input(binding: Binding, role: Role, position: int, tokens: int, lengths: Mapping[str, int]) -> Array:
    """For a run that reads so many `tokens`, after `position` earlier ones."""
    shape = binding.info.shape
    if isinstance(role, Mask):
        values = _mask(role, shape, position, tokens)
    elif isinstance(role, Length):
        values = np.array(lengths[role.symbol])
    else:
        values = (position + np.arange((shape or (1,))[-1])).reshape(shape[-1:])
    return as_stored(binding, np.broadcast_to(values, shape))
