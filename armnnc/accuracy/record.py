"""What an int8 file remembers of its making, so that verification can hold it against the float source."""

import zlib
from collections.abc import Iterable

import numpy as np

from armnnc.network.names import View
from armnnc.network.record import Int8Record
from armnnc.network.tensor import Array
from armnnc.samples.arrays import Sample, Samples

STEPS_PER_OCTAVE = 8
_HELD_OUT_SHARE, _MOST_HELD_OUT, _FEWEST_TO_SPLIT = 6, 64, 3


def held_out(count: int) -> list[int]:
    """Which of so many samples calibration must not see. They are spread evenly, since folders tend to be sorted."""
    held = min(-(-count // _HELD_OUT_SHARE), _MOST_HELD_OUT) if count >= _FEWEST_TO_SPLIT else 0
    return [(2 * index + 1) * count // (2 * held) for index in range(held)]


def checksum(samples: Iterable[Sample]) -> int:
    return zlib.crc32(b"".join(array.astype(np.float32).tobytes() for sample in samples for array in sample.values()))


def fingerprint(samples: Samples) -> list[int]:
    """Tells the calibration data from other data."""
    return [len(samples), checksum([samples[0], samples[-1]])]


def factors_of(exponents: Array) -> Array:
    return np.asarray(np.exp2(exponents / STEPS_PER_OCTAVE), np.float32)


def as_equalized(record: Int8Record, key: str, source: Array) -> Array:
    """The source's tensor with its channels scaled as the file has them."""
    if key not in record.equalized:
        return source
    shape, order, exponents = record.equalized[key]
    view = View(tuple(shape), tuple(order))
    scaled = view.apply(source).reshape(-1, len(exponents)) * factors_of(np.array(exponents))
    return view.undo(scaled).reshape(source.shape)
