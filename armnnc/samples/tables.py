"""CSV and TSV files as inputs: a row for each sample."""

import csv
import io
from collections.abc import Collection

import numpy as np

from armnnc.errors import InvalidModelError
from armnnc.network.tensor import Array

DELIMITERS = {".csv": ",", ".tsv": "\t"}


def _number(cell: str) -> int | float | None:
    """Integers stay exact."""
    try:
        return int(cell) if cell.strip().lstrip("+-").isdecimal() else float(cell)
    except ValueError:
        return None


def _rows(name: str, content: bytes, delimiter: str) -> dict[int, list[str]]:
    """Those that are not blank, by their line."""
    try:
        reader = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=None), delimiter=delimiter)
        numbered = ((reader.line_num, row) for row in reader)
        return {line: row for line, row in numbered if any(map(str.strip, row))}
    except (UnicodeDecodeError, csv.Error) as error:
        raise InvalidModelError(f"{name} is not a table in UTF-8; save it as 'CSV UTF-8'") from error


def _column(name: str, rows: dict[int, list[str]], position: int) -> Array:
    numbers = {line: _number(row[position]) for line, row in rows.items()}
    for line, number in numbers.items():
        if number is None:
            raise InvalidModelError(
                f"{name}, line {line}, column {position + 1}: {rows[line][position]!r:.40} is not a number; "
                "a .csv file has commas between its numbers, a .tsv file tabs, and both a point for decimals"
            )
    return np.array(list(numbers.values()))


def read_table(name: str, content: bytes, suffix: str, stem: str, inputs: Collection[str]) -> dict[str, Array]:
    """A header that names inputs gives each its column. Otherwise all the columns are the input called `stem`."""
    rows = _rows(name, content, DELIMITERS[suffix])
    first_line, first = next(iter(rows.items()), (0, []))
    # pandas leaves the heading of its index empty, and numbers the columns that have no names.
    has_header = bool(first) and (
        (len(first) > 1 and not first[0].strip()) or all(_number(cell) is None for cell in first)
    )
    headings = [cell.strip() for cell in rows.pop(first_line)] if has_header else []
    if not rows:
        raise InvalidModelError(f"{name} holds no rows of numbers")
    for line, row in rows.items():
        if len(row) != len(first):
            raise InvalidModelError(
                f"{name}: line {line} has {len(row)} columns, and line {first_line} has {len(first)}"
            )
    if len(inputs) > 1 and any(heading in inputs for heading in headings):
        return {heading: _column(name, rows, at) for at, heading in enumerate(headings) if heading in inputs}
    start = 1 if has_header and not headings[0] else 0
    return {stem: np.stack([_column(name, rows, at) for at in range(start, len(first))], 1)}
