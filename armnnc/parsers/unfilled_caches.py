"""A cache of fixed length starts with unfilled positions. This tries whether a decoder can be kept from seeing them."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from armnnc.errors import Blocker, NetworkError, UnsupportedModelError, UsageError
from armnnc.network import Binding, Network
from armnnc.network.conversion import CacheMask, ConversionRecord, amend_record
from armnnc.network.shapes import with_size
from armnnc.network.tensor import Array, Shape
from armnnc.options.verification import SampleOptions
from armnnc.parsers.source import Dimension
from armnnc.reference.evaluator import DraftEvaluator
from armnnc.reference.numbers import decode
from armnnc.samples.arrays import Sample, as_stored
from armnnc.samples.decoding import HIDDEN_SCORE
from armnnc.samples.generated import GeneratedSamples

# What a mask may hold for a position that is seen, and for one that is hidden.
_MASK_CONVENTIONS = ((1.0, 0.0), (0.0, HIDDEN_SCORE), (0.0, 1.0))
# Sums of another length round in another way, and quantised layers carry that further.
_FLOAT_NOISE, _QUANTIZED_NOISE = 1e-3, 3e-2
_OF_THE_ENCODER = re.compile("encoder|cross", re.I)

# The axis on which each of some inputs has an entry for every cached position.
Axes = Mapping[str, int]


def _real_outputs(network: Network, sample: Sample) -> list[Array]:
    outputs = DraftEvaluator(network).outputs_from({value: sample[name] for name, _, value in network.inputs})
    return [
        np.nan_to_num(decode(binding.info, array)).astype(float) for binding, array in zip(network.outputs, outputs)
    ]


def _masks(network: Network, caches: Axes, declared: Mapping[str, Sequence[Dimension]]) -> Axes:
    """The other inputs whose length follows the caches'."""
    past, axis = next(iter(caches.items()))
    shapes = {binding.name: binding.info.shape for binding in network.inputs}
    record = ConversionRecord.of(network)
    total, symbol = shapes[past][axis] + (record.cache_shift or 0), declared[past][axis]
    return {
        name: at
        for name, shape in shapes.items()
        if name not in record.kv_cache.values() and not _OF_THE_ENCODER.search(name)
        for at, size in enumerate(declared[name])
        if isinstance(size, str) and (shape[at] == total or (size and size == symbol))
    }


def _with_front(binding: Binding, array: Array, axis: int, count: int, number: float) -> Array:
    """With the first positions on that axis set to a real number."""
    changed = array.copy()
    np.moveaxis(changed, axis, 0)[:count] = as_stored(binding, number)
    return changed


def _agree(network: Network, outputs: Sequence[Array], expected: Sequence[Array]) -> bool:
    """On the newest position of each cache, and on all of any other output."""
    is_quantized = any(value.quantization for layer in network.layers for value in layer.outputs)
    noise, presents = _QUANTIZED_NOISE if is_quantized else _FLOAT_NOISE, ConversionRecord.of(network).kv_cache
    for binding, got, want in zip(network.outputs, outputs, expected):
        if binding.name in presents and got.shape == want.shape:
            continue  # it holds the unfilled positions themselves
        newest = got[tuple(slice(-size, None) for size in want.shape)]
        if np.linalg.norm(newest - want) > noise * np.linalg.norm(want):
            return False
    return True


class _Trial:
    """One step with a single filled position. `short` is the same decoder with caches that hold nothing else."""

    def __init__(self, network: Network, short: Network | None, caches: Axes, masks: Axes, unfilled: int) -> None:
        self._network, self._short, self._caches, self._masks, self._unfilled = network, short, caches, masks, unfilled
        self._bindings = {binding.name: binding for binding in network.inputs}

    def _with_fronts(self, sample: Sample, axes: Axes, count: int, number: float) -> Sample:
        changed = {
            name: _with_front(self._bindings[name], sample[name], at, count, number) for name, at in axes.items()
        }
        return sample | changed

    def _hides(self, sample: Sample, seen: float, hidden: float) -> bool:
        sample = self._with_fronts(sample, self._masks, sys.maxsize, seen)
        masked = self._with_fronts(sample, self._masks, self._unfilled, hidden)
        if self._short:
            unfilled = range(self._unfilled)
            filled = {
                name: np.delete(sample[name], unfilled, at) for name, at in {**self._caches, **self._masks}.items()
            }
            expected = _real_outputs(self._short, sample | filled)
        else:
            expected = _real_outputs(self._network, masked)  # with other numbers in the unfilled positions
        outputs = _real_outputs(self._network, self._with_fronts(masked, self._caches, self._unfilled, 0.0))
        return _agree(self._network, outputs, expected)

    def hiding_convention(self) -> tuple[float, float] | None:
        for sample in GeneratedSamples(self._network, self._network.inputs, SampleOptions()).attempts(0):
            with suppress(NetworkError):  # a generated index lies out of range
                for convention in _MASK_CONVENTIONS if self._masks else _MASK_CONVENTIONS[:1]:
                    with suppress(UsageError):  # the mask's type does not hold these numbers
                        if self._hides(sample, *convention):
                            return convention
                return None
        return None


def _record_mask(network: Network, masks: Axes, cached: int, convention: tuple[float, float]) -> None:
    """For whoever supplies it. Of several inputs that follow the caches' length, any may be something else."""
    for name, _, value in network.inputs:
        if masks == {name: value.rank - 1}:
            amend_record(network, cache_mask=CacheMask(name, cached, *convention))


def refuse_if_unfilled_is_seen(
    network: Network,
    caches: Axes,
    declared: Mapping[str, Sequence[Dimension]],
    lowered_at: Callable[[Mapping[str, Shape]], Network | None],
) -> None:
    """`declared` has the inputs' shapes in the source, which starts a cache of fixed length from zeros itself."""
    caches = {name: axis for name, axis in caches.items() if isinstance(declared[name][axis], str)}
    if not caches:
        return
    masks, shapes = _masks(network, caches, declared), {binding.name: binding.info.shape for binding in network.inputs}
    length = min(shapes[name][axis] for name, axis in caches.items())
    unfilled = max(length - 1, 1)
    shortened = {
        name: with_size(shapes[name], at, shapes[name][at] - unfilled) for name, at in {**caches, **masks}.items()
    }
    short = lowered_at(shapes | shortened) if length > 1 else None
    if convention := _Trial(network, short, caches, masks, unfilled).hiding_convention():
        _record_mask(network, masks, length, convention)
        return
    reason = (
        f"input {next(iter(masks))!r} does not hide them: the decoder attends to them, or takes its position from the "
        "cache's length"
        if masks
        else "the decoder has no mask to hide them"
    )
    raise UnsupportedModelError(
        [Blocker(f"input {next(iter(caches))!r}", f"with --kv-cache it starts with unfilled positions, and {reason}")],
        "Export the decoder with an attention mask and position ids as inputs.",
    )
