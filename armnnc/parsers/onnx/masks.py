"""Attention masks, as offsets to scores of [batch, heads, queries, keys]. The layers of a model share them.

Positions are counted in integers, since float16 cannot tell them apart beyond 2,048.
"""

import numpy as np

from armnnc.builder import Builder
from armnnc.builder.emitter import F32, I32
from armnnc.builder.lengths import Length, Size, highest, require_equal
from armnnc.builder.padded import MISMATCH, as_sizes, sizes_of, with_sizes
from armnnc.errors import UnsupportedModelError
from armnnc.network import Value
from armnnc.reference.numbers import FLOAT_MAX


def _places(b: Builder, count: Size) -> Value:
    return with_sizes(b, b.constant(np.arange(highest(count)), I32), [count])


def _outside(b: Builder, count: Size, starts: Value | None, ends: Value) -> Value:
    """1 for each of `count` positions that lies outside a range, and otherwise 0. They run along a new last axis."""
    places = _places(b, count)
    excess = b.sub(b.add(places, 1), b.expand_dims(ends, -1))
    if starts:
        excess = b.maximum(excess, b.sub(b.expand_dims(starts, -1), places))
    return b.clamp(b.cast(excess, F32), 0, 1)


def padding_mask(b: Builder, mask: Value, batch: int, queries: Size, keys: Size, fill: float) -> Value:
    """From flags for the keys to attend to, or from each sequence's end, which its start may follow."""
    numbers = b.cast(mask, I32)
    if sizes_of(mask) in ((batch,), (2 * batch,)):
        starts = b.slice(numbers, 0, batch) if mask.size > batch else None
        is_hidden = _outside(b, keys, starts, b.slice(numbers, 0, 0, batch))
    elif sizes_of(mask) in ((batch, keys), (batch, queries, keys), (batch, 1), (1, 1)):
        is_hidden = b.linear(b.clamp(b.cast(mask, F32), 0, 1), -1, 1)
    else:
        raise UnsupportedModelError(
            f"a mask of shape {list(mask.shape)} is not supported for {batch} sequences of {highest(keys)} keys"
        )
    offsets = b.linear(is_hidden, fill) if np.isfinite(fill) else b.select(b.greater(is_hidden, 0), fill, 0)
    return b.expand_dims(offsets, range(1, 5 - offsets.rank))


def causal_mask(b: Builder, queries: Size, keys: Size, past: Size) -> Value:
    """Each query sees the `past` keys, and the new ones up to its own position. The last one sees them all."""
    if isinstance(queries, Length) or isinstance(keys, Length) or isinstance(past, Length):
        require_equal(b, past + queries, keys, MISMATCH)
        ends = b.add(_places(b, queries), as_sizes(b, past + 1, I32))
        return b.linear(_outside(b, keys, None, ends), -FLOAT_MAX)

    def make() -> Value:
        b.charge(8 * queries * keys)
        is_seen = np.tri(queries, keys, past, bool)
        is_seen[-1] = True
        return b.constant(np.where(is_seen, 0, -FLOAT_MAX), F32)

    return b.remember(("causal mask", queries, keys, past), make)


def window_mask(b: Builder, starts: Value | None, ends: Value, keys: int) -> Value:
    """Each query sees the keys from its entry in `starts` up to that in `ends`, which are [batch, queries]."""
    return b.expand_dims(b.linear(_outside(b, keys, starts, ends), -FLOAT_MAX), 1)
