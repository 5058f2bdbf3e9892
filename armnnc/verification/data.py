"""The user's own inputs: .npz, .npy, ONNX .pb, images, or a folder of those."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from armnnc.errors import InvalidModelError, UsageError
from armnnc.files import PathLike, opened, reading
from armnnc.network import Binding
from armnnc.network.tensor import UNSCALED, Array
from armnnc.parsers.bindings import find_by_name
from armnnc.reference.numbers import encode

Sample = dict[str, Array]
_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
_POSITIONAL = re.compile(r"(?:arr|input)_(\d+)")


def as_stored(binding: Binding, data: Any) -> Array:
    """In the input's type. Floats for a quantised input are real values; integers are the stored ones."""
    array, info = np.asarray(data), binding.info
    dtype = info.data_type.dtype
    if array.dtype.kind not in "fiub":
        raise UsageError(f"input {binding.name!r} takes numbers, not {array.dtype}")
    with np.errstate(all="ignore"):
        if array.dtype.kind == "f" and info.quantization not in (None, UNSCALED) and not np.isnan(array).any():
            return encode(info, array.astype(np.float32))
        converted = array.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(converted, array):
        raise UsageError(
            f"input {binding.name!r} is {info.data_type.name}, which cannot hold these {array.dtype} values"
        )
    return converted


def samples_of(inputs: Sequence[Binding], arrays: Mapping[Any, Any]) -> list[Sample]:
    """Arrays by name or position. Each may lack the input's leading 1s, or hold several samples along axis 0."""
    names, stacks = [binding.name for binding in inputs], {}
    for key, data in arrays.items():
        positional = _POSITIONAL.fullmatch(str(key)) if key not in names else None
        binding = inputs[
            find_by_name("" if len(arrays) == len(names) == 1 else positional[1] if positional else key, names, "input")
        ]
        array, shape = as_stored(binding, data), binding.info.shape
        core = [size for size in shape if size != 1]
        given, per_sample = ([size for size in sizes if size != 1] for sizes in (array.shape, array.shape[1:]))
        if core not in (given, per_sample) or not array.size:
            raise UsageError(f"input {binding.name!r} has shape {list(shape)}, but the data has {list(array.shape)}")
        stacks[binding.name] = array.reshape(-1, *shape)
    if missing := [repr(name) for name in names if name not in stacks]:
        raise UsageError(f"the data lacks the input {', '.join(missing)}")
    if len(counts := {len(stack) for stack in stacks.values()}) > 1:
        raise UsageError("the inputs hold different numbers of samples")
    return [{name: stacks[name][index, ...] for name in names} for index in range(max(counts, default=1))]


class DataLoader:
    def __init__(self, inputs: Sequence[Binding], mean: Sequence[float] | None, std: Sequence[float] | None) -> None:
        self._inputs, self._mean, self._std = inputs, mean, std

    def load(self, paths: Sequence[PathLike]) -> list[Sample]:
        samples = []
        for path in paths:
            groups = list(self._groups(Path(path))) if os.path.isdir(path) else [[path]]
            if not groups:
                raise InvalidModelError(f"{path} holds no .npz, .npy, .pb or image files")
            for group in groups:
                arrays = {key: array for file in group for key, array in self._arrays(file).items()}
                try:
                    samples += samples_of(self._inputs, arrays)
                except UsageError as error:
                    raise UsageError(f"{group[0]}: {error}") from error
        return samples

    def _groups(self, folder: Path) -> Iterator[list[PathLike]]:
        """The files of each sample. With several inputs, a folder's single-tensor files belong together."""
        with reading(folder):
            found = sorted(
                path for path in folder.rglob("*") if not path.name.startswith((".", "output_")) and path.is_file()
            )
        usable = [path for path in found if path.suffix.lower() in (".npz", ".npy", ".pb", *_IMAGES)]
        together: dict[Path, list[PathLike]] = {}
        for path in usable:
            alone = len(self._inputs) == 1 or path.suffix.lower() == ".npz"
            together.setdefault(path if alone else path.parent, []).append(path)
        yield from together.values()

    def _arrays(self, path: PathLike) -> dict[str, Array]:
        stem, suffix = Path(path).stem, Path(path).suffix.lower()
        with opened(path) as file:
            stream = io.BytesIO(file.content)
        try:
            if suffix == ".pb":
                return self._tensor_proto(stream.read(), stem)
            if suffix in _IMAGES:
                return {stem: self._image(stream, stem)}
            loaded = np.load(stream, allow_pickle=False)
            return {stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except UsageError:
            raise
        except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            kind = (
                "image" if suffix in _IMAGES else "ONNX tensor" if suffix == ".pb" else ".npz or .npy file of numbers"
            )
            raise InvalidModelError(f"{file.name} is not a readable {kind}") from error

    def _tensor_proto(self, content: bytes, stem: str) -> dict[str, Array]:
        import onnx
        from google.protobuf.message import DecodeError

        try:
            tensor = onnx.TensorProto.FromString(content)
        except DecodeError as error:
            raise ValueError from error
        if tensor.data_location == tensor.EXTERNAL:
            raise ValueError
        is_named = any(binding.name == tensor.name for binding in self._inputs)
        return {tensor.name if is_named else stem: onnx.numpy_helper.to_array(tensor)}

    def _image(self, stream: io.BytesIO, stem: str) -> Array:
        from PIL import Image, ImageOps

        names = [binding.name for binding in self._inputs]
        binding = self._inputs[find_by_name(stem if len(names) > 1 else "", names, "input")]
        shape, dtype = binding.info.shape, binding.info.data_type.dtype
        channels_last = shape[-1] in (1, 3)
        if len(shape) not in (3, 4) or not (channels_last or shape[-3] in (1, 3)):
            raise UsageError(f"input {binding.name!r} of shape {list(shape)} takes no image")
        height, width, channels = shape[-3:] if channels_last else (*shape[-2:], shape[-3])
        image = ImageOps.exif_transpose(Image.open(stream))
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert("RGB" if channels == 3 else "L").resize((width, height), Image.Resampling.BILINEAR)
        pixels = self._normalized(np.asarray(image).reshape(height, width, channels), dtype)
        return np.broadcast_to(pixels if channels_last else np.moveaxis(pixels, -1, 0), shape)

    def _normalized(self, pixels: Array, dtype: np.dtype[Any]) -> Array:
        if self._mean is None and self._std is None:
            return (
                pixels.astype(np.int16) + np.iinfo(dtype).min
                if dtype.itemsize == 1 and dtype.kind != "b"
                else pixels / 255
            )
        mean, std = np.array(self._mean or [0.0]), np.array(self._std or [1.0])
        if not {mean.size, std.size} <= {1, pixels.shape[-1]}:
            raise UsageError(
                f"give one mean and one standard deviation, or one for each of the {pixels.shape[-1]} channels"
            )
        # Figures below 1, as torchvision lists them, refer to pixels from 0 to 1.
        return np.asarray((pixels / (255 if np.abs(std).max() < 1 else 1) - mean) / std)
