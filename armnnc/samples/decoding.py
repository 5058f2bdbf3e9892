"""The mask and the positions that a decoder takes beside its tokens. They follow from how many it has read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnnc.network import Binding
from armnnc.network.tensor import Array
from armnnc.samples.arrays import Sample, as_stored

_MASK = re.compile(r"^(?!.*(encoder|cross)).*mask", re.I | re.S)
_POSITIONS = re.compile(r"(?<![a-z])pos(itions?)?(?![a-z])", re.I)
# What a mask adds to the scores of hidden positions. It is the lowest float16, so it fits every file.
HIDDEN_SCORE = -65504.0


@dataclass(frozen=True)
class Decoding:
    """Each run reads `tokens_per_run` tokens. A position is the number of tokens that were read before."""

    mask: Binding
    positions: tuple[Binding, ...]
    tokens_per_run: int
    # Whether the caches have the newest position last. Otherwise they are filled from the front.
    shifts: bool

    @property
    def capacity(self) -> int:
        """How many tokens can be read before one is forgotten."""
        return self.mask.info.shape[-1]

    @property
    def has_additive_mask(self) -> bool:
        """Such a mask has a row for each new token. The other kind has one row, of ones and zeros."""
        return self.mask.value.rank == 4

    def inputs_at(self, position: int) -> Sample:
        new = np.arange(position, position + self.tokens_per_run)
        first = position + self.tokens_per_run - self.capacity if self.shifts else 0
        held = np.arange(first, first + self.capacity)
        visible = (held >= 0) & (held <= new[:, None])
        mask = np.where(visible, 0.0, HIDDEN_SCORE) if self.has_additive_mask else visible[-1].astype(np.float32)
        return {self.mask.name: _filled(self.mask, mask)} | {each.name: _filled(each, new) for each in self.positions}


def _filled(binding: Binding, rows: Array) -> Array:
    return as_stored(binding, np.broadcast_to(rows, binding.info.shape))


def _counts_positions(binding: Binding) -> bool:
    return bool(_POSITIONS.search(binding.name)) and binding.info.data_type.is_wide_integer


def _tokens_per_run(inputs: Sequence[Binding]) -> int:
    """By the positions, or else by the first input: token ids or embeddings, with the batch first."""
    if positions := next(filter(_counts_positions, inputs), None):
        return positions.info.shape[-1]
    shape = next((each.info.shape for each in inputs if not _MASK.search(each.name)), (1,))
    return shape[:2][-1]


def _is_mask(binding: Binding, tokens_per_run: int) -> bool:
    info = binding.info
    is_additive = info.num_dimensions == 4 and info.shape[-2] == tokens_per_run and info.data_type.is_float
    return bool(_MASK.search(binding.name)) and (info.num_dimensions <= 2 or is_additive)


def find_decoding(inputs: Sequence[Binding], caches: Sequence[Binding], shift: int | None) -> Decoding | None:
    """`inputs` are those besides the caches. There is a result if just one of them is a mask that fits the caches.

    `shift` is the conversion record's. Where a file lacks it, the shapes decide.
    """
    tokens_per_run = shift or _tokens_per_run(inputs)
    masks = [each for each in inputs if _is_mask(each, tokens_per_run)]
    positions = tuple(each for each in inputs if _counts_positions(each) and each.info.shape[-1] == tokens_per_run)
    for each_shift in (tokens_per_run, 0) if shift is None else (shift,):
        # Where nothing shifts, the caches may be any state. A decoder's have positions between batch and features.
        sizes = {size for cache in caches for size in cache.info.shape[slice(None) if each_shift else slice(1, -1)]}
        fitting = [mask for mask in masks if mask.info.shape[-1] - each_shift in sizes]
        if len(fitting) == 1:
            return Decoding(fitting[0], positions, tokens_per_run, shifts=each_shift > 0)
    return None
