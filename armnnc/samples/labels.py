"""The true class of each sample, from the folders that the pictures lie in, or from --labels."""

import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from armnnc.errors import InvalidModelError, UsageError
from armnnc.files import PathLike, opened
from armnnc.samples.arrays import Samples
from armnnc.samples.cells import Row, as_text, number_in, plain, rows_of
from armnnc.samples.files import FileSamples

_LABEL_HEADING = re.compile(r"(true )?(label|class|target|category|y)s?( ?(id|index|idx|number|no))?")
# "0 tench", "0,tench" or "0: 'tench',"; and "tench 0".
_NUMBER_FIRST = re.compile(r"""[{\s"']*(?P<number>\d+)["']?[\s,;:.)=]+(?P<name>.*?)[\s,;}]*""")
_NUMBER_LAST = re.compile(r"""[{\s]*(?P<name>.+?)[\s,;:=]+["']?(?P<number>\d+)["']?[\s,;}]*""")


def _class_in(cell: str) -> int | None:
    number = number_in(cell) if "," not in cell else None
    return int(number) if number is not None and number.is_integer() else None


def _in_sorted_order(names: Sequence[str], classes: int) -> list[int] | None:
    """As training tools count, if all the classes are there."""
    numbers = {name: number for number, name in enumerate(sorted(set(names)))}
    return [numbers[name] for name in names] if len(numbers) == classes else None


def have_two_orders(files: Sequence[Path]) -> bool:
    """Whether their folders are called by numbers, which training tools would sort as text: 10 before 2."""
    names = sorted({file.parent.name for file in files})
    return all(map(str.isdecimal, names)) and names != sorted(names, key=int)


def _by_folder_names(files: Sequence[Path], classes: int) -> list[int] | None:
    folders = [file.parent.name for file in files]
    if len(set(folders)) < 2 or have_two_orders(files):
        return None
    if all(name.isdecimal() and int(name) < classes for name in folders):
        return [int(name) for name in folders]
    return _in_sorted_order(folders, classes)


def _parts(path: str) -> tuple[str, ...]:
    parts = re.split(r"[/\\]", unicodedata.normalize("NFC", path))
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _spellings(file: Path) -> list[tuple[str, ...]]:
    """The ends of its path, the longest first; then without its suffix, unless that leaves what may be a class."""
    paths = (
        [file] if file.stem.isdecimal() or plain(file.stem) == plain(file.parent.name) else [file, file.with_suffix("")]
    )
    return [parts[start:] for parts in (_parts(os.path.abspath(each)) for each in paths) for start in range(len(parts))]


class _LabelFile:
    """Each form gives the classes, or None if the file has another form."""

    def __init__(self, path: PathLike, files: Sequence[Path], classes: int) -> None:
        self._name, self._files, self._classes = os.fspath(path), files, classes
        with opened(path) as file:
            content = bytes(file.content)
        if Path(path).suffix.lower() == ".npy":
            try:
                content = "\n".join(map(str, np.load(io.BytesIO(content)).ravel().tolist())).encode()
            except (ValueError, EOFError, AttributeError) as error:
                raise InvalidModelError(f"{path} is not a readable .npy file of labels") from error
        self._text = as_text(self._name, content)
        self._lines = {at: line.strip() for at, line in enumerate(self._text.split("\n"), 1) if line.strip(" \t,;")}

    def _error(self, problem: str) -> UsageError:
        is_garbled = "\N{REPLACEMENT CHARACTER}" in self._text
        return UsageError(f"{self._name}{problem}{'. It is not in UTF-8; save it so' if is_garbled else ''}")

    def labels(self) -> list[int]:
        rows: list[Row] = []
        with suppress(InvalidModelError):  # a list of names need not pair its quotation marks
            rows = list(rows_of(self._name, self._text))
        # A file's name may hold spaces.
        pairs = [Row(at, line.rsplit(None, 1)) for at, line in self._lines.items()]
        found = self._by_file_names(rows, pairs) or self._in_turn(rows) or self._by_class_names()
        if wrong := [each for each in found if not 0 <= each < self._classes]:
            raise self._error(f" has the class {max(wrong)}, but the model's run from 0 to {self._classes - 1}")
        return found

    def _label_column(self, above: Sequence[Row], rows: Sequence[Row], others: Sequence[int]) -> int:
        """The only one, the one whose heading says so, or the only one of numbers."""
        headed = [each for each in others if any(_LABEL_HEADING.fullmatch(plain(row.cell(each))) for row in above)]
        unnamed = [each for each in others if len(others) > 1 and above and not above[-1].cell(each)]
        candidates = headed or [each for each in others if each not in unnamed]
        numeric = [each for each in candidates if all(_class_in(row.cell(each)) is not None for row in rows)]
        if len(chosen := numeric or candidates) != 1:
            raise self._error(" has no one column of classes; head the right one 'label', and no other")
        return chosen[0]

    def _classes_in(self, rows: Sequence[Row], column: int) -> list[int]:
        cells = [row.cell(column) for row in rows]
        numbers = list(map(_class_in, cells))
        if None not in numbers:
            return [each for each in numbers if each is not None]
        are_names = all(cells) and all(number is None for number in numbers)
        if are_names and (
            found := _in_sorted_order([unicodedata.normalize("NFC", each) for each in cells], self._classes)
        ):
            return found
        row = rows[numbers.index(None)]
        raise self._error(
            f", line {row.line}: {row.cell(column)!r:.40} is no class number. "
            f"Names serve only if all the model's {self._classes:,} classes occur, and then count in sorted order"
        )

    def _by_file_names(self, *readings: Sequence[Row]) -> list[int] | None:
        """In the reading that names the most files."""
        files = list(dict.fromkeys(self._files))
        spellings = [_spellings(file) for file in files]
        known = {each for of_file in spellings for each in of_file}
        namings = [
            [(row, at) for row in each for at in row.filled if _parts(row.cell(at)) in known] for each in readings
        ]
        rows, naming = max(zip(readings, namings), key=lambda pair: len(pair[1]))
        if not naming:
            return None
        ((name_column, _),) = Counter(column for _, column in naming).most_common(1)
        listed: dict[tuple[str, ...], list[Row]] = {}
        for row in rows:
            listed.setdefault(_parts(row.cell(name_column)), []).append(row)
        entries = [next((each for each in of_file if each in listed), ()) for of_file in spellings]
        if () in entries:
            raise self._error(f" gives no class for {files[entries.index(())]}")
        if len(set(entries)) < len(entries):
            row = listed[Counter(entries).most_common(1)[0][0]][0]
            raise self._error(
                f", line {row.line}: several files are called {row.cell(name_column)!r}; add their folders"
            )
        used = [row for entry in entries for row in listed[entry]]
        others = sorted({column for row in used for column in row.filled} - {name_column})
        above = [row for row in rows[: rows.index(naming[0][0])] if all(_class_in(each) is None for each in row.cells)]
        found: dict[tuple[str, ...], int] = {}
        for row, label in zip(used, self._classes_in(used, self._label_column(above, used, others))):
            if found.setdefault(_parts(row.cell(name_column)), label) != label:
                raise self._error(f", line {row.line}: {row.cell(name_column)!r} has another class on an earlier line")
        by_file = {file: found[entry] for file, entry in zip(files, entries)}
        return [by_file[file] for file in self._files]

    def _in_turn(self, rows: Sequence[Row]) -> list[int] | None:
        """Other columns might name the files in some way, so they may be there only if there is one file."""
        count = len(self._files)
        above = rows[:-count]
        body = rows[-count:]
        columns = sorted({column for row in body for column in row.filled})
        is_headed = any(_LABEL_HEADING.fullmatch(plain(cell)) for row in above[-1:] for cell in row.cells)
        has_more_numbers = any(number_in(cell) is not None for row in above for cell in row.cells)
        if len(body) < count or (has_more_numbers and not is_headed):
            return None
        if len(set(self._files)) == 1 < count and (is_headed or not above):
            return self._classes_in(body, self._label_column(above, body, columns))
        if len(columns) > 1 or all(_class_in(row.cell(columns[0])) is None for row in body):
            return None
        found = self._classes_in(body, columns[0])
        folders = [file.parent.name for file in self._files]
        if sorted(folders) == sorted(map(str, found)) and count == self._classes and found != self._by_class_names():
            raise self._error(
                " may list the samples' classes or the folders' names; name the files, as in 'cat.jpg 281'"
            )
        return found

    def _own_numbers(self) -> list[tuple[int, str]] | None:
        """Of a list whose lines all carry a number, but for a title or a brace."""
        for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
            matches = [pattern.fullmatch(line) for line in self._lines.values() if line.strip("{}")]
            start = max((at + 1 for at, match in enumerate(matches) if not match), default=0)
            entries = [(int(match["number"]), match["name"]) for match in matches[start:] if match]
            is_list = len(entries) > start or len(entries) == self._classes
            if is_list and len(dict(entries)) == len(entries):
                return entries
        return None

    def _by_class_names(self) -> list[int]:
        folders = {plain(file.parent.name) for file in self._files}
        in_order = list(enumerate(self._lines.values()))
        numbered = self._own_numbers() or []
        has_all = sorted(dict(numbered)) == list(range(self._classes))
        # Names such as "Boeing 747" carry no number of their own.
        if not has_all and len(in_order) == self._classes and folders <= {plain(line) for _, line in in_order}:
            numbered = []
        if not numbered and len(in_order) != self._classes:
            raise self._error(
                f" has {len(in_order):,} line{'s' * (len(in_order) != 1)}; it needs a class number for each of the "
                f"{len(self._files):,} samples, lines such as 'cat.jpg 281', or the names of the model's "
                f"{self._classes:,} classes"
            )
        if numbered and max(numbered)[0] >= self._classes:
            raise self._error(f" has the class {max(numbered)[0]}, but the model's run from 0 to {self._classes - 1}")
        known = _by_name(numbered or in_order)
        # The folders may be called by those numbers, or by both.
        for number, name in numbered:
            known.setdefault(str(number), {number})
            known.setdefault(plain(f"{number} {name}"), {number})
            known.setdefault(plain(f"{name} {number}"), {number})
        return [self._class_of(file, known) for file in self._files]

    def _class_of(self, file: Path, known: Mapping[str, set[int]]) -> int:
        numbers = sorted(known.get(plain(file.parent.name), ()))
        if len(numbers) != 1:
            found = f"the classes {numbers} are all called" if numbers else "it names no class"
            raise self._error(f": {found} {file.parent.name!r}, which is the folder of {file}")
        return numbers[0]


def _by_name(entries: Sequence[tuple[int, str]]) -> dict[str, set[int]]:
    """A line may list several names for its class, as in "n01440764 tench, Tinca tinca". A whole line counts first."""
    whole: dict[str, set[int]] = {}
    parts: dict[str, set[int]] = {}
    for number, line in entries:
        whole.setdefault(plain(line), set()).add(number)
        first, _, rest = line.strip("'\"").partition(" ")
        after_an_id = (first, *rest.split(",")) if re.search(r"\d", first) else ()
        for name in (*re.split(r"[,;\t]", line), *after_an_id):
            parts.setdefault(plain(name), set()).add(number)
    return parts | whole


def labels_of(samples: Samples, path: PathLike | None, classes: int) -> list[int] | None:
    """For a model with so many classes. Without a file of labels, there are none unless the folders tell."""
    if not isinstance(samples, FileSamples):
        return None
    if path is None:
        return _by_folder_names(samples.files(), classes) if samples.are_pictures else None
    return _LabelFile(path, samples.files(), classes).labels()
