"""Tables as inputs: a row for each sample."""

import re
import shlex
from collections.abc import Iterable, Sequence
from itertools import chain, dropwhile, islice
from statistics import multimode
from typing import NamedTuple

import numpy as np

from armnnc.errors import InvalidModelError, UsageError
from armnnc.network import Binding
from armnnc.network.tensor import Array
from armnnc.reference.numbers import decode
from armnnc.samples.cells import Row, as_text, number_in, plain, rows_of
from armnnc.samples.names import suggestion

SUFFIXES = (".csv", ".tsv")
# In a folder, these are seldom data.
NAMED_SUFFIXES = (*SUFFIXES, ".tab", ".txt", ".xls", ".xlsx", ".ods")

# So many rows show how a table is laid out.
_FIRST_ROWS = 50
_MISSING = re.compile(r"(?i)|[-?.]+|n/?a|null|none|#[a-z/0]+[!?]?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# What pandas calls its index, once a table has been read and saved again.
_INDEX = re.compile(r"|Unnamed: \d+")


def _is_word(cell: str) -> bool:
    return number_in(cell) is None and not _MISSING.fullmatch(cell)


def _without_title(rows: Sequence[Row]) -> list[Row]:
    """A title starts with a word, and fills fewer cells than the table: a word and a number, or only words."""
    width = max(multimode(len(row.filled) for row in rows))

    def is_title(row: Row) -> bool:
        first, *others = (row.cell(column) for column in row.filled)
        has_index = rows[-1].cell(0) and not row.cell(0) and len(row.filled) == width - 1
        is_words = len(others) < 2 or all(map(_is_word, others))
        return first.startswith("sep=") or (len(row.filled) < width and _is_word(first) and is_words and not has_index)

    return list(dropwhile(is_title, rows))


def _has_header(name: str, first: Row, rest: Sequence[Row], known: Iterable[str]) -> bool:
    """`known` has names that only a heading would hold."""
    cells = [first.cell(column) for column in first.filled]
    numbers = [cell for cell in cells if number_in(cell) is not None]
    if not numbers:
        return any(map(_is_word, cells))
    if set(map(plain, filter(_is_word, cells))) & set(map(plain, known)):
        return True
    # pandas numbers the columns that have no names.
    if not rest or numbers != list(map(str, range(len(numbers)))):
        return False
    # It also writes a point into every float, and leaves the heading of its index empty.
    has_fractions = any(re.search(r"\d[.,]\d", cell) for row in rest for cell in row.cells)
    if (len(numbers) > 2 and has_fractions) or (not first.cell(0) and rest[0].cell(0)):
        return True
    raise InvalidModelError(
        f"{name}, line {first.line}: {','.join(numbers):.20} may number the columns, as pandas does, or be a sample; "
        "delete the line, or put a line of headings above it"
    )


class Table(NamedTuple):
    """`numbers` has a column for each heading. Without a header, those are empty."""

    headings: list[str]
    numbers: Array


def _skipped(header: Row, width: int, skip: Sequence[str]) -> set[int]:
    headings = [header.cell(column) for column in range(width)]
    found = set()
    for word in skip:
        if named := [column for column, heading in enumerate(headings) if plain(heading) == plain(word)]:
            found.update(named)
        elif word.isdecimal() and 0 < int(word) <= width:
            found.add(int(word) - 1)
        else:
            raise UsageError(
                f"--skip-column {word!r} is no heading, and no number from 1 to {width}{suggestion(word, headings)}"
            )
    return found


class _Cells:
    """Reads the numbers of some columns, and holds the table to one decimal mark."""

    def __init__(self, name: str, header: Row, columns: Sequence[int], left_out: set[int]) -> None:
        self._name, self._header, self._columns = name, header, columns
        self._width = max({*columns, *left_out}) + 1
        self._empty = sorted(set(range(self._width)) - {*columns, *left_out})
        self._point: Row | None = None
        self._comma: Row | None = None
        self._has_decimal_comma = False

    def _problem(self, row: Row, column: int, problem: str) -> InvalidModelError:
        heading = f" ({self._header.cell(column)!r:.40})" if self._header.cell(column) else ""
        return InvalidModelError(f"{self._name}, line {row.line}, column {column + 1}{heading}: {problem}")

    def _number(self, row: Row, column: int) -> float:
        cell = row.cell(column)
        if (number := number_in(cell)) is not None and np.isfinite(number):
            return number
        if re.fullmatch(r"[-+]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?", cell):
            raise self._problem(row, column, f"{cell!r} has a separator for thousands; save the numbers without")
        found = f"{cell!r:.40} is not a number" if cell else "the cell is empty"
        skip = shlex.quote(self._header.cell(column) or str(column + 1))
        raise self._problem(row, column, f"{found}; mend or delete the row, or give --skip-column {skip}")

    def read(self, row: Row) -> Array:
        for column in (*self._empty, *range(self._width, len(row.cells))):
            if cell := row.cell(column):
                raise self._problem(row, column, f"{cell!r:.40} lies in a column that the first rows leave empty")
        cells = [row.cells[column] if column < len(row.cells) else "" for column in self._columns]
        text = " ".join(cells)
        try:
            numbers = np.array([cell.replace(",", ".") for cell in cells] if "," in text else cells, np.float64)
        except ValueError:
            numbers = np.array(np.nan)
        if not np.isfinite(numbers).all():
            numbers = np.array([self._number(row, column) for column in self._columns])
        if "." in text:
            self._point = self._point or row
        if "," in text and not self._has_decimal_comma:
            self._comma = self._comma or row
            self._has_decimal_comma = any("," in cell and not _THOUSANDS.fullmatch(cell.strip()) for cell in cells)
        return numbers

    def check_commas(self) -> None:
        if self._comma is None or (self._has_decimal_comma and self._point is None):
            return
        row, mark = (self._point, ".") if self._point and self._has_decimal_comma else (self._comma, ",")
        column = next(each for each in self._columns if mark in row.cell(each))
        raise self._problem(
            row,
            column,
            f"the {mark!r} in {row.cell(column)!r} may mark decimals or thousands; "
            "save the table with a point for decimals, and nothing between thousands",
        )


def read_table(name: str, content: bytes, inputs: Sequence[str], skip: Sequence[str] = ()) -> Table:
    """If headings name some of several `inputs`, only those columns are read."""
    # NumPy writes a header as a comment.
    rows = rows_of(name, re.sub(r"\A# (?=[^\W\d])", "", as_text(name, content)))
    first = list(islice(rows, _FIRST_ROWS))
    first = _without_title(first) if first else []
    has_header = bool(first) and _has_header(name, first[0], first[1:], [*inputs, *skip])
    header = first.pop(0) if has_header else Row(0, [])
    if not first:
        raise InvalidModelError(f"{name} holds no rows of numbers")
    filled = sorted({column for row in (header, *first) for column in row.filled})
    left_out = _skipped(header, filled[-1] + 1, skip)
    if has_header and _INDEX.fullmatch(header.cell(0)):
        left_out.add(0)
    names = set(map(plain, inputs)) if has_header and len(inputs) > 1 else set()
    if named := {column for column in filled if plain(header.cell(column)) in names}:
        left_out.update(set(filled) - named)
    columns = [column for column in filled if column not in left_out]
    if not columns:
        raise UsageError("--skip-column leaves no column")
    cells = _Cells(name, header, columns, left_out)
    numbers = np.stack([cells.read(row) for row in chain(first, rows)])
    cells.check_commas()
    return Table([header.cell(column) for column in columns], numbers)


def _refuse_stored_integers(binding: Binding, numbers: Array) -> None:
    """They would all be clipped."""
    if binding.info.is_scaled and (numbers == np.rint(numbers)).all():
        stored = np.iinfo(binding.info.data_type.dtype)
        low, high = decode(binding.info, np.array([stored.min, stored.max]))
        if numbers.max() > 2 * high - low or numbers.min() < 2 * low - high:
            raise UsageError(
                f"a table holds real values, and input {binding.name!r} takes {low:.3g} to {high:.3g}, not "
                f"{numbers.min():g} to {numbers.max():g}; scale them, or save stored integers as .npy"
            )


def samples_in(binding: Binding, numbers: Array) -> Array:
    """A row fills the input. Failing that, the whole table may."""
    _refuse_stored_integers(binding, numbers)
    shape, size = binding.info.shape, binding.info.num_elements
    rows, columns = numbers.shape
    if columns == size:
        return numbers.reshape(rows, *(shape[1:] if shape[0] == 1 else shape))
    if [each for each in numbers.shape if each != 1] == [each for each in shape if each != 1]:
        return numbers
    raise UsageError(
        f"a row has {columns:,} numbers, and input {binding.name!r} of shape {list(shape)} takes {size:,}"
        + ("; leave the others out with --skip-column" if columns > size else "")
    )
