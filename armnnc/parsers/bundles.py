"""MediaPipe's .task bundles, which are ZIP files of TfLite models and of further bundles."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from armnnc.errors import InvalidModelError
from armnnc.files import InputFile, blocks_of, map_file, reading, temporary_copy
from armnnc.limits import MAX_FILE_BYTES

# Zeros before the archive align the models in it.
_START = re.compile(rb"(\x00{0,7})PK\x03\x04")


def is_bundle(file: InputFile) -> bool:
    start = _START.match(file.content[:16])
    return start is not None and bool(start[1] or file.name.lower().endswith(".task"))


def _parts(archive: zipfile.ZipFile) -> dict[str, bool]:
    """For each model and each inner bundle, whether it is a model."""
    found = {}
    for name in archive.namelist():
        with archive.open(name) as member:
            head = member.read(16)
        if head[4:8] == b"TFL3" or _START.match(head):
            found[name] = head[4:8] == b"TFL3"
    return found


def _model_in(file: InputFile) -> Iterator[bytes]:
    with zipfile.ZipFile(file.path) as archive:
        parts = _parts(archive)
        if list(parts.values()) != [True]:
            names = ", ".join(map(repr, parts))
            way_out = f"of {names}; unzip it, and convert each .tflite file" if parts else "without a TfLite model"
            raise InvalidModelError(f"{file.name} is a MediaPipe .task bundle {way_out}")
        (name,) = parts
        if archive.getinfo(name).file_size > MAX_FILE_BYTES:
            raise InvalidModelError(f"the model in {file.name} is larger than a .armnn file can be")
        with archive.open(name) as member:
            yield from blocks_of(member)


def _extracted(file: InputFile) -> Iterator[bytes]:
    with reading(file.name):
        try:
            yield from _model_in(file)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise InvalidModelError(f"{file.name} is a damaged MediaPipe .task bundle: {error}") from error


@contextmanager
def unpacked(file: InputFile) -> Iterator[InputFile]:
    """The one model of a bundle, in a temporary file, since its runtime needs a path. Any other file as it is."""
    if not is_bundle(file):
        yield file
        return
    with temporary_copy(_extracted(file)) as path:
        with reading(file.name):
            content = map_file(path)
        yield InputFile(file.name, path, content, from_stream=True)
