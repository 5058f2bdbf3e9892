"""Reports as JSON, HTML, Markdown and JUnit XML. One document may cover a batch of models."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from armnnc.errors import UsageError
from armnnc.files import PathLike, make_folder_for, refuse_to_overwrite, write_file
from armnnc.reports import charts, wording
from armnnc.reports.junit import case_names
from armnnc.reports.report import FORMAT_VERSION, Report, to_json
from armnnc.samples.folders import data_files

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


def render_template(name: str, **values: Any) -> str:
    """Whatever the template prints is escaped for its format."""
    import jinja2

    is_markdown = name.endswith(".md.jinja")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=not is_markdown,
        finalize=_markdown if is_markdown else wording.printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "shape": wording.shape_text,
        "type": wording.type_text,
        "steps": wording.binding_scale_text,
        "number": wording.number_text,
        "coverage": wording.coverage_text,
        "size": wording.size_text,
        "amount": wording.count_text,
    }
    environment.tests["unjudged"] = wording.is_unjudged
    return environment.get_template(name).render(values)


def _listed(reports: Report | Sequence[Report]) -> list[Report]:
    return [reports] if isinstance(reports, Report) else list(reports)


def render(reports: Report | Sequence[Report], suffix: str) -> str:
    if suffix == ".xml":
        return render_template(_TEMPLATES[suffix], reports=_listed(reports), names=case_names(_listed(reports)))
    if suffix != ".json":
        return render_template(
            _TEMPLATES[suffix], reports=_listed(reports), charts=charts, runtime_memory=wording.RUNTIME_MEMORY
        )
    if isinstance(reports, Report):
        return to_json(reports.to_dict())
    return to_json({"format_version": FORMAT_VERSION, "reports": [report.to_dict() for report in reports]})


def _files_of(report: Report) -> Iterator[PathLike]:
    yield from (record.path for record in (report.source, report.file, *report.external_files) if record)
    for path in report.options.get("verification", {}).get("data", ()):
        yield from data_files(path)
    yield from (value for value in report.options.get("set_inputs", {}).values() if isinstance(value, str))


def write_report(reports: Report | Sequence[Report], path: PathLike) -> None:
    """The format follows the extension. A missing folder is made, and no file that the report is about is replaced."""
    suffix = report_format(path)
    make_folder_for(path)
    refuse_to_overwrite(path, (file for report in _listed(reports) for file in _files_of(report)))
    write_file(path, render(reports, suffix).encode())
