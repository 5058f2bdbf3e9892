"""Rewrites the tables that the docs take from the code: python -m tools.docs_tables"""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from armnnc.options.conversion import Options
from armnnc.options.flags import Group, flags_of
from armnnc.options.running import RunOptions
from armnnc.options.verification import VerifyOptions
from armnnc.parsers.formats import operator_tables

DOCS = Path(__file__).parents[1] / "docs"


def _operators(limits: dict[str, str]) -> str:
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for name, text in limits.items():
        alike[text].append(name)
    unlimited = ", ".join(alike.pop(""))
    rows = "".join(f"| {', '.join(names)} | {text} |\n" for text, names in alike.items())
    return f"Without limits of their own: {unlimited}.\n\n| operators | limits |\n|---|---|\n{rows}"


def _flags(group: type[Group], without: Collection[str] = ()) -> str:
    rows = "| flag | keyword | meaning |\n|---|---|---|\n"
    for field, flag in flags_of(group):
        if field.name not in without:
            usage = " ".join(filter(None, [flag.names[0], flag.metavar])).replace("|", "\\|")
            has_default = field.default and isinstance(field.default, int | float | str) and field.default is not True
            rows += f"| `{usage}` | `{field.name}` | {flag.help}{f' Default: {field.default}.' * bool(has_default)} |\n"
    return rows


def current_pages() -> dict[Path, str]:
    tables = {name: _operators(limits) for name, limits in operator_tables().items()}
    tables |= {
        "converting": _flags(Options),
        "verifying": _flags(VerifyOptions),
        "running": _flags(RunOptions, without=[field.name for field, _ in flags_of(VerifyOptions)]),
    }
    section = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.S)
    return {
        page: section.sub(lambda found: found[1] + tables[found[2]] + found[3], page.read_text())
        for page in DOCS.glob("*.md")
    }


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text)
