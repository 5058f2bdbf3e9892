"""Sound files as inputs: windows of the input's length, decoded a block at a time."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from armnnc.errors import InvalidModelError, UsageError
from armnnc.files import PathLike, reading
from armnnc.network import Binding
from armnnc.network.tensor import Array

if TYPE_CHECKING:
    from soundfile import SoundFile

# Those that libsndfile does not decode are listed too, so that they are reported and not passed over.
SUFFIXES = (
    *(".aif", ".aifc", ".aiff", ".au", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".rf64", ".snd", ".sph"),
    *(".voc", ".w64", ".wav", ".aac", ".amr", ".m4a", ".wma"),
)
_AS_WAV = "save it as WAV, as `ffmpeg -i IN OUT.wav` does"
_BLOCK = 2**18
# libsndfile reads what there is of a truncated file, and only its log tells.
_STATED_SIZE = re.compile(r"(?m)^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be (\d+)\)")
_NO_END = "lacks an end-of-stream bit"
# A program that records into a pipe cannot go back to state the size, and gives about 2 or 4 GiB.
_UNKNOWN_SIZES = (range(0x7F000000, 0x80001000), range(0xFFFFF000, 2**64))

# A regular file, or what came through a pipe.
Source = PathLike | bytes


@contextmanager
def _decoding(name: str, source: Source) -> Iterator["SoundFile"]:
    import soundfile

    class Decoder(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """Or else each read would end with a seek, after which MP3 is garbled."""
            return self.format != "MP3" and bool(super().seekable())

    with reading(name), io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as stream:
        try:
            with Decoder(stream) as sound:
                yield sound
        except soundfile.LibsndfileError as error:
            raise InvalidModelError(
                f"{name} is damaged or truncated, or is sound in a format that libsndfile does not read; {_AS_WAV}"
            ) from error


def is_sound(content: bytes) -> bool:
    try:
        with _decoding("", content):
            return True
    except InvalidModelError:
        return False


def _is_truncated(sound: "SoundFile") -> bool:
    sizes = ((int(stated), int(found)) for stated, found in _STATED_SIZE.findall(sound.extra_info))
    # Many programs leave out the byte that pads an odd size.
    is_short = any(stated > found + 1 and not any(stated in each for each in _UNKNOWN_SIZES) for stated, found in sizes)
    return is_short or _NO_END in sound.extra_info


def _truncated(name: str) -> InvalidModelError:
    return InvalidModelError(f"{name} is truncated; copy it again or, to keep what there is, {_AS_WAV}")


def _blocks(name: str, source: Source, start: int) -> Iterator[Array]:
    """From -1 to 1, with the channels averaged. Silence follows the end."""
    with _decoding(name, source) as sound:
        position = sound.seek(start) if sound.seekable() else 0
        while len(block := sound.read(_BLOCK, always_2d=True)):
            if not np.isfinite(block).all():
                raise InvalidModelError(f"{name} holds a NaN or an infinity")
            yield block[max(start - position, 0) :].mean(1)
            position += len(block)
        # The length of an MP3 file may be an estimate.
        if position < sound.frames * (0.98 if sound.format == "MP3" else 1):
            raise _truncated(name)
    yield from repeat(np.zeros(_BLOCK))


def describe_recording(path: PathLike) -> str:
    with _decoding(os.fspath(path), path) as sound:
        mixed = f", and its {sound.channels} channels are averaged" if sound.channels > 1 else ""
        return f"the sound has {sound.samplerate:,} Hz{mixed}; it is not resampled, so that must be the model's rate"


class Windows:
    """They start `hop` apart, or else one after the other. Silence fills up the last."""

    def __init__(self, binding: Binding, name: str, source: Source, hop: int | None) -> None:
        self._info, self._name, self._source = binding.info, name, source
        if sum(size > 1 for size in self._info.shape) != 1:
            raise UsageError(
                f"input {binding.name!r} has shape {list(self._info.shape)}, so it takes no waveform; "
                "compute its features as the application does, and save them as .npy"
            )
        with _decoding(name, source) as sound:
            if _is_truncated(sound):
                raise _truncated(name)
            if not sound.frames:
                raise InvalidModelError(f"{name} holds no sound, or is truncated")
            self.rate: int = sound.samplerate
            self._frames: int = sound.frames
        self._length = self._info.num_elements
        self._hop = hop or self._length
        self._go_to(0)

    def length_of(self, index: int) -> int:
        """Without the silence that fills it up."""
        return min(self._length, self._frames - index * self._hop)

    def _go_to(self, start: int) -> None:
        self._blocks = _blocks(self._name, self._source, start)
        self._start = start
        self._held = np.zeros(0)

    def __len__(self) -> int:
        starts = range(0, self._frames, self._hop)
        to_cover = 1 + len(range(0, self._frames - self._length, self._hop))
        return min(len(starts), to_cover)

    def __getitem__(self, index: int) -> Array:
        start = index * self._hop
        if not self._start <= start <= self._start + len(self._held) + _BLOCK:
            self._go_to(start)
        while self._start + len(self._held) < start + self._length:
            passed = min(start - self._start, len(self._held))
            self._held = np.concatenate([self._held[passed:], next(self._blocks)])
            self._start += passed
        window = self._held[start - self._start :][: self._length].reshape(self._info.shape)
        if self._info.data_type.is_float or self._info.is_scaled:
            return window
        return np.rint(window * 2**15).clip(-(2**15), 2**15 - 1)
