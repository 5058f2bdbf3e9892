"""Which files a `--data` path stands for."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from armnnc.files import PathLike, reading
from armnnc.samples import recordings, tables
from armnnc.samples.images import is_picture

TENSOR_SUFFIXES = (".npz", ".npy", ".pb")


class _Folder(NamedTuple):
    used: list[Path]
    skipped: list[Path]


def _visible_files(folder: Path) -> Iterator[Path]:
    """Follows links, and enters each folder once."""

    def fail(error: OSError) -> None:
        raise error

    entered = set()
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        if os.path.realpath(parent) in entered:
            folders.clear()
            continue
        entered.add(os.path.realpath(parent))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in files if not name.startswith("."))


def _holds_inputs(file: Path) -> bool:
    if file.suffix.lower() in TENSOR_SUFFIXES:
        return not file.name.startswith("output_")  # ONNX's test data has its expected results under this prefix
    return is_picture(file)


def _in_natural_order(files: Iterator[Path]) -> list[Path]:
    """frame_2 comes before frame_10."""
    from natsort import natsort_keygen

    key = cache(natsort_keygen())
    return sorted(files, key=lambda file: [(key(part), part) for part in (*file.parts[:-1], file.stem, file.suffix)])


def _read_folder(path: PathLike) -> _Folder:
    """Recordings count only where there are no tensors or pictures, and tables, which are often labels, last of all."""
    with reading(path):
        files = _in_natural_order(_visible_files(Path(path)))
        used = list(filter(_holds_inputs, files))
    for suffixes in (recordings.SUFFIXES, tables.SUFFIXES):
        used = used or [file for file in files if file.suffix.lower() in suffixes]
    chosen = set(used)
    return _Folder(used, [file for file in files if file not in chosen])


def data_files(path: PathLike) -> Sequence[PathLike]:
    """The path itself, or the files in that folder that hold inputs."""
    return _read_folder(path).used if os.path.isdir(path) else [path]


def describe_data(paths: Sequence[PathLike]) -> Iterator[str]:
    files = list(filter(os.path.isfile, paths))
    for path in filter(os.path.isdir, paths):
        used, skipped = _read_folder(path)
        text = f"{os.fspath(path)}: used {len(used):,} of its files, and skipped {len(skipped):,}"
        yield f"{text}, such as {skipped[0].name}" if skipped else text
        files += used
    # All have one rate, or they would have been refused.
    if sound := next((file for file in files if Path(file).suffix.lower() in recordings.SUFFIXES), None):
        yield recordings.describe_recording(sound)
