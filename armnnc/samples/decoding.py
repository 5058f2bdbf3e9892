"""The mask and the positions that a decoder takes beside its tokens. They follow from how many it has read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armnnc.network import Binding
from armnnc.network.conversion import ConversionRecord
from armnnc.network.tensor import Array
from armnnc.samples.arrays import Sample, as_stored

_POSITIONS = re.compile(r"(?<![a-z])pos(itions?)?(?![a-z])", re.I)
# What a mask adds to the scores of hidden positions. It is the lowest float16, so it fits every file.
HIDDEN_SCORE = -65504.0


@dataclass(frozen=True)
class Decoding:
    """Each run reads `tokens_per_run` tokens. A position is the number of tokens that were read before."""

    mask: Binding
    # What the mask holds for a position that is seen, and for one that is hidden.
    seen: float
    hidden: float
    positions: tuple[Binding, ...]
    tokens_per_run: int
    # How many tokens can be read before one is forgotten.
    capacity: int
    # Whether the caches have the newest position last. Otherwise they are filled from the front.
    shifts: bool

    @property
    def mask_rows(self) -> int:
        """A mask may have a row for each new token, which must not see the later ones."""
        shape = self.mask.info.shape
        return self.tokens_per_run if len(shape) > 2 and shape[-2] == self.tokens_per_run else 1

    def inputs_at(self, position: int) -> Sample:
        new = np.arange(position, position + self.tokens_per_run)
        first = position + self.tokens_per_run - self.capacity if self.shifts else 0
        held = first + np.arange(self.mask.info.shape[-1])
        is_seen = (held >= 0) & (held <= new[-self.mask_rows :, None])
        mask = _filled(self.mask, np.where(is_seen, self.seen, self.hidden))
        return {self.mask.name: mask} | {each.name: _filled(each, new[None]) for each in self.positions}


def _filled(binding: Binding, rows: Array) -> Array:
    return as_stored(binding, np.broadcast_to(rows[0] if len(rows) == 1 else rows, binding.info.shape))


def _counts_positions(binding: Binding) -> bool:
    return bool(_POSITIONS.search(binding.name)) and binding.info.data_type.is_wide_integer


def _tokens_per_run(inputs: Sequence[Binding]) -> int:
    """By the positions, or else by the first input: token ids or embeddings, with the batch first."""
    if positions := next(filter(_counts_positions, inputs), None):
        return positions.info.shape[-1]
    shape = next((each.info.shape for each in inputs if "mask" not in each.name), (1,))
    return shape[:2][-1]


def _usual_convention(binding: Binding) -> tuple[float, float] | None:
    """Of the masks that Transformers and LiteRT's exporter make. Those with other names may mean the opposite."""
    name, info = binding.name.lower(), binding.info
    if "mask" not in name or re.search("encoder|cross|pad", name):
        return None
    if info.num_dimensions == 4 and info.data_type.is_float:
        return 0.0, HIDDEN_SCORE
    if info.num_dimensions <= 2 and (info.data_type.is_wide_integer or "attention_mask" in name):
        return 1.0, 0.0
    return None


def find_decoding(inputs: Sequence[Binding], caches: Sequence[Binding], record: ConversionRecord) -> Decoding | None:
    """`inputs` are those besides the caches. Unless conversion has found the mask, names and shapes decide."""
    tokens_per_run = record.cache_shift or _tokens_per_run(inputs)
    positions = tuple(each for each in inputs if _counts_positions(each) and each.info.shape[-1] == tokens_per_run)
    for each in inputs:
        if (found := record.cache_mask) and each.name == found.name:
            capacity = found.cached + tokens_per_run
            return Decoding(each, found.seen, found.hidden, positions, tokens_per_run, capacity, shifts=True)
    masks = [(each, convention) for each in inputs if (convention := _usual_convention(each))]
    for shift in (tokens_per_run, 0) if record.cache_shift is None else (record.cache_shift,):
        # Where nothing shifts, the caches may be any state. A decoder's have positions between batch and features.
        sizes = {size for cache in caches for size in cache.info.shape[slice(None) if shift else slice(1, -1)]}
        fitting = [(mask, convention) for mask, convention in masks if mask.info.shape[-1] - shift in sizes]
        if len(fitting) == 1:
            ((mask, (seen, hidden)),) = fitting
            return Decoding(mask, seen, hidden, positions, tokens_per_run, mask.info.shape[-1], shifts=shift > 0)
    return None
