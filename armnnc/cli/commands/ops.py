"""armnnc ops."""

from typing import Annotated

from typer import Argument

from armnnc.cli.delivery import AsJson
from armnnc.cli.terminal import results
from armnnc.errors import UsageError


def ops(
    source_format: Annotated[str | None, Argument(metavar="[tflite|onnx]", help="Only this format's.")] = None,
    *,
    told: AsJson,
) -> None:
    """List the supported operators and their limits."""
    from armnnc.parsers.formats import operator_tables
    from armnnc.reports.report import to_json

    tables = {name: table for name, table in operator_tables().items() if source_format in (None, name)}
    if not tables:
        raise UsageError(f"the format must be tflite or onnx, not {source_format!r}")
    if told.as_json:
        results().write(to_json(tables))
    else:
        results().table(
            ("format", "operator", "limits"), ((name, *row) for name, table in tables.items() for row in table.items())
        )
