"""Text as spreadsheets and scripts save it: its rows, and the numbers in their cells."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from armnnc.errors import InvalidModelError

# The later ones also occur inside cells, so the earlier ones win.
_SEPARATORS = "\t;|, "
_SAMPLED_LINES = 20
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""

    @property
    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell.strip()]


def as_text(name: str, content: bytes) -> str:
    """Numbers are the same in every 8-bit encoding, so a heading in another one than UTF-8 does no harm."""
    if content.startswith(_WORKBOOK):
        raise InvalidModelError(f"{name} is a workbook or an archive; save the table as 'CSV UTF-8'")
    return content.decode(json.detect_encoding(content), "replace").replace("\r\n", "\n").replace("\r", "\n")


def _separator(text: str) -> str:
    """By the last lines, since a title may hold anything."""
    lines = [line.strip(" ") for line in text.rstrip().rsplit("\n", _SAMPLED_LINES)[-_SAMPLED_LINES:] if line.strip()]
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
    return next((each for each in _SEPARATORS if 2 * sum(each in line for line in unquoted) > len(lines)), ",")


def rows_of(name: str, text: str) -> Iterator[Row]:
    """Those that are not empty."""
    separator = _separator(text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        yield from (Row(reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
    except csv.Error as error:
        raise InvalidModelError(f"{name}, line {reader.line_num}: {error}; is a quotation mark not closed?") from error


def number_in(cell: str) -> float | None:
    """A comma is taken for a decimal one."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def plain(name: str) -> str:
    """What stays of a name, however its case, its spaces and its accents are written."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip(" '\"").casefold()
