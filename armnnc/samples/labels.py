"""The true class of each sample, from the folders that the pictures lie in, or from --labels."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from armnnc.errors import InvalidModelError, UsageError
from armnnc.files import PathLike, opened
from armnnc.samples.arrays import Samples
from armnnc.samples.files import FileSamples

_NUMBER = re.compile(r"[0-9]+")
_FILE_AND_CLASS = re.compile(r"(?P<file>.+?)[\s,;]+(?P<label>[0-9]+)")


def _lines(path: PathLike) -> list[str]:
    with opened(path) as file:
        content = bytes(file.content)
    try:
        if Path(path).suffix.lower() == ".npy":
            return [str(each) for each in np.load(io.BytesIO(content)).ravel().tolist()]
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (ValueError, EOFError) as error:
        raise InvalidModelError(f"{path} is no UTF-8 text and no .npy file of labels") from error
    return [line.strip() for line in text.strip().splitlines()]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _by_folder_names(files: Sequence[Path], classes: int) -> list[int] | None:
    """Numbers stand for themselves. Names count in sorted order, as training tools have it, if all are there."""
    folders = [file.parent.name for file in files]
    names = sorted(set(folders))
    if len(names) < 2:
        return None
    if all(_NUMBER.fullmatch(name) and int(name) < classes for name in names):
        return [int(folder) for folder in folders]
    return [names.index(folder) for folder in folders] if len(names) == classes else None


def _by_class_names(files: Sequence[Path], lines: Sequence[str], path: PathLike) -> list[int]:
    """A line may list several names for its class, as in "n01440764 tench, Tinca tinca"."""
    numbers = {_plain(line): number for number, line in reversed(list(enumerate(lines)))}
    for number, line in enumerate(lines):
        first, _, rest = line.partition(" ")
        for name in (*line.split(","), *((first, *rest.split(",")) if _NUMBER.search(first) else ())):
            numbers.setdefault(_plain(name), number)
    if unknown := [file for file in files if _plain(file.parent.name) not in numbers]:
        raise UsageError(f"{path} names no class {unknown[0].parent.name!r}, which is the folder of {unknown[0]}")
    return [numbers[_plain(file.parent.name)] for file in files]


def _listed_class(file: Path, listed: dict[tuple[str, ...], int]) -> int | None:
    """By the longest end of its path that is listed."""
    return next((listed[file.parts[start:]] for start in range(len(file.parts)) if file.parts[start:] in listed), None)


def _from_file(files: Sequence[Path], path: PathLike, classes: int) -> list[int]:
    lines = _lines(path)
    if len(lines) == len(files) and all(map(_NUMBER.fullmatch, lines)):
        return [int(line) for line in lines]
    matches = filter(None, map(_FILE_AND_CLASS.fullmatch, lines))
    listed = {Path(match["file"].strip('"').replace("\\", "/")).parts: int(match["label"]) for match in matches}
    found = [_listed_class(file, listed) for file in files]
    if any(label is not None for label in found):
        if None in found:
            raise UsageError(f"{path} gives no class for {files[found.index(None)]}")
        return [label for label in found if label is not None]
    if len(lines) != classes:
        raise UsageError(
            f"{path} has {len(lines):,} lines; it needs a class number for each of the {len(files):,} samples, "
            f"lines such as 'cat.jpg 281', or the names of the model's {classes:,} classes"
        )
    return _by_class_names(files, lines, path)


def labels_of(samples: Samples, path: PathLike | None, classes: int) -> list[int] | None:
    """For a model with so many classes. Without a file of labels, there are none unless the folders tell."""
    if not isinstance(samples, FileSamples):
        return None
    if path is None:
        return _by_folder_names(samples.files(), classes) if samples.are_pictures else None
    labels = _from_file(samples.files(), path, classes)
    if max(labels) >= classes:
        raise UsageError(f"{path} has the class {max(labels)}, but the model's run from 0 to {classes - 1}")
    return labels
