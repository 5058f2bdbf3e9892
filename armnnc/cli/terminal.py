"""Writing to the terminal or a pipe. Text from a model is never markup, and never holds control codes."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TextIO

from armnnc.errors import ArmnncError, UnsupportedModelError, UsageError
from armnnc.files import writing
from armnnc.reports.wording import blocker_lines, printable


class Terminal:
    """Colour and fitted tables on a terminal; in a pipe, plain lines that need no import of rich."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_lively = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def write(self, text: str) -> None:
        with writing("the output"):
            self._stream.write(text)
            self._stream.flush()

    def line(self, text: str, label: str = "", style: str = "") -> None:
        text = printable(text)
        if not self.is_lively:
            self.write(f"{label}: {text}\n" if label else f"{text}\n")
            return
        from rich.console import Console
        from rich.text import Text

        Console(file=self._stream).print(Text.assemble((f"{label}: " if label else "", style), text), soft_wrap=True)

    def table(self, titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        cells = [list(map(printable, row)) for row in rows]
        if not self.is_lively:
            widths = [max(map(len, column)) for column in zip(titles, *cells)]
            self.write("".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in [titles, *cells]))
            return
        from rich.console import Console
        from rich.table import Column, Table
        from rich.text import Text

        table = Table(
            *(Column(title, overflow="fold") for title in titles), box=None, pad_edge=False, header_style="dim"
        )
        for row in cells:
            table.add_row(*map(Text, row))
        Console(file=self._stream).print(table)

    def error(self, error: ArmnncError) -> None:
        lines = blocker_lines(error.blockers) if isinstance(error, UnsupportedModelError) else [str(error)]
        for text in lines:
            first, *choices = text.split("\n  ") if isinstance(error, UsageError) else [text]
            self.line(first, "error", "bold red")
            for choice in choices:
                self.line(f"  {choice}")
        if isinstance(error, UnsupportedModelError) and error.advice:
            self.line(error.advice)

    @contextmanager
    def progress(self, shown: bool) -> Iterator[Callable[[str, int, int], None]]:
        if not (shown and self.is_lively):
            yield lambda stage, done, total: None
            return
        from rich.console import Console
        from rich.progress import Progress

        bar = Progress(console=Console(file=self._stream), transient=True, redirect_stdout=False, redirect_stderr=False)
        task = bar.add_task("reading", total=None)
        try:
            bar.start()
            yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total or None)
        finally:
            with suppress(OSError):  # the terminal may have hung up
                bar.stop()


def messages() -> Terminal:
    return Terminal(sys.stderr)


def results() -> Terminal:
    return Terminal(sys.stdout)
