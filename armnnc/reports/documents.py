"""Reports as JSON, HTML, Markdown and JUnit XML. One document may cover a batch of models."""

import re
from collections.abc import Sequence
from pathlib import Path

from armnnc.errors import UsageError
from armnnc.files import PathLike, write_file
from armnnc.reports import charts, wording
from armnnc.reports.report import FORMAT_VERSION, Report, to_json

_TEMPLATES = {".html": "report.html.jinja", ".md": "report.md.jinja", ".xml": "junit.xml.jinja"}


def report_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".json", *_TEMPLATES):
        raise UsageError(f"cannot tell a report's format from {str(path)!r}; use .json, .html, .md or .xml")
    return suffix


def _markdown(text: object) -> str:
    """Entities, unlike backslashes, also keep a table's cells, mentions and links from forming."""
    return re.sub(
        r"[&<>|`*\[\]\\~@#$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.",
        lambda found: f"&#{ord(found[0])};",
        wording.printable(text),
    )


def render(reports: Report | Sequence[Report], suffix: str) -> str:
    listed = [reports] if isinstance(reports, Report) else list(reports)
    if suffix == ".json":
        batch = {"format_version": FORMAT_VERSION, "reports": [report.to_dict() for report in listed]}
        return to_json(batch["reports"][0] if isinstance(reports, Report) else batch)  # type: ignore[index]
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=suffix != ".md",
        finalize=_markdown if suffix == ".md" else wording.printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "shape": wording.shape_text,
        "steps": wording.quantization_text,
        "number": wording.number_text,
    }
    return environment.get_template(_TEMPLATES[suffix]).render(reports=listed, charts=charts)


def write_report(reports: Report | Sequence[Report], path: PathLike) -> None:
    """The format follows the extension."""
    write_file(path, render(reports, report_format(path)).encode())
