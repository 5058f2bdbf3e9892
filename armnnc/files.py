"""Reading without copying, and writing without ever leaving a partial file. `-` is the standard stream."""

import mmap
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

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
    """Windows lets nobody rename, replace or delete a file while a view of it lives, so there it is read instead."""
    if os.name == "nt":
        return memoryview(path.read_bytes())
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


def writing_temporary() -> AbstractContextManager[None]:
    return writing("a temporary file (TMPDIR chooses its folder)")


@contextmanager
def temporary_copy(blocks: Iterable[bytes | memoryview]) -> Iterator[Path]:
    """`blocks` must not raise an OSError, which would be blamed on the copy."""
    with ExitStack() as stack:
        with writing_temporary():
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="armnnc-")), "model")
            with path.open("wb") as out:
                out.writelines(blocks)
        yield path


def blocks_of(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, 1 << 20), b"")


def _piped(name: str) -> Iterator[bytes]:
    with reading(name), sys.stdin.buffer if name == STANDARD_STREAM else open(name, "rb") as stream:
        yield from blocks_of(stream)


class InMemory(os.PathLike[str]):
    """A model that a program holds, in the place of a path."""

    def __init__(self, content: bytes | memoryview) -> None:
        self.content = content

    def __fspath__(self) -> str:
        return "<model in memory>"

    __str__ = __fspath__


@contextmanager
def opened(source: PathLike) -> Iterator[InputFile]:
    """Maps a file. Anything else is saved to a temporary file first, since the source runtimes need a path."""
    name, path = os.fspath(source), Path(source)
    if not (isinstance(source, InMemory) or name == STANDARD_STREAM or path.is_fifo()):
        with reading(name):
            # Absolute, since a worker that outlives one conversion may have another working folder.
            file = InputFile(name, path.absolute(), map_file(path))
        yield file
        return
    with temporary_copy([source.content] if isinstance(source, InMemory) else _piped(name)) as copy:
        with reading(name):
            content = map_file(copy)
        yield InputFile("standard input" if name == STANDARD_STREAM else name, copy, content, from_stream=True)


def staging_name() -> str:
    return f".armnnc-{os.urandom(8).hex()}.tmp"


class StagedFile:
    """A temporary file that becomes the destination on `commit`, and otherwise vanishes."""

    def __init__(self, destination: PathLike, temporary_name: str | None = None) -> None:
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
        with self.writing():
            folder = Path(tempfile.gettempdir()) if self._in_place else self._target.parent
        self.path = folder / (temporary_name or staging_name())

    def writing(self) -> AbstractContextManager[None]:
        """To `path`."""
        return writing_temporary() if self._in_place else writing(self.name)

    def __enter__(self) -> "StagedFile":
        with self.writing():
            self.path.touch(exist_ok=False)
        return self

    def __exit__(self, *details: object) -> None:
        self.discard()

    def discard(self) -> None:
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
    with StagedFile(destination) as staged, staged.writing():
        staged.path.write_bytes(content)
        staged.commit()


def make_folder_for(destination: PathLike) -> None:
    with writing(destination):
        Path(os.path.realpath(destination)).parent.mkdir(parents=True, exist_ok=True)


def would_replace(destination: PathLike) -> bool:
    """Whether a file stands where StagedFile would write."""
    return os.fspath(destination) != STANDARD_STREAM and os.path.isfile(os.path.realpath(destination))


def refuse_to_overwrite(destination: PathLike, inputs: Iterable[PathLike]) -> None:
    if would_replace(destination):
        target = os.path.realpath(destination)
        for source in inputs:
            if os.fspath(source) != STANDARD_STREAM and os.path.isfile(source) and os.path.samefile(source, target):
                raise OutputError(f"cannot write {destination}: it is the input {source} itself")
