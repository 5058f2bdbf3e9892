"""Reading without copying, and writing without ever leaving a partial file. `-` is the standard stream."""

import mmap
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from armnnc.errors import ClosedPipeError, InvalidModelError, OutputError

PathLike = str | os.PathLike[str]
STANDARD_STREAM = "-"


class InputFile(NamedTuple):
    """`path` is a regular file that holds `content`; `name` is what the user called it."""

    name: str
    path: Path
    content: memoryview
    from_stream: bool = False


def map_file(path: Path) -> memoryview:
    with path.open("rb") as file:
        empty = os.fstat(file.fileno()).st_size == 0
        return memoryview(b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


@contextmanager
def reading(name: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidModelError(f"cannot read {name}: {error.strerror or error}") from error


@contextmanager
def writing(name: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError as error:
        raise ClosedPipeError(f"cannot write {name}: the pipe is closed") from error
    except OSError as error:
        raise OutputError(f"cannot write {name}: {error.strerror or error}") from error


@contextmanager
def opened(source: PathLike) -> Iterator[InputFile]:
    """Maps a file. A pipe is saved to a temporary file first, since the source runtimes need a path."""
    name, path = os.fspath(source), Path(source)
    if name != STANDARD_STREAM and not path.is_fifo():
        with reading(name):
            content = map_file(path)
        yield InputFile(name, path, content)
        return
    with tempfile.TemporaryDirectory(prefix="armnnc-") as folder:
        copy = Path(folder, "model")
        with reading(name):
            with sys.stdin.buffer if name == STANDARD_STREAM else path.open("rb") as stream, copy.open("wb") as file:
                shutil.copyfileobj(stream, file)
            content = map_file(copy)
        yield InputFile("standard input" if name == STANDARD_STREAM else name, copy, content, from_stream=True)


class StagedFile:
    """A temporary file that becomes the destination on `commit`, and otherwise vanishes."""

    def __init__(self, destination: PathLike) -> None:
        self.name = os.fspath(destination)
        given = Path(destination)
        with writing(self.name):
            self._in_place = self.name == STANDARD_STREAM or (given.exists() and not given.is_file())
            self._target = given if self._in_place else Path(os.path.realpath(given))
            if self.name != STANDARD_STREAM and given.is_dir():
                raise OutputError(f"cannot write {self.name}: it is a directory")
            # A rename would replace a file that its owner has protected.
            if self.name != STANDARD_STREAM and given.is_file() and not os.access(given, os.W_OK):
                raise OutputError(f"cannot write {self.name}: it is read-only")
        folder = Path(tempfile.gettempdir()) if self._in_place else self._target.parent
        self.path = folder / f".armnnc-{os.urandom(8).hex()}.tmp"

    def __enter__(self) -> "StagedFile":
        with writing(self.name):
            self.path.touch(exist_ok=False)
        return self

    def __exit__(self, *details: object) -> None:
        self.path.unlink(missing_ok=True)

    def commit(self) -> None:
        with writing(self.name):
            if not self._in_place:
                if self._target.exists():
                    shutil.copymode(self._target, self.path)
                self.path.replace(self._target)
                return
            to_stdout = self.name == STANDARD_STREAM
            with (
                self.path.open("rb") as file,
                open(1 if to_stdout else self._target, "wb", closefd=not to_stdout) as out,
            ):
                shutil.copyfileobj(file, out)


def write_file(destination: PathLike, content: bytes) -> None:
    with StagedFile(destination) as staged, writing(destination):
        staged.path.write_bytes(content)
        staged.commit()


def refuse_to_overwrite(destination: PathLike, *sources: PathLike) -> None:
    for source in sources:
        named = STANDARD_STREAM not in (os.fspath(source), os.fspath(destination))
        if named and os.path.isfile(source) and os.path.isfile(destination) and os.path.samefile(source, destination):
            raise OutputError(f"cannot write {destination}: it is the input {source} itself")
