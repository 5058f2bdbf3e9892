"""The user's own inputs: .npz, .npy, ONNX .pb, images, WAV, CSV, or a folder of those."""

import io
import os
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from armnnc.errors import InvalidModelError, UsageError
from armnnc.files import PathLike, opened
from armnnc.network import Binding
from armnnc.network.contract import Picture
from armnnc.network.record import Record
from armnnc.network.tensor import Array
from armnnc.samples import images, recordings, tables
from armnnc.samples.arrays import ArraySamples, Sample, Samples
from armnnc.samples.checks import without_fixed
from armnnc.samples.folders import data_files
from armnnc.samples.names import find_by_name
from armnnc.samples.pixels import in_frame_order

if TYPE_CHECKING:
    from PIL.Image import Image

# The files that together hold all the inputs.
Group = list[PathLike]


def _suffix(path: PathLike) -> str:
    return Path(path).suffix.lower()


def _groups(path: PathLike, input_count: int) -> list[Group]:
    """With several inputs, a folder's single-tensor files belong together."""
    together: dict[PathLike, Group] = {}
    for file in data_files(path):
        alone = input_count == 1 or _suffix(file) == ".npz"
        together.setdefault(file if alone else Path(file).parent, []).append(file)
    if not together:
        raise InvalidModelError(f"{path} holds no .npz, .npy, .pb, image, WAV or CSV files")
    return list(together.values())


@contextmanager
def _naming(group: Group) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{group[0]}: {error}") from error


class FileSamples(Samples):
    """Holds one file's arrays at a time. An image is not opened until its sample is asked for."""

    def __init__(
        self,
        inputs: Sequence[Binding],
        paths: Sequence[PathLike],
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        aliases: Mapping[str, str] | None = None,
        record: Record = Record(),
        resize: str | None = None,
    ) -> None:
        """`aliases` has further names for inputs."""
        self._aliases, self._contract = aliases or {}, record.contract
        self._inputs, self._mean, self._std = inputs, mean, std
        self._resize = resize or record.resize or "stretch"
        self._names = [binding.name for binding in inputs]
        self._groups = [group for path in paths for group in _groups(path, len(inputs))]
        self._piped: dict[PathLike, tuple[str, bytes]] = {}  # a pipe can be read only once
        self._current: tuple[Group, ArraySamples] | None = None
        self._starts = [0, *accumulate(map(self._count, self._groups))]

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def are_pictures(self) -> bool:
        return all(any(map(images.is_picture, group)) for group in self._groups)

    def files(self) -> list[Path]:
        """The one that each sample comes from."""
        counts = (stop - start for start, stop in pairwise(self._starts))
        return [Path(group[0]) for group, count in zip(self._groups, counts) for _ in range(count)]

    def _count(self, group: Group) -> int:
        if any(map(images.is_picture, group)):
            return 1
        with _naming(group):
            return len(self._loaded(group))

    def _make(self, index: int) -> Sample:
        position = bisect_right(self._starts, index) - 1
        with _naming(group := self._groups[position]):
            return self._loaded(group)[index - self._starts[position]]

    def _loaded(self, group: Group) -> ArraySamples:
        if self._current is None or self._current[0] is not group:
            arrays = {key: array for file in group for key, array in self._arrays(file).items()}
            named = {self._aliases.get(key, key): array for key, array in arrays.items()}
            named = without_fixed(self._contract, named, self._names)
            self._current = group, ArraySamples(self._inputs, named, self._contract)
        return self._current[1]

    def _content(self, path: PathLike) -> tuple[str, bytes]:
        """The name for messages, and the bytes."""
        if path in self._piped:
            return self._piped[path]
        with opened(path) as file:
            found = file.name, bytes(file.content)
        return self._piped.setdefault(path, found) if file.from_stream else found

    def _arrays(self, path: PathLike) -> dict[str, Array]:
        stem, suffix = Path(path).stem, _suffix(path)
        is_mapped = suffix == ".npy" and os.path.isfile(path) and os.access(path, os.R_OK)
        is_picture = images.is_picture(path)
        name, content = (path, b"") if is_mapped else self._content(path)
        if suffix in tables.DELIMITERS:
            return tables.read_table(str(name), content, suffix, stem, self._names)
        if suffix in recordings.SUFFIXES:
            return {stem: recordings.clips_for(self._input_for(self._aliases.get(stem) or stem), str(name), content)}
        if suffix in recordings.OTHER_SOUND:
            raise InvalidModelError(f"{name} is a sound file that armnnc does not decode; {recordings.AS_PCM}")
        try:
            with warnings.catch_warnings(action="ignore"):
                if suffix == ".pb":
                    return self._tensor_proto(content, stem)
                if is_picture:
                    return {stem: self._image(images.open_picture(content, suffix), self._aliases.get(stem) or stem)}
                loaded = np.load(path, "r") if is_mapped else np.load(io.BytesIO(content))
                return {stem: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except (UsageError, ImportError):
            raise
        except Exception as error:  # on damaged bytes, the decoders raise anything from SyntaxError to MemoryError
            kind = "image" if is_picture else "ONNX tensor" if suffix == ".pb" else ".npz or .npy file of numbers"
            is_plain = isinstance(error, NotImplementedError) or type(error).__name__ == "DecompressionBombError"
            detail = f": {error}" if is_plain else ""
            raise InvalidModelError(f"{name} is not a readable {kind}{detail}") from error

    def _tensor_proto(self, content: bytes, stem: str) -> dict[str, Array]:
        import onnx

        tensor = onnx.TensorProto.FromString(content)
        if tensor.data_location == tensor.EXTERNAL:
            raise NotImplementedError("its data is in another file")
        return {tensor.name if tensor.name in self._names else stem: onnx.numpy_helper.to_array(tensor)}

    def _input_for(self, stem: str) -> Binding:
        return self._inputs[find_by_name(stem if len(self._names) > 1 else "", self._names, "input")]

    def _image(self, image: "Image", stem: str) -> Array:
        binding = self._input_for(stem)
        if pixels := self._contract.frames.get(binding.name):  # the file itself applies the mean and the deviation
            return in_frame_order(pixels, images.image_input(image, binding, None, None, self._resize))
        return images.image_input(image, binding, *self._scale_for(binding), self._resize)

    def _scale_for(self, binding: Binding) -> tuple[Sequence[float] | None, Sequence[float] | None]:
        """As the user states it, or did for the conversion, or as the source's metadata does."""
        role = self._contract.input(binding.name).role
        if self._mean is None and self._std is None and isinstance(role, Picture):
            return role.mean, role.std
        return self._mean, self._std
