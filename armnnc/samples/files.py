"""The user's own inputs: .npz, .npy, ONNX .pb, pictures, sound, tables, or a folder of those."""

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
from armnnc.network.contract import Contract, Picture, is_image
from armnnc.network.record import Record
from armnnc.network.tensor import Array
from armnnc.options.verification import DataOptions
from armnnc.samples import images, recordings, tables
from armnnc.samples.arrays import ArraySamples, Sample, Samples, as_stored
from armnnc.samples.cells import plain
from armnnc.samples.checks import without_fixed
from armnnc.samples.folders import TENSOR_SUFFIXES, data_files
from armnnc.samples.lengths import with_data
from armnnc.samples.names import find_by_name
from armnnc.samples.pixels import in_frame_order, missing_scale
from armnnc.samples.recordings import Windows

if TYPE_CHECKING:
    from PIL.Image import Image

# The files that together hold all the inputs.
Group = list[PathLike]
_NUMPY_STARTS = (b"\x93NUMPY", b"PK")


def _suffix(path: PathLike) -> str:
    return Path(path).suffix.lower()


def _groups(path: PathLike, input_count: int) -> list[Group]:
    """With several inputs, a folder's single-tensor files belong together."""
    together: dict[PathLike, Group] = {}
    for file in data_files(path):
        alone = input_count == 1 or _suffix(file) == ".npz"
        together.setdefault(file if alone else Path(file).parent, []).append(file)
    if not together:
        raise InvalidModelError(f"{path} holds no .npz, .npy, .pb, picture, sound or CSV files")
    return list(together.values())


@contextmanager
def _naming(group: Group) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{group[0]}: {error}") from error


class _WithSound(ArraySamples):
    """Some inputs take windows of sound, which are decoded when they are asked for."""

    def __init__(
        self,
        inputs: Sequence[Binding],
        arrays: Mapping[str, Array],
        sounds: Mapping[str, Windows],
        contract: Contract,
        *,
        as_given: bool,
    ) -> None:
        self._sounds = [(each, sounds[each.name]) for each in inputs if each.name in sounds]
        silence = {each.name: np.broadcast_to(0, (len(sound), *each.info.shape)) for each, sound in self._sounds}
        super().__init__(inputs, {**arrays, **silence}, contract, as_given=as_given)
        self._as_given = as_given

    def _make(self, index: int) -> Sample:
        sample = super()._make(index)
        for each, sound in self._sounds:
            sample[each.name] = as_stored(each, sound[index])
            for axis in self._contract.sizes_of(each.name) if self._as_given else ():
                sample[each.name] = sample[each.name].take(range(sound.length_of(index)), axis.axis)
        return sample


class FileSamples(Samples):
    """Holds one file's arrays at a time. An image is not opened until its sample is asked for."""

    def __init__(
        self,
        inputs: Sequence[Binding],
        paths: Sequence[PathLike],
        options: DataOptions | None = None,
        aliases: Mapping[str, str] | None = None,
        record: Record = Record(),
        *,
        as_given: bool = False,
    ) -> None:
        """`options` say how the files are read. `aliases` has further names for inputs."""
        self._all_inputs, self._as_given = inputs, as_given
        self._inputs = inputs = inputs if as_given else with_data(inputs, record.contract)
        self._options = options or DataOptions()
        self._aliases = aliases or {}
        self._record = record
        self._names = [binding.name for binding in inputs]
        self._groups = [group for path in paths for group in _groups(path, len(inputs))]
        self._piped: dict[PathLike, tuple[str, bytes]] = {}  # a pipe can be read only once
        self._current: tuple[Group, ArraySamples] | None = None
        self._rates: dict[int, str] = {}
        self._has_table = False
        self._starts = [0, *accumulate(map(self._count, self._groups))]
        self._refuse_unused_options()

    def _refuse_unused_options(self) -> None:
        options = self._options
        pictures = [group for group in self._groups if any(map(images.is_picture, group))]
        if options.has_scale and (self._rates or self._has_table) and not (pictures or self._record.contract.frames):
            raise UsageError(
                "--mean and --std scale pictures only: sound runs from -1 to 1, and a table's numbers are taken as "
                "they are. Leave them out, or scale the data yourself and save it as .npy"
            )
        # A group with a picture is read only later.
        suffixes = {_suffix(file) for group in pictures for file in group}
        if options.hop and not (self._rates or suffixes.intersection(recordings.SUFFIXES)):
            raise UsageError("--hop is for sound, and --data has none")
        if options.skip_columns and not (self._has_table or suffixes.intersection(tables.SUFFIXES)):
            raise UsageError("--skip-column is for tables, and --data has none")

    def require_picture_scales(self) -> None:
        """To verify a file, any scale will do. A file from before there were contracts runs as it always has."""
        contract = self._record.contract
        if self._options.has_scale or not contract.is_checked:
            return
        for file in filter(images.is_picture, (file for group in self._groups for file in group)):
            binding = self._input_for(Path(file).stem)
            has_levels = binding.info.data_type.dtype.itemsize == 1 and self._record.int8 is None
            is_unscaled = binding.name in contract.inputs and binding.name not in contract.roles(Picture)
            if is_unscaled and is_image(binding.info) and not has_levels:
                raise missing_scale(None, binding.name)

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
            sounds = {
                self._input_for(Path(file).stem).name: self._sound(file) for file in group if self._is_sound(file)
            }
            others = (file for file in group if not self._is_sound(file))
            named = {self._aliases.get(key, key): array for file in others for key, array in self._arrays(file).items()}
            contract = self._record.contract
            self._current = (
                group,
                _WithSound(
                    self._all_inputs,
                    without_fixed(contract, named, self._names),
                    sounds,
                    contract,
                    as_given=self._as_given,
                ),
            )
        return self._current[1]

    def _is_sound(self, path: PathLike) -> bool:
        """By its suffix or, where that says nothing, by its content."""
        suffix = _suffix(path)
        if suffix in (*recordings.SUFFIXES, *tables.NAMED_SUFFIXES, *TENSOR_SUFFIXES) or images.is_picture(path):
            return suffix in recordings.SUFFIXES
        _, content = self._content(path)
        return not content.startswith(_NUMPY_STARTS) and recordings.is_sound(content)

    def _sound(self, path: PathLike) -> Windows:
        name, source = (os.fspath(path), path) if os.path.isfile(path) else self._content(path)
        sound = Windows(self._input_for(Path(path).stem), name, source, self._options.hop)
        self._rates.setdefault(sound.rate, name)
        if len(self._rates) > 1:
            rate, first = next(iter(self._rates.items()))
            raise UsageError(
                f"it has {sound.rate:,} Hz, and {first} has {rate:,}; "
                "resample all to the model's rate, as `ffmpeg -i IN -ar 16000 OUT.wav` does"
            )
        return sound

    def _table(self, name: str, content: bytes, stem: str) -> dict[str, Array]:
        """Headings may give each input its columns."""
        self._has_table = True
        names = [*self._names, *self._aliases] if len(self._names) > 1 else self._names
        headings, numbers = tables.read_table(name, content, names, self._options.skip_columns)
        columns = {each: [plain(heading) == plain(each) for heading in headings] for each in names if len(names) > 1}
        parts = {each: numbers[:, is_its] for each, is_its in columns.items() if any(is_its)} or {stem: numbers}
        return {self._input_for(key).name: tables.samples_in(self._input_for(key), part) for key, part in parts.items()}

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
        if suffix in tables.NAMED_SUFFIXES:
            return self._table(str(name), content, stem)
        try:
            with warnings.catch_warnings(action="ignore"):
                if suffix == ".pb":
                    return self._tensor_proto(content, stem)
                if is_picture:
                    return {stem: self._image(images.open_picture(content, suffix), stem)}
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
        name = self._aliases.get(stem, stem) if len(self._names) > 1 else ""
        return self._inputs[find_by_name(name, self._names, "input")]

    def _image(self, image: "Image", stem: str) -> Array:
        binding = self._input_for(stem)
        resize = self._options.resize or self._record.resize or "stretch"
        # The file itself applies the mean and the deviation to frames.
        if pixels := self._record.contract.frames.get(binding.name):
            return in_frame_order(pixels, images.image_input(image, binding, None, None, resize))
        return images.image_input(image, binding, *self._scale_for(binding), resize)

    def _scale_for(self, binding: Binding) -> tuple[Sequence[float] | None, Sequence[float] | None]:
        """As the user states it, or did for the conversion, or as the source's metadata does."""
        role = self._record.contract.input(binding.name).role
        if not self._options.has_scale and isinstance(role, Picture):
            return role.mean, role.std
        return self._options.mean, self._options.std
