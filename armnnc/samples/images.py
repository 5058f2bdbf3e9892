"""From an image to an input: resized, normalised, and in the input's layout."""

import io
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from armnnc.errors import UsageError
from armnnc.files import PathLike
from armnnc.network import Binding
from armnnc.network.tensor import Array
from armnnc.samples import recordings, tables
from armnnc.samples.pixels import in_levels

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows these formats by name, but needs another program to decode them. None is a camera's.
_NOT_DECODED = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")
# Pictures that Pillow does not read, or of which it reads only a thumbnail.
_UNREADABLE = (".heic", ".heif", ".hif", ".jxl", ".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2")
# As YOLO pads.
_LETTERBOX_GREY = 114
_NO_PICTURES = (".npy", ".npz", *recordings.SUFFIXES, *tables.SUFFIXES)


def is_picture(path: PathLike) -> bool:
    """By its suffix, so that a damaged picture is reported and not passed over; or else by its content."""
    suffix = Path(path).suffix.lower()
    if suffix in _NO_PICTURES:
        return False
    from PIL import Image

    named = Image.registered_extensions().get(suffix)
    if suffix in _UNREADABLE or (named in Image.OPEN and named not in _NOT_DECODED):
        return True
    if not os.path.isfile(path):
        return False
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            return image.format not in _NOT_DECODED
    except Exception:  # on other files, the decoders raise anything
        return False


def open_picture(content: bytes, suffix: str) -> "Image":
    from PIL import Image

    if suffix in _UNREADABLE:
        raise NotImplementedError(f"Pillow does not read {suffix[1:].upper()}; save it as JPEG or PNG")
    return Image.open(io.BytesIO(content))


def _on_white(image: "Image") -> "Image":
    """What lies under transparent pixels is arbitrary, and often black."""
    from PIL import Image

    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _white(image: "Image") -> float | None:
    """The value of white in a grey image of more than 8 bits, which Pillow's conversions would clip at 255."""
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        return 65535
    if image.mode not in ("I", "F"):
        return None
    values = np.asarray(image)
    if image.mode == "F" and values.min() >= 0 and values.max() <= 1:
        return 1
    raise UsageError(
        f"the image holds {values.dtype} values from {values.min():g} to {values.max():g}, and does not say which "
        "is white; save it with 8 or 16 bits, with floats from 0 to 1, or as .npy"
    )


def _resized(image: "Image", size: tuple[int, int], resize: str) -> "Image":
    """`size` is the width and the height."""
    from PIL import Image, ImageOps

    bilinear = Image.Resampling.BILINEAR
    if resize == "crop":
        return ImageOps.fit(image, size, bilinear)
    if resize == "stretch":
        return image.resize(size, bilinear)
    scale = min(size[0] / image.width, size[1] / image.height)
    inner = image.resize((max(round(image.width * scale), 1), max(round(image.height * scale), 1)), bilinear)
    boxed = Image.new(image.mode, size, (_LETTERBOX_GREY,) * 3 if image.mode == "RGB" else _LETTERBOX_GREY)
    boxed.paste(inner, ((size[0] - inner.width) // 2, (size[1] - inner.height) // 2))
    return boxed


def _pixels(image: "Image", height: int, width: int, channels: int, resize: str) -> Array:
    """From 0 to 255, with the channels last."""
    from PIL import Image, ImageOps

    white, image = _white(image), ImageOps.exif_transpose(image)
    if white:
        image = Image.fromarray((np.asarray(image, np.float64) * 255 / white).astype(np.float32))
    else:
        image = _on_white(image).convert("RGB" if channels == 3 else "L")
    resized = np.asarray(_resized(image, (width, height), resize))
    return np.broadcast_to(resized.reshape(height, width, -1), (height, width, channels))


def _normalized(
    pixels: Array, dtype: np.dtype[Any], mean: Sequence[float] | None, std: Sequence[float] | None
) -> Array:
    if mean is None and std is None and dtype in (np.int8, np.uint8):
        return np.asarray(np.rint(pixels).astype(np.int16) + np.iinfo(dtype).min)
    means, deviations = in_levels(mean, std, pixels.shape[-1])
    return np.asarray((pixels - np.array(means)) / np.array(deviations))


def image_input(
    image: "Image", binding: Binding, mean: Sequence[float] | None, std: Sequence[float] | None, resize: str
) -> Array:
    shape = binding.info.shape
    if len(shape) not in (3, 4) or not {shape[-1], shape[-3]} & {1, 3}:
        raise UsageError(f"input {binding.name!r} of shape {list(shape)} takes no image")
    channels_last = shape[-1] in (1, 3)
    height, width, channels = shape[-3:] if channels_last else (*shape[-2:], shape[-3])
    pixels = _normalized(_pixels(image, height, width, channels, resize), binding.info.data_type.dtype, mean, std)
    return np.broadcast_to(pixels if channels_last else np.moveaxis(pixels, -1, 0), shape)
