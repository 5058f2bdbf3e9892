"""WAV files as inputs."""

import io
import wave

import numpy as np

from armnnc.errors import InvalidModelError, UsageError
from armnnc.network import Binding
from armnnc.network.tensor import Array

SUFFIXES = (".wav",)
OTHER_SOUND = (".aac", ".aif", ".aiff", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wma")
AS_PCM = "save it as 16-bit PCM WAV, as `ffmpeg -i IN -ac 1 -c:a pcm_s16le OUT.wav` does"


def _waveform(name: str, content: bytes) -> Array:
    """From -1 to 1, with the channels averaged."""
    try:
        with wave.open(io.BytesIO(content)) as reader:
            width, channels, frames = reader.getsampwidth(), reader.getnchannels(), reader.readframes(len(content))
    except (wave.Error, EOFError, RuntimeError) as error:
        raise InvalidModelError(f"{name} is damaged, or is not a plain PCM WAV file; {AS_PCM}") from error
    count = len(frames) // (width * channels)
    if not count or width > 4:
        raise InvalidModelError(f"{name} holds no sound of up to 32 bits")
    # Each number becomes the upper bytes of an int32. Only 8-bit ones are unsigned.
    widened = np.zeros((count * channels, 4), np.uint8)
    widened[:, 4 - width :] = np.frombuffer(frames, np.uint8, count * channels * width).reshape(-1, width)
    widened[:, 3] ^= 128 if width == 1 else 0
    return np.asarray(widened.view("<i4").reshape(count, channels).mean(1) / 2**31)


def clips_for(binding: Binding, name: str, content: bytes) -> Array:
    """Consecutive clips of the input's length. Silence fills up the last one."""
    info = binding.info
    if sum(size > 1 for size in info.shape) != 1:
        raise UsageError(
            f"input {binding.name!r} has shape {list(info.shape)}, so it takes no waveform; "
            "compute its features as the application does, and save them as .npy"
        )
    waveform = _waveform(name, content)
    clips = np.pad(waveform, (0, -waveform.size % info.num_elements)).reshape(-1, info.num_elements)
    return clips if info.data_type.is_float or info.is_scaled else np.rint(clips * 2**15).clip(max=2**15 - 1)
