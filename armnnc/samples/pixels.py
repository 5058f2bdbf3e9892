"""Inputs that take a camera's frames, and what the source model takes in their place."""

from collections.abc import Sequence

import numpy as np

from armnnc.errors import UsageError
from armnnc.network import DataType, Quantization, TensorInfo
from armnnc.network.contract import Picture
from armnnc.network.tensor import Array
from armnnc.reference.numbers import encode


def missing_scale(flag: str | None, name: str) -> UsageError:
    """Without a `flag` that would build it in, a file is being run."""
    need = f"{flag} builds the scale of pictures into the file" if flag else "pictures need a scale"
    return UsageError(
        f"{need}, and the model does not say which one input {name!r} takes. Give the one that it was trained with:\n"
        "  --mean 0 --std 255                                 0 to 1, as for YOLO\n"
        "  --mean 127.5 --std 127.5                           -1 to 1, as for Keras' MobileNets\n"
        "  --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225   ImageNet's, as for torchvision and timm\n"
        "  --mean 0 --std 1                                   0 to 255"
    )


def in_levels(
    mean: Sequence[float] | None, std: Sequence[float] | None, channels: int
) -> tuple[list[float], list[float]]:
    """`--mean` and `--std` for each channel, in levels of 0 to 255. With neither, a model takes 0 to 1."""
    means, deviations = np.array(mean or [0.0], float), np.array(std or [1.0 if mean else 255.0], float)
    if not {means.size, deviations.size} <= {1, channels}:
        raise UsageError(f"give one mean and one standard deviation, or one for each of the {channels} channels")
    # Figures below 1, as torchvision lists them, refer to pixels from 0 to 1.
    unit = 255 if np.abs(deviations).max() < 1 else 1
    return np.broadcast_to(means * unit, channels).tolist(), np.broadcast_to(deviations * unit, channels).tolist()


def in_frame_order(pixels: Picture, rgb: Array) -> Array:
    """The same swap leads back."""
    return rgb[..., ::-1] if pixels.order == "bgr" else rgb


def as_the_source_takes(
    pixels: Picture, frames: Array, data_type: DataType | None, steps: Quantization | None
) -> Array:
    real = ((in_frame_order(pixels, frames) - np.array(pixels.mean)) / np.array(pixels.std)).astype(np.float32)
    real = np.ascontiguousarray(np.moveaxis(real, -1, -3) if pixels.channels_first else real)
    return encode(TensorInfo(real.shape, DataType.Float32 if data_type is None else data_type, steps), real)
